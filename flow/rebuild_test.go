package flow_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/flow"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/merge"
)

func (s *site) refuses(r flow.Request, why string, tables ...flow.Table) {
	s.Helper()
	_, err := s.open(tables...).Run(s.ctx, r)
	require.ErrorContains(s, err, why)
}

func TestAChainOfAppendsIsRebuiltTogether(t *testing.T) {
	chain := func(factor int64) []flow.Table {
		log := flow.Append[Order]("silver.log", "bronze.orders", times(factor))
		return []flow.Table{bronze, log, flow.Merge[Order]("silver.orders", "silver.log", latest), gold}
	}
	s := newSite(t)
	s.deliver(Order{1, "DE", 1, 1})
	s.run(flow.Request{}, chain(1)...)

	s.refuses(flow.Request{Rebuild: []string{"silver.log"}}, `"silver.orders" takes only its new rows`, chain(10)...)
	s.deliver(Order{2, "DE", 2, 1})
	s.run(flow.Request{Rebuild: []string{"silver.log", "silver.orders"}}, chain(10)...)
	s.deliver(Order{3, "DE", 3, 1})
	assert.EqualValues(t, 1, s.run(flow.Request{}, chain(10)...)["silver.orders"].Read)
	assert.Len(t, medalliontest.Rows[Order](t, s.table("silver.log")), 3)
	medalliontest.AssertTable(t, s.table("gold.sales"), Sales{"DE", 60})
}

func TestARebuildGetsPastAnInputThatWasRewritten(t *testing.T) {
	s := newSite(t)
	theirs := medalliontest.Table(t, s.lake, "other.orders", lake.TableConfig{}, Order{1, "DE", 1, 1})
	tables := []flow.Table{flow.Existing[Order]("other.orders"), flow.Append[Order]("silver.orders", "other.orders")}
	s.run(flow.Request{}, tables...)

	for _, now := range [][]Order{{{2, "JP", 2, 1}}, nil} {
		_, err := merge.Structs(s.ctx, theirs, now, merge.Config{Key: []string{"id"}, DeleteMissing: &lake.Filter{}})
		require.NoError(t, err)
		s.refuses(flow.Request{}, `or rebuild "silver.orders"`, tables...)
		s.run(flow.Request{Rebuild: silverOnly}, tables...)
		s.run(flow.Request{}, tables...)
		medalliontest.AssertTable(t, s.table("silver.orders"), now...)
	}
}

func TestAReplayBringsNoDeletedRowBack(t *testing.T) {
	type Event struct {
		Order
		Gone *bool `arrow:"gone"`
	}
	cfg := latest
	cfg.Deletes.Column = "gone"
	orders := func(limit int64) flow.Table {
		return flow.Merge[Order]("silver.orders", "bronze.orders", cfg, decoderOf[Event](),
			rejecting(func(e Event) bool { return e.Amount > limit }))
	}
	s := newSite(t)
	s.deliver(Order{1, "DE", 500, 1}, Order{2, "DE", 500, 1})
	s.deliverLines(`{"id":1,"country":"DE","amount":0,"version":2,"gone":true}`)
	s.run(flow.Request{}, bronze, orders(99))

	s.refuses(flow.Request{Replay: silverOnly}, "could bring back a row", bronze, orders(999))
	s.run(flow.Request{Replay: silverOnly, Backfill: silverOnly}, bronze, orders(999))
	medalliontest.AssertTable(t, s.table("silver.orders"), Order{2, "DE", 500, 1})
}

func TestATableThatWasDerivedMeanwhileIsNotAppendedTo(t *testing.T) {
	s := newSite(t)
	s.deliver(Order{1, "DE", 1, 1})
	log := flow.Append[Order]("silver.log", "bronze.orders")
	copied := flow.Append[Order]("silver.orders", "silver.log")
	s.run(flow.Request{}, bronze, log, copied)
	s.deliver(Order{2, "DE", 1, 1})
	derived := flow.Derive[Order]("silver.orders", latest.Key, identity, flow.Input{Table: "silver.log", Name: "orders"})
	s.run(flow.Request{Rebuild: silverOnly}, bronze, log, derived)

	_, err := s.tryOpen(bronze, log, copied)
	require.ErrorContains(t, err, "rows of a derived table")
}
