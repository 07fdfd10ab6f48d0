package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/table/store"
	"github.com/medallion/medallion/internal/text/decode"
	"github.com/medallion/medallion/internal/text/hints"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/merge"
	"github.com/medallion/medallion/source"
)

// A mergeInput is the rows of a merge's files, and what is known of the file that
// is being read.
type mergeInput struct {
	array.RecordReader
	cfg    *merge.Config
	orders []*textOrder

	file    string   // "" before the first and after the last
	settled []string // the columns of the table and of the files so far
	lacking []string // those of them in which the file's NULLs would replace values
}

// read opens the files in the types of a table, which may be nil.
func (c *mergeCommand) read(ctx context.Context, l *lake.Lake, table *lake.Table, paths []string) (*mergeInput, error) {
	dialect, err := c.dialect.parse()
	if err != nil {
		return nil, err
	}
	in := &mergeInput{cfg: &c.cfg}
	cfg := source.ReadConfig{
		Dialect:       dialect,
		InferUnknown:  c.cfg.EvolveSchema || c.cfg.Deletes.Column != "",
		Properties:    l.Properties(),
		FolderColumns: c.folderColumns,
	}
	if table != nil {
		schema, err := table.Schema(ctx)
		if err != nil {
			return nil, err
		}
		in.settled = batch.FieldNames(schema)
		c.respell(in.settled)
		in.orders = textOrders(table, schema, c.cfg.Version)
		fields := schema.Fields()
		for i, f := range fields { // Which of the others a row needs is for the merge to say.
			fields[i].Nullable = !slices.Contains(c.cfg.Key, f.Name) && !slices.Contains(c.cfg.Version, f.Name)
		}
		cfg.Schema = arrow.NewSchema(fields, nil)
	}
	ctx = hints.With(ctx, hints.Hints{Columns: c.expected(), Fails: true, OnFile: in.begin})
	in.RecordReader, err = source.ReadFiles(ctx, paths, cfg)
	return in, err
}

// respell makes the flags name a table's columns by the rule for a file's header.
func (c *mergeCommand) respell(columns []string) {
	names := decode.NewNames(columns)
	spell := func(name *string) {
		if at := names.Find(*name); at >= 0 {
			*name = columns[at]
		}
	}
	for _, flag := range [][]string{c.cfg.Key, c.cfg.Version, c.cfg.Update} {
		for i := range flag {
			spell(&flag[i])
		}
	}
	spell(&c.cfg.Deletes.Column)
	spell(&c.cfg.History.ValidTo)
	spell(&c.cfg.History.Current)
}

// expected returns the columns that the flags name.
func (c *mergeCommand) expected() []hints.Column {
	var columns []hints.Column
	for _, name := range c.cfg.Key {
		columns = append(columns, hints.Column{Name: name, Required: true, Key: true})
	}
	for _, name := range c.cfg.Version {
		columns = append(columns, hints.Column{Name: name, Required: true, Ordered: true})
	}
	for _, name := range c.cfg.Update {
		columns = append(columns, hints.Column{Name: name})
	}
	if name := c.cfg.Deletes.Column; name != "" {
		columns = append(columns, hints.Column{Name: name})
	}
	return columns
}

func (in *mergeInput) begin(file string, columns []string) {
	in.file, in.lacking = file, nil
	for _, name := range in.settled {
		if in.Schema().HasField(name) && !slices.Contains(columns, name) && in.updates(name) {
			in.lacking = append(in.lacking, name)
		}
	}
	in.settled = append(in.settled, columns...)
	slices.Sort(in.settled)
	in.settled = slices.Compact(in.settled)
}

// updates reports whether a row's value in a column replaces the stored one. A
// file without the marker simply has no deletes.
func (in *mergeInput) updates(column string) bool {
	if in.cfg.InsertOnly || column == in.cfg.Deletes.Column {
		return false
	}
	return len(in.cfg.Update) == 0 || slices.Contains(in.cfg.Update, column)
}

// rows streams the files' batches that are wanted. Each comes without the columns
// that its file lacks, which a merge allows only for deletes.
func (in *mergeInput) rows(ctx context.Context, wanted func(arrow.RecordBatch) (bool, error)) array.RecordReader {
	return batch.Reader(in.Schema(), func(yield func(arrow.RecordBatch, error) bool) {
		for rec, err := range batch.All(ctx, in) {
			if err == nil {
				err = in.checkOrder(ctx, rec)
			}
			var isWanted bool
			if err == nil {
				isWanted, err = wanted(rec)
			}
			if err != nil {
				yield(nil, err)
				return
			}
			if isWanted && !batch.Lend(yield, in.asInFile(rec), nil) {
				return
			}
		}
		in.file = ""
	})
}

func (in *mergeInput) checkOrder(ctx context.Context, rec arrow.RecordBatch) error {
	for _, order := range in.orders {
		if err := order.check(ctx, rec); err != nil {
			return err
		}
	}
	return nil
}

func (in *mergeInput) asInFile(rec arrow.RecordBatch) arrow.RecordBatch {
	if len(in.lacking) == 0 {
		return batch.Retained(rec)
	}
	var kept []int
	for i, f := range rec.Schema().Fields() {
		if !slices.Contains(in.lacking, f.Name) {
			kept = append(kept, i)
		}
	}
	schema := arrow.NewSchema(batch.Pick(rec.Schema().Fields(), kept), nil)
	return array.NewRecordBatch(schema, batch.Pick(rec.Columns(), kept), rec.NumRows())
}

// blame names the file whose rows a merge was taking when it failed, or else all.
func (in *mergeInput) blame(err error, paths []string) error {
	switch {
	case err == nil || in.Err() != nil:
		return err
	case in.file != "":
		return fmt.Errorf("file %q: %w", store.Redact(in.file), err)
	case len(paths) == 1:
		return fmt.Errorf("file %q: %w", store.Redact(paths[0]), err)
	}
	return fmt.Errorf("file %q and %d more: %w", store.Redact(paths[0]), len(paths)-1, err)
}
