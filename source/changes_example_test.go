package source_test

import (
	"context"
	"fmt"
	"os"

	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/merge"
	"github.com/medallion/medallion/pipeline"
	"github.com/medallion/medallion/source"
)

// A stage keeps one table equal to another. The function must panics on an error.
func ExampleNewChanges() {
	type Customer struct {
		ID   int64  `arrow:"id"`
		City string `arrow:"city"`
	}
	ctx, dir := context.Background(), must(os.MkdirTemp("", "lake"))
	defer func() { _ = os.RemoveAll(dir) }()
	l := must(lake.Open(ctx, dir, lake.Config{}))
	defer func() { _ = l.Close() }()
	customers := must(lake.EnsureTableOf[Customer](ctx, l, "silver.customers", lake.TableConfig{}))
	mirror := must(lake.EnsureTableOf[Customer](ctx, l, "gold.customers", lake.TableConfig{}))

	key := []string{"id"}
	feed := must(source.NewChanges(source.ChangesConfig{Table: customers, Reader: "mirror", Key: key, ForMerge: true}))
	stage := pipeline.Stage{
		Name:   "mirror",
		Source: feed,
		Target: mirror,
		Write:  pipeline.Merge(merge.Config{Key: key, Deletes: merge.Deletes{Column: "_change_type", Value: "DELETE"}}),
	}
	for _, rows := range [][]Customer{{{1, "Oslo"}, {2, "Lima"}, {3, "Pune"}}, {{1, "Oslo"}, {2, "Quito"}}} {
		must(lake.ReplaceStructs(ctx, customers, lake.Filter{}, rows))
		stats := must(stage.Run(ctx))
		fmt.Println(stats.Inserted, "inserted,", stats.Updated, "updated,", stats.Deleted, "deleted")
	}
	// Output:
	// 3 inserted, 0 updated, 0 deleted
	// 0 inserted, 1 updated, 1 deleted
}
