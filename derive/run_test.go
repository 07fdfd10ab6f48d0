package derive_test

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/derive"
	"github.com/medallion/medallion/internal/run"
	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/fields"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/maintenance"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/merge"
	"github.com/medallion/medallion/pipeline"
)

var (
	tidyUp = maintenance.Policy{
		Compact: maintenance.CompactConfig{Full: true},
		Expire:  maintenance.ExpireConfig{OlderThan: maintenance.AnyAge},
	}
	// ignoringHolds expires as other engines do.
	ignoringHolds = maintenance.ExpireConfig{OlderThan: maintenance.AnyAge, ReaderTimeout: time.Nanosecond}
)

func TestAnIdleRunMakesNoSnapshotEvenAfterMaintenance(t *testing.T) {
	s := newStore(t)
	for id := range int64(3) {
		put(s, s.orders, orderOf(id, 1, "pen"))
		s.runAll()
	}
	for _, table := range []*lake.Table{s.orders, s.lines, s.totals, s.leaders} {
		ok(maintenance.Run(s.ctx, table, tidyUp))
	}
	before := [][]lake.Snapshot{s.snapshots(s.lines), s.snapshots(s.totals), s.snapshots(s.leaders)}
	assert.Equal(t, make([]derive.Result, 3), s.runAll())
	assert.Equal(t, before, [][]lake.Snapshot{s.snapshots(s.lines), s.snapshots(s.totals), s.snapshots(s.leaders)})

	put(s, s.orders, orderOf(9, 1, "pen"))
	ok(maintenance.Run(s.ctx, s.orders, tidyUp))
	for _, result := range s.runAll() {
		assert.Empty(t, result.Rebuilt)
		assert.EqualValues(t, 1, result.Keys)
	}
	ok(maintenance.Run(s.ctx, s.orders, tidyUp))
	assert.Len(t, s.snapshots(s.orders), 1, "the hold has moved on")
}

func TestARunSaysWhyItRebuilt(t *testing.T) {
	s := newStore(t)
	put(s, s.orders, orderOf(7, 1, "pen"), orderOf(8, 2, "tea"))
	cfg := s.linesConfig()
	rebuilds := func(reason string, inserted int64) {
		t.Helper()
		lines := ok(derive.New(cfg))
		result := s.run(lines)
		assert.Contains(t, result.Rebuilt, reason)
		assert.Equal(t, inserted, result.Inserted, reason)
		assert.Zero(t, s.run(lines), reason)
		assert.NoError(t, lines.Verify(s.ctx))
	}
	rebuilds("first run", 2)

	cfg.Version = 2
	rebuilds("Version went from 0 to 2", 0)
	_, err := s.chain()[0].Run(s.ctx)
	require.ErrorContains(t, err, "built by Version 2")

	put(s, s.orders, orderOf(7, 2, "pen"))
	ok(maintenance.Expire(s.ctx, s.orders, ignoringHolds))
	rebuilds(`input "orders" no longer has`, 1)

	ok(lake.ReplaceStructs[line](s.ctx, s.lines, lake.Equal("order", 8), nil))
	rebuilds("another writer", 1)
	ok(lake.ReplaceStructs(s.ctx, s.lines, lake.Filter{}, all[line](s, s.lines)))
	rebuilds("another writer", 0)
	ok(lake.AppendStructs(s.ctx, s.lines, all[line](s, s.lines)))
	ok(maintenance.Run(s.ctx, s.lines, tidyUp))
	require.Len(t, s.snapshots(s.lines), 1)
	rebuilds("another writer", 0)

	require.NoError(t, (*commit.Table)(s.orders).Transact(s.ctx, func(tx *commit.Tx) error {
		dropAndAdd := func(f *iceberg.NestedField) {
			if f.Name == "customer" {
				f.ID = tx.View.Meta.LastColumnID() + 1
			}
		}
		tx.SetSchema(tx.View.NextSchema(fields.Edit(tx.View.Schema, dropAndAdd).Fields()))
		return nil
	}))
	rebuilds("its columns have changed", 2)

	orders := make([]order, 25_000)
	for i := range orders {
		orders[i] = orderOf(int64(100+i), 1, "pen")
	}
	put(s, s.orders, orders...)
	rebuilds("it is cheaper", 25_000)
}

func TestVerifyFindsLogicThatChangedWithoutItsVersion(t *testing.T) {
	s := newStore(t)
	put(s, s.orders, orderOf(7, 1, "pen", "tea"))
	require.ErrorContains(t, s.chain()[0].Verify(s.ctx), "run it first")
	s.runLines()
	put(s, s.orders, orderOf(8, 1, "pen"))
	require.NoError(t, s.chain()[0].Verify(s.ctx), "being behind is no fault")

	cfg := s.linesConfig()
	cfg.Func = derive.Structs(func(ctx context.Context, in lineInputs) ([]line, error) {
		in.Products = []product{{"pen", "art"}}
		return linesOf(ctx, in)
	})
	changed, before := ok(derive.New(cfg)), s.snapshots(s.lines)
	var mismatch *derive.MismatchError
	require.ErrorAs(t, changed.Verify(s.ctx), &mismatch)
	assert.Equal(t, []int64{1, 2}, []int64{mismatch.Missing, mismatch.Extra})
	assert.Contains(t, mismatch.Error(), `{"order":7}`)
	assert.Equal(t, before, s.snapshots(s.lines))

	assert.NotEmpty(t, ok(changed.Rebuild(s.ctx)).Rebuilt)
	assert.NoError(t, changed.Verify(s.ctx))
}

func TestManyGoroutinesRunBesideAWriterAndLoseNothing(t *testing.T) {
	s := newStore(t)
	shared := s.chain()
	var runners sync.WaitGroup
	for _, chain := range [][]*derive.Table{shared, shared, s.chain()} {
		runners.Go(func() {
			for range 4 {
				for _, table := range chain {
					_, err := table.Run(s.ctx)
					assert.NoError(t, err)
				}
			}
		})
	}
	for id := range int64(12) {
		put(s, s.orders, orderOf(id%5, int32(1+id%2), "pen", "tea"))
	}
	runners.Wait()
	s.runAll()
	s.checkAgainstModel()
}

func TestAWriteToTheTargetDuringARunThatTouchesNoKeyIsUndone(t *testing.T) {
	type group struct {
		G *string
		N int
	}
	l := newLab[sample[int], group](t, aggregates{"N": derive.CountRows()})
	l.Where = lake.Equal("V", 1)
	l.Compute = medallion.Map(func(context.Context, sample[int]) (struct{ Unused int }, error) {
		return struct{ Unused int }{}, nil
	})
	l.holds(samples(1), group{N: 1})

	compute := l.Compute
	intrude := sync.OnceFunc(func() { ok(lake.AppendStructs(l.ctx, l.Target, []group{{N: 7}})) })
	l.Compute = medallion.StepFunc(func(ctx context.Context, in arrow.RecordBatch) (arrow.RecordBatch, error) {
		intrude()
		return compute.Process(ctx, in)
	})
	assert.Contains(t, ok(l.try(samples(1, 2))).Rebuilt, "another writer")
	medalliontest.AssertTable(t, l.Target, group{N: 1})
}

func TestARunSpillsOnlyWhereItIsTold(t *testing.T) {
	s := newStore(t)
	put(s, s.orders, orderOf(7, 1, "pen", "ink"))
	cfg := s.linesConfig()
	cfg.MemoryBudget, cfg.SpillDir = 1, t.TempDir()
	t.Setenv("TMPDIR", filepath.Join(cfg.SpillDir, "missing"))
	assert.EqualValues(t, 2, s.run(ok(derive.New(cfg))).Inserted)
}

func TestAnyOneFaultLeavesTheSameTables(t *testing.T) {
	runOnce := func(ctx context.Context, l *lake.Lake, n int) error {
		type cheer struct {
			Region string `arrow:"region"`
			Orders int64  `arrow:"orders"`
		}
		customers, err := lake.EnsureTableOf[customer](ctx, l, "a.customers", onRead)
		if err != nil {
			return err
		}
		target, err := lake.EnsureTableOf[cheer](ctx, l, "a.regions", onRead)
		if err != nil {
			return err
		}
		rows := []customer{{ID: 1, Region: "n"}, {ID: 2, Region: []string{"n", "s"}[n]}}
		if _, err := merge.Structs(ctx, customers, rows, merge.Config{Key: []string{"id"}}); err != nil {
			return err
		}
		_, err = ok(derive.NewRollup(derive.RollupConfig{
			Source:     customers,
			Target:     target,
			By:         []string{"region"},
			Aggregates: map[string]derive.Aggregate{"orders": derive.CountDistinct("id")},
		})).Run(ctx)
		return err
	}
	assert.Greater(t, medalliontest.Sweep(t, medalliontest.SweepConfig{Run: runOnce, Runs: 2, Parallel: true}), 100)
}

func TestATaskReportsWhatItsTableDid(t *testing.T) {
	s := newStore(t)
	put(s, s.orders, orderOf(7, 1, "pen"))
	chain := s.chain()
	p := ok(pipeline.New(pipeline.Config{Tasks: []pipeline.Task{chain[1].Task("store.lines"), chain[0].Task()}}))
	assert.Regexp(t, `store.totals .* rebuilt \(this is its first run\), read 1, inserted 1, keys recomputed 1`,
		ok(p.Run(s.ctx)).String())
}

// A storedPosition puts a position in a checkpoint.
type storedPosition struct{ value []byte }

func (*storedPosition) Name() string { return "derive" }

func (*storedPosition) Restore(context.Context, medallion.State, medallion.StateFiles) error {
	return nil
}

func (p *storedPosition) Save(context.Context) (medallion.State, error) {
	return medallion.State{Value: p.value}, nil
}

func TestStoredPositionOpensAndANewerOneIsRefused(t *testing.T) {
	s := ok(openStore(medalliontest.Context(t), medalliontest.Lake(t), "store", onRead))
	s.t = t
	store := func(value []byte) {
		asRun := func(tx *commit.Tx) error {
			tx.SetSummary(commit.DerivedKey, "true")
			return nil
		}
		participants := []medallion.Participant{&storedPosition{value}}
		require.NoError(t, run.Checkpoint{Name: "derive"}.Run(s.ctx, (*commit.Table)(s.lines), participants, asRun))
	}
	store(ok(os.ReadFile("testdata/position-v1.json")))
	cfg := s.linesConfig()
	cfg.Version = 3
	assert.Contains(t, s.run(ok(derive.New(cfg))).Rebuilt, `input "orders" no longer has`)

	store([]byte(`{"format":2}`))
	_, err := s.chain()[0].Run(s.ctx)
	assert.ErrorContains(t, err, "format 2")
}
