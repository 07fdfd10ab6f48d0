package derive

import (
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
)

// An Aggregate says what one column of a rollup holds. As in SQL, it passes over NULLs,
// and with no value left it is NULL, or 0 if it counts.
type Aggregate struct {
	kind   kind
	column string
}

type kind string

const (
	countRows     kind = "CountRows"
	countValues   kind = "Count"
	countDistinct kind = "CountDistinct"
	sum           kind = "Sum"
	average       kind = "Avg"
	minimum       kind = "Min"
	maximum       kind = "Max"
)

// CountRows is the number of a group's rows. A rollup that has it knows when a group has
// emptied without reading it.
func CountRows() Aggregate { return Aggregate{kind: countRows} }

// Count is the number of a column's values.
func Count(column string) Aggregate { return Aggregate{countValues, column} }

// CountDistinct is the number of a column's different values.
func CountDistinct(column string) Aggregate { return Aggregate{countDistinct, column} }

// Sum is the exact sum of a column, and an error if the target's cannot hold it. Integers
// go to an integer or a decimal, and decimals to a decimal of at least their scale.
// Floats go to a double, and are rounded only once.
func Sum(column string) Aggregate { return Aggregate{sum, column} }

// Avg is the mean of a column, rounded only once: to the nearest double or, for integers
// and decimals, to the scale of a decimal, with halves away from zero.
func Avg(column string) Aggregate { return Aggregate{average, column} }

// Min is the lowest value of a column. Text is ordered by its bytes, -0 comes before 0,
// and NaN comes last.
func Min(column string) Aggregate { return Aggregate{minimum, column} }

// Max is the highest value of a column, in the order of [Min].
func Max(column string) Aggregate { return Aggregate{maximum, column} }

func (a Aggregate) text() string { return fmt.Sprintf("%s(%q)", a.kind, a.column) }

// needsState reports whether the result in a target's column is too little to go on from.
func (a Aggregate) needsState(toDouble bool) bool {
	return a.kind == average || a.kind == sum && toDouble
}

// stateColumn is the column that keeps the exact count and sum for another.
func stateColumn(name string) string { return "medallion_" + name }

// A measure is an aggregate that is bound to its columns.
type measure struct {
	Aggregate
	name    string
	state   bool           // whether it has a state column
	result  arrow.DataType // that of its cells, which converts exactly to the target's and back
	newCell func() cell
}

// bind checks that the aggregate of a column of one type fits a column of another. from
// is nil for CountRows.
func (a Aggregate) bind(name string, from, to arrow.DataType) (measure, error) {
	m := measure{Aggregate: a, name: name, state: a.needsState(to.ID() == arrow.FLOAT64)}
	switch a.kind {
	case sum, average:
		m.result, m.newCell = a.bindTotal(from, to)
	case minimum, maximum:
		if ordersAs(from, to) {
			m.result = from
			m.newCell = func() cell { return &extremeCell{highest: a.kind == maximum} }
		}
	default:
		if arrow.IsInteger(to.ID()) {
			m.result = arrow.PrimitiveTypes.Int64
			m.newCell = func() cell { return new(countCell) }
		}
	}
	switch {
	case m.newCell != nil:
		return m, nil
	case from == nil:
		return m, errors.New("a count needs an integer column")
	}
	return m, fmt.Errorf("it is %s, which cannot hold %s of %s", to, a.text(), from)
}

func ordersAs(from, to arrow.DataType) bool {
	widens := from.ID() == arrow.FLOAT32 && to.ID() == arrow.FLOAT64
	return isPlain(from) && (widens || arrow.TypeEqual(widest(from), widest(to)))
}

// bindTotal returns no function if the types do not fit.
func (a Aggregate) bindTotal(from, to arrow.DataType) (arrow.DataType, func() cell) {
	mean := a.kind == average
	if arrow.IsFloating(from.ID()) && to.ID() == arrow.FLOAT64 {
		return to, func() cell { return &floatCell{mean: mean} }
	}
	fromScale, exact := scaleOf(from)
	toScale, toExact := scaleOf(to)
	switch {
	case !exact:
		return nil, nil
	case mean && (to.ID() == arrow.FLOAT64 || to.ID() == arrow.DECIMAL128):
		return to, func() cell { return &meanCell{scale: fromScale, to: to} }
	case mean || !toExact || toScale < fromScale:
		return nil, nil
	case to.ID() == arrow.DECIMAL128:
		result := &arrow.Decimal128Type{Precision: decimal128.MaxPrecision, Scale: fromScale}
		return result, func() cell { return &sumCell{as: result} }
	}
	return arrow.PrimitiveTypes.Int64, func() cell { return new(sumCell) }
}

// scaleOf returns the digits after the point, and whether dt is an exact number.
func scaleOf(dt arrow.DataType) (scale int32, exact bool) {
	if dec, ok := dt.(*arrow.Decimal128Type); ok {
		return dec.Scale, true
	}
	return 0, arrow.IsInteger(dt.ID())
}
