package batch_test

import (
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/compute"
	"github.com/apache/arrow-go/v18/arrow/float16"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/internal/rows/batch"
)

func TestTinyHalfFloatsKeepTheirValues(t *testing.T) {
	mem := memory.NewCheckedAllocator(memory.DefaultAllocator)
	defer mem.AssertSize(t, 0)
	b := array.NewFloat16Builder(mem)
	defer b.Release()
	for _, bits := range []uint16{0x0001, 0x83ff, 0x0400, 0, 0x3e00} {
		b.Append(float16.FromBits(bits))
	}
	b.AppendNull()
	halves := b.NewArray()
	defer halves.Release()

	doubles, err := batch.Cast(compute.WithAllocator(t.Context(), mem), halves, arrow.PrimitiveTypes.Float64)
	require.NoError(t, err)
	defer doubles.Release()
	assert.Equal(t, []float64{0x1p-24, -1023 * 0x1p-24, 0x1p-14, 0, 1.5}, doubles.(*array.Float64).Values()[:5])
	assert.True(t, doubles.IsNull(5))
	assert.Equal(t, "5.9604645e-8", string(batch.ValueJSON(halves, 0)))
}
