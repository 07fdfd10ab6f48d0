package debezium

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/compute"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/medallion/medallion/internal/rows/arrowipc"
	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/rowkey"
	"github.com/medallion/medallion/internal/text/decode"
)

// A commit may end anywhere in each partition. Events that only later ones can settle wait
// in the state: the copies that a restarted connector has begun to send, and a key's events
// from a create on whose other half has yet to come.

// maxAwaiting bounds the events that wait for another partition.
const maxAwaiting = 20_000

// A heldEvent is an event that the next commit takes up again.
type heldEvent struct {
	Stamp      stamp           `json:"stamp"`
	Row        json.RawMessage `json:"row"`
	Partition  int32           `json:"partition"`
	Commit     int64           `json:"commit"`
	MovesKey   bool            `json:"moves_key,omitempty"`
	PastLetter int64           `json:"past_letter,omitempty"`

	// Sifted says that the event is known to be no copy.
	Sifted bool `json:"sifted,omitempty"`

	// An event with gaps may yet be rejected, so it keeps its record, as an Arrow stream.
	Unchanged []string `json:"unchanged,omitempty"`
	Doubtful  []string `json:"doubtful,omitempty"`
	Record    []byte   `json:"record,omitempty"`
}

// canHold reports whether the state is sure to be saved.
func (s *settlement) canHold() bool {
	a := s.seat.Attempt()
	return !a.Repeating() && !a.Replaying()
}

// hold moves events from the commit to the state. sifted says that they are known to be no copies.
func (s *settlement) hold(events []*event, sifted bool) error {
	for _, e := range events {
		h := heldEvent{Stamp: e.stamp(), Partition: e.partition, Commit: e.commit, MovesKey: e.movesKey, Sifted: sifted}
		h.PastLetter = e.pastLetter
		h.Row = batch.RowJSON(s.batches[e.row.Source], int(e.row.Row))
		if g := s.gapsOf(e); g != nil {
			names := batch.FieldNames(s.layout.values)
			h.Unchanged, h.Doubtful = batch.Pick(names, g.unchanged), batch.Pick(names, g.doubtful)
			var err error
			if h.Record, err = s.streamOf(g.raw); err != nil {
				return err
			}
		}
		s.state.Held = append(s.state.Held, h)
		e.dropped = true
	}
	return nil
}

func (s *settlement) streamOf(raw batch.Ref) ([]byte, error) {
	record := s.raw[raw.Source].NewSlice(int64(raw.Row), int64(raw.Row)+1)
	defer record.Release()
	var stream bytes.Buffer
	w := ipc.NewWriter(&stream, ipc.WithSchema(record.Schema()))
	err := errors.Join(w.Write(record), w.Close())
	return stream.Bytes(), err
}

// takeDue removes from the state the events that the attempt may settle. A replay may bring
// the other half of a change of key, but cannot tell copies.
func (s *settlement) takeDue() (due []heldEvent) {
	var rest []heldEvent
	for _, h := range s.state.Held {
		if s.canHold() || h.Sifted && s.seat.Attempt().Replaying() {
			due = append(due, h)
		} else {
			rest = append(rest, h)
		}
	}
	s.state.Held = rest
	return due
}

// takeUpHeld puts the events that wait before those of the commit.
func (s *settlement) takeUpHeld(ctx context.Context) error {
	due := s.takeDue()
	if len(due) == 0 {
		return nil
	}
	rows, err := decode.New(s.layout.values, exactly)
	if err != nil {
		return err
	}
	for _, h := range due {
		if err := rows.Add(nil, h.Row); err != nil {
			return fmt.Errorf("an event that waits no longer fits the target: %w", err)
		}
	}
	source, values := int32(len(s.batches)), rows.Batch(ctx)
	s.batches = append(s.batches, values)
	keys, err := rowkey.Of(values, s.layout.key)
	if err != nil {
		return err
	}
	events := make([]event, len(keys))
	for row, h := range due {
		e, err := h.Stamp.event()
		if err != nil {
			return err
		}
		e.row, e.key = batch.Ref{Source: source, Row: int32(row)}, keys[row]
		e.partition, e.commit = h.Partition, h.Commit
		e.movesKey, e.sifted, e.pastLetter = h.MovesKey, h.Sifted, h.PastLetter
		if err := s.takeUpGaps(ctx, h, &e); err != nil {
			return err
		}
		events[row] = e
	}
	s.runs = slices.Insert(s.runs, 0, s.add(events...))
	return nil
}

func (s *settlement) takeUpGaps(ctx context.Context, h heldEvent, e *event) (err error) {
	if len(h.Unchanged)+len(h.Doubtful) == 0 {
		return nil
	}
	g := &gaps{raw: batch.Ref{Source: int32(len(s.raw))}}
	if g.unchanged, err = batch.Columns(s.layout.values, h.Unchanged...); err != nil {
		return err
	}
	if g.doubtful, err = batch.Columns(s.layout.values, h.Doubtful...); err != nil {
		return err
	}
	for record, err := range arrowipc.Read(compute.WithAllocator(ctx, memory.DefaultAllocator), h.Record) {
		if err != nil {
			return err
		}
		if record.NumRows() == 1 {
			s.raw = append(s.raw, batch.Retained(record))
			s.setGaps(e, g)
			return nil
		}
	}
	return errors.New("an event that waits has lost its record")
}
