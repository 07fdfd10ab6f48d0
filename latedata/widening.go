package latedata

import (
	"slices"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/medallion/medallion/internal/table/literal"
	"github.com/medallion/medallion/internal/table/partition"
)

// Iceberg lets a column be widened without a snapshot or a new file: int to long,
// float to double, a decimal's precision, and in format 3 date to timestamp. A
// ledger stores values without their types, and holds them in the source's current
// ones.

// decodeLiteral reads a value that was stored as type t, or as one that has since
// been widened to t. As for the bounds in a manifest, the length tells which.
func decodeLiteral(raw []byte, t iceberg.Type) (iceberg.Literal, error) {
	if raw == nil {
		return nil, nil
	}
	stored := t
	if len(raw) == 4 {
		switch t.(type) {
		case iceberg.Int64Type:
			stored = iceberg.PrimitiveTypes.Int32
		case iceberg.Float64Type:
			stored = iceberg.PrimitiveTypes.Float32
		case iceberg.TimestampType, iceberg.TimestampNsType:
			stored = iceberg.PrimitiveTypes.Date
		}
	}
	lit, err := literal.FromBytes(raw, stored)
	if err != nil {
		return nil, err
	}
	return literal.From(lit, t)
}

// widenedIn reports whether one of the grain's columns has another type in schema.
func (g grain) widenedIn(schema *iceberg.Schema) bool {
	return slices.ContainsFunc(g.Fields, func(f partition.Field) bool {
		column, ok := schema.FindFieldByID(f.SourceID())
		return ok && !column.Type.Equals(f.Source.Type)
	})
}

// operands returns a partition's values for a filter, whose column may be narrower
// than the source's. A midnight is given as a time, which a column of dates takes too.
func operands(value partition.Value) []any {
	values := make([]any, len(value.Values))
	for i, lit := range value.Values {
		values[i] = lit
		switch lit.(type) {
		case iceberg.TimestampLiteral, iceberg.TimestampNsLiteral:
			if at, _ := span(value.Spec.Fields[i], lit); at.Truncate(24 * time.Hour).Equal(at) {
				values[i] = at
			}
		}
	}
	return values
}

// fits reports whether a partition can have rows in an earlier schema of the source.
func fits(value partition.Value, schema *iceberg.Schema) bool {
	for i, operand := range operands(value) {
		f := value.Spec.Fields[i]
		column, ok := schema.FindFieldByID(f.SourceID())
		if !ok || operand == nil || column.Type.Equals(f.Source.Type) {
			continue
		}
		narrow, err := literal.From(operand, f.Transform.ResultType(column.Type))
		if err != nil {
			return false
		}
		back, err := literal.From(narrow, f.Result)
		if err != nil || literal.Compare(back, value.Values[i]) != 0 {
			return false
		}
	}
	return true
}
