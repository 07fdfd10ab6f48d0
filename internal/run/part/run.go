// Package part is the side of a run that its sources, steps and queues see. It links
// Arrow alone, so that every pattern package can use it.
//
// A [Run] owns its parts from [Begin] to [Run.End], and makes one [Attempt] for each
// try at a commit. A part keeps a [Seat], through which it learns which run owns
// it, and refuses calls that would lose its state.
package part

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"

	"github.com/medallion/medallion"
)

// ErrMisused is in every error about a part that is called where its state would
// be lost. No record is at fault for it.
var ErrMisused = errors.New("its state would be lost")

// A Run is one call of a stage, a backfill, a replay or a checkpoint.
type Run struct {
	// Watched is whether the run's context reaches every call that it makes. The
	// function of a checkpoint gets no context, so its calls look like anyone's.
	Watched bool

	// Commits counts the attempts that have succeeded.
	Commits int

	outer   *Attempt // the attempt from within which the run was started
	claimed []any
	atEnd   []func()
	ended   chan struct{}
}

// owners holds the run that has claimed each part.
var owners = struct {
	sync.Mutex
	of map[any]*Run
}{of: map[any]*Run{}}

// Begin starts a run, once no other has any of its parts. It takes them all at
// once, so two runs never wait for each other.
func Begin[P any](ctx context.Context, parts ...P) (*Run, error) {
	r := &Run{outer: From(ctx), ended: make(chan struct{})}
	for _, p := range parts {
		if hasIdentity(p) {
			r.claimed = append(r.claimed, p)
		}
	}
	for {
		owner, contested := r.claim()
		if owner == nil {
			return r, nil
		}
		if r.within(owner) {
			return nil, fmt.Errorf("a %T belongs to the run that started this one, so %w; make one for each",
				contested, ErrMisused)
		}
		select {
		case <-owner.ended:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// hasIdentity reports whether two runs that hold equal values share what they hold.
func hasIdentity(p any) bool {
	v := reflect.ValueOf(p)
	return v.IsValid() && v.Comparable() && reflect.Indirect(v).IsValid() && reflect.Indirect(v).Type().Size() > 0
}

// claim takes all of the run's parts, or returns one that is taken and its owner.
func (r *Run) claim() (owner *Run, contested any) {
	owners.Lock()
	defer owners.Unlock()
	for _, p := range r.claimed {
		if owner := owners.of[p]; owner != nil {
			return owner, p
		}
	}
	for _, p := range r.claimed {
		owners.of[p] = r
	}
	return nil, nil
}

// OnEnd makes [Run.End] call free, for a part that keeps something from one commit of
// the run to the next.
func (r *Run) OnEnd(free func()) {
	owners.Lock()
	defer owners.Unlock()
	r.atEnd = append(r.atEnd, free)
}

// End gives up the run's parts.
func (r *Run) End() {
	owners.Lock()
	atEnd := r.atEnd
	owners.Unlock()
	for _, free := range atEnd {
		free()
	}

	owners.Lock()
	defer owners.Unlock()
	for _, p := range r.claimed {
		delete(owners.of, p)
	}
	close(r.ended)
}

func (r *Run) over() bool {
	select {
	case <-r.ended:
		return true
	default:
		return false
	}
}

// within reports whether r is other, or was started from within it.
func (r *Run) within(other *Run) bool {
	return r == other || r.outer != nil && r.outer.Run.within(other)
}

// Unwrap returns a part and all that it wraps, to any depth, the outer ones first.
func Unwrap(p any) []any {
	parts := []any{p}
	if wrapper, ok := p.(medallion.Wrapper); ok {
		for _, inner := range wrapper.Unwrap() {
			within := Unwrap(inner)
			if standsFor(p, inner) {
				within = within[1:]
			}
			parts = append(parts, within...)
		}
	}
	return parts
}

// standsFor reports whether a wrapper is itself the participant that it wraps, as by
// embedding it.
func standsFor(wrapper, inner any) bool {
	outside, isParticipant := wrapper.(medallion.Participant)
	inside, wrapsOne := inner.(medallion.Participant)
	return isParticipant && wrapsOne && outside.Name() == inside.Name()
}

// Find returns those that are a T among some parts and all that they wrap.
func Find[T, P any](parts ...P) []T {
	var found []T
	for _, outer := range parts {
		for _, p := range Unwrap(outer) {
			if t, ok := p.(T); ok {
				found = append(found, t)
			}
		}
	}
	return found
}
