// Package literal converts single values between Go, Arrow and Iceberg.
// A nil [iceberg.Literal] is NULL.
package literal

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math"
	"reflect"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/iceberg-go"
	"github.com/google/uuid"
	"github.com/shopspring/decimal"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/structs"
)

// At returns a value of an array in a table's own Arrow type. Strings and bytes
// are lent: [Clone] what must outlive the array.
func At(arr arrow.Array, row int) iceberg.Literal {
	if arr.IsNull(row) {
		return nil
	}
	switch a := arr.(type) {
	case *array.Boolean:
		return iceberg.BoolLiteral(a.Value(row))
	case *array.Int32:
		return iceberg.Int32Literal(a.Value(row))
	case *array.Int64:
		return iceberg.Int64Literal(a.Value(row))
	case *array.Float32:
		return iceberg.Float32Literal(a.Value(row))
	case *array.Float64:
		return iceberg.Float64Literal(a.Value(row))
	case *array.Date32:
		return iceberg.DateLiteral(a.Value(row))
	case *array.Time64:
		return iceberg.TimeLiteral(a.Value(row))
	case *array.Timestamp:
		if a.DataType().(*arrow.TimestampType).Unit == arrow.Nanosecond {
			return iceberg.TimestampNsLiteral(a.Value(row))
		}
		return iceberg.TimestampLiteral(a.Value(row))
	case *array.Decimal128:
		return iceberg.DecimalLiteral{Val: a.Value(row), Scale: int(a.DataType().(*arrow.Decimal128Type).Scale)}
	case *array.String:
		return iceberg.StringLiteral(a.Value(row))
	case *array.Binary:
		return iceberg.BinaryLiteral(a.Value(row))
	case *array.FixedSizeBinary:
		return iceberg.FixedLiteral(a.Value(row))
	case *extensions.UUIDArray:
		return iceberg.UUIDLiteral(a.Value(row))
	}
	return nil
}

// Supports reports whether values of t have a literal.
func Supports(t iceberg.Type) bool {
	switch t.(type) {
	case iceberg.GeometryType, iceberg.GeographyType, iceberg.UnknownType:
		return false
	}
	_, ok := t.(iceberg.PrimitiveType)
	return ok
}

// Clone returns lit without any memory that it borrows.
func Clone(lit iceberg.Literal) iceberg.Literal {
	switch v := lit.(type) {
	case iceberg.StringLiteral:
		return iceberg.StringLiteral(strings.Clone(string(v)))
	case iceberg.BinaryLiteral:
		return iceberg.BinaryLiteral(append([]byte{}, v...))
	case iceberg.FixedLiteral:
		return iceberg.FixedLiteral(bytes.Clone(v))
	}
	return lit
}

// From converts a Go value, a literal or a manifest's partition value to a
// literal of type t. A string is parsed, so "2026-06-03" serves as a date.
func From(value any, t iceberg.Type) (iceberg.Literal, error) {
	if lit, ok := value.(iceberg.Literal); ok {
		value = lit.Any()
	}
	v := reflect.ValueOf(value)
	for v.Kind() == reflect.Pointer {
		v = v.Elem()
	}
	if !v.IsValid() {
		return nil, nil
	}
	if lit := convert(v, t); lit != nil {
		return lit, nil
	}
	return nil, fmt.Errorf("%#v is no value of type %s", v.Interface(), t)
}

func convert(v reflect.Value, t iceberg.Type) iceberg.Literal {
	switch value := v.Interface().(type) {
	case time.Time:
		return fromTime(value, t)
	case time.Duration:
		return fromInt(value.Microseconds(), t)
	case iceberg.Date:
		if lit := fromTime(value.ToTime(), t); lit != nil {
			return lit
		}
	case iceberg.Timestamp:
		return fromTimestamp(time.UnixMicro(int64(value)), t)
	case iceberg.TimestampNano:
		return fromTimestamp(time.Unix(0, int64(value)), t)
	case iceberg.Decimal:
		if dec, ok := t.(iceberg.DecimalType); ok && dec.Scale() == value.Scale {
			return iceberg.DecimalLiteral(value)
		}
	case decimal128.Num:
		if dec, ok := t.(iceberg.DecimalType); ok {
			return iceberg.DecimalLiteral{Val: value, Scale: dec.Scale()}
		}
	case decimal.Decimal:
		return fromDecimal(value, t)
	case uuid.UUID:
		return fromBytes(value[:], t)
	case [16]byte:
		return fromBytes(value[:], t)
	case []byte:
		return fromBytes(value, t)
	}
	switch {
	case v.Kind() == reflect.Bool && t.Equals(iceberg.PrimitiveTypes.Bool):
		return iceberg.BoolLiteral(v.Bool())
	case v.CanInt():
		return fromInt(v.Int(), t)
	case v.CanUint() && v.Uint() <= math.MaxInt64:
		return fromInt(int64(v.Uint()), t)
	case v.CanFloat():
		return fromFloat(v.Float(), t)
	case v.Kind() == reflect.Array && v.Type().Elem().Kind() == reflect.Uint8:
		b := make([]byte, v.Len())
		reflect.Copy(reflect.ValueOf(b), v)
		return fromBytes(b, t)
	case v.Kind() == reflect.String:
		lit, err := iceberg.StringLiteral(v.String()).To(t)
		_, above := lit.(iceberg.AboveMaxLiteral)
		_, below := lit.(iceberg.BelowMinLiteral)
		if err == nil && !above && !below {
			return lit
		}
	}
	return nil
}

func fromDecimal(v decimal.Decimal, t iceberg.Type) iceberg.Literal {
	dec, ok := t.(iceberg.DecimalType)
	if !ok {
		return nil
	}
	n, err := structs.Unscaled(v, &arrow.Decimal128Type{Precision: decimal128.MaxPrecision, Scale: int32(dec.Scale())})
	if err != nil {
		return nil
	}
	return iceberg.DecimalLiteral{Val: n, Scale: dec.Scale()}
}

// fromTimestamp converts a timestamp to either unit, if that keeps its value.
func fromTimestamp(v time.Time, t iceberg.Type) iceberg.Literal {
	lit := fromTime(v, t)
	switch lit := lit.(type) {
	case iceberg.TimestampLiteral:
		if !time.UnixMicro(int64(lit)).Equal(v) {
			return nil
		}
	case iceberg.DateLiteral:
		if !iceberg.Date(lit).ToTime().Equal(v) {
			return nil
		}
	}
	return lit
}

func fromTime(v time.Time, t iceberg.Type) iceberg.Literal {
	switch t.(type) {
	case iceberg.DateType:
		return iceberg.DateLiteral(structs.DateOf(v))
	case iceberg.TimestampType, iceberg.TimestampTzType:
		return iceberg.TimestampLiteral(v.UnixMicro())
	case iceberg.TimestampNsType, iceberg.TimestampTzNsType:
		if time.Unix(0, v.UnixNano()).Equal(v) {
			return iceberg.TimestampNsLiteral(v.UnixNano())
		}
	}
	return nil
}

func fromInt(v int64, t iceberg.Type) iceberg.Literal {
	narrow := int64(int32(v)) == v
	switch t := t.(type) {
	case iceberg.Int32Type:
		if narrow {
			return iceberg.Int32Literal(v)
		}
	case iceberg.DateType:
		if narrow {
			return iceberg.DateLiteral(v)
		}
	case iceberg.Int64Type:
		return iceberg.Int64Literal(v)
	case iceberg.TimeType:
		return iceberg.TimeLiteral(v)
	case iceberg.TimestampType, iceberg.TimestampTzType:
		return iceberg.TimestampLiteral(v)
	case iceberg.TimestampNsType, iceberg.TimestampTzNsType:
		return iceberg.TimestampNsLiteral(v)
	case iceberg.DecimalType:
		if n, err := decimal128.FromI64(v).Rescale(0, int32(t.Scale())); err == nil {
			return iceberg.DecimalLiteral{Val: n, Scale: t.Scale()}
		}
	}
	return fromFloat(float64(v), t)
}

func fromFloat(v float64, t iceberg.Type) iceberg.Literal {
	switch t.(type) {
	case iceberg.Float32Type:
		return iceberg.Float32Literal(v)
	case iceberg.Float64Type:
		return iceberg.Float64Literal(v)
	}
	return nil
}

func fromBytes(v []byte, t iceberg.Type) iceberg.Literal {
	switch t := t.(type) {
	case iceberg.BinaryType:
		return iceberg.BinaryLiteral(append([]byte{}, v...))
	case iceberg.FixedType:
		if len(v) == t.Len() {
			return iceberg.FixedLiteral(bytes.Clone(v))
		}
	case iceberg.UUIDType:
		if len(v) == len(uuid.UUID{}) {
			return iceberg.UUIDLiteral(v)
		}
	}
	return nil
}

// Compare orders two literals of one type, neither of them NULL. NaN equals
// itself and sorts first.
func Compare(a, b iceberg.Literal) int {
	switch a := a.(type) {
	case iceberg.BoolLiteral:
		return a.Comparator()(bool(a), bool(b.(iceberg.BoolLiteral)))
	case iceberg.Int32Literal:
		return compareAs(a, b)
	case iceberg.Int64Literal:
		return compareAs(a, b)
	case iceberg.Float32Literal:
		return compareAs(a, b)
	case iceberg.Float64Literal:
		return compareAs(a, b)
	case iceberg.DateLiteral:
		return compareAs(a, b)
	case iceberg.TimeLiteral:
		return compareAs(a, b)
	case iceberg.TimestampLiteral:
		return compareAs(a, b)
	case iceberg.TimestampNsLiteral:
		return compareAs(a, b)
	case iceberg.StringLiteral:
		return compareAs(a, b)
	case iceberg.DecimalLiteral:
		return a.Val.Cmp(b.(iceberg.DecimalLiteral).Val)
	}
	return bytes.Compare(Bytes(a), Bytes(b))
}

// IsNaN reports whether lit is a float that is not a number.
func IsNaN(lit iceberg.Literal) bool {
	switch v := lit.(type) {
	case iceberg.Float32Literal:
		return math.IsNaN(float64(v))
	case iceberg.Float64Literal:
		return math.IsNaN(float64(v))
	}
	return false
}

func compareAs[T cmp.Ordered](a T, b iceberg.Literal) int { return cmp.Compare(a, b.(T)) }

// Bytes returns Iceberg's binary form of a literal that is not NULL.
func Bytes(lit iceberg.Literal) []byte {
	b, _ := lit.MarshalBinary() // It fails only for the out-of-range markers, which From refuses.
	return b
}

// FromBytes is the reverse of [Bytes], for a value of type t.
func FromBytes(raw []byte, t iceberg.Type) (iceberg.Literal, error) {
	// iceberg-go panics on a decimal beyond 127 bits, which none of 38 digits reaches.
	if _, isDecimal := t.(iceberg.DecimalType); isDecimal && (len(raw) > 16 || len(raw) == 16 && raw[0] == 0x80) {
		return nil, fmt.Errorf("%d bytes are too large for a %s", len(raw), t)
	}
	return iceberg.LiteralFromBytes(t, raw)
}

// Apply returns a partition transform of lit, a value of type source.
func Apply(transform iceberg.Transform, source iceberg.Type, lit iceberg.Literal) (iceberg.Literal, error) {
	out := transform.Apply(iceberg.Optional[iceberg.Literal]{Val: lit, Valid: lit != nil})
	if !out.Valid {
		return nil, nil
	}
	return From(out.Val, transform.ResultType(source))
}

// Repeat returns an array of n copies of lit, which the caller releases.
func Repeat(ctx context.Context, lit iceberg.Literal, dt arrow.DataType, n int) (arrow.Array, error) {
	if lit == nil {
		return batch.Nulls(ctx, dt, n), nil
	}
	b := array.NewBuilder(batch.Allocator(ctx), dt)
	defer b.Release()
	appendTo(b, lit)
	return repeat(ctx, b, n)
}

// Array returns literals as an array, which the caller releases.
func Array(ctx context.Context, lits []iceberg.Literal, dt arrow.DataType) arrow.Array {
	b := array.NewBuilder(batch.Allocator(ctx), dt)
	defer b.Release()
	for _, lit := range lits {
		if lit == nil {
			b.AppendNull()
		} else {
			appendTo(b, lit)
		}
	}
	return b.NewArray()
}

// repeat returns n copies of the one value in b.
func repeat(ctx context.Context, b array.Builder, n int) (arrow.Array, error) {
	one := b.NewArray()
	defer one.Release()
	return batch.Gather(ctx, []arrow.Array{one}, make([]batch.Ref, n))
}

// Append adds a literal of the builder's own type, which may be NULL.
func Append(b array.Builder, lit iceberg.Literal) {
	if lit == nil {
		b.AppendNull()
		return
	}
	appendTo(b, lit)
}

func appendTo(b array.Builder, lit iceberg.Literal) {
	if ext, ok := b.(interface{ StorageBuilder() array.Builder }); ok {
		b = ext.StorageBuilder()
	}
	switch v := lit.(type) {
	case iceberg.BoolLiteral:
		b.(*array.BooleanBuilder).Append(bool(v))
	case iceberg.Int32Literal:
		b.(*array.Int32Builder).Append(int32(v))
	case iceberg.Int64Literal:
		b.(*array.Int64Builder).Append(int64(v))
	case iceberg.Float32Literal:
		b.(*array.Float32Builder).Append(float32(v))
	case iceberg.Float64Literal:
		b.(*array.Float64Builder).Append(float64(v))
	case iceberg.DateLiteral:
		b.(*array.Date32Builder).Append(arrow.Date32(v))
	case iceberg.TimeLiteral:
		b.(*array.Time64Builder).Append(arrow.Time64(v))
	case iceberg.TimestampLiteral:
		b.(*array.TimestampBuilder).Append(arrow.Timestamp(v))
	case iceberg.TimestampNsLiteral:
		b.(*array.TimestampBuilder).Append(arrow.Timestamp(v))
	case iceberg.DecimalLiteral:
		b.(*array.Decimal128Builder).Append(v.Val)
	case iceberg.StringLiteral:
		b.(*array.StringBuilder).Append(string(v))
	default:
		b.(interface{ Append([]byte) }).Append(Bytes(lit))
	}
}
