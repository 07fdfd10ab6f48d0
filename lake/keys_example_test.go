package lake_test

import (
	"context"
	"fmt"
	"os"

	"github.com/medallion/medallion/lake"
)

func ExampleKeysOf() {
	type Key struct {
		Order string `arrow:"order"`
		Line  int32  `arrow:"line"`
	}
	type OrderLine struct {
		Key
		SKU string `arrow:"sku"`
	}
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "lake")
	defer func() { _ = os.RemoveAll(dir) }()

	l, err := lake.Open(ctx, dir, lake.Config{})
	if err != nil {
		panic(err)
	}
	defer func() { _ = l.Close() }()
	lines, err := lake.EnsureTableOf[OrderLine](ctx, l, "silver.lines", lake.TableConfig{})
	if err != nil {
		panic(err)
	}
	rows := []OrderLine{{Key{"A", 1}, "tea"}, {Key{"A", 2}, "milk"}, {Key{"B", 1}, "rice"}}
	if _, err := lake.AppendStructs(ctx, lines, rows); err != nil {
		panic(err)
	}

	wanted := lake.KeysOf([]Key{{"A", 2}, {"B", 2}})
	found, err := lake.ReadStructs[OrderLine](ctx, lines, lake.Query{Where: wanted})
	if err != nil {
		panic(err)
	}
	fmt.Println(found)
	// Output:
	// [{{A 2} milk}]
}
