package run

import (
	"context"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/run/part"
	"github.com/medallion/medallion/internal/run/state"
	"github.com/medallion/medallion/internal/table/commit"
)

// An attempt is one try at a commit, as the runner sees it.
type attempt struct {
	*part.Attempt
	checkpoint Checkpoint
	tx         *commit.Tx // nil without a target
	roster     state.Roster

	// The places for state. The first two may be nil.
	inTable *state.InTable
	inStore *state.InStore
	scratch *state.Scratch

	// finish does what follows the commit.
	finish func() error

	workErr error
}

// run stages the work and the state that goes with it.
func (a *attempt) run(ctx context.Context, r *part.Run, w work) error {
	ctx, a.Attempt = r.Attempt(ctx)
	a.roster.Checkpoint = a.checkpoint.Name
	a.finish = func() error { return a.publish(ctx) }
	if err := a.open(ctx); err != nil {
		return err
	}
	var history *state.History
	if a.inTable != nil && a.inStore == nil {
		history = a.inTable.History()
		a.History = history
	}

	if err := w.restore(ctx, a); err != nil {
		return err
	}
	a.workErr = a.Work(func() error { return w.do(ctx, a) })
	if a.workErr != nil {
		return a.workErr
	}
	if err := a.roster.Save(ctx); err != nil {
		return err
	}
	if history != nil {
		history.Stage()
	}
	w.supervise(ctx, a)
	return w.approve(a)
}

func (a *attempt) open(ctx context.Context) (err error) {
	c := a.checkpoint
	if c.Name != "" && a.tx != nil {
		a.tx.SetSummary(commit.StageKey, c.Name)
		if a.inTable, err = state.OpenInTable(a.tx, c.Name); err != nil {
			return err
		}
	}
	if c.Store != nil {
		a.inStore, err = state.OpenInStore(ctx, c.Store, c.Name)
	}
	return err
}

// home returns the place in which the checkpoint keeps a participant's state.
func (a *attempt) home(p medallion.Participant) state.Place {
	switch {
	case a.checkpoint.inStore(p):
		return a.inStore
	case a.inTable != nil:
		return a.inTable
	}
	return a.scratch
}

// restore gives participants their committed state, and saves them with the commit.
func (a *attempt) restore(ctx context.Context, participants []medallion.Participant) error {
	for _, p := range participants {
		if err := a.roster.Restore(ctx, p, a.home(p)); err != nil {
			return err
		}
	}
	return nil
}

// consult gives participants their committed state, which then stays as it is.
func (a *attempt) consult(ctx context.Context, participants []medallion.Participant) error {
	onlookers := state.Roster{Checkpoint: a.checkpoint.Name}
	for _, p := range participants {
		if err := onlookers.Restore(ctx, p, a.home(p)); err != nil {
			return err
		}
	}
	return nil
}

// settle lets the publishers among participants finish what their committed state
// leaves to do, before that state is set aside.
func (a *attempt) settle(ctx context.Context, participants []medallion.Participant) error {
	publishers := state.Roster{Checkpoint: a.checkpoint.Name}
	for _, p := range participants {
		if !publishes(p) || a.checkpoint.Name == "" {
			continue
		}
		if err := publishers.Restore(ctx, p, a.home(p)); err != nil {
			return err
		}
	}
	return publishers.Publish(ctx)
}

func (a *attempt) publish(ctx context.Context) error {
	if a.inStore != nil {
		if err := a.inStore.Commit(ctx); err != nil {
			return err
		}
	}
	return a.roster.Publish(ctx)
}
