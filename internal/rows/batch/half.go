package batch

import (
	"context"
	"math"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/float16"
)

// widenHalf returns the value of a half float. Arrow's own conversion is wrong for the
// subnormal ones, which are all below 0.00006.
func widenHalf(h float16.Num) float32 {
	const exponent, fraction, smallest = 0x7c00, 0x03ff, 0x1p-24
	if h.Uint16()&exponent != 0 {
		return h.Float32()
	}
	return float32(math.Copysign(float64(h.Uint16()&fraction)*smallest, float64(h.Float32())))
}

func castHalves(ctx context.Context, arr *array.Float16, to arrow.DataType) (arrow.Array, error) {
	b := array.NewFloat32Builder(Allocator(ctx))
	defer b.Release()
	b.Reserve(arr.Len())
	for i, h := range arr.Values() {
		if arr.IsNull(i) {
			b.AppendNull()
		} else {
			b.UnsafeAppend(widenHalf(h))
		}
	}
	floats := b.NewArray()
	defer floats.Release()
	return Cast(ctx, floats, to)
}
