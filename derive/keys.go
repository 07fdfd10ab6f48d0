package derive

import (
	"context"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/extensions"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/rowkey"
	"github.com/medallion/medallion/internal/table/filter"
)

// A keySet holds the hashes of some keys.
type keySet map[rowkey.Hash]struct{}

// add reports whether h is new.
func (s keySet) add(h rowkey.Hash) bool {
	before := len(s)
	s[h] = struct{}{}
	return len(s) > before
}

// addAll adds the named columns of each row.
func (s keySet) addAll(rec arrow.RecordBatch, names []string) error {
	hashes, err := hashesOf(rec, names)
	for _, h := range hashes {
		s[h] = struct{}{}
	}
	return err
}

func (s keySet) has(h rowkey.Hash) bool {
	_, ok := s[h]
	return ok
}

// hashesOf returns the hash of the named columns for each row.
func hashesOf(rec arrow.RecordBatch, names []string) ([]rowkey.Hash, error) {
	columns, err := batch.Columns(rec.Schema(), names...)
	if err != nil {
		return nil, err
	}
	return rowkey.Of(rec, columns)
}

// distinct returns each row of a stream once, and their hashes. The caller releases the batch.
func distinct(ctx context.Context, schema *arrow.Schema, rows batch.Seq) (arrow.RecordBatch, keySet, error) {
	seen := keySet{}
	rec, err := batch.Collect(ctx, schema, batch.Map(rows, func(rec arrow.RecordBatch) (arrow.RecordBatch, error) {
		hashes, err := rowkey.OfRows(rec)
		if err != nil {
			return nil, err
		}
		return batch.Filter(ctx, rec, func(row int) bool { return seen.add(hashes[row]) })
	}))
	return rec, seen, err
}

// project returns the named columns of rec, which the caller releases.
func project(rec arrow.RecordBatch, names []string) (arrow.RecordBatch, error) {
	at, err := batch.Columns(rec.Schema(), names...)
	if err != nil {
		return nil, err
	}
	schema := arrow.NewSchema(batch.Pick(rec.Schema().Fields(), at), nil)
	return array.NewRecordBatch(schema, batch.Pick(rec.Columns(), at), rec.NumRows()), nil
}

// keyText renders the key of a row for an error.
func keyText(rec arrow.RecordBatch, key []string, row int) string {
	keys, err := project(rec, key)
	if err != nil {
		return err.Error()
	}
	defer keys.Release()
	return string(batch.RowJSON(keys, row))
}

// widest returns the type that holds the values of all types whose equal values hash
// as those of dt do.
func widest(dt arrow.DataType) arrow.DataType {
	switch dt := dt.(type) {
	case *arrow.Int32Type:
		return arrow.PrimitiveTypes.Int64
	case *arrow.Decimal128Type:
		return &arrow.Decimal128Type{Precision: decimal128.MaxPrecision, Scale: dt.Scale}
	}
	return dt
}

// isPlain reports whether a table's type has single values that can be compared.
func isPlain(dt arrow.DataType) bool {
	switch dt.(type) {
	case *extensions.UUIDType:
		return true
	case arrow.ExtensionType, arrow.NestedType, *arrow.NullType:
		return false
	}
	return true
}

func canBeKey(dt arrow.DataType) bool { return isPlain(dt) && !arrow.IsFloating(dt.ID()) }

// checkMatch refuses two columns whose values cannot be matched.
func checkMatch(a, b arrow.Field) error {
	switch {
	case !canBeKey(a.Type):
		return fmt.Errorf("column %q is %s, which cannot be part of a key", a.Name, a.Type)
	case !arrow.TypeEqual(widest(a.Type), widest(b.Type)):
		return fmt.Errorf("column %q is %s, so it cannot equal column %q, which is %s", a.Name, a.Type, b.Name, b.Type)
	}
	return nil
}

// fieldOf returns a named column of a schema.
func fieldOf(schema *arrow.Schema, name string) (arrow.Field, error) {
	at, err := batch.Columns(schema, name)
	if err != nil {
		return arrow.Field{}, err
	}
	return schema.Field(at[0]), nil
}

// positions returns 0 to n-1.
func positions(n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return all
}

// checkDistinct refuses a list that names a column twice.
func checkDistinct(setting string, names []string) error {
	seen := map[string]bool{}
	for _, name := range names {
		if seen[name] {
			return fmt.Errorf("%s names column %q twice", setting, name)
		}
		seen[name] = true
	}
	return nil
}

// keyed matches the rows whose named columns equal a row of keys, or all if that is nil.
func keyed(keys arrow.RecordBatch, names []string) filter.Expr {
	if keys == nil || len(names) == 0 {
		return filter.Expr{}
	}
	fields := keys.Schema().Fields()
	for i := range fields {
		fields[i].Name = names[i]
	}
	renamed := array.NewRecordBatch(arrow.NewSchema(fields, nil), keys.Columns(), keys.NumRows())
	defer renamed.Release()
	return filter.Keys(renamed)
}
