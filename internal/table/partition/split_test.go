package partition

import (
	"math"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// Other engines take a column's value from its identity partition, sign and all.
func TestTheTwoZerosAreTwoPartitions(t *testing.T) {
	schema := iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "x", Type: iceberg.PrimitiveTypes.Float64})
	spec, err := iceberg.NewPartitionSpecOpts(
		iceberg.AddPartitionFieldBySourceID(1, "x", iceberg.IdentityTransform{}, schema, nil))
	require.NoError(t, err)
	columns := arrow.NewSchema([]arrow.Field{{Name: "x", Type: arrow.PrimitiveTypes.Float64}}, nil)
	b := array.NewRecordBuilder(memory.DefaultAllocator, columns)
	b.Field(0).(*array.Float64Builder).AppendValues([]float64{0, math.Copysign(0, -1), 0}, nil)

	parts, err := Resolve(spec, schema).Split(schema, b.NewRecordBatch())
	require.NoError(t, err)
	require.Len(t, parts, 2)
	assert.Equal(t, []int32{0, 2}, parts[0].Rows)
	assert.Equal(t, []int32{1}, parts[1].Rows)
}
