package flow

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/maintenance"
	"github.com/medallion/medallion/merge"
	"github.com/medallion/medallion/pipeline"
)

// Config describes a flow.
type Config struct {
	// Tables is required, and may be in any order.
	Tables []Table

	// Name tells the flow's runs from others' in the same lake. The default is the program's name.
	Name string

	// Input is the folder or URL from which the relative paths of [Files] are taken. The
	// default is the working directory.
	Input string

	// Source, if set, supplies the rows of each table that is declared by [Files], [Ingest]
	// or [Existing], in place of its own source. It is for tests.
	Source func(table string) medallion.Source

	// Properties are those of each table that the flow creates. Unless they say otherwise,
	// changes are stored by merge-on-read.
	Properties map[string]string

	// Maintenance is applied to each table after its task.
	Maintenance maintenance.Policy

	// Limits give each task a time-out and retries. By default it has neither.
	Limits pipeline.Limits

	// Parallel is how many tasks may run side by side. The default is one at a time.
	Parallel int

	// TaskName, if set, renames tasks. One has the name of its table, or "maintain" and that.
	TaskName func(name string) string

	// Foreign names other programs' checkpoints and readers on the flow's tables, which are
	// then no [Stray]. Other flows' readers are known.
	Foreign []string

	// KeepRuns is how long runs stay in the table medallion.runs. The default is 30 days.
	// With NoRecord, neither they nor the graph are stored.
	KeepRuns time.Duration
	NoRecord bool

	// OnRun is called with the report of each run.
	OnRun func(pipeline.Report)

	// Clock times the runs, and dates raw records and dead letters. The default is the system's.
	Clock medallion.Clock

	// Logger hears of each task, of strays, and of a run that could not be recorded. The
	// default is silence or, in [Main], warnings on standard error.
	Logger *slog.Logger

	// Demo lets [Main] run with no flags, as a starter does. It writes input to a temporary
	// folder if there is no --input, and the lake is temporary if there is no --lake.
	Demo func(dir string) error

	// Print replaces what [Main] prints after each run.
	Print func(ctx context.Context, f *Flow, report pipeline.Report, asJSON bool) error
}

// A Flow is some declared tables in one lake. It is safe for concurrent use, and copies of it
// that overlap do no harm.
type Flow struct {
	cfg   Config
	lake  *lake.Lake
	nodes map[string]*node
	order []*node // each after its inputs

	// progress is nil unless it is shown.
	progress *progress
}

// A work is what a task does.
type work = func(ctx context.Context) (medallion.Stats, error)

// A node is a declared table in a lake, and the ways to fill it. Those that do not apply are nil.
type node struct {
	Table
	flow   *Flow
	target *lake.Table

	// servants are the tables that the flow has added for this one.
	servants []*lake.Table

	// The names under which it keeps its state.
	checkpoint, reader, letters string

	run, replay, rebuild work
	backfill             func(since time.Time) (work, error)

	// try finds faults in the declaration, by using it on empty tables.
	try func(ctx context.Context) error

	// rows counts what the task at hand has read, where that can be known.
	rows atomic.Int64
}

// Open creates the tables that a lake lacks, and lets the others follow their structs.
//
// It first tries the declaration on empty tables in memory, which calls steps with a batch of
// no rows. If anything is wrong, the error lists it all and nothing is written.
func Open(ctx context.Context, l *lake.Lake, cfg Config) (*Flow, error) {
	if l == nil {
		return nil, errors.New("flow: the lake is nil")
	}
	cfg.Name = cmp.Or(cfg.Name, filepath.Base(os.Args[0]))
	cfg.KeepRuns = cmp.Or(cfg.KeepRuns, 30*24*time.Hour)
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler))
	ordered, faults := check(cfg)
	if err := errors.Join(faults, rehearse(ctx, l, cfg, ordered)); err != nil {
		return nil, err
	}

	f := &Flow{cfg: cfg, lake: l, nodes: map[string]*node{}}
	for _, t := range ordered {
		if _, err := f.add(ctx, t); err != nil {
			return nil, t.fault(err)
		}
	}
	f.storeGraph(ctx)
	f.warnOfStrays(ctx)
	return f, nil
}

// add makes the node of a table whose inputs have theirs. If only the wiring fails, the node
// can still be an input.
func (f *Flow) add(ctx context.Context, t Table) (n *node, err error) {
	n = &node{Table: t, flow: f}
	if t.how == byOthers && f.cfg.Source == nil {
		n.target, err = f.lake.Table(ctx, t.name)
	} else {
		n.target, err = f.lake.EnsureTable(ctx, t.name, t.schema, f.tableConfig(t))
	}
	if err != nil {
		return nil, err
	}
	f.nodes[t.name] = n
	f.order = append(f.order, n)
	return n, t.wire(ctx, n)
}

func (f *Flow) tableConfig(t Table) lake.TableConfig {
	properties := map[string]string{"write.merge.mode": string(merge.MergeOnRead)}
	maps.Copy(properties, f.cfg.Properties)
	maps.Copy(properties, t.opts.Properties)
	return lake.TableConfig{
		PartitionBy:   t.opts.PartitionBy,
		SortBy:        t.opts.SortBy,
		FormatVersion: t.opts.FormatVersion,
		Properties:    properties,
		Follow:        !t.opts.KeepSchema,
	}
}

// Table returns a declared table, or one that the flow has added. It returns nil for any other.
func (f *Flow) Table(name string) *lake.Table {
	for _, n := range f.order {
		for _, t := range n.tables() {
			if t.Name() == name {
				return t
			}
		}
	}
	return nil
}

// DeadLetters returns the table of a declared one's bad records, or nil if it has none. Tables
// can share one, so it also returns the stage that its own letters name.
func (f *Flow) DeadLetters(name string) (letters *lake.Table, stage string) {
	if n := f.nodes[name]; n != nil {
		return f.Table(n.letters), n.checkpoint
	}
	return nil, ""
}

func (n *node) tables() []*lake.Table { return append([]*lake.Table{n.target}, n.servants...) }
