package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/bench/internal/events"
	"github.com/medallion/medallion/deadletter"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/pipeline"
	"github.com/medallion/medallion/source"
)

func (b bed) input() string { return filepath.Join(b.dir, "input") }

// writeDictionary writes a small Parquet file whose one value expands to 200 MB at scale 1.
func (b bed) writeDictionary(ctx context.Context) error {
	text := strings.Repeat("x", 20_000)
	rows := events.Stream(ctx, 10_000*b.scale, 500, func(int64) events.Event { return events.Event{Text: text} })
	defer rows.Release()
	var file bytes.Buffer
	props := parquet.NewWriterProperties(parquet.WithCompression(compress.Codecs.Zstd))
	w, err := pqarrow.NewFileWriter(rows.Schema(), &file, props, pqarrow.DefaultWriterProps())
	if err != nil {
		return err
	}
	for err == nil && rows.Next() {
		err = w.WriteBuffered(rows.RecordBatch())
	}
	return errors.Join(err, w.Close(), os.WriteFile(b.input(), file.Bytes(), 0o600))
}

func (b bed) readDictionary(ctx context.Context) error { return b.read(ctx, 10_000*b.scale) }

func (b bed) read(ctx context.Context, want int64) error {
	r, err := source.ReadFiles(ctx, []string{b.input()}, source.ReadConfig{})
	if err != nil {
		return err
	}
	return events.Count(r, want)
}

// writeCSV writes a header, some text, and then lines by a format that takes their number.
func (b bed) writeCSV(text, format string, lines int64) error {
	contents := []byte("id,day,version,amount,text\n" + text)
	for i := range lines {
		contents = fmt.Appendf(contents, format, i)
	}
	return os.WriteFile(b.input(), contents, 0o600)
}

func (b bed) writeStrayQuote(context.Context) error {
	return b.writeCSV("0,1,1,1.5,\"an open quote\n", "%d,1,1,2.5,some ordinary text\n", 250_000*b.scale)
}

func (b bed) readStrayQuote(ctx context.Context) error {
	return b.read(medallion.WithRejecter(ctx, discard{}), 250_000*b.scale)
}

type discard struct{}

func (discard) Reject(context.Context, medallion.Rejected) error { return nil }

func (b bed) letters() int64 { return 100_000 * b.scale }

func (b bed) writeBadRecords(context.Context) error {
	return b.writeCSV("", "%d,1,1,many,some ordinary text\n", b.letters())
}

func (b bed) stage(ctx context.Context) (s pipeline.Stage, err error) {
	letters, err := lake.EnsureTableOf[deadletter.Letter](ctx, b.lake, "bench.letters", lake.TableConfig{})
	if err != nil {
		return s, err
	}
	s = pipeline.Stage{Name: "ingest", Target: b.table}
	if s.DeadLetters, err = deadletter.New(deadletter.Config{Sink: deadletter.Table(letters), Stage: s.Name}); err != nil {
		return s, err
	}
	schema, err := b.table.Schema(ctx)
	if err != nil {
		return s, err
	}
	s.Source, err = source.NewFiles(source.FilesConfig{Path: b.input(), Schema: schema})
	return s, err
}

func (b bed) reject(ctx context.Context) error {
	stage, err := b.stage(ctx)
	if err != nil {
		return err
	}
	stats, err := stage.Run(ctx)
	return expect(stats.DeadLetters, b.letters(), err)
}

func (b bed) writeAndReject(ctx context.Context) error {
	return errors.Join(b.writeBadRecords(ctx), b.reject(ctx))
}

func (b bed) replay(ctx context.Context) error {
	stage, err := b.stage(ctx)
	if err != nil {
		return err
	}
	mend := func(l deadletter.Letter) ([]byte, error) {
		return bytes.Replace(l.Payload, []byte("many"), []byte("3"), 1), nil
	}
	stats, err := stage.Replay(ctx, deadletter.ReplayConfig{Repair: mend})
	return expect(stats.Inserted, b.letters(), err)
}
