package derive_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/derive"
	"github.com/medallion/medallion/internal/testing/otherengine"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/medalliontest"
)

func lineOf(order int64, sku, region, category string) line {
	l := line{Order: order, SKU: sku, Qty: new(int64(1)), Category: category}
	if region != "" {
		l.Region = &region
	}
	return l
}

func TestANewOrderAndAChangeToItsCustomerMakeOneJoinedRow(t *testing.T) {
	s := newStore(t)
	s.runLines()
	put(s, s.orders, orderOf(7, 1, "pen"))
	put(s, s.customers, customer{ID: 1, Region: "s"})

	result := s.runLines()
	assert.Empty(t, result.Rebuilt)
	assert.EqualValues(t, 1, result.Keys)
	medalliontest.AssertTable(t, s.lines, lineOf(7, "pen", "south", "office"))
}

func TestALeftJoinKeepsItsRowWhileTheMatchIsGone(t *testing.T) {
	s := newStore(t)
	put(s, s.orders, orderOf(7, 1, "pen"))
	s.runLines()

	drop[customer](s, s.customers, 1)
	s.runLines()
	medalliontest.AssertTable(t, s.lines, lineOf(7, "pen", "", "office"))

	put(s, s.customers, customer{ID: 1, Region: "s"})
	s.runLines()
	medalliontest.AssertTable(t, s.lines, lineOf(7, "pen", "south", "office"))
}

func TestAnInnerJoinThroughAListGainsTheRowsOfALateMatch(t *testing.T) {
	s := newStore(t)
	put(s, s.orders, orderOf(7, 1, "jam"), orderOf(8, 1, "pen"))
	s.runLines()

	put(s, s.products, product{"jam", "food"})
	assert.EqualValues(t, 1, s.runLines().Keys)
	medalliontest.AssertTable(t, s.lines, lineOf(7, "jam", "north", "food"), lineOf(8, "pen", "north", "office"))
}

func TestAListIsKnownAsOneWhateverItsName(t *testing.T) {
	type mix struct {
		ID    int64    `arrow:"id"`
		Parts []string `arrow:"element"`
	}
	type inputs struct {
		Mixes   []mix
		Regions []region
	}
	ctx, l := medalliontest.Context(t), medalliontest.Lake(t)
	mixes := medalliontest.Table(t, l, "a.mixes", onRead, mix{1, []string{"n"}})
	regions := medalliontest.Table[region](t, l, "a.regions", onRead)
	target := medalliontest.Table[resident](t, l, "a.target", onRead)
	table := ok(derive.New(derive.Config{
		Target: target,
		Key:    []string{"id"},
		Inputs: []derive.Input{
			{Table: mixes},
			{Table: regions, Join: "mixes", On: []string{"code"}, Equals: []string{"element"}},
		},
		Func: derive.Structs(func(_ context.Context, in inputs) (rows []resident, _ error) {
			for _, r := range in.Regions {
				rows = append(rows, resident{1, r.Name})
			}
			return rows, nil
		}),
	}))
	ok(table.Run(ctx))
	ok(lake.AppendStructs(ctx, regions, []region{{"n", "north"}}))
	ok(table.Run(ctx))
	medalliontest.AssertTable(t, target, resident{1, "north"})
}

func TestStructsKeepTheNanosecondsThatTheTargetHolds(t *testing.T) {
	type reading struct {
		At      time.Time
		Earlier []time.Time
		Until   time.Time
	}
	schema := arrow.NewSchema([]arrow.Field{
		{Name: "At", Type: arrow.FixedWidthTypes.Timestamp_ns},
		{Name: "Earlier", Type: arrow.ListOf(arrow.FixedWidthTypes.Timestamp_ns)},
		{Name: "Until", Type: arrow.FixedWidthTypes.Timestamp_us},
	}, nil)
	ctx, l := medalliontest.Context(t), medalliontest.Lake(t)
	readings := ok(l.EnsureTable(ctx, "a.readings", schema, lake.TableConfig{FormatVersion: 3}))
	target := ok(l.EnsureTable(ctx, "a.target", schema, lake.TableConfig{FormatVersion: 3}))
	rows := medalliontest.BatchFromJSON(t, schema, `[{"At": "1970-01-01T00:00:00.000001005Z",
		"Earlier": ["1970-01-01T00:00:00.000000007Z"], "Until": "9999-01-01T00:00:00Z"}]`)
	ok(readings.Append(ctx, medalliontest.Reader(t, rows)))
	ok(ok(derive.New(derive.Config{
		Target: target,
		Key:    []string{"At"},
		Inputs: []derive.Input{{Table: readings}},
		Func: derive.Structs(func(_ context.Context, in struct{ Readings []reading }) ([]reading, error) {
			return in.Readings, nil
		}),
	})).Run(ctx))
	far := time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC)
	want := reading{time.Unix(0, 1005).UTC(), []time.Time{time.Unix(0, 7).UTC()}, far}
	assert.Equal(t, []reading{want}, medalliontest.Rows[reading](t, target))
}

func TestAnOrderThatShrinksLosesItsLines(t *testing.T) {
	s := newStore(t)
	put(s, s.orders, orderOf(7, 1, "pen", "ink", "pen"))
	assert.EqualValues(t, 3, s.runLines().Inserted)

	put(s, s.orders, orderOf(7, 1, "pen"))
	result := s.runLines()
	assert.Equal(t, derive.Result{Keys: 1, Read: result.Read, Deleted: 2, Unchanged: 1}, result)
	medalliontest.AssertTable(t, s.lines, lineOf(7, "pen", "north", "office"))

	put(s, s.orders, orderOf(7, 1))
	s.runLines()
	medalliontest.AssertTable[line](t, s.lines)
}

func TestAMoveReadsAndWritesOnlyWhatThatCustomerOrdered(t *testing.T) {
	s := newStore(t)
	orders := []order{orderOf(0, 2, "pen", "tea")}
	for id := range int64(3000) {
		orders = append(orders, orderOf(id+1, 1, "pen", "tea"))
	}
	put(s, s.orders, orders...)
	s.runLines()

	put(s, s.customers, customer{ID: 2, Region: "n"})
	result := s.runLines()
	assert.Equal(t, derive.Result{Keys: 1, Read: result.Read, Inserted: 2, Deleted: 2}, result)
	assert.Less(t, result.Read, int64(10))

	put(s, s.regions, region{"s", "empty now"})
	assert.Zero(t, s.runLines().Keys)
}

func TestAChangeStopsWhereItStopsMattering(t *testing.T) {
	s := newStore(t)
	put(s, s.orders, orderOf(7, 1, "pen"), orderOf(8, 1, "tea"))
	s.runAll()
	totals, leaders := s.snapshots(s.totals), s.snapshots(s.leaders)

	put(s, s.customers, customer{ID: 1, Region: "n", Note: new("a column that nothing reads")})
	assert.Equal(t, make([]derive.Result, 3), s.runAll())

	put(s, s.regions, region{"x", "north"})
	put(s, s.customers, customer{ID: 1, Region: "x"})
	results := s.runAll()
	assert.Equal(t, derive.Result{Keys: 2, Read: results[0].Read, Unchanged: 2}, results[0])
	assert.Equal(t, totals, s.snapshots(s.totals))
	assert.Equal(t, leaders, s.snapshots(s.leaders))
}

func TestATableThatReadsAnInputAndItsDerivativeCatchesUp(t *testing.T) {
	type tally struct {
		Order  int64 `arrow:"order"`
		Listed int   `arrow:"listed"`
		Known  int   `arrow:"known"`
	}
	type inputs struct {
		Orders []order
		Lines  []line
	}
	s := newStore(t)
	target := medalliontest.Table[tally](t, medalliontest.Lake(t), "store.tallies", onRead)
	tallies := ok(derive.New(derive.Config{
		Target: target,
		Key:    []string{"order"},
		Inputs: []derive.Input{{Table: s.orders, On: []string{"id"}}, {Table: s.lines}},
		Func: derive.Structs(func(_ context.Context, in inputs) (rows []tally, _ error) {
			known := map[int64]int{}
			for _, l := range in.Lines {
				known[l.Order]++
			}
			for _, o := range in.Orders {
				rows = append(rows, tally{o.ID, len(o.Items), known[o.ID]})
			}
			return rows, nil
		}),
	}))
	put(s, s.orders, orderOf(7, 1, "pen"))
	s.runLines()
	put(s, s.orders, orderOf(7, 1, "pen", "ink"))
	s.run(tallies)
	medalliontest.AssertTable(t, target, tally{7, 2, 1})
	require.NoError(t, tallies.Verify(s.ctx))

	s.runLines()
	assert.Empty(t, s.run(tallies).Rebuilt)
	medalliontest.AssertTable(t, target, tally{7, 2, 2})
}

func TestACopyOfATableIsAnInputOfItsOwnDespiteItsUUID(t *testing.T) {
	ctx, l := medalliontest.Context(t), medalliontest.Lake(t)
	live := medalliontest.Table(t, l, "a.live", onRead, resident{1, "s"})
	backup := medalliontest.Table(t, l, "a.backup", onRead, resident{1, "n"})
	id := otherengine.Metadata(t, live)["table-uuid"]
	otherengine.Edit(t, backup, func(metadata otherengine.Object) { metadata["table-uuid"] = id })
	target := medalliontest.Table[resident](t, l, "a.both", onRead)
	ok(ok(derive.New(derive.Config{
		Target: target,
		Key:    []string{"id"},
		Inputs: []derive.Input{{Table: live}, {Table: backup}},
		Func: derive.Structs(func(_ context.Context, in struct{ Live, Backup []resident }) ([]resident, error) {
			return append(in.Live, in.Backup...), nil
		}),
	})).Run(ctx))
	medalliontest.AssertTable(t, target, resident{1, "n"}, resident{1, "s"})
}

func TestAChangeToAWholeInputRebuilds(t *testing.T) {
	s := newStore(t)
	cfg := s.linesConfig()
	cfg.Inputs[3] = derive.Input{Table: s.products, Name: "catalog", Whole: true}
	lines := ok(derive.New(cfg))
	s.run(lines)
	put(s, s.orders, orderOf(7, 1, "pen"), orderOf(8, 1, "tea"))
	assert.Empty(t, s.run(lines).Rebuilt)

	put(s, s.products, product{"tea", "drink"})
	result := s.run(lines)
	assert.Contains(t, result.Rebuilt, `input "catalog" has changed`)
	assert.EqualValues(t, 1, result.Inserted)
	medalliontest.AssertTable(t, s.lines, lineOf(7, "pen", "north", "office"), lineOf(8, "tea", "north", "drink"))
}

func TestAFunctionOnBatchesGetsTheColumnsThatItNamesAndThoseOfItsLinks(t *testing.T) {
	s := newStore(t)
	put(s, s.orders, orderOf(7, 1, "pen"))
	cfg := s.linesConfig()
	cfg.Inputs[1].Columns = []string{"region"}
	cfg.Func = derive.Batches(func(ctx context.Context, in map[string]arrow.RecordBatch) (arrow.RecordBatch, error) {
		assert.EqualValues(t, 3, in["orders"].NumCols())
		assert.EqualValues(t, 2, in["customers"].NumCols())
		medalliontest.AssertRows(t, ok(medallion.ToStructs[product](in["catalog"])), product{"pen", "office"})
		return medallion.FromStructs(ctx, []line{lineOf(7, "a", "b", "c")})
	})
	assert.EqualValues(t, 1, s.run(ok(derive.New(cfg))).Inserted)
}

func TestAFunctionThatFailsLeavesTheTableAsItWas(t *testing.T) {
	errBroken := errors.New("broken")
	giving := func(rows ...line) derive.Func {
		return derive.Structs(func(context.Context, lineInputs) ([]line, error) { return rows, nil })
	}
	for message, fn := range map[string]derive.Func{
		`a row has the key {"order":9}`: giving(lineOf(7, "pen", "", ""), lineOf(9, "pen", "", "")),
		"broken": derive.Structs(
			func(context.Context, lineInputs) ([]line, error) { return nil, errBroken }),
		`column "code" is not in the table`: derive.Structs(
			func(context.Context, lineInputs) ([]region, error) { return nil, nil }),
		"nil batch": derive.Batches(
			func(context.Context, map[string]arrow.RecordBatch) (arrow.RecordBatch, error) { return nil, nil }),
	} {
		s := newStore(t)
		put(s, s.orders, orderOf(7, 1, "pen"))
		cfg := s.linesConfig()
		cfg.Func = fn
		_, err := ok(derive.New(cfg)).Run(s.ctx)
		require.ErrorContains(t, err, `derive: table "store.lines": `)
		require.ErrorContains(t, err, message)
		assert.Empty(t, s.snapshots(s.lines))
	}
}

func TestAFunctionThatPanicsLeaksNothing(t *testing.T) {
	s := newStore(t)
	put(s, s.orders, orderOf(7, 1, "pen"))
	s.runLines()
	cfg := s.linesConfig()
	cfg.Func = derive.Structs(func(context.Context, lineInputs) ([]line, error) { panic("oops") })
	lines := ok(derive.New(cfg))
	for range 2 {
		assert.PanicsWithValue(t, "oops", func() { _, _ = lines.Rebuild(s.ctx) })
	}
}

func TestADeclarationThatCannotWorkIsRefusedByName(t *testing.T) {
	s := newStore(t)
	for message, spoil := range map[string]func(*derive.Config){
		"Target is required":          func(c *derive.Config) { c.Target = nil },
		"Key is required":             func(c *derive.Config) { c.Key = nil },
		"Func is required":            func(c *derive.Config) { c.Func = derive.Func{} },
		"one that holds the key":      func(c *derive.Config) { c.Inputs = c.Inputs[1:] },
		"Table is required":           func(c *derive.Config) { c.Inputs[2].Table = nil },
		"no earlier input":            func(c *derive.Config) { c.Inputs[1].Join = "regions" },
		"give one a Name":             func(c *derive.Config) { c.Inputs[2].Name = "orders" },
		`"catalog", which Inputs lac`: func(c *derive.Config) { c.Inputs = c.Inputs[:3] },
		"On has 2 columns":            func(c *derive.Config) { c.Inputs[1].On = []string{"id", "note"} },
		"On must name those":          func(c *derive.Config) { c.Inputs[0].On = nil },
		`"day" is not in Target`:      func(c *derive.Config) { c.Key = []string{"day"} },
		`name" is not in "orders"`:    func(c *derive.Config) { c.Inputs[3].Equals = []string{"items.name"} },
		"so it cannot equal":          func(c *derive.Config) { c.Inputs[3].Equals = []string{"items.qty"} },
		"is no plain column":          func(c *derive.Config) { c.Inputs[0].On = []string{"items.qty"} },
		"is the target itself":        func(c *derive.Config) { c.Inputs = append(c.Inputs, derive.Input{Table: s.lines}) },
		"must take a struct": func(c *derive.Config) {
			c.Func = derive.Structs(func(context.Context, []order) ([]line, error) { return nil, nil })
		},
	} {
		cfg := s.linesConfig()
		spoil(&cfg)
		table, err := derive.New(cfg)
		if err == nil {
			_, err = table.Run(s.ctx)
		}
		assert.ErrorContains(t, err, message)
	}
	assert.Empty(t, ok(lake.ReadStructs[line](s.ctx, s.lines, lake.Query{})))
}
