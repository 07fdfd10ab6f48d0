package flow_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/medallion/medallion/derive"
	"github.com/medallion/medallion/flow"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/merge"
)

// A service opens a flow in its own lake. A program of its own needs only [flow.Main].
func ExampleOpen() {
	ctx := context.Background()
	dir := must(os.MkdirTemp("", "example"))
	defer func() { _ = os.RemoveAll(dir) }()
	orders := filepath.Join(dir, "orders.csv")
	const csv = "id,country,amount,version\n1,DE,5,1\n2,DE,7,1\n1,DE,6,2\n"
	if err := os.WriteFile(orders, []byte(csv), 0o600); err != nil {
		log.Panic(err)
	}
	l := must(lake.Open(ctx, filepath.Join(dir, "lake"), lake.Config{}))
	defer func() { _ = l.Close() }()

	latest := merge.Config{Key: []string{"id"}, Version: []string{"version"}}
	f := must(flow.Open(ctx, l, flow.Config{Tables: []flow.Table{
		flow.Files("bronze.orders", orders),
		flow.Merge[Order]("silver.orders", "bronze.orders", latest),
		flow.Rollup[Sales]("gold.sales", "silver.orders", flow.Aggregates{"total": derive.Sum("amount")}),
	}}))
	must(f.Run(ctx, flow.Request{}))

	fmt.Println(must(lake.ReadStructs[Sales](ctx, f.Table("gold.sales"), lake.Query{})))
	// Output: [{DE 13}]
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Panic(err)
	}
	return value
}
