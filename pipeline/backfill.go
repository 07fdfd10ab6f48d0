package pipeline

import (
	"context"
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/run"
	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/filter"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/merge"
)

// BackfillConfig configures [Stage.Backfill].
type BackfillConfig struct {
	// Where selects the source's rows to process again. The default is all.
	Where lake.Filter

	// Replace selects the target's rows that the backfill makes anew: those that it
	// does not yield again are removed. Point it at the zero Filter for the whole
	// table. Where must select all of their raw rows. A stage that appends needs it.
	Replace *lake.Filter

	// AnyOrder goes on where the order in which the raw rows arrived is no longer
	// known, as after a sorting compaction. By default what depends on it is refused:
	// a watermark, a deduplication, or rows of equal version that differ.
	AnyOrder bool

	// Restart reads all that the source has now, whatever its position is, and makes its end
	// the position. So it gets a stage past a source.GapError, and a source without rows
	// empties the target. It needs Replace, and takes no Where.
	Restart bool

	// DryRun does all the work, reports it, and commits nothing.
	DryRun bool
}

// Backfill takes rows that the stage has already read through its steps and its write
// again, in the order in which they arrived and in one commit. Its Source must be a
// source.Table or a source.Changes, or wrap one. Rows that it has yet to read are left
// for [Stage.Run]. If Where selects no row, nothing is written or removed.
//
// Steps with state start empty. Without Where, the state that they end with becomes
// the stage's. A [Merge] lets a repaired row replace one of the same version. A dead
// letter whose record now passes stops waiting, and none is made twice.
func (s Stage) Backfill(ctx context.Context, cfg BackfillConfig) (medallion.Stats, error) {
	return s.do(func(j run.Job) (medallion.Stats, error) {
		where := filter.Expr(cfg.Where)
		if cfg.Restart && (cfg.Replace == nil || !where.IsZero()) {
			return medallion.Stats{}, errors.New("a backfill with Restart needs Replace, and takes no Where")
		}
		write := j.Write
		j.Write = func(ctx context.Context, tx *commit.Tx, rows array.RecordReader) (medallion.Stats, error) {
			b := &backfill{BackfillConfig: cfg, tx: (*lake.Table)(tx.Table())}
			stats, err := write(context.WithValue(ctx, backfillKey{}, b), tx, rows)
			if err != nil {
				return stats, err
			}
			return stats, b.check(tx)
		}
		return j.Backfill(ctx, run.Backfill{Where: where, AnyOrder: cfg.AnyOrder, Restart: cfg.Restart, DryRun: cfg.DryRun})
	})
}

// A backfill reaches this package's writers through the context, so that they adapt to
// it however they are wrapped. Its methods accept nil, for an ordinary run.
type backfill struct {
	BackfillConfig
	tx     *lake.Table
	scoped bool // whether a writer has taken Replace
}

type backfillKey struct{}

// backfillOf returns the backfill that writes through tx, if one does.
func backfillOf(ctx context.Context, tx *lake.Table) *backfill {
	if b, ok := ctx.Value(backfillKey{}).(*backfill); ok && b.tx == tx {
		return b
	}
	return nil
}

// takeScope returns Replace to a writer that is going to obey it.
func (b *backfill) takeScope() *lake.Filter {
	if b == nil {
		return nil
	}
	b.scoped = true
	return b.Replace
}

// needWhere refuses to give all runs' rows at once to a write for which a later run
// takes the place of an earlier one.
func (b *backfill) needWhere(write string) error {
	if b == nil || b.Replace != nil || !filter.Expr(b.Where).IsZero() {
		return nil
	}
	return fmt.Errorf("%s takes the rows of each run for complete, and a backfill has those of all runs; "+
		"set Where to rows that belong together, or set Replace if all do", write)
}

// adapt returns the merge with which to backfill.
func (b *backfill) adapt(cfg merge.Config) (merge.Config, error) {
	if b == nil {
		return cfg, nil
	}
	if cfg.DeleteMissing != nil {
		if err := b.needWhere("DeleteMissing"); err != nil {
			return cfg, err
		}
	}
	if scope := b.takeScope(); scope != nil {
		cfg.DeleteMissing = scope
	}
	updates := !cfg.InsertOnly && cfg.History == merge.History{}
	cfg.ReplaceEqualVersions = len(cfg.Version) > 0 && updates
	return cfg, nil
}

// check refuses what the write has staged, if that is no backfill.
func (b *backfill) check(tx *commit.Tx) error {
	switch {
	case b.Replace != nil && !b.scoped:
		return errors.New("Replace needs one of this package's writers; unset it, and replace rows in the Write itself")
	case tx.OnlyAdds():
		return errors.New("the stage appends, so a backfill would double its rows; " +
			"set Replace to the target's rows that it makes anew")
	}
	return nil
}
