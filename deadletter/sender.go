package deadletter

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/zeebo/xxh3"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/origin"
	"github.com/medallion/medallion/internal/rows/structs"
	"github.com/medallion/medallion/internal/run/part"
)

// A sender is one read of a [Replay].
type sender struct {
	*Replay
	ctx   context.Context
	now   time.Time
	stops func() []part.Stop // the stage's steps, as far as they are known

	// passed names the participants that the rows have been through before. It is that
	// of the first letter, and the others that differ wait for another commit.
	passed  []string
	started bool

	// The batch being filled.
	rows  []replayRow
	tries []*try
	bytes int
}

func newSender(ctx context.Context, r *Replay) *sender {
	a := r.round.attempt
	stops := sync.OnceValue(func() []part.Stop {
		if a == nil || a.Probe == nil {
			return nil
		}
		stops, _ := a.Probe(ctx, replaySchema) // A step that fails will fail the run too.
		return stops
	})
	return &sender{Replay: r, ctx: ctx, now: timeOf(r.cfg.Clock), stops: stops}
}

var errRoundFull = errors.New("the commit has enough letters")

func (s *sender) batches(yield func(arrow.RecordBatch, error) bool) {
	s.interrupted = true
	err := s.cfg.Sink.storage.walk(s.ctx, &s.mark, func(e *entry) error {
		if err := s.gather(e); err != nil {
			return err
		}
		if len(s.rows) < replayRows && s.bytes < replayBytes {
			return nil
		}
		return s.emit(yield)
	})
	if errors.Is(err, errRoundFull) {
		s.round.attempt.More.Store(true)
		err = nil
	}
	if err == nil && len(s.rows) > 0 {
		err = s.emit(yield)
	}
	s.interrupted = err != nil || s.round.attempt != nil && s.round.attempt.More.Load()
	if err != nil && !errors.Is(err, errStopped) {
		yield(nil, wrap(err))
	}
}

func (s *sender) emit(yield func(arrow.RecordBatch, error) bool) error {
	rec, err := structs.Encode(s.ctx, s.rows)
	if err != nil {
		return err
	}
	s.round.handOut(rec, s.tries)
	s.rows, s.tries = nil, nil
	s.bytes = 0
	if !batch.Lend(yield, rec, nil) {
		return errStopped
	}
	return nil
}

// gather notes a try at a letter, and adds its row if it has one to send.
func (s *sender) gather(e *entry) error {
	if e.Stage != s.cfg.Stage {
		return nil
	}
	if done, err := s.mark.isDone(e.ID); done || err != nil {
		return err
	}
	if a := s.round.attempt; a != nil && a.Probe != nil && s.round.isFull() { // Only a stage commits again.
		return errRoundFull
	}
	t, err := s.round.consider(s.ctx, e)
	if t == nil {
		return err
	}
	s.mark.comeBack()
	if t.outcome != settled {
		s.round.add(t)
		return nil
	}
	switch passed := s.passedBy(t); {
	case !s.started:
		s.started, s.passed = true, passed
		if err := s.round.forget(s.ctx, passed); err != nil {
			return err
		}
	case !slices.Equal(passed, s.passed):
		s.round.attempt.More.Store(true)
		return nil
	}
	s.round.add(t)
	s.add(t)
	return nil
}

// passedBy names the participants that a letter's row has been through, if that matters.
// Where the letter does not say, they are those before the step that rejected it.
func (s *sender) passedBy(t *try) []string {
	if a := s.round.attempt; a == nil || a.Forget == nil {
		return nil
	}
	if t.Trace != nil {
		return t.passed
	}
	stops := s.stops()
	for _, stop := range stops {
		if slices.Contains(stop.Names, t.Step) {
			return union(t.passed, stop.Passed)
		}
	}
	if t.Step == origin.ReadStep || t.Step == origin.DecodeStep || len(stops) == 0 {
		return t.passed
	}
	return union(t.passed, stops[len(stops)-1].Passed) // A repeat is better than a loss.
}

func (s *sender) add(t *try) {
	record := Raw{Payload: t.payload, Header: t.Header, Origin: t.Origin}
	if t.Raw != nil && t.Trace != nil && !t.repaired() && s.startsFromRaw(t.Trace.Before) {
		record = *t.Raw
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if record.Origin == "" || s.byOrigin[record.Origin] != nil { // A rejection must lead back to one letter.
		record.Origin = "letter " + t.ID
	}
	hash := xxh3.Hash128(t.payload)
	s.byOrigin[record.Origin] = t
	s.byHash[hash] = append(s.byHash[hash], t)
	s.rows = append(s.rows, replayRow{record.Payload, record.Header, record.Origin, t.ID, s.now, s.now})
	s.tries = append(s.tries, t)
	s.bytes += len(record.Payload) + len(record.Header)
}

// startsFromRaw reports whether the raw record is the thing to send, given the steps that
// made a letter's payload of it. A stage that lacks them was made for the payload, and a
// decoder alone reads its own rows back.
func (s *sender) startsFromRaw(before []string) bool {
	if len(before) == 0 || slices.Equal(before, []string{origin.DecodeStep}) {
		return false
	}
	lacks := func(name string) bool {
		return !slices.ContainsFunc(s.stops(), func(stop part.Stop) bool {
			return slices.Contains(stop.Names, name) || name == "" && len(stop.Names) == 0
		})
	}
	return !slices.ContainsFunc(before, lacks)
}
