package batch

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/compute"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// ErrUnknownColumn is in the error for a column that has no place to go.
var ErrUnknownColumn = errors.New("is not in the table")

// CheckCast reports whether [Cast] can turn values of one type into another.
// It allows only conversions that keep a value's meaning: another width, unit
// or layout of the same kind of value. The error names the column by path.
func CheckCast(path string, from, to arrow.DataType) error {
	if dict, ok := from.(*arrow.DictionaryType); ok {
		from = dict.ValueType
	}
	if from.ID() == arrow.NULL || arrow.TypeEqual(from, to) {
		return nil
	}
	switch to := to.(type) {
	case *arrow.StructType:
		if from, ok := from.(*arrow.StructType); ok {
			return checkFields(path+".", from.Fields(), to.Fields())
		}
	case *arrow.MapType:
		if from, ok := from.(*arrow.MapType); ok {
			if err := CheckCast(path+".key", from.KeyType(), to.KeyType()); err != nil {
				return err
			}
			return CheckCast(path+".value", from.ItemType(), to.ItemType())
		}
	case *arrow.ListType:
		if id := from.ID(); id == arrow.LIST || id == arrow.LARGE_LIST || id == arrow.FIXED_SIZE_LIST {
			return CheckCast(path+".element", from.(arrow.ListLikeType).Elem(), to.Elem())
		}
	default:
		if sameKind(from, to) {
			return nil
		}
	}
	return fmt.Errorf("column %q is %s, which does not convert to %s", path, from, to)
}

// CheckSchema reports whether [Conform] can turn batches of one schema into
// another: each column must be known, and only optional ones may be absent.
func CheckSchema(from, to *arrow.Schema) error { return checkFields("", from.Fields(), to.Fields()) }

func checkFields(prefix string, from, to []arrow.Field) error {
	wanted := make(map[string]arrow.Field, len(to))
	for _, f := range to {
		wanted[f.Name] = f
	}
	seen := make(map[string]bool, len(from))
	for _, f := range from {
		target, ok := wanted[f.Name]
		switch {
		case seen[f.Name]:
			return fmt.Errorf("column %q appears twice", prefix+f.Name)
		case !ok:
			known := FieldNames(arrow.NewSchema(to, nil))
			return fmt.Errorf("column %q %w, whose columns are %q", prefix+f.Name, ErrUnknownColumn, known)
		}
		seen[f.Name] = true
		if err := CheckCast(prefix+f.Name, f.Type, target.Type); err != nil {
			return err
		}
	}
	for _, f := range to {
		if !seen[f.Name] && !f.Nullable {
			return fmt.Errorf("required column %q is missing", prefix+f.Name)
		}
	}
	return nil
}

func isText(id arrow.Type) bool {
	return id == arrow.STRING || id == arrow.LARGE_STRING || id == arrow.STRING_VIEW
}

func isBytes(id arrow.Type) bool {
	return id == arrow.BINARY || id == arrow.LARGE_BINARY || id == arrow.BINARY_VIEW || id == arrow.FIXED_SIZE_BINARY
}

func sameKind(from, to arrow.DataType) bool {
	id := from.ID()
	switch to := to.(type) {
	case *arrow.Int32Type, *arrow.Int64Type:
		return arrow.IsInteger(id)
	case *arrow.Float32Type, *arrow.Float64Type:
		return id == arrow.FLOAT16 || id == arrow.FLOAT32
	case *arrow.Decimal128Type:
		return id == arrow.DECIMAL128 || id == arrow.DECIMAL256
	case *arrow.StringType:
		return isText(id)
	case *arrow.BinaryType, *arrow.FixedSizeBinaryType:
		return isText(id) || isBytes(id)
	case *arrow.Date32Type:
		return id == arrow.DATE64
	case *arrow.Time64Type:
		return id == arrow.TIME32 || id == arrow.TIME64
	case *arrow.TimestampType:
		from, ok := from.(*arrow.TimestampType)
		if !ok {
			return false
		}
		if to.TimeZone == "" { // Dropping any zone but UTC would shift the wall time.
			return from.TimeZone == "" || from.TimeZone == "UTC"
		}
		return from.TimeZone != "" // A time without a zone names no instant.
	case arrow.ExtensionType:
		return arrow.TypeEqual(from, to.StorageType()) || to.ExtensionName() == "arrow.uuid" && isText(id)
	}
	return false
}

// Conform returns rec with the columns and types of schema, matched by name.
// Absent columns are NULL.
func Conform(ctx context.Context, rec arrow.RecordBatch, schema *arrow.Schema) (arrow.RecordBatch, error) {
	if err := CheckSchema(rec.Schema(), schema); err != nil {
		return nil, err
	}
	n := int(rec.NumRows())
	return Build(schema, n, func(i int) (arrow.Array, error) {
		f := schema.Field(i)
		found := rec.Schema().FieldIndices(f.Name)
		if len(found) == 0 {
			return Nulls(ctx, f.Type, n), nil
		}
		col, err := Cast(ctx, rec.Column(found[0]), f.Type)
		if err != nil {
			return nil, fmt.Errorf("column %q: %w", f.Name, err)
		}
		return col, nil
	})
}

// Cast converts arr to a type that [CheckCast] allows. A value that does not
// fit is an error, except that times are rounded down to the target's unit.
func Cast(ctx context.Context, arr arrow.Array, to arrow.DataType) (arrow.Array, error) {
	from := arr.DataType()
	switch {
	case arrow.TypeEqual(from, to):
		return Retained(arr), nil
	case from.ID() == arrow.NULL || arr.Len() == 0:
		return Nulls(ctx, to, arr.Len()), nil
	case from.ID() == arrow.DICTIONARY:
		return castDictionary(ctx, arr.(*array.Dictionary), to)
	case isText(from.ID()) || isBytes(from.ID()):
		return castBytes(ctx, arr, to)
	case from.ID() == arrow.FLOAT16:
		return castHalves(ctx, arr.(*array.Float16), to)
	}
	switch to := to.(type) {
	case *arrow.StructType:
		return castStruct(ctx, arr.(*array.Struct), to, Cast)
	case *arrow.MapType, *arrow.ListType:
		return castList(ctx, arr.(array.ListLike), to.(arrow.ListLikeType), Cast)
	case *arrow.TimestampType:
		return castTimestamp(ctx, arr.(*array.Timestamp), to)
	case *arrow.Decimal128Type:
		if decimals, ok := arr.(*array.Decimal128); ok {
			return castDecimal(ctx, decimals, to)
		}
	case arrow.ExtensionType:
		return array.NewExtensionArrayWithStorage(to, arr), nil
	}
	opts := compute.SafeCastOptions(to)
	opts.AllowTimeTruncate = to.ID() == arrow.TIME64
	return compute.CastArray(ctx, arr, opts)
}

func castDictionary(ctx context.Context, arr *array.Dictionary, to arrow.DataType) (arrow.Array, error) {
	values, err := Cast(ctx, arr.Dictionary(), to)
	if err != nil {
		return nil, err
	}
	sources := []arrow.Array{values, Nulls(ctx, to, 1)}
	defer Release(sources)
	refs := make([]Ref, arr.Len())
	for i := range refs {
		if arr.IsNull(i) {
			refs[i].Source = 1
		} else {
			refs[i].Row = int32(arr.GetValueIndex(i))
		}
	}
	return Gather(ctx, sources, refs)
}

func castBytes(ctx context.Context, arr arrow.Array, to arrow.DataType) (arrow.Array, error) {
	if ext, ok := to.(arrow.ExtensionType); ok && !isText(arr.DataType().ID()) {
		return array.NewExtensionArrayWithStorage(ext, arr), nil
	}
	value := BytesOf(arr)
	b := array.NewBuilder(Allocator(ctx), to)
	defer b.Release()
	b.Reserve(arr.Len())
	total := 0
	for i := range arr.Len() {
		if arr.IsNull(i) {
			b.AppendNull()
			continue
		}
		v := value(i)
		total += len(v)
		if total > math.MaxInt32 {
			return nil, errTooLarge
		}
		switch b := b.(type) {
		case *array.StringBuilder:
			b.BinaryBuilder.Append(v)
		case *array.BinaryBuilder:
			b.Append(v)
		case *array.FixedSizeBinaryBuilder:
			if width := to.(*arrow.FixedSizeBinaryType).ByteWidth; len(v) != width {
				return nil, fmt.Errorf("a value has %d bytes, not %d", len(v), width)
			}
			b.Append(v)
		default:
			if string(v) == array.NullValueStr {
				return nil, fmt.Errorf("%q is no %s", v, to)
			}
			if err := b.AppendValueFromString(string(v)); err != nil {
				return nil, err
			}
		}
	}
	return b.NewArray(), nil
}

func castTimestamp(ctx context.Context, arr *array.Timestamp, to *arrow.TimestampType) (arrow.Array, error) {
	fromUnit, toUnit := int64(arr.DataType().(*arrow.TimestampType).Unit.Multiplier()), int64(to.Unit.Multiplier())
	b := array.NewTimestampBuilder(Allocator(ctx), to)
	defer b.Release()
	b.Reserve(arr.Len())
	for i, t := range arr.TimestampValues() {
		v := int64(t)
		switch {
		case arr.IsNull(i):
			b.AppendNull()
			continue
		case fromUnit < toUnit:
			v = FloorDiv(v, toUnit/fromUnit)
		case v > math.MaxInt64/(fromUnit/toUnit) || v < math.MinInt64/(fromUnit/toUnit):
			return nil, fmt.Errorf("%s is out of range for %s", arr.ValueStr(i), to)
		default:
			v *= fromUnit / toUnit
		}
		b.UnsafeAppend(arrow.Timestamp(v))
	}
	return b.NewArray(), nil
}

// FloorDiv divides by a positive number, rounding down.
func FloorDiv(a, b int64) int64 {
	if a%b < 0 {
		return a/b - 1
	}
	return a / b
}

// nest assembles a nested array with the length and NULLs of like.
func nest(
	ctx context.Context, like arrow.Array, dt arrow.DataType, buffers []*memory.Buffer, children []arrow.Array,
) arrow.Array {
	refs := make([]Ref, like.Len())
	for i := range refs {
		refs[i].Row = int32(i)
	}
	valid := gatherBits(Allocator(ctx), []arrow.Array{like}, refs, 0)
	defer valid.Release()
	childData := make([]arrow.ArrayData, len(children))
	for i, child := range children {
		childData[i] = child.Data()
	}
	data := array.NewData(dt, like.Len(), append([]*memory.Buffer{valid}, buffers...), childData, like.NullN(), 0)
	defer data.Release()
	return array.MakeFromData(data)
}

// A caster converts the parts of a nested array.
type caster func(ctx context.Context, arr arrow.Array, to arrow.DataType) (arrow.Array, error)

func castStruct(ctx context.Context, arr *array.Struct, to *arrow.StructType, cast caster) (arrow.Array, error) {
	from := arr.DataType().(*arrow.StructType)
	return castFields(ctx, arr, to, cast, func(i int) (int, bool) { return from.FieldIdx(to.Field(i).Name) })
}

func castFields(
	ctx context.Context, arr *array.Struct, to *arrow.StructType, cast caster, source func(i int) (int, bool),
) (arrow.Array, error) {
	children := make([]arrow.Array, to.NumFields())
	defer Release(children)
	for i, f := range to.Fields() {
		j, ok := source(i)
		if !ok {
			children[i] = Nulls(ctx, f.Type, arr.Len())
			continue
		}
		child, err := cast(ctx, arr.Field(j), f.Type)
		if err != nil {
			return nil, fmt.Errorf("field %q: %w", f.Name, err)
		}
		children[i] = child
	}
	return nest(ctx, arr, to, nil, children), nil
}

func castList(ctx context.Context, arr array.ListLike, to arrow.ListLikeType, cast caster) (arrow.Array, error) {
	offsets := newBuffer(Allocator(ctx), 4*(arr.Len()+1))
	defer offsets.Release()
	ends := arrow.GetData[int32](offsets.Bytes())
	ends[0] = 0
	var refs []Ref
	for i := range arr.Len() {
		start, end := arr.ValueOffsets(i)
		if arr.IsValid(i) {
			for row := start; row < end; row++ {
				refs = append(refs, Ref{Row: int32(row)})
			}
		}
		ends[i+1] = int32(len(refs))
	}
	used, err := Gather(ctx, []arrow.Array{arr.ListValues()}, refs)
	if err != nil {
		return nil, err
	}
	defer used.Release()

	var values arrow.Array
	if to.ID() == arrow.MAP { // Writers disagree on the names of a map's two fields.
		byPosition := func(i int) (int, bool) { return i, true }
		values, err = castFields(ctx, used.(*array.Struct), to.Elem().(*arrow.StructType), cast, byPosition)
	} else {
		values, err = cast(ctx, used, to.Elem())
	}
	if err != nil {
		return nil, err
	}
	defer values.Release()
	return nest(ctx, arr, to, []*memory.Buffer{offsets}, []arrow.Array{values}), nil
}
