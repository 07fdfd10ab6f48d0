package debezium

import (
	"crypto/md5"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/google/uuid"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/rowkey"
)

// An op is the kind of an event, by its letter.
type op byte

const (
	opCreate   op = 'c'
	opRead     op = 'r'
	opUpdate   op = 'u'
	opDelete   op = 'd'
	opTruncate op = 't'
)

// opOf returns 0 for text that names none.
func opOf(text string) op {
	if len(text) == 1 && slices.Contains([]op{opCreate, opRead, opUpdate, opDelete, opTruncate}, op(text[0])) {
		return op(text[0])
	}
	return 0
}

func (o op) String() string { return string([]byte{byte(o)}) }

func (o op) MarshalText() ([]byte, error) { return []byte{byte(o)}, nil }

func (o *op) UnmarshalText(text []byte) error {
	if *o = opOf(string(text)); *o == 0 {
		return fmt.Errorf("%.40q is no op", text)
	}
	return nil
}

// An event is one change, or a stored row that stands for an earlier one. It has no pointers: see [store].
type event struct {
	id       eventID
	previous eventID // of the same key
	key      rowkey.Hash
	row      batch.Ref // among the batches of values

	// What its [version] says.
	offset, lsn       int64
	changedAt, sentAt micros
	snapshot          int64  // if inSnapshot
	validTo           micros // if ended
	op                op
	inSnapshot, ended bool
	current           bool

	partition    int32
	gaps         int32 // their number, or 0 for most
	commit       int64
	pastLetter   int64 // the offset after the last letter of its key, if it needs the row before
	endsSnapshot bool
	movesKey     bool // whether it is the delete of a key that has changed
	suspect      bool // whether it seems to have been sent before
	sifted       bool // whether an earlier commit has found it to be no copy
	stored       bool
	dropped      bool // whether it has been taken out of the commit
}

// gaps are the columns whose values an event may lack.
type gaps struct {
	unchanged []int // those with a placeholder
	doubtful  []int // those with a NULL that may be one

	raw batch.Ref // the record, among a mirror's raw rows

	progress progress
	awaits   bool        // whether an event that has yet to come may fill them
	taken    []batch.Ref // for each of unchanged
}

// set works in place, since copying a mark that has just been made stalls the processor.
func (m *mark) set(e *event) {
	m.Commit, m.LSN = e.commit, e.lsn
	m.Key[0], m.Key[1] = e.key.Hi, e.key.Lo
	m.Op, m.Micros = e.op, int64(e.changedAt)
	m.End = e.offset + 1
}

// envelopes are decoded events.
type envelopes struct {
	before, after *array.Struct

	op, connector, snapshot, sequence *array.String
	lsn                               *array.Int64
	changedAt, sentAt                 moments
}

// moments are times that older connectors give only in milliseconds.
type moments struct{ millis, micros *array.Int64 }

// at reports whether a row has a time, which the state can spell.
func (m moments) at(row int) (micros, bool) {
	const endMillis = 253_402_300_800_000 // of the year 9999
	millis := m.millis.Value(row)
	known := m.millis.IsValid(row) && millis >= 0 && millis < endMillis
	if m.micros.IsNull(row) {
		return micros(1000 * millis), known
	}
	exact := m.micros.Value(row)
	return micros(exact), known && exact >= 0 && exact < 1000*endMillis
}

// envelopesOf lends the columns of a batch that a [plan] has made.
func envelopesOf(rec arrow.RecordBatch) envelopes {
	source, rest := rec.Column(atSource).(*array.Struct), rec.Columns()[atSource+1:]
	return envelopes{
		before:    rec.Column(atBefore).(*array.Struct),
		after:     rec.Column(atAfter).(*array.Struct),
		connector: source.Field(0).(*array.String),
		snapshot:  source.Field(1).(*array.String),
		sequence:  source.Field(2).(*array.String),
		lsn:       source.Field(3).(*array.Int64),
		changedAt: moments{source.Field(4).(*array.Int64), source.Field(5).(*array.Int64)},
		op:        rest[0].(*array.String),
		sentAt:    moments{rest[1].(*array.Int64), rest[2].(*array.Int64)},
	}
}

// read fills in what an envelope says of an event, or returns what is wrong with it.
func (v envelopes) read(row int, e *event) error {
	kind := opOf(v.op.Value(row))
	changedAt, hasChangedAt := v.changedAt.at(row)
	sentAt, hasSentAt := v.sentAt.at(row)
	switch {
	case v.op.IsNull(row) || v.connector.IsNull(row):
		return errNoEnvelope
	case v.connector.Value(row) != "postgresql":
		return fmt.Errorf("the event is from the connector %.40q, and only postgresql is known", v.connector.Value(row))
	case kind == 0:
		return fmt.Errorf("the event has the op %.40q, which is no change to a row", v.op.Value(row))
	case v.lsn.IsNull(row) && kind != opRead:
		return errors.New("the event lacks source.lsn")
	case !hasChangedAt || !hasSentAt:
		return errors.New("the event or its source lacks ts_ms, or has a ts_ms or ts_us outside the years 1970 to 9999")
	case kind != opDelete && kind != opTruncate && v.after.IsNull(row):
		return errors.New("the event has no after")
	}
	e.op, e.lsn = kind, v.lsn.Value(row)
	e.changedAt, e.sentAt = changedAt, sentAt
	e.commit = commitIn(v.sequence.Value(row))
	if e.op == opRead && v.snapshot.Value(row) != "incremental" {
		e.snapshot, e.inSnapshot = e.lsn, true
		e.endsSnapshot = strings.HasPrefix(v.snapshot.Value(row), "last")
	}
	return nil
}

// commitIn returns the first number of a sequence such as ["24023128","24023296"], or 0.
func commitIn(sequence string) (commit int64) {
	for i := 0; i < len(sequence) && sequence[i] != ','; i++ {
		if digit := sequence[i] - '0'; digit <= 9 {
			commit = 10*commit + int64(digit)
		}
	}
	return commit
}

// placeholder stands for a large value that an update has not changed.
const placeholder = "__debezium_unavailable_value"

// placeholderUUID is Java's UUID.nameUUIDFromBytes of the placeholder.
var placeholderUUID = func() string {
	id := uuid.UUID(md5.Sum([]byte(placeholder)))
	id[6] = id[6]&0x0f | 0x30
	id[8] = id[8]&0x3f | 0x80
	return id.String()
}()

// placeholderTest returns nil for a column that never has the placeholder.
func placeholderTest(col arrow.Array) func(row int) bool {
	if value := batch.BytesOf(col); value != nil {
		return func(row int) bool {
			text := value(row)
			return len(text) > 0 && placeholderGlances[glanceAt(text)] && slices.Contains(placeholders, string(text))
		}
	}
	list, ok := col.(*array.List)
	if !ok {
		return nil
	}
	elements := list.ListValues()
	value := batch.BytesOf(elements)
	return func(row int) bool {
		start, end := list.ValueOffsets(row)
		if value != nil {
			return end-start == 1 && slices.Contains([]string{placeholder, placeholderUUID}, string(value(int(start))))
		}
		matches := end-start == int64(len(placeholder))
		for i := 0; i < len(placeholder) && matches; i++ {
			matches = elements.ValueStr(int(start)+i) == strconv.Itoa(int(placeholder[i]))
		}
		return matches
	}
}

// placeholders are its forms in a column of text, which may keep encoded bytes or JSON.
var placeholders = []string{
	placeholder,
	base64.StdEncoding.EncodeToString([]byte(placeholder)),
	hex.EncodeToString([]byte(placeholder)),
	`["` + placeholder + `"]`,
	`["` + placeholderUUID + `"]`,
	strings.ReplaceAll(fmt.Sprintf("%d", []byte(placeholder)), " ", ","),
	`{"` + placeholder + `":"` + placeholder + `"}`,
}

// placeholderGlances spares most values the comparisons.
var placeholderGlances = func() (has [256]bool) {
	for _, form := range placeholders {
		has[glanceAt([]byte(form))] = true
	}
	return has
}()

func glanceAt(text []byte) uint8 { return uint8(len(text)) + text[0] }

// hidesPlaceholder reports whether a column is an array for which the connector sends NULL instead.
func hidesPlaceholder(col arrow.Array) bool {
	list, ok := col.(*array.List)
	return ok && batch.BytesOf(list.ListValues()) == nil && !arrow.IsInteger(list.ListValues().DataType().ID())
}
