// Package filter selects rows by the values of their columns, and rules files
// in or out from their metadata. It stands in for iceberg-go's evaluators,
// which skip row groups that are half NULL and manifests that hold an empty
// string.
package filter

import (
	"fmt"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/table/literal"
	"github.com/medallion/medallion/internal/table/partition"
)

// Op is the kind of a node in a filter.
type Op int

// The zero Op is And, so the zero filter matches every row.
const (
	OpAnd Op = iota
	OpOr
	OpIn
	OpRange
	OpKeys
)

// An Expr is a filter that is not yet bound to a schema.
type Expr struct {
	op        Op
	children  []Expr
	column    string
	transform iceberg.Transform
	values    []any // for OpRange, the two ends
	closed    bool
	keys      []keyColumn
	fine      *Expr // for OpKeys, the same keys with their nanoseconds
	err       error
}

// IsZero reports whether e is the zero filter, which matches every row.
func (e Expr) IsZero() bool { return e.op == OpAnd && len(e.children) == 0 }

// And matches the rows that all of exprs match.
func And(exprs ...Expr) Expr { return Expr{op: OpAnd, children: exprs} }

// Or matches the rows that any of exprs matches.
func Or(exprs ...Expr) Expr { return Expr{op: OpOr, children: exprs} }

// In matches rows whose column equals one of values. Nil matches NULL.
func In(column string, values ...any) Expr { return Expr{op: OpIn, column: column, values: values} }

// Transformed is [In] on a partition transform of the column.
func Transformed(column string, transform iceberg.Transform, values ...any) Expr {
	return Expr{op: OpIn, column: column, transform: transform, values: values}
}

// Partition matches the rows that belong in a partition, whichever spec their
// files were written with.
func Partition(schema *iceberg.Schema, part partition.Value) Expr {
	var fields []Expr
	for i, f := range part.Spec.Fields {
		if _, void := f.Transform.(iceberg.VoidTransform); !void {
			column, _ := schema.FindColumnName(f.SourceID()) // Bind refuses one that is gone.
			fields = append(fields, Transformed(column, f.Transform, part.Values[i]))
		}
	}
	return And(fields...)
}

// Range matches from <= column < to, and never NULL. A nil end is open.
func Range(column string, from, to any) Expr {
	return Expr{op: OpRange, column: column, values: []any{from, to}}
}

// Closed is [Range] with to included.
func Closed(column string, from, to any) Expr {
	return Expr{op: OpRange, column: column, values: []any{from, to}, closed: true}
}

// A Bound is a filter whose columns and values have been checked and typed.
type Bound struct {
	Op       Op
	Children []*Bound

	Field     iceberg.NestedField
	Transform iceberg.Transform

	Values []iceberg.Literal // for OpIn, in ascending order
	Null   bool              // for OpIn, whether NULL matches

	From, To iceberg.Literal // for OpRange
	Closed   bool

	Keys *KeySet // for OpKeys

	points sync.Map // for [Bound.Points]
}

// Bind resolves e against the top-level columns of schema.
func (e Expr) Bind(schema *iceberg.Schema) (*Bound, error) {
	if e.err != nil {
		return nil, e.err
	}
	b := &Bound{Op: e.op, Transform: e.transform, Closed: e.closed}
	var err error
	if e.op == OpKeys {
		if b.Keys, err = e.bindKeys(schema); err != nil {
			return nil, err
		}
		return b, nil
	}
	if e.op == OpAnd || e.op == OpOr {
		for _, child := range e.children {
			bound, err := child.Bind(schema)
			if err != nil {
				return nil, err
			}
			b.Children = append(b.Children, bound)
		}
		return b, nil
	}

	if b.Field, err = comparableField(schema, e.column); err != nil {
		return nil, err
	}
	if b.Transform == nil {
		b.Transform = iceberg.IdentityTransform{}
	}
	values := make([]iceberg.Literal, len(e.values))
	for i, v := range e.values {
		if values[i], err = literal.From(v, b.Transform.ResultType(b.Field.Type)); err != nil {
			return nil, fmt.Errorf("the filter on column %q: %w", e.column, err)
		}
	}
	if e.op == OpRange {
		b.From, b.To = values[0], values[1]
		return b, nil
	}
	b.Values = slices.DeleteFunc(values, func(v iceberg.Literal) bool { return v == nil })
	b.Null = len(b.Values) < len(e.values)
	slices.SortFunc(b.Values, literal.Compare)
	return b, nil
}

func comparableField(schema *iceberg.Schema, column string) (iceberg.NestedField, error) {
	for _, f := range schema.Fields() {
		if f.Name != column {
			continue
		}
		if !literal.Supports(f.Type) {
			return f, fmt.Errorf("column %q is a %s, which a filter cannot compare", column, f.Type)
		}
		return f, nil
	}
	return iceberg.NestedField{}, fmt.Errorf("the filter's column %q is not in the table", column)
}

// Columns returns the names of the columns that b reads, each once.
func (b *Bound) Columns() []string {
	if b.Op == OpIn || b.Op == OpRange {
		return []string{b.Field.Name}
	}
	if b.Op == OpKeys {
		return b.Keys.names()
	}
	var names []string
	for _, child := range b.Children {
		names = append(names, child.Columns()...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Rows returns a test for the rows of rec, which must hold [Bound.Columns] in
// the table's own Arrow types.
func (b *Bound) Rows(rec arrow.RecordBatch) (func(row int) bool, error) {
	if b.Op == OpKeys {
		return b.Keys.rows(rec)
	}
	if b.Op == OpIn || b.Op == OpRange {
		at, err := batch.Columns(rec.Schema(), b.Field.Name)
		if err != nil {
			return nil, err
		}
		return b.rowsIn(rec.Column(at[0])), nil
	}
	tests := make([]func(int) bool, len(b.Children))
	for i, child := range b.Children {
		var err error
		if tests[i], err = child.Rows(rec); err != nil {
			return nil, err
		}
	}
	decisive := b.Op == OpOr
	return func(row int) bool {
		for _, test := range tests {
			if test(row) == decisive {
				return decisive
			}
		}
		return !decisive
	}, nil
}

// rowsIn is [Bound.Rows] for a filter on one column. It compares text with one value where
// that lies, since each row's literal would be allocated.
func (b *Bound) rowsIn(col arrow.Array) func(row int) bool {
	texts, ok := col.(*array.String)
	if !ok || b.Op != OpIn || len(b.Values) != 1 || !isIdentity(b.Transform) {
		return func(row int) bool { return b.matches(b.apply(b.Transform, literal.At(col, row))) }
	}
	want := b.Values[0].String()
	return func(row int) bool {
		if texts.IsNull(row) {
			return b.Null
		}
		return texts.Value(row) == want
	}
}

// apply transforms a value of b's column.
func (b *Bound) apply(transform iceberg.Transform, v iceberg.Literal) iceberg.Literal {
	if isIdentity(transform) {
		return v
	}
	out, _ := literal.Apply(transform, b.Field.Type, v) // A transform's result always has its result type.
	return out
}

func isIdentity(t iceberg.Transform) bool {
	_, ok := t.(iceberg.IdentityTransform)
	return ok
}

// matches tests a value that has been through b.Transform.
func (b *Bound) matches(v iceberg.Literal) bool {
	switch {
	case v == nil:
		return b.Null
	case b.Op == OpIn:
		_, found := slices.BinarySearchFunc(b.Values, v, literal.Compare)
		return found
	case b.From == nil && b.To != nil && literal.IsNaN(v): // It sorts first, but is less than nothing.
		return false
	}
	return !b.below(v) && !b.above(v)
}

func (b *Bound) below(v iceberg.Literal) bool { return b.From != nil && literal.Compare(v, b.From) < 0 }

func (b *Bound) above(v iceberg.Literal) bool {
	if b.To == nil {
		return false
	}
	order := literal.Compare(v, b.To)
	return order > 0 || order == 0 && !b.Closed
}
