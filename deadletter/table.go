package deadletter

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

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

func eachEntry(ctx context.Context, rows batch.Seq, f func(*entry) error) error {
	return batch.Each(rows, func(rec arrow.RecordBatch) error {
		entries, err := decodeEntries(ctx, rec)
		for i := 0; i < len(entries) && err == nil; i++ {
			err = f(entries[i])
		}
		return err
	})
}

// eachIn reads those of some columns that the table has, file by file.
func eachIn(ctx context.Context, view *scan.View, names []string, f func(*scan.File, batch.Seq) error) error {
	absent := func(name string) bool {
		_, has := view.Schema.FindFieldByName(name)
		return !has
	}
	columns, err := scan.Select(view.Schema, slices.DeleteFunc(slices.Clone(names), absent)...)
	if err != nil {
		return err
	}
	files, err := view.List(ctx)
	if err != nil {
		return err
	}
	for _, file := range files.Data {
		if err := f(file, view.Live(ctx, file, columns)); err != nil {
			return err
		}
	}
	return nil
}

func (s tableStorage) briefs(ctx context.Context, f func(*entry)) error {
	view, err := s.load(ctx)
	if err != nil {
		return s.wrap(err)
	}
	return s.wrap(eachIn(ctx, view, briefColumns, func(_ *scan.File, rows batch.Seq) error {
		return eachEntry(ctx, rows, func(e *entry) error {
			f(e)
			return nil
		})
	}))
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
