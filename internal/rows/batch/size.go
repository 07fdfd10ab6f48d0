package batch

import (
	"iter"
	"sort"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// Size returns the bytes of the rows of rec, as if they shared nothing with other rows.
// Use it to divide work. A buffer must count what it holds with [Keep] or [Held].
func Size(rec arrow.RecordBatch) int64 { return rowsSize(rec, 0, int(rec.NumRows())) }

// RowSizes returns the [Size] of each row of rec.
func RowSizes(rec arrow.RecordBatch) []int64 {
	sizes := make([]int64, rec.NumRows())
	var fixed int64
	for _, col := range rec.Columns() {
		switch dt := storageOf(col.DataType()); {
		case isFixedWidth(dt):
			fixed += spanSize(col.Data(), 0, 1)
		case dt.ID() == arrow.STRING || dt.ID() == arrow.BINARY:
			offsets, _ := VarBytes(col)
			for row := range sizes {
				sizes[row] += 4 + int64(offsets[row+1]-offsets[row])
			}
		default:
			for row := range sizes {
				sizes[row] += spanSize(col.Data(), row, row+1)
			}
		}
	}
	for row := range sizes {
		sizes[row] += fixed
	}
	return sizes
}

// Spans cuts rec into stretches of at most so many rows and bytes, and yields the start
// and the end of each. A row that is larger than that is a stretch by itself.
func Spans(rec arrow.RecordBatch, maxRows, maxBytes int64) iter.Seq2[int64, int64] {
	return func(yield func(start, end int64) bool) {
		for start := 0; start < int(rec.NumRows()); {
			n := min(int(rec.NumRows())-start, int(maxRows))
			if rowsSize(rec, start, start+n) > maxBytes {
				n = max(1, sort.Search(n, func(i int) bool { return rowsSize(rec, start, start+i+1) > maxBytes }))
			}
			if !yield(int64(start), int64(start+n)) {
				return
			}
			start += n
		}
	}
}

func rowsSize(rec arrow.RecordBatch, start, end int) (size int64) {
	for _, col := range rec.Columns() {
		size += spanSize(col.Data(), start, end)
	}
	return size
}

func storageOf(dt arrow.DataType) arrow.DataType {
	if ext, ok := dt.(arrow.ExtensionType); ok {
		return ext.StorageType()
	}
	return dt
}

func isFixedWidth(dt arrow.DataType) bool {
	_, fixed := dt.(arrow.FixedWidthDataType)
	return fixed && dt.ID() != arrow.DICTIONARY
}

// spanSize returns the bytes of the values [start, end) of an array.
func spanSize(data arrow.ArrayData, start, end int) int64 {
	n := int64(end - start)
	if n == 0 {
		return 0
	}
	from, to := data.Offset()+start, data.Offset()+end
	switch dt := storageOf(data.DataType()).(type) {
	case *arrow.NullType:
		return 0
	case *arrow.DictionaryType:
		return dictionarySize(data, start, end)
	case arrow.FixedWidthDataType:
		return (n*int64(dt.BitWidth()) + 7) / 8
	case *arrow.StringType, *arrow.BinaryType, *arrow.ListType, *arrow.MapType:
		return 4*n + valuesSize[int32](data, from, to)
	case *arrow.LargeStringType, *arrow.LargeBinaryType, *arrow.LargeListType:
		return 8*n + valuesSize[int64](data, from, to)
	case *arrow.FixedSizeListType:
		return spanSize(data.Children()[0], from*int(dt.Len()), to*int(dt.Len()))
	case *arrow.StructType:
		var size int64
		for _, child := range data.Children() {
			size += spanSize(child, from, to)
		}
		return size
	case arrow.BinaryViewDataType:
		return viewsSize(arrow.GetData[arrow.ViewHeader](data.Buffers()[1].Bytes())[from:to])
	}
	return int64(data.SizeInBytes()) * n / int64(data.Len())
}

// valuesSize returns the bytes that lie between two of an array's offsets.
func valuesSize[T int32 | int64](data arrow.ArrayData, from, to int) int64 {
	offsets := arrow.GetData[T](data.Buffers()[1].Bytes())
	if children := data.Children(); len(children) > 0 {
		return spanSize(children[0], int(offsets[from]), int(offsets[to]))
	}
	return int64(offsets[to] - offsets[from])
}

func viewsSize(views []arrow.ViewHeader) int64 {
	size := int64(len(views) * arrow.ViewHeaderSizeBytes)
	for i := range views {
		if !views[i].IsInline() {
			size += int64(views[i].Len())
		}
	}
	return size
}

// dictionarySize counts a value for each row that has it, since that is what a cast makes.
func dictionarySize(data arrow.ArrayData, start, end int) (size int64) {
	arr := array.NewDictionaryData(data)
	defer arr.Release()
	for row := start; row < end; row++ {
		size += 4
		if arr.IsValid(row) {
			at := arr.GetValueIndex(row)
			size += spanSize(data.Dictionary(), at, at+1)
		}
	}
	return size
}
