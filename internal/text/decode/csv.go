package decode

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/bits"
	"slices"
)

var (
	errOpenQuote  = errors.New("a quoted value is never closed")
	errAfterQuote = errors.New("text follows a closing quote; within quotes, a quote must be doubled")
	errTooWide    = fmt.Errorf("there are more values than the limit of %d", MaxColumns)
)

// A Cell is one value of a CSV record.
type Cell struct {
	Text   []byte
	Quoted bool
	Spaced bool // whether a space follows the delimiter before it
}

// Cells splits CSV records. The zero value is ready to use.
type Cells struct {
	cells []Cell
	buf   []byte // for values with doubled quotes
}

// Split returns the cells of a record, which are lent until the next call. Spaces
// may surround a quoted value, and a quote within an unquoted one is plain text.
func (c *Cells) Split(record []byte, delimiter byte) ([]Cell, error) {
	c.cells, c.buf = c.cells[:0], c.buf[:0]
	for at := 0; at <= len(record); at++ {
		if len(c.cells) == MaxColumns {
			return nil, errTooWide
		}
		start := at
		at = SkipSpaces(record, at)
		c.cells = append(c.cells, Cell{})
		cell := &c.cells[len(c.cells)-1]
		cell.Spaced, cell.Quoted = at > start, at < len(record) && record[at] == '"'
		if cell.Quoted {
			end := ClosingQuote(record, at+1)
			if end < 0 {
				return nil, errOpenQuote
			}
			cell.Text = c.unquote(record[at+1 : end])
			if at = SkipSpaces(record, end+1); at < len(record) && record[at] != delimiter {
				return nil, errAfterQuote
			}
		} else {
			at = cellEnd(record, at, delimiter)
			cell.Text = record[start:at]
		}
	}
	return c.cells, nil
}

// cellEnd returns the position of the first delimiter from at on, or len(record). It tests
// eight bytes at a time, which for so short a way is quicker than a call of bytes.IndexByte.
func cellEnd(record []byte, at int, delimiter byte) int {
	for ; at+8 <= len(record); at += 8 {
		v := binary.LittleEndian.Uint64(record[at:]) ^ ones*uint64(delimiter)
		if found := (v - ones) &^ v & highs; found != 0 {
			return at + bits.TrailingZeros64(found)/8
		}
	}
	for at < len(record) && record[at] != delimiter {
		at++
	}
	return at
}

// SkipSpaces returns the first position from at on that holds no space.
func SkipSpaces(text []byte, at int) int {
	for at < len(text) && text[at] == ' ' {
		at++
	}
	return at
}

// ClosingQuote returns the position of the first quote from at on that is not
// doubled, or -1.
func ClosingQuote(text []byte, at int) int {
	for {
		found := bytes.IndexByte(text[at:], '"')
		if found < 0 {
			return -1
		}
		at += found + 1
		if at == len(text) || text[at] != '"' {
			return at - 1
		}
		at++
	}
}

func (c *Cells) unquote(text []byte) []byte {
	if bytes.IndexByte(text, '"') < 0 {
		return text
	}
	start := len(c.buf)
	for i := 0; i < len(text); i++ {
		c.buf = append(c.buf, text[i])
		if text[i] == '"' {
			i++
		}
	}
	return c.buf[start:]
}

// A shape is how the records under one header are split and spelled.
type shape struct {
	delimiter byte
	names     []string
	least     int // the cells up to the last one that has a name
	padded    bool
	style     style
}

func newShape(header []byte, opts *Options) (shape, error) {
	h := ParseHeader(header)
	names, padded, err := h.split()
	s := shape{delimiter: h.Delimiter, names: names, least: len(names), padded: padded, style: h.style(opts)}
	for s.least > 0 && names[s.least-1] == "" {
		s.least--
	}
	return s, err
}

// values splits a record. The text of a cell without a value is nil.
func (s *shape) values(splitter *Cells, record []byte) ([]Cell, error) {
	cells, err := splitter.Split(record, s.delimiter)
	if err != nil {
		return nil, err
	}
	if len(cells) < s.least || len(cells) > len(s.names) {
		return nil, fmt.Errorf("the record has %d values, and its header has %d", len(cells), len(s.names))
	}
	for i := range cells {
		cell := &cells[i]
		if s.padded && !cell.Quoted {
			cell.Text = trim(cell.Text)
		}
		if len(cell.Text) == 0 || len(s.style.Nulls) > 0 && slices.Contains(s.style.Nulls, view(trim(cell.Text))) {
			cell.Text = nil
		}
	}
	return cells, nil
}

// A layout says which column each cell under one header belongs to.
type layout struct {
	shape
	columns []*column // nil for a cell that has none
	err     error     // what is wrong with every record under this header
}

// nameOf returns the name of a cell, or its number if the header gives it none.
func (l *layout) nameOf(i int) string {
	if l.names[i] == "" {
		return fmt.Sprint("column_", i+1)
	}
	return l.names[i]
}

func (r *Rows) newLayout(header []byte) *layout {
	l := &layout{}
	if l.shape, l.err = newShape(header, &r.opts); l.err != nil {
		return l
	}
	l.columns = make([]*column, len(l.names))
	used := map[*column]bool{}
	for i, name := range l.names {
		at := r.root.names.Find(name)
		if at < 0 {
			continue
		}
		l.columns[i] = r.root.children[at]
		if used[l.columns[i]] {
			l.err = fmt.Errorf("the header names column %q twice", l.columns[i].path)
			return l
		}
		used[l.columns[i]] = true
	}
	for _, c := range r.root.children {
		if !used[c] && (!c.field.Nullable || len(used) == 0) {
			l.err = fmt.Errorf("column %q is not in the header %q", c.path, excerpt(ParseHeader(header).Line))
			break
		}
	}
	return l
}

func (r *Rows) csv(header, record []byte) error {
	if r.header != view(header) {
		r.header, r.layout = string(header), r.newLayout(header)
	}
	l := r.layout
	if l.err != nil {
		return l.err
	}
	cells, err := l.values(&r.cells, record)
	if err != nil {
		return err
	}
	for i, cell := range cells {
		switch c := l.columns[i]; {
		case cell.Text == nil:
		case c != nil && c.kind == kindString:
			c.addBytes(cell.Text)
		case len(trim(cell.Text)) == 0:
		case i == 0 && r.opts.RowNumbers && l.names[0] == "" && digits(cell.Text) == len(cell.Text):
		case c == nil && r.opts.Strict && l.names[i] == "":
			err = fmt.Errorf("value %d has no name in the header; give its column one", i+1)
		case c == nil && r.opts.Strict:
			err = fmt.Errorf("field %q has no column", l.names[i])
		case c == nil:
			r.json.strays = append(r.json.strays, Stray{Path: l.nameOf(i), Value: cell.Text})
		case c.kind >= kindStruct:
			err = r.json.cell(c, cell.Text)
		default:
			err = c.addText(cell.Text, &l.style)
		}
		if err != nil {
			return err
		}
	}
	return r.root.closeStruct()
}
