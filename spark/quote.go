package spark

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/apache/iceberg-go"

	"github.com/medallion/medallion/internal/table/filter"
	"github.com/medallion/medallion/internal/table/literal"
)

// Every name and value in a statement goes through this file.

// identifier quotes the parts of a name.
func identifier(parts ...string) string {
	return join(parts, ".", func(part string) string { return "`" + strings.ReplaceAll(part, "`", "``") + "`" })
}

// text quotes a string. Spark's escapes depend on its settings, so a string that
// would need any is written as bytes.
func text(s string) string {
	if strings.ContainsFunc(s, func(r rune) bool {
		return strings.ContainsRune(`'\$`, r) || r == unicode.ReplacementChar || !unicode.IsPrint(r)
	}) {
		return fmt.Sprintf("CAST(X'%X' AS STRING)", s)
	}
	return "'" + s + "'"
}

func join[T any](items []T, separator string, render func(T) string) string {
	parts := make([]string, len(items))
	for i, item := range items {
		parts[i] = render(item)
	}
	return strings.Join(parts, separator)
}

// value renders a literal of a column's type.
func value(lit iceberg.Literal, f iceberg.NestedField) (string, error) {
	switch v := lit.(type) {
	case iceberg.BoolLiteral:
		return strconv.FormatBool(bool(v)), nil
	case iceberg.Int32Literal:
		return fmt.Sprintf("%d", int32(v)), nil
	case iceberg.Int64Literal:
		return fmt.Sprintf("%dL", int64(v)), nil
	case iceberg.Float32Literal:
		return fmt.Sprintf("CAST('%s' AS FLOAT)", strconv.FormatFloat(float64(v), 'g', -1, 32)), nil
	case iceberg.Float64Literal:
		return fmt.Sprintf("CAST('%s' AS DOUBLE)", strconv.FormatFloat(float64(v), 'g', -1, 64)), nil
	case iceberg.DecimalLiteral:
		return fmt.Sprintf("%sE-%dBD", v.Val.BigInt(), v.Scale), nil
	case iceberg.DateLiteral:
		return fmt.Sprintf("date_from_unix_date(%d)", int32(v)), nil
	case iceberg.TimestampLiteral:
		if _, zoned := f.Type.(iceberg.TimestampTzType); zoned {
			return fmt.Sprintf("timestamp_micros(%dL)", int64(v)), nil
		}
		return time.UnixMicro(int64(v)).UTC().Format("TIMESTAMP_NTZ '2006-01-02 15:04:05.000000'"), nil
	case iceberg.StringLiteral:
		return text(string(v)), nil
	case iceberg.UUIDLiteral:
		return text(v.String()), nil
	case iceberg.BinaryLiteral, iceberg.FixedLiteral:
		return fmt.Sprintf("X'%X'", literal.Bytes(lit)), nil
	}
	return "", fmt.Errorf("column %q is a %s, for which Spark has no type", f.Name, f.Type)
}

// condition renders a filter, given the expression for each of its columns. It is
// NULL rather than false for some rows.
func condition(b *filter.Bound, column func(iceberg.NestedField) (string, error)) (string, error) {
	if b.Op == filter.OpKeys {
		return "", errors.New("Spark cannot filter by lake.Keys; run locally, or use lake.Equal")
	}
	var terms []string
	if b.Op == filter.OpAnd || b.Op == filter.OpOr {
		for _, child := range b.Children {
			term, err := condition(child, column)
			if err != nil {
				return "", err
			}
			terms = append(terms, term)
		}
		if b.Op == filter.OpAnd {
			return and(terms...), nil
		}
		return or(terms...), nil
	}
	if _, plain := b.Transform.(iceberg.IdentityTransform); !plain {
		return "", fmt.Errorf("Spark cannot filter by %s of column %q", b.Transform, b.Field.Name)
	}
	x, err := column(b.Field)
	if err != nil {
		return "", err
	}
	x = equatable(x, b.Field.Type)
	if b.Op == filter.OpRange {
		return between(x, b)
	}

	var values []string
	for _, lit := range b.Values {
		v, err := value(lit, b.Field)
		switch {
		case err != nil:
			return "", err
		case isNaN(lit): // Iceberg has no literal for it.
			terms = append(terms, "isnan("+x+")")
		default:
			values = append(values, v)
		}
	}
	if len(values) > 0 {
		terms = append(terms, fmt.Sprintf("%s IN (%s)", x, strings.Join(values, ", ")))
	}
	if b.Null {
		terms = append(terms, x+" IS NULL")
	}
	return or(terms...), nil
}

func between(x string, b *filter.Bound) (string, error) {
	terms, below := []string{x + " IS NOT NULL"}, "<"
	if b.Closed {
		below = "<="
	}
	for i, end := range []iceberg.Literal{b.From, b.To} {
		if end == nil {
			continue
		}
		v, err := value(end, b.Field)
		if err != nil {
			return "", err
		}
		if isNaN(end) {
			return "", fmt.Errorf("the range on column %q ends at NaN", b.Field.Name)
		}
		term := fmt.Sprintf("%s %s %s", x, []string{">=", below}[i], v)
		if isFloat(b.Field.Type) { // NaN lies in no range of a filter, and is the greatest value to Spark.
			term = and(term, "NOT isnan("+x+")")
		}
		terms = append(terms, term)
	}
	return and(terms...), nil
}

func isFloat(t iceberg.Type) bool {
	return t.Equals(iceberg.PrimitiveTypes.Float32) || t.Equals(iceberg.PrimitiveTypes.Float64)
}

func isNaN(lit iceberg.Literal) bool {
	switch v := lit.(type) {
	case iceberg.Float32Literal:
		return math.IsNaN(float64(v))
	case iceberg.Float64Literal:
		return math.IsNaN(float64(v))
	}
	return false
}

func and(terms ...string) string { return connect(terms, " AND ", "true") }
func or(terms ...string) string  { return connect(terms, " OR ", "false") }

func connect(terms []string, operator, none string) string {
	switch len(terms) {
	case 0:
		return none
	case 1:
		return terms[0]
	}
	return "(" + strings.Join(terms, operator) + ")"
}

// equatable returns x in a form that Spark compares as the local merge does.
func equatable(x string, t iceberg.Type) string {
	switch t := t.(type) {
	case iceberg.UUIDType: // This keeps the comparison from Iceberg, which prunes by UUIDs wrongly.
		return "concat(" + x + ", '')"
	case *iceberg.MapType: // Spark does not compare maps.
		return fmt.Sprintf("array_sort(transform(map_entries(%s), e -> named_struct('k', %s, 'v', %s)))",
			x, equatable("e.key", t.KeyType), equatable("e.value", t.ValueType))
	case *iceberg.ListType:
		if element := equatable("e", t.Element); element != "e" {
			return fmt.Sprintf("transform(%s, e -> %s)", x, element)
		}
	case *iceberg.StructType:
		fields, changed := make([]string, len(t.FieldList)), false
		for i, f := range t.FieldList {
			plain := x + "." + identifier(f.Name)
			fields[i] = equatable(plain, f.Type)
			changed = changed || fields[i] != plain
		}
		if changed {
			return fmt.Sprintf("if(%s IS NULL, NULL, %s)", x, tuple(fields))
		}
	}
	return x
}

// tuple makes values one, which compares field by field with NULL first.
func tuple(values []string) string {
	fields := make([]string, len(values))
	for i, v := range values {
		fields[i] = fmt.Sprintf("'f%d', %s", i, v)
	}
	return "named_struct(" + strings.Join(fields, ", ") + ")"
}
