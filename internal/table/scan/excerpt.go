package scan

import (
	"context"

	"github.com/apache/iceberg-go"

	"github.com/medallion/medallion/internal/rows/batch"
)

// An Excerpt is some rows of a data file of any snapshot, deleted or not.
type Excerpt struct {
	File *File

	// At is where the rows are. Nil stands for all of the file.
	At Positions
}

// Len counts the rows.
func (e Excerpt) Len() int64 {
	if e.At == nil {
		return e.File.Count()
	}
	return e.At.Len()
}

// ReadExcerpts streams the rows of excerpts in order. It reads a few files ahead, on
// other cores.
func (v *View) ReadExcerpts(ctx context.Context, excerpts []Excerpt, columns *iceberg.Schema) batch.Seq {
	return rowsOf(readAhead(ctx, len(excerpts), func(ctx context.Context, i int) Batches {
		rows := v.Raw(ctx, excerpts[i].File, columns)
		if at := excerpts[i].At; at != nil {
			rows = v.Fetch(ctx, excerpts[i].File, at, columns)
		}
		return func(yield func(Batch, error) bool) {
			for rec, err := range rows {
				if !yield(Batch{RecordBatch: rec}, err) {
					return
				}
			}
		}
	}))
}

// DeletedBy returns the positions in a data file that the given delete files remove,
// whichever snapshots those belong to. The set is the caller's, and is never nil.
func (v *View) DeletedBy(ctx context.Context, f *File, deletes []*File) (Positions, error) {
	with := *f
	with.Deletes = deletes
	return v.readDeletes(ctx, &with)
}

// NotePlanned makes [View.Planned] true, for a caller that reads the manifests itself.
func (v *View) NotePlanned() { v.planned.Store(true) }
