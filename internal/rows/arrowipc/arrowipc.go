// Package arrowipc reads stored streams in Arrow's IPC format, which may be damaged.
//
// arrow-go's reader trusts its input. It allocates whatever a length says, which ends
// the process, and takes a stream that was cut between two messages for a whole one.
package arrowipc

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"

	"github.com/medallion/medallion/internal/rows/batch"
)

// Read streams the batches of any number of uncompressed streams, one after another.
func Read(ctx context.Context, streams []byte) batch.Seq {
	return func(yield func(arrow.RecordBatch, error) bool) {
		for rest := streams; len(rest) > 0; {
			size, err := measure(rest)
			if err != nil {
				yield(nil, damaged(err))
				return
			}
			if !yieldStream(ctx, rest[:size], yield) {
				return
			}
			rest = rest[size:]
		}
	}
}

func damaged(cause error) error { return fmt.Errorf("the stored rows are damaged: %w", cause) }

// yieldStream reads one stream, and reports whether to go on.
func yieldStream(ctx context.Context, stream []byte, yield func(arrow.RecordBatch, error) bool) bool {
	r, err := ipc.NewReader(bytes.NewReader(stream),
		ipc.WithAllocator(batch.Allocator(ctx)),
		ipc.WithMetadataSizeLimit(int64(len(stream))),
		ipc.WithBodySizeLimit(int64(len(stream))),
	)
	if err != nil {
		yield(nil, damaged(err))
		return false
	}
	defer r.Release()
	for rec, err := range batch.All(ctx, r) {
		if err == nil {
			err = validate(rec, len(stream))
		}
		if err != nil && !errors.Is(err, ctx.Err()) {
			yield(nil, damaged(err))
			return false
		}
		if !yield(rec, err) || err != nil {
			return false
		}
	}
	return true
}
