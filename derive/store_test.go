package derive_test

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/derive"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/merge"
)

type (
	order struct {
		ID       int64  `arrow:"id"`
		Customer *int32 `arrow:"customer"`
		Items    []item `arrow:"items"`
	}
	item struct {
		SKU string `arrow:"sku"`
		Qty *int64 `arrow:"qty"`
	}
	customer struct {
		ID     int64   `arrow:"id"`
		Region string  `arrow:"region"`
		Note   *string `arrow:"note"`
	}
	resident struct {
		ID     int64  `arrow:"id"`
		Region string `arrow:"region"`
	}
	region struct {
		Code string `arrow:"code"`
		Name string `arrow:"name"`
	}
	product struct {
		SKU      string `arrow:"sku"`
		Category string `arrow:"category"`
	}
	line struct {
		Order    int64   `arrow:"order"`
		SKU      string  `arrow:"sku"`
		Qty      *int64  `arrow:"qty"`
		Region   *string `arrow:"region"`
		Category string  `arrow:"category"`
	}
	total struct {
		Region   *string  `arrow:"region"`
		Category string   `arrow:"category"`
		Counted  int64    `arrow:"counted"`
		Orders   int64    `arrow:"orders"`
		Sum      *int64   `arrow:"sum"`
		Mean     *float64 `arrow:"mean"`
		Most     *int64   `arrow:"most"`
		First    *string  `arrow:"first"`
	}
	leader struct {
		Region   *string `arrow:"region"`
		Rank     int     `arrow:"rank"`
		Category string  `arrow:"category"`
	}
)

type lineInputs struct {
	Orders    []order
	Customers []resident
	Regions   []region
	Products  []product `arrow:"catalog"`
}

// linesOf has a left join to customers and on to regions, and an inner one to products.
func linesOf(_ context.Context, in lineInputs) (lines []line, _ error) {
	names := map[string]*string{}
	regions := map[int64]*string{}
	categories := map[string]string{}
	for _, r := range in.Regions {
		names[r.Code] = &r.Name
	}
	for _, c := range in.Customers {
		regions[c.ID] = names[c.Region]
	}
	for _, p := range in.Products {
		categories[p.SKU] = p.Category
	}
	for _, o := range in.Orders {
		var where *string
		if o.Customer != nil {
			where = regions[int64(*o.Customer)]
		}
		for _, it := range o.Items {
			if category, known := categories[it.SKU]; known {
				lines = append(lines, line{o.ID, it.SKU, it.Qty, where, category})
			}
		}
	}
	return lines, nil
}

// leadersOf ranks the two categories of each region that have the most orders.
func leadersOf(_ context.Context, in struct{ Totals []total }) (leaders []leader, _ error) {
	slices.SortFunc(in.Totals, func(a, b total) int {
		return cmp.Or(cmp.Compare(b.Orders, a.Orders), cmp.Compare(a.Category, b.Category))
	})
	ranks := map[string]int{}
	for _, t := range in.Totals {
		ranks[show(t.Region)]++
		if ranks[show(t.Region)] <= 2 {
			leaders = append(leaders, leader{t.Region, ranks[show(t.Region)], t.Category})
		}
	}
	return leaders, nil
}

func show[T any](v *T) string {
	if v == nil {
		return "NULL"
	}
	return fmt.Sprint(*v)
}

func ok[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// A store is four inputs, and a chain of three tables that are derived from them.
type store struct {
	t      require.TestingT
	ctx    context.Context
	budget int64

	orders, customers, regions, products *lake.Table
	lines, totals, leaders               *lake.Table
}

var namespaces atomic.Int64

func newStore(t *testing.T) *store {
	s := ok(openStore(medalliontest.Context(t), medalliontest.Lake(t), "store", onRead))
	s.t = t
	put(s, s.regions, region{"n", "north"}, region{"s", "south"})
	put(s, s.customers, customer{ID: 1, Region: "n"}, customer{ID: 2, Region: "s"})
	put(s, s.products, product{"pen", "office"}, product{"ink", "office"}, product{"tea", "food"})
	return s
}

var onRead = lake.TableConfig{Properties: map[string]string{"write.merge.mode": "merge-on-read"}}

func openStore(ctx context.Context, l *lake.Lake, namespace string, cfg lake.TableConfig) (*store, error) {
	s := &store{ctx: ctx}
	var errs [7]error
	s.orders, errs[0] = lake.EnsureTableOf[order](ctx, l, namespace+".orders", cfg)
	s.customers, errs[1] = lake.EnsureTableOf[customer](ctx, l, namespace+".customers", cfg)
	s.regions, errs[2] = lake.EnsureTableOf[region](ctx, l, namespace+".regions", cfg)
	s.products, errs[3] = lake.EnsureTableOf[product](ctx, l, namespace+".products", cfg)
	s.totals, errs[4] = lake.EnsureTableOf[total](ctx, l, namespace+".totals", cfg)
	s.leaders, errs[5] = lake.EnsureTableOf[leader](ctx, l, namespace+".leaders", cfg)
	cfg.PartitionBy, cfg.SortBy = []string{"category"}, []string{"sku"}
	s.lines, errs[6] = lake.EnsureTableOf[line](ctx, l, namespace+".lines", cfg)
	return s, cmp.Or(errs[:]...)
}

func (s *store) keyOf(table *lake.Table) string {
	return map[*lake.Table]string{s.orders: "id", s.customers: "id", s.regions: "code", s.products: "sku"}[table]
}

func put[T any](s *store, table *lake.Table, rows ...T) {
	_, err := merge.Structs(s.ctx, table, rows, merge.Config{Key: []string{s.keyOf(table)}})
	require.NoError(s.t, err)
}

func drop[T any](s *store, table *lake.Table, keys ...any) {
	_, err := merge.ReplaceStructs[T](s.ctx, table, lake.Equal(s.keyOf(table), keys...), nil, merge.ReplaceConfig{})
	require.NoError(s.t, err)
}

func orderOf(id int64, by int32, skus ...string) order {
	o := order{ID: id, Customer: &by}
	for _, sku := range skus {
		o.Items = append(o.Items, item{sku, new(int64(1))})
	}
	return o
}

func (s *store) linesConfig() derive.Config {
	return derive.Config{
		Target: s.lines,
		Key:    []string{"order"},
		Inputs: []derive.Input{
			{Table: s.orders, On: []string{"id"}},
			{Table: s.customers, Join: "orders", On: []string{"id"}, Equals: []string{"customer"}},
			{Table: s.regions, Join: "customers", On: []string{"code"}, Equals: []string{"region"}},
			{Table: s.products, Name: "catalog", Join: "orders", On: []string{"sku"}, Equals: []string{"items.sku"}},
		},
		Func:         derive.Structs(linesOf),
		MemoryBudget: s.budget,
	}
}

// chain returns the derived tables, each after its inputs.
func (s *store) chain() []*derive.Table {
	totals := derive.RollupConfig{
		Source: s.lines,
		Target: s.totals,
		By:     []string{"region", "category"},
		Aggregates: map[string]derive.Aggregate{
			"counted": derive.Count("qty"),
			"orders":  derive.CountDistinct("order"),
			"sum":     derive.Sum("qty"),
			"mean":    derive.Avg("qty"),
			"most":    derive.Max("qty"),
			"first":   derive.Min("sku"),
		},
		MemoryBudget: s.budget,
	}
	leaders := derive.Config{
		Target:       s.leaders,
		Key:          []string{"region"},
		Inputs:       []derive.Input{{Table: s.totals}},
		Func:         derive.Structs(leadersOf),
		MemoryBudget: s.budget,
	}
	return []*derive.Table{ok(derive.New(s.linesConfig())), ok(derive.NewRollup(totals)), ok(derive.New(leaders))}
}

func (s *store) run(table *derive.Table) derive.Result {
	result, err := table.Run(s.ctx)
	require.NoError(s.t, err)
	return result
}

func (s *store) runLines() derive.Result { return s.run(s.chain()[0]) }

func (s *store) runAll() (results []derive.Result) {
	for _, table := range s.chain() {
		results = append(results, s.run(table))
	}
	return results
}

func (s *store) snapshots(table *lake.Table) []lake.Snapshot { return ok(table.Snapshots(s.ctx)) }

func all[T any](s *store, table *lake.Table) []T {
	return ok(lake.ReadStructs[T](s.ctx, table, lake.Query{}))
}
