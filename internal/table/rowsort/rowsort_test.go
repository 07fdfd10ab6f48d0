package rowsort_test

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/structs"
	"github.com/medallion/medallion/internal/table/rowsort"
	"github.com/medallion/medallion/internal/table/write"
	"github.com/medallion/medallion/internal/testing/memtest"
	"github.com/medallion/medallion/medalliontest"
)

type row struct {
	Name    *string
	Number  int64
	Arrival int64
}

func TestRowsSortStablyWhetherOrNotTheySpill(t *testing.T) {
	random, names := rand.New(rand.NewPCG(1, 2)), []string{"", "a", "a\x00", "ab", "b"}
	rows := make([]row, 20_000)
	for i := range rows {
		rows[i] = row{Number: random.Int64N(200) - 100, Arrival: int64(i)}
		if i%7 != 0 {
			rows[i].Name = &names[random.IntN(len(names))]
		}
	}
	schema, err := write.IcebergSchema(medalliontest.Batch[row](t).Schema(), 2)
	require.NoError(t, err)

	for _, nulls := range []table.NullOrder{table.NullsFirst, table.NullsLast} {
		byTens := table.SortField{
			SourceIDs: []int{schema.Field(1).ID},
			Transform: iceberg.TruncateTransform{Width: 10},
			Direction: table.SortASC,
			NullOrder: nulls,
		}
		byName := table.SortField{
			SourceIDs: []int{schema.Field(0).ID},
			Transform: iceberg.IdentityTransform{},
			Direction: table.SortDESC,
			NullOrder: nulls,
		}
		order, err := table.NewSortOrder(1, []table.SortField{byTens, byName})
		require.NoError(t, err)
		rank := func(r row) int {
			if r.Name == nil {
				return map[table.NullOrder]int{table.NullsFirst: -100, table.NullsLast: 100}[nulls]
			}
			return -slices.Index(names, *r.Name)
		}
		want := slices.SortedStableFunc(slices.Values(rows), func(a, b row) int {
			return cmp.Or(cmp.Compare((a.Number+100)/10, (b.Number+100)/10), cmp.Compare(rank(a), rank(b)))
		})

		for _, runBytes := range []int64{1, 250_000, math.MaxInt64} {
			var got []row
			batches := func(yield func(arrow.RecordBatch, error) bool) {
				for chunk := range slices.Chunk(rows, 250) {
					if !yield(medalliontest.Batch(t, chunk...), nil) {
						return
					}
				}
			}
			sorter := rowsort.Sorter{Schema: schema, Order: order, RunBytes: runBytes}
			err := batch.Each(sorter.Sorted(medalliontest.Context(t), batches), func(rec arrow.RecordBatch) (err error) {
				require.EqualValues(t, 3, rec.NumCols())
				got, err = structs.Decode(got, rec)
				return err
			})
			require.NoError(t, err)
			same := slices.EqualFunc(want, got, func(a, b row) bool { return a.Arrival == b.Arrival })
			require.True(t, same, "%s, runs of %d bytes", nulls, runBytes)
		}
	}
}

func TestLargeRowsInManyRunsSortWithinAFewRuns(t *testing.T) {
	const count, runBytes = 4000, 1 << 20
	ctx, meter := memtest.Context(t)
	large := strings.Repeat("x", 20_000)
	rows := memtest.Batches(ctx, count/10, func(i int) []row {
		some := make([]row, 10)
		for j := range some {
			some[j] = row{Name: &large, Number: int64((10*i + j) * 7919 % count)}
		}
		return some
	})
	schema, err := write.IcebergSchema(medalliontest.Batch[row](t).Schema(), 2)
	require.NoError(t, err)
	order, err := table.NewSortOrder(1, []table.SortField{{
		SourceIDs: []int{schema.Field(1).ID},
		Transform: iceberg.IdentityTransform{},
		Direction: table.SortASC,
		NullOrder: table.NullsFirst,
	}})
	require.NoError(t, err)

	var next int64
	sorter := rowsort.Sorter{Schema: schema, Order: order, RunBytes: runBytes}
	for rec, err := range sorter.Sorted(ctx, rows) {
		require.NoError(t, err)
		sorted, err := structs.Decode[row](nil, rec)
		require.NoError(t, err)
		for _, r := range sorted {
			require.Equal(t, next, r.Number)
			next++
		}
	}
	require.EqualValues(t, count, next)
	require.Less(t, meter.Peak(), int64(2*runBytes))
}
