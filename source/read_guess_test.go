package source_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/assert"
	"golang.org/x/text/encoding/charmap"

	"github.com/medallion/medallion/internal/text/hints"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/source"
)

func readText(t *testing.T, name, text string, dialect source.Dialect) ([]string, error) {
	t.Helper()
	return readAll(medalliontest.Context(t), source.ReadConfig{Dialect: dialect}, put(t, t.TempDir(), name, text))
}

func TestOneColumnsGuessNeverChangesAnothersValues(t *testing.T) {
	for _, delimiter := range []string{",", ";", "\t", "|"} {
		text := strings.ReplaceAll("weight_aisles\n0.75_7\n1.5_\"7,9\"\n", "_", delimiter)
		want := []string{"weight float64, aisles utf8", `{"weight":0.75,"aisles":"7"}`, `{"weight":1.5,"aisles":"7,9"}`}
		assert.Equal(t, want, must(readText(t, "f.csv", text, source.Dialect{})))
	}
	for _, text := range []string{
		"qty,aisles\n\"1,234\",\"7,9\"\n",
		"weight\taisles\n1.234\t7,9\n",
		"weight;aisles\n1.234;7,9\n2;7,9,11\n",
	} {
		assert.ErrorContains(t, second(readText(t, "f.csv", text, source.Dialect{})), "is ambiguous", text)
	}
	for _, text := range []string{"a;b\n1.234;7,9\n", "a\tb\n1.234\t1.000,5\n"} {
		assert.Contains(t, must(readText(t, "f.csv", text, source.Dialect{}))[1], `{"a":1234,`)
	}
}

func TestDecimalCommasThatNoListLooksLikeSettleOtherColumns(t *testing.T) {
	for _, prices := range [][2]string{{"12,50", "3,99"}, {"7,9", "12,5"}, {"7,05", "3"}, {"-7,9", "3"}} {
		for text, want := range map[string]string{
			"n\tprice\n1.234\t%s\n2\t%s\n":          `{"n":1234,`,
			"n|price\n1,234|%s\n2|%s\n":             `{"n":1.234,`,
			"n,price\n\"1,234\",\"%s\"\n2,\"%s\"\n": `{"n":1.234,`,
		} {
			text = fmt.Sprintf(text, prices[0], prices[1])
			assert.Contains(t, must(readText(t, "f.csv", text, source.Dialect{}))[1], want, text)
		}
	}
	for _, text := range []string{"n\taisles\n1.234\t7,9\n2\t3,4\n", "n,price\n1.234,\"12,50\"\n2,\"3,99\"\n"} {
		assert.ErrorContains(t, second(readText(t, "f.csv", text, source.Dialect{})), "is ambiguous", text)
	}
}

func TestAColumnOfKnownFractionsSettlesTheDecimalMark(t *testing.T) {
	read := func(second arrow.DataType) ([]string, error) {
		fields := []arrow.Field{{Name: "n", Type: arrow.PrimitiveTypes.Float64}, {Name: "v", Type: second}}
		cfg := source.ReadConfig{Schema: arrow.NewSchema(fields, nil)}
		return readAll(medalliontest.Context(t), cfg, put(t, t.TempDir(), "f.tsv", "n\tV\n1.234\t7,9\n"))
	}
	assert.Equal(t, `{"n":1234,"v":7.9}`, must(read(arrow.PrimitiveTypes.Float64))[1])
	assert.ErrorContains(t, second(read(arrow.BinaryTypes.String)), "is ambiguous")
}

func TestPricesWithCommasStayNumbersBesideAColumnWithPoints(t *testing.T) {
	for text, want := range map[string]string{
		"lat;v\n52.52;12,50\n48.1;3,99\n":             "lat float64, v float64",
		"lat,v\n52.52,\"7,05\"\n48.1,3\n":             "lat float64, v float64",
		"lat\tv\n52.52\t1.234,5\n48.1\t7,9\n":         "lat float64, v float64",
		"lat;v\n" + strings.Repeat("52.52;12,5\n", 8): "lat float64, v float64",
		"lat;v\n" + strings.Repeat("52.52;7,9\n", 8):  "lat float64, v utf8",
		"lat;v\n52.52;9,7\n48.1;3,4\n":                "lat float64, v utf8",
		"lat;v\n52.52;10,12\n48.1;14,16\n48.2;11\n":   "lat float64, v utf8",
		"lat,v\n52.52,\"10,12\"\n48.1,\"14,16\"\n":    "lat float64, v utf8",
	} {
		assert.Equal(t, want, must(readText(t, "f.csv", text, source.Dialect{}))[0], text)
	}
}

func TestAKeyOfWholeNumbersIsALongHoweverItIsWritten(t *testing.T) {
	ctx := hints.With(medalliontest.Context(t), hints.Hints{Columns: []hints.Column{{Name: "id", Key: true}}})
	for text, want := range map[string]string{
		"ID,v\n1.0,1.0\n2,2\n":   "id int64, v float64",
		`{"id":1.0,"v":1.0}`:     "id int64, v float64",
		"id,v\n1.0,1.0\n2.5,2\n": "id float64, v float64",
	} {
		assert.Equal(t, want, must(readAll(ctx, source.ReadConfig{}, put(t, t.TempDir(), "f.txt", text)))[0])
	}
}

func TestACharsetConvertsWholeFiles(t *testing.T) {
	for charset, texts := range map[string][2]string{
		"gbk":          {"\xc2\xa5", "楼"}, // Its bytes are valid UTF-8 too.
		"CP949":        {"\x8c\x63", "똠"},
		"cp932":        {"\x93\xfa", "日"},
		"cp936":        {"\xc2\xa5", "楼"},
		"cp850":        {"\x82", "é"},
		"latin_1":      {"\xe9", "é"},
		"windows-1252": {"\x80", "€"},
		"utf-8-sig":    {"é", "é"},
	} {
		stored, want := texts[0], `{"`+texts[1]+`":"x`+texts[1]+`"}`
		dialect := source.Dialect{Charset: charset}
		assert.Equal(t, want, must(readText(t, "f.csv", stored+"\nx"+stored+"\n", dialect))[1])
		assert.Equal(t, want, must(readText(t, "f.jsonl.gz", gzipped(`{"`+stored+`":"x`+stored+`"}`), dialect))[1])
	}
	gbk := source.Dialect{Charset: "gbk"}
	assert.Equal(t, `{"a":1}`, must(readText(t, "f.csv", "\xff\xfea\x00\n\x001\x00", gbk))[1])
	assert.ErrorContains(t, second(readText(t, "f.csv", "a\nb\n\xff\n", gbk)), "line 3 is not valid GBK")
	assert.ErrorContains(t, second(readText(t, "f.csv", "\uFEFFa\n", gbk)), "byte-order mark of UTF-8")
	assert.ErrorContains(t, second(readText(t, "f.csv", "caf\xe9\n1\n", source.Dialect{})), "name its encoding")
	assert.ErrorContains(t, second(readText(t, "f.csv", "a", source.Dialect{Charset: "runes"})), `"runes" is not known`)
	both := source.Dialect{Charset: "gbk", Encoding: charmap.Windows1252}
	assert.ErrorContains(t, second(readText(t, "f.csv", "a", both)), "set only Charset")
}

func TestANarrowHeaderIsNoTitle(t *testing.T) {
	text := "sku,b,c\n1,2,3\n" + strings.Repeat("u,v,w,x,y,z\n", 5)
	assert.ErrorContains(t, second(readText(t, "f.csv", text, source.Dialect{})), `f.csv:3": the record has 6 values`)
}

func TestOnlyRowNumbersMayLackAName(t *testing.T) {
	assert.Equal(t, []string{"a utf8", `{"a":"x"}`}, must(readText(t, "f.csv", ",a\n0,x\n", source.Dialect{})))
	assert.ErrorContains(t, second(readText(t, "f.csv", ",a\nOslo,1\n", source.Dialect{})), "value 1 has no name")
}

func TestADocumentWithAnObjectOnEachLineIsNamed(t *testing.T) {
	const start, feature = `{"type":"FeatureCollection","features":[` + "\n", `{"type":"Feature"}`
	for _, features := range []int{1, 50_000} {
		text := start + strings.Repeat(feature+",\n", features) + feature + "\n]}\n"
		assert.ErrorContains(t, second(readText(t, "f.geojson", text, source.Dialect{})), "one JSON document")
	}
	cutOff := start + feature + "\n" + feature + "\n"
	assert.ErrorContains(t, second(readText(t, "f.jsonl", cutOff, source.Dialect{})), "f.jsonl:1")
}

func TestVersionsThatWouldSortWronglyAreRefused(t *testing.T) {
	read := func(values string) error {
		ctx := hints.With(medalliontest.Context(t), hints.Hints{Columns: []hints.Column{{Name: "v", Ordered: true}}})
		text := "k,v\n1," + strings.ReplaceAll(values, "|", "\n1,") + "\n"
		return second(readAll(ctx, source.ReadConfig{}, put(t, t.TempDir(), "f.csv", text)))
	}
	for _, values := range []string{
		"1.9|1.10",
		"12/01/25|01/02/26",
		"31.12.25 10:00|01.01.26 09:00",
		"31-Dec-25|01-Jan-26",
		"31DEC25|01JAN26",
		"Dec-25|Jan-26",
		"12/2025|01/2026",
		"Wed Dec 02 10:00:00 CST 2026|Fri Dec 04 10:00:00 CST 2026",
		"11:00 AM|01:00 PM",
	} {
		assert.ErrorContains(t, read(values), `column "v" cannot put rows in order`, values)
	}
	for _, values := range []string{
		"1.90|1.10|2",
		"1.0|1.25|1.5",
		"1700000000.5|1700000000.250",
		"1.2.10|1.2.11",
		"2025-12|2026-01",
		"0/16B3748|0/16DEC48",
		"2026-01-01 10:00:00 CST|2026-01-02 09:00:00 CST",
	} {
		assert.NoError(t, read(values), values)
	}
}

func TestALateDecimalCommaChangesNoEarlierValue(t *testing.T) {
	text := "x\n" + strings.Repeat("1.234\n", 100_000) + "\"1.234,5\"\n"
	assert.Equal(t, []string{"x utf8", `{"x":"1.234"}`}, must(readText(t, "f.csv", text, source.Dialect{}))[:2])
}
