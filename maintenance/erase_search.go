package maintenance

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/parallel"
	"github.com/medallion/medallion/internal/table/filter"
	"github.com/medallion/medallion/internal/table/scan"
)

// An erasure finds the rows to erase, deleted or not, and reads each file once for that.
type erasure struct {
	cfg    EraseConfig
	found  map[string]scan.Positions // by path
	schema int                       // the id of the one that they were found with
}

// search returns the rows of each file.
func (e *erasure) search(ctx context.Context, view *scan.View, files []*scan.File) ([]scan.Positions, error) {
	where, err := filter.Expr(e.cfg.Where).Bind(view.Schema)
	if err != nil {
		return nil, err
	}
	if e.found == nil || e.schema != view.Schema.ID {
		e.found, e.schema = map[string]scan.Positions{}, view.Schema.ID
	}
	found := make([]scan.Positions, len(files))
	err = parallel.For(ctx, len(files), func(ctx context.Context, i int) (err error) {
		var known bool
		if found[i], known = e.found[files[i].FilePath()]; !known {
			found[i], err = e.searchFile(ctx, view, files[i], where)
		}
		return err
	})
	for i := 0; i < len(files) && err == nil; i++ {
		e.found[files[i].FilePath()] = found[i]
	}
	return found, err
}

func (e *erasure) searchFile(
	ctx context.Context, view *scan.View, f *scan.File, where *filter.Bound,
) (found scan.Positions, err error) {
	if where.File(f.DataFile, f.Part) == filter.None {
		return nil, nil
	}
	columns := withDropped(view)
	if len(e.cfg.Containing) == 0 {
		if columns, err = scan.Select(view.Schema, where.Columns()...); err != nil {
			return nil, err
		}
	}
	var start int64
	err = batch.Each(view.Raw(ctx, f, columns), func(rec arrow.RecordBatch) error {
		rows, err := e.among(rec, where)
		for _, row := range rows {
			if found == nil {
				found = scan.NewPositions(f.Count())
			}
			found.Add(start + int64(row))
		}
		start += rec.NumRows()
		return err
	})
	return found, err
}

// withDropped returns a table's columns, and those that it once had, whose values stay in its files.
func withDropped(view *scan.View) *iceberg.Schema {
	columns := view.Schema.Fields()
	for _, earlier := range slices.Backward(view.Meta.Schemas()) {
		for _, f := range earlier.Fields() {
			if !slices.ContainsFunc(columns, func(c iceberg.NestedField) bool { return c.ID == f.ID }) {
				columns = append(columns, iceberg.NestedField{ID: f.ID, Name: fmt.Sprint("_dropped_", f.ID), Type: f.Type})
			}
		}
	}
	return iceberg.NewSchema(view.Schema.ID, columns...)
}

// among returns the rows of a batch that are to be erased.
func (e *erasure) among(rec arrow.RecordBatch, where *filter.Bound) (rows []int, err error) {
	selected, err := where.Rows(rec)
	if err != nil {
		return nil, err
	}
	contains := e.inAny(rec.Columns())
	for row := range int(rec.NumRows()) {
		if selected(row) && (len(e.cfg.Containing) == 0 || contains(row)) {
			rows = append(rows, row)
		}
	}
	return rows, nil
}

// inAny returns the test of whether one of some columns contains one of the texts.
func (e *erasure) inAny(columns []arrow.Array) func(row int) bool {
	tests := make([]func(int) bool, len(columns))
	for i, col := range columns {
		inValue := e.inValue(col)
		tests[i] = func(row int) bool { return col.IsValid(row) && inValue(row) }
	}
	return func(row int) bool {
		return slices.ContainsFunc(tests, func(test func(int) bool) bool { return test(row) })
	}
}

func (e *erasure) inValue(col arrow.Array) func(row int) bool {
	var within []arrow.Array
	switch col := col.(type) {
	case array.ExtensionArray:
		within = append(within, col.Storage())
	case *array.Struct:
		for i := range col.NumField() {
			within = append(within, col.Field(i))
		}
	case array.ListLike:
		inElement := e.inAny([]arrow.Array{col.ListValues()})
		return func(row int) bool {
			at, end := col.ValueOffsets(row)
			for at < end && !inElement(int(at)) {
				at++
			}
			return at < end
		}
	}
	value := batch.BytesOf(col)
	if value == nil {
		return e.inAny(within)
	}
	return func(row int) bool { return e.inText(value(row)) }
}

var jsonEscapes = regexp.MustCompile(`(\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])+`)

// inText also looks behind JSON's escapes, as deep as a record within a dead letter has them.
func (e *erasure) inText(value []byte) bool {
	const depth = 3
	isIn := func(text string) bool { return bytes.Contains(value, []byte(text)) }
	for range depth {
		if slices.ContainsFunc(e.cfg.Containing, isIn) {
			return true
		}
		if !bytes.ContainsRune(value, '\\') {
			break
		}
		value = jsonEscapes.ReplaceAllFunc(value, unescape)
	}
	return false
}

func unescape(escapes []byte) []byte {
	var text string
	_ = json.Unmarshal(fmt.Appendf(nil, `"%s"`, escapes), &text) // All that the pattern matches is valid.
	return []byte(text)
}
