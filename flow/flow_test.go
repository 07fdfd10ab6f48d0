package flow_test

import (
	"context"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/deadletter"
	"github.com/medallion/medallion/dedup"
	"github.com/medallion/medallion/derive"
	"github.com/medallion/medallion/flow"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/maintenance"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/merge"
	"github.com/medallion/medallion/pipeline"
	"github.com/medallion/medallion/source/debezium"
	"github.com/medallion/medallion/source/kafka"
)

func TestTablesInAnyOrderRunAfterTheirInputs(t *testing.T) {
	s := newSite(t)
	s.deliver(Order{1, "DE", 5, 1}, Order{2, "DE", 7, 1}, Order{1, "JP", 6, 2})
	s.deliverLines(`{"id":"three"}`)
	report, err := s.open(gold, silver(), bronze).Run(s.ctx, flow.Request{})
	require.NoError(t, err)

	var names []string
	for _, task := range report.Tasks {
		names = append(names, task.Name)
	}
	assert.Equal(t, []string{
		"bronze.orders", "silver.orders", "gold.sales",
		"maintain bronze.orders", "maintain silver.orders", "maintain silver.orders_dead_letters", "maintain gold.sales",
	}, names)
	medalliontest.AssertTable(t, s.table("gold.sales"), Sales{"DE", 7}, Sales{"JP", 6})
	assert.Len(t, medalliontest.Rows[deadletter.Letter](t, s.table("silver.orders_dead_letters")), 1)

	before := s.state()
	s.run(flow.Request{}, gold, silver(), bronze)
	assert.Equal(t, before, s.state(), "an idle run writes nothing, not even its record")
}

func TestAllFaultsComeTogetherBeforeAnyWrite(t *testing.T) {
	type Pair struct{ Left, Right chan int }
	orders := func(name string, opts flow.Options, steps ...medallion.Step) flow.Table {
		return flow.Append[Order](name, "bronze.orders", steps...).With(opts)
	}
	faulty := map[string]flow.Table{
		`"bronze.orders": it is declared twice`: bronze,
		`is empty`:                              {},
		`"nameless": its name is not`:           orders("nameless", flow.Options{}),
		`"medallion.runs": the namespace`:       orders("medallion.runs", flow.Options{}),
		`"a.input": its input "bronze.ordrs"`:   flow.Append[Order]("a.input", "bronze.ordrs"),
		`"a.loop": it is made from itself`:      flow.Rollup[Sales]("a.loop", "a.loop", total),
		`"a.struct": .*chan`:                    flow.Append[Pair]("a.struct", "bronze.orders"),
		`"a.key": .*"ide"`: flow.Merge[Order]("a.key", "bronze.orders",
			merge.Config{Key: []string{"ide"}}),
		`"a.part": .*no column "ts"`:         orders("a.part", flow.Options{PartitionBy: []string{"day(ts)"}}),
		`"a.idle": Options.Version does not`: orders("a.idle", flow.Options{Version: 2}),
		`"a.nil": step 1 is nil`:             orders("a.nil", flow.Options{}, nil),
		`"a.step": dedup`: orders("a.step", flow.Options{},
			flow.Step(dedup.New(dedup.Config{Window: -1}))),
		`"a.seen": .*"who"`: orders("a.seen", flow.Options{},
			flow.Step(dedup.New(dedup.Config{Key: []string{"who"}}))),
		`"a.upkeep": .*negative`: orders("a.upkeep", flow.Options{Maintenance: &maintenance.Policy{SpareManifests: -1}}),
		`"a.sum": .*"amont"`: flow.Rollup[Sales]("a.sum", "silver.orders",
			flow.Aggregates{"total": derive.Sum("amont")}),
		`"a.join": .*"sku"`: flow.Derive[Order]("a.join", []string{"sku"}, identity,
			flow.Input{Table: "silver.orders"}),
		`"a.copy": .*use Derive`:  flow.Append[Order]("a.copy", "silver.orders"),
		`"a.absent": .*not exist`: flow.Existing[Order]("a.absent"),
		`"a.days": .*no column "day"`: flow.Recompute("a.days", "silver.orders", "day",
			func(rows []Order) []Order { return rows }),
	}
	s := newSite(t)
	_, err := s.tryOpen(append([]flow.Table{bronze, silver()}, slices.Collect(maps.Values(faulty))...)...)
	require.Error(t, err)
	for want := range faulty {
		assert.Regexp(t, want, err.Error())
	}
	assert.Empty(t, s.state())
}

func TestATableFollowsItsStructUnlessAnotherCannot(t *testing.T) {
	type (
		Noted struct {
			Order
			Note *string `arrow:"note"`
		}
		Textual struct {
			Country int64 `arrow:"country"`
			Total   int64 `arrow:"total"`
		}
	)
	s := newSite(t)
	s.deliver(Order{1, "DE", 5, 1})
	s.run(flow.Request{}, bronze, silver(), gold)
	noted := flow.Merge[Noted]("silver.orders", "bronze.orders", latest)

	before := s.state()
	_, err := s.tryOpen(bronze, noted, flow.Rollup[Textual]("gold.sales", "silver.orders", total))
	require.ErrorContains(t, err, "country")
	assert.Equal(t, before, s.state())

	s.deliverLines(`{"id":2,"country":"DE","amount":1,"version":1,"note":"gift"}`)
	s.run(flow.Request{}, bronze, noted, gold)
	medalliontest.AssertTable(t, s.table("silver.orders"),
		Noted{Order{1, "DE", 5, 1}, nil}, Noted{Order{2, "DE", 1, 1}, new("gift")})
	medalliontest.AssertTable(t, s.table("gold.sales"), Sales{"DE", 6})
}

func TestOptionsReplaceTheDefaults(t *testing.T) {
	s := newSite(t)
	s.deliverLines(`{"id":"one"}`)
	s.cfg.NoRecord = true
	raw := bronze.With(flow.Options{NoMaintenance: true})
	tasks := s.run(flow.Request{}, raw, silver().With(flow.Options{DeadLetters: "bad.records", NoMaintenance: true}))
	assert.Len(t, tasks, 2)
	tables := slices.Collect(maps.Keys(s.state()))
	assert.ElementsMatch(t, []string{"bronze.orders", "silver.orders", "bad.records"}, tables)

	s.deliverLines(`{"id":"two"}`)
	_, err := s.open(raw, silver().With(flow.Options{NoDeadLetters: true})).Run(s.ctx, flow.Request{})
	require.ErrorContains(t, err, `"two"`)
}

func TestADecoderAmongTheStepsReplacesTheDefault(t *testing.T) {
	type Sale struct {
		Land string `arrow:"land"`
	}
	decode := decoderOf[Sale]()
	count := medallion.Map(func(_ context.Context, s Sale) (Sales, error) { return Sales{s.Land, 1}, nil })
	s := newSite(t)
	s.deliverLines(`{"land":"DE"}`)
	s.run(flow.Request{}, bronze, flow.Append[Sales]("silver.sales", "bronze.orders", decode, count))
	medalliontest.AssertTable(t, s.table("silver.sales"), Sales{"DE", 1})
}

func TestAnExistingTableIsReadAndLeftAlone(t *testing.T) {
	s := newSite(t)
	medalliontest.Table(t, s.lake, "silver.orders", lake.TableConfig{}, Order{1, "DE", 5, 1})
	before := s.state()["silver.orders"]
	tasks := s.run(flow.Request{}, flow.Existing[Order]("silver.orders"), gold)
	assert.Len(t, tasks, 2)
	assert.Equal(t, before, s.state()["silver.orders"])
	medalliontest.AssertTable(t, s.table("gold.sales"), Sales{"DE", 5})
}

func TestAStageOfOnesOwnMirrorsADatabase(t *testing.T) {
	type Key struct {
		ID int64 `arrow:"id"`
	}
	mirror := func(_ context.Context, _ *lake.Lake, s *pipeline.Stage) (err error) {
		*s, err = debezium.Mirror(debezium.Config{Source: s.Source, Target: s.Target, Key: []string{"id"}})
		return err
	}
	f := medalliontest.NewFlow(t, flow.Config{Tables: []flow.Table{
		flow.Existing[kafka.Record]("bronze.events"),
		flow.Append[Key]("silver.orders", "bronze.events").With(flow.Options{Stage: mirror}),
	}})
	const event = `{"after":{"id":1,"country":"DE"},"op":"c","ts_ms":1,` +
		`"source":{"connector":"postgresql","lsn":1,"ts_ms":1}}`
	medalliontest.Feed(f, "bronze.events",
		kafka.Record{Topic: "orders", Payload: []byte(event), Timestamp: monday, IngestedAt: monday},
		kafka.Record{Topic: "orders", Offset: 1, Payload: []byte("{}"), Timestamp: monday, IngestedAt: monday})
	f.Run()
	medalliontest.AssertTable(t, f.Table("silver.orders"), Key{1})
	f.AssertRejected("silver.orders", "{}", "")
}

func TestAFlowSurvivesEveryFault(t *testing.T) {
	if testing.Short() {
		t.Skip("it runs the flow once for each fault")
	}
	s := newSite(t)
	s.deliverLines(Order{1, "DE", 5, 1}.line(), `{"id":"two"}`)
	medalliontest.Sweep(t, medalliontest.SweepConfig{
		Parallel: true,
		Run: func(ctx context.Context, l *lake.Lake, _ int) error {
			clock := medalliontest.NewClock(time.Unix(0, 0))
			unkept := flow.Options{NoMaintenance: true}
			tables := []flow.Table{bronze.With(unkept), silver().With(unkept)}
			f, err := flow.Open(ctx, l, flow.Config{Tables: tables, Input: s.cfg.Input, Clock: clock})
			if err == nil {
				_, err = f.Run(ctx, flow.Request{})
			}
			return err
		},
	})
}
