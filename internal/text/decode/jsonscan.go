package decode

import (
	"errors"
	"fmt"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

var (
	errCutOff  = errors.New("invalid JSON: the record is cut off")
	errTooDeep = fmt.Errorf("the record is nested deeper than the limit of %d levels", MaxDepth)
)

// A scanner reads the tokens of one JSON text, which is valid UTF-8.
type scanner struct {
	text  []byte
	at    int
	depth int
	buf   []byte // for strings with escapes
}

func (s *scanner) reset(text []byte) {
	s.text = text
	s.at, s.depth = 0, 0
}

// peek passes over white space and returns the next byte, or 0 at the end.
func (s *scanner) peek() byte {
	for ; s.at < len(s.text); s.at++ {
		if b := s.text[s.at]; b > ' ' || b != ' ' && b != '\t' && b != '\r' && b != '\n' {
			return b
		}
	}
	return 0
}

func (s *scanner) unexpected() error {
	if s.at >= len(s.text) {
		return errCutOff
	}
	r, _ := utf8.DecodeRune(s.text[s.at:])
	return fmt.Errorf("invalid JSON: unexpected %q at byte %d", string(r), s.at+1)
}

func (s *scanner) expect(b byte) error {
	if s.peek() != b {
		return s.unexpected()
	}
	s.at++
	return nil
}

// accept passes over some text, if that is what lies ahead.
func (s *scanner) accept(text string) bool {
	end := s.at + len(text)
	if end > len(s.text) || view(s.text[s.at:end]) != text {
		return false
	}
	s.at = end
	return true
}

// end checks that nothing but white space remains.
func (s *scanner) end() error {
	s.peek()
	if s.at < len(s.text) {
		return s.unexpected()
	}
	return nil
}

// open enters the object or array ahead, and reports whether it has any item.
func (s *scanner) open(closer byte) (more bool, err error) {
	s.at++
	if s.depth >= MaxDepth {
		return false, errTooDeep
	}
	if s.peek() == closer {
		s.at++
		return false, nil
	}
	s.depth++
	return true, nil
}

// next passes the comma or the closer after an item.
func (s *scanner) next(closer byte) (more bool, err error) {
	switch s.peek() {
	case ',':
		s.at++
		return true, nil
	case closer:
		s.at++
		s.depth--
		return false, nil
	}
	return false, s.unexpected()
}

// items calls item with the scanner at each element of an array, or at each
// value of an object, whose key is lent until the next string is read.
func (s *scanner) items(item func(key []byte) error) error {
	closer := s.peek() + 2 // So it is in ASCII, for both kinds of bracket.
	more, err := s.open(closer)
	for ; more; more, err = s.next(closer) {
		var key []byte
		if closer == '}' {
			if key, err = s.key(); err != nil {
				return err
			}
		}
		if err := item(key); err != nil {
			return err
		}
	}
	return err
}

func (s *scanner) key() ([]byte, error) {
	if s.peek() != '"' {
		return nil, s.unexpected()
	}
	key, err := s.string()
	if err != nil {
		return nil, err
	}
	return key, s.expect(':')
}

// string reads the string ahead, and lends its contents until the next.
func (s *scanner) string() ([]byte, error) {
	start := s.at + 1
	s.at = special(s.text, start)
	if s.at < len(s.text) && s.text[s.at] == '"' {
		s.at++
		return s.text[start : s.at-1], nil
	}
	for s.buf = s.buf[:0]; ; s.at = special(s.text, start) {
		s.buf = append(s.buf, s.text[start:s.at]...)
		if s.at == len(s.text) || s.text[s.at] < ' ' {
			return nil, s.unexpected()
		}
		s.at++
		if s.text[s.at-1] == '"' {
			return s.buf, nil
		}
		r, err := s.escape()
		if err != nil {
			return nil, err
		}
		s.buf, start = utf8.AppendRune(s.buf, r), s.at
	}
}

var escapes = [256]byte{'"': '"', '\\': '\\', '/': '/', 'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t'}

// escape reads what follows a backslash.
func (s *scanner) escape() (rune, error) {
	if s.at < len(s.text) && escapes[s.text[s.at]] != 0 {
		s.at++
		return rune(escapes[s.text[s.at-1]]), nil
	}
	r, ok := s.hex("u")
	if !ok {
		return 0, s.unexpected()
	}
	if utf16.IsSurrogate(r) {
		low, _ := s.hex(`\u`)
		if r = utf16.DecodeRune(r, low); r == utf8.RuneError {
			return 0, errors.New("invalid JSON: a string holds half of a surrogate pair")
		}
	}
	return r, nil
}

func (s *scanner) hex(prefix string) (rune, bool) {
	start := s.at + len(prefix)
	if start+4 > len(s.text) || view(s.text[s.at:start]) != prefix {
		return 0, false
	}
	v, err := strconv.ParseUint(view(s.text[start:start+4]), 16, 16)
	if err == nil {
		s.at = start + 4
	}
	return rune(v), err == nil
}

// bareWords includes what Python writes for floats that JSON cannot spell.
var bareWords = [...]string{"null", "true", "false", "NaN", "Infinity", "-Infinity"}

// bare reads a number or a word such as null.
func (s *scanner) bare() ([]byte, error) {
	text, start := s.text, s.at
	at := start
	if at < len(text) && text[at] == '-' {
		at++
	}
	n := digits(text[at:])
	if n == 0 {
		for _, word := range bareWords {
			if end := start + len(word); end <= len(text) && view(text[start:end]) == word {
				s.at = end
				return text[start:end], nil
			}
		}
	} else if text[at] == '0' {
		n = 1
	}
	at += n
	if n > 0 && at < len(text) && text[at] == '.' {
		n = digits(text[at+1:])
		at += 1 + n
	}
	if n > 0 && at < len(text) && text[at]|0x20 == 'e' {
		at++
		if at < len(text) && (text[at] == '+' || text[at] == '-') {
			at++
		}
		n = digits(text[at:])
		at += n
	}
	s.at = at
	if n == 0 {
		return nil, s.unexpected()
	}
	return text[start:at], nil
}

// skip checks the value ahead, and returns its text.
func (s *scanner) skip() (text []byte, err error) {
	first := s.peek()
	start := s.at
	switch first {
	case '"':
		_, err = s.string()
	case '{', '[':
		err = s.items(func([]byte) error {
			_, err := s.skip()
			return err
		})
	default:
		_, err = s.bare()
	}
	return s.text[start:s.at], err
}
