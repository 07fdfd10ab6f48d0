package run

import (
	"context"
	"errors"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/medallion/medallion/internal/rows/batch"
)

// restart writes all that the source has. The write is called even if that is nothing.
func (w backfill) restart(ctx context.Context, a *attempt) error {
	err := w.flow(ctx, a, 0, func(ctx context.Context) (array.RecordReader, error) {
		source, err := w.Source.Read(ctx)
		if err != nil || batch.IsNil(source) {
			return source, err
		}
		return &afterEmpty{RecordReader: source, empty: batch.Empty(ctx, source.Schema())}, nil
	})
	if err == nil && w.more {
		return errors.New("the Source has left rows for a later commit; run the stage before it restarts")
	}
	return err
}

// afterEmpty has an empty batch, and then those of a reader. It has a single owner.
type afterEmpty struct {
	array.RecordReader
	empty arrow.RecordBatch
	calls int
}

func (r *afterEmpty) Next() bool {
	r.calls++
	return r.calls == 1 || r.RecordReader.Next()
}

func (r *afterEmpty) RecordBatch() arrow.RecordBatch {
	if r.calls == 1 {
		return r.empty
	}
	return r.RecordReader.RecordBatch()
}

func (r *afterEmpty) Release() {
	r.empty.Release()
	r.RecordReader.Release()
}
