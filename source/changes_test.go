package source_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/deadletter"
	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/testing/otherengine"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/maintenance"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/merge"
	"github.com/medallion/medallion/pipeline"
	"github.com/medallion/medallion/source"
)

type account struct {
	ID   int64  `arrow:"id"`
	Plan string `arrow:"plan"`
}

type accountChange struct {
	ID      int64  `arrow:"id"`
	Plan    string `arrow:"plan"`
	Type    string `arrow:"_change_type"`
	Ordinal int32  `arrow:"_change_ordinal"`
}

type loggedChange struct {
	accountChange
	Snapshot int64 `arrow:"_commit_snapshot_id"`
}

var byID = []string{"id"}

// accounts is a table that changes, and one reader of it.
type accounts struct {
	*upstream
	process process[accountChange]
}

func newAccounts(t *testing.T, rows ...account) *accounts {
	a := &accounts{upstream: newUpstream(t), process: process[accountChange]{t: t}}
	a.table = medalliontest.Table(t, a.lake, "silver.accounts", lake.TableConfig{}, rows...)
	return a
}

// become makes the table hold just rows, in one commit.
func (a *accounts) become(rows ...account) {
	must(lake.ReplaceStructs(a.ctx, a.table, lake.Filter{}, rows))
}

func (a *accounts) rollBack(to int64) {
	must(maintenance.Rollback(a.ctx, a.table, maintenance.RollbackConfig{SnapshotID: to}))
}

func (a *accounts) feed(cfg source.ChangesConfig) *source.Changes {
	cfg.Table = a.table
	cfg.Reader = "gold"
	if cfg.Key == nil {
		cfg.Key = byID
	}
	return must(source.NewChanges(cfg))
}

// take reads up to so many batches as a new process, and commits.
func (a *accounts) take(batches int) []accountChange {
	feed := a.feed(source.ChangesConfig{})
	rows := must(a.process.read(a.ctx, feed, batches))
	require.NoError(a.t, feed.Publish(a.ctx))
	return rows
}

func (a *accounts) logStage() pipeline.Stage {
	log := medalliontest.Table[loggedChange](a.t, a.lake, "gold.log", lake.TableConfig{})
	return pipeline.Stage{Name: "log", Source: a.feed(source.ChangesConfig{}), Target: log}
}

func (a *accounts) mirrorStage() pipeline.Stage {
	return pipeline.Stage{
		Name:   "mirror",
		Source: a.feed(source.ChangesConfig{ForMerge: true}),
		Target: medalliontest.Table[account](a.t, a.lake, "gold.accounts", lake.TableConfig{}),
		Write:  pipeline.Merge(merge.Config{Key: byID, Deletes: merge.Deletes{Column: "_change_type", Value: "DELETE"}}),
	}
}

func TestChangesAreNumberedByRangeAndAnIdleRunMakesNoSnapshot(t *testing.T) {
	a := newAccounts(t)
	stage := a.logStage()
	must(stage.Run(a.ctx))
	assert.Empty(t, must(stage.Target.Snapshots(a.ctx)))

	a.become(account{1, "free"}, account{2, "free"})
	first := a.head()
	must(stage.Run(a.ctx))
	a.become(account{2, "paid"})
	must(lake.AppendStructs(a.ctx, a.table, []account{{3, "free"}}))
	second := a.head()
	must(stage.Run(a.ctx))
	medalliontest.AssertTable(t, stage.Target,
		loggedChange{accountChange{1, "free", "INSERT", 0}, first},
		loggedChange{accountChange{2, "free", "INSERT", 0}, first},
		loggedChange{accountChange{1, "free", "DELETE", 1}, second},
		loggedChange{accountChange{2, "free", "UPDATE_BEFORE", 1}, second},
		loggedChange{accountChange{2, "paid", "UPDATE_AFTER", 1}, second},
		loggedChange{accountChange{3, "free", "INSERT", 1}, second},
	)

	must(stage.Run(a.ctx))
	a.compact()
	require.NotEqual(t, second, a.head())
	must(stage.Run(a.ctx))
	assert.Len(t, must(stage.Target.Snapshots(a.ctx)), 2)
}

func TestSnapshotsThatChangeNoRowAreNotHeldForEver(t *testing.T) {
	a := newAccounts(t, account{1, "free"})
	stage := a.logStage()
	must(stage.Run(a.ctx))
	for i := range 32 {
		assert.Len(t, must(stage.Target.Snapshots(a.ctx)), 1)
		require.NoError(t, (*commit.Table)(a.table).Transact(a.ctx, func(tx *commit.Tx) error {
			tx.SetSchema(tx.View.WithText(fmt.Sprint("note", i)))
			return nil
		}))
		stage.Source = a.feed(source.ChangesConfig{Columns: []string{"id", "plan"}})
		must(stage.Run(a.ctx))
	}
	require.Len(t, must(a.table.Snapshots(a.ctx)), 33)
	must(maintenance.Expire(a.ctx, a.table, maintenance.ExpireConfig{OlderThan: maintenance.AnyAge}))
	assert.Len(t, must(a.table.Snapshots(a.ctx)), 1)
	assert.Len(t, medalliontest.Rows[loggedChange](t, stage.Target), 1)
}

func TestARangeIsFinishedAsItBeganWhateverHappensToTheTable(t *testing.T) {
	a := newAccounts(t, account{1, "free"}, account{2, "free"})
	a.take(-1)
	a.become(account{2, "paid"}, account{3, "free"})
	assert.Equal(t, []accountChange{{1, "free", "DELETE", 1}}, a.take(1))

	a.become(account{2, "gold"}, account{3, "free"})
	a.expire(true)
	assert.Equal(t, []accountChange{{2, "free", "UPDATE_BEFORE", 1}, {2, "paid", "UPDATE_AFTER", 1}}, a.take(1))
	assert.Equal(t, []accountChange{{3, "free", "INSERT", 1}}, a.take(-1))
	assert.Equal(t, []accountChange{{2, "paid", "UPDATE_BEFORE", 2}, {2, "gold", "UPDATE_AFTER", 2}}, a.take(-1))
	a.expire(true)
	assert.Len(t, must(a.table.Snapshots(a.ctx)), 1, "the hold has moved on")
}

func TestARangeIsFinishedAfterTheColumnThatChangedIsDropped(t *testing.T) {
	type row struct {
		ID   int64  `arrow:"id"`
		Type string `arrow:"_change_type"`
	}
	a, p := newAccounts(t, account{1, "free"}, account{2, "free"}), process[row]{t: t}
	must(p.read(a.ctx, a.feed(source.ChangesConfig{}), -1))
	a.become(account{2, "paid"}, account{3, "free"})
	must(p.read(a.ctx, a.feed(source.ChangesConfig{}), 1))
	otherengine.Commit(t, a.table, func(tx *table.Transaction) error {
		return tx.UpdateSchema(true, true).DeleteColumn([]string{"plan"}).Commit()
	})
	rest := must(p.read(a.ctx, a.feed(source.ChangesConfig{}), -1))
	assert.Equal(t, []row{{2, "UPDATE_BEFORE"}, {2, "UPDATE_AFTER"}, {3, "INSERT"}}, rest)
}

func TestAnotherKeyIsRefusedWithinARange(t *testing.T) {
	a := newAccounts(t, account{1, "free"}, account{2, "free"})
	a.take(-1)
	a.become(account{2, "paid"}, account{3, "free"})
	a.take(1)
	_, err := a.process.read(a.ctx, a.feed(source.ChangesConfig{Key: []string{"plan"}}), -1)
	assert.ErrorContains(t, err, "if Key or ForMerge has changed")
}

// unpublished is a feed whose process dies between each commit and what follows it.
type unpublished struct{ *source.Changes }

func (unpublished) Publish(context.Context) error { return nil }

func TestTheHoldSurvivesARollback(t *testing.T) {
	a := newAccounts(t, account{1, "free"})
	first := a.head()
	a.become(account{1, "paid"}, account{2, "paid"})
	stage := a.mirrorStage()
	must(stage.Run(a.ctx))

	a.rollBack(first)
	a.expire(true)
	stage.Source = unpublished{a.feed(source.ChangesConfig{ForMerge: true})}
	must(stage.Run(a.ctx))
	medalliontest.AssertTable(t, stage.Target, account{1, "free"})

	a.become(account{3, "free"})
	a.expire(true)
	must(stage.Run(a.ctx))
	medalliontest.AssertTable(t, stage.Target, account{3, "free"})
}

func TestARangeThatWasWrittenButNotSavedComesAgain(t *testing.T) {
	a := newAccounts(t, account{1, "free"})
	a.take(-1)
	saved := a.process.state
	a.become(account{1, "paid"})
	must(a.process.read(a.ctx, a.feed(source.ChangesConfig{}), -1))
	a.process.state = saved

	a.become(account{1, "free"})
	assert.Empty(t, a.take(0))
	assert.Equal(t, []accountChange{{1, "free", "UPDATE_BEFORE", 1}, {1, "paid", "UPDATE_AFTER", 1}}, a.take(-1))
	assert.Equal(t, []accountChange{{1, "paid", "UPDATE_BEFORE", 2}, {1, "free", "UPDATE_AFTER", 2}}, a.take(-1))
}

func TestChangesThatCannotBeToldAreAGap(t *testing.T) {
	for cause, damage := range map[string]func(a *accounts){
		"expired": func(a *accounts) { a.expire(false) },
		"recreated": func(a *accounts) {
			require.NoError(t, a.lake.Catalog().DropTable(a.ctx, []string{"silver", "accounts"}))
			a.table = medalliontest.Table(t, a.lake, "silver.accounts", lake.TableConfig{}, account{5, "free"})
		},
	} {
		a := newAccounts(t, account{1, "free"})
		a.take(-1)
		from := a.head()
		a.become(account{1, "paid"})
		damage(a)
		_, err := a.process.read(a.ctx, a.feed(source.ChangesConfig{}), -1)
		var gap *source.GapError
		require.ErrorAs(t, err, &gap)
		assert.Equal(t, []any{from, a.head(), cause}, []any{gap.From, gap.To, gap.Cause})
		assert.ErrorContains(t, err, "start again")
	}
}

func TestAMirrorBackfillsFromItsPositionAndRefusesAReplay(t *testing.T) {
	a := newAccounts(t, account{1, "free"}, account{2, "free"})
	stage := a.mirrorStage()
	must(stage.Run(a.ctx))
	must(lake.ReplaceStructs(a.ctx, stage.Target, lake.Filter{}, []account{{1, "wrong"}, {9, "wrong"}}))
	a.become(account{1, "paid"})

	must(stage.Backfill(a.ctx, pipeline.BackfillConfig{Where: lake.Equal("id", 2)}))
	medalliontest.AssertTable(t, stage.Target, account{1, "wrong"}, account{2, "free"}, account{9, "wrong"})
	must(stage.Backfill(a.ctx, pipeline.BackfillConfig{Replace: &lake.Filter{}}))
	medalliontest.AssertTable(t, stage.Target, account{1, "free"}, account{2, "free"})
	must(stage.Run(a.ctx))
	medalliontest.AssertTable(t, stage.Target, account{1, "paid"})

	_, err := stage.Replay(a.ctx, deadletter.ReplayConfig{})
	assert.ErrorContains(t, err, "with ForMerge, a replay")
}

func TestALogReplaysItsLettersAndRefusesABackfill(t *testing.T) {
	a, mended := newAccounts(t, account{1, "free"}, account{2, "odd"}), false
	letters := medalliontest.Table[deadletter.Letter](t, a.lake, "gold.letters", lake.TableConfig{})
	stage := a.logStage()
	stage.DeadLetters = must(deadletter.New(deadletter.Config{Stage: "log", Sink: deadletter.Table(letters)}))
	check := func(_ context.Context, c loggedChange) (loggedChange, error) {
		if c.Plan == "odd" && !mended {
			return c, errors.New("no such plan")
		}
		return c, nil
	}
	stage.Steps = []medallion.Step{deadletter.Map("check", check)}
	require.EqualValues(t, 1, must(stage.Run(a.ctx)).DeadLetters)
	mended = true
	must(stage.Replay(a.ctx, deadletter.ReplayConfig{}))
	medalliontest.AssertTable(t, stage.Target,
		loggedChange{accountChange{1, "free", "INSERT", 0}, a.head()},
		loggedChange{accountChange{2, "odd", "INSERT", 0}, a.head()},
	)

	_, err := stage.Backfill(a.ctx, pipeline.BackfillConfig{Replace: &lake.Filter{}})
	assert.ErrorContains(t, err, "a backfill cannot read past changes")
}

func TestARunGoesOnWithinALargeUpdateAndThenToTheHead(t *testing.T) {
	all := func(plan string) (rows []account) {
		for id := range int64(10_000) {
			rows = append(rows, account{id, plan})
		}
		return rows
	}
	a := newAccounts(t, all("free")...)
	stage := a.logStage()
	must(stage.Run(a.ctx))
	a.become(all("paid")...)

	killed, writes := stage, 0
	killed.CheckpointRows = 1
	killed.Write = func(ctx context.Context, tx *lake.Table, rows array.RecordReader) (medallion.Stats, error) {
		writes++
		if writes == 3 {
			return medallion.Stats{}, errors.New("killed")
		}
		return pipeline.Append()(ctx, tx, rows)
	}
	before, err := killed.Run(a.ctx)
	require.ErrorContains(t, err, "killed")
	require.Positive(t, before.Inserted)

	must(lake.AppendStructs(a.ctx, a.table, []account{{-1, "free"}}))
	stage.Source = a.feed(source.ChangesConfig{})
	assert.EqualValues(t, 20_001, before.Inserted+must(stage.Run(a.ctx)).Inserted)
	distinct := map[accountChange]bool{}
	for _, c := range medalliontest.Rows[accountChange](t, stage.Target) {
		distinct[c] = true
	}
	assert.Len(t, distinct, 30_001)
}

func TestAStageOfChangesSurvivesEveryFault(t *testing.T) {
	if testing.Short() {
		t.Skip("the sweep makes hundreds of runs")
	}
	states := [][]account{{{1, "free"}, {2, "free"}}, {{2, "paid"}, {3, "free"}}}
	medalliontest.Sweep(t, medalliontest.SweepConfig{
		Runs:     len(states),
		Parallel: true,
		Ignore:   []string{"_commit_snapshot_id"},
		Lake:     lake.Config{Clock: medalliontest.NewClock(eight.Add(time.Hour))},
		Run: func(ctx context.Context, l *lake.Lake, run int) error {
			silver, err := lake.EnsureTableOf[account](ctx, l, "silver.accounts", lake.TableConfig{})
			if err != nil {
				return err
			}
			log, err := lake.EnsureTableOf[loggedChange](ctx, l, "gold.log", lake.TableConfig{})
			if err != nil {
				return err
			}
			cfg := merge.Config{Key: byID, Mode: merge.MergeOnRead, DeleteMissing: &lake.Filter{}}
			if _, err := merge.Structs(ctx, silver, states[run], cfg); err != nil {
				return err
			}
			feed := must(source.NewChanges(source.ChangesConfig{Table: silver, Reader: "log", Key: byID}))
			_, err = pipeline.Stage{Name: "log", Source: feed, Target: log, CheckpointRows: 1}.Run(ctx)
			return err
		},
	})
}

func TestAPositionInChangesOpensAndABadOneIsRefused(t *testing.T) {
	feed := newAccounts(t).feed(source.ChangesConfig{})
	stored := must(os.ReadFile("testdata/changes-position-1.json"))
	require.NoError(t, feed.Restore(t.Context(), medallion.State{Value: stored}, nil))
	assert.JSONEq(t, string(stored), string(must(feed.Save(t.Context())).Value))
	for saved, want := range map[string]string{
		`{"format":2}`: "format 2",
		`{"format":1}`: "damaged",
		`{"format":1,"table":"t","within":{"to":1,"row":-1,"order":"0"}}`: "damaged",
	} {
		assert.ErrorContains(t, feed.Restore(t.Context(), medallion.State{Value: []byte(saved)}, nil), want)
	}
}

func TestABadChangesConfigIsRefusedByName(t *testing.T) {
	tbl := newAccounts(t).table
	for want, cfg := range map[string]source.ChangesConfig{
		"Table is required":    {Reader: "r"},
		"Reader is required":   {Table: tbl},
		"ForMerge needs a Key": {Table: tbl, Reader: "r", ForMerge: true},
	} {
		_, err := source.NewChanges(cfg)
		assert.ErrorContains(t, err, want)
	}
}
