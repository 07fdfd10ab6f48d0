package changes

import (
	"context"
	"errors"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/spool"
	"github.com/medallion/medallion/internal/table/rowsort"
)

// pairs puts the two images of each update next to each other. Both sides have the same
// keys, each as often, so once they are sorted their rows and their batches line up.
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
		if err := sorter.Sort(ctx, rows, side.Add); err != nil {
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
		done := skip / 2
		for i := 0; done < p.updates.Size()/2; i++ {
			if p.closed {
				yield(nil, errors.New("the changes are read after their run has ended"))
				return
			}
			start, end := p.sorted[0].Starts[i], p.sorted[0].Starts[i+1]
			if end <= done {
				continue
			}
			if rec, err := p.zip(ctx, i, int32(done-start)); !batch.Lend(yield, rec, err) {
				return
			}
			done = end
		}
	}
}

// zip takes the rows of batch i of each side in turn, from a row on.
func (p *pairs) zip(ctx context.Context, i int, from int32) (arrow.RecordBatch, error) {
	var images []arrow.RecordBatch
	defer func() { batch.Release(images) }()
	for _, side := range p.sorted {
		rec, err := side.Batch(ctx, i)
		if err != nil {
			return nil, err
		}
		images = append(images, rec)
	}
	var refs []batch.Ref
	for row := from; row < int32(images[0].NumRows()); row++ {
		refs = append(refs, batch.Ref{Source: 0, Row: row}, batch.Ref{Source: 1, Row: row})
	}
	return batch.GatherRows(ctx, images, refs)
}
