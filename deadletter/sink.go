package deadletter

import (
	"context"
	"errors"
	"iter"
	"time"
)

// A Sink is where letters are kept. It comes from [Table] or [JSONLines], may be
// shared by several stages and processes, and is safe for concurrent use.
type Sink struct{ storage storage }

type storage interface {
	// each calls f for the latest revision of every letter, up to its first error.
	each(ctx context.Context, f func(*entry) error) error

	// walk is each for a replay. It begins with the files of the oldest letters, and
	// leaves out those that mark has no more use for.
	walk(ctx context.Context, mark *bookmark, f func(*entry) error) error

	// briefs is each for letters that need have no more than the [briefColumns]. It may
	// give earlier revisions too.
	briefs(ctx context.Context, f func(*entry) error) error

	// deliver stores the letters of p that are new, or of a higher revision. It can be
	// repeated, and raced, with the same result.
	deliver(ctx context.Context, p parcel) error
}

// errStopped ends a walk over letters early.
var errStopped = errors.New("the caller stopped")

// eachOf calls f for each letter of a stage, until it returns errStopped or fails.
func (s *Sink) eachOf(ctx context.Context, stage string, f func(*entry) error) error {
	err := s.storage.each(ctx, func(e *entry) error {
		if e.Stage != stage {
			return nil
		}
		return f(e)
	})
	if errors.Is(err, errStopped) {
		return nil
	}
	return err
}

// Letters yields every letter, the replayed ones too. It ends after an error.
func (s *Sink) Letters(ctx context.Context) iter.Seq2[Letter, error] {
	return func(yield func(Letter, error) bool) {
		err := s.storage.each(ctx, func(e *entry) error {
			if !yield(e.Letter, nil) {
				return errStopped
			}
			return nil
		})
		if err != nil && !errors.Is(err, errStopped) {
			yield(Letter{}, wrap(err))
		}
	}
}

// Reopen makes the replayed letters that selected accepts wait again, and returns
// how many there were. It is for rows that have been taken away by other means than a
// rollback of their checkpoint, which a replay notices by itself.
func (s *Sink) Reopen(ctx context.Context, selected func(Letter) bool) (int64, error) {
	var count int64
	p := newPost(s, "")
	err := s.storage.each(ctx, func(e *entry) error {
		if e.ReplayedAt == nil || selected != nil && !selected(e.Letter) {
			return nil
		}
		count++
		e.revise(waiting, time.Time{}, event{What: reopens})
		return p.add(ctx, e)
	})
	if err == nil {
		err = p.Flush(ctx)
	}
	if err != nil {
		return 0, wrap(err)
	}
	return count, nil
}
