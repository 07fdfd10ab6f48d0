//go:build duckdb_arrow

package duckdb_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/medallion/medallion/derive"
	"github.com/medallion/medallion/derive/duckdb"
	"github.com/medallion/medallion/lake"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func ExampleSQL() {
	type Customer struct {
		ID   int64  `arrow:"customer_id"`
		Name string `arrow:"name"`
	}
	type Order struct {
		Customer int64 `arrow:"customer_id"`
		Cents    int64 `arrow:"cents"`
	}
	type Spending struct {
		Customer
		Cents int64 `arrow:"cents"`
	}

	ctx := context.Background()
	dir := must(os.MkdirTemp("", "lake"))
	defer func() { _ = os.RemoveAll(dir) }()
	l := must(lake.Open(ctx, dir, lake.Config{}))
	defer func() { _ = l.Close() }()
	customers := must(lake.EnsureTableOf[Customer](ctx, l, "silver.customers", lake.TableConfig{}))
	orders := must(lake.EnsureTableOf[Order](ctx, l, "silver.orders", lake.TableConfig{}))
	spending := must(lake.EnsureTableOf[Spending](ctx, l, "gold.spending", lake.TableConfig{}))

	derived := must(derive.New(derive.Config{
		Target: spending,
		Key:    []string{"customer_id"},
		Inputs: []derive.Input{{Table: customers}, {Table: orders}},
		Func: duckdb.SQL(`
			SELECT customer_id, name, sum(cents) AS cents
			FROM customers JOIN orders USING (customer_id)
			GROUP BY ALL`),
	}))

	must(lake.AppendStructs(ctx, customers, []Customer{{1, "Ada"}, {2, "Bo"}}))
	must(lake.AppendStructs(ctx, orders, []Order{{1, 500}, {2, 300}}))
	must(derived.Run(ctx))

	must(lake.AppendStructs(ctx, orders, []Order{{2, 150}}))
	fmt.Println("keys worked out:", must(derived.Run(ctx)).Keys)
	fmt.Println(must(lake.ReadStructs[Spending](ctx, spending, lake.Query{Where: lake.Equal("name", "Bo")})))
	// Output:
	// keys worked out: 1
	// [{{2 Bo} 450}]
}
