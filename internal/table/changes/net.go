package changes

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/netting"
	"github.com/medallion/medallion/internal/table/scan"
)

// Net lends visit the net change in some columns of the view's schema, as a multiset:
// first the rows that were removed, and then those that were added. No batch is empty.
//
// A row that changed only in other columns is no change. NULL equals NULL and NaN equals
// NaN, but -0 is not 0. Variants are compared by their bytes.
func (d *Delta) Net(
	ctx context.Context, columns *iceberg.Schema, spillDir string, visit func(rec arrow.RecordBatch, removed bool) error,
) error {
	sides := d.sides(ctx, columns)
	if !d.oneSided() {
		read := &firstRead{room: d.keepBytes}
		defer read.drop()
		left, err := settle(ctx, sides, spillDir, read)
		if err != nil {
			return err
		}
		for side, excerpts := range [2][]scan.Excerpt{d.removed, d.added} {
			if read.whole() {
				sides[side] = read.remaining(ctx, side, left[side])
			} else {
				remaining, _ := split(excerpts, left[side])
				sides[side] = d.view.ReadExcerpts(ctx, remaining, columns)
			}
		}
	}
	for side, rows := range sides {
		removed := netting.Side(side) == netting.Old
		if err := batch.Each(rows, func(rec arrow.RecordBatch) error { return visit(rec, removed) }); err != nil {
			return err
		}
	}
	return nil
}

// settle returns which rows of each side the other lacks.
func settle(
	ctx context.Context, sides [2]batch.Seq, spillDir string, read *firstRead,
) (left [2]netting.Left, err error) {
	balance := netting.Start(spillDir)
	defer balance.Close()
	for side, rows := range sides {
		err := batch.Each(rows, func(rec arrow.RecordBatch) error {
			read.keep(side, rec)
			return balance.Add(ctx, netting.Side(side), rec)
		})
		if err != nil {
			return left, err
		}
	}
	return balance.Settle(ctx)
}

// split divides the rows of excerpts into those that are left and those that cancelled.
func split(excerpts []scan.Excerpt, left netting.Left) (remaining, cancelled []scan.Excerpt) {
	var ordinal int64
	for _, e := range excerpts {
		all, at := positionsOf(e), scan.NewPositions(e.File.Count())
		for pos := range all.All() {
			if left.Has(ordinal) {
				at.Add(pos)
			}
			ordinal++
		}
		remaining = append(remaining, scan.Excerpt{File: e.File, At: at})
		cancelled = append(cancelled, scan.Excerpt{File: e.File, At: minus(all, at)})
	}
	return withoutEmpty(remaining), withoutEmpty(cancelled)
}

// match divides a delta into the rows that have no equal in some columns on the other
// side, and those that have.
func (d *Delta) match(ctx context.Context, columns *iceberg.Schema, spillDir string) (alone, matched Delta, err error) {
	alone, matched = *d, *d
	matched.removed, matched.added = nil, nil
	if d.oneSided() {
		return alone, matched, nil
	}
	left, err := settle(ctx, d.sides(ctx, columns), spillDir, &firstRead{room: -1})
	if err != nil {
		return alone, matched, err
	}
	alone.removed, matched.removed = split(d.removed, left[netting.Old])
	alone.added, matched.added = split(d.added, left[netting.New])
	return alone, matched, nil
}

func (d *Delta) oneSided() bool { return len(d.removed) == 0 || len(d.added) == 0 }

// sides streams the rows of each [netting.Side].
func (d *Delta) sides(ctx context.Context, columns *iceberg.Schema) [2]batch.Seq {
	return [2]batch.Seq{d.view.ReadExcerpts(ctx, d.removed, columns), d.view.ReadExcerpts(ctx, d.added, columns)}
}

// A firstRead keeps the rows of both sides, as long as all of them fit.
type firstRead struct {
	room  int64
	sides [2][]arrow.RecordBatch
}

func (r *firstRead) whole() bool { return r.room >= 0 }

func (r *firstRead) keep(side int, rec arrow.RecordBatch) {
	r.room -= batch.Held(rec)
	if r.whole() {
		r.sides[side] = append(r.sides[side], batch.Retained(rec))
	} else {
		r.drop()
	}
}

func (r *firstRead) drop() {
	for side := range r.sides {
		batch.Release(r.sides[side])
		r.sides[side] = nil
	}
}

// remaining streams the rows of a side that are left.
func (r *firstRead) remaining(ctx context.Context, side int, left netting.Left) batch.Seq {
	kept := func(yield func(arrow.RecordBatch, error) bool) {
		for _, rec := range r.sides[side] {
			if err := ctx.Err(); !yield(rec, err) || err != nil {
				return
			}
		}
	}
	var end int64
	return batch.Map(kept, func(rec arrow.RecordBatch) (arrow.RecordBatch, error) {
		start := end
		end += rec.NumRows()
		return batch.Filter(ctx, rec, func(row int) bool { return left.Has(start + int64(row)) })
	})
}
