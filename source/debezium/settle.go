package debezium

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/rowkey"
	"github.com/medallion/medallion/internal/rows/structs"
	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/filter"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/lake"
)

// A settlement works out what the events of one commit do to the target.
type settlement struct {
	*mirror
	tx    *lake.Table
	view  *scan.View
	stats medallion.Stats

	batches []arrow.RecordBatch // of values: the events', and then stored rows'
	newCuts []cut
	needy   []*event // those that need the row before them
	chains
}

// write is the stage's [pipeline.Writer].
func (m *mirror) write(ctx context.Context, tx *lake.Table, rows array.RecordReader) (medallion.Stats, error) {
	s := &settlement{mirror: m, tx: tx}
	defer func() { batch.Release(s.batches) }()
	for rec, err := range batch.All(ctx, rows) {
		if err != nil {
			return medallion.Stats{}, err
		}
		if rec.NumRows() > 0 {
			s.batches = append(s.batches, batch.Retained(rec))
		}
	}
	defer m.forgetEvents()
	if m.layout == nil || len(s.batches) != int(m.given) || !rows.Schema().Equal(m.layout.values) {
		return medallion.Stats{}, errors.New("debezium: a mirror's Steps must stay as they are; derive another table from it")
	}
	err := s.settle(ctx)
	s.stats.Duplicates += s.replaced
	return s.stats, wrap(err)
}

func (s *settlement) settle(ctx context.Context) (err error) {
	if s.view, err = (*commit.Table)(s.tx).Load(ctx); err != nil {
		return err
	}
	if err := s.takeUpHeld(ctx); err != nil {
		return err
	}
	if !s.seat.Attempt().Replaying() {
		if err := s.hold(s.dropResent()); err != nil {
			return err
		}
	}
	s.linkAll()
	if s.expectsOlder() {
		s.exhume()
	}
	if s.cfg.History {
		return s.writeHistory(ctx)
	}
	return s.writeCurrent(ctx)
}

// dropResent relies on a restarted connector sending all again from some point on. So when
// a partition's newest event comes again, what came since its first time is either older,
// or is about to follow. It returns the events that seem to be copies, but after which that
// event has yet to come.
func (s *settlement) dropResent() (unsettled []*event) {
	if s.state.Marks == nil {
		s.state.Marks = map[int32]mark{}
	}
	since, dropped := map[int32][]*event{}, map[*event]bool{}
	for _, e := range s.events {
		if e.sifted {
			continue
		}
		e.sifted = true
		newest, marked := s.state.Marks[e.partition]
		switch own := e.mark(); {
		case marked && own == newest && e.Op != opRead:
			for _, resent := range append(since[e.partition], e) {
				dropped[resent] = true
			}
			delete(since, e.partition)
		case !marked || e.Op == opRead || newest.Op == opRead || own.follows(newest):
			s.state.Marks[e.partition] = own
			delete(since, e.partition)
		default:
			e.suspect = newest.follows(own) && own.Micros <= newest.Micros
			since[e.partition] = append(since[e.partition], e)
		}
	}
	s.stats.Duplicates += int64(len(dropped))
	s.drop(dropped)
	for _, partition := range slices.Sorted(maps.Keys(since)) {
		tail := since[partition]
		first := slices.IndexFunc(tail, func(e *event) bool { return e.suspect })
		if first >= 0 && s.canHold() {
			unsettled = append(unsettled, tail[first:]...)
		}
	}
	for _, e := range unsettled {
		e.sifted = false
	}
	return unsettled
}

// drop takes some events out of the commit.
func (s *settlement) drop(events map[*event]bool) {
	if len(events) > 0 {
		s.events = slices.DeleteFunc(s.events, func(e *event) bool { return events[e] })
	}
}

// linkAll puts each event among those of its key, and takes a TRUNCATE out of the commit. It is
// one pass, since a large commit's events are no longer in the processor's cache.
func (s *settlement) linkAll() {
	s.chains = newChains(len(s.events))
	changes := s.events[:0]
	for _, e := range s.events {
		if e.Op == opTruncate || e.endsSnapshot && s.cfg.WholeSnapshots {
			s.takeCut(e)
		}
		if e.Op == opTruncate {
			continue
		}
		if e.needsRowBefore() {
			s.needy = append(s.needy, e)
		}
		s.link(e)
		changes = append(changes, e)
	}
	s.events = changes
}

func (s *settlement) takeCut(e *event) {
	c := cut{Snapshot: e.endsSnapshot, LSN: e.LSN, ChangedAt: e.ChangedAt, SentAt: e.SentAt}
	if s.state.addCut(c) {
		s.newCuts = append(s.newCuts, c)
	}
}

// filterOf selects the stored rows that have the keys of some events.
func (s *settlement) filterOf(ctx context.Context, events []*event) (lake.Filter, error) {
	refs := make([]batch.Ref, len(events))
	for i, e := range events {
		refs[i] = e.row
	}
	if len(refs) == 0 {
		return lake.Or(), nil
	}
	schema := arrow.NewSchema(batch.Pick(s.layout.values.Fields(), s.layout.key), nil)
	keys, err := batch.Build(schema, len(refs), func(i int) (arrow.Array, error) {
		return batch.Gather(ctx, batch.Column(s.batches, s.layout.key[i]), refs)
	})
	if err != nil {
		return lake.Filter{}, err
	}
	defer keys.Release()
	return lake.Keys(keys), nil
}

// eachStored lends the target's rows that where selects: their values, and an event for each.
func (s *settlement) eachStored(
	ctx context.Context, where lake.Filter, visit func(values arrow.RecordBatch, rows []*event) error,
) error {
	bound, err := filter.Expr(where).Bind(s.view.Schema)
	if err != nil {
		return err
	}
	files, err := s.view.Plan(ctx, bound)
	if err != nil {
		return err
	}
	return batch.Each(s.view.Read(ctx, files, s.view.Schema, bound), func(rec arrow.RecordBatch) error {
		at, err := batch.Columns(rec.Schema(), batch.FieldNames(s.layout.values)...)
		if err != nil {
			return err
		}
		values := array.NewRecordBatch(s.layout.values, batch.Pick(rec.Columns(), at), rec.NumRows())
		defer values.Release()
		rows, err := s.storedEvents(rec, values)
		if err != nil {
			return fmt.Errorf("the target has rows that the mirror did not write: %w", err)
		}
		return visit(values, rows)
	})
}

func (s *settlement) storedEvents(rec, values arrow.RecordBatch) ([]*event, error) {
	keys, err := rowkey.Of(values, s.layout.key)
	if err != nil {
		return nil, err
	}
	events := make([]*event, len(keys))
	for row, key := range keys {
		events[row] = &event{row: batch.Ref{Row: int32(row)}, key: key, stored: true}
	}
	if s.cfg.History {
		versions, err := structs.Decode[version](nil, rec)
		for row, v := range versions {
			events[row].version = v
		}
		return events, err
	}
	stamps, err := structs.Decode[stamp](nil, rec)
	for row, v := range stamps {
		events[row].stamp = v
	}
	return events, err
}

// recall puts the stored rows that where selects among the events of their keys.
func (s *settlement) recall(ctx context.Context, where lake.Filter) error {
	return s.eachStored(ctx, where, func(values arrow.RecordBatch, rows []*event) error {
		for _, e := range rows {
			e.row.Source = int32(len(s.batches))
			s.link(e)
		}
		s.batches = append(s.batches, batch.Retained(values))
		return nil
	})
}

// reach selects the stored rows that the commit's cuts may remove.
func (s *settlement) reach() lake.Filter {
	var reaches []lake.Filter
	for _, c := range s.newCuts {
		reaches = append(reaches, c.reach())
	}
	return lake.Or(reaches...)
}

// eachUntouched is eachStored for the rows within reach of the commit's cuts, but for the
// keys that have events.
func (s *settlement) eachUntouched(ctx context.Context, visit func(arrow.RecordBatch, []*event) error) error {
	if len(s.newCuts) == 0 {
		return nil
	}
	return s.eachStored(ctx, s.reach(), func(values arrow.RecordBatch, rows []*event) error {
		return visit(values, slices.DeleteFunc(rows, func(e *event) bool { return s.lastOf(e.key) != nil }))
	})
}

// rowsOf returns events as rows of the target, given the batches that they refer to.
func (s *settlement) rowsOf(ctx context.Context, from []arrow.RecordBatch, events []*event) (arrow.RecordBatch, error) {
	stamps, err := s.stampsOf(ctx, events)
	if err != nil {
		return nil, err
	}
	defer stamps.Release()
	refs, width := make([]batch.Ref, len(events)), s.layout.values.NumFields()
	var gapped []int
	for i, e := range events {
		refs[i] = e.row
		if e.gaps != nil {
			gapped = append(gapped, i)
		}
	}
	return batch.Build(s.rowSchema(), len(events), func(column int) (arrow.Array, error) {
		if column >= width {
			return batch.Retained(stamps.Column(column - width)), nil
		}
		for _, i := range gapped {
			refs[i] = events[i].cell(column)
		}
		return batch.Gather(ctx, batch.Column(from, column), refs)
	})
}

func (s *settlement) rowSchema() *arrow.Schema {
	return arrow.NewSchema(append(s.layout.values.Fields(), s.layout.stamps.Fields()...), nil)
}

func (s *settlement) stampsOf(ctx context.Context, events []*event) (arrow.RecordBatch, error) {
	if s.cfg.History {
		versions := make([]version, len(events))
		for i, e := range events {
			versions[i] = e.version
		}
		return structs.Encode(ctx, versions)
	}
	stamps := make([]stamp, len(events))
	for i, e := range events {
		stamps[i] = e.stamp
	}
	return structs.Encode(ctx, stamps)
}

// eachBatchOf lends events as rows of the target, some at a time.
func (s *settlement) eachBatchOf(
	ctx context.Context, from []arrow.RecordBatch, events []*event, visit func(arrow.RecordBatch) error,
) error {
	for some := range slices.Chunk(events, 8<<10) {
		rec, err := s.rowsOf(ctx, from, some)
		if err != nil {
			return err
		}
		err = visit(rec)
		rec.Release()
		if err != nil {
			return err
		}
	}
	return nil
}

var errOffsets = errors.New("a key's new event has a lower offset than its row, so the topic has been " +
	"created again, has gained partitions, or is read again; mirror it into an empty table")

// expectsOlder reports whether the attempt's events may well be older than the target's rows.
func (s *settlement) expectsOlder() bool {
	a := s.seat.Attempt()
	return a.Repeating() || a.Replaying() || a.History == nil
}
