package decode

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"
	"unsafe"

	"github.com/google/uuid"
)

// A style is how the values of one file are spelled.
type style struct {
	*Options

	mark  byte // the decimal mark, or 0 if it is not known
	order DateOrder

	// doubtPoint is set where a point may as well group thousands.
	doubtPoint bool

	// json allows only plain numbers, and takes bytes as base64.
	json bool

	// exact is [Options.Exact].
	exact bool
}

var (
	errNotBool   = errors.New("is not true or false")
	errOtherType = errors.New("is text, which the column's type would change")
)

func (c *column) isExactly(text []byte) bool {
	switch c.kind {
	case kindInt:
		s := scanner{text: text}
		_, err := s.bare()
		return err == nil && s.at == len(text)
	case kindBool:
		return view(text) == "true" || view(text) == "false"
	}
	return true
}

// addText appends the value that text spells, in a column of a primitive type.
func (c *column) addText(text []byte, s *style) error {
	if s.exact && !c.isExactly(text) {
		return c.bad(text, errOtherType)
	}
	var err error
	switch c.kind {
	case kindString:
		c.addBytes(text)
	case kindBinary, kindFixed:
		err = c.addBinary(text, s)
	case kindInt, kindUint:
		err = c.addInt(trim(text), s)
	case kindFloat:
		err = c.addFloat(trim(text), s)
	case kindDecimal:
		err = c.addDecimal(trim(text), s)
	case kindDate:
		err = c.addDate(trim(text), s)
	case kindTime:
		err = c.addTime(trim(text))
	case kindTimestamp:
		err = c.addTimestamp(trim(text), s)
	case kindBool:
		err = c.addBool(trim(text))
	case kindUUID:
		err = c.addUUID(trim(text))
	case kindList:
		err = errors.New("is not an array")
	default:
		err = errors.New("is not an object")
	}
	if err != nil {
		return c.bad(text, err)
	}
	return nil
}

// bad completes a predicate such as "is not a number" to a reason.
func (c *column) bad(text []byte, predicate error) error {
	return fmt.Errorf("column %q: %q %w", c.path, excerpt(text), predicate)
}

func excerpt(text []byte) string {
	if len(text) <= 60 {
		return string(text)
	}
	return strings.ToValidUTF8(string(text[:60]), "") + "..."
}

func (c *column) addBool(text []byte) error {
	switch strings.ToLower(view(text)) {
	case "true", "t", "yes", "y", "1":
		c.addBits(1)
	case "false", "f", "no", "n", "0":
		c.addBits(0)
	default:
		return errNotBool
	}
	return nil
}

func (c *column) addUUID(text []byte) error {
	id, err := uuid.ParseBytes(text)
	if err != nil || len(text) == 38 && (text[0] != '{' || text[37] != '}') {
		return errors.New("is not a UUID")
	}
	c.addBytes(id[:])
	return nil
}

func (c *column) addBinary(text []byte, s *style) error {
	if s.json {
		var err error
		if text, err = base64.StdEncoding.AppendDecode(nil, text); err != nil {
			return errors.New("is not base64")
		}
	}
	if c.kind == kindFixed && len(text) != c.width {
		return fmt.Errorf("does not have %d bytes", c.width)
	}
	c.addBytes(text)
	return nil
}

// trim removes surrounding white space, at no cost where there is none.
func trim(text []byte) []byte {
	if n := len(text); n > 0 && text[0]-'!' < utf8.RuneSelf-'!' && text[n-1]-'!' < utf8.RuneSelf-'!' {
		return text
	}
	return bytes.TrimSpace(text)
}

// view lends text as a string.
func view(text []byte) string { return unsafe.String(unsafe.SliceData(text), len(text)) }

func isDigit(b byte) bool { return b-'0' <= 9 }

// digits returns how many digits text starts with.
func digits(text []byte) int {
	n := 0
	for ; n+8 <= len(text); n += 8 {
		if count := leadingDigits(binary.LittleEndian.Uint64(text[n:])); count < 8 {
			return n + count
		}
	}
	for n < len(text) && isDigit(text[n]) {
		n++
	}
	return n
}
