package flow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/maintenance"
	"github.com/medallion/medallion/pipeline"
)

// A Request says what a run does. The zero value brings every table up to date. Each list
// has names of declared tables, and the tables after them follow in the same run.
type Request struct {
	// Only limits the run to some tables, those of the other lists, and all that feed them.
	Only []string

	// Replay sends the tables' dead letters through today's logic.
	Replay []string

	// Backfill takes the rows that tables of [Merge] or [Append] have read through today's
	// logic again. Since limits it to the raw records that arrived from then on. With Since
	// alone, all tables that read raw records are backfilled.
	Backfill []string
	Since    time.Time

	// Rebuild makes tables anew from what their inputs hold now. Any other row is removed.
	Rebuild []string
}

// Run does what a request asks, once. A task that fails stops only the tables after it. The
// report covers all tasks, and the error joins theirs.
func (f *Flow) Run(ctx context.Context, r Request) (pipeline.Report, error) {
	p, err := f.pipeline(ctx, r)
	if err != nil {
		return pipeline.Report{}, err
	}
	return p.Run(ctx)
}

// RunEvery runs now, and then on a schedule until ctx ends, as [pipeline.Pipeline.RunEvery]
// does. A replay, backfill or rebuild is tried until it has succeeded once.
func (f *Flow) RunEvery(ctx context.Context, spec string, r Request) error {
	p, err := f.pipeline(ctx, r)
	if err != nil {
		return err
	}
	return p.RunEvery(ctx, spec)
}

// A job is a task and its table.
type job struct {
	pipeline.Task
	node   *node
	table  *lake.Table
	upkeep bool
}

func (f *Flow) pipeline(ctx context.Context, r Request) (*pipeline.Pipeline, error) {
	jobs, err := f.jobs(r)
	if err != nil {
		return nil, err
	}
	log := f.newRecorder(jobs)
	return pipeline.New(pipeline.Config{
		Tasks:    log.tasks(),
		Parallel: f.cfg.Parallel,
		Clock:    f.cfg.Clock,
		Logger:   f.cfg.Logger,
		OnRun: func(report pipeline.Report) {
			log.record(ctx, report)
			if f.cfg.OnRun != nil {
				f.cfg.OnRun(report)
			}
		},
	})
}

// jobs returns the tasks that fill the tables, and then those that maintain them.
func (f *Flow) jobs(r Request) ([]job, error) {
	nodes, err := f.selected(r)
	if !r.Since.IsZero() && len(r.Backfill) == 0 {
		r.Backfill = rawReaders(nodes)
		if len(r.Backfill) == 0 {
			err = errors.Join(err, errors.New("flow: no table reads raw records, so there is nothing to backfill"))
		}
	}
	var filling, upkeep []job
	for _, n := range nodes {
		run, fault := n.workFor(r)
		err = errors.Join(err, n.fault(fault))
		if run == nil {
			continue
		}
		limits := cmp.Or(n.opts.Limits, f.cfg.Limits)
		task := pipeline.Task{Name: f.taskName(n.name), After: f.tasksOf(n.inputs), Run: run, Limits: limits}
		filling = append(filling, job{Task: task, node: n, table: n.target})
		for _, t := range n.tables() {
			isShared := slices.ContainsFunc(upkeep, func(j job) bool { return j.table.Name() == t.Name() })
			if n.opts.NoMaintenance || isShared {
				continue
			}
			name, maintain := f.taskName("maintain "+t.Name()), maintenance.Task(t, n.policy())
			after := pipeline.Task{Name: name, After: []string{task.Name}, Run: maintain, Limits: limits}
			upkeep = append(upkeep, job{Task: after, node: n, table: t, upkeep: true})
		}
	}
	return append(filling, upkeep...), err
}

func (f *Flow) selected(r Request) (nodes []*node, err error) {
	named := slices.Concat(r.Only, r.Replay, r.Backfill, r.Rebuild)
	declared := map[string]Table{}
	var names []string
	for _, n := range f.order {
		declared[n.name] = n.Table
		names = append(names, n.name)
	}
	for _, name := range named {
		if f.nodes[name] == nil {
			err = errors.Join(err, fmt.Errorf("flow: %q is none of the declared tables %q", name, names))
		}
	}
	if len(r.Only) == 0 {
		return f.order, err
	}
	needed := feeders(declared, named...)
	return slices.DeleteFunc(slices.Clone(f.order), func(n *node) bool { return !needed[n.name] }), err
}

func rawReaders(nodes []*node) (names []string) {
	for _, n := range nodes {
		if n.how.readsTable() && isRaw(n.flow.nodes[n.inputs[0]].schema) {
			names = append(names, n.name)
		}
	}
	return names
}

func (f *Flow) taskName(name string) string {
	if f.cfg.TaskName == nil {
		return name
	}
	return f.cfg.TaskName(name)
}

func (f *Flow) tasksOf(tables []string) (names []string) {
	for _, table := range tables {
		if f.nodes[table].run != nil {
			names = append(names, f.taskName(table))
		}
	}
	return names
}

func (n *node) policy() maintenance.Policy {
	return *cmp.Or(n.opts.Maintenance, &n.flow.cfg.Maintenance)
}

// workFor returns what a request asks of the table, or nil if the flow does not write it.
func (n *node) workFor(r Request) (work, error) {
	replays, backfills := slices.Contains(r.Replay, n.name), slices.Contains(r.Backfill, n.name)
	rebuilds := slices.Contains(r.Rebuild, n.name)
	switch {
	case replays && n.replay == nil:
		return nil, errors.New("it has no dead letters to replay")
	case (rebuilds || backfills) && n.rebuild == nil:
		return nil, errors.New("it is made from no other table, so it can be neither rebuilt nor backfilled")
	case backfills && n.backfill == nil:
		return nil, errors.New("it follows its inputs, and has no backfill; rebuild it")
	case n.run == nil:
		return nil, nil
	}

	steps := []work{n.run}
	if rebuilds {
		steps[0] = once(n.rebuild, n.run)
	}
	if backfills {
		backfill, err := n.backfill(r.Since)
		if err != nil {
			return nil, err
		}
		steps = append(steps, once(backfill, nothing))
	}
	if replays {
		steps = append(steps, once(n.replay, nothing))
	}
	return inTurn(steps...), nil
}

// afterRun brings the table up to date, and then does some more.
func (n *node) afterRun(more work) work { return inTurn(n.run, more) }

func inTurn(steps ...work) work {
	return func(ctx context.Context) (total medallion.Stats, err error) {
		for _, step := range steps {
			stats, err := step(ctx)
			total.Add(stats)
			if err != nil {
				return total, err
			}
		}
		return total, nil
	}
}

// once does first until that has succeeded, and later from then on.
func once(first, later work) work {
	var done atomic.Bool
	return func(ctx context.Context) (medallion.Stats, error) {
		if done.Load() {
			return later(ctx)
		}
		stats, err := first(ctx)
		done.Store(err == nil)
		return stats, err
	}
}

func nothing(context.Context) (medallion.Stats, error) { return medallion.Stats{}, nil }
