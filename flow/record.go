package flow

import (
	"context"
	"encoding/json"
	"reflect"
	"time"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/runlog"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/pipeline"
)

// recordTimeout bounds the recording of a run, which goes on through a shutdown.
const recordTimeout = 10 * time.Second

// A recorder notes what a report lacks, and stores each run of one pipeline.
type recorder struct {
	flow    *Flow
	entries []*entry
}

// An entry is a job in the run at hand. Only that job writes it.
type entry struct {
	job
	start         *time.Time
	before, after *int64
}

func (f *Flow) newRecorder(jobs []job) recorder {
	r := recorder{flow: f}
	for _, j := range jobs {
		r.entries = append(r.entries, &entry{job: j})
	}
	return r
}

func (r recorder) tasks() (tasks []pipeline.Task) {
	for _, e := range r.entries {
		task := e.Task
		task.Run = func(ctx context.Context) (medallion.Stats, error) {
			defer r.flow.progress.watch(e.job)()
			if r.flow.cfg.NoRecord {
				return e.Run(ctx)
			}
			if e.start == nil { // A retry is part of the same entry.
				e.start, e.before = new(r.flow.now()), head(ctx, e.table)
			}
			defer func() { e.after = head(ctx, e.table) }()
			return e.Run(ctx)
		}
		tasks = append(tasks, task)
	}
	return tasks
}

func (f *Flow) now() time.Time {
	if f.cfg.Clock == nil {
		return time.Now()
	}
	return f.cfg.Clock.Now()
}

// head returns the id of a table's snapshot, or nil if it has none or cannot say.
func head(ctx context.Context, t *lake.Table) *int64 {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), recordTimeout)
	defer cancel()
	snapshots, _ := t.Snapshots(ctx) // The record does without.
	if len(snapshots) == 0 {
		return nil
	}
	return &snapshots[0].ID
}

// record stores a run, unless it had nothing to do. It leaves out idle maintenance.
func (r recorder) record(ctx context.Context, report pipeline.Report) {
	cfg := r.flow.cfg
	entries := map[string]entry{}
	for _, e := range r.entries {
		entries[e.Name] = *e
		*e = entry{job: e.job}
	}
	var rows []runlog.Task
	eventful := false
	for _, task := range report.Tasks {
		e, idle := entries[task.Name], isIdle(task)
		eventful = eventful || !idle
		if !idle || !e.upkeep {
			rows = append(rows, e.row(cfg.Name, report.Start, task))
		}
	}
	if !eventful || cfg.NoRecord {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), recordTimeout)
	defer cancel()
	if err := runlog.Record(ctx, r.flow.lake, rows, cfg.KeepRuns); err != nil {
		cfg.Logger.WarnContext(ctx, "the run may not be recorded", "error", err)
	}
}

func isIdle(task pipeline.TaskReport) bool {
	// A watermark says where the task stands, and a filter lists its rules even if no row came.
	task.Watermark, task.Dropped = time.Time{}, nil
	ended := task.Status == pipeline.Succeeded || task.Status == pipeline.Skipped
	return ended && task.Retries == 0 && reflect.ValueOf(task.Stats).IsZero()
}

func (e entry) row(flow string, run time.Time, task pipeline.TaskReport) runlog.Task {
	stats, _ := json.Marshal(task.Stats) // Counts always marshal.
	row := runlog.Task{
		Flow:        flow,
		Run:         run,
		Name:        task.Name,
		Table:       e.table.Name(),
		Status:      string(task.Status),
		Start:       e.start,
		Seconds:     task.Seconds,
		Retries:     int64(task.Retries),
		Read:        task.Read,
		Inserted:    task.Inserted,
		Updated:     task.Updated,
		Deleted:     task.Deleted,
		DeadLetters: task.DeadLetters,
		Stats:       string(stats),
		Before:      e.before,
		After:       e.after,
	}
	if task.Error != "" {
		row.Error = &task.Error
	}
	return row
}

func (f *Flow) storeGraph(ctx context.Context) {
	if f.cfg.NoRecord {
		return
	}
	var nodes []runlog.Node
	for _, n := range f.order {
		nodes = append(nodes, runlog.Node{
			Flow:        f.cfg.Name,
			Table:       n.name,
			How:         string(n.how),
			Inputs:      append([]string{}, n.inputs...),
			Reader:      n.reader,
			DeadLetters: n.letters,
		})
	}
	if err := runlog.StoreGraph(ctx, f.lake, nodes); err != nil {
		f.cfg.Logger.WarnContext(ctx, "the graph may not be recorded", "error", err)
	}
}
