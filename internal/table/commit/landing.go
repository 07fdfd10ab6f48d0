package commit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/medallion/medallion/internal/table/scan"
)

// settleTimeout bounds the look at the table after a cancelled commit.
const settleTimeout = 10 * time.Second

// A landing is the requests that are sent to commit one transaction, on later heads
// too for as long as the work holds there or can be repaired. All add the same
// snapshot id, so at most one of them can land.
type landing struct {
	table   *Table
	queue   *queue
	tx      *Tx
	retries *retries
	id      int64

	head *scan.View // what the next request is built on
	sent []*request // the requests that may yet land

	// over is set once a request has landed, or there is nothing left to commit.
	over bool
}

func newLanding(t *Table, tx *Tx, r *retries) *landing {
	q := t.queueFor(tx.View.Meta)
	return &landing{table: t, queue: q, tx: tx, retries: r, id: newSnapshotID(), head: tx.base()}
}

func (l *landing) run(ctx context.Context) error {
	for !l.over {
		next, err := l.try(ctx)
		if err == nil && next != nil {
			err = next(ctx)
		}
		if err != nil {
			return l.giveUp(err)
		}
	}
	return nil
}

// A step is what a landing does between two turns.
type step func(context.Context) error

// try takes a turn, in which it sends a request if it can.
func (l *landing) try(ctx context.Context) (step, error) {
	ctx, turn, err := l.queue.take(ctx)
	if err != nil {
		return nil, err
	}
	defer turn.end()
	began := time.Now()
	if l.queue.outdates(l.head) {
		if err := l.look(ctx, nil); err != nil || l.over {
			return nil, err
		}
	}
	if next, err := l.obstacle(ctx); err != nil || next != nil {
		return next, err
	}

	before := l.head
	req, failure := newRequest(ctx, l.tx, l.head, l.id, l.table.Now())
	if failure != nil && !errors.Is(failure, fs.ErrNotExist) {
		return nil, failure
	}
	if failure == nil {
		failure = l.send(ctx, req)
	}
	if failure == nil || errors.Is(failure, errWouldAlter) {
		return nil, failure
	}
	if err := l.look(ctx, failure); err != nil || l.over {
		return nil, err
	}
	if next, err := l.obstacle(ctx); err != nil || next != nil {
		return next, err
	}
	if sameHead(l.head, before) && l.head.Meta.Equals(before.Meta) {
		return func(ctx context.Context) error { return l.retries.failure(ctx, failure) }, nil
	}
	return func(ctx context.Context) error { return l.retries.conflict(ctx, time.Since(began)) }, nil
}

// obstacle returns what has to come before a request on the head, if anything.
func (l *landing) obstacle(ctx context.Context) (step, error) {
	if l.retries.paused(l.head) {
		return l.sitOut, nil
	}
	holds, err := l.tx.holdsOn(ctx, l.head)
	if holds || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return l.catchUp, nil
}

func (l *landing) sitOut(ctx context.Context) error {
	if err := l.table.sitOut(ctx, l.head, l.retries); err != nil {
		return err
	}
	return l.look(ctx, nil)
}

// catchUp repairs work that does not hold on the head, or returns errReplan.
func (l *landing) catchUp(ctx context.Context) error {
	discardAllBut(l.sent, "") // If the head stands then the schema moved, which fails the pins too.
	l.sent = nil
	if err := l.giveWayOrAsk(ctx); err != nil {
		return err
	}

	began := time.Now()
	err := l.tx.repairOn(ctx, l.head, l.retries.behind >= outpacedBy)
	if err != nil {
		l.table.logger.DebugContext(ctx, "planning again after a conflict", "table", l.table.Name(), "because", err)
		return errReplan
	}
	l.retries.worked(began)
	l.head = l.tx.base()
	l.over, err = l.tx.idle(ctx)
	if l.over {
		l.tx.View.FS.Discard()
	}
	return err
}

// giveWayOrAsk paces the rounds of work. Short work waits a little, so that rivals of
// its own kind fall out of step. Long work has its best chance just after a commit.
func (l *landing) giveWayOrAsk(ctx context.Context) error {
	r := l.retries
	if err := r.count(); err != nil {
		return err
	}
	var err error
	switch starving := r.lost(l.head.Meta.LastSequenceNumber() - l.tx.View.Meta.LastSequenceNumber()); {
	case starving && l.tx.repairable(l.head):
		err = l.table.askForPause(ctx, l.head, r.latest, r)
	case starving:
		err = l.table.askForPause(ctx, l.head, max(r.first, r.latest), r)
	case r.long():
		return nil
	default:
		err = backOff(ctx, r.latest)
	}
	if err != nil {
		return err
	}
	return l.look(ctx, nil)
}

func (l *landing) send(ctx context.Context, req *request) error {
	l.sent = append(l.sent, req)
	_, err := l.table.send(ctx, l.head, req.requirements, req.updates)
	switch {
	case err == nil:
		l.over = true
		l.queue.sequence.Store(req.sequence)
		discardAllBut(l.sent, req.list)
	case errors.Is(err, errWouldAlter):
		req.fs.Discard()
		l.sent = l.sent[:len(l.sent)-1]
	}
	return err
}

// look loads the head, and finds out whether a request has landed. failure is how the
// last one ended, if that is the reason to look.
func (l *landing) look(ctx context.Context, failure error) error {
	now, err := l.table.settle(ctx)
	if err != nil {
		return errors.Join(failure, err)
	}
	if now.Meta.TableUUID() != l.head.Meta.TableUUID() {
		l.sent = nil
		return errors.New("it was dropped and created again during the write")
	}
	landed, known := l.findIn(now)
	if !known {
		return errors.Join(failure, errors.New("the table's history does not show its outcome"))
	}
	l.head, l.over = now, landed
	return nil
}

// findIn tells whether a request has landed, and whether that can be known. It
// discards those that no longer can.
func (l *landing) findIn(now *scan.View) (landed, known bool) {
	if len(l.sent) == 0 {
		return false, true
	}
	landed, known = findCommit(now.Meta, l.id, l.sent[0].sequence)
	switch own := now.Meta.SnapshotByID(l.id); {
	case own != nil:
		discardAllBut(l.sent, own.ManifestList)
	case !landed && known && !sameHead(now, l.head): // Everything sent was pinned to the old head.
		discardAllBut(l.sent, "")
		l.sent = nil
	}
	return landed, known
}

func (l *landing) giveUp(err error) error {
	if len(l.sent) > 0 {
		return fmt.Errorf("%w: %w", ErrOutcomeUnknown, err)
	}
	return err
}

// settle reloads the table after a failed commit, even if ctx has ended.
func (t *Table) settle(ctx context.Context) (view *scan.View, err error) {
	loadCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), settleTimeout)
	defer cancel()
	for attempt := range maxFailures {
		var loaded *table.Table
		if loaded, err = t.catalog.LoadTable(loadCtx, t.ident); err == nil {
			return t.viewOf(context.WithoutCancel(ctx), loaded) // Object stores keep the context.
		}
		_ = sleep(loadCtx, 20*time.Millisecond<<attempt)
	}
	return nil, err
}

func discardAllBut(requests []*request, list string) {
	for _, req := range requests {
		if req.list != list {
			req.fs.Discard()
		}
	}
}
