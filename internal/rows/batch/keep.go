package batch

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

const (
	// arrayOverhead is about what Arrow's own structs and padding take for one array. It
	// outweighs the values in a batch of a few rows.
	arrayOverhead = 512

	// slack is what a buffer may have beyond its values and still not be worth a copy.
	slack = 256
)

// Keep returns the rows of rec for a buffer to hold, and the bytes that they keep alive.
// A slice keeps all of its batch alive, and a dictionary all of its values. So where
// that is over one and a half times their [Size], the rows are copied. Goroutines may share them.
func Keep(ctx context.Context, rec arrow.RecordBatch) (kept arrow.RecordBatch, held int64, err error) {
	Share(rec)
	whole := measure(rec.Columns()...)
	if !whole.wastes(Size(rec)) {
		return Retained(rec), whole.total(), nil
	}
	kept, err = Build(rec.Schema(), int(rec.NumRows()), func(i int) (arrow.Array, error) {
		col := rec.Column(i)
		if !measure(col).wastes(spanSize(col.Data(), 0, col.Len())) {
			return Retained(col), nil
		}
		return detach(ctx, col)
	})
	if err != nil {
		return nil, 0, err
	}
	return kept, Held(kept), nil
}

// Share readies rec to be read by several goroutines. Arrow counts the NULLs of a slice when
// it is first asked, and stores that without a lock.
func Share(rec arrow.RecordBatch) {
	for _, col := range rec.Columns() {
		countNulls(col.Data())
	}
}

func countNulls(data arrow.ArrayData) {
	if buffers := data.Buffers(); data.NullN() == array.UnknownNullCount && len(buffers) > 0 && buffers[0] != nil {
		arr := array.MakeFromData(data)
		arr.NullN()
		arr.Release()
	}
	for _, child := range data.Children() {
		countNulls(child)
	}
	if dictionary := data.Dictionary(); !IsNil(dictionary) {
		countNulls(dictionary)
	}
}

// Held returns the bytes that rec keeps alive: the whole of each block of memory that
// it points into, once.
func Held(rec arrow.RecordBatch) int64 { return measure(rec.Columns()...).total() }

// A footprint is the memory that some arrays keep alive.
type footprint struct {
	blocks map[*byte]int // the capacity of each, by its last byte
	bytes  int64
	arrays int64
}

func measure(arrays ...arrow.Array) *footprint {
	f := &footprint{blocks: make(map[*byte]int, 2*len(arrays))}
	for _, arr := range arrays {
		f.add(arr.Data())
	}
	return f
}

func (f *footprint) add(data arrow.ArrayData) {
	f.arrays++
	for _, buf := range data.Buffers() {
		if buf != nil {
			f.addBuffer(buf)
		}
	}
	for _, child := range data.Children() {
		f.add(child)
	}
	if dictionary := data.Dictionary(); !IsNil(dictionary) {
		f.add(dictionary)
	}
}

func (f *footprint) addBuffer(buf *memory.Buffer) {
	for buf.Parent() != nil {
		buf = buf.Parent()
	}
	block := buf.Buf()[:cap(buf.Buf())]
	if len(block) == 0 {
		return
	}
	last := &block[len(block)-1]
	if more := len(block) - f.blocks[last]; more > 0 {
		f.blocks[last] = len(block)
		f.bytes += int64(more)
	}
}

func (f *footprint) total() int64 { return f.bytes + f.arrays*arrayOverhead }

// wastes reports whether a copy of values of that size would free enough to pay.
func (f *footprint) wastes(size int64) bool { return f.bytes > size+size/2+f.arrays*slack }

// detach copies the values of arr to memory of their own. A dictionary or a view that
// lies within a struct or a list stays shared.
func detach(ctx context.Context, arr arrow.Array) (arrow.Array, error) {
	if arr.Len() == 0 {
		return Nulls(ctx, arr.DataType(), 0), nil
	}
	switch a := arr.(type) {
	case *array.Dictionary:
		return detachDictionary(ctx, a)
	case array.ViewLike:
		return detachViews(ctx, a), nil
	}
	return array.Concatenate([]arrow.Array{arr}, Allocator(ctx))
}

// detachDictionary leaves out the values that no row has, and keeps the order of the rest.
func detachDictionary(ctx context.Context, arr *array.Dictionary) (arrow.Array, error) {
	var used []int32
	for row := range arr.Len() {
		if arr.IsValid(row) {
			used = append(used, int32(arr.GetValueIndex(row)))
		}
	}
	if len(used) == 0 {
		return Nulls(ctx, arr.DataType(), arr.Len()), nil
	}
	slices.Sort(used)
	used = slices.Compact(used)
	refs := make([]Ref, len(used))
	for i, at := range used {
		refs[i].Row = at
	}
	values, err := Gather(ctx, []arrow.Array{arr.Dictionary()}, refs)
	if err != nil {
		return nil, err
	}
	defer values.Release()

	codes := array.NewInt32Builder(Allocator(ctx))
	defer codes.Release()
	codes.Reserve(arr.Len())
	for row := range arr.Len() {
		if arr.IsNull(row) {
			codes.AppendNull()
			continue
		}
		code, _ := slices.BinarySearch(used, int32(arr.GetValueIndex(row)))
		codes.Append(int32(code))
	}
	wide := codes.NewArray()
	defer wide.Release()
	indices, err := Cast(ctx, wide, arr.Indices().DataType())
	if err != nil {
		return nil, err
	}
	defer indices.Release()
	return array.NewDictionaryArray(arr.DataType(), indices, values), nil
}

func detachViews(ctx context.Context, arr arrow.Array) arrow.Array {
	b := array.NewBinaryViewBuilder(Allocator(ctx))
	defer b.Release()
	b.SetBlockSize(uint(spanSize(arr.Data(), 0, arr.Len())))
	value := BytesOf(arr)
	for row := range arr.Len() {
		if arr.IsNull(row) {
			b.AppendNull()
		} else {
			b.Append(value(row))
		}
	}
	copied := b.NewArray()
	defer copied.Release()
	data := array.NewData(arr.DataType(), arr.Len(), copied.Data().Buffers(), nil, copied.NullN(), 0)
	defer data.Release()
	return array.MakeFromData(data)
}
