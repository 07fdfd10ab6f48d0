//go:build unix

// Command contention times long work beside a small writer that commits six times as
// often as the work takes alone, and the appends of 32 goroutines beside those of one.
// It checks the rows of each, and fails if it misses a target.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/medallion/medallion/bench/internal/events"
	"github.com/medallion/medallion/bench/internal/peer"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/merge"
)

const (
	rounds = 3

	maxSlowdown = 4
	maxCPURatio = 1.5

	writers, appends = 32, 320
)

func main() {
	ctx := context.Background()
	var missed []error
	fmt.Println("| Work | Writer | Alone | Beside it | Ratio | Its commits | Its longest wait |")
	for _, mode := range []merge.Mode{merge.MergeOnRead, merge.CopyOnWrite} {
		missed = append(missed, events.InLake(ctx, func(l *lake.Lake, _ string) error { return compareAll(ctx, l, mode) }))
	}
	if err := errors.Join(append(missed, compareAppends(ctx))...); err != nil {
		log.Fatal(err)
	}
}

func compareAll(ctx context.Context, l *lake.Lake, mode merge.Mode) error {
	s, err := newScene(ctx, l, mode)
	if err != nil {
		return err
	}
	for _, w := range works {
		err = errors.Join(err, compareWork(ctx, s, w))
	}
	return err
}

func compareWork(ctx context.Context, s scene, w work) error {
	var alone, beside, ratios, commits, waits []float64
	for range rounds {
		quiet, err := s.race(ctx, w, 0)
		if err != nil {
			return fmt.Errorf("%s: %w", w.name, err)
		}
		busy, err := s.race(ctx, w, quiet.took/6)
		if err != nil {
			return fmt.Errorf("%s beside a writer by %s: %w", w.name, s.mode, err)
		}
		alone, beside = append(alone, quiet.took.Seconds()), append(beside, busy.took.Seconds())
		ratios = append(ratios, busy.took.Seconds()/quiet.took.Seconds())
		commits, waits = append(commits, float64(busy.commits)), append(waits, busy.longest.Seconds())
	}
	ratio := peer.Median(ratios)
	fmt.Printf("| %s | %s | %.2f s | %.2f s | %.2f | %.0f | %.2f s |\n",
		w.name, s.mode, peer.Median(alone), peer.Median(beside), ratio, peer.Median(commits), peer.Median(waits))
	if ratio > maxSlowdown {
		return fmt.Errorf("%s by %s missed the target of %d times", w.name, s.mode, maxSlowdown)
	}
	return nil
}

func compareAppends(ctx context.Context) error {
	var ratios []float64
	for range rounds {
		one, err := appendTime(ctx, 1)
		if err != nil {
			return err
		}
		many, err := appendTime(ctx, writers)
		if err != nil {
			return err
		}
		ratios = append(ratios, many.Seconds()/one.Seconds())
	}
	ratio := peer.Median(ratios)
	fmt.Printf("%d appends by %d goroutines take %.2f times the processor time of one\n", appends, writers, ratio)
	if ratio > maxCPURatio {
		return fmt.Errorf("the appends missed the target of %g times", maxCPURatio)
	}
	return nil
}

// appendTime returns the processor time in which some goroutines make all appends.
func appendTime(ctx context.Context, goroutines int64) (used time.Duration, err error) {
	const rows = 100
	err = events.InLake(ctx, func(l *lake.Lake, _ string) error {
		t, err := lake.EnsureTableOf[events.Event](ctx, l, "bench.events", lake.TableConfig{})
		if err != nil {
			return err
		}
		var group errgroup.Group
		group.SetLimit(int(goroutines))
		before := processorTime()
		for i := range int64(appends) {
			group.Go(func() error { return events.Append(ctx, t, events.Range(ctx, i*rows, (i+1)*rows, 0)) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
		used = processorTime() - before
		all, err := t.Read(ctx, lake.Query{})
		if err != nil {
			return err
		}
		return events.Count(all, appends*rows)
	})
	return used, err
}

func processorTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It cannot fail for the caller's own process.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
