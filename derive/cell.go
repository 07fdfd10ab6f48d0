package derive

import (
	"cmp"
	"math"

	"github.com/apache/iceberg-go"

	"github.com/medallion/medallion/internal/table/literal"
)

// A cell is one aggregate of one group. It takes the group's changed values, and then
// what the target held before, if anything.
type cell interface {
	// take borrows a value that the group has gained or lost. It is not NULL.
	take(v iceberg.Literal, lost bool)

	// resume borrows the old result and state, and reports whether the new result is exact.
	resume(result iceberg.Literal, state string) bool

	// hasValues reports whether the cell proves that the group has a row.
	hasValues() bool

	// finish returns the result, and the state if the aggregate has one.
	finish() (result iceberg.Literal, state string, err error)
}

func step(lost bool) int64 {
	if lost {
		return -1
	}
	return 1
}

type countCell struct{ n int64 }

func (c *countCell) take(_ iceberg.Literal, lost bool) { c.n += step(lost) }
func (c *countCell) hasValues() bool                   { return c.n > 0 }

func (c *countCell) resume(result iceberg.Literal, _ string) bool {
	old, ok := result.(iceberg.Int64Literal)
	c.n += int64(old)
	return ok && c.n >= 0
}

func (c *countCell) finish() (iceberg.Literal, string, error) {
	return iceberg.Int64Literal(c.n), "", nil
}

// An extremeCell is a minimum or a maximum.
type extremeCell struct {
	highest    bool
	best, lost iceberg.Literal // the most extreme that it has, and that it has lost
}

// beats reports whether a is more extreme than b. Any value beats none.
func (c *extremeCell) beats(a, b iceberg.Literal) bool {
	if a == nil || b == nil {
		return a != nil
	}
	order := compare(a, b)
	return order != 0 && order > 0 == c.highest
}

// compare puts NaN last, as SQL does. It puts -0 before 0, or else the order of the rows
// would decide between them.
func compare(a, b iceberg.Literal) int {
	x, isFloat := floatOf(a)
	y, _ := floatOf(b)
	switch {
	case !isFloat:
		return literal.Compare(a, b)
	case math.IsNaN(x) || math.IsNaN(y):
		return cmp.Compare(y, x)
	}
	return cmp.Or(cmp.Compare(x, y), cmp.Compare(math.Copysign(1, x), math.Copysign(1, y)))
}

func (c *extremeCell) take(v iceberg.Literal, lost bool) {
	to := &c.best
	if lost {
		to = &c.lost
	}
	if c.beats(v, *to) {
		*to = literal.Clone(v)
	}
}

func (c *extremeCell) resume(old iceberg.Literal, _ string) bool {
	if !c.beats(old, c.best) { // What came is as good, whether or not the old one has gone.
		return true
	}
	c.best = literal.Clone(old)
	return c.beats(old, c.lost)
}

func (c *extremeCell) hasValues() bool                          { return c.best != nil }
func (c *extremeCell) finish() (iceberg.Literal, string, error) { return c.best, "", nil }
