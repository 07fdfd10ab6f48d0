package decode

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strings"
)

// Records mostly repeat all that lies between their values. So a struct's column remembers
// what has followed each member's value, and one comparison takes the parser to the next.

const (
	// maxKeys bounds the spellings that a struct remembers, and maxKeyBytes each.
	maxKeys     = 1024
	maxKeyBytes = 256

	maxLeadBytes = 4 * maxKeyBytes
)

// A key is a member's name as some record spelled it.
type key struct {
	child *column // nil if it has no column
	path  string  // if it has none
	known bool    // whether its struct remembers it
	quick quick
	then  lead // from its value

	// constant is the one value that an unwanted member has had, until it varies.
	constant string
	varies   bool
}

// A lead is valid JSON that reaches to the next value that is to be read, or past the
// object's end. It includes the unwanted members that are constant.
type lead struct {
	text []byte // empty until it is known
	to   *key   // nil at the end

	// Two words cover a short text: its head, and its tail from tailAt on. mask has their bits.
	short            bool
	head, tail, mask uint64
	tailAt           uint16
}

func (l *lead) set(text []byte, to *key) {
	l.text, l.to = append(l.text[:0], text...), to
	l.short = len(text) <= 16
	l.tailAt = uint16(max(0, len(text)-8))
	l.head, l.tail = firstWord(text), firstWord(text[l.tailAt:])
	l.mask = 1<<(8*len(text)) - 1
}

func firstWord(text []byte) uint64 {
	var word [8]byte
	copy(word[:], text)
	return binary.LittleEndian.Uint64(word[:])
}

// isAt reports whether a lead is short, and at a position.
func (l *lead) isAt(p *page, at uint16) bool {
	differ := (p.word(at) ^ l.head) | (p.word(at+l.tailAt) ^ l.tail)
	return l.short && differ&l.mask == 0
}

// begins reports whether a lead is known, and at the start of a text.
func (l *lead) begins(text []byte) bool { return len(l.text) > 0 && bytes.HasPrefix(text, l.text) }

func (p *parser) object(c *column) (err error) {
	depth := p.depth
	if depth >= MaxDepth {
		return errTooDeep
	}
	p.at++
	p.depth++
	absent := len(c.children)
	for l := &c.opening; ; {
		k := l.to
		if l.isAt(p.page, uint16(p.at)) || l.begins(p.text[p.at:]) {
			p.at += len(l.text)
		} else if k, err = p.follow(c, l); err != nil {
			return err
		}
		if k == nil {
			break
		}
		if k.child != nil {
			if k.child.n > c.n {
				return fmt.Errorf("column %q is given twice", k.child.path)
			}
			absent--
		}
		if n := k.quick(k.child, p.page, uint16(p.at)); n > 0 {
			p.at += n
		} else if err := p.valueOf(k, c.quiet); err != nil {
			return err
		}
		l = &k.then
	}
	p.depth = depth
	if absent > 0 {
		return c.closeStruct()
	}
	c.n++
	return nil
}

func (p *parser) valueOf(k *key, quiet bool) error {
	if k.child != nil {
		return p.value(k.child)
	}
	text, err := p.skip()
	if err == nil && !quiet && text[0] != 'n' {
		p.strays = append(p.strays, Stray{Path: k.path, Value: text, IsJSON: true})
	}
	return err
}

// follow passes over what lies ahead in place of a lead, and makes that the lead.
func (p *parser) follow(c *column, l *lead) (k *key, err error) {
	start, more := p.at, true
	if l != &c.opening || p.peek() == '}' {
		more, err = p.next('}')
	}
	for ; more; more, err = p.next('}') {
		if k, err = p.member(c); err != nil {
			return nil, err
		}
		if unwanted := k.child == nil && c.quiet; !unwanted || p.at-start > maxKeyBytes || !p.acceptConstant(k) {
			break
		}
		k = nil
	}
	if err == nil && p.at-start <= maxLeadBytes && (k == nil || k.known) {
		l.set(p.text[start:p.at], k)
	}
	return k, err
}

// acceptConstant passes over the value ahead, if that is the only one that a key has had.
func (p *parser) acceptConstant(k *key) bool {
	if k.varies {
		return false
	}
	ahead := p.scanner
	text, err := ahead.skip()
	if k.constant == "" && len(text) <= maxKeyBytes {
		k.constant = string(text)
	}
	k.varies = err != nil || view(text) != k.constant
	if !k.varies {
		p.at = ahead.at
	}
	return !k.varies
}

// member reads a key and what follows it up to its value.
func (p *parser) member(c *column) (*key, error) {
	p.peek()
	start := p.at
	name, err := p.key()
	if err != nil {
		return nil, err
	}
	spelled := p.text[start:p.at]
	p.peek()
	if k := c.keys[string(spelled)]; k != nil {
		return k, nil
	}
	k := &key{known: len(c.keys) < maxKeys && len(spelled) <= maxKeyBytes}
	if at := c.names.Find(view(name)); at >= 0 {
		k.child = c.children[at]
	} else if p.strict {
		return nil, fmt.Errorf("field %q has no column", excerpt(name))
	} else {
		k.path = strings.TrimPrefix(c.path+".", ".") + string(name)
	}
	k.quick = quickFor(k.child, c.quiet)
	if k.known {
		c.keys[string(spelled)] = k
	}
	return k, nil
}
