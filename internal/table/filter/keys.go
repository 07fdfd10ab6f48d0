package filter

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/rowkey"
	"github.com/medallion/medallion/internal/table/keyindex"
	"github.com/medallion/medallion/internal/table/literal"
)

// maxListed is how many distinct values of a key column prune files one by one. More
// prune by their range.
const maxListed = 4096

// Keys matches the rows whose columns, named as those of keys, equal one of its rows.
// NULL equals NULL. A key that a column's type cannot hold exactly matches nothing.
// The filter keeps a copy of keys on the Go heap.
func Keys(keys arrow.RecordBatch) Expr {
	if batch.IsNil(keys) || keys.NumCols() == 0 {
		return Invalid(errors.New("the filter's keys have no columns"))
	}
	refs := make([]batch.Ref, keys.NumRows())
	for row := range refs {
		refs[row].Row = int32(row)
	}
	e := Expr{op: OpKeys}
	for i, name := range batch.FieldNames(keys.Schema()) {
		values, err := copyToHeap(keys.Column(i), refs)
		if err != nil {
			return Invalid(fmt.Errorf("the filter on column %q: %w", name, err))
		}
		e.keys = append(e.keys, keyColumn{name, values})
	}
	return e
}

// Invalid returns a filter whose Bind fails with err.
func Invalid(err error) Expr { return Expr{op: OpKeys, err: err} }

// WithNanoseconds gives a filter of [Keys] the same keys with finer times, for the columns
// that can hold those.
func (e Expr) WithNanoseconds(fine Expr) Expr {
	e.fine = &fine
	return e
}

// keyFor returns a column of the keys, as fine as a type of the table is.
func (e Expr) keyFor(i int, t iceberg.Type) (keyColumn, error) {
	inNanos := t.Equals(iceberg.PrimitiveTypes.TimestampNs) || t.Equals(iceberg.PrimitiveTypes.TimestampTzNs)
	switch {
	case e.fine == nil || !inNanos:
		return e.keys[i], nil
	case e.fine.err != nil:
		return keyColumn{}, e.fine.err
	}
	return e.fine.keys[i], nil
}

type keyColumn struct {
	name   string
	values arrow.Array
}

// copyToHeap unpacks the layouts whose memory a copy would go on sharing.
func copyToHeap(arr arrow.Array, refs []batch.Ref) (arrow.Array, error) {
	ctx, dt := context.Background(), arr.DataType()
	if dict, ok := dt.(*arrow.DictionaryType); ok {
		dt = dict.ValueType
	}
	switch dt.ID() {
	case arrow.STRING_VIEW:
		dt = arrow.BinaryTypes.String
	case arrow.BINARY_VIEW:
		dt = arrow.BinaryTypes.Binary
	}
	if len(refs) == 0 {
		return batch.Nulls(ctx, dt, 0), nil
	}
	plain, err := batch.Cast(ctx, arr, dt)
	if err != nil {
		return nil, err
	}
	defer plain.Release()
	return batch.Gather(ctx, []arrow.Array{plain}, refs)
}

// A KeySet is the keys of a bound filter.
type KeySet struct {
	Fields []iceberg.NestedField

	// Columns has an array in the table's own Arrow type for each field. They are on
	// the Go heap, and a key may repeat.
	Columns []arrow.Array

	hashes *keyindex.Set
	each   *Bound // that each column has one of its values
	exact  bool   // whether each says the same as the keys
}

func (e Expr) bindKeys(schema *iceberg.Schema) (*KeySet, error) {
	k := new(KeySet)
	unfit := map[int]bool{}
	for i, key := range e.keys {
		field, err := comparableField(schema, key.name)
		if err != nil {
			return nil, err
		}
		if slices.Contains(k.names(), key.name) {
			return nil, fmt.Errorf("the filter's keys have column %q twice", key.name)
		}
		if key, err = e.keyFor(i, field.Type); err != nil {
			return nil, err
		}
		values, err := castKeys(key, field.Type, unfit)
		if err != nil {
			return nil, fmt.Errorf("the filter's keys: %w", err)
		}
		k.Fields = append(k.Fields, field)
		k.Columns = append(k.Columns, values)
	}
	if err := k.drop(unfit); err != nil {
		return nil, err
	}
	return k, k.summarize()
}

// castKeys returns a column in the table's type, and notes the rows that do not fit it.
func castKeys(key keyColumn, t iceberg.Type, unfit map[int]bool) (arrow.Array, error) {
	dt, err := table.TypeToArrowType(t, false, false)
	if err != nil {
		return nil, err
	}
	if err := batch.CheckCast(key.name, key.values.DataType(), dt); err != nil {
		return nil, err
	}
	if inNanoseconds(key.values.DataType()) && !inNanoseconds(dt) { // A cast would round these.
		for row, v := range arrow.GetValues[int64](key.values.Data(), 1) {
			if v%1000 != 0 && key.values.IsValid(row) {
				unfit[row] = true
			}
		}
	}
	parts := castParts(key.values, 0, key.values.Len(), dt, unfit)
	if len(parts) == 1 {
		return parts[0], nil
	}
	var refs []batch.Ref
	for i, part := range parts {
		for row := range part.Len() {
			refs = append(refs, batch.Ref{Source: int32(i), Row: int32(row)})
		}
	}
	return batch.Gather(context.Background(), parts, refs)
}

func inNanoseconds(dt arrow.DataType) bool {
	temporal, ok := dt.(arrow.TemporalWithUnit)
	return ok && temporal.TimeUnit() == arrow.Nanosecond
}

// castParts casts the rows in [from, to), halving until it finds those that fail.
func castParts(arr arrow.Array, from, to int, dt arrow.DataType, unfit map[int]bool) []arrow.Array {
	ctx := context.Background()
	part := array.NewSlice(arr, int64(from), int64(to))
	defer part.Release()
	if cast, err := batch.Cast(ctx, part, dt); err == nil {
		return []arrow.Array{cast}
	}
	if to-from == 1 {
		unfit[from] = true
		return []arrow.Array{batch.Nulls(ctx, dt, 1)}
	}
	middle := (from + to) / 2
	return append(castParts(arr, from, middle, dt, unfit), castParts(arr, middle, to, dt, unfit)...)
}

func (k *KeySet) drop(rows map[int]bool) (err error) {
	if len(rows) == 0 {
		return nil
	}
	var kept []batch.Ref
	for row := range k.Columns[0].Len() {
		if !rows[row] {
			kept = append(kept, batch.Ref{Row: int32(row)})
		}
	}
	for i, col := range k.Columns {
		if k.Columns[i], err = copyToHeap(col, kept); err != nil {
			return err
		}
	}
	return nil
}

// summarize prepares the test for rows and the one for files.
func (k *KeySet) summarize() (err error) {
	if k.hashes, err = hashSet(k.Columns); err != nil {
		return err
	}
	if k.Columns[0].Len() == 0 {
		k.each = &Bound{Op: OpOr}
		return nil
	}
	k.each = &Bound{Op: OpAnd}
	k.exact = len(k.Columns) == 1 || k.Columns[0].Len() == 1
	for i, col := range k.Columns {
		values, err := valuesOf(k.Fields[i], col)
		if err != nil {
			return err
		}
		k.exact = k.exact && values.Op == OpIn
		k.each.Children = append(k.each.Children, values)
	}
	return nil
}

func hashesOf(columns ...arrow.Array) ([]rowkey.Hash, error) {
	encoder, err := rowkey.New(columns...)
	if err != nil {
		return nil, err
	}
	return encoder.Hashes(nil), nil
}

func hashSet(columns []arrow.Array) (*keyindex.Set, error) {
	hashes, err := hashesOf(columns...)
	slices.SortFunc(hashes, rowkey.Hash.Compare)
	return keyindex.NewSet(slices.Compact(hashes)), err
}

// valuesOf returns a filter that matches at least the values of col.
func valuesOf(field iceberg.NestedField, col arrow.Array) (*Bound, error) {
	hashes, err := hashesOf(col)
	if err != nil {
		return nil, err
	}
	in := &Bound{Op: OpIn, Field: field, Transform: iceberg.IdentityTransform{}, Null: col.NullN() > 0}
	seen := map[rowkey.Hash]bool{}
	for row, h := range hashes {
		if seen[h] || col.IsNull(row) {
			continue
		}
		if len(seen) == maxListed {
			in.Values = nil
			return &Bound{Op: OpOr, Children: []*Bound{in, rangeOf(field, col, row)}}, nil
		}
		seen[h] = true
		in.Values = append(in.Values, literal.At(col, row))
	}
	slices.SortFunc(in.Values, literal.Compare)
	return in, nil
}

// rangeOf returns the range of the values of col, given a row that is not NULL.
func rangeOf(field iceberg.NestedField, col arrow.Array, valid int) *Bound {
	b := &Bound{Op: OpRange, Field: field, Transform: iceberg.IdentityTransform{}, Closed: true}
	b.From = literal.At(col, valid)
	b.To = b.From
	for row := range col.Len() {
		switch v := literal.At(col, row); {
		case v == nil:
		case b.below(v):
			b.From = v
		case b.above(v):
			b.To = v
		}
	}
	return b
}

func (k *KeySet) names() []string {
	names := make([]string, len(k.Fields))
	for i, f := range k.Fields {
		names[i] = f.Name
	}
	return names
}

func (k *KeySet) rows(rec arrow.RecordBatch) (func(row int) bool, error) {
	at, err := batch.Columns(rec.Schema(), k.names()...)
	if err != nil {
		return nil, err
	}
	hashes, err := hashesOf(batch.Pick(rec.Columns(), at)...)
	return func(row int) bool { return k.hashes.Find(hashes[row]) >= 0 }, err
}
