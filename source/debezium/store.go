package debezium

import (
	"iter"
	"slices"

	"github.com/medallion/medallion/internal/rows/batch"
)

// A store has the events of one commit. They name each other and their gaps by number, so
// that the garbage collector need not read them.
type store struct {
	all  [][]event
	gaps []*gaps
}

// An eventID counts its run from 1, so the zero value names no event.
type eventID struct{ run, at int32 }

// add takes over some events, and returns them.
func (s *store) add(run ...event) []event {
	s.all = append(s.all, run)
	for i := range run {
		run[i].id = eventID{int32(len(s.all)), int32(i)}
	}
	return run
}

// event returns nil for the zero value.
func (s *store) event(id eventID) *event {
	if id.run == 0 {
		return nil
	}
	return &s.all[id.run-1][id.at]
}

func (s *store) setGaps(e *event, g *gaps) {
	s.gaps = append(s.gaps, g)
	e.gaps = int32(len(s.gaps))
}

// gapsOf returns nil for most events.
func (s *store) gapsOf(e *event) *gaps {
	if e.gaps == 0 {
		return nil
	}
	return s.gaps[e.gaps-1]
}

// cell returns where an event's value for a column is.
func (s *store) cell(e *event, column int) batch.Ref {
	if g := s.gapsOf(e); g != nil {
		if at := slices.Index(g.unchanged, column); at >= 0 {
			return g.taken[at]
		}
	}
	return e.row
}

// eventsOf yields the events of some runs that have not been dropped.
func eventsOf(runs ...[]event) iter.Seq[*event] {
	return func(yield func(*event) bool) {
		for _, run := range runs {
			for i := range run {
				if !run[i].dropped && !yield(&run[i]) {
					return
				}
			}
		}
	}
}
