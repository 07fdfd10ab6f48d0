package merge

import (
	"encoding/binary"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/zeebo/xxh3"

	"github.com/medallion/medallion/internal/rows/rowkey"
)

func TestNoPassOutgrowsTheBudgetHoweverKeysAreSpread(t *testing.T) {
	const rows, budget = 400_000, 12 * minSplit
	spreads := map[string]func(row uint64) uint64{
		"one key":            func(uint64) uint64 { return 0 },
		"one key among many": func(row uint64) uint64 { return row * (row % 2) },
		"keys in turn":       func(row uint64) uint64 { return row / 4000 },
		"distinct keys":      func(row uint64) uint64 { return row },
	}
	for name, keyOf := range spreads {
		for _, history := range []History{{}, {ValidTo: "until"}} {
			cfg := &Config{MemoryBudget: budget, History: history}
			a := &attempt{cfg: cfg, columns: &columns{version: []int{0}}}
			keys := newBuckets(budget, t.TempDir())
			for row := range uint64(rows) {
				hash := rowkey.Hash(xxh3.Hash128(binary.BigEndian.AppendUint64(nil, keyOf(row))))
				keys.add(hash, uint32(row), false, binary.BigEndian.AppendUint64(nil, row*7919%rows))
				if row%4000 == 0 {
					require.NoError(t, keys.spillIfFull())
				}
			}
			require.NoError(t, a.relieve(t.Context(), keys))
			require.LessOrEqual(t, keys.held, budget/8, name)

			settled := a.result.Stale + a.result.Unchanged
			for _, run := range keys.passes() {
				p, err := keys.load(t.Context(), run)
				require.NoError(t, err)
				require.Less(t, len(p.data), budget/10, name)
				for e := range entriesIn(p.data) {
					if !e.has(flagFence) {
						settled++
					}
				}
			}
			require.EqualValues(t, rows, settled, name)
			keys.close()
		}
	}
}
