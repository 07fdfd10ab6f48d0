package source

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/run/part"
	"github.com/medallion/medallion/internal/text/avrodata"
	"github.com/medallion/medallion/internal/text/decode"
)

// maxTargetColumns is where AddColumns stops, since a field's name may be anything.
const maxTargetColumns = 1000

// columns returns those to decode: the given ones, and with AddColumns the target's others.
func (d *Decoder) columns(ctx context.Context) (*arrow.Schema, error) {
	if !d.cfg.AddColumns {
		return d.cfg.Schema, nil
	}
	attempt := part.From(ctx)
	if attempt == nil || attempt.Target == nil {
		return nil, errors.New("AddColumns works only in a stage or a backfill")
	}
	target, err := attempt.Target.Columns()
	if err != nil {
		return nil, err
	}
	fields := d.cfg.Schema.Fields()
	for _, f := range target.Fields() {
		if f.Nullable && !d.cfg.Schema.HasField(f.Name) && canDecode(f) {
			fields = append(fields, f)
		}
	}
	return arrow.NewSchema(fields, nil), nil
}

// canDecode reports whether a column has a type that text can fill, at every depth.
func canDecode(f arrow.Field) bool {
	_, err := decode.New(arrow.NewSchema([]arrow.Field{f}, nil), decode.Options{})
	if nested, ok := f.Type.(arrow.NestedType); ok {
		return err == nil && nested.NumFields() > 0 && !slices.ContainsFunc(nested.Fields(), cannotDecode)
	}
	return err == nil
}

func cannotDecode(f arrow.Field) bool { return !canDecode(f) }

// strays deals with the values of one batch that have no column.
type strays struct {
	out    *arrow.Schema
	counts part.Counts

	rest *array.StringBuilder // nil without Rest
	text []byte

	// With AddColumns, what the records have shown.
	inference *decode.Inference
	header    string
	declared  []*avrodata.Type
}

func (d *Decoder) newStrays(ctx context.Context, out *arrow.Schema) *strays {
	s := &strays{out: out, counts: part.Counts{}}
	if d.cfg.Rest != "" {
		s.rest = array.NewStringBuilder(batch.Allocator(ctx))
	}
	if d.cfg.AddColumns {
		s.inference = decode.NewInference(out.Fields(), d.opts)
	}
	return s
}

func (s *strays) release() {
	if s.rest != nil {
		s.rest.Release()
	}
}

// add takes the strays of a record that has been decoded.
func (s *strays) add(header []byte, record decode.Message, found []decode.Stray) {
	for _, stray := range found {
		s.counts.Add(stray.Path, 1)
	}
	if s.rest != nil {
		s.keep(found)
	}
	if s.inference != nil && len(found) > 0 {
		s.learn(header, record)
	}
}

func (s *strays) keep(found []decode.Stray) {
	if len(found) == 0 {
		s.rest.AppendNull()
		return
	}
	var paths []string
	values := map[string][][]byte{} // A field within a list has one for each element.
	for _, stray := range found {
		if values[stray.Path] == nil {
			paths = append(paths, stray.Path)
		}
		values[stray.Path] = append(values[stray.Path], jsonOf(stray))
	}
	s.text = append(s.text[:0], '{')
	for _, path := range paths {
		name, _ := json.Marshal(path) // A string always marshals.
		value := values[path][0]
		if len(values[path]) > 1 {
			value = slices.Concat([]byte("["), bytes.Join(values[path], []byte(",")), []byte("]"))
		}
		s.text = append(append(s.text, name...), ':')
		s.text = append(append(s.text, value...), ',')
	}
	s.text[len(s.text)-1] = '}'
	s.rest.BinaryBuilder.Append(s.text)
}

func jsonOf(stray decode.Stray) []byte {
	if stray.IsJSON && json.Valid(stray.Value) { // The decoder also takes a bare NaN.
		return stray.Value
	}
	quoted, _ := json.Marshal(string(stray.Value)) // A string always marshals.
	return quoted
}

// learn passes over what cannot be inferred, whose values are then only counted.
func (s *strays) learn(header []byte, record decode.Message) {
	if record.Avro != nil {
		if !slices.Contains(s.declared, record.Avro) {
			s.declared = append(s.declared, record.Avro)
		}
		return
	}
	if len(header) > 0 && string(header) != s.header {
		s.header = ""
		if _, err := s.inference.Header(header); err != nil {
			return
		}
		s.header = string(header)
	}
	_ = s.inference.Add(record.Body, len(header) == 0)
}

// settle adds the columns that are due, or else counts the values.
func (s *strays) settle(ctx context.Context) error {
	attempt := part.From(ctx)
	if fresh := s.newColumns(); len(fresh) > 0 {
		if err := attempt.Target.Widen(ctx, arrow.NewSchema(fresh, nil)); err != nil {
			return err
		}
	}
	attempt.CountUnknown(s.counts)
	return nil
}

func (s *strays) newColumns() (fresh []arrow.Field) {
	if s.inference == nil || len(s.counts) == 0 {
		return nil
	}
	var seen []arrow.Field
	for _, t := range s.declared {
		if columns, err := t.Columns(); err == nil {
			seen = append(seen, columns.Fields()...)
		}
	}
	names := decode.NewNames(batch.FieldNames(s.out))
	for _, f := range append(seen, s.inference.Fields()...) {
		hasValues := s.counts[f.Name] > 0
		if hasValues && f.Name != "" && names.Find(f.Name) < 0 && canDecode(f) && names.Add(f.Name) < maxTargetColumns {
			fresh = append(fresh, f)
		}
	}
	return fresh
}
