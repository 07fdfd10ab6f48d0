package decode

import (
	"errors"
	"fmt"
)

// A parser reads JSON values into columns.
type parser struct {
	scanner
	style  style
	strict bool
	strays []Stray // of the record at hand

	page *page // of the text at hand
	own  *page // nil until it is needed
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
	p.turnPage()
	if err := p.object(root); err != nil {
		return err
	}
	return p.end()
}

func (p *parser) turnPage() {
	if len(p.text) > maxPageText {
		p.page = &blank
		return
	}
	if p.own == nil {
		p.own = new(page)
	}
	p.page = p.own
	p.page.fill(p.text)
}

// cell reads a nested value that a CSV cell holds as JSON.
func (p *parser) cell(c *column, text []byte) error {
	p.reset(text)
	p.turnPage()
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
	case first == 'n' && p.accept("null"):
		return c.addNull()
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
	case c.kind == kindBinary || c.kind == kindFixed || c.kind == kindTime || c.kind == kindUUID:
		return c.bad(text, errors.New("is not a string"))
	}
	return c.addText(text, &p.style)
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
