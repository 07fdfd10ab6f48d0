package medallion_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/dedup"
	"github.com/medallion/medallion/internal/testing/proptest"
	"github.com/medallion/medallion/internal/testing/racetest"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/maintenance"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/merge"
	"github.com/medallion/medallion/pipeline"
	"github.com/medallion/medallion/source"
)

type item struct {
	ID, Zone, Version int64
	Gone              bool
}

func latest(mode merge.Mode) merge.Config {
	deletes := merge.Deletes{Column: "Gone"}
	return merge.Config{Key: []string{"ID"}, Version: []string{"Version"}, Deletes: deletes, Mode: mode}
}

// Twins are two tables that get the same writes, and of which one gets them in a race.
type twins struct {
	*rapid.T
	test          *testing.T
	ctx           context.Context
	lake          *lake.Lake
	raced, serial *lake.Table
	version       int64
}

// A write returns what it counted.
type write func(context.Context, *lake.Table) (any, error)

func newTwins(test *testing.T, t *rapid.T) *twins {
	w := &twins{T: t, test: test, ctx: medalliontest.Context(test), lake: medalliontest.Lake(test)}
	cfg := lake.TableConfig{
		FormatVersion: rapid.IntRange(2, 3).Draw(t, "format"),
		PartitionBy:   rapid.SampledFrom([][]string{nil, {"Zone"}, {"bucket(2, ID)"}}).Draw(t, "partitioning"),
		SortBy:        []string{"ID desc"},
		Properties:    map[string]string{"medallion.key-index.min-rows": "3", "write.parquet.row-group-limit": "5"},
	}
	w.raced = medalliontest.Table[item](test, w.lake, "a.raced", cfg)
	w.serial = medalliontest.Table[item](test, w.lake, "a.serial", cfg)
	return w
}

// drawRows returns rows with distinct ids, and a version that is new.
func (w *twins) drawRows(most int) (rows []item) {
	w.version++
	for _, id := range rapid.SliceOfNDistinct(rapid.Int64Range(0, 39), 1+most/2, most, rapid.ID).Draw(w.T, "ids") {
		rows = append(rows, item{ID: id, Zone: rapid.Int64Range(0, 2).Draw(w.T, "zone"), Version: w.version})
	}
	return rows
}

func (w *twins) drawMode() merge.Mode {
	return rapid.SampledFrom([]merge.Mode{merge.MergeOnRead, merge.MergeOnRead, merge.CopyOnWrite}).Draw(w.T, "mode")
}

func (w *twins) drawMerge(most int) write {
	rows, cfg := w.drawRows(most), latest(w.drawMode())
	rows[0].Gone = rapid.Bool().Draw(w.T, "gone")
	return func(ctx context.Context, t *lake.Table) (any, error) {
		result, err := merge.Structs(ctx, t, rows, cfg)
		return result.Stats(), err
	}
}

func (w *twins) drawReplace() write {
	rows := slices.DeleteFunc(w.drawRows(12), func(r item) bool { return r.ID >= 10 })
	return func(ctx context.Context, t *lake.Table) (any, error) {
		result, err := lake.ReplaceStructs(ctx, t, lake.Range("ID", 0, 10), rows)
		return [2]int64{result.Inserted, result.Deleted}, err
	}
}

func (w *twins) drawCompaction() write {
	cfg := maintenance.CompactConfig{Full: true, Sort: rapid.Bool().Draw(w.T, "sort")}
	cfg.TargetFileSize = rapid.SampledFrom([]int64{0, 1500}).Draw(w.T, "size")
	return func(ctx context.Context, t *lake.Table) (any, error) {
		_, err := maintenance.Compact(ctx, t, cfg)
		return nil, err
	}
}

func expire(ctx context.Context, t *lake.Table) (any, error) {
	return maintenance.Expire(ctx, t, maintenance.ExpireConfig{OlderThan: maintenance.AnyAge})
}

func (w *twins) drawRival() write {
	switch rapid.IntRange(0, 8).Draw(w.T, "rival") {
	case 6:
		return w.drawReplace()
	case 7:
		return w.drawCompaction()
	case 8:
		return expire
	}
	return w.drawMerge(3)
}

func (w *twins) both(ctx context.Context, do write) {
	for _, t := range []*lake.Table{w.raced, w.serial} {
		_, err := do(ctx, t)
		require.NoError(w, err)
	}
}

// race gives both tables some rivals and then a write, and compares them. One write has
// begun before its rivals.
func (w *twins) race(do write, drawRival func() write) *racetest.Race {
	rivals := rapid.IntRange(1, 3).Draw(w.T, "rivals")
	race := racetest.New(w.test, w.lake, "a.raced", func(ctx context.Context, request int) {
		if request < rivals {
			w.both(ctx, drawRival())
			w.both(ctx, drawRival())
		}
	})
	got, err := do(w.ctx, race.Table)
	require.NoError(w, err)
	want, err := do(w.ctx, w.serial)
	require.NoError(w, err)
	require.Equal(w, want, got)
	w.compare()
	return race
}

func (w *twins) compare() {
	want, err := lake.ReadStructs[item](w.ctx, w.serial, lake.Query{})
	require.NoError(w, err)
	got, err := lake.ReadStructs[item](w.ctx, w.raced, lake.Query{})
	require.NoError(w, err)
	require.ElementsMatch(w, want, got)

	loaded, err := w.lake.Catalog().LoadTable(w.ctx, []string{"a", "raced"})
	require.NoError(w, err)
	theirs, err := loaded.Scan().ToArrowTable(context.Background())
	require.NoError(w, err)
	defer theirs.Release()
	require.EqualValues(w, len(want), theirs.NumRows(), "as another engine reads it")
}

func TestLongWorkThatLosesRacesEqualsWorkThatCameAfterItsRivals(test *testing.T) {
	proptest.Check(test, 40, func(t *rapid.T) {
		w := newTwins(test, t)
		for range 3 {
			w.both(w.ctx, w.drawMerge(20))
		}
		long := []func() write{w.drawCompaction, w.drawCompaction, w.drawReplace, func() write { return w.drawMerge(30) }}
		w.race(long[rapid.IntRange(0, len(long)-1).Draw(t, "work")](), w.drawRival)

		orphans, err := maintenance.RemoveOrphans(w.ctx, w.raced, maintenance.OrphansConfig{})
		require.NoError(t, err)
		require.Zero(t, orphans.Spared, "a repair removes what it wrote in vain")
		w.both(w.ctx, w.drawMerge(20))
		w.compare()
	})
}

// A feed is the stage of each twin, which reads one raw table.
type feed struct {
	*twins
	raw    *lake.Table
	writer pipeline.Writer
	dedups bool
	mapped atomic.Int64 // the rows that the backfill of the raced twin has seen
}

// stage returns a stage with parts of its own, as a process has. A backfill has new logic.
func (f *feed) stage(t *lake.Table, backfills bool) pipeline.Stage {
	rows, err := source.NewTable(source.TableConfig{Table: f.raw, Reader: t.Name()})
	require.NoError(f, err)
	s := pipeline.Stage{Name: "feed", Source: rows, Target: t, Write: f.writer}
	if f.dedups {
		once, err := dedup.New(dedup.Config{Key: []string{"ID"}})
		require.NoError(f, err)
		s.Steps = append(s.Steps, once)
	}
	s.Steps = append(s.Steps, medallion.Map(func(_ context.Context, r item) (item, error) {
		if backfills {
			r.Zone = (r.Zone + 1) % 3
		}
		if backfills && t != f.serial {
			f.mapped.Add(1)
		}
		return r, nil
	}))
	return s
}

func (f *feed) drawTick() write {
	_, err := lake.AppendStructs(f.ctx, f.raw, f.drawRows(6))
	require.NoError(f, err)
	return func(ctx context.Context, t *lake.Table) (any, error) { return f.stage(t, false).Run(ctx) }
}

func TestABackfillCatchesUpWithItsStageAndReadsEachRowOnce(test *testing.T) {
	proptest.Check(test, 15, func(t *rapid.T) {
		f := &feed{twins: newTwins(test, t), dedups: rapid.Bool().Draw(t, "dedups")}
		f.raw = medalliontest.Table[item](test, f.lake, "a.raw", lake.TableConfig{})
		cfg := pipeline.BackfillConfig{Replace: &lake.Filter{}}
		f.writer = pipeline.Append()
		if rapid.Bool().Draw(t, "merges") {
			f.writer = pipeline.Merge(latest(f.drawMode()))
			cfg.Replace = rapid.SampledFrom([]*lake.Filter{nil, cfg.Replace}).Draw(t, "replace")
		}
		for range 3 {
			f.both(f.ctx, f.drawTick())
		}

		var stats medallion.Stats
		f.race(func(ctx context.Context, t *lake.Table) (_ any, err error) {
			stats, err = f.stage(t, true).Backfill(ctx, cfg)
			return stats, err
		}, f.drawTick)
		require.Equal(t, stats.Read-stats.Duplicates, f.mapped.Load())

		f.both(f.ctx, f.drawTick()) // The position and the window are those of the twin too.
		f.compare()
	})
}

func TestWritersInOneProcessSendEachCommitOnce(t *testing.T) {
	const writers = 32
	ctx, l := medalliontest.Context(t), medalliontest.Lake(t)
	table := medalliontest.Table[item](t, l, "a.b", lake.TableConfig{})
	race := racetest.New(t, l, "a.b", func(context.Context, int) {})
	var (
		group errgroup.Group
		want  []item
	)
	for id := range int64(writers) {
		want = append(want, item{ID: id})
		group.Go(func() error {
			_, err := lake.AppendStructs(ctx, race.Table, []item{{ID: id}})
			return err
		})
	}
	require.NoError(t, group.Wait())
	medalliontest.AssertTable(t, table, want...)
	assert.Less(t, race.Requests(), 2*writers, "a turn is taken over only if the machine stalls")
}

func TestWorkThatCannotBeRepairedGetsAPauseAndTheWriterGoesOn(t *testing.T) {
	for _, expires := range []bool{false, true} {
		t.Run(fmt.Sprint("expiry ", expires), func(t *testing.T) { countBesideAWriter(t, expires) })
	}
}

func countBesideAWriter(t *testing.T, expires bool) {
	ctx, l := medalliontest.Context(t), medalliontest.Lake(t)
	table := medalliontest.Table(t, l, "a.b", lake.TableConfig{}, item{})
	var (
		writer  errgroup.Group
		done    atomic.Bool
		written atomic.Int64
	)
	writer.Go(func() error {
		for last := false; !last; written.Add(1) {
			last = done.Load()
			_, err := lake.AppendStructs(ctx, table, []item{{ID: 1 + written.Load()}})
			if err == nil && expires {
				_, err = maintenance.Expire(ctx, table, maintenance.ExpireConfig{OlderThan: maintenance.AnyAge})
			}
			if err != nil {
				return fmt.Errorf("the writer: %w", err)
			}
		}
		return nil
	})

	var counted int64
	err := table.Transact(ctx, func(tx *lake.Table) error {
		time.Sleep(150 * time.Millisecond)
		rows, err := lake.ReadStructs[item](ctx, tx, lake.Query{})
		if err != nil {
			return err
		}
		counted = int64(len(rows))
		_, err = lake.AppendStructs(ctx, tx, []item{{ID: -1, Version: counted}})
		return err
	})
	done.Store(true)
	require.NoError(t, writer.Wait())
	require.NoError(t, err)

	want := []item{{ID: -1, Version: counted}}
	for id := range 1 + written.Load() {
		want = append(want, item{ID: id})
	}
	medalliontest.AssertTable(t, table, want...)
}
