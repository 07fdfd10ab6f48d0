package scan

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/table/fields"
	"github.com/medallion/medallion/internal/table/literal"
)

// A level is the stored fields of a file or of one nested array in it.
type level struct {
	*fields.Parts
	mapping []iceberg.MappedField
}

// find returns the position of the field with an id, or -1. A stored field without
// one is matched through the name mapping.
func (l level) find(id int) int {
	names := l.mapped(id).Names
	return slices.IndexFunc(l.Fields, func(f arrow.Field) bool {
		if own, ok := storedID(f); ok {
			return own == id
		}
		return slices.Contains(names, f.Name)
	})
}

func (l level) mapped(id int) iceberg.MappedField {
	for _, f := range l.mapping {
		if f.ID() == id {
			return f
		}
	}
	return iceberg.MappedField{}
}

// project returns a field of a struct as it reads under its present type, following
// the specification's "Column Projection".
func (p *Parquet) project(
	ctx context.Context, in level, f iceberg.NestedField, dt arrow.DataType,
) (arrow.Array, error) {
	if at := in.find(f.ID); at >= 0 {
		return p.convert(ctx, in.Arrays[at], in.mapped(f.ID).Fields, f, dt)
	}
	for i, field := range p.File.Part.Spec.Fields {
		if _, ok := field.Transform.(iceberg.IdentityTransform); ok && field.SourceID() == f.ID {
			value, err := literal.From(p.File.Part.Values[i], f.Type)
			if err != nil {
				return nil, err
			}
			return literal.Repeat(ctx, value, dt, in.Len)
		}
	}
	switch {
	case f.InitialDefault != nil:
		return literal.Default(literal.InitialDefault).Repeat(ctx, f, dt, in.Len)
	case f.Required:
		return nil, errors.New("it is required, but the file lacks it and it has no default")
	}
	return batch.Nulls(ctx, dt, in.Len), nil
}

// convert returns stored values in a field's present type. mapping is that of the
// fields within it.
func (p *Parquet) convert(
	ctx context.Context, stored arrow.Array, mapping []iceberg.MappedField, f iceberg.NestedField, dt arrow.DataType,
) (arrow.Array, error) {
	from := stored.DataType()
	switch {
	case dt.ID() == arrow.NULL:
		return batch.Nulls(ctx, dt, stored.Len()), nil
	case fields.SameShape(from, dt):
		return p.convertNested(ctx, stored, mapping, f, dt)
	case p.hasInt96 && arrow.TypeEqual(from, int96Bytes) && dt.ID() == arrow.TIMESTAMP:
		return p.fromInt96(ctx, stored.(*array.FixedSizeBinary), dt.(*arrow.TimestampType))
	case from.ID() == arrow.TIMESTAMP && dt.ID() == arrow.TIMESTAMP:
		inZone := withZone(stored, dt.(*arrow.TimestampType).TimeZone)
		defer inZone.Release()
		return batch.Cast(ctx, inZone, dt)
	case batch.CheckCast("", from, dt) == nil:
		return batch.Cast(ctx, stored, dt)
	}
	return p.promote(ctx, stored, f, dt)
}

func (p *Parquet) convertNested(
	ctx context.Context, stored arrow.Array, mapping []iceberg.MappedField, f iceberg.NestedField, dt arrow.DataType,
) (arrow.Array, error) {
	in := level{fields.Open(stored), mapping}
	defer in.Release()
	out := new(fields.Parts)
	defer out.Release()
	wanted := fields.OfArrow(dt)
	for i, child := range fields.Within(f.Type) {
		var arr arrow.Array
		var err error
		if dt.ID() == arrow.STRUCT {
			arr, err = p.project(ctx, in, child, wanted[i].Type)
		} else { // Writers disagree on the names of an element, a key and a value.
			arr, err = p.convert(ctx, in.Arrays[i], in.mapped(child.ID).Fields, child, wanted[i].Type)
		}
		if err != nil {
			return nil, fmt.Errorf("field %q: %w", child.Name, err)
		}
		out.Add(wanted[i], arr)
	}
	nested := out.Nest(stored)
	defer nested.Release()
	return batch.Cast(ctx, nested, dt)
}

// withZone returns the same numbers under another zone. As in Java, the table's type
// says what they mean: a migrated file often does not mark its instants as such.
func withZone(stored arrow.Array, zone string) arrow.Array {
	dt := &arrow.TimestampType{Unit: stored.DataType().(*arrow.TimestampType).Unit, TimeZone: zone}
	data := array.NewData(dt, stored.Len(), stored.Data().Buffers(), nil, stored.NullN(), stored.Data().Offset())
	defer data.Release()
	return array.MakeFromData(data)
}

// promote leaves to iceberg-go what is no plain cast, such as a date that has become a
// timestamp, or a shredded variant.
func (p *Parquet) promote(
	ctx context.Context, stored arrow.Array, f iceberg.NestedField, dt arrow.DataType,
) (arrow.Array, error) {
	id := arrow.NewMetadata([]string{table.ArrowParquetFieldIDKey}, []string{strconv.Itoa(f.ID)})
	schema := arrow.NewSchema([]arrow.Field{{Name: f.Name, Type: stored.DataType(), Nullable: true, Metadata: id}}, nil)
	f.Required = false
	wanted := iceberg.NewSchema(0, f)
	has, err := table.ArrowSchemaToIcebergWithOptions(schema, table.ArrowToIcebergOptions{TableSchema: wanted})
	if err != nil {
		return nil, err
	}
	in := array.NewRecordBatch(schema, []arrow.Array{stored}, int64(stored.Len()))
	defer in.Release()
	options := table.SchemaOptions{DowncastTimestamp: true, FormatVersion: p.view.Meta.Version()}
	rec, err := table.ToRequestedSchema(ctx, wanted, has, in, options)
	if err != nil {
		return nil, err
	}
	defer rec.Release()
	return batch.Cast(ctx, rec.Column(0), dt)
}
