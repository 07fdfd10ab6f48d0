package scan_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/structs"
	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/filter"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/merge"
)

const (
	benchOrders    = 3_000_000
	benchCustomers = 600_000
)

type orderLine struct {
	OrderID    string
	Line       int32
	Day        time.Time `arrow:"Day,date32"`
	CustomerID int64
	SKU        string
	Amount     decimal128.Num `arrow:"Amount,decimal(18,2)"`
	Country    string
	Category   string
}

type orderItem struct {
	SKU      string
	Quantity int32
	Price    decimal128.Num `arrow:"Price,decimal(9,2)"`
}

type order struct {
	OrderID    string
	CustomerID int64
	At         time.Time
	Items      []orderItem
}

type customer struct {
	CustomerID int64
	Country    string
}

// orderID is in no order, so that statistics rule nothing out.
func orderID(n int) string { return fmt.Sprintf("o%012x", uint64(n)*0x9E3779B97F4A7C15>>16) }

func orderOf(r *rand.Rand, n int) order {
	o := order{OrderID: orderID(n), CustomerID: r.Int64N(benchCustomers), At: time.Unix(int64(n)*10, 0)}
	for range 1 + r.IntN(4) {
		sku := r.Int64N(5000)
		o.Items = append(o.Items, orderItem{fmt.Sprint("sku-", sku), 1 + r.Int32N(5), decimal128.FromI64(99 + sku*7)})
	}
	return o
}

func linesOf(r *rand.Rand, n int) (lines []orderLine) {
	o := orderOf(r, n)
	for i, item := range o.Items {
		lines = append(lines, orderLine{
			OrderID:    o.OrderID,
			Line:       int32(i),
			Day:        o.At,
			CustomerID: o.CustomerID,
			SKU:        item.SKU,
			Amount:     item.Price.Mul(decimal128.FromI64(int64(item.Quantity))),
			Country:    []string{"KR", "US", "JP", "DE", "BR"}[o.CustomerID%5],
			Category:   []string{"toys", "books", "garden", "food"}[r.IntN(4)],
		})
	}
	return lines
}

// benchTable has one large file with deletes, and then 30 small ones.
func benchTable[T any](b *testing.B, pageRows, n int, key []string, rowsOf func(*rand.Rand, int) []T) *lake.Table {
	b.Helper()
	ctx, r := context.Background(), rand.New(rand.NewPCG(1, 2))
	cfg := lake.TableConfig{Properties: map[string]string{table.ParquetPageRowLimitKey: fmt.Sprint(pageRows)}}
	t := medalliontest.Table[T](b, medalliontest.Lake(b), "a.b", cfg)
	rowsIn := func(from, to int) (rows []T) {
		for i := from; i < to; i++ {
			rows = append(rows, rowsOf(r, i)...)
		}
		return rows
	}
	upsert := func(rows []T) {
		_, err := merge.Structs(ctx, t, rows, merge.Config{Key: key, Mode: merge.MergeOnRead})
		require.NoError(b, err)
	}
	upsert(rowsIn(n, n+1))
	schema, err := structs.Schema[T]()
	require.NoError(b, err)
	large := batch.Reader(schema, func(yield func(arrow.RecordBatch, error) bool) {
		for from := 0; from < n; from += 100_000 {
			if rec, err := structs.Encode(ctx, rowsIn(from, from+100_000)); !batch.Lend(yield, rec, err) {
				return
			}
		}
	})
	defer large.Release()
	_, err = t.Append(ctx, large)
	require.NoError(b, err)
	for i := range 30 {
		upsert(slices.Concat(rowsIn(i*n/30, i*n/30+100), rowsIn(n+1+i*1000, n+1+(i+1)*1000)))
	}
	return t
}

// countRows reads through a fresh view, as a new process would.
func countRows(b *testing.B, t *lake.Table, where filter.Expr) (rows int64) {
	b.Helper()
	ctx := context.Background()
	view, err := (*commit.Table)(t).Load(ctx)
	require.NoError(b, err)
	view.LeaveIndexes()
	bound, err := where.Bind(view.Schema)
	require.NoError(b, err)
	files, err := view.Plan(ctx, bound)
	require.NoError(b, err)
	for rec, err := range view.Read(ctx, files, view.Schema, bound) {
		require.NoError(b, err)
		rows += rec.NumRows()
	}
	return rows
}

func benchLookup(b *testing.B, t *lake.Table, name string, where lake.Filter) {
	b.Helper()
	b.Run(name, func(b *testing.B) {
		began := time.Now()
		countRows(b, t, filter.Expr{})
		scan := time.Since(began)
		rows := countRows(b, t, filter.Expr(where)) // This leaves the indexes.
		b.ReportAllocs()
		for b.Loop() {
			countRows(b, t, filter.Expr(where))
		}
		b.ReportMetric(float64(rows), "rows")
		b.ReportMetric(b.Elapsed().Seconds()/float64(b.N)/scan.Seconds(), "lookup/scan")
	})
}

// BenchmarkLookup compares reads by key with a scan of the table. With -cpu 1 its times
// are those of the processor.
func BenchmarkLookup(b *testing.B) {
	r := rand.New(rand.NewPCG(3, 4))
	orders := func(present, absent int) lake.Filter {
		keys := make([]struct{ OrderID string }, present+absent)
		for i := range keys {
			keys[i].OrderID = orderID(r.IntN(benchOrders) + min(i/present, 1)*2*benchOrders)
		}
		return lake.KeysOf(keys)
	}
	customers := func(n int) lake.Filter {
		keys := make([]struct{ CustomerID int64 }, n)
		for i := range keys {
			keys[i].CustomerID = r.Int64N(benchCustomers)
		}
		return lake.KeysOf(keys)
	}
	for _, pageRows := range []int{16384, 2048} {
		b.Run(fmt.Sprintf("page=%d/lines", pageRows), func(b *testing.B) {
			t := benchTable(b, pageRows, benchOrders, []string{"OrderID", "Line"}, linesOf)
			benchLookup(b, t, "orders", orders(150, 1000))
			benchLookup(b, t, "customers", customers(6))
		})
		b.Run(fmt.Sprintf("page=%d/nested", pageRows), func(b *testing.B) {
			rows := func(r *rand.Rand, n int) []order { return []order{orderOf(r, n)} }
			benchLookup(b, benchTable(b, pageRows, benchOrders, []string{"OrderID"}, rows), "orders", orders(50, 0))
		})
		b.Run(fmt.Sprintf("page=%d/narrow", pageRows), func(b *testing.B) {
			rows := func(r *rand.Rand, n int) []customer { return []customer{{int64(n), fmt.Sprint("c", r.IntN(50))}} }
			t := benchTable(b, pageRows, benchCustomers, []string{"CustomerID"}, rows)
			benchLookup(b, t, "customers", customers(1200))
			benchLookup(b, t, "one", lake.Equal("CustomerID", 123_456))
		})
	}
}
