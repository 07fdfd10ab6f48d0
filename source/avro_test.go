package source_test

import (
	"bytes"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"

	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/source"
)

func avroOf(t testing.TB, schema string, opts []ocf.WriterOpt, records ...map[string]any) string {
	var out bytes.Buffer
	w := must(ocf.NewWriter(&out, avro.MustParse(schema), opts...))
	for _, record := range records {
		require.NoError(t, w.Encode(record))
	}
	require.NoError(t, w.Close())
	return out.String()
}

const everyType = `{"type":"record","name":"R","fields":[
	{"name":"i","type":"int"},{"name":"f","type":"float"},{"name":"d","type":["double","null"]},
	{"name":"b","type":"boolean"},{"name":"raw","type":{"type":"fixed","name":"F","size":2}},
	{"name":"e","type":{"type":"enum","name":"E","symbols":["A","B"]}},
	{"name":"day","type":{"type":"int","logicalType":"date"}},
	{"name":"at","type":{"type":"long","logicalType":"timestamp-millis"}},
	{"name":"time","type":{"type":"int","logicalType":"time-millis"}},
	{"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":5,"scale":2}},
	{"name":"m","type":{"type":"map","values":"long"}},{"name":"either","type":["long","string"]},
	{"name":"tree","type":{"type":"record","name":"T","fields":[{"name":"next","type":["null","T"]}]}}]}`

func everyValue() map[string]any {
	before1970 := time.Date(1969, 12, 31, 23, 59, 59, 999e6, time.UTC)
	return map[string]any{
		"i": -3, "f": float32(0.1), "d": math.Inf(-1), "b": true, "raw": []byte{1, 2}, "e": "B",
		"day": -1, "at": before1970, "time": 90 * time.Minute, "price": big.NewRat(-5, 4),
		"m": map[string]int64{"k": 1}, "either": int64(7), "tree": map[string]any{"next": map[string]any{"next": nil}},
	}
}

func TestAvroFilesKeepTheirTypesInEveryCodec(t *testing.T) {
	want := []string{
		"i int32, f float32, d float64, b bool, raw binary, e utf8, day date32, at timestamp, time time64, " +
			"price decimal, m map, either utf8, tree struct",
		`{"i":-3,"f":0.1,"d":"-Inf","b":true,"raw":"AQI=","e":"B","day":"1969-12-31","at":"1969-12-31T23:59:59.999Z",` +
			`"time":"01:30:00","price":"-1.25","m":[{"key":"k","value":1}],"either":"7","tree":{"next":"{\"next\":null}"}}`,
	}
	for _, codec := range []ocf.Codec{nil, ocf.DeflateCodec(1), ocf.SnappyCodec(), ocf.MustZstdCodec(nil, nil)} {
		var opts []ocf.WriterOpt
		if codec != nil {
			opts = append(opts, ocf.WithCodec(codec))
		}
		path := put(t, t.TempDir(), "no-extension", avroOf(t, everyType, opts, everyValue()))
		assert.Equal(t, want, must(readAll(medalliontest.Context(t), source.ReadConfig{}, path)))
	}
}

const numberedRows = 100_000

// numbered returns a file whose nth record has the text n, in blocks of some size.
func numbered(t *testing.T, blockRows int) string {
	var records []map[string]any
	for n := range numberedRows {
		records = append(records, map[string]any{"n": strconv.Itoa(n)})
	}
	schema := `{"type":"record","name":"R","fields":[{"name":"n","type":"string"}]}`
	return avroOf(t, schema, []ocf.WriterOpt{ocf.WithBlockCount(blockRows), ocf.WithBlockBytes(1 << 20)}, records...)
}

func TestAnAvroFileIsResumedAndOneThatIsCutOffIsNamed(t *testing.T) {
	for _, blockRows := range []int{1000, numberedRows / 2} {
		contents, dir := numbered(t, blockRows), t.TempDir()
		put(t, dir, "a.avro", contents)
		ctx, p := medalliontest.Context(t), &process[source.Record]{t: t}
		first := must(p.read(ctx, must(source.NewFiles(source.FilesConfig{Path: dir})), 1))
		rest := must(p.read(ctx, must(source.NewFiles(source.FilesConfig{Path: dir})), -1))
		require.NotEmpty(t, rest)
		require.Len(t, append(first, rest...), numberedRows)
		for n, record := range append(first, rest...) {
			require.Equal(t, fmt.Sprintf(`%d {"n":"%d"}`, n+1, n), fmt.Sprintf("%d %s", record.Line, record.Payload))
		}

		put(t, dir, "b.avro", contents[:len(contents)-3])
		want := fmt.Sprintf(`"b.avro": after record %d`, numberedRows-blockRows)
		assert.ErrorContains(t, second(newLines(p, source.FilesConfig{Path: dir})), want)
	}
}

func TestTheFirstBadRecordOfAnAvroFileIsNamed(t *testing.T) {
	spoil := strings.NewReplacer("\n20000", "\n2\xff000", "\n40000", "\n4\xff000") // A length of 5 is a newline.
	path := put(t, t.TempDir(), "a.avro", spoil.Replace(numbered(t, 1000)))
	_, err := readAll(medalliontest.Context(t), source.ReadConfig{}, path)
	assert.ErrorContains(t, err, "record 20001: a string in the Avro record is not UTF-8")
}

func FuzzAvroFilesGiveRowsOrANamedError(f *testing.F) {
	f.Add([]byte(avroOf(f, everyType, nil, everyValue(), everyValue())))
	f.Add([]byte("Obj\x01\x01"))
	f.Fuzz(func(t *testing.T, contents []byte) {
		path := put(t, t.TempDir(), "a.avro", string(contents))
		if _, err := readAll(medalliontest.Context(t), source.ReadConfig{}, path); err != nil {
			require.ErrorContains(t, err, "a.avro")
		}
	})
}

func TestAFirstAvroBlockThatDeniesItsRecordsIsNamed(t *testing.T) {
	contents, dir := numbered(t, 10), t.TempDir()
	sync := contents[len(contents)-16:]
	count := strings.Index(contents, sync) + len(sync)
	put(t, dir, "a.avro", contents[:count]+"\x00"+contents[count+1:])
	_, err := newLines(&process[source.Record]{t: t}, source.FilesConfig{Path: dir})
	assert.ErrorContains(t, err, `"a.avro": the block that ends with record 0`)
}
