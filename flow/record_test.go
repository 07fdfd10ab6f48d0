package flow_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/flow"
	"github.com/medallion/medallion/internal/runlog"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/pipeline"
)

func (s *site) recorded() (tasks []runlog.Task) {
	for task, err := range runlog.Tasks(s.ctx, s.lake) {
		require.NoError(s, err)
		tasks = append(tasks, task)
	}
	return tasks
}

func TestARunIsRecordedByTask(t *testing.T) {
	s := newSite(t)
	s.cfg.Clock = nil
	s.cfg.Limits = pipeline.Limits{Retries: 2, Backoff: time.Nanosecond}
	s.deliver(Order{1, "DE", 5, 1})
	broken := medallion.Map(func(context.Context, Order) (Order, error) { return Order{}, errors.New("no rates") })
	_, err := s.open(bronze, silver(broken), gold).Run(s.ctx, flow.Request{})
	require.ErrorContains(t, err, "no rates")

	tasks := s.recorded()
	require.Len(t, tasks, 3)
	snapshots, err := s.table("bronze.orders").Snapshots(s.ctx)
	require.NoError(t, err)
	raw, failed, skipped := tasks[0], tasks[1], tasks[2]
	assert.Equal(t, []any{"shop", "bronze.orders", "succeeded"}, []any{raw.Flow, raw.Table, raw.Status})
	assert.EqualValues(t, 1, raw.Inserted)
	assert.Nil(t, raw.Before)
	assert.Equal(t, &snapshots[0].ID, raw.After)
	assert.False(t, raw.Start.Before(raw.Run))
	assert.Positive(t, raw.Seconds)
	assert.Equal(t, "failed", failed.Status)
	assert.EqualValues(t, 2, failed.Retries)
	assert.Contains(t, *failed.Error, "no rates")
	assert.Equal(t, "skipped", skipped.Status)
	assert.Nil(t, skipped.Start)
}

func TestAShutdownIsRecordedAsStopped(t *testing.T) {
	s := newSite(t)
	s.deliver(Order{1, "DE", 5, 1})
	ctx, stop := context.WithCancel(s.ctx)
	defer stop()
	interrupt := medallion.Map(func(_ context.Context, o Order) (Order, error) {
		stop()
		return o, nil
	})
	_, err := s.open(bronze, silver(interrupt)).Run(ctx, flow.Request{})
	require.ErrorIs(t, err, context.Canceled)
	stopped := s.recorded()[1]
	assert.Equal(t, "stopped", stopped.Status)
	assert.Nil(t, stopped.Error)
}

func TestTheRecordStaysBounded(t *testing.T) {
	s := newSite(t)
	s.cfg.KeepRuns = 48 * time.Hour
	for id := range int64(12) {
		s.deliver(Order{id, "DE", 1, 1})
		s.run(flow.Request{}, bronze.With(flow.Options{NoMaintenance: true}))
		s.clock().Advance(24 * time.Hour)
	}
	assert.Len(t, s.recorded(), 3)
	snapshots, err := s.table(runlog.RunsTable).Snapshots(s.ctx)
	require.NoError(t, err)
	assert.Less(t, len(snapshots), 12)
}

func TestARunThatCannotBeRecordedSucceeds(t *testing.T) {
	s := newSite(t)
	var log strings.Builder
	s.cfg.Logger = slog.New(slog.NewTextHandler(&log, nil))
	for _, name := range []string{runlog.RunsTable, runlog.GraphTable} {
		medalliontest.Table(t, s.lake, name, lake.TableConfig{}, Sales{"another's table", 1})
	}
	s.deliver(Order{1, "DE", 5, 1})
	s.run(flow.Request{}, bronze, silver())
	medalliontest.AssertTable(t, s.table("silver.orders"), Order{1, "DE", 5, 1})
	assert.Contains(t, log.String(), "the run may not be recorded")
	assert.Contains(t, log.String(), "the graph may not be recorded")
}

func TestTheGraphFollowsTheDeclarationAndItsName(t *testing.T) {
	s := newSite(t)
	stored := func() (nodes []string) {
		graph, err := runlog.Graph(s.ctx, s.lake)
		require.NoError(t, err)
		for _, n := range graph {
			nodes = append(nodes, n.Flow+" "+n.Table+" "+n.How+" "+strings.Join(n.Inputs, ","))
		}
		return nodes
	}
	s.open(bronze, silver(), gold)
	s.open(bronze, silver())
	assert.Equal(t, []string{"shop bronze.orders files ", "shop silver.orders merge bronze.orders"}, stored())
	s.cfg.Name = "store"
	s.open(bronze, silver())
	assert.Equal(t, []string{"store bronze.orders files ", "store silver.orders merge bronze.orders"}, stored())
}
