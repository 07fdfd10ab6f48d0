package java

import (
	"encoding/hex"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/extensions"
)

// A primitive is a type with some awkward values.
//
// Every value is a text that widening does not change. Dates and times are counts since
// the epoch, a decimal is unscaled, a float has the bits of its double in hexadecimal,
// and bytes are in hexadecimal too.
type primitive struct {
	name       string // as Java prints it
	arrow      arrow.DataType
	values     []string
	transforms []string // beside identity
	wider      string
}

var (
	byNumber = []string{"bucket[3]", "truncate[10]"}
	byPrefix = []string{"bucket[3]", "truncate[2]"}
	byHash   = []string{"bucket[3]"}
	byDay    = []string{"bucket[3]", "year", "month", "day"}
	byHour   = []string{"bucket[3]", "year", "month", "day", "hour"}

	micros = strings.Fields("-2208988800000000 -1 0 1780444800000001 7289568000000000")
	nanos  = strings.Fields("-1 0 1780444800000000001 1780444800000000999")
	long   = strings.Repeat("é", 20) // Bounds are cut short, and must stay bounds.

	nan          = floatText(math.NaN())
	negativeZero = math.Copysign(0, -1)
)

var primitives = []primitive{
	{"boolean", arrow.FixedWidthTypes.Boolean, []string{"false", "true"}, nil, ""},
	{"int", arrow.PrimitiveTypes.Int32, strings.Fields("-2000000001 -1 0 7 2147483647"), byNumber, "long"},
	{"long", arrow.PrimitiveTypes.Int64, strings.Fields("-5 0 7 9007199254740993 1152921504606846979"), byNumber, ""},
	{"float", arrow.PrimitiveTypes.Float32, floats(-2, float64(float32(0.1)), 1e10), nil, "double"},
	{"double", arrow.PrimitiveTypes.Float64, floats(-1e300, 0.1, 3), nil, ""},
	{"decimal(5, 2)", decimal(5), strings.Fields("-99999 -1 0 128"), byNumber[:1], "decimal(15, 2)"},
	{"decimal(15, 2)", decimal(15), strings.Fields("-129 0 128 999999999999999"), byNumber, "decimal(38, 2)"},
	{"decimal(38, 2)", decimal(38), []string{"-101", "0", "255", strings.Repeat("9", 38)}, byNumber, ""},
	{"date", arrow.FixedWidthTypes.Date32, strings.Fields("-171605 -1 0 20607"), byDay, ""},
	{"time", arrow.FixedWidthTypes.Time64us, strings.Fields("0 43200000000 86399999999"), byHash, ""},
	{"timestamp", &arrow.TimestampType{Unit: arrow.Microsecond}, micros, byHour, ""},
	{"timestamptz", arrow.FixedWidthTypes.Timestamp_us, micros, byHour, ""},
	{"string", arrow.BinaryTypes.String, []string{"", "../a b", "null", "😀😀😀", long + "a", long + "😀"}, byPrefix, ""},
	{"binary", arrow.BinaryTypes.Binary, []string{"", "00", "0001", "80", strings.Repeat("ff", 20)}, byPrefix, ""},
	{"fixed[2]", &arrow.FixedSizeBinaryType{ByteWidth: 2}, strings.Fields("0000 0001 0100 ffff"), byHash, ""},
	{"uuid", extensions.NewUUIDType(), []string{uuid("00"), uuid("7f"), uuid("ff")}, byHash, ""},

	// Format 3 adds these.
	{"timestamp_ns", &arrow.TimestampType{Unit: arrow.Nanosecond}, nanos, byHour, ""},
	{"timestamptz_ns", arrow.FixedWidthTypes.Timestamp_ns, nanos, byHour, ""},
	{"unknown", arrow.Null, nil, nil, ""},
}

var beforeFormat3 = primitives[:len(primitives)-3]

func primitiveNamed(name string) primitive {
	for _, p := range primitives {
		if p.name == name {
			return p
		}
	}
	return primitive{}
}

func (p primitive) isFloat() bool { return p.name == "float" || p.name == "double" }

func decimal(precision int32) arrow.DataType {
	return &arrow.Decimal128Type{Precision: precision, Scale: 2}
}

func uuid(first string) string { return first + strings.Repeat("01", 15) }

// floats returns the given values, and those that every float has trouble with.
func floats(values ...float64) (texts []string) {
	for _, v := range append(values, 0, negativeZero, math.Inf(1), math.NaN()) {
		texts = append(texts, floatText(v))
	}
	return texts
}

func floatText(v float64) string {
	if math.IsNaN(v) {
		return "7ff8000000000000"
	}
	return fmt.Sprintf("%x", math.Float64bits(v))
}

func parseFloat(text string) float64 {
	return math.Float64frombits(must(strconv.ParseUint(text, 16, 64)))
}
func parseInt(text string) int64    { return must(strconv.ParseInt(text, 10, 64)) }
func parseBytes(text string) []byte { return must(hex.DecodeString(text)) }

func parseBig(text string) *big.Int {
	n, _ := new(big.Int).SetString(text, 10)
	return n
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// less orders two values, neither of which is NaN.
func (p primitive) less(a, b string) bool {
	switch p.name {
	case "float", "double":
		return parseFloat(a) < parseFloat(b)
	case "boolean", "string", "binary", "fixed[2]", "uuid":
		return a < b
	}
	return parseBig(a).Cmp(parseBig(b)) < 0
}

// operand returns a value as the library's filters take it.
func (p primitive) operand(text string) any {
	switch dt := p.arrow.(type) {
	case *arrow.BooleanType:
		return text == "true"
	case *arrow.Float32Type, *arrow.Float64Type:
		return parseFloat(text)
	case *arrow.Decimal128Type:
		return new(big.Rat).SetFrac(parseBig(text), big.NewInt(100)).FloatString(2)
	case *arrow.Date32Type:
		return arrow.Date32(parseInt(text)).ToTime()
	case *arrow.Time64Type:
		return time.UnixMicro(parseInt(text)).UTC().Format("15:04:05.000000")
	case *arrow.TimestampType:
		return arrow.Timestamp(parseInt(text)).ToTime(dt.Unit)
	case *arrow.StringType:
		return text
	case *arrow.Int32Type, *arrow.Int64Type:
		return parseInt(text)
	}
	return parseBytes(text)
}
