package part

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
)

// ticks orders the births of parts and of attempts.
var ticks atomic.Int64

// An Attempt is one try at a commit. Parts and the runner tell each other through
// it what the public interfaces have no words for. Its methods accept nil, which
// stands for a call outside any run.
type Attempt struct {
	Run *Run

	// History is nil unless a rollback of the target takes the run's state back too.
	History History

	// Backfill is nil unless the run processes rows again that it has seen before.
	Backfill *Backfill

	// Replay is nil unless a stage replays its own letters.
	Replay *Replay

	// Probe passes an empty batch through the run's steps, and describes each and
	// then the write. With an error it describes the steps up to the one that failed.
	// It is nil if the run has no steps of its own, as in a checkpoint.
	Probe func(ctx context.Context, schema *arrow.Schema) ([]Stop, error)

	// Forget gives the named participants among the steps an empty state, for this
	// attempt alone. A replay calls it for those that have let its rows through before,
	// and would now take them for repeats. It is nil if the run has no such steps.
	Forget func(ctx context.Context, names []string) error

	// Target is nil unless the run's steps may add columns to the table that it writes.
	Target Target

	// More is set by a source that has left rows for another commit of the same run.
	More atomic.Bool

	// Sequential is set by a source each of whose rows is newer than those before it.
	Sequential atomic.Bool

	// HandedOut counts the rows that the library's sources have given.
	HandedOut atomic.Int64

	began   int64
	working atomic.Bool
	repeats atomic.Bool

	mu       sync.Mutex
	retry    Retry
	withheld string
	checks   []func() error
	unknown  Counts
}

// A Backfill is what the parts of one know about it.
type Backfill struct {
	// Where is the filter.Expr that selects the source's rows, and Whole whether
	// that is all of them.
	Where any
	Whole bool

	// AnyOrder is whether the user accepts rows in another order than they arrived.
	AnyOrder bool

	// Restart is whether the source starts from nothing, and saves the position that it reaches.
	Restart bool

	// Served is set by a source that reads its earlier rows again, and Unordered if
	// it cannot tell in which order they arrived.
	Served, Unordered bool

	// Reached is the id of the raw snapshot up to which a source has given rows, if it
	// can go on from there. Its next read then gives only those that have come since.
	Reached int64

	// Replaces is set once the write is known to remove the rows that it is not given.
	Replaces bool

	// OnRead, if a part sets it, borrows each of the source's batches.
	OnRead func(arrow.RecordBatch)
}

type attemptKey struct{}

// Attempt starts an attempt, and returns a context that carries it.
func (r *Run) Attempt(ctx context.Context) (context.Context, *Attempt) {
	a := &Attempt{Run: r, began: ticks.Add(1)}
	return context.WithValue(ctx, attemptKey{}, a), a
}

// From returns the attempt that ctx carries, unless its run has ended.
func From(ctx context.Context) *Attempt {
	a, _ := ctx.Value(attemptKey{}).(*Attempt)
	return a.ifLive()
}

func (a *Attempt) ifLive() *Attempt {
	if a == nil || a.Run.over() {
		return nil
	}
	return a
}

// Work calls fn, which does the work that the attempt commits, and then the checks
// that parts have asked for.
func (a *Attempt) Work(fn func() error) error {
	a.working.Store(true)
	defer a.working.Store(false)
	if err := fn(); err != nil {
		return err
	}
	a.mu.Lock()
	checks := a.checks
	a.mu.Unlock()
	for _, check := range checks {
		if err := check(); err != nil {
			return err
		}
	}
	return nil
}

// BeforeCommit makes the attempt fail if check does, once the work is done.
func (a *Attempt) BeforeCommit(check func() error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.checks = append(a.checks, check)
}

// refuse returns err, and fails the attempt even if the caller swallows it.
func (a *Attempt) refuse(err error) error {
	a.BeforeCommit(func() error { return err })
	return err
}

// Starting reports whether the attempt is known to be its run's first commit.
func (a *Attempt) Starting() bool { return a != nil && a.Run.Watched && a.Run.Commits == 0 }

// Backfilling reports whether the attempt is a backfill's.
func (a *Attempt) Backfilling() bool { return a != nil && a.Backfill != nil }

// Rereading reports whether a source is to give the rows before its position, and keep that.
func (a *Attempt) Rereading() bool { return a.Backfilling() && !a.Backfill.Restart }

// Replaying reports whether the attempt is that of a stage which replays itself.
func (a *Attempt) Replaying() bool { return a != nil && a.Replay != nil }

// Repeat notes that the source gives rows which an earlier run had too.
func (a *Attempt) Repeat() {
	if a != nil {
		a.repeats.Store(true)
	}
}

// Repeating reports whether an earlier run may have had the attempt's rows.
func (a *Attempt) Repeating() bool { return a != nil && (a.Backfill != nil || a.repeats.Load()) }

// Advancing reports whether the attempt's rows are known to be new to its checkpoint.
func (a *Attempt) Advancing() bool { return a != nil && a.HandedOut.Load() > 0 && !a.Repeating() }

// ErrUnordered is in the error of [Attempt.NeedOrder].
var ErrUnordered = errors.New("the order in which the rows arrived is no longer known")

// NeedOrder fails a backfill whose rows may come in another order than they arrived.
// what names that which depends on it.
func (a *Attempt) NeedOrder(what string) error {
	if !a.Backfilling() || !a.Backfill.Unordered || a.Backfill.AnyOrder {
		return nil
	}
	return a.refuse(fmt.Errorf("%w, since the raw table was sorted or rewritten, and %s depends on it; "+
		"set AnyOrder to go on all the same", ErrUnordered, what))
}

// Withhold notes that a step has dropped rows because an earlier commit had them.
// what names the step.
func (a *Attempt) Withhold(what string) {
	if a == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.withheld = what
}

// Withheld returns what [Attempt.Withhold] was last told, if anything.
func (a *Attempt) Withheld() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.withheld
}
