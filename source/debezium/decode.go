package debezium

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/compute"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/origin"
	"github.com/medallion/medallion/internal/rows/rowkey"
	"github.com/medallion/medallion/internal/text/conform"
	"github.com/medallion/medallion/internal/text/decode"
)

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
	defer func() { batch.Release(d.pieces) }()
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

	// The run of records that have one plan.
	plan *plan
	rows []int

	pieces []arrow.RecordBatch
	made   int32   // the rows of pieces
	kept   []int32 // the records that may yet be rejected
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

// wants reports whether a record is an event of the mirror's table. A tombstone is none.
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
	return len(d.payload(row)) > 0, nil
}

func (d *decoding) add(ctx context.Context, row int) (err error) {
	if wanted, err := d.wants(row); err != nil || !wanted {
		return err
	}
	message := decode.Message{Body: d.payload(row)}
	if format := decode.Format(d.cfg.Format); format.Framed() {
		if message, err = format.Open(ctx, message.Body); err != nil {
			return d.reject(ctx, row, err)
		}
	} else if message.Body[0] == 0 {
		return errors.New("the events name their schemas in a registry; set Format")
	}
	p, envelope, err := d.planOf(ctx, message)
	switch {
	case err != nil:
		return err
	case p.err != nil:
		return d.reject(ctx, row, p.err)
	case p != d.plan:
		if err := d.flush(ctx); err != nil {
			return err
		}
		d.plan = p
	}
	if reason := p.rows.Add(nil, envelope); reason != nil {
		return d.reject(ctx, row, reason)
	}
	d.rows = append(d.rows, row)
	if p == d.layout.bare {
		return d.followStrays(ctx, p.rows.Strays())
	}
	return nil
}

// followStrays adds the columns that an event without a schema is the first to show.
func (d *decoding) followStrays(ctx context.Context, strays []decode.Stray) error {
	var fresh []column
	for _, stray := range strays {
		if name, ok := strings.CutPrefix(stray.Path, "after."); ok && !d.isWithinColumn(name) {
			fresh = append(fresh, columnOfValue(name, stray.Value))
		}
	}
	if len(fresh) == 0 {
		return nil
	}
	return d.layout.follow(ctx, fresh)
}

func (d *decoding) isWithinColumn(path string) bool {
	return slices.ContainsFunc(d.plan.columns, func(c column) bool {
		return c.Type.ID() == arrow.STRUCT && strings.HasPrefix(path, c.Name+".")
	})
}

func (d *decoding) reject(ctx context.Context, row int, reason error) error {
	if errors.As(reason, new(decode.Unavailable)) {
		return reason
	}
	d.state.Graves.watch(d.partitions.Value(row), d.offsets.Value(row))
	return rejectRecord(origin.At(ctx, d.in, row), d.in, row, reason)
}

func rejectRecord(ctx context.Context, in arrow.RecordBatch, row int, reason error) error {
	record := origin.Records(in)(row)
	bad := medallion.Rejected{Payload: record.Payload, Origin: record.Origin, Step: origin.DecodeStep, Reason: reason}
	return medallion.Reject(ctx, bad)
}

// flush makes events of the run of records.
func (d *decoding) flush(ctx context.Context) error {
	rows := d.rows
	if len(rows) == 0 {
		return ctx.Err()
	}
	d.rows = nil
	decoded := d.plan.rows.Batch(ctx)
	defer decoded.Release()
	v := envelopesOf(decoded)
	events, faults := make([]event, len(rows)), map[int]error{}
	for i := range events {
		if err := v.read(i, &events[i]); err != nil {
			faults[i] = err
		}
	}
	own, err := d.valuesOf(ctx, v, events)
	if err != nil {
		return err
	}
	defer own.Release()
	if err := d.followLongs(ctx, own); err != nil {
		return err
	}
	d.findGaps(v, own, events)

	unfit := map[int]bool{}
	values, err := conform.Rows(ctx, own, d.layout.values, decode.Options{}, func(i int, reason error) error {
		faults[i], unfit[i] = reason, true
		return nil
	})
	if err != nil {
		return fmt.Errorf("the target cannot follow the database: %w", err)
	}
	d.pieces = append(d.pieces, values)
	return d.keep(ctx, run{rows, events, faults, unfit}, values)
}

// A run is the events of some records. Those that are unfit have no row among its values.
type run struct {
	records []int
	events  []event
	faults  map[int]error
	unfit   map[int]bool
}

func (d *decoding) keep(ctx context.Context, r run, values arrow.RecordBatch) error {
	keys, err := rowkey.Of(values, d.layout.key)
	if err != nil {
		return err
	}
	row := -1
	for i, record := range r.records {
		e, reason := &r.events[i], r.faults[i]
		if !r.unfit[i] {
			row++
		}
		if reason == nil {
			reason = d.checkNulls(e, values, row)
		}
		if reason == nil && d.mayRevive(e, record) {
			reason = errForgotten
		}
		if reason != nil {
			if err := d.reject(ctx, record, reason); err != nil {
				return err
			}
			continue
		}
		e.row, e.key = batch.Ref{Source: d.given, Row: d.made + int32(row)}, keys[row]
		e.partition, e.Offset = d.partitions.Value(record), d.offsets.Value(record)
		e.movesKey = e.Op == opDelete && hasHeader(d.in, record, "__debezium.newkey")
		if e.gaps != nil {
			e.raw = batch.Ref{Source: int32(len(d.raw)), Row: int32(len(d.kept))}
			d.kept = append(d.kept, int32(record))
		}
		d.events = append(d.events, e)
	}
	d.made += int32(values.NumRows())
	return nil
}

// mayRevive reports whether a replayed event may be older than a forgotten delete of its key.
func (d *decoding) mayRevive(e *event, record int) bool {
	makesRow := e.Op != opDelete && e.Op != opTruncate
	return makesRow && d.seat.Attempt().Replaying() &&
		d.state.Graves.hasForgotten(d.partitions.Value(record), d.offsets.Value(record))
}

func (d *decoding) checkNulls(e *event, values arrow.RecordBatch, row int) error {
	for _, at := range d.layout.key {
		if e.Op != opTruncate && values.Column(at).IsNull(row) {
			return fmt.Errorf("the event has no value for the key column %q", values.ColumnName(at))
		}
	}
	for _, at := range d.layout.required {
		if e.Op != opTruncate && e.Op != opDelete && values.Column(at).IsNull(row) {
			return fmt.Errorf("required column %q has no value", values.ColumnName(at))
		}
	}
	return nil
}

// valuesOf returns each event's row after its change or, for a delete, its key.
func (d *decoding) valuesOf(ctx context.Context, v envelopes, events []event) (arrow.RecordBatch, error) {
	sides := make([]batch.Ref, len(events))
	for i := range events {
		sides[i].Row = int32(i)
		if events[i].Op == opDelete {
			sides[i].Source = 1
		}
	}
	return batch.Build(arrow.NewSchema(d.plan.columns, nil), len(events), func(i int) (arrow.Array, error) {
		if at := slices.Index(d.cfg.Key, d.plan.columns[i].Name); at >= 0 {
			return batch.Gather(ctx, []arrow.Array{v.after.Field(i), v.before.Field(at)}, sides)
		}
		return batch.Retained(v.after.Field(i)), nil
	})
}

// followLongs widens the integer columns for which only a value shows that they are too narrow.
func (d *decoding) followLongs(ctx context.Context, own arrow.RecordBatch) error {
	isWide := func(v int64) bool { return v < math.MinInt32 || v > math.MaxInt32 }
	for i, col := range own.Columns() {
		longs, ok := col.(*array.Int64)
		stored, _ := d.layout.values.FieldsByName(own.ColumnName(i))
		if !ok || len(stored) == 0 || stored[0].Type.ID() != arrow.INT32 {
			continue
		}
		if slices.ContainsFunc(longs.Int64Values(), isWide) {
			return d.layout.follow(ctx, d.plan.columns[i:i+1])
		}
	}
	return nil
}

// findGaps notes the values that events lack. With REPLICA IDENTITY FULL an update has a
// before, and lacks none.
func (d *decoding) findGaps(v envelopes, own arrow.RecordBatch, events []event) {
	for i, col := range own.Columns() {
		isPlaceholder, hides := placeholderTest(col), hidesPlaceholder(col)
		at := d.layout.values.FieldIndices(own.ColumnName(i))
		for row := 0; row < len(events) && isPlaceholder != nil && at != nil; row++ {
			e := &events[row]
			unchanged := (e.Op == opUpdate || e.Op == opCreate) && col.IsValid(row) && isPlaceholder(row)
			doubtful := hides && (e.Op == opUpdate || e.Op == opCreate) && col.IsNull(row) && v.before.IsNull(row)
			if e.gaps == nil && (unchanged || doubtful) {
				e.gaps = &gaps{}
			}
			if unchanged {
				e.unchanged = append(e.unchanged, at[0])
			} else if doubtful {
				e.doubtful = append(e.doubtful, at[0])
			}
		}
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
	if err := d.flush(ctx); err != nil {
		return nil, err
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
	return batch.Concat(ctx, d.pieces)
}
