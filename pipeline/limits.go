package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/rows/parallel"
)

const maxBackoff = 5 * time.Minute

// Limits say how long and how often a [Task] is tried in one run.
type Limits struct {
	// Timeout cancels the context of a try that takes longer, and the try has then failed.
	// The default is none.
	Timeout time.Duration

	// Retries is how often a task that fails is tried again. One that panics is not.
	Retries int

	// Backoff is the wait before the first retry, and doubles for each further one, up to
	// five minutes. The default is a second.
	Backoff time.Duration
}

func (l Limits) check() error {
	if l.Timeout < 0 || l.Retries < 0 || l.Backoff < 0 {
		return errors.New("Timeout, Retries and Backoff cannot be negative")
	}
	return nil
}

// persist tries a task until it succeeds or may not be tried again, and adds up what it did.
func (p *Pipeline) persist(ctx context.Context, task Task, entry *TaskReport) error {
	wait := cmp.Or(task.Limits.Backoff, time.Second)
	for {
		stats, err := p.try(ctx, task)
		if entry.Retries == 0 {
			entry.Stats = stats
		} else {
			entry.Add(stats)
		}
		_, panicked := errors.AsType[*parallel.PanicError](err)
		if err == nil || panicked || ctx.Err() != nil || entry.Retries == task.Limits.Retries {
			return err
		}

		p.cfg.Logger.WarnContext(ctx, "task will be retried", "task", task.Name, "error", err, "wait", wait)
		select {
		case <-p.cfg.Clock.After(wait):
		case <-ctx.Done():
			return err
		}
		entry.Retries++
		wait = max(wait, min(2*wait, maxBackoff))
	}
}

var errTimedOut = errors.New("it timed out")

func (p *Pipeline) try(ctx context.Context, task Task) (stats medallion.Stats, err error) {
	defer parallel.Recover(&err)
	if timeout := task.Limits.Timeout; timeout > 0 {
		var cancel context.CancelCauseFunc
		ctx, cancel = context.WithCancelCause(ctx)
		defer cancel(nil)
		go cancelOn(ctx, p.cfg.Clock.After(timeout), cancel)
	}
	stats, err = task.Run(ctx)
	if err != nil && errors.Is(context.Cause(ctx), errTimedOut) {
		return stats, fmt.Errorf("%w after %s: %w", errTimedOut, task.Limits.Timeout, context.DeadlineExceeded)
	}
	return stats, withoutStageName(err, task.Name)
}

func cancelOn(ctx context.Context, due <-chan time.Time, cancel context.CancelCauseFunc) {
	select {
	case <-due:
		cancel(errTimedOut)
	case <-ctx.Done():
	}
}
