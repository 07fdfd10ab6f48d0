package deadletter

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/rows/origin"
	"github.com/medallion/medallion/internal/run/part"
)

// A batch of letters ends at whichever of these it reaches first.
const (
	replayRows  = 4096
	replayBytes = 8 << 20
)

// One commit of a stage's replay ends at whichever of these it reaches first.
var (
	roundLetters = 16 * replayRows
	roundBytes   = 8 * replayBytes
)

// A try is one letter in one commit of a replay.
type try struct {
	*entry
	payload []byte   // what is sent
	passed  []string // the participants that had let its row through before
	further []string // those that have now
	outcome status
	isNew   bool // whether it takes the place of another
}

func (t *try) repaired() bool { return !bytes.Equal(t.payload, t.Payload) }

// A round is the letters of one commit of a replay, and what becomes of them. Each is
// taken to have landed unless it is rejected again.
type round struct {
	cfg     ReplayConfig
	attempt *part.Attempt // nil if the replay is driven by hand

	mu    sync.Mutex
	tries []*try
	bytes int               // about what they take
	batch arrow.RecordBatch // the last that was handed out; only compared
	rows  []*try            // its rows
}

// consider returns a try at a letter, or nil if the replay leaves it alone. Only one
// whose outcome is still settled has a row to send.
func (r *round) consider(ctx context.Context, e *entry) (*try, error) {
	s := e.standing(r.attempt)
	isDone := s.status == settled || s.status == withdrawn && e.ReplayedAt != nil
	if isDone || s.foreign && r.attempt.Replaying() {
		return nil, nil
	}
	shown := e.Letter
	shown.ReplayedAt = nil // The replay that set it has been rolled back.
	if r.cfg.Select != nil && !r.cfg.Select(shown) {
		return nil, nil
	}
	if s.status == withdrawn {
		return &try{entry: e, outcome: withdrawn}, nil
	}
	t := &try{entry: e, payload: e.Payload, passed: s.passed, outcome: settled}
	if r.cfg.Repair == nil {
		return t, nil
	}
	payload, reason := r.cfg.Repair(shown)
	switch {
	case reason == nil:
		t.payload = payload
	case isFatal(ctx, reason):
		return nil, reason
	default:
		t.fail(reason)
	}
	return t, nil
}

func (t *try) fail(reason error) { t.outcome, t.Reason = waiting, reasonText(reason) }

// add makes a try part of the commit.
func (r *round) add(t *try) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.tries = append(r.tries, t)
	r.bytes += t.size() + len(t.payload)
}

func (r *round) isFull() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.tries) >= roundLetters || r.bytes >= roundBytes
}

// forget sets aside the state of the steps that the round's rows have passed before.
func (r *round) forget(ctx context.Context, passed []string) error {
	if r.attempt == nil || r.attempt.Forget == nil {
		return nil
	}
	return r.attempt.Forget(ctx, passed)
}

// checkWithheld refuses a replay in which a window may have dropped a row because it
// had let that very row through. Only a stage can set a window's state aside.
func (r *round) checkWithheld() error {
	a := r.attempt
	if a == nil || a.Forget != nil || a.Withheld() == "" {
		return nil
	}
	mayHavePassed := func(t *try) bool { return t.outcome == settled && (t.Attempts > 0 || t.Step != origin.DecodeStep) }
	if !slices.ContainsFunc(r.tries, mayHavePassed) {
		return nil
	}
	return fmt.Errorf("%s has dropped rows that it may have seen before they were rejected; "+
		"replay in a pipeline's stage, or without it", a.Withheld())
}

// handOut notes whose rows a batch holds.
func (r *round) handOut(rec arrow.RecordBatch, rows []*try) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.batch, r.rows = rec, rows
}

// linked returns the try that a link leads back to, if any.
func (r *round) linked(link origin.Link) *try {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !link.Holds() || link.Source != r.batch {
		return nil
	}
	return r.rows[link.Row]
}

// reject keeps a letter waiting. Its row has by now gone through the passed participants.
func (r *round) reject(t *try, reason error, passed []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if t.outcome == waiting {
		return
	}
	t.fail(reason)
	t.further = passed
}

// replace makes a new letter of a row that leads back to none. The one that it came
// from counts as replayed.
func (r *round) replace(bad medallion.Rejected, passed []string, finish func(*entry)) {
	bad.Payload = slices.Clone(bad.Payload)
	e := newEntry(r.cfg.Stage, bad, timeOf(r.cfg.Clock))
	e.ID = idOf(r.cfg.Stage, bad, newParcelName())
	finish(e)
	r.add(&try{entry: e, further: passed, outcome: waiting, isNew: true})
}

// post adds each letter's next revision to the outbox.
func (r *round) post(ctx context.Context, p *post) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.checkWithheld(); err != nil {
		return err
	}
	now := timeOf(r.cfg.Clock)
	for _, t := range r.tries {
		e := *t.entry
		switch {
		case t.isNew:
			e.History = newHistory(r.attempt, t.further)
		case t.outcome == settled:
			e.revise(settled, now, eventOf(settles, r.attempt))
		case !slices.Equal(union(t.passed, t.further), t.passed):
			e.revise(waiting, now, eventOf(passes, r.attempt, t.further...))
		default:
			e.revise(t.outcome, now)
		}
		if t.outcome != withdrawn {
			e.Attempts++
		}
		if err := p.add(ctx, &e); err != nil {
			return err
		}
	}
	return nil
}

// noteFailures keeps the run from trying the letters again that still wait.
func (r *round) noteFailures(mark *bookmark) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, t := range r.tries {
		if t.outcome != waiting {
			continue
		}
		if err := mark.markDone(t.ID); err != nil {
			return err
		}
	}
	return nil
}

// failed counts the letters that still wait.
func (r *round) failed() (count int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, t := range r.tries {
		if t.outcome == waiting {
			count++
		}
	}
	return count
}
