package batch

import (
	"math/bits"
	"sync"

	"github.com/apache/arrow-go/v18/arrow/memory"
)

// Recycler is an allocator for arrays that are released soon after they are made. It hands
// their memory out again while that is still in the processor's cache. What is not released
// or not wanted again is left to the garbage collector.
var Recycler memory.Allocator = &recycler{}

type recycler struct {
	free [bits.UintSize]sync.Pool // of *[]byte, by the power of two that is their capacity
}

func classOf(size int) int { return bits.Len(uint(max(size, 1) - 1)) }

func (r *recycler) Allocate(size int) []byte {
	class := classOf(size)
	used, ok := r.free[class].Get().(*[]byte)
	if !ok {
		return memory.DefaultAllocator.Allocate(1 << class)[:size]
	}
	b := (*used)[:size]
	clear(b)
	return b
}

func (r *recycler) Reallocate(size int, b []byte) []byte {
	moved := r.Allocate(size)
	copy(moved, b)
	r.Free(b)
	return moved
}

func (r *recycler) Free(b []byte) {
	if class := classOf(cap(b)); cap(b) == 1<<class {
		r.free[class].Put(&b)
	}
}
