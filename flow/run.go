package flow

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/maintenance"
	"github.com/medallion/medallion/pipeline"
)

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
	nodes, err := f.selected(r), r.checkNames(f.cfg.Tables)
	if !r.Since.IsZero() && len(r.Backfill) == 0 {
		r.Backfill = rawReaders(nodes)
		if len(r.Backfill) == 0 {
			err = errors.Join(err, errors.New("flow: no table reads raw records, so there is nothing to backfill"))
		}
	}
	var filling, upkeep []job
	for _, n := range nodes {
		run, fault := n.workFor(r)
		err = errors.Join(err, n.fault(fault), n.fault(n.checkFollows(r)))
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
