package batch_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/compute/exec"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/internal/rows/batch"
)

const longText = `"a text too long to lie within a view: %d"`

// layouts has a type for each way in which Arrow lays values out, and a value of it in JSON.
var layouts = map[arrow.DataType]string{
	arrow.PrimitiveTypes.Int64:                         `%d`,
	arrow.BinaryTypes.String:                           longText,
	arrow.BinaryTypes.LargeString:                      longText,
	arrow.BinaryTypes.StringView:                       longText,
	extensions.NewUUIDType():                           `"00000000-0000-0000-0000-%012d"`,
	arrow.ListOf(arrow.BinaryTypes.String):             `[null, ` + longText + `]`,
	arrow.LargeListOf(arrow.PrimitiveTypes.Int64):      `[1, %d]`,
	arrow.FixedSizeListOf(2, arrow.BinaryTypes.String): `["", ` + longText + `]`,

	arrow.MapOf(arrow.BinaryTypes.String, arrow.PrimitiveTypes.Int64):      `[{"key": "k", "value": %d}]`,
	arrow.StructOf(arrow.Field{Name: "a", Type: arrow.BinaryTypes.String}): `{"a": ` + longText + `}`,

	&arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Uint16, ValueType: arrow.BinaryTypes.String}: longText,
}

// numbered returns 5,000 rows of one column, of which every seventh is NULL.
func numbered(t *testing.T, mem memory.Allocator, dt arrow.DataType, format string) arrow.RecordBatch {
	values := make([]string, 5000)
	for i := range values {
		values[i] = fmt.Sprintf(format, i)
		if i%7 == 0 {
			values[i] = "null"
		}
	}
	col, _, err := array.FromJSON(mem, dt, strings.NewReader("["+strings.Join(values, ",")+"]"))
	require.NoError(t, err)
	defer col.Release()
	schema := arrow.NewSchema([]arrow.Field{{Name: "x", Type: dt, Nullable: true}}, nil)
	return array.NewRecordBatch(schema, []arrow.Array{col}, int64(col.Len()))
}

func TestAKeptSliceHoldsOnlyItsRowsAndIsCountedInFull(t *testing.T) {
	for dt, format := range layouts {
		for _, rows := range []int64{0, 1, 3} {
			mem := memory.NewCheckedAllocator(memory.DefaultAllocator)
			whole := numbered(t, mem, dt, format)
			slice := whole.NewSlice(700, 700+rows)
			whole.Release()
			assert.GreaterOrEqual(t, batch.Held(slice), int64(mem.CurrentAlloc()), "%s", dt)

			kept, held, err := batch.Keep(exec.WithAllocator(context.Background(), mem), slice)
			require.NoError(t, err)
			for row := range int(rows) {
				assert.Equal(t, batch.RowJSON(slice, row), batch.RowJSON(kept, row))
			}
			slice.Release()
			assert.GreaterOrEqual(t, held, int64(mem.CurrentAlloc()), "%s", dt)
			assert.Less(t, held, int64(4000), "%d rows of %s", rows, dt)
			kept.Release()
			mem.AssertSize(t, 0)
		}
	}
}

func TestRowsThatFillTheirMemoryAreKeptWithoutACopy(t *testing.T) {
	built := numbered(t, memory.DefaultAllocator, arrow.BinaryTypes.String, longText)
	rec, _, err := batch.Keep(t.Context(), built)
	require.NoError(t, err)
	twice := array.NewRecordBatch(arrow.NewSchema(append(rec.Schema().Fields(), rec.Schema().Field(0)), nil),
		[]arrow.Array{rec.Column(0), rec.Column(0)}, rec.NumRows())

	kept, held, err := batch.Keep(t.Context(), twice)
	require.NoError(t, err)
	assert.Same(t, twice, kept)
	assert.InDelta(t, batch.Held(rec), held, 1000, "shared memory counts once")
}

func TestSpansAndRowSizesAgreeWithSize(t *testing.T) {
	for dt, format := range layouts {
		rec := numbered(t, memory.DefaultAllocator, dt, format).NewSlice(95, 400)
		sizes := batch.RowSizes(rec)
		var next int64
		for start, end := range batch.Spans(rec, 50, 300) {
			require.Equal(t, next, start)
			next = end
			var sum int64
			for _, size := range sizes[start:end] {
				sum += size
			}
			assert.Equal(t, batch.Size(rec.NewSlice(start, end)), sum, "%s", dt)
			assert.LessOrEqual(t, sum, int64(300), "%s", dt)
			assert.True(t, end == rec.NumRows() || end-start == 50 || sum+sizes[end] > 300, "%s ends early", dt)
		}
		assert.Equal(t, rec.NumRows(), next)
	}
}

func TestKeptSlicesHaveCountedTheirNulls(t *testing.T) {
	schema := arrow.NewSchema([]arrow.Field{{Name: "n", Type: arrow.PrimitiveTypes.Int64, Nullable: true}}, nil)
	whole, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, strings.NewReader(`[{},{},{"n":1}]`))
	require.NoError(t, err)
	kept, _, err := batch.Keep(t.Context(), whole.NewSlice(1, 3))
	require.NoError(t, err)
	require.Equal(t, 1, kept.Column(0).Data().NullN())
}
