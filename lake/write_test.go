package lake_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	iceio "github.com/apache/iceberg-go/io"
	icetable "github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/merge"
)

type entry struct {
	ID   int64   `arrow:"id"`
	Zone *string `arrow:"zone"`
}

func in(id int64, zone string) entry { return entry{id, &zone} }

var byZone = lake.TableConfig{PartitionBy: []string{"zone"}}

func load(t *testing.T, l *lake.Lake) *icetable.Table {
	t.Helper()
	loaded, err := l.Catalog().LoadTable(t.Context(), []string{"a", "b"})
	require.NoError(t, err)
	return loaded
}

func filesIn(t *testing.T, dir, suffix string) (paths []string) {
	t.Helper()
	root := strings.TrimPrefix(dir, "file://")
	require.NoError(t, filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() && strings.HasSuffix(path, suffix) {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

// flakyCatalog fails the creation of its tables' nth file.
type flakyCatalog struct {
	catalog.Catalog
	iceio.LocalFS
	countdown atomic.Int64
}

var errDisk = errors.New("the disk failed")

func (c *flakyCatalog) LoadTable(ctx context.Context, ident icetable.Identifier) (*icetable.Table, error) {
	loaded, err := c.Catalog.LoadTable(ctx, ident)
	if err != nil {
		return nil, err
	}
	files := func(context.Context) (iceio.IO, error) { return c, nil }
	return icetable.New(ident, loaded.Metadata(), loaded.MetadataLocation(), files, c), nil
}

func (c *flakyCatalog) Create(name string) (iceio.FileWriter, error) {
	if c.countdown.Add(-1) == 0 {
		return nil, errDisk
	}
	return c.LocalFS.Create(name)
}

func TestFailedFileFailsTheWholeAppend(t *testing.T) {
	ctx, l := medalliontest.Context(t), medalliontest.Lake(t)
	flaky := &flakyCatalog{Catalog: l.Catalog()}
	table := medalliontest.Table[entry](t, lake.New(flaky, lake.Config{}), "a.b", byZone)
	var rows []entry
	for i := range 16 {
		rows = append(rows, in(int64(i), fmt.Sprint(i%8)))
	}
	before := filesIn(t, load(t, l).Location(), "")
	for nth := range 10 { // eight data files, a manifest and its list
		flaky.countdown.Store(int64(nth + 1))
		_, err := lake.AppendStructs(ctx, table, rows)
		require.ErrorIs(t, err, errDisk)
		assert.Equal(t, before, filesIn(t, load(t, l).Location(), ""))
	}
	medalliontest.AssertTable[entry](t, table)
}

func TestNullAndTheWordNullArePartitionsApart(t *testing.T) {
	ctx := medalliontest.Context(t)
	table := medalliontest.Table(t, medalliontest.Lake(t), "a.b", byZone, entry{ID: 1}, in(2, "null"), in(3, ""))
	result, err := table.ReplacePartitions(ctx, medalliontest.Reader(t, medalliontest.Batch(t, in(4, "null"))))
	require.NoError(t, err)
	assert.Equal(t, lake.Result{Inserted: 1, Deleted: 1}, result)
	medalliontest.AssertTable(t, table, entry{ID: 1}, in(4, "null"), in(3, ""))
}

func TestEmptyPartitionValueHidesNothingFromOtherReaders(t *testing.T) {
	l := medalliontest.Lake(t)
	table := medalliontest.Table(t, l, "a.b", byZone, in(1, ""), in(2, "north"))
	_, err := lake.AppendStructs(t.Context(), table, []entry{in(3, "south")}) // This copies the first manifest's bounds.
	require.NoError(t, err)
	for _, zone := range []string{"", "north"} {
		inZone := iceberg.EqualTo(iceberg.Reference("zone"), zone)
		tasks, err := load(t, l).Scan(icetable.WithRowFilter(inZone)).PlanFiles(t.Context())
		require.NoError(t, err)
		assert.Len(t, tasks, 1, "zone %q", zone)
	}
}

func TestColumnWithNaNHasNoBoundsToMisleadOtherReaders(t *testing.T) {
	type reading struct{ Clean, Odd float64 }
	l := medalliontest.Lake(t)
	medalliontest.Table(t, l, "a.b", lake.TableConfig{}, reading{1, 1}, reading{2, math.NaN()})
	tasks, err := load(t, l).Scan().PlanFiles(t.Context())
	require.NoError(t, err)
	assert.Contains(t, tasks[0].File.UpperBoundValues(), 1)
	assert.NotContains(t, tasks[0].File.UpperBoundValues(), 2)
}

func TestEscapedDirectoryOfAnotherEngineIsFoundEitherWay(t *testing.T) {
	l := medalliontest.Lake(t)
	table := medalliontest.Table[entry](t, l, "a.b", byZone)
	_, err := load(t, l).Append(t.Context(), medalliontest.Reader(t, medalliontest.Batch(t, in(1, "é"))), nil)
	require.NoError(t, err)
	medalliontest.AssertTable(t, table, in(1, "é"))

	// Spark and PyIceberg name the directory just as the manifest spells it.
	tasks, err := load(t, l).Scan().PlanFiles(t.Context())
	require.NoError(t, err)
	spelt := filepath.Dir(strings.TrimPrefix(tasks[0].File.FilePath(), "file://"))
	require.NoDirExists(t, spelt)
	require.NoError(t, os.Rename(filepath.Dir(filesIn(t, load(t, l).Location(), ".parquet")[0]), spelt))
	medalliontest.AssertTable(t, table, in(1, "é"))
}

func TestNamesAndValuesStayOutOfPaths(t *testing.T) {
	ctx, root := medalliontest.Context(t), t.TempDir()
	dir := filepath.Join(root, "deep", "my läke")
	l, err := lake.Open(ctx, dir, lake.Config{})
	require.NoError(t, err)
	defer func() { require.NoError(t, l.Close()) }()
	rows := []entry{in(1, "../../../../escaped"), in(2, strings.Repeat("x", 300)), in(3, "a#b?c%2F")}
	for _, name := range []string{"a.b", "a.b'; DROP TABLE iceberg_tables; --", "a b.#?%", "a./tmp/x"} {
		table, err := lake.EnsureTableOf[entry](ctx, l, name, byZone)
		if name == "a./tmp/x" {
			require.Error(t, err)
			continue
		}
		require.NoError(t, err)
		_, err = lake.AppendStructs(ctx, table, rows)
		require.NoError(t, err)
		medalliontest.AssertTable(t, table, rows...)
	}
	assert.Len(t, filesIn(t, dir, ".parquet"), 9)
	assert.Equal(t, filesIn(t, dir, ""), filesIn(t, root, ""))

	_, err = lake.Open(ctx, filepath.Join(root, "a#b"), lake.Config{})
	require.ErrorContains(t, err, `its path holds "#"`)
}

func TestValuesThatTheTableCannotHoldAreRefusedByName(t *testing.T) {
	type strict struct {
		ID    int32
		Point struct{ X int64 }
		Tags  []string
	}
	type loose struct {
		ID    *int64
		Point *struct{ X *int64 }
		Tags  []*string
	}
	ctx := medalliontest.Context(t)
	table := medalliontest.Table[strict](t, medalliontest.Lake(t), "a.b", lake.TableConfig{})
	one, point := ptr[int64](1), &struct{ X *int64 }{ptr[int64](1)}
	for want, row := range map[string]loose{
		`required column "ID" holds NULL`:           {nil, point, nil},
		`required column "Point" holds NULL`:        {one, nil, nil},
		`required column "Point.X" holds NULL`:      {one, &struct{ X *int64 }{}, nil},
		`required column "Tags.element" holds NULL`: {one, point, []*string{ptr("a"), nil}},
		`column "Tags.element" holds text that is`:  {one, point, []*string{ptr("\xc3"), ptr("\xa9")}},
		`column "ID": `: {ptr[int64](math.MaxInt32 + 1), point, nil},
	} {
		_, err := lake.AppendStructs(ctx, table, []loose{{one, point, nil}, row})
		require.ErrorContains(t, err, want)
	}
	_, err := lake.AppendStructs(ctx, table, []struct{ ID int32 }{})
	require.ErrorContains(t, err, `required column "Point" is missing`)
	medalliontest.AssertTable[strict](t, table)
}

func TestOtherLayoutsOfTheSameValuesAreAccepted(t *testing.T) {
	schema := arrow.NewSchema([]arrow.Field{
		{Name: "view", Type: arrow.BinaryTypes.StringView},
		{
			Name:     "dict",
			Type:     &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: arrow.BinaryTypes.String},
			Nullable: true,
		},
		{Name: "seoul", Type: &arrow.TimestampType{Unit: arrow.Nanosecond, TimeZone: "+09:00"}},
		{Name: "count", Type: arrow.PrimitiveTypes.Uint32},
		{Name: "list", Type: arrow.LargeListOf(arrow.BinaryTypes.LargeString), Nullable: true},
	}, nil)
	ctx := medalliontest.Context(t)
	cfg := lake.TableConfig{PartitionBy: []string{"day(seoul)"}}
	table, err := medalliontest.Lake(t).EnsureTable(ctx, "a.b", schema, cfg)
	require.NoError(t, err)
	_, err = table.Append(ctx, medalliontest.Reader(t, medalliontest.BatchFromJSON(t, schema, `[
		{"view": "more than twelve bytes", "dict": "x", "seoul": "2026-06-03T09:00:00.000000999+09:00",
			"count": 4294967295, "list": ["a"]},
		{"view": "", "dict": null, "seoul": "2026-06-04T09:00:00+09:00", "count": 0, "list": null}]`)))
	require.NoError(t, err)
	medalliontest.AssertTable(t, table,
		layouts{"more than twelve bytes", ptr("x"), day(3), math.MaxUint32, []string{"a"}}, layouts{Seoul: day(4)})
}

func TestReplaceKeepsBystandersAndDeletes(t *testing.T) {
	type reading struct {
		ID    int64    `arrow:"id"`
		Level *float64 `arrow:"level"`
	}
	for format := 2; format <= 3; format++ {
		ctx := medalliontest.Context(t)
		table := medalliontest.Table(t, medalliontest.Lake(t), "a.b", lake.TableConfig{FormatVersion: format},
			reading{1, nil}, reading{2, ptr(math.NaN())}, reading{3, ptr(5.0)}, reading{4, ptr(50.0)})
		cfg := merge.Config{Key: []string{"id"}, Mode: merge.MergeOnRead}
		_, err := merge.Structs(ctx, table, []reading{{4, ptr(60.0)}}, cfg)
		require.NoError(t, err)

		low := lake.Range("level", 0, 10)
		_, err = lake.ReplaceStructs(ctx, table, low, []reading{{5, ptr(10.0)}})
		require.ErrorContains(t, err, "outside the filter")
		result, err := lake.ReplaceStructs(ctx, table, low, []reading{{5, ptr(9.0)}})
		require.NoError(t, err)
		assert.Equal(t, lake.Result{Inserted: 1, Deleted: 1, RowsCopied: 2}, result)
		want := []reading{{1, nil}, {2, ptr(math.NaN())}, {4, ptr(60.0)}, {5, ptr(9.0)}}
		medalliontest.AssertTable(t, table, want...)
	}
}

func TestRangeWithOneEndLeavesNaN(t *testing.T) {
	type reading struct {
		Level float64 `arrow:"level"`
	}
	for _, by := range [][]string{nil, {"level"}} {
		ctx, cfg := medalliontest.Context(t), lake.TableConfig{PartitionBy: by}
		table := medalliontest.Table(t, medalliontest.Lake(t), "a.b", cfg, reading{1}, reading{math.NaN()}, reading{9})
		for _, where := range []lake.Filter{lake.Range("level", nil, 5), lake.Range("level", 5, nil)} {
			result, err := lake.ReplaceStructs(ctx, table, where, []reading{})
			require.NoError(t, err)
			assert.EqualValues(t, 1, result.Deleted)
		}
		medalliontest.AssertTable(t, table, reading{math.NaN()})
	}
}

func TestWriteThatChangesNothingMakesNoSnapshot(t *testing.T) {
	ctx := medalliontest.Context(t)
	table := medalliontest.Table(t, medalliontest.Lake(t), "a.b", lake.TableConfig{}, in(1, "a"), in(3, "c"))
	_, err := lake.AppendStructs[entry](ctx, table, nil)
	require.NoError(t, err)
	_, err = lake.ReplaceStructs[entry](ctx, table, lake.Equal("id", 2), nil)
	require.NoError(t, err)
	snapshots, err := table.Snapshots(ctx)
	require.NoError(t, err)
	assert.Len(t, snapshots, 1)
}

func TestTransactRunsAgainOnlyIfWhatItReadIsOutdated(t *testing.T) {
	for _, reads := range []bool{false, true} {
		ctx := medalliontest.Context(t)
		table := medalliontest.Table[entry](t, medalliontest.Lake(t), "a.b", lake.TableConfig{})
		calls := 0
		require.NoError(t, table.Transact(ctx, func(tx *lake.Table) error {
			var seen []entry
			if reads {
				seen = medalliontest.Rows[entry](t, tx)
			}
			calls++
			if calls == 1 {
				_, err := lake.AppendStructs(ctx, table, []entry{{ID: 100}})
				require.NoError(t, err)
			}
			_, err := lake.AppendStructs(ctx, tx, []entry{{ID: int64(len(seen))}})
			return err
		}))
		if reads {
			medalliontest.AssertTable(t, table, entry{ID: 100}, entry{ID: 1})
		} else {
			assert.Equal(t, 1, calls)
			medalliontest.AssertTable(t, table, entry{ID: 100}, entry{ID: 0})
		}
	}
}

func TestTransactionRefusesAWriteThatMustSeeAnEarlierOne(t *testing.T) {
	ctx := medalliontest.Context(t)
	table := medalliontest.Table[entry](t, medalliontest.Lake(t), "a.b", lake.TableConfig{})
	for name, second := range map[string]func(tx *lake.Table) error{
		"merge": func(tx *lake.Table) error {
			_, err := merge.Structs(ctx, tx, []entry{{ID: 1}}, merge.Config{Key: []string{"id"}})
			return err
		},
		"delete": func(tx *lake.Table) error {
			_, err := lake.ReplaceStructs[entry](ctx, tx, lake.Filter{}, nil)
			return err
		},
	} {
		err := table.Transact(ctx, func(tx *lake.Table) error {
			_, err := lake.AppendStructs(ctx, tx, []entry{{ID: 1}})
			return errors.Join(err, second(tx))
		})
		require.ErrorContains(t, err, "cannot read its own changes", name)
	}
	medalliontest.AssertTable[entry](t, table)
}

func TestHandleOfAnEndedTransactionIsRefused(t *testing.T) {
	ctx := medalliontest.Context(t)
	table := medalliontest.Table[entry](t, medalliontest.Lake(t), "a.b", lake.TableConfig{})
	var kept *lake.Table
	require.NoError(t, table.Transact(ctx, func(tx *lake.Table) error { kept = tx; return nil }))
	_, err := lake.AppendStructs(ctx, kept, []entry{{ID: 1}})
	require.ErrorContains(t, err, "has ended")
}

func TestStandardPropertiesAreHonoured(t *testing.T) {
	l := medalliontest.Lake(t)
	rows := make([]entry, 30)
	for i := range rows {
		rows[i] = in(int64(i), "a marker that survives only uncompressed"+strings.Repeat("!", 200))
	}
	table := medalliontest.Table(t, l, "a.b", lake.TableConfig{Properties: map[string]string{
		"write.parquet.row-group-limit":        "10",
		"write.target-file-size-bytes":         "1",
		"write.parquet.compression-codec":      "uncompressed",
		"write.metadata.previous-versions-max": "2",
	}}, rows...)
	files := filesIn(t, load(t, l).Location(), ".parquet")
	require.Len(t, files, 3)
	contents, err := os.ReadFile(files[0])
	require.NoError(t, err)
	const where = "the dictionary, and the minimum and maximum of the chunk; indexed pages have none"
	assert.Equal(t, 3, strings.Count(string(contents), *rows[0].Zone), where)

	for range 20 {
		_, err := lake.AppendStructs(t.Context(), table, rows[:1])
		require.NoError(t, err)
	}
	assert.Len(t, filesIn(t, load(t, l).Location(), ".metadata.json"), 3)
	loaded := load(t, l)
	manifests, err := loaded.CurrentSnapshot().Manifests(iceio.LocalFS{})
	require.NoError(t, err)
	assert.LessOrEqual(t, len(manifests), 8)
	assert.Equal(t, "50", loaded.CurrentSnapshot().Summary.Properties["total-records"])
}
