package run

import (
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/run/state"
	"github.com/medallion/medallion/internal/table/commit"
)

// supervise lets the write be repaired for as long as the checkpoint stands.
func (p *pass) supervise(ctx context.Context, a *attempt) {
	a.tx.Supervise("", func(w *commit.Write) error { return p.repairWrite(ctx, a, w, nil) })
}

// repairWrite calls the write's repair, and corrects the counts if they were the write's.
func (p *pass) repairWrite(ctx context.Context, a *attempt, w *commit.Write, more array.RecordReader) error {
	a.tx.OnNeed(func(need commit.Need, what string) error {
		if need == commit.Complete && a.Backfilling() { // Whatever a step has seen is in this commit.
			return nil
		}
		return p.meet(a, need, what)
	})
	defer a.tx.OnNeed(nil)
	stats, err := w.Repair(ctx, more)
	if err == nil && reflect.DeepEqual(p.written, w.Stats) {
		p.stats.Add(since(w.Stats, stats))
		p.written, w.Stats = stats, stats
	}
	return err
}

// supervise lets a backfill catch up with its rivals. Those may have written rows that
// were made of raw rows which it has not read, so it takes these through its steps too.
// Its result is then that of a backfill that began after them.
func (w backfill) supervise(ctx context.Context, a *attempt) {
	others := commit.Checkpoints(a.tx.View)
	a.tx.Supervise(w.Checkpoint.Name, func(write *commit.Write) error {
		if w.queues() && state.Stamped(others, commit.Checkpoints(a.tx.View)) {
			return errors.New("the dead letters have changed")
		}
		if err := w.rebase(a); err != nil {
			return err
		}
		return a.Work(func() error { return w.catchUp(ctx, a, write) })
	})
}

func (w backfill) queues() bool { return len(w.rejecterParticipants()) > 0 }

// rebase puts the state that the backfill has staged on top of the head's checkpoint.
func (w backfill) rebase(a *attempt) error {
	if a.inStore != nil {
		return errors.New("the checkpoint is in a store")
	}
	if a.inTable == nil {
		return nil
	}
	var own []string
	fixed := w.rejecterParticipants() // No rival may have moved these.
	if a.Backfill.Reached == 0 {
		fixed = append(fixed, w.sourceParticipants()...)
	}
	for _, p := range w.stepParticipants() {
		if !a.Backfill.Whole {
			break
		}
		own = append(own, p.Name())
		if publishes(p) { // Its state may hold something to deliver.
			fixed = append(fixed, p)
		}
	}
	moved, err := a.inTable.Rebase(own)
	if err == nil && slices.ContainsFunc(fixed, func(p medallion.Participant) bool { return moved[p.Name()] }) {
		return errors.New("the checkpoint has moved in a way that a backfill cannot follow")
	}
	return err
}

func publishes(p medallion.Participant) bool {
	_, ok := p.(medallion.Publisher)
	return ok
}

// catchUp repairs the write, with the raw rows that have come since the last read.
func (w backfill) catchUp(ctx context.Context, a *attempt, write *commit.Write) error {
	if a.Backfill.Reached == 0 {
		return w.repairWrite(ctx, a, write, nil)
	}
	if err := a.consult(ctx, w.sourceParticipants()); err != nil {
		return err
	}
	ctx = medallion.WithRejecter(ctx, w.lateRejecter(a))
	source, err := w.Source.Read(ctx)
	if err != nil {
		return err
	}
	defer source.Release()
	for source.Next() {
		if source.RecordBatch().NumRows() > 0 {
			rest := fromCurrent(ctx, source)
			defer rest.Release()
			return w.flowMore(ctx, a, write, rest)
		}
	}
	if err := source.Err(); err != nil {
		return err
	}
	return w.repairWrite(ctx, a, write, nil)
}

// lateRejecter takes the bad records of a catch-up. A queue has sealed its letters by then.
func (w backfill) lateRejecter(a *attempt) medallion.Rejecter {
	if !w.queues() {
		return w.rejecter(a)
	}
	return rejecterFunc(func(context.Context, medallion.Rejected) error {
		err := errors.New("a new record is rejected")
		a.BeforeCommit(func() error { return err })
		return err
	})
}

// fromCurrent returns a reader of a reader's current batch and those that follow.
func fromCurrent(ctx context.Context, r array.RecordReader) array.RecordReader {
	return batch.Reader(r.Schema(), func(yield func(arrow.RecordBatch, error) bool) {
		if yield(r.RecordBatch(), nil) {
			batch.All(ctx, r)(yield)
		}
	})
}

// flowMore takes further rows through the steps, which go on from the state that they
// have saved, and into the write.
func (w backfill) flowMore(ctx context.Context, a *attempt, write *commit.Write, source array.RecordReader) error {
	switch {
	case write.Rows != array.RecordReader(w.rows):
		return errors.New("there are new raw rows, and the Write does not pass its rows on as they are")
	case slices.ContainsFunc(w.stepParticipants(), publishes):
		return errors.New("there are new raw rows, and a step has sealed what it publishes")
	}
	steps, err := a.roster.Resume(ctx, w.stepParticipants())
	if err != nil {
		return err
	}
	earlier := w.reported()
	rows := w.newStream(ctx, a, source, newChain(w.Steps, 0, nil))
	defer rows.close()
	if !rows.start() {
		return errors.Join(errors.New("the new raw rows did not pass the steps"), rows.Err())
	}
	if err := w.repairWrite(ctx, a, write, rows); err != nil {
		return err
	}
	if !rows.finished {
		return errors.New("the repair has not read all rows")
	}
	w.stats.Add(since(earlier, w.reported()))
	w.stats.Read += rows.read
	return steps.Save(ctx)
}
