package lake

import (
	"context"
	"errors"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/spool"
	"github.com/medallion/medallion/internal/rows/structs"
	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/draft"
	"github.com/medallion/medallion/internal/table/filter"
	"github.com/medallion/medallion/internal/table/replace"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/table/write"
)

// Replace swaps the rows that where selects for rows, which may be none. Each
// new row must itself be selected by where. It is cheapest when where follows
// the partitions, since no old file is then read.
func (t *Table) Replace(ctx context.Context, where Filter, rows array.RecordReader) (Result, error) {
	return t.replace(ctx, rows, &where)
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
	return t.replace(ctx, rows, nil)
}

// replace commits rows in place of those that where selects or, if it is nil, of
// those in their partitions.
func (t *Table) replace(ctx context.Context, rows array.RecordReader, where *Filter) (Result, error) {
	kept := spool.New(spool.DefaultBudget, "")
	defer kept.Close()
	var r *replacement
	_, err := t.write(ctx, rows, func(tx *commit.Tx) (Result, error) {
		if err := tx.Need(commit.Undivided, replacing); err != nil {
			return Result{}, err
		}
		source := batch.All(ctx, rows)
		if !t.handle().Joined() { // Otherwise the retry is the caller's, with new rows.
			source = kept.Replay(ctx, source)
		}
		r = &replacement{tx: tx, where: where, draft: draft.New()}
		if err := r.addRows(ctx, source); err != nil {
			return Result{}, err
		}
		if err := r.stage(ctx); err != nil {
			return Result{}, err
		}
		tx.Offer(commit.Write{Rows: rows, Stats: r.stats(), Repair: r.repair})
		return r.result, nil
	})
	if err != nil {
		return Result{}, err
	}
	return r.result, nil
}

const replacing = "a replacing write"

// A replacement is the replacing write of one transaction.
type replacement struct {
	tx     *commit.Tx
	where  *Filter
	added  []iceberg.DataFile
	draft  *draft.Draft
	result Result

	removal    *removal
	partitions int // how many the removal covers, if there is no where
}

func (r *replacement) stats() medallion.Stats {
	return medallion.Stats{Inserted: r.result.Inserted, Deleted: r.result.Deleted}
}

// addRows writes new rows, and sets the scope of those that they replace.
func (r *replacement) addRows(ctx context.Context, rows batch.Seq) (err error) {
	view := r.tx.Workspace()
	if r.where != nil {
		if rows, err = r.withinScope(ctx, view, rows); err != nil {
			return err
		}
	}
	files, err := write.All(ctx, view, write.Options{}, rows)
	r.added = append(r.added, files...)
	if err != nil || r.where != nil {
		return err
	}
	return r.coverPartitions(view)
}

// withinScope streams rows, and fails at one that where does not select.
func (r *replacement) withinScope(ctx context.Context, view *scan.View, rows batch.Seq) (batch.Seq, error) {
	scope, err := filter.Expr(*r.where).Bind(view.Schema)
	if err != nil {
		return nil, err
	}
	schema, err := scan.ArrowSchema(view.Schema)
	if err != nil {
		return nil, err
	}
	if r.removal == nil {
		r.removal = newRemoval(scope)
	}
	return batch.Map(rows, func(rec arrow.RecordBatch) (arrow.RecordBatch, error) {
		rec, err := write.Conform(ctx, rec, view.Schema, schema)
		if err != nil {
			return nil, err
		}
		defer rec.Release()
		if err := replace.Within(scope, rec); err != nil {
			return nil, err
		}
		return batch.Retained(rec), nil
	}), nil
}

// coverPartitions makes the scope the partitions of the new files.
func (r *replacement) coverPartitions(view *scan.View) error {
	spec, err := view.Spec(view.Meta.DefaultPartitionSpec())
	if err != nil {
		return err
	}
	var partitions []filter.Expr
	seen := map[string]bool{}
	for _, f := range r.added {
		if int(f.SpecID()) != view.Meta.DefaultPartitionSpec() {
			return errors.New("the table's partitioning has changed")
		}
		part, err := spec.OfFile(f)
		if err != nil {
			return err
		}
		if !seen[part.Key] {
			seen[part.Key] = true
			partitions = append(partitions, filter.Partition(view.Schema, part))
		}
	}
	if r.removal != nil && len(partitions) == r.partitions {
		return nil
	}
	scope, err := filter.Or(partitions...).Bind(view.Schema)
	r.removal, r.partitions = newRemoval(scope), len(partitions)
	return err
}

// stage swaps the head's rows in scope for the new ones.
func (r *replacement) stage(ctx context.Context) error {
	view := r.tx.Workspace()
	r.draft.Reset()
	deleted, copied, err := r.removal.plan(ctx, r.tx, r.draft)
	if err == nil && deleted > 0 {
		err = r.tx.Need(commit.Complete, replacing)
	}
	if err != nil {
		return err
	}
	if err := r.draft.Add(view, r.added); err != nil {
		return err
	}
	removed, added, err := r.draft.Finish(ctx, view, true)
	if err != nil {
		return err
	}
	r.result = Result{Inserted: write.Rows(r.added), Deleted: deleted, RowsCopied: copied}
	return r.tx.Swap(removed, added)
}

// repair is [commit.Write.Repair]. The new files hold on any head.
func (r *replacement) repair(ctx context.Context, more array.RecordReader) (medallion.Stats, error) {
	var err error
	switch {
	case more != nil:
		err = r.addRows(ctx, batch.All(ctx, more))
	case r.where == nil:
		err = r.coverPartitions(r.tx.Workspace())
	}
	if err == nil {
		err = r.stage(ctx)
	}
	return r.stats(), err
}
