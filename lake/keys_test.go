package lake_test

import (
	"os"
	"reflect"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/merge"
)

// keysFrom takes values as JSON.
func keysFrom(t *testing.T, column string, dt arrow.DataType, values ...string) lake.Filter {
	t.Helper()
	rows := "["
	for i, v := range values {
		if i > 0 {
			rows += ","
		}
		rows += `{"` + column + `":` + v + "}"
	}
	schema := arrow.NewSchema([]arrow.Field{{Name: column, Type: dt, Nullable: true}}, nil)
	return lake.Keys(medalliontest.BatchFromJSON(t, schema, rows+"]"))
}

func idsWhere(t *testing.T, table *lake.Table, filter lake.Filter) (ids []int64) {
	t.Helper()
	rows, err := lake.ReadStructs[struct{ ID int64 }](medalliontest.Context(t), table, lake.Query{Where: filter})
	require.NoError(t, err)
	for _, r := range rows {
		ids = append(ids, r.ID)
	}
	return ids
}

func TestKeysAndEqualFindValuesOfEveryType(t *testing.T) {
	cfg := lake.TableConfig{Properties: map[string]string{"write.parquet.row-group-limit": "1"}}
	table := medalliontest.Table(t, medalliontest.Lake(t), "a.b", cfg, samples...)
	rec := medalliontest.Batch(t, samples[0])
	for i, f := range rec.Schema().Fields() {
		if _, nested := f.Type.(arrow.NestedType); nested {
			continue
		}
		column := array.NewRecordBatch(arrow.NewSchema([]arrow.Field{f}, nil), rec.Columns()[i:i+1], 1)
		keys := lake.Keys(column)
		column.Release()
		assert.Equal(t, []int64{1}, idsWhere(t, table, keys), f.Name)
		value := reflect.ValueOf(samples[0]).Field(i).Interface()
		assert.Equal(t, []int64{1}, idsWhere(t, table, lake.Equal(f.Name, value)), f.Name)
	}
}

func TestKeyThatItsColumnCannotHoldMatchesNothing(t *testing.T) {
	table := medalliontest.Table(t, medalliontest.Lake(t), "a.b", lake.TableConfig{}, samples...)
	nanos := &arrow.TimestampType{Unit: arrow.Nanosecond, TimeZone: "UTC"}
	fine := &arrow.Decimal128Type{Precision: 20, Scale: 3}
	coded := &arrow.DictionaryType{IndexType: arrow.PrimitiveTypes.Int8, ValueType: arrow.BinaryTypes.String}
	for name, c := range map[string]struct {
		keys lake.Filter
		ids  []int64
	}{
		"too large":   {keysFrom(t, "Small", arrow.PrimitiveTypes.Int64, "4294967296", "-7"), []int64{1}},
		"nanosecond":  {keysFrom(t, "At", nanos, `"2026-06-03T01:30:00.000000001Z"`, `"1969-12-31T23:00:00Z"`), []int64{2}},
		"more digits": {keysFrom(t, "Price", fine, `"-12.501"`, `"0.990"`), []int64{3}},
		"not NULL":    {keysFrom(t, "Note", arrow.BinaryTypes.LargeString, `""`), []int64{3}},
		"NULL":        {keysFrom(t, "Note", coded, "null", `"other"`), []int64{2}},
		"no keys":     {keysFrom(t, "Note", arrow.BinaryTypes.String), nil},
	} {
		assert.Equal(t, c.ids, idsWhere(t, table, c.keys), name)
	}
}

func TestATimeInAStructIsAKeyInItsColumnsUnit(t *testing.T) {
	type key struct{ At time.Time }
	ctx, l := medalliontest.Context(t), medalliontest.Lake(t)
	for unit, want := range map[arrow.TimeUnit][]int64{arrow.Microsecond: {1, 2}, arrow.Nanosecond: {2}} {
		columns := func(unit arrow.TimeUnit) *arrow.Schema {
			return arrow.NewSchema([]arrow.Field{
				{Name: "ID", Type: arrow.PrimitiveTypes.Int64},
				{Name: "At", Type: &arrow.TimestampType{Unit: unit, TimeZone: "UTC"}},
			}, nil)
		}
		table, err := l.EnsureTable(ctx, "a."+unit.String(), columns(unit), lake.TableConfig{FormatVersion: 3})
		require.NoError(t, err)
		rows := medalliontest.BatchFromJSON(t, columns(arrow.Nanosecond),
			`[{"ID": 1, "At": 1000}, {"ID": 2, "At": 1005}]`)
		_, err = table.Append(ctx, medalliontest.Reader(t, rows))
		require.NoError(t, err)
		assert.Equal(t, want, idsWhere(t, table, lake.KeysOf([]key{{time.Unix(0, 1005)}})), unit)
	}
}

func TestBadKeysAreRefused(t *testing.T) {
	table := medalliontest.Table(t, medalliontest.Lake(t), "a.b", lake.TableConfig{}, samples...)
	for want, keys := range map[string]lake.Filter{
		"keys have no columns":      lake.Keys(nil),
		"the filter's keys: ":       lake.KeysOf([]int{1}),
		`"Age" is not in the table`: lake.KeysOf([]struct{ Age int }{}),
		`column "ID" is timestamp`:  lake.KeysOf([]struct{ ID time.Time }{{day(1)}}),
		"a filter cannot compare":   lake.KeysOf([]struct{ Tags []string }{{}}),
	} {
		_, err := table.Read(medalliontest.Context(t), lake.Query{Where: lake.Or(keys)})
		require.ErrorContains(t, err, want)
	}
}

func TestKeysOpenNoFileThatLacksThem(t *testing.T) {
	ctx, l := medalliontest.Context(t), medalliontest.Lake(t)
	table := medalliontest.Table[entry](t, l, "a.b", lake.TableConfig{})
	var even, odd []entry
	for id := range int64(5000) {
		even, odd = append(even, in(2*id, "a")), append(odd, in(2*id+1, "a"))
	}
	byID := merge.Config{Key: []string{"id"}}
	_, err := merge.Structs(ctx, table, even, byID)
	require.NoError(t, err)
	evenFile := filesIn(t, load(t, l).Location(), ".parquet")[0]
	_, err = merge.Structs(ctx, table, odd, byID)
	require.NoError(t, err)
	require.NoError(t, os.Remove(evenFile))

	assert.Equal(t, odd[7:8], where(t, table, lake.Equal("id", 15)))
	assert.Equal(t, odd[7:8], where(t, table, lake.KeysOf([]entry{in(15, "a"), in(17, "b"), in(15, "a")})))
	assert.ElementsMatch(t, odd, where(t, table, lake.KeysOf(odd)))
}

func TestReplaceAndDeleteMissingTakeKeys(t *testing.T) {
	ctx := medalliontest.Context(t)
	table := medalliontest.Table(t, medalliontest.Lake(t), "a.b", byZone, in(1, "a"), in(1, "b"), in(2, "a"), in(2, "b"))
	crossed := lake.KeysOf([]entry{in(1, "a"), in(2, "b"), in(3, "b")})
	_, err := lake.ReplaceStructs(ctx, table, crossed, []entry{in(3, "a")})
	require.Error(t, err, "the row lies outside the keys")
	_, err = lake.ReplaceStructs(ctx, table, crossed, []entry{in(3, "b")})
	require.NoError(t, err)
	medalliontest.AssertTable(t, table, in(1, "b"), in(2, "a"), in(3, "b"))

	scope := lake.KeysOf([]entry{in(1, "b"), in(2, "b"), in(3, "b")})
	_, err = merge.Structs(ctx, table, []entry{in(3, "b")}, merge.Config{Key: []string{"id"}, DeleteMissing: &scope})
	require.NoError(t, err)
	medalliontest.AssertTable(t, table, in(2, "a"), in(3, "b"))
}
