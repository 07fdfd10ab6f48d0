package flow_test

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/deadletter"
	"github.com/medallion/medallion/flow"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/pipeline"
)

var silverOnly = []string{"silver.orders"}

func TestAChosenTableRunsWithWhatFeedsIt(t *testing.T) {
	s := newSite(t)
	s.deliver(Order{1, "DE", 5, 1})
	tasks := s.run(flow.Request{Only: silverOnly}, bronze, silver(), gold, flow.Files("bronze.other", "."))
	assert.ElementsMatch(t, []string{
		"bronze.orders", "silver.orders",
		"maintain bronze.orders", "maintain silver.orders", "maintain silver.orders_dead_letters",
	}, slices.Collect(maps.Keys(tasks)))
	medalliontest.AssertTable(t, s.table("silver.orders"), Order{1, "DE", 5, 1})
	medalliontest.AssertTable[Sales](t, s.table("gold.sales"))
}

func TestGoldFollowsAReplay(t *testing.T) {
	s := newSite(t)
	s.deliverLines(Order{1, "DE", 500, 1}.line(), `{"id":2,"country":"DE","amount":"ten","version":1}`)
	assert.EqualValues(t, 2, s.run(flow.Request{}, bronze, silver(atMost(99)), gold)["silver.orders"].DeadLetters)

	mend := deadletter.ReplayConfig{Repair: func(l deadletter.Letter) ([]byte, error) {
		return bytes.Replace(l.Payload, []byte(`"ten"`), []byte("10"), 1), nil
	}}
	for range 2 {
		s.run(flow.Request{Replay: silverOnly}, bronze, silver(atMost(999)).With(flow.Options{Replay: mend}), gold)
		medalliontest.AssertTable(t, s.table("gold.sales"), Sales{"DE", 510})
	}
}

func TestGoldFollowsABackfillAndARebuild(t *testing.T) {
	s := newSite(t)
	s.deliver(Order{1, "DE", 1, 1})
	s.run(flow.Request{}, bronze, silver(), gold)
	s.clock().Advance(time.Hour)
	s.deliver(Order{2, "JP", 2, 1})
	s.run(flow.Request{}, bronze, silver(), gold)

	s.run(flow.Request{Since: monday.Add(time.Minute)}, bronze, silver(times(10)), gold)
	medalliontest.AssertTable(t, s.table("gold.sales"), Sales{"DE", 1}, Sales{"JP", 20})
	s.run(flow.Request{Backfill: silverOnly}, bronze, silver(atMost(1), times(100)), gold)
	medalliontest.AssertTable(t, s.table("gold.sales"), Sales{"DE", 100}, Sales{"JP", 20})
	s.run(flow.Request{Rebuild: silverOnly}, bronze, silver(atMost(1), times(100)), gold)
	medalliontest.AssertTable(t, s.table("gold.sales"), Sales{"DE", 100})

	rebuilt := s.run(flow.Request{Rebuild: []string{"gold.sales"}}, bronze, silver(), gold)
	assert.Equal(t, "it was asked for", rebuilt["gold.sales"].Rebuilt)
}

func TestAnAppendedTableIsMadeAnewWithNoRowTwice(t *testing.T) {
	type Dated struct {
		Order
		At time.Time `arrow:"ingested_at"`
	}
	dated := flow.Append[Dated]("silver.orders", "bronze.orders")
	s := newSite(t)
	for id := range int64(2) {
		s.clock().Advance(time.Hour)
		s.deliver(Order{id, "DE", 1, 1})
		s.run(flow.Request{}, bronze, dated)
	}
	for _, r := range []flow.Request{{Since: monday.Add(90 * time.Minute)}, {Rebuild: silverOnly}} {
		assert.Positive(t, s.run(r, bronze, dated)["silver.orders"].Read)
		medalliontest.AssertTable(t, s.table("silver.orders"),
			Dated{Order{0, "DE", 1, 1}, monday.Add(time.Hour)}, Dated{Order{1, "DE", 1, 1}, monday.Add(2 * time.Hour)})
	}
}

func TestARecomputedTableIsRebuiltWithTodaysLogic(t *testing.T) {
	byCountry := silver().With(flow.Options{PartitionBy: []string{"country"}})
	each := func(amount int64) flow.Table {
		return flow.Recompute("gold.sales", "silver.orders", "country", func(orders []Order) (sales []Sales) {
			for _, o := range orders {
				sales = append(sales, Sales{o.Country, amount})
			}
			return sales
		})
	}
	s := newSite(t)
	s.deliver(Order{1, "DE", 1, 1}, Order{2, "JP", 1, 1})
	s.run(flow.Request{}, bronze, byCountry, each(1))
	s.deliver(Order{2, "US", 1, 2})
	s.run(flow.Request{Rebuild: []string{"gold.sales"}}, bronze, byCountry, each(2))
	medalliontest.AssertTable(t, s.table("gold.sales"), Sales{"DE", 2}, Sales{"US", 2})
}

func TestARequestThatCannotBeMetRunsNothing(t *testing.T) {
	s := newSite(t)
	s.deliver(Order{1, "DE", 1, 1})
	f := s.open(bronze, silver(), gold, flow.Append[Order]("silver.log", "bronze.orders"))
	before := s.state()
	for want, r := range map[string]flow.Request{
		`"gold.sale" is none of the declared`: {Only: []string{"gold.sale"}},
		"no dead letters":                     {Replay: []string{"gold.sales"}},
		"from no other table":                 {Rebuild: []string{"bronze.orders"}},
		"has no backfill":                     {Backfill: []string{"gold.sales"}},
		"appended to, so rebuild it":          {Backfill: []string{"silver.log"}},
		"nothing to backfill":                 {Only: []string{"bronze.orders"}, Since: monday},
	} {
		_, err := f.Run(s.ctx, r)
		assert.ErrorContains(t, err, want)
	}
	assert.Equal(t, before, s.state())
}

func TestAScheduleBackfillsOnce(t *testing.T) {
	s := newSite(t)
	s.deliver(Order{1, "DE", 1, 1})
	s.run(flow.Request{}, bronze, silver())

	ctx, stop := context.WithCancel(s.ctx)
	defer stop()
	var read []int64
	s.cfg.Clock = nil
	s.cfg.OnRun = func(r pipeline.Report) {
		read = append(read, r.Tasks[1].Read)
		if len(read) == 3 {
			stop()
		}
	}
	require.NoError(t, s.open(bronze, silver()).RunEvery(ctx, "1ms", flow.Request{Backfill: silverOnly}))
	assert.Equal(t, []int64{1, 0, 0}, read)
}
