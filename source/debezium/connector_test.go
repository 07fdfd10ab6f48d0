package debezium_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/medallion/medallion/source/kafka"
)

const (
	topic       = "shop.public.notes"
	partitions  = 3
	placeholder = "__debezium_unavailable_value"
)

type object = map[string]any

// A note is a row of the database, whose body is too large for the log.
type note struct {
	ID    int64  `arrow:"id"`
	Title string `arrow:"title"`
	Body  string `arrow:"body"`
}

// A connector is a table of notes, and the events that Debezium sends for it.
type connector struct {
	rows    map[int64]note
	schemas bool

	sent        []kafka.Record // without offsets
	log         [partitions][]kafka.Record
	lsn, commit int64
	clock       time.Time

	// versions counts the changes that a history must have.
	versions int
}

func newConnector(schemas bool) *connector {
	return &connector{rows: map[int64]note{}, schemas: schemas, lsn: 1000, clock: time.Unix(1_780_000_000, 0)}
}

var noteFields = []object{
	{"field": "id", "type": "int64"}, {"field": "title", "type": "string"}, {"field": "body", "type": "string"},
}

// withSchema wraps an envelope as Connect's converter does.
func withSchema(fields []object, envelope []byte) []byte {
	row := func(name string) object { return object{"field": name, "type": "struct", "fields": fields} }
	schema := must(json.Marshal(object{"type": "struct", "fields": []object{row("before"), row("after")}}))
	return fmt.Appendf(nil, `{"schema":%s,"payload":%s}`, schema, envelope)
}

// envelope returns an event at the connector's position.
func (c *connector) envelope(op string, before, after object, snapshot string) []byte {
	c.clock = c.clock.Add(time.Millisecond)
	source := object{
		"connector": "postgresql", "lsn": c.lsn, "ts_ms": c.clock.UnixMilli(), "snapshot": snapshot,
		"sequence": fmt.Sprintf(`["%d","%d"]`, c.commit, c.lsn), "table": "notes",
	}
	return must(json.Marshal(object{
		"op": op, "before": before, "after": after, "source": source, "ts_ms": c.clock.UnixMilli(),
	}))
}

func (c *connector) emit(id int64, envelope []byte, headers ...kafka.Header) {
	if c.schemas && envelope != nil {
		envelope = withSchema(noteFields, envelope)
	}
	key := fmt.Appendf(nil, `{"id":%d}`, id)
	c.send(kafka.Record{Topic: topic, Partition: int32(id % partitions), Key: key, Payload: envelope, Headers: headers})
}

func (c *connector) send(r kafka.Record) {
	c.sent = append(c.sent, r)
	r.Offset = int64(len(c.log[r.Partition]))
	c.log[r.Partition] = append(c.log[r.Partition], r)
}

func (c *connector) begin() {
	c.commit, c.lsn = c.lsn+5, c.lsn+10
}

func fieldsOf(n note) object { return object{"id": n.ID, "title": n.Title, "body": n.Body} }

func (c *connector) insert(n note) {
	c.begin()
	c.rows[n.ID] = n
	c.versions++
	c.emit(n.ID, c.envelope("c", nil, fieldsOf(n), "false"))
}

// retitle leaves the body as it is.
func (c *connector) retitle(id int64, title string) {
	c.begin()
	c.rows[id] = note{id, title, c.rows[id].Body}
	c.versions++
	c.emit(id, c.envelope("u", nil, fieldsOf(note{id, title, placeholder}), "false"))
}

func (c *connector) rewrite(n note) {
	c.begin()
	c.rows[n.ID] = n
	c.versions++
	c.emit(n.ID, c.envelope("u", nil, fieldsOf(n), "false"))
}

func (c *connector) remove(id int64, headers ...kafka.Header) {
	c.begin()
	delete(c.rows, id)
	c.versions++
	c.emit(id, c.envelope("d", fieldsOf(note{ID: id}), nil, "false"), headers...)
	c.emit(id, nil)
}

func (c *connector) move(from, to int64) {
	n := c.rows[from]
	c.remove(from, kafka.Header{Key: "__debezium.newkey"})
	c.rows[to] = note{to, n.Title, n.Body}
	c.versions++
	c.emit(to, c.envelope("c", nil, fieldsOf(note{to, n.Title, placeholder}), "false"))
}

func (c *connector) truncate(partition int64) {
	c.begin()
	clear(c.rows)
	c.emit(partition, c.envelope("t", nil, nil, "false"))
}

func (c *connector) snapshot() {
	c.begin()
	ids := slices.Sorted(maps.Keys(c.rows))
	for i, id := range ids {
		marker := "true"
		if i == len(ids)-1 {
			marker = "last"
		}
		c.emit(id, c.envelope("r", nil, fieldsOf(c.rows[id]), marker))
	}
}

// restart sends the last events again.
func (c *connector) restart(events int) {
	from := max(0, len(c.sent)-events)
	again := slices.Clone(c.sent[from:])
	c.sent = c.sent[:from]
	for _, r := range again {
		c.send(r)
	}
}

func (c *connector) notes() []note { return slices.Collect(maps.Values(c.rows)) }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
