package main

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"time"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/deadletter"
	"github.com/medallion/medallion/derive"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/maintenance"
	"github.com/medallion/medallion/merge"
	"github.com/medallion/medallion/pipeline"
	"github.com/medallion/medallion/source"
)

// declare lists the shop's tables, each after those that it is made from.
func (b *builder) declare(input string) {
	orders := ingest[Order, Order](b, input, "orders", merge.Config{
		Key:     []string{"order_id"},
		Version: []string{"version"},
		Deletes: merge.Deletes{Column: "deleted", Tombstones: true},
	})
	customers := ingest[Customer, Stay](b, input, "customers", merge.Config{
		Key:     []string{"customer_id"},
		Version: []string{"updated_at"},
		History: merge.History{ValidTo: "valid_to"},
	})
	products := ingest[Product, Product](b, input, "products", merge.Config{
		Key:     []string{"sku"},
		Version: []string{"updated_at"},
	})

	lines := table[Line](b, "silver.order_lines", "day")
	b.derive(derive.Config{
		Target: lines,
		Key:    []string{"order_id"},
		Inputs: []derive.Input{
			{Table: orders},
			{Table: customers, Join: "orders", On: []string{"customer_id"}},
			{Table: products, Join: "orders", On: []string{"sku"}, Equals: []string{"items.sku"}},
		},
		Func: derive.Structs(orderLines),
	})
	b.rollUp(derive.RollupConfig{
		Source: lines,
		Target: table[Revenue](b, "gold.revenue_daily"),
		By:     []string{"day", "country", "category"},
		Aggregates: map[string]derive.Aggregate{
			"lines":      derive.CountRows(),
			"revenue":    derive.Sum("amount"),
			"max_amount": derive.Max("amount"),
		},
	})
	b.rollUp(derive.RollupConfig{
		Source: lines,
		Target: table[Lifetime](b, "gold.customer_lifetime"),
		By:     []string{"customer_id"},
		Aggregates: map[string]derive.Aggregate{
			"orders":    derive.CountDistinct("order_id"),
			"revenue":   derive.Sum("amount"),
			"first_day": derive.Min("day"),
		},
	})
	sales := table[Sales](b, "gold.product_sales", "day")
	b.rollUp(derive.RollupConfig{
		Source:     lines,
		Target:     sales,
		By:         []string{"day", "sku"},
		Aggregates: map[string]derive.Aggregate{"revenue": derive.Sum("amount")},
	})
	b.derive(derive.Config{
		Target: table[Top](b, "gold.top_products"),
		Key:    []string{"day"},
		Inputs: []derive.Input{{Table: sales, Name: "sales"}},
		Func:   derive.Structs(topProducts),
	})
}

// A builder creates tables and gathers their tasks. It keeps its first error.
type builder struct {
	ctx    context.Context
	lake   *lake.Lake
	tables []*lake.Table
	tasks  []pipeline.Task
	err    error
}

// pipeline returns the tasks that fill the tables, and then those that maintain them.
func (b *builder) pipeline(input string) (*pipeline.Pipeline, error) {
	b.declare(input)
	if b.err != nil {
		return nil, b.err
	}
	for _, t := range b.tables {
		policy := maintenance.Policy{Expire: maintenance.ExpireConfig{OlderThan: 48 * time.Hour}}
		writer := strings.TrimSuffix(t.Name(), "_dead_letters")
		upkeep := pipeline.Task{Name: "maintain " + t.Name(), After: []string{writer}, Run: maintenance.Task(t, policy)}
		b.tasks = append(b.tasks, upkeep)
	}
	return pipeline.New(pipeline.Config{Tasks: b.tasks, Parallel: 3})
}

func (b *builder) ok(err error) bool {
	if b.err == nil {
		b.err = err
	}
	return b.err == nil
}

// table creates a table if the lake lacks it.
func table[T any](b *builder, name string, sortBy ...string) *lake.Table {
	cfg := lake.TableConfig{SortBy: sortBy, Properties: map[string]string{
		"write.merge.mode":             "merge-on-read",
		"write.parquet.page-row-limit": "2048", // A read by key decodes a page for each row.
	}}
	t, err := lake.EnsureTableOf[T](b.ctx, b.lake, name, cfg)
	if b.ok(err) {
		b.tables = append(b.tables, t)
	}
	return t
}

// ingest takes a folder of the feed into Bronze, and merges its records In to rows Out.
func ingest[In, Out any](b *builder, input, name string, how merge.Config) *lake.Table {
	bronze := table[source.Record](b, "bronze."+name)
	silver := table[Out](b, "silver."+name)
	letters := table[deadletter.Letter](b, "silver."+name+"_dead_letters")
	if b.err != nil {
		return nil
	}
	files, filesErr := source.NewFiles(source.FilesConfig{Path: filepath.Join(input, name)})
	raw, rawErr := source.NewTable(source.TableConfig{Table: bronze, Reader: silver.Name()})
	decode, decodeErr := source.NewDecoderOf[In](source.DecoderConfig{})
	queue, queueErr := deadletter.New(deadletter.Config{Stage: silver.Name(), Sink: deadletter.Table(letters)})
	if !b.ok(errors.Join(filesErr, rawErr, decodeErr, queueErr)) {
		return nil
	}
	toBronze := pipeline.Stage{Name: bronze.Name(), Source: files, Target: bronze}
	toSilver := pipeline.Stage{
		Name:        silver.Name(),
		Source:      raw,
		Steps:       []medallion.Step{decode},
		DeadLetters: queue,
		Target:      silver,
		Write:       pipeline.Merge(how),
	}
	b.tasks = append(b.tasks, toBronze.Task(), toSilver.Task(bronze.Name()))
	return silver
}

func (b *builder) derive(cfg derive.Config) {
	t, err := derive.New(cfg)
	if !b.ok(err) {
		return
	}
	var after []string
	for _, in := range cfg.Inputs {
		after = append(after, in.Table.Name())
	}
	b.tasks = append(b.tasks, t.Task(after...))
}

func (b *builder) rollUp(cfg derive.RollupConfig) {
	t, err := derive.NewRollup(cfg)
	if b.ok(err) {
		b.tasks = append(b.tasks, t.Task(cfg.Source.Name()))
	}
}
