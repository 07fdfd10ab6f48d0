package derive

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/run/part"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/lake"
)

// RollupConfig describes a table with one row for each group of another's rows.
type RollupConfig struct {
	// Source is the table to sum up. It is required.
	Source *lake.Table

	// Where selects the rows of Source that count. The default is all.
	Where lake.Filter

	// Compute, if set, adds columns to the selected rows, such as a product of two or a
	// timestamp's day. It returns only the new ones, with a row for each row that it is
	// given, as [medallion.Map] does. It must always make the same of the same row.
	Compute medallion.Step

	// ComputeFrom lists the columns that Compute reads. The default is all.
	ComputeFrom []string

	// By names the columns whose values make a group, which Target has too. NULL is a
	// value like any other. With none, Target has exactly one row.
	By []string

	// Aggregates says what the other columns of Target hold, by their names. Each Avg, and
	// each Sum of floats, adds a column medallion_NAME to Target for its exact total.
	Aggregates map[string]Aggregate

	// Target, Version, MemoryBudget and SpillDir are those of [Config]. Only a change to
	// Compute needs a new Version.
	Target       *lake.Table
	Version      int
	MemoryBudget int64
	SpillDir     string
}

// NewRollup returns a table of counts, sums and the like. It touches no table.
func NewRollup(cfg RollupConfig) (*Table, error) { return wrap(newRollup(cfg)) }

func newRollup(cfg RollupConfig) (*Table, error) {
	switch {
	case cfg.Source == nil:
		return nil, errors.New("Source is required")
	case len(cfg.By)+len(cfg.Aggregates) == 0:
		return nil, errors.New("By or Aggregates is required")
	case cfg.Compute == nil && len(cfg.ComputeFrom) > 0:
		return nil, errors.New("ComputeFrom needs a Compute")
	case len(part.Find[medallion.Participant](cfg.Compute)) > 0:
		return nil, errors.New("Compute keeps state, so it cannot take a row back")
	}
	if err := checkDistinct("By", cfg.By); err != nil {
		return nil, err
	}
	for name, a := range cfg.Aggregates {
		if slices.Contains(cfg.By, name) {
			return nil, fmt.Errorf("column %q is in both By and Aggregates", name)
		}
		if a.kind == "" {
			return nil, fmt.Errorf("Aggregates[%q] is empty", name)
		}
	}
	cfg.By, cfg.ComputeFrom = slices.Clone(cfg.By), slices.Clone(cfg.ComputeFrom)
	cfg.Aggregates = maps.Clone(cfg.Aggregates)
	t := &Table{
		target:   handle(cfg.Target),
		key:      cfg.By,
		inputs:   []source{{"source", handle(cfg.Source)}},
		logic:    rollup(cfg),
		version:  cfg.Version,
		budget:   cfg.MemoryBudget,
		spillDir: cfg.SpillDir,
	}
	return t.finish()
}

// A rollup is the logic of [NewRollup].
type rollup RollupConfig

func (r rollup) names() []string { return slices.Sorted(maps.Keys(r.Aggregates)) }

func (r rollup) ownColumns(target *iceberg.Schema) (own []string) {
	for _, name := range r.names() {
		f, _ := target.FindFieldByName(name)
		if _, isDouble := f.Type.(iceberg.Float64Type); r.Aggregates[name].needsState(isDouble) {
			own = append(own, stateColumn(name))
		}
	}
	return own
}

func (r rollup) bind(ctx context.Context, w *work) (plan, error) {
	target, err := scan.ArrowSchema(w.target.Schema)
	if err != nil {
		return nil, err
	}
	used := slices.Clone(r.By)
	for _, name := range r.names() {
		if a := r.Aggregates[name]; a.kind != countRows && !slices.Contains(used, a.column) {
			used = append(used, a.column)
		}
	}
	p := &rollupPlan{work: w}
	if p.feed, err = r.newFeed(ctx, w.views[0].Schema, used); err != nil {
		return nil, fmt.Errorf("Source: %w", err)
	}
	for i, name := range r.By {
		f, err := fieldOf(target, name)
		if err != nil {
			return nil, fmt.Errorf("By: Target has %w", err)
		}
		if err := checkMatch(p.feed.schema.Field(i), f); err != nil {
			return nil, fmt.Errorf("By: %w", err)
		}
	}
	for _, name := range r.names() {
		m, err := r.measure(name, p.feed.schema, target)
		if err != nil {
			return nil, fmt.Errorf("Aggregates[%q]: %w", name, err)
		}
		p.measures = append(p.measures, m)
	}
	return p, nil
}

func (r rollup) measure(name string, source, target *arrow.Schema) (measure, error) {
	a := r.Aggregates[name]
	to, err := fieldOf(target, name)
	if err != nil {
		return measure{}, fmt.Errorf("Target has %w", err)
	}
	if a.kind == countRows {
		return a.bind(name, nil, to.Type)
	}
	from, err := fieldOf(source, a.column)
	if err != nil {
		return measure{}, err
	}
	return a.bind(name, from.Type, to.Type)
}
