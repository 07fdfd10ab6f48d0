// Package storedfuzz fuzzes the readers of the state in checkpoints, which lie in
// packages that do not import each other.
package storedfuzz

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/zeebo/xxh3"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/deadletter"
	"github.com/medallion/medallion/dedup"
	"github.com/medallion/medallion/filterintercept"
	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/run/state"
	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/testing/fuzztest"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/latedata"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/source"
	"github.com/medallion/medallion/source/kafka"
)

func FuzzStoredState(f *testing.F) { fuzztest.Fuzz(f, formats(f)) }

func TestDamagedStateIsRefusedOrUsable(t *testing.T) { fuzztest.Sweep(t, formats(t)) }

func formats(t testing.TB) []fuzztest.Format {
	all := []fuzztest.Format{
		record(t), watermark(t), filterCounts(t), queue(t), letters(t), filesPosition(t), tablePosition(t), offsets(t),
	}
	return slices.Concat(all, window(t, "first", dedup.First, ""), window(t, "highest", dedup.Highest, "version"))
}

func samples(t testing.TB, paths ...string) [][]byte {
	for i := range paths {
		paths[i] = filepath.Join("../../..", paths[i])
	}
	return fuzztest.Samples(t, paths...)
}

type event struct {
	ID      string    `arrow:"id"`
	At      time.Time `arrow:"at"`
	Version int64     `arrow:"version"`
}

var noon = time.Date(2026, time.June, 3, 12, 0, 0, 0, time.UTC)

// memoryFiles is state files, each named by its number.
type memoryFiles map[string]*bytes.Buffer

type unclosed struct{ io.Writer }

func (unclosed) Close() error { return nil }

func (m memoryFiles) Create(context.Context) (string, io.WriteCloser, error) {
	name := strconv.Itoa(len(m))
	m[name] = &bytes.Buffer{}
	return name, unclosed{m[name]}, nil
}

func (m memoryFiles) Open(_ context.Context, name string) (io.ReadCloser, error) {
	if m[name] == nil {
		return nil, fs.ErrNotExist
	}
	return io.NopCloser(bytes.NewReader(m[name].Bytes())), nil
}

// restart gives next what p saves, which it must take, and save again as it is.
func restart(t *testing.T, p, next medallion.Participant, files memoryFiles) {
	saved, err := p.Save(t.Context())
	require.NoError(t, err)
	require.NoError(t, next.Restore(t.Context(), saved, files))
	again, err := next.Save(t.Context())
	require.NoError(t, err)
	require.Equal(t, saved, again)
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func record(t testing.TB) fuzztest.Format {
	return fuzztest.Format{
		Name:    "checkpoint",
		Samples: samples(t, "checkpoint/testdata/format1/checkpoint.json", "internal/run/state/testdata/stamps-1.json"),
		Check: func(t *testing.T, stored []byte) error {
			r, err := state.Parse(string(stored))
			if err != nil {
				return err
			}
			again, err := state.Parse(r.String())
			require.NoError(t, err)
			require.Equal(t, r.String(), again.String())
			require.Equal(t, r.Files(), again.Files())
			return nil
		},
	}
}

// window returns the two formats of a dedup window. Whatever they hold, a new key passes.
func window(t testing.TB, name string, keep dedup.Keep, by string) []fuzztest.Format {
	cfg := dedup.Config{Key: []string{"id"}, Time: "at", Window: time.Hour, Keep: keep, By: by}
	cfg.Clock = medalliontest.NewClock(noon)
	check := func(t *testing.T, header, keys []byte) error {
		d, files := must(dedup.New(cfg)), memoryFiles{"0": bytes.NewBuffer(keys)}
		if err := d.Restore(t.Context(), medallion.State{Value: header, Files: []string{"0"}}, files); err != nil {
			return err
		}
		fresh, old := event{"fresh", noon, 1}, event{"a", noon, 1}
		kept, err := dedup.Structs(t.Context(), d, []event{fresh, old})
		if err != nil {
			return err
		}
		require.Contains(t, kept, fresh)
		next := must(dedup.New(cfg))
		restart(t, d, next, files)
		rows := []event{fresh, old, {"b", noon, 2}}
		require.Equal(t, must(dedup.Structs(t.Context(), d, rows)), must(dedup.Structs(t.Context(), next, rows)))
		return nil
	}
	header, keys := samples(t, "dedup/testdata/v1/"+name+".json"), samples(t, "dedup/testdata/v1/"+name+".keys")
	withoutSum := keys[0][:len(keys[0])-8]
	return []fuzztest.Format{{
		Name:    "window " + name,
		Samples: header,
		Check:   func(t *testing.T, stored []byte) error { return check(t, stored, keys[0]) },
	}, {
		Name:    "keys " + name,
		Samples: [][]byte{withoutSum},
		Check: func(t *testing.T, stored []byte) error {
			return check(t, header[0], binary.LittleEndian.AppendUint64(stored, xxh3.Hash(stored)))
		},
	}}
}

func watermark(t testing.TB) fuzztest.Format {
	type click struct {
		Input string    `arrow:"input"`
		At    time.Time `arrow:"at"`
	}
	cfg := latedata.DetectorConfig{Time: "at", InputBy: []string{"input"}, IdleAfter: time.Minute, Annotate: "late"}
	cfg.Clock = medalliontest.NewClock(noon)
	return fuzztest.Format{
		Name:    "watermark",
		Samples: samples(t, "latedata/testdata/watermark-v1.json"),
		Check: func(t *testing.T, stored []byte) error {
			d := must(latedata.NewDetector(cfg))
			if err := d.Restore(t.Context(), medallion.State{Value: stored}, memoryFiles{}); err != nil {
				return err
			}
			before, clicks := d.Watermark(), []click{{"P0", noon}, {"P2", noon}}
			require.Equal(t, clicks, medalliontest.Process[click](t, d, clicks...))
			require.False(t, !before.IsZero() && d.Watermark().Before(before), "the watermark went back")
			restart(t, d, must(latedata.NewDetector(cfg)), memoryFiles{})
			return nil
		},
	}
}

func filterCounts(t testing.TB) fuzztest.Format {
	cfg := filterintercept.Config{
		Rules: []medallion.Rule{medallion.RuleOf("a", func(e event) bool { return e.Version > 0 })},
		Sink:  func(context.Context, []filterintercept.WindowCount) error { return nil },
		Guard: &filterintercept.Guard{MinRows: 1, Warn: func(filterintercept.Jump) {}},
	}
	return fuzztest.Format{
		Name:    "counts",
		Samples: samples(t, "filterintercept/testdata/state-v1.json"),
		Check: func(t *testing.T, stored []byte) error {
			f := must(filterintercept.New(cfg))
			if err := f.Restore(t.Context(), medallion.State{Value: stored}, memoryFiles{}); err != nil {
				return err
			}
			before := f.Totals().Rows
			require.Len(t, medalliontest.Process[event](t, f, event{"a", noon, 0}, event{"b", noon, 1}), 1)
			next := must(filterintercept.New(cfg))
			restart(t, f, next, memoryFiles{})
			require.Equal(t, before+2, next.Totals().Rows)
			return nil
		},
	}
}

func readLetters(t *testing.T, sink *deadletter.Sink) (ids []string, err error) {
	for letter, err := range sink.Letters(t.Context()) {
		if err != nil {
			return nil, err
		}
		require.NotContains(t, ids, letter.ID)
		ids = append(ids, letter.ID)
	}
	return ids, nil
}

// queue checks that a parcel of letters reaches the sink, whatever the state calls it.
func queue(t testing.TB) fuzztest.Format {
	parcel := samples(t, "deadletter/testdata/traced/letters-sample.jsonl")[0]
	return fuzztest.Format{
		Name:    "queue",
		Samples: samples(t, "deadletter/testdata/state-1.json"),
		Check: func(t *testing.T, stored []byte) error {
			cfg := deadletter.Config{Sink: deadletter.JSONLines(t.TempDir(), nil), Stage: "silver"}
			q, files := must(deadletter.New(cfg)), memoryFiles{"0": bytes.NewBuffer(parcel)}
			if err := q.Restore(t.Context(), medallion.State{Value: stored, Files: []string{"0"}}, files); err != nil {
				return err
			}
			require.Len(t, must(readLetters(t, cfg.Sink)), 1)
			restart(t, q, must(deadletter.New(cfg)), files)
			return nil
		},
	}
}

func letters(t testing.TB) fuzztest.Format {
	dir := t.TempDir()
	return fuzztest.Format{
		Name: "letters",
		Samples: samples(t,
			"deadletter/testdata/folder/letters-sample.jsonl",
			"deadletter/testdata/traced/letters-sample.jsonl",
		),
		Check: func(t *testing.T, stored []byte) error {
			require.NoError(t, os.WriteFile(filepath.Join(dir, "letters-1.jsonl"), stored, 0o600))
			sink := deadletter.JSONLines(dir, nil)
			ids, err := readLetters(t, sink)
			if err != nil {
				return err
			}
			require.Equal(t, len(bytes.TrimSpace(stored)) == 0, len(ids) == 0)
			_, err = sink.Summary(t.Context(), nil)
			require.NoError(t, err)
			return nil
		},
	}
}

func readAll[T any](t *testing.T, s medallion.Source) (all []T, err error) {
	r, err := s.Read(t.Context())
	if err != nil {
		return nil, err
	}
	defer r.Release()
	err = batch.Each(batch.All(t.Context(), r), func(rec arrow.RecordBatch) error {
		rows, err := medallion.ToStructs[T](rec)
		all = append(all, rows...)
		return err
	})
	return all, err
}

type resumable interface {
	medallion.Source
	medallion.Participant
}

// readOn returns what a source gives after a position. From the next one, it must give nothing.
func readOn[T any](t *testing.T, position []byte, open func() resumable) ([]T, error) {
	s, next := open(), open()
	if err := s.Restore(t.Context(), medallion.State{Value: position}, nil); err != nil {
		return nil, err
	}
	rows, err := readAll[T](t, s)
	if err != nil {
		return nil, err
	}
	restart(t, s, next, nil)
	require.Empty(t, must(readAll[T](t, next)))
	return rows, nil
}

func filesPosition(t testing.TB) fuzztest.Format {
	const text = "v\n1\n2\n3\n" // The samples have read its first record.
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "a.csv"), []byte(text), 0o600))
	open := func() resumable { return must(source.NewFiles(source.FilesConfig{Path: dir})) }
	return fuzztest.Format{
		Name:    "files",
		Samples: samples(t, "source/testdata/files-position-1.json", "source/testdata/files-position-1-folders.json"),
		Check: func(t *testing.T, stored []byte) error {
			// Folders that a position names are looked at, so they must lie within the test's.
			stored = bytes.ReplaceAll(stored, []byte(`\`), nil)
			stored = bytes.ReplaceAll(stored, []byte(`..`), nil)
			stored = bytes.ReplaceAll(stored, []byte(`"/`), []byte(`"`+filepath.ToSlash(dir)+"/"))
			records, err := readOn[source.Record](t, stored, open)
			var read string
			for _, r := range records {
				read += string(r.Payload) + "\n"
			}
			require.True(t, strings.HasSuffix(text[2:], read), "%q is not the rest of the file", read)
			return err
		},
	}
}

func tablePosition(t testing.TB) fuzztest.Format {
	ctx, rows := t.Context(), []event{{"a", noon, 1}, {"b", noon, 2}, {"c", noon, 3}}
	table := medalliontest.Table(t, medalliontest.Lake(t), "bronze.events", lake.TableConfig{}, rows[:2]...)
	view := must((*commit.Table)(table).Load(ctx))
	must(lake.AppendStructs(ctx, table, rows[2:]))
	require.NoError(t, (*commit.Table)(table).Hold(ctx, "silver", 0, 0))
	open := func() resumable {
		return must(source.NewTable(source.TableConfig{Table: table, Reader: "silver"}))
	}
	// The samples' ids stand for this table's, which differ from one process to the next.
	ids := strings.NewReplacer(
		"0b9f3c1e-6f0d-4d55-9c39-2f6a3f1f7a10", view.Meta.TableUUID().String(),
		"5114790213", strconv.FormatInt(view.Snapshot.SnapshotID, 10),
	)
	const start = `{"format":1,"table":"0b9f3c1e-6f0d-4d55-9c39-2f6a3f1f7a10","snapshot":5114790213,"sequence":1,`
	return fuzztest.Format{
		Name: "table",
		Samples: append(samples(t, "source/testdata/table-position-1.json", "source/testdata/table-position-2.json"),
			[]byte(start+`"part":"added","file":0,"row":1}`),
			[]byte(start+`"part":"all","file":0,"row":1,"base":5114790213,"order":"0"}`),
		),
		Check: func(t *testing.T, stored []byte) error {
			stored = []byte(ids.Replace(string(stored)))
			if err := open().Restore(t.Context(), medallion.State{Value: stored}, nil); err != nil {
				return err
			}
			read, _ := readOn[event](t, stored, open) // A sound position may well not fit this table.
			require.Subset(t, rows, read)
			require.Len(t, slices.Compact(slices.Clone(read)), len(read))
			return nil
		},
	}
}

func offsets(t testing.TB) fuzztest.Format {
	offline := kgo.Dialer(func(context.Context, string, string) (net.Conn, error) { return nil, errors.ErrUnsupported })
	cfg := kafka.Config{Brokers: []string{"unused"}, Topics: []string{"clicks"}, Options: []kgo.Opt{offline}}
	s := must(kafka.New(cfg))
	t.Cleanup(s.Close)
	return fuzztest.Format{
		Name:    "offsets",
		Samples: samples(t, "source/kafka/testdata/offsets-format1.json"),
		Check: func(t *testing.T, stored []byte) error {
			if err := s.Restore(t.Context(), medallion.State{Value: stored}, nil); err != nil {
				return err
			}
			var saved struct {
				Topics map[string]struct{ Next map[int32]uint64 }
			}
			if value := must(s.Save(t.Context())).Value; value != nil {
				require.NoError(t, json.Unmarshal(value, &saved), "an offset is negative")
			}
			restart(t, s, s, nil)
			return nil
		},
	}
}

func TestStateThatWouldLoseOrRepeatRowsIsRefused(t *testing.T) {
	damage := map[string]string{
		"queue":   `{"format":1,"parcel":"a/b"}`,
		"files":   `{"format":1,"files":{},"earlier":{"in":{"a.csv":{"size":4,"offset":-4}}}}`,
		"offsets": `{"format":1,"topics":{"clicks":{}}}`,
	}
	for _, format := range formats(t) {
		if stored, ok := damage[format.Name]; ok {
			require.ErrorContains(t, format.Check(t, []byte(stored)), "damaged")
		}
	}
}
