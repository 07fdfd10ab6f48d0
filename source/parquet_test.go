package source_test

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/source"
)

// oneColumn returns a Parquet file of one field, with some keys in its footer.
func oneColumn(t *testing.T, field schema.Node, write func(file.ColumnChunkWriter) error, notes ...string) string {
	t.Helper()
	var out strings.Builder
	root := must(schema.NewGroupNode("root", parquet.Repetitions.Required, []schema.Node{field}, -1))
	w := file.NewParquetWriter(&out, root)
	for _, note := range notes {
		require.NoError(t, w.AppendKeyValueMetadata(note, ""))
	}
	group := must(w.AppendRowGroupChecked())
	require.NoError(t, write(must(group.NextColumn())))
	require.NoError(t, group.Close())
	require.NoError(t, w.Close())
	return out.String()
}

func TestInt96TimestampsKeepTheirDates(t *testing.T) {
	write := func(julianDays []uint32, notes ...string) string {
		values := make([]parquet.Int96, len(julianDays))
		for i, day := range julianDays {
			binary.LittleEndian.PutUint64(values[i][:], 1001)
			binary.LittleEndian.PutUint32(values[i][8:], day)
		}
		field := schema.NewInt96Node("at", parquet.Repetitions.Required, -1)
		text := oneColumn(t, field, func(w file.ColumnChunkWriter) error {
			return second(w.(*file.Int96ColumnChunkWriter).WriteBatch(values, nil, nil))
		}, notes...)
		return put(t, t.TempDir(), "f.parquet", text)
	}
	read := func(paths ...string) ([]string, error) {
		return readAll(medalliontest.Context(t), source.ReadConfig{}, paths...)
	}
	near := write([]uint32{2440588})
	assert.Equal(t, `{"at":"1970-01-01T00:00:00.000001001Z"}`, must(read(near))[1])
	far := []uint32{5373484, 2268924}
	want := []string{`{"at":"9999-12-31T00:00:00.000001Z"}`, `{"at":"1500-01-01T00:00:00.000001Z"}`}
	assert.Equal(t, want, must(read(write(far)))[1:])
	assert.Equal(t, want, must(read(near, write(far)))[2:])
	assert.ErrorContains(t, second(read(write(far, "org.apache.spark.legacyINT96"))), "Julian calendar")
}

func TestTwoLevelListsOfListsAreLists(t *testing.T) {
	list := func(name string, repetition parquet.Repetition, element schema.Node) schema.Node {
		return must(schema.NewGroupNodeConverted(name, repetition, []schema.Node{element}, schema.ConvertedTypes.List, -1))
	}
	inner := list("array", parquet.Repetitions.Repeated, schema.NewInt32Node("array", parquet.Repetitions.Repeated, -1))
	text := oneColumn(t, list("a", parquet.Repetitions.Optional, inner), func(w file.ColumnChunkWriter) error {
		definitions, repetitions := []int16{3, 3, 2, 0}, []int16{0, 2, 1, 0}
		return second(w.(*file.Int32ColumnChunkWriter).WriteBatch([]int32{1, 2}, definitions, repetitions))
	})
	assert.Equal(t, []string{`{"a":[[1,2],[]]}`, `{"a":null}`}, must(readText(t, "f.parquet", text, source.Dialect{}))[1:])
}

func TestAJSONColumnIsText(t *testing.T) {
	field := must(schema.NewPrimitiveNodeLogical(
		"j", parquet.Repetitions.Required, schema.JSONLogicalType{}, parquet.Types.ByteArray, -1, -1))
	text := oneColumn(t, field, func(w file.ColumnChunkWriter) error {
		return second(w.(*file.ByteArrayColumnChunkWriter).WriteBatch([]parquet.ByteArray{[]byte("[1]")}, nil, nil))
	})
	assert.Equal(t, []string{"j utf8", `{"j":"[1]"}`}, must(readText(t, "f.parquet", text, source.Dialect{})))
}

func TestParquetsOwnSamplesAreReadOrRefusedByName(t *testing.T) {
	dir := filepath.Join("..", "..", "shared", "data", "parquet")
	if _, err := os.Stat(dir); err != nil {
		t.Skipf("it needs files of apache/parquet-testing: %v", err)
	}
	read := func(name string) ([]string, error) {
		return readAll(medalliontest.Context(t), source.ReadConfig{}, filepath.Join(dir, name+".parquet"))
	}
	times := must(read("int96_from_spark"))
	assert.Equal(t, `{"a":"9999-12-31T03:00:00Z"}`, times[3])
	assert.Equal(t, `{"a":"290000-12-30T23:00:00Z"}`, times[6])
	assert.Equal(t, `{"a":[[1,2],[3,4]]}`, must(read("old_list_structure"))[1])
	assert.ErrorContains(t, second(read("hadoop_lz4_compressed")), "the codec LZ4")
	assert.ErrorContains(t, second(read("unknown-logical-type")), "unknown logical type")
	assert.Equal(t, []string{"value float32", `{"value":null}`}, must(read("datapage_v2_empty_datapage.snappy")))
}

func TestAnEncodingThatArrowLacksIsNamed(t *testing.T) {
	_, err := readAll(medalliontest.Context(t), source.ReadConfig{}, "testdata/delta-decimals.parquet")
	assert.ErrorContains(t, err, "delta-decimals.parquet")
	assert.ErrorContains(t, err, "DELTA_BYTE_ARRAY")
}
