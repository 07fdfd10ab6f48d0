package source_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/source"
)

// numbers returns a line for each number in a range.
func numbers(format string, from, to int) string {
	var out []byte
	for n := from; n < to; n++ {
		out = fmt.Appendf(out, format, n)
	}
	return string(out)
}

func TestAStrayQuoteMakesNoBatchLarger(t *testing.T) {
	const rows = 50_000
	dir := t.TempDir()
	put(t, dir, "a.csv", "n\n0\n\"x\n"+numbers("%d\n", 1, rows))
	var (
		bad rejections
		got []item
	)
	ctx, p := medallion.WithRejecter(medalliontest.Context(t), &bad), &process[item]{t: t}
	for range 4 {
		files := must(source.NewFiles(source.FilesConfig{Path: dir, Schema: must(medallion.SchemaOf[item]())}))
		part := must(p.read(ctx, files, 1))
		assert.LessOrEqual(t, len(part), 16<<10)
		got = append(got, part...)
	}
	assert.True(t, assert.ObjectsAreEqual(items(0, rows), got), "got %d rows", len(got))
	assert.Equal(t, rejections{`a.csv:3 "x: a quoted value is never closed`}, bad)
}

func TestRecordsAreRejectedInOrderAndOnlyWithTheirBatch(t *testing.T) {
	dir := t.TempDir()
	put(t, dir, "a.csv", "n\n"+strings.Repeat(numbers("%d\n", 1, 16<<10)+"x\n", 5))
	var bad rejections
	files := must(source.NewFiles(source.FilesConfig{Path: dir, Schema: must(medallion.SchemaOf[item]())}))
	r := must(files.Read(medallion.WithRejecter(medalliontest.Context(t), &bad)))
	defer r.Release()
	for n := 1; n <= 4; n++ {
		require.True(t, r.Next())
		require.Len(t, bad, n)
		assert.Contains(t, bad[n-1], fmt.Sprintf("a.csv:%d x", 1+n*16<<10))
	}
}

func TestAValueLateInALargeFileDecidesItsType(t *testing.T) {
	for name, text := range map[string]string{
		"f.csv":   "a,b,c\n" + numbers("%d,1,\n", 0, 120_000) + "007,0.5,true\n",
		"f.jsonl": numbers(`{"a":%d,"b":1}`+"\n", 0, 120_000) + `{"a":"007","b":0.5,"c":true}`,
	} {
		lines := must(readText(t, name, text, source.Dialect{}))
		assert.Equal(t, "a utf8, b float64, c bool", lines[0])
		assert.Equal(t, []string{`{"a":"119999","b":1,"c":null}`, `{"a":"007","b":0.5,"c":true}`}, lines[120_000:])
	}
}

func TestAbsentFieldsCountTowardsTheSizeOfABatch(t *testing.T) {
	wide := arrow.Field{Name: "w", Type: &arrow.FixedSizeBinaryType{ByteWidth: 1 << 20}, Nullable: true}
	schema := arrow.NewSchema([]arrow.Field{{Name: "l", Type: arrow.ListOf(arrow.StructOf(wide))}}, nil)
	empties := func(n int) string { return `{"l":[{}` + strings.Repeat(",{}", n-1) + "]}\n" }
	path := put(t, t.TempDir(), "f.jsonl", strings.Repeat(empties(10), 6)+empties(100_000)+empties(1))
	var bad rejections
	ctx := medallion.WithRejecter(medalliontest.Context(t), &bad)
	r := must(source.ReadFiles(ctx, []string{path}, source.ReadConfig{Schema: schema}))
	defer r.Release()
	var rows []int64
	for rec, err := range batch.All(ctx, r) {
		require.NoError(t, err)
		rows = append(rows, rec.NumRows())
	}
	assert.Equal(t, []int64{2, 2, 2, 1}, rows)
	require.Len(t, bad, 1)
	assert.True(t, strings.HasSuffix(bad[0], "the limit of 256 MiB, or 16 times MaxRecordBytes"))
}

// endless returns a compressed file of a beginning, and then 100 GB of one text.
func endless(compress func(string) string, beginning, filler string) string {
	return compress(beginning) + strings.Repeat(compress(strings.Repeat(filler, 8<<20/len(filler))), 12_000)
}

func TestAFileThatExpandsWithoutEndIsRefusedByName(t *testing.T) {
	for name, filler := range map[string]string{"lines.csv.zst": "\n", "line.jsonl.zst": "x"} {
		dir := t.TempDir()
		put(t, dir, name, endless(zstded, "{}\n", filler))
		files := must(source.NewFiles(source.FilesConfig{Path: dir}))
		ctx := medallion.WithRejecter(medalliontest.Context(t), new(rejections))
		err := second((&process[source.Record]{t: t}).read(ctx, files, -1))
		assert.ErrorContains(t, err, name)
		assert.ErrorContains(t, err, "from line 2 on, it expands past the limit of 1 GiB or 50 million lines")
	}
}

// A cancelling is a rejecter that ends its context, and counts its calls.
type cancelling struct {
	cancel context.CancelFunc
	calls  int
}

func (c *cancelling) Reject(context.Context, medallion.Rejected) error {
	c.calls++
	c.cancel()
	return nil
}

func TestNoRecordIsRejectedAfterTheContextHasEnded(t *testing.T) {
	type word struct {
		N string `arrow:"n"`
	}
	words := medalliontest.Batch(t, word{"x"}, word{"y"}, word{"z"})
	for name, contents := range map[string]string{"f.csv": "n\nx\ny\nz\n", "f.parquet": parquetOf(t, words, 10)} {
		ctx, cancel := context.WithCancel(medalliontest.Context(t))
		rejecter := &cancelling{cancel: cancel}
		cfg := source.ReadConfig{Schema: must(medallion.SchemaOf[item]())}
		_, err := readAll(medallion.WithRejecter(ctx, rejecter), cfg, put(t, t.TempDir(), name, contents))
		assert.ErrorIs(t, err, context.Canceled)
		assert.Equal(t, 1, rejecter.calls)
	}
}
