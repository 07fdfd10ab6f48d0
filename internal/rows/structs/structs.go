// Package structs converts between Go structs and Arrow record batches.
//
// It reads the same `arrow:"name,option"` tags as arrow-go's arreflect, which
// cannot stand in for it: in v18.9 that turns a time.Time field into an empty
// struct, refuses named types, and reads NULL or a missing column as zero.
package structs

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/extensions"
)

var (
	timeType     = reflect.TypeFor[time.Time]()
	durationType = reflect.TypeFor[time.Duration]()
)

// A field is a struct field that maps to a column.
type field struct {
	name, option string
	index        []int
	typ          reflect.Type
}

var fieldCache sync.Map // reflect.Type to []field

// fieldsOf lists the exported fields of t, with embedded structs flattened.
func fieldsOf(t reflect.Type) []field {
	if cached, ok := fieldCache.Load(t); ok {
		return cached.([]field)
	}
	var fields []field
	for i := range t.NumField() {
		f := t.Field(i)
		tag := f.Tag.Get("arrow")
		name, option, _ := strings.Cut(tag, ",")
		switch {
		case tag == "-":
		case f.Anonymous && tag == "" && isRecord(f.Type):
			for _, inner := range fieldsOf(f.Type) {
				inner.index = append([]int{i}, inner.index...)
				fields = append(fields, inner)
			}
		case f.IsExported():
			if name == "" {
				name = f.Name
			}
			fields = append(fields, field{name, option, f.Index, f.Type})
		}
	}
	fieldCache.Store(t, fields)
	return fields
}

func isRecord(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && t != timeType && !isDecimal(t)
}

func isBytes(t reflect.Type) bool {
	return (t.Kind() == reflect.Slice || t.Kind() == reflect.Array) && t.Elem().Kind() == reflect.Uint8
}

func isUUID(t reflect.Type) bool {
	return t.Kind() == reflect.Array && isBytes(t) && t.Len() == 16 && t.Name() == "UUID"
}

// canBeNil reports whether a Go type has a value that stands for NULL.
func canBeNil(t reflect.Type) bool {
	return t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice || t.Kind() == reflect.Map
}

// Schema returns the Arrow schema of the struct T. Pointers, slices and maps
// are optional columns; all other fields are required.
func Schema[T any]() (*arrow.Schema, error) { return SchemaOf(reflect.TypeFor[T]()) }

// SchemaOf is [Schema] for a type that is known only at run time.
func SchemaOf(t reflect.Type) (*arrow.Schema, error) {
	if !isRecord(t) {
		return nil, fmt.Errorf("rows must be structs, not %s", t)
	}
	dt, err := typeOf(t, "", nil)
	if err != nil {
		return nil, err
	}
	return arrow.NewSchema(dt.(*arrow.StructType).Fields(), nil), nil
}

func fieldOf(name string, t reflect.Type, option string, parents []reflect.Type) (arrow.Field, error) {
	dt, err := typeOf(t, option, parents)
	return arrow.Field{Name: name, Type: dt, Nullable: canBeNil(t)}, err
}

func typeOf(t reflect.Type, option string, parents []reflect.Type) (arrow.DataType, error) {
	if slices.Contains(parents, t) {
		return nil, fmt.Errorf("%s contains itself", t)
	}
	parents = append(parents, t)
	switch {
	case t == nullMoneyType:
		return nil, fmt.Errorf("%s has no column type; use a *%s", t, moneyType)
	case t.Kind() == reflect.Pointer:
		return typeOf(t.Elem(), option, parents)
	case t.Kind() == reflect.Slice && !isBytes(t):
		element, err := fieldOf("element", t.Elem(), option, parents)
		if err != nil {
			return nil, err
		}
		return arrow.ListOfField(element), nil
	case t.Kind() == reflect.Map:
		key, err := typeOf(t.Key(), "", parents)
		if err != nil {
			return nil, err
		}
		value, err := fieldOf("value", t.Elem(), option, parents)
		if err != nil {
			return nil, err
		}
		return arrow.MapOfFields(arrow.Field{Name: "key", Type: key}, value), nil
	case isRecord(t) && option == "":
		return structOf(t, parents)
	}
	if dt := primitiveOf(t, option); dt != nil {
		return dt, nil
	}
	if option != "" {
		return nil, fmt.Errorf("the tag option %q does not apply to %s", option, t)
	}
	if isDecimal(t) {
		return nil, fmt.Errorf("%s needs a precision and a scale in its tag, such as decimal(18,2)", t)
	}
	return nil, fmt.Errorf("%s has no column type", t)
}

func structOf(t reflect.Type, parents []reflect.Type) (arrow.DataType, error) {
	var fields []arrow.Field
	for _, f := range fieldsOf(t) {
		if slices.ContainsFunc(fields, func(seen arrow.Field) bool { return seen.Name == f.name }) {
			return nil, fmt.Errorf("%s has two fields named %q", t, f.name)
		}
		column, err := fieldOf(f.name, f.typ, f.option, parents)
		if err != nil {
			return nil, fmt.Errorf("field %q: %w", f.name, err)
		}
		fields = append(fields, column)
	}
	if len(fields) == 0 {
		return nil, fmt.Errorf("%s has no exported fields", t)
	}
	return arrow.StructOf(fields...), nil
}

func primitiveOf(t reflect.Type, option string) arrow.DataType {
	var precision, scale int32
	if _, err := fmt.Sscanf(option, "decimal(%d,%d)", &precision, &scale); err == nil && isDecimal(t) {
		if precision < 1 || precision > 38 || scale < 0 || scale > precision {
			return nil
		}
		return &arrow.Decimal128Type{Precision: precision, Scale: scale}
	}
	switch {
	case t == timeType && option == "date32":
		return arrow.FixedWidthTypes.Date32
	case t == durationType && option == "time64":
		return arrow.FixedWidthTypes.Time64us
	case option != "":
		return nil
	case t == timeType:
		return arrow.FixedWidthTypes.Timestamp_us
	case isBytes(t) && t.Kind() == reflect.Slice:
		return arrow.BinaryTypes.Binary
	case isUUID(t):
		return extensions.NewUUIDType()
	case isBytes(t):
		return &arrow.FixedSizeBinaryType{ByteWidth: t.Len()}
	}
	switch t.Kind() {
	case reflect.Bool:
		return arrow.FixedWidthTypes.Boolean
	case reflect.Int8, reflect.Int16, reflect.Int32, reflect.Uint8, reflect.Uint16:
		return arrow.PrimitiveTypes.Int32
	case reflect.Int, reflect.Int64, reflect.Uint, reflect.Uint32, reflect.Uint64:
		return arrow.PrimitiveTypes.Int64
	case reflect.Float32:
		return arrow.PrimitiveTypes.Float32
	case reflect.Float64:
		return arrow.PrimitiveTypes.Float64
	case reflect.String:
		return arrow.BinaryTypes.String
	default:
		return nil
	}
}
