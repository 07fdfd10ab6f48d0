package spool_test

import (
	"errors"
	"io/fs"
	"path/filepath"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/compute/exec"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/spool"
	"github.com/medallion/medallion/internal/rows/structs"
	"github.com/medallion/medallion/medalliontest"
)

type row struct{ ID int64 }

// once streams a batch for each id, and none of them a second time.
func once(t *testing.T, ids ...int64) batch.Seq {
	return func(yield func(arrow.RecordBatch, error) bool) {
		for len(ids) > 0 {
			rec := medalliontest.Batch(t, row{ids[0]})
			ids = ids[1:]
			if !yield(rec, nil) {
				return
			}
		}
	}
}

func ignore(arrow.RecordBatch) error { return nil }

func TestEveryFeedSeesAllRowsInOrder(t *testing.T) {
	s, rest := spool.New(20, t.TempDir()), once(t, 1, 2, 3, 4, 5)
	defer s.Close()
	for range 2 {
		var seen []string
		require.NoError(t, s.Feed(medalliontest.Context(t), rest, func(rec arrow.RecordBatch) error {
			seen = append(seen, rec.Column(0).ValueStr(0))
			return nil
		}))
		assert.Equal(t, []string{"1", "2", "3", "4", "5"}, seen)
	}
}

func TestRetryFailsOnceARowMayHaveBeenLost(t *testing.T) {
	ctx := medalliontest.Context(t)
	t.Run("the last batch cannot be spilled", func(t *testing.T) {
		s, rest := spool.New(0, filepath.Join(t.TempDir(), "absent")), once(t, 1)
		defer s.Close()
		for range 2 {
			require.ErrorIs(t, batch.Each(s.Replay(ctx, rest), ignore), fs.ErrNotExist)
		}
	})
	t.Run("a batch has been read ahead", func(t *testing.T) {
		s := spool.New(1<<20, "")
		rest := once(t, 1, 2)
		refused := errors.New("refused")
		defer s.Close()
		require.ErrorIs(t, s.Feed(ctx, rest, func(arrow.RecordBatch) error { return refused }), refused)
		require.ErrorIs(t, s.Feed(ctx, rest, ignore), refused)
	})
}

func TestASliceDoesNotKeepItsBatchInTheSpool(t *testing.T) {
	s := spool.New(1<<20, t.TempDir())
	defer s.Close()
	mem := memory.NewCheckedAllocator(memory.DefaultAllocator)
	for range 20 {
		rec, err := structs.Encode(exec.WithAllocator(t.Context(), mem), make([]row, 20_000))
		require.NoError(t, err)
		slice := rec.NewSlice(0, 1)
		require.NoError(t, s.Add(slice))
		slice.Release()
		rec.Release()
	}
	assert.Zero(t, mem.CurrentAlloc())
	assert.EqualValues(t, 20, s.Rows())
}
