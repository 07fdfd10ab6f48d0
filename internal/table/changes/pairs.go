package changes

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/spool"
	"github.com/medallion/medallion/internal/table/rowsort"
)

// pairs puts the two images of each update next to each other. Both sides have the same
// keys, each as often, so once they are sorted their rows line up.
// The sorted rows are kept, for a reader that stops and goes on.
type pairs struct {
	updates  *Delta
	layout   *Layout
	spillDir string

	sorted []*spool.Spool // the old images and the new, once they are needed
	closed bool
}

func (p *pairs) close() {
	p.drop()
	p.closed = true
}

func (p *pairs) drop() {
	for _, side := range p.sorted {
		side.Close()
	}
	p.sorted = nil
}

func (p *pairs) sort(ctx context.Context) error {
	if p.sorted != nil || p.closed {
		return nil
	}
	var fields []table.SortField
	for _, f := range p.layout.key.Fields() {
		fields = append(fields, table.SortField{
			SourceIDs: []int{f.ID},
			Transform: iceberg.IdentityTransform{},
			Direction: table.SortASC,
			NullOrder: table.NullsFirst,
		})
	}
	order, err := table.NewSortOrder(table.InitialSortOrderID, fields)
	if err != nil {
		return err
	}
	budget := p.updates.keepBytes
	sorter := rowsort.Sorter{Schema: p.layout.Columns, Order: order, RunBytes: budget, SpillDir: p.spillDir}
	for _, rows := range p.updates.sides(ctx, p.layout.Columns) {
		side := spool.New(budget/2, p.spillDir)
		p.sorted = append(p.sorted, side)
		if err := batch.Each(sorter.Sorted(ctx, rows), side.Add); err != nil {
			p.drop()
			return err
		}
	}
	return nil
}

// rows streams the images but for the first skip.
func (p *pairs) rows(ctx context.Context, skip int64) batch.Seq {
	return func(yield func(arrow.RecordBatch, error) bool) {
		if skip >= p.updates.Size() {
			return
		}
		if skip%2 != 0 {
			yield(nil, errors.New("the position is damaged: it lies between the two images of an update"))
			return
		}
		if err := p.sort(ctx); err != nil {
			yield(nil, err)
			return
		}
		before, after := &cursor{rows: p.sorted[0]}, &cursor{rows: p.sorted[1]}
		defer before.release()
		defer after.release()
		for done := skip / 2; done < p.updates.Size()/2; done = min(before.end, after.end) {
			if p.closed {
				yield(nil, errors.New("the changes are read after their run has ended"))
				return
			}
			if rec, err := zip(ctx, before, after, done); !batch.Lend(yield, rec, err) {
				return
			}
		}
	}
}

// zip takes the rows of two sides in turn, from a row on, until a batch of either ends.
func zip(ctx context.Context, before, after *cursor, from int64) (arrow.RecordBatch, error) {
	if err := cmp.Or(ctx.Err(), before.seek(ctx, from), after.seek(ctx, from)); err != nil {
		return nil, err
	}
	var refs []batch.Ref
	for row := from; row < min(before.end, after.end); row++ {
		refs = append(refs,
			batch.Ref{Source: 0, Row: int32(row - before.start)},
			batch.Ref{Source: 1, Row: int32(row - after.start)})
	}
	return batch.GatherRows(ctx, []arrow.RecordBatch{before.rec, after.rec}, refs)
}

// A cursor holds one batch of a side, with the rows from start up to end.
type cursor struct {
	rows       *spool.Spool
	rec        arrow.RecordBatch
	start, end int64
}

// seek moves on to the batch that has a row.
func (c *cursor) seek(ctx context.Context, row int64) (err error) {
	if row < c.end {
		return nil
	}
	c.release()
	next, _ := slices.BinarySearch(c.rows.Starts, row+1)
	c.start, c.end = c.rows.Starts[next-1], c.rows.Starts[next]
	c.rec, err = c.rows.Batch(ctx, next-1)
	return err
}

func (c *cursor) release() {
	if c.rec != nil {
		c.rec.Release()
		c.rec = nil
	}
}
