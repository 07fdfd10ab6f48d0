package debezium

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/run/part"
	"github.com/medallion/medallion/internal/text/avrodata"
	"github.com/medallion/medallion/internal/text/decode"
)

// A layout is the target's columns during one attempt, and the ways to fill them.
type layout struct {
	target part.Target
	stamps *arrow.Schema

	// values has the database's columns in the target's types, all optional.
	values   *arrow.Schema
	required []int
	key      []int

	byAvro   map[*avrodata.Type]*plan
	byPrefix []*plan
	bare     *plan // for JSON without schemas
}

// A plan decodes the events of one schema.
type plan struct {
	prefix   []byte // what comes before the payload, in JSON with schemas
	columns  []column
	key      []int     // among columns
	decoders sync.Pool // of *decode.Rows
	err      error     // what is wrong with each of them
}

func (m *mirror) newLayout(ctx context.Context) (*layout, error) {
	l := &layout{target: m.seat.Attempt().Target, stamps: stampSchema, byAvro: map[*avrodata.Type]*plan{}}
	if l.target == nil {
		return nil, errors.New("a mirror's step works only in its stage")
	}
	if m.cfg.History {
		l.stamps = versionSchema
	}
	all, err := l.target.Columns()
	if err != nil {
		return nil, err
	}
	isHistory := all.HasField("_valid_to")
	if isHistory != m.cfg.History && (isHistory || all.HasField(opColumn)) {
		return nil, errors.New("History has changed since the target was first written; mirror into a new table")
	}
	var values []arrow.Field
	for _, f := range all.Fields() {
		if l.stamps.HasField(f.Name) {
			continue
		}
		if !f.Nullable {
			l.required = append(l.required, len(values))
		}
		f.Nullable = true
		values = append(values, f)
	}
	l.values = arrow.NewSchema(values, nil)
	if l.key, err = batch.Columns(l.values, m.cfg.Key...); err != nil {
		return nil, fmt.Errorf("Key: the target has %w", err)
	}
	return l, l.target.Widen(ctx, l.stamps)
}

// follow lets the target take some columns of the database.
func (l *layout) follow(ctx context.Context, columns []column) error {
	for _, c := range columns {
		if versionSchema.HasField(c.Name) {
			return fmt.Errorf("the database has a column %q, which is a name of the mirror's own; exclude it", c.Name)
		}
	}
	return l.target.Widen(ctx, arrow.NewSchema(columns, nil))
}

// planOf returns the plan for a record, and its envelope as JSON. An error fails the run.
func (m *mirror) planOf(ctx context.Context, message decode.Message) (p *plan, envelope []byte, err error) {
	l := m.layout
	if message.Avro != nil {
		from := avrodata.Reader{Data: message.Body}
		envelope = from.AppendJSON(nil, message.Avro)
		if err := from.End(); err != nil {
			return &plan{err: err}, nil, nil
		}
		if l.byAvro[message.Avro] == nil {
			columns, fault := columnsOfAvro(message.Avro)
			l.byAvro[message.Avro], err = m.newPlan(ctx, columns, fault)
		}
		return l.byAvro[message.Avro], envelope, err
	}
	for _, p := range slices.Backward(l.byPrefix) {
		if rest, ok := bytes.CutPrefix(message.Body, p.prefix); ok {
			return p, payloadIn(rest), nil
		}
	}
	if !hasSchema(message.Body) {
		p, err = m.barePlan(ctx)
		return p, message.Body, err
	}
	return m.planOfNewSchema(ctx, message.Body)
}

// hasSchema tells the converter's wrapping by its first key.
func hasSchema(record []byte) bool {
	key := record[slices.Index(record, '"')+1:]
	const schema, payload = `schema"`, `payload"`
	return len(key) >= len(payload) && (string(key[:len(schema)]) == schema || string(key[:len(payload)]) == payload)
}

// payloadIn takes the wrapping's last brace from what follows a plan's prefix.
func payloadIn(rest []byte) []byte { return bytes.TrimSuffix(bytes.TrimSpace(rest), []byte("}")) }

func (m *mirror) planOfNewSchema(ctx context.Context, record []byte) (*plan, []byte, error) {
	const maxPlans = 64
	schema, schemaEnd := decode.Member(record, "schema")
	payload, end := decode.Member(record, "payload")
	if schema == nil || payload == nil {
		return &plan{err: errors.New("the record is not whole JSON with a schema and a payload")}, nil, nil
	}
	columns, fault := columnsOfJSON(schema)
	p, err := m.newPlan(ctx, columns, fault)
	if l := m.layout; err == nil && schemaEnd < end {
		p.prefix = bytes.Clone(record[:end-len(payload)])
		l.byPrefix = append(l.byPrefix[max(0, len(l.byPrefix)+1-maxPlans):], p)
	}
	return p, payload, err
}

func (m *mirror) barePlan(ctx context.Context) (_ *plan, err error) {
	l := m.layout
	if l.bare != nil {
		return l.bare, nil
	}
	var columns, typed []column
	for _, f := range l.values.Fields() {
		if _, ok := m.types[f.Name]; !ok {
			columns = append(columns, columnOfTarget(f.Name, f))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(m.types)) {
		typed = append(typed, m.types[name])
	}
	if err := l.follow(ctx, typed); err != nil {
		return nil, err
	}
	l.bare = m.planFor(append(columns, typed...))
	return l.bare, l.bare.err
}

func (m *mirror) newPlan(ctx context.Context, columns []column, fault error) (*plan, error) {
	if fault != nil {
		return &plan{err: fault}, nil
	}
	p := m.planFor(columns)
	if p.err != nil {
		return p, nil
	}
	return p, m.layout.follow(ctx, columns)
}

func optional(name string, dt arrow.DataType) arrow.Field {
	return arrow.Field{Name: name, Type: dt, Nullable: true}
}

// planFor reads only the key of a row before its change: a delete makes up the rest.
func (m *mirror) planFor(columns []column) *plan {
	p := &plan{columns: columns}
	row := arrow.NewSchema(columns, nil)
	key, err := batch.Columns(row, m.cfg.Key...)
	if err != nil {
		p.err = fmt.Errorf("Key: the event has %w", err)
		return p
	}
	long := arrow.PrimitiveTypes.Int64
	envelope := []arrow.Field{
		atBefore: optional("before", arrow.StructOf(batch.Pick(columns, key)...)),
		atAfter:  optional("after", arrow.StructOf(columns...)),
		atSource: optional("source", arrow.StructOf(
			optional("connector", text), optional("snapshot", text), optional("sequence", text),
			optional("lsn", long), optional("ts_ms", long), optional("ts_us", long),
		)),
		optional("op", text), optional("ts_ms", long), optional("ts_us", long),
	}
	newDecoder := func() (*decode.Rows, error) {
		return decode.New(arrow.NewSchema(envelope, nil), decode.Options{Exact: true, StraysOf: "after"})
	}
	p.key = key
	_, p.err = newDecoder()
	p.decoders.New = func() any {
		rows, _ := newDecoder() // The first has shown that it cannot fail.
		return rows
	}
	return p
}

// The positions of some columns of a decoded envelope.
const (
	atBefore = iota
	atAfter
	atSource
)
