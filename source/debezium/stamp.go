package debezium

import (
	"context"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/structs"
)

// A stamp is what a row of the target has beside the database's columns.
type stamp struct {
	Op        string    `arrow:"_op" json:"op"`
	Offset    int64     `arrow:"_offset" json:"offset"`
	LSN       int64     `arrow:"_lsn" json:"lsn"`
	ChangedAt time.Time `arrow:"_changed_at" json:"changed_at"`
	SentAt    time.Time `arrow:"_sent_at" json:"sent_at"`

	// Snapshot is the lsn of the last snapshot that had the row as it is.
	Snapshot *int64 `arrow:"_snapshot_lsn" json:"snapshot_lsn,omitempty"`
}

// A version is the stamp of a row of a history.
type version struct {
	stamp
	ValidTo *time.Time `arrow:"_valid_to"`
	Current bool       `arrow:"_current"`
}

const (
	opColumn     = "_op"
	offsetColumn = "_offset"
	lsnColumn    = "_lsn"
	sentAtColumn = "_sent_at"
)

// Their fields all have column types.
var (
	stampSchema, _   = structs.Schema[stamp]()
	versionSchema, _ = structs.Schema[version]()
)

// micros is a time as the target's columns count it.
type micros = arrow.Timestamp

func microsOf(t time.Time) micros { return micros(t.UnixMicro()) }

func timeOf(m micros) time.Time { return time.UnixMicro(int64(m)).UTC() }

func (e *event) stamp() stamp {
	s := stamp{Op: e.op.String(), Offset: e.offset, LSN: e.lsn}
	s.ChangedAt, s.SentAt = timeOf(e.changedAt), timeOf(e.sentAt)
	if e.inSnapshot {
		s.Snapshot = new(e.snapshot)
	}
	return s
}

// event returns the event that has a stamp, and as yet no row.
func (s stamp) event() (event, error) {
	e := event{offset: s.Offset, lsn: s.LSN}
	e.changedAt, e.sentAt = microsOf(s.ChangedAt), microsOf(s.SentAt)
	if s.Snapshot != nil {
		e.snapshot, e.inSnapshot = *s.Snapshot, true
	}
	err := e.op.UnmarshalText([]byte(s.Op))
	return e, err
}

func (v version) event() (event, error) {
	e, err := v.stamp.event()
	e.current = v.Current
	if v.ValidTo != nil {
		e.validTo, e.ended = microsOf(*v.ValidTo), true
	}
	return e, err
}

// eventsIn returns an event for each row of the target, whose stamps are of type T.
func eventsIn[T interface{ event() (event, error) }](rows arrow.RecordBatch) ([]event, error) {
	stamps, err := structs.Decode[T](nil, rows)
	events := make([]event, len(stamps))
	for row := 0; row < len(stamps) && err == nil; row++ {
		events[row], err = stamps[row].event()
	}
	return events, err
}

// stampsOf returns the columns of a [stamp] or of a [version], whichever schema has.
func stampsOf(ctx context.Context, schema *arrow.Schema, events []*event) arrow.RecordBatch {
	b := array.NewRecordBuilder(batch.Allocator(ctx), schema)
	defer b.Release()
	for _, column := range b.Fields() {
		column.Resize(len(events)) // Reserve would double it.
	}
	var (
		ops       = b.Field(0).(*array.StringBuilder)
		offsets   = b.Field(1).(*array.Int64Builder)
		lsns      = b.Field(2).(*array.Int64Builder)
		changedAt = b.Field(3).(*array.TimestampBuilder)
		sentAt    = b.Field(4).(*array.TimestampBuilder)
		snapshots = b.Field(5).(*array.Int64Builder)
	)
	ops.ReserveData(len(events))
	for _, e := range events {
		ops.UnsafeAppend([]byte{byte(e.op)})
		offsets.UnsafeAppend(e.offset)
		lsns.UnsafeAppend(e.lsn)
		changedAt.UnsafeAppend(e.changedAt)
		sentAt.UnsafeAppend(e.sentAt)
		appendIf(snapshots, e.snapshot, e.inSnapshot)
	}
	if schema == versionSchema {
		validTo, current := b.Field(6).(*array.TimestampBuilder), b.Field(7).(*array.BooleanBuilder)
		for _, e := range events {
			appendIf(validTo, e.validTo, e.ended)
			current.UnsafeAppend(e.current)
		}
	}
	return b.NewRecordBatch()
}

// A column's builder, which has room.
type builder[T any] interface {
	UnsafeAppend(value T)
	UnsafeAppendBoolToBitmap(valid bool)
}

// appendIf appends a value, or else NULL.
func appendIf[T any](b builder[T], value T, valid bool) {
	if valid {
		b.UnsafeAppend(value)
	} else {
		b.UnsafeAppendBoolToBitmap(false)
	}
}
