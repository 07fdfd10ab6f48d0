package pages

import (
	"io"
	"math"

	"github.com/apache/arrow-go/v18/parquet/metadata"
)

// ChunkRange returns where a column chunk lies in its file.
func ChunkRange(footer *metadata.FileMetaData, group, leaf int) (start, length int64) {
	meta := footer.RowGroups[group].Columns[leaf].MetaData
	start = meta.DataPageOffset
	if dict := meta.DictionaryPageOffset; dict != nil && *dict > 0 {
		start = min(start, *dict)
	}
	return start, meta.TotalCompressedSize
}

// An Index is the offset indexes of a file, which say where each data page lies and with
// which row it starts. A chunk need not have one.
type Index struct {
	footer *metadata.FileMetaData
	start  int64
	data   []byte
}

// ReadIndex reads the offset indexes of a file of some size, with one read. It leaves
// them out if they do not lie together.
func ReadIndex(r io.ReaderAt, size int64, footer *metadata.FileMetaData) (*Index, error) {
	x := &Index{footer: footer, start: math.MaxInt64}
	var end, total int64
	for _, group := range footer.RowGroups {
		for _, chunk := range group.Columns {
			offset, length := chunk.GetOffsetIndexOffset(), int64(chunk.GetOffsetIndexLength())
			if offset > 0 && length > 0 && offset <= size-length {
				x.start, end = min(x.start, offset), max(end, offset+length)
				total += length
			}
		}
	}
	const maxGaps = 1 << 20
	if total == 0 || end-x.start > total+maxGaps {
		return x, nil
	}
	x.data = make([]byte, end-x.start)
	return x, readFull(r, x.data, x.start)
}

func readFull(r io.ReaderAt, buf []byte, offset int64) error {
	if n, err := r.ReadAt(buf, offset); n < len(buf) {
		return err
	}
	return nil
}

// Pages returns the data pages of a chunk, in buf if they fit. It returns none if the
// chunk has no index, or one that does not describe it.
func (x *Index) Pages(buf []metadata.PageLocation, group, leaf int) []metadata.PageLocation {
	buf = buf[:0]
	chunk := x.footer.RowGroups[group].Columns[leaf]
	c := cursor{data: x.data}
	c.take(int(chunk.GetOffsetIndexOffset() - x.start))
	c.data = c.take(int(chunk.GetOffsetIndexLength()))
	var f field
	if !c.next(&f) || f != (field{1, thriftList}) {
		return buf
	}
	for n, _ := c.list(); n > 0 && !c.failed; n-- {
		var v [3]int64
		c.integers(v[:])
		buf = append(buf, metadata.PageLocation{Offset: v[0], CompressedPageSize: int32(v[1]), FirstRowIndex: v[2]})
	}
	if c.failed || !x.describes(buf, group, leaf) {
		return buf[:0]
	}
	return buf
}

// describes reports whether pages fill a chunk to its end, each with some of its rows.
func (x *Index) describes(pages []metadata.PageLocation, group, leaf int) bool {
	start, length := ChunkRange(x.footer, group, leaf)
	if len(pages) == 0 || pages[0].FirstRowIndex != 0 || pages[0].Offset < start {
		return false
	}
	end, row := pages[0].Offset, int64(-1)
	for _, p := range pages {
		if p.Offset != end || p.CompressedPageSize <= 0 || p.FirstRowIndex <= row {
			return false
		}
		end, row = end+int64(p.CompressedPageSize), p.FirstRowIndex
	}
	return end == start+length && row < x.footer.RowGroups[group].NumRows
}
