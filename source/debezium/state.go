package debezium

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/table/versioned"
	"github.com/medallion/medallion/lake"
)

const (
	stateFormat = 1

	// maxCuts and maxMoves bound what is kept for partitions that lag behind others.
	maxCuts, maxMoves = 16, 1000

	// moveLife is how long, by the connector's clock, a move waits for its other half.
	moveLife = 24 * time.Hour
)

// A state is what a mirror keeps from one commit to the next.
type state struct {
	Format int    `json:"format"`
	Topic  string `json:"topic,omitempty"`

	// Marks has the newest event of each partition.
	Marks map[int32]mark `json:"marks,omitempty"`

	// Resent tells which letters are copies.
	Resent []span `json:"resent,omitempty"`

	Cuts  []cut       `json:"cuts,omitempty"`
	Moves []move      `json:"moves,omitempty"`
	Held  []heldEvent `json:"held,omitempty"`

	Graves  graves  `json:"graves,omitzero"`
	Letters letters `json:"letters,omitzero"`
}

// A mark tells an event from all but its own copies.
type mark struct {
	Commit int64     `json:"commit"` // the lsn of the commit before its own
	LSN    int64     `json:"lsn"`
	Op     op        `json:"op"`
	Key    [2]uint64 `json:"key"`
	Micros int64     `json:"micros,omitempty"` // when it was committed

	// End is the offset after the event's first time or, once it has come again, after its copy.
	End int64 `json:"end,omitempty"`
}

// is reports whether two marks are of one event, wherever that is in the topic.
func (m *mark) is(other *mark) bool {
	return m.LSN == other.LSN && m.Commit == other.Commit && m.Op == other.Op && m.Key == other.Key &&
		m.Micros == other.Micros
}

// doubts reports whether an event that came after m seems to have been sent before it too.
func (m *mark) doubts(later *mark) bool {
	return m.Op != opRead && later.Op != opRead && m.follows(later) && later.Micros <= m.Micros
}

// follows reports whether the database's log has m after other. That is a guess, on which
// no row depends.
func (m *mark) follows(other *mark) bool {
	order := cmp.Or(cmp.Compare(m.Commit, other.Commit), cmp.Compare(m.LSN, other.LSN))
	return order > 0 || order == 0 && m.Op == opCreate && other.Op == opDelete // The halves of a change of key.
}

// A cut removes all earlier rows: it is a TRUNCATE, or the end of a whole snapshot.
type cut struct {
	Snapshot  bool      `json:"snapshot,omitempty"`
	LSN       int64     `json:"lsn"`
	ChangedAt time.Time `json:"changed_at"`
	SentAt    time.Time `json:"sent_at"`
}

func (c cut) removes(e *event) bool {
	if c.Snapshot {
		return e.sentAt < microsOf(c.SentAt) && (!e.inSnapshot || e.snapshot != c.LSN)
	}
	return e.lsn < c.LSN
}

// reach selects all stored rows that the cut may remove.
func (c cut) reach() lake.Filter {
	if c.Snapshot {
		return lake.Range(sentAtColumn, nil, c.SentAt)
	}
	return lake.Range(lsnColumn, nil, c.LSN)
}

// A move is the old row of a key that has changed, for the event that creates the new one.
// It has no Row if that is not known.
type move struct {
	LSN    int64           `json:"lsn"`
	SentAt time.Time       `json:"sent_at"`
	Row    json.RawMessage `json:"row,omitempty"`
}

// addCut reports whether a cut is new.
func (s *state) addCut(c cut) bool {
	if slices.ContainsFunc(s.Cuts, func(old cut) bool { return old.Snapshot == c.Snapshot && old.LSN == c.LSN }) {
		return false
	}
	s.Cuts = append(s.Cuts[max(0, len(s.Cuts)+1-maxCuts):], c)
	return true
}

func (s *state) removes(row *event) bool {
	return slices.ContainsFunc(s.Cuts, func(c cut) bool { return c.removes(row) })
}

// Name implements [medallion.Participant].
func (m *mirror) Name() string { return "debezium" }

// Restore implements [medallion.Participant].
func (m *mirror) Restore(ctx context.Context, saved medallion.State, _ medallion.StateFiles) error {
	m.seat.Lock()
	defer m.seat.Unlock()
	if err := m.seat.Join(ctx); err != nil {
		return wrap(err)
	}
	if m.seat.Attempt().Backfilling() { // It would lack the events that have been repaired.
		return errors.New("debezium: a mirror cannot be backfilled or rebuilt in place; mirror into an empty table")
	}
	m.state, m.layout = state{Format: stateFormat}, nil
	m.forgetEvents()
	return wrap(versioned.Decode(saved.Value, stateFormat, &m.state))
}

func (m *mirror) forgetEvents() {
	m.intake, m.raw = newIntake(), nil
	m.given = 0
}

// Save implements [medallion.Participant].
func (m *mirror) Save(context.Context) (medallion.State, error) {
	m.seat.Lock()
	defer m.seat.Unlock()
	if m.state.Topic == "" {
		return medallion.State{}, nil
	}
	value, err := json.Marshal(m.state)
	return medallion.State{Value: value}, wrap(err)
}
