//go:build unix

package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/medallion/medallion/lake"
)

const (
	scans   = 7
	lookups = 101
)

// byKey returns a filter for each of the first keys of source.
func byKey(source array.RecordReader) (filters []lake.Filter) {
	for len(filters) < lookups && source.Next() {
		keys := source.RecordBatch().Column(0)
		for row := range min(keys.Len(), lookups-len(filters)) {
			filters = append(filters, lake.Equal("event_id", keys.GetOneForMarshal(row)))
		}
	}
	return filters
}

// timeReads reads the table once for each filter, and returns the median time and the rows
// that each found. Every read asks the catalog for the table's present state.
func timeReads(ctx context.Context, l *lake.Lake, filters []lake.Filter) (seconds float64, rows int64, err error) {
	t, err := l.Table(ctx, tableName)
	if err != nil {
		return 0, 0, err
	}
	var times []time.Duration
	for i, where := range filters {
		began := time.Now()
		n, err := count(ctx, t, where)
		if err != nil {
			return 0, 0, err
		}
		times = append(times, time.Since(began))
		if i > 0 && n != rows {
			return 0, 0, fmt.Errorf("one read found %d rows, and another %d", rows, n)
		}
		rows = n
	}
	slices.Sort(times)
	return times[len(times)/2].Seconds(), rows, nil
}

func count(ctx context.Context, t *lake.Table, where lake.Filter) (rows int64, err error) {
	r, err := t.Read(ctx, lake.Query{Where: where})
	if err != nil {
		return 0, err
	}
	defer r.Release()
	for r.Next() {
		rows += r.RecordBatch().NumRows()
	}
	return rows, r.Err()
}
