package source_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/pipeline"
	"github.com/medallion/medallion/source"
)

func put(t testing.TB, dir, name, contents string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o777))
	require.NoError(t, os.WriteFile(path, []byte(contents), 0o666))
	return path
}

func gzipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	must(0, errors.Join(second(w.Write([]byte(text))), w.Close()))
	return out.String()
}

func zstded(text string) string {
	return string(must(zstd.NewWriter(nil)).EncodeAll([]byte(text), nil))
}

func parquetOf(t testing.TB, rec arrow.RecordBatch, groupRows int64) string {
	var out bytes.Buffer
	table := array.NewTableFromRecords(rec.Schema(), []arrow.RecordBatch{rec})
	defer table.Release()
	props := parquet.NewWriterProperties()
	require.NoError(t, pqarrow.WriteTable(table, &out, groupRows, props, pqarrow.DefaultWriterProps()))
	return out.String()
}

func second[T any](_ T, err error) error { return err }

type resumable interface {
	medallion.Source
	medallion.Participant
}

// A process reads with a new source each time, from the state that the last one saved.
type process[T any] struct {
	t     testing.TB
	state medallion.State
}

// read takes up to so many batches, or all if that is negative.
func (p *process[T]) read(ctx context.Context, s resumable, batches int) (rows []T, err error) {
	require.NoError(p.t, s.Restore(ctx, p.state, nil))
	r, err := s.Read(ctx)
	if err != nil {
		return nil, err
	}
	defer r.Release()
	for ; batches != 0 && r.Next(); batches-- {
		rows = append(rows, must(medallion.ToStructs[T](r.RecordBatch()))...)
	}
	if r.Err() != nil {
		return nil, r.Err()
	}
	p.state = must(s.Save(ctx))
	return rows, nil
}

// newLines returns the records that a folder has gained, as "file:line payload".
func newLines(p *process[source.Record], cfg source.FilesConfig) (lines []string, err error) {
	records, err := p.read(medalliontest.Context(p.t), must(source.NewFiles(cfg)), -1)
	for _, r := range records {
		lines = append(lines, fmt.Sprintf("%s:%d %s", r.File, r.Line, r.Payload))
	}
	return lines, err
}

func TestEachFileLandsOnceEvenOutOfNameOrder(t *testing.T) {
	ctx := medalliontest.Context(t)
	dir := t.TempDir()
	now := time.Date(2026, 6, 3, 8, 0, 0, 0, time.UTC)
	bronze := medalliontest.Table[source.Record](t, medalliontest.Lake(t), "bronze.raw", lake.TableConfig{})
	files := must(source.NewFiles(source.FilesConfig{Path: dir, Clock: medalliontest.NewClock(now)}))
	stage := pipeline.Stage{Name: "bronze", Target: bronze, Source: files}

	put(t, dir, "b.csv", "id,v\r\n1,\"cut\r\n\xff,2,3\r\n")
	require.EqualValues(t, 2, must(stage.Run(ctx)).Inserted)
	put(t, dir, "a/late.jsonl.gz", gzipped("\n{\"id\":\n"))
	put(t, dir, "c.parquet", parquetOf(t, medalliontest.Batch(t, item{7}), 10))
	require.EqualValues(t, 2, must(stage.Run(ctx)).Inserted)
	medalliontest.AssertTable(t, bronze,
		source.Record{Payload: []byte(`1,"cut`), Header: "id,v", File: "b.csv", Line: 2, IngestedAt: now},
		source.Record{Payload: []byte("\xff,2,3"), Header: "id,v", File: "b.csv", Line: 3, IngestedAt: now},
		source.Record{Payload: []byte(`{"id":`), File: "a/late.jsonl.gz", Line: 2, IngestedAt: now},
		source.Record{Payload: []byte(`{"n":7}`), File: "c.parquet", Line: 1, IngestedAt: now})

	require.NoError(t, os.Chtimes(filepath.Join(dir, "b.csv"), now, now))
	put(t, dir, "empty.csv", "")
	put(t, dir, "header-only.csv", "id,v\n")
	assert.Zero(t, must(stage.Run(ctx)))
	assert.Len(t, must(bronze.Snapshots(ctx)), 2, "a run with no new rows makes no snapshot")
}

func TestHiddenTemporaryAndYoungFilesWait(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"a.csv", ".b.csv", "_tmp/c.csv", "~$d.csv", "e.csv.part", "f.txt"} {
		put(t, dir, name, "v\n1\n")
	}
	assert.Equal(t, []string{"a.csv:2 1"}, must(newLines(&process[source.Record]{t: t}, source.FilesConfig{Path: dir})))
	matched := must(newLines(&process[source.Record]{t: t}, source.FilesConfig{Path: filepath.Join(dir, "*")}))
	assert.Equal(t, []string{"a.csv:2 1", "f.txt:2 1"}, matched)

	p, clock := &process[source.Record]{t: t}, medalliontest.NewClock(time.Now())
	cfg := source.FilesConfig{Path: dir, MinAge: time.Hour, Clock: clock}
	assert.Empty(t, must(newLines(p, cfg)))
	clock.Advance(2 * time.Hour)
	assert.Len(t, must(newLines(p, cfg)), 1)

	for _, path := range []string{"missing", "missing/*.csv"} {
		assert.ErrorIs(t, second(newLines(p, source.FilesConfig{Path: filepath.Join(dir, path)})), os.ErrNotExist)
	}
}

func TestAGrownFileIsReadOnAndAChangedOneIsAnError(t *testing.T) {
	for name, pack := range map[string]func(string) string{
		"f.csv":     func(s string) string { return s },
		"f.csv.gz":  gzipped,
		"f.csv.zst": zstded,
	} {
		p, cfg := &process[source.Record]{t: t}, source.FilesConfig{Path: t.TempDir()}
		put(t, cfg.Path, name, pack("v\n1"))
		assert.Equal(t, []string{name + ":2 1"}, must(newLines(p, cfg)))
		grown := pack("v\n1") + pack("\n2\n3")
		put(t, cfg.Path, name, grown)
		assert.Equal(t, []string{name + ":3 2", name + ":4 3"}, must(newLines(p, cfg)))

		for _, changed := range []string{grown + pack("4\n"), pack("v\n9\n"), pack("v\n9\n" + strings.Repeat("8\n", 500))} {
			put(t, cfg.Path, name, changed)
			assert.ErrorIs(t, second(newLines(p, cfg)), source.ErrFileChanged)
		}
		put(t, cfg.Path, name, grown+pack("4\n"))
		cfg.RereadChanged = true
		assert.Equal(t, []string{name + ":2 1", name + ":3 2", name + ":4 34"}, must(newLines(p, cfg)))
		put(t, cfg.Path, name, pack("v\n9\n"))
		assert.Equal(t, []string{name + ":2 9"}, must(newLines(p, cfg)))
		assert.Empty(t, must(newLines(p, cfg)))
	}
}

type item struct {
	N int64 `arrow:"n"`
}

func items(from, to int) (rows []item) {
	for n := from; n < to; n++ {
		rows = append(rows, item{int64(n)})
	}
	return rows
}

func TestFilesResumeAfterAnyBatch(t *testing.T) {
	dir, text := t.TempDir(), func(header, format string, from, to int) string {
		out := []byte(header)
		for n := from; n < to; n++ {
			out = fmt.Appendf(out, format, n)
		}
		return string(out)
	}
	put(t, dir, "1.csv", text("n,note\n", "%d,\"two\nlines\"\n", 0, 20_000))
	put(t, dir, "2.jsonl.zst", zstded(text("", "{\"n\":%d}\n", 20_000, 40_000)))
	put(t, dir, "3.parquet", parquetOf(t, medalliontest.Batch(t, items(40_000, 110_000)...), 30_000))

	p, runs := &process[item]{t: t}, 0
	var got []item
	for ; runs < 20; runs++ {
		files := must(source.NewFiles(source.FilesConfig{Path: dir, Schema: must(medallion.SchemaOf[item]())}))
		rows := must(p.read(medalliontest.Context(t), files, 1))
		got = append(got, rows...)
		if len(rows) == 0 {
			break
		}
	}
	assert.Equal(t, 7, runs)
	assert.True(t, assert.ObjectsAreEqual(items(0, 110_000), got), "got %d rows", len(got))
}

func TestParquetFilesCanKeepTheirOwnColumns(t *testing.T) {
	dir, p := t.TempDir(), &process[item]{t: t}
	put(t, dir, "a.parquet", parquetOf(t, medalliontest.Batch(t, items(0, 3)...), 2))
	for _, want := range [][]item{items(0, 3), nil} {
		files := must(source.NewFiles(source.FilesConfig{Path: dir, InferSchema: true}))
		assert.Equal(t, want, must(p.read(medalliontest.Context(t), files, -1)))
	}
}

func TestARecordPastTheLimitIsRejectedAndTheRestLand(t *testing.T) {
	var bad rejections
	dir := t.TempDir()
	put(t, dir, "a.jsonl", "{}\n"+strings.Repeat("x", 2<<20)+"\n{ }\n")
	files := must(source.NewFiles(source.FilesConfig{Path: dir, Dialect: source.Dialect{MaxRecordBytes: 4}}))
	rows := must((&process[source.Record]{t: t}).read(medallion.WithRejecter(medalliontest.Context(t), &bad), files, -1))
	require.Len(t, rows, 2)
	assert.EqualValues(t, 3, rows[1].Line)
	const reason = "the record is larger than the limit of 4 bytes; if it is real, raise MaxRecordBytes"
	assert.Equal(t, rejections{"a.jsonl:2 xxxx...: " + reason}, bad)
}

func TestStoredPositionsOpenAndNewerOnesAreRefused(t *testing.T) {
	dir := t.TempDir()
	put(t, dir, "a.csv", "v\n1\n2\n")
	p := &process[source.Record]{t: t, state: medallion.State{Value: must(os.ReadFile("testdata/files-position-1.json"))}}
	assert.Equal(t, []string{"a.csv:3 2"}, must(newLines(p, source.FilesConfig{Path: dir})))

	upstream := medalliontest.Table[item](t, medalliontest.Lake(t), "a.b", lake.TableConfig{})
	table := must(source.NewTable(source.TableConfig{Table: upstream, Reader: "r"}))
	stored := must(os.ReadFile("testdata/table-position-1.json"))
	require.NoError(t, table.Restore(t.Context(), medallion.State{Value: stored}, nil))
	assert.JSONEq(t, string(stored), string(must(table.Save(t.Context())).Value))

	for _, s := range []resumable{table, must(source.NewFiles(source.FilesConfig{Path: dir}))} {
		assert.ErrorContains(t, s.Restore(t.Context(), medallion.State{Value: []byte(`{"format":3}`)}, nil), "format 3")
	}
}
