//go:build duckdb_arrow

package duckdb_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/derive"
	"github.com/medallion/medallion/derive/duckdb"
	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/medalliontest"
)

var (
	boolean = arrow.FixedWidthTypes.Boolean
	integer = arrow.PrimitiveTypes.Int32
	long    = arrow.PrimitiveTypes.Int64
	double  = arrow.PrimitiveTypes.Float64
	text    = arrow.BinaryTypes.String
	date    = arrow.FixedWidthTypes.Date32
	clock   = arrow.FixedWidthTypes.Time64us
	instant = arrow.FixedWidthTypes.Timestamp_us
	local   = &arrow.TimestampType{Unit: arrow.Microsecond}
	money   = &arrow.Decimal128Type{Precision: 9, Scale: 2}
	wide    = &arrow.Decimal128Type{Precision: 38, Scale: 0}
	id      = extensions.NewUUIDType()
)

const someID = "123e4567-e89b-12d3-a456-426614174000"

// TestMain puts the process in a zone that no result may show.
func TestMain(m *testing.M) {
	if err := os.Setenv("TZ", "Asia/Tokyo"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

func field(name string, dt arrow.DataType) arrow.Field {
	return arrow.Field{Name: name, Type: dt, Nullable: true}
}

// A fixture makes tables that have the key k.
type fixture struct {
	*testing.T
	ctx  context.Context
	lake *lake.Lake
}

func newFixture(t *testing.T) fixture {
	return fixture{t, medalliontest.Context(t), medalliontest.Lake(t)}
}

func (f fixture) table(name, rows string, columns ...arrow.Field) *lake.Table {
	f.Helper()
	schema := arrow.NewSchema(append([]arrow.Field{field("k", long)}, columns...), nil)
	table, err := f.lake.EnsureTable(f.ctx, "test."+name, schema, lake.TableConfig{FormatVersion: 3})
	require.NoError(f, err)
	if rows != "" {
		_, err = table.Append(f.ctx, medalliontest.Reader(f, medalliontest.BatchFromJSON(f, schema, rows)))
		require.NoError(f, err)
	}
	return table
}

func (f fixture) run(target *lake.Table, query string, inputs ...derive.Input) error {
	f.Helper()
	derived, err := derive.New(derive.Config{Target: target, Key: []string{"k"}, Inputs: inputs, Func: duckdb.SQL(query)})
	require.NoError(f, err)
	_, err = derived.Run(f.ctx)
	return err
}

// rows returns those of a table as sorted JSON.
func (f fixture) rows(table *lake.Table) (rows []string) {
	f.Helper()
	r, err := table.Read(f.ctx, lake.Query{})
	require.NoError(f, err)
	defer r.Release()
	for rec, err := range batch.All(f.ctx, r) {
		require.NoError(f, err)
		for row := range int(rec.NumRows()) {
			rows = append(rows, string(batch.RowJSON(rec, row)))
		}
	}
	slices.Sort(rows)
	return rows
}

// oneRow returns the input t, whose only row has the key 1.
func (f fixture) oneRow() derive.Input { return derive.Input{Table: f.table("t", `[{"k": 1}]`)} }

func TestEveryTypeComesBackAsItWent(t *testing.T) {
	nested := arrow.StructOf(field("id", id), field("at", local), field("tags", arrow.ListOf(text)))
	for _, c := range []struct {
		dt   arrow.DataType
		a, b string
	}{
		{boolean, `true`, `false`},
		{integer, `-2147483648`, `2147483647`},
		{long, `"-9223372036854775808"`, `"9223372036854775807"`},
		{arrow.PrimitiveTypes.Float32, `0.1`, `"-Inf"`},
		{double, `"NaN"`, `5e-324`},
		{money, `"-9999999.99"`, `"0.01"`},
		{wide, `"99999999999999999999999999999999999999"`, `"-1"`},
		{text, `""`, `"naïve\u0000 'text' that is longer than twelve bytes"`},
		{arrow.BinaryTypes.Binary, `""`, `"AP8A"`},
		{&arrow.FixedSizeBinaryType{ByteWidth: 3}, `"AAAA"`, `"AP8A"`},
		{id, `"` + someID + `"`, `"ffffffff-0000-0000-0000-000000000001"`},
		{date, `"0001-01-01"`, `"9999-12-31"`},
		{clock, `"00:00:00"`, `"23:59:59.999999"`},
		{local, `"1969-12-31T23:59:59.999999"`, `"2026-03-29T02:30:00"`},
		{instant, `"1969-12-31T23:59:59.999999Z"`, `"2026-03-29T02:30:00Z"`},
		{&arrow.TimestampType{Unit: arrow.Nanosecond}, `-1`, `"2026-01-01T00:00:00.123456789"`},
		{arrow.FixedWidthTypes.Timestamp_ns, `-1`, `"2026-01-01T00:00:00.123456789Z"`},
		{arrow.Null, `null`, `null`},
		{arrow.ListOf(money), `[]`, `["1.50", null]`},
		{arrow.MapOf(text, arrow.ListOf(date)), `[]`, `[{"key": "a", "value": ["2026-01-01"]}, {"key": "b"}]`},
		{nested, `{}`, `{"id": "` + someID + `", "at": "2026-01-01T01:02:03", "tags": ["a", null]}`},
		{arrow.ListOf(nested), `[null, {"tags": []}]`, `[{"id": "` + someID + `", "tags": ["b"]}]`},
	} {
		t.Run(c.dt.String(), func(t *testing.T) {
			f := newFixture(t)
			x := field("x", c.dt)
			rows := fmt.Sprintf(`[{"k": 1, "x": %s}, {"k": 2}, {"k": 3, "x": %s}, {"k": 4, "x": %[1]s}]`, c.a, c.b)
			in, out := f.table("t", rows, x), f.table("out", "", x)
			require.NoError(t, f.run(out, "FROM t", derive.Input{Table: in}))
			require.Len(t, f.rows(out), 4)
			assert.Equal(t, f.rows(in), f.rows(out))

			// An incremental run reads only a part of the first file.
			f.table("t", `[{"k": 3}, {"k": 4}]`, x)
			require.NoError(t, f.run(out, "FROM t", derive.Input{Table: in}))
			assert.Equal(t, f.rows(in), f.rows(out))
		})
	}
}

func TestResultsReachTheTargetsTypes(t *testing.T) {
	totals := arrow.StructOf(field("n", long), field("at", instant))
	for _, c := range []struct {
		expression string
		dt         arrow.DataType
		want       string
	}{
		{`sum(k)`, long, `1`},
		{`sum(k)`, integer, `1`},
		{`count(*)`, integer, `1`},
		{`count(*)`, money, `"1.00"`},
		{`avg(k)`, money, `"1.00"`},
		{`round(k / 3, 2)`, money, `"0.33"`},
		{`k * 0.1`, double, `0.1`},
		{`1.500`, money, `"1.50"`},
		{`7::UBIGINT`, long, `7`},
		{`date_trunc('month', DATE '2026-03-15')`, date, `"2026-03-01"`},
		{`date_trunc('day', TIMESTAMPTZ '2026-03-15 23:30:00+00')`, date, `"2026-03-15"`},
		{`TIMESTAMPTZ '2026-03-15 23:30:00'`, instant, `"2026-03-15T23:30:00Z"`},
		{`TIMESTAMPTZ '2026-03-15 23:30:00+01'`, local, `"2026-03-15T22:30:00"`},
		{`TIMESTAMP_S '2026-03-15 23:30:00'`, instant, `"2026-03-15T23:30:00Z"`},
		{`timezone('Europe/Paris', TIMESTAMPTZ '2026-07-01 00:00:00')`, local, `"2026-07-01T02:00:00"`},
		{`DATE '2026-03-15'`, instant, `"2026-03-15T00:00:00Z"`},
		{`UUID '` + someID + `'`, id, `"` + someID + `"`},
		{`UUID '` + someID + `'`, text, `"` + someID + `"`},
		{`'BIT'::ENUM('a', 'BIT')`, text, `"BIT"`},
		{`json_object('a', 1)`, text, `"{\"a\":1}"`},
		{`NULL`, text, `null`},
		{`NULL`, totals, `null`},
		{`[]`, arrow.ListOf(date), `[]`},
		{`[NULL]`, arrow.ListOf(id), `[null]`},
		{`map()`, arrow.MapOf(text, date), `[]`},
		{`[1, 2]::INT[2]`, arrow.ListOf(money), `["1", "2"]`},
		{`{"at": NULL, n: sum(k)}`, totals, `{"n": 1}`},
		{`[{n: sum(k), "at": TIMESTAMP '2026-01-01'}]`, arrow.ListOf(totals), `[{"n": 1, "at": "2026-01-01T00:00:00Z"}]`},
		{`MAP {'a': sum(k)}`, arrow.MapOf(text, long), `[{"key": "a", "value": 1}]`},
	} {
		t.Run(c.expression, func(t *testing.T) {
			f := newFixture(t)
			out := f.table("out", "", field("x", c.dt))
			// The rows fill several of DuckDB's chunks.
			query := "SELECT k, x FROM (SELECT k, " + c.expression + " AS x FROM t GROUP BY k), range(2100)"
			require.NoError(t, f.run(out, query, f.oneRow()))
			want := f.table("want", `[{"k": 1, "x": `+c.want+`}]`, field("x", c.dt))
			got := f.rows(out)
			assert.Len(t, got, 2100)
			assert.Equal(t, f.rows(want), slices.Compact(got))
		})
	}
}

func TestAValueThatDoesNotFitNamesItsColumn(t *testing.T) {
	for _, c := range []struct {
		expression string
		dt         arrow.DataType
		want       string
	}{
		{`9223372036854775807::HUGEINT + k`, long, "9223372036854775808 does not fit"},
		{`170141183460469231731687303715884105727::HUGEINT`, wide, "does not fit"},
		{`3000000000`, integer, "3000000000"},
		{`k / 3`, money, "0.333"},
		{`1.005`, money, "1.005 does not fit"},
		{`[{n: 1.5}]`, arrow.ListOf(arrow.StructOf(field("n", long))), "1.5 does not fit"},
		{`TIMESTAMP '2026-01-01 12:00:00'`, date, "does not fit"},
		{`DATE 'infinity'`, date, "infinite"},
		{`[{t: TIMESTAMPTZ '-infinity'}]`, arrow.ListOf(arrow.StructOf(field("t", instant))), "infinite"},
		{`TIME '24:00:00'`, clock, "24:00:00"},
		{`TIMETZ '01:00:00+02'`, clock, "TIME WITH TIME ZONE"},
		{`[340282366920938463463374607431768211455::UHUGEINT]`, arrow.ListOf(long), "UHUGEINT"},
		{`'101'::BIT`, arrow.BinaryTypes.Binary, "BIT"},
		{`'nonsense'`, id, "UUID"},
		{`'1'`, long, "does not convert"},
		{`INTERVAL 1 DAY`, long, "does not convert"},
		{`union_value(a := 1)`, long, "does not convert"},
	} {
		t.Run(c.expression, func(t *testing.T) {
			f := newFixture(t)
			out := f.table("out", "", field("x", c.dt))
			err := f.run(out, "SELECT k, "+c.expression+" AS x FROM t", f.oneRow())
			assert.ErrorContains(t, err, `column "x"`)
			assert.ErrorContains(t, err, c.want)
			assert.Empty(t, f.rows(out))
		})
	}
}

func TestEmptyInputsAndEmptyResults(t *testing.T) {
	f := newFixture(t)
	x := field("x", arrow.ListOf(arrow.StructOf(field("id", id), field("m", arrow.MapOf(text, money)))))
	inputs := []derive.Input{f.oneRow(), {Table: f.table("nothing", "", x)}}

	inner := f.table("inner", "", x)
	require.NoError(t, f.run(inner, "FROM t JOIN nothing USING (k)", inputs...))
	assert.Empty(t, f.rows(inner))

	left := f.table("left", "", x)
	require.NoError(t, f.run(left, "FROM t LEFT JOIN nothing USING (k); -- The end.", inputs...))
	assert.Equal(t, f.rows(f.table("want", `[{"k": 1}]`, x)), f.rows(left))
}

func TestNamesStayText(t *testing.T) {
	f := newFixture(t)
	odd := field(`it's "odd"; --`, text)
	in, out := f.table("t", `[{"k": 1, "it's \"odd\"; --": "a"}]`, odd), f.table("out", "", odd)
	inputs := []derive.Input{{Table: in, Name: `a.b" AS SELECT 1; --%s`}, {Table: in, Name: "select"}}
	require.NoError(t, f.run(out, `FROM "a.b"" AS SELECT 1; --%s" NATURAL JOIN "select"`, inputs...))
	assert.Equal(t, f.rows(in), f.rows(out))
}

func TestNamesThatDifferOnlyInCaseAreRefused(t *testing.T) {
	f := newFixture(t)
	out := f.table("out", "")
	in := f.table("t", `[{"k": 1}]`, field("s", arrow.StructOf(field("a", long), field("A", long))))
	assert.ErrorContains(t, f.run(out, "SELECT k FROM t", derive.Input{Table: in}), `cannot tell "A" from "a"`)

	lower := derive.Input{Table: in, Columns: []string{"k"}}
	upper := derive.Input{Table: in, Columns: []string{"k"}, Name: "T"}
	assert.ErrorContains(t, f.run(out, "FROM t", lower, upper), "already exists")
	assert.NoError(t, f.run(out, "FROM t", lower))
}

func TestABadQueryIsAnErrorAndWritesNothing(t *testing.T) {
	f := newFixture(t)
	in, out := f.oneRow(), f.table("out", "")
	file := filepath.Join(t.TempDir(), "rows.csv")
	for query, want := range map[string]string{
		"":                              "one valid SELECT",
		"SELEC k FROM t":                "syntax error",
		"SELECT nothing FROM t":         "nothing",
		"FROM t; FROM t":                "one valid SELECT",
		"DELETE FROM t RETURNING k":     "one valid SELECT",
		"SELECT k, 1 AS extra FROM t":   `"extra" is not in the table`,
		"SELECT k, k FROM t":            `"k" appears twice`,
		"SELECT k + 1 AS k FROM t":      "no row of the call's input has",
		"FROM read_csv('" + file + "')": "disabled by configuration",
		"COPY t TO '" + file + "'":      "one valid SELECT",
		"SELECT if(range < 900000, k, error('late')) AS k FROM range(900001), t": "late",
	} {
		assert.ErrorContains(t, f.run(out, query, in), want, query)
	}
	assert.Empty(t, f.rows(out))
	assert.NoFileExists(t, file)
}

func TestTheDatabaseFetchesNoExtension(t *testing.T) {
	f := newFixture(t)
	out := f.table("out", "")
	require.NoError(t, f.run(out, `
		FROM t WHERE NOT current_setting('autoinstall_known_extensions')
		AND NOT current_setting('autoload_known_extensions')
		AND NOT current_setting('enable_external_access')`, f.oneRow()))
	assert.Len(t, f.rows(out), 1)
}

func TestAnEndedContextStopsTheQuery(t *testing.T) {
	f := newFixture(t)
	in, out := f.oneRow(), f.table("out", "")
	ctx, cancel := context.WithTimeout(f.ctx, 2*time.Second)
	defer cancel()
	f.ctx = ctx
	const endless = "FROM t WHERE k = (SELECT max(hash(range)) FROM range(1000000000000000))"
	assert.ErrorIs(t, f.run(out, endless, in), context.DeadlineExceeded)
}
