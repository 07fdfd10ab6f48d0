package draft

import (
	"context"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/table/write"
)

// A Copy is files that were written to take the place of others, with rows of those.
// It follows what rivals do to those rows.
type Copy struct {
	// Inputs are the old files that are still live, as the latest view lists them.
	Inputs []*scan.File

	outputs []*scan.File
	pieces  []scan.Piece
	order   *Order
	inputs  map[string]*input
	struck  scan.Positions // among the rows of all outputs, one file after another
}

// An input is the positions in one old file.
type input struct {
	skipped scan.Positions // not copied
	deleted scan.Positions // in the latest view
}

// A Source says where the rows of a copy came from.
type Source struct {
	Files []*scan.File

	// Pieces has all positions of the files, in the order in which they were read.
	Pieces []scan.Piece

	// Omitted has, by path, the rows that were left out, if not only the deleted ones were.
	Omitted map[string]scan.Positions

	// Order is nil if the rows were written as they were read.
	Order *Order
}

// NewCopy describes the files that one writer has made of rows of a view.
func NewCopy(ctx context.Context, view *scan.View, from Source, outputs []iceberg.DataFile) (*Copy, error) {
	c := &Copy{Inputs: from.Files, pieces: from.Pieces, order: from.Order, inputs: map[string]*input{}}
	for _, f := range from.Files {
		deleted, err := view.Deleted(ctx, f)
		if err != nil {
			return nil, err
		}
		in := &input{skipped: deleted, deleted: deleted}
		if omitted := from.Omitted[f.FilePath()]; omitted != nil {
			in.skipped = omitted
		}
		c.inputs[f.FilePath()] = in
	}
	var err error
	c.outputs, err = describe(view, outputs)
	return c, err
}

// Rows counts the copied rows that have not been struck.
func (c *Copy) Rows() int64 { return write.Rows(c.outputs) - c.struck.Len() }

// Follow moves the copy to a later view, and strikes the rows that have gone from its
// inputs. A rival that has replaced an input has the live rows of that in its own files.
//
// It reports whether the copy is still of use. It is not if its rows cannot be found, if
// most of them are struck, or if any are and mayStrike is not set.
func (c *Copy) Follow(ctx context.Context, view *scan.View, live map[string]*scan.File, mayStrike bool) (bool, error) {
	lost, ok, err := c.losses(ctx, view, live)
	if !ok || len(lost) == 0 {
		return ok, err
	}
	elsewhere := func(f *scan.File) bool { return f.Part.Key != c.outputs[0].Part.Key }
	if !mayStrike || len(c.Inputs) == 0 || slices.ContainsFunc(c.outputs, elsewhere) {
		return false, nil
	}
	err = c.strike(ctx, lost)
	return c.struck.Len() <= c.Rows(), err
}

// losses moves the inputs to a later view, and returns their deleted rows by path if
// those have changed. Nil stands for all of a file. It fails if rows have come back.
func (c *Copy) losses(
	ctx context.Context, view *scan.View, live map[string]*scan.File,
) (_ map[string]scan.Positions, ok bool, _ error) {
	lost := map[string]scan.Positions{}
	var still []*scan.File
	for _, was := range c.Inputs {
		now := live[was.FilePath()]
		if now == nil {
			lost[was.FilePath()] = nil
			continue
		}
		still = append(still, now)
		if commit.SameDeletes(was, now) {
			continue
		}
		deleted, err := view.Deleted(ctx, now)
		if err != nil {
			return nil, false, err
		}
		in := c.inputs[was.FilePath()]
		if !covers(deleted, in.deleted) {
			return nil, false, nil
		}
		in.deleted = deleted
		if deleted != nil {
			lost[was.FilePath()] = deleted
		}
	}
	c.Inputs = still
	return lost, true, nil
}

// ByPath returns the data files of a listing as [Copy.Follow] takes them.
func ByPath(live *scan.Listing) map[string]*scan.File {
	files := make(map[string]*scan.File, len(live.Data))
	for _, f := range live.Data {
		files[f.FilePath()] = f
	}
	return files
}

func covers(all, some scan.Positions) bool {
	for i, word := range some {
		if word != 0 && (i >= len(all) || word&^all[i] != 0) {
			return false
		}
	}
	return true
}

// strike finds the copies of some rows of the inputs.
func (c *Copy) strike(ctx context.Context, lost map[string]scan.Positions) error {
	rows := write.Rows(c.outputs)
	found := scan.NewPositions(rows) // in the order of reading
	var next int64
	for _, p := range c.pieces {
		skipped := c.inputs[p.File.FilePath()].skipped
		at, touched := lost[p.File.FilePath()]
		switch {
		case touched && at == nil:
			for n := range p.Len() - count(skipped, p.From, p.To) {
				found.Add(next + n)
			}
		case touched:
			rank(found, next, p, at, skipped)
		}
		next += p.Len() - count(skipped, p.From, p.To)
	}
	if c.struck == nil {
		c.struck = scan.NewPositions(rows)
	}
	if c.order != nil {
		return c.order.find(ctx, found, c.struck)
	}
	c.struck.AddAll(found)
	return nil
}

// rank adds to found the number of each row of a piece that is in at. Its rows count on
// from first, without those that were skipped.
func rank(found scan.Positions, first int64, p scan.Piece, at, skipped scan.Positions) {
	from := p.From
	for pos := range at.Range(p.From, p.To) {
		if skipped.Has(pos) {
			continue
		}
		first += pos - from - count(skipped, from, pos)
		from = pos
		found.Add(first)
	}
}

func count(s scan.Positions, from, to int64) (n int64) {
	for range s.Range(from, to) {
		n++
	}
	return n
}

// AddCopy makes the draft swap a copy's inputs for its outputs.
func (d *Draft) AddCopy(c *Copy) {
	for _, f := range c.Inputs {
		d.Drop(f)
	}
	var start int64
	for _, f := range c.outputs {
		end := start + f.Count()
		d.Files = append(d.Files, f)
		if c.struck.Any(start, end) {
			at := scan.NewPositions(f.Count())
			for pos := range c.struck.Range(start, end) {
				at.Add(pos - start)
			}
			d.Take(f, at)
		}
		start = end
	}
}
