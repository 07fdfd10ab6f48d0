package scan

import (
	"context"
	"iter"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/table/pages"
)

const (
	// denseShare is one in how many rows of a row group may be wanted before it is
	// quicker to decode all.
	denseShare = 8

	// maxPickedBytes is where a batch of picked rows ends.
	maxPickedBytes = 4 << 20
)

// Fetch streams the rows of a file at the given positions, in order, deleted or not.
// Where they are few it reads only the pages that hold them.
func (v *View) Fetch(ctx context.Context, f *File, at Positions, schema *iceberg.Schema) batch.Seq {
	return func(yield func(arrow.RecordBatch, error) bool) {
		for rows, err := range v.fetch(ctx, f, at, schema) {
			if !yield(rows.rec, err) {
				return
			}
		}
	}
}

// A fetched is some rows of a file, and the position of each.
type fetched struct {
	rec       arrow.RecordBatch
	positions []int64
}

func (v *View) fetch(ctx context.Context, f *File, at Positions, schema *iceberg.Schema) iter.Seq2[fetched, error] {
	return func(yield func(fetched, error) bool) {
		if !at.Any(0, f.Count()) {
			return
		}
		p, err := v.Open(f)
		if err != nil {
			yield(fetched{}, err)
			return
		}
		defer p.Close()
		r := &fetcher{Parquet: p, yield: yield}
		if err := r.run(ctx, at, schema); err != nil {
			yield(fetched{}, p.named(err))
		}
	}
}

// A fetcher picks rows from one row group after another, so that they share a batch.
type fetcher struct {
	*Parquet
	proj    *projection
	yield   func(fetched, error) bool
	stopped bool

	picker *pages.Picker
	picked []int64 // the positions of the rows in picker
}

func (r *fetcher) run(ctx context.Context, at Positions, schema *iceberg.Schema) (err error) {
	if r.proj, err = r.projection(schema); err != nil {
		return err
	}
	var positions []int64
	for g := 0; g < r.Groups() && !r.stopped; g++ {
		positions = slices.AppendSeq(positions[:0], at.Range(r.Starts[g], r.Starts[g+1]))
		if len(positions) == 0 {
			continue
		}
		if err := r.group(ctx, g, positions); err != nil {
			return err
		}
	}
	return r.flush(ctx)
}

func (r *fetcher) group(ctx context.Context, g int, positions []int64) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	sparse := int64(len(positions))*denseShare <= r.Starts[g+1]-r.Starts[g]
	if sparse && r.pick(g, positions) {
		if len(r.picked) < batchRows && r.picker.Size() < maxPickedBytes {
			return nil
		}
		return r.flush(ctx)
	}
	if err := r.flush(ctx); err != nil || r.stopped {
		return err
	}
	return r.decodeAll(ctx, g, positions)
}

// pick reports whether it could add rows of a row group to the picker. If the file is at
// fault, decoding the group says how.
func (r *fetcher) pick(g int, positions []int64) bool {
	if r.picker == nil {
		index, err := r.PageIndex()
		if err != nil {
			return false
		}
		in := r.pages()
		in.Index = index
		r.picker = pages.NewPicker(in, r.proj.leaves)
	}
	rows := make([]int64, len(positions))
	for i, pos := range positions {
		rows[i] = pos - r.Starts[g]
	}
	if r.picker.Pick(g, rows) != nil {
		return false
	}
	r.picked = append(r.picked, positions...)
	return true
}

// flush yields the picked rows.
func (r *fetcher) flush(ctx context.Context) error {
	positions := r.picked
	if len(positions) == 0 || r.stopped {
		return nil
	}
	r.picked = nil
	excerpt, err := r.picker.Flush()
	if err != nil {
		return err
	}
	rows := rowSource{
		reader:   excerpt,
		rows:     int64(len(positions)),
		position: func(row int64) int64 { return positions[row] },
	}
	rest := positions
	for rec, err := range r.decode(ctx, rows, r.proj) {
		if err != nil || !r.emit(rec, rest[:rec.NumRows()]) {
			return err
		}
		rest = rest[rec.NumRows():]
	}
	return nil
}

// decodeAll yields some rows of a row group, from all of it.
func (r *fetcher) decodeAll(ctx context.Context, g int, positions []int64) error {
	start := r.Starts[g]
	for rec, err := range r.decode(ctx, r.rowSource(g), r.proj) {
		if err != nil {
			return err
		}
		n, _ := slices.BinarySearch(positions, start+rec.NumRows())
		if err := r.emitSome(ctx, rec, start, positions[:n]); err != nil {
			return err
		}
		start, positions = start+rec.NumRows(), positions[n:]
		if r.stopped || len(positions) == 0 {
			break
		}
	}
	return nil
}

func (r *fetcher) emitSome(ctx context.Context, rec arrow.RecordBatch, start int64, positions []int64) (err error) {
	if len(positions) == 0 {
		return nil
	}
	if int64(len(positions)) < rec.NumRows() {
		rows := make([]int32, len(positions))
		for i, pos := range positions {
			rows[i] = int32(pos - start)
		}
		if rec, err = batch.Copy(ctx, rec, rows); err != nil {
			return err
		}
		defer rec.Release()
	}
	r.emit(rec, positions)
	return nil
}

func (r *fetcher) emit(rec arrow.RecordBatch, positions []int64) bool {
	r.stopped = !r.yield(fetched{rec, positions}, nil)
	return !r.stopped
}
