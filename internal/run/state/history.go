package state

import (
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/medallion/medallion/internal/run/part"
	"github.com/medallion/medallion/internal/table/commit"
)

// lastStampPrefix begins the table property that has the number of a checkpoint's
// last stamp. Unlike the checkpoint, it does not go back with a rollback.
const lastStampPrefix = "medallion.stamp."

// A Span is the stamps of one checkpoint from one number to another, both included.
// A checkpoint needs one more each time that stamped commits are rolled back.
type Span struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// A History is the [part.History] of a checkpoint in a table. It lasts through expiry,
// since it lies in the checkpoints rather than in the list of snapshots.
type History struct {
	place *InTable
	stamp part.Stamp

	mu      sync.Mutex
	stamped bool
	records map[string]*Record // nil for one that cannot be read
}

// History returns the history of the checkpoint's table.
func (t *InTable) History() *History {
	meta := t.tx.View.Meta
	// Sequence numbers never go back, so no two commits that land share a stamp.
	stamp := part.Stamp{
		Name:       t.tx.Table().Name(),
		Table:      meta.TableUUID().String(),
		Checkpoint: t.name,
		Number:     meta.LastSequenceNumber() + 1,
	}
	return &History{place: t, stamp: stamp, records: map[string]*Record{}}
}

// Stamp implements [part.History].
func (h *History) Stamp() part.Stamp {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stamped = true
	return h.stamp
}

// Place implements [part.History].
func (h *History) Place() part.Stamp {
	place := h.stamp
	place.Number = 0
	return place
}

// Stands implements [part.History].
func (h *History) Stands(s part.Stamp) (stands, known bool) {
	if s.Table != h.stamp.Table {
		return false, s.Name == h.stamp.Name && h.runs(s.Checkpoint)
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	record := h.record(s.Checkpoint)
	if record == nil {
		return false, false
	}
	covers := func(span Span) bool { return span.From <= s.Number && s.Number <= span.To }
	if slices.ContainsFunc(record.Stamps, covers) {
		return true, true
	}
	// The commit may instead be newer than the attempt, which must then not land.
	h.place.tx.Checkpoint(s.Checkpoint)
	return false, true
}

// runs reports whether a checkpoint is at work on this table. If it was on an earlier one
// of the same name, it has started again.
func (h *History) runs(checkpoint string) bool {
	return checkpoint == h.stamp.Checkpoint || commit.Checkpoints(h.place.tx.View)[checkpoint] != ""
}

func (h *History) record(checkpoint string) *Record {
	record, seen := h.records[checkpoint]
	if !seen {
		if parsed, err := Parse(commit.Checkpoints(h.place.tx.View)[checkpoint]); err == nil {
			record = &parsed
		}
		h.records[checkpoint] = record
	}
	return record
}

// Stage adds the attempt's stamp to the checkpoint, if anyone has taken it.
func (h *History) Stage() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.stamped {
		return
	}
	t, number := h.place, h.stamp.Number
	property := lastStampPrefix + t.name
	last := len(t.record.Stamps) - 1
	if last >= 0 && strconv.FormatInt(t.record.Stamps[last].To, 10) == t.tx.View.Meta.Properties()[property] {
		t.record.Stamps[last].To = number // No stamp in between was rolled back.
	} else {
		t.record.Stamps = append(t.record.Stamps, Span{number, number})
	}
	t.tx.SetProperty(property, strconv.FormatInt(number, 10))
	t.tx.SetCheckpoint(t.name, t.record.String())
}

// Stamped reports whether a stamped commit lies between two states of a table's
// checkpoints, or has been rolled back.
func Stamped(before, after map[string]string) bool {
	differs := func(name string) bool {
		if before[name] == after[name] {
			return false
		}
		was, wasErr := Parse(before[name])
		is, isErr := Parse(after[name])
		return wasErr != nil || isErr != nil || !slices.Equal(was.Stamps, is.Stamps)
	}
	return slices.ContainsFunc(slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after)), differs)
}
