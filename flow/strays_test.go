package flow_test

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/checkpoint"
	"github.com/medallion/medallion/flow"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/source"
)

func (s *site) strays(tables ...flow.Table) []flow.Stray {
	s.Helper()
	strays, err := s.open(tables...).Strays(s.ctx)
	require.NoError(s, err)
	return strays
}

func TestEachKindOfTableKnowsItsOwnCheckpointsAndHolds(t *testing.T) {
	s := newSite(t)
	s.deliverLines(Order{1, "DE", 5, 1}.line(), "{}")
	tables := []flow.Table{
		bronze,
		silver().With(flow.Options{PartitionBy: []string{"country"}}),
		gold,
		flow.Recompute("gold.orders", "silver.orders", "country", func(orders []Order) []Order { return orders }),
	}
	s.run(flow.Request{Replay: silverOnly}, tables...)
	assert.Empty(t, s.strays(tables...))
	assert.ElementsMatch(t, []flow.Stray{
		{Table: "silver.orders", Name: "derive.gold.sales", Hold: true},
		{Table: "silver.orders", Name: "gold.orders/silver.orders", Hold: true},
	}, s.strays(tables[:2]...))
}

func TestARenamedTableIsRefusedUntilItAdoptsItsCheckpoint(t *testing.T) {
	s := newSite(t)
	s.deliverLines(Order{1, "DE", 5, 1}.line(), "{}")
	s.run(flow.Request{}, bronze, flow.Append[Order]("silver.old", "bronze.orders"))
	_, err := s.lake.Catalog().RenameTable(s.ctx, []string{"silver", "old"}, []string{"silver", "new"})
	require.NoError(t, err)

	renamed := flow.Append[Order]("silver.new", "bronze.orders")
	_, err = s.tryOpen(bronze, renamed)
	require.ErrorContains(t, err, `Options{Checkpoint: "silver.old"}`)
	require.ErrorContains(t, err, "medallion checkpoint reset")

	adopted := renamed.With(flow.Options{Checkpoint: "silver.old"})
	s.deliver(Order{2, "DE", 1, 1})
	assert.EqualValues(t, 1, s.run(flow.Request{}, bronze, adopted)["silver.new"].Read)
	medalliontest.AssertTable(t, s.table("silver.new"), Order{1, "DE", 5, 1}, Order{2, "DE", 1, 1})
	assert.Empty(t, s.strays(bronze, adopted))
}

func TestAStrayHoldIsLoggedUntilItIsDroppedOrKnown(t *testing.T) {
	s := newSite(t)
	s.deliver(Order{1, "DE", 5, 1})
	s.run(flow.Request{}, bronze, silver())
	var log strings.Builder
	s.cfg.Logger = slog.New(slog.NewTextHandler(&log, nil))
	require.Len(t, s.strays(bronze), 1)
	assert.Contains(t, log.String(), "medallion checkpoint release")

	s.cfg.Foreign = silverOnly
	assert.Empty(t, s.strays(bronze))
	s.cfg.Foreign = nil
	require.NoError(t, checkpoint.Release(s.ctx, s.table("bronze.orders"), "silver.orders"))
	assert.Empty(t, s.strays(bronze))

	s.cfg.Name = "another"
	s.run(flow.Request{}, flow.Existing[source.Record]("bronze.orders"), silver())
	s.cfg.Name = "shop"
	assert.Empty(t, s.strays(bronze))
}

func TestTwoTablesCannotShareAHold(t *testing.T) {
	twin := flow.Append[Order]("silver.twin", "bronze.orders").With(flow.Options{Checkpoint: "silver.orders"})
	_, err := newSite(t).tryOpen(bronze, silver(), twin)
	require.ErrorContains(t, err, "under the same name")
}
