package write

import (
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
)

// Arrow has no limit on the rows of a page. But it looks at a page's size after each batch of
// values, so with a size of 0 a batch is a page. In a list it counts elements, and ends the
// batch at the end of a row if there is to be a page index.
func pagesOf(rows int64) []parquet.WriterProperty {
	return []parquet.WriterProperty{
		parquet.WithDataPageSize(0),
		parquet.WithBatchSize(rows),
		parquet.WithPageIndexEnabled(rows != onePage),
	}
}

// onePage stands for the rows of a page in a chunk that needs no second, and so no index.
const onePage = math.MaxInt32

func fitsOnePage(pieces []arrow.Array, pageRows int64) bool {
	_, nested := pieces[0].DataType().(arrow.NestedType)
	return !nested && int64(length(pieces)) <= pageRows
}

// rowsPerPage returns how many values of a column fit a page, on average. It halves the
// limit, so that few columns differ.
func (f *format) rowsPerPage(pieces []arrow.Array) int64 {
	var size int64
	for _, piece := range pieces {
		size += widest(piece.Data()) * int64(piece.Len())
	}
	width := size / int64(max(1, length(pieces)))
	rows := f.pageRows
	for rows > 1 && rows*width > f.pageBytes {
		rows /= 2
	}
	return rows
}

// widest returns the mean size of a plain value, in the widest leaf of an array.
func widest(data arrow.ArrayData) (width int64) {
	dt := data.DataType()
	if ext, ok := dt.(arrow.ExtensionType); ok {
		dt = ext.StorageType()
	}
	if fixed, ok := dt.(arrow.FixedWidthDataType); ok {
		return int64(fixed.Bytes())
	}
	if isBytes(dt) && data.Len() > 0 {
		offsets := arrow.GetOffsets[int32](data, 1)
		return 4 + int64(offsets[data.Len()]-offsets[0])/int64(data.Len())
	}
	for _, child := range data.Children() {
		width = max(width, widest(child))
	}
	return width
}

// joined returns pieces as one array on the garbage-collected heap if they are short,
// since each would end a page.
func joined(pieces []arrow.Array, pageRows int64) []arrow.Array {
	if len(pieces) == 1 || int64(length(pieces)/len(pieces)) >= 2*pageRows {
		return pieces
	}
	all, err := array.Concatenate(pieces, memory.DefaultAllocator)
	if err != nil { // They are too large for one array.
		return pieces
	}
	return []arrow.Array{all}
}
