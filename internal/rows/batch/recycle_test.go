package batch

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestRecycledMemoryIsCleared(t *testing.T) {
	for _, size := range []int{0, 1, 64, 100, 128, 65, 1000} {
		b := Recycler.Allocate(size)
		require.Equal(t, make([]byte, size), b)
		ones := bytes.Repeat([]byte{1}, size)
		copy(b, ones)

		b = Recycler.Reallocate(size+70, b)
		require.Equal(t, append(ones, make([]byte, 70)...), b)
		Recycler.Free(b)
	}
}
