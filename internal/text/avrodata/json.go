package avrodata

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"time"

	"github.com/google/uuid"
	"github.com/shopspring/decimal"
)

const (
	maxDepth = 128

	// maxJSON bounds the text of one value. An array of nulls takes no bytes in Avro.
	maxJSON = 64 << 20

	maxDecimalBytes, maxDecimalScale = 1024, 4096
)

var errTooLarge = fmt.Errorf("the Avro record is past the limit of %d levels, or of %d MiB as JSON",
	maxDepth, maxJSON>>20)

// AppendJSON reads a value, and appends it as plain JSON. A union is its value, bytes are
// base64, a decimal is a number, and times are ISO 8601.
func (r *Reader) AppendJSON(dst []byte, t *Type) []byte { return r.appendJSON(dst, t, 0) }

func (r *Reader) appendJSON(dst []byte, t *Type, depth int) []byte {
	if depth > maxDepth || len(dst) > maxJSON {
		r.fail(errTooLarge)
	}
	if r.Err != nil {
		return dst
	}
	switch t = r.Branch(t); t.Kind {
	case Record:
		dst = append(dst, '{')
		for _, f := range t.Fields {
			dst = append(appendString(dst, []byte(f.Name)), ':')
			dst = append(r.appendJSON(dst, f.Type, depth+1), ',')
		}
		return closeWith(dst, '}')
	case Array:
		return closeWith(r.appendItems(append(dst, '['), t, depth), ']')
	case Map:
		return closeWith(r.appendItems(append(dst, '{'), t, depth), '}')
	}
	return r.appendPrimitive(dst, t)
}

func (r *Reader) appendItems(dst []byte, t *Type, depth int) []byte {
	for n := r.block(); n > 0 && r.Err == nil; n = r.block() {
		for ; n > 0 && r.Err == nil; n-- {
			if t.Kind == Map {
				dst = append(appendString(dst, r.Text()), ':')
			}
			dst = append(r.appendJSON(dst, t.Fields[0].Type, depth+1), ',')
		}
	}
	return dst
}

// closeWith ends an object or an array, in the place of the comma after its last item.
func closeWith(dst []byte, closer byte) []byte {
	if dst[len(dst)-1] == ',' {
		dst = dst[:len(dst)-1]
	}
	return append(dst, closer)
}

func (r *Reader) appendPrimitive(dst []byte, t *Type) []byte {
	switch t.Kind {
	case Boolean:
		return strconv.AppendBool(dst, r.Boolean())
	case Int:
		return strconv.AppendInt(dst, r.Int(), 10)
	case Long:
		return strconv.AppendInt(dst, r.Long(), 10)
	case Float:
		return appendFloat(dst, float64(r.Float()), 32)
	case Double:
		return appendFloat(dst, r.Double(), 64)
	case String:
		return appendString(dst, r.Text())
	case Enum:
		return appendString(dst, []byte(r.Symbol(t)))
	case Bytes:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), r.Bytes(t)), '"')
	case UUID:
		id, _ := uuid.FromBytes(r.Bytes(t)) // It fails only if the reader has.
		return strconv.AppendQuote(dst, id.String())
	case Decimal:
		digits, err := DecimalText(r.Bytes(t), t.Scale)
		if err != nil {
			r.fail(err)
		}
		return append(dst, digits...)
	case Date, Time, Timestamp:
		return append(r.appendTime(append(dst, '"'), t), '"')
	}
	return append(dst, "null"...)
}

func (r *Reader) appendTime(dst []byte, t *Type) []byte {
	const day, clock = 24 * time.Hour, "15:04:05.999999999"
	if t.Kind == Date {
		return time.Unix(r.Int()*int64(day/time.Second), 0).UTC().AppendFormat(dst, time.DateOnly)
	}
	count, perSecond := r.Long(), int64(time.Second/t.Unit)
	moment := time.Unix(count/perSecond, count%perSecond*int64(t.Unit)).UTC()
	switch {
	case t.Kind == Time && (count < 0 || count >= int64(day/t.Unit)):
		r.fail(errors.New("a time in the Avro record lies outside the day"))
		return dst
	case t.Kind == Time:
		return moment.AppendFormat(dst, clock)
	case t.Local:
		return moment.AppendFormat(dst, time.DateOnly+"T"+clock)
	}
	return moment.AppendFormat(dst, time.RFC3339Nano)
}

// DecimalText returns the digits of a decimal, given its unscaled value in big-endian two's
// complement.
func DecimalText(unscaled []byte, scale int) (string, error) {
	if len(unscaled) == 0 || len(unscaled) > maxDecimalBytes || max(scale, -scale) > maxDecimalScale {
		return "", fmt.Errorf("a decimal has %d bytes and the scale %d, which is out of range", len(unscaled), scale)
	}
	n := new(big.Int).SetBytes(unscaled)
	if unscaled[0] >= 0x80 {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(unscaled))))
	}
	return decimal.NewFromBigInt(n, int32(-scale)).StringFixed(int32(max(0, scale))), nil
}

func appendFloat(dst []byte, v float64, bits int) []byte {
	if math.IsNaN(v) || math.IsInf(v, 0) {
		return strconv.AppendQuote(dst, fmt.Sprint(v))
	}
	return strconv.AppendFloat(dst, v, 'g', -1, bits)
}

func appendString(dst, text []byte) []byte {
	if slices.ContainsFunc(text, func(b byte) bool { return b < ' ' || b == '"' || b == '\\' }) {
		quoted, _ := json.Marshal(string(text)) // A string always marshals.
		return append(dst, quoted...)
	}
	return append(append(append(dst, '"'), text...), '"')
}
