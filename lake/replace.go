package lake

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/spool"
	"github.com/medallion/medallion/internal/rows/structs"
	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/filter"
	"github.com/medallion/medallion/internal/table/replace"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/table/write"
)

// Replace swaps the rows that where selects for rows, which may be none. Each
// new row must itself be selected by where. It is cheapest when where follows
// the partitions, since no old file is then read.
func (t *Table) Replace(ctx context.Context, where Filter, rows array.RecordReader) (Result, error) {
	return t.replace(ctx, rows, func(view *scan.View, rows batch.Seq) ([]iceberg.DataFile, *filter.Bound, error) {
		scope, err := filter.Expr(where).Bind(view.Schema)
		if err != nil {
			return nil, nil, err
		}
		schema, err := scan.ArrowSchema(view.Schema)
		if err != nil {
			return nil, nil, err
		}
		checked := batch.Map(rows, func(rec arrow.RecordBatch) (arrow.RecordBatch, error) {
			rec, err := write.Conform(ctx, rec, view.Schema, schema)
			if err != nil {
				return nil, err
			}
			defer rec.Release()
			if err := replace.Within(scope, rec); err != nil {
				return nil, err
			}
			return batch.Retained(rec), nil
		})
		files, err := write.All(ctx, view, write.Options{}, checked)
		return files, scope, err
	})
}

// ReplaceStructs is [Table.Replace] for structs.
func ReplaceStructs[T any](ctx context.Context, t *Table, where Filter, rows []T) (Result, error) {
	r, err := structs.Reader(ctx, rows)
	if err != nil {
		return Result{}, t.wrap(err)
	}
	defer r.Release()
	return t.Replace(ctx, where, r)
}

// ReplacePartitions swaps each partition that rows reach for its share of them,
// and leaves the others alone. To empty a partition, use [Table.Replace].
func (t *Table) ReplacePartitions(ctx context.Context, rows array.RecordReader) (Result, error) {
	return t.replace(ctx, rows, func(view *scan.View, rows batch.Seq) ([]iceberg.DataFile, *filter.Bound, error) {
		files, err := write.All(ctx, view, write.Options{}, rows)
		if err != nil {
			return nil, nil, err
		}
		spec, err := view.Spec(view.Meta.DefaultPartitionSpec())
		if err != nil {
			return nil, nil, err
		}
		var partitions []filter.Expr
		seen := map[string]bool{}
		for _, f := range files {
			part, err := spec.OfFile(f)
			if err != nil {
				return nil, nil, err
			}
			if !seen[part.Key] {
				seen[part.Key] = true
				partitions = append(partitions, filter.Partition(view.Schema, part))
			}
		}
		scope, err := filter.Or(partitions...).Bind(view.Schema)
		return files, scope, err
	})
}

// A replacer writes rows to new files, and returns the scope of the rows that
// they replace.
type replacer func(view *scan.View, rows batch.Seq) ([]iceberg.DataFile, *filter.Bound, error)

// replace commits the files that writeNew makes in place of the rows in its scope.
func (t *Table) replace(ctx context.Context, rows array.RecordReader, writeNew replacer) (Result, error) {
	kept := spool.New(spool.DefaultBudget, "")
	defer kept.Close()
	return t.write(ctx, rows, func(tx *commit.Tx) (Result, error) {
		const what = "a replacing write"
		if err := tx.Need(commit.Undivided, what); err != nil {
			return Result{}, err
		}
		source := batch.All(ctx, rows)
		if !t.handle().Joined() { // Otherwise the retry is the caller's, with new rows.
			source = kept.Replay(ctx, source)
		}
		added, scope, err := writeNew(tx.View, source)
		if err != nil {
			return Result{}, err
		}
		old, err := remove(ctx, tx.View, scope)
		if err == nil && old.rows > 0 {
			err = tx.Need(commit.Complete, what)
		}
		if err != nil {
			return Result{}, err
		}
		result := Result{Inserted: write.Rows(added), Deleted: old.rows, RowsCopied: write.Rows(old.survivors)}
		return result, tx.Swap(old.files, slices.Concat(old.survivors, added))
	})
}

// A removal is what it takes to delete the rows in a scope.
type removal struct {
	rows      int64
	files     []*scan.File       // those that hold the rows
	survivors []iceberg.DataFile // new ones, with the other rows of those
}

// remove finds the files with rows in scope, and writes their other rows anew.
func remove(ctx context.Context, view *scan.View, scope *filter.Bound) (removal, error) {
	files, err := view.Plan(ctx, scope)
	if err != nil {
		return removal{}, err
	}
	w, err := write.New(ctx, view, write.Options{Lineage: true})
	if err != nil {
		return removal{}, err
	}
	defer w.Abort()

	var r removal
	for _, f := range files {
		selected, rest, err := view.Count(ctx, f, scope)
		if err != nil {
			return removal{}, err
		}
		if selected == 0 {
			continue
		}
		r.rows += selected
		r.files = append(r.files, f)
		if rest == 0 {
			continue
		}
		if err := w.CopyOthers(ctx, f, scope); err != nil {
			return removal{}, err
		}
	}
	r.survivors, err = w.Close()
	return r, err
}
