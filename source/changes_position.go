package source

import (
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/scan"
)

// A changesPosition is after the changes up to a snapshot, and perhaps some of those
// that lead on from there.
type changesPosition struct {
	Format int    `json:"format"`
	Table  string `json:"table"`

	// At is the snapshot. Its id is 0 for the empty table.
	At snapshotRef `json:"at"`

	// Ranges counts the ranges that have been read to their end.
	Ranges int32 `json:"ranges"`

	// Within is nil unless a range has been read in part.
	Within *rangePosition `json:"within,omitempty"`
}

type snapshotRef struct {
	ID       int64 `json:"id"`
	Sequence int64 `json:"sequence"`
}

func refOf(s *table.Snapshot) snapshotRef { return snapshotRef{s.SnapshotID, s.SequenceNumber} }

// hold returns what keeps the snapshot and all later ones.
func (r snapshotRef) hold() commit.Hold { return commit.Hold{Sequence: r.Sequence, Snapshot: r.ID} }

// A rangePosition has all that it takes to lay a range's rows out again, as they were.
type rangePosition struct {
	// To is the snapshot at which the range ends, and Oldest the oldest that it rests on.
	To     int64       `json:"to"`
	Oldest snapshotRef `json:"oldest"`

	// Schema and Columns are the ids of the columns that were compared, and of their schema.
	Schema  int   `json:"schema"`
	Columns []int `json:"columns"`

	// Row counts the rows that have been read, and Order is the digest of all rows.
	Row   int64  `json:"row"`
	Order string `json:"order"`
}

func parseChangesPosition(saved []byte) (p changesPosition, err error) {
	if err := parsePosition(saved, &p); err != nil || len(saved) == 0 {
		return changesPosition{}, err
	}
	w := p.Within
	sound := p.Table != "" && p.Ranges >= 0 && (p.At.ID == 0) == (p.Ranges == 0)
	if !sound || w != nil && (w.To == 0 || w.Row <= 0 || w.Order == "") {
		return changesPosition{}, fmt.Errorf("source: the position is damaged: %s", saved)
	}
	return p, nil
}

// hold returns what keeps the snapshots that have yet to be read.
func (p changesPosition) hold() commit.Hold {
	if p.Within != nil {
		return p.Within.Oldest.hold()
	}
	return p.At.hold()
}

// compared returns the columns that the range is compared in. If the table has lost
// their schema, the current one stands in, and the digest tells whether it can.
func (r *rangePosition) compared(view *scan.View) *iceberg.Schema {
	schema := view.Schema
	for _, old := range view.Meta.Schemas() {
		if old.ID == r.Schema {
			schema = old
		}
	}
	isOther := func(f iceberg.NestedField) bool { return !slices.Contains(r.Columns, f.ID) }
	return iceberg.NewSchema(schema.ID, slices.DeleteFunc(schema.Fields(), isOther)...)
}
