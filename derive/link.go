package derive

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/table/scan"
)

// An end is the fields by which one table's rows are matched to another's.
type end []path

// A path leads from a top-level column through structs and lists to a field.
type path struct {
	name  string
	steps []string // the column, and then a field of each struct
	leaf  iceberg.NestedField
	plain bool // whether the leaf is the column itself
}

// findEnd returns the named fields of a schema. table is what an error calls that.
func findEnd(schema *iceberg.Schema, table string, names []string) (end, error) {
	e := make(end, len(names))
	for i, name := range names {
		var ok bool
		if e[i], ok = findPath(schema, name); !ok {
			return nil, fmt.Errorf("column %q is not in %s", name, table)
		}
	}
	return e, nil
}

func findPath(schema *iceberg.Schema, name string) (p path, ok bool) {
	within := schema.Fields()
	p = path{name: name, steps: strings.Split(name, ".")}
	if slices.ContainsFunc(within, named(name)) { // The dots are part of a column's name.
		p.steps = []string{name}
	}
	for _, step := range p.steps {
		at := slices.IndexFunc(within, named(step))
		if at < 0 {
			return p, false
		}
		p.leaf, within = elementOf(within[at]), nil
		if fields, isStruct := p.leaf.Type.(*iceberg.StructType); isStruct {
			within = fields.FieldList
		}
	}
	p.plain = slices.ContainsFunc(schema.Fields(), func(f iceberg.NestedField) bool { return f.ID == p.leaf.ID })
	return p, true
}

func named(name string) func(iceberg.NestedField) bool {
	return func(f iceberg.NestedField) bool { return f.Name == name }
}

// elementOf looks through lists.
func elementOf(f iceberg.NestedField) iceberg.NestedField {
	if list, ok := f.Type.(*iceberg.ListType); ok {
		return elementOf(list.ElementField())
	}
	return f
}

// nested returns the first path that is more than a plain column, if there is one.
func (e end) nested() (path, bool) {
	at := slices.IndexFunc(e, func(p path) bool { return !p.plain })
	if at < 0 {
		return path{}, false
	}
	return e[at], true
}

// columns returns the top-level columns that the paths start from.
func (e end) columns() []string {
	names := make([]string, len(e))
	for i, p := range e {
		names[i] = p.steps[0]
	}
	return names
}

// schema returns the form of the end's values, with a column for each path.
func (e end) schema() (*arrow.Schema, error) {
	leaves := make([]iceberg.NestedField, len(e))
	for i, p := range e {
		leaves[i] = iceberg.NestedField{ID: p.leaf.ID, Name: p.name, Type: p.leaf.Type}
	}
	schema, err := scan.ArrowSchema(iceberg.NewSchema(0, leaves...))
	if err != nil {
		return nil, err
	}
	fields := schema.Fields()
	for i, f := range fields {
		fields[i] = arrow.Field{Name: f.Name, Type: widest(f.Type), Nullable: true}
	}
	return arrow.NewSchema(fields, nil), nil
}

// values returns what the rows of rec hold at the end, as a batch of the given schema,
// and the row that each came from. A row has one for each element of a list, and with
// several lists for each combination. The caller releases the batch.
func (e end) values(ctx context.Context, rec arrow.RecordBatch, as *arrow.Schema) (arrow.RecordBatch, []int32, error) {
	columns, err := batch.Columns(rec.Schema(), e.columns()...)
	if err != nil {
		return nil, nil, err
	}
	rows := make([]int32, rec.NumRows())
	for i := range rows {
		rows[i] = int32(i)
	}
	leaves := make([]arrow.Array, len(e))
	refs := make([][]batch.Ref, len(e)) // for each path, its value in each combination
	for i, p := range e {
		var span spanFunc
		leaves[i], span = descend(rec.Column(columns[i]), p.steps[1:])
		rows = combine(rows, refs[:i+1], span)
	}
	values, err := batch.Build(as, len(rows), func(i int) (arrow.Array, error) {
		picked, err := batch.Gather(ctx, leaves[i:i+1], refs[i])
		if err != nil {
			return nil, err
		}
		defer picked.Release()
		return batch.Cast(ctx, picked, as.Field(i).Type)
	})
	return values, rows, err
}

// A spanFunc turns a range of an array into that of an array within it.
type spanFunc func(start, end int64) (int64, int64)

// descend returns the array that steps lead to from arr, which stays its owner.
func descend(arr arrow.Array, steps []string) (arrow.Array, spanFunc) {
	switch arr := arr.(type) {
	case *array.Struct:
		at, _ := arr.DataType().(*arrow.StructType).FieldIdx(steps[0])
		return descend(arr.Field(at), steps[1:])
	case *array.List:
		leaf, inner := descend(arr.ListValues(), steps)
		offsets := arr.Offsets()[arr.Offset():]
		return leaf, func(start, end int64) (int64, int64) { return inner(int64(offsets[start]), int64(offsets[end])) }
	}
	return arr, func(start, end int64) (int64, int64) { return start, end }
}

// combine fills in the last of refs. It repeats each combination so far once for each
// value that its row has there, and returns their rows.
func combine(rows []int32, refs [][]batch.Ref, span spanFunc) []int32 {
	last := len(refs) - 1
	before := slices.Clone(refs)
	for i := range refs {
		refs[i] = make([]batch.Ref, 0, len(rows))
	}
	repeated := make([]int32, 0, len(rows))
	for n, row := range rows {
		start, end := span(int64(row), int64(row)+1)
		for at := start; at < end; at++ {
			for i := range last {
				refs[i] = append(refs[i], before[i][n])
			}
			refs[last] = append(refs[last], batch.Ref{Row: int32(at)})
			repeated = append(repeated, row)
		}
	}
	return repeated
}
