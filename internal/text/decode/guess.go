package decode

import (
	"github.com/apache/arrow-go/v18/arrow"
)

// evidence is a set of the kinds of value that a column was seen to hold.
type evidence uint16

const (
	sawBool evidence = 1 << iota
	sawInt
	sawWhole // an integer with a decimal mark, as in 3.0
	sawLong  // an integer that a float would round
	sawHuge  // an integer beyond 64 bits
	sawFloat
	sawDate
	sawTimestamp
	sawText
	sawObject
	sawArray
)

// A guess is what has been seen of one column.
type guess struct {
	saw      evidence
	given    arrow.DataType // nil if the values are to decide
	known    bool           // whether its values need no look, as they can add nothing to given
	names    Names
	children []*guess
	element  *guess   // of a list or a map
	object   int      // the last object in which it was a member
	recent   []*guess // the members of its last object, in order
	spelled  string   // its key as a record had it, from the opening quote to the colon

	commas         commas // of the numbers in files whose decimal mark is open
	commaDelimited bool   // whether one of those files is
	sawPoint       bool   // whether a point marked the decimals of one of those numbers
	unclearPoint   bool   // whether it could as well have stood between thousands

	widths *widths // nil unless its values will be put in order
}

// manyPairs is so many that lists would hardly all be pairs.
const manyPairs = 8

// listLike reports whether the column has values such as 7,9, and nothing but their
// commas says that they are numbers.
func (g *guess) listLike() bool {
	c := &g.commas
	if c.values == 0 || c.unlikeAList {
		return false
	}
	likeNumbers := c.likeMoney() || c.values >= manyPairs && c.unordered
	return g.commaDelimited || !likeNumbers
}

// guessOf returns the guess for a column of a given type, whose structs may yet
// gain fields.
func guessOf(given arrow.DataType) *guess {
	g := &guess{given: given, known: true}
	switch given := given.(type) {
	case *arrow.StructType:
		g.known = false
		for _, f := range given.Fields() {
			g.names.Add(f.Name)
			g.children = append(g.children, guessOf(f.Type))
		}
	case *arrow.MapType:
		g.element = guessOf(given.ItemType())
		g.known = g.element.known
	case *arrow.ListType:
		g.element = guessOf(given.Elem())
		g.known = g.element.known
	}
	return g
}

// opener returns the first byte of the JSON values that can add to a given type.
func (g *guess) opener() byte {
	if g.given.ID() == arrow.LIST {
		return '['
	}
	return '{'
}

func (g *guess) fields() []arrow.Field {
	fields := make([]arrow.Field, len(g.children))
	for i, child := range g.children {
		fields[i] = arrow.Field{Name: g.names.list[i], Type: child.dataType(), Nullable: true}
	}
	return fields
}

// dataType falls back on text, which holds any value as it was written.
func (g *guess) dataType() arrow.DataType {
	only := func(kinds evidence) bool { return g.saw != 0 && g.saw&^kinds == 0 }
	switch {
	case g.known:
		return g.given
	case g.given != nil:
		return g.extended()
	case only(sawBool):
		return arrow.FixedWidthTypes.Boolean
	case only(sawInt):
		return arrow.PrimitiveTypes.Int64
	case only(sawInt | sawWhole | sawFloat):
		return arrow.PrimitiveTypes.Float64
	case only(sawInt | sawWhole | sawLong):
		return arrow.PrimitiveTypes.Int64
	case only(sawInt | sawWhole | sawLong | sawHuge):
		return &arrow.Decimal128Type{Precision: 38}
	case only(sawDate):
		return arrow.FixedWidthTypes.Date32
	case only(sawDate | sawTimestamp):
		return arrow.FixedWidthTypes.Timestamp_us
	case only(sawObject) && len(g.children) > 0:
		return arrow.StructOf(g.fields()...)
	case only(sawArray):
		return arrow.ListOfField(arrow.Field{Name: "element", Type: g.element.dataType(), Nullable: true})
	}
	return arrow.BinaryTypes.String
}

// extended returns a given nested type with the fields that were seen in it.
func (g *guess) extended() arrow.DataType {
	switch given := g.given.(type) {
	case *arrow.MapType:
		return arrow.MapOf(given.KeyType(), g.element.dataType())
	case *arrow.ListType:
		return arrow.ListOf(g.element.dataType())
	}
	return arrow.StructOf(g.fields()...)
}
