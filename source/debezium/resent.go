package debezium

import (
	"errors"
	"slices"
)

// A bad event that the connector sends again is a dead letter again. The copies of its key's
// later events are dropped, so its replay would have the highest offset, and take the row back.

// A span is offsets of one partition that hold nothing but copies, of which some are letters.
type span struct {
	Partition int32 `json:"partition"`
	From      int64 `json:"from"`
	To        int64 `json:"to"` // the first after it
}

func (s span) has(at place) bool {
	return at.Partition == s.Partition && s.From <= at.Offset && at.Offset < s.To
}

var errResending = errors.New("the event seems to be one that the connector is sending again; " +
	"replay it when the mirror has read further")

// noteResent keeps those of some spans that may have a letter.
func (s *state) noteResent(spans []span) {
	for _, one := range spans {
		if s.Letters.mayBeIn(one) {
			s.Resent = append(s.Resent, one)
		}
	}
}

func (l *letters) mayBeIn(s span) bool {
	for _, places := range l.ByKey {
		if slices.ContainsFunc(places, s.has) {
			return true
		}
	}
	return l.Forgotten[s.Partition] > s.From
}

// isCopy reports whether a letter is known to be one.
func (s *state) isCopy(at place) bool {
	return slices.ContainsFunc(s.Resent, func(one span) bool { return one.has(at) })
}

// mayBeCopy reports whether only events that have yet to come can tell that of a letter.
func (s *state) mayBeCopy(e *event, at place) bool {
	var own mark
	own.set(e)
	newest := s.Marks[at.Partition]
	return newest.End > 0 && at.Offset >= newest.End && newest.doubts(&own) && !s.isCopy(at)
}
