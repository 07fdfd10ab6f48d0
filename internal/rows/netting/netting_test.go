package netting_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/internal/rows/netting"
	"github.com/medallion/medallion/internal/rows/structs"
)

func TestEqualRowsCancelOneForOne(t *testing.T) {
	type row struct{ Value int }
	for _, size := range []int{0, 50, 200_000} { // The last takes several parts.
		random := rand.New(rand.NewPCG(1, 2))
		b := netting.Start(t.TempDir())
		defer b.Close()
		var sides [2][]row
		surplus := map[row]int{} // of new rows over old ones
		for side := range sides {
			for range size {
				r := row{random.IntN(size)}
				sides[side] = append(sides[side], r)
				surplus[r] += 2*side - 1
			}
			for _, half := range [][]row{sides[side][:size/2], sides[side][size/2:]} {
				rec, err := structs.Encode(t.Context(), half)
				require.NoError(t, err)
				require.NoError(t, b.Add(t.Context(), netting.Side(side), rec))
				rec.Release()
			}
		}

		left, err := b.Settle(t.Context())
		require.NoError(t, err)
		for side, rows := range sides {
			var count int64
			for ordinal, r := range rows {
				if left[side].Has(int64(ordinal)) {
					require.Positive(t, surplus[r]*(2*side-1))
					surplus[r] -= 2*side - 1
					count++
				}
			}
			require.Equal(t, count, left[side].Len)
		}
		for _, n := range surplus {
			require.Zero(t, n)
		}
	}
}
