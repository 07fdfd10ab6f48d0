package replace

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/netting"
	"github.com/medallion/medallion/internal/rows/parallel"
	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/keyindex"
	"github.com/medallion/medallion/internal/table/rowsort"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/table/write"
)

// A Difference is what a replacement changes. It lasts until that is closed.
type Difference struct {
	*Replacement
	Inserted, Deleted, Unchanged int64

	kept      netting.Left // the new rows to write, unless that is all of them
	deletions []write.Deletion
}

// Inserts streams the new rows that the table lacks.
func (d *Difference) Inserts(ctx context.Context) batch.Seq {
	if d.Unchanged == 0 {
		return d.fresh.All(ctx)
	}
	return func(yield func(arrow.RecordBatch, error) bool) {
		var end int64
		batch.Map(d.fresh.All(ctx), func(rec arrow.RecordBatch) (arrow.RecordBatch, error) {
			start := end
			end += rec.NumRows()
			return batch.Filter(ctx, rec, func(row int) bool { return d.kept.Has(start + int64(row)) })
		})(yield)
	}
}

// Deletes streams the old rows that go.
func (d *Difference) Deletes(ctx context.Context) batch.Seq {
	return func(yield func(arrow.RecordBatch, error) bool) {
		for _, deletion := range d.deletions {
			for rec, err := range d.view.Fetch(ctx, deletion.File, deletion.Positions, d.view.Schema) {
				if !yield(rec, err) || err != nil {
					return
				}
			}
		}
	}
}

// Options say how a difference is stored.
type Options struct {
	// MergeOnRead writes delete files. Otherwise a file that loses a row is copied.
	MergeOnRead bool

	// Sort writes the new rows in the table's sort order, if it has one.
	Sort bool

	// Index, if set, becomes the table's key index.
	Index *keyindex.Spec
}

// Stage writes the files of the difference for tx to commit. It returns how many other
// rows it had to copy.
func (d *Difference) Stage(ctx context.Context, tx *commit.Tx, opts Options) (copied int64, err error) {
	var dropped []*scan.File
	var thinned []write.Deletion
	for _, deletion := range d.deletions {
		earlier, err := d.view.Deleted(ctx, deletion.File)
		if err != nil {
			return 0, err
		}
		gone := slices.Clone(deletion.Positions)
		gone.AddAll(earlier)
		survives := gone.Len() < deletion.File.Count()
		if survives {
			thinned = append(thinned, write.Deletion{File: deletion.File, Positions: gone})
		}
		if !survives || !opts.MergeOnRead {
			dropped = append(dropped, deletion.File)
		}
	}

	var inserts, others []iceberg.DataFile
	err = parallel.IO(ctx, 2, func(ctx context.Context, job int) (err error) {
		switch {
		case job == 0:
			inserts, err = d.writeInserts(ctx, opts)
		case opts.MergeOnRead:
			others, err = write.Deletes(ctx, d.view, thinned)
		default:
			others, err = d.copyOthers(ctx, thinned, opts)
			copied = write.Rows(others)
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	if opts.Index != nil {
		tx.SetProperty(keyindex.Property, opts.Index.String())
	}
	return copied, tx.Swap(dropped, slices.Concat(others, inserts))
}

func (d *Difference) writeInserts(ctx context.Context, opts Options) ([]iceberg.DataFile, error) {
	if d.Inserted == 0 {
		return nil, nil
	}
	rows, how := d.Inserts(ctx), write.Options{Index: opts.Index}
	if order := d.view.Meta.SortOrder(); opts.Sort && !order.IsUnsorted() {
		sorter := rowsort.Sorter{Schema: d.view.Schema, Order: order, RunBytes: d.budget / 2, SpillDir: d.spillDir}
		rows, how.SortOrderID = sorter.Sorted(ctx, rows), order.OrderID()
	}
	files, err := write.All(ctx, d.view, how, rows)
	if err != nil {
		return nil, err
	}
	return files, write.CheckRows(d.Inserted, files)
}

// copyOthers writes the rows that stay of files that lose some.
func (d *Difference) copyOthers(
	ctx context.Context, deletions []write.Deletion, opts Options,
) ([]iceberg.DataFile, error) {
	w, err := write.New(ctx, d.view, write.Options{Lineage: true, Index: opts.Index})
	if err != nil {
		return nil, err
	}
	defer w.Abort()
	var rows int64
	for _, deletion := range deletions {
		rows += deletion.File.Count() - deletion.Positions.Len()
		if err := w.CopyFile(ctx, deletion.File, deletion.Positions); err != nil {
			return nil, err
		}
	}
	files, err := w.Close()
	if err != nil {
		return nil, err
	}
	return files, write.CheckRows(rows, files)
}
