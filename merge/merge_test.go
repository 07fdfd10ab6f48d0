package merge_test

import (
	"context"
	"errors"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/merge"
)

type item struct {
	ID      int64  `arrow:"id"`
	Value   string `arrow:"value"`
	Version int64  `arrow:"version"`
}

func ptr[T any](v T) *T { return &v }

// A fixture is a lake and one way of storing changes in it.
type fixture struct {
	*testing.T
	ctx    context.Context
	lake   *lake.Lake
	mode   merge.Mode
	format int
}

// everyMode runs a test for both modes in both formats.
func everyMode(t *testing.T, test func(f fixture)) {
	for _, mode := range []merge.Mode{merge.CopyOnWrite, merge.MergeOnRead} {
		for format, name := range map[int]string{2: "v2", 3: "v3"} {
			t.Run(string(mode)+"-"+name, func(t *testing.T) {
				test(fixture{t, medalliontest.Context(t), medalliontest.Lake(t), mode, format})
			})
		}
	}
}

func newFixture(t *testing.T, mode merge.Mode) fixture {
	return fixture{t, medalliontest.Context(t), medalliontest.Lake(t), mode, 2}
}

// tableOf creates a table that gets its mode from its property, and indexes every file.
func tableOf[T any](f fixture, partitionBy []string, rows ...T) *lake.Table {
	f.Helper()
	return medalliontest.Table(f.T, f.lake, "silver.items", lake.TableConfig{
		PartitionBy: partitionBy, FormatVersion: f.format,
		Properties: map[string]string{"write.merge.mode": string(f.mode), "medallion.key-index.min-rows": "1"},
	}, rows...)
}

func mustMerge[T any](f fixture, table *lake.Table, cfg merge.Config, rows ...T) merge.Result {
	f.Helper()
	result, err := merge.Structs(f.ctx, table, rows, cfg)
	require.NoError(f, err)
	return result
}

// counts leaves out what depends on the mode.
func counts(r merge.Result) merge.Result {
	r.RowsCopied, r.DataFilesRead = 0, 0
	return r
}

// files lists the table's files with a suffix.
func (f fixture) files(suffix string) (paths []string) {
	f.Helper()
	loaded, err := f.lake.Catalog().LoadTable(f.ctx, []string{"silver", "items"})
	require.NoError(f, err)
	root := strings.TrimPrefix(loaded.Location(), "file://")
	require.NoError(f, filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() && strings.HasSuffix(path, suffix) {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

var (
	byID      = merge.Config{Key: []string{"id"}}
	byVersion = merge.Config{Key: []string{"id"}, Version: []string{"version"}}
)

func with(cfg merge.Config, change func(*merge.Config)) merge.Config {
	change(&cfg)
	return cfg
}

func TestHighestVersionOfARepeatedKeyWins(t *testing.T) {
	everyMode(t, func(f fixture) {
		table := tableOf(f, nil, item{7, "grey", 1})
		source := []item{{7, "red", 2}, {7, "blue", 3}, {8, "first", 1}, {8, "second", 1}}
		result := mustMerge(f, table, byVersion, source...)
		assert.Equal(f, merge.Result{Inserted: 1, Updated: 1, Unchanged: 1, Stale: 1}, counts(result))
		medalliontest.AssertTable(f.T, table, item{7, "blue", 3}, item{8, "first", 1})
	})
}

func TestDifferentRowsOfOneKeyNeedAVersion(t *testing.T) {
	f := newFixture(t, merge.CopyOnWrite)
	table := tableOf(f, nil, item{7, "grey", 1})
	before := f.files(".avro")
	_, err := merge.Structs(f.ctx, table, []item{{7, "red", 2}, {7, "blue", 3}, {8, "new", 1}, {8, "new", 1}}, byID)
	require.ErrorContains(t, err, "the key id=7")
	assert.Equal(t, before, f.files(".avro"))
	medalliontest.AssertTable(t, table, item{7, "grey", 1})

	repeated := mustMerge(f, table, byID, item{8, "new", 1}, item{8, "new", 1})
	assert.Equal(t, merge.Result{Inserted: 1, Unchanged: 1}, repeated)
}

func TestWithoutAVersionNullEqualsNullAndNaNEqualsNaN(t *testing.T) {
	type reading struct {
		ID    int64 `arrow:"id"`
		Value *float64
	}
	everyMode(t, func(f fixture) {
		table := tableOf(f, nil, reading{1, nil}, reading{2, ptr(40.0)}, reading{3, nil}, reading{4, ptr(math.NaN())})
		source := []reading{{1, ptr(15.0)}, {2, nil}, {3, nil}, {4, ptr(-math.NaN())}}
		assert.Equal(f, merge.Result{Updated: 2, Unchanged: 2}, counts(mustMerge(f, table, byID, source...)))
		medalliontest.AssertTable(f.T, table, source...)
	})
}

func TestReplayIsStaleAndWritesNoFile(t *testing.T) {
	everyMode(t, func(f fixture) {
		table := tableOf[item](f, nil)
		mustMerge(f, table, byVersion, item{31, "delivered", 6})
		before := f.files("")
		assert.Equal(f, merge.Result{Stale: 1}, mustMerge(f, table, byVersion, item{31, "packed", 4}))
		assert.Equal(f, merge.Result{Unchanged: 1}, mustMerge(f, table, byVersion, item{31, "tied", 6}))
		assert.Equal(f, before, f.files(""))
		medalliontest.AssertTable(f.T, table, item{31, "delivered", 6})
	})
}

func TestCompositeVersionsCompareColumnByColumn(t *testing.T) {
	f := newFixture(t, merge.MergeOnRead)
	cfg := merge.Config{Key: []string{"id"}, Version: []string{"value", "version"}}
	table := tableOf(f, nil, item{1, "b", 5}, item{2, "b", 5}, item{3, "b", 5})
	mustMerge(f, table, cfg, item{1, "a", 9}, item{2, "b", 6}, item{3, "ba", -1})
	medalliontest.AssertTable(t, table, item{1, "b", 5}, item{2, "b", 6}, item{3, "ba", -1})
}

func TestRowMovesWithItsPartitionValue(t *testing.T) {
	everyMode(t, func(f fixture) {
		table := tableOf(f, []string{"value"}, item{5, "north", 1}, item{6, "north", 1})
		mustMerge(f, table, byID, item{5, "south", 1})
		medalliontest.AssertTable(f.T, table, item{5, "south", 1}, item{6, "north", 1})
		south, err := lake.ReadStructs[item](f.ctx, table, lake.Query{Where: lake.Equal("value", "south")})
		require.NoError(f, err)
		assert.Equal(f, []item{{5, "south", 1}}, south)
	})
}

func TestBystanderSurvivesUnderEveryTransform(t *testing.T) {
	type event struct {
		ID string    `arrow:"id"`
		TS time.Time `arrow:"ts"`
		N  int64     `arrow:"n"`
	}
	at := time.Date(2026, 6, 3, 10, 30, 0, 0, time.UTC)
	terms := []string{"ts", "year(ts)", "month(ts)", "day(ts)", "hour(ts)", "bucket(1, id)", "truncate(100, n)"}
	for _, term := range terms {
		t.Run(term, func(t *testing.T) {
			f := newFixture(t, merge.CopyOnWrite)
			table := tableOf(f, []string{term}, event{"p", at, 10}, event{"q", at, 20})
			result := mustMerge(f, table, byID, event{"p", at, 11})
			assert.Equal(t, merge.Result{Updated: 1, RowsCopied: 1, DataFilesRead: 1}, result)
			medalliontest.AssertTable(t, table, event{"p", at, 11}, event{"q", at, 20})
		})
	}
}

func TestOnlyFilesWithAChangedRowAreTouched(t *testing.T) {
	everyMode(t, func(f fixture) {
		table := tableOf[item](f, []string{"value"})
		mustMerge(f, table, byVersion, item{1, "a", 1}, item{4, "a", 1}, item{5, "a", 1}, item{2, "b", 1}, item{6, "b", 1})
		want := merge.Result{Updated: 1, Unchanged: 1, RowsCopied: 2, DataFilesRead: 1}
		if f.mode == merge.MergeOnRead {
			want.RowsCopied, want.DataFilesRead = 0, int64(f.format-2) // Format 3 reads the row's id.
		}
		assert.Equal(f, want, mustMerge(f, table, byVersion, item{4, "a", 2}, item{2, "b", 1}))
	})
}

func TestAFewEditsOfALargeFileKeepEachChange(t *testing.T) {
	type wide struct {
		item
		First, Last, Never *string
	}
	everyMode(t, func(f fixture) {
		want := make([]wide, 1000)
		for i := range want {
			want[i] = wide{item{int64(i), "a", 1}, new("x"), new("y"), new("z")}
		}
		table := tableOf(f, nil, want...)
		want[10].First, want[990].Last = new("changed"), nil
		want[10].Version, want[500].Version, want[990].Version = 2, 2, 2
		mustMerge(f, table, byVersion, want[990], want[500], want[10])
		medalliontest.AssertTable(f.T, table, want...)
	})
}

func TestLostIndexIsRebuiltAndKeyBoundsSkipFiles(t *testing.T) {
	f := newFixture(t, merge.MergeOnRead)
	table := tableOf(f, []string{"value"}, item{1, "a", 1}, item{3, "a", 1}, item{100, "b", 1})
	assert.Equal(t, merge.Result{Unchanged: 1, DataFilesRead: 1}, mustMerge(f, table, byVersion, item{3, "a", 1}))
	assert.Equal(t, merge.Result{Unchanged: 1}, mustMerge(f, table, byVersion, item{3, "a", 1}))

	// An index on other columns is of no use, and does no harm.
	byValue := merge.Config{Key: []string{"version"}, Version: []string{"id"}, DryRun: true}
	assert.Equal(t, merge.Result{Stale: 1, DataFilesRead: 2}, mustMerge(f, table, byValue, item{50, "x", 1}))
}

func TestKeyThatTheTableHoldsTwiceBecomesOneRow(t *testing.T) {
	everyMode(t, func(f fixture) {
		table := tableOf(f, []string{"value"}, item{1, "a", 1}, item{1, "b", 3})
		assert.Equal(f, merge.Result{Stale: 1}, counts(mustMerge(f, table, byVersion, item{1, "c", 2})))
		assert.Equal(f, merge.Result{Updated: 1, Deleted: 1}, counts(mustMerge(f, table, byVersion, item{1, "c", 4})))
		medalliontest.AssertTable(f.T, table, item{1, "c", 4})
	})
}

func TestEmptyStringDoesNotHideOtherKeys(t *testing.T) {
	type named struct {
		ID string `arrow:"id"`
	}
	f := newFixture(t, merge.CopyOnWrite)
	table := tableOf[named](f, nil)
	first, second := medalliontest.Batch(t, named{""}, named{"z"}), medalliontest.Batch(t, named{"m"})
	_, err := merge.Rows(f.ctx, table, medalliontest.Reader(t, first, second), byID)
	require.NoError(t, err)
	for _, id := range []string{"", "m", "z"} {
		assert.Equal(t, merge.Result{Unchanged: 1}, counts(mustMerge(f, table, byID, named{id})), "key %q", id)
	}
}

func TestBadSchemaOrConfigIsRefusedByName(t *testing.T) {
	type wide struct {
		item
		Extra string `arrow:"extra"`
	}
	type narrow struct {
		ID      int64 `arrow:"id"`
		Version int64 `arrow:"version"`
	}
	type mistyped struct {
		narrow
		Value float64 `arrow:"value"`
	}
	f := newFixture(t, merge.CopyOnWrite)
	table := tableOf(f, nil, item{1, "a", 1})
	floats := medalliontest.Table[mistyped](t, f.lake, "silver.floats", lake.TableConfig{})
	before := f.files("")
	good := medalliontest.Batch(t, item{2, "b", 1})
	for want, c := range map[string]struct {
		table *lake.Table
		rows  arrow.RecordBatch
		cfg   merge.Config
	}{
		`column "extra" is not in the table`: {table, medalliontest.Batch(t, wide{}), byID},
		`the source lacks column "value"`:    {table, medalliontest.Batch(t, narrow{}), byID},
		`column "value" is float64`:          {table, medalliontest.Batch(t, mistyped{}), byID},
		`"value" is float64, which does not`: {
			table, medalliontest.Batch(t, mistyped{}), with(byID, func(c *merge.Config) { c.EvolveSchema = true }),
		},
		`lacks the required column "value"`: {
			table, medalliontest.Batch(t, narrow{}), with(byID, func(c *merge.Config) { c.Update = []string{"version"} }),
		},
		`the source has no column "uuid"`: {table, good, merge.Config{Key: []string{"uuid"}}},
		`the source has no column "rev"`: {
			table, good, with(byID, func(c *merge.Config) { c.Version = []string{"rev"} }),
		},
		`key column "value" is a double`: {
			floats, medalliontest.Batch(t, mistyped{}), merge.Config{Key: []string{"value"}},
		},
		`Key is required`: {table, good, merge.Config{}},
		`Mode is "fast"`:  {table, good, with(byID, func(c *merge.Config) { c.Mode = "fast" })},
		`InsertOnly excludes`: {
			table, good, with(byID, func(c *merge.Config) { c.InsertOnly, c.UpdateOnly = true, true }),
		},
		`Deletes.Tombstones need a Version`: {
			table, good, with(byID, func(c *merge.Config) { c.Deletes = merge.Deletes{Column: "value", Tombstones: true} }),
		},
		`Deletes.Value: the filter on column`: {
			table, good, with(byID, func(c *merge.Config) { c.Deletes.Column = "value" }),
		},
		`History: the table has no column "until"`: {
			table, good, with(byVersion, func(c *merge.Config) { c.History.ValidTo = "until" }),
		},
	} {
		_, err := merge.Rows(f.ctx, c.table, medalliontest.Reader(t, c.rows), c.cfg)
		require.ErrorContains(t, err, want)
		assert.True(t, strings.HasPrefix(err.Error(), `merge: table "silver.`), err.Error())
	}
	assert.Equal(t, before, f.files(""))
}

type rejected []medallion.Rejected

func (r *rejected) Reject(_ context.Context, row medallion.Rejected) error {
	*r = append(*r, row)
	return nil
}

func TestRowThatCannotBeStoredIsAnErrorOrADeadLetter(t *testing.T) {
	type loose struct {
		ID      *int64  `arrow:"id"`
		Value   *string `arrow:"value"`
		Version *int64  `arrow:"version"`
	}
	one, text := ptr[int64](1), ptr("a")
	source := []loose{
		{nil, text, one},
		{one, text, one},
		{ptr[int64](2), text, nil},
		{ptr[int64](3), nil, one},
		{ptr[int64](4), ptr("\xff"), one},
	}
	f := newFixture(t, merge.CopyOnWrite)
	table := tableOf[item](f, nil)
	_, err := merge.Structs(f.ctx, table, source, byVersion)
	require.ErrorContains(t, err, `column "id" is part of the key or version, and holds NULL`)
	medalliontest.AssertTable[item](t, table)

	var letters rejected
	ctx := medallion.WithRejecter(f.ctx, &letters)
	_, err = merge.Structs(ctx, table, source, with(byVersion, func(c *merge.Config) { c.DeleteMissing = &lake.Filter{} }))
	require.ErrorContains(t, err, "NULL", "a dropped row would count as missing")

	_, err = merge.Structs(ctx, table, source, byVersion)
	require.NoError(t, err)
	medalliontest.AssertTable(t, table, item{1, "a", 1})
	require.Len(t, letters, 4)
	assert.JSONEq(t, `{"id": null, "value": "a", "version": 1}`, string(letters[0].Payload))
	for i, want := range []string{
		`"id"`,
		`"version"`,
		`required column "value" holds NULL`,
		`"value" holds text that is not UTF-8`,
	} {
		assert.ErrorContains(t, letters[i].Reason, want)
	}
}

func TestBatchThatDepartsFromItsReadersSchemaIsAnError(t *testing.T) {
	f := newFixture(t, merge.CopyOnWrite)
	table := tableOf(f, nil, change{1, ptr("kept"), 1, "I"})
	type valueless struct {
		ID      int64  `arrow:"id"`
		Version int64  `arrow:"version"`
		Op      string `arrow:"op"`
	}
	rows := batch.Reader(medalliontest.Batch[change](t).Schema(), func(yield func(arrow.RecordBatch, error) bool) {
		yield(medalliontest.Batch(t, valueless{1, 2, "U"}), nil)
	})
	defer rows.Release()
	_, err := merge.Rows(f.ctx, table, rows, byVersion)
	require.ErrorContains(t, err, "a batch has the columns")
}

func TestDryRunCountsTheSameAndWritesNothing(t *testing.T) {
	everyMode(t, func(f fixture) {
		table := tableOf(f, nil, item{1, "a", 1}, item{2, "a", 1})
		before := f.files("")
		source := []item{{1, "b", 2}, {3, "c", 1}}
		dry := mustMerge(f, table, with(byVersion, func(c *merge.Config) { c.DryRun = true }), source...)
		assert.Equal(f, before, f.files(""))
		assert.Equal(f, mustMerge(f, table, byVersion, source...), dry)
	})
}

func manyItems(n int, version int64) []item {
	rows := make([]item, n)
	for i := range rows {
		rows[i] = item{int64(i * 7919 % n), strings.Repeat("x", i%5), version}
	}
	return rows
}

func TestSpillingChangesNothingAndLeavesNothing(t *testing.T) {
	for _, mode := range []merge.Mode{merge.CopyOnWrite, merge.MergeOnRead} {
		f := newFixture(t, mode)
		table := tableOf(f, []string{"bucket(2, id)"}, manyItems(100_000, 1)...)
		cfg := byVersion
		cfg.MemoryBudget = 2 << 20
		cfg.SpillDir = filepath.Join(t.TempDir(), "100% [a]* #?: spill")
		source := manyItems(150_000, 2)
		_, err := merge.Structs(f.ctx, table, source, cfg)
		require.ErrorContains(t, err, "spilling to disk", "the directory is absent, so this proves that it spills")

		require.NoError(t, os.Mkdir(cfg.SpillDir, 0o700))
		assert.Equal(t, merge.Result{Inserted: 50_000, Updated: 100_000}, counts(mustMerge(f, table, cfg, source...)))
		assert.Equal(t, merge.Result{Unchanged: 1000}, mustMerge(f, table, cfg, source[:1000]...))
		medalliontest.AssertTable(t, table, source...)
		left, err := os.ReadDir(cfg.SpillDir)
		require.NoError(t, err)
		assert.Empty(t, left)
	}
}

func TestProgressReachesEachTotal(t *testing.T) {
	f := newFixture(t, merge.CopyOnWrite)
	table := tableOf(f, nil, item{1, "a", 1}, item{2, "a", 1})
	last := map[string]merge.Progress{}
	watched := byVersion
	watched.OnProgress = func(p merge.Progress) { last[p.Phase] = p }
	mustMerge(f, table, watched, item{1, "b", 2}, item{3, "c", 1})
	assert.Equal(t, map[string]merge.Progress{
		"read":  {Phase: "read", Done: 2},
		"match": {Phase: "match", Done: 1, Total: 1},
		"write": {Phase: "write", Done: 3, Total: 3},
	}, last)
}

func TestCancellationInAnyPhaseLeavesTheTableAsItWas(t *testing.T) {
	everyMode(t, func(f fixture) {
		table := tableOf[item](f, nil)
		mustMerge(f, table, byVersion, manyItems(100, 1)...)
		before := f.files("")
		for _, phase := range []string{"read", "match", "write"} {
			ctx, cancel := context.WithCancel(f.ctx)
			_, err := merge.Structs(ctx, table, manyItems(200, 2)[:150], with(byVersion, func(c *merge.Config) {
				c.OnProgress = func(p merge.Progress) {
					assert.False(f, ctx.Err() != nil && p.Phase != phase, "it went on to %s", p.Phase)
					if p.Phase == phase && p.Done > 0 {
						cancel()
					}
				}
			}))
			cancel()
			require.ErrorIs(f, err, context.Canceled)
			assert.False(f, errors.Is(err, lake.ErrOutcomeUnknown))
			assert.Equal(f, before, f.files(""))
		}
	})
}
