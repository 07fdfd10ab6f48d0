package releases

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/latedata"
	"github.com/medallion/medallion/maintenance"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/merge"
)

// A big delivery is more than one batch, so a chunked read can stop within its file.
const small, big = 20, 1500

var (
	mergeStages  = []string{"to_table", "to_folder", "unplaced"}
	silverStages = append([]string{"sales"}, mergeStages...)
	dailyTasks   = slices.Concat([]string{"bronze", "mirror"}, silverStages, []string{"gold"})
)

// An upgrade is a shop that a release runs for five days, and today's library from then on.
type upgrade struct {
	shop
	day3       map[string]int64    // each stage's snapshot at the end of day 3
	oldLetters map[string][]string // the ids of each stage's letters, as the release stored them
	archived   int                 // the rows that the release archived before it died
}

func TestLakeOfAReleaseCarriesOn(t *testing.T) {
	eachRelease(t, func(t *testing.T, tree string) {
		u := &upgrade{shop: shop{dir: t.TempDir(), program: buildShop(t, tree)}}
		step := func(name string, test func(*testing.T)) {
			if !t.Run(name, test) {
				t.FailNow() // Each step builds on those before it.
			}
		}
		step("the release runs and maintains the lake", u.runTheRelease)
		step("the release dies with work half done", u.killTheRelease)

		u.program = buildShop(t, todaysTree(t))
		step("the key index is rebuilt once", u.keyIndexIsRebuiltOnce)
		step("files are not read again", u.filesAreNotReadAgain)
		step("unpublished letters arrive once", u.unpublishedLettersArrive)
		step("chunked reads go on where they stopped", u.chunkedReadsGoOn)
		step("Gold recomputes only what changed", u.goldFollows)
		step("a window makes no letter again", u.windowMakesNoLetterAgain)
		step("a rollback makes no letter again", u.rollbackMakesNoLetterAgain)
		step("waiting letters replay once", u.lettersReplayOnce)
		step("maintenance changes no row", u.maintenanceChangesNoRow)
	})
}

func (u *upgrade) runTheRelease(t *testing.T) {
	u.deliver(t, 1, big)
	u.run(t, "bronze", "sales")
	u.die(t, "replay_sales", "silver.sales") // The rows land, and their letters are not marked.
	u.run(t, dailyTasks...)

	u.deliver(t, 2, small)
	u.run(t, dailyTasks...)
	require.Positive(t, u.run(t, "compact")["compact"].FilesCompacted)

	u.deliver(t, 3, small)
	u.run(t, dailyTasks...)
	require.Positive(t, u.run(t, "expire")["expire"].SnapshotsExpired)
	u.day3 = map[string]int64{}
	for _, stage := range silverStages {
		u.day3[stage] = u.head(t, "silver."+stage)
	}

	u.deliver(t, 4, small)
	u.run(t, dailyTasks...)
}

func (u *upgrade) killTheRelease(t *testing.T) {
	u.deliver(t, 5, big)
	u.run(t, "bronze", "mirror")
	u.die(t, "archive", "bronze.archive")
	for _, stage := range silverStages {
		u.die(t, stage, "silver."+stage)
	}

	// The later steps prove something only if this is what the release left.
	u.archived = len(medalliontest.Rows[rawLine](t, u.table(t, "bronze.archive")))
	require.Positive(t, u.archived)
	require.Less(t, u.archived, big)
	published := u.feed.through(4)
	sales := medalliontest.Rows[order](t, u.table(t, "silver.sales"))
	require.Greater(t, len(sales), len(published.sales(1)))
	require.Less(t, len(sales), len(published.sales(1))+big)
	medalliontest.AssertTable(t, u.table(t, "silver.late"), published.orders(late)...)
	u.assertFilterCounts(t, published.filterCounts())

	u.oldLetters = map[string][]string{}
	for _, stage := range silverStages {
		u.assertLetters(t, stage, published.letters(stage, neverReplayed))
		u.oldLetters[stage] = u.letterIDs(t, stage)
	}
}

func (u *upgrade) letterIDs(t *testing.T, stage string) (ids []string) {
	for _, l := range u.storedLetters(t, stage) {
		ids = append(ids, l.ID)
	}
	return ids
}

func (u *upgrade) keyIndexIsRebuiltOnce(t *testing.T) {
	type storedOrder struct {
		order
		Customer string `arrow:"customer"`
	}
	target := u.table(t, "silver.unplaced")
	rows := medalliontest.Rows[storedOrder](t, target)
	cfg := merge.Config{Key: []string{"id"}, Version: []string{"version"}}
	filesRead := func() int64 {
		result, err := merge.Structs(medalliontest.Context(t), target, rows, cfg)
		require.NoError(t, err)
		assert.EqualValues(t, len(u.feed.latest(0)), result.Unchanged)
		return result.DataFilesRead
	}
	filesRead()
	assert.Zero(t, filesRead())
}

func (u *upgrade) filesAreNotReadAgain(t *testing.T) {
	for task, stats := range u.run(t, "bronze", "mirror") {
		assert.Zero(t, stats.Read, task)
	}
}

func (u *upgrade) unpublishedLettersArrive(t *testing.T) {
	for _, stage := range mergeStages {
		for range 2 {
			assert.Zero(t, u.run(t, stage)[stage].Read, stage)
			u.assertLetters(t, stage, u.feed.letters(stage, neverReplayed))
		}
		medalliontest.AssertTable(t, u.table(t, "silver."+stage), u.feed.latest(0)...)
	}
}

func (u *upgrade) chunkedReadsGoOn(t *testing.T) {
	report := u.run(t, "archive", "sales")
	assert.EqualValues(t, len(u.feed)-u.archived, report["archive"].Read)
	medalliontest.AssertTable(t, u.table(t, "bronze.archive"), u.feed.raw()...)

	// Only the release's window and watermark can tell these from the rest of the file.
	assert.EqualValues(t, 2, report["sales"].Duplicates)
	assert.EqualValues(t, 1, report["sales"].Late)
	u.assertSales(t)

	assert.Zero(t, u.run(t, "sales")["sales"].Read)
	u.assertSales(t)
}

func (u *upgrade) assertSales(t *testing.T) {
	t.Helper()
	medalliontest.AssertTable(t, u.table(t, "silver.sales"), u.feed.sales(1)...)
	medalliontest.AssertTable(t, u.table(t, "silver.late"), u.feed.orders(late)...)
	u.assertFilterCounts(t, u.feed.filterCounts())
	u.assertLetters(t, "sales", u.feed.letters("sales", neverReplayed))
}

func (u *upgrade) goldFollows(t *testing.T) {
	assert.EqualValues(t, 1, u.run(t, "gold")["gold"].PartitionsRecomputed)
	medalliontest.AssertTable(t, u.table(t, "gold.days"), gold(u.feed.sales(1))...)

	type tracked struct {
		Partition string          `arrow:"partition_name"`
		Status    latedata.Status `arrow:"status"`
		Times     int64           `arrow:"times_processed"`
	}
	var want []tracked
	for day := 1; day <= 5; day++ {
		want = append(want, tracked{"time_day=" + date(day).Format("2006-01-02"), latedata.Processed, 1})
	}
	medalliontest.AssertTable(t, u.table(t, "gold.days_partitions"), want...)
}

func (u *upgrade) windowMakesNoLetterAgain(t *testing.T) {
	fresh := u.deliver(t, 6, small)
	u.run(t, "bronze", "mirror", "archive", "sales", "unplaced")
	for stage, stats := range u.run(t, "-window", "to_table", "to_folder") {
		assert.EqualValues(t, len(u.feed), stats.Read, stage)
		assert.EqualValues(t, len(fresh.letters(stage, neverReplayed)), stats.DeadLetters, stage)
	}
	u.assertSales(t)
	u.assertNothingWasReplayed(t)
}

func (u *upgrade) assertNothingWasReplayed(t *testing.T) {
	t.Helper()
	for _, stage := range silverStages {
		u.assertLetters(t, stage, u.feed.letters(stage, neverReplayed))
		assert.Subset(t, u.letterIDs(t, stage), u.oldLetters[stage], stage)
	}
	u.assertSilver(t, 1, 0)
}

// assertSilver takes how many days' letters have been replayed.
func (u *upgrade) assertSilver(t *testing.T, inSales, inMerges int) {
	t.Helper()
	medalliontest.AssertTable(t, u.table(t, "silver.sales"), u.feed.sales(inSales)...)
	for _, stage := range mergeStages {
		medalliontest.AssertTable(t, u.table(t, "silver."+stage), u.feed.latest(inMerges)...)
	}
}

func (u *upgrade) rollbackMakesNoLetterAgain(t *testing.T) {
	for _, stage := range silverStages {
		cfg := maintenance.RollbackConfig{SnapshotID: u.day3[stage]}
		_, err := maintenance.Rollback(medalliontest.Context(t), u.table(t, "silver."+stage), cfg)
		require.NoError(t, err)
	}
	for stage, stats := range u.run(t, silverStages...) {
		assert.EqualValues(t, len(u.feed)-len(u.feed.through(3)), stats.Read, stage)
		assert.Zero(t, stats.DeadLetters, stage)
	}
	u.assertNothingWasReplayed(t)
}

func (u *upgrade) lettersReplayOnce(t *testing.T) {
	for round := range int32(2) {
		for _, stage := range silverStages {
			u.run(t, "replay_"+stage)
			replays := func(r record) int32 {
				if stage == "sales" && r.day == 1 { // The release replayed these too.
					return round + 2
				}
				return round + 1
			}
			u.assertLetters(t, stage, u.feed.letters(stage, replays))
			assert.Subset(t, u.letterIDs(t, stage), u.oldLetters[stage], stage)
		}
		u.assertSilver(t, 6, 6)
	}
}

func (u *upgrade) maintenanceChangesNoRow(t *testing.T) {
	report := u.run(t, "gold", "compact", "expire")
	assert.Positive(t, report["compact"].FilesCompacted)
	assert.Positive(t, report["expire"].SnapshotsExpired)

	u.deliver(t, 7, small)
	u.run(t, append(slices.Clone(dailyTasks), "archive")...)
	for _, name := range []string{"bronze.orders", "bronze.mirror", "bronze.archive"} {
		medalliontest.AssertTable(t, u.table(t, name), u.feed.raw()...)
	}
	u.assertSilver(t, 6, 6)
	medalliontest.AssertTable(t, u.table(t, "gold.days"), gold(u.feed.sales(6))...)
}
