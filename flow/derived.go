package flow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/checkpoint"
	"github.com/medallion/medallion/derive"
	"github.com/medallion/medallion/filterintercept"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/latedata"
)

// An Input is a [derive.Input] that names its table.
type Input struct {
	Table   string
	Name    string
	On      []string
	Join    string
	Equals  []string
	Whole   bool
	Columns []string
}

// Derive declares a table that is kept equal to a function of others, through all their
// inserts, updates and deletes. key, fn and inputs are as in [derive.Config].
func Derive[T any](name string, key []string, fn derive.Func, inputs ...Input) Table {
	t := tableOf[T](name, byDerive)
	t.inPlace = true
	for _, in := range inputs {
		if !slices.Contains(t.inputs, in.Table) {
			t.inputs = append(t.inputs, in.Table)
		}
	}
	t.wire = func(_ context.Context, n *node) error {
		cfg := derive.Config{Target: n.target, Key: key, Func: fn, Version: n.opts.Version}
		for _, in := range inputs {
			cfg.Inputs = append(cfg.Inputs, derive.Input{
				Table:   n.flow.nodes[in.Table].target,
				Name:    in.Name,
				On:      in.On,
				Join:    in.Join,
				Equals:  in.Equals,
				Whole:   in.Whole,
				Columns: in.Columns,
			})
		}
		if n.opts.Derive != nil {
			n.opts.Derive(&cfg)
		}
		return n.wireDerived(derive.New(cfg))
	}
	return t
}

// Aggregates says what some columns of a [Rollup] hold, by their names.
type Aggregates = map[string]derive.Aggregate

// Rollup declares a table of counts, sums and the like over another, which follows all its
// inserts, updates and deletes. The rows are grouped by the columns of T that are no aggregates.
func Rollup[T any](name, from string, aggregates Aggregates) Table {
	t := tableOf[T](name, byRollup, from)
	t.inPlace = true
	t.wire = func(_ context.Context, n *node) error {
		cfg := derive.RollupConfig{
			Source:     n.flow.nodes[from].target,
			Target:     n.target,
			Aggregates: aggregates,
			Version:    n.opts.Version,
		}
		for _, f := range n.schema.Fields() {
			if _, ok := aggregates[f.Name]; !ok {
				cfg.By = append(cfg.By, f.Name)
			}
		}
		if n.opts.Rollup != nil {
			n.opts.Rollup(&cfg)
		}
		if err := n.wireDerived(derive.NewRollup(cfg)); err != nil || len(cfg.By) > 0 {
			return err
		}
		try := n.try
		n.try = func(ctx context.Context) error {
			err := try(ctx)
			if err != nil && strings.Contains(err.Error(), "required") {
				return fmt.Errorf("%w; with nothing to group by, all aggregates but counts must be optional", err)
			}
			return err
		}
		return nil
	}
	return t
}

func (n *node) wireDerived(table *derive.Table, err error) error {
	if err != nil {
		return err
	}
	n.checkpoint, n.reader = derivedCheckpoint, derivedCheckpoint+"."+n.name
	n.run = table.Task().Run
	n.rebuild = func(ctx context.Context) (medallion.Stats, error) {
		result, err := table.Rebuild(ctx)
		return result.Stats(), err
	}
	n.try = func(ctx context.Context) error {
		_, err := table.Run(ctx)
		return err
	}
	return nil
}

// derivedCheckpoint is the name that package derive gives its checkpoints.
const derivedCheckpoint = "derive"

// Recompute declares a table that is worked out again for each partition of another that has
// changed, as by [latedata.Dynamic]. column is the one of Out that tells the partition, such
// as "day" for an input that is partitioned by day(time).
//
// fn gets those rows of some partitions that pass the rules, all at once. The others are counted.
func Recompute[In, Out any](name, from, column string, fn func(rows []In) []Out, rules ...medallion.Rule) Table {
	t := tableOf[Out](name, byRecompute, from)
	t.inPlace = true
	if fn == nil {
		t.err = errors.Join(t.err, errors.New("its function is nil"))
	}
	if t.schema != nil && !t.schema.HasField(column) {
		t.err = errors.Join(t.err, fmt.Errorf("its struct has no column %q", column))
	}
	t.wire = func(ctx context.Context, n *node) error {
		input := n.flow.nodes[from].target
		n.try = func(ctx context.Context) error {
			_, _, err := passing[In](ctx, input, lake.Query{}, rules)
			return err
		}
		return n.wireDynamic(ctx, input, func(ctx context.Context, work *latedata.Work) (medallion.Stats, error) {
			rows, stats, err := passing[In](ctx, input, work.Query, rules)
			if err != nil {
				return stats, err
			}
			n.rows.Add(stats.Read)
			return stats, latedata.ReplaceStructs(ctx, work, work.Filter(column), fn(rows))
		})
	}
	return t
}

func passing[T any](
	ctx context.Context, t *lake.Table, q lake.Query, rules []medallion.Rule,
) (rows []T, stats medallion.Stats, err error) {
	rows, err = lake.ReadStructs[T](ctx, t, q)
	stats.Read = int64(len(rows))
	if err != nil || len(rules) == 0 {
		return rows, stats, err
	}
	filter, err := filterintercept.New(filterintercept.Config{Rules: rules})
	if err != nil {
		return nil, stats, err
	}
	rows, err = filterintercept.Structs(ctx, filter, rows)
	stats.Dropped = filter.Stats().Dropped
	return rows, stats, err
}

func (n *node) wireDynamic(
	ctx context.Context, input *lake.Table, process func(context.Context, *latedata.Work) (medallion.Stats, error),
) error {
	cfg := latedata.DynamicConfig{Source: input, Target: n.target, Name: n.opts.Checkpoint, Process: process}
	if n.opts.Recompute != nil {
		n.opts.Recompute(&cfg)
	}
	dynamic, err := latedata.NewDynamic(cfg)
	if err != nil {
		return err
	}
	tracking, err := dynamic.Tracking(ctx)
	if err != nil {
		return err
	}
	n.servants = append(n.servants, tracking)
	n.checkpoint = cmp.Or(cfg.Name, input.Name())
	n.reader = n.name + "/" + n.checkpoint
	n.run = dynamic.Run

	// The run before it clears the partitions that the input has lost, which a fresh start would not find.
	n.rebuild = inTurn(n.run, func(ctx context.Context) (medallion.Stats, error) {
		names, err := checkpoint.Names(ctx, n.target)
		if slices.Contains(names, n.checkpoint) {
			err = checkpoint.Reset(ctx, n.target, n.checkpoint)
		}
		if err != nil {
			return medallion.Stats{}, err
		}
		return dynamic.Run(ctx)
	})
	return nil
}
