package merge_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/merge"
)

func TestReplacingKeysWritesOnlyTheRowsThatDiffer(t *testing.T) {
	type key struct {
		ID      int32 `arrow:"id"`
		Version int64 `arrow:"version"`
	}
	everyMode(t, func(f fixture) {
		other := item{1, "other", 2}
		table := tableOf(f, nil, item{1, "a", 1}, item{1, "a", 1}, item{1, "b", 1}, item{2, "gone", 1}, other)
		keys := lake.KeysOf([]key{{1, 1}, {2, 1}, {3, 1}})
		rows := []item{{1, "a", 1}, {3, "new", 1}, {3, "new", 1}}
		cfg := merge.ReplaceConfig{MemoryBudget: 1}

		result, err := merge.ReplaceStructs(f.ctx, table, keys, rows, cfg)
		require.NoError(f, err)
		assert.Equal(f, merge.Result{Inserted: 2, Deleted: 3, Unchanged: 1}, counts(result))
		assert.Equal(f, f.mode == merge.CopyOnWrite, result.RowsCopied == 2)
		medalliontest.AssertTable(f.T, table, append(rows, other)...)

		before := f.files("")
		result, err = merge.ReplaceStructs(f.ctx, table, keys, rows, cfg)
		require.NoError(f, err)
		assert.Equal(f, merge.Result{Unchanged: 3}, result)
		assert.Equal(f, before, f.files(""))

		_, err = merge.ReplaceStructs(f.ctx, table, keys, []item{{4, "stray", 1}}, cfg)
		require.ErrorContains(f, err, "outside the filter")

		_, err = merge.ReplaceStructs[item](f.ctx, table, keys, nil, merge.ReplaceConfig{Mode: merge.MergeOnRead})
		require.NoError(f, err)
		medalliontest.AssertTable(f.T, table, other)
	})
}
