package write

import (
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// hasNaN reports whether a float column may hold NaN. Such a column gets no bounds:
// they would leave NaN out, and Spark answers max(x) from them.
func hasNaN(arr arrow.Array) bool {
	switch a := arr.(type) {
	case *array.Float32:
		return slices.ContainsFunc(a.Values(), func(v float32) bool { return math.IsNaN(float64(v)) })
	case *array.Float64:
		return slices.ContainsFunc(a.Values(), math.IsNaN)
	}
	return false
}
