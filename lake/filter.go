package lake

import (
	"context"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/medallion/medallion/internal/rows/structs"
	"github.com/medallion/medallion/internal/table/filter"
)

// A Filter selects rows by the values of top-level columns. The zero Filter
// selects all rows.
//
// A value is the Go type that the column's struct field would have, or a string
// such as "2026-06-03" or "12.50".
type Filter filter.Expr

// Equal selects rows whose column equals any of values. A nil selects NULL.
func Equal(column string, values ...any) Filter { return Filter(filter.In(column, values...)) }

// Keys selects the rows whose columns, named as those of keys, equal one of its
// rows. NULL equals NULL, keys may repeat, and no keys select nothing. Nor does a
// key that the column's type cannot hold exactly.
//
// Keys that include the key columns of a merged table are looked up, without a scan.
// The Filter keeps a copy, so the caller may release keys at once.
func Keys(keys arrow.RecordBatch) Filter { return Filter(filter.Keys(keys)) }

// KeysOf is [Keys] for structs, whose fields name the columns. As in [Equal], a time is
// rounded down to its column's unit.
func KeysOf[K any](keys []K) Filter {
	e, schema := encodeKeys(keys, nil)
	var times []arrow.Field
	for _, f := range schema {
		if f.Type.ID() == arrow.TIMESTAMP {
			times = append(times, arrow.Field{Name: f.Name, Type: arrow.FixedWidthTypes.Timestamp_ns})
		}
	}
	if len(times) == 0 {
		return Filter(e)
	}
	fine, _ := encodeKeys(keys, times)
	return Filter(e.WithNanoseconds(fine))
}

func encodeKeys[K any](keys []K, columns []arrow.Field) (filter.Expr, []arrow.Field) {
	rec, err := structs.EncodeFor(context.Background(), keys, columns)
	if err != nil {
		return filter.Invalid(fmt.Errorf("the filter's keys: %w", err)), nil
	}
	defer rec.Release()
	return filter.Keys(rec), rec.Schema().Fields()
}

// Range selects rows with from <= column < to. A nil end is open. It never
// selects NULL, and NaN lies neither below nor above a number.
func Range(column string, from, to any) Filter { return Filter(filter.Range(column, from, to)) }

// And selects the rows that all of filters select.
func And(filters ...Filter) Filter { return Filter(filter.And(exprs(filters)...)) }

// Or selects the rows that any of filters selects: none, if there are no filters.
func Or(filters ...Filter) Filter { return Filter(filter.Or(exprs(filters)...)) }

func exprs(filters []Filter) []filter.Expr {
	out := make([]filter.Expr, len(filters))
	for i, f := range filters {
		out[i] = filter.Expr(f)
	}
	return out
}
