package lake_test

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	pqschema "github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/apache/iceberg-go"
	icetable "github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/testing/otherengine"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/maintenance"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/merge"
)

// assertRow compares the row with an id to one in Arrow's JSON.
func assertRow(t *testing.T, table *lake.Table, id int64, want string) {
	t.Helper()
	rows, err := table.Read(medalliontest.Context(t), lake.Query{Where: lake.Equal("id", id)})
	require.NoError(t, err)
	defer rows.Release()
	require.True(t, rows.Next(), rows.Err())
	expected := medalliontest.BatchFromJSON(t, rows.Schema(), "["+want+"]")
	assert.Equal(t, asJSON(t, expected), asJSON(t, rows.RecordBatch()))
}

func asJSON(t *testing.T, rec arrow.RecordBatch) string {
	text, err := rec.MarshalJSON()
	require.NoError(t, err)
	return string(text)
}

func optional(name string, dt arrow.DataType) arrow.Field {
	return arrow.Field{Name: name, Type: dt, Nullable: true}
}

// withID returns the schema of an id and the given columns.
func withID(columns ...arrow.Field) *arrow.Schema {
	return arrow.NewSchema(append([]arrow.Field{{Name: "id", Type: arrow.PrimitiveTypes.Int64}}, columns...), nil)
}

func jsonRows(t *testing.T, schema *arrow.Schema, rows string) array.RecordReader {
	return medalliontest.Reader(t, medalliontest.BatchFromJSON(t, schema, "["+rows+"]"))
}

func TestDefaultOfEveryTypeIsReadAndWritten(t *testing.T) {
	const (
		list   = `{"type": "list", "element-id": 3, "element": "date", "element-required": true}`
		uuid   = `"f79c3e09-677c-4bbd-a479-3f349cb785e7"`
		nested = `{"type": "struct", "fields": [{"id": 3, "name": "n", "type": "long", "required": true,
			"initial-default": 1152921504606846979, "write-default": 1152921504606846979}]}`
		mapping = `{"type": "map", "key-id": 3, "key": "string", "value-id": 4, "value": "uuid", "value-required": false}`
	)
	for _, c := range [][3]string{ // type, default, and the value in Arrow's JSON
		{`"boolean"`, `false`, `false`},
		{`"int"`, `-7`, `-7`},
		{`"long"`, `1152921504606846979`, `1152921504606846979`},
		{`"float"`, `0.1`, `0.1`},
		{`"double"`, `0.0`, `0`},
		{`"decimal(9, 2)"`, `"14.20"`, `"14.2"`},
		{`"date"`, `"1969-12-31"`, `"1969-12-31"`},
		{`"date"`, `1`, `"1970-01-02"`},
		{`"time"`, `"22:31:08.123456"`, `"22:31:08.123456"`},
		{`"timestamp"`, `"2017-11-16T22:31:08.123456"`, `"2017-11-16T22:31:08.123456"`},
		{`"timestamptz"`, `"2017-11-16T22:31:08+00:00"`, `"2017-11-16T22:31:08Z"`},
		{`"timestamp_ns"`, `"2017-11-16T22:31:08.123456789"`, `"2017-11-16T22:31:08.123456789"`},
		{`"string"`, `""`, `""`},
		{`"uuid"`, uuid, uuid},
		{`"fixed[2]"`, `"00FF"`, `"AP8="`},
		{`"binary"`, `"00ff"`, `"AP8="`},
		{list, `["2026-06-03"]`, `["2026-06-03"]`},
		{nested, `{}`, `{"n": "1152921504606846979"}`},
		{nested, `{"3": 5}`, `{"n": 5}`},
		{mapping, `{"keys": ["a"], "values": [` + uuid + `]}`, `[{"key": "a", "value": ` + uuid + `}]`},
	} {
		column := `{"id": 2, "name": "x", "required": true, "type": ` + c[0] +
			`, "initial-default": ` + c[1] + `, "write-default": ` + c[1] + `}`
		table := oneOldRow(t, medalliontest.Lake(t), column)
		require.NoError(t, appendKey(t, table, 2), c[0])
		assertRow(t, table, 1, `{"id": 1, "x": `+c[2]+`}`)
		assertRow(t, table, 2, `{"id": 2, "x": `+c[2]+`}`)
	}
}

func TestALargeDefaultIsExactInFormat2(t *testing.T) {
	table := medalliontest.Table(t, medalliontest.Lake(t), "a.b", lake.TableConfig{FormatVersion: 2}, keyOnly{1})
	otherengine.Edit(t, table, func(m object) { // PyIceberg does so.
		schema := nth(m, "schemas", 0)
		schema["fields"] = append(schema["fields"].([]any), otherengine.Parse(t, []byte(`{"id": 2, "name": "x",
			"type": "long", "required": false, "initial-default": 1152921504606846979}`)))
		m["last-column-id"] = 2
	})
	require.NoError(t, appendKey(t, table, 2))
	assertRow(t, table, 1, `{"id": 1, "x": 1152921504606846979}`)
}

func TestNestedFieldTakesItsDefaults(t *testing.T) {
	ctx, l := medalliontest.Context(t), medalliontest.Lake(t)
	schema := withID(optional("path", arrow.ListOf(arrow.StructOf(optional("x", arrow.PrimitiveTypes.Int32)))))
	table, err := l.EnsureTable(ctx, "a.b", schema, format3)
	require.NoError(t, err)
	_, err = table.Append(ctx, jsonRows(t, schema, `{"id": 1, "path": [{"x": 1}, null]}`))
	require.NoError(t, err)
	otherengine.Edit(t, table, func(m object) {
		point := nth(nth(m, "schemas", 0), "fields", 1)["type"].(object)["element"].(object)
		point["fields"] = append(point["fields"].([]any), otherengine.Parse(t, []byte(`{"id": 9, "name": "on",
			"type": "date", "required": true, "initial-default": "2001-01-01", "write-default": "2002-02-02"}`)))
		m["last-column-id"] = 9
	})
	rows := medalliontest.BatchFromJSON(t, schema, `[{"id": 0, "path": [{"x": 0}]}, {"id": 2, "path": [null, {"x": 2}]}]`)
	second := rows.NewSlice(1, 2)
	defer second.Release()
	_, err = table.Append(ctx, medalliontest.Reader(t, second))
	require.NoError(t, err)

	assertRow(t, table, 1, `{"id": 1, "path": [{"x": 1, "on": "2001-01-01"}, null]}`)
	assertRow(t, table, 2, `{"id": 2, "path": [null, {"x": 2, "on": "2002-02-02"}]}`)

	third := jsonRows(t, schema, `{"id": 3, "path": [{"x": 3}]}`)
	_, err = merge.Rows(ctx, table, third, merge.Config{Key: []string{"id"}})
	require.NoError(t, err)
	assertRow(t, table, 3, `{"id": 3, "path": [{"x": 3, "on": "2002-02-02"}]}`)
}

func TestUnknownFieldsAreNotStored(t *testing.T) {
	ctx, l := medalliontest.Context(t), medalliontest.Lake(t)
	point := arrow.StructOf(optional("u", arrow.Null), optional("x", arrow.PrimitiveTypes.Int32))
	path := optional("path", arrow.ListOf(point))
	schema := withID(optional("u", arrow.Null), path, optional("s", arrow.BinaryTypes.String))
	table, err := l.EnsureTable(ctx, "a.b", schema, format3)
	require.NoError(t, err)
	const first, changed = `{"id": 1, "path": [{"x": 1}, null], "s": "a"}`, `{"id": 2, "path": [{"x": 2}], "s": "c"}`
	_, err = table.Append(ctx, jsonRows(t, schema, first+`, {"id": 2, "s": "b"}`))
	require.NoError(t, err)
	_, err = merge.Rows(ctx, table, jsonRows(t, schema, changed), merge.Config{Key: []string{"id"}})
	require.NoError(t, err)

	assertRow(t, table, 1, first)
	assertRow(t, table, 2, changed)
	for _, name := range filesIn(t, localDir(t, l), ".parquet") {
		stored, err := file.OpenParquetFile(name, false)
		require.NoError(t, err)
		columns := stored.MetaData().Schema
		for i := range columns.NumColumns() {
			assert.NotEqual(t, "u", columns.Column(i).Name())
		}
		require.NoError(t, stored.Close())
	}
}

func TestUnknownThatParquetCannotLeaveOutIsRefusedUntilItHasAType(t *testing.T) {
	for field, c := range map[string]struct {
		of  func(arrow.DataType) arrow.DataType
		row string
	}{
		"c.element": {func(dt arrow.DataType) arrow.DataType { return arrow.ListOf(dt) }, `[null, 1]`},
		"c.value": {
			func(dt arrow.DataType) arrow.DataType { return arrow.MapOf(arrow.BinaryTypes.String, dt) },
			`[{"key": "a", "value": 1}]`,
		},
		"c.u": {func(dt arrow.DataType) arrow.DataType { return arrow.StructOf(optional("u", dt)) }, `{"u": 1}`},
	} {
		ctx, l := medalliontest.Context(t), medalliontest.Lake(t)
		table, err := l.EnsureTable(ctx, "a.b", withID(optional("c", c.of(arrow.Null))), format3)
		require.NoError(t, err)
		require.ErrorContains(t, appendKey(t, table, 1), `"`+field+`" has the type unknown`)
		assert.Empty(t, filesIn(t, localDir(t, l), ".parquet"))

		row := `{"id": 1, "c": ` + c.row + `}`
		_, err = merge.Rows(ctx, table, jsonRows(t, withID(optional("c", c.of(arrow.PrimitiveTypes.Int32))), row), evolving)
		require.NoError(t, err)
		assertRow(t, table, 1, row)
	}
}

// migrate adds a file without field ids, as another engine does.
func migrate(t *testing.T, table *lake.Table, schema *arrow.Schema, row string) {
	t.Helper()
	out, err := os.Create(filepath.Join(t.TempDir(), "migrated.parquet"))
	require.NoError(t, err)
	w, err := pqarrow.NewFileWriter(schema, out, nil, pqarrow.DefaultWriterProps())
	require.NoError(t, err)
	require.NoError(t, w.Write(medalliontest.BatchFromJSON(t, schema, "["+row+"]")))
	require.NoError(t, w.Close())
	register(t, table, out.Name(), 1)
}

func register(t *testing.T, table *lake.Table, path string, rows int64) {
	t.Helper()
	info, err := os.Stat(path)
	require.NoError(t, err)
	entry, err := iceberg.NewDataFileBuilder(*iceberg.UnpartitionedSpec, iceberg.EntryContentData,
		"file://"+path, iceberg.ParquetFile, nil, nil, nil, rows, info.Size())
	require.NoError(t, err)
	add := func(tx *commit.Tx) error { return tx.Append([]iceberg.DataFile{entry.Build()}) }
	require.NoError(t, (*commit.Table)(table).Transact(t.Context(), add))
}

func mappedTable(t *testing.T, schema *arrow.Schema, mapping string) *lake.Table {
	t.Helper()
	cfg := lake.TableConfig{Properties: map[string]string{icetable.DefaultNameMappingKey: mapping}}
	table, err := medalliontest.Lake(t).EnsureTable(t.Context(), "a.b", schema, cfg)
	require.NoError(t, err)
	return table
}

func TestNameMappingFollowsTheSchema(t *testing.T) {
	number := func(name string) arrow.Field { return optional(name, arrow.PrimitiveTypes.Int64) }
	table := mappedTable(t, withID(optional("p", arrow.StructOf(number("x"), number("unmapped")))),
		`[{"field-id": 1, "names": ["id", "tags"]},
		  {"field-id": 2, "names": ["p"], "fields": [{"field-id": 3, "names": ["x"]}]}]`)
	point := optional("p", arrow.StructOf(number("x"), number("unmapped"), number("y")))
	wider := withID(point, optional("tags", arrow.ListOf(arrow.StructOf(number("n")))))
	_, err := merge.Rows(medalliontest.Context(t), table, jsonRows(t, wider, `{"id": 1}`), evolving)
	require.NoError(t, err)

	migrate(t, table, wider, `{"id": 2, "p": {"x": 1, "unmapped": 2, "y": 3}, "tags": [{"n": 4}]}`)
	assertRow(t, table, 2, `{"id": 2, "p": {"x": 1, "y": 3}, "tags": [{"n": 4}]}`)
}

func TestANewFieldTakesNoValuesFromAMigratedFile(t *testing.T) {
	number := func(name string) arrow.Field { return optional(name, arrow.PrimitiveTypes.Int64) }
	table := mappedTable(t, withID(number("new"), optional("p", arrow.StructOf(number("new")))),
		`[{"field-id": 1, "names": ["id"]}, {"field-id": 2, "names": ["old", "new"]},
		  {"field-id": 3, "names": ["p"], "fields": [{"field-id": 4, "names": ["old", "new"]}]}]`)
	beforeRenaming := withID(number("old"), optional("p", arrow.StructOf(number("old"))))
	migrate(t, table, beforeRenaming, `{"id": 1, "old": 5, "p": {"old": 6}}`)

	wider := withID(number("new"), optional("p", arrow.StructOf(number("new"), number("old"))), number("old"))
	const row = `{"id": 2, "old": 7, "p": {"old": 8}}`
	_, err := merge.Rows(medalliontest.Context(t), table, jsonRows(t, wider, row), evolving)
	require.NoError(t, err)
	assertRow(t, table, 1, `{"id": 1, "new": 5, "p": {"new": 6}}`)
	assertRow(t, table, 2, row)
}

const timesMapping = `[{"field-id": 1, "names": ["id"]}, {"field-id": 2, "names": ["at"]},
	{"field-id": 3, "names": ["p"], "fields": [{"field-id": 4, "names": ["at"]}]}]`

func timesSchema(unit arrow.TimeUnit, zone string) *arrow.Schema {
	at := optional("at", &arrow.TimestampType{Unit: unit, TimeZone: zone})
	return withID(at, optional("p", arrow.StructOf(at)))
}

func TestMigratedTimesWithoutAZoneAreInstants(t *testing.T) {
	table := mappedTable(t, timesSchema(arrow.Microsecond, "UTC"), timesMapping)
	migrate(t, table, timesSchema(arrow.Millisecond, ""), `{"id": 1, "at": "2026-06-03T08:00:00", "p": {"at": -500}}`)
	assertRow(t, table, 1, `{"id": 1, "at": "2026-06-03T08:00:00Z", "p": {"at": "1969-12-31T23:59:59.5Z"}}`)
}

// migrateInt96 adds a row for each time, in a column "at" as Spark writes it.
func migrateInt96(t *testing.T, table *lake.Table, sparkVersion string, times ...time.Time) {
	t.Helper()
	root, err := pqschema.NewGroupNode("spark_schema", parquet.Repetitions.Required, pqschema.FieldList{
		pqschema.NewInt64Node("id", parquet.Repetitions.Required, -1),
		pqschema.NewInt96Node("at", parquet.Repetitions.Required, -1),
	}, -1)
	require.NoError(t, err)
	out, err := os.Create(filepath.Join(t.TempDir(), "spark.parquet"))
	require.NoError(t, err)
	w := file.NewParquetWriter(out, root)
	require.NoError(t, w.AppendKeyValueMetadata("org.apache.spark.version", sparkVersion))
	group, err := w.AppendBufferedRowGroupChecked()
	require.NoError(t, err)
	ids, _ := group.Column(0)
	values, _ := group.Column(1)
	for _, at := range times {
		const unixEpochDay = 2440588
		midnight := at.Truncate(24 * time.Hour)
		var v parquet.Int96
		binary.LittleEndian.PutUint64(v[:], uint64(at.Sub(midnight)))
		binary.LittleEndian.PutUint32(v[8:], uint32(midnight.Unix()/86400+unixEpochDay))
		_, err = ids.(*file.Int64ColumnChunkWriter).WriteBatch([]int64{int64(at.Year())}, nil, nil)
		require.NoError(t, err)
		_, err = values.(*file.Int96ColumnChunkWriter).WriteBatch([]parquet.Int96{v}, nil, nil)
		require.NoError(t, err)
	}
	require.NoError(t, w.Close())
	register(t, table, out.Name(), int64(len(times)))
}

func TestMigratedInt96TimesKeepTheirDatesInAnyYear(t *testing.T) {
	type row struct {
		ID int64     `arrow:"id"`
		At time.Time `arrow:"at"`
	}
	early := time.Date(1500, 1, 2, 3, 4, 5, 6000, time.UTC)
	late := time.Date(9999, 12, 31, 23, 59, 59, 999999000, time.UTC)
	table := mappedTable(t, timesSchema(arrow.Microsecond, "UTC"), timesMapping)
	migrateInt96(t, table, "4.1.0", early, day(3), late)
	medalliontest.AssertTable(t, table, row{1500, early}, row{2026, day(3)}, row{9999, late})

	migrateInt96(t, table, "3.0.1", early)
	_, err := lake.ReadStructs[row](medalliontest.Context(t), table, lake.Query{})
	require.ErrorContains(t, err, "Julian calendar")
}

func TestPartitionsReadAfterOneSourceIsDroppedAndAnotherWidened(t *testing.T) {
	ctx, l := medalliontest.Context(t), medalliontest.Lake(t)
	narrow := withID(optional("zone", arrow.BinaryTypes.String), optional("n", arrow.PrimitiveTypes.Int32))
	table, err := l.EnsureTable(ctx, "a.b", narrow, lake.TableConfig{PartitionBy: []string{"zone", "n"}})
	require.NoError(t, err)
	_, err = table.Append(ctx, jsonRows(t, narrow, `{"id": 1, "zone": "a", "n": 5}, {"id": 2, "zone": "b", "n": 6}`))
	require.NoError(t, err)
	otherengine.Edit(t, table, func(m object) {
		const next = `{"schema": {"type": "struct", "schema-id": 1, "fields": [
			{"id": 1, "name": "id", "type": "long", "required": true},
			{"id": 3, "name": "n", "type": "long", "required": false}]}, "spec": {"spec-id": 1, "fields": []}}`
		added := otherengine.Parse(t, []byte(next))
		m["schemas"] = append(m["schemas"].([]any), added["schema"])
		m["partition-specs"] = append(m["partition-specs"].([]any), added["spec"])
		m["current-schema-id"], m["default-spec-id"] = 1, 1
	})
	type row struct {
		ID int64 `arrow:"id"`
		N  int64 `arrow:"n"`
	}
	rows, err := lake.ReadStructs[row](ctx, table, lake.Query{Where: lake.Equal("n", 5)})
	require.NoError(t, err)
	assert.Equal(t, []row{{1, 5}}, rows)

	for i, mode := range []merge.Mode{merge.MergeOnRead, merge.CopyOnWrite} {
		_, err = merge.Structs(ctx, table, []row{{int64(i + 1), 1 << 40}}, merge.Config{Key: []string{"id"}, Mode: mode})
		require.NoError(t, err)
	}
	_, err = maintenance.Compact(ctx, table, maintenance.CompactConfig{MinFiles: 2})
	require.NoError(t, err)
	medalliontest.AssertTable(t, table, row{1, 1 << 40}, row{2, 1 << 40})
}

func TestReadAsOfATimeFindsWhatWasCurrentThen(t *testing.T) {
	ctx, clock := medalliontest.Context(t), medalliontest.NewClock(day(1))
	table := medalliontest.Table(t, medalliontest.Lake(t, lake.Config{Clock: clock}), "a.b", format3, keyOnly{1})
	nextDay := func() {
		clock.Advance(24 * time.Hour)
		time.Sleep(2 * time.Millisecond) // The log's own times are the system's.
	}
	nextDay()
	require.NoError(t, appendKey(t, table, 2))
	nextDay()
	back, err := maintenance.Rollback(ctx, table, maintenance.RollbackConfig{AsOf: day(1)})
	require.NoError(t, err)
	nextDay()
	require.NoError(t, appendKey(t, table, 4))

	for d, want := range map[int][]keyOnly{1: {{1}}, 2: {{1}, {2}}, 3: {{1}}, 4: {{1}, {4}}} {
		rows, err := lake.ReadStructs[keyOnly](ctx, table, lake.Query{AsOf: day(d).Add(time.Hour)})
		require.NoError(t, err)
		assert.ElementsMatch(t, want, rows, "day %d", d)
	}
	again, err := maintenance.Rollback(ctx, table, maintenance.RollbackConfig{AsOf: day(2).Add(time.Hour)})
	require.NoError(t, err)
	assert.Equal(t, back.To, again.To, "a rollback follows parents")
}

func TestTimestampOfOneUnitFiltersAColumnOfTheOther(t *testing.T) {
	ctx, l := medalliontest.Context(t), medalliontest.Lake(t)
	for _, unit := range []arrow.TimeUnit{arrow.Microsecond, arrow.Nanosecond} {
		schema := timesSchema(unit, "")
		cfg := lake.TableConfig{FormatVersion: 3, PartitionBy: []string{"at"}}
		table, err := l.EnsureTable(ctx, "a."+unit.String(), schema, cfg)
		require.NoError(t, err)
		_, err = table.Append(ctx, jsonRows(t, schema, `{"id": 1, "at": "2026-06-03"}, {"id": 2, "at": "2026-06-04"}`))
		require.NoError(t, err)
		for _, at := range []any{iceberg.TimestampLiteral(day(3).UnixMicro()), iceberg.TimestampNano(day(3).UnixNano())} {
			rows, err := lake.ReadStructs[keyOnly](ctx, table, lake.Query{Where: lake.Equal("at", at)})
			require.NoError(t, err)
			assert.Equal(t, []keyOnly{{1}}, rows)
		}
	}
}
