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
	"github.com/medallion/medallion/internal/table/scan"
)

const (
	// defaultGroupRows is far below Iceberg's million, because a row group is
	// the unit of parallel work and of rewriting.
	defaultGroupRows = 128 << 10
	maxGroupBytes    = 64 << 20

	// defaultPageBytes is below Iceberg's 1 MiB, so that a page is compressed
	// while it is in the processor's cache.
	defaultPageBytes = 128 << 10

	// producer marks our files, whose chunks are known to be safe to copy.
	producer = "medallion"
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
		// Version 1 pages and encodings are those that every engine reads.
		props: []parquet.WriterProperty{
			parquet.WithCompression(codec),
			parquet.WithCompressionLevel(props.GetInt(table.ParquetCompressionLevelKey, level)),
			parquet.WithDataPageSize(int64(max(1, props.GetInt(table.ParquetPageSizeBytesKey, defaultPageBytes)))),
			parquet.WithDataPageVersion(parquet.DataPageV1),
			parquet.WithMaxRowGroupLength(math.MaxInt64),
			parquet.WithBatchSize(8192),
			parquet.WithStoreDecimalAsInteger(true),
			parquet.WithCreatedBy(parquet.DefaultCreatedBy + " (build " + producer + ")"),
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
	var fields []arrow.Field
	var present [][]arrow.Array
	var leaves []int
	props := slices.Clip(f.props)
	columns, made := f.withoutUnknown(columns)
	defer batch.Release(made)
	for i, pieces := range columns {
		if len(pieces) == 0 {
			continue
		}
		field := f.stored[i]
		if _, ready := pieces[0].(*array.Dictionary); ready {
			field.Type = pieces[0].DataType()
		} else if mostlyDistinct(pieces) {
			props = append(props, parquet.WithDictionaryFor(field.Name, false))
		} else if isBytes(field.Type) {
			if dictionary := asDictionary(pieces); dictionary != nil {
				field.Type, columns[i] = dictionary.DataType(), []arrow.Array{dictionary}
			}
		}
		fields = append(fields, field)
		present = append(present, columns[i])
		leaves = append(leaves, f.leaves[i]...)
	}
	if len(fields) == 0 {
		return g, nil
	}
	footer, err := encodeFile(g.buffer, fields, present, props)
	if err != nil {
		return nil, err
	}
	g.rows = footer.NumRows
	for i, leaf := range leaves {
		start, length := chunkRange(footer, 0, i)
		g.chunks[leaf] = chunk{data: g.buffer.Bytes()[start : start+length], footer: footer, column: i}
	}
	for i, pieces := range columns {
		if len(pieces) == 0 {
			continue
		}
		meta := footer.RowGroups[0].Columns[g.chunks[f.leaves[i][0]].column].MetaData
		if slices.ContainsFunc(pieces, hasNaN) && meta.Statistics != nil {
			meta.Statistics = new(metadata.EncodedStatistics).SetNullCount(meta.Statistics.GetNullCount()).ToThrift()
		}
	}
	return g, nil
}

func isBytes(dt arrow.DataType) bool { return dt.ID() == arrow.STRING || dt.ID() == arrow.BINARY }

func chunkRange(footer *metadata.FileMetaData, group, column int) (start, length int64) {
	meta := footer.RowGroups[group].Columns[column].MetaData
	start = meta.DataPageOffset
	if dict := meta.DictionaryPageOffset; dict != nil && *dict > 0 {
		start = min(start, *dict)
	}
	return start, meta.TotalCompressedSize
}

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
