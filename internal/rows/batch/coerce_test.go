package batch

import (
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/compute"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestCoerceKeepsAValueOrNamesItsColumn(t *testing.T) {
	var (
		i32   = arrow.PrimitiveTypes.Int32
		i64   = arrow.PrimitiveTypes.Int64
		f32   = arrow.PrimitiveTypes.Float32
		f64   = arrow.PrimitiveTypes.Float64
		date  = arrow.FixedWidthTypes.Date32
		micro = arrow.FixedWidthTypes.Timestamp_us
		nano  = arrow.FixedWidthTypes.Timestamp_ns
		money = &arrow.Decimal128Type{Precision: 9, Scale: 2}
	)
	one := func(dt arrow.DataType) arrow.DataType {
		return arrow.StructOf(arrow.Field{Name: "n", Type: dt, Nullable: true})
	}
	for _, c := range []struct {
		from, to          arrow.DataType
		value, want, fail string
	}{
		{wholeNumber, i64, `"-9223372036854775808", null`, `-9223372036854775808, null`, ""},
		{wholeNumber, i64, `"9223372036854775808"`, "", "9223372036854775808 does not fit int64"},
		{wholeNumber, i32, `"2147483648"`, "", "does not fit int32"},
		{money, i32, `"-3.00"`, `-3`, ""},
		{money, i64, `"3.01"`, "", "3.01 does not fit"},
		{money, f64, `"0.10"`, `0.1`, ""},
		{i32, money, `-9999999`, `"-9999999.00"`, ""},
		{i64, money, `10000000`, "", "does not fit decimal(9, 2)"},
		{i64, f64, `3`, `3`, ""},
		{f64, money, `0.1, -0.07, 0`, `"0.10", "-0.07", "0"`, ""},
		{f32, money, `0.1`, `"0.10"`, ""},
		{f64, money, `0.125`, "", "0.125 does not fit"},
		{f64, money, `"NaN"`, "", "NaN does not fit"},
		{f64, money, `1e-300`, "", "does not fit"},
		{f64, i64, `4611686018427387904`, `4611686018427387904`, ""},
		{f64, i64, `1e300`, "", "does not fit"},
		{f64, i64, `"+Inf"`, "", "does not fit"},
		{f64, f32, `0.1, "-Inf"`, `0.1, "-Inf"`, ""},
		{f64, f32, `1e300`, "", "does not fit float32"},
		{micro, date, `"1969-12-31T00:00:00Z"`, `"1969-12-31"`, ""},
		{micro, date, `"2026-01-01T00:00:01Z"`, "", "does not fit date32"},
		{date, micro, `"1969-12-31"`, `"1969-12-31T00:00:00Z"`, ""},
		{date, nano, `"2300-01-01"`, "", "2300-01-01 does not fit"},
		{arrow.ListOf(one(money)), arrow.ListOf(one(i64)), `[{"n": "1"}, null], null`, `[{"n": 1}, null], null`, ""},
		{one(money), one(i64), `{"n": "1.5"}`, "", `field "n": 1.50 does not fit`},
		{arrow.MapOf(f64, money), arrow.MapOf(i32, i64), `[{"key": 1, "value": "2"}]`, `[{"key": 1, "value": 2}]`, ""},
		{arrow.BinaryTypes.String, i64, `"1"`, "", "does not convert"},
		{&arrow.TimestampType{TimeZone: "Asia/Tokyo"}, date, `0`, "", "does not convert"},
	} {
		t.Run(c.from.Name()+" "+c.value, func(t *testing.T) {
			mem := memory.NewCheckedAllocator(memory.DefaultAllocator)
			t.Cleanup(func() { mem.AssertSize(t, 0) })
			want := columnX(t, mem, c.to, c.want)
			got, err := coerceAndConform(t, mem, columnX(t, mem, c.from, c.value), want.Schema())
			if c.fail != "" {
				assert.ErrorContains(t, err, `column "x"`)
				assert.ErrorContains(t, err, c.fail)
				return
			}
			require.NoError(t, err)
			defer got.Release()
			assert.True(t, array.RecordEqual(want, got), "%v", got)
		})
	}
}

func coerceAndConform(
	t *testing.T, mem memory.Allocator, rec arrow.RecordBatch, to *arrow.Schema,
) (arrow.RecordBatch, error) {
	ctx := compute.WithAllocator(t.Context(), mem)
	coerced, err := Coerce(ctx, rec, to)
	if err != nil {
		return nil, err
	}
	defer coerced.Release()
	return Conform(ctx, coerced, to)
}

func columnX(t *testing.T, mem memory.Allocator, dt arrow.DataType, values string) arrow.RecordBatch {
	t.Helper()
	col, _, err := array.FromJSON(mem, dt, strings.NewReader("["+values+"]"))
	require.NoError(t, err)
	defer col.Release()
	schema := arrow.NewSchema([]arrow.Field{{Name: "x", Type: dt, Nullable: true}}, nil)
	rec := array.NewRecordBatch(schema, []arrow.Array{col}, int64(col.Len()))
	t.Cleanup(rec.Release)
	return rec
}
