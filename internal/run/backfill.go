package run

import (
	"context"
	"errors"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/run/part"
	"github.com/medallion/medallion/internal/run/state"
	"github.com/medallion/medallion/internal/table/filter"
)

// A Backfill says which rows a job processes again.
type Backfill struct {
	Where    filter.Expr
	AnyOrder bool
	Restart  bool
	DryRun   bool
}

// Backfill processes earlier rows of the source again, in one commit, with steps that
// start from nothing. The source's position stays, unless it restarts too. If the rows are
// all of them, the state that the steps end with takes the place of the checkpoint's.
func (j Job) Backfill(ctx context.Context, b Backfill) (medallion.Stats, error) {
	if b.DryRun && j.Target.Joined() {
		return medallion.Stats{}, errors.New("DryRun cannot be part of a transaction, which would commit it")
	}
	j.Rows, j.Interval = 0, 0
	return j.repeat(ctx, func(p *pass) work {
		p.dryRun = b.DryRun
		return backfill{p, b}
	})
}

type backfill struct {
	*pass
	Backfill Backfill
}

func (w backfill) restore(ctx context.Context, a *attempt) error {
	b := w.Backfill
	a.Backfill = &part.Backfill{Where: b.Where, Whole: b.Where.IsZero(), AnyOrder: b.AnyOrder, Restart: b.Restart}
	if err := w.restoreSource(ctx, a); err != nil {
		return err
	}
	if !a.Backfill.Served && w.Checkpoint.Name != "" {
		return errors.New("a backfill reads a raw table again, and the Source is no source.Table or source.Changes")
	}
	if err := a.settle(ctx, w.stepParticipants()); err != nil {
		return err
	}
	for _, p := range w.stepParticipants() {
		if err := a.roster.Restart(ctx, p, w.placeOf(a, p)); err != nil {
			return err
		}
	}
	return a.restore(ctx, w.rejecterParticipants())
}

func (w backfill) restoreSource(ctx context.Context, a *attempt) error {
	if !w.Backfill.Restart {
		return a.consult(ctx, w.sourceParticipants())
	}
	for _, p := range w.sourceParticipants() {
		if err := a.roster.Restart(ctx, p, a.home(p)); err != nil {
			return err
		}
	}
	return nil
}

// placeOf returns where the state of a step goes.
func (backfill) placeOf(a *attempt, step medallion.Participant) state.Place {
	if a.Backfill.Whole {
		return a.home(step)
	}
	return a.scratch
}

func (w backfill) do(ctx context.Context, a *attempt) error {
	if w.Backfill.Restart {
		return w.restart(ctx, a)
	}
	err := w.flow(ctx, a, 0, w.Source.Read)
	if err == nil && w.stats.Read == 0 {
		return errNoCommit
	}
	return err
}

func (w backfill) approve(*attempt) error {
	if w.Backfill.DryRun {
		return errNoCommit
	}
	return nil
}
