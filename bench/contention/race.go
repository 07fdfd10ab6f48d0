//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/bench/internal/events"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/maintenance"
	"github.com/medallion/medallion/merge"
	"github.com/medallion/medallion/pipeline"
	"github.com/medallion/medallion/source"
)

const (
	tableRows = 1_400_000
	loads     = 20 // Each leaves a file in each of the 7 partitions.
	tickRows  = 100

	// The long work writes version 1, and the writer those from 2 on.
	firstTick = 2
)

// A scene is a raw table, and the stage that merges it into another.
type scene struct {
	raw, target *lake.Table
	mode        merge.Mode
	loaded      time.Time
}

// A work is a long operation, and what it makes of each event that the writer leaves alone.
type work struct {
	name string
	run  func(context.Context, scene) error
	want func(id int64) events.Event
}

var works = []work{
	{"compaction", compact, func(id int64) events.Event { return events.New(id, 0) }},
	{"backfill", backfill, func(id int64) events.Event { return refunded(events.New(id, 0)) }},
	{"large merge", largeMerge, func(id int64) events.Event { return events.New(id, 1-id%2) }},
}

func compact(ctx context.Context, s scene) error {
	result, err := maintenance.Compact(ctx, s.target, maintenance.CompactConfig{Full: true})
	if err == nil && result.FilesRemoved < loads*7/2 {
		return fmt.Errorf("it replaced only %d files", result.FilesRemoved)
	}
	return err
}

// refunded is the new logic of the backfill.
func refunded(e events.Event) events.Event {
	if e.Version < firstTick {
		e.Amount = -1 - e.Amount
	}
	return e
}

func backfill(ctx context.Context, s scene) error {
	stage, err := s.stage()
	if err != nil {
		return err
	}
	refund := func(_ context.Context, e events.Event) (events.Event, error) { return refunded(e), nil }
	stage.Steps = []medallion.Step{medallion.Map(refund)}
	_, err = stage.Backfill(ctx, pipeline.BackfillConfig{})
	return err
}

func largeMerge(ctx context.Context, s scene) error {
	evens := events.Stream(ctx, tableRows/2, 32<<10, func(i int64) events.Event { return events.New(2*i, 1) })
	return events.Merge(ctx, s.target, evens, events.Latest(s.mode))
}

func (s scene) stage() (pipeline.Stage, error) {
	rows, err := source.NewTable(source.TableConfig{Table: s.raw, Reader: "stage"})
	write := pipeline.Merge(events.Latest(s.mode))
	return pipeline.Stage{Name: "stage", Source: rows, Target: s.target, Write: write}, err
}

func (s scene) runStage(ctx context.Context) error {
	stage, err := s.stage()
	if err == nil {
		_, err = stage.Run(ctx)
	}
	return err
}

func newScene(ctx context.Context, l *lake.Lake, mode merge.Mode) (s scene, err error) {
	s.mode = mode
	if s.raw, err = lake.EnsureTableOf[events.Event](ctx, l, "bench.raw", lake.TableConfig{}); err != nil {
		return s, err
	}
	if s.target, err = lake.EnsureTableOf[events.Event](ctx, l, "bench.events", events.ByDay); err != nil {
		return s, err
	}
	const rows = tableRows / loads
	for from := int64(0); from < tableRows && err == nil; from += rows {
		err = errors.Join(events.Append(ctx, s.raw, events.Range(ctx, from, from+rows, 0)), s.runStage(ctx))
	}
	s.loaded = time.Now()
	return s, err
}

// An outcome is how long the work took, and how the writer fared meanwhile.
type outcome struct {
	took, longest time.Duration
	commits       int
	versions      map[int64]int64 // that the writer gave, by id
}

// race does a work beside a writer with some period, or alone if that is 0.
func (s scene) race(ctx context.Context, w work, period time.Duration) (o outcome, err error) {
	for _, t := range []*lake.Table{s.raw, s.target} {
		if _, err := maintenance.Rollback(ctx, t, maintenance.RollbackConfig{AsOf: s.loaded}); err != nil {
			return o, err
		}
	}
	var writer errgroup.Group
	done := make(chan struct{})
	if period > 0 {
		writer.Go(func() error { return s.write(ctx, period, done, &o) })
	}
	began := time.Now()
	err = w.run(ctx, s)
	took := time.Since(began)
	close(done)
	if err := errors.Join(err, writer.Wait()); err != nil {
		return o, err
	}
	o.took = took
	return o, s.check(ctx, w, o.versions)
}

// write revises events in all partitions. Those of one tick are neighbours, so that
// copy-on-write rewrites a twentieth of the table and can keep its pace.
func (s scene) write(ctx context.Context, period time.Duration, done <-chan struct{}, o *outcome) error {
	random, ticks := rand.New(rand.NewPCG(1, 1)), time.Tick(period)
	o.versions = map[int64]int64{}
	for version := int64(firstTick); ; version++ {
		select {
		case <-done:
			return nil
		case <-ticks:
		}
		began, from := time.Now(), random.Int64N(tableRows-tickRows)
		if err := events.Append(ctx, s.raw, events.Range(ctx, from, from+tickRows, version)); err != nil {
			return err
		}
		if err := s.runStage(ctx); err != nil {
			return err
		}
		o.commits++
		o.longest = max(o.longest, time.Since(began))
		for i := range int64(tickRows) {
			o.versions[from+i] = version
		}
	}
}

func (s scene) check(ctx context.Context, w work, versions map[int64]int64) error {
	seen, rows := make([]bool, tableRows), 0
	for got, err := range lake.StreamStructs[events.Event](ctx, s.target, lake.Query{}) {
		if err != nil {
			return err
		}
		want := w.want(got.ID)
		if version, revised := versions[got.ID]; revised {
			want = events.New(got.ID, version)
		}
		if got != want || seen[got.ID] {
			return fmt.Errorf("the table has %+v, where it should have %+v once", got, want)
		}
		seen[got.ID] = true
		rows++
	}
	if rows != tableRows {
		return fmt.Errorf("the table has %d rows, not %d", rows, tableRows)
	}
	return nil
}
