package batch

import (
	"context"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
)

// Coerce prepares computed rows for [Conform], since a computation often gives a value
// another kind of type than its column has. At any depth it converts between integers,
// decimals and floats, and between dates and timestamps. A float takes the nearest value;
// otherwise one that would change is an error. All else stays as it is.
func Coerce(ctx context.Context, rec arrow.RecordBatch, schema *arrow.Schema) (arrow.RecordBatch, error) {
	fields := coercedFields(rec.Schema().Fields(), schema.Fields())
	return Build(arrow.NewSchema(fields, nil), int(rec.NumRows()), func(i int) (arrow.Array, error) {
		col, err := coerce(ctx, rec.Column(i), fields[i].Type)
		if err != nil {
			return nil, fmt.Errorf("column %q: %w", fields[i].Name, err)
		}
		return col, nil
	})
}

// coercedFields changes from, and returns it.
func coercedFields(from, to []arrow.Field) []arrow.Field {
	wanted := make(map[string]arrow.DataType, len(to))
	for _, f := range to {
		wanted[f.Name] = f.Type
	}
	for i, f := range from {
		if dt, ok := wanted[f.Name]; ok {
			from[i].Type = coercedType(f.Type, dt)
		}
	}
	return from
}

// coercedType returns from, with the parts that need converting replaced by those of to.
func coercedType(from, to arrow.DataType) arrow.DataType {
	if CheckCast("", from, to) == nil {
		return from
	}
	switch to := to.(type) {
	case *arrow.StructType:
		if from, ok := from.(*arrow.StructType); ok {
			return arrow.StructOf(coercedFields(from.Fields(), to.Fields())...)
		}
	case *arrow.MapType:
		if from, ok := from.(*arrow.MapType); ok {
			return arrow.MapOf(coercedType(from.KeyType(), to.KeyType()), coercedType(from.ItemType(), to.ItemType()))
		}
	case *arrow.ListType:
		if list, ok := from.(arrow.ListLikeType); ok && from.ID() != arrow.MAP {
			return arrow.ListOf(coercedType(list.Elem(), to.Elem()))
		}
	}
	if isNumber(from) && isNumber(to) || isCalendar(from) && isCalendar(to) && from.ID() != to.ID() {
		return to
	}
	return from
}

func isNumber(dt arrow.DataType) bool {
	id := dt.ID()
	return arrow.IsInteger(id) || id == arrow.FLOAT32 || id == arrow.FLOAT64 || id == arrow.DECIMAL128
}

// isCalendar reports whether a type's days begin at midnight in UTC.
func isCalendar(dt arrow.DataType) bool {
	if stamp, ok := dt.(*arrow.TimestampType); ok {
		return stamp.TimeZone == "" || stamp.TimeZone == "UTC"
	}
	return dt.ID() == arrow.DATE32
}

// coerce converts arr to a type from coercedType.
func coerce(ctx context.Context, arr arrow.Array, to arrow.DataType) (arrow.Array, error) {
	if arrow.TypeEqual(arr.DataType(), to) {
		return Retained(arr), nil
	}
	switch to := to.(type) {
	case *arrow.StructType:
		return castFields(ctx, arr.(*array.Struct), to, coerce, func(i int) (int, bool) { return i, true })
	case arrow.ListLikeType:
		return castList(ctx, arr.(array.ListLike), to, coerce)
	}
	b := array.NewBuilder(Allocator(ctx), to)
	defer b.Release()
	b.Reserve(arr.Len())
	for row := range arr.Len() {
		if arr.IsNull(row) {
			b.AppendNull()
		} else if !appendCoerced(b, arr, row) {
			return nil, fmt.Errorf("%s does not fit %s", valueText(arr, row), to)
		}
	}
	return b.NewArray(), nil
}

// appendCoerced reports whether the value fits. If not, the builder is spoilt.
func appendCoerced(b array.Builder, arr arrow.Array, row int) bool {
	switch b := b.(type) {
	case *array.Int32Builder:
		n, ok := wholeAt(arr, row)
		b.Append(int32(n))
		return ok && int64(int32(n)) == n
	case *array.Int64Builder:
		n, ok := wholeAt(arr, row)
		b.Append(n)
		return ok
	case *array.Decimal128Builder:
		n, ok := decimalAt(arr, row, b.Type().(*arrow.Decimal128Type))
		b.Append(n)
		return ok
	case *array.Float32Builder:
		f, err := strconv.ParseFloat(valueText(arr, row), 32)
		b.Append(float32(f))
		return err == nil
	case *array.Float64Builder:
		f, err := strconv.ParseFloat(valueText(arr, row), 64)
		b.Append(f)
		return err == nil
	case *array.Date32Builder:
		ticks, perDay := int64(arr.(*array.Timestamp).Value(row)), ticksPerDay(arr.DataType())
		days := arrow.Date32(ticks / perDay)
		b.Append(days)
		return int64(days)*perDay == ticks
	case *array.TimestampBuilder:
		days, perDay := int64(arr.(*array.Date32).Value(row)), ticksPerDay(b.Type())
		b.Append(arrow.Timestamp(days * perDay))
		return max(days, -days) <= math.MaxInt64/perDay
	}
	return false
}

func ticksPerDay(timestamp arrow.DataType) int64 {
	return int64(24 * time.Hour / timestamp.(*arrow.TimestampType).Unit.Multiplier())
}

// valueText is exact for decimals, which Arrow's own text is not.
func valueText(arr arrow.Array, row int) string {
	if decimals, ok := arr.(*array.Decimal128); ok {
		return decimalText(decimals.Value(row), arr.DataType().(*arrow.Decimal128Type).Scale)
	}
	return arr.ValueStr(row)
}

var wholeNumber = &arrow.Decimal128Type{Precision: maxDigits}

func wholeAt(arr arrow.Array, row int) (int64, bool) {
	n, ok := decimalAt(arr, row, wholeNumber)
	low := int64(n.LowBits())
	return low, ok && decimal128.FromI64(low) == n
}

func decimalAt(arr arrow.Array, row int, to *arrow.Decimal128Type) (decimal128.Num, bool) {
	n, scale, ok := digitsAt(arr, row)
	n, err := Rescale(n, scale, to)
	return n, ok && err == nil
}

// digitsAt returns a number's digits and how many follow the point, if a decimal can hold them.
func digitsAt(arr arrow.Array, row int) (n decimal128.Num, scale int32, ok bool) {
	switch a := arr.(type) {
	case *array.Decimal128:
		return a.Value(row), a.DataType().(*arrow.Decimal128Type).Scale, true
	case *array.Int64:
		return decimal128.FromI64(a.Value(row)), 0, true
	case *array.Float32:
		return parseDigits(floatText(float64(a.Value(row)), 32))
	case *array.Float64:
		return parseDigits(floatText(a.Value(row), 64))
	}
	return parseDigits(arr.ValueStr(row))
}

// floatText gives a whole number exactly, and another in the fewest digits that tell it
// from its neighbours: the double that is nearest to 0.1 stands for 0.1.
func floatText(f float64, bits int) string {
	if f == math.Trunc(f) {
		return strconv.FormatFloat(f, 'f', 0, bits)
	}
	return strconv.FormatFloat(f, 'f', -1, bits)
}

func parseDigits(text string) (n decimal128.Num, scale int32, ok bool) {
	const maxBits = 127
	whole, fraction, _ := strings.Cut(text, ".")
	digits, ok := new(big.Int).SetString(whole+fraction, 10)
	if !ok || digits.BitLen() > maxBits {
		return n, 0, false
	}
	return decimal128.FromBigInt(digits), int32(len(fraction)), true
}
