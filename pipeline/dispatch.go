package pipeline

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// An outcome is how the task at some position ended.
type outcome struct {
	TaskReport
	at  int
	err error
}

// runAll gives each task its turn, and returns their outcomes in the order of the tasks.
func (p *Pipeline) runAll(ctx context.Context) []outcome {
	tasks := p.cfg.Tasks
	outcomes := make([]outcome, len(tasks))
	waiting := slices.Clone(tasks)
	ended, succeeded := map[string]bool{}, map[string]bool{}
	results := make(chan outcome, len(tasks))
	for running := 0; len(waiting)+running > 0; {
		next := slices.IndexFunc(waiting, func(task Task) bool { return ready(task, ended) })
		if next >= 0 && running < max(1, p.cfg.Parallel) {
			p.start(ctx, waiting[next], ready(waiting[next], succeeded), results)
			waiting = slices.Delete(waiting, next, next+1)
			running++
			continue
		}
		o := <-results
		running--
		outcomes[o.at] = o
		ended[o.Name], succeeded[o.Name] = true, o.Status == Succeeded
	}
	return outcomes
}

// start sends the outcome of a task to results. Tasks that run one at a time do so on the
// caller's goroutine.
func (p *Pipeline) start(ctx context.Context, task Task, mayRun bool, results chan<- outcome) {
	o := outcome{TaskReport: TaskReport{Name: task.Name, Status: Skipped}}
	o.at = slices.IndexFunc(p.cfg.Tasks, func(other Task) bool { return other.Name == task.Name })
	run := func() {
		defer func() { results <- o }()
		o.Status, o.Error = Failed, errExited.Error()
		o.err = fmt.Errorf("pipeline: task %q: %w", task.Name, errExited)
		o.TaskReport, o.err = p.run(ctx, task)
	}
	switch {
	case !mayRun || ctx.Err() != nil:
		results <- o
	case p.cfg.Parallel > 1:
		go run()
	default:
		run()
	}
}

// errExited is the outcome of a task that calls runtime.Goexit, as a failing test does.
var errExited = errors.New("its goroutine ended without a result")
