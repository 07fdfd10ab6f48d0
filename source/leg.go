package source

import (
	"encoding/json"
	"fmt"
	"sort"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/filter"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/table/versioned"
)

// The parts of a snapshot that a position can lie within.
const (
	partAll    = "all"    // its live rows
	partAdded  = "added"  // the rows that it added
	partWindow = "window" // its live rows within a window, all of which have been read before
)

// The formats of a [tablePosition].
const (
	// In fileFormat a part is read file by file, and File and Row tell the next row.
	// Only release 1 began to read partAll or partWindow in this way.
	fileFormat = 1

	// In arrivalFormat a part is read in the order of arrival, and Row counts the
	// positions of files that have been read.
	arrivalFormat = 2
)

// A tablePosition is after a snapshot or, if Part is set, before one of its rows.
type tablePosition struct {
	Format   int    `json:"format"`
	Table    string `json:"table"`
	Snapshot int64  `json:"snapshot"`
	Sequence int64  `json:"sequence"`

	Part string `json:"part,omitempty"`
	File int    `json:"file,omitempty"`
	Row  int64  `json:"row,omitempty"`

	// Base is the snapshot whose files are read first, and Order the digest of the order.
	Base  int64  `json:"base,omitempty"`
	Order string `json:"order,omitempty"`

	Column string    `json:"column,omitempty"`
	Since  time.Time `json:"since,omitzero"`
}

func parseTablePosition(saved []byte) (p tablePosition, err error) {
	_ = json.Unmarshal(saved, &p) // This finds the format. Decode reports any damage.
	if err := versioned.Decode(saved, min(max(p.Format, fileFormat), arrivalFormat), &p); err != nil {
		return tablePosition{}, fmt.Errorf("source: the position: %w", err)
	}
	if p.Format == arrivalFormat && p.Order == "" {
		return tablePosition{}, fmt.Errorf("source: the position is damaged: it has format %d, but no order", p.Format)
	}
	if p.File < 0 || p.Row < 0 {
		return tablePosition{}, fmt.Errorf("source: the position is damaged: it is at row %d of file %d", p.Row, p.File)
	}
	return p, nil
}

func positionAt(view *scan.View, s *table.Snapshot, part string) tablePosition {
	return tablePosition{
		Format:   fileFormat,
		Table:    view.Meta.TableUUID().String(),
		Snapshot: s.SnapshotID,
		Sequence: s.SequenceNumber,
		Part:     part,
	}
}

// startOf returns the position before rows, which are those of its part.
func (p tablePosition) startOf(rows *scan.Arrival) tablePosition {
	p.Format = arrivalFormat
	p.File, p.Row = 0, 0
	p.Base, p.Order = rows.Legs[0].Snapshot.SnapshotID, rows.Digest()
	return p
}

// unfinished reports whether its snapshot has rows that have never been read.
func (p tablePosition) unfinished() bool { return p.Part == partAll || p.Part == partAdded }

// hold returns what keeps the snapshots that have yet to be read. The order of a
// read of all rows may rest on any that there is.
func (p tablePosition) hold() commit.Hold {
	if p.Format == arrivalFormat && p.Part == partAll {
		return commit.Hold{}
	}
	return commit.Hold{Sequence: p.Sequence, Snapshot: p.Snapshot}
}

// A leg is one part of one snapshot.
type leg struct {
	rows []scan.Leg // from its very start
	from tablePosition
	end  tablePosition // zero for a window, which other legs follow

	// starts counts the positions before each file, and then all, in fileFormat.
	starts []int64
}

// fileLeg returns a leg in fileFormat.
func fileLeg(s *table.Snapshot, files []*scan.File, from tablePosition, where *filter.Bound) leg {
	starts := []int64{0}
	for _, f := range files {
		if f.Count() > 0 || from.Part == partWindow { // Only a window's positions number empty files.
			starts = append(starts, starts[len(starts)-1]+f.Count())
		}
	}
	rows := scan.Leg{Snapshot: s, Added: from.Part == partAdded, Pieces: scan.Whole(files), Where: where}
	return leg{rows: []scan.Leg{rows}, from: from, starts: starts}
}

// appendLeg adds l if it has rows. Otherwise its snapshot is passed along with the
// rows before it.
func appendLeg(legs []leg, l leg) []leg {
	if scan.Join(l.rows).Len() > 0 {
		return append(legs, l)
	}
	if len(legs) > 0 {
		legs[len(legs)-1].end = l.end
	}
	return legs
}

// done counts the positions of the leg that were read before.
func (l leg) done() int64 {
	if l.from.Format == arrivalFormat {
		return l.from.Row
	}
	return l.starts[min(l.from.File, len(l.starts)-1)] + l.from.Row
}

// rest returns the rows that have yet to be read.
func (l leg) rest() []scan.Leg {
	var rest []scan.Leg
	skip := l.done()
	for _, rows := range l.rows {
		if left := rows.After(skip); len(left.Pieces) > 0 {
			rest = append(rest, left)
		}
		skip = max(0, skip-rows.Len())
	}
	return rest
}

// after returns the position that follows n positions of the rest, of which there
// are total.
func (l leg) after(n, total int64) tablePosition {
	p := l.from
	if n == total && p.Part != partWindow {
		return l.end
	}
	p.Row = l.done() + n
	if p.Format == fileFormat {
		p.File = sort.Search(len(l.starts), func(i int) bool { return l.starts[i] > p.Row }) - 1
		p.Row -= l.starts[p.File]
	}
	return p
}
