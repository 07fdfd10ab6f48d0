package write

import (
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/table/fields"
)

// Fields of Iceberg's type unknown, which is Arrow's null, are not stored.

func isUnknown(f arrow.Field) bool { return f.Type.ID() == arrow.NULL }

// checkUnknown refuses a row, struct, list or map that would have nothing stored in it.
// Parquet cannot tell how many elements a list has, or that a struct is there, without
// a column below it, and Java cannot read a file that has a column for such a field.
func checkUnknown(prefix string, within []iceberg.NestedField, isStruct bool) error {
	isKnown := func(f iceberg.NestedField) bool { return !f.Type.Equals(iceberg.UnknownType{}) }
	mayBeLeftOut := isStruct && slices.ContainsFunc(within, isKnown)
	for _, f := range within {
		if !isKnown(f) && !mayBeLeftOut {
			return fmt.Errorf("field %q has the type unknown, which Parquet cannot store as a list's element, "+
				"a map's value or all that a struct has; give it a type, as a merge with EvolveSchema does", prefix+f.Name)
		}
		_, nestedStruct := f.Type.(*iceberg.StructType)
		if err := checkUnknown(prefix+f.Name+".", fields.Within(f.Type), nestedStruct); err != nil {
			return err
		}
	}
	return nil
}

// storedFields returns the fields of a struct or a table that go into its files.
func storedFields(all []arrow.Field) []arrow.Field {
	known := slices.DeleteFunc(slices.Clone(all), isUnknown)
	for i := range known {
		known[i] = storedField(known[i])
	}
	return known
}

func storedField(f arrow.Field) arrow.Field {
	switch dt := f.Type.(type) {
	case *arrow.StructType:
		f.Type = arrow.StructOf(storedFields(dt.Fields())...)
	case *arrow.MapType:
		f.Type = arrow.MapOfFields(storedField(dt.KeyField()), storedField(dt.ItemField()))
	case *arrow.ListType:
		f.Type = arrow.ListOfField(storedField(dt.ElemField()))
	}
	return f
}

func holdsUnknown(f arrow.Field) bool {
	return isUnknown(f) || fields.SameShape(f.Type, f.Type) && slices.ContainsFunc(fields.OfArrow(f.Type), holdsUnknown)
}

// storedPart returns the part of arr that a type from [storedField] has.
func storedPart(arr arrow.Array, dt arrow.DataType) arrow.Array {
	if !fields.SameShape(arr.DataType(), dt) {
		return batch.Retained(arr)
	}
	all := fields.Open(arr)
	defer all.Release()
	kept := new(fields.Parts)
	defer kept.Release()
	for i, f := range fields.OfArrow(dt) {
		if dt.ID() == arrow.STRUCT {
			i = slices.IndexFunc(all.Fields, func(has arrow.Field) bool { return has.Name == f.Name })
		}
		kept.Add(f, storedPart(all.Arrays[i], f.Type))
	}
	return kept.Nest(arr)
}

// withoutUnknown returns the pieces of each column as they are stored, and those among
// them that the caller must release.
func (f *format) withoutUnknown(columns [][]arrow.Array) (stored [][]arrow.Array, made []arrow.Array) {
	stored = slices.Clone(columns)
	for i, pieces := range columns {
		if !holdsUnknown(f.arrow.Field(i)) {
			continue
		}
		stored[i] = nil
		if len(f.leaves[i]) == 0 {
			continue
		}
		for _, piece := range pieces {
			stored[i] = append(stored[i], storedPart(piece, f.stored[i].Type))
		}
		made = append(made, stored[i]...)
	}
	return stored, made
}
