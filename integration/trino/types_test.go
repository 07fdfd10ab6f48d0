package trino

import (
	"fmt"
	"slices"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/medalliontest"
)

// A column has one value, in Arrow's JSON and in Trino's SQL.
type column struct {
	dt        arrow.DataType
	json, sql string
}

const someUUID = "f79c3e09-677c-4bbd-a479-3f349cb785e7"

var primitives = []column{
	{arrow.FixedWidthTypes.Boolean, `true`, "true"},
	{arrow.PrimitiveTypes.Int32, `-7`, "-7"},
	{arrow.PrimitiveTypes.Int64, `"1152921504606846979"`, "1152921504606846979"},
	{arrow.PrimitiveTypes.Float32, `0.1`, "REAL '0.1'"},
	{arrow.PrimitiveTypes.Float64, `-1e300`, "-1e300"},
	{&arrow.Decimal128Type{Precision: 25, Scale: 2}, `"-1.29"`, "DECIMAL '-1.29'"},
	{arrow.FixedWidthTypes.Date32, `"1969-12-31"`, "DATE '1969-12-31'"},
	{arrow.FixedWidthTypes.Time64us, `"23:59:59.999999"`, "TIME '23:59:59.999999'"},
	{&arrow.TimestampType{Unit: arrow.Microsecond}, `"1900-01-01T00:00:00"`, "TIMESTAMP '1900-01-01 00:00:00'"},
	{arrow.FixedWidthTypes.Timestamp_us, `"2026-06-03T00:00:00.000001Z"`, "TIMESTAMP '2026-06-03 00:00:00.000001 UTC'"},
	{arrow.BinaryTypes.String, `""`, "''"},
	{arrow.BinaryTypes.String, `"../é 😀"`, "'../é 😀'"},
	{arrow.BinaryTypes.Binary, `"AP8="`, "X'00ff'"},
	{&arrow.FixedSizeBinaryType{ByteWidth: 2}, `"AP8="`, "X'00ff'"},
	{extensions.NewUUIDType(), `"` + someUUID + `"`, "UUID '" + someUUID + "'"},
}

var nested = []column{
	{arrow.ListOf(arrow.BinaryTypes.String), `["a", ""]`, "ARRAY['a', '']"},
	{arrow.MapOf(arrow.BinaryTypes.String, arrow.PrimitiveTypes.Int32), `[{"key": "a", "value": 1}]`,
		"MAP(ARRAY['a'], ARRAY[1])"},
	{arrow.StructOf(arrow.Field{Name: "x", Type: arrow.PrimitiveTypes.Int32, Nullable: true}), `{"x": 1}`, "ROW(1)"},
}

// findsByValue has Trino select from a table with the column's value in row 1, and NULL in row 2.
func findsByValue(t *testing.T, name string, c column, cfg lake.TableConfig) {
	schema := arrow.NewSchema([]arrow.Field{
		{Name: "id", Type: arrow.PrimitiveTypes.Int64},
		{Name: "c", Type: c.dt, Nullable: true},
	}, nil)
	table, err := openLake(t).EnsureTable(t.Context(), name, schema, cfg)
	require.NoError(t, err)
	rows := medalliontest.BatchFromJSON(t, schema, `[{"id": 1, "c": `+c.json+`}, {"id": 2}]`)
	_, err = table.Append(t.Context(), medalliontest.Reader(t, rows))
	require.NoError(t, err)

	const scans = "SELECT 'value', id FROM %s WHERE c = %s UNION ALL SELECT 'null', id FROM %[1]s WHERE c IS NULL"
	assert.ElementsMatch(t, []string{"value 1", "null 2"}, query(t, scans, name, c.sql))
}

func TestTrinoFindsEveryTypeByItsValue(t *testing.T) {
	for i, c := range slices.Concat(primitives, nested) {
		t.Run(c.dt.String(), func(t *testing.T) { findsByValue(t, fmt.Sprint("plain.t", i), c, lake.TableConfig{}) })
	}
}

func TestTrinoFindsEveryTypeByItsPartition(t *testing.T) {
	cfg := lake.TableConfig{PartitionBy: []string{"c"}}
	for i, c := range primitives {
		if c.dt.ID() == arrow.FIXED_SIZE_BINARY { // Trino does not support it as a partition value.
			continue
		}
		t.Run(c.dt.String(), func(t *testing.T) { findsByValue(t, fmt.Sprint("partitioned.t", i), c, cfg) })
	}
}
