// Package conform fits typed rows from elsewhere to given columns, by the rules for text
// where a cast will not do.
package conform

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/parallel"
	"github.com/medallion/medallion/internal/table/write"
	"github.com/medallion/medallion/internal/text/decode"
)

// Rows returns typed rows in the columns of schema, without those that have a
// value which does not fit. A column that cannot fit at all is an error.
func Rows(
	ctx context.Context, rec arrow.RecordBatch, schema *arrow.Schema, opts decode.Options,
	reject func(row int, reason error) error,
) (arrow.RecordBatch, error) {
	found, err := match(rec, schema)
	if err != nil {
		return nil, err
	}
	n, faults := int(rec.NumRows()), map[int]error{}
	out, err := batch.Build(schema, n, func(i int) (arrow.Array, error) {
		if found[i] == nil {
			return batch.Nulls(ctx, schema.Field(i).Type, n), nil
		}
		return convert(ctx, found[i], schema.Field(i), opts)
	})
	if err == nil {
		return out, nil
	}

	var search func(f arrow.Field, col arrow.Array, start, end int)
	search = func(f arrow.Field, col arrow.Array, start, end int) {
		part := array.NewSlice(col, int64(start), int64(end))
		defer part.Release()
		switch converted, err := convert(ctx, part, f, opts); {
		case err == nil:
			converted.Release()
		case ctx.Err() != nil:
		case end-start > 1:
			search(f, col, start, (start+end)/2)
			search(f, col, (start+end)/2, end)
		case faults[start] == nil && end > start:
			faults[start] = err
		}
	}
	for i, col := range found {
		if col != nil {
			search(schema.Field(i), col, 0, n)
		}
	}
	if len(faults) == 0 || ctx.Err() != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	for _, row := range slices.Sorted(maps.Keys(faults)) {
		if err := reject(row, faults[row]); err != nil {
			return nil, err
		}
	}
	good, err := batch.Filter(ctx, rec, func(row int) bool { return faults[row] == nil })
	if err != nil {
		return nil, err
	}
	defer good.Release()
	return Rows(ctx, good, schema, opts, func(_ int, reason error) error { return reason })
}

// match returns the column of rec for each field of schema, or nil if it has none.
func match(rec arrow.RecordBatch, schema *arrow.Schema) ([]arrow.Array, error) {
	names, found := decode.NewNames(batch.FieldNames(schema)), make([]arrow.Array, schema.NumFields())
	for i, col := range rec.Columns() {
		at := names.Find(rec.ColumnName(i))
		if at < 0 {
			continue
		}
		f := schema.Field(at)
		if found[at] != nil {
			return nil, fmt.Errorf("column %q is given twice", f.Name)
		}
		if err := batch.CheckCast(f.Name, col.DataType(), f.Type); err != nil && !canRespell(col.DataType(), f.Type) {
			return nil, err
		}
		found[at] = col
	}
	for i, f := range schema.Fields() {
		if found[i] == nil && !f.Nullable {
			return nil, fmt.Errorf("required column %q is missing", f.Name)
		}
	}
	return found, nil
}

// canRespell reports whether values can change their type by way of text. Bytes
// have no one spelling.
func canRespell(from, to arrow.DataType) bool {
	nested := arrow.IsNested(from.ID()) || arrow.IsNested(to.ID())
	toBytes := to.ID() == arrow.BINARY || to.ID() == arrow.FIXED_SIZE_BINARY
	return !nested && !toBytes
}

// convert returns a column in the type of f, if every value fits.
func convert(ctx context.Context, col arrow.Array, f arrow.Field, opts decode.Options) (out arrow.Array, err error) {
	defer parallel.Recover(&err)
	if batch.CheckCast("", col.DataType(), f.Type) != nil {
		return respell(ctx, col, f, opts)
	}
	if out, err = batch.Cast(ctx, col, f.Type); err != nil {
		return nil, fmt.Errorf("column %q: %w", f.Name, err)
	}
	if err := write.Check(f, out, 0, out.Len()); err != nil {
		out.Release()
		return nil, err
	}
	return out, nil
}

// respell converts values by the rules for text, as an integer to a float or a
// string to a date.
func respell(ctx context.Context, col arrow.Array, f arrow.Field, opts decode.Options) (arrow.Array, error) {
	if dict, ok := col.(*array.Dictionary); ok {
		values, err := batch.Cast(ctx, col, dict.Dictionary().DataType())
		if err != nil {
			return nil, err
		}
		defer values.Release()
		col = values
	}
	rows, err := decode.New(arrow.NewSchema([]arrow.Field{f}, nil), opts)
	if err != nil {
		return nil, err
	}
	name, _ := json.Marshal(f.Name) // A string always marshals.
	record, bytesAt := slices.Concat([]byte("{"), name, []byte(":")), batch.BytesOf(col)
	for row := range col.Len() {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		var value []byte
		switch {
		case bytesAt == nil || col.IsNull(row):
			value = batch.ValueJSON(col, row)
		case utf8.Valid(bytesAt(row)): // Older writers store text as bytes.
			value, _ = json.Marshal(string(bytesAt(row)))
		default:
			return nil, fmt.Errorf("column %q holds bytes that are not UTF-8", f.Name)
		}
		if err := rows.Add(nil, slices.Concat(record, value, []byte("}"))); err != nil {
			return nil, err
		}
	}
	rec := rows.Batch(ctx)
	defer rec.Release()
	return batch.Retained(rec.Column(0)), nil
}
