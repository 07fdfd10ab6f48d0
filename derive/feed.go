package derive

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/rowkey"
	"github.com/medallion/medallion/internal/table/filter"
	"github.com/medallion/medallion/internal/table/literal"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/table/write"
)

// A feed turns the rows of a rollup's source into those that its aggregates take.
type feed struct {
	columns *iceberg.Schema // of the source
	where   filter.Expr
	bound   *filter.Bound

	compute     medallion.Step
	computeFrom []string
	computed    *arrow.Schema // in the types of a table

	schema *arrow.Schema // of the result: the group's columns, and then the others
}

// newFeed returns the feed of the used columns, which the source has or Compute makes.
func (r rollup) newFeed(ctx context.Context, source *iceberg.Schema, used []string) (f *feed, err error) {
	f = &feed{where: filter.Expr(r.Where), compute: r.Compute, computed: arrow.NewSchema(nil, nil)}
	if f.bound, err = f.where.Bind(source); err != nil {
		return nil, err
	}
	if r.Compute != nil {
		if err := f.bindCompute(ctx, source, r.ComputeFrom); err != nil {
			return nil, fmt.Errorf("Compute: %w", err)
		}
	}
	stored := slices.DeleteFunc(slices.Clone(used), f.computed.HasField)
	f.columns = iceberg.NewSchema(0)
	if names := slices.Concat(stored, f.bound.Columns(), f.computeFrom); len(names) > 0 {
		if f.columns, err = scan.Select(source, names...); err != nil {
			return nil, err
		}
	}
	read, err := scan.ArrowSchema(f.columns)
	if err != nil {
		return nil, err
	}
	all := arrow.NewSchema(append(read.Fields(), f.computed.Fields()...), nil)
	at, err := batch.Columns(all, used...)
	if err != nil {
		return nil, err
	}
	f.schema = arrow.NewSchema(batch.Pick(all.Fields(), at), nil)
	return f, nil
}

// bindCompute learns the columns that the step makes, by giving it no rows.
func (f *feed) bindCompute(ctx context.Context, source *iceberg.Schema, from []string) error {
	columns, err := scan.Select(source, from...)
	if err != nil {
		return err
	}
	schema, err := scan.ArrowSchema(columns)
	if err != nil {
		return err
	}
	f.computeFrom = batch.FieldNames(schema)
	none := batch.Empty(ctx, schema)
	defer none.Release()
	made, err := f.process(ctx, none)
	if err != nil {
		return err
	}
	defer made.Release()
	for _, name := range batch.FieldNames(made.Schema()) {
		if slices.ContainsFunc(source.Fields(), named(name)) {
			return fmt.Errorf("it makes a column %q, which the table has; give it another name", name)
		}
	}
	const newestFormat = 3
	storable, err := write.IcebergSchema(made.Schema(), newestFormat)
	if err != nil {
		return err
	}
	f.computed, err = scan.ArrowSchema(storable)
	return err
}

func (f *feed) process(ctx context.Context, rec arrow.RecordBatch) (arrow.RecordBatch, error) {
	in, err := project(rec, f.computeFrom)
	if err != nil {
		return nil, err
	}
	defer in.Release()
	out, err := f.compute.Process(medallion.WithRejecter(ctx, nil), in)
	switch {
	case err != nil:
		return nil, err
	case batch.IsNil(out):
		return nil, errors.New("it returned a nil batch")
	case out.NumRows() != in.NumRows():
		defer out.Release()
		return nil, fmt.Errorf("it made %d rows of %d; to leave rows out, use Where", out.NumRows(), in.NumRows())
	}
	return out, nil
}

// selected returns the rows of the source that count.
func (f *feed) selected(ctx context.Context, rec arrow.RecordBatch) (arrow.RecordBatch, error) {
	counts, err := f.bound.Rows(rec)
	if err != nil {
		return nil, err
	}
	return batch.Filter(ctx, rec, counts)
}

// prepare returns selected rows in the feed's schema.
func (f *feed) prepare(ctx context.Context, rec arrow.RecordBatch) (arrow.RecordBatch, error) {
	names := batch.FieldNames(f.schema)
	if f.compute == nil {
		return project(rec, names)
	}
	made, err := f.process(ctx, rec)
	if err != nil {
		return nil, fmt.Errorf("Compute: %w", err)
	}
	defer made.Release()
	computed, err := batch.Conform(ctx, made, f.computed)
	if err != nil {
		return nil, fmt.Errorf("Compute: %w", err)
	}
	defer computed.Release()
	schema := arrow.NewSchema(append(rec.Schema().Fields(), f.computed.Fields()...), nil)
	all := array.NewRecordBatch(schema, slices.Concat(rec.Columns(), computed.Columns()), rec.NumRows())
	defer all.Release()
	return project(all, names)
}

// narrowedTo matches the rows that count and may have one of some keys. It cannot tell
// by a computed column, or by one that no filter takes.
func (f *feed) narrowedTo(keys arrow.RecordBatch) (filter.Expr, error) {
	var names []string
	for _, column := range keys.Schema().Fields() {
		if !f.computed.HasField(column.Name) && canBeKey(column.Type) {
			names = append(names, column.Name)
		}
	}
	stored, err := project(keys, names)
	if err != nil {
		return filter.Expr{}, err
	}
	defer stored.Release()
	return filter.And(keyed(stored, names), f.where), nil
}

func (f *feed) describe() string {
	text := describeFields(f.columns.Fields()) + describeFilter(f.bound)
	for _, column := range f.computed.Fields() {
		text += fmt.Sprintf("(%q %s)", column.Name, column.Type)
	}
	return text
}

func describeFilter(b *filter.Bound) string {
	text := fmt.Sprint(b.Op, b.Columns(), b.Transform, b.Null, b.Closed)
	for _, v := range append([]iceberg.Literal{b.From, b.To}, b.Values...) {
		if v != nil {
			text += hex.EncodeToString(literal.Bytes(v))
		}
		text += ","
	}
	for _, child := range b.Children {
		text += "(" + describeFilter(child) + ")"
	}
	if b.Keys != nil {
		text += describeKeys(b.Keys.Columns)
	}
	return text
}

// describeKeys does not depend on their order.
func describeKeys(columns []arrow.Array) string {
	encoder, err := rowkey.New(columns...)
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(slices.Compact(slices.SortedFunc(slices.Values(encoder.Hashes(nil)), rowkey.Hash.Compare)))
}
