package structs

import (
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/medallion/medallion/internal/rows/batch"
)

// Encode returns rows as one batch of [Schema], which the caller releases.
func Encode[T any](ctx context.Context, rows []T) (arrow.RecordBatch, error) {
	return EncodeFor(ctx, rows, nil)
}

// EncodeFor is [Encode] for rows that are bound for some columns. A time keeps its
// nanoseconds where the column of its name does, at any depth.
func EncodeFor[T any](ctx context.Context, rows []T, columns []arrow.Field) (arrow.RecordBatch, error) {
	schema, err := Schema[T]()
	if err != nil {
		return nil, err
	}
	b := array.NewRecordBuilder(batch.Allocator(ctx), arrow.NewSchema(withUnitsOf(schema.Fields(), columns), nil))
	defer b.Release()
	all := reflect.ValueOf(rows)
	for i, f := range fieldsOf(reflect.TypeFor[T]()) {
		column := b.Field(i)
		column.Reserve(len(rows))
		for row := range rows {
			if err := appendValue(column, all.Index(row).FieldByIndex(f.index)); err != nil {
				return nil, fmt.Errorf("row %d, column %q: %w", row, f.name, err)
			}
		}
	}
	return b.NewRecordBatch(), nil
}

// Reader streams rows in batches of bounded size. The caller releases it.
func Reader[T any](ctx context.Context, rows []T) (array.RecordReader, error) {
	schema, err := Schema[T]()
	if err != nil {
		return nil, err
	}
	const batchRows = 64 << 10
	return batch.Reader(schema, func(yield func(arrow.RecordBatch, error) bool) {
		for start := 0; start < len(rows); start += batchRows {
			rec, err := Encode(ctx, rows[start:min(start+batchRows, len(rows))])
			if !batch.Lend(yield, rec, err) {
				return
			}
		}
	}), nil
}

func appendValue(b array.Builder, v reflect.Value) error {
	if canBeNil(v.Type()) && v.IsNil() {
		b.AppendNull()
		return nil
	}
	if v.Kind() == reflect.Pointer {
		return appendValue(b, v.Elem())
	}
	switch b := b.(type) {
	case *array.BooleanBuilder:
		b.Append(v.Bool())
	case *array.Int32Builder:
		if v.CanInt() {
			b.Append(int32(v.Int()))
		} else {
			b.Append(int32(v.Uint()))
		}
	case *array.Int64Builder:
		switch {
		case v.CanInt():
			b.Append(v.Int())
		case v.Uint() > math.MaxInt64:
			return fmt.Errorf("%d does not fit a signed 64-bit integer", v.Uint())
		default:
			b.Append(int64(v.Uint()))
		}
	case *array.Float32Builder:
		b.Append(float32(v.Float()))
	case *array.Float64Builder:
		b.Append(v.Float())
	case *array.StringBuilder:
		b.Append(v.String())
	case *array.BinaryBuilder:
		b.Append(v.Bytes())
	case *array.FixedSizeBinaryBuilder:
		b.Append(arrayBytes(v))
	case *extensions.UUIDBuilder:
		b.AppendBytes([16]byte(arrayBytes(v)))
	case *array.TimestampBuilder:
		return appendTimestamp(b, v)
	case *array.Date32Builder:
		t, _ := reflect.TypeAssert[time.Time](v)
		days := daysOf(t)
		if days < math.MinInt32 || days > math.MaxInt32 {
			return fmt.Errorf("%s is out of range for a date", t)
		}
		b.Append(arrow.Date32(days))
	case *array.Time64Builder:
		d := time.Duration(v.Int())
		if d < 0 || d >= 24*time.Hour {
			return fmt.Errorf("%s is no time of day", d)
		}
		b.Append(arrow.Time64(d.Microseconds()))
	case *array.Decimal128Builder:
		return appendDecimal(b, v)
	default:
		return appendNested(b, v)
	}
	return nil
}

const secondsInDay = 24 * 60 * 60

// DateOf returns the calendar date of t in its own location.
func DateOf(t time.Time) arrow.Date32 { return arrow.Date32(daysOf(t)) }

func daysOf(t time.Time) int64 {
	year, month, day := t.Date()
	return time.Date(year, month, day, 0, 0, 0, 0, time.UTC).Unix() / secondsInDay
}

func arrayBytes(v reflect.Value) []byte {
	out := make([]byte, v.Len())
	for i := range out {
		out[i] = byte(v.Index(i).Uint())
	}
	return out
}

func appendNested(b array.Builder, v reflect.Value) error {
	switch b := b.(type) {
	case *array.StructBuilder:
		b.Append(true)
		for i, f := range fieldsOf(v.Type()) {
			if err := appendValue(b.FieldBuilder(i), v.FieldByIndex(f.index)); err != nil {
				return fmt.Errorf("field %q: %w", f.name, err)
			}
		}
	case *array.ListBuilder:
		b.Append(true)
		for i := range v.Len() {
			if err := appendValue(b.ValueBuilder(), v.Index(i)); err != nil {
				return err
			}
		}
	case *array.MapBuilder:
		if err := checkKeys(v, b.KeyBuilder().Type()); err != nil {
			return err
		}
		b.Append(true)
		for key, value := range v.Seq2() {
			if err := appendValue(b.KeyBuilder(), key); err != nil {
				return err
			}
			if err := appendValue(b.ItemBuilder(), value); err != nil {
				return err
			}
		}
	default:
		return fmt.Errorf("%s has no column type", v.Type())
	}
	return nil
}

// checkKeys refuses a map whose keys differ in Go but not in a column, as pointers to
// equal values do, or one instant in two locations.
func checkKeys(m reflect.Value, dt arrow.DataType) error {
	if kind := m.Type().Key().Kind(); kind != reflect.Pointer && kind != reflect.Struct {
		return nil
	}
	b := array.NewBuilder(memory.DefaultAllocator, dt)
	defer b.Release()
	for key := range m.Seq() {
		if err := appendValue(b, key); err != nil {
			return err
		}
	}
	keys := b.NewArray()
	defer keys.Release()
	if keys.NullN() > 0 {
		return errors.New("a map's key cannot be nil")
	}
	seen := make(map[string]bool, keys.Len())
	for i := range keys.Len() {
		key := string(batch.ValueJSON(keys, i))
		if seen[key] {
			return fmt.Errorf("the map has the key %s twice", key)
		}
		seen[key] = true
	}
	return nil
}
