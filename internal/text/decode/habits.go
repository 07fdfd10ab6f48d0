package decode

import (
	"bytes"
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
)

// Habits gathers what the cells of a file prove about its spelling. A cell that
// can be read in one way only settles those that could be read in two, as long
// as no other cell contradicts it.
type Habits struct {
	columns              []numberHabits
	commaGroups          bool // whether a comma may stand between thousands
	dayFirst, monthFirst bool
}

type numberHabits struct {
	point, comma bool // whether each was seen as a decimal mark
	unclearPoint bool // as in 1.234
	unclearComma bool // as in 1,234
	commas       commas
	fractional   bool // whether the column is known to hold fractions
}

// Fractional returns the names of the floats and decimals in a schema, which may be nil.
func Fractional(schema *arrow.Schema) *Names {
	names := &Names{}
	if schema == nil {
		return names
	}
	for _, f := range schema.Fields() {
		if arrow.IsFloating(f.Type.ID()) || arrow.IsDecimal(f.Type.ID()) {
			names.Add(f.Name)
		}
	}
	return names
}

// ExpectFractions says of a header's columns that those among names hold floats or decimals.
// It comes before any Observe.
func (h *Habits) ExpectFractions(header Header, names *Names) {
	columns, _, _ := header.split() // A malformed header has none.
	for _, name := range columns {
		h.columns = append(h.columns, numberHabits{fractional: names.Find(name) >= 0})
	}
}

// Observe takes note of one record.
func (h *Habits) Observe(cells []Cell) {
	h.columns = append(h.columns, make([]numberHabits, max(0, len(cells)-len(h.columns)))...)
	for i, cell := range cells {
		h.observe(trim(cell.Text), &h.columns[i])
	}
}

func (h *Habits) observe(text []byte, column *numberHabits) {
	var buf [48]byte
	if len(text) < 3 || len(text) > len(buf) {
		column.commas.uneven = column.commas.uneven || len(text) > 0
		return
	}
	hasComma := bytes.IndexByte(text, ',') >= 0
	n, err := parseNumber(buf[:0], text, &style{doubtPoint: true})
	column.commas.observe(text, err == nil && n.mark == ',')
	switch {
	case err == nil && n.mark == ',':
		column.comma = true
		column.commas.grouped = column.commas.grouped || bytes.IndexByte(text, '.') >= 0
	case err == nil:
		column.point = column.point || n.mark == '.'
		h.commaGroups = h.commaGroups || hasComma
	case errors.Is(err, errAmbiguousNumber):
		h.commaGroups = h.commaGroups || hasComma
		column.unclearComma = column.unclearComma || hasComma
		column.unclearPoint = column.unclearPoint || !hasComma
	default:
		column.commas.other = column.commas.other || hasComma
		if s, err := parseStamp(text, 0); err == nil {
			h.dayFirst = h.dayFirst || s.order == DayFirst
			h.monthFirst = h.monthFirst || s.order == MonthFirst
		}
	}
}

// Apply notes in a header what has been proved, where that makes a difference.
func (h *Habits) Apply(header *Header) {
	header.DecimalMark = h.decimalMark(header.Delimiter)
	switch {
	case h.dayFirst && !h.monthFirst:
		header.DateOrder = DayFirst
	case h.monthFirst && !h.dayFirst:
		header.DateOrder = MonthFirst
	}
}

func (h *Habits) decimalMark(delimiter byte) byte {
	some := func(test func(c numberHabits) bool) bool { return slices.ContainsFunc(h.columns, test) }
	point := some(func(c numberHabits) bool { return c.point })
	comma := some(func(c numberHabits) bool { return c.comma })

	// A value such as 7,9 may well be a list, and then says nothing of other columns.
	sure := some(func(c numberHabits) bool { return c.comma && c.fractional || c.commas.markDecimals(delimiter) })
	if delimiter == ',' && some(func(c numberHabits) bool { return c.unclearPoint && !c.comma }) {
		// Commas between values are a sign of decimal points.
		sure = some(func(c numberHabits) bool { return c.commas.grouped })
	}
	othersDepend := some(func(c numberHabits) bool { return (c.unclearPoint || c.unclearComma) && !c.comma })
	switch {
	case comma && point:
		if some(func(c numberHabits) bool { return c.unclearPoint && (c.comma || !c.point) }) {
			return doubtful
		}
	case comma && othersDepend && !sure:
		return doubtful
	case comma:
		return ','
	case point && (h.commaGroups || delimiter == ';'):
		return '.'
	}
	return 0
}
