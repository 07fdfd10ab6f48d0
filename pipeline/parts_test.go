package pipeline_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/deadletter"
	"github.com/medallion/medallion/dedup"
	"github.com/medallion/medallion/filterintercept"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/merge"
	"github.com/medallion/medallion/pipeline"
	"github.com/medallion/medallion/source"
)

var byKey = merge.Config{Key: []string{"key"}, Version: []string{"seq"}}

func heavyOnly(sink func(context.Context, []filterintercept.WindowCount) error) *filterintercept.Filter {
	rule := medallion.RuleOf("heavy", func(c crate) bool { return c.Grams > 0 })
	return ok(filterintercept.New(filterintercept.Config{Rules: []medallion.Rule{rule}, Sink: sink}))
}

func discardCounts(context.Context, []filterintercept.WindowCount) error { return nil }

func TestWrappedPartsJoinTheCommit(t *testing.T) {
	y := newYard(t)
	first := scanAt(1, 10)
	late := scanAt(2, 0)
	bent := scanAt(3, 10).with("bent")
	y.deliver(first, first, late, bent)
	stage := y.stage(wrappedStep{wrappedStep{window()}}, wrappedStep{y.detector()}, y.check("bent"))
	stage.Source, stage.DeadLetters = wrappedSource{stage.Source}, wrappedRejecter{stage.DeadLetters}
	stage.Write = failingOnce(pipeline.Append())

	require.ErrorIs(t, failure(stage.Run(y.ctx)), errFault)
	want := medallion.Stats{
		Read:        4,
		Duplicates:  1,
		Late:        1,
		DeadLetters: 1,
		Inserted:    1,
		Watermark:   first.At.Add(-lateness),
	}
	assert.Equal(t, want, y.run(stage))
	y.holds(y.silver, first)
	y.holds(y.late, late)
	assert.Len(t, y.waiting(), 1)
}

func TestAPartWithStateThatHasNotJoinedTheCommitSaysSo(t *testing.T) {
	add := func(s *pipeline.Stage, step medallion.Step) { s.Steps = append(s.Steps, step) }
	for name, hide := range map[string]func(*yard, *pipeline.Stage){
		`the deduplicator "dedup"`: func(_ *yard, s *pipeline.Stage) { add(s, hiddenStep{window()}) },
		`the detector "watermark"`: func(y *yard, s *pipeline.Stage) { add(s, hiddenStep{y.detector()}) },
		`the filter "filter"`:      func(_ *yard, s *pipeline.Stage) { add(s, hiddenStep{heavyOnly(discardCounts)}) },
		"the queue of stage":       func(_ *yard, s *pipeline.Stage) { s.DeadLetters = hiddenRejecter{s.DeadLetters} },
		"the source of table":      func(_ *yard, s *pipeline.Stage) { s.Source = hiddenSource{s.Source} },
		"the source of the files":  func(y *yard, s *pipeline.Stage) { s.Source = hiddenSource{y.folder()} },
		"the deduplicator": func(_ *yard, s *pipeline.Stage) { // Its error is no fault of a record.
			inner := window()
			add(s, deadletter.Map("inner", func(ctx context.Context, c crate) (crate, error) {
				_, _ = dedup.Structs(ctx, inner, []crate{c}) // Nor does it help to ignore it.
				return c, nil
			}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			y := newYard(t)
			y.deliver(scanAt(1, 0), scanAt(2, 0).with("bent"))
			stage := y.stage(y.check("bent"))
			hide(y, &stage)
			_, err := stage.Run(y.ctx)
			require.ErrorContains(t, err, name)
			require.ErrorContains(t, err, "has not joined the commit")
			assert.Zero(t, y.head())
			assert.Empty(t, y.allLetters())
		})
	}
}

func TestAPartNeedNotJoinIfItHasNoStateToLose(t *testing.T) {
	y := newYard(t)
	y.deliver(scanAt(1, 0), scanAt(1, 0), scanAt(2, 0).with("bent"))
	madeAnew := medallion.StepFunc(func(ctx context.Context, in arrow.RecordBatch) (arrow.RecordBatch, error) {
		return window().Process(ctx, in)
	})
	stage := y.stage(hiddenStep{ok(dedup.New(dedup.Config{}))}, hiddenStep{heavyOnly(nil)}, madeAnew, y.check("bent"))
	queue := y.queue()
	stage.DeadLetters = hiddenRejecter{queue}
	stage.Write = func(ctx context.Context, tx *lake.Table, rows array.RecordReader) (medallion.Stats, error) {
		stats, err := pipeline.Append()(ctx, tx, rows)
		require.NoError(t, err)
		return stats, queue.Flush(ctx)
	}
	y.run(stage)
	y.holds(y.silver, scanAt(1, 0))
	assert.Len(t, y.waiting(), 1)
}

func TestOneStageRunFromManyGoroutinesTakesEachRowOnce(t *testing.T) {
	y := newYard(t)
	var scans []scan
	for id := range int64(12) {
		scans = append(scans, scanAt(id+1, 0))
		y.put("a", scanAt(id+1, 0), scanAt(id+1, 0), scanAt(100+id, 0).with("bent"))
	}
	stage := y.stage(window(), y.detector(), heavyOnly(discardCounts), y.check("bent"))
	stage.Source, stage.CheckpointRows = y.folder(), 5
	var runs sync.WaitGroup
	for range 4 {
		runs.Go(func() { assert.NoError(t, failure(stage.Run(y.ctx))) })
		runs.Go(func() { assert.NoError(t, failure(stage.Replay(y.ctx, deadletter.ReplayConfig{}))) })
	}
	runs.Wait()
	y.holds(y.silver, scans...)
	assert.Len(t, y.waiting(), 12)
}

// during returns a step that calls f while its run is under way.
func during(f func(ctx context.Context)) medallion.Step {
	return medallion.StepFunc(func(ctx context.Context, in arrow.RecordBatch) (arrow.RecordBatch, error) {
		f(ctx)
		in.Retain()
		return in, nil
	})
}

func TestARunKeepsOthersAwayFromItsParts(t *testing.T) {
	y := newYard(t)
	y.deliver(scanAt(1, 0))
	repeats, detector := window(), y.detector()
	stage := y.stage(repeats, detector)
	intruder, calls := medalliontest.Batch(t, scanAt(2, 50).crate()), 0
	stage.Steps = append(stage.Steps, during(func(ctx context.Context) {
		calls++
		const inUse = "belongs to a run that is under way"
		assert.ErrorContains(t, failure(repeats.Process(y.ctx, intruder)), inUse)
		assert.ErrorContains(t, failure(detector.Process(y.ctx, intruder)), inUse)
		assert.ErrorContains(t, failure(stage.Source.Read(y.ctx)), inUse)
		assert.ErrorContains(t, stage.DeadLetters.Reject(y.ctx, medallion.Rejected{}), inUse)
		assert.ErrorContains(t, repeats.Restore(y.ctx, medallion.State{}, nil), inUse)
		assert.ErrorContains(t, failure(stage.Run(ctx)), "belongs to the run that started this one")

		impatient, cancel := context.WithTimeout(y.ctx, time.Millisecond)
		defer cancel()
		assert.ErrorIs(t, failure(stage.Run(impatient)), context.DeadlineExceeded)
	}))
	y.run(stage)
	assert.Equal(t, 1, calls)
	y.holds(y.silver, scanAt(1, 0))
}

func TestPartsStandAloneAfterARun(t *testing.T) {
	y := newYard(t)
	y.deliver(scanAt(1, 10))
	var counted int64
	filter := heavyOnly(func(_ context.Context, counts []filterintercept.WindowCount) error {
		counted += counts[0].Rows
		return nil
	})
	detector, queue := y.detector(), y.queue()
	stage := y.stage(detector, filter)
	stage.DeadLetters = queue
	y.run(stage)

	assert.Empty(t, medalliontest.Process[crate](t, detector, scanAt(2, 0).crate()))
	y.holds(y.late, scanAt(2, 0))
	medalliontest.Process[crate](t, filter, cratesOf(scanAt(3, 0), scanAt(4, 0))...)
	require.NoError(t, filter.Publish(y.ctx))
	assert.EqualValues(t, 3, counted)
	require.NoError(t, queue.Reject(y.ctx, medallion.Rejected{Payload: []byte("x")}))
	require.NoError(t, queue.Flush(y.ctx))
	assert.Len(t, y.waiting(), 1)
}

func TestASourceHasOneReaderAtATime(t *testing.T) {
	y := newYard(t)
	y.deliver(scanAt(1, 0))
	changes := ok(source.NewChanges(source.ChangesConfig{Table: y.bronze, Reader: "changes"}))
	for _, src := range []medallion.Source{y.folder(), y.raw(), changes} {
		first, second := ok(src.Read(y.ctx)), ok(src.Read(y.ctx))
		assert.True(t, second.Next())
		assert.False(t, first.Next())
		assert.ErrorContains(t, first.Err(), "one reader at a time")
		first.Release()
		second.Release()
	}
}

// replacingWrites remove the rows that they are not given.
var replacingWrites = map[string]pipeline.Writer{
	"DeleteMissing":     pipeline.Merge(merge.Config{Key: byKey.Key, Version: byKey.Version, DeleteMissing: everything}),
	"ReplacePartitions": pipeline.ReplacePartitions(),
	"Replace": func(_ context.Context, tx *lake.Table, rows array.RecordReader) (medallion.Stats, error) {
		return medallion.Stats{}, failure(tx.Replace(context.Background(), *everything, rows))
	},
}

func TestAWriteThatRemovesWhatItIsNotGivenGetsEveryRow(t *testing.T) {
	for name, write := range replacingWrites {
		t.Run(name, func(t *testing.T) {
			y := newYard(t)
			scans := []scan{scanAt(1, 0), scanAt(2, 0), scanAt(3, 0)}
			for _, s := range scans {
				y.deliver(s)
			}
			stage := y.stage()
			stage.Write, stage.CheckpointRows = write, 1
			y.run(stage)
			y.holds(y.silver, scans...)
		})
	}
}

func TestAWriteThatAsksForEveryRowOnlyAfterReadingGetsThemToo(t *testing.T) {
	y := newYard(t)
	y.deliver(scanAt(1, 0))
	y.deliver(scanAt(2, 0))
	stage := y.stage()
	stage.CheckpointRows = 1
	stage.Write = func(ctx context.Context, tx *lake.Table, rows array.RecordReader) (medallion.Stats, error) {
		var all []crate
		for rows.Next() {
			all = append(all, ok(medallion.ToStructs[crate](rows.RecordBatch()))...)
		}
		return medallion.Stats{}, failure(lake.ReplaceStructs(ctx, tx, *everything, all))
	}
	assert.EqualValues(t, 2, y.run(stage).Read)
	y.holds(y.silver, scanAt(1, 0), scanAt(2, 0))
}

func TestAWindowCannotMakeAWriteRemoveTheRowsThatItRemembers(t *testing.T) {
	for name, write := range replacingWrites {
		t.Run(name, func(t *testing.T) {
			y := newYard(t)
			stage := y.stage(window())
			stage.Write = write
			y.deliver(scanAt(1, 0), scanAt(1, 0))
			y.run(stage)
			y.deliver(scanAt(2, 0), scanAt(2, 0))
			y.run(stage)
			y.deliver(scanAt(2, 0), scanAt(3, 0))
			require.ErrorContains(t, failure(stage.Run(y.ctx)), "has dropped rows that an earlier run wrote")
			y.holds(y.silver, scanAt(2, 0))
		})
	}
}

func TestLateRowsThatAWindowReadsAgainReachTheSideOutputOnce(t *testing.T) {
	y := newYard(t)
	stage := y.stage(y.detector())
	lookback := source.TableConfig{Table: y.bronze, Reader: "silver", Window: source.LastHours("ingested_at", 1)}
	stage.Source, stage.Write = ok(source.NewTable(lookback)), pipeline.Merge(byKey)
	y.deliver(scanAt(1, 10), scanAt(2, 0))
	y.run(stage)
	y.deliver(scanAt(2, 0), scanAt(3, 0))
	y.run(stage)
	y.holds(y.late, scanAt(2, 0), scanAt(2, 0), scanAt(3, 0))
}

// eager reads all of its source before it hands out the first batch.
type eager struct{ wrappedSource }

func (e eager) Read(ctx context.Context) (array.RecordReader, error) {
	inner := ok(e.Source.Read(ctx))
	defer inner.Release()
	var batches []arrow.RecordBatch
	for inner.Next() {
		inner.RecordBatch().Retain()
		defer inner.RecordBatch().Release()
		batches = append(batches, inner.RecordBatch())
	}
	return array.NewRecordReader(inner.Schema(), batches)
}

func TestAWrapperThatReadsAheadLosesNoRowToALimit(t *testing.T) {
	y := newYard(t)
	y.deliver(scanAt(1, 0))
	y.deliver(scanAt(2, 0))
	stage := y.stage()
	stage.Source, stage.CheckpointRows = eager{wrappedSource{y.folder()}}, 1
	y.run(stage)
	y.holds(y.silver, scanAt(1, 0), scanAt(2, 0))
}

type embedding struct{ *dedup.Deduplicator }

func (e embedding) Unwrap() []any { return []any{e.Deduplicator} }

func TestAWrapperMayBothEmbedAPartAndUnwrapIt(t *testing.T) {
	y := newYard(t)
	y.deliver(scanAt(1, 0), scanAt(1, 0))
	assert.EqualValues(t, 1, y.run(y.stage(embedding{window()})).Duplicates)
}
