package debezium

import (
	"errors"
	"maps"
	"slices"

	"github.com/medallion/medallion/internal/rows/rowkey"
)

// A delete may leave no trace in the target, so that a dead letter of its key would bring
// the row back when it is replayed. Hence such deletes are kept if they follow a letter.

// maxGraves bounds the deletes that are kept.
const maxGraves = 10_000

// graves are the deletes that may have overtaken a dead letter.
type graves struct {
	Deletes []grave `json:"deletes,omitempty"`

	// Letters has the offset of the last letter in each partition whose deletes are being kept.
	// Forgotten has the offset up to which letters may be older than a delete that is not kept.
	Letters   map[int32]int64 `json:"letters,omitempty"`
	Forgotten map[int32]int64 `json:"forgotten,omitempty"`
}

type grave struct {
	Key       rowkey.Hash `json:"key"`
	Partition int32       `json:"partition"`
	Stamp     stamp       `json:"stamp"`
}

var errForgotten = errors.New("too many rows have been deleted since this event to tell whether its own was; " +
	"have the connector take a snapshot instead")

// watch notes a dead letter.
func (g *graves) watch(partition int32, offset int64) {
	if g.Letters == nil {
		g.Letters = map[int32]int64{}
	}
	g.Letters[partition] = max(g.Letters[partition], offset)
}

// hasForgotten reports whether the deletes after a letter are no longer known.
func (g *graves) hasForgotten(partition int32, offset int64) bool {
	last, ok := g.Forgotten[partition]
	return ok && offset <= last
}

// bury keeps the deletes among some events.
func (g *graves) bury(events ...*event) {
	if len(g.Letters) == 0 {
		return
	}
	for _, e := range events {
		if _, watched := g.Letters[e.partition]; watched && e.op == opDelete {
			g.Deletes = append(g.Deletes, grave{e.key, e.partition, e.stamp()})
		}
	}
}

// trim forgets the oldest deletes if there are too many, and then those that can help no letter.
func (g *graves) trim() {
	excess := len(g.Deletes) - maxGraves
	if excess <= 0 {
		return
	}
	if g.Forgotten == nil {
		g.Forgotten = map[int32]int64{}
	}
	slices.SortStableFunc(g.Deletes, func(a, b grave) int { return a.Stamp.ChangedAt.Compare(b.Stamp.ChangedAt) })
	for _, old := range g.Deletes[:excess] {
		g.Forgotten[old.Partition] = max(g.Forgotten[old.Partition], old.Stamp.Offset)
	}
	maps.DeleteFunc(g.Letters, g.hasForgotten)
	g.Deletes = slices.DeleteFunc(g.Deletes[excess:], func(kept grave) bool {
		_, watched := g.Letters[kept.Partition]
		return !watched
	})
}

// exhume puts the kept deletes back among the events of their keys.
func (s *settlement) exhume() error {
	var rest []grave
	for _, g := range s.state.Graves.Deletes {
		last := s.lastOf(g.Key)
		if last == nil {
			rest = append(rest, g)
			continue
		}
		e, err := g.Stamp.event()
		if err != nil {
			return err
		}
		e.row, e.key, e.partition = last.row, g.Key, g.Partition
		s.link(&s.add(e)[0])
	}
	s.state.Graves.Deletes = rest
	return nil
}
