package write

import (
	"context"
	"fmt"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/table/fields"
	"github.com/medallion/medallion/internal/table/scan"
)

// CheckSchema reports whether [Conform] accepts rows of a schema.
func CheckSchema(rows *arrow.Schema, schema *iceberg.Schema) error {
	as, err := Accepted(schema)
	if err != nil {
		return err
	}
	return batch.CheckSchema(rows, as)
}

// Accepted returns the schema to which a write holds its rows. They may lack a
// required field that has a write default.
func Accepted(schema *iceberg.Schema) (*arrow.Schema, error) {
	mayBeAbsent := func(f *iceberg.NestedField) { f.Required = f.Required && !hasWriteDefault(*f) }
	return scan.ArrowSchema(fields.Edit(schema, mayBeAbsent))
}

// Conform returns rec with the columns of a table, whose schema is given in
// both forms. An absent column or field takes its write default, or else NULL.
func Conform(
	ctx context.Context, rec arrow.RecordBatch, schema *iceberg.Schema, as *arrow.Schema,
) (arrow.RecordBatch, error) {
	filled, err := withDefaults(ctx, rec, schema.Fields())
	if err != nil {
		return nil, err
	}
	defer filled.Release()
	return batch.Conform(ctx, filled, as)
}

// check refuses values that Parquet would store but no reader could trust. A
// nil column is skipped.
func check(schema *arrow.Schema, columns []arrow.Array) error {
	for i, col := range columns {
		if col == nil {
			continue
		}
		if err := Check(schema.Field(i), col, 0, col.Len()); err != nil {
			return err
		}
	}
	return nil
}

// Check reports the first value among the rows [start, end) of a column that
// the table cannot hold.
func Check(f arrow.Field, arr arrow.Array, start, end int) error {
	if !f.Nullable && arr.NullN() > 0 {
		for row := start; row < end; row++ {
			if arr.IsNull(row) {
				return fmt.Errorf("required column %q holds NULL", f.Name)
			}
		}
	}
	switch a := arr.(type) {
	case *array.String:
		if !validText(a, start, end) {
			return fmt.Errorf("column %q holds text that is not UTF-8; repair it, or make the column binary", f.Name)
		}
	case *array.Decimal128:
		dt := a.DataType().(*arrow.Decimal128Type)
		for row := start; row < end; row++ {
			if a.IsValid(row) && !a.Value(row).FitsInPrecision(dt.Precision) {
				return fmt.Errorf("column %q holds %s, which does not fit %s", f.Name, a.ValueStr(row), dt)
			}
		}
	case *array.Struct:
		return eachValidRun(a, start, end, func(start, end int) error {
			for i, child := range f.Type.(*arrow.StructType).Fields() {
				child.Name = f.Name + "." + child.Name
				if err := Check(child, a.Field(i), start, end); err != nil {
					return err
				}
			}
			return nil
		})
	case array.ListLike:
		element := f.Type.(arrow.ListLikeType).ElemField()
		element.Name = f.Name + "." + element.Name
		return eachValidRun(a, start, end, func(start, end int) error {
			first, _ := a.ValueOffsets(start)
			_, last := a.ValueOffsets(end - 1)
			return Check(element, a.ListValues(), int(first), int(last))
		})
	}
	return nil
}

func eachValidRun(arr arrow.Array, start, end int, visit func(start, end int) error) error {
	for row := start; row <= end; row++ {
		if row < end && arr.IsValid(row) {
			continue
		}
		if row > start {
			if err := visit(start, row); err != nil {
				return err
			}
		}
		start = row + 1
	}
	return nil
}

func validText(arr *array.String, start, end int) bool {
	offsets, data := batch.VarBytes(arr)
	// If the whole is valid and no value starts inside a character, each is.
	valid := utf8.Valid(data[offsets[start]:offsets[end]])
	for row := start; valid && row < end; row++ {
		valid = offsets[row] == offsets[end] || utf8.RuneStart(data[offsets[row]])
	}
	for row := start; !valid && row < end; row++ { // The fault may lie under a NULL.
		if arr.IsValid(row) && !utf8.ValidString(arr.Value(row)) {
			return false
		}
	}
	return true
}
