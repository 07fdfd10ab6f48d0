package debezium

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/medallion/medallion/internal/text/avrodata"
	"github.com/medallion/medallion/internal/text/decode"
)

// A column is one of the database's, in the type that keeps its values, and with the way
// in which events spell them.
type column = arrow.Field

// A connectSchema is Kafka Connect's description of a value.
type connectSchema struct {
	Type       string            `json:"type"`
	Name       string            `json:"name"`
	Field      string            `json:"field"`
	Parameters map[string]string `json:"parameters"`
	Fields     []connectSchema   `json:"fields"`
	Items      *connectSchema    `json:"items"`
}

const (
	decimalName  = "org.apache.kafka.connect.data.Decimal"
	variableName = "io.debezium.data.VariableScaleDecimal"
	precisionKey = "connect.decimal.precision"
)

var (
	text    = arrow.DataType(arrow.BinaryTypes.String)
	date    = arrow.FixedWidthTypes.Date32
	clock   = arrow.FixedWidthTypes.Time64us
	local   = &arrow.TimestampType{Unit: arrow.Microsecond}
	instant = arrow.FixedWidthTypes.Timestamp_us
)

const day = 24 * time.Hour

var plainTypes = map[string]arrow.DataType{
	"boolean": arrow.FixedWidthTypes.Boolean, "bytes": arrow.BinaryTypes.Binary,
	"int8": arrow.PrimitiveTypes.Int32, "int16": arrow.PrimitiveTypes.Int32,
	"int32": arrow.PrimitiveTypes.Int32, "int64": arrow.PrimitiveTypes.Int64,
	"float": arrow.PrimitiveTypes.Float32, "double": arrow.PrimitiveTypes.Float64,
}

var timeTypes = map[string]struct {
	arrow.DataType
	unit time.Duration
}{
	"io.debezium.time.Date":                   {date, day},
	"io.debezium.time.Time":                   {clock, time.Millisecond},
	"io.debezium.time.MicroTime":              {clock, time.Microsecond},
	"io.debezium.time.NanoTime":               {clock, time.Nanosecond},
	"io.debezium.time.Timestamp":              {local, time.Millisecond},
	"io.debezium.time.MicroTimestamp":         {local, time.Microsecond},
	"io.debezium.time.NanoTimestamp":          {local, time.Nanosecond},
	"io.debezium.time.ZonedTimestamp":         {instant, 0},
	"org.apache.kafka.connect.data.Date":      {date, day},
	"org.apache.kafka.connect.data.Time":      {clock, time.Millisecond},
	"org.apache.kafka.connect.data.Timestamp": {local, time.Millisecond},
}

// column returns text for what no other type holds: digits for a decimal of any size, and
// JSON for a map.
func (s connectSchema) column(name string) column {
	f := arrow.Field{Name: name, Type: cmp.Or(plainTypes[s.Type], text), Nullable: true}
	switch moment, isTime := timeTypes[s.Name]; {
	case isTime:
		f.Type = moment.DataType
		return decode.Wire{Unit: moment.unit}.On(f)
	case s.Name == decimalName:
		scale, _ := strconv.Atoi(s.Parameters["scale"]) // Connect always gives it.
		precision, err := strconv.Atoi(cmp.Or(s.Parameters[precisionKey], "38"))
		f.Type = text
		if err == nil && precision >= 1 && precision <= 38 && scale >= 0 && scale <= precision {
			f.Type = &arrow.Decimal128Type{Precision: int32(precision), Scale: int32(scale)}
		}
		return decode.Wire{Scale: &scale}.On(f)
	case s.Name == variableName:
		f.Type = text
		return decode.Wire{Scaled: true}.On(f)
	case s.Type == "array" && s.Items != nil:
		f.Type = arrow.ListOfField(s.Items.column("element"))
	case s.Type == "struct" && len(s.Fields) > 0:
		f.Type = arrow.StructOf(s.columns()...)
	}
	return f
}

func (s connectSchema) columns() []column {
	columns := make([]column, len(s.Fields))
	for i, f := range s.Fields {
		columns[i] = f.column(f.Field)
	}
	return columns
}

var errNoEnvelope = errors.New("the record is not one of Debezium's events, with before, after and op; " +
	"a connector must not unwrap them")

// rowColumns returns the table's columns, given the schema of its events.
func (s connectSchema) rowColumns() ([]column, error) {
	at := slices.IndexFunc(s.Fields, func(f connectSchema) bool { return f.Field == "after" })
	if at < 0 || len(s.Fields[at].Fields) == 0 {
		return nil, errNoEnvelope
	}
	return s.Fields[at].columns(), nil
}

func columnsOfJSON(schema []byte) ([]column, error) {
	var s connectSchema
	if err := json.Unmarshal(schema, &s); err != nil {
		return nil, fmt.Errorf("the event's schema: %w", err)
	}
	return s.rowColumns()
}

var connectTypes = map[avrodata.Kind]string{
	avrodata.Boolean: "boolean", avrodata.Int: "int32", avrodata.Long: "int64", avrodata.Float: "float",
	avrodata.Double: "double", avrodata.Bytes: "bytes", avrodata.Array: "array", avrodata.Record: "struct",
}

// ofAvro undoes what Confluent's converter does to a schema. depth ends a type within itself.
func ofAvro(name string, t *avrodata.Type, depth int) connectSchema {
	t = t.Plain()
	s := connectSchema{Field: name, Type: connectTypes[t.Kind]}
	s.Name, _ = t.Props["connect.name"].(string)
	if t.Kind == avrodata.Decimal {
		s.Name = decimalName
		s.Parameters = map[string]string{"scale": strconv.Itoa(t.Scale), precisionKey: strconv.Itoa(t.Precision)}
	}
	for i := 0; i < len(t.Fields) && depth > 0; i++ {
		s.Fields = append(s.Fields, ofAvro(t.Fields[i].Name, t.Fields[i].Type, depth-1))
	}
	if t.Kind == avrodata.Array && len(s.Fields) > 0 {
		s.Items = &s.Fields[0]
	}
	return s
}

func columnsOfAvro(t *avrodata.Type) ([]column, error) {
	const depth = 4 // an envelope, a row, an array and a decimal with its scale
	return ofAvro("", t, depth).rowColumns()
}

var sqlType = regexp.MustCompile(`^([a-z0-9 ]+?) *(?:\( *(\d{1,4}) *(?:, *(-?\d{1,4}) *)?\))?(\[\])?$`)

var namedTypes = map[string]connectSchema{
	"boolean": {Type: "boolean"}, "smallint": {Type: "int32"}, "integer": {Type: "int32"}, "bigint": {Type: "int64"},
	"real": {Type: "float"}, "double precision": {Type: "double"}, "text": {Type: "string"}, "bytea": {Type: "bytes"},
	"date":        {Name: "io.debezium.time.Date"},
	"time":        {Name: "io.debezium.time.MicroTime"},
	"timestamp":   {Name: "io.debezium.time.MicroTimestamp"},
	"timestamptz": {Name: "io.debezium.time.ZonedTimestamp"},
	"numeric":     {Name: variableName},
}

// columnOfType follows the connector's default settings for a type of PostgreSQL.
func columnOfType(name, sql string) (column, error) {
	m := sqlType.FindStringSubmatch(strings.ToLower(strings.TrimSpace(sql)))
	if m == nil || namedTypes[m[1]].Type+namedTypes[m[1]].Name == "" {
		return column{}, fmt.Errorf("column %q has the type %q; use numeric, date, time, timestamp, timestamptz, "+
			"bytea, text, boolean, smallint, integer, bigint, real, double precision, or an array of one", name, sql)
	}
	s := namedTypes[m[1]]
	switch digits, err := strconv.Atoi(m[2]); {
	case err != nil:
	case m[1] == "numeric":
		s = connectSchema{Name: decimalName, Parameters: map[string]string{precisionKey: m[2], "scale": cmp.Or(m[3], "0")}}
	case digits <= 3 && (m[1] == "time" || m[1] == "timestamp"):
		s.Name = strings.Replace(s.Name, "Micro", "", 1)
	}
	if element := s; m[4] != "" {
		s = connectSchema{Type: "array", Items: &element}
	}
	return s.column(name), nil
}

// columnOfTarget says how to read a column of which only the target's type is known.
func columnOfTarget(name string, f arrow.Field) column {
	const remedy = "which events without schemas do not give; name its type in Types, or set the connector's "
	f.Nullable, f.Metadata = true, arrow.Metadata{}
	switch dt := f.Type.(type) {
	case *arrow.Int32Type: // The database's may have become a bigint.
		f.Type = arrow.PrimitiveTypes.Int64
	case *arrow.Date32Type:
		return decode.Wire{Unit: day}.On(f)
	case *arrow.Time64Type, *arrow.TimestampType:
		why := fmt.Sprintf("column %q is a count whose unit is needed, %svalue.converter.schemas.enable=true", name, remedy)
		return decode.Wire{UnknownNumber: why}.On(f)
	case *arrow.Decimal128Type:
		why := fmt.Sprintf("column %q is a decimal whose scale is needed, %svalue.converter.schemas.enable=true; "+
			`with decimal.handling.mode=string its type is "text"`, name, remedy)
		return decode.Wire{Scaled: true, UnknownString: why}.On(f)
	case *arrow.ListType:
		f.Type = arrow.ListOfField(columnOfTarget(name, dt.ElemField()))
	}
	return f
}

// columnOfValue returns a type that keeps what JSON shows of a new column.
func columnOfValue(name string, value []byte) column {
	f := arrow.Field{Name: name, Type: text, Nullable: true}
	_, intErr := strconv.ParseInt(string(value), 10, 64)
	switch first := value[0]; {
	case first == 't' || first == 'f':
		f.Type = arrow.FixedWidthTypes.Boolean
	case intErr == nil:
		f.Type = arrow.PrimitiveTypes.Int64
	case first == '-' || first >= '0' && first <= '9':
		f.Type = arrow.PrimitiveTypes.Float64
	case first == '{':
		return decode.Wire{Scaled: strings.HasPrefix(string(value), `{"scale":`)}.On(f)
	}
	return f
}
