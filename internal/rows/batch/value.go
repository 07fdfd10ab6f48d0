package batch

import (
	"encoding/json"
	"fmt"
	"math"
	"time"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// BytesOf returns a function that lends the bytes of a value in any kind of
// string or binary array, or nil for an array of another type.
func BytesOf(arr arrow.Array) func(row int) []byte {
	switch a := arr.(type) {
	case interface{ Value(int) []byte }:
		return a.Value
	case interface{ Value(int) string }:
		return func(row int) []byte {
			s := a.Value(row)
			return unsafe.Slice(unsafe.StringData(s), len(s))
		}
	}
	return nil
}

// RowJSON renders one row as a JSON object, with the columns in order.
func RowJSON(rec arrow.RecordBatch, row int) []byte {
	return appendObject(nil, rec.Schema().Fields(), rec.Column, row)
}

// ValueJSON renders one value as JSON. NaN and the infinities are strings,
// times are RFC 3339, bytes are base64, and a map is a list of entries.
func ValueJSON(arr arrow.Array, row int) []byte { return appendJSON(nil, arr, row) }

func appendObject(dst []byte, fields []arrow.Field, column func(int) arrow.Array, row int) []byte {
	dst = append(dst, '{')
	for i, f := range fields {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = append(appendMarshal(dst, f.Name), ':')
		dst = appendJSON(dst, column(i), row)
	}
	return append(dst, '}')
}

func appendJSON(dst []byte, arr arrow.Array, row int) []byte {
	if arr.DataType().ID() == arrow.NULL || arr.IsNull(row) {
		return append(dst, "null"...)
	}
	switch a := arr.(type) {
	case *array.Struct:
		return appendObject(dst, a.DataType().(*arrow.StructType).Fields(), a.Field, row)
	case array.ListLike:
		dst = append(dst, '[')
		start, end := a.ValueOffsets(row)
		for i := start; i < end; i++ {
			if i > start {
				dst = append(dst, ',')
			}
			dst = appendJSON(dst, a.ListValues(), int(i))
		}
		return append(dst, ']')
	case *array.Dictionary:
		return appendJSON(dst, a.Dictionary(), a.GetValueIndex(row))
	case *array.Timestamp:
		dt, layout := a.DataType().(*arrow.TimestampType), time.RFC3339Nano
		if dt.TimeZone == "" {
			layout = "2006-01-02T15:04:05.999999999"
		}
		return appendMarshal(dst, a.Value(row).ToTime(dt.Unit).Format(layout))
	case *array.Decimal128:
		return appendMarshal(dst, a.Value(row).ToString(a.DataType().(*arrow.Decimal128Type).Scale))
	case interface{ Value(int) []byte }: // An empty value may be a nil slice, which marshals as null.
		return appendMarshal(dst, append([]byte{}, a.Value(row)...))
	case *array.Float16:
		return appendFloat(dst, widenHalf(a.Value(row)))
	case *array.Float32:
		return appendFloat(dst, a.Value(row))
	case *array.Float64:
		return appendFloat(dst, a.Value(row))
	}
	return appendMarshal(dst, arr.GetOneForMarshal(row))
}

func appendFloat[T float32 | float64](dst []byte, v T) []byte {
	if f := float64(v); math.IsNaN(f) || math.IsInf(f, 0) {
		return appendMarshal(dst, fmt.Sprint(f))
	}
	return appendMarshal(dst, v)
}

func appendMarshal(dst []byte, v any) []byte {
	text, err := json.Marshal(v)
	if err != nil {
		text, _ = json.Marshal(fmt.Sprint(v)) // A string always marshals.
	}
	return append(dst, text...)
}
