package source

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"

	"github.com/medallion/medallion/internal/table/fields"
	"github.com/medallion/medallion/internal/table/int96"
)

// hasFarInt96 reports whether an INT96 timestamp lies outside the years 1677 to
// 2262, which is all that Arrow's nanoseconds can hold.
func hasFarInt96(ctx context.Context, r *file.Reader) (bool, error) {
	var far bool
	hybrid := int96.UsesHybridCalendar(r.MetaData())
	for c := range r.MetaData().NumColumns() {
		column := r.MetaData().Schema.Column(c)
		if column.PhysicalType() != parquet.Types.Int96 {
			continue
		}
		var julian bool
		err := eachInt96(ctx, r, c, func(v parquet.Int96) {
			if _, err := v.ToTimestamp(); err != nil {
				far = true
				julian = julian || hybrid && int96.BeforeGregorian(v[:])
			}
		})
		if err != nil {
			return false, fmt.Errorf("column %q: %w", column.Path(), err)
		}
		if julian {
			return false, fmt.Errorf("column %q %w", column.Path(), int96.ErrJulian)
		}
	}
	return far, nil
}

func eachInt96(ctx context.Context, r *file.Reader, column int, visit func(parquet.Int96)) error {
	const atOnce = 4096
	values := make([]parquet.Int96, atOnce)
	definitions, repetitions := make([]int16, atOnce), make([]int16, atOnce)
	for g := range r.NumRowGroups() {
		chunk, err := r.RowGroup(g).Column(column)
		if err != nil {
			return err
		}
		for chunk.HasNext() && ctx.Err() == nil {
			_, n, err := chunk.(*file.Int96ColumnChunkReader).ReadBatch(atOnce, values, definitions, repetitions)
			if err != nil {
				return err
			}
			for _, v := range values[:n] {
				visit(v)
			}
		}
		if err := chunk.Err(); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// microFields returns the fields that Arrow usually gives a file, with microseconds
// wherever raw has the bytes of an INT96.
func microFields(raw, usual []arrow.Field) []arrow.Field {
	micro := slices.Clone(usual)
	for i := range micro {
		micro[i].Type = microType(raw[i].Type, usual[i].Type)
	}
	return micro
}

func microType(raw, usual arrow.DataType) arrow.DataType {
	if t, ok := usual.(*arrow.TimestampType); ok && raw.ID() == arrow.FIXED_SIZE_BINARY {
		return &arrow.TimestampType{Unit: arrow.Microsecond, TimeZone: t.TimeZone}
	}
	nested, ok := usual.(arrow.NestedType)
	if !ok || raw.ID() != usual.ID() {
		return raw
	}
	return fields.Retyped(usual, microFields(raw.(arrow.NestedType).Fields(), nested.Fields()))
}

// int96AsMicros returns data in the type that microType gave it. The caller releases it.
func int96AsMicros(data arrow.ArrayData, to arrow.DataType) arrow.ArrayData {
	if arrow.TypeEqual(data.DataType(), to) {
		data.Retain()
		return data
	}
	buffers := data.Buffers()
	var children []arrow.ArrayData
	if nested, ok := to.(arrow.NestedType); ok {
		for i, f := range nested.Fields() {
			child := int96AsMicros(data.Children()[i], f.Type)
			defer child.Release()
			children = append(children, child)
		}
	} else {
		micros := make([]int64, data.Offset()+data.Len())
		for i := data.Offset(); i < len(micros); i++ {
			micros[i] = int96.Micros(buffers[1].Bytes()[i*parquet.Int96SizeBytes:])
		}
		buffers = []*memory.Buffer{buffers[0], memory.NewBufferBytes(arrow.GetBytes(micros))}
	}
	return array.NewData(to, data.Len(), buffers, children, data.NullN(), data.Offset())
}
