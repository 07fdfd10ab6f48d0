// Command growth times the same small run on a lake with little state and on one with
// much, and prints the ratio and the bytes that each run writes.
package main

import (
	"context"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/bench/internal/events"
	"github.com/medallion/medallion/bench/internal/peer"
	"github.com/medallion/medallion/checkpoint"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/latedata"
	"github.com/medallion/medallion/pipeline"
	"github.com/medallion/medallion/source"
)

const runs = 21

// A scene builds a lake of some size, and returns a change and the run that deals with it.
type scene func(ctx context.Context, l *lake.Lake, dir string, size int) (change, run func() error, err error)

var cases = []struct {
	name         string
	scene        scene
	small, large int
}{
	{"checkpoints on a table with 200 snapshots", checkpoints, 1, 100},
	{"partitions that latedata follows", partitions, 50, 5000},
	{"files that a source has read", files, 200, 20_000},
}

func main() {
	for _, c := range cases {
		small, err := measure(context.Background(), c.scene, c.small)
		if err != nil {
			log.Fatal(err)
		}
		large, err := measure(context.Background(), c.scene, c.large)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("| %s | %d: %s | %d: %s | %.1f |\n", c.name, c.small, small, c.large, large, large.seconds/small.seconds)
	}
}

type cost struct{ seconds, bytes float64 }

func (c cost) String() string { return fmt.Sprintf("%.1f ms, %.0f KB", c.seconds*1e3, c.bytes/1e3) }

// measure returns the median time of a run, and the mean of the bytes that it writes.
func measure(ctx context.Context, build scene, size int) (c cost, err error) {
	err = events.InLake(ctx, func(l *lake.Lake, dir string) error {
		change, run, err := build(ctx, l, dir, size)
		if err != nil {
			return err
		}
		var seconds []float64
		for range runs {
			if err := change(); err != nil {
				return err
			}
			began := time.Now()
			if err := run(); err != nil {
				return err
			}
			seconds = append(seconds, time.Since(began).Seconds())
			written, err := bytesSince(filepath.Join(dir, "bench"), began)
			if err != nil {
				return err
			}
			c.bytes += float64(written) / runs
		}
		c.seconds = peer.Median(seconds)
		return nil
	})
	return c, err
}

func bytesSince(dir string, since time.Time) (bytes int64, err error) {
	const tick = 4 * time.Millisecond // File times come from a coarse clock.
	err = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err == nil && info.ModTime().After(since.Add(-tick)) {
			bytes += info.Size()
		}
		return err
	})
	return bytes, err
}

func checkpoints(ctx context.Context, l *lake.Lake, _ string, size int) (change, run func() error, err error) {
	t, err := lake.EnsureTableOf[events.Event](ctx, l, "bench.events", lake.TableConfig{})
	commits := 0
	run = func() error {
		commits++
		position := checkpoint.NewValue[events.Event]("position")
		cfg := checkpoint.Config{Name: fmt.Sprint("stage-", commits%size), Participants: []medallion.Participant{position}}
		cp, err := checkpoint.New(cfg)
		if err != nil {
			return err
		}
		return cp.Run(ctx, t, func(tx *lake.Table) error {
			position.Current = events.New(int64(commits), 0)
			_, err := lake.AppendStructs(ctx, tx, []events.Event{position.Current})
			return err
		})
	}
	for i := 0; i < 200 && err == nil; i++ {
		err = run()
	}
	return func() error { return nil }, run, err
}

func partitions(ctx context.Context, l *lake.Lake, _ string, size int) (change, run func() error, err error) {
	silver, err := lake.EnsureTableOf[events.Event](ctx, l, "bench.silver", events.ByDay)
	if err != nil {
		return nil, nil, err
	}
	gold, err := lake.EnsureTableOf[events.Event](ctx, l, "bench.gold", events.ByDay)
	if err != nil {
		return nil, nil, err
	}
	copyDays := func(ctx context.Context, work *latedata.Work) (medallion.Stats, error) {
		rows, err := lake.ReadStructs[events.Event](ctx, silver, work.Query)
		if err != nil {
			return medallion.Stats{}, err
		}
		return medallion.Stats{}, latedata.ReplaceStructs(ctx, work, work.Filter("day"), rows)
	}
	d, err := latedata.NewDynamic(latedata.DynamicConfig{Source: silver, Target: gold, Process: copyDays, GroupSize: size})
	if err != nil {
		return nil, nil, err
	}
	days := int64(size) // that the next change reaches
	change = func() error {
		rows := events.Stream(ctx, days, days, func(i int64) events.Event { return events.Event{Day: i} })
		return events.Append(ctx, silver, rows)
	}
	run = func() error {
		stats, err := d.Run(ctx)
		if err == nil && stats.PartitionsRecomputed != days {
			err = fmt.Errorf("%d partitions were recomputed, not %d", stats.PartitionsRecomputed, days)
		}
		days = 1
		return err
	}
	if err := change(); err != nil {
		return nil, nil, err
	}
	return change, run, run()
}

func files(ctx context.Context, l *lake.Lake, dir string, size int) (change, run func() error, err error) {
	bronze, err := lake.EnsureTableOf[source.Record](ctx, l, "bench.bronze", lake.TableConfig{})
	if err != nil {
		return nil, nil, err
	}
	dir, err = os.MkdirTemp(dir, "incoming")
	if err != nil {
		return nil, nil, err
	}
	incoming, err := source.NewFiles(source.FilesConfig{Path: dir})
	if err != nil {
		return nil, nil, err
	}
	var written, read int64
	change = func() error {
		written++
		return os.WriteFile(filepath.Join(dir, fmt.Sprintf("orders-%06d.csv", written)), []byte("id\n1\n"), 0o600)
	}
	run = func() error {
		stats, err := pipeline.Stage{Name: "ingest", Source: incoming, Target: bronze}.Run(ctx)
		read += stats.Inserted
		if err == nil && read != written {
			err = fmt.Errorf("%d files were read, not %d", read, written)
		}
		return err
	}
	for range size {
		if err := change(); err != nil {
			return nil, nil, err
		}
	}
	return change, run, run()
}
