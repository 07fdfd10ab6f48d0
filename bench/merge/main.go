//go:build unix

// Command merge is medallion's side of the merge benchmark, which compare.py
// drives. It makes one measurement and prints it as JSON:
//
//	merge load LAKE FILE
//	merge merge LAKE FILE MODE
//	merge compact LAKE
//	merge scan LAKE
//	merge read LAKE
//	merge lookup LAKE FILE
//	merge time COMMAND...
//
// With CPUPROFILE set it writes a profile of the timed part to that file.
package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"regexp"
	"runtime/pprof"
	"strconv"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go/table"

	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/maintenance"
	"github.com/medallion/medallion/merge"
)

const tableName = "bench.events"

type measurement struct {
	Seconds float64 `json:"seconds"`
	PeakMB  float64 `json:"peak_mb"`
	Rows    int64   `json:"rows"` // of each read
	merge.Result
}

func main() {
	if len(os.Args) < 3 {
		log.Fatal("usage: merge load|merge|compact|scan|read|lookup LAKE [FILE [MODE]], or merge time COMMAND...")
	}
	m, err := run(os.Args[1:])
	if err == nil {
		err = json.NewEncoder(os.Stdout).Encode(m)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func run(words []string) (measurement, error) {
	if words[0] == "time" {
		return timeProcess(words[1:])
	}
	var args [4]string
	copy(args[:], words)
	return measure(context.Background(), args[0], args[1], args[2], merge.Mode(args[3]))
}

func measure(ctx context.Context, verb, dir, path string, mode merge.Mode) (m measurement, err error) {
	l, err := lake.Open(ctx, dir, lake.Config{})
	if err != nil {
		return m, err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	var source array.RecordReader
	if path != "" {
		if source, err = open(ctx, path, verb != "load"); err != nil {
			return m, err
		}
		defer source.Release()
	}
	if name := os.Getenv("CPUPROFILE"); name != "" {
		out, err := os.Create(name)
		if err != nil {
			return m, err
		}
		if err := pprof.StartCPUProfile(out); err != nil {
			return m, err
		}
		defer pprof.StopCPUProfile()
	}

	began := time.Now()
	switch verb {
	case "load", "merge":
		var t *lake.Table
		t, err = l.EnsureTable(ctx, tableName, source.Schema(), lake.TableConfig{PartitionBy: []string{"dt"}})
		if err == nil {
			latest := merge.Config{Key: []string{"event_id"}, Version: []string{"updated_at"}, Mode: mode}
			m.Result, err = merge.Rows(ctx, t, source, latest)
		}
	case "compact":
		err = compact(ctx, l)
	case "scan":
		err = scan(ctx, l)
	case "read":
		m.Seconds, m.Rows, err = timeReads(ctx, l, make([]lake.Filter, scans))
	case "lookup":
		m.Seconds, m.Rows, err = timeReads(ctx, l, byKey(source))
	default:
		err = fmt.Errorf("unknown verb %q", verb)
	}
	m.Seconds = cmp.Or(m.Seconds, time.Since(began).Seconds())
	m.PeakMB = peakMB()
	return m, err
}

// open streams a Parquet file, or reads it all first.
func open(ctx context.Context, path string, inMemory bool) (array.RecordReader, error) {
	parquet, err := file.OpenParquetFile(path, false)
	if err != nil {
		return nil, err
	}
	properties := pqarrow.ArrowReadProperties{BatchSize: 64 << 10, Parallel: true}
	reader, err := pqarrow.NewFileReader(parquet, properties, memory.DefaultAllocator)
	if err != nil {
		return nil, err
	}
	stream, err := reader.GetRecordReader(ctx, nil, nil)
	if err != nil || !inMemory {
		return stream, err
	}
	defer stream.Release()
	var all []arrow.RecordBatch
	for stream.Next() {
		stream.RecordBatch().Retain()
		all = append(all, stream.RecordBatch())
	}
	if err := stream.Err(); err != nil {
		return nil, err
	}
	return array.NewRecordReader(stream.Schema(), all)
}

func compact(ctx context.Context, l *lake.Lake) error {
	t, err := l.Table(ctx, tableName)
	if err == nil {
		_, err = maintenance.Compact(ctx, t, maintenance.CompactConfig{})
	}
	return err
}

// scan reads the key and version with iceberg-go alone.
func scan(ctx context.Context, l *lake.Lake) error {
	t, err := l.Catalog().LoadTable(ctx, table.Identifier{"bench", "events"})
	if err != nil {
		return err
	}
	_, batches, err := t.Scan(table.WithSelectedFields("event_id", "updated_at")).ToArrowRecords(ctx)
	if err != nil {
		return err
	}
	for rec, err := range batches {
		if err != nil {
			return err
		}
		rec.Release()
	}
	return nil
}

// peakMB returns the process's peak resident memory, or 0 where that is not known.
func peakMB() float64 {
	status, _ := os.ReadFile("/proc/self/status")
	if m := regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status); m != nil {
		kib, _ := strconv.ParseFloat(string(m[1]), 64)
		return kib * 1024 / 1e6
	}
	return 0
}
