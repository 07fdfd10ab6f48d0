package state

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/medallion/medallion"
)

// A Place holds the states of one checkpoint's participants, for one attempt.
type Place interface {
	// Get returns a participant's state, which is the zero State if it has none, and
	// the place for its files.
	Get(ctx context.Context, participant string) (medallion.State, medallion.StateFiles, error)

	// Put stages a participant's new state.
	Put(ctx context.Context, participant string, s medallion.State) error
}

// A Roster is the participants of one attempt. It restores, saves and publishes them,
// in the order in which they joined.
type Roster struct {
	// Checkpoint is the name for errors, if there is one.
	Checkpoint string

	members []*member
}

type member struct {
	medallion.Participant
	place Place
	held  medallion.State // what the place holds
	saved medallion.State
	moved bool
}

// Restore gives p its state in a place, to which Save will return it.
func (r *Roster) Restore(ctx context.Context, p medallion.Participant, place Place) error {
	return r.join(ctx, p, place, Clone)
}

// Restart is [Roster.Restore] for a participant that is to start from nothing.
func (r *Roster) Restart(ctx context.Context, p medallion.Participant, place Place) error {
	return r.join(ctx, p, place, func(medallion.State) medallion.State { return medallion.State{} })
}

func (r *Roster) join(
	ctx context.Context, p medallion.Participant, place Place, start func(held medallion.State) medallion.State,
) error {
	held, files, err := place.Get(ctx, p.Name())
	if err == nil {
		err = p.Restore(ctx, start(held), files)
	}
	if err != nil {
		return r.wrap("restoring", p, err)
	}
	r.Dismiss(p)
	r.members = append(r.members, &member{Participant: p, place: place, held: held})
	return nil
}

// Dismiss takes p off the roster, so that its place keeps the state that it had.
func (r *Roster) Dismiss(p medallion.Participant) {
	r.members = slices.DeleteFunc(r.members, func(m *member) bool { return m.Name() == p.Name() })
}

// Save stages each state that has changed.
func (r *Roster) Save(ctx context.Context) error {
	for _, m := range r.members {
		s, err := m.Save(ctx)
		m.saved = Clone(s)
		m.moved = err == nil && !Equal(s, m.held)
		if m.moved {
			err = m.place.Put(ctx, m.Name(), Clone(s))
		}
		if err != nil {
			return r.wrap("saving", m, err)
		}
	}
	return nil
}

// Resume lets some participants go on from the state that they have saved. It returns
// the roster that saves them again.
func (r *Roster) Resume(ctx context.Context, participants []medallion.Participant) (*Roster, error) {
	resumed := &Roster{Checkpoint: r.Checkpoint}
	for _, m := range r.members {
		if !slices.ContainsFunc(participants, func(p medallion.Participant) bool { return p.Name() == m.Name() }) {
			continue
		}
		_, files, err := m.place.Get(ctx, m.Name())
		if err == nil {
			err = m.Restore(ctx, Clone(m.saved), files)
		}
		if err != nil {
			return nil, r.wrap("restoring", m, err)
		}
		m.held = m.saved
		resumed.members = append(resumed.members, m)
	}
	if len(resumed.members) != len(participants) {
		return nil, errors.New("two participants have one name")
	}
	return resumed, nil
}

// Moved reports whether Save found that the state of p had changed.
func (r *Roster) Moved(p medallion.Participant) bool {
	return slices.ContainsFunc(r.members, func(m *member) bool { return m.moved && m.Name() == p.Name() })
}

// Publish tells the participants that are publishers that their state has landed.
func (r *Roster) Publish(ctx context.Context) error {
	for _, m := range r.members {
		publisher, ok := m.Participant.(medallion.Publisher)
		if !ok {
			continue
		}
		if err := publisher.Publish(ctx); err != nil {
			return fmt.Errorf("the rows are committed, but %q must finish in the next run: %w", m.Name(), err)
		}
	}
	return nil
}

func (r *Roster) wrap(doing string, p medallion.Participant, err error) error {
	return Named(r.Checkpoint, fmt.Errorf("%s %q: %w", doing, p.Name(), err))
}

// Named names a checkpoint in an error. Either may be absent.
func Named(checkpoint string, err error) error {
	if err == nil || checkpoint == "" {
		return err
	}
	return fmt.Errorf("checkpoint %q: %w", checkpoint, err)
}

// Clone returns a state that shares no memory with s.
func Clone(s medallion.State) medallion.State {
	return medallion.State{Value: slices.Clone(s.Value), Files: slices.Clone(s.Files)}
}

// Equal reports whether two states are the same.
func Equal(a, b medallion.State) bool {
	return bytes.Equal(a.Value, b.Value) && slices.Equal(a.Files, b.Files)
}
