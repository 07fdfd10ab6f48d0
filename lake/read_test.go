package lake_test

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/medallion/medallion/internal/testing/proptest"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/medalliontest"
)

func where(t *testing.T, table *lake.Table, filter lake.Filter) []entry {
	t.Helper()
	rows, err := lake.ReadStructs[entry](medalliontest.Context(t), table, lake.Query{Where: filter})
	require.NoError(t, err)
	return rows
}

func TestFilterFindsRowsInAGroupThatIsHalfNull(t *testing.T) {
	table := medalliontest.Table(t, medalliontest.Lake(t), "a.b", lake.TableConfig{}, in(1, "a"), entry{ID: 2})
	assert.Equal(t, []entry{in(1, "a")}, where(t, table, lake.Equal("zone", "a")))
	assert.Equal(t, []entry{{ID: 2}}, where(t, table, lake.Equal("zone", nil)))
	assert.Equal(t, []entry{in(1, "a")}, where(t, table, lake.Range("zone", nil, nil)))
}

func TestFilterTakesManyValues(t *testing.T) {
	table := medalliontest.Table(t, medalliontest.Lake(t), "a.b", lake.TableConfig{}, entry{ID: 499}, entry{ID: 500})
	var even []any
	for i := range 300 {
		even = append(even, 2*i)
	}
	assert.Equal(t, []entry{{ID: 500}}, where(t, table, lake.Equal("id", even...)))
}

func TestValueTooLongForStatisticsIsStillFound(t *testing.T) {
	long := in(2, strings.Repeat("z", 5000))
	table := medalliontest.Table(t, medalliontest.Lake(t), "a.b",
		lake.TableConfig{Properties: map[string]string{"write.parquet.row-group-limit": "1"}}, in(1, "a"), long)
	assert.Equal(t, []entry{long}, where(t, table, lake.Equal("zone", long.Zone)))
}

func TestPruningNeverChangesWhatAFilterSelects(t *testing.T) {
	type event struct {
		N  *int64
		S  *string
		At time.Time
	}
	numbers := []*int64{nil, ptr[int64](-11), ptr[int64](-1), ptr[int64](0), ptr[int64](9), ptr[int64](10)}
	texts := []*string{nil, ptr(""), ptr("a"), ptr(strings.Repeat("a", 20)), ptr(strings.Repeat("a", 20) + "b"), ptr("é")}
	times := []time.Time{day(1).Add(-time.Microsecond), day(1), day(1).Add(time.Hour), day(2), day(30)}
	var all []event
	for i := range 60 {
		all = append(all, event{numbers[i%6], texts[i/6%6], times[i/2%5]})
	}
	ctx, l := medalliontest.Context(t), medalliontest.Lake(t)
	var tables []*lake.Table
	partitionings := [][]string{
		nil,
		{"N", "day(At)"},
		{"truncate(10, N)", "bucket(3, S)"},
		{"truncate(1, S)", "month(At)"},
	}
	for i, terms := range partitionings {
		table := medalliontest.Table[event](t, l, "a.t"+string(rune('0'+i)), lake.TableConfig{PartitionBy: terms})
		for rows := range slices.Chunk(all, 12) {
			_, err := lake.AppendStructs(ctx, table, rows)
			require.NoError(t, err)
		}
		tables = append(tables, table)
	}

	var draw func(t *rapid.T, depth int) (lake.Filter, func(event) bool)
	draw = func(t *rapid.T, depth int) (lake.Filter, func(event) bool) {
		n, m := rapid.SampledFrom(numbers).Draw(t, "n"), rapid.SampledFrom(numbers).Draw(t, "m")
		s := rapid.SampledFrom(texts).Draw(t, "s")
		from := rapid.SampledFrom(times).Draw(t, "from")
		to := rapid.SampledFrom(times).Draw(t, "to")
		switch kind := rapid.IntRange(0, 6+2*depth).Draw(t, "kind"); kind {
		case 0:
			return lake.Equal("N", n, m), func(e event) bool { return e.N == n || e.N == m }
		case 1:
			return lake.Equal("S", s), func(e event) bool { return e.S == s }
		case 2:
			return lake.Range("N", n, m), func(e event) bool {
				return e.N != nil && (n == nil || *e.N >= *n) && (m == nil || *e.N < *m)
			}
		case 3:
			return lake.Range("S", s, nil), func(e event) bool { return e.S != nil && (s == nil || *e.S >= *s) }
		case 4:
			return lake.Range("At", from, to), func(e event) bool { return !e.At.Before(from) && e.At.Before(to) }
		case 5:
			return lake.KeysOf([]struct{ N *int64 }{{n}, {m}}), func(e event) bool { return e.N == n || e.N == m }
		case 6:
			keys := rapid.SliceOfN(rapid.SampledFrom(all), 0, 4).Draw(t, "keys")
			return lake.KeysOf(keys), func(e event) bool { return slices.Contains(keys, e) }
		default:
			left, l := draw(t, depth-1)
			right, r := draw(t, depth-1)
			if kind%2 == 0 {
				return lake.And(left, right), func(e event) bool { return l(e) && r(e) }
			}
			return lake.Or(left, right), func(e event) bool { return l(e) || r(e) }
		}
	}
	proptest.Check(t, 200, func(t *rapid.T) {
		filter, selects := draw(t, 2)
		got, err := lake.ReadStructs[event](ctx, rapid.SampledFrom(tables).Draw(t, "table"), lake.Query{Where: filter})
		require.NoError(t, err)
		require.ElementsMatch(t, slices.DeleteFunc(slices.Clone(all), func(e event) bool { return !selects(e) }), got)
	})
}

func TestReadAsOfASnapshotOrATime(t *testing.T) {
	ctx, clock := medalliontest.Context(t), medalliontest.NewClock(day(3))
	l := medalliontest.Lake(t, lake.Config{Clock: clock})
	table := medalliontest.Table(t, l, "a.b", lake.TableConfig{}, entry{ID: 1})
	clock.Advance(time.Hour)
	_, err := lake.ReplaceStructs(ctx, table, lake.Filter{}, []entry{{ID: 2}})
	require.NoError(t, err)
	snapshots, err := table.Snapshots(ctx)
	require.NoError(t, err)
	assert.Equal(t, lake.Snapshot{ID: snapshots[0].ID, Time: clock.Now(), Operation: "overwrite"}, snapshots[0])

	for _, c := range []struct {
		query lake.Query
		id    int64
		err   string
	}{
		{query: lake.Query{SnapshotID: snapshots[1].ID}, id: 1},
		{query: lake.Query{AsOf: day(3).Add(59 * time.Minute)}, id: 1},
		{query: lake.Query{AsOf: clock.Now()}, id: 2},
		{query: lake.Query{AsOf: day(2)}, err: "the oldest one retained is from 2026-06-03"},
		{query: lake.Query{SnapshotID: 5}, err: "no snapshot 5"},
		{query: lake.Query{Where: lake.Equal("age", 1)}, err: `"age" is not in the table`},
		{query: lake.Query{Where: lake.Equal("id", 1.5)}, err: `column "id": 1.5 is no value of type long`},
	} {
		rows, err := lake.ReadStructs[entry](ctx, table, c.query)
		if c.err != "" {
			require.ErrorContains(t, err, c.err)
			continue
		}
		require.NoError(t, err)
		assert.Equal(t, []entry{{ID: c.id}}, rows)
	}
}

func TestReaderMayBeReleasedEarly(t *testing.T) {
	cfg := lake.TableConfig{PartitionBy: []string{"bucket(1000, id)"}}
	table := medalliontest.Table(t, medalliontest.Lake(t), "a.b", cfg,
		in(1, "a"), in(2, "b"), in(3, "a"), in(4, "b"), in(5, "a"), in(6, "b"))
	query := lake.Query{Columns: []string{"id"}, Where: lake.Equal("zone", "a", "b")}
	rows, err := table.Read(medalliontest.Context(t), query)
	require.NoError(t, err)
	defer rows.Release()
	require.True(t, rows.Next())
	assert.EqualValues(t, 1, rows.RecordBatch().NumCols())
}

func TestDamagedDataFileIsAnErrorThatNamesIt(t *testing.T) {
	l := medalliontest.Lake(t)
	table := medalliontest.Table(t, l, "a.b", lake.TableConfig{}, in(1, "a"), in(2, "b"))
	path := filesIn(t, load(t, l).Location(), ".parquet")[0]
	good, err := os.ReadFile(path)
	require.NoError(t, err)
	for _, bad := range [][]byte{nil, good[:len(good)/2], slices.Concat(good[:4], make([]byte, 40), good[44:])} {
		require.NoError(t, os.WriteFile(path, bad, 0o600))
		_, err := lake.ReadStructs[entry](medalliontest.Context(t), table, lake.Query{})
		require.ErrorContains(t, err, path)
	}
}
