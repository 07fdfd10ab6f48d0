package scan_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/structs"
	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/filter"
	"github.com/medallion/medallion/internal/table/keyindex"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/table/store"
	"github.com/medallion/medallion/internal/testing/proptest"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/merge"
)

type part struct {
	SKU  string
	Note *string
	Size *struct{ Width, Height int32 }
}

type sale struct {
	Seq      int64
	Order    string
	Line     int32
	Customer *int64
	Parts    []part
}

func sales(n int) []sale {
	r := rand.New(rand.NewPCG(1, 2))
	rows := make([]sale, n)
	for i := range rows {
		rows[i] = sale{Seq: int64(i), Order: orderID(i / 3), Line: int32(i % 3)}
		if customer := r.Int64N(int64(n / 4)); customer > 0 {
			rows[i].Customer = &customer
		}
		for range r.IntN(3) {
			p := part{SKU: fmt.Sprint(r.IntN(9))}
			note := orderID(r.Int())
			if r.IntN(4) > 0 {
				p.Note, p.Size = &note, &struct{ Width, Height int32 }{r.Int32N(5), r.Int32N(5)}
			}
			rows[i].Parts = append(rows[i].Parts, p)
		}
	}
	return rows
}

// A meter counts the bytes that are read of data files.
type meter struct {
	iceio.LocalFS
	bytes atomic.Int64
}

type meteredFile struct {
	iceio.File
	bytes *atomic.Int64
}

func (m *meter) Open(name string) (iceio.File, error) {
	f, err := m.LocalFS.Open(name)
	if err != nil || !strings.HasSuffix(name, ".parquet") {
		return f, err
	}
	return meteredFile{f, &m.bytes}, nil
}

func (m *meter) ReadFile(name string) ([]byte, error) {
	contents, err := m.LocalFS.ReadFile(name)
	if strings.HasSuffix(name, ".parquet") {
		m.bytes.Add(int64(len(contents)))
	}
	return contents, err
}

func (f meteredFile) ReadAt(p []byte, offset int64) (int, error) {
	f.bytes.Add(int64(len(p)))
	return f.File.ReadAt(p, offset)
}

type shop struct {
	ctx   context.Context
	table *lake.Table
	meter meter
}

// newShop merges rows by order and line, into groups and pages of so many.
func newShop(t *testing.T, rows []sale, groupRows, pageRows, formatVersion int) *shop {
	t.Helper()
	cfg := lake.TableConfig{FormatVersion: formatVersion, Properties: map[string]string{
		table.ParquetRowGroupLimitKey: fmt.Sprint(groupRows),
		table.ParquetPageRowLimitKey:  fmt.Sprint(pageRows),
		keyindex.MinRowsProperty:      "20",
	}}
	s := &shop{ctx: medalliontest.Context(t), table: medalliontest.Table[sale](t, medalliontest.Lake(t), "a.b", cfg)}
	s.merge(t, merge.CopyOnWrite, rows)
	return s
}

func (s *shop) merge(t *testing.T, mode merge.Mode, rows []sale) {
	t.Helper()
	cfg := merge.Config{Key: []string{"Line", "Order"}, Version: []string{"Seq"}, Mode: mode}
	_, err := merge.Structs(s.ctx, s.table, rows, cfg)
	require.NoError(t, err)
}

// view returns a fresh view, and sets the meter to 0.
func (s *shop) view(t require.TestingT) *scan.View {
	view, err := (*commit.Table)(s.table).Load(s.ctx)
	require.NoError(t, err)
	s.meter.bytes.Store(0)
	return scan.Current(view.Meta, store.New(&s.meter))
}

func (s *shop) indexing(t require.TestingT) *scan.View {
	view := s.view(t)
	view.LeaveIndexes()
	return view
}

func (s *shop) plan(t require.TestingT, view *scan.View, where lake.Filter) ([]*scan.File, *filter.Bound) {
	bound, err := filter.Expr(where).Bind(view.Schema)
	require.NoError(t, err)
	files, err := view.Plan(s.ctx, bound)
	require.NoError(t, err)
	return files, bound
}

func (s *shop) read(t require.TestingT, view *scan.View, where lake.Filter) []sale {
	files, bound := s.plan(t, view, where)
	return decode[sale](t, view.Read(s.ctx, files, view.Schema, bound))
}

func (s *shop) indexes(t *testing.T) []string {
	t.Helper()
	dir, _ := store.LocalPath(store.SideLocation(s.view(t).Meta, keyindex.Kind, "*"))
	paths, err := filepath.Glob(dir)
	require.NoError(t, err)
	return paths
}

func decode[T any](t require.TestingT, rows batch.Seq) (all []T) {
	for rec, err := range rows {
		require.NoError(t, err)
		all, err = structs.Decode(all, rec)
		require.NoError(t, err)
	}
	return all
}

func only(rows []sale, keep func(sale) bool) (kept []sale) {
	for _, r := range rows {
		if keep(r) {
			kept = append(kept, r)
		}
	}
	return kept
}

func sameCustomer(a, b sale) bool {
	return a.Customer == b.Customer || a.Customer != nil && b.Customer != nil && *a.Customer == *b.Customer
}

func TestLookupReadsOnlyThePagesOfItsRows(t *testing.T) {
	rows := sales(66_000)
	s := newShop(t, rows, 1<<20, 512, 2)
	all := s.read(t, s.view(t), lake.Filter{})
	whole, one := s.meter.bytes.Load(), all[40_000]
	ofCustomer := only(all, func(r sale) bool { return sameCustomer(r, one) })
	byKey := lake.And(lake.Equal("Order", one.Order), lake.Equal("Line", one.Line))
	byCustomer := lake.Equal("Customer", one.Customer)

	assert.Equal(t, []sale{one}, s.read(t, s.view(t), byKey))
	assert.Less(t, s.meter.bytes.Load(), whole*3/4, "the notes have a large dictionary")
	assert.Empty(t, s.read(t, s.view(t), lake.And(lake.Equal("Order", one.Order+"?"), lake.Equal("Line", 0))))
	assert.Zero(t, s.meter.bytes.Load(), "the index knows that a key is absent")

	assert.Equal(t, ofCustomer, s.read(t, s.view(t), byCustomer))
	assert.Len(t, s.indexes(t), 1, "a plain read writes nothing")
	s.read(t, s.indexing(t), lake.Equal("Line", 1))
	assert.Len(t, s.indexes(t), 1, "a third of the rows is no case for an index")
	assert.Equal(t, ofCustomer, s.read(t, s.indexing(t), byCustomer))
	assert.Len(t, s.indexes(t), 2)

	view := s.view(t)
	files, bound := s.plan(t, view, byCustomer)
	matching, _, err := view.Count(s.ctx, files[0], bound)
	require.NoError(t, err)
	assert.EqualValues(t, len(ofCustomer), matching)
	assert.Zero(t, s.meter.bytes.Load(), "a plain read uses the index that was left")

	narrower := lake.And(byCustomer, lake.Equal("Order", one.Order))
	assert.Contains(t, s.read(t, s.indexing(t), narrower), one)
	assert.Len(t, s.indexes(t), 2, "an index on fewer columns serves")
}

func TestRewriteKeepsThePagesOfCopiedColumnsIndexed(t *testing.T) {
	rows := sales(30_000)
	s := newShop(t, rows, 20_000, 256, 2)
	rows[5].Seq += 100_000
	s.merge(t, merge.CopyOnWrite, rows[5:6])
	view := s.view(t)
	files, _ := s.plan(t, view, lake.Filter{})
	p, err := view.Open(files[0])
	require.NoError(t, err)
	defer p.Close()
	index, err := p.PageIndex()
	require.NoError(t, err)
	for leaf := range p.Meta.Schema.NumColumns() {
		assert.GreaterOrEqual(t, len(index.Pages(nil, 1, leaf)), 10_000/256, p.Meta.Schema.Column(leaf).Path())
	}
	assert.NotContains(t, p.Meta.GetCreatedBy(), "medallion", "release 1 would copy chunks, and misplace their indexes")
}

func TestPagesKeepToTheSizeThatTheTableSets(t *testing.T) {
	type text struct{ Text string }
	rows := make([]text, 2000)
	for i := range rows {
		rows[i].Text = fmt.Sprintf("%096d", i)
	}
	cfg := lake.TableConfig{Properties: map[string]string{table.ParquetPageSizeBytesKey: "10000"}}
	s := &shop{ctx: medalliontest.Context(t), table: medalliontest.Table(t, medalliontest.Lake(t), "a.b", cfg, rows...)}
	view := s.view(t)
	files, _ := s.plan(t, view, lake.Filter{})
	p, err := view.Open(files[0])
	require.NoError(t, err)
	defer p.Close()
	index, err := p.PageIndex()
	require.NoError(t, err)
	assert.InDelta(t, 30, len(index.Pages(nil, 0, 0)), 10, "each holds 50 to 100 values")
}

func TestOnlyTheWantedLeavesOfAListAreRead(t *testing.T) {
	type slim struct {
		Parts []struct{ Size *struct{ Height int32 } }
	}
	s := newShop(t, sales(30_000), 1<<20, 512, 2)
	view := s.view(t)
	files, _ := s.plan(t, view, lake.Filter{})
	parts, err := scan.Select(view.Schema, "Parts")
	require.NoError(t, err)
	want := decode[slim](t, view.Raw(s.ctx, files[0], parts))
	whole := s.meter.bytes.Swap(0)

	height, _ := view.Schema.FindFieldByName("Parts.element.Size.Height")
	pruned, err := iceberg.PruneColumns(view.Schema, map[int]iceberg.Void{height.ID: {}}, false)
	require.NoError(t, err)
	assert.Equal(t, want, decode[slim](t, view.Raw(s.ctx, files[0], pruned)))
	assert.Less(t, s.meter.bytes.Load(), whole/4)

	at := scan.NewPositions(files[0].Count())
	at.Add(7)
	at.Add(29_999)
	assert.Equal(t, []slim{want[7], want[29_999]}, decode[slim](t, view.Fetch(s.ctx, files[0], at, pruned)))
}

func TestRowGroupsAreSkippedByTheirStatistics(t *testing.T) {
	rows := sales(30_000)
	s := newShop(t, rows, 3000, 3000, 2)
	s.read(t, s.view(t), lake.Filter{})
	whole := s.meter.bytes.Load()
	assert.Len(t, s.read(t, s.view(t), lake.Range("Seq", 2990, 3010)), 20)
	assert.Less(t, s.meter.bytes.Load(), whole/3)
}

func TestDamagedOrContestedIndexesOnlyCostTime(t *testing.T) {
	rows := sales(3000)
	s := newShop(t, rows, 1000, 100, 2)
	where := lake.Equal("Order", rows[1000].Order)
	want := s.read(t, s.view(t), where)
	require.Len(t, want, 3)
	var builders errgroup.Group
	for range 4 {
		view := s.indexing(t)
		builders.Go(func() error {
			assert.Equal(t, want, s.read(t, view, where))
			return nil
		})
	}
	require.NoError(t, builders.Wait())

	require.Len(t, s.indexes(t), 2)
	further := s.indexes(t)[1]
	good, err := os.ReadFile(further)
	require.NoError(t, err)
	for _, bad := range [][]byte{nil, good[:len(good)/2], make([]byte, len(good))} {
		require.NoError(t, os.WriteFile(further, bad, 0o600))
		assert.Equal(t, want, s.read(t, s.indexing(t), where))
		mended, err := os.ReadFile(further)
		require.NoError(t, err)
		assert.Equal(t, good, mended)
	}
}

func drawFilter(t *rapid.T, all []sale) (lake.Filter, func(sale) bool) {
	keys := rapid.SliceOfN(rapid.SampledFrom(all), 1, 40).Draw(t, "keys")
	anyKey := func(same func(a, b sale) bool) func(sale) bool {
		return func(r sale) bool { return slices.ContainsFunc(keys, func(k sale) bool { return same(k, r) }) }
	}
	type pair struct {
		Customer *int64
		Order    string
	}
	type key struct {
		Order string
		Line  int64
	}
	var (
		pairs  []pair
		own    []key
		orders []any
	)
	for _, k := range keys {
		pairs = append(pairs, pair{k.Customer, k.Order})
		own = append(own, key{k.Order, int64(k.Line)}, key{k.Order, 1 << 32})
		orders = append(orders, k.Order)
	}
	switch rapid.IntRange(0, 5).Draw(t, "kind") {
	case 0:
		return lake.KeysOf(pairs), anyKey(func(a, b sale) bool { return a.Order == b.Order && sameCustomer(a, b) })
	case 1:
		return lake.KeysOf(own), anyKey(func(a, b sale) bool { return a.Order == b.Order && a.Line == b.Line })
	case 2:
		return lake.Equal("Order", orders...), anyKey(func(a, b sale) bool { return a.Order == b.Order })
	case 3:
		return lake.Equal("Customer", keys[0].Customer, nil),
			func(r sale) bool { return r.Customer == nil || sameCustomer(r, keys[0]) }
	case 4:
		return lake.Equal("Line", 0, 2), func(r sale) bool { return r.Line != 1 }
	default:
		return lake.Range("Seq", keys[0].Seq, nil), func(r sale) bool { return r.Seq >= keys[0].Seq }
	}
}

func TestLookupSelectsWhatAScanWould(t *testing.T) {
	rows := sales(900)
	s := newShop(t, rows, 400, 16, 3)
	changed := only(rows, func(r sale) bool { return r.Seq%7 == 0 })
	for i := range changed {
		changed[i].Seq += 1000
		changed[i].Customer = nil
	}
	s.merge(t, merge.MergeOnRead, changed)
	all := s.read(t, s.view(t), lake.Filter{})
	proptest.Check(t, 200, func(t *rapid.T) {
		where, selects := drawFilter(t, all)
		if rapid.Bool().Draw(t, "and") {
			first := selects
			other, second := drawFilter(t, all)
			where, selects = lake.And(where, other), func(r sale) bool { return first(r) && second(r) }
		}
		view := s.view(t)
		if rapid.Bool().Draw(t, "leave indexes") {
			view.LeaveIndexes()
		}
		want := only(all, selects)
		require.Equal(t, want, s.read(t, view, where))

		files, bound := s.plan(t, view, where)
		var matched []sale
		for _, f := range files {
			at, err := view.Matches(s.ctx, f, bound)
			require.NoError(t, err)
			matched = append(matched, decode[sale](t, view.Fetch(s.ctx, f, at, view.Schema))...)
		}
		require.Equal(t, want, matched)
		requireResumable(s.ctx, t, view, scan.Leg{Pieces: scan.Whole(files), Where: bound}, want)
	})
}

// requireResumable checks that a leg can be taken up again after any of its batches.
func requireResumable(ctx context.Context, t *rapid.T, view *scan.View, leg scan.Leg, want []sale) {
	var got []sale
	for leg.Len() > 0 {
		for b, err := range view.ReadLeg(ctx, leg, view.Schema) {
			require.NoError(t, err)
			got, err = structs.Decode(got, b.RecordBatch)
			require.NoError(t, err)
			leg = leg.After(b.End)
			break
		}
	}
	require.Equal(t, want, got)
}

func TestFetchedRowsKeepTheirLineage(t *testing.T) {
	type lineage struct {
		ID *int64 `arrow:"_row_id"`
	}
	s := newShop(t, sales(300), 100, 16, 3)
	view := s.view(t)
	files, _ := s.plan(t, view, lake.Filter{})
	at := scan.NewPositions(300)
	at.Add(3)
	at.Add(250)
	rowID := iceberg.NewSchema(0, iceberg.RowID())
	all := decode[lineage](t, view.Raw(s.ctx, files[0], rowID))
	require.NotNil(t, all[250].ID)
	assert.Equal(t, []lineage{all[3], all[250]}, decode[lineage](t, view.Fetch(s.ctx, files[0], at, rowID)))
}
