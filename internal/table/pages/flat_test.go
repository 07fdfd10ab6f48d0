package pages_test

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/table/pages"
	"github.com/medallion/medallion/internal/table/rowgroups"
	"github.com/medallion/medallion/internal/testing/proptest"
)

// decode streams all of a file. Arrow reads data, and the flat columns come from direct.
func decode(t require.TestingT, data []byte, direct io.ReaderAt, maxRows int64, leaves ...int) batch.Seq {
	whole, err := file.NewParquetReader(bytes.NewReader(data))
	require.NoError(t, err)
	in := pages.File{ReaderAt: direct, Size: int64(len(data))}
	return func(yield func(arrow.RecordBatch, error) bool) {
		for g := range whole.NumRowGroups() {
			group := rowgroups.Request{File: whole, Pages: in, Groups: []int{g}, Leaves: leaves, MaxRows: maxRows}
			for rec, err := range rowgroups.Read(context.Background(), group) {
				if !yield(rec, err) || err != nil {
					return
				}
			}
		}
	}
}

func requireSameRows(t require.TestingT, data []byte, got batch.Seq) {
	whole, err := file.NewParquetReader(bytes.NewReader(data))
	require.NoError(t, err)
	want := readAll(t, whole)
	var row int64
	for rec, err := range got {
		require.NoError(t, err)
		require.True(t, want.Schema().Equal(rec.Schema()))
		require.NoError(t, array.ValidateRecordFull(rec))
		part := want.NewSlice(row, row+rec.NumRows())
		require.True(t, array.RecordEqual(part, rec), "want %v, got %v", part, rec)
		row += rec.NumRows()
	}
	require.Equal(t, want.NumRows(), row)
}

func TestDecodedRowsAreThoseOfArrow(t *testing.T) {
	layouts := [][]parquet.WriterProperty{
		nil, nil,
		{parquet.WithDataPageVersion(parquet.DataPageV2), parquet.WithCompression(compress.Codecs.Zstd)},
		{parquet.WithDataPageVersion(parquet.DataPageV2), parquet.WithCompression(compress.Codecs.Uncompressed)},
		{parquet.WithEncodingFor("Bytes", parquet.Encodings.DeltaByteArray)},
	}
	proptest.Check(t, 60, func(t *rapid.T) {
		_, data := drawFile(t, rapid.SampledFrom(layouts).Draw(t, "layout")...)
		maxRows := rapid.SampledFrom([]int64{7, 64, 1000}).Draw(t, "batch")
		requireSameRows(t, data, decode(t, data, bytes.NewReader(data), maxRows))
	})
}

func TestFlatColumnsNeedNothingOfArrow(t *testing.T) {
	proptest.Check(t, 20, func(t *rapid.T) {
		_, data := drawFile(t, drawVersion(t))
		whole, err := file.NewParquetReader(bytes.NewReader(data))
		require.NoError(t, err)
		var leaves []int
		for _, name := range []string{"ID", "Small", "Ratio", "Amount", "Text", "Never", "At", "Price", "Bytes"} {
			leaves = append(leaves, whole.MetaData().Schema.ColumnIndexByName(name))
		}
		onlyFooter := slices.Clone(data)
		clear(onlyFooter[4 : len(data)-whole.MetaData().Size()-8])
		require.NoError(t, batch.Each(decode(t, onlyFooter, bytes.NewReader(data), 64, leaves...),
			func(arrow.RecordBatch) error { return nil }))
	})
}

func TestArrowTakesOverAtTheRowWhereDecodingFails(t *testing.T) {
	m := maker{Rand: rand.New(rand.NewPCG(1, 2)), distinct: 900, nulls: 2}
	data := writeFile(t, m, 100, parquet.WithDataPageSize(0), parquet.WithBatchSize(10))
	whole, err := file.NewParquetReader(bytes.NewReader(data))
	require.NoError(t, err)
	// Each chunk's last page claims to be an index page.
	cut := slices.Clone(data)
	for leaf := range whole.MetaData().Schema.NumColumns() {
		start, length := pages.ChunkRange(whole.MetaData(), 0, leaf)
		if at := bytes.LastIndex(cut[start:start+length], []byte{0x15, 0, 0x15}); at >= 0 {
			cut[start+int64(at)+1] = 2
		}
	}
	requireSameRows(t, data, decode(t, data, bytes.NewReader(cut), 7))
}

func TestDamagedPagesGiveAnErrorOrValidArrays(t *testing.T) {
	m := maker{Rand: rand.New(rand.NewPCG(1, 2)), distinct: 9, nulls: 2}
	good := writeFile(t, m, 30, parquet.WithDataPageSize(0), parquet.WithBatchSize(20),
		parquet.WithDictionaryFor("Bytes", false), parquet.WithStats(false))
	whole, err := file.NewParquetReader(bytes.NewReader(good))
	require.NoError(t, err)
	for _, name := range []string{"Amount", "Text", "Bytes"} {
		leaf := whole.MetaData().Schema.ColumnIndexByName(name)
		start, length := pages.ChunkRange(whole.MetaData(), 0, leaf)
		for at := start; at < start+length; at++ {
			bad := slices.Clone(good)
			bad[at] ^= byte(1 + m.IntN(255))
			for rec, err := range decode(t, good, bytes.NewReader(bad), 16, leaf) {
				require.NoError(t, err, "Arrow has the good file")
				require.NoError(t, array.Validate(rec.Column(0)))
			}
		}
	}
}

func TestADictionaryThatExpandsComesInBoundedBatches(t *testing.T) {
	const rows, size = 600, 200_000
	dt := &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int32, ValueType: arrow.BinaryTypes.String}
	b := array.NewDictionaryBuilder(memory.DefaultAllocator, dt).(*array.BinaryDictionaryBuilder)
	long := strings.Repeat("x", size)
	for range rows {
		require.NoError(t, b.AppendString(long))
	}
	schema := arrow.NewSchema([]arrow.Field{{Name: "text", Type: dt}}, nil)
	var out bytes.Buffer
	w, err := pqarrow.NewFileWriter(schema, &out, nil, pqarrow.DefaultWriterProps())
	require.NoError(t, err)
	require.NoError(t, w.Write(array.NewRecordBatch(schema, []arrow.Array{b.NewArray()}, rows)))
	require.NoError(t, w.Close())

	var total int
	for rec, err := range decode(t, out.Bytes(), bytes.NewReader(out.Bytes()), 1<<20) {
		require.NoError(t, err)
		held := len(rec.Column(0).(*array.String).ValueBytes())
		require.Less(t, held, 40<<20)
		total += held
	}
	require.Equal(t, rows*size, total)
}
