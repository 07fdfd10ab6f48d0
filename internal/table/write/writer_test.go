package write_test

import (
	"io/fs"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/testing/memtest"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/medalliontest"
)

type row struct {
	Day     int32  `arrow:"day"`
	Number  int64  `arrow:"number"`
	Payload string `arrow:"payload"`
}

// appendAll appends batches to a new table, and returns the most that was held, and the
// lake's folder. It checks that each day has its rows, in order.
func appendAll(t *testing.T, properties map[string]string, count int, rows func(i int) []row) (int64, string) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2)) // Each core holds a row group.
	ctx, meter := memtest.Context(t)
	dir := t.TempDir()
	l, err := lake.Open(ctx, dir, lake.Config{})
	require.NoError(t, err)
	defer func() { require.NoError(t, l.Close()) }()
	table := medalliontest.Table[row](t, l, "a.b", lake.TableConfig{PartitionBy: []string{"day"}, Properties: properties})

	want := map[int32][]int64{}
	source := batch.Reader(medalliontest.Batch[row](t).Schema(), memtest.Batches(ctx, count, func(i int) []row {
		some := rows(i)
		for j, r := range some {
			some[j].Number = int64(i<<20 + j)
			want[r.Day] = append(want[r.Day], some[j].Number)
		}
		return some
	}))
	defer source.Release()
	_, err = table.Append(ctx, source)
	require.NoError(t, err)

	type place struct {
		Day    int32 `arrow:"day"`
		Number int64 `arrow:"number"`
	}
	stored, err := lake.ReadStructs[place](t.Context(), table, lake.Query{Columns: []string{"day", "number"}})
	require.NoError(t, err)
	got := map[int32][]int64{}
	for _, r := range stored {
		got[r.Day] = append(got[r.Day], r.Number)
	}
	require.Equal(t, want, got)
	return meter.Peak(), dir
}

func repeated(n int, r row) []row {
	rows := make([]row, n)
	for i := range rows {
		rows[i] = r
	}
	return rows
}

// eachGroup visits the row groups of the Parquet files in a folder.
func eachGroup(t *testing.T, dir string, visit func(*file.RowGroupReader)) {
	require.NoError(t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".parquet" {
			return err
		}
		r, err := file.OpenParquetFile(path, false)
		if err != nil {
			return err
		}
		for i := range r.NumRowGroups() {
			visit(r.RowGroup(i))
		}
		return r.Close()
	}))
}

func groupRows(t *testing.T, dir string) (rows []int64) {
	eachGroup(t, dir, func(group *file.RowGroupReader) { rows = append(rows, group.NumRows()) })
	return rows
}

func TestAStrayRowDoesNotKeepItsBatchAlive(t *testing.T) {
	payload := strings.Repeat("x", 2000)
	peak, dir := appendAll(t, map[string]string{"write.parquet.row-group-limit": "499"}, 100, func(int) []row {
		return append(repeated(499, row{Payload: payload}), row{Day: 1})
	})
	assert.Less(t, peak, int64(30<<20), "of 100 MB")
	assert.Len(t, groupRows(t, dir), 101, "the strays still make one row group")
}

func TestRowGroupsEndAtTheirBytesWithinOneBatch(t *testing.T) {
	large := strings.Repeat("x", 100<<10)
	_, dir := appendAll(t, map[string]string{"write.parquet.row-group-size-bytes": "1000000"}, 1, func(int) []row {
		var rows []row
		for range 40 { // The mean size says nothing of either day.
			rows = append(append(rows, row{Payload: large}), repeated(50, row{Day: 1})...)
		}
		return rows
	})
	assert.ElementsMatch(t, []int64{10, 10, 10, 10, 2000}, groupRows(t, dir))
}

func TestRowsSpreadOverManyPartitionsStayWithinTheBound(t *testing.T) {
	payload := strings.Repeat("x", 20_000)
	peak, _ := appendAll(t, nil, 100, func(int) []row {
		rows := repeated(200, row{Payload: payload})
		for i := range rows {
			rows[i].Day = int32(i % 50)
		}
		return rows
	})
	assert.Less(t, peak, int64(260<<20), "of 400 MB")
}

func TestBatchesLeaveNoShortPageBetweenThem(t *testing.T) {
	for batchRows, want := range map[int][]int32{4096: {4096, 4096, 4096}, 4100: {4096, 4096, 4096, 12}} {
		_, dir := appendAll(t, nil, 3, func(int) []row { return repeated(batchRows, row{}) })
		var got []int32
		eachGroup(t, dir, func(group *file.RowGroupReader) {
			numbers, err := group.GetColumnPageReader(1)
			require.NoError(t, err)
			for numbers.Next() {
				got = append(got, numbers.Page().NumValues())
			}
			require.NoError(t, numbers.Err())
		})
		assert.Equal(t, want, got)
	}
}

func TestManyTinyBatchesMakeOneRowGroup(t *testing.T) {
	_, dir := appendAll(t, nil, 12_000, func(int) []row { return []row{{}} })
	assert.Equal(t, []int64{12_000}, groupRows(t, dir))
}
