package debezium

import (
	"maps"
	"slices"
)

// A restarted connector sends all again from some point on. So when a partition's newest
// event comes again, what came since its first time is either older, or is about to follow.

// A sieve finds the copies among the events of one partition.
type sieve struct {
	newest mark     // the zero value if there is none
	since  []*event // those after it
}

// sift takes the next event, and notes in copies those that it shows to be such.
func (s *sieve) sift(e *event, copies map[*event]bool) {
	switch own := e.mark(); {
	case own == s.newest && e.op != opRead:
		for _, resent := range append(s.since, e) {
			copies[resent] = true
		}
		s.since = nil
	case s.newest.Op == 0 || e.op == opRead || s.newest.Op == opRead || own.follows(s.newest):
		s.newest = own
		s.since = nil
	default:
		e.suspect = s.newest.follows(own) && own.Micros <= s.newest.Micros
		s.since = append(s.since, e)
	}
}

// dropResent drops the commit's copies. It returns the events that seem to be copies, but
// after which their partition's newest event has yet to come.
func (s *settlement) dropResent() (unsettled []*event) {
	sieves, copies := map[int32]*sieve{}, map[*event]bool{}
	for _, e := range s.events {
		if e.sifted {
			continue
		}
		own := sieves[e.partition]
		if own == nil {
			own = &sieve{newest: s.state.Marks[e.partition]}
			sieves[e.partition] = own
		}
		own.sift(e, copies)
	}
	s.stats.Duplicates += int64(len(copies))
	s.drop(copies)

	if s.state.Marks == nil {
		s.state.Marks = map[int32]mark{}
	}
	for _, partition := range slices.Sorted(maps.Keys(sieves)) {
		s.state.Marks[partition] = sieves[partition].newest
		tail := sieves[partition].since
		first := slices.IndexFunc(tail, func(e *event) bool { return e.suspect })
		if first >= 0 && s.canHold() {
			unsettled = append(unsettled, tail[first:]...)
		}
	}
	return unsettled
}
