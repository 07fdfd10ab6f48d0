// Command ingest times three ways into a table: Debezium's events beside DuckDB, Avro
// beside JSON, and an appender beside one bulk append. It fails if it misses a target.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"runtime"
	"slices"
	"time"

	"github.com/medallion/medallion/bench/internal/events"
	"github.com/medallion/medallion/bench/internal/peer"
	"github.com/medallion/medallion/lake"
)

// A side does its work once, and returns the seconds that count.
type side func(ctx context.Context, l *lake.Lake) (float64, error)

// A race is won if ours has the target's share of the other's rate.
type race struct {
	name, against string
	target        float64
	prepare       func(ctx context.Context, l *lake.Lake, dir string, rows int64) (ours, theirs side, err error)
}

var races = []race{
	{"appender", "one bulk append", 0.7, prepareAppender},
	{"avro", "our JSON", 1, prepareAvro},
	{"debezium", "DuckDB", 1, withSchema.prepare},
	{"bare", "DuckDB", 1, bare.prepare},
	{"bronze", "DuckDB", 0, prepareBronze},
}

func main() {
	rows := flag.Int64("rows", 1_000_000, "the number of events")
	runs := flag.Int("runs", 3, "how often to time each side; the median counts")
	flag.Parse()
	var failures error
	for _, r := range races {
		if flag.NArg() == 0 || slices.Contains(flag.Args(), r.name) {
			failures = errors.Join(failures, r.run(context.Background(), max(*rows, 1), max(*runs, 1)))
		}
	}
	if failures != nil {
		log.Fatal(failures)
	}
}

func (r race) run(ctx context.Context, rows int64, runs int) error {
	var times [2][]float64
	err := events.InLake(ctx, func(shared *lake.Lake, dir string) error {
		ours, theirs, err := r.prepare(ctx, shared, dir, rows)
		for turn := 0; turn < 2*runs && err == nil; turn++ {
			err = events.InLake(ctx, func(l *lake.Lake, _ string) error {
				runtime.GC()
				seconds, err := []side{ours, theirs}[turn%2](ctx, l)
				times[turn%2] = append(times[turn%2], seconds)
				return err
			})
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("%s: %w", r.name, err)
	}
	peak, err := peer.PeakMB()
	if err != nil {
		return err
	}
	ours, theirs := peer.Median(times[0]), peer.Median(times[1])
	fmt.Printf("%s: %.3f s, %.0f events a second for each core; %s: %.3f s; %.2f of its rate; peak so far %.0f MB\n",
		r.name, ours, float64(rows)/ours/float64(runtime.GOMAXPROCS(0)), r.against, theirs, theirs/ours, peak)
	if theirs/ours < r.target {
		return fmt.Errorf("%s misses its target of %g", r.name, r.target)
	}
	return nil
}

func timed(work func() error) (seconds float64, err error) {
	err = peer.Profiled(func() error {
		began := time.Now()
		defer func() { seconds = time.Since(began).Seconds() }()
		return work()
	})
	return seconds, err
}

func hasRows(ctx context.Context, t *lake.Table, want int64) error {
	r, err := t.Read(ctx, lake.Query{Columns: []string{"id"}})
	if err != nil {
		return err
	}
	return events.Count(r, want)
}
