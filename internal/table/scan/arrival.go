package scan

import (
	"context"
	"fmt"
	"hash/fnv"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/parallel"
	"github.com/medallion/medallion/internal/table/filter"
)

// An Arrival is rows of a table in the order in which they arrived: by commit, then
// by the files that the commit added, then by position.
type Arrival struct {
	// Known is whether that order is certain for all rows that may match. Otherwise it
	// is the best that the table shows.
	Known bool

	// Legs holds the rows. They are those of the view's snapshot, but may be read from
	// the files of earlier ones. There is at least one leg.
	Legs []Leg

	view *View
}

// Arrived returns the live rows of the view that match where, which may be nil.
func (v *View) Arrived(ctx context.Context, where *filter.Bound) (*Arrival, error) {
	now, err := v.ArrivedFrom(ctx, v.Snapshot, where)
	if err != nil || now.Known {
		return now, err
	}
	// The files from before a compaction that lost the order may still be there.
	base := v.Snapshot
	for s := range v.Ancestors() {
		base = s
		if op := Operation(s); op != table.OpAppend && op != table.OpReplace {
			break
		}
	}
	if base == v.Snapshot {
		return now, nil
	}
	return v.ArrivedFrom(ctx, base, where)
}

// ArrivedFrom is [View.Arrived] from the files of base and those that were appended
// since. base is the view's snapshot, or one that only appends and compactions follow.
func (v *View) ArrivedFrom(ctx context.Context, base *table.Snapshot, where *filter.Bound) (*Arrival, error) {
	var appends []*table.Snapshot
	then := v
	for s := range v.Ancestors() {
		if s.SnapshotID == base.SnapshotID {
			break
		}
		if then == v {
			then = v.At(base, v.Schema)
		}
		if Operation(s) == table.OpAppend {
			appends = append(appends, s)
		}
	}
	live, err := then.List(ctx)
	if err != nil {
		return nil, err
	}
	arrival, err := then.ArrivedIn(ctx, live.Data, where)
	if err != nil {
		return nil, err
	}
	for _, s := range slices.Backward(appends) {
		added, _, err := v.Changes(ctx, s)
		if err != nil {
			return nil, err
		}
		leg := Leg{Snapshot: s, Added: true, Pieces: Whole(mayMatch(added, where)), Where: where}
		arrival.Legs = append(arrival.Legs, leg)
	}
	return arrival, nil
}

// ArrivedIn is [View.Arrived] for some data files of the view, read from those alone.
func (v *View) ArrivedIn(ctx context.Context, files []*File, where *filter.Bound) (*Arrival, error) {
	placed, err := v.place(ctx, mayMatch(files, where))
	if err != nil {
		return nil, err
	}
	known, err := v.certain(ctx, placed)
	if err != nil {
		return nil, err
	}
	leg := Leg{Snapshot: v.Snapshot, Pieces: piecesOf(placed), Where: where}
	return &Arrival{Known: known, Legs: []Leg{leg}, view: v}, nil
}

// Copy returns the live rows of some data files of the view in the order of arrival,
// and their runs, for a file that is to take their place.
func (v *View) Copy(ctx context.Context, files []*File, columns *iceberg.Schema) (batch.Seq, Runs, error) {
	placed, err := v.place(ctx, files)
	if err != nil {
		return nil, nil, err
	}
	var runs Runs
	for _, p := range placed {
		live, err := v.liveRows(ctx, p)
		if err != nil {
			return nil, nil, err
		}
		runs = runs.Append(p.part(0, live))
	}
	return rowsOf(v.ReadLeg(ctx, Leg{Pieces: piecesOf(placed)}, columns)), runs, nil
}

// Rows streams the rows with the given columns.
func (a *Arrival) Rows(ctx context.Context, columns *iceberg.Schema) batch.Seq {
	return rowsOf(a.view.ReadLeg(ctx, Join(a.Legs), columns))
}

// Digest changes if the pieces do, and so tells whether a count of their rows still
// stands for the same place.
func (a *Arrival) Digest() string {
	h := fnv.New64a()
	for _, l := range a.Legs {
		for _, p := range l.Pieces {
			_, _ = fmt.Fprintln(h, p.File.FilePath(), p.From, p.To)
		}
	}
	return fmt.Sprintf("%016x", h.Sum64())
}

// A placedRun is a run, and the position in a file at which it starts.
type placedRun struct {
	Run
	file *File
	pos  int64
}

// place returns the runs of files in the order of arrival.
func (v *View) place(ctx context.Context, files []*File) ([]placedRun, error) {
	runs := make([]Runs, len(files))
	err := parallel.IO(ctx, len(files), func(ctx context.Context, i int) (err error) {
		runs[i], err = v.Runs(ctx, files[i])
		return err
	})
	if err != nil {
		return nil, err
	}
	var placed []placedRun
	for i, f := range files {
		var pos int64
		for _, r := range runs[i] {
			placed = append(placed, placedRun{Run: r, file: f, pos: pos})
			pos += r.Rows
		}
	}
	slices.SortStableFunc(placed, func(a, b placedRun) int { return a.compare(b.Run) })
	return v.untangle(ctx, placed)
}

// certain reports whether no guess bears on the order of the live rows.
func (v *View) certain(ctx context.Context, placed []placedRun) (bool, error) {
	if len(placed) == 1 && placed[0].Rows == 1 {
		return true, nil
	}
	for _, p := range placed {
		if !p.Guessed {
			continue
		}
		if live, err := v.liveRows(ctx, p); err != nil || live > 0 {
			return false, err
		}
	}
	return true, nil
}

func (v *View) liveRows(ctx context.Context, p placedRun) (int64, error) {
	deleted, err := v.Deleted(ctx, p.file)
	return p.Rows - deleted.count(p.pos, p.pos+p.Rows), err
}

func piecesOf(placed []placedRun) []Piece {
	var pieces []Piece
	for _, p := range placed {
		if n := len(pieces); n > 0 && pieces[n-1].File == p.file && pieces[n-1].To == p.pos {
			pieces[n-1].To += p.Rows
		} else {
			pieces = append(pieces, Piece{File: p.file, From: p.pos, To: p.pos + p.Rows})
		}
	}
	return pieces
}
