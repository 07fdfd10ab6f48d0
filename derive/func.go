package derive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/structs"
)

// A Func makes the rows of some keys from the inputs' rows that belong to them.
//
// It is called with any set of keys, one call at a time, and its rows come in no
// promised order. So the rows that it makes for a key must depend on that key's input
// alone: not on other keys, on the order of rows, or on the time. A row of another key
// is an error.
//
// Its columns go to the target's by name. Any number goes to any numeric column, a date
// to a timestamp, and midnight in UTC to a date. A float column takes the nearest value;
// in the others, a value that would change is an error. A time is rounded down to its
// column's unit.
type Func struct {
	call  func(ctx context.Context, inputs batches, target *arrow.Schema) (arrow.RecordBatch, error)
	reads map[string][]string // the columns of each input; nil if it does not say
	err   error
}

type batches = map[string]arrow.RecordBatch

// Batches makes a [Func] of a function on Arrow batches. That borrows one batch for each
// input, by name, and returns one that the caller releases.
func Batches(fn func(ctx context.Context, inputs map[string]arrow.RecordBatch) (arrow.RecordBatch, error)) Func {
	if fn == nil {
		return Func{}
	}
	return Func{call: func(ctx context.Context, inputs batches, _ *arrow.Schema) (arrow.RecordBatch, error) {
		return fn(ctx, inputs)
	}}
}

// Structs makes a [Func] of a function on structs. In has a slice of structs for each
// input that fn reads, and those need name only the columns that it reads:
//
//	type inputs struct {
//		Orders   []Order
//		Products []Product `arrow:"catalog"`
//	}
//
// A field takes the input that its tag names, or else its own name in lower case.
func Structs[In, Out any](fn func(ctx context.Context, in In) ([]Out, error)) Func {
	slots, err := slotsOf(reflect.TypeFor[In]())
	if err == nil {
		_, err = structs.Schema[Out]()
	}
	if err != nil || fn == nil {
		return Func{err: err}
	}
	f := Func{reads: map[string][]string{}}
	for _, s := range slots {
		f.reads[s.input] = append(f.reads[s.input], s.columns...)
	}
	f.call = func(ctx context.Context, inputs batches, target *arrow.Schema) (arrow.RecordBatch, error) {
		var in In
		for _, s := range slots {
			if err := structs.DecodeInto(reflect.ValueOf(&in).Elem().Field(s.field), inputs[s.input]); err != nil {
				return nil, inputError(s.input, err)
			}
		}
		rows, err := fn(ctx, in)
		if err != nil {
			return nil, err
		}
		return structs.EncodeFor(ctx, rows, target.Fields())
	}
	return f
}

// A slot is a field that takes the rows of an input.
type slot struct {
	field   int
	input   string
	columns []string
}

func slotsOf(t reflect.Type) ([]slot, error) {
	if t.Kind() != reflect.Struct || t.NumField() == 0 {
		return nil, fmt.Errorf("Func must take a struct with a slice for each input, not %s", t)
	}
	slots := make([]slot, t.NumField())
	for i := range slots {
		f := t.Field(i)
		schema, err := rowsOf(f)
		if err != nil {
			return nil, fmt.Errorf("field %s of %s: %w", f.Name, t, err)
		}
		input := cmp.Or(f.Tag.Get("arrow"), strings.ToLower(f.Name))
		slots[i] = slot{field: i, input: input, columns: batch.FieldNames(schema)}
	}
	return slots, nil
}

func rowsOf(f reflect.StructField) (*arrow.Schema, error) {
	if !f.IsExported() || f.Type.Kind() != reflect.Slice {
		return nil, errors.New("it must be an exported slice of structs")
	}
	return structs.SchemaOf(f.Type.Elem())
}
