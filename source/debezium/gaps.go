package debezium

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/origin"
	"github.com/medallion/medallion/internal/text/decode"
)

// PostgreSQL does not log a large value that an update leaves as it is. It is taken from
// the key's row before. A change of key is a delete and a create with one lsn, and there
// it is taken from the row that was deleted.

// progress is how far the gaps of an event have been filled.
type progress uint8

const (
	open progress = iota
	filling
	filled
	unfillable
)

// largeArray is the length from which an array may have been left out of the log.
const largeArray = 128

// A filler fills the gaps of a commit's events.
type filler struct {
	*settlement
	events  []*event         // that are left in the commit
	deletes map[int64]*event // of changed keys, by lsn
	waiting map[int64]*event // the rows of the state's moves, by lsn; nil for one that is not known
}

// needsRowBefore reports whether an event's key must be looked up.
func (e *event) needsRowBefore() bool { return e.gaps != 0 || e.movesKey }

// fillGaps leaves only the events that have all of their values. The stored rows before
// them have been recalled.
func (s *settlement) fillGaps(ctx context.Context) error {
	if len(s.state.Moves) == 0 && len(s.needy) == 0 {
		return nil
	}
	f := filler{settlement: s, events: s.changes(), deletes: map[int64]*event{}, waiting: map[int64]*event{}}
	if err := f.recallMoves(ctx); err != nil {
		return err
	}
	for _, e := range slices.Backward(f.events) {
		if e.movesKey {
			f.deletes[e.lsn] = e
		}
	}
	if err := f.holdAwaiting(); err != nil {
		return err
	}
	f.events = s.changes()
	var lacking []*event
	for key := range s.lasts {
		for _, e := range s.chain(key) {
			if !f.fill(e) {
				lacking = append(lacking, e)
			}
		}
	}
	if err := f.keepMoves(ctx); err != nil {
		return err
	}
	for _, e := range lacking {
		if err := f.dispose(ctx, e); err != nil {
			return err
		}
	}
	return nil
}

// holdAwaiting holds each key's events from the first that awaits another partition.
func (f filler) holdAwaiting() error {
	if len(f.events) == 0 {
		return nil
	}
	now := timeOf(f.events[len(f.events)-1].sentAt)
	awaits := func(e *event) bool {
		canWait := e.sifted || f.canHold() // A state that has held it will be saved.
		return canWait && !f.fill(e) && f.gapsOf(e).awaits && now.Sub(timeOf(e.sentAt)) <= moveLife
	}
	var awaiting []*event
	for key := range f.lasts {
		chain := f.chain(key)
		first := slices.IndexFunc(chain, awaits)
		if first < 0 || slices.ContainsFunc(chain[first:], func(e *event) bool { return e.stored }) {
			continue
		}
		if len(awaiting)+len(chain)-first <= maxAwaiting {
			awaiting = append(awaiting, chain[first:]...)
			f.relink(key, chain[:first])
		}
	}
	return f.hold(awaiting, true)
}

// fill reports whether an event has all of its values.
func (f filler) fill(e *event) bool {
	g := f.gapsOf(e)
	if g == nil {
		return true
	}
	if g.progress == open {
		g.progress = filling
		if f.takeValues(e, g) {
			g.progress = filled
		} else {
			g.progress = unfillable
		}
	}
	return g.progress == filled
}

func (f filler) takeValues(e *event, g *gaps) bool {
	before := f.rowBefore(e, g)
	if before == nil {
		return len(g.unchanged) == 0
	}
	for _, column := range g.unchanged {
		at := f.cell(before, column)
		if f.batches[at.Source].Column(column).IsNull(int(at.Row)) { // The column may have been renamed.
			return false
		}
		g.taken = append(g.taken, at)
	}
	return !slices.ContainsFunc(g.doubtful, func(column int) bool {
		at := f.cell(before, column)
		list, ok := f.batches[at.Source].Column(column).(*array.List)
		if !ok {
			return false
		}
		start, end := list.ValueOffsets(int(at.Row))
		return end-start >= largeArray
	})
}

// rowBefore returns the whole row that an event has changed, or nil if that is not known.
// A create that has been sent again may find its own row.
func (f filler) rowBefore(e *event, g *gaps) *event {
	before := f.known(e)
	if e.op == opCreate && (!e.suspect || before == nil || before.op == opDelete) {
		before = f.waiting[e.lsn]
		if deleted := f.deletes[e.lsn]; deleted != nil && before == nil {
			before = f.known(deleted)
		}
		g.awaits = !e.suspect && !f.hasSeenDelete(e.lsn)
	}
	if before == nil || before.op == opDelete {
		return nil
	}
	if !f.fill(before) {
		g.awaits = f.gapsOf(before).awaits
		return nil
	}
	return before
}

// hasSeenDelete reports whether the first half of a change of key has come.
func (f filler) hasSeenDelete(lsn int64) bool {
	_, waits := f.waiting[lsn]
	return waits || f.deletes[lsn] != nil
}

// dispose takes an event that lacks a value from among those of its key.
func (f filler) dispose(ctx context.Context, e *event) error {
	key := f.number(e.key)
	chain := f.chain(key)
	at := slices.Index(chain, e)
	overtakes := func(later *event) bool { return later.stored || later.op == opDelete }
	overtaken := !f.cfg.History && (slices.ContainsFunc(chain[at:], overtakes) || f.state.removes(e))
	f.relink(key, slices.Delete(chain, at, at+1))
	switch {
	case e.suspect:
		f.stats.Duplicates++
		return nil
	case overtaken:
		f.stats.Stale++
		return nil
	}
	g := f.gapsOf(e)
	column := f.layout.values.Field(slices.Concat(g.unchanged, g.doubtful)[0]).Name
	remedy := "replay any earlier letter of its key"
	if e.op == opCreate { // Its key has changed, and the old row is gone.
		remedy = "repair it with the value"
	}
	reason := fmt.Errorf("the event may lack the large value that column %q had, and that cannot be had from "+
		"an earlier row; %s, or give the database's table REPLICA IDENTITY FULL", column, remedy)
	raw := f.raw[g.raw.Source].NewSlice(int64(g.raw.Row), int64(g.raw.Row)+1)
	defer raw.Release()
	f.state.noteLetter(place{Partition: e.partition, Offset: e.offset, Key: sentKey(raw, 0)})
	return rejectRecord(origin.Again(ctx, raw), raw, 0, reason)
}

// recallMoves decodes the rows that wait in the state. One that no longer fits the target
// is of no use, and its create becomes a dead letter.
func (f filler) recallMoves(ctx context.Context) error {
	if len(f.state.Moves) == 0 {
		return nil
	}
	rows, err := decode.New(f.layout.values, exactly)
	if err != nil {
		return err
	}
	for _, m := range f.state.Moves {
		f.waiting[m.LSN] = nil
		if len(m.Row) > 0 && rows.Add(nil, m.Row) == nil {
			f.waiting[m.LSN] = &event{row: batch.Ref{Source: int32(len(f.batches)), Row: int32(rows.Len() - 1)}}
		}
	}
	f.batches = append(f.batches, rows.Batch(ctx))
	return nil
}

// keepMoves leaves in the state the old rows of the changed keys whose create has yet to come.
func (f filler) keepMoves(ctx context.Context) error {
	created := map[int64]bool{}
	for _, e := range f.events {
		if e.op == opCreate && f.hasSeenDelete(e.lsn) {
			created[e.lsn] = true
		}
	}
	moves := f.state.Moves
	for _, e := range f.events {
		before := f.known(e)
		_, waits := f.waiting[e.lsn]
		if f.deletes[e.lsn] != e || created[e.lsn] || waits || e.suspect {
			continue
		}
		if before == nil || before.op == opDelete || !f.fill(before) {
			moves = append(moves, move{LSN: e.lsn, SentAt: timeOf(e.sentAt)})
			continue
		}
		row, err := f.rowsOf(ctx, f.batches, []*event{before})
		if err != nil {
			return err
		}
		moves = append(moves, move{LSN: e.lsn, SentAt: timeOf(e.sentAt), Row: batch.RowJSON(row, 0)})
		row.Release()
	}
	moves = slices.DeleteFunc(moves, func(m move) bool {
		return created[m.LSN] || len(f.events) > 0 && timeOf(f.events[0].sentAt).Sub(m.SentAt) > moveLife
	})
	f.state.Moves = moves[max(0, len(moves)-maxMoves):]
	return nil
}
