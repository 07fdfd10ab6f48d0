package commit

import (
	"context"
	"math/rand/v2"
	"time"
)

const (
	// maxConflicts bounds the retries when other writers keep winning, and
	// maxFailures those when the catalog fails although nobody else committed.
	maxConflicts = 100
	maxFailures  = 3

	// longWork is how long a first attempt takes at least, to count as long.
	longWork = 100 * time.Millisecond

	// outpacedBy is how many commits an operation has lost to when it counts as slower
	// than its rivals, and not just unlucky.
	outpacedBy = 3

	// starvedAfter is how often even short work loses before it asks for a pause.
	starvedAfter = 20
)

// retries paces and bounds the attempts of one operation.
type retries struct {
	conflicts, failures int

	// A round is an attempt or a repair.
	first, latest time.Duration // how long those rounds worked
	behind        int64         // the commits that all rounds have lost to
	lastRivals    int64         // those that the last one has

	pauses int
	asked  int64 // the snapshot of its own last pause
	passes int64 // the snapshot of a pause that it need not wait for
}

// worked notes the end of a round's work.
func (r *retries) worked(began time.Time) {
	r.latest = time.Since(began)
	if r.first == 0 {
		r.first = r.latest
	}
}

// lost notes that so many commits have outdated a round, and reports whether the
// operation is starving: its rounds have stopped getting shorter.
func (r *retries) lost(rivals int64) (starving bool) {
	gaining := r.lastRivals == 0 || 2*rivals <= r.lastRivals
	r.lastRivals = max(1, rivals)
	r.behind += rivals
	return r.long() && r.behind > outpacedBy && !gaining || r.conflicts >= starvedAfter
}

func (r *retries) long() bool { return r.first >= longWork }

func (r *retries) conflict(ctx context.Context, took time.Duration) error {
	if err := r.count(); err != nil {
		return err
	}
	return backOff(ctx, took)
}

// backOff waits for a random part of the time that the lost attempt took. The
// wait does not grow, or a writer that has lost once would lose to every newcomer.
func backOff(ctx context.Context, took time.Duration) error {
	return sleep(ctx, rand.N(min(took, 2*time.Second)+5*time.Millisecond))
}

func (r *retries) count() error {
	r.conflicts++
	if r.conflicts >= maxConflicts {
		return ErrConflict
	}
	return nil
}

func (r *retries) failure(ctx context.Context, cause error) error {
	r.failures++
	if r.failures >= maxFailures {
		return cause
	}
	wait := 10 * time.Millisecond << (2 * r.failures)
	return sleep(ctx, wait/2+rand.N(wait/2))
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return ctx.Err()
	case <-ctx.Done():
		return ctx.Err()
	}
}
