package structs

import (
	"errors"
	"fmt"
	"iter"
	"reflect"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"

	"github.com/medallion/medallion/internal/rows/batch"
)

// Decode appends the rows of rec to dst. Each field of T needs a column of its
// name; other columns are ignored. The structs share no memory with rec.
func Decode[T any](dst []T, rec arrow.RecordBatch) ([]T, error) {
	err := DecodeInto(reflect.ValueOf(&dst).Elem(), rec)
	return dst, err
}

// DecodeInto is [Decode] for a slice whose type is known only at run time. After an
// error the slice has its old length.
func DecodeInto(slice reflect.Value, rec arrow.RecordBatch) error {
	set, err := rowSetter(slice.Type().Elem(), rec)
	if err != nil {
		return err
	}
	start, n := slice.Len(), int(rec.NumRows())
	slice.Grow(n)
	added := slice.Slice(start, start+n)
	added.Clear()
	for row := range n {
		if err := set(added.Index(row), row); err != nil {
			return err
		}
	}
	slice.SetLen(start + n)
	return nil
}

// All yields the rows of a stream as structs, and ends after its first error.
func All[T any](batches batch.Seq) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		var none T
		for rec, err := range batches {
			var decode func(*T, int) error
			if err == nil {
				decode, err = Decoder[T](rec)
			}
			for i := 0; err == nil && i < int(rec.NumRows()); i++ {
				var row T
				if err = decode(&row, i); err == nil && !yield(row, nil) {
					return
				}
			}
			if err != nil {
				yield(none, err)
				return
			}
		}
	}
}

// Decoder returns a function that sets a struct from one row of rec, which it
// borrows. An error from Decoder is about the schema; one from the function is
// about that row alone.
func Decoder[T any](rec arrow.RecordBatch) (func(dst *T, row int) error, error) {
	set, err := rowSetter(reflect.TypeFor[T](), rec)
	if err != nil {
		return nil, err
	}
	return func(dst *T, row int) error { return set(reflect.ValueOf(dst).Elem(), row) }, nil
}

func rowSetter(t reflect.Type, rec arrow.RecordBatch) (setter, error) {
	if batch.IsNil(rec) {
		return nil, errors.New("the batch is nil")
	}
	if _, err := SchemaOf(t); err != nil {
		return nil, err
	}
	return structSetter(t, rec.Schema(), rec.Column)
}

// A setter stores the value at one row of an array in v.
type setter func(v reflect.Value, row int) error

// ErrNull is the cause when a NULL meets a field that cannot hold one.
var ErrNull = errors.New("it is NULL, which only a pointer field can hold")

func structSetter(t reflect.Type, schema *arrow.Schema, column func(int) arrow.Array) (setter, error) {
	fields := fieldsOf(t)
	setters := make([]setter, len(fields))
	for i, f := range fields {
		at, err := batch.Columns(schema, f.name)
		if err != nil {
			return nil, err
		}
		if setters[i], err = setterOf(f.typ, f.option, column(at[0])); err != nil {
			return nil, fmt.Errorf("column %q: %w", f.name, err)
		}
	}
	return func(v reflect.Value, row int) error {
		for i, f := range fields {
			if err := setters[i](v.FieldByIndex(f.index), row); err != nil {
				return fmt.Errorf("column %q: %w", f.name, err)
			}
		}
		return nil
	}, nil
}

// setterOf returns the setter of a field of type t. option is that of its tag, which
// also holds for its elements and map values.
func setterOf(t reflect.Type, option string, arr arrow.Array) (setter, error) {
	set, err := valueSetter(t, option, arr)
	if err != nil {
		return nil, err
	}
	allNull := arr.DataType().ID() == arrow.NULL
	return func(v reflect.Value, row int) error {
		switch {
		case !allNull && arr.IsValid(row):
			return set(v, row)
		case canBeNil(t):
			v.SetZero()
			return nil
		}
		return ErrNull
	}, nil
}

func valueSetter(t reflect.Type, option string, arr arrow.Array) (setter, error) {
	switch a := arr.(type) {
	case *array.Null:
		return nil, nil // Never called.
	case *array.Dictionary:
		set, err := setterOf(t, option, a.Dictionary())
		return func(v reflect.Value, row int) error { return set(v, a.GetValueIndex(row)) }, err
	}
	if t.Kind() == reflect.Pointer {
		set, err := valueSetter(t.Elem(), option, arr)
		return func(v reflect.Value, row int) error {
			v.Set(reflect.New(t.Elem()))
			return set(v.Elem(), row)
		}, err
	}
	switch a := arr.(type) {
	case array.ExtensionArray:
		if uuids, ok := a.(*extensions.UUIDArray); ok && t.Kind() == reflect.String {
			return func(v reflect.Value, row int) error { v.SetString(uuids.Value(row).String()); return nil }, nil
		}
		return valueSetter(t, option, a.Storage())
	case *array.Struct:
		if isRecord(t) {
			return structSetter(t, arrow.NewSchema(a.DataType().(*arrow.StructType).Fields(), nil), a.Field)
		}
	case *array.Map:
		if t.Kind() == reflect.Map {
			return mapSetter(t, option, a)
		}
	case array.ListLike:
		if t.Kind() == reflect.Slice {
			return listSetter(t, option, a)
		}
	default:
		if set := primitiveSetter(t, option, arr); set != nil {
			return set, nil
		}
	}
	return nil, fmt.Errorf("%s does not fit a field of type %s", arr.DataType(), t)
}

func listSetter(t reflect.Type, option string, arr array.ListLike) (setter, error) {
	set, err := setterOf(t.Elem(), option, arr.ListValues())
	return func(v reflect.Value, row int) error {
		start, end := arr.ValueOffsets(row)
		v.Set(reflect.MakeSlice(t, int(end-start), int(end-start)))
		for i := range v.Len() {
			if err := set(v.Index(i), int(start)+i); err != nil {
				return err
			}
		}
		return nil
	}, err
}

func mapSetter(t reflect.Type, option string, arr *array.Map) (setter, error) {
	setKey, keyErr := setterOf(t.Key(), "", arr.Keys())
	setValue, valueErr := setterOf(t.Elem(), option, arr.Items())
	return func(v reflect.Value, row int) error {
		start, end := arr.ValueOffsets(row)
		v.Set(reflect.MakeMapWithSize(t, int(end-start)))
		for i := int(start); i < int(end); i++ {
			key, value := reflect.New(t.Key()).Elem(), reflect.New(t.Elem()).Elem()
			if err := errors.Join(setKey(key, i), setValue(value, i)); err != nil {
				return err
			}
			v.SetMapIndex(key, value)
			if v.Len() <= i-int(start) {
				return fmt.Errorf("the map has the key %v twice", key)
			}
		}
		return nil
	}, errors.Join(keyErr, valueErr)
}
