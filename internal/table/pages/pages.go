// Package pages reads Parquet pages where Arrow's reader is too slow: a [Flat] decodes a
// column, and a [Picker] takes a few rows out of a file without decoding the others.
//
// A picker reads only the pages that hold them, if the file has an offset index, and copies
// their levels and values into a small file in memory that has the same schema. Arrow reads that
// like any other, so types and nesting have one reader. Arrow's own SeekToRow decodes the
// dictionary again for each row, and without an index takes a list's elements for rows.
//
// Both know data pages of version 1 with plain or dictionary values, which are what we, Spark
// and PyIceberg write. A caller that gets an error from a picker decodes the row group instead.
package pages

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
)

var errUnsupported = errors.New("rows cannot be picked from pages of this kind")

// A File is an open Parquet file.
type File struct {
	io.ReaderAt
	Size  int64
	Index *Index

	// Gap is how far apart two pages may be for one read to fetch both.
	Gap int64
}

// A Picker collects rows of some columns of a file.
type Picker struct {
	file    File
	footer  *metadata.FileMetaData
	columns []column
	rows    int64
}

// NewPicker returns a picker of the given Parquet columns.
func NewPicker(f File, leaves []int) *Picker {
	p := &Picker{file: f, footer: f.Index.footer}
	for _, leaf := range leaves {
		p.columns = append(p.columns, newColumn(leaf, p.footer.Schema.Column(leaf)))
	}
	return p
}

// Size returns about how many bytes have been collected.
func (p *Picker) Size() (size int) {
	for _, c := range p.columns {
		size += len(c.values) + len(c.defs) + len(c.reps)
	}
	return size
}

// scratch is the memory for reading one chunk at a time.
type scratch struct {
	locations     []metadata.PageLocation
	dictionary    dictionary
	dictionaryBuf []byte
	storedBuf     []byte
	contentsBuf   []byte
	codes         []uint32
}

var scratchPool = sync.Pool{New: func() any { return new(scratch) }}

// Pick adds rows of a row group, which ascend and count from its start. After an error
// it has added nothing.
func (p *Picker) Pick(group int, rows []int64) error {
	s := scratchPool.Get().(*scratch)
	defer scratchPool.Put(s)
	grown := slices.Clone(p.columns)
	for i := range grown {
		r := &chunkReader{pageReader: pageReader{column: &grown[i], scratch: s}, wanted: rows}
		if err := p.pickChunk(group, r); err != nil {
			return err
		}
	}
	p.columns = grown
	p.rows += int64(len(rows))
	return nil
}

func (p *Picker) pickChunk(group int, r *chunkReader) (err error) {
	codec := p.footer.RowGroups[group].Columns[r.leaf].MetaData.Codec
	if r.codec, err = compress.GetCodec(compress.Compression(codec)); err != nil {
		return err
	}
	r.dictionary.reset(r.width)
	start, length := ChunkRange(p.footer, group, r.leaf)
	if start < 0 || length < 0 || length > p.file.Size-start {
		return errMalformed
	}
	r.locations = p.file.Index.Pages(r.locations, group, r.leaf)
	if len(r.locations) == 0 {
		err = p.readChunk(r, start, start+length)
	} else {
		err = p.readIndexed(r, start)
	}
	if err == nil && len(r.wanted) > 0 {
		return errMalformed
	}
	return err
}

func (p *Picker) read(buf []byte, start, end int64) ([]byte, error) {
	buf = slices.Grow(buf[:0], int(end-start))[:end-start]
	return buf, readFull(p.file, buf, start)
}

// readChunk goes through the pages of a chunk that has no index, as far as its last wanted row.
func (p *Picker) readChunk(r *chunkReader, start, end int64) (err error) {
	if r.storedBuf, err = p.read(r.storedBuf, start, end); err != nil {
		return err
	}
	for c := (cursor{data: r.storedBuf}); len(c.data) > 0 && !r.done(); {
		stored, err := c.page()
		if err != nil {
			return err
		}
		if stored.kind == file.PageTypeDictionaryPage {
			r.dictionary.stored = stored
		} else if err := r.readPage(stored); err != nil {
			return err
		}
	}
	return nil
}

// readIndexed reads the pages that hold wanted rows, of a chunk that begins at start.
func (p *Picker) readIndexed(r *chunkReader, start int64) (err error) {
	dictionaryEnd := r.locations[0].Offset
	for needed := holding(r.locations, r.wanted); len(needed) > 0; {
		n := p.nearby(needed)
		from, to := needed[0].Offset, endOf(needed[n-1])
		if start < dictionaryEnd && from-dictionaryEnd <= p.file.Gap {
			from = start
		}
		if r.storedBuf, err = p.read(r.storedBuf, from, to); err != nil {
			return err
		}
		if start < dictionaryEnd {
			if err := p.readDictionary(r, start, dictionaryEnd, from); err != nil {
				return err
			}
			start = dictionaryEnd
		}
		for _, at := range needed[:n] {
			if err := r.readPageAt(at, r.storedBuf[at.Offset-from:endOf(at)-from]); err != nil {
				return err
			}
		}
		needed = needed[n:]
	}
	return nil
}

// readDictionary takes the dictionary page from storedBuf, which begins at from, or else
// from the file.
func (p *Picker) readDictionary(r *chunkReader, start, end, from int64) (err error) {
	if from == start {
		r.dictionaryBuf = append(r.dictionaryBuf[:0], r.storedBuf[:end-start]...)
	} else if r.dictionaryBuf, err = p.read(r.dictionaryBuf, start, end); err != nil {
		return err
	}
	c := cursor{data: r.dictionaryBuf}
	r.dictionary.stored, err = c.page()
	if err == nil && r.dictionary.stored.kind != file.PageTypeDictionaryPage {
		return errMalformed
	}
	return err
}

// A span is a data page and the row with which the next one starts, or -1.
type span struct {
	metadata.PageLocation
	endRow int64
}

func endOf(s span) int64 { return s.Offset + int64(s.CompressedPageSize) }

// holding returns the pages that hold any of rows.
func holding(pages []metadata.PageLocation, rows []int64) (needed []span) {
	for i := 0; len(rows) > 0; i++ {
		if i == len(pages)-1 {
			return append(needed, span{pages[i], -1})
		}
		if end := pages[i+1].FirstRowIndex; rows[0] < end {
			needed = append(needed, span{pages[i], end})
			n, _ := slices.BinarySearch(rows, end)
			rows = rows[n:]
		}
	}
	return needed
}

// nearby returns how many of the first pages one read should fetch.
func (p *Picker) nearby(pages []span) int {
	n := 1
	for n < len(pages) && pages[n].Offset-endOf(pages[n-1]) <= p.file.Gap {
		n++
	}
	return n
}

// readPageAt reads a page that the index has led to, and checks what it can of the index.
func (r *chunkReader) readPageAt(at span, data []byte) error {
	c := cursor{data: data}
	stored, err := c.page()
	if err != nil {
		return err
	}
	miscounted := r.maxRep == 0 && at.endRow >= 0 && at.endRow-at.FirstRowIndex != int64(stored.values)
	if miscounted || stored.kind != file.PageTypeDataPage || len(r.wanted) == 0 || r.wanted[0] < at.FirstRowIndex {
		return errMalformed
	}
	r.next, r.taking = at.FirstRowIndex, false
	return r.readPage(stored)
}

// Flush returns the rows collected so far, as the one row group of a file in which only
// the picker's columns can be read, and forgets them.
func (p *Picker) Flush() (*file.Reader, error) {
	// Arrow does not export the types of a footer, so they are copied from the file's own.
	group := *p.footer.RowGroups[0]
	group.NumRows = p.rows
	group.Columns = slices.Clone(group.Columns)
	var data, contents []byte
	for i := range p.columns {
		c := &p.columns[i]
		start := int64(len(data))
		contents = c.contents(contents)
		data = appendPage(data, len(c.defs), contents)

		chunk := *group.Columns[c.leaf]
		meta := *chunk.MetaData
		meta.Codec = 0 // uncompressed
		meta.NumValues = int64(len(c.defs))
		meta.DataPageOffset, meta.DictionaryPageOffset = start, nil
		meta.TotalCompressedSize = int64(len(data)) - start
		meta.TotalUncompressedSize = meta.TotalCompressedSize
		chunk.MetaData = &meta
		group.Columns[c.leaf] = &chunk
		*c = newColumn(c.leaf, p.footer.Schema.Column(c.leaf))
	}
	footer, fields := *p.footer, *p.footer.FileMetaData
	fields.NumRows = p.rows
	fields.RowGroups = append(fields.RowGroups[:0:0], &group)
	footer.FileMetaData = &fields
	footer.SetSourceFileSize(int64(len(data)))
	p.rows = 0
	return file.NewParquetReader(bytes.NewReader(data), file.WithMetadata(&footer))
}
