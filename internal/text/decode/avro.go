package decode

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/text/avrodata"
)

// A Format takes payloads out of a framing that names their schema.
// Its field is hidden because source.Format shares it.
type Format struct {
	open func(ctx context.Context, payload []byte) (Message, error)
}

// NewFormat returns the format that has open as its [Format.Open].
func NewFormat(open func(ctx context.Context, payload []byte) (Message, error)) Format {
	return Format{open}
}

// Framed is false for the zero value, which cannot open anything.
func (f Format) Framed() bool { return f.open != nil }

// Open borrows a payload. An error is the payload's fault, unless it is [Unavailable].
func (f Format) Open(ctx context.Context, payload []byte) (Message, error) {
	return f.open(ctx, payload)
}

// A Message is one record in Avro or, if that is nil, in JSON.
type Message struct {
	Avro *avrodata.Type
	Body []byte

	// Outline, if set, tells the strings of JSON that are text from those that stand for bytes.
	Outline *avrodata.Type
}

// Unavailable is an error that says nothing about the record at hand, and so fails the run.
type Unavailable struct{ Cause error }

func (u Unavailable) Error() string { return u.Cause.Error() }
func (u Unavailable) Unwrap() error { return u.Cause }

// AddMessage is [Rows.Add] for a message.
func (r *Rows) AddMessage(m Message) error {
	if err := r.mismatch(cmp.Or(m.Avro, m.Outline)); err != nil {
		return err
	}
	if m.Avro == nil {
		return r.Add(nil, m.Body)
	}
	if len(m.Body) > r.opts.Limit() {
		return r.opts.TooLarge()
	}
	from := avrodata.Reader{Data: m.Body}
	return r.attempt(func() error {
		if err := r.avro(m.Avro, &from); err != nil {
			return err
		}
		return from.End()
	})
}

// AddAvro is [Rows.Add] for the record at the front of a reader. After an error, where the
// reader stands is not known.
func (r *Rows) AddAvro(t *avrodata.Type, from *avrodata.Reader) error {
	return r.attempt(func() error { return r.avro(t, from) })
}

// avro reads a record. Plain values go straight to their columns, and the rest by way of JSON.
func (r *Rows) avro(t *avrodata.Type, from *avrodata.Reader) error {
	t = from.Branch(t)
	if t.Kind != avrodata.Record {
		return cmp.Or(from.Err, errors.New("the Avro value is no record"))
	}
	if t != r.lastAvro {
		r.lastAvro, r.lastColumns = t, r.columnsOf(t)
	}
	for i, c := range r.lastColumns {
		field := from.Branch(t.Fields[i].Type)
		var err error
		switch {
		case field.Kind == avrodata.Null:
		case c != nil && c.n > r.root.n:
			err = fmt.Errorf("column %q is given twice", c.path)
		case c == nil || !c.addAvro(field, from):
			err = r.avroAsJSON(c, t.Fields[i].Name, field, from)
		}
		if from.Err != nil || err != nil {
			return cmp.Or(from.Err, err)
		}
	}
	return r.root.closeStruct()
}

// columnsOf returns the column of each field of a record, or nil if it has none.
func (r *Rows) columnsOf(t *avrodata.Type) []*column {
	if columns, ok := r.avroColumns[t]; ok {
		return columns
	}
	columns := make([]*column, len(t.Fields))
	for i, f := range t.Fields {
		if at := r.root.names.Find(f.Name); at >= 0 {
			columns[i] = r.root.children[at]
		}
	}
	r.avroColumns[t] = columns
	return columns
}

func (r *Rows) avroAsJSON(c *column, name string, t *avrodata.Type, from *avrodata.Reader) error {
	start := len(r.avroJSON)
	r.avroJSON = from.AppendJSON(r.avroJSON, t)
	switch text := r.avroJSON[start:]; {
	case from.Err != nil:
		return from.Err
	case c != nil:
		return r.json.cell(c, text)
	case r.opts.Strict:
		return fmt.Errorf("field %q has no column", name)
	default:
		r.json.strays = append(r.json.strays, Stray{Path: name, Value: text, IsJSON: true})
		return nil
	}
}

// addAvro appends the value ahead if it needs no conversion that could fail, and reports
// whether it did.
func (c *column) addAvro(t *avrodata.Type, from *avrodata.Reader) bool {
	switch {
	case t.Kind == avrodata.String && c.kind == kindString:
		c.addBytes(from.Text())
	case t.Kind == avrodata.Long && c.kind == kindInt && c.width == 8:
		c.addBits(uint64(from.Long()))
	case t.Kind == avrodata.Double && c.kind == kindFloat && c.width == 8:
		c.addBits(math.Float64bits(from.Double()))
	case t.Kind == avrodata.Float && c.kind == kindFloat && c.width == 4:
		c.addBits(uint64(math.Float32bits(from.Float())))
	case t.Kind == avrodata.Timestamp && c.kind == kindTimestamp:
		return c.addAvroTimestamp(t, from)
	case t.Kind == avrodata.Int && c.kind == kindInt && c.width >= 4:
		c.addBits(uint64(from.Int()))
	case t.Kind == avrodata.Date && c.kind == kindDate:
		c.addBits(uint64(from.Int()))
	case t.Kind == avrodata.Bytes && c.kind == kindBinary:
		c.addBytes(from.Bytes(t))
	default:
		return false
	}
	return true
}

func (c *column) addAvroTimestamp(t *avrodata.Type, from *avrodata.Reader) bool {
	dt, ahead := c.field.Type.(*arrow.TimestampType), *from
	count, fits := rescale(ahead.Long(), t.Unit, dt.Unit.Multiplier())
	if !fits || t.Local && dt.TimeZone != "" { // The options may say where it is.
		return false
	}
	*from = ahead
	c.addBits(uint64(count))
	return true
}

// rescale converts a count of time, rounding down, and reports whether the result fits.
func rescale(count int64, from, to time.Duration) (int64, bool) {
	if from <= to {
		return batch.FloorDiv(count, int64(to/from)), true
	}
	factor := int64(from / to)
	return count * factor, count <= math.MaxInt64/factor && count >= math.MinInt64/factor
}
