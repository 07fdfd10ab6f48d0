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
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/google/uuid"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/rowkey"
)

// The values of op.
const (
	opCreate   = "c"
	opRead     = "r"
	opUpdate   = "u"
	opDelete   = "d"
	opTruncate = "t"
)

var ops = []string{opCreate, opRead, opUpdate, opDelete, opTruncate}

// An event is one change, or a stored row that stands for an earlier one.
type event struct {
	version
	row batch.Ref // among the batches of values
	key rowkey.Hash

	partition    int32
	commit       int64
	pastLetter   int64 // the offset after the last letter of its key, if it needs the row before
	endsSnapshot bool
	movesKey     bool // whether it is the delete of a key that has changed
	suspect      bool // whether it seems to have been sent before
	sifted       bool // whether the search for copies has passed it
	stored       bool

	previous *event // of the same key
	*gaps           // nil for most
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

func (e *event) mark() mark {
	key := [2]uint64{e.key.Hi, e.key.Lo}
	return mark{Commit: e.commit, LSN: e.LSN, Op: e.Op, Key: key, Micros: e.ChangedAt.UnixMicro()}
}

// cell returns where the event's value for a column is.
func (e *event) cell(column int) batch.Ref {
	if e.gaps != nil {
		if at := slices.Index(e.unchanged, column); at >= 0 {
			return e.taken[at]
		}
	}
	return e.row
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

func (m moments) at(row int) time.Time {
	if m.micros.IsValid(row) {
		return time.UnixMicro(m.micros.Value(row)).UTC()
	}
	return time.UnixMilli(m.millis.Value(row)).UTC()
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
	op := slices.Index(ops, v.op.Value(row))
	switch {
	case v.op.IsNull(row) || v.connector.IsNull(row):
		return errNoEnvelope
	case v.connector.Value(row) != "postgresql":
		return fmt.Errorf("the event is from the connector %.40q, and only postgresql is known", v.connector.Value(row))
	case op < 0:
		return fmt.Errorf("the event has the op %.40q, which is no change to a row", v.op.Value(row))
	case v.lsn.IsNull(row) && ops[op] != opRead, v.changedAt.millis.IsNull(row), v.sentAt.millis.IsNull(row):
		return errors.New("the event lacks source.lsn, source.ts_ms or ts_ms")
	case ops[op] != opDelete && ops[op] != opTruncate && v.after.IsNull(row):
		return errors.New("the event has no after")
	}
	e.Op, e.LSN = ops[op], v.lsn.Value(row)
	e.ChangedAt, e.SentAt = v.changedAt.at(row), v.sentAt.at(row)
	e.commit = commitIn(v.sequence.Value(row))
	if snapshot := v.snapshot.Value(row); e.Op == opRead && snapshot != "incremental" {
		e.Snapshot, e.endsSnapshot = &e.LSN, strings.HasPrefix(snapshot, "last")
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
			return slices.ContainsFunc(placeholders, func(form string) bool { return form == string(text) })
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

// hidesPlaceholder reports whether a column is an array for which the connector sends NULL instead.
func hidesPlaceholder(col arrow.Array) bool {
	list, ok := col.(*array.List)
	return ok && batch.BytesOf(list.ListValues()) == nil && !arrow.IsInteger(list.ListValues().DataType().ID())
}
