package merge

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/spool"
	"github.com/medallion/medallion/internal/rows/structs"
	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/filter"
	"github.com/medallion/medallion/internal/table/replace"
	"github.com/medallion/medallion/internal/table/write"
	"github.com/medallion/medallion/lake"
)

// ReplaceConfig configures [Replace]. Its fields are those of [Config].
type ReplaceConfig struct {
	Mode         Mode
	MemoryBudget int64
	SpillDir     string
}

// Replace swaps the rows that where selects for rows, in one commit. With [lake.Keys]
// that replaces all rows of some keys, such as the lines of some orders: a key may have
// any number of rows, before and after. Each new row must itself be selected by where.
//
// Unlike [lake.Table.Replace] it reads the old rows, and writes only those that differ.
// So repeating it changes nothing, and makes no snapshot.
func Replace(
	ctx context.Context, table *lake.Table, where lake.Filter, rows array.RecordReader, cfg ReplaceConfig,
) (Result, error) {
	if table == nil {
		return Result{}, errors.New("merge: the table is nil")
	}
	t := (*commit.Table)(table)
	if err := cmp.Or(batch.CheckReader(rows), checkStorage(cfg.Mode, cfg.MemoryBudget)); err != nil {
		return Result{}, t.Wrap("merge", err)
	}
	cfg.MemoryBudget = cmp.Or(cfg.MemoryBudget, defaultBudget)
	kept := spool.New(cfg.MemoryBudget/2, cfg.SpillDir)
	defer kept.Close()

	var result Result
	err := t.Transact(ctx, func(tx *commit.Tx) (err error) {
		if err := write.CheckSchema(rows.Schema(), tx.View.Schema); err != nil {
			return err
		}
		result, err = stageReplace(ctx, tx, filter.Expr(where), kept.Replay(ctx, batch.All(ctx, rows)), cfg)
		return err
	})
	if err != nil {
		return Result{}, t.Wrap("merge", err)
	}
	return result, nil
}

// ReplaceStructs is [Replace] for structs.
func ReplaceStructs[T any](
	ctx context.Context, table *lake.Table, where lake.Filter, rows []T, cfg ReplaceConfig,
) (Result, error) {
	r, err := structs.Reader(ctx, rows)
	if err != nil {
		return Result{}, fmt.Errorf("merge: %w", err)
	}
	defer r.Release()
	return Replace(ctx, table, where, r, cfg)
}

func stageReplace(
	ctx context.Context, tx *commit.Tx, where filter.Expr, rows batch.Seq, cfg ReplaceConfig,
) (Result, error) {
	const what = "a replacing write"
	mergeOnRead, modeErr := write.MergesOnRead(tx.View.Meta, string(cfg.Mode))
	scope, scopeErr := where.Bind(tx.View.Schema)
	if err := cmp.Or(modeErr, scopeErr, tx.Need(commit.Undivided, what)); err != nil {
		return Result{}, err
	}
	r, err := replace.Start(tx.View, cfg.MemoryBudget, cfg.SpillDir)
	if err != nil {
		return Result{}, err
	}
	defer r.Close()

	inScope := func(rec arrow.RecordBatch) error { return replace.Within(scope, rec) }
	if err := batch.Each(rows, func(rec arrow.RecordBatch) error { return r.Add(ctx, rec, inScope) }); err != nil {
		return Result{}, err
	}
	if err := r.Remove(ctx, scope, nil); err != nil {
		return Result{}, err
	}
	d, err := r.Settle(ctx)
	if err == nil && d.Deleted > 0 {
		err = tx.Need(commit.Complete, what)
	}
	if err != nil {
		return Result{}, err
	}
	copied, err := d.Stage(ctx, tx, replace.Options{MergeOnRead: mergeOnRead})
	return Result{Inserted: d.Inserted, Deleted: d.Deleted, Unchanged: d.Unchanged, RowsCopied: copied}, err
}
