package pipeline_test

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/checkpoint"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/merge"
	"github.com/medallion/medallion/pipeline"
)

type signup struct {
	ID   int64
	Tags []string
}

// A flaky catalog is down on request, and may go down just after a commit has landed.
type flaky struct {
	catalog.Catalog
	down, losesAnswer atomic.Bool
}

var errDown = errors.New("the catalog is down")

func (c *flaky) LoadTable(ctx context.Context, ident table.Identifier) (*table.Table, error) {
	if c.down.Load() {
		return nil, errDown
	}
	return c.Catalog.LoadTable(ctx, ident)
}

func (c *flaky) CommitTable(
	ctx context.Context, ident table.Identifier, requirements []table.Requirement, updates []table.Update,
) (table.Metadata, string, error) {
	meta, location, err := c.Catalog.CommitTable(ctx, ident, requirements, updates)
	if c.losesAnswer.CompareAndSwap(true, false) {
		c.down.Store(true)
		return nil, "", errDown
	}
	return meta, location, err
}

func newAppender(t *testing.T, cfg pipeline.AppenderConfig) (*pipeline.Appender[signup], *lake.Table, *flaky) {
	cat := &flaky{Catalog: medalliontest.Lake(t).Catalog()}
	cfg.Stage.Name = "signups"
	cfg.Stage.Target = medalliontest.Table[signup](t, lake.New(cat, lake.Config{}), "a.b", lake.TableConfig{})
	a, err := pipeline.NewAppender[signup](medalliontest.Context(t), cfg)
	require.NoError(t, err)
	return a, cfg.Stage.Target, cat
}

func TestManyGoroutinesAppendThroughASmallBuffer(t *testing.T) {
	const goroutines, each = 16, 40
	ctx := medalliontest.Context(t)
	a, target, _ := newAppender(t, pipeline.AppenderConfig{CommitBytes: 4000, BufferBytes: 6000, Interval: time.Hour})
	var group errgroup.Group
	var want []signup
	for g := range int64(goroutines) {
		for i := range int64(each) {
			want = append(want, signup{g*each + i, []string{"new"}})
		}
		group.Go(func() (err error) {
			tags := make([]string, 1)
			for i := int64(0); i < each && err == nil; i++ {
				tags[0] = "new"
				err = a.Add(ctx, signup{g*each + i, tags})
				tags[0] = "lent only"
			}
			return err
		})
	}
	require.NoError(t, group.Wait())
	require.NoError(t, a.Close(ctx))
	medalliontest.AssertTable(t, target, want...)
	assert.ErrorIs(t, a.Add(ctx, signup{}), pipeline.ErrClosed)
	assert.NoError(t, a.Close(ctx))
}

func TestAnAppenderThatMergesWithNoVersionKeepsTheLastRow(t *testing.T) {
	ctx, write := medalliontest.Context(t), pipeline.Merge(merge.Config{Key: []string{"ID"}})
	a, target, _ := newAppender(t, pipeline.AppenderConfig{Stage: pipeline.Stage{Write: write}})
	for _, tag := range []string{"first", "second", "last"} {
		require.NoError(t, a.Add(ctx, signup{1, []string{tag}}))
	}
	ended, cancel := context.WithCancel(ctx)
	cancel()
	require.ErrorIs(t, a.Append(ended, signup{ID: 2}), context.Canceled)
	require.NoError(t, a.Close(ctx))
	medalliontest.AssertTable(t, target, signup{1, []string{"last"}})
}

func TestAppendWaitsForTheCommitThatTheIntervalBrings(t *testing.T) {
	ctx, clock := medalliontest.Context(t), medalliontest.NewClock(time.Now())
	a, target, _ := newAppender(t, pipeline.AppenderConfig{Stage: pipeline.Stage{Clock: clock}})
	assert.ErrorContains(t, a.Add(ctx, signup{ID: 9}, signup{Tags: []string{"\xff"}}), "UTF-8")
	done := make(chan error)
	go func() { done <- a.Append(ctx, signup{ID: 1}) }()
	require.Eventually(t, func() bool { return clock.Waiting() == 1 }, time.Minute, time.Millisecond)
	medalliontest.AssertTable[signup](t, target)
	clock.Advance(5 * time.Second)
	require.NoError(t, <-done)
	medalliontest.AssertTable(t, target, signup{ID: 1})
	require.NoError(t, a.Close(ctx))
}

func TestALostAnswerDoublesNothingAndAFullBufferPushesBack(t *testing.T) {
	ctx, tries := medalliontest.Context(t), make(chan error, 100)
	a, target, cat := newAppender(t, pipeline.AppenderConfig{
		CommitBytes: 1, BufferBytes: 1, OnCommit: func(_ medallion.Stats, err error) { tries <- err },
	})
	cat.losesAnswer.Store(true)
	require.NoError(t, a.Add(ctx, signup{ID: 1}))
	require.ErrorIs(t, <-tries, lake.ErrOutcomeUnknown)

	impatient, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, a.Add(impatient, signup{ID: 2}), errDown)
	cat.down.Store(false)
	require.NoError(t, a.Append(ctx, signup{ID: 3}))
	medalliontest.AssertTable(t, target, signup{ID: 1}, signup{ID: 3})

	cat.down.Store(true)
	require.NoError(t, a.Add(ctx, signup{ID: 4}))
	assert.ErrorContains(t, a.Close(impatient), "1 row may not have been committed")
}

func TestAnAppenderRefusesATableThatCannotHoldItsRows(t *testing.T) {
	target := medalliontest.Table[struct{ ID int32 }](t, medalliontest.Lake(t), "a.b", lake.TableConfig{})
	cfg := pipeline.AppenderConfig{Stage: pipeline.Stage{Name: "s", Target: target}}
	_, err := pipeline.NewAppender[signup](medalliontest.Context(t), cfg)
	assert.ErrorContains(t, err, `"ID" is a int in the table`)
}

func TestAnAppenderKeepsTheStoredPositionsOfOthers(t *testing.T) {
	ctx := medalliontest.Context(t)
	a, target, _ := newAppender(t, pipeline.AppenderConfig{})
	stored := checkpoint.NewValue[json.RawMessage]("pipeline.appender")
	cp, err := checkpoint.New(checkpoint.Config{Name: "signups", Participants: []medallion.Participant{stored}})
	require.NoError(t, err)
	require.NoError(t, cp.Run(ctx, target, func(*lake.Table) (err error) {
		stored.Current, err = os.ReadFile("testdata/appenders-1.json")
		return err
	}))
	require.NoError(t, errors.Join(a.Add(ctx, signup{}), a.Close(ctx)))
	states, err := checkpoint.Read(ctx, target, "signups")
	require.NoError(t, err)
	assert.Contains(t, string(states["pipeline.appender"].Value), `{"id":"TWO","rows":3},{"id":`)
}

func TestAnAppenderSurvivesEveryFault(t *testing.T) {
	run := func(ctx context.Context, l *lake.Lake, _ int) error {
		target, err := lake.EnsureTableOf[signup](ctx, l, "a.b", lake.TableConfig{})
		if err != nil {
			return err
		}
		stored, err := lake.ReadStructs[signup](ctx, target, lake.Query{})
		if err != nil || len(stored) > 0 {
			return err
		}
		closing, giveUp := context.WithCancel(ctx)
		defer giveUp()
		tries := 0
		a, err := pipeline.NewAppender[signup](ctx, pipeline.AppenderConfig{
			Stage: pipeline.Stage{Name: "s", Target: target},
			OnCommit: func(medallion.Stats, error) {
				tries++
				if tries == 2 { // A full disk stays full.
					giveUp()
				}
			},
		})
		if err != nil {
			return err
		}
		return errors.Join(a.Add(ctx, signup{ID: 1}), a.Close(closing))
	}
	medalliontest.Sweep(t, medalliontest.SweepConfig{Run: run, Parallel: true})
}
