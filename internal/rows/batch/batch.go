// Package batch reshapes Arrow arrays and record batches: selecting rows,
// casting to a table's types, and streaming. It depends on Arrow alone.
//
// Every function borrows its arguments, and the caller releases its result.
package batch

import (
	"context"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/compute/exec"
	"github.com/apache/arrow-go/v18/arrow/memory"
)

// Allocator returns the allocator that ctx carries, or the Go heap.
func Allocator(ctx context.Context) memory.Allocator { return exec.GetAllocator(ctx) }

// Release releases every item that is not nil.
func Release[T interface{ Release() }](items []T) {
	for _, item := range items {
		if any(item) != nil {
			item.Release()
		}
	}
}

// Build makes a batch of n rows from the array that column returns for each
// field. It takes ownership of those arrays.
func Build(schema *arrow.Schema, n int, column func(i int) (arrow.Array, error)) (arrow.RecordBatch, error) {
	cols := make([]arrow.Array, schema.NumFields())
	defer Release(cols)
	for i := range cols {
		col, err := column(i)
		if err != nil {
			return nil, err
		}
		cols[i] = col
	}
	return array.NewRecordBatch(schema, cols, int64(n)), nil
}

// Empty returns a batch with no rows.
func Empty(ctx context.Context, schema *arrow.Schema) arrow.RecordBatch {
	b := array.NewRecordBuilder(Allocator(ctx), schema)
	defer b.Release()
	return b.NewRecordBatch()
}

// Nulls returns an array of n NULLs.
func Nulls(ctx context.Context, dt arrow.DataType, n int) arrow.Array {
	b := array.NewBuilder(Allocator(ctx), dt)
	defer b.Release()
	b.AppendNulls(n)
	return b.NewArray()
}

// Retained returns v with one more reference.
func Retained[T interface{ Retain() }](v T) T {
	v.Retain()
	return v
}

// Columns returns the position of each named column.
func Columns(schema *arrow.Schema, names ...string) ([]int, error) {
	positions := make([]int, len(names))
	for i, name := range names {
		switch found := schema.FieldIndices(name); len(found) {
		case 1:
			positions[i] = found[0]
		case 0:
			return nil, fmt.Errorf("no column %q among %q", name, FieldNames(schema))
		default:
			return nil, fmt.Errorf("column %q appears %d times", name, len(found))
		}
	}
	return positions, nil
}

// Pick returns the items at the given positions.
func Pick[T any](items []T, positions []int) []T {
	picked := make([]T, len(positions))
	for i, p := range positions {
		picked[i] = items[p]
	}
	return picked
}

// FieldNames returns the names of a schema's columns.
func FieldNames(schema *arrow.Schema) []string {
	names := make([]string, schema.NumFields())
	for i := range names {
		names[i] = schema.Field(i).Name
	}
	return names
}
