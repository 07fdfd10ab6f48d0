// Package run is the one runner. A stage, a backfill, a replay and a checkpoint are
// the same loop with different inputs:
//
//  1. Claim the parts, so that no other run has them.
//  2. Pin the target, and restore each participant from where its state is kept.
//  3. Do the work. For a [Job] that is to read, apply the steps, and write.
//  4. Save the participants, and commit their state with the rows. After a conflict,
//     repair the write or, where that cannot be done, go back to 2.
//  5. Publish. If there is more to read, go back to 2.
package run

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/run/part"
	"github.com/medallion/medallion/internal/run/state"
	"github.com/medallion/medallion/internal/table/commit"
)

// ErrUnfinished is checkpoint.ErrUnfinished.
var ErrUnfinished = errors.New("the rows are committed, but the run did not finish")

// unfinished is an error that matches ErrUnfinished and says so in its own words.
type unfinished struct{ error }

func (u unfinished) Unwrap() []error { return []error{ErrUnfinished, u.error} }

// A Checkpoint says where the state of a run is kept.
type Checkpoint struct {
	// Name is empty if the state is kept nowhere.
	Name string

	// Store is nil if all of it is in the target.
	Store state.Store
}

// Check reports whether the checkpoint can hold the state of some participants.
func (c Checkpoint) Check(participants []medallion.Participant) error {
	seen := map[string]bool{}
	for i, p := range participants {
		switch {
		case p == nil:
			return fmt.Errorf("checkpoint: Participants[%d] is nil", i)
		case seen[p.Name()] && c.Name != "":
			return fmt.Errorf("checkpoint: two Participants are named %q; give one another name", p.Name())
		}
		seen[p.Name()] = true
	}
	if c.Store != nil && !slices.ContainsFunc(participants, c.inStore) {
		return errors.New("checkpoint: Store keeps none of the Participants")
	}
	return nil
}

func (c Checkpoint) inStore(p medallion.Participant) bool {
	return c.Store != nil && c.Store.Keeps(p.Name())
}

// Run commits what fn stages together with the state of participants. If the store
// keeps them all then target may be nil, and so is tx.
func (c Checkpoint) Run(
	ctx context.Context, target *commit.Table, participants []medallion.Participant, fn func(tx *commit.Tx) error,
) error {
	inTable := func(p medallion.Participant) bool { return !c.inStore(p) }
	if target == nil && (c.Store == nil || slices.ContainsFunc(participants, inTable)) {
		return c.wrap(nil, errors.New("a target table is required unless a Store keeps every participant"))
	}
	r, err := part.Begin(ctx, participants...)
	if err != nil {
		return c.wrap(target, err)
	}
	defer r.End()
	return c.commit(ctx, r, target, plain{participants, fn})
}

// A work is what a run does in one commit. Each attempt calls its methods in turn.
type work interface {
	// restore puts the participants on the attempt's roster.
	restore(ctx context.Context, a *attempt) error

	// do stages the rows. Its errors reach the caller as they are.
	do(ctx context.Context, a *attempt) error

	// supervise says how the work is repaired if it loses a race.
	supervise(ctx context.Context, a *attempt)

	// approve has the last word, once the participants have been saved.
	approve(a *attempt) error
}

// plain is the work of a caller's own function.
type plain struct {
	participants []medallion.Participant
	fn           func(tx *commit.Tx) error
}

func (p plain) restore(ctx context.Context, a *attempt) error { return a.restore(ctx, p.participants) }
func (p plain) do(_ context.Context, a *attempt) error        { return p.fn(a.tx) }
func (plain) supervise(context.Context, *attempt)             {}
func (plain) approve(*attempt) error                          { return nil }

// commit makes one commit of a run, and publishes it.
func (c Checkpoint) commit(ctx context.Context, r *part.Run, target *commit.Table, w work) error {
	var scratch state.Scratch
	defer scratch.Close()
	var last *attempt
	try := func(tx *commit.Tx) error {
		last = &attempt{checkpoint: c, tx: tx, scratch: &scratch}
		return last.run(ctx, r, w)
	}

	var err error
	switch {
	case target == nil:
		err = try(nil)
	case target.Joined() && c.Name != "":
		err = errors.New("a checkpoint makes its own commit, and cannot run within a transaction")
	default:
		err = target.Transact(ctx, try)
	}
	if err != nil && last != nil && last.workErr != nil && errors.Is(err, last.workErr) {
		return err
	}
	if err != nil {
		return c.wrap(target, err)
	}
	r.Commits++
	if err := last.finish(); err != nil {
		return c.wrap(target, unfinished{err})
	}
	return nil
}

func (c Checkpoint) wrap(target *commit.Table, err error) error {
	switch {
	case c.Name == "":
		return err
	case target == nil:
		return fmt.Errorf("checkpoint: %w", err)
	}
	return target.Wrap("checkpoint", err)
}
