// Package avrodata reads values in Avro's binary encoding, and the blocks of its container
// files. Schemas are parsed by github.com/twmb/avro, whose own decoder makes a Go value of
// each field, and so is several times slower than reading into columns.
package avrodata

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/twmb/avro"
)

// A Kind is one of Avro's types, or a logical type on top of one.
type Kind uint8

// The kinds.
const (
	Null Kind = iota
	Boolean
	Int
	Long
	Float
	Double
	Bytes
	String
	Enum
	Array
	Map
	Record
	Union
	Date
	Time
	Timestamp
	Decimal
	UUID // in 16 bytes; one in a string is a String
)

var kinds = map[string]Kind{
	"null": Null, "boolean": Boolean, "int": Int, "long": Long, "float": Float, "double": Double,
	"bytes": Bytes, "fixed": Bytes, "string": String, "enum": Enum, "array": Array, "map": Map,
	"record": Record, "error": Record, "union": Union,
}

// A Type says how values are encoded. It may contain itself.
type Type struct {
	Kind Kind

	// Fields are those of a record, the branches of a union, or the one of an array or a map.
	Fields  []Field
	Symbols []string

	// Size is the number of bytes of a fixed, or else -1.
	Size int

	Unit             time.Duration // of a time or a timestamp
	Local            bool          // whether a timestamp has no time zone
	Precision, Scale int

	// Props holds the attributes that are not Avro's own.
	Props map[string]any
}

// A Field is a type within another.
type Field struct {
	Name string
	*Type
}

// Compile returns the type of a schema whose values are records.
func Compile(schema *avro.Schema) (*Type, error) {
	t, err := compiler{}.compile(schema.Root(), "")
	if err == nil && t.Kind != Record && (t.Kind != Union || !slices.ContainsFunc(t.Fields, Field.isRecord)) {
		return nil, errors.New("the Avro schema is not that of a record")
	}
	return t, err
}

func (f Field) isRecord() bool { return f.Kind == Record }

// A compiler has the named types so far, by their full names.
type compiler map[string]*Type

func (c compiler) compile(node *avro.SchemaNode, namespace string) (*Type, error) {
	kind, builtIn := kinds[node.Type]
	if !builtIn {
		if t := cmp.Or(c[namespace+"."+node.Type], c[node.Type]); t != nil {
			return t, nil
		}
		return nil, fmt.Errorf("the Avro schema does not define %q", node.Type)
	}
	t := &Type{Kind: kind, Symbols: node.Symbols, Size: -1, Props: node.Props}
	if node.Type == "fixed" {
		t.Size = node.Size
	}
	t.refine(node)
	if name := node.Name; name != "" {
		if !strings.Contains(name, ".") && node.Namespace != "" {
			name = node.Namespace + "." + name
		}
		c[name], namespace = t, name[:max(0, strings.LastIndex(name, "."))]
	}
	for _, f := range within(node) {
		inner, err := c.compile(&f.Type, namespace)
		if err != nil {
			return nil, err
		}
		t.Fields = append(t.Fields, Field{f.Name, inner})
	}
	return t, nil
}

func within(node *avro.SchemaNode) (fields []avro.SchemaField) {
	switch kinds[node.Type] {
	case Record:
		return node.Fields
	case Array:
		return []avro.SchemaField{{Type: *node.Items}}
	case Map:
		return []avro.SchemaField{{Type: *node.Values}}
	case Union:
		for _, branch := range node.Branches {
			fields = append(fields, avro.SchemaField{Type: branch})
		}
	}
	return fields
}

var units = map[string]time.Duration{"millis": time.Millisecond, "micros": time.Microsecond, "nanos": time.Nanosecond}

// refine applies a logical type. As the specification says, one that does not fit is ignored.
func (t *Type) refine(node *avro.SchemaNode) {
	logical, local := strings.CutPrefix(node.LogicalType, "local-")
	name, unit, _ := strings.Cut(logical, "-")
	switch {
	case logical == "date" && t.Kind == Int:
		t.Kind = Date
	case logical == "time-millis" && t.Kind == Int, logical == "time-micros" && t.Kind == Long:
		t.Kind, t.Unit = Time, units[unit]
	case name == "timestamp" && units[unit] != 0 && t.Kind == Long:
		t.Kind, t.Unit = Timestamp, units[unit]
		t.Local = local
	case logical == "uuid" && t.Size == 16:
		t.Kind = UUID
	case logical == "decimal" && t.Kind == Bytes && node.Precision > 0:
		t.Kind = Decimal
		t.Precision, t.Scale = node.Precision, node.Scale
	}
}

// Plain returns the one branch of a union that is not null, or else t itself.
func (t *Type) Plain() *Type {
	if t.Kind != Union {
		return t
	}
	others := slices.DeleteFunc(slices.Clone(t.Fields), func(f Field) bool { return f.Kind == Null })
	if len(others) == 1 {
		return others[0].Type
	}
	return t
}

// maxColumns bounds the fields of a schema at all depths. A type that is named once can
// be used twice at each level.
const maxColumns = 16384

// Columns returns the fields of a record, all optional. What no column type can hold is
// text: JSON for a union of several types or a type within itself, and digits for a
// decimal of more than 38.
func (t *Type) Columns() (*arrow.Schema, error) {
	m := mapper{room: maxColumns}
	record, ok := m.typeOf(t).(*arrow.StructType)
	switch {
	case m.room < 0:
		return nil, fmt.Errorf("the Avro schema has more fields than the limit of %d", maxColumns)
	case !ok:
		return nil, errors.New("the Avro schema is not that of one record with fields")
	}
	return arrow.NewSchema(record.Fields(), nil), nil
}

type mapper struct {
	parents []*Type
	room    int
}

var columnTypes = map[Kind]arrow.DataType{
	Boolean: arrow.FixedWidthTypes.Boolean,
	Int:     arrow.PrimitiveTypes.Int32, Long: arrow.PrimitiveTypes.Int64,
	Float: arrow.PrimitiveTypes.Float32, Double: arrow.PrimitiveTypes.Float64,
	Bytes: arrow.BinaryTypes.Binary,
	Date:  arrow.FixedWidthTypes.Date32, Time: arrow.FixedWidthTypes.Time64us,
}

func (m *mapper) typeOf(t *Type) arrow.DataType {
	t = t.Plain()
	m.room--
	if slices.Contains(m.parents, t) || m.room < 0 || t.Kind == Union {
		return arrow.BinaryTypes.String
	}
	m.parents = append(m.parents, t)
	defer func() { m.parents = m.parents[:len(m.parents)-1] }()
	var fields []arrow.Field
	for _, f := range t.Fields {
		fields = append(fields, arrow.Field{Name: cmp.Or(f.Name, "element"), Type: m.typeOf(f.Type), Nullable: true})
	}
	switch {
	case t.Kind == Record && len(fields) > 0:
		return arrow.StructOf(fields...)
	case t.Kind == Array:
		return arrow.ListOfField(fields[0])
	case t.Kind == Map:
		return arrow.MapOf(arrow.BinaryTypes.String, fields[0].Type)
	case t.Kind == Timestamp:
		return t.timestampType()
	case t.Kind == Decimal && t.Precision <= 38:
		return &arrow.Decimal128Type{Precision: int32(t.Precision), Scale: int32(t.Scale)}
	case columnTypes[t.Kind] != nil:
		return columnTypes[t.Kind]
	}
	return arrow.BinaryTypes.String
}

func (t *Type) timestampType() arrow.DataType {
	dt := &arrow.TimestampType{Unit: arrow.Microsecond, TimeZone: "UTC"}
	if t.Unit == time.Nanosecond {
		dt.Unit = arrow.Nanosecond
	}
	if t.Local {
		dt.TimeZone = ""
	}
	return dt
}
