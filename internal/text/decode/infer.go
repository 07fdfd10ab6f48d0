package decode

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
)

// An Inference finds the columns that records have, and types that hold all their
// values. A malformed record adds what precedes its fault, or nothing.
type Inference struct {
	opts       Options
	given      []arrow.Field
	givenNames *Names
	ordered    *Names
	keys       []string
	extend     bool

	root      guess
	columns   int
	objects   int
	fileStart int // the objects before the current file
	nameBytes int
	respelled bool
	scanner
	cells Cells

	shape   shape
	guesses []*guess // by cell
}

// NewInference starts an inference. Columns that match one of given take its name
// and type.
func NewInference(given []arrow.Field, opts Options) *Inference {
	in := &Inference{opts: opts, given: given, givenNames: &Names{}, ordered: &Names{}}
	for _, f := range given {
		in.givenNames.Add(f.Name)
	}
	return in
}

// Extend lets records add fields to the structs within the given columns.
func (in *Inference) Extend() { in.extend = true }

// WillOrder names the columns whose values will be compared. In them an integer is
// one even if JSON quotes it.
func (in *Inference) WillOrder(names []string) { in.ordered = NewNames(names) }

// WillMatch names the columns that identify a row. In them 1.0 is an integer.
func (in *Inference) WillMatch(names []string) { in.keys = names }

// NextFile says that the records which follow are another file's.
func (in *Inference) NextFile() { in.fileStart, in.respelled = in.objects, false }

// InFile returns the columns that were seen since NextFile.
func (in *Inference) InFile() []string {
	var names []string
	for i, g := range in.root.children {
		if g.object > in.fileStart {
			names = append(names, in.root.names.list[i])
		}
	}
	return names
}

// HasAllGiven reports whether as many columns as were given have been seen since NextFile:
// those, unless one is unknown.
func (in *Inference) HasAllGiven() bool { return len(in.InFile()) >= len(in.given) }

// maxNameBytes bounds the names of all columns together.
const maxNameBytes = 16 << 20

var errTooManyColumns = fmt.Errorf(
	"there are more columns than the limit of %d, or of %d MiB of names", MaxColumns, maxNameBytes>>20)

// member returns the guess for a name in the current object. Names that differ in
// case or spacing are one column, unless they stand side by side.
func (in *Inference) member(parent *guess, name string, object int) (*guess, error) {
	var given arrow.DataType
	if parent == &in.root {
		if at := in.givenNames.Find(name); at >= 0 {
			name, given = in.given[at].Name, in.given[at].Type
		}
	}
	at := parent.names.Find(name)
	in.respelled = in.respelled || at >= 0 && parent.names.list[at] != name
	if at < 0 || parent.names.list[at] != name && (given != nil || parent.children[at].object == object) {
		in.columns++
		in.nameBytes += len(name)
		if in.columns > MaxColumns || in.nameBytes > maxNameBytes {
			return nil, errTooManyColumns
		}
		at = parent.names.Add(strings.Clone(name))
		parent.children = append(parent.children, in.newGuess(parent, name, given))
	}
	parent.children[at].object = object
	return parent.children[at], nil
}

func (in *Inference) newGuess(parent *guess, name string, given arrow.DataType) *guess {
	switch {
	case given != nil && in.extend:
		return guessOf(given)
	case given != nil:
		return &guess{given: given, known: true}
	case parent == &in.root && in.ordered.Find(name) >= 0:
		return &guess{widths: &widths{}}
	}
	return &guess{}
}

// Header notes the columns of a CSV header, and reports whether the records under
// it have anything to add.
func (in *Inference) Header(header []byte) (open bool, err error) {
	if in.shape, err = newShape(header, &in.opts); err != nil {
		return false, err
	}
	in.guesses = make([]*guess, len(in.shape.names))
	in.objects++
	for i, name := range in.shape.names {
		if name == "" {
			continue
		}
		g, err := in.member(&in.root, name, in.objects)
		if err != nil {
			return false, err
		}
		if slices.Contains(in.guesses[:i], g) {
			return false, fmt.Errorf("the header names column %q twice", name)
		}
		in.guesses[i], open = g, open || !g.known
	}
	in.respelled = false // A header settles its names for all its records.
	return open, nil
}

// Add examines one record under the last Header or, if json is set, as JSON. It
// fails only if there are too many columns.
func (in *Inference) Add(record []byte, json bool) error {
	record, err := in.opts.text(record)
	if err != nil {
		return nil // Decoding will reject it, with the reason.
	}
	if json {
		if err = in.start(record); err == nil {
			err = in.value(&in.root)
		}
		if errors.Is(err, errTooManyColumns) {
			return err
		}
		return nil
	}
	cells, _ := in.shape.values(&in.cells, record)
	for i, cell := range cells {
		if i == 0 && isTotal(cell.Text) {
			continue
		}
		if g, text := in.guesses[i], trim(cell.Text); g != nil && len(text) > 0 {
			if err := in.cell(g, text); err != nil && errors.Is(err, errTooManyColumns) {
				return err
			}
		}
	}
	return nil
}

// cell examines one value of a CSV record.
func (in *Inference) cell(g *guess, text []byte) error {
	if g.widths != nil {
		g.widths.observe(text)
	}
	switch {
	case g.known:
		if id := g.given.ID(); !g.sawPoint && (arrow.IsFloating(id) || arrow.IsDecimal(id)) {
			in.noteMark(g, text)
		}
	case g.given != nil:
		in.reset(text)
		return in.value(g)
	case g.saw&sawText == 0:
		saw := classify(text, &in.shape.style)
		g.saw |= saw
		if saw&(sawWhole|sawFloat) != 0 {
			in.noteMark(g, text)
		} else {
			g.commas.uneven = true
		}
	}
	return nil
}

// noteMark takes note of the decimal mark in a number whose file has no settled one.
func (in *Inference) noteMark(g *guess, number []byte) {
	if in.shape.style.mark != 0 {
		return
	}
	point, comma := bytes.LastIndexByte(number, '.'), bytes.LastIndexByte(number, ',')
	g.sawPoint = g.sawPoint || point > comma
	if comma < 0 || point > comma {
		unsigned := bytes.TrimLeft(number, "+-")
		g.unclearPoint = g.unclearPoint || couldGroup(unsigned, bytes.IndexByte(unsigned, '.'))
		g.commas.uneven = true
		return
	}
	mark, err := decimalMark(bytes.TrimLeft(number, "+-"), false, &in.shape.style)
	g.commas.observe(number, err == nil && mark == ',')
	g.commaDelimited = g.commaDelimited || in.shape.delimiter == ','
}

func (in *Inference) value(g *guess) error {
	switch first := in.peek(); {
	case g.known || g.saw&sawText != 0 && g.widths == nil || g.given != nil && first != g.opener():
		_, err := in.skip()
		return err
	case first == '{' && g.given != nil && g.element != nil: // A map's keys are no fields.
		return in.items(func([]byte) error { return in.value(g.element) })
	case first == '{':
		return in.members(g)
	case first == '[':
		g.saw |= sawArray
		if g.element == nil {
			g.element = &guess{}
		}
		return in.items(func([]byte) error { return in.value(g.element) })
	case first == '"':
		text, err := in.string()
		if err == nil {
			g.saw |= in.classifyString(g, text)
		}
		return err
	}
	text, err := in.bare()
	if err != nil || text[0] == 'n' {
		return err
	}
	if g.widths != nil {
		g.widths.observe(text)
	}
	g.saw |= classify(text, &style{json: true})
	return nil
}

func (in *Inference) members(g *guess) error {
	g.saw |= sawObject
	in.objects++
	object := in.objects
	more, err := in.open('}')
	for i := 0; more; i++ {
		child, keyErr := in.nextMember(g, i, object)
		if keyErr != nil {
			return keyErr
		}
		if err := in.value(child); err != nil {
			return err
		}
		more, err = in.next('}')
	}
	return err
}

// nextMember reads the ith key of an object. Records mostly repeat their keys in order,
// so one comparison usually does it.
func (in *Inference) nextMember(parent *guess, i, object int) (*guess, error) {
	in.peek()
	start := in.at
	if i < len(parent.recent) && in.accept(parent.recent[i].spelled) {
		child := parent.recent[i]
		child.object = object
		return child, nil
	}
	name, err := in.key()
	if err != nil {
		return nil, err
	}
	child, err := in.member(parent, view(name), object)
	if err != nil || in.respelled || in.at-start > maxKeyBytes {
		return child, err
	}
	if child.spelled == "" {
		child.spelled = string(in.text[start:in.at])
	}
	if i < len(parent.recent) {
		parent.recent[i] = child
	} else if i == len(parent.recent) && i < maxKeys {
		parent.recent = append(parent.recent, child)
	}
	return child, nil
}

func (in *Inference) classifyString(g *guess, text []byte) evidence {
	if g.widths == nil {
		return classifyDate(text, in.opts.DateOrder)
	}
	g.widths.observe(text)
	if unsigned := bytes.TrimPrefix(text, []byte("-")); len(unsigned) > 0 && digits(unsigned) == len(unsigned) {
		return classify(text, &style{json: true})
	}
	return classifyDate(text, in.opts.DateOrder)
}

// isTotal tells the label of a spreadsheet's last row, which is to be rejected rather
// than turn a column of numbers or dates into text.
func isTotal(label []byte) bool {
	label = bytes.TrimSuffix(trim(label), []byte(":"))
	return slices.ContainsFunc([]string{"total", "totals", "subtotal", "grand total", "sum"}, func(word string) bool {
		return len(label) <= 2*len(word) && strings.EqualFold(view(label), word)
	})
}

// classify counts an ambiguous value as a number or a date, so that decoding
// reports it rather than the column quietly becoming text.
func classify(text []byte, s *style) evidence {
	if saw := classifyPlain(text, s); saw != 0 {
		return saw
	}
	return classifySpelled(text, s)
}

// classifyPlain is quick for the commonest spellings, and returns 0 for any other.
func classifyPlain(text []byte, s *style) evidence {
	var t stamp
	switch isStamp := isoStamp(text, &t); {
	case isStamp && t.hasTime:
		return sawTimestamp
	case isStamp:
		return sawDate
	}
	magnitude, places, _, ok := plain(text)
	unsigned := bytes.TrimPrefix(text, []byte("-"))
	switch {
	case !ok || places == 0 || magnitude > 1<<53 || len(unsigned) > 1 && unsigned[0] == '0' && unsigned[1] != '.':
		return 0
	case places < 0:
		return sawInt
	case s.mark == ',' || s.doubtPoint:
		return 0
	case len(bytes.TrimRight(text, "0")) == len(text)-places:
		return sawWhole
	}
	return sawFloat
}

func classifySpelled(text []byte, s *style) evidence {
	if bytes.EqualFold(text, []byte("true")) || bytes.EqualFold(text, []byte("false")) {
		return sawBool
	}
	var buf [48]byte
	n, err := parseNumber(buf[:0], text, s)
	unsigned := bytes.TrimPrefix(text, []byte("-"))
	switch {
	case errors.Is(err, errAmbiguousNumber):
		return sawFloat
	case err != nil:
		if v, err := strconv.ParseFloat(view(text), 64); err == nil && (math.IsNaN(v) || math.IsInf(v, 0)) {
			return sawFloat
		}
		return classifyDate(text, s.order)
	case len(unsigned) > 1 && unsigned[0] == '0' && isDigit(unsigned[1]):
		return sawText // A postcode is spoilt as a number.
	case text[0] == '+' && len(n.digits) > 6 && n.exp == 0:
		return sawText // So is a telephone number.
	case n.scientific || len(bytes.TrimRight(n.digits, "0")) > len(n.digits)+n.exp:
		return sawFloat
	}
	switch v, err := strconv.ParseUint(view(n.digits[:len(n.digits)+n.exp]), 10, 64); {
	case n.exp < 0 && (err == nil && v <= 1<<53 || len(n.digits) == -n.exp):
		return sawWhole
	case err == nil && v <= 1<<53:
		return sawInt
	case err == nil && (v <= math.MaxInt64 || n.negative && v == 1<<63):
		return sawLong
	case len(n.digits) <= 38:
		return sawHuge
	}
	return sawText
}

func classifyDate(text []byte, order DateOrder) evidence {
	switch s, err := parseStamp(text, order); {
	case err != nil && !errors.Is(err, errAmbiguousDate) || digits(text) == len(text):
		return sawText
	case s.hasTime:
		return sawTimestamp
	}
	return sawDate
}

// Fields returns the columns in the order in which they first appeared, all optional.
func (in *Inference) Fields() []arrow.Field {
	sawPoint := slices.ContainsFunc(in.root.children, func(g *guess) bool { return g.sawPoint })
	for _, g := range in.root.children {
		bothMarks := g.unclearPoint && g.commas.values > 0
		if bothMarks || g.listLike() && sawPoint { // One of the two marks is none, and text changes no value.
			g.saw |= sawText
		}
	}
	for _, name := range in.keys {
		if at := in.root.names.Find(name); at >= 0 && in.root.children[at].saw&sawWhole != 0 {
			key := in.root.children[at]
			key.saw = key.saw&^sawWhole | sawInt
		}
	}
	return in.root.fields()
}

// CheckOrder reports whether one of the columns given to WillOrder sorts, in the
// type that Fields gave it, as its values were meant to.
func (in *Inference) CheckOrder(name string) error {
	at := in.root.names.Find(name)
	if at < 0 {
		return nil
	}
	g := in.root.children[at]
	switch id := g.dataType().ID(); {
	case g.widths != nil && id == arrow.STRING:
		return g.widths.doubtAsText()
	case g.widths != nil && id == arrow.FLOAT64:
		return g.widths.doubtAsFloat()
	}
	return nil
}
