package merge_test

import (
	"context"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/merge"
)

func TestKeysTooCrowdedForTheBudgetGiveTheSameRowsAndCounts(t *testing.T) {
	checkCuts(t, func(ctx context.Context, tr *trial) {
		cfg, rows := tr.drawRun(tr.t)
		for range 2 {
			more := rows
			if len(cfg.Version) > 0 {
				_, more = tr.drawRun(tr.t)
			}
			rows = slices.Concat(rows, more)
		}
		var roomy, crowded merge.Result
		cfg.MemoryBudget = 0
		want := tr.after(ctx, func(table *lake.Table) { roomy = tr.merge(ctx, table, cfg, rows) })
		cfg.MemoryBudget = rapid.SampledFrom([]int64{1, 900}).Draw(tr.t, "tiny budget")
		got := tr.after(ctx, func(table *lake.Table) { crowded = tr.merge(ctx, table, cfg, rows) })
		require.Equal(tr.t, want, got)
		require.Equal(tr.t, roomy, crowded)
	})
}

func TestUpdatesOfOneFileThatExceedTheBudgetGoInPortions(t *testing.T) {
	everyMode(t, func(f fixture) {
		var stored, revised, want []item
		for id := range int64(40) {
			row := item{id, strings.Repeat("a", 100_000), 1}
			stored = append(stored, row)
			if id%4 != 0 {
				row = item{id, strings.Repeat("b", 100_000), 2}
				revised = append(revised, row)
			}
			want = append(want, row)
		}
		table := tableOf(f, nil, stored...)
		result := mustMerge(f, table, with(byVersion, func(c *merge.Config) { c.MemoryBudget = 1 }), revised...)
		require.Equal(f, merge.Result{Updated: 30}, counts(result))
		medalliontest.AssertTable(f.T, table, want...)
	})
}
