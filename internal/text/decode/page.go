package decode

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// A page is a copy of a short JSON text, with zeros after it. No position is out of its bounds,
// and no token runs past the zeros. So the commonest values are read from it without the checks
// that take most of a scanner's time.
type page [1<<16 + 8]byte

// maxPageText leaves room for the zeros, and for a lead that is tried at the text's end.
const maxPageText = 1<<16 - 2*maxLeadBytes

// blank stands in for a longer text. Nothing is found on it.
var blank page

func (p *page) fill(text []byte) {
	n := copy(p[:], text)
	binary.LittleEndian.PutUint64(p[n:], 0)
}

func (p *page) word(at uint16) uint64 { return binary.LittleEndian.Uint64(p[at : int(at)+8]) }

// A quick reader adds the value at a position to a column, and returns its length. It returns 0
// and changes nothing if the value is unusual or the column is full, which leaves it to the parser.
type quick func(c *column, p *page, at uint16) int

// quickFor takes nil for a value that has no column. quiet says that it need not be noted.
func quickFor(c *column, quiet bool) quick {
	switch {
	case c == nil && quiet:
		return quickSkip
	case c == nil, c.wire != nil:
	case c.kind == kindInt && c.width == 8:
		return quickLong
	case c.kind == kindFloat && c.width == 8:
		return quickDouble
	case c.kind == kindString:
		return quickText
	}
	return noQuick
}

func noQuick(*column, *page, uint16) int { return 0 }

var wordScales = [...]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8}

// digits reads the digits at a position. Their value holds if there are at most 19.
func (p *page) digits(at uint16) (value uint64, n uint16) {
	word := p.word(at)
	count := leadingDigits(word)
	value, n = valueOfDigits(word, count), uint16(count)
	for count == 8 {
		word = p.word(at + n)
		count = leadingDigits(word)
		value = value*wordScales[count] + valueOfDigits(word, count)
		n += uint16(count)
	}
	return value, n
}

// isWhole reports whether n digits at a position are a number's part before any point.
func (p *page) isWhole(at, n uint16) bool { return n == 1 || n > 1 && p[at] != '0' }

// endsValue reports whether the byte at a position is the one that usually follows a value.
func (p *page) endsValue(at uint16) bool { return p[at] == ',' || p[at] == '}' }

// addWord is [column.addBits] for a width of 8, if there is room.
func (c *column) addWord(v uint64) bool {
	n := len(c.data)
	if n+8 > cap(c.data) {
		return false
	}
	c.data = c.data[:n+8]
	binary.NativeEndian.PutUint64(c.data[n:n+8], v)
	c.n++
	return true
}

func quickLong(c *column, p *page, at uint16) int {
	value, n := p.digits(at)
	if n > 18 || !p.isWhole(at, n) || !p.endsValue(at+n) || !c.addWord(value) {
		return 0
	}
	return int(n)
}

func quickDouble(c *column, p *page, at uint16) int {
	const exactDigits = 15 // Both operands are then exact, so the one division rounds correctly.
	whole, n := p.digits(at)
	if !p.isWhole(at, n) || p[at+n] != '.' {
		return 0
	}
	fraction, places := p.digits(at + n + 1)
	if places == 0 || n+places > exactDigits || !p.endsValue(at+n+1+places) {
		return 0
	}
	scale := powersOfTen[places]
	if !c.addWord(math.Float64bits((float64(int64(whole))*scale + float64(int64(fraction))) / scale)) {
		return 0
	}
	return int(n + 1 + places)
}

func quickSkip(_ *column, p *page, at uint16) int {
	var n uint16
	for count := 8; count == 8; n += uint16(count) {
		count = leadingDigits(p.word(at + n))
	}
	if !p.isWhole(at, n) || !p.endsValue(at+n) {
		return 0
	}
	return int(n)
}

func quickText(c *column, p *page, start uint16) int {
	if p[start] != '"' || len(c.offsets) == cap(c.offsets) {
		return 0
	}
	room, end := c.data[:cap(c.data)], len(c.data)
	for at := start + 1; end+8 <= len(room); {
		word := p.word(at)
		binary.LittleEndian.PutUint64(room[end:end+8], word)
		found := specials(word)
		if found == 0 {
			at, end = at+8, end+8
			continue
		}
		n := bits.TrailingZeros64(found) / 8
		at, end = at+uint16(n), end+n
		if p[at] == '"' {
			c.data = c.data[:end]
			c.offsets = append(c.offsets, int32(end))
			c.n++
			return int(at + 1 - start)
		}
		if p[at] != '\\' || escapes[p[at+1]] == 0 {
			return 0
		}
		room[end] = escapes[p[at+1]]
		at, end = at+2, end+1
	}
	return 0
}
