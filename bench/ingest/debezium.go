package main

import (
	"bufio"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/bench/internal/events"
	"github.com/medallion/medallion/bench/internal/peer"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/pipeline"
	"github.com/medallion/medallion/source"
	"github.com/medallion/medallion/source/debezium"
	"github.com/medallion/medallion/source/kafka"
)

//go:embed peer.py
var duckdb string

// A form is what surrounds each event.
type form struct{ name, before, after string }

var (
	bare       = form{name: "bare"}
	withSchema = form{"wrapped", `{"schema":` + schema + `,"payload":`, "}"}
)

// prepare gives both sides the same file of JSON Lines. The mirror commits once, as DuckDB
// writes once.
func (f form) prepare(_ context.Context, _ *lake.Lake, dir string, rows int64) (ours, theirs side, err error) {
	path := filepath.Join(dir, "events.jsonl")
	ours = func(ctx context.Context, l *lake.Lake) (float64, error) {
		return mirror(ctx, l, topic(path), rows, func(s *pipeline.Stage) { s.CheckpointRows = 0 })
	}
	theirs, err = f.duckDB(path, rows)
	return ours, theirs, err
}

// prepareBronze has the mirror read a compressed table of the topic, and commit as it does by default.
func prepareBronze(ctx context.Context, shared *lake.Lake, dir string, rows int64) (ours, theirs side, err error) {
	bronze, err := lake.EnsureTableOf[kafka.Record](ctx, shared, "bronze.events", lake.TableConfig{})
	if err != nil {
		return nil, nil, err
	}
	if _, err := lake.AppendStructs(ctx, bronze, records(rows)); err != nil {
		return nil, nil, err
	}
	ours = func(ctx context.Context, l *lake.Lake) (float64, error) {
		table, err := source.NewTable(source.TableConfig{Table: bronze, Reader: "silver.events"})
		if err != nil {
			return 0, err
		}
		return mirror(ctx, l, table, rows, func(*pipeline.Stage) {})
	}
	theirs, err = bare.duckDB(filepath.Join(dir, "events.jsonl"), rows)
	return ours, theirs, err
}

// duckDB writes the events to path, and returns the side that reads them.
func (f form) duckDB(path string, rows int64) (side, error) {
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	lines := bufio.NewWriter(file)
	for _, r := range records(rows) {
		fmt.Fprintf(lines, "%s%s%s\n", f.before, r.Payload, f.after)
	}
	return func(ctx context.Context, _ *lake.Lake) (float64, error) {
		var result struct{ Seconds, Rows float64 }
		err := peer.Python(ctx, duckdb, &result, path, path+".parquet", f.name)
		if err == nil && int64(result.Rows) != keysOf(rows) {
			err = fmt.Errorf("DuckDB kept %g rows of %d", result.Rows, keysOf(rows))
		}
		return result.Seconds, err
	}, errors.Join(lines.Flush(), file.Sync(), file.Close())
}

func mirror(
	ctx context.Context, l *lake.Lake, from medallion.Source, rows int64, adjust func(*pipeline.Stage),
) (float64, error) {
	onRead := lake.TableConfig{Properties: map[string]string{"write.merge.mode": "merge-on-read"}}
	target, err := lake.EnsureTableOf[events.Event](ctx, l, "silver.events", onRead)
	if err != nil {
		return 0, err
	}
	stage, err := debezium.Mirror(debezium.Config{Source: from, Target: target, Key: []string{"id"}})
	if err != nil {
		return 0, err
	}
	adjust(&stage)
	seconds, err := timed(func() error {
		_, err := stage.Run(ctx)
		return err
	})
	return seconds, errors.Join(err, hasRows(ctx, target, keysOf(rows)))
}
