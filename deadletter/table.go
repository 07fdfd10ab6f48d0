package deadletter

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/structs"
	"github.com/medallion/medallion/internal/run/state"
	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/table/write"
	"github.com/medallion/medallion/lake"
)

const (
	formatProperty = "medallion.dead-letters.format"

	// maxReceipts is how many of a sender's parcels the table remembers. An older one
	// is still recognised, by reading it and the table's ids.
	maxReceipts = 8
)

// Table returns the sink in a table with the columns of [Letter]. It adds three optional
// columns of its own, whose names begin with "medallion_".
func Table(t *lake.Table) *Sink { return &Sink{tableStorage{(*commit.Table)(t)}} }

type tableStorage struct{ table *commit.Table }

func (s tableStorage) wrap(err error) error {
	if err == nil || s.table == nil {
		return err
	}
	return fmt.Errorf("table %q: %w", s.table.Name(), err)
}

// load returns the table, if it can hold letters.
func (s tableStorage) load(ctx context.Context) (*scan.View, error) {
	if s.table == nil || s.table.Joined() {
		return nil, errors.New("the sink needs a table, outside any transaction")
	}
	view, err := s.table.Load(ctx)
	if err != nil {
		return nil, err
	}
	if found, ok := view.Meta.Properties()[formatProperty]; ok && found != strconv.Itoa(format) {
		return nil, fmt.Errorf("it has dead-letter format %s, and this release reads format %d; upgrade medallion",
			found, format)
	}
	schema, err := structs.Schema[Letter]()
	if err == nil {
		err = write.CheckSchema(schema, view.Schema)
	}
	if err != nil {
		return nil, fmt.Errorf("it does not have the columns of deadletter.Letter: %w", err)
	}
	return view, nil
}

func (s tableStorage) each(ctx context.Context, f func(*entry) error) error {
	view, err := s.load(ctx)
	if err != nil {
		return s.wrap(err)
	}
	files, err := view.List(ctx)
	if err != nil {
		return s.wrap(err)
	}
	return s.wrap(eachEntry(ctx, view.Read(ctx, files.Data, view.Schema, nil), f))
}

func (s tableStorage) walk(ctx context.Context, mark *bookmark, f func(*entry) error) error {
	view, err := s.load(ctx)
	if err != nil {
		return s.wrap(err)
	}
	files, err := oldestFirst(ctx, view)
	for i := 0; i < len(files) && err == nil; i++ {
		err = mark.visit(files[i].FilePath(), func() error {
			return eachEntry(ctx, view.Live(ctx, files[i], view.Schema), f)
		})
	}
	return s.wrap(err)
}

// oldestFirst returns a table's files by when their first letter was rejected, where
// their bounds tell. A file that was written again so keeps its place.
func oldestFirst(ctx context.Context, view *scan.View) ([]*scan.File, error) {
	files, err := view.List(ctx)
	if err != nil {
		return nil, err
	}
	column, _ := view.Schema.FindFieldByName("rejected_at")
	since := func(f *scan.File) int64 {
		if bound := f.LowerBoundValues()[column.ID]; len(bound) == 8 {
			return int64(binary.LittleEndian.Uint64(bound))
		}
		return math.MinInt64
	}
	byAge := func(a, b *scan.File) int { return cmp.Compare(since(a), since(b)) }
	return slices.SortedStableFunc(slices.Values(files.Data), byAge), nil
}

func eachEntry(ctx context.Context, rows batch.Seq, f func(*entry) error) error {
	return batch.Each(rows, func(rec arrow.RecordBatch) error {
		for start, end := range batch.Spans(rec, replayRows, replayBytes) {
			some := rec.NewSlice(start, end)
			entries, err := decodeEntries(ctx, some)
			some.Release()
			for i := 0; i < len(entries) && err == nil; i++ {
				err = f(entries[i])
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// present returns those of some columns that the table has.
func present(view *scan.View, names ...string) (*iceberg.Schema, error) {
	absent := func(name string) bool {
		_, has := view.Schema.FindFieldByName(name)
		return !has
	}
	return scan.Select(view.Schema, slices.DeleteFunc(slices.Clone(names), absent)...)
}

func (s tableStorage) briefs(ctx context.Context, f func(*entry) error) error {
	view, err := s.load(ctx)
	if err != nil {
		return s.wrap(err)
	}
	columns, err := present(view, briefColumns...)
	if err != nil {
		return s.wrap(err)
	}
	files, err := view.List(ctx)
	if err != nil {
		return s.wrap(err)
	}
	return s.wrap(eachEntry(ctx, view.Read(ctx, files.Data, columns, nil), f))
}

// receipts returns the names of the last parcels from one sender. They spare a run
// that has nothing new from reading its old parcel, and from bringing back letters
// that have been deleted since.
func receipts(view *scan.View, sender string) []string {
	record, _ := state.Parse(commit.Checkpoints(view)[sender]) // Without them, the ids decide.
	return strings.Fields(record.Parts["receipts"].Text)
}

func stageReceipt(tx *commit.Tx, p parcel) {
	names := append(receipts(tx.View, p.sender), p.ID)
	record := state.NewRecord()
	record.Parts["receipts"] = state.Part{Text: strings.Join(names[max(0, len(names)-maxReceipts):], " ")}
	tx.SetCheckpoint(p.sender, record.String())
}

func (s tableStorage) deliver(ctx context.Context, p parcel) error {
	view, err := s.load(ctx)
	if err != nil || slices.Contains(receipts(view, p.sender), p.ID) {
		return s.wrap(err)
	}
	return s.wrap(s.table.Transact(ctx, func(tx *commit.Tx) error {
		u := &upsert{view: tx.View}
		extended := tx.View.WithText(addedColumns...)
		if extended != nil {
			u.view = tx.View.At(tx.View.Snapshot, extended)
		}
		added, err := u.write(ctx, p)
		if err != nil || len(added) == 0 {
			return err
		}
		if extended != nil {
			tx.SetSchema(extended)
		}
		if p.sender != "" {
			stageReceipt(tx, p)
		}
		tx.SetProperty(formatProperty, strconv.Itoa(format))
		if len(u.outdated) == 0 {
			return tx.Append(added)
		}
		return tx.Swap(u.outdated, added)
	}))
}
