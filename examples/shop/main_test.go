package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/flow"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/medalliontest"
)

func march(day int) *time.Time { return new(time.Date(2026, time.March, day, 0, 0, 0, 0, time.UTC)) }

func TestALineHasTheCountryOfItsDayAndTheCategoryOfToday(t *testing.T) {
	price := decimal.RequireFromString("0.10")
	lines, err := orderLines(t.Context(), lineInputs{
		Orders: []Order{
			{ID: "o1", CustomerID: new("c1"), PlacedAt: march(2), Items: []Item{{"pen", 3, price}, {"new", 1, price}}},
			{ID: "o2", CustomerID: new("c1"), PlacedAt: march(5), Items: []Item{{"pen", 1, price}}},
			{ID: "o3", Deleted: new(true), Items: []Item{{"pen", 1, price}}},
		},
		Customers: []Customer{
			{"c1", new("KR"), *march(1), march(5)},
			{"c1", new("JP"), *march(5), nil},
		},
		Products: []Product{{SKU: "pen", Category: new("office")}},
	})
	require.NoError(t, err)
	medalliontest.AssertRows(t, lines,
		Line{"o1", 1, march(2), new("c1"), "pen", decimal.RequireFromString("0.30"), new("KR"), new("office")},
		Line{"o1", 2, march(2), new("c1"), "new", price, new("KR"), nil},
		Line{"o2", 1, march(5), new("c1"), "pen", price, new("JP"), new("office")})
}

func TestATieForThirdPlaceGoesToTheLowerSKU(t *testing.T) {
	sale := func(day int, sku string, cents int64) Sales { return Sales{march(day), sku, decimal128.FromI64(cents)} }
	sales := []Sales{sale(1, "d", 5), sale(1, "a", 7), sale(2, "a", 1), sale(1, "c", 5), sale(1, "b", 9)}
	top, err := topProducts(t.Context(), struct{ Sales []Sales }{sales})
	require.NoError(t, err)
	medalliontest.AssertRows(t, top, Top{1, sales[4]}, Top{2, sales[1]}, Top{3, sales[3]}, Top{1, sales[2]})
}

// runOn returns the stats of each task.
func runOn(t *testing.T, l *lake.Lake, input string) map[string]medallion.Stats {
	t.Helper()
	ctx, cfg := medalliontest.Context(t), declare()
	cfg.Input = input
	f, err := flow.Open(ctx, l, cfg)
	require.NoError(t, err)
	report, err := f.Run(ctx, flow.Request{})
	require.NoError(t, err)
	stats := map[string]medallion.Stats{}
	for _, task := range report.Tasks {
		stats[task.Name] = task.Stats
	}
	return stats
}

func same[T any](t *testing.T, name string, got, want *lake.Lake) {
	t.Helper()
	rows := func(l *lake.Lake) []T {
		table, err := l.Table(t.Context(), name)
		require.NoError(t, err)
		return medalliontest.Rows[T](t, table)
	}
	require.NotEmpty(t, rows(want))
	medalliontest.AssertRows(t, rows(got), rows(want)...)
}

func TestRoundByRoundGivesWhatOneRunOfAllGives(t *testing.T) {
	input, stepwise := filepath.Join(t.TempDir(), "feed"), medalliontest.Lake(t)
	for round := range 7 {
		require.NoError(t, generate(input, round))
		for name, stats := range runOn(t, stepwise, input) {
			if round > 0 {
				assert.Empty(t, stats.Rebuilt, name)
			}
		}
	}
	atOnce := medalliontest.Lake(t)
	runOn(t, atOnce, input)
	same[Line](t, "silver.order_lines", stepwise, atOnce)
	same[Revenue](t, "gold.revenue_daily", stepwise, atOnce)
	same[Lifetime](t, "gold.customer_lifetime", stepwise, atOnce)
	same[Top](t, "gold.top_products", stepwise, atOnce)

	for name, stats := range runOn(t, atOnce, input) {
		assert.Zero(t, stats, name)
	}
}

func TestADeletedOrderLeavesGold(t *testing.T) {
	f := medalliontest.NewFlow(t, declare())
	pens := []Item{{"pen", 3, decimal.RequireFromString("0.10")}}
	medalliontest.Feed(f, "bronze.orders", Order{ID: "o1", Version: 1, PlacedAt: march(2), Items: pens})
	f.Run()
	medalliontest.AssertTable(t, f.Table("gold.top_products"), Top{1, Sales{march(2), "pen", decimal128.FromI64(30)}})

	medalliontest.Feed(f, "bronze.orders", `{"order_id":"o1","version":2,"deleted":true}`, `{"order_id":"o2"}`)
	f.Run()
	medalliontest.AssertTable[Top](t, f.Table("gold.top_products"))
	f.AssertRejected("silver.orders", "o2", `"version" has no value`)
}

// The test binary stands in for the command.
func TestMain(m *testing.M) {
	if os.Getenv("SHOP_AS_COMMAND") != "" {
		main()
	}
	os.Exit(m.Run())
}

func TestItRunsWithNoFlags(t *testing.T) {
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env, cmd.Stderr = append(os.Environ(), "SHOP_AS_COMMAND=1"), t.Output()
	out, err := cmd.Output()
	require.NoError(t, err)
	assert.Regexp(t, `(?m)^gold.top_products .* inserted 30\b`, string(out))
}
