package batch

import (
	"context"
	"errors"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

var errTooLarge = errors.New("a column holds over 2 GiB in one batch; use smaller batches")

// A Ref names one row of one of several arrays or batches.
type Ref struct{ Source, Row int32 }

// Take returns the given rows of rec, in the given order. The result may share
// rec's memory.
func Take(ctx context.Context, rec arrow.RecordBatch, rows []int32) (arrow.RecordBatch, error) {
	if len(rows) == 0 {
		return rec.NewSlice(0, 0), nil
	}
	for i, row := range rows {
		if row != rows[0]+int32(i) {
			return Copy(ctx, rec, rows)
		}
	}
	return rec.NewSlice(int64(rows[0]), int64(rows[0])+int64(len(rows))), nil
}

// Copy is [Take] for a result that must not keep all of rec in memory.
func Copy(ctx context.Context, rec arrow.RecordBatch, rows []int32) (arrow.RecordBatch, error) {
	if len(rows) == 0 {
		return Empty(ctx, rec.Schema()), nil
	}
	refs := make([]Ref, len(rows))
	for i, row := range rows {
		refs[i].Row = row
	}
	return GatherRows(ctx, []arrow.RecordBatch{rec}, refs)
}

// Filter returns the rows of rec that keep accepts. It calls keep once for
// each row, in order.
func Filter(ctx context.Context, rec arrow.RecordBatch, keep func(row int) bool) (arrow.RecordBatch, error) {
	rows := make([]int32, 0, rec.NumRows())
	for i := range int(rec.NumRows()) {
		if keep(i) {
			rows = append(rows, int32(i))
		}
	}
	return Take(ctx, rec, rows)
}

// Concat joins one or more batches of the same schema.
func Concat(ctx context.Context, recs []arrow.RecordBatch) (arrow.RecordBatch, error) {
	if len(recs) == 1 {
		return Retained(recs[0]), nil
	}
	n := 0
	for _, rec := range recs {
		n += int(rec.NumRows())
	}
	return Build(recs[0].Schema(), n, func(i int) (arrow.Array, error) {
		return array.Concatenate(Column(recs, i), Allocator(ctx))
	})
}

// Column returns column i of each batch. The arrays stay the batches'.
func Column(recs []arrow.RecordBatch, i int) []arrow.Array {
	cols := make([]arrow.Array, len(recs))
	for j, rec := range recs {
		cols[j] = rec.Column(i)
	}
	return cols
}

// GatherRows builds a batch from rows of one or more batches of the same schema.
func GatherRows(ctx context.Context, recs []arrow.RecordBatch, refs []Ref) (arrow.RecordBatch, error) {
	return Build(recs[0].Schema(), len(refs), func(i int) (arrow.Array, error) {
		return Gather(ctx, Column(recs, i), refs)
	})
}

// Gather builds an array from values of one or more arrays of the same type.
// Unlike Arrow's take kernel it accepts several sources and every type.
func Gather(ctx context.Context, sources []arrow.Array, refs []Ref) (arrow.Array, error) {
	if len(refs) == 0 {
		return array.NewSlice(sources[0], 0, 0), nil
	}
	mem, dt := Allocator(ctx), sources[0].DataType()
	storage := storageOf(dt)

	buffers := []*memory.Buffer{nil}
	switch fixed, isFixed := storage.(arrow.FixedWidthDataType); {
	case storage.ID() == arrow.STRING || storage.ID() == arrow.BINARY:
		offsets, values, err := gatherBytes(mem, sources, refs)
		if err != nil {
			return nil, err
		}
		buffers = append(buffers, offsets, values)
	case storage.ID() == arrow.BOOL:
		buffers = append(buffers, gatherBits(mem, sources, refs, 1))
	case isFixed && storage.ID() != arrow.DICTIONARY:
		buffers = append(buffers, gatherFixed(mem, sources, refs, fixed.Bytes()))
	default:
		return gatherRuns(mem, sources, refs)
	}
	defer Release(buffers[1:])

	nulls := 0
	for _, src := range sources {
		if src.NullN() > 0 {
			buffers[0] = gatherBits(mem, sources, refs, 0)
			defer buffers[0].Release()
			nulls = len(refs) - bitutil.CountSetBits(buffers[0].Bytes(), 0, len(refs))
			break
		}
	}
	data := array.NewData(dt, len(refs), buffers, nil, nulls, 0)
	defer data.Release()
	return array.MakeFromData(data), nil
}

func newBuffer(mem memory.Allocator, size int) *memory.Buffer {
	buf := memory.NewResizableBuffer(mem)
	buf.Resize(size)
	return buf
}

// buffer returns the bytes of one of an array's buffers, or nil if it has none.
func buffer(arr arrow.Array, i int) []byte {
	if buf := arr.Data().Buffers()[i]; buf != nil {
		return buf.Bytes()
	}
	return nil
}

// gatherBits gathers from the bitmap in buffer i. An absent bitmap is all ones.
func gatherBits(mem memory.Allocator, sources []arrow.Array, refs []Ref, i int) *memory.Buffer {
	bitmaps, offsets := make([][]byte, len(sources)), make([]int, len(sources))
	for s, src := range sources {
		bitmaps[s], offsets[s] = buffer(src, i), src.Data().Offset()
	}
	out := newBuffer(mem, int(bitutil.BytesForBits(int64(len(refs)))))
	bits := out.Bytes()
	clear(bits)
	for to, ref := range refs {
		if from := bitmaps[ref.Source]; len(from) == 0 || bitutil.BitIsSet(from, offsets[ref.Source]+int(ref.Row)) {
			bitutil.SetBit(bits, to)
		}
	}
	return out
}

// FixedBytes returns the values of a fixed-width array, width bytes each.
func FixedBytes(arr arrow.Array, width int) []byte {
	if arr.Len() == 0 {
		return nil
	}
	start := arr.Data().Offset() * width
	return buffer(arr, 1)[start : start+arr.Len()*width]
}

func gatherFixed(mem memory.Allocator, sources []arrow.Array, refs []Ref, width int) *memory.Buffer {
	values := make([][]byte, len(sources))
	for s, src := range sources {
		values[s] = FixedBytes(src, width)
	}
	out := newBuffer(mem, len(refs)*width)
	switch dst := out.Bytes(); width {
	case 4:
		gatherWords[uint32](dst, values, refs)
	case 8:
		gatherWords[uint64](dst, values, refs)
	default:
		for to, ref := range refs {
			copy(dst[to*width:(to+1)*width], values[ref.Source][int(ref.Row)*width:])
		}
	}
	return out
}

func gatherWords[T uint32 | uint64](out []byte, values [][]byte, refs []Ref) {
	words := make([][]T, len(values))
	for s, v := range values {
		words[s] = arrow.GetData[T](v)
	}
	dst := arrow.GetData[T](out)
	for to, ref := range refs {
		dst[to] = words[ref.Source][ref.Row]
	}
}

// VarBytes returns the offsets and data of a string or binary array: value i
// is data[offsets[i]:offsets[i+1]].
func VarBytes(arr arrow.Array) (offsets []int32, data []byte) {
	if arr.Len() == 0 {
		return []int32{0}, nil
	}
	start := arr.Data().Offset()
	return arrow.GetData[int32](buffer(arr, 1))[start : start+arr.Len()+1], buffer(arr, 2)
}

func gatherBytes(mem memory.Allocator, sources []arrow.Array, refs []Ref) (offsets, values *memory.Buffer, err error) {
	starts, data := make([][]int32, len(sources)), make([][]byte, len(sources))
	for s, src := range sources {
		starts[s], data[s] = VarBytes(src)
	}
	total := 0
	for _, ref := range refs {
		total += int(starts[ref.Source][ref.Row+1] - starts[ref.Source][ref.Row])
	}
	if total > math.MaxInt32 {
		return nil, nil, errTooLarge
	}
	offsets, values = newBuffer(mem, 4*(len(refs)+1)), newBuffer(mem, total)
	ends := arrow.GetData[int32](offsets.Bytes())
	dst := values.Bytes()
	at := 0
	ends[0] = 0
	for to, ref := range refs {
		s := starts[ref.Source]
		at += copy(dst[at:], data[ref.Source][s[ref.Row]:s[ref.Row+1]])
		ends[to+1] = int32(at)
	}
	return offsets, values, nil
}

// gatherRuns handles the remaining types by joining slices of consecutive rows.
func gatherRuns(mem memory.Allocator, sources []arrow.Array, refs []Ref) (arrow.Array, error) {
	var runs []arrow.Array
	defer func() { Release(runs) }()
	for i := 0; i < len(refs); {
		first, n := refs[i], 1
		for i+n < len(refs) && refs[i+n] == (Ref{first.Source, first.Row + int32(n)}) {
			n++
		}
		runs = append(runs, array.NewSlice(sources[first.Source], int64(first.Row), int64(first.Row)+int64(n)))
		i += n
	}
	return array.Concatenate(runs, mem)
}
