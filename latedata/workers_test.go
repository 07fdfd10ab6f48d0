package latedata_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/latedata"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/merge"
)

// killed is the panic that stands for a kill: unlike an error, it lets the
// integrator clean up nothing.
const killed = "killed"

func (s *shop) dies(f func()) {
	s.t.Helper()
	require.PanicsWithValue(s.t, killed, f)
}

func (s *shop) diesAfterClaiming(cfg latedata.DynamicConfig) {
	s.t.Helper()
	cfg.Process = s.process(func(*latedata.Work) { panic(killed) })
	s.dies(func() { s.run(cfg) })
}

func TestSlowWorkerCannotOverwriteNewerWork(t *testing.T) {
	t.Parallel()
	for name, change := range map[string]sale{"new total": saleOn(3, 1, 99), "nothing left to write": saleOn(9, 1, 10)} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t, byDay, saleOn(3, 1, 10))
			slow := s.run(latedata.DynamicConfig{Lease: time.Minute, Process: s.process(once(func() {
				s.clock.Advance(2 * time.Minute)
				s.merge(merge.CopyOnWrite, change)
				require.Len(t, s.run(latedata.DynamicConfig{Lease: time.Minute}).Recomputed, 1)
			}))})
			assert.Equal(t, latedata.DynamicResult{}, slow, "work that did not land is not counted")
			s.goldIsRight()
			s.recomputes()
		})
	}
}

func TestOlderWorkThatLandsFirstIsRedoneInTheSameRun(t *testing.T) {
	t.Parallel()
	s := newShop(t, byDay, saleOn(3, 1, 10))
	read := make(chan struct{})
	resume := make(chan struct{})
	done := make(chan error)
	go func() {
		_, err := s.try(latedata.DynamicConfig{Process: s.process(once(func() { close(read); <-resume }))})
		done <- err
	}()
	<-read
	s.add(saleOn(3, 2, 5))
	result := s.run(latedata.DynamicConfig{Process: s.process(once(func() { close(resume); require.NoError(t, <-done) }))})
	assert.Equal(t, int64(2), result.Stats.Read)
	medalliontest.AssertTable(t, s.gold, total{june(3), 15})
}

func TestDeadWorkersClaimDoesNotHoldUpTheNextRun(t *testing.T) {
	t.Parallel()
	s := newShop(t, byDay, saleOn(3, 1, 10))
	s.diesAfterClaiming(latedata.DynamicConfig{})
	assert.Equal(t, latedata.InProgress, s.statuses()[3])
	s.recomputes(3)
	assert.Equal(t, latedata.Processed, s.statuses()[3])
}

func TestLeaseIsHonouredUntilItExpires(t *testing.T) {
	t.Parallel()
	s := newShop(t, byDay, saleOn(3, 1, 10), saleOn(4, 2, 20))
	cfg := latedata.DynamicConfig{Lease: 10 * time.Minute, GroupSize: 1}
	s.diesAfterClaiming(cfg)

	s.clock.Advance(9 * time.Minute)
	result := s.run(cfg)
	assert.Equal(t, []int{4}, days(result.Recomputed))
	assert.Equal(t, []int{3}, days(result.Leased))

	s.clock.Advance(time.Minute)
	assert.Equal(t, []int{3}, days(s.run(cfg).Recomputed))
	s.goldIsRight()
}

func TestStatefulWorkersWithLeasesTakeTurns(t *testing.T) {
	t.Parallel()
	s := newShop(t, byDay, saleOn(3, 1, 10), saleOn(4, 2, 20))
	cfg := latedata.DynamicConfig{Lease: time.Minute, GroupSize: 1, Stateful: true}
	s.diesAfterClaiming(cfg)
	result := s.run(cfg)
	assert.Empty(t, result.Recomputed)
	assert.Equal(t, []int{3, 4}, days(result.Leased))
}

func TestConcurrentWorkersCommitEachPartitionOnce(t *testing.T) {
	t.Parallel()
	for name, lease := range map[string]time.Duration{"with leases": time.Hour, "without": 0} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t, byDay)
			var sales []sale
			for day := 1; day <= 12; day++ {
				sales = append(sales, saleOn(day, int64(day), 1))
			}
			s.add(sales...)

			var calls, read, recomputed atomic.Int64
			var workers sync.WaitGroup
			for range 3 {
				workers.Go(func() {
					process := s.process(func(*latedata.Work) { calls.Add(1) })
					result, err := s.try(latedata.DynamicConfig{Lease: lease, GroupSize: 2, Process: process})
					assert.NoError(t, err)
					read.Add(result.Stats.Read)
					recomputed.Add(result.Stats.PartitionsRecomputed)
				})
			}
			workers.Wait()
			assert.EqualValues(t, 12, read.Load())
			assert.EqualValues(t, 12, recomputed.Load())
			if lease > 0 {
				assert.EqualValues(t, 6, calls.Load(), "no group is computed twice")
			}
			s.recomputes()
		})
	}
}

func TestConflictOnTheTargetRepeatsOnlyTheWrite(t *testing.T) {
	t.Parallel()
	s := newShop(t, byDay, saleOn(3, 1, 10))
	writes := 0
	process := func(ctx context.Context, work *latedata.Work) (medallion.Stats, error) {
		return medallion.Stats{Dropped: map[string]int64{"rule": 7}}, work.Commit(ctx, func(tx *lake.Table) error {
			writes++
			if writes == 1 {
				_, err := lake.AppendStructs(ctx, s.gold, []total{{june(3), 1}})
				require.NoError(t, err)
			}
			_, err := lake.ReplaceStructs(ctx, tx, work.Filter("day"), []total{{june(3), 10}})
			return err
		})
	}
	result := s.run(latedata.DynamicConfig{Process: process})
	assert.Equal(t, 2, writes)
	assert.Equal(t, medallion.Stats{Dropped: map[string]int64{"rule": 7}, PartitionsRecomputed: 1}, result.Stats)
}

type intercepted struct {
	catalog.Catalog
	around func(send func() error) error
}

func (c intercepted) CommitTable(
	ctx context.Context, ident table.Identifier, requirements []table.Requirement, updates []table.Update,
) (meta table.Metadata, location string, err error) {
	err = c.around(func() (err error) {
		meta, location, err = c.Catalog.CommitTable(ctx, ident, requirements, updates)
		return err
	})
	return meta, location, err
}

// interceptedGold returns a target whose commits, and those of its tracking table,
// go through around.
func (s *shop) interceptedGold(around func(send func() error) error) *lake.Table {
	gold, err := lake.New(intercepted{s.lake.Catalog(), around}, lake.Config{Clock: s.clock}).Table(s.ctx, "gold.totals")
	require.NoError(s.t, err)
	return gold
}

func TestOneMoreRunMendsAKillAtEveryCommit(t *testing.T) {
	t.Parallel()
	for name, after := range map[string]bool{"before it lands": false, "after it lands": true} {
		t.Run(name, func(t *testing.T) {
			for victim := 1; victim <= 5; victim++ {
				s := newShop(t, byDay, saleOn(3, 1, 10), saleOn(4, 2, 20))
				commits := 0
				gold := s.interceptedGold(func(send func() error) (err error) {
					commits++
					if commits != victim || after {
						err = send()
					}
					if commits == victim {
						panic(killed)
					}
					return err
				})
				s.dies(func() { s.run(latedata.DynamicConfig{Target: gold, GroupSize: 1}) })
				s.run(latedata.DynamicConfig{})
				s.goldIsRight()
				for _, row := range s.tracked() {
					assert.Equal(t, latedata.Processed, row.Status)
					assert.EqualValues(t, 1, row.TimesProcessed)
				}
			}
		})
	}
}

func TestCommitWhoseAnswerIsLostCountsOnce(t *testing.T) {
	t.Parallel()
	s := newShop(t, byDay, saleOn(3, 1, 10))
	gold := s.interceptedGold(func(send func() error) error { return errors.Join(send(), errors.New("time-out")) })
	want := medallion.Stats{Read: 1, Inserted: 1, PartitionsRecomputed: 1}
	assert.Equal(t, want, s.run(latedata.DynamicConfig{Target: gold}).Stats)
	s.recomputes()
}

func TestOneIntegratorRunFromManyGoroutinesRecomputesEachPartitionOnce(t *testing.T) {
	t.Parallel()
	s := twoFilesADay(t)
	s.add(saleOn(5, 5, 1), saleOn(6, 6, 1), saleOn(7, 7, 1))
	var calls atomic.Int64
	d, err := latedata.NewDynamic(latedata.DynamicConfig{
		Source:    s.silver,
		Target:    s.gold,
		GroupSize: 1,
		Process:   s.process(func(*latedata.Work) { calls.Add(1) }),
	})
	require.NoError(t, err)
	var runs sync.WaitGroup
	for range 4 {
		runs.Go(func() {
			_, err := d.Run(s.ctx)
			assert.NoError(t, err)
		})
	}
	runs.Wait()
	assert.EqualValues(t, 3, calls.Load())
	s.goldIsRight()
}
