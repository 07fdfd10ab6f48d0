package write

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
)

// Arrow has no limit on the rows of a page. But it looks at a page's size after each batch of
// values, so with a size of 0 a batch is a page. In a list it counts elements, and ends the
// batch at the end of a row if there is to be a page index.
func pagesOf(p paging) []parquet.WriterProperty {
	return []parquet.WriterProperty{
		parquet.WithDataPageSize(0),
		parquet.WithBatchSize(p.rows),
		parquet.WithPageIndexEnabled(p.indexed),
	}
}

// A paging is how a chunk is cut into pages. The writer allocates for a whole page of rows.
type paging struct {
	rows    int64
	indexed bool
}

// pagingOf spares a chunk of one page its index.
func (f *format) pagingOf(pieces []arrow.Array) paging {
	rows, all := f.rowsPerPage(pieces), int64(length(pieces))
	if _, nested := pieces[0].DataType().(arrow.NestedType); !nested && all <= rows {
		return paging{rows: max(all, 1)}
	}
	return paging{rows: rows, indexed: true}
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

// joined returns pieces as one array on the garbage-collected heap if they would make
// short pages, since each ends one.
func joined(pieces []arrow.Array, pageRows int64) []arrow.Array {
	cutsPage := func(piece arrow.Array) bool { return int64(piece.Len())%pageRows != 0 }
	areLong := int64(length(pieces)/len(pieces)) >= 2*pageRows
	if areLong || !slices.ContainsFunc(pieces[:len(pieces)-1], cutsPage) {
		return pieces
	}
	all, err := array.Concatenate(pieces, memory.DefaultAllocator)
	if err != nil { // They are too large for one array.
		return pieces
	}
	return []arrow.Array{all}
}
