package deadletter

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/zeebo/xxh3"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/origin"
	"github.com/medallion/medallion/internal/run/clock"
	"github.com/medallion/medallion/internal/run/part"
)

// ReplayConfig configures a [Replay], or the Replay of a pipeline's stage.
type ReplayConfig struct {
	// Sink holds the letters. [NewReplay] requires it.
	Sink *Sink

	// Stage is the [Config.Stage] whose letters are replayed. [NewReplay] requires it.
	Stage string

	// Select picks among the letters that wait. The default is all of them.
	Select func(Letter) bool

	// Repair returns the payload to replay, and must not change the letter's own,
	// which stays in the sink. An error counts as a failed attempt, unless it is
	// [Fatal]. By default the payload is replayed as it is.
	Repair func(Letter) ([]byte, error)

	// Clock gives [Letter.ReplayedAt]. The default is the system's.
	Clock medallion.Clock
}

// A Replay is the [medallion.Source] of the letters that wait, for a replay with steps
// or a target of its own. A pipeline's stage can replay itself without one.
//
// Give its stage [Replay.Rejecter], or any other DeadLetters: a letter that is rejected
// again stays, with its attempt counted, and the others are marked as replayed when
// their rows commit. Replay one Stage's letters under one checkpoint name, and each
// lands once. A stage takes as many commits as it needs to hold few letters at a time.
//
// It sends a letter's payload. It sends [Letter.Raw] instead if the stage has the steps
// that made the one of the other, unless that was just a decoder or there is a repair.
// A step with state is not asked twice about a row that it has let through, and no
// replayed row counts as late.
//
// Its batches have the columns payload, header, origin and letter_id, and the time
// of the replay as both ingested_at and replayed_at. A target that keeps replayed_at
// or letter_id has its replayed rows marked.
type Replay struct {
	cfg  ReplayConfig
	seat *part.Seat
	post *post

	mu       sync.Mutex
	round    *round
	byOrigin map[string]*try
	byHash   map[xxh3.Uint128][]*try // of payloads

	// A run that commits along the way reads again for the rest, and must not retry
	// what it has just seen fail.
	mark                    bookmark
	interrupted, continuing bool
}

// NewReplay returns a replay. It reads nothing until it is run.
func NewReplay(cfg ReplayConfig) (*Replay, error) {
	if err := validate(cfg.Sink, cfg.Stage); err != nil {
		return nil, err
	}
	cfg.Clock = clock.Or(cfg.Clock)
	r := &Replay{
		cfg:  cfg,
		seat: part.NewSeat(fmt.Sprintf("the replay of stage %q", cfg.Stage)),
		post: newPost(cfg.Sink, "deadletter-replay."+cfg.Stage),
	}
	r.begin(nil)
	return r, nil
}

func (r *Replay) begin(a *part.Attempt) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.round = &round{cfg: r.cfg, attempt: a}
	r.byOrigin, r.byHash = map[string]*try{}, map[xxh3.Uint128][]*try{}
}

// Read implements [medallion.Source].
func (r *Replay) Read(ctx context.Context) (array.RecordReader, error) {
	rows, err := r.seat.Read(ctx, func(ctx context.Context) (array.RecordReader, error) {
		if !r.post.Attached() || !r.seat.Joined() {
			return nil, errors.New("a Replay must run in a stage or a checkpoint, or its letters could land twice")
		}
		r.seat.Attempt().RetryLetters(r.retry)
		return batch.Reader(replaySchema, newSender(ctx, r).batches), nil
	})
	return rows, wrap(err)
}

// Rejecter returns what takes the records that fail again. It knows a letter by the
// link to its row, or else by its origin or its payload. A row that has lost all three,
// or that a repair let get further, becomes a new letter in place of the old.
func (r *Replay) Rejecter() medallion.Rejecter { return replayRejecter{r} }

type replayRejecter struct{ replay *Replay }

func (r replayRejecter) Reject(ctx context.Context, bad medallion.Rejected) error {
	_, err := part.Retry(r.replay.retry).Once(ctx, bad)
	return err
}

func (r *Replay) retry(ctx context.Context, bad medallion.Rejected) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	link, traced := origin.Trace(ctx, bad.Origin, bad.Payload)
	defer link.Release()
	r.mu.Lock()
	defer r.mu.Unlock()
	linked := r.round.linked(link)
	if t := r.find(linked, bad); t != nil {
		r.round.reject(t, bad.Reason, link.Passed)
		return nil
	}
	r.round.replace(bad, link.Passed, func(e *entry) {
		if traced {
			e.Trace = &trace{AsGiven: link.AsGiven, Before: link.Before}
		}
		if linked != nil {
			e.keepRaw(link)
		}
	})
	return nil
}

// find returns the try that a record belongs to, if any.
func (r *Replay) find(linked *try, bad medallion.Rejected) *try {
	if linked != nil && (!linked.repaired() || bytes.Equal(linked.payload, bad.Payload)) {
		return linked
	}
	if t := r.byOrigin[bad.Origin]; t != nil {
		return t
	}
	hash := xxh3.Hash128(bad.Payload)
	same := r.byHash[hash]
	at := slices.IndexFunc(same, func(t *try) bool { return t.outcome == settled })
	if linked != nil || at < 0 {
		return nil
	}
	r.byHash[hash] = same[at+1:]
	return same[at]
}

// Name implements [medallion.Participant].
func (r *Replay) Name() string { return "deadletter.replay" }

// Restore implements [medallion.Participant]. It marks any letters whose replay was
// committed but has not reached the sink.
func (r *Replay) Restore(ctx context.Context, saved medallion.State, files medallion.StateFiles) error {
	r.seat.Lock()
	defer r.seat.Unlock()
	if err := r.seat.Join(ctx); err != nil {
		return wrap(err)
	}
	r.begin(r.seat.Attempt())
	r.interrupted = false
	if !r.continuing || r.seat.Attempt().Starting() {
		r.mark.reset()
	}
	return wrap(r.post.restore(ctx, saved, files))
}

// Save implements [medallion.Participant].
func (r *Replay) Save(ctx context.Context) (medallion.State, error) {
	r.seat.Lock()
	defer r.seat.Unlock()
	if err := r.round.post(ctx, r.post); err != nil {
		return medallion.State{}, wrap(err)
	}
	state, err := r.post.save(ctx)
	return state, wrap(err)
}

// Publish implements [medallion.Publisher].
func (r *Replay) Publish(ctx context.Context) error {
	r.seat.Lock()
	defer r.seat.Unlock()
	r.continuing = r.interrupted
	err := r.post.Publish(ctx)
	if !r.continuing {
		r.mark.reset()
		return wrap(err)
	}
	return wrap(errors.Join(err, r.round.noteFailures(&r.mark)))
}

// Stats implements [medallion.Reporter]. DeadLetters counts those that failed again.
func (r *Replay) Stats() medallion.Stats {
	r.mu.Lock()
	defer r.mu.Unlock()
	return medallion.Stats{DeadLetters: r.round.failed()}
}
