package deadletter

import (
	"context"
	"slices"
	"strconv"

	"github.com/google/uuid"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/rows/origin"
)

func (q *Queue) loadRegister(ctx context.Context) error {
	if q.register != nil {
		return nil
	}
	r := newRegister(q.seat.Attempt())
	if err := q.cfg.Sink.storage.briefs(ctx, r.load); err != nil {
		r.close()
		return err
	}
	q.register = r
	return nil
}

func (q *Queue) dropRegister() {
	if q.register != nil {
		q.register.close()
		q.register = nil
	}
}

// take makes a letter of a record, unless that has one.
func (q *Queue) take(ctx context.Context, r medallion.Rejected) error {
	if err := q.loadRegister(ctx); err != nil {
		return err
	}
	q.tally.rejected++
	e := newEntry(q.cfg.Stage, r, timeOf(q.cfg.Clock))
	link, traced := origin.Trace(ctx, r.Origin, r.Payload)
	defer link.Release()
	if traced {
		if err := e.follow(ctx, link); err != nil {
			return err
		}
	}

	k, isKnown, err := q.identify(e, r, link)
	switch {
	case err != nil:
		return err
	case isKnown:
		return q.takeAgain(ctx, e, k, link.Passed)
	case q.review != nil && q.review.adopt(e, link.Passed):
		return nil
	}

	q.tally.add(e.Letter)
	if err := q.cfg.Limit.checkCount(q.tally); err != nil && q.cfg.Limit.Warn == nil {
		return err
	}
	e.History = newHistory(q.seat.Attempt(), link.Passed)
	if err := q.post.add(ctx, e); err != nil {
		return err
	}
	return q.register.add(e.ID)
}

// identify gives e its id, and returns the letter that its record already has, if any.
func (q *Queue) identify(e *entry, r medallion.Rejected, link origin.Link) (k known, isKnown bool, err error) {
	place, oldPlace := q.placesOf(r, link)
	if e.ID, err = q.idAt(place, r, link); err != nil {
		return k, false, err
	}
	if k, isKnown, err = q.register.find(e.ID); err != nil || isKnown {
		return k, isKnown, err
	}
	if oldID := idOf(q.cfg.Stage, r, oldPlace); oldID != e.ID {
		k, _, err = q.register.find(oldID)
	}
	return k, k.old, err
}

// placesOf returns what tells a record from others with the same payload, today and in
// release 1. That is its origin, and today also that of the source's record. Failing
// those it is the record's number, which a rollback takes back along with the source.
func (q *Queue) placesOf(r medallion.Rejected, link origin.Link) (place, oldPlace string) {
	switch {
	case r.Origin != "":
		oldPlace = "@" + r.Origin
	case !q.post.Attached():
		oldPlace = uuid.NewString()
	default:
		q.post.state.Unplaced++
		oldPlace = "#" + strconv.FormatInt(q.post.state.Unplaced, 10)
	}
	switch from := link.Origin(); {
	case from == "" || from == r.Origin:
		return oldPlace, oldPlace
	case r.Origin == "":
		return "@" + from, oldPlace
	default:
		return oldPlace + "@" + from, oldPlace
	}
}

// idAt returns the id of a record. Rows that are known to be distinct get distinct ids
// even if their places are equal: those of one attempt, and those that a source gives
// only once under an origin that may be a mere column of that name.
func (q *Queue) idAt(place string, r medallion.Rejected, link origin.Link) (string, error) {
	first := idOf(q.cfg.Stage, r, place)
	if !link.IsRow {
		return first, nil
	}
	isDoubtful := r.Origin != "" && !origin.IsPlace(r.Origin) && !origin.IsPlace(link.Origin())
	isNew := isDoubtful && q.seat.Attempt().Advancing()
	for {
		n, err := q.register.count(first)
		id := first
		if n > 1 {
			id = idOf(q.cfg.Stage, r, place+"*"+strconv.FormatInt(n, 10))
		}
		if err != nil || !isNew {
			return id, err
		}
		if k, _, err := q.register.find(id); err != nil || !k.own {
			return id, err
		}
	}
}

// takeAgain handles a record that has a letter. e is the one that it would be given, and
// passed the participants that have just let it through.
func (q *Queue) takeAgain(ctx context.Context, e *entry, k known, passed []string) error {
	a := q.seat.Attempt()
	if q.review != nil {
		q.review.again[k.id] = recurrence{passed: passed}
	}
	isBack := k.status == withdrawn || k.foreign
	passedMore := q.review == nil && !k.old && !slices.Equal(union(passed, k.passed), k.passed)
	isSettled := k.status == settled && !k.foreign
	if k.revised || isSettled || !isBack && !passedMore {
		return nil
	}
	if q.review != nil {
		q.review.again[k.id] = recurrence{revised: true}
	}
	if err := q.register.revise(k, e.ID); err != nil {
		return err
	}

	e.ID, e.RejectedAt = k.id, k.brief.RejectedAt
	e.Attempts, e.Revision = k.brief.Attempts, k.brief.Revision
	e.History, e.ReplayedAt = k.brief.History, k.brief.ReplayedAt
	switch {
	case !isBack:
		e.revise(waiting, e.RejectedAt, eventOf(passes, a, passed...))
	case a.Backfilling() && !a.Backfill.Whole: // The state that it has passed is not kept.
		e.revive(eventOf(rejects, a, k.passed...))
	default:
		e.revive(eventOf(rejects, a, passed...))
	}
	return q.post.add(ctx, e)
}
