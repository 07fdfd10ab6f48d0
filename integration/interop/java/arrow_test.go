package java

import (
	"context"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/medallion/medallion/lake"
)

// An omission is the fields that a write does not give.
type omission map[*field]bool

func (o omission) given(f *field) []*field {
	return slices.DeleteFunc(slices.Clone(f.fields), func(child *field) bool { return o[child] })
}

func (o omission) arrowFields(f *field) (fields []arrow.Field) {
	for _, child := range o.given(f) {
		fields = append(fields, arrow.Field{Name: child.name, Type: o.arrowType(child), Nullable: !child.required})
	}
	return fields
}

func (o omission) arrowType(f *field) arrow.DataType {
	within := o.arrowFields(f)
	switch f.typ {
	case "struct":
		return arrow.StructOf(within...)
	case "list":
		return arrow.ListOfField(within[0])
	case "map":
		return arrow.MapOfFields(within[0], within[1])
	}
	return f.primitive().arrow
}

func (o omission) batch(root *field, rows []record) arrow.RecordBatch {
	b := array.NewRecordBuilder(memory.DefaultAllocator, arrow.NewSchema(o.arrowFields(root), nil))
	for _, row := range rows {
		for i, f := range o.given(root) {
			o.add(b.Field(i), f, row.get(f))
		}
	}
	return b.NewRecordBatch()
}

func (o omission) reader(root *field, rows []record) array.RecordReader {
	rec := o.batch(root, rows)
	return must(array.NewRecordReader(rec.Schema(), []arrow.RecordBatch{rec}))
}

func (o omission) add(b array.Builder, f *field, value any) {
	switch value := value.(type) {
	case record:
		parent := b.(*array.StructBuilder)
		parent.Append(true)
		for i, child := range o.given(f) {
			o.add(parent.FieldBuilder(i), child, value.get(child))
		}
	case []any:
		list := b.(*array.ListBuilder)
		list.Append(true)
		for _, element := range value {
			o.add(list.ValueBuilder(), f.fields[0], element)
		}
	case map[string]any:
		entries := b.(*array.MapBuilder)
		entries.Append(true)
		for _, key := range slices.Sorted(maps.Keys(value)) {
			addPrimitive(entries.KeyBuilder(), key)
			o.add(entries.ItemBuilder(), f.fields[1], value[key])
		}
	case string:
		addPrimitive(b, value)
	default:
		b.AppendNull()
	}
}

func addPrimitive(b array.Builder, text string) {
	switch b := b.(type) {
	case *array.Float32Builder:
		b.Append(float32(parseFloat(text)))
	case *array.Float64Builder:
		b.Append(parseFloat(text))
	case *array.Decimal128Builder:
		b.Append(decimal128.FromBigInt(parseBig(text)))
	case *array.Date32Builder:
		b.Append(arrow.Date32(parseInt(text)))
	case *array.Time64Builder:
		b.Append(arrow.Time64(parseInt(text)))
	case *array.TimestampBuilder:
		b.Append(arrow.Timestamp(parseInt(text)))
	case *array.StringBuilder:
		b.Append(text)
	case *extensions.UUIDBuilder:
		b.AppendBytes([16]byte(parseBytes(text)))
	case interface{ Append([]byte) }:
		b.Append(parseBytes(text))
	default:
		must(0, b.AppendValueFromString(text))
	}
}

// readOurs returns the named rows that the library reads.
func readOurs(ctx context.Context, table *lake.Table, q lake.Query) (rows []any, err error) {
	r, err := table.Read(ctx, q)
	if err != nil {
		return nil, err
	}
	defer r.Release()
	for r.Next() {
		whole := array.RecordToStructArray(r.RecordBatch())
		for i := range whole.Len() {
			rows = append(rows, valueAt(whole, i))
		}
		whole.Release()
	}
	return rows, r.Err()
}

func valueAt(arr arrow.Array, i int) any {
	if arr.DataType().ID() == arrow.NULL || arr.IsNull(i) {
		return nil
	}
	members := map[string]any{}
	switch arr := arr.(type) {
	case *array.Struct:
		for at, f := range arr.DataType().(*arrow.StructType).Fields() {
			members[f.Name] = valueAt(arr.Field(at), i)
		}
	case *array.Map:
		for at, end := arr.ValueOffsets(i); at < end; at++ {
			members[textAt(arr.Keys(), int(at))] = valueAt(arr.Items(), int(at))
		}
	case *array.List:
		elements := []any{}
		for at, end := arr.ValueOffsets(i); at < end; at++ {
			elements = append(elements, valueAt(arr.ListValues(), int(at)))
		}
		return elements
	default:
		return textAt(arr, i)
	}
	return members
}

func textAt(arr arrow.Array, i int) string {
	switch arr := arr.(type) {
	case *array.Float32:
		return floatText(float64(arr.Value(i)))
	case *array.Float64:
		return floatText(arr.Value(i))
	case *array.Decimal128:
		return arr.Value(i).BigInt().String()
	case *array.Date32:
		return fmt.Sprint(int64(arr.Value(i)))
	case *array.Time64:
		return fmt.Sprint(int64(arr.Value(i)))
	case *array.Timestamp:
		return fmt.Sprint(int64(arr.Value(i)))
	case array.ExtensionArray:
		return textAt(arr.Storage(), i)
	case interface{ Value(int) []byte }:
		return hex.EncodeToString(arr.Value(i))
	}
	return strings.Clone(arr.ValueStr(i)) // The array's memory is lent.
}

// ours returns the filter as the library takes it, if it has such a one.
func (f filter) ours() (where lake.Filter, ok bool) {
	var operands []any
	for _, text := range f.values {
		operands = append(operands, f.path.last().primitive().operand(text))
	}
	switch column := f.path.String(); f.op {
	case "null":
		where = lake.Equal(column, nil)
	case "in":
		where = lake.Equal(column, operands...)
	case "<":
		where = lake.Range(column, nil, operands[0])
	case ">=":
		where = lake.Range(column, operands[0], nil)
	default:
		return where, false
	}
	return where, len(f.path) == 1
}
