package main

import (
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

const topicName = "shop.public.events"

// envelope is an event without its schema, as Debezium 3.7 sends it.
const envelope = `{"before":null,"after":{"id":%d,"day":%d,"version":%d,"amount":%.2f,"text":%q},` +
	`"source":{"version":"3.7.1.Final","connector":"postgresql","name":"shop","ts_ms":%[7]d,"snapshot":"false",` +
	`"db":"shop","sequence":"[\"%[6]d\",\"%[6]d\"]","ts_us":%[7]d000,"ts_ns":%[7]d000000,"schema":"public",` +
	`"table":"events","txId":%[6]d,"lsn":%[6]d,"xmin":null},"transaction":null,"op":%[8]q,"ts_ms":%[7]d}`

// prepareDebezium gives both sides the same file of JSON Lines. The mirror commits once,
// as DuckDB writes once.
func prepareDebezium(_ context.Context, _ *lake.Lake, dir string, rows int64) (ours, theirs side, err error) {
	path := filepath.Join(dir, "events.jsonl")
	ours = func(ctx context.Context, l *lake.Lake) (float64, error) {
		return mirror(ctx, l, topic(path), rows, func(s *pipeline.Stage) { s.CheckpointRows = 0 })
	}
	theirs, err = duckDB(path, rows)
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
	theirs, err = duckDB(filepath.Join(dir, "events.jsonl"), rows)
	return ours, theirs, err
}

func keysOf(rows int64) int64 { return (rows + 1) / 2 }

// records makes two events for each key.
func records(rows int64) []kafka.Record {
	all := make([]kafka.Record, rows)
	for n := range rows {
		e := events.New(n%keysOf(rows), n/keysOf(rows))
		op := []string{"c", "u"}[e.Version]
		payload := fmt.Appendf(nil, envelope, e.ID, e.Day, e.Version, e.Amount, e.Text, 1000+n, 1_780_000_000_000+n, op)
		all[n] = kafka.Record{Topic: topicName, Offset: n, Payload: payload}
	}
	return all
}

// duckDB writes the events to path, and returns the side that reads them.
func duckDB(path string, rows int64) (side, error) {
	var lines []byte
	for _, r := range records(rows) {
		lines = append(append(lines, r.Payload...), '\n')
	}
	return func(ctx context.Context, _ *lake.Lake) (float64, error) {
		var result struct{ Seconds, Rows float64 }
		err := peer.Python(ctx, duckdb, &result, path, path+".parquet")
		if err == nil && int64(result.Rows) != keysOf(rows) {
			err = fmt.Errorf("DuckDB kept %g rows of %d", result.Rows, keysOf(rows))
		}
		return result.Seconds, err
	}, os.WriteFile(path, lines, 0o600)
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
