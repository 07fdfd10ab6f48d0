package scan

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/medallion/medallion/internal/rows/batch"
)

// Fetch streams the rows of a file at the given positions, in order, deleted or not.
func (v *View) Fetch(ctx context.Context, f *File, at Positions, schema *iceberg.Schema) batch.Seq {
	return func(yield func(arrow.RecordBatch, error) bool) {
		if !at.Any(0, f.Count()) {
			return
		}
		p, err := v.Open(f)
		if err != nil {
			yield(nil, err)
			return
		}
		defer p.Close()
		for g := range p.Groups() {
			for rec, err := range p.rowsAt(ctx, g, at, schema) {
				if !yield(rec, err) || err != nil {
					return
				}
			}
		}
	}
}

// rowsAt streams the rows of one row group that are at the given positions.
func (p *Parquet) rowsAt(ctx context.Context, g int, at Positions, schema *iceberg.Schema) batch.Seq {
	return func(yield func(arrow.RecordBatch, error) bool) {
		end := p.Starts[g]
		if !at.Any(end, p.Starts[g+1]) {
			return
		}
		batch.Map(p.Rows(ctx, g, schema), func(rec arrow.RecordBatch) (arrow.RecordBatch, error) {
			start := end
			end += rec.NumRows()
			var rows []int32
			for pos := range at.Range(start, end) {
				rows = append(rows, int32(pos-start))
			}
			return batch.Copy(ctx, rec, rows)
		})(yield)
	}
}
