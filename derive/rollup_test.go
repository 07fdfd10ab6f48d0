package derive_test

import (
	"context"
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/shopspring/decimal"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/dedup"
	"github.com/medallion/medallion/derive"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/merge"
)

type aggregates = map[string]derive.Aggregate

// A sample is a row of the group G.
type sample[T any] struct {
	G *string
	V *T
}

func samples[T any](values ...T) (rows []sample[T]) {
	for _, v := range values {
		rows = append(rows, sample[T]{V: &v})
	}
	return rows
}

// A lab is a rollup by G of rows In, to rows Out.
type lab[In, Out any] struct {
	t   *testing.T
	ctx context.Context
	derive.RollupConfig
}

func newLab[In, Out any](t *testing.T, columns aggregates) *lab[In, Out] {
	l := medalliontest.Lake(t)
	return &lab[In, Out]{t, medalliontest.Context(t), derive.RollupConfig{
		Source:     medalliontest.Table[In](t, l, "a.samples", onRead),
		Target:     medalliontest.Table[Out](t, l, "a.groups", onRead),
		By:         []string{"G"},
		Aggregates: columns,
	}}
}

func (l *lab[In, Out]) try(rows []In) (derive.Result, error) {
	ok(merge.ReplaceStructs(l.ctx, l.Source, lake.Filter{}, rows, merge.ReplaceConfig{}))
	table, err := derive.NewRollup(l.RollupConfig)
	if err != nil {
		return derive.Result{}, err
	}
	return table.Run(l.ctx)
}

// holds makes rows the source's, and checks the rollup that follows, and its rebuild.
func (l *lab[In, Out]) holds(rows []In, want ...Out) derive.Result {
	l.t.Helper()
	first := len(ok(l.Target.Snapshots(l.ctx))) == 0
	result, err := l.try(rows)
	require.NoError(l.t, err)
	assert.Equal(l.t, first, result.Rebuilt != "", result.Rebuilt)
	medalliontest.AssertTable(l.t, l.Target, want...)
	require.NoError(l.t, ok(derive.NewRollup(l.RollupConfig)).Verify(l.ctx))
	return result
}

func TestAMaximumAndADistinctCountOutliveOneOfTwoEqualValues(t *testing.T) {
	type group struct {
		G             *string
		Max, Distinct int
	}
	l := newLab[sample[int], group](t, aggregates{"Max": derive.Max("V"), "Distinct": derive.CountDistinct("V")})
	l.holds(samples(4, 9, 9), group{nil, 9, 2})
	assert.Zero(t, l.holds(samples(4, 9), group{nil, 9, 2}).Inserted)
	l.holds(samples(4), group{nil, 4, 1})
}

func TestAFloatSumKeepsNoTraceOfAValueThatHasGone(t *testing.T) {
	type group struct {
		G                  *string
		Sum, Avg, Min, Max float64
	}
	l := newLab[sample[float64], group](t,
		aggregates{"Sum": derive.Sum("V"), "Avg": derive.Avg("V"), "Min": derive.Min("V"), "Max": derive.Max("V")})
	nan, inf := math.NaN(), math.Inf(1)
	one := group{nil, 1, 1, 1, 1}
	l.holds(samples(1e17, 1), group{nil, 1e17, 5e16, 1, 1e17})
	l.holds(samples(1.0), one)
	l.holds(samples(nan, 1), group{nil, nan, nan, 1, nan})
	l.holds(samples(1.0), one)
	l.holds(samples(inf, -inf, 1), group{nil, nan, nan, -inf, inf})
	l.holds(samples(-inf, 1), group{nil, -inf, -inf, -inf, 1})
	l.holds(samples(1e308, 1e308, -1e308, 5e-324), group{nil, 1e308, 2.5e307, -1e308, 1e308})
	l.holds(samples(5e-324), group{nil, 5e-324, 5e-324, 5e-324, 5e-324})
	_, err := l.try(samples(1e308, 1e308))
	assert.ErrorContains(t, err, "overflows a double")
}

func TestTheOrderOfRowsDoesNotChooseBetweenTheTwoZeros(t *testing.T) {
	type group struct {
		G        *string
		Min, Max float64
	}
	l := newLab[sample[float64], group](t, aggregates{"Min": derive.Min("V"), "Max": derive.Max("V")})
	minus := math.Copysign(0, -1)
	for _, values := range [][]float64{{0, minus}, {0}, {0, minus}, {minus}, {minus, 0}} {
		ok(l.try(samples(values...)))
		got := medalliontest.Rows[group](t, l.Target)[0]
		assert.Equal(t, fmt.Sprint(slices.Min(values), slices.Max(values)), fmt.Sprint(got.Min, got.Max))
	}
}

func TestNullsAreNoValuesButMakeAGroup(t *testing.T) {
	type group struct {
		G           *string
		Sum         *int
		Rows, Count int
	}
	columns := aggregates{"Sum": derive.Sum("V"), "Rows": derive.CountRows(), "Count": derive.Count("V")}
	l := newLab[sample[int], group](t, columns)
	null := []sample[int]{{}}
	l.holds(append(samples(5), null...), group{nil, new(5), 2, 1})
	l.holds(null, group{nil, nil, 1, 0})
	l.holds(nil)
	l.holds(samples(2), group{nil, new(2), 1, 1})
	l.holds(samples(2, -2, 0), group{nil, new(0), 3, 3})
	l.holds(samples(0), group{nil, new(0), 1, 1})
}

func TestAGroupWithNoCountStillGoesWithItsLastRow(t *testing.T) {
	type group struct{ G *string }
	l := newLab[sample[int], group](t, nil)
	l.holds(samples(1, 2), group{})
	l.holds(samples(2), group{})
	l.holds(nil)
}

func TestARollupOfEverythingAlwaysHasOneRow(t *testing.T) {
	type all struct {
		Rows, Distinct int
		Min            *int
	}
	columns := aggregates{"Rows": derive.CountRows(), "Distinct": derive.CountDistinct("V"), "Min": derive.Min("V")}
	l := newLab[sample[int], all](t, columns)
	l.By, l.MemoryBudget = nil, 1
	l.holds(nil, all{})
	l.holds(samples(3, 3, 5), all{3, 2, new(3)})
	l.holds(samples(5), all{1, 1, new(5)})
	l.holds(nil, all{})

	type count struct{ Rows int }
	counter := newLab[sample[int], count](t, aggregates{"Rows": derive.CountRows()})
	counter.By = nil
	counter.holds(samples(1, 2), count{2})
	counter.holds(samples(1, 3, 4), count{3})
	counter.holds(nil, count{})
}

func TestDecimalsAreExactAndAnOverflowIsAnError(t *testing.T) {
	type price struct {
		G *string
		V decimal.Decimal `arrow:",decimal(38,2)"`
	}
	type group struct {
		G   *string
		Sum decimal.Decimal `arrow:",decimal(9,3)"`
		Avg decimal.Decimal `arrow:",decimal(38,2)"`
	}
	d := decimal.RequireFromString
	prices := func(texts ...string) (rows []price) {
		for _, text := range texts {
			rows = append(rows, price{V: d(text)})
		}
		return rows
	}
	l := newLab[price, group](t, aggregates{"Sum": derive.Sum("V"), "Avg": derive.Avg("V")})
	l.holds(prices("0.10", "0.20", "0.01"), group{nil, d("0.31"), d("0.10")})
	l.holds(prices("-0.01", "-0.02"), group{nil, d("-0.03"), d("-0.02")})
	l.holds(prices("9e35", "9e35", "-9e35", "-9e35", "1"), group{nil, d("1"), d("0.2")})
	_, err := l.try(prices("999999.99", "0.01"))
	require.ErrorContains(t, err, `column "Sum": 1000000.00 does not fit decimal(9, 3)`)
	_, err = l.try(prices("9e35", "9e35"))
	require.ErrorContains(t, err, `column "Sum" of the group {"G":null}: the sum`)
	l.holds(prices("2"), group{nil, d("2"), d("2")})
}

func TestAnIntegerSumThatOverflowsIsAnError(t *testing.T) {
	type group struct {
		G   *string
		Sum int64
	}
	l := newLab[sample[int64], group](t, aggregates{"Sum": derive.Sum("V")})
	l.holds(samples[int64](math.MaxInt64, 1, -1), group{nil, math.MaxInt64})
	_, err := l.try(samples[int64](math.MaxInt64, 1))
	assert.ErrorContains(t, err, "9223372036854775808 overflows a long")
}

func TestChangedRowsAloneAreReadWhereThatIsExact(t *testing.T) {
	type group struct {
		G             *string
		Sum, Min, Max int
		Avg           float64
	}
	l := newLab[sample[int], group](t,
		aggregates{"Sum": derive.Sum("V"), "Avg": derive.Avg("V"), "Min": derive.Min("V"), "Max": derive.Max("V")})
	l.holds(samples(1, 2, 3, 6), group{nil, 12, 1, 6, 3})
	assert.EqualValues(t, 2, l.holds(samples(1, 4, 3, 6), group{nil, 14, 1, 6, 3.5}).Read)
	assert.EqualValues(t, 2, l.holds(samples(1, 4, 3, 8), group{nil, 16, 1, 8, 4}).Read)
	assert.EqualValues(t, 1+3, l.holds(samples(4, 3, 8), group{nil, 15, 3, 8, 5}).Read)
}

func TestTheStoredTotalsOfAMeanKeepTheirForm(t *testing.T) {
	type values struct {
		G *string
		I int
		F float64
	}
	type group struct {
		G    *string
		I, F float64
	}
	type states struct {
		I string `arrow:"medallion_I"`
		F string `arrow:"medallion_F"`
	}
	l := newLab[values, group](t, aggregates{"I": derive.Avg("I"), "F": derive.Avg("F")})
	l.holds([]values{{nil, -5, 0.5}, {nil, 2, math.Inf(1)}}, group{nil, -1.5, math.Inf(1)})
	medalliontest.AssertTable(t, l.Target, states{"2 -3", "1 0 1 0 0x.8p+0"})
}

func TestWhereAndComputeShapeTheRowsThatCount(t *testing.T) {
	type sale struct {
		At    time.Time
		Price int
		Void  bool
	}
	type extra struct {
		Day   time.Time `arrow:",date32"`
		Cents int
	}
	type day struct {
		Day         time.Time `arrow:",date32"`
		Cents, Most int
	}
	at := func(hour int) time.Time { return time.Date(2026, 6, 3, hour, 0, 0, 0, time.UTC) }
	l := newLab[sale, day](t, aggregates{"Cents": derive.Sum("Cents"), "Most": derive.Max("Price")})
	l.By, l.Where = []string{"Day"}, lake.Equal("Void", false)
	l.Compute = medallion.Map(func(_ context.Context, s sale) (extra, error) { return extra{s.At, 100 * s.Price}, nil })
	l.holds([]sale{{at(1), 1, false}, {at(2), 2, false}, {at(30), 4, false}}, day{at(0), 300, 2}, day{at(24), 400, 4})
	l.holds([]sale{{at(1), 1, false}, {at(2), 2, true}, {at(30), 4, true}}, day{at(0), 100, 1})

	l.Where = lake.Equal("Void", true)
	assert.Contains(t, ok(l.try([]sale{{at(1), 1, false}, {at(2), 2, true}})).Rebuilt, "declaration")
	medalliontest.AssertTable(t, l.Target, day{at(0), 200, 2})
}

func TestARollupThatCannotWorkIsRefusedByName(t *testing.T) {
	type group struct {
		G    *string
		N    int
		Text *string
	}
	type config = derive.RollupConfig
	same := medallion.Map(func(_ context.Context, s sample[float64]) (sample[float64], error) { return s, nil })
	none := medallion.FlatMap(func(context.Context, sample[float64]) ([]struct{ X int }, error) { return nil, nil })
	for message, spoil := range map[string]func(*config){
		"Source is required":        func(c *config) { c.Source = nil },
		"both By and Aggregates":    func(c *config) { c.Aggregates["G"] = derive.CountRows() },
		`Target has no column "M"`:  func(c *config) { c.Aggregates["M"] = derive.CountRows() },
		`"W" is not in the table`:   func(c *config) { c.Aggregates["N"] = derive.Sum("W") },
		`cannot hold Sum("V")`:      func(c *config) { c.Aggregates["N"] = derive.Sum("V") },
		`cannot hold Max("V")`:      func(c *config) { c.Aggregates["Text"] = derive.Max("V") },
		"needs an integer column":   func(c *config) { c.Aggregates["Text"] = derive.CountRows() },
		`required column "N"`:       func(c *config) { c.Aggregates = nil },
		"which the table has":       func(c *config) { c.Compute = same },
		"to leave rows out":         func(c *config) { c.Compute = none },
		"it cannot take a row back": func(c *config) { c.Compute = new(dedup.Deduplicator) },
	} {
		l := newLab[sample[float64], group](t, aggregates{"N": derive.CountRows()})
		spoiled := l.RollupConfig
		spoil(&spoiled)
		ok(lake.AppendStructs(l.ctx, l.Source, samples(1.0)))
		table, err := derive.NewRollup(spoiled)
		if err == nil {
			_, err = table.Run(l.ctx)
		}
		assert.ErrorContains(t, err, message)
	}
}
