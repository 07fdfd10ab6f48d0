package main

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/medallion/medallion/bench/internal/events"
	"github.com/medallion/medallion/derive"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/maintenance"
	"github.com/medallion/medallion/merge"
)

// An operation is prepared in one process, and run in another.
type operation struct {
	name         string
	capMB        float64
	prepare, run func(bed, context.Context) error
}

var operations = []operation{
	{"append", 600, nil, bed.appendStrays},
	{"scan", 400, bed.fill, bed.scan},
	{"replace", 1200, bed.fill, bed.replace},
	{"merge", 1200, bed.fill, bed.revise},
	{"one-key", 1200, nil, bed.mergeVersionsOfOneKey},
	{"large-rows", 1200, bed.fillLarge, bed.reviseLarge},
	{"compact", 1200, bed.fillTwice, bed.compact},
	{"sort", 1200, bed.fillTwice, bed.sort},
	{"changes", 600, bed.fillAndRevise, bed.changes},
	{"derive", 1200, bed.fill, bed.derive},
	{"dictionary", 400, bed.writeDictionary, bed.readDictionary},
	{"stray-quote", 400, bed.writeStrayQuote, bed.readStrayQuote},
	{"reject", 600, bed.writeBadRecords, bed.reject},
	{"replay", 600, bed.writeAndReject, bed.replay},
}

// A bed is what an operation works on.
type bed struct {
	lake  *lake.Lake
	table *lake.Table
	dir   string
	scale int64
}

func newBed(ctx context.Context, l *lake.Lake, dir string, scale int64) (bed, error) {
	t, err := lake.EnsureTableOf[events.Event](ctx, l, "bench.events", events.ByDay)
	return bed{l, t, dir, scale}, err
}

func (b bed) rows() int64 { return 2_000_000 * b.scale }

func (b bed) fill(ctx context.Context) error {
	return events.Append(ctx, b.table, events.Range(ctx, 0, b.rows(), 0))
}

func (b bed) fillTwice(ctx context.Context) error {
	half := b.rows() / 2
	return errors.Join(
		events.Append(ctx, b.table, events.Range(ctx, 0, half, 0)),
		events.Append(ctx, b.table, events.Range(ctx, half, b.rows(), 0)),
	)
}

// appendStrays appends batches of one day, in each of which one row has another.
func (b bed) appendStrays(ctx context.Context) error {
	const batchRows = 32 << 10
	return events.Append(ctx, b.table, events.Stream(ctx, b.rows(), batchRows, func(i int64) events.Event {
		e := events.New(i, 0)
		e.Day = min(1, i%batchRows)
		return e
	}))
}

func (b bed) scan(ctx context.Context) error {
	r, err := b.table.Read(ctx, lake.Query{})
	if err != nil {
		return err
	}
	return events.Count(r, b.rows())
}

func (b bed) replace(ctx context.Context) error {
	half := events.Range(ctx, 0, b.rows()/2, 1)
	defer half.Release()
	result, err := b.table.Replace(ctx, lake.Range("id", 0, b.rows()/2), half)
	return expect(result.Deleted, b.rows()/2, err)
}

// revise gives every row a new version.
func (b bed) revise(ctx context.Context) error {
	all := events.Range(ctx, 0, b.rows(), 1)
	defer all.Release()
	result, err := merge.Rows(ctx, b.table, all, events.Latest(merge.MergeOnRead))
	return expect(result.Updated, b.rows(), err)
}

func (b bed) mergeVersionsOfOneKey(ctx context.Context) error {
	versions := events.Stream(ctx, b.rows(), 32<<10, func(i int64) events.Event { return events.New(1, i) })
	defer versions.Release()
	result, err := merge.Rows(ctx, b.table, versions, events.Latest(merge.CopyOnWrite))
	return expect(result.Stale, b.rows()-1, err)
}

// large returns a row of a megabyte.
func large(id, version int64) events.Event {
	e := events.New(id, version)
	e.Text = strings.Repeat(e.Text, 1<<20/len(e.Text))
	return e
}

func (b bed) fillLarge(ctx context.Context) error {
	rows := events.Stream(ctx, 300*b.scale, 8, func(i int64) events.Event { return large(i, 0) })
	return events.Append(ctx, b.table, rows)
}

func (b bed) reviseLarge(ctx context.Context) error {
	half := events.Stream(ctx, 150*b.scale, 8, func(i int64) events.Event { return large(2*i, 1) })
	defer half.Release()
	result, err := merge.Rows(ctx, b.table, half, events.Latest(merge.CopyOnWrite))
	return expect(result.RowsCopied, 150*b.scale, err)
}

func (b bed) compact(ctx context.Context) error {
	result, err := maintenance.Compact(ctx, b.table, maintenance.CompactConfig{Full: true})
	return expect(int64(len(result.Partitions)), 7, err)
}

func (b bed) sort(ctx context.Context) error {
	result, err := maintenance.Compact(ctx, b.table, maintenance.CompactConfig{Full: true, Sort: true})
	return expect(int64(len(result.Partitions)), 7, err)
}

func (b bed) fillAndRevise(ctx context.Context) error {
	if err := b.fill(ctx); err != nil {
		return err
	}
	return events.Merge(ctx, b.table, events.Range(ctx, 0, b.rows()/2, 1), events.Latest(merge.CopyOnWrite))
}

func (b bed) changes(ctx context.Context) error {
	history, err := b.table.Snapshots(ctx)
	if err != nil {
		return err
	}
	r, err := b.table.Changes(ctx, lake.ChangeQuery{From: history[len(history)-1].ID, Key: []string{"id"}})
	if err != nil {
		return err
	}
	return events.Count(r, b.rows())
}

func (b bed) derive(ctx context.Context) error {
	type inputs struct{ Events []events.Event }
	target, err := lake.EnsureTableOf[events.Event](ctx, b.lake, "bench.copy", lake.TableConfig{})
	if err != nil {
		return err
	}
	table, err := derive.New(derive.Config{
		Target: target,
		Key:    []string{"id"},
		Inputs: []derive.Input{{Table: b.table}},
		Func:   derive.Structs(func(_ context.Context, in inputs) ([]events.Event, error) { return in.Events, nil }),
	})
	if err != nil {
		return err
	}
	result, err := table.Run(ctx)
	return expect(result.Inserted, b.rows(), err)
}

func expect(got, want int64, err error) error {
	if err == nil && got != want {
		return fmt.Errorf("it counted %d, not %d", got, want)
	}
	return err
}
