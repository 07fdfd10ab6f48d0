// Package events makes the rows and the lakes of the benchmarks that have no peer.
package events

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/zeebo/xxh3"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/merge"
)

// An Event is a row of about 70 bytes.
type Event struct {
	ID      int64   `arrow:"id"`
	Day     int64   `arrow:"day"`
	Version int64   `arrow:"version"`
	Amount  float64 `arrow:"amount"`
	Text    string  `arrow:"text"`
}

// ByDay is how tables of events are made.
var ByDay = lake.TableConfig{PartitionBy: []string{"day"}, SortBy: []string{"text"}}

// Latest is the merge that keeps each event's highest version.
func Latest(mode merge.Mode) merge.Config {
	return merge.Config{Key: []string{"id"}, Version: []string{"version"}, Mode: mode}
}

// New returns a version of an event. Events take turns over 7 days.
func New(id, version int64) Event {
	hash := xxh3.HashString128(strconv.FormatInt(id<<20+version, 10))
	text := strconv.FormatUint(hash.Hi, 16) + strconv.FormatUint(hash.Lo, 16)
	return Event{ID: id, Day: id % 7, Version: version, Amount: float64(hash.Lo%100_000) / 100, Text: text}
}

// Stream returns so many rows, in batches that are made as they are read.
func Stream(ctx context.Context, rows, batchRows int64, row func(i int64) Event) array.RecordReader {
	schema, _ := medallion.SchemaOf[Event]() // Each field has a column type.
	return batch.Reader(schema, func(yield func(arrow.RecordBatch, error) bool) {
		var some []Event
		for start := int64(0); start < rows; start += batchRows {
			some = some[:0]
			for i := start; i < min(start+batchRows, rows); i++ {
				some = append(some, row(i))
			}
			rec, err := medallion.FromStructs(ctx, some)
			if !batch.Lend(yield, rec, err) {
				return
			}
		}
	})
}

// Range streams one version of the events with from <= id < to.
func Range(ctx context.Context, from, to, version int64) array.RecordReader {
	return Stream(ctx, to-from, 32<<10, func(i int64) Event { return New(from+i, version) })
}

// Append adds a stream to a table, and releases it.
func Append(ctx context.Context, t *lake.Table, rows array.RecordReader) error {
	defer rows.Release()
	_, err := t.Append(ctx, rows)
	return err
}

// Merge merges a stream into a table, and releases it.
func Merge(ctx context.Context, t *lake.Table, rows array.RecordReader, cfg merge.Config) error {
	defer rows.Release()
	_, err := merge.Rows(ctx, t, rows, cfg)
	return err
}

// Count reads a stream to its end, and fails unless it has so many rows.
func Count(r array.RecordReader, want int64) error {
	defer r.Release()
	var rows int64
	for r.Next() {
		rows += r.RecordBatch().NumRows()
	}
	if r.Err() == nil && rows != want {
		return fmt.Errorf("there are %d rows, not %d", rows, want)
	}
	return r.Err()
}

// InLake calls fn with an empty lake and its directory, and removes those afterwards.
func InLake(ctx context.Context, fn func(l *lake.Lake, dir string) error) (err error) {
	dir, err := os.MkdirTemp("", "medallion-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	l, err := lake.Open(ctx, dir, lake.Config{})
	if err != nil {
		return err
	}
	return errors.Join(fn(l, dir), l.Close())
}
