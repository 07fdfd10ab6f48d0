package decode

import (
	"errors"
	"fmt"
	"strings"
)

// maxKeys bounds the spellings that a struct remembers, and maxKeyBytes each.
const (
	maxKeys     = 1024
	maxKeyBytes = 256
)

// A key is a member's name as some record spelled it.
type key struct {
	spelled string  // from its opening quote to its colon
	child   *column // nil if it has no column
	path    string  // if it has none
}

// A parser reads JSON values into columns.
type parser struct {
	scanner
	style  style
	strict bool
	strays []Stray // of the record at hand
}

// start readies a scanner for a record, which must be an object.
func (s *scanner) start(record []byte) error {
	s.reset(record)
	switch {
	case s.peek() == '{':
		return nil
	case s.at == len(record):
		return errors.New("the record is empty")
	}
	return errors.New("the record is not a JSON object")
}

func (p *parser) record(root *column, record []byte) error {
	if err := p.start(record); err != nil {
		return err
	}
	if err := p.object(root); err != nil {
		return err
	}
	return p.end()
}

// cell reads a nested value that a CSV cell holds as JSON.
func (p *parser) cell(c *column, text []byte) error {
	p.reset(text)
	if err := p.value(c); err != nil {
		return fmt.Errorf("the JSON in column %q: %w", c.path, err)
	}
	return p.end()
}

func (p *parser) value(c *column) error {
	if c.wire != nil {
		if done, err := p.wired(c); done {
			return err
		}
	}
	switch first := p.peek(); {
	case first == '"':
		text, err := p.string()
		if err != nil {
			return err
		}
		return c.addText(text, &p.style)
	case c.kind == kindInt && c.width == 8:
		if value, n := natural(p.text[p.at:]); n > 0 {
			p.at += n
			c.addBits(value)
			return nil
		}
	case first == '{' && c.kind == kindStruct:
		return p.object(c)
	case first == '{' && c.kind == kindDecimal: // So Connect and Confluent's Protobuf have it.
		return p.scaled(c)
	case first == '{' && c.kind == kindMap:
		return p.entries(c)
	case first == '[' && (c.kind == kindList || c.kind == kindMap):
		return p.array(c)
	}
	text, err := p.skip()
	switch {
	case err != nil:
		return err
	case text[0] == 'n':
		return c.addNull()
	case c.kind == kindBinary || c.kind == kindFixed || c.kind == kindTime || c.kind == kindUUID:
		return c.bad(text, errors.New("is not a string"))
	}
	return c.addText(text, &p.style)
}

func (p *parser) object(c *column) error {
	more, err := p.open('}')
	for i := 0; more; i++ {
		var k *key
		if i < len(c.recent) && p.accept(c.recent[i].spelled) { // Records mostly repeat their keys in order.
			k = c.recent[i]
		} else if k, err = p.member(c, i); err != nil {
			return err
		}
		switch {
		case k.child == nil && c.quiet:
			_, err = p.skip()
		case k.child == nil:
			err = p.stray(k.path)
		case k.child.n > c.n:
			return fmt.Errorf("column %q is given twice", k.child.path)
		default:
			err = p.value(k.child)
		}
		if err != nil {
			return err
		}
		more, err = p.next('}')
	}
	if err != nil {
		return err
	}
	return c.closeStruct()
}

// stray passes over a value that has no column, and notes it unless it is null.
func (p *parser) stray(path string) error {
	text, err := p.skip()
	if err == nil && text[0] != 'n' {
		p.strays = append(p.strays, Stray{Path: path, Value: text, IsJSON: true})
	}
	return err
}

// member reads the ith key of an object, and remembers it.
func (p *parser) member(c *column, i int) (*key, error) {
	p.peek()
	start := p.at
	if i < len(c.recent) && p.accept(c.recent[i].spelled) {
		return c.recent[i], nil
	}
	name, err := p.key()
	if err != nil {
		return nil, err
	}
	k := c.keys[string(p.text[start:p.at])]
	if k == nil {
		k = &key{}
		if at := c.names.Find(view(name)); at >= 0 {
			k.child = c.children[at]
		} else if p.strict {
			return nil, fmt.Errorf("field %q has no column", excerpt(name))
		} else {
			k.path = strings.TrimPrefix(c.path+".", ".") + string(name)
		}
		if len(c.keys) >= maxKeys || p.at-start > maxKeyBytes {
			return k, nil
		}
		k.spelled = string(p.text[start:p.at])
		c.keys[k.spelled] = k
	}
	if i < len(c.recent) {
		c.recent[i] = k
	} else if i == len(c.recent) && i < maxKeys {
		c.recent = append(c.recent, k)
	}
	return k, nil
}

// array reads a list, or a map in the form of a list of entries.
func (p *parser) array(c *column) error {
	if err := p.items(func([]byte) error { return p.value(c.children[0]) }); err != nil {
		return err
	}
	c.close()
	return nil
}

// entries reads a map in the form of an object.
func (p *parser) entries(c *column) error {
	entry, seen := c.children[0], map[string]bool{}
	err := p.items(func(key []byte) error {
		if seen[string(key)] {
			return c.bad(key, errors.New("is given twice"))
		}
		seen[string(key)] = true
		if err := entry.children[0].addText(key, &p.style); err != nil {
			return err
		}
		entry.n++
		return p.value(entry.children[1])
	})
	if err == nil {
		c.close()
	}
	return err
}
