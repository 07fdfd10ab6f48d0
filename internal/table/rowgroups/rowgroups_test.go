package rowgroups

import (
	"bytes"
	"context"
	"encoding/binary"
	"runtime"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/internal/rows/batch"
)

const largeValue = 64 << 10

var large = bytes.Repeat([]byte{'x'}, largeValue)

func open(t *testing.T, contents []byte) Request {
	t.Helper()
	r, err := file.NewParquetReader(bytes.NewReader(contents), file.WithReadProps(Properties(int64(len(contents)))))
	require.NoError(t, err)
	req := Request{File: r, MaxRows: 1 << 16}
	for g := range r.NumRowGroups() {
		req.Groups = append(req.Groups, g)
	}
	return req
}

// numbered returns a file whose rows have their number, and a list of the values given for it.
func numbered(t *testing.T, groups []int, values func(row int) [][]byte, opts ...parquet.WriterProperty) Request {
	t.Helper()
	root, err := schema.NewGroupNode("root", parquet.Repetitions.Required, []schema.Node{
		schema.NewInt32Node("row", parquet.Repetitions.Required, -1),
		schema.NewByteArrayNode("values", parquet.Repetitions.Repeated, -1),
	}, -1)
	require.NoError(t, err)
	var out bytes.Buffer
	opts = append(opts, parquet.WithCompression(compress.Codecs.Zstd), parquet.WithStats(false))
	w := file.NewParquetWriter(&out, root, file.WithWriterProps(parquet.NewWriterProperties(opts...)))
	var row int
	for _, rows := range groups {
		var (
			numbers     []int32
			elements    []parquet.ByteArray
			repetitions []int16
		)
		for end := row + rows; row < end; row++ {
			numbers = append(numbers, int32(row))
			for i, v := range values(row) {
				elements, repetitions = append(elements, v), append(repetitions, int16(min(i, 1)))
			}
		}
		group, err := w.AppendRowGroupChecked()
		require.NoError(t, err)
		column, err := group.NextColumn()
		require.NoError(t, err)
		_, err = column.(*file.Int32ColumnChunkWriter).WriteBatch(numbers, nil, nil)
		require.NoError(t, err)
		column, err = group.NextColumn()
		require.NoError(t, err)
		definitions := slices.Repeat([]int16{1}, len(elements))
		_, err = column.(*file.ByteArrayColumnChunkWriter).WriteBatch(elements, definitions, repetitions)
		require.NoError(t, err)
		require.NoError(t, group.Close())
	}
	require.NoError(t, w.Close())
	return open(t, out.Bytes())
}

// checkRows checks that a file of numbered gives its rows, and returns the number of batches.
func checkRows(t *testing.T, req Request, rows int, values func(row int) [][]byte) (batches int) {
	t.Helper()
	var row int
	for rec, err := range Read(t.Context(), req) {
		require.NoError(t, err)
		require.LessOrEqual(t, batch.Size(rec), int64(MaxBytes))
		lists := rec.Column(1).(*array.List)
		for i, number := range rec.Column(0).(*array.Int32).Int32Values() {
			start, end := lists.ValueOffsets(i)
			var got [][]byte
			for at := start; at < end; at++ {
				got = append(got, lists.ListValues().(*array.Binary).Value(int(at)))
			}
			if int(number) != row || !slices.EqualFunc(got, values(row), bytes.Equal) {
				t.Fatalf("row %d differs", row)
			}
			row++
		}
		batches++
	}
	assert.Equal(t, rows, row)
	return batches
}

func TestLargeRowsAmongSmallOnesComeInBoundedBatches(t *testing.T) {
	values := func(row int) [][]byte {
		if row >= 100_000 && row < 100_800 {
			return [][]byte{large, large}
		}
		return slices.Repeat([][]byte{{byte(row)}}, 1+row%3)
	}
	req := numbered(t, []int{1000, 0, 150_000, 20_000}, values)
	assert.Less(t, checkRows(t, req, 171_000, values), 100, "batches grow again after the large rows")
}

func TestSharedPrefixesAreSpelledOutABatchAtATime(t *testing.T) {
	values := func(row int) [][]byte {
		return [][]byte{binary.BigEndian.AppendUint16(slices.Clip(large), uint16(row))}
	}
	req := numbered(t, []int{1500}, values,
		parquet.WithDictionaryDefault(false), parquet.WithEncodingFor("values", parquet.Encodings.DeltaByteArray))
	checkRows(t, req, 1500, values)

	require.NoError(t, req.complete())
	r := reader{Request: req, starts: []int64{0, 1500}}
	require.NoError(t, r.open(t.Context()))
	defer r.close()
	assert.LessOrEqual(t, r.size*largeValue, int64(MaxBytes))
}

// categories returns a file of one large value in many rows, from a dictionary array. With
// inOneRow they are the elements of one list.
func categories(t *testing.T, n int, inOneRow bool) Request {
	t.Helper()
	mem := memory.DefaultAllocator
	dt := &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int32, ValueType: arrow.BinaryTypes.String}
	words := array.NewStringBuilder(mem)
	words.Append(string(large))
	codes := array.NewInt32Builder(mem)
	codes.AppendValues(make([]int32, n), nil)
	var col arrow.Array = array.NewDictionaryArray(dt, codes.NewArray(), words.NewArray())
	if inOneRow {
		buffers := []*memory.Buffer{nil, memory.NewBufferBytes(arrow.GetBytes([]int32{0, int32(n)}))}
		col = array.MakeFromData(array.NewData(arrow.ListOf(dt), 1, buffers, []arrow.ArrayData{col.Data()}, 0, 0))
	}
	columns := arrow.NewSchema([]arrow.Field{{Name: "c", Type: col.DataType()}}, nil)
	var out bytes.Buffer
	props := parquet.NewWriterProperties(parquet.WithStats(false))
	w, err := pqarrow.NewFileWriter(columns, &out, props, pqarrow.NewArrowWriterProperties(pqarrow.WithStoreSchema()))
	require.NoError(t, err)
	require.NoError(t, w.Write(array.NewRecordBatch(columns, []arrow.Array{col}, int64(col.Len()))))
	require.NoError(t, w.Close())
	return open(t, out.Bytes())
}

func TestADictionaryOfGigabytesIsExpandedAsFarAsItIsRead(t *testing.T) {
	req := categories(t, 100_000, false)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	err := batch.Each(Read(ctx, req), func(rec arrow.RecordBatch) error {
		assert.LessOrEqual(t, batch.Size(rec), int64(MaxBytes))
		assert.Len(t, rec.Column(0).(*array.String).Value(0), largeValue)
		cancel()
		return nil
	})
	runtime.ReadMemStats(&after)
	require.ErrorIs(t, err, context.Canceled)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(8*MaxBytes))

	req.KeepDictionaries = true
	require.NoError(t, batch.Each(Read(t.Context(), req), func(rec arrow.RecordBatch) error {
		assert.IsType(t, &array.Dictionary{}, rec.Column(0))
		return nil
	}))
}

func TestARowPastTheLimitIsRefusedByName(t *testing.T) {
	err := batch.Each(Read(t.Context(), categories(t, 100_000, true)), func(arrow.RecordBatch) error { return nil })
	assert.EqualError(t, err, "row 1 is larger than the limit of 256 MiB")
}
