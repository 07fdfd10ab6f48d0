package main

import (
	"bytes"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/medallion/medallion/bench/internal/events"
	"github.com/medallion/medallion/bench/internal/peer"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/source"
	"github.com/medallion/medallion/source/debezium"
	"github.com/medallion/medallion/source/kafka"
)

//go:embed peer.py
var duckdb string

// envelope is an event without its schema, as Debezium 3.7 sends it.
const envelope = `{"before":null,"after":{"id":%d,"day":%d,"version":%d,"amount":%.2f,"text":%q},` +
	`"source":{"version":"3.7.1.Final","connector":"postgresql","name":"shop","ts_ms":%[7]d,"snapshot":"false",` +
	`"db":"shop","sequence":"[\"%[6]d\",\"%[6]d\"]","ts_us":%[7]d000,"ts_ns":%[7]d000000,"schema":"public",` +
	`"table":"events","txId":%[6]d,"lsn":%[6]d,"xmin":null},"transaction":null,"op":%[8]q,"ts_ms":%[7]d}`

// prepareDebezium makes two events for each key. We read them from a Bronze table of the
// topic, and DuckDB from JSON Lines.
func prepareDebezium(ctx context.Context, shared *lake.Lake, dir string, rows int64) (ours, theirs side, err error) {
	keys := (rows + 1) / 2
	var lines bytes.Buffer
	records := make([]kafka.Record, rows)
	for n := range rows {
		e := events.New(n%keys, n/keys)
		op := []string{"c", "u"}[e.Version]
		payload := fmt.Appendf(nil, envelope, e.ID, e.Day, e.Version, e.Amount, e.Text, 1000+n, 1_780_000_000_000+n, op)
		records[n] = kafka.Record{Topic: "shop.public.events", Offset: n, Payload: payload}
		lines.Write(append(payload, '\n'))
	}
	bronze, err := lake.EnsureTableOf[kafka.Record](ctx, shared, "bronze.events", lake.TableConfig{})
	if err != nil {
		return nil, nil, err
	}
	path := filepath.Join(dir, "events.jsonl")
	_, err = lake.AppendStructs(ctx, bronze, records)

	ours = func(ctx context.Context, l *lake.Lake) (float64, error) { return mirror(ctx, l, bronze, keys) }
	theirs = func(ctx context.Context, _ *lake.Lake) (float64, error) {
		var result struct{ Seconds, Rows float64 }
		err := peer.Python(ctx, duckdb, &result, path, filepath.Join(dir, "latest.parquet"))
		if err == nil && int64(result.Rows) != keys {
			err = fmt.Errorf("DuckDB kept %g rows of %d", result.Rows, keys)
		}
		return result.Seconds, err
	}
	return ours, theirs, errors.Join(err, os.WriteFile(path, lines.Bytes(), 0o600))
}

func mirror(ctx context.Context, l *lake.Lake, bronze *lake.Table, keys int64) (float64, error) {
	target, err := lake.EnsureTableOf[events.Event](ctx, l, "silver.events", lake.TableConfig{})
	if err != nil {
		return 0, err
	}
	topic, err := source.NewTable(source.TableConfig{Table: bronze, Reader: "silver.events"})
	if err != nil {
		return 0, err
	}
	stage, err := debezium.Mirror(debezium.Config{Source: topic, Target: target, Key: []string{"id"}})
	if err != nil {
		return 0, err
	}
	seconds, err := timed(func() error {
		_, err := stage.Run(ctx)
		return err
	})
	return seconds, errors.Join(err, hasRows(ctx, target, keys))
}
