package derive_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/medallion/medallion/internal/testing/proptest"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/maintenance"
	"github.com/medallion/medallion/medalliontest"
)

func TestAfterAnyHistoryEachTableEqualsItsRebuild(t *testing.T) {
	ctx, l := medalliontest.Context(t), medalliontest.Lake(t)
	proptest.Check(t, 25, func(t *rapid.T) {
		cfg := lake.TableConfig{FormatVersion: rapid.IntRange(2, 3).Draw(t, "format"), Properties: map[string]string{
			"write.merge.mode":             rapid.SampledFrom([]string{"merge-on-read", "copy-on-write"}).Draw(t, "mode"),
			"medallion.key-index.min-rows": rapid.SampledFrom([]string{"1", "1024"}).Draw(t, "indexed"),
		}}
		s := ok(openStore(ctx, l, fmt.Sprint("store", namespaces.Add(1)), cfg))
		s.t, s.budget = t, rapid.SampledFrom([]int64{0, 0, 2000}).Draw(t, "budget")
		for _, input := range s.tables()[:4] {
			s.upsert(t, input, 6)
		}
		for range 5 {
			for range rapid.IntRange(1, 5).Draw(t, "events") {
				s.disturb(t)
			}
			s.runAll()
			s.checkAgainstModel()
		}
		for _, table := range s.chain() {
			require.NoError(t, table.Verify(ctx))
		}
	})
}

func (s *store) tables() []*lake.Table {
	return []*lake.Table{s.orders, s.customers, s.regions, s.products, s.lines, s.totals, s.leaders}
}

var (
	anyID   = rapid.Int64Range(0, 7)
	anyCode = rapid.SampledFrom([]string{"", "a", "b", "c"})
	anyItem = rapid.Custom(func(t *rapid.T) item {
		return item{anyCode.Draw(t, "sku"), rapid.Ptr(rapid.Int64Range(-2, 2), true).Draw(t, "qty")}
	})
)

// disturb does one thing that can happen between two rounds.
func (s *store) disturb(t *rapid.T) {
	input := s.tables()[rapid.SampledFrom([]int{0, 0, 0, 1, 2, 3}).Draw(t, "input")]
	table := s.tables()[rapid.IntRange(0, 6).Draw(t, "table")]
	events := []string{"put", "put", "put", "drop", "run", "tidy", "expire", "roll back"}
	switch rapid.SampledFrom(events).Draw(t, "event") {
	case "put":
		s.upsert(t, input, 3)
	case "drop":
		s.delete(t, input)
	case "run": // perhaps before its own input has run
		s.run(s.chain()[rapid.IntRange(0, 2).Draw(t, "derived")])
	case "tidy":
		ok(maintenance.Run(s.ctx, table, tidyUp))
	case "expire":
		ok(maintenance.Expire(s.ctx, table, ignoringHolds))
	default:
		if history := s.snapshots(table); len(history) > 0 {
			to := history[rapid.IntRange(0, len(history)-1).Draw(t, "back")]
			ok(maintenance.Rollback(s.ctx, table, maintenance.RollbackConfig{SnapshotID: to.ID}))
		}
	}
}

func some[T any, K comparable](t *rapid.T, n int, key *rapid.Generator[K], row func(K) T) (rows []T) {
	for _, k := range rapid.SliceOfNDistinct(key, n/2, n, rapid.ID).Draw(t, "keys") {
		rows = append(rows, row(k))
	}
	return rows
}

func (s *store) upsert(t *rapid.T, input *lake.Table, n int) {
	code := func() string { return anyCode.Draw(t, "code") }
	switch input {
	case s.orders:
		put(s, input, some(t, n, anyID, func(id int64) order {
			by := rapid.Ptr(rapid.Int32Range(0, 7), true).Draw(t, "customer")
			return order{id, by, rapid.SliceOfN(anyItem, 0, 4).Draw(t, "items")}
		})...)
	case s.customers:
		put(s, input, some(t, n, anyID, func(id int64) customer { return customer{ID: id, Region: code()} })...)
	case s.regions:
		put(s, input, some(t, min(n, 4), anyCode, func(c string) region { return region{c, code()} })...)
	default:
		put(s, input, some(t, min(n, 4), anyCode, func(sku string) product { return product{sku, code()} })...)
	}
}

func (s *store) delete(t *rapid.T, input *lake.Table) {
	switch input {
	case s.orders:
		drop[order](s, input, anyID.Draw(t, "id"), anyID.Draw(t, "id"))
	case s.customers:
		drop[customer](s, input, anyID.Draw(t, "id"))
	case s.regions:
		drop[region](s, input, anyCode.Draw(t, "code"))
	default:
		drop[product](s, input, anyCode.Draw(t, "sku"))
	}
}

// checkAgainstModel works the three tables out from whole inputs, without the package.
func (s *store) checkAgainstModel() {
	in := lineInputs{
		Orders:    all[order](s, s.orders),
		Customers: all[resident](s, s.customers),
		Regions:   all[region](s, s.regions),
		Products:  all[product](s, s.products),
	}
	lines := ok(linesOf(s.ctx, in))
	totals := totalsOf(lines)
	leaders := ok(leadersOf(s.ctx, struct{ Totals []total }{totals}))
	require.Equal(s.t, texts(lines), texts(all[line](s, s.lines)))
	require.Equal(s.t, texts(totals), texts(all[total](s, s.totals)))
	require.Equal(s.t, texts(leaders), texts(all[leader](s, s.leaders)))
}

func texts[T any](rows []T) (texts []string) {
	for _, row := range rows {
		texts = append(texts, string(ok(json.Marshal(row))))
	}
	slices.Sort(texts)
	return texts
}

func totalsOf(lines []line) (totals []total) {
	groups := map[[2]string][]line{}
	for _, l := range lines {
		key := [2]string{show(l.Region), l.Category}
		groups[key] = append(groups[key], l)
	}
	for _, group := range groups {
		totals = append(totals, totalOf(group))
	}
	return totals
}

func totalOf(group []line) total {
	var quantities []int64
	var sum int64
	orders, first := map[int64]bool{}, group[0].SKU
	for _, l := range group {
		orders[l.Order] = true
		first = min(first, l.SKU)
		if l.Qty != nil {
			quantities = append(quantities, *l.Qty)
			sum += *l.Qty
		}
	}
	t := total{Region: group[0].Region, Category: group[0].Category, Orders: int64(len(orders)), First: &first}
	t.Counted = int64(len(quantities))
	if t.Counted > 0 {
		t.Sum = &sum
		t.Mean = new(float64(sum) / float64(t.Counted))
		t.Most = new(slices.Max(quantities))
	}
	return t
}
