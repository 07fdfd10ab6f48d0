// Package pipeline joins the library's patterns into stages, and runs those as
// tasks with dependencies, once or on a schedule.
//
// It is a convenience, built on the other packages' public API, and it is not a
// workflow engine. All state is in the tables, so cron or Airflow can call one
// run at a time, and copies that overlap do no harm.
package pipeline

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/rows/parallel"
	"github.com/medallion/medallion/internal/run/clock"
)

// A Task is one unit of a run, such as a [Stage] or a compaction.
type Task struct {
	// Name is required, and must be unique within the pipeline.
	Name string

	// After names the tasks that must succeed before this one runs.
	After []string

	// Run is required. If it panics, the task has failed, and both the report and
	// the run's error have the stack.
	Run func(ctx context.Context) (medallion.Stats, error)

	// Limits give it a time-out and retries. By default it has neither.
	Limits Limits
}

// Config configures a [Pipeline].
type Config struct {
	// Tasks start in the order given, as far as After allows.
	Tasks []Task

	// Parallel is how many tasks may run side by side. The default is one at a time.
	Parallel int

	// OnRun is called with the report of each run.
	OnRun func(Report)

	// Clock times runs and schedules. The default is the system's.
	Clock medallion.Clock

	// Logger receives a record for each task. The default is silence.
	Logger *slog.Logger
}

// A Report is what one run did.
type Report struct {
	Start time.Time    `json:"start"`
	Tasks []TaskReport `json:"tasks"`
}

// A TaskReport is what one task did.
type TaskReport struct {
	Name    string  `json:"name"`
	Status  Status  `json:"status"`
	Error   string  `json:"error,omitempty"`
	Seconds float64 `json:"seconds"`
	medallion.Stats

	// Retries is how often the task was tried again. The stats cover all tries.
	Retries int `json:"retries,omitempty"`

	// Stack is where the task panicked, if that is why it failed.
	Stack string `json:"stack,omitempty"`
}

// Status is how a task ended.
type Status string

// A task is skipped when one that it comes after did not succeed, or when the
// run was cancelled before its turn. It is stopped when the cancellation interrupts it.
const (
	Succeeded Status = "succeeded"
	Failed    Status = "failed"
	Skipped   Status = "skipped"
	Stopped   Status = "stopped"
)

// A Pipeline is safe for concurrent use: its runs take turns.
type Pipeline struct {
	cfg     Config
	running chan struct{}
}

// New checks the tasks and puts them in order.
func New(cfg Config) (*Pipeline, error) {
	if cfg.Parallel < 0 {
		return nil, errors.New("pipeline: Parallel is negative")
	}
	ordered, err := order(cfg.Tasks)
	if err != nil {
		return nil, fmt.Errorf("pipeline: %w", err)
	}
	cfg.Tasks = ordered
	cfg.Clock = clock.Or(cfg.Clock)
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	return &Pipeline{cfg: cfg, running: make(chan struct{}, 1)}, nil
}

func order(tasks []Task) ([]Task, error) {
	placed := map[string]bool{}
	for i, task := range tasks {
		if _, repeated := placed[task.Name]; repeated {
			return nil, fmt.Errorf("two tasks are named %q", task.Name)
		}
		if task.Name == "" || task.Run == nil {
			return nil, fmt.Errorf("Tasks[%d] needs a Name and a Run", i)
		}
		if err := task.Limits.check(); err != nil {
			return nil, fmt.Errorf("task %q: %w", task.Name, err)
		}
		placed[task.Name] = false
	}
	for _, task := range tasks {
		for _, name := range task.After {
			if _, known := placed[name]; !known {
				return nil, fmt.Errorf("task %q comes after %q, which is no task", task.Name, name)
			}
		}
	}
	var ordered []Task
	for waiting := slices.Clone(tasks); len(waiting) > 0; {
		i := slices.IndexFunc(waiting, func(task Task) bool { return ready(task, placed) })
		if i < 0 {
			return nil, fmt.Errorf("task %q can never run: the After lists form a cycle", waiting[0].Name)
		}
		ordered = append(ordered, waiting[i])
		placed[waiting[i].Name] = true
		waiting = slices.Delete(waiting, i, i+1)
	}
	return ordered, nil
}

func ready(task Task, done map[string]bool) bool {
	return !slices.ContainsFunc(task.After, func(name string) bool { return !done[name] })
}

// Run runs every task once. A task that fails stops only those that depend on
// it. The error joins those of the failed and stopped tasks, and the report covers all.
func (p *Pipeline) Run(ctx context.Context) (Report, error) {
	select {
	case p.running <- struct{}{}:
		defer func() { <-p.running }()
	case <-ctx.Done():
	}
	if err := ctx.Err(); err != nil {
		return Report{}, fmt.Errorf("pipeline: %w", err)
	}
	report := Report{Start: p.cfg.Clock.Now()}
	var errs []error
	for _, o := range p.runAll(ctx) {
		report.Tasks = append(report.Tasks, o.TaskReport)
		errs = append(errs, o.err)
	}
	err := errors.Join(errs...)
	skipped := func(task TaskReport) bool { return task.Status == Skipped }
	if err == nil && slices.ContainsFunc(report.Tasks, skipped) {
		err = fmt.Errorf("pipeline: %w", ctx.Err())
	}
	if p.cfg.OnRun != nil {
		p.cfg.OnRun(report)
	}
	return report, err
}

func (p *Pipeline) run(ctx context.Context, task Task) (TaskReport, error) {
	entry := TaskReport{Name: task.Name, Status: Succeeded}
	began := p.cfg.Clock.Now()
	err := p.persist(ctx, task, &entry)
	entry.Seconds = p.cfg.Clock.Now().Sub(began).Seconds()
	if err == nil {
		p.cfg.Logger.InfoContext(ctx, "task succeeded", "task", task.Name, "seconds", entry.Seconds, "read", entry.Read)
		return entry, nil
	}

	panicked, hasPanicked := errors.AsType[*parallel.PanicError](err)
	if errors.Is(ctx.Err(), context.Canceled) && !hasPanicked {
		entry.Status = Stopped
		p.cfg.Logger.InfoContext(ctx, "task stopped", "task", task.Name)
		if !errors.Is(err, context.Canceled) { // It may have had a fault of its own as well.
			entry.Error = err.Error()
			err = errors.Join(ctx.Err(), err)
		}
		return entry, fmt.Errorf("pipeline: task %q was stopped: %w", task.Name, err)
	}

	entry.Status = Failed
	entry.Error = err.Error()
	details := []any{"task", task.Name, "error", err}
	if hasPanicked {
		entry.Stack = strings.TrimSpace(string(panicked.Stack))
		details = append(details, "stack", entry.Stack)
		err = fmt.Errorf("%w\n\n%s", err, entry.Stack)
	}
	p.cfg.Logger.ErrorContext(ctx, "task failed", details...)
	return entry, fmt.Errorf("pipeline: task %q: %w", task.Name, err)
}

// withoutStageName takes a stage's name off its error, where the task's name
// would repeat it. It cannot once something else has been added around it.
func withoutStageName(err error, name string) error {
	var stage *stageError
	if errors.As(err, &stage) && stage.name == name && errors.Is(stage, err) {
		return stage.cause
	}
	return err
}
