package maintenance

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/run"
	"github.com/medallion/medallion/internal/run/part"
	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/filter"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/lake"
)

// BackfillConfig configures [Backfill].
type BackfillConfig struct {
	// From is the raw table. It is required.
	From *lake.Table

	// Where selects the raw rows to process again. The default is all.
	Where lake.Filter

	// Steps are the repaired logic, and may be the very steps of a stage. Those with
	// state start empty, so a deduplication window does not take every row for a
	// repeat, and the stage's checkpoint stays as it is. What they send elsewhere,
	// such as late rows, goes there after the commit.
	Steps []medallion.Step

	// Write puts the rows in the target, as a pipeline's Writer does. It is required.
	//
	// For a table with a key, merge with ReplaceEqualVersions. A repaired row then
	// replaces its old form in whichever partition that lies, and never a newer
	// version. To also remove rows that the repaired logic no longer yields, add
	// DeleteMissing, with a scope all of whose raw rows Where selects.
	//
	// For a table without one, replace a range, and keep Where to rows that the
	// stage has already read: it will append the others itself.
	Write func(ctx context.Context, tx *lake.Table, rows array.RecordReader) (medallion.Stats, error)

	// OnReject is called, one at a time, for each record that a step or the write
	// rejects. If it returns nil the record is counted as a dead letter and skipped.
	// It is not queued, since the raw table keeps it and the stage has most likely
	// queued it before. By default a rejected record fails the backfill.
	OnReject func(medallion.Rejected) error

	// AnyOrder goes on where the order in which the raw rows arrived is no longer
	// known, as after a sorting compaction. By default what depends on it is refused:
	// a watermark, a deduplication, or rows of equal version that differ.
	AnyOrder bool

	// DryRun does all the work, reports it, and commits nothing.
	DryRun bool
}

func (c BackfillConfig) check() error {
	switch {
	case c.From == nil:
		return errors.New("From is required")
	case c.Write == nil:
		return errors.New("Write is required")
	}
	return nil
}

// Backfill rebuilds rows of target from a raw table, in one commit. It reads the
// raw table as it is now, in the order in which its rows arrived, so it reaches back
// as far as that has rows, whatever snapshots have expired. If Where selects no row,
// nothing is written. A pipeline's stage has a Backfill of its own, which also keeps
// its state and its dead letters in step.
//
// If others commit to target meanwhile, the raw rows that have come since go through
// the steps too, and the write is repaired. Write must pass rows itself to a merge or to
// [lake.Table.Replace] for that; otherwise the backfill starts again.
//
// To downstream tables it is a change like any other: the next run recomputes the
// partitions that it touched.
func Backfill(ctx context.Context, target *lake.Table, cfg BackfillConfig) (medallion.Stats, error) {
	return on(target, cfg.check(), func(t *commit.Table) (medallion.Stats, error) {
		job := run.Job{
			Source: rawRows{(*commit.Table)(cfg.From), filter.Expr(cfg.Where)},
			Steps:  cfg.Steps,
			Target: t,
			Write: func(ctx context.Context, tx *commit.Tx, rows array.RecordReader) (medallion.Stats, error) {
				return cfg.Write(ctx, (*lake.Table)(tx.Table()), rows)
			},
		}
		if cfg.OnReject != nil {
			job.Rejecter = &rejectCounter{report: cfg.OnReject}
		}
		stats, err := job.Backfill(ctx, run.Backfill{
			Where:    filter.Expr(cfg.Where),
			AnyOrder: cfg.AnyOrder,
			DryRun:   cfg.DryRun,
		})
		switch {
		case errors.Is(err, run.ErrUnfinished):
			return stats, fmt.Errorf("backfill: %w; run the backfill again", err)
		case err != nil:
			return stats, fmt.Errorf("backfill: %w", err)
		}
		return stats, nil
	})
}

// rawRows is the source of a backfill. It loads the raw table after the target has
// been pinned, so that holds all that the target was made of.
type rawRows struct {
	table *commit.Table
	where filter.Expr
}

func (r rawRows) Read(ctx context.Context) (array.RecordReader, error) {
	rows, err := r.read(ctx)
	return rows, r.table.Wrap("lake", err)
}

func (r rawRows) read(ctx context.Context) (array.RecordReader, error) {
	view, err := r.table.Load(ctx)
	if err != nil {
		return nil, err
	}
	where, err := r.where.Bind(view.Schema)
	if err != nil {
		return nil, err
	}
	schema, err := scan.ArrowSchema(view.Schema)
	if err != nil {
		return nil, err
	}
	var arrival *scan.Arrival
	b := part.From(ctx).Backfill
	if b.Reached == 0 {
		arrival, err = view.Arrived(ctx, where)
	} else {
		arrival, err = view.ArrivedSince(ctx, b.Reached, where)
	}
	if err != nil {
		return nil, err
	}
	if view.Snapshot != nil {
		b.Reached = view.Snapshot.SnapshotID
	}
	b.Unordered = b.Unordered || !arrival.Known
	return batch.Reader(schema, arrival.Rows(ctx, view.Schema)), nil
}

// A rejectCounter hands records to OnReject, one at a time.
type rejectCounter struct {
	report func(medallion.Rejected) error

	mu    sync.Mutex
	count int64
}

func (c *rejectCounter) Reject(_ context.Context, r medallion.Rejected) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.count++
	return c.report(r)
}

func (c *rejectCounter) Stats() medallion.Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	return medallion.Stats{DeadLetters: c.count}
}
