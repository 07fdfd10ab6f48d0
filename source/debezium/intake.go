package debezium

import (
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/medallion/medallion/internal/rows/parallel"
)

// An intake puts the events of one commit in order while later ones are decoded.
type intake struct {
	chains
	runs    [][]event // in the order of arrival
	ordered int       // how many of them have been

	// ordering has the intake to itself, until it has been waited for.
	ordering errgroup.Group

	sieves map[int32]*sieve
	copies []*event
	needy  []*event // those that need the row before them
	cuts   []*event // those that may be a [cut]
}

func newIntake() *intake {
	return &intake{chains: newChains(&store{}), sieves: map[int32]*sieve{}}
}

// order begins to sift and link the runs that have come since its last call. That takes the
// core which is idle between two batches.
func (m *mirror) order() {
	in, marks, replaying := m.intake, m.state.Marks, m.seat.Attempt().Replaying()
	in.ordering.Go(func() (err error) {
		defer parallel.Recover(&err)
		for _, run := range in.runs[in.ordered:] {
			if !replaying {
				in.sift(run, marks)
			}
			in.linkRun(run)
		}
		in.ordered = len(in.runs)
		return nil
	})
}

func (in *intake) sift(run []event, marks map[int32]mark) {
	var own *sieve
	for e := range eventsOf(run) {
		if e.sifted {
			continue
		}
		if own == nil || own.partition != e.partition {
			own = in.sieveOf(e.partition, marks)
		}
		if copies := own.sift(e); copies != nil {
			in.copies = append(in.copies, copies...)
		}
	}
}

func (in *intake) sieveOf(partition int32, marks map[int32]mark) *sieve {
	if in.sieves[partition] == nil {
		in.sieves[partition] = &sieve{partition: partition, newest: marks[partition]}
	}
	return in.sieves[partition]
}

func (in *intake) linkRun(run []event) {
	in.warm(run)
	for e := range eventsOf(run) {
		if e.op == opTruncate || e.endsSnapshot {
			in.cuts = append(in.cuts, e)
		}
		if e.op == opTruncate {
			continue
		}
		if e.needsRowBefore() {
			in.needy = append(in.needy, e)
		}
		in.link(e)
	}
}

// changes returns the events that are left in the commit, but for a TRUNCATE.
func (in *intake) changes() []*event {
	return slices.DeleteFunc(slices.Collect(eventsOf(in.runs...)), func(e *event) bool { return e.op == opTruncate })
}

// dropResent drops the commit's copies. It holds the events that seem to be copies, but after
// which their partition's newest event has yet to come.
func (s *settlement) dropResent() error {
	if s.state.Marks == nil {
		s.state.Marks = map[int32]mark{}
	}
	var unsettled []*event
	for _, partition := range slices.Sorted(maps.Keys(s.sieves)) {
		s.state.Marks[partition] = s.sieves[partition].newest
		s.state.noteResent(s.sieves[partition].resent)
		tail := s.sieves[partition].since
		first := slices.IndexFunc(tail, func(e *event) bool { return e.suspect })
		if first >= 0 && s.canHold() {
			unsettled = append(unsettled, tail[first:]...)
		}
	}
	if len(s.copies)+len(unsettled) == 0 {
		return nil
	}
	s.stats.Duplicates += int64(len(s.copies))
	for _, e := range s.copies {
		e.dropped = true
	}
	if err := s.hold(unsettled, false); err != nil {
		return err
	}
	s.chains, s.needy, s.cuts = newChains(s.store), nil, nil
	for _, run := range s.runs {
		s.linkRun(run)
	}
	return nil
}

// A restarted connector sends all again from some point on. So when a partition's newest
// event comes again, what came since its first time is either older, or is about to follow.

// A sieve finds the copies among the events of one partition.
type sieve struct {
	partition int32
	newest    mark     // the zero value if there is none
	since     []*event // those after it
	resent    []span
}

// sift takes the next event, and returns those that it shows to be copies.
func (s *sieve) sift(e *event) (copies []*event) {
	var own mark
	own.set(e)
	switch {
	case own.is(&s.newest) && e.op != opRead:
		if from := s.newest.End; from > 0 && from < e.offset {
			s.resent = append(s.resent, span{s.partition, from, e.offset})
		}
		s.newest.End = own.End
		s.since = append(s.since, e)
		copies, s.since = s.since, nil
	case s.newest.Op == 0 || e.op == opRead || s.newest.Op == opRead || own.follows(&s.newest):
		s.newest.set(e)
		s.since = nil
	default:
		e.suspect = s.newest.doubts(&own)
		s.since = append(s.since, e)
	}
	return copies
}
