package flow

import (
	"reflect"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/source"
)

// The columns by which raw records are known.
const payloadColumn, arrivalColumn = "payload", "ingested_at"

func isRaw(s *arrow.Schema) bool {
	payload, ok := s.FieldsByName(payloadColumn)
	return ok && payload[0].Type.ID() == arrow.BINARY && s.HasField(arrivalColumn)
}

// columnsToRead returns those of the input that the table reads, or nil for all. With no steps
// between them, a struct that has fewer columns than a typed input takes only its own.
func (n *node) columnsToRead(input *arrow.Schema, steps []medallion.Step) (names []string) {
	if n.opts.Read.Columns != nil || isRaw(input) || len(steps) > 0 || n.opts.Stage != nil {
		return n.opts.Read.Columns
	}
	for _, f := range input.Fields() {
		if n.schema.HasField(f.Name) || f.Name == n.merge.Deletes.Column {
			names = append(names, f.Name)
		}
	}
	return names
}

// narrowed returns some columns of a schema, or all for nil. The source reports one that is missing.
func narrowed(s *arrow.Schema, names []string) *arrow.Schema {
	if names == nil {
		return s
	}
	isLeftOut := func(f arrow.Field) bool { return !slices.Contains(names, f.Name) }
	return arrow.NewSchema(slices.DeleteFunc(s.Fields(), isLeftOut), nil)
}

func (n *node) withDecoder(input *arrow.Schema, steps []medallion.Step) ([]medallion.Step, error) {
	if !isRaw(input) || isRaw(n.schema) || slices.ContainsFunc(steps, decodes) {
		return steps, nil
	}
	history := n.merge.History
	isFilled := func(f arrow.Field) bool { return f.Name == history.ValidTo || f.Name == history.Current }
	columns := slices.DeleteFunc(n.schema.Fields(), isFilled)
	if len(steps) == 0 {
		columns = n.withDeletes(columns)
	}
	files := n.flow.nodes[n.inputs[0]].opts.Files
	cfg := source.DecoderConfig{Schema: arrow.NewSchema(columns, nil), Dialect: files.Dialect}
	if n.schema.HasField(arrivalColumn) {
		cfg.Keep = []string{arrivalColumn}
	}
	decoder, err := source.NewDecoder(cfg)
	return append([]medallion.Step{decoder}, steps...), err
}

// withDeletes lets some columns take the deletes of a merge, which have a marker that the table
// may lack, and only a key and a version besides. The merge rejects any other row that lacks a value.
func (n *node) withDeletes(columns []arrow.Field) []arrow.Field {
	if !n.removesRows() {
		return columns
	}
	needed := slices.Concat(n.merge.Key, n.merge.Version)
	for i, f := range columns {
		columns[i].Nullable = f.Nullable || !slices.Contains(needed, f.Name)
	}
	deletes := n.merge.Deletes
	if n.schema.HasField(deletes.Column) {
		return columns
	}
	return append(columns, arrow.Field{Name: deletes.Column, Type: markerType(deletes.Value), Nullable: true})
}

func markerType(value any) arrow.DataType {
	switch v := reflect.ValueOf(value); {
	case v.Kind() == reflect.String:
		return arrow.BinaryTypes.String
	case v.CanInt(), v.CanUint():
		return arrow.PrimitiveTypes.Int64
	}
	return arrow.FixedWidthTypes.Boolean
}

// decodes reports whether a step is a decoder, or wraps one.
func decodes(step medallion.Step) bool {
	if wrapper, ok := step.(medallion.Wrapper); ok {
		for _, part := range wrapper.Unwrap() {
			if inner, ok := part.(medallion.Step); ok && decodes(inner) {
				return true
			}
		}
	}
	_, ok := step.(*source.Decoder)
	return ok
}
