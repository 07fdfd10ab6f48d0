package latedata_test

import (
	"context"
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/checkpoint"
	"github.com/medallion/medallion/internal/testing/otherengine"
	"github.com/medallion/medallion/internal/testing/proptest"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/latedata"
	"github.com/medallion/medallion/maintenance"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/merge"
)

func (s *shop) compact() int64 {
	s.t.Helper()
	before := len(s.snapshots(s.silver))
	_, err := maintenance.Compact(s.ctx, s.silver, maintenance.CompactConfig{Full: true})
	require.NoError(s.t, err)
	return int64(len(s.snapshots(s.silver)) - before)
}

// expire removes all the source's snapshots that it can. Unless readers are
// respected, that is what another engine would do.
func (s *shop) expire(respectReaders bool) {
	s.t.Helper()
	s.clock.Advance(time.Hour)
	cfg := maintenance.ExpireConfig{OlderThan: time.Minute}
	if !respectReaders {
		cfg.ReaderTimeout = time.Minute
	}
	_, err := maintenance.Expire(s.ctx, s.silver, cfg)
	require.NoError(s.t, err)
}

func (s *shop) rollBack(t *lake.Table, snapshots int) {
	s.t.Helper()
	_, err := maintenance.Rollback(s.ctx, t, maintenance.RollbackConfig{SnapshotID: s.snapshots(t)[snapshots].ID})
	require.NoError(s.t, err)
}

// otherEngine commits to the source with iceberg-go.
func (s *shop) otherEngine(change func(tx *table.Transaction) error) {
	s.t.Helper()
	loaded, err := s.lake.Catalog().LoadTable(s.t.Context(), []string{"silver", "sales"})
	require.NoError(s.t, err)
	tx := loaded.NewTransaction()
	require.NoError(s.t, change(tx))
	_, err = tx.Commit(s.t.Context())
	require.NoError(s.t, err)
}

// twoFilesADay is a shop whose 3 and 4 June are processed and can be compacted.
func twoFilesADay(t *testing.T) *shop {
	s := newShop(t, byDay, saleOn(3, 1, 10), saleOn(4, 2, 20))
	s.add(saleOn(3, 3, 1), saleOn(4, 4, 2))
	s.recomputes(3, 4)
	return s
}

func TestCompactionAndExpiryHideNoChangeAndMakeNone(t *testing.T) {
	t.Parallel()
	s := twoFilesADay(t)
	s.add(saleOn(3, 5, 100))
	require.Positive(t, s.compact())
	s.expire(true)
	s.recomputes(3)

	s.expire(true)
	assert.Len(t, s.snapshots(s.silver), 1, "what has been processed can expire")
}

func TestCompactionAloneMakesNoSnapshot(t *testing.T) {
	t.Parallel()
	s := twoFilesADay(t)
	require.Positive(t, s.compact())
	before := s.snapshots(s.gold, s.tracking())
	s.recomputes()
	assert.Equal(t, before, s.snapshots(s.gold, s.tracking()))
	s.expire(true)
	s.add(saleOn(4, 5, 1))
	s.recomputes(4)
}

func TestLostHistoryCostsOnlyTheCompactedPartitions(t *testing.T) {
	t.Parallel()
	s := twoFilesADay(t)
	s.add(saleOn(5, 5, 1), saleOn(6, 6, 1), saleOn(7, 7, 1))
	s.recomputes(5, 6, 7)
	s.merge(merge.CopyOnWrite, saleOn(8, 5, 1))
	s.merge(merge.CopyOnWrite, saleOn(6, 6, 2))
	require.Positive(t, s.compact())
	s.expire(false)
	require.Len(t, s.snapshots(s.silver), 1)
	s.recomputes(3, 4, 5, 6, 8)
}

func TestRollbackOfEitherTableIsFollowed(t *testing.T) {
	t.Parallel()
	s := twoFilesADay(t)
	s.add(saleOn(4, 5, 1), saleOn(5, 6, 1))
	s.recomputes(4, 5)
	s.rollBack(s.gold, 1)
	s.recomputes(4, 5)
	s.rollBack(s.silver, 1)
	s.recomputes(4, 5)
	s.recomputes()
}

func TestSourceThatWasCreatedAgainIsFollowed(t *testing.T) {
	t.Parallel()
	s := twoFilesADay(t)
	require.NoError(t, s.lake.Catalog().DropTable(s.ctx, []string{"silver", "sales"}))
	type reordered struct {
		At     time.Time `arrow:"at"`
		ID     int64     `arrow:"id"`
		Amount int64     `arrow:"amount"`
	}
	s.silver = medalliontest.Table(t, s.lake, "silver.sales", byDay, reordered{june(5), 1, 1})
	s.recomputes(3, 4, 5)
}

func TestOtherEnginesCommitsAreFound(t *testing.T) {
	t.Parallel()
	s := twoFilesADay(t)
	s.add(saleOn(5, 5, 1), saleOn(5, 6, 2), saleOn(6, 7, 1), saleOn(6, 8, 2))
	s.recomputes(5, 6)
	s.otherEngine(func(tx *table.Transaction) error {
		return tx.Append(t.Context(), medalliontest.Reader(t, medalliontest.Batch(t, saleOn(4, 9, 1))), nil)
	})
	s.recomputes(4)
	for i, mode := range []string{"copy-on-write", "merge-on-read"} {
		day := 5 + i
		s.otherEngine(func(tx *table.Transaction) error {
			return tx.SetProperties(iceberg.Properties{"write.delete.mode": mode})
		})
		s.otherEngine(func(tx *table.Transaction) error {
			return tx.Delete(t.Context(), iceberg.EqualTo(iceberg.Reference("id"), int64(2*day-5)), nil)
		})
		s.compact()
		s.recomputes(day)
	}
}

func TestGlobalEqualityDeleteIsFoundEvenAfterCompaction(t *testing.T) {
	t.Parallel()
	s := twoFilesADay(t)
	s.otherEngine(func(tx *table.Transaction) error { return tx.UpdateSpec(true).RemoveField("at_day").Commit() })
	type key struct {
		ID int64 `arrow:"id"`
	}
	s.otherEngine(func(tx *table.Transaction) error {
		ids := medalliontest.Batch(t, key{2})
		deleted := func(yield func(arrow.RecordBatch, error) bool) { yield(ids, nil) }
		files, err := tx.WriteEqualityDeletes(t.Context(), []int{1}, deleted)
		require.NoError(t, err)
		return tx.NewRowDelta(nil).AddDeletes(files...).Commit(t.Context())
	})
	require.Positive(t, s.compact())
	s.recomputes(3, 4)
	medalliontest.AssertTable(t, s.gold, total{june(3), 11}, total{june(4), 2})
}

func TestPartitionsOutliveAChangeOfTheSourcesPartitioning(t *testing.T) {
	t.Parallel()
	s := twoFilesADay(t)
	s.otherEngine(func(tx *table.Transaction) error {
		return tx.UpdateSpec(true).RemoveField("at_day").AddField("at", iceberg.MonthTransform{}, "at_month").Commit()
	})
	s.add(saleOn(4, 5, 1), saleOn(9, 6, 1))
	s.recomputes(4, 9)
	require.Positive(t, s.compact())
	s.recomputes()
	s.add(saleOn(3, 7, 1))
	s.recomputes(3)
}

func TestByGathersOrSplitsTheSourcesPartitions(t *testing.T) {
	t.Parallel()
	for name, spec := range map[string][]string{
		"hours":         {"hour(at)"},
		"buckets":       {"bucket(4, id)", "day(at)"},
		"instants":      {"at"},
		"unpartitioned": nil,
	} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t, lake.TableConfig{PartitionBy: spec}, saleOn(3, 1, 10), saleOn(3, 2, 20), saleOn(4, 3, 30))
			s.run(latedata.DynamicConfig{By: []string{"day(at)"}})
			s.add(saleOn(3, 4, 1))
			s.recomputes(3)
		})
	}
}

func TestUnpartitionedSourceIsOnePartition(t *testing.T) {
	t.Parallel()
	s := newShop(t, lake.TableConfig{}, saleOn(3, 1, 10), saleOn(4, 2, 20))
	process := func(ctx context.Context, work *latedata.Work) (medallion.Stats, error) {
		sales, err := lake.ReadStructs[sale](ctx, s.silver, work.Query)
		require.NoError(t, err)
		return medallion.Stats{}, latedata.ReplaceStructs(ctx, work, work.Filter(), totals(sales))
	}
	result := s.run(latedata.DynamicConfig{Process: process})
	assert.Len(t, result.Recomputed, 1)
	s.recomputes()
}

func TestEveryKindOfPartitionValueSurvivesTheLedger(t *testing.T) {
	t.Parallel()
	type mixed struct {
		Zone  *string        `arrow:"zone"`
		Raw   []byte         `arrow:"raw"`
		Flag  bool           `arrow:"flag"`
		Price decimal128.Num `arrow:"price,decimal(9,2)"`
		Key   uuid.UUID      `arrow:"key"`
		Day   *time.Time     `arrow:"day,date32"`
		At    time.Time      `arrow:"at"`
		N     int64          `arrow:"n"`
	}
	rows := []mixed{
		{At: june(1)}, {Zone: ptr(""), Raw: []byte{}, At: june(1)}, {Zone: ptr("null"), At: june(1)},
		{ptr("a/b=\x1b"), []byte{0, 255}, true, decimal128.FromI64(-1250), uuid.Max,
			ptr(june(3)), time.Unix(-1, 0).UTC(), -7},
	}
	s := newShop(t, byDay)
	terms := []string{"zone", "raw", "flag", "price", "key", "day", "year(at)", "truncate(10, n)"}
	s.silver = medalliontest.Table(t, s.lake, "silver.mixed", lake.TableConfig{PartitionBy: terms}, rows...)
	copied := medalliontest.Table[mixed](t, s.lake, "gold.mixed", lake.TableConfig{})
	process := func(ctx context.Context, work *latedata.Work) (medallion.Stats, error) {
		read, err := lake.ReadStructs[mixed](ctx, s.silver, work.Query)
		require.NoError(t, err)
		where := work.Filter("zone", "raw", "flag", "price", "key", "day", "at", "n")
		return medallion.Stats{}, latedata.ReplaceStructs(ctx, work, where, read)
	}
	cfg := latedata.DynamicConfig{Target: copied, GroupSize: 2, Process: process}
	recomputed := s.run(cfg).Recomputed
	require.Len(t, recomputed, 4)
	values := []any{
		"a/b=\x1b",
		[]byte{0, 255},
		true,
		rows[3].Price,
		uuid.Max,
		june(3),
		time.Date(1969, 1, 1, 0, 0, 0, 0, time.UTC),
		int64(-10),
	}
	assert.Equal(t, values, recomputed[3].Values)
	medalliontest.AssertTable(t, copied, rows...)
	assert.Empty(t, s.run(cfg).Recomputed)

	_, err := s.silver.Replace(s.ctx, lake.Filter{}, medalliontest.Reader(t, medalliontest.Batch(t, rows[0])))
	require.NoError(t, err)
	assert.Equal(t, recomputed, s.run(cfg).Recomputed)
	medalliontest.AssertTable(t, copied, rows[0])
}

// storeCheckpoint commits a participant's value, whatever that is.
func storeCheckpoint(t *testing.T, target *lake.Table, name, participant string, value []byte) {
	stored := checkpoint.NewValue[json.RawMessage](participant)
	cp, err := checkpoint.New(checkpoint.Config{Name: name, Participants: []medallion.Participant{stored}})
	require.NoError(t, err)
	require.NoError(t, cp.Run(t.Context(), target, func(*lake.Table) error { stored.Current = value; return nil }))
}

func TestIdleSnapshotsOfTheSourceAreNotHeldForEver(t *testing.T) {
	t.Parallel()
	s := twoFilesADay(t)
	for i := range 64 {
		storeCheckpoint(t, s.silver, "position", "offset", []byte{'1' + byte(i%2)})
	}
	s.recomputes()
	s.expire(true)
	assert.Len(t, s.snapshots(s.silver), 1)
}

func TestStoredLedgerStillOpens(t *testing.T) {
	t.Parallel()
	value, err := os.ReadFile("testdata/ledger-v1.json")
	require.NoError(t, err)
	s := newShop(t, lake.TableConfig{}, saleOn(9, 1, 1))
	storeCheckpoint(t, s.gold, "silver.sales", "latedata.partitions", value)
	s.recomputes(3, 4, 9)
	assert.EqualValues(t, 2, s.tracked()[3].TimesProcessed)

	storeCheckpoint(t, s.gold, "silver.sales", "latedata.partitions", []byte(`{"format":2}`))
	_, err = s.try(latedata.DynamicConfig{})
	assert.ErrorContains(t, err, "format 2")

	newer := lake.TableConfig{Properties: map[string]string{"medallion.tracking.format": "2"}}
	_, err = lake.EnsureTableOf[latedata.TrackingRow](s.ctx, s.lake, "gold.newer", newer)
	require.NoError(t, err)
	_, err = s.try(latedata.DynamicConfig{Tracking: "gold.newer"})
	assert.ErrorContains(t, err, `tracking format "2"`)
}

func TestGoldFollowsAnyHistoryOfTheSource(t *testing.T) {
	proptest.Check(t, 8, func(r *rapid.T) {
		format := rapid.IntRange(2, 3).Draw(r, "format")
		s := newShop(t, lake.TableConfig{PartitionBy: byDay.PartitionBy, FormatVersion: format})
		someSale := rapid.Custom(func(r *rapid.T) sale {
			return saleOn(
				rapid.IntRange(1, 3).Draw(r, "day"),
				rapid.Int64Range(1, 6).Draw(r, "id"),
				rapid.Int64Range(1, 99).Draw(r, "amount"),
			)
		})
		change := func(*latedata.Work) {
			switch rapid.SampledFrom([]string{"merge", "compact", "merge", "rollback", "merge", "expire"}).Draw(r, "change") {
			case "merge":
				mode := rapid.SampledFrom([]merge.Mode{merge.CopyOnWrite, merge.MergeOnRead}).Draw(r, "mode")
				s.merge(mode, rapid.SliceOfNDistinct(someSale, 1, 4, func(s sale) int64 { return s.ID }).Draw(r, "sales")...)
			case "compact":
				s.compact()
			case "expire":
				s.expire(rapid.Bool().Draw(r, "respect readers"))
			case "rollback":
				if len(s.snapshots(s.silver)) > 1 {
					s.rollBack(s.silver, 1)
				}
			}
		}
		for range 3 {
			change(nil)
			change(nil)
			s.run(latedata.DynamicConfig{GroupSize: 2, Process: s.process(change)})
			s.run(latedata.DynamicConfig{})
			s.goldIsRight()
		}
	})
}

func TestCompactionIsExcusedAfterPyIcebergExpiresWhatWasProcessed(t *testing.T) {
	t.Parallel()
	s := twoFilesADay(t)
	processed := len(s.snapshots(s.silver))
	s.add(saleOn(3, 5, 100))
	require.Positive(t, s.compact())
	otherengine.ExpireAsPyIceberg(t, s.silver, processed)
	s.recomputes(3)
}
