package maintenance_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/filter"
	"github.com/medallion/medallion/internal/table/keyindex"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/maintenance"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/merge"
)

type expireConfig = maintenance.ExpireConfig

// daily makes a commit on each of so many days, and returns the snapshots.
func (f *fixture) daily(days int64) (ids []int64) {
	for n := range days {
		f.clock.Advance(day)
		f.merge(merge.CopyOnWrite, item{1, "a", n})
		ids = append(ids, f.head())
	}
	return ids
}

func TestSnapshotsExpireByAgeAndCountAndTakeTheirFiles(t *testing.T) {
	f := newFixture(t, lake.TableConfig{})
	ids := f.daily(8)

	planned := f.expire(expireConfig{DryRun: true})
	require.Equal(t, ids, f.snapshots())
	require.Len(t, f.stored("data"), 8)
	assert.Equal(t, planned, f.expire(expireConfig{}))
	assert.Equal(t, "2 snapshots older than 5d and beyond the last 1", planned.Reason)
	assert.Equal(t, 2, planned.DataFilesDeleted)

	f.expire(expireConfig{OlderThan: 2 * day, RetainLast: 4})
	assert.Equal(t, ids[4:], f.snapshots())
	f.set(table.MaxSnapshotAgeMsKey, "172800000")
	f.expire(expireConfig{})
	assert.Equal(t, ids[5:], f.snapshots())
	assert.Equal(t, []item{{1, "a", 5}}, f.rowsAt(ids[5]))
	assert.Zero(t, f.expire(expireConfig{}).SnapshotsExpired)

	f.clock.Advance(100 * day)
	f.expire(expireConfig{})
	assert.Equal(t, ids[7:], f.snapshots())
	assert.Len(t, f.stored("data"), 1)
	f.assertNoOrphans()
}

func TestAnUnreadableRetentionPropertyExpiresNothing(t *testing.T) {
	f := newFixture(t, lake.TableConfig{Properties: map[string]string{table.MaxSnapshotAgeMsKey: "365d"}})
	ids := f.daily(7)
	_, err := maintenance.Expire(f.ctx, f.table, expireConfig{})
	assert.ErrorContains(t, err, table.MaxSnapshotAgeMsKey)
	assert.Equal(t, ids, f.snapshots())
}

func TestExpiryRespectsTagsAndBranches(t *testing.T) {
	f := newFixture(t, lake.TableConfig{})
	ids := f.daily(8)
	f.ref("audit", ids[1], table.TagRef)
	f.update(table.NewSetSnapshotRefUpdate("trial", ids[4], table.BranchRef, 0, 0, 2))
	f.update(table.NewSetSnapshotRefUpdate("brief", ids[0], table.TagRef, day.Milliseconds(), 0, 0))

	assert.Equal(t, []string{"brief"}, f.expire(allButOne).RefsExpired)
	require.Equal(t, []int64{ids[1], ids[3], ids[4], ids[7]}, f.snapshots())
	for _, n := range []int64{1, 3, 4, 7} {
		assert.Equal(t, []item{{1, "a", n}}, f.rowsAt(ids[n]))
	}
	f.assertNoOrphans()
}

func TestATagOrAReaderThatAppearsDuringExpirySurvives(t *testing.T) {
	f := newFixture(t, lake.TableConfig{})
	ids := f.daily(3)
	f.cat.before = func() { f.ref("audit", ids[0], table.TagRef) }
	assert.Equal(t, 1, f.expire(allButOne).SnapshotsExpired)
	assert.Equal(t, []item{{1, "a", 0}}, f.rowsAt(f.view().Meta.SnapshotByName("audit").SnapshotID))

	f.append(item{2, "a", 0})
	f.cat.before = func() { require.NoError(t, f.handle().Hold(f.ctx, "gold", 3, 0)) }
	assert.Zero(t, f.expire(allButOne).SnapshotsExpired)
}

func TestExpiryKeepsWhatAReaderHasYetToReadUntilItStalls(t *testing.T) {
	f := newFixture(t, lake.TableConfig{})
	ids := f.daily(5)
	require.NoError(t, f.handle().Hold(f.ctx, "gold", 3, 0))
	f.clock.Advance(6 * day)
	assert.Equal(t, []string{"gold"}, f.expire(expireConfig{OlderThan: time.Hour}).HeldBy)
	assert.Equal(t, ids[2:], f.snapshots())

	f.clock.Advance(2 * day)
	assert.Zero(t, f.expire(expireConfig{ReaderTimeout: 30 * day}).SnapshotsExpired)
	assert.Equal(t, []string{"gold"}, f.expire(expireConfig{}).StalledReaders)
	assert.Equal(t, ids[4:], f.snapshots())
}

func TestACheckpointOutlivesCompactionAndExpiryButItsOldStateFilesDoNot(t *testing.T) {
	f := newFixture(t, lake.TableConfig{})
	for batch := int64(26); batch <= 30; batch++ {
		f.load(batch)
	}
	require.Len(t, f.stored("data", "_medallion", "state"), 5)
	report := must(maintenance.Run(f.ctx, f.table, maintenance.Policy{Expire: allButOne}))(t)
	assert.Equal(t, []int64{5, 5}, []int64{report.Stats().FilesCompacted, report.Stats().SnapshotsExpired})
	assert.Len(t, f.stored("data", "_medallion", "state"), 1)

	f.load(31)
	f.assertRows(items("a", 0, 32))
}

func TestStateFilesStayWhileACheckpointCannotBeRead(t *testing.T) {
	f := newFixture(t, lake.TableConfig{})
	f.load(0)
	f.load(1)
	f.set("medallion.checkpoint.newer", `{"format":99}`)
	f.expire(allButOne)
	f.clock.Advance(10 * day)
	must(maintenance.RemoveOrphans(f.ctx, f.table, maintenance.OrphansConfig{Delete: true}))(t)
	assert.Len(t, f.stored("data", "_medallion", "state"), 2)
}

func TestExpiryAfterAnotherEnginesRollbackKeepsThePositionOfTheRows(t *testing.T) {
	f := newFixture(t, lake.TableConfig{})
	first := f.load(0)
	f.load(1)
	f.ref(table.MainBranch, first, table.BranchRef) // The properties are now ahead.
	f.foreignAppend(item{100, "a", 0})
	assert.Contains(t, f.expire(allButOne).Reason, "checkpoints depend on them")

	f.load(2)
	f.assertRows(items("a", 0, 3), items("a", 100, 101))
	f.foreignAppend(item{101, "a", 0})
	assert.Equal(t, 1, f.expire(allButOne).SnapshotsRetained, "the properties are right again")
	f.load(3)
	f.assertRows(items("a", 0, 4), items("a", 100, 102))
}

func TestKeyIndexesGoWithTheirFiles(t *testing.T) {
	f := newFixture(t, lake.TableConfig{Properties: map[string]string{keyindex.MinRowsProperty: "1"}})
	f.daily(3)
	require.Len(t, f.stored("data", "_medallion", "index"), 3)
	f.expire(allButOne)
	index := keyindex.Location(f.view().Meta, f.live().Data[0].FilePath())
	assert.Equal(t, []string{local(index)}, f.stored("data", "_medallion", "index"))
}

func TestFurtherIndexesStayAndGoWithTheirFiles(t *testing.T) {
	f := newFixture(t, lake.TableConfig{Properties: map[string]string{keyindex.MinRowsProperty: "1"}})
	f.append(items("a", 0, 40)...)
	view := f.view()
	view.LeaveIndexes()
	for _, where := range []filter.Expr{filter.And(filter.In("id", 7), filter.In("zone", "a")), filter.In("id", 7)} {
		must(view.Matches(f.ctx, f.live().Data[0], must(where.Bind(view.Schema))(t)))(t)
	}
	indexes := f.stored("data", "_medallion", "index")
	require.Len(t, indexes, 2)
	f.assertNoOrphans()

	must(lake.ReplaceStructs(f.ctx, f.table, lake.Filter{}, items("a", 0, 1)))(t)
	f.assertNoOrphans()
	f.expire(allButOne)
	assert.Empty(t, f.stored("data", "_medallion", "index"))

	f.stray(time.Now(), "data", "_medallion", "index", filepath.Base(indexes[0]))
	assert.Len(t, must(f.sweep())(t).Files, 1, "an index that outlived its file")
}

func TestAPuffinFileStaysWhileOneOfItsVectorsIsLive(t *testing.T) {
	f := newFixture(t, lake.TableConfig{FormatVersion: 3})
	f.append(items("a", 0, 10)...)
	f.append(items("a", 10, 20)...)
	f.remove(item{0, "a", 0}, item{10, "a", 0})
	f.remove(item{1, "a", 0})
	f.expire(allButOne)
	f.assertRows(items("a", 2, 10), items("a", 11, 20))
}

func TestAFileThatWasRemovedAndAddedAgainIsNotDeleted(t *testing.T) {
	f := newFixture(t, lake.TableConfig{})
	f.append(item{1, "a", 0})
	file := f.live().Data[0].DataFile
	must(lake.ReplaceStructs(f.ctx, f.table, lake.Filter{}, []item{{2, "a", 0}}))(t)
	f.append(item{3, "a", 0})
	addFile := func(tx *commit.Tx) error { return tx.Append([]iceberg.DataFile{file}) }
	require.NoError(t, f.handle().Transact(f.ctx, addFile))
	assert.Equal(t, 1, f.expire(expireConfig{OlderThan: maintenance.AnyAge, RetainLast: 3}).SnapshotsExpired)
	f.assertRows(items("a", 1, 4))
}

func TestExpiryReadsNoManifestListInTheMiddleOfLinearHistory(t *testing.T) {
	f := newFixture(t, lake.TableConfig{})
	ids := f.daily(6)
	for _, id := range ids[2:5] {
		require.NoError(t, os.Truncate(local(f.view().Meta.SnapshotByID(id).ManifestList), 0))
	}
	assert.Equal(t, 1, f.expire(expireConfig{OlderThan: maintenance.AnyAge, RetainLast: 5}).DataFilesDeleted)
}

func TestExpiryDeletesNoFileThatIsNotTheTablesOwn(t *testing.T) {
	t.Run("gc.enabled is false", func(t *testing.T) {
		f := newFixture(t, lake.TableConfig{Properties: map[string]string{"gc.enabled": "false"}})
		f.daily(3)
		files := f.stored()
		result := f.expire(allButOne)
		assert.Equal(t, 2, result.SnapshotsExpired)
		assert.Contains(t, result.Reason, "gc.enabled")
		assert.Subset(t, f.stored(), files)
	})
	t.Run("imported from elsewhere", func(t *testing.T) {
		f := newFixture(t, lake.TableConfig{})
		elsewhere := t.TempDir()
		f.set(table.WriteDataPathKey, elsewhere)
		f.daily(1)
		f.update(table.NewRemovePropertiesUpdate([]string{table.WriteDataPathKey}))
		f.daily(2)
		assert.Zero(t, f.expire(allButOne).DataFilesDeleted)
		assert.Len(t, must(filepath.Glob(filepath.Join(elsewhere, "*")))(t), 1)
	})
}

func TestAnExpiryWhoseAnswerIsLostStillDeletesItsFiles(t *testing.T) {
	f := newFixture(t, lake.TableConfig{})
	f.daily(3)
	f.cat.after = func() error { return context.DeadlineExceeded }
	assert.Equal(t, 2, f.expire(allButOne).SnapshotsExpired)
	assert.Len(t, f.stored("data"), 1)
}

func TestManifestsAreRewrittenWhenThatSavesEnough(t *testing.T) {
	f := newFixture(t, lake.TableConfig{Properties: map[string]string{table.ManifestMergeEnabledKey: "false"}})
	f.appendEach(items("a", 0, 4)...)
	assert.Equal(t, 4, must(maintenance.Run(f.ctx, f.table, maintenance.Policy{}))(t).Manifests.After)
	dryRun := maintenance.Policy{SpareManifests: 2, DryRun: true}
	assert.Equal(t, 1, must(maintenance.Run(f.ctx, f.table, dryRun))(t).Manifests.After)

	want := maintenance.ManifestsResult{Reason: "4 manifests where 1 would do", Before: 4, After: 1}
	assert.Equal(t, want, must(maintenance.RewriteManifests(f.ctx, f.table, maintenance.ManifestsConfig{}))(t))
	assert.Len(t, must(f.view().Manifests(f.view().Snapshot))(t), 1)
	medalliontest.AssertTable(t, f.table, items("a", 0, 4)...)

	head := f.head()
	must(maintenance.RewriteManifests(f.ctx, f.table, maintenance.ManifestsConfig{}))(t)
	assert.Equal(t, head, f.head())
}
