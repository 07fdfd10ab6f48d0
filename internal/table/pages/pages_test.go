package pages_test

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/structs"
	"github.com/medallion/medallion/internal/table/pages"
	"github.com/medallion/medallion/internal/testing/proptest"
)

type item struct {
	Name  *string
	Flags []*bool
}

type row struct {
	ID     int64
	Flag   bool
	Maybe  *bool
	Small  *int32
	Ratio  float32
	Amount *float64
	Text   *string
	Never  *string
	Fixed  [3]byte
	At     time.Time
	Big    decimal128.Num  `arrow:"Big,decimal(30,4)"`
	Price  *decimal128.Num `arrow:"Price,decimal(9,2)"`
	Bytes  []byte
	One    *item
	Items  []item
	Counts map[string]*int64
}

// A maker makes values, of which some are NULL.
type maker struct {
	*rand.Rand
	distinct, nulls int
}

func maybe[T any](m maker, v T) *T {
	if m.IntN(10) < m.nulls {
		return nil
	}
	return &v
}

func (m maker) number() int { return m.IntN(m.distinct) }

func (m maker) item() item {
	it := item{Name: maybe(m, "name"[:m.number()%5])}
	for range m.IntN(4) {
		it.Flags = append(it.Flags, maybe(m, m.IntN(2) == 0))
	}
	return it
}

func (m maker) row(id int) row {
	r := row{
		ID:     int64(id),
		Flag:   m.IntN(2) == 0,
		Maybe:  maybe(m, m.IntN(2) == 0),
		Small:  maybe(m, int32(m.number())),
		Ratio:  float32(m.number()),
		Amount: maybe(m, float64(m.number())/3),
		Text:   maybe(m, fmt.Sprint(m.number())),
		Fixed:  [3]byte{byte(m.number()), 1},
		At:     time.Unix(int64(m.number()), 0),
		Big:    decimal128.New(int64(-m.number()), 7),
		Price:  maybe(m, decimal128.FromI64(int64(-m.number()))),
		Bytes:  bytes.Repeat([]byte{byte(m.number())}, m.number()%70),
		One:    maybe(m, m.item()),
	}
	for range m.IntN(3) * m.IntN(9) {
		r.Items = append(r.Items, m.item())
	}
	if m.IntN(2) == 0 {
		r.Counts = map[string]*int64{fmt.Sprint(m.number()): maybe(m, int64(id)), "": nil}
	}
	return r
}

func writeFile(t require.TestingT, m maker, n int, props ...parquet.WriterProperty) []byte {
	rows := make([]row, n)
	for i := range rows {
		rows[i] = m.row(i)
	}
	rec, err := structs.Encode(context.Background(), rows)
	require.NoError(t, err)
	var out bytes.Buffer
	properties := parquet.NewWriterProperties(props...)
	w, err := pqarrow.NewFileWriter(rec.Schema(), &out, properties, pqarrow.DefaultWriterProps())
	require.NoError(t, err)
	require.NoError(t, w.Write(rec))
	require.NoError(t, w.Close())
	return out.Bytes()
}

func readAll(t require.TestingT, r *file.Reader) arrow.RecordBatch {
	reader, err := pqarrow.NewFileReader(r, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator)
	require.NoError(t, err)
	rows, err := reader.GetRecordReader(context.Background(), nil, nil)
	require.NoError(t, err)
	rec, err := batch.Collect(context.Background(), rows.Schema(), batch.All(context.Background(), rows))
	require.NoError(t, err)
	return rec
}

// open returns a picker of all columns, which reads data as whole describes it.
func open(t require.TestingT, whole *file.Reader, data []byte, gap int64) *pages.Picker {
	index, err := pages.ReadIndex(bytes.NewReader(data), int64(len(data)), whole.MetaData())
	require.NoError(t, err)
	leaves := make([]int, whole.MetaData().Schema.NumColumns())
	for i := range leaves {
		leaves[i] = i
	}
	in := pages.File{ReaderAt: bytes.NewReader(data), Size: int64(len(data)), Index: index, Gap: gap}
	return pages.NewPicker(in, leaves)
}

// drawFile returns a file of any layout that a picker knows, unless more says otherwise.
func drawFile(t *rapid.T, more ...parquet.WriterProperty) (maker, []byte) {
	codecs := []compress.Compression{
		compress.Codecs.Uncompressed, compress.Codecs.Zstd, compress.Codecs.Snappy, compress.Codecs.Lz4Raw,
	}
	m := maker{
		Rand:     rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0)),
		distinct: rapid.SampledFrom([]int{1, 3, 1000}).Draw(t, "distinct"),
		nulls:    rapid.SampledFrom([]int{0, 1, 9, 10}).Draw(t, "nulls"),
	}
	props := []parquet.WriterProperty{
		parquet.WithCompression(rapid.SampledFrom(codecs).Draw(t, "codec")),
		parquet.WithMaxRowGroupLength(rapid.SampledFrom([]int64{170, 1000}).Draw(t, "group")),
		parquet.WithBatchSize(rapid.SampledFrom([]int64{3, 50, 1000}).Draw(t, "page")),
		parquet.WithDataPageSize(0),
		parquet.WithDictionaryDefault(rapid.Bool().Draw(t, "dictionary")),
		parquet.WithDictionaryPageSizeLimit(rapid.SampledFrom([]int64{200, 1 << 20}).Draw(t, "dictionary size")),
		parquet.WithPageIndexEnabled(rapid.Bool().Draw(t, "index")),
		parquet.WithStoreDecimalAsInteger(true),
	}
	return m, writeFile(t, m, 1+m.IntN(600), append(props, more...)...)
}

func drawVersion(t *rapid.T) parquet.WriterProperty {
	versions := []parquet.DataPageVersion{parquet.DataPageV1, parquet.DataPageV2}
	return parquet.WithDataPageVersion(rapid.SampledFrom(versions).Draw(t, "version"))
}

func TestPickedRowsAreThoseOfAScan(t *testing.T) {
	proptest.Check(t, 100, func(t *rapid.T) {
		m, data := drawFile(t, drawVersion(t))
		whole, err := file.NewParquetReader(bytes.NewReader(data))
		require.NoError(t, err)
		picker := open(t, whole, data, rapid.SampledFrom([]int64{0, 100, 1 << 20}).Draw(t, "gap"))

		var positions []int32
		var start int64
		oneIn := rapid.SampledFrom([]int{1, 4, 80}).Draw(t, "one in")
		for g, group := range whole.MetaData().RowGroups {
			var rows []int64
			for row := range group.NumRows {
				if m.IntN(oneIn) == 0 || row == group.NumRows-1 && len(rows) == 0 {
					rows, positions = append(rows, row), append(positions, int32(start+row))
				}
			}
			require.NoError(t, picker.Pick(g, rows))
			start += group.NumRows
		}
		excerpt, err := picker.Flush()
		require.NoError(t, err)
		want, err := batch.Take(context.Background(), readAll(t, whole), positions)
		require.NoError(t, err)
		got := readAll(t, excerpt)
		require.True(t, array.RecordEqual(want, got), "want %v, got %v", want, got)
	})
}

func TestGroupThatCannotBePickedAddsNothing(t *testing.T) {
	m := maker{Rand: rand.New(rand.NewPCG(1, 2)), distinct: 9}
	data := writeFile(t, m, 20,
		parquet.WithDictionaryFor("Text", false), parquet.WithEncodingFor("Text", parquet.Encodings.DeltaByteArray))
	whole, err := file.NewParquetReader(bytes.NewReader(data))
	require.NoError(t, err)
	picker := open(t, whole, data, 0)
	require.Error(t, picker.Pick(0, []int64{3}))
	require.Zero(t, picker.Size())
}

func TestDamagedPagesCauseNoPanic(t *testing.T) {
	m := maker{Rand: rand.New(rand.NewPCG(1, 2)), distinct: 9, nulls: 2}
	for _, indexed := range []bool{false, true} {
		good := writeFile(t, m, 30, parquet.WithPageIndexEnabled(indexed), parquet.WithDataPageSize(0),
			parquet.WithBatchSize(20), parquet.WithDictionaryFor("Text", false), parquet.WithStats(false))
		whole, err := file.NewParquetReader(bytes.NewReader(good))
		require.NoError(t, err)
		refused := 0
		for at := range len(good) - whole.MetaData().Size() {
			bad := slices.Clone(good)
			bad[at] ^= byte(1 + m.IntN(255))
			if open(t, whole, bad, 0).Pick(0, []int64{2, 29}) != nil {
				refused++
			}
		}
		require.Positive(t, refused)
	}
}
