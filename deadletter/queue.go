package deadletter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"unicode/utf8"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/run/clock"
	"github.com/medallion/medallion/internal/run/part"
)

// Config configures a [Queue].
type Config struct {
	// Sink keeps the letters. It is required.
	Sink *Sink

	// Stage names the work whose letters these are. It is required. A backfill that
	// uses the same name adds no letter that is there already.
	Stage string

	// Limit bounds the letters of one commit.
	Limit Limit

	// Clock gives [Letter.RejectedAt]. The default is the system's.
	Clock medallion.Clock
}

// A Queue is the [medallion.Rejecter] that makes letters of bad records. As a
// stage's DeadLetters, or a participant in any checkpoint, it stores them exactly
// when the rows commit. Outside one, [Queue.Flush] stores them.
//
// It is safe for concurrent use. While a run has it, it refuses calls from outside
// that run.
type Queue struct {
	cfg  Config
	seat *part.Seat
	post *post

	register *register // nil until it is needed
	tally    tally
	flushed  int64

	review  *review       // in a backfill
	resumer *resumer      // in a stage's own replay
	visited *part.Attempt // the last that called the queue without having it join
}

// New returns a queue. It touches the sink only when there are letters.
func New(cfg Config) (*Queue, error) {
	if err := validate(cfg.Sink, cfg.Stage); err != nil {
		return nil, err
	}
	if err := cfg.Limit.validate(); err != nil {
		return nil, wrap(err)
	}
	cfg.Clock = clock.Or(cfg.Clock)
	return &Queue{
		cfg:  cfg,
		seat: part.NewSeat(fmt.Sprintf("the queue of stage %q", cfg.Stage)),
		post: newPost(cfg.Sink, "deadletter."+cfg.Stage),
	}, nil
}

func validate(sink *Sink, stage string) error {
	switch {
	case sink == nil || sink.storage == nil:
		return errors.New("deadletter: Sink is required")
	case stage == "" || !utf8.ValidString(stage):
		return errors.New("deadletter: Stage is required, as UTF-8 text")
	}
	return nil
}

// Reject implements [medallion.Rejecter].
func (q *Queue) Reject(ctx context.Context, r medallion.Rejected) error {
	// In a replay the record has a letter already.
	if retry := cmp.Or(part.From(ctx), q.seat.Attempt()).Retrying(); retry != nil {
		_, err := retry.Once(ctx, r)
		return err
	}
	q.seat.Lock()
	defer q.seat.Unlock()
	if err := ctx.Err(); err != nil { // The record may have failed only because of that.
		return err
	}
	if err := q.admit(ctx); err != nil {
		return wrap(err)
	}
	return wrap(q.take(ctx, r))
}

// admit refuses a call from outside the run that has the queue. A run that has not made
// it join may call it, but cannot commit while letters are only in memory.
func (q *Queue) admit(ctx context.Context) error {
	if err := q.seat.Guard(ctx); err != nil {
		return err
	}
	q.leaveEndedRun()
	if a := q.seat.Visiting(ctx); a != nil && a != q.visited {
		q.visited = a
		a.BeforeCommit(q.checkFlushed)
	}
	return nil
}

func (q *Queue) checkFlushed() error {
	q.seat.Lock()
	defer q.seat.Unlock()
	if !q.post.Pending() {
		return nil
	}
	q.discard() // The run fails, so it will reject the same records again.
	return wrap(q.seat.NotJoined())
}

// leaveEndedRun lets a queue that has been in a run stand alone again.
func (q *Queue) leaveEndedRun() {
	if q.post.Attached() && !q.seat.Joined() {
		q.discard()
	}
}

// discard drops the letters that have not been stored, and leaves any checkpoint.
func (q *Queue) discard() {
	q.reset()
	q.post.Detach()
}

func (q *Queue) reset() {
	q.dropRegister()
	q.tally = tally{}
	q.review, q.resumer = nil, nil
}

// CountRead adds to the rows against which [Limit.Ratio] is taken. A pipeline stage
// calls it; other callers must, before the commit or the Flush.
func (q *Queue) CountRead(rows int64) {
	q.seat.Lock()
	defer q.seat.Unlock()
	q.leaveEndedRun()
	q.tally.read += rows
}

func (q *Queue) checkLimit(ctx context.Context) error {
	err := q.cfg.Limit.check(q.tally)
	log := q.cfg.Limit.Warn
	if err == nil || log == nil {
		return err
	}
	log.WarnContext(ctx, ErrLimit.Error(),
		"stage", q.cfg.Stage, "letters", q.tally.letters, "rejected", q.tally.rejected, "read", q.tally.read)
	return nil
}

// Flush stores the letters of a queue that is in no checkpoint, which holds them
// in memory until then. Call it before writing the good rows: a repeat after a crash
// adds no letter with an origin twice. After [ErrLimit] the letters are gone; after
// any other error it can be called again.
func (q *Queue) Flush(ctx context.Context) error {
	q.seat.Lock()
	defer q.seat.Unlock()
	q.leaveEndedRun()
	if q.post.Attached() {
		return errors.New("deadletter: the queue is in a checkpoint, which stores its letters; do not call Flush")
	}
	if err := q.checkLimit(ctx); err != nil {
		q.discard()
		return wrap(err)
	}
	if err := q.post.Flush(ctx); err != nil {
		return wrap(err)
	}
	q.flushed += q.tally.letters
	q.reset()
	return nil
}

// Name implements [medallion.Participant].
func (q *Queue) Name() string { return "deadletter" }

// Restore implements [medallion.Participant]. It stores any letters that were
// committed but have not reached the sink.
func (q *Queue) Restore(ctx context.Context, saved medallion.State, files medallion.StateFiles) error {
	q.seat.Lock()
	defer q.seat.Unlock()
	if err := q.seat.Join(ctx); err != nil {
		return wrap(err)
	}
	q.reset()
	q.flushed = 0
	if err := q.post.restore(ctx, saved, files); err != nil {
		return wrap(err)
	}
	return wrap(q.prepare(ctx, q.seat.Attempt()))
}

// prepare takes up what a backfill or a stage's own replay needs of its queue.
func (q *Queue) prepare(ctx context.Context, a *part.Attempt) (err error) {
	if a.Backfilling() {
		q.review, err = newReview(ctx, q.cfg, a)
		return err
	}
	if !a.Replaying() {
		return nil
	}
	if a.Replay.Letters == nil {
		first, err := newResumer(q.cfg, a.Replay.Request.(ReplayConfig))
		if err != nil {
			return err
		}
		a.Replay.Letters = first
	}
	q.resumer = a.Replay.Letters.(*resumer)
	if q.resumer.cfg.Sink != q.cfg.Sink || q.resumer.cfg.Stage != q.cfg.Stage {
		return errors.New("the stage has several queues; replay each with NewReplay")
	}
	q.resumer.begin(a)
	return nil
}

// Save implements [medallion.Participant].
func (q *Queue) Save(ctx context.Context) (medallion.State, error) {
	q.seat.Lock()
	defer q.seat.Unlock()
	err := q.checkLimit(ctx)
	switch {
	case err != nil:
	case q.review != nil:
		err = q.review.finish(ctx, q.post)
	case q.resumer != nil:
		err = q.resumer.post(ctx, q.post)
	}
	if err != nil {
		return medallion.State{}, wrap(err)
	}
	state, err := q.post.save(ctx)
	return state, wrap(err)
}

// Publish implements [medallion.Publisher].
func (q *Queue) Publish(ctx context.Context) error {
	q.seat.Lock()
	defer q.seat.Unlock()
	q.dropRegister()
	err := q.post.Publish(ctx)
	if q.resumer != nil {
		err = errors.Join(err, q.resumer.noteFailures(&q.resumer.mark))
	}
	return wrap(err)
}

// Stats implements [medallion.Reporter]. It counts new letters only or, in a stage's
// own replay, those that failed again.
func (q *Queue) Stats() medallion.Stats {
	q.seat.Lock()
	defer q.seat.Unlock()
	if q.resumer != nil {
		return medallion.Stats{DeadLetters: q.resumer.failed()}
	}
	return medallion.Stats{DeadLetters: q.flushed + q.tally.letters}
}
