package write

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/table/keyindex"
	"github.com/medallion/medallion/internal/table/pages"
	"github.com/medallion/medallion/internal/table/scan"
)

const (
	// defaultGroupRows is far below Iceberg's million, because a row group is
	// the unit of parallel work and of rewriting.
	defaultGroupRows = 128 << 10
	maxGroupBytes    = 32 << 20

	// defaultPageBytes is far below Iceberg's 1 MiB. Up to 64 KiB zstd takes a page as
	// one block, and spares itself a window.
	defaultPageBytes = 60 << 10

	defaultPageRows = 16 << 10
)

var codecs = map[string]compress.Compression{
	"zstd": compress.Codecs.Zstd, "snappy": compress.Codecs.Snappy, "gzip": compress.Codecs.Gzip,
	"brotli": compress.Codecs.Brotli, "lz4": compress.Codecs.Lz4Raw, "lz4_raw": compress.Codecs.Lz4Raw,
	"lz4raw": compress.Codecs.Lz4Raw, "uncompressed": compress.Codecs.Uncompressed, "none": compress.Codecs.Uncompressed,
}

// A format is how files of one schema are encoded in one table.
type format struct {
	schema      *iceberg.Schema
	arrow       *arrow.Schema
	stored      []arrow.Field // each column with its ids, and without its unknown fields
	props       []parquet.WriterProperty
	sortOrderID int

	groupRows, groupBytes int64
	pageRows, pageBytes   int64

	footer *metadata.FileMetaData // of a file with no rows
	leaves [][]int                // the Parquet columns of each top-level field
}

func newFormat(meta table.Metadata, schema *iceberg.Schema) (*format, error) {
	if err := checkUnknown("", schema.Fields(), true); err != nil {
		return nil, err
	}
	props := meta.Properties()
	name := props.Get(table.ParquetCompressionKey, "zstd")
	codec, ok := codecs[strings.ToLower(name)]
	if !ok {
		const choices = "zstd, snappy, gzip, brotli, lz4 or uncompressed"
		return nil, fmt.Errorf("table property %s is %q; use %s", table.ParquetCompressionKey, name, choices)
	}
	level := compress.DefaultCompressionLevel
	if codec == compress.Codecs.Zstd {
		level = 1
	}
	f := &format{
		schema:     schema,
		groupRows:  int64(max(1, props.GetInt(table.ParquetRowGroupLimitKey, defaultGroupRows))),
		groupBytes: int64(min(maxGroupBytes, props.GetInt(table.ParquetRowGroupSizeBytesKey, maxGroupBytes))),
		pageRows:   int64(max(1, props.GetInt(table.ParquetPageRowLimitKey, defaultPageRows))),
		pageBytes:  int64(props.GetInt(table.ParquetPageSizeBytesKey, defaultPageBytes)),
		// Version 1 pages and encodings are those that every engine reads.
		props: []parquet.WriterProperty{
			parquet.WithCompression(codec),
			parquet.WithCompressionLevel(props.GetInt(table.ParquetCompressionLevelKey, level)),
			parquet.WithDataPageVersion(parquet.DataPageV1),
			parquet.WithMaxRowGroupLength(math.MaxInt64),
			parquet.WithStoreDecimalAsInteger(true),
			parquet.WithCreatedBy(parquet.DefaultCreatedBy + " (build " + scan.Producer + ")"),
		},
	}
	var err error
	if f.arrow, err = table.SchemaToArrowSchema(schema, nil, false, false); err != nil {
		return nil, err
	}
	withIDs, err := table.SchemaToArrowSchema(schema, nil, true, false)
	if err != nil {
		return nil, err
	}
	inFile := storedFields(withIDs.Fields())
	if f.footer, err = encodeFile(new(bytes.Buffer), inFile, nil, f.props); err != nil {
		return nil, err
	}
	f.stored = make([]arrow.Field, schema.NumFields())
	f.leaves = make([][]int, schema.NumFields())
	for leaf := range f.footer.Schema.NumColumns() {
		field := inFile[f.footer.Schema.Root().FieldIndexByField(f.footer.Schema.ColumnRoot(leaf))]
		at := withIDs.FieldIndices(field.Name)[0]
		f.stored[at] = field
		f.leaves[at] = append(f.leaves[at], leaf)
	}
	return f, nil
}

// A chunk is one encoded column of one row group, and the footer describing it.
type chunk struct {
	data          []byte
	footer        *metadata.FileMetaData
	group, column int
	pages         []metadata.PageLocation // as the footer places them; nil if they are not known
}

// A group is an encoded row group.
type group struct {
	rows   int64
	chunks []chunk // by Parquet column
	index  keyindex.Rows
	runs   scan.Runs // nil if the rows arrive with this commit
	buffer *bytes.Buffer
}

var bufferPool = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// encode encodes a row group. Each column comes in pieces; the chunks of one
// that has none are left for the caller to fill in. A string column may be one
// piece from [dictionaryOf].
func (f *format) encode(columns [][]arrow.Array) (*group, error) {
	g := &group{chunks: make([]chunk, f.footer.Schema.NumColumns()), buffer: bufferPool.Get().(*bytes.Buffer)}
	g.buffer.Reset()
	columns, made := f.withoutUnknown(columns)
	defer batch.Release(made)
	byPaging := map[paging]*columnSet{}
	for i, pieces := range columns {
		if len(pieces) == 0 {
			continue
		}
		c := f.prepare(i, pieces)
		p := f.pagingOf(c.pieces)
		if byPaging[p] == nil {
			byPaging[p] = &columnSet{props: slices.Concat(f.props, pagesOf(p))}
		}
		c.pieces = joined(c.pieces, p.rows)
		byPaging[p].add(c)
	}
	for _, set := range byPaging {
		if err := set.encode(g.buffer); err != nil {
			return nil, err
		}
	}
	for _, set := range byPaging { // The buffer no longer moves.
		if err := set.fill(g); err != nil {
			return nil, err
		}
	}
	return g, nil
}

// A column is a top-level column of a row group, as it is to be encoded.
type column struct {
	field  arrow.Field
	pieces []arrow.Array
	leaves []int
	plain  bool // whether it goes without a dictionary
}

// dictionary returns the column's one piece if that is from [dictionaryOf], or else nil.
func (c column) dictionary() *array.Dictionary {
	d, _ := c.pieces[0].(*array.Dictionary)
	return d
}

func (f *format) prepare(i int, pieces []arrow.Array) column {
	c := column{field: f.stored[i], pieces: pieces, leaves: f.leaves[i]}
	switch _, ready := pieces[0].(*array.Dictionary); {
	case ready:
		c.field.Type = pieces[0].DataType()
	case mostlyDistinct(pieces):
		c.plain = true
	case isBytes(c.field.Type):
		if dictionary := asDictionary(pieces); dictionary != nil {
			c.field.Type, c.pieces = dictionary.DataType(), []arrow.Array{dictionary}
		}
	}
	return c
}

// A columnSet is columns that are encoded as one file, within a group's buffer.
type columnSet struct {
	columns []column
	props   []parquet.WriterProperty

	footer     *metadata.FileMetaData
	start, end int
}

func (s *columnSet) add(c column) {
	s.columns = append(s.columns, c)
	if c.plain {
		s.props = append(s.props, parquet.WithDictionaryFor(c.field.Name, false))
	}
	if c.dictionary() != nil {
		s.props = append(s.props, parquet.WithStatsPath(parquet.ColumnPath{c.field.Name}, false))
	}
}

func (s *columnSet) encode(out *bytes.Buffer) (err error) {
	fields, arrays := make([]arrow.Field, len(s.columns)), make([][]arrow.Array, len(s.columns))
	for i, c := range s.columns {
		fields[i], arrays[i] = c.field, c.pieces
	}
	s.start = out.Len()
	s.footer, err = encodeFile(out, fields, arrays, s.props)
	s.end = out.Len()
	return err
}

// fill gives g the chunks of the set.
func (s *columnSet) fill(g *group) error {
	data := g.buffer.Bytes()[s.start:s.end]
	index, err := pages.ReadIndex(bytes.NewReader(data), int64(len(data)), s.footer)
	if err != nil {
		return err
	}
	g.rows = s.footer.NumRows
	at := 0
	for _, c := range s.columns {
		meta := s.footer.RowGroups[0].Columns[at].MetaData
		if slices.ContainsFunc(c.pieces, hasNaN) && meta.Statistics != nil {
			meta.Statistics = new(metadata.EncodedStatistics).SetNullCount(meta.Statistics.GetNullCount()).ToThrift()
		}
		if d := c.dictionary(); d != nil {
			meta.Statistics = statisticsOf(d).ToThrift()
		}
		for _, leaf := range c.leaves {
			start, length := pages.ChunkRange(s.footer, 0, at)
			g.chunks[leaf] = chunk{data: data[start:][:length], footer: s.footer, column: at, pages: index.Pages(nil, 0, at)}
			at++
		}
	}
	return nil
}

func isBytes(dt arrow.DataType) bool { return dt.ID() == arrow.STRING || dt.ID() == arrow.BINARY }

// encodeFile writes a Parquet file with one row group, or none.
func encodeFile(
	out *bytes.Buffer, fields []arrow.Field, columns [][]arrow.Array, props []parquet.WriterProperty,
) (*metadata.FileMetaData, error) {
	schema := arrow.NewSchema(fields, nil)
	w, err := pqarrow.NewFileWriter(schema, out, parquet.NewWriterProperties(props...), pqarrow.DefaultWriterProps())
	if err != nil {
		return nil, err
	}
	if len(columns) > 0 {
		err = w.NewRowGroupChecked()
	}
	for _, pieces := range columns {
		if err == nil {
			chunked := arrow.NewChunked(pieces[0].DataType(), pieces)
			err = w.WriteColumnChunked(chunked, 0, int64(chunked.Len()))
			chunked.Release()
		}
	}
	if err := errors.Join(err, w.Close()); err != nil {
		return nil, err
	}
	return w.FileMetadata()
}
