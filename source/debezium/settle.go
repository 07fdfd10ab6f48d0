package debezium

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/rowkey"
	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/filter"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/lake"
)

// batchRows fill whole Parquet pages, so that the writer need not join batches.
const batchRows = 8 << 10

// A settlement works out what the events of one commit do to the target.
type settlement struct {
	*mirror
	*intake
	tx    *lake.Table
	view  *scan.View
	stats medallion.Stats

	batches []arrow.RecordBatch // of values: the events', and then stored rows'
	newCuts []cut
}

// write is the stage's [pipeline.Writer].
func (m *mirror) write(ctx context.Context, tx *lake.Table, rows array.RecordReader) (medallion.Stats, error) {
	s := &settlement{mirror: m, intake: m.intake, tx: tx}
	defer s.forget()
	for rec, err := range batch.All(ctx, rows) {
		if err != nil {
			return medallion.Stats{}, err
		}
		if rec.NumRows() > 0 {
			s.batches = append(s.batches, batch.Retained(rec))
		}
	}
	if m.layout == nil || len(s.batches) != int(m.given) || !rows.Schema().Equal(m.layout.values) {
		return medallion.Stats{}, errors.New("debezium: a mirror's Steps must stay as they are; derive another table from it")
	}
	err := s.settle(ctx)
	s.state.Graves.trim()
	s.forget()
	return s.stats, wrap(err)
}

// forget frees the events and their values.
func (s *settlement) forget() {
	_ = s.ordering.Wait() // It can still be at work only after another error.
	batch.Release(s.batches)
	s.stats.Duplicates += s.replaced
	s.forgetEvents()
	s.batches, s.intake = nil, s.mirror.intake
}

func (s *settlement) settle(ctx context.Context) (err error) {
	if s.view, err = (*commit.Table)(s.tx).Load(ctx); err != nil {
		return err
	}
	if err := s.ordering.Wait(); err != nil {
		return err
	}
	if err := s.takeUpHeld(ctx); err != nil {
		return err
	}
	s.order()
	if err := s.ordering.Wait(); err != nil {
		return err
	}
	if err := s.dropResent(); err != nil {
		return err
	}
	s.takeCuts()
	if s.expectsOlder() {
		if err := s.exhume(); err != nil {
			return err
		}
	}
	if s.cfg.History {
		return s.writeHistory(ctx)
	}
	return s.writeCurrent(ctx)
}

func (s *settlement) takeCuts() {
	for _, e := range s.cuts {
		c := cut{Snapshot: e.endsSnapshot, LSN: e.lsn, ChangedAt: timeOf(e.changedAt), SentAt: timeOf(e.sentAt)}
		if (!c.Snapshot || s.cfg.WholeSnapshots) && s.state.addCut(c) {
			s.newCuts = append(s.newCuts, c)
		}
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
	ctx context.Context, where lake.Filter, visit func(values arrow.RecordBatch, rows []event) error,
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

func (s *settlement) storedEvents(rec, values arrow.RecordBatch) ([]event, error) {
	keys, err := rowkey.Of(values, s.layout.key)
	if err != nil {
		return nil, err
	}
	decode := eventsIn[stamp]
	if s.cfg.History {
		decode = eventsIn[version]
	}
	events, err := decode(rec)
	if err != nil {
		return nil, err
	}
	for row := range events {
		e := &events[row]
		e.row.Row, e.key, e.stored = int32(row), keys[row], true
	}
	return events, nil
}

// recall puts the stored rows that where selects among the events of their keys.
func (s *settlement) recall(ctx context.Context, where lake.Filter) error {
	return s.eachStored(ctx, where, func(values arrow.RecordBatch, rows []event) error {
		for e := range eventsOf(s.add(rows...)) {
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
	return s.eachStored(ctx, s.reach(), func(values arrow.RecordBatch, rows []event) error {
		touched := func(e *event) bool { return s.lastOf(e.key) != nil }
		return visit(values, slices.DeleteFunc(slices.Collect(eventsOf(rows)), touched))
	})
}

// rowsOf returns events as rows of the target, given the batches that they refer to.
func (s *settlement) rowsOf(ctx context.Context, from []arrow.RecordBatch, events []*event) (arrow.RecordBatch, error) {
	stamps := stampsOf(ctx, s.layout.stamps, events)
	defer stamps.Release()
	refs, width := make([]batch.Ref, len(events)), s.layout.values.NumFields()
	var gapped []int
	for i, e := range events {
		refs[i] = e.row
		if e.gaps != 0 {
			gapped = append(gapped, i)
		}
	}
	return batch.Build(s.rowSchema(), len(events), func(column int) (arrow.Array, error) {
		if column >= width {
			return batch.Retained(stamps.Column(column - width)), nil
		}
		for _, i := range gapped {
			refs[i] = s.cell(events[i], column)
		}
		return batch.Gather(ctx, batch.Column(from, column), refs)
	})
}

func (s *settlement) rowSchema() *arrow.Schema {
	return arrow.NewSchema(append(s.layout.values.Fields(), s.layout.stamps.Fields()...), nil)
}

// eachBatchOf lends events as rows of the target, some at a time.
func (s *settlement) eachBatchOf(
	ctx context.Context, from []arrow.RecordBatch, events []*event, visit func(arrow.RecordBatch) error,
) error {
	for some := range slices.Chunk(events, batchRows) {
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
