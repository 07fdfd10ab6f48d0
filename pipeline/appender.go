package pipeline

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/checkpoint"
	"github.com/medallion/medallion/internal/rows/structs"
	"github.com/medallion/medallion/internal/run/clock"
	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/evolve"
	"github.com/medallion/medallion/internal/table/write"
	"github.com/medallion/medallion/internal/text/textfmt"
)

// ErrClosed means that an [Appender] takes no more rows.
var ErrClosed = errors.New("pipeline: the appender is closed")

// AppenderConfig configures an [Appender].
type AppenderConfig struct {
	// Stage says where the rows go, and through what. It needs a Name and a Target, and has
	// no Source. The replicas of a service may share the Name.
	Stage Stage

	// A commit begins when rows of CommitBytes wait, or the oldest has for Interval. The
	// defaults are 32 MiB and 5 seconds.
	CommitBytes int64
	Interval    time.Duration

	// BufferBytes bounds the rows that are not yet committed. Callers wait for room beyond
	// it. The default is three times CommitBytes.
	BufferBytes int64

	// OnCommit is told of each try at a commit. One that fails is tried again. No commit
	// begins until it returns, so it must not wait for a call of the appender, such as Close.
	OnCommit func(medallion.Stats, error)
}

// An Appender takes a service's own events into a table, each once and in the order in
// which its calls took them. It is safe for concurrent use.
type Appender[T any] struct {
	cfg      AppenderConfig
	detacher structs.Detacher[T]
	buffer   *buffer[T]

	stop    context.CancelFunc
	stopped chan struct{}
	scratch sync.Pool // of *copies[T]
}

// copies are the rows of one call. They are pooled, so that a call allocates nothing.
type copies[T any] struct {
	rows []T
	structs.Detached
}

// NewAppender starts an appender, which works in the background until it is closed. The end
// of ctx does not stop it.
func NewAppender[T any](ctx context.Context, cfg AppenderConfig) (*Appender[T], error) {
	cfg.CommitBytes = cmp.Or(cfg.CommitBytes, 32<<20)
	cfg.BufferBytes = cmp.Or(cfg.BufferBytes, 3*cfg.CommitBytes)
	cfg.Interval = cmp.Or(cfg.Interval, 5*time.Second)
	cfg.Stage.Clock = clock.Or(cfg.Stage.Clock)
	if err := checkAppender[T](ctx, cfg); err != nil {
		return nil, fmt.Errorf("pipeline: appender %q: %w", cfg.Stage.Name, err)
	}
	a := &Appender[T]{cfg: cfg, detacher: structs.NewDetacher[T](), stopped: make(chan struct{})}
	a.buffer = newBuffer[T](cfg.CommitBytes, cfg.BufferBytes)
	a.cfg.Stage.Source = a.buffer
	ctx, a.stop = context.WithCancel(context.WithoutCancel(ctx))
	go a.work(ctx)
	return a, nil
}

// checkAppender refuses what would make every commit fail, since rows are taken before that.
func checkAppender[T any](ctx context.Context, cfg AppenderConfig) error {
	s := cfg.Stage
	schema, err := structs.Schema[T]()
	switch {
	case err != nil:
		return err
	case s.Name == "" || s.Target == nil || s.Source != nil:
		return errors.New("Stage needs a Name and a Target, and no Source")
	case s.CheckpointRows != 0 || s.CheckpointInterval != 0 || s.CheckpointStore != nil:
		return errors.New("Stage takes no CheckpointRows, CheckpointInterval or CheckpointStore here")
	case cfg.CommitBytes < 0 || cfg.Interval < 0 || cfg.BufferBytes < cfg.CommitBytes:
		return errors.New("CommitBytes and Interval cannot be negative, nor BufferBytes below CommitBytes")
	case len(s.Steps) > 0 || s.Write != nil:
		return nil
	}
	view, err := (*commit.Table)(s.Target).Load(ctx)
	if err != nil {
		return err
	}
	return evolve.CheckHolds(view, schema)
}

// Add takes copies of rows, all or none, and returns before they are durable. It waits while
// the buffer is full. A row that no table can hold, such as one with text that is not UTF-8,
// is the call's error.
func (a *Appender[T]) Add(ctx context.Context, rows ...T) error {
	_, err := a.add(ctx, rows)
	return err
}

// Append is [Appender.Add], and then waits for the commit that has the rows. If ctx ends
// meanwhile they may still land.
func (a *Appender[T]) Append(ctx context.Context, rows ...T) error {
	end, err := a.add(ctx, rows)
	if err != nil {
		return err
	}
	return a.buffer.await(ctx, end)
}

func (a *Appender[T]) add(ctx context.Context, rows []T) (end int64, err error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	own, _ := a.scratch.Get().(*copies[T])
	if own == nil {
		own = &copies[T]{}
	}
	own.rows = append(own.rows[:0], rows...)
	defer func() {
		clear(own.rows)
		a.scratch.Put(own)
	}()
	a.detacher.Detach(own.rows, &own.Detached)
	if own.Doubtful {
		if err := checkStorable(ctx, own.rows); err != nil {
			return 0, fmt.Errorf("pipeline: appender %q: %w", a.cfg.Stage.Name, err)
		}
	}
	return a.buffer.add(ctx, own.rows, own.Bytes)
}

func checkStorable[T any](ctx context.Context, rows []T) error {
	rec, err := structs.Encode(ctx, rows)
	if err != nil {
		return err
	}
	defer rec.Release()
	for i, col := range rec.Columns() {
		err = cmp.Or(err, write.Check(rec.Schema().Field(i), col, 0, col.Len()))
	}
	return err
}

// Flush commits the rows that have been taken so far, and waits for that.
func (a *Appender[T]) Flush(ctx context.Context) error {
	return a.buffer.await(ctx, a.buffer.hurry(false))
}

// Close takes no more rows, and flushes. If ctx ends first it gives up, and says how many
// rows were not committed. No call of Append has returned nil for one of those.
func (a *Appender[T]) Close(ctx context.Context) error {
	err := a.buffer.await(ctx, a.buffer.hurry(true))
	a.stop()
	<-a.stopped
	if left := a.buffer.abandon(); left > 0 {
		return fmt.Errorf("pipeline: %s may not have been committed: %w", textfmt.Count(int(left), "row"), err)
	}
	return nil
}

var retryWaits = []time.Duration{100 * time.Millisecond, 500 * time.Millisecond, 2 * time.Second, 10 * time.Second}

func (a *Appender[T]) work(ctx context.Context) {
	defer close(a.stopped)
	clk := a.cfg.Stage.Clock
	for waits := retryWaits; a.buffer.due(ctx, func() <-chan time.Time { return clk.After(a.cfg.Interval) }); {
		stats, err := a.run(ctx)
		landed := err == nil || errors.Is(err, checkpoint.ErrUnfinished)
		a.buffer.settle(landed, err)
		if a.cfg.OnCommit != nil {
			a.cfg.OnCommit(stats, err)
		}
		if landed {
			waits = retryWaits
			continue
		}
		(*commit.Table)(a.cfg.Stage.Target).Logger().WarnContext(ctx, "an appender's commit failed", "error", err)
		select {
		case <-clk.After(waits[0]):
		case <-ctx.Done():
		}
		waits = waits[min(1, len(waits)-1):]
	}
}

// run makes an error of a panic in a step, which no caller could recover.
func (a *Appender[T]) run(ctx context.Context) (stats medallion.Stats, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("pipeline: appender %q: panic: %v", a.cfg.Stage.Name, cause)
		}
	}()
	return a.cfg.Stage.Run(ctx)
}
