package shuffle_test

import (
	"math/rand/v2"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/compute"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/shuffle"
	"github.com/medallion/medallion/internal/rows/structs"
)

type row struct{ Key, Serial int64 }

const rowBytes = 16

func TestEachKeyLiesWholeAndInOrderInOneBoundedPart(t *testing.T) {
	for _, partRows := range []int{1, 10, 300, 100_000} {
		mem := memory.NewCheckedAllocator(memory.DefaultAllocator)
		ctx := compute.WithAllocator(t.Context(), mem)
		random := rand.New(rand.NewPCG(1, uint64(partRows)))
		s := shuffle.New(2, int64(partRows*rowBytes), t.TempDir())

		want := map[int64][2][]row{}
		for n := range 20 {
			stream, rows := n%2, make([]row, random.IntN(200))
			for i := range rows {
				key := max(0, random.Int64N(1000)-200) // Key 0 is frequent.
				rows[i] = row{key, int64(n*1000 + i)}
				ofKey := want[key]
				ofKey[stream] = append(ofKey[stream], rows[i])
				want[key] = ofKey
			}
			rec, err := structs.Encode(ctx, rows)
			require.NoError(t, err)
			require.NoError(t, s.Add(ctx, stream, rec, []int{0}))
			rec.Release()
		}

		for part, err := range s.Parts(ctx) {
			require.NoError(t, err)
			got, size := map[int64][2][]row{}, 0
			for stream := range 2 {
				require.NoError(t, batch.Each(part.Rows(ctx, stream), func(rec arrow.RecordBatch) error {
					rows, err := structs.Decode[row](nil, rec)
					for _, r := range rows {
						ofKey := got[r.Key]
						ofKey[stream] = append(ofKey[stream], r)
						got[r.Key] = ofKey
					}
					size += len(rows)
					return err
				}))
			}
			require.True(t, size <= partRows || len(got) == 1, "%d rows of %d keys", size, len(got))
			for key, rows := range got {
				require.Equal(t, want[key], rows)
				delete(want, key)
			}
		}
		require.Empty(t, want)
		s.Close()
		mem.AssertSize(t, 0)
	}
}
