package decode

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/compute"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/testing/proptest"
)

var (
	long      = arrow.PrimitiveTypes.Int64
	double    = arrow.PrimitiveTypes.Float64
	money     = &arrow.Decimal128Type{Precision: 22, Scale: 2}
	date      = arrow.FixedWidthTypes.Date32
	timestamp = arrow.FixedWidthTypes.Timestamp_us
)

func optional(name string, dt arrow.DataType) arrow.Field {
	return arrow.Field{Name: name, Type: dt, Nullable: true}
}

// everything has a column of each kind.
var everything = arrow.NewSchema([]arrow.Field{
	optional("b", arrow.FixedWidthTypes.Boolean), optional("i", arrow.PrimitiveTypes.Int32), optional("l", long),
	optional("f", arrow.PrimitiveTypes.Float32),
	optional("d", double),
	optional("m", money),
	optional("s", arrow.BinaryTypes.String),
	optional("y", arrow.BinaryTypes.Binary),
	optional("x", &arrow.FixedSizeBinaryType{ByteWidth: 2}),
	optional("u", extensions.NewUUIDType()),
	optional("dt", date),
	optional("t", arrow.FixedWidthTypes.Time64us),
	optional("ts", timestamp),
	optional("r", arrow.StructOf(
		arrow.Field{Name: "n", Type: long},
		optional("tags", arrow.ListOf(arrow.BinaryTypes.String)),
	)),
	optional("p", arrow.MapOf(arrow.BinaryTypes.String, long)),
}, nil)

const fullRecord = `{"b":true,"i":-7,"l":9007199254740993,"f":1.5,"d":"NaN","m":"-12345678901234567890.25",` +
	`"s":"é\n\"","y":"AP8=","x":"AQI=","u":"123e4567-e89b-12d3-a456-426614174000",` +
	`"dt":"1969-12-31","t":"23:59:59.000001","ts":"2026-06-03T10:00:00.123456Z",` +
	`"r":{"n":1,"tags":["a",null]},"p":[{"key":"k","value":2}]}`

// one decodes a record with one column v, and returns the value as JSON or the reason.
func one(t testing.TB, dt arrow.DataType, opts Options, header, record string) string {
	rows, err := New(arrow.NewSchema([]arrow.Field{optional("v", dt)}, nil), opts)
	require.NoError(t, err)
	if err := rows.Add([]byte(header), []byte(record)); err != nil {
		return "error: " + err.Error()
	}
	rec := rows.Batch(t.Context())
	defer rec.Release()
	return strings.Trim(string(batch.ValueJSON(rec.Column(0), 0)), `"`)
}

func TestUsualSpellingsGiveTheValueAndOthersTheCause(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	require.NoError(t, err)
	for _, c := range []struct {
		dt    arrow.DataType
		opts  Options
		wants map[string]any // by cell: the value, or the error
	}{
		{long, Options{}, map[string]any{
			"9007199254740993":     "9007199254740993",
			"9007199254740993.00":  "9007199254740993",
			"-9223372036854775808": "-9223372036854775808",
			" +7 ":                 "7",
			"1e3":                  "1000",
			"1,234,567":            "1234567",
			"12,34,567":            "1234567",
			"1 234":                "1234",
			"1'234":                "1234",
			"(5)":                  "-5",
			"5-":                   "-5",
			"\u22125":              "-5",
			"9223372036854775808":  errRange,
			"1e99999":              errRange,
			"1.5":                  errNotWhole,
			"1.23E+11":             errRounded,
			"1,234":                errAmbiguousNumber,
			"1,23,4":               errNotNumber,
			"0x10":                 errNotNumber,
			"1_000":                errNotNumber,
			"-":                    errNotNumber,
			"n/a":                  errNotNumber,
			"$5":                   errNotNumber,
		}},
		{arrow.PrimitiveTypes.Int32, Options{}, map[string]any{"-2147483648": "-2147483648", "2147483648": errRange}},
		{arrow.PrimitiveTypes.Uint8, Options{}, map[string]any{"255": "255", "256": errRange, "-1": errRange}},
		{double, Options{}, map[string]any{
			"1.234":   "1.234",
			"1,5":     "1.5",
			"0,125":   "0.125",
			"1.234,5": "1234.5",
			"1,234.5": "1234.5",
			".5":      "0.5",
			"-1E-2":   "-0.01",
			"inf":     "+Inf",
			"1e999":   errRange,
			"1.2.3":   errNotNumber,
			"5%":      errNotNumber,
			"0x1p2":   errNotNumber,
		}},
		{double, Options{DecimalMark: ','}, map[string]any{"1.234": "1234", "1,234": "1.234", "1.5": errNotNumber}},
		{double, Options{DecimalMark: '.', Nulls: []string{"N/A"}}, map[string]any{
			"1,234": "1234",
			"1,5":   errNotNumber,
			"N/A":   "null",
		}},
		{money, Options{}, map[string]any{
			"12345678901234567890.1": "12345678901234567890.10",
			"-0.500":                 "-0.50",
			"0.125":                  errScale,
			"1e20":                   errRange,
		}},
		{arrow.FixedWidthTypes.Boolean, Options{}, map[string]any{
			"TRUE": "true",
			"No":   "false",
			"1":    "true",
			"2":    errNotBool,
		}},
		{date, Options{}, map[string]any{
			"2026-06-03":          "2026-06-03",
			"2026/6/3":            "2026-06-03",
			"20260603":            "2026-06-03",
			"3 June 2026":         "2026-06-03",
			"03-JUN-2026":         "2026-06-03",
			"Wed, Jun 3rd, 2026":  "2026-06-03",
			"13/06/2026":          "2026-06-13",
			"6/13/2026":           "2026-06-13",
			"06.06.2026":          "2026-06-06",
			"2026-06-03 00:00:00": "2026-06-03",
			"03/06/2026":          errAmbiguousDate,
			"03.06.2026":          errAmbiguousDate,
			"13/06/26":            errShortYear,
			"2026-02-29":          errNotDate,
			"46176":               errNotDate,
			"2026-06-03 10:00":    errHasTime,
		}},
		{date, Options{DateOrder: MonthFirst}, map[string]any{"03/06/2026": "2026-03-06", "13/06/2026": errNotDate}},
		{timestamp, Options{}, map[string]any{
			"2026-06-03T10:00:00.123456789Z": "2026-06-03T10:00:00.123456Z",
			"2026-06-03 12:30+02:30":         "2026-06-03T10:00:00Z",
			"20260603T100000Z":               "2026-06-03T10:00:00Z",
			"Wed, 03 Jun 2026 10:00:00 GMT":  "2026-06-03T10:00:00Z",
			"6/13/2026 12:05 AM":             "2026-06-13T00:05:00Z",
			"2026-06-03 10:00:00 +0000 UTC":  "2026-06-03T10:00:00Z",
			"2026-06-03 10:00 CST":           errZone,
			"2026-06-03 24:00":               errNotDate,
			"1780480800":                     errEpoch,
			"03/06/2026 10:00":               errAmbiguousDate,
		}},
		{timestamp, Options{Location: berlin, EpochUnit: time.Millisecond}, map[string]any{
			"2026-06-03 12:00": "2026-06-03T10:00:00Z",
			"2026-03-29 03:00": "2026-03-29T01:00:00Z",
			"1780480800000.5":  "2026-06-03T10:00:00.0005Z",
			"2026-03-29 02:30": errClockChange,
			"2026-10-25 02:30": errClockChange,
			"1780480800000000": errRange,
		}},
		{&arrow.TimestampType{Unit: arrow.Nanosecond}, Options{}, map[string]any{
			"2026-06-03 10:00+01:00": errHasZone,
			"9999-01-01":             errRange,
		}},
	} {
		for cell, want := range c.wants {
			if cause, ok := want.(error); ok {
				want = fmt.Sprintf(`error: column "v": %q %s`, cell, cause)
			}
			assert.Equal(t, want, one(t, c.dt, c.opts, "v", `"`+cell+`"`), "%q as %s", cell, c.dt)
		}
	}
}

func TestBadJSONNamesItsFault(t *testing.T) {
	for record, want := range map[string]string{
		`{"v":1`:                             "cut off",
		`{"v":1}x`:                           `unexpected "x" at byte 8`,
		`{"v":01}`:                           "unexpected",
		`{"v":1,}`:                           "unexpected",
		`[1]`:                                "not a JSON object",
		` `:                                  "empty",
		`{"v":1,"V":2}`:                      "given twice",
		`{"v":""}`:                           "not a number",
		`{"v":true}`:                         "not a number",
		`{"v":{}}`:                           "not a number",
		`{"v":"1,234"}`:                      "not a number",
		`{"w":"\ud800"}`:                     "surrogate",
		"{\"w\":\"\xff\"}":                   "not UTF-8",
		`{"w":` + strings.Repeat("[", 1<<20): "deeper than the limit of 128",
		`{"w":"` + strings.Repeat("a", MaxRecordBytes): "larger than the limit",
	} {
		assert.Contains(t, one(t, long, Options{}, "", record), want)
	}
	assert.Equal(t, `error: field "w" has no column`, one(t, long, Options{Strict: true}, "", `{"w":1}`))
}

func TestRowsRenderedAsJSONDecodeToThemselves(t *testing.T) {
	rows, err := New(everything, Options{Strict: true})
	require.NoError(t, err)
	require.NoError(t, rows.Add(nil, []byte(fullRecord)))
	mem := memory.NewCheckedAllocator(memory.DefaultAllocator)
	defer mem.AssertSize(t, 0)
	rec := rows.Batch(compute.WithAllocator(t.Context(), mem))
	defer rec.Release()
	assert.Equal(t, fullRecord, string(batch.RowJSON(rec, 0)))
}

func TestFloatsRoundAsStrconvDoes(t *testing.T) {
	proptest.Check(t, 3000, func(rt *rapid.T) {
		text := rapid.StringMatching(`-?[0-9]{1,19}(\.[0-9]{1,19})?(e-?[0-9]{1,2})?`).Draw(rt, "text")
		want, err := strconv.ParseFloat(text, 64)
		require.NoError(rt, err)
		got, err := strconv.ParseFloat(one(t, double, Options{}, "v", text), 64)
		require.NoError(rt, err)
		require.Equal(rt, math.Float64bits(want), math.Float64bits(got))
	})
}

// checkIsolated checks that a record, good or bad, leaves those around it alone.
func checkIsolated(t *testing.T, header, record []byte) (accepted bool) {
	rows, err := New(everything, Options{})
	require.NoError(t, err)
	require.NoError(t, rows.Add(nil, []byte(fullRecord)))
	accepted = rows.Add(header, record) == nil
	require.NoError(t, rows.Add(nil, []byte(fullRecord)))
	rec := rows.Batch(t.Context())
	defer rec.Release()
	require.Equal(t, accepted, rec.NumRows() == 3)
	for _, col := range rec.Columns() {
		require.NoError(t, array.ValidateFull(col))
		if text, ok := col.(*array.String); ok {
			require.True(t, utf8.ValidString(text.Value(1)))
		}
	}
	require.Equal(t, fullRecord, string(batch.RowJSON(rec, 0)))
	require.Equal(t, fullRecord, string(batch.RowJSON(rec, int(rec.NumRows())-1)))
	return accepted
}

func TestARecordCutAnywhereLeavesNoTrace(t *testing.T) {
	for end := range len(fullRecord) {
		require.False(t, checkIsolated(t, nil, []byte(fullRecord[:end])))
	}
}

func TestACSVRecordAmongJSONLeavesItAlone(t *testing.T) {
	for header, record := range map[string]string{
		"l,s,r,ts":                              `1,"a ""b"", c","{""n"":1}",3 June 2026 1:00 pm`,
		"sep=:\ndecimal=,\ndates=dmy\nd:dt:m:t": `1.234,5:01/02/2026:(3):"10:00"`,
	} {
		require.True(t, checkIsolated(t, []byte(header), []byte(record)))
		for end := range len(record) {
			checkIsolated(t, []byte(header), []byte(record[:end]))
		}
	}
}
