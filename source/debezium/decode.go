package debezium

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/compute"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/origin"
	"github.com/medallion/medallion/internal/rows/parallel"
	"github.com/medallion/medallion/internal/text/decode"
)

// framingBytes is what Confluent's framing puts before a record: a zero and a schema's id.
const framingBytes = 5

// rawRows are records that the write may have to reject. They are on the Go heap.
type rawRows = arrow.RecordBatch

// Process implements [medallion.Step]. It returns the values of the events, and keeps the
// rest of them for the write.
func (m *mirror) Process(ctx context.Context, in arrow.RecordBatch) (arrow.RecordBatch, error) {
	m.seat.Lock()
	defer m.seat.Unlock()
	if err := m.seat.Admit(ctx); err != nil {
		return nil, wrap(err)
	}
	origin.Announce(ctx, origin.DecodeStep)
	d, err := m.newDecoding(ctx, in)
	if err != nil {
		return nil, wrap(err)
	}
	m.room = slices.Grow(m.room[:0], int(in.NumRows()))[:in.NumRows()]
	defer clear(m.room)
	for row := range int(in.NumRows()) {
		if err := d.add(ctx, row); err != nil {
			return nil, wrap(err)
		}
	}
	out, err := d.finish(ctx)
	return out, wrap(err)
}

// A decoding is the work on one batch of records.
type decoding struct {
	*mirror
	in             arrow.RecordBatch
	topic, payload func(row int) []byte
	partitions     *array.Int32
	offsets        *array.Int64

	runs  []*run
	last  *run
	added int // how many records the runs have

	made int32   // the rows of values so far
	kept []int32 // the records that may yet be rejected
}

func (m *mirror) newDecoding(ctx context.Context, in arrow.RecordBatch) (_ *decoding, err error) {
	if m.layout == nil {
		if m.layout, err = m.newLayout(ctx); err != nil {
			return nil, err
		}
	}
	d := &decoding{mirror: m, in: in, topic: origin.Bytes(in, "topic"), payload: origin.Bytes(in, origin.Payload)}
	if at, err := batch.Columns(in.Schema(), "partition", "offset"); err == nil {
		d.partitions, _ = in.Column(at[0]).(*array.Int32)
		d.offsets, _ = in.Column(at[1]).(*array.Int64)
	}
	if d.topic == nil || d.payload == nil || d.partitions == nil || d.offsets == nil {
		return nil, fmt.Errorf("Source must yield the columns of kafka.Record, and has %q", batch.FieldNames(in.Schema()))
	}
	return d, nil
}

// wants reports whether a record is of the mirror's topic.
func (d *decoding) wants(row int) (bool, error) {
	topic := d.topic(row)
	switch {
	case d.cfg.Topic != "" && d.cfg.Topic != string(topic):
		return false, nil
	case d.state.Topic == "":
		d.state.Topic = string(topic)
	case d.state.Topic != string(topic):
		return false, fmt.Errorf("the target mirrors the topic %q, and the source has %q; set Topic", d.state.Topic, topic)
	}
	return true, nil
}

func (d *decoding) add(ctx context.Context, row int) (err error) {
	if wanted, err := d.wants(row); err != nil || !wanted {
		return err
	}
	message := decode.Message{Body: d.payload(row)}
	if len(message.Body) == 0 { // It is a tombstone.
		return nil
	}
	if format := decode.Format(d.cfg.Format); format.Framed() {
		if message, err = format.Open(ctx, message.Body); err != nil {
			return d.reject(ctx, row, err)
		}
	} else if message.Body[0] == 0 && len(message.Body) > framingBytes {
		return errors.New("the events name their schemas in a registry; set Format")
	}
	p, envelope, err := d.planOf(ctx, message)
	switch {
	case err != nil:
		return err
	case p.err != nil:
		return d.reject(ctx, row, p.err)
	}
	if d.last == nil || d.last.plan != p || len(d.last.records) == runRecords {
		d.last = &run{plan: p, layout: d.layout, records: d.room[d.added:d.added]}
		d.runs = append(d.runs, d.last)
	}
	d.last.records = append(d.last.records, record{row, envelope})
	d.added++
	return nil
}

func (d *decoding) reject(ctx context.Context, row int, reason error) error {
	if errors.As(reason, new(decode.Unavailable)) {
		return reason
	}
	d.state.noteLetter(d.placeOf(row))
	return rejectRecord(origin.At(ctx, d.in, row), d.in, row, reason)
}

func rejectRecord(ctx context.Context, in arrow.RecordBatch, row int, reason error) error {
	record := origin.Records(in)(row)
	bad := medallion.Rejected{Payload: record.Payload, Origin: record.Origin, Step: origin.DecodeStep, Reason: reason}
	return medallion.Reject(ctx, bad)
}

func (d *decoding) placeOf(row int) place {
	return place{Partition: d.partitions.Value(row), Offset: d.offsets.Value(row), Key: sentKey(d.in, row)}
}

// keep takes the events of a run that has been decoded, and rejects the bad ones.
func (d *decoding) keep(ctx context.Context, r *run) error {
	for _, columns := range r.needs {
		if err := d.layout.follow(ctx, columns); err != nil {
			return err
		}
	}
	if r.err != nil {
		return r.err
	}
	replaying := d.seat.Attempt().Replaying()
	for i := range r.records {
		record, e, reason := r.records[i].row, &r.events[i], r.faults[i]
		if reason == nil && replaying {
			reason = d.checkReplayed(e, d.placeOf(record))
		}
		if reason != nil {
			if err := d.reject(ctx, record, reason); err != nil {
				return err
			}
			e.dropped = true
			continue
		}
		e.row = batch.Ref{Source: d.given, Row: d.made + e.row.Row}
		e.partition, e.offset = d.partitions.Value(record), d.offsets.Value(record)
		if replaying {
			d.noteReplayed(e, d.placeOf(record))
		}
		e.movesKey = e.op == opDelete && hasHeader(d.in, record, "__debezium.newkey")
		if g := r.gaps[i]; g != nil {
			g.raw = batch.Ref{Source: int32(len(d.raw)), Row: int32(len(d.kept))}
			d.kept = append(d.kept, int32(record))
			d.intake.setGaps(e, g)
		}
		if e.needsRowBefore() {
			e.pastLetter = d.state.Letters.endBefore(d.placeOf(record))
		}
	}
	d.intake.runs = append(d.intake.runs, d.intake.add(r.events...))
	d.made += int32(r.values.NumRows())
	return nil
}

// checkReplayed refuses an event that may take a row back.
func (d *decoding) checkReplayed(e *event, at place) error {
	makesRow := e.op != opDelete && e.op != opTruncate
	switch {
	case makesRow && d.state.Graves.hasForgotten(at.Partition, at.Offset):
		return errForgotten
	case d.state.mayBeCopy(e, at):
		return errResending
	}
	return nil
}

func (d *decoding) noteReplayed(e *event, at place) {
	d.state.Letters.remove(at)
	if d.state.isCopy(at) {
		d.intake.copies = append(d.intake.copies, e)
	}
}

func hasHeader(in arrow.RecordBatch, row int, name string) bool {
	at := in.Schema().FieldIndices("headers")
	if at == nil {
		return false
	}
	headers, ok := in.Column(at[0]).(*array.List)
	if !ok || headers.IsNull(row) {
		return false
	}
	entries, ok := headers.ListValues().(*array.Struct)
	start, end := headers.ValueOffsets(row)
	for i := start; ok && i < end; i++ {
		if entries.Field(0).ValueStr(int(i)) == name {
			return true
		}
	}
	return false
}

func (d *decoding) finish(ctx context.Context) (arrow.RecordBatch, error) {
	pieces := make([]arrow.RecordBatch, len(d.runs))
	defer batch.Release(pieces)
	err := parallel.For(ctx, len(d.runs), func(ctx context.Context, i int) error {
		r := d.runs[i]
		r.err = r.decode(compute.WithAllocator(ctx, batch.Recycler))
		pieces[i] = r.values
		return nil
	})
	err = cmp.Or(d.intake.ordering.Wait(), err)
	for i := 0; i < len(d.runs) && err == nil; i++ {
		err = d.keep(ctx, d.runs[i])
	}
	if err != nil {
		return nil, err
	}
	if len(d.state.Held) == 0 { // Those come first, and only the write takes them up.
		d.order()
	}
	if len(d.kept) > 0 {
		raw, err := batch.Copy(compute.WithAllocator(ctx, memory.DefaultAllocator), d.in, d.kept)
		if err != nil {
			return nil, err
		}
		d.raw = append(d.raw, raw)
	}
	if d.made == 0 {
		return batch.Empty(ctx, d.layout.values), nil
	}
	d.given++
	return batch.Concat(ctx, pieces)
}
