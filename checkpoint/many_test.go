package checkpoint_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/checkpoint"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/maintenance"
)

func TestManyCheckpointsShareOneEntryAndSurviveRollbackAndExpiry(t *testing.T) {
	const checkpoints = 12
	f := newFixture(t, nil)
	// step returns how often a checkpoint had moved. Its value is large enough to be a file.
	step := func(i int) (moves int) {
		text := checkpoint.NewValue[string]("text")
		cfg := checkpoint.Config{Name: fmt.Sprint("c", i), Participants: []medallion.Participant{text}}
		require.NoError(t, f.run(cfg, func(*lake.Table) error {
			moves = len(text.Current) / 2000
			text.Current += strings.Repeat("x", 2000)
			return nil
		}))
		return moves
	}
	for i := range checkpoints {
		require.Zero(t, step(i))
	}
	afterOne, entries := f.head(), 0
	for key := range f.foreign().CurrentSnapshot().Summary.Properties {
		entries += strings.Count(key, "medallion.checkpoint.")
	}
	assert.Equal(t, 2, entries)

	for i := range checkpoints {
		require.Equal(t, 1, step(i))
	}
	_, err := maintenance.Expire(f.ctx, f.table, maintenance.ExpireConfig{
		OlderThan: maintenance.AnyAge, RetainLast: checkpoints + 1,
	})
	require.NoError(t, err)
	_, err = maintenance.Rollback(f.ctx, f.table, maintenance.RollbackConfig{SnapshotID: afterOne})
	require.NoError(t, err)
	for i := range checkpoints {
		require.Equal(t, 1, step(i))
	}
	names, err := checkpoint.Names(f.ctx, f.table)
	require.NoError(t, err)
	assert.Len(t, names, checkpoints)
}
