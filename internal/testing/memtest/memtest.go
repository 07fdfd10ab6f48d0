// Package memtest counts the Arrow memory that an operation holds at once.
package memtest

import (
	"context"
	"sync"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/compute/exec"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/structs"
)

// A Meter is a checked allocator that remembers the most that it has had out.
type Meter struct {
	*memory.CheckedAllocator

	mu   sync.Mutex
	peak int64
}

// Context returns a context whose allocator is a meter. The test fails if anything is
// left in it at the end.
func Context(t testing.TB) (context.Context, *Meter) {
	m := &Meter{CheckedAllocator: memory.NewCheckedAllocator(memory.DefaultAllocator)}
	t.Cleanup(func() { m.AssertSize(t, 0) })
	return exec.WithAllocator(t.Context(), m), m
}

// Allocate implements [memory.Allocator].
func (m *Meter) Allocate(size int) []byte {
	defer m.note()
	return m.CheckedAllocator.Allocate(size)
}

// Reallocate implements [memory.Allocator].
func (m *Meter) Reallocate(size int, b []byte) []byte {
	defer m.note()
	return m.CheckedAllocator.Reallocate(size, b)
}

func (m *Meter) note() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.peak = max(m.peak, int64(m.CurrentAlloc()))
}

// Peak returns the most bytes that have been held at once.
func (m *Meter) Peak() int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.peak
}

// Batches streams count batches, each made from its rows only when it is wanted.
func Batches[T any](ctx context.Context, count int, rows func(i int) []T) batch.Seq {
	return func(yield func(arrow.RecordBatch, error) bool) {
		for i := range count {
			if rec, err := structs.Encode(ctx, rows(i)); !batch.Lend(yield, rec, err) {
				return
			}
		}
	}
}
