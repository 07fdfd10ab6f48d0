package merge_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/medallion/medallion/internal/testing/proptest"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/merge"
)

type dumped struct {
	item
	ValidTo *int64 `arrow:"valid_to"`
	Current bool   `arrow:"current"`
}

var byDumps = with(byVersion, func(c *merge.Config) {
	c.History = merge.History{ValidTo: "valid_to", Current: "current", Dumps: true}
})

func TestDumpsMakeAVersionOnlyForAChange(t *testing.T) {
	everyMode(t, func(f fixture) {
		table := tableOf[dumped](f, nil)
		mustMerge(f, table, byDumps, item{1, "a", 1}, item{2, "b", 1}, item{3, "c", 1})
		second := []item{{1, "a", 2}, {2, "changed", 2}}
		want := merge.Result{Inserted: 1, Updated: 1, Unchanged: 1, Deleted: 1}
		assert.Equal(f, want, counts(mustMerge(f, table, byDumps, second...)))
		assert.Equal(f, merge.Result{Unchanged: 2}, counts(mustMerge(f, table, byDumps, second...)))

		_, err := merge.Structs(f.ctx, table, []item{{3, "c", 2}}, byDumps)
		require.ErrorContains(f, err, "each whole")
		_, err = merge.Structs(f.ctx, table, []item{{1, "x", 3}, {1, "y", 3}}, byDumps)
		require.ErrorContains(f, err, "different rows for the key id=1")
		medalliontest.AssertTable(f.T, table,
			dumped{item{1, "a", 1}, nil, true}, dumped{item{3, "c", 1}, ptr[int64](2), false},
			dumped{item{2, "b", 1}, ptr[int64](2), false}, dumped{item{2, "changed", 2}, nil, true})
	})
}

func TestALateDumpIsRefusedAfterOneThatChangedNothing(t *testing.T) {
	everyMode(t, func(f fixture) {
		table := tableOf[dumped](f, nil)
		mustMerge(f, table, byDumps, item{1, "a", 1})
		mustMerge(f, table, byDumps, item{1, "a", 3})
		_, err := merge.Structs(f.ctx, table, []item{{1, "b", 2}}, byDumps)
		require.ErrorContains(f, err, "dumps must come in order")
		medalliontest.AssertTable(f.T, table, dumped{item{1, "a", 1}, nil, true})
	})
}

// followDump is a plain model of one dump.
func followDump(history []dumped, day int64, values map[int64]string) []dumped {
	values = maps.Clone(values)
	for i, old := range history {
		if old.Current && values[old.ID] == old.Value {
			delete(values, old.ID)
		} else if old.Current {
			history[i].ValidTo, history[i].Current = &day, false
		}
	}
	for id, value := range values {
		history = append(history, dumped{item{id, value, day}, nil, true})
	}
	return history
}

func TestDumpsGiveTheSameHistoryHoweverManyAMergeHas(test *testing.T) {
	proptest.Check(test, 25, func(t *rapid.T) {
		f := newFixture(test, rapid.SampledFrom([]merge.Mode{merge.CopyOnWrite, merge.MergeOnRead}).Draw(t, "mode"))
		table, cfg := tableOf[dumped](f, []string{"current"}), byDumps
		cfg.MemoryBudget = rapid.SampledFrom([]int64{0, 1}).Draw(t, "budget")
		var (
			want    []dumped
			waiting []item
		)
		for day := range int64(6) {
			values := rapid.MapOfN(rapid.Int64Range(0, 4), rapid.SampledFrom([]string{"a", "b"}), 1, 5).Draw(t, "dump")
			want = followDump(want, day, values)
			for _, id := range slices.Sorted(maps.Keys(values)) {
				waiting = append(waiting, item{id, values[id], day})
			}
			if day == 5 || rapid.Bool().Draw(t, "merges") {
				mustMerge(f, table, cfg, rapid.Permutation(waiting).Draw(t, "order")...)
				waiting = nil
			}
		}
		got, err := lake.ReadStructs[dumped](f.ctx, table, lake.Query{})
		require.NoError(t, err)
		require.ElementsMatch(t, want, got)
	})
}
