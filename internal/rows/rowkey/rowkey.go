// Package rowkey turns the values of a row into bytes, to compare or hash.
//
// Two rows encode equally exactly when their values are equal, taking NULL to
// equal NULL, NaN to equal NaN and -0 to equal 0. Encodings of primitive values
// also sort as the values do, column by column, with NULL first and NaN last.
// The width and layout of a type make no difference, so a key keeps its
// encoding when its column is promoted from int to long.
//
// Hashes are stored in key indexes and deduplication state: a change to the
// encoding is a change to those formats.
package rowkey

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/zeebo/xxh3"

	"github.com/medallion/medallion/internal/rows/batch"
)

// A Hash is 128 bits of XXH3, which stands for a key without further checks.
type Hash struct{ Hi, Lo uint64 }

// Compare orders hashes.
func (h Hash) Compare(other Hash) int {
	switch {
	case h == other:
		return 0
	case h.Hi < other.Hi || h.Hi == other.Hi && h.Lo < other.Lo:
		return -1
	}
	return 1
}

// An Encoder encodes the rows of some columns, which it borrows.
type Encoder struct {
	arrays  []arrow.Array
	columns []appender
}

type appender func(dst []byte, row int) []byte

const (
	tagNull  = 0
	tagValue = 1
	signBit  = 1 << 63
)

// New returns an encoder of rows made of the given columns.
func New(columns ...arrow.Array) (*Encoder, error) { return encoding{}.of(columns) }

// An encoding says which values are told apart. Keys use the zero one.
type encoding struct{ signedZero bool }

func (enc encoding) of(columns []arrow.Array) (*Encoder, error) {
	e := &Encoder{arrays: columns, columns: make([]appender, len(columns))}
	for i, col := range columns {
		var err error
		if e.columns[i], err = enc.nullable(col); err != nil {
			return nil, err
		}
	}
	return e, nil
}

// Append appends the encoding of a row to dst.
func (e *Encoder) Append(dst []byte, row int) []byte {
	for _, column := range e.columns {
		dst = column(dst, row)
	}
	return dst
}

// Hashes appends the hash of every row to dst.
func (e *Encoder) Hashes(dst []Hash) []Hash {
	n := e.arrays[0].Len()
	dst = slices.Grow(dst, n)
	// A lone string is hashed where it lies. A NULL cannot be, so it takes
	// another seed to stay apart from every string.
	if value := batch.BytesOf(valuesOf(e.arrays[0])); len(e.arrays) == 1 && value != nil {
		arr := e.arrays[0]
		dict, _ := arr.(*array.Dictionary)
		mayBeNull := arr.NullN() > 0 || dict != nil
		for row := range n {
			at := row
			if dict != nil && dict.IsValid(row) {
				at = dict.GetValueIndex(row)
			}
			if mayBeNull && (arr.IsNull(row) || valuesOf(arr).IsNull(at)) {
				dst = append(dst, Hash(xxh3.Hash128Seed(nil, 1)))
			} else {
				dst = append(dst, Hash(xxh3.Hash128(value(at))))
			}
		}
		return dst
	}
	// Rows are encoded some at a time, because the processor stalls on reading
	// bytes that it has only just stored in other pieces.
	var buf []byte
	var ends [33]int
	longs := e.loneLongs()
	for from := 0; from < n; from += len(ends) - 1 {
		rows := min(len(ends)-1, n-from)
		buf = buf[:0]
		for i := range rows {
			if longs != nil {
				buf = appendWord(buf, uint64(longs[from+i])^signBit)
			} else {
				buf = e.Append(buf, from+i)
			}
			ends[i+1] = len(buf)
		}
		for i := range rows {
			dst = append(dst, Hash(xxh3.Hash128(buf[ends[i]:ends[i+1]])))
		}
	}
	return dst
}

// loneLongs returns the values of the commonest key, one column of longs with no NULL, or else nil.
func (e *Encoder) loneLongs() []int64 {
	if longs, ok := e.arrays[0].(*array.Int64); ok && len(e.arrays) == 1 && longs.NullN() == 0 {
		return longs.Int64Values()
	}
	return nil
}

// valuesOf returns the array that holds the values of arr.
func valuesOf(arr arrow.Array) arrow.Array {
	if dict, ok := arr.(*array.Dictionary); ok {
		return dict.Dictionary()
	}
	return arr
}

// IntWidth is the length of an encoded integer, date, time or timestamp.
const IntWidth = 9

// Int decodes the integer, date, time or timestamp that starts an encoding.
func Int(encoded []byte) int64 { return int64(binary.BigEndian.Uint64(encoded[1:]) ^ signBit) }

// Width returns the length of the encoding of a row of these types that holds
// no NULL, or 0 if it varies.
func Width(types ...arrow.DataType) int {
	width := 0
	for _, dt := range types {
		switch id := dt.ID(); {
		case arrow.IsSignedInteger(id), id == arrow.FLOAT32, id == arrow.FLOAT64,
			id == arrow.DATE32, id == arrow.TIME64, id == arrow.TIMESTAMP:
			width += IntWidth
		case id == arrow.DECIMAL128:
			width += 17
		default:
			return 0
		}
	}
	return width
}

func (enc encoding) nullable(arr arrow.Array) (appender, error) {
	switch a := arr.(type) {
	case *array.Null:
		return func(dst []byte, _ int) []byte { return append(dst, tagNull) }, nil
	case array.ExtensionArray:
		return enc.nullable(a.Storage())
	}
	value, err := enc.valueAppender(arr)
	if err != nil || arr.NullN() == 0 {
		return value, err
	}
	return func(dst []byte, row int) []byte {
		if arr.IsNull(row) {
			return append(dst, tagNull)
		}
		return value(dst, row)
	}, nil
}

func (enc encoding) valueAppender(arr arrow.Array) (appender, error) {
	switch a := arr.(type) {
	case *array.Boolean:
		return func(dst []byte, row int) []byte {
			if a.Value(row) {
				return append(dst, tagValue, 1)
			}
			return append(dst, tagValue, 0)
		}, nil
	case *array.Int8:
		return integers(a.Values()), nil
	case *array.Int16:
		return integers(a.Values()), nil
	case *array.Int32:
		return integers(a.Values()), nil
	case *array.Int64:
		return integers(a.Values()), nil
	case *array.Uint8:
		return integers(a.Values()), nil
	case *array.Uint16:
		return integers(a.Values()), nil
	case *array.Uint32:
		return integers(a.Values()), nil
	case *array.Date32:
		return integers(a.Values()), nil
	case *array.Date64:
		return integers(a.Values()), nil
	case *array.Time32:
		return integers(a.Values()), nil
	case *array.Time64:
		return integers(a.Values()), nil
	case *array.Timestamp:
		return integers(a.Values()), nil
	case *array.Duration:
		return integers(a.Values()), nil
	case *array.Uint64:
		return func(dst []byte, row int) []byte {
			v := a.Value(row) // The tag carries the 65th bit.
			return binary.BigEndian.AppendUint64(append(dst, tagValue+byte(v>>63)), v^signBit)
		}, nil
	case *array.Float32:
		return floats(a.Values(), enc.signedZero), nil
	case *array.Float64:
		return floats(a.Values(), enc.signedZero), nil
	case *array.Decimal128:
		return func(dst []byte, row int) []byte {
			v := a.Value(row)
			return binary.BigEndian.AppendUint64(appendWord(dst, uint64(v.HighBits())^signBit), v.LowBits())
		}, nil
	case *array.Dictionary:
		value, err := enc.nullable(a.Dictionary())
		return func(dst []byte, row int) []byte { return value(dst, a.GetValueIndex(row)) }, err
	case *array.Struct:
		fields := make([]arrow.Array, a.NumField())
		for i := range fields {
			fields[i] = a.Field(i)
		}
		e, err := enc.of(fields)
		return func(dst []byte, row int) []byte { return e.Append(append(dst, tagValue), row) }, err
	case array.ListLike:
		return enc.lists(a)
	}
	if value := batch.BytesOf(arr); value != nil {
		return func(dst []byte, row int) []byte { return appendBytes(dst, value(row)) }, nil
	}
	return nil, fmt.Errorf("values of type %s cannot be compared", arr.DataType())
}

func appendWord(dst []byte, v uint64) []byte {
	return binary.BigEndian.AppendUint64(append(dst, tagValue), v)
}

func integers[T ~int8 | ~int16 | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32](values []T) appender {
	return func(dst []byte, row int) []byte { return appendWord(dst, uint64(int64(values[row]))^signBit) }
}

func floats[T float32 | float64](values []T, signedZero bool) appender {
	return func(dst []byte, row int) []byte {
		switch v := float64(values[row]); {
		case math.IsNaN(v):
			return appendWord(dst, math.MaxUint64)
		case v < 0, signedZero && math.Signbit(v):
			return appendWord(dst, ^math.Float64bits(v))
		default:
			return appendWord(dst, math.Float64bits(v)|signBit)
		}
	}
}

// appendBytes writes a zero byte as 00 FF and ends with 00 00, which keeps both
// the order of values and the boundary between columns.
func appendBytes(dst, v []byte) []byte {
	dst = append(dst, tagValue)
	for {
		i := bytes.IndexByte(v, 0)
		if i < 0 {
			return append(append(dst, v...), 0, 0)
		}
		dst, v = append(append(dst, v[:i]...), 0, 0xFF), v[i+1:]
	}
}

func (enc encoding) lists(arr array.ListLike) (appender, error) {
	element, err := enc.nullable(arr.ListValues())
	unordered := arr.DataType().ID() == arrow.MAP
	return func(dst []byte, row int) []byte {
		start, end := arr.ValueOffsets(row)
		dst = appendWord(dst, uint64(end-start))
		if !unordered {
			for i := start; i < end; i++ {
				dst = element(dst, int(i))
			}
			return dst
		}
		entries := make([][]byte, 0, end-start)
		for i := start; i < end; i++ {
			entries = append(entries, element(nil, int(i)))
		}
		slices.SortFunc(entries, bytes.Compare)
		return append(dst, bytes.Join(entries, nil)...)
	}, err
}
