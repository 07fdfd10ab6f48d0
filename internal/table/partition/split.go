package partition

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/rowkey"
	"github.com/medallion/medallion/internal/table/literal"
)

// A Part is the rows of a batch that lie in one partition.
type Part struct {
	Value
	Rows []int32
}

// Split groups the rows of rec, whose first columns are those of schema, by
// partition, in order of first appearance.
func (s *Spec) Split(schema *iceberg.Schema, rec arrow.RecordBatch) ([]*Part, error) {
	columns := make([]column, len(s.Fields))
	for i, f := range s.Fields {
		var err error
		if columns[i], err = newColumn(f, schema, rec); err != nil {
			return nil, err
		}
	}

	// Transforms are slow, so they run once per distinct input, as far as a
	// bounded memo can tell.
	const maxMemo = 4096
	var (
		parts           []*Part
		current         *Part
		input, previous []byte
		byKey, byInput  = map[string]*Part{}, map[string]*Part{}
	)
	for row := range int(rec.NumRows()) {
		input = input[:0]
		for i := range columns {
			input = columns[i].appendInput(input, row)
		}
		if current == nil || !bytes.Equal(input, previous) {
			current = byInput[string(input)]
		}
		if current == nil {
			value, err := s.valueAt(columns, row)
			if err != nil {
				return nil, err
			}
			if current = byKey[value.Key]; current == nil {
				current = &Part{Value: value}
				parts, byKey[value.Key] = append(parts, current), current
			}
			if len(byInput) < maxMemo {
				byInput[string(input)] = current
			}
		}
		current.Rows = append(current.Rows, int32(row))
		input, previous = previous, input
	}
	return parts, nil
}

func (s *Spec) valueAt(columns []column, row int) (Value, error) {
	values := make([]iceberg.Literal, len(columns))
	for i, c := range columns {
		if c.isNull(row) {
			continue
		}
		f := s.Fields[i]
		lit, err := literal.Apply(f.Transform, f.Source.Type, literal.At(c.values, row))
		if err != nil {
			return Value{}, fmt.Errorf("partition field %q: %w", f.Name, err)
		}
		values[i] = literal.Clone(lit)
	}
	return s.Value(values), nil
}

// A column is the input of one partition field.
type column struct {
	values   arrow.Array   // nil if the field is always NULL
	nullable []arrow.Array // those of values and its enclosing structs that hold a NULL
	encode   func(dst []byte, row int) []byte
}

func newColumn(f Field, schema *iceberg.Schema, rec arrow.RecordBatch) (column, error) {
	if _, void := f.Transform.(iceberg.VoidTransform); void {
		return column{}, nil
	}
	path := find(schema.Fields(), f.SourceID(), rec.Column)
	if _, unknown := f.Transform.(iceberg.UnknownTransform); unknown || path == nil {
		const why = "its transform is unknown or its column is gone"
		return column{}, fmt.Errorf("partition field %q cannot be computed: %s", f.Name, why)
	}
	c := column{values: path[len(path)-1]}
	c.nullable = slices.DeleteFunc(path, func(arr arrow.Array) bool { return arr.NullN() == 0 })

	times, isTimestamp := c.values.(*array.Timestamp)
	if _, byTime := f.Transform.(iceberg.TimeTransform); byTime && isTimestamp {
		hour := int64(time.Hour / times.DataType().(*arrow.TimestampType).Unit.Multiplier())
		c.encode = func(dst []byte, row int) []byte { // An hour never straddles two partitions.
			return binary.BigEndian.AppendUint64(append(dst, 1), uint64(batch.FloorDiv(int64(times.Value(row)), hour)))
		}
		return c, nil
	}
	encoder, err := rowkey.New(c.values)
	if err != nil {
		return column{}, fmt.Errorf("partition field %q: %w", f.Name, err)
	}
	c.encode = encoder.Append
	if arrow.IsFloating(c.values.DataType().ID()) {
		c.encode = func(dst []byte, row int) []byte { // The two zeros are one key, but two partitions.
			return strconv.AppendBool(encoder.Append(dst, row), isNegativeZero(c.values, row))
		}
	}
	return c, nil
}

func isNegativeZero(values arrow.Array, row int) bool {
	var v float64
	switch values := values.(type) {
	case *array.Float32:
		v = float64(values.Value(row))
	case *array.Float64:
		v = values.Value(row)
	}
	return v == 0 && math.Signbit(v)
}

// find returns the arrays from a top-level column down to the field with id.
func find(fields []iceberg.NestedField, id int, values func(int) arrow.Array) []arrow.Array {
	for i, f := range fields {
		if f.ID == id {
			return []arrow.Array{values(i)}
		}
		if nested, ok := f.Type.(*iceberg.StructType); ok {
			if path := find(nested.FieldList, id, values(i).(*array.Struct).Field); path != nil {
				return append([]arrow.Array{values(i)}, path...)
			}
		}
	}
	return nil
}

func (c *column) isNull(row int) bool {
	for _, arr := range c.nullable {
		if arr.IsNull(row) {
			return true
		}
	}
	return c.values == nil
}

func (c *column) appendInput(dst []byte, row int) []byte {
	if c.isNull(row) {
		return append(dst, 0)
	}
	return c.encode(dst, row)
}
