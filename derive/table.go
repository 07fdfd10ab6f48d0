package derive

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/rows/spool"
	"github.com/medallion/medallion/internal/run"
	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/pipeline"
)

const checkpointName = "derive"

// A Table is a derived table. It is safe for concurrent use: its runs take turns.
// Those of other processes may overlap with them, and do no harm.
type Table struct {
	target   *commit.Table
	key      []string
	inputs   []source
	logic    logic
	version  int
	budget   int64
	spillDir string

	keeper *keeper
}

// A source is a table that a derived one is made from.
type source struct {
	name  string
	table *commit.Table
}

// finish checks the settings that all derived tables have, and fills in their defaults.
func (t *Table) finish() (*Table, error) {
	switch {
	case t.target == nil:
		return nil, errors.New("Target is required")
	case t.target.Joined():
		return nil, errors.New("Target belongs to a transaction")
	case t.budget < 0:
		return nil, errors.New("MemoryBudget is negative")
	}
	for _, in := range t.inputs {
		if in.table.Joined() {
			return nil, fmt.Errorf("input %q belongs to a transaction", in.name)
		}
	}
	t.budget = cmp.Or(t.budget, spool.DefaultBudget)
	t.keeper = &keeper{table: t}
	return t, nil
}

func wrap(t *Table, err error) (*Table, error) {
	if err != nil {
		return nil, fmt.Errorf("derive: %w", err)
	}
	return t, nil
}

func handle(t *lake.Table) *commit.Table { return (*commit.Table)(t) }

// A Result is what a run did. It is zero if no row of an input had been written.
type Result struct {
	// Rebuilt says why all keys were worked out again. It is empty if the run was
	// incremental.
	Rebuilt string `json:"rebuilt,omitempty"`

	// Keys is the number of keys, or groups, that were worked out again.
	Keys int64 `json:"keys"`
	// Read is the number of rows taken from the inputs, the changed ones included.
	Read int64 `json:"read"`

	// Inserted and Deleted count the rows that the target gained and lost. A row that
	// changed is one of each.
	Inserted int64 `json:"inserted"`
	Deleted  int64 `json:"deleted"`
	// Unchanged is the number of rows that came out the same, and were not written.
	Unchanged int64 `json:"unchanged"`
	// RowsCopied is the number of other rows that copy-on-write wrote again.
	RowsCopied int64 `json:"rows_copied"`
}

// Stats returns the result in the form that a pipeline reports.
func (r Result) Stats() medallion.Stats {
	return medallion.Stats{
		Rebuilt:        r.Rebuilt,
		KeysRecomputed: r.Keys,
		Read:           r.Read,
		Inserted:       r.Inserted,
		Deleted:        r.Deleted,
		Unchanged:      r.Unchanged,
	}
}

// Run brings the table up to date with its inputs, in one commit. If none of their rows
// has been written it makes no snapshot, but for one that lets 32 or more of theirs expire.
func (t *Table) Run(ctx context.Context) (Result, error) { return t.run(ctx, "") }

// Rebuild is [Table.Run] for all keys, whatever has changed.
func (t *Table) Rebuild(ctx context.Context) (Result, error) { return t.run(ctx, "it was asked for") }

// Task returns [Table.Run] as a task that is named after the target, and runs after others.
func (t *Table) Task(after ...string) pipeline.Task {
	runOnce := func(ctx context.Context) (medallion.Stats, error) {
		result, err := t.Run(ctx)
		return result.Stats(), err
	}
	return pipeline.Task{Name: t.target.Name(), After: after, Run: runOnce}
}

// run rebuilds the table if it is given a reason to.
func (t *Table) run(ctx context.Context, reason string) (result Result, err error) {
	checkpoint := run.Checkpoint{Name: checkpointName}
	err = checkpoint.Run(ctx, t.target, []medallion.Participant{t.keeper}, func(tx *commit.Tx) (err error) {
		result, err = t.refresh(ctx, tx, reason)
		return t.target.Wrap("derive", err)
	})
	if err != nil && !errors.Is(err, run.ErrUnfinished) {
		return Result{}, err
	}
	return result, err
}
