package pages

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/endian"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
)

// storedAs lists the Arrow types that hold the values of each physical type as they are,
// or only wider.
var storedAs = map[parquet.Type][]arrow.Type{
	parquet.Types.Int32:     {arrow.INT32, arrow.DATE32, arrow.TIME32, arrow.DECIMAL128},
	parquet.Types.Int64:     {arrow.INT64, arrow.TIMESTAMP, arrow.TIME64, arrow.DECIMAL128},
	parquet.Types.Float:     {arrow.FLOAT32},
	parquet.Types.Double:    {arrow.FLOAT64},
	parquet.Types.ByteArray: {arrow.STRING, arrow.BINARY},
}

// A Flat decodes the chunk of a top-level column of numbers or strings, from its start. It
// fills an array straight from the pages, where Arrow's reader makes a slice for each string
// and a level for each row.
type Flat struct {
	pageReader
	dt arrow.DataType

	file    File
	at, end int64  // what has yet to be read of the chunk
	window  []byte // what has been read, from the next page on
	left    int    // the rows of the open page that have yet to be decoded

	valid []byte // of the array being made; nil while it has no NULL
	nulls int
}

// OpenFlat returns nil if a column is for Arrow to decode, as far as its first page shows.
func OpenFlat(in File, footer *metadata.FileMetaData, group int, field pqarrow.SchemaField) *Flat {
	if !field.IsLeaf() || endian.IsBigEndian {
		return nil
	}
	stored := footer.Schema.Column(field.ColIndex)
	simple := stored.MaxRepetitionLevel() == 0 && stored.MaxDefinitionLevel() <= 1
	if !simple || !slices.Contains(storedAs[stored.PhysicalType()], field.Field.Type.ID()) {
		return nil
	}
	meta := footer.RowGroups[group].Columns[field.ColIndex].MetaData
	if meta == nil || !knowsAll(meta.Encodings) {
		return nil
	}
	codec, err := compress.GetCodec(compress.Compression(meta.Codec))
	start, length := ChunkRange(footer, group, field.ColIndex)
	if err != nil || start < 0 || length < 0 || length > in.Size-start {
		return nil
	}
	c := newColumn(field.ColIndex, stored)
	f := &Flat{dt: field.Field.Type, file: in, at: start, end: start + length}
	f.pageReader = pageReader{column: &c, scratch: scratchPool.Get().(*scratch), codec: codec}
	f.dictionary.reset(c.width)
	if _, err := f.ahead(1); err != nil {
		f.Close()
		return nil
	}
	return f
}

func knowsAll[Encoding ~int64](encodings []Encoding) bool {
	e := parquet.Encodings
	known := []parquet.Encoding{e.Plain, e.PlainDict, e.RLEDict, e.RLE, e.BitPacked}
	isUnknown := func(used Encoding) bool { return !slices.Contains(known, parquet.Encoding(used)) }
	return !slices.ContainsFunc(encodings, isUnknown)
}

// Close ends the use of f, which may be nil, and lets others have its buffers. It need not be called.
func (f *Flat) Close() {
	if f != nil {
		scratchPool.Put(f.scratch)
	}
}

// nextPage reads on until the window holds a whole page.
func (f *Flat) nextPage() (page, error) {
	for {
		c := cursor{data: f.window}
		p, err := c.page()
		if !c.failed || f.at == f.end {
			f.window = c.data
			return p, err
		}
		kept := len(f.window)
		more := int(min(f.end-f.at, max(256<<10, 4*f.file.Gap, int64(kept))))
		f.storedBuf = slices.Grow(append(f.storedBuf[:0], f.window...), more)[:kept+more]
		f.window = f.storedBuf
		if err := readFull(f.file, f.window[kept:], f.at); err != nil {
			return page{}, err
		}
		f.at += int64(more)
	}
}

// ahead returns how many of the next n rows lie in the page of the first.
func (f *Flat) ahead(n int) (int, error) {
	for f.left == 0 {
		p, err := f.nextPage()
		switch {
		case err != nil:
		case p.kind == file.PageTypeDataPage:
			f.left = p.values
			err = f.open(p)
		case f.dictionary.loaded:
			err = errMalformed
		default:
			f.dictionary.stored = p
			err = f.dictionary.loadAll(f.codec)
		}
		if err != nil {
			return 0, err
		}
	}
	return min(n, f.left), nil
}

// present reads the levels of n rows that begin at a row of an array of some length, and
// returns how many of them are not NULL.
func (f *Flat) present(row, n, length int) int {
	f.left -= n
	if f.maxDef == 0 || f.defLevels.passOnes(n) {
		return n
	}
	if f.valid == nil {
		f.valid = make([]byte, bitutil.BytesForBits(int64(length)))
		bitutil.SetBitsTo(f.valid, 0, int64(length), true)
	}
	f.defLevels.copyBits(f.valid, row, n)
	present := bitutil.CountSetBits(f.valid, row, n)
	f.nulls += n - present
	return present
}

// nextCodes returns the dictionary codes of the next n values.
func (f *Flat) nextCodes(n int) ([]uint32, error) {
	f.codes = slices.Grow(f.codes[:0], n)[:n]
	if highest := f.source.codes.fill(f.codes); n > 0 && int64(highest) >= int64(f.dictionary.stored.values) {
		return nil, errMalformed
	}
	return f.codes, nil
}

// Decode returns the next n rows on the garbage-collected heap, or fewer if they have filled
// the budget of bytes. After an error, Arrow may still be able to read them.
func (f *Flat) Decode(n, budget int) (_ arrow.Array, err error) {
	f.valid, f.nulls = nil, 0
	var buffers [][]byte
	switch f.width {
	case 4:
		buffers, err = numbers[int32](f, n)
	case 8:
		buffers, err = numbers[int64](f, n)
	default:
		buffers, n, err = f.strings(n, budget)
	}
	if err != nil {
		return nil, err
	}
	wrapped := make([]*memory.Buffer, 1, 3)
	if f.nulls > 0 {
		wrapped[0] = memory.NewBufferBytes(f.valid)
	}
	for _, b := range buffers {
		wrapped = append(wrapped, memory.NewBufferBytes(b))
	}
	return array.MakeFromData(array.NewData(f.dt, n, wrapped, nil, f.nulls, 0)), nil
}

func numbers[T int32 | int64](f *Flat, length int) ([][]byte, error) {
	out := make([]T, length)
	for row := 0; row < length; {
		n, err := f.ahead(length - row)
		if err != nil {
			return nil, err
		}
		present := f.present(row, n, length)
		if err := denseNumbers(f, out[row:row+present]); err != nil {
			return nil, err
		}
		for i := n - 1; i >= present; i-- { // Each value moves to its row, from the last.
			var v T
			if bitutil.BitIsSet(f.valid, row+i) {
				present--
				v = out[row+present]
			}
			out[row+i] = v
		}
		row += n
	}
	if f.dt.ID() != arrow.DECIMAL128 {
		return [][]byte{arrow.GetBytes(out)}, nil
	}
	wide := make([]decimal128.Num, length)
	for i, v := range out {
		wide[i] = decimal128.FromI64(int64(v))
	}
	return [][]byte{arrow.GetBytes(wide)}, nil
}

func denseNumbers[T int32 | int64](f *Flat, out []T) error {
	if f.source.dictionary == nil {
		copy(arrow.GetBytes(out), f.source.plain.take(len(out)*f.width))
		return f.damage()
	}
	codes, err := f.nextCodes(len(out))
	if err != nil {
		return err
	}
	entries := arrow.GetData[T](f.dictionary.data)
	for i, code := range codes {
		out[i] = entries[code]
	}
	return f.damage()
}
