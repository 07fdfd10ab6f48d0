package rowgroups

import (
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/medallion/medallion/internal/table/fields"
)

// Plain returns a type with the type of its values in the place of each dictionary.
func Plain(dt arrow.DataType) arrow.DataType {
	if !HasDictionary(dt) {
		return dt
	}
	switch dt := dt.(type) {
	case *arrow.DictionaryType:
		return dt.ValueType
	case arrow.ExtensionType:
		return Plain(dt.StorageType())
	}
	within := dt.(arrow.NestedType).Fields()
	for i := range within {
		within[i].Type = Plain(within[i].Type)
	}
	return fields.Retyped(dt, within)
}

// HasDictionary reports whether a type is a dictionary, or has one at any depth.
func HasDictionary(dt arrow.DataType) bool {
	switch dt := dt.(type) {
	case arrow.ExtensionType:
		return HasDictionary(dt.StorageType())
	case arrow.NestedType:
		return slices.ContainsFunc(dt.Fields(), func(f arrow.Field) bool { return HasDictionary(f.Type) })
	}
	return dt.ID() == arrow.DICTIONARY
}

func plainFields(described []pqarrow.SchemaField) []pqarrow.SchemaField {
	plain := slices.Clone(described)
	for i := range plain {
		field := *plain[i].Field
		field.Type = Plain(field.Type)
		plain[i].Field, plain[i].Children = &field, plainFields(plain[i].Children)
	}
	return plain
}
