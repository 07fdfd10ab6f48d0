package decode

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"strconv"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/medallion/medallion/internal/text/avrodata"
)

// A Wire says what Kafka Connect's values stand for in a column, where JSON has no type
// for them. A value of another form is read as usual.
type Wire struct {
	// Unit is what a number counts, in a date, a time or a timestamp.
	Unit time.Duration `json:"unit,omitempty"`

	// Scale is that of a decimal whose string is the base64 of its unscaled value.
	Scale *int `json:"scale,omitempty"`

	// Scaled is set where an object of scale and value is such a decimal.
	Scaled bool `json:"scaled,omitempty"`

	// UnknownNumber and UnknownString say why a value of that form cannot be read. That is
	// no fault of its record, and so the error is [Unavailable].
	UnknownNumber string `json:"unknown_number,omitempty"`
	UnknownString string `json:"unknown_string,omitempty"`
}

const wireKey = "medallion.wire"

// On returns a field whose values are read as w says.
func (w Wire) On(f arrow.Field) arrow.Field {
	text, _ := json.Marshal(w) // Numbers and strings always marshal.
	f.Metadata = arrow.NewMetadata([]string{wireKey}, []string{string(text)})
	return f
}

func wireOf(f arrow.Field) (w *Wire) {
	if text, ok := f.Metadata.GetValue(wireKey); ok {
		_ = json.Unmarshal([]byte(text), &w) // Only On writes it.
	}
	return w
}

// The counts that PostgreSQL's driver gives an infinite timestamp.
var infinities = map[string]int64{"infinity": 9223372036825200000, "-infinity": -9223372036832400000}

// wired reads the value ahead if the column's [Wire] applies, and reports whether it did.
func (p *parser) wired(c *column) (bool, error) {
	w, first := c.wire, p.peek()
	isNumber := first == '-' || isDigit(first)
	switch {
	case isNumber && w.UnknownNumber != "":
		return true, Unavailable{errors.New(w.UnknownNumber)}
	case first == '"' && w.UnknownString != "":
		return true, Unavailable{errors.New(w.UnknownString)}
	case isNumber && w.Unit > 0:
		return true, p.count(c)
	case first == '"' && w.Scale != nil:
		return true, p.unscaled(c)
	case first == '{' && w.Scaled:
		return true, p.scaled(c)
	case first == '"' && c.kind == kindTimestamp:
		for word, count := range infinities {
			if p.accept(`"` + word + `"`) {
				c.addBits(uint64(count))
				return true, nil
			}
		}
	}
	return false, nil
}

func (p *parser) count(c *column) error {
	text, err := p.bare()
	if err != nil {
		return err
	}
	count, err := strconv.ParseInt(view(text), 10, 64)
	fits := err == nil
	switch infinite := count == infinities["infinity"] || count == infinities["-infinity"]; {
	case !fits, infinite && c.kind == kindTimestamp:
	case c.kind == kindDate:
		fits = count == int64(int32(count))
	case c.kind == kindTime && (count < 0 || count >= int64(24*time.Hour/c.wire.Unit)):
		fits = false
	default:
		count, fits = rescale(count, c.wire.Unit, c.field.Type.(arrow.TemporalWithUnit).TimeUnit().Multiplier())
	}
	if !fits {
		return c.bad(text, errRange)
	}
	c.addBits(uint64(count))
	return nil
}

func (p *parser) unscaled(c *column) error {
	text, err := p.string()
	if err != nil {
		return err
	}
	value, err := base64.StdEncoding.AppendDecode(nil, text)
	if err != nil {
		return c.bad(text, errors.New("is not base64"))
	}
	return p.decimal(c, value, *c.wire.Scale)
}

func (p *parser) scaled(c *column) error {
	text, err := p.skip()
	if err != nil {
		return err
	}
	var number struct {
		Scale int
		Value []byte
	}
	if json.Unmarshal(text, &number) != nil {
		return c.bad(text, errors.New("is not a scale and a value"))
	}
	return p.decimal(c, number.Value, number.Scale)
}

func (p *parser) decimal(c *column, unscaled []byte, scale int) error {
	digits, err := avrodata.DecimalText(unscaled, scale)
	if err != nil {
		return c.bad(unscaled, errRange)
	}
	return c.addText([]byte(digits), &p.style)
}

// Member lends the value of a member of a JSON object, or nil if it has none. It reads no
// further than that.
func Member(object []byte, name string) (value []byte, end int) {
	var s scanner
	if s.start(object) != nil {
		return nil, 0
	}
	errFound := errors.New("found")
	_ = s.items(func(key []byte) error { // Whoever decodes the object meets its fault.
		wanted := view(key) == name
		text, err := s.skip()
		if err == nil && wanted {
			value, end = text, s.at
			return errFound
		}
		return err
	})
	return value, end
}
