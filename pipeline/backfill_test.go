package pipeline_test

import (
	"bytes"
	"context"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/deadletter"
	"github.com/medallion/medallion/filterintercept"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/maintenance"
	"github.com/medallion/medallion/merge"
	"github.com/medallion/medallion/pipeline"
	"github.com/medallion/medallion/source"
)

// A backfiller rebuilds the target of a stage.
type backfiller = func(s pipeline.Stage, anyOrder bool) error

// eachBackfill runs a test with each way of rebuilding the target of a stage that merges.
func eachBackfill(t *testing.T, test func(t *testing.T, y *yard, backfill backfiller)) {
	for name, backfill := range map[string]func(*yard, pipeline.Stage, bool) error{
		"own": func(y *yard, s pipeline.Stage, anyOrder bool) error {
			s.Write = pipeline.Merge(byKey)
			return failure(s.Backfill(y.ctx, pipeline.BackfillConfig{Replace: everything, AnyOrder: anyOrder}))
		},
		"wired": func(y *yard, s pipeline.Stage, anyOrder bool) error {
			cfg := merge.Config{Key: byKey.Key, Version: byKey.Version, ReplaceEqualVersions: true, DeleteMissing: everything}
			return failure(maintenance.Backfill(y.ctx, y.silver, maintenance.BackfillConfig{
				From:     y.bronze,
				Steps:    s.Steps,
				Write:    pipeline.Merge(cfg),
				AnyOrder: anyOrder,
			}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			y := newYard(t)
			test(t, y, func(s pipeline.Stage, anyOrder bool) error { return backfill(y, s, anyOrder) })
		})
	}
}

func TestABackfillSeesRowsInTheOrderOfTheirArrival(t *testing.T) {
	eachBackfill(t, func(t *testing.T, y *yard, backfill func(pipeline.Stage, bool) error) {
		var scans []scan
		for id := range int64(12) {
			scans = append(scans, scanAt(id+1, 0))
			y.deliver(scans[id])
		}
		tie := scanAt(1, 24).with("second")
		y.put("b", scanAt(13, 24), tie)
		y.ingest()
		stage := y.stage(y.detector())
		stage.Write = pipeline.Merge(byKey)
		y.run(stage)

		y.maintain(y.bronze)
		require.Len(t, ok(y.bronze.Snapshots(y.ctx)), 2, "the last append and the compaction")
		require.NoError(t, backfill(stage, false))
		y.holds(y.silver, append(scans, scanAt(13, 24))...)
	})
}

func TestABackfillRefusesWhatDependsOnAnOrderThatIsGone(t *testing.T) {
	eachBackfill(t, func(t *testing.T, y *yard, backfill func(pipeline.Stage, bool) error) {
		sorted := lake.TableConfig{SortBy: []string{"payload desc"}}
		y.bronze = ok(lake.EnsureTableOf[source.Record](y.ctx, y.lake, "yard.sorted", sorted))
		lose := func() {
			y.run(y.stage())
			ok(maintenance.Compact(y.ctx, y.bronze, maintenance.CompactConfig{MinFiles: 2, Sort: true}))
			y.run(y.stage())
			y.deliver(scanAt(9, 0))
			y.run(y.stage())
			ok(maintenance.Expire(y.ctx, y.bronze, maintenance.ExpireConfig{OlderThan: 1, RetainLast: 1}))
		}
		y.deliver(scanAt(1, 0))
		y.deliver(scanAt(2, 0))
		lose()
		require.NoError(t, backfill(y.stage(), false), "nothing depends on the order")

		const gone = "the order in which the rows arrived is no longer known"
		for _, step := range []medallion.Step{y.detector(), window(), wrappedStep{window()}} {
			require.ErrorContains(t, backfill(y.stage(step), false), gone)
			require.NoError(t, backfill(y.stage(step), true))
		}
		y.deliver(scanAt(1, 0).with("second"))
		lose()
		require.ErrorContains(t, backfill(y.stage(), false), gone)
	})
}

func TestABackfillSendsLateRowsToTheSideOutputOnce(t *testing.T) {
	eachBackfill(t, func(t *testing.T, y *yard, backfill func(pipeline.Stage, bool) error) {
		late := scanAt(2, 0)
		y.deliver(scanAt(1, 10), late, late)
		y.run(y.stage())
		for range 2 {
			require.NoError(t, backfill(y.stage(y.detector()), false))
			y.holds(y.silver, scanAt(1, 10))
			y.holds(y.late, late, late)
		}
	})
}

func TestABackfillNamesAStepThatReturnsNoBatch(t *testing.T) {
	eachBackfill(t, func(t *testing.T, y *yard, backfill func(pipeline.Stage, bool) error) {
		y.deliver(sound)
		y.run(y.stage())
		none := medallion.StepFunc(func(context.Context, arrow.RecordBatch) (arrow.RecordBatch, error) { return nil, nil })
		require.ErrorContains(t, backfill(y.stage(none), false), "Steps[2] returned no batch")
	})
}

func TestABackfillDoesNotSendAFiltersCountsAgain(t *testing.T) {
	eachBackfill(t, func(t *testing.T, y *yard, backfill func(pipeline.Stage, bool) error) {
		counts := map[string]int64{}
		stage := y.stage(heavyOnly(func(_ context.Context, sent []filterintercept.WindowCount) error {
			counts[sent[0].ID] = sent[0].Rows
			return nil
		}))
		y.deliver(sound)
		y.run(stage)
		require.NoError(t, backfill(stage, false))
		y.run(stage)
		assert.Len(t, counts, 1)
	})
}

func TestAStageBackfillsWhatItHasReadAndCarriesOn(t *testing.T) {
	y := newYard(t)
	torn := scanAt(3, 0).with("torn")
	stage := y.stage(y.check("bent"), y.check("torn"), window())
	assert.Zero(t, y.rebuild(stage), "it has read nothing")
	y.deliver(sound, bent, torn)
	y.run(stage)
	y.deliver(bent, scanAt(4, 0))

	y.mended["bent"] = true
	require.ErrorContains(t, failure(stage.Backfill(y.ctx, pipeline.BackfillConfig{})), "set Replace")
	want := medallion.Stats{Read: 3, Inserted: 2, Deleted: 1}
	assert.Equal(t, want, ok(stage.Backfill(y.ctx, pipeline.BackfillConfig{Replace: everything, DryRun: true})))
	y.holds(y.silver, sound)
	assert.Len(t, y.waiting(), 2)

	assert.Equal(t, want, y.rebuild(stage))
	assert.Len(t, y.waiting(), 1, "the record that now passes needs no replay")
	assert.EqualValues(t, 1, y.run(stage).Duplicates, "the window has the key that the backfill let through")
	y.replay(stage)
	y.holds(y.silver, sound, bent, scanAt(4, 0))
	assert.Len(t, y.allLetters(), 2)
}

func TestARestartTakesAllThatTheSourceHasNow(t *testing.T) {
	y := newYard(t)
	stage := y.stage(y.check("bent"), window())
	y.deliver(sound, bent)
	y.run(stage)
	y.deliver(scanAt(4, 0), scanAt(5, 0).with("bent"))

	require.ErrorContains(t, failure(stage.Backfill(y.ctx, pipeline.BackfillConfig{Restart: true})), "needs Replace")
	assert.EqualValues(t, 4, ok(stage.Backfill(y.ctx, pipeline.BackfillConfig{Restart: true, Replace: everything})).Read)
	assert.Zero(t, y.run(stage).Read)
	y.deliver(scanAt(4, 0))
	assert.EqualValues(t, 1, y.run(stage).Duplicates)
	y.holds(y.silver, sound, scanAt(4, 0))
	assert.Len(t, y.allLetters(), 2)
}

func TestABackfillOfSomeRowsLeavesTheOthersLettersAndTheState(t *testing.T) {
	y := newYard(t)
	other := scanAt(7, 0).with("bent")
	stage := y.stage(window(), y.check("bent"))
	y.deliver(sound, bent)
	y.deliver(scanAt(6, 0), other)
	y.run(stage)

	y.mended["bent"] = true
	lowKeys := lake.Range("key", nil, 5)
	ok(stage.Backfill(y.ctx, pipeline.BackfillConfig{Where: lake.Equal("file", "a001.jsonl"), Replace: &lowKeys}))
	y.holds(y.silver, sound, bent, scanAt(6, 0))
	y.deliver(scanAt(6, 0))
	y.run(stage)
	y.replay(stage)
	y.holds(y.silver, sound, bent, scanAt(6, 0), other)
}

func TestALetterWaitsAgainIfABackfillTakesItsRepairedRowAway(t *testing.T) {
	y := newYard(t)
	stage := y.stage(y.check("bent"))
	y.deliver(sound, bent)
	y.run(stage)
	repair := deadletter.ReplayConfig{Repair: func(l deadletter.Letter) ([]byte, error) {
		return bytes.ReplaceAll(l.Payload, []byte("bent"), []byte("none")), nil
	}}
	ok(stage.Replay(y.ctx, repair))
	y.rebuild(stage)
	y.holds(y.silver, sound)
	require.Len(t, y.waiting(), 1)
	ok(stage.Replay(y.ctx, repair))
	y.holds(y.silver, sound, bent.with("none"))
}

func TestAStageThatMergesRepairsRowsOfTheSameVersion(t *testing.T) {
	y := newYard(t)
	y.deliver(sound)
	stage := y.stage()
	stage.Write = failing(pipeline.Merge(byKey), new(atomic.Int64)) // A wrapper makes no difference.
	y.run(stage)
	stage.Steps = append(stage.Steps, medallion.Map(func(_ context.Context, c crate) (crate, error) {
		c.Flaw = "repaired"
		return c, nil
	}))
	assert.EqualValues(t, 1, ok(stage.Backfill(y.ctx, pipeline.BackfillConfig{})).Updated)
	y.holds(y.silver, sound.with("repaired"))
}

func TestAStageRefusesABackfillThatItCannotGetRight(t *testing.T) {
	y := newYard(t)
	y.deliver(sound)
	y.run(y.stage())
	before := y.head()
	ownAppend := func(ctx context.Context, tx *lake.Table, rows array.RecordReader) (medallion.Stats, error) {
		return medallion.Stats{}, failure(tx.Append(ctx, rows))
	}
	for want, adapt := range map[string]func(*pipeline.Stage, *pipeline.BackfillConfig){
		"is no source.Table": func(s *pipeline.Stage, _ *pipeline.BackfillConfig) { s.Source = y.folder() },
		"would double":       func(s *pipeline.Stage, _ *pipeline.BackfillConfig) { s.Write = ownAppend },
		"set Where":          func(s *pipeline.Stage, _ *pipeline.BackfillConfig) { s.Write = pipeline.ReplacePartitions() },
		"one of this package's writers": func(s *pipeline.Stage, cfg *pipeline.BackfillConfig) {
			s.Write, cfg.Replace = ownAppend, everything
		},
	} {
		stage, cfg := y.stage(), pipeline.BackfillConfig{}
		adapt(&stage, &cfg)
		assert.ErrorContains(t, failure(stage.Backfill(y.ctx, cfg)), want)
	}
	assert.Equal(t, before, y.head())
}
