package changes_test

import (
	"context"
	"fmt"
	"math"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/compute"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/table/changes"
	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/table/store"
	"github.com/medallion/medallion/internal/testing/otherengine"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/merge"
)

func items(from, to int64, zone string) []item {
	var rows []item
	for id := from; id < to; id++ {
		rows = append(rows, item{ID: id, Zone: zone})
	}
	return rows
}

type change struct {
	Type string `arrow:"_change_type"`
	ID   int64  `arrow:"id"`
	Zone string `arrow:"zone"`
}

// since returns the public feed from a snapshot to the head.
func (f fixture) since(from *table.Snapshot, key ...string) []change {
	rows, err := f.table.Changes(f.ctx, lake.ChangeQuery{From: from.SnapshotID, Key: key})
	require.NoError(f.t, err)
	defer rows.Release()
	var found []change
	for rec, err := range batch.All(f.ctx, rows) {
		require.NoError(f.t, err)
		some, err := medallion.ToStructs[change](rec)
		require.NoError(f.t, err)
		found = append(found, some...)
	}
	return found
}

func (f fixture) delta(from *table.Snapshot) *changes.Delta {
	delta, err := changes.Between(f.ctx, f.view(), from)
	require.NoError(f.t, err)
	return delta
}

func everyMode(t *testing.T, test func(f fixture, mode merge.Mode)) {
	for _, format := range []int{2, 3} {
		for _, mode := range []merge.Mode{merge.CopyOnWrite, merge.MergeOnRead} {
			t.Run(fmt.Sprint(mode, " in format ", format), func(t *testing.T) {
				test(newFixture(t, lake.TableConfig{FormatVersion: format}), mode)
			})
		}
	}
}

func TestCopiedRowsAreNoChange(t *testing.T) {
	everyMode(t, func(f fixture, mode merge.Mode) {
		f.append(items(0, 1000, "a")...)
		from := f.head()
		f.merge(mode, item{ID: 500, Zone: "b"})
		assert.Equal(f.t, []change{{"UPDATE_BEFORE", 500, "a"}, {"UPDATE_AFTER", 500, "b"}}, f.since(from, "id"))
		assert.Equal(f.t, []change{{"DELETE", 500, "a"}, {"INSERT", 500, "b"}}, f.since(from))
	})
}

func TestARowIsDeletedOnlyOnce(t *testing.T) {
	everyMode(t, func(f fixture, mode merge.Mode) {
		f.append(items(0, 10, "a")...)
		f.delete(mode, 3)
		from := f.head()
		f.delete(mode, 8)
		f.deleteEqual(3)
		assert.Equal(f.t, []change{{"DELETE", 8, "a"}}, f.since(from, "id"))
	})
}

func TestChangesThatCancelAreNone(t *testing.T) {
	everyMode(t, func(f fixture, mode merge.Mode) {
		f.append(items(0, 10, "a")...)
		from := f.head()
		f.append(item{ID: 20})
		f.delete(mode, 20)
		f.delete(mode, 4)
		f.append(item{ID: 4, Zone: "a"})
		f.compact()
		require.Equal(f.t, table.OpReplace, scan.Operation(f.head()))
		assert.Empty(f.t, f.since(from))
		assert.Empty(f.t, f.since(from, "id"))
	})
}

func TestOneOfThreeEqualRowsIsOneDelete(t *testing.T) {
	row := item{ID: 1, Zone: "a"}
	f := newFixture(t, lake.TableConfig{}, row, row, row)
	from := f.head()
	_, err := lake.ReplaceStructs(f.ctx, f.table, lake.Filter{}, []item{row, row})
	require.NoError(t, err)
	assert.Equal(t, []change{{"DELETE", 1, "a"}}, f.since(from))
}

func TestARowThatMovesIsOneUpdateAndARollbackUndoesIt(t *testing.T) {
	type noted struct {
		ID   int64   `arrow:"id"`
		Zone string  `arrow:"zone"`
		N    int32   `arrow:"n"`
		Note *string `arrow:"note"`
	}
	f := newFixture(t, lake.TableConfig{PartitionBy: []string{"zone"}}, items(0, 3, "a")...)
	first := f.head().SnapshotID
	f.addColumn("note")
	before, after := noted{1, "a", 0, nil}, noted{1, "b", 0, new("moved")}
	cfg := merge.Config{Key: []string{"id"}, Update: []string{"zone", "note"}}
	_, err := merge.Structs(f.ctx, f.table, []noted{after}, cfg)
	require.NoError(t, err)
	second := f.head().SnapshotID

	since := func(from int64) (found []lake.Change[noted]) {
		for c, err := range lake.StreamChanges[noted](f.ctx, f.table, lake.ChangeQuery{From: from, Key: cfg.Key}) {
			require.NoError(t, err)
			found = append(found, c)
		}
		return found
	}
	assert.Equal(t, []lake.Change[noted]{{Before: &before, After: &after}}, since(first))
	f.rollBack(first)
	assert.Equal(t, []lake.Change[noted]{{Before: &after, After: &before}}, since(second))
}

func TestDeletesOfOtherWritersAreSeen(t *testing.T) {
	for _, format := range []int{2, 3} {
		f := newFixture(t, lake.TableConfig{FormatVersion: format}, items(0, 10, "a")...)
		for i, mode := range []string{table.WriteModeCopyOnWrite, table.WriteModeMergeOnRead} {
			from, id := f.head(), int64(i)
			otherengine.Commit(t, f.table, func(tx *table.Transaction) error {
				if err := tx.SetProperties(iceberg.Properties{table.WriteDeleteModeKey: mode}); err != nil {
					return err
				}
				return tx.Delete(t.Context(), iceberg.EqualTo(iceberg.Reference("id"), id), nil)
			})
			assert.Equal(t, []change{{"DELETE", id, "a"}}, f.since(from, "id"), mode)
		}
		from := f.head()
		f.deleteEqual(5)
		f.append(item{ID: 5, Zone: "b"})
		assert.Equal(t, []change{{"UPDATE_BEFORE", 5, "a"}, {"UPDATE_AFTER", 5, "b"}}, f.since(from, "id"))
	}
}

func TestAFileThatIsAddedAgainBringsBackItsDeletedRowsAlone(t *testing.T) {
	f := newFixture(t, lake.TableConfig{}, items(0, 10, "a")...)
	f.deleteEqual(5)
	from := f.head()
	live, err := f.view().List(f.ctx)
	require.NoError(t, err)
	handle := (*commit.Table)(f.table)
	require.NoError(t, handle.Transact(f.ctx, func(tx *commit.Tx) error { return tx.Swap(live.Data, nil) }))
	require.NoError(t, handle.Transact(f.ctx, func(tx *commit.Tx) error {
		return tx.Append([]iceberg.DataFile{live.Data[0].DataFile})
	}))
	assert.EqualValues(t, 1, f.delta(from).Size())
	assert.Equal(t, []change{{"INSERT", 5, "a"}}, f.since(from))
}

func TestMinusZeroIsAChangeAndNaNIsNone(t *testing.T) {
	f := newFixture(t, lake.TableConfig{}, item{ID: 1, Score: new(0.0)}, item{ID: 2, Score: new(math.NaN())})
	from := f.head()
	rows := []item{{ID: 1, Score: new(math.Copysign(0, -1))}, {ID: 2, Score: new(-math.NaN())}}
	_, err := lake.ReplaceStructs(f.ctx, f.table, lake.Filter{}, rows)
	require.NoError(t, err)
	assert.Equal(t, []change{{"UPDATE_BEFORE", 1, ""}, {"UPDATE_AFTER", 1, ""}}, f.since(from, "id"))
}

func TestNestedValuesAndVariantsAreCompared(t *testing.T) {
	variant, err := table.TypeToArrowType(iceberg.VariantType{}, false, false)
	require.NoError(t, err)
	schema := arrow.NewSchema([]arrow.Field{
		{Name: "id", Type: arrow.PrimitiveTypes.Int64},
		{Name: "zone", Type: arrow.BinaryTypes.String},
		{Name: "scores", Type: arrow.ListOf(arrow.PrimitiveTypes.Float64), Nullable: true},
		{Name: "extra", Type: variant, Nullable: true},
	}, nil)
	f := newFixture(t, lake.TableConfig{})
	f.table, err = f.lake.EnsureTable(f.ctx, "silver.nested", schema, lake.TableConfig{FormatVersion: 3})
	require.NoError(t, err)
	replace := func(score string, extra int) {
		const rows = `[{"id": 1, "zone": "a", "scores": [1], "extra": {"k": [1]}},
			{"id": 2, "zone": "a", "scores": [%s]}, {"id": 3, "zone": "a", "extra": {"k": %d}}]`
		rec := medalliontest.BatchFromJSON(t, schema, fmt.Sprintf(rows, score, extra))
		_, err := f.table.Replace(f.ctx, lake.Filter{}, medalliontest.Reader(t, rec))
		require.NoError(t, err)
	}
	replace("0.0", 1)
	from := f.head()
	replace("-0.0", 2)
	assert.Equal(t, []change{
		{"UPDATE_BEFORE", 2, "a"}, {"UPDATE_AFTER", 2, "a"}, {"UPDATE_BEFORE", 3, "a"}, {"UPDATE_AFTER", 3, "a"},
	}, f.since(from, "id"))
}

func TestCompactionsAreSteppedOverWithoutReading(t *testing.T) {
	f := newFixture(t, lake.TableConfig{}, items(0, 100, "a")...)
	f.append(items(100, 200, "a")...)
	from := f.head()
	old, err := f.view().List(f.ctx)
	require.NoError(t, err)
	f.compact()
	f.rewriteManifests()
	assert.Zero(t, f.delta(from).Size())

	f.merge(merge.MergeOnRead, item{ID: 7, Zone: "b"})
	f.compact()
	f.append(item{ID: 300})
	for _, file := range old.Data {
		path, _ := store.LocalPath(file.FilePath())
		require.NoError(t, os.Remove(path))
	}
	assert.EqualValues(t, 3, f.delta(from).Size())
	want := []change{{"UPDATE_BEFORE", 7, "a"}, {"UPDATE_AFTER", 7, "b"}, {"INSERT", 300, ""}}
	assert.Equal(t, want, f.since(from, "id"))
}

func TestTheEndsAreComparedWhenTheSnapshotsBetweenHaveExpired(t *testing.T) {
	f := newFixture(t, lake.TableConfig{}, items(0, 10, "a")...)
	from := f.head()
	tag := table.NewSetSnapshotRefUpdate("kept", from.SnapshotID, table.TagRef, -1, -1, -1)
	_, _, err := f.lake.Catalog().CommitTable(f.ctx, (*commit.Table)(f.table).Ident(), nil, []table.Update{tag})
	require.NoError(t, err)
	f.delete(merge.MergeOnRead, 1)
	f.compact()
	f.append(item{ID: 20})
	f.expire(1)
	require.Len(t, f.view().Meta.Snapshots(), 2)
	assert.Equal(t, []change{{"DELETE", 1, "a"}, {"INSERT", 20, ""}}, f.since(from, "id"))
}

// A gauge is an allocator that notes the most that it has had out at once.
type gauge struct {
	memory.Allocator
	now, peak atomic.Int64
}

func (g *gauge) note(bytes int) {
	if now := g.now.Add(int64(bytes)); now > g.peak.Load() {
		g.peak.Store(now)
	}
}

func (g *gauge) Allocate(size int) []byte {
	g.note(size)
	return g.Allocator.Allocate(size)
}

func (g *gauge) Reallocate(size int, b []byte) []byte {
	g.note(size - len(b))
	return g.Allocator.Reallocate(size, b)
}

func (g *gauge) Free(b []byte) {
	g.note(-len(b))
	g.Allocator.Free(b)
}

func TestALargeUpdateIsPairedWithinASmallBudget(t *testing.T) {
	const rows, perFile, width = 60_000, 1000, 200
	zones := []string{fmt.Sprintf("%0*d", width, 1), fmt.Sprintf("%0*d", width, 2)}
	f := newFixture(t, lake.TableConfig{PartitionBy: []string{fmt.Sprintf("bucket(%d, id)", rows/perFile)}})
	f.append(items(0, rows, zones[0])...)
	from := f.head()
	f.merge(merge.CopyOnWrite, items(10, rows, zones[1])...)

	layout, err := changes.NewLayout(f.view().Schema, nil, []string{"id"}, false)
	require.NoError(t, err)
	used := &gauge{Allocator: batch.Allocator(f.ctx)}
	ctx := compute.WithAllocator(f.ctx, used)
	feed, err := f.delta(from).WithBudget(4<<20).Feed(ctx, layout, layout.Columns, t.TempDir())
	require.NoError(t, err)
	defer feed.Close()
	require.EqualValues(t, 2*(rows-10), feed.Len())
	for _, skip := range []int64{0, 50_000} {
		assert.EqualValues(t, rows, checkPairs(ctx, t, feed, skip, zones))
	}
	assert.Less(t, used.peak.Load(), int64(2*rows*width*2/3), "both images of all rows were in memory")
}

func TestImagesOfVeryDifferentSizesArePaired(t *testing.T) {
	const rows = 200
	zones := []string{"small", strings.Repeat("large", 20_000)}
	f := newFixture(t, lake.TableConfig{})
	f.append(items(10, rows, zones[0])...)
	from := f.head()
	f.merge(merge.CopyOnWrite, items(10, rows, zones[1])...)

	layout, err := changes.NewLayout(f.view().Schema, nil, []string{"id"}, false)
	require.NoError(t, err)
	feed, err := f.delta(from).WithBudget(1<<20).Feed(f.ctx, layout, layout.Columns, t.TempDir())
	require.NoError(t, err)
	defer feed.Close()
	for _, skip := range []int64{0, 302} {
		assert.EqualValues(t, rows, checkPairs(f.ctx, t, feed, skip, zones))
	}
}

// checkPairs checks that a feed updates the ids from 10 on in turn, and returns the next.
func checkPairs(ctx context.Context, t *testing.T, feed *changes.Feed, skip int64, zones []string) int64 {
	next := 10 + skip/2
	for rec, err := range feed.Rows(ctx, changes.Label{}, skip) {
		require.NoError(t, err)
		ids, images := rec.Column(0).(*array.Int64), rec.Column(1).(*array.String)
		for row := range ids.Len() {
			if ids.Value(row) != next || images.Value(row) != zones[row%2] {
				require.Failf(t, "an image is out of place", "id %d in the place of %d", ids.Value(row), next)
			}
			next += int64(row % 2)
		}
	}
	return next
}
