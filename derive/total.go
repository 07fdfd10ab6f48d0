package derive

import (
	"errors"
	"fmt"
	"math"
	"math/big"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/arrow-go/v18/arrow/decimal256"
	"github.com/apache/iceberg-go"
	"github.com/shopspring/decimal"

	"github.com/medallion/medallion/internal/rows/structs"
)

// digitsOf returns an integer, or a decimal without its point. In 256 bits no sum of
// them can overflow on the way, so the order of the rows makes no difference.
func digitsOf(v iceberg.Literal, negated bool) (n decimal256.Num) {
	switch v := v.(type) {
	case iceberg.Int32Literal:
		n = decimal256.FromI64(int64(v))
	case iceberg.Int64Literal:
		n = decimal256.FromI64(int64(v))
	case iceberg.DecimalLiteral:
		n = decimal256.FromDecimal128(v.Val)
	}
	if negated {
		return n.Negate()
	}
	return n
}

// A sumCell adds integers or decimals. It needs no state: only a sum of 0 that has lost
// a value leaves open whether there is any value left.
type sumCell struct {
	as    *arrow.Decimal128Type // nil for a long
	total decimal256.Num
	has   bool // whether it is known to have a value
	lost  bool
}

func (c *sumCell) take(v iceberg.Literal, lost bool) {
	c.total = c.total.Add(digitsOf(v, lost))
	c.has = c.has || !lost
	c.lost = c.lost || lost
}

func (c *sumCell) resume(old iceberg.Literal, _ string) bool {
	c.total = c.total.Add(digitsOf(old, false))
	c.has = c.has || c.total.Sign() != 0 || old != nil && !c.lost
	return c.has || !c.lost
}

func (c *sumCell) hasValues() bool { return c.has }

func (c *sumCell) finish() (iceberg.Literal, string, error) {
	if !c.has {
		return nil, "", nil
	}
	total := c.total.BigInt()
	switch {
	case c.as == nil && total.IsInt64():
		return iceberg.Int64Literal(total.Int64()), "", nil
	case c.as == nil:
		return nil, "", fmt.Errorf("the sum %s overflows a long; make the column a decimal", total)
	case !c.total.FitsInPrecision(c.as.Precision):
		return nil, "", fmt.Errorf("the sum %s overflows %s", decimal.NewFromBigInt(total, -c.as.Scale), c.as)
	}
	return iceberg.DecimalLiteral{Val: decimal128.FromBigInt(total), Scale: int(c.as.Scale)}, "", nil
}

// A meanCell averages integers or decimals. Its state is "count digits".
type meanCell struct {
	scale int32
	to    arrow.DataType
	n     int64
	total decimal256.Num
}

func (c *meanCell) take(v iceberg.Literal, lost bool) {
	c.n += step(lost)
	c.total = c.total.Add(digitsOf(v, lost))
}

func (c *meanCell) resume(_ iceberg.Literal, state string) bool {
	const maxBits = 192
	var n int64
	var total big.Int
	if _, err := fmt.Sscanf(state, "%d %d", &n, &total); err != nil || total.BitLen() > maxBits {
		return false
	}
	c.n += n
	c.total = c.total.Add(decimal256.FromBigInt(&total))
	return c.n >= 0
}

func (c *meanCell) hasValues() bool { return c.n > 0 }

func (c *meanCell) finish() (iceberg.Literal, string, error) {
	digits := c.total.BigInt()
	state := fmt.Sprint(c.n, digits)
	if c.n == 0 {
		return nil, state, nil
	}
	total := decimal.NewFromBigInt(digits, -c.scale)
	to, isDecimal := c.to.(*arrow.Decimal128Type)
	if !isDecimal {
		return nearestMean(total.Rat(), c.n), state, nil
	}
	mean, err := structs.Unscaled(total.DivRound(decimal.NewFromInt(c.n), to.Scale), to)
	return iceberg.DecimalLiteral{Val: mean, Scale: int(to.Scale)}, state, err
}

func nearestMean(total *big.Rat, n int64) iceberg.Literal {
	mean, _ := total.Quo(total, big.NewRat(n, 1)).Float64()
	return iceberg.Float64Literal(mean)
}

func floatOf(v iceberg.Literal) (float64, bool) {
	switch v := v.(type) {
	case iceberg.Float32Literal:
		return float64(v), true
	case iceberg.Float64Literal:
		return float64(v), true
	}
	return 0, false
}

// exactBits holds any sum of doubles: their exponents span 2,098 bits, and the count 63.
const exactBits = 2200

// A floatCell adds or averages floats without rounding, so that taking a value back leaves
// no trace of it. Its state is its four counts, and the total in hexadecimal.
type floatCell struct {
	mean bool

	finite, nan, positive, negative int64     // The last two count infinities.
	total                           big.Float // of the finite ones
}

func (c *floatCell) take(v iceberg.Literal, lost bool) {
	switch f, _ := floatOf(v); {
	case math.IsNaN(f):
		c.nan += step(lost)
	case math.IsInf(f, 1):
		c.positive += step(lost)
	case math.IsInf(f, -1):
		c.negative += step(lost)
	default:
		c.finite += step(lost)
		c.add(big.NewFloat(f * float64(step(lost))))
	}
}

func (c *floatCell) add(x *big.Float) { c.total.SetPrec(exactBits).Add(&c.total, x) }

func (c *floatCell) resume(_ iceberg.Literal, state string) bool {
	var old floatCell
	var text string
	if _, err := fmt.Sscan(state, &old.finite, &old.nan, &old.positive, &old.negative, &text); err != nil {
		return false
	}
	total, _, err := big.ParseFloat(text, 0, exactBits, big.ToNearestEven)
	if err != nil || total.IsInf() || abs(total.MantExp(nil)) > exactBits {
		return false
	}
	c.finite += old.finite
	c.nan += old.nan
	c.positive += old.positive
	c.negative += old.negative
	c.add(total)
	return min(c.finite, c.nan, c.positive, c.negative) >= 0
}

func abs(n int) int { return max(n, -n) }

func (c *floatCell) hasValues() bool { return c.finite+c.nan+c.positive+c.negative > 0 }

func (c *floatCell) finish() (iceberg.Literal, string, error) {
	if c.total.Sign() == 0 {
		c.total.Abs(&c.total) // Its sign depends on the order of the rows.
	}
	state := fmt.Sprint(c.finite, c.nan, c.positive, c.negative, " ", c.total.Text('p', 0))
	switch {
	case !c.hasValues():
		return nil, state, nil
	case c.nan > 0 || c.positive > 0 && c.negative > 0:
		return iceberg.Float64Literal(math.NaN()), state, nil
	case c.positive+c.negative > 0:
		return iceberg.Float64Literal(math.Inf(int(c.positive - c.negative))), state, nil
	case c.mean:
		total, _ := c.total.Rat(nil)
		return nearestMean(total, c.finite), state, nil
	}
	total, _ := c.total.Float64()
	if math.IsInf(total, 0) {
		return nil, "", errors.New("the sum overflows a double")
	}
	return iceberg.Float64Literal(total), state, nil
}
