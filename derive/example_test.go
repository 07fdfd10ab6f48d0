package derive_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/medallion/medallion/derive"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/merge"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func temporaryLake(ctx context.Context) (l *lake.Lake, discard func()) {
	dir := must(os.MkdirTemp("", "lake"))
	l = must(lake.Open(ctx, dir, lake.Config{}))
	return l, func() { must(dir, errors.Join(l.Close(), os.RemoveAll(dir))) }
}

// A join follows a change to either side, and works out only the orders that it touches.
func ExampleNew() {
	type Order struct{ OrderID, CustomerID int }
	type Customer struct {
		CustomerID int
		Country    string
	}
	type Shipment struct {
		OrderID int
		Country string
	}
	type inputs struct {
		Orders    []Order
		Customers []Customer
	}
	join := func(_ context.Context, in inputs) (rows []Shipment, _ error) {
		countries := map[int]string{}
		for _, c := range in.Customers {
			countries[c.CustomerID] = c.Country
		}
		for _, o := range in.Orders {
			rows = append(rows, Shipment{o.OrderID, countries[o.CustomerID]})
		}
		return rows, nil
	}

	ctx := context.Background()
	l, discard := temporaryLake(ctx)
	defer discard()
	orders := must(lake.EnsureTableOf[Order](ctx, l, "silver.orders", lake.TableConfig{}))
	customers := must(lake.EnsureTableOf[Customer](ctx, l, "silver.customers", lake.TableConfig{}))
	shipments := must(derive.New(derive.Config{
		Target: must(lake.EnsureTableOf[Shipment](ctx, l, "gold.shipments", lake.TableConfig{})),
		Key:    []string{"OrderID"},
		Inputs: []derive.Input{
			{Table: orders},
			{Table: customers, Join: "orders", On: []string{"CustomerID"}},
		},
		Func: derive.Structs(join),
	}))

	byCustomer := merge.Config{Key: []string{"CustomerID"}}
	must(lake.AppendStructs(ctx, orders, []Order{{1, 7}, {2, 7}, {3, 8}}))
	must(merge.Structs(ctx, customers, []Customer{{7, "KR"}, {8, "DE"}}, byCustomer))
	fmt.Println(must(shipments.Run(ctx)).Keys, "orders at first")

	must(merge.Structs(ctx, customers, []Customer{{8, "FR"}}, byCustomer))
	fmt.Println(must(shipments.Run(ctx)).Keys, "after a move")
	// Output:
	// 3 orders at first
	// 1 after a move
}

// A rollup takes a deleted row back.
func ExampleNewRollup() {
	type Sale struct {
		Shop  string
		Cents int
	}
	type Takings struct {
		Shop        string
		Cents, Most int
	}
	ctx := context.Background()
	l, discard := temporaryLake(ctx)
	defer discard()
	sales := must(lake.EnsureTableOf[Sale](ctx, l, "silver.sales", lake.TableConfig{}))
	takings := must(lake.EnsureTableOf[Takings](ctx, l, "gold.takings", lake.TableConfig{}))
	rollup := must(derive.NewRollup(derive.RollupConfig{
		Source:     sales,
		Target:     takings,
		By:         []string{"Shop"},
		Aggregates: map[string]derive.Aggregate{"Cents": derive.Sum("Cents"), "Most": derive.Max("Cents")},
	}))

	must(lake.AppendStructs(ctx, sales, []Sale{{"pier", 250}, {"pier", 900}, {"pier", 100}}))
	must(rollup.Run(ctx))
	fmt.Println(must(lake.ReadStructs[Takings](ctx, takings, lake.Query{})))

	must(lake.ReplaceStructs[Sale](ctx, sales, lake.Equal("Cents", 900), nil))
	must(rollup.Run(ctx))
	fmt.Println(must(lake.ReadStructs[Takings](ctx, takings, lake.Query{})))
	// Output:
	// [{pier 1250 900}]
	// [{pier 350 250}]
}
