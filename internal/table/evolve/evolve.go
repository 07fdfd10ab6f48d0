// Package evolve lets a table's schema follow the rows that are meant for it.
package evolve

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/table/write"
)

// Schema returns the table's schema, extended as far as Iceberg allows to hold
// the source's rows, or the view's own if it needs no change. What still does not
// fit is left for the usual check to name.
func Schema(view *scan.View, source *arrow.Schema) (*iceberg.Schema, error) {
	wanted, err := write.IcebergSchema(source, view.Meta.Version())
	if err != nil {
		return nil, err
	}
	e := evolution{view: view, lastID: view.Meta.LastColumnID()}
	fields := e.fields(view.Schema.Fields(), wanted.Fields())
	if e.refusal != nil {
		return nil, e.refusal
	}
	if !e.changed {
		return view.Schema, nil
	}
	return view.NextSchema(fields), nil
}

// Table commits what [Schema] returns, and no rows.
func Table(ctx context.Context, t *commit.Table, source *arrow.Schema) error {
	return t.Transact(ctx, func(tx *commit.Tx) error {
		next, err := Schema(tx.View, source)
		if err == nil && next != tx.View.Schema {
			tx.SetSchema(next)
		}
		return err
	})
}

type evolution struct {
	view    *scan.View
	lastID  int
	changed bool
	refusal error
}

func (e *evolution) fields(have, want []iceberg.NestedField) []iceberg.NestedField {
	have = slices.Clone(have)
	for _, f := range want {
		if at := slices.IndexFunc(have, func(h iceberg.NestedField) bool { return h.Name == f.Name }); at >= 0 {
			have[at] = e.field(have[at], f.Type)
			continue
		}
		f.Required, e.changed = false, true // The rows so far have no value for it.
		have = append(have, e.renumber(f))
	}
	return have
}

func (e *evolution) field(f iceberg.NestedField, want iceberg.Type) iceberg.NestedField {
	wasFloat := f.Type.Equals(iceberg.PrimitiveTypes.Float32)
	f.Type = e.widen(f.ID, f.Type, want)
	if wasFloat && f.Type.Equals(iceberg.PrimitiveTypes.Float64) {
		f.InitialDefault, f.WriteDefault = asDouble(f.InitialDefault), asDouble(f.WriteDefault)
	}
	return f
}

// renumber gives a new field, and those within it, unused ids.
func (e *evolution) renumber(f iceberg.NestedField) iceberg.NestedField {
	e.lastID++
	f.ID = e.lastID
	switch t := f.Type.(type) {
	case *iceberg.StructType:
		fields := slices.Clone(t.FieldList)
		for i := range fields {
			fields[i] = e.renumber(fields[i])
		}
		f.Type = &iceberg.StructType{FieldList: fields}
	case *iceberg.ListType:
		element := e.renumber(t.ElementField())
		f.Type = &iceberg.ListType{ElementID: element.ID, Element: element.Type, ElementRequired: t.ElementRequired}
	case *iceberg.MapType:
		key, value := e.renumber(t.KeyField()), e.renumber(t.ValueField())
		f.Type = &iceberg.MapType{
			KeyID:         key.ID,
			KeyType:       key.Type,
			ValueID:       value.ID,
			ValueType:     value.Type,
			ValueRequired: t.ValueRequired,
		}
	}
	return f
}

func (e *evolution) widen(id int, have, want iceberg.Type) iceberg.Type {
	switch have := have.(type) {
	case *iceberg.StructType:
		if want, ok := want.(*iceberg.StructType); ok {
			return &iceberg.StructType{FieldList: e.fields(have.FieldList, want.FieldList)}
		}
	case *iceberg.ListType:
		if want, ok := want.(*iceberg.ListType); ok {
			list := *have
			list.Element = e.widen(have.ElementID, have.Element, want.Element)
			return &list
		}
	case *iceberg.MapType:
		if want, ok := want.(*iceberg.MapType); ok {
			m := *have
			m.ValueType = e.widen(have.ValueID, have.ValueType, want.ValueType)
			return &m
		}
	default:
		if e.promotes(id, have, want) {
			e.changed = true
			return want
		}
	}
	return have
}

// promotes follows the specification's "Schema Evolution".
func (e *evolution) promotes(id int, from, to iceberg.Type) bool {
	switch from := from.(type) {
	case iceberg.Int32Type:
		return to.Equals(iceberg.PrimitiveTypes.Int64)
	case iceberg.Float32Type:
		return to.Equals(iceberg.PrimitiveTypes.Float64)
	case iceberg.DecimalType:
		to, ok := to.(iceberg.DecimalType)
		return ok && to.Scale() == from.Scale() && to.Precision() > from.Precision()
	case iceberg.UnknownType:
		_, primitive := to.(iceberg.PrimitiveType)
		return primitive && !to.Equals(from)
	case iceberg.DateType:
		if to.Equals(iceberg.PrimitiveTypes.Timestamp) || to.Equals(iceberg.PrimitiveTypes.TimestampNs) {
			name, _ := e.view.Schema.FindColumnName(id)
			e.refusal = fmt.Errorf("column %q is a date, and is not widened to a timestamp, since engines on "+
				"Iceberg's Java library would miss its old rows; give dates, or add another column", name)
		}
	}
	return false
}

// asDouble returns the default of a float column that has become a double, so that old
// rows keep their value.
func asDouble(value any) any {
	if number, ok := value.(float64); ok {
		return float64(float32(number))
	}
	return value
}
