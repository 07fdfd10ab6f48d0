package textfile

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/medallion/medallion/internal/testing/proptest"
	"github.com/medallion/medallion/internal/text/decode"
)

// rest returns the remaining records as "line:text", and where each can be resumed after.
func rest(t require.TestingT, r *Reader) (records []string, stops map[int]Position) {
	stops = map[int]Position{}
	for {
		record, line, err := r.Next()
		switch {
		case errors.Is(err, io.EOF):
			return records, stops
		case errors.Is(err, ErrTooLarge):
			record = []byte("too large")
		default:
			require.NoError(t, err)
		}
		records = append(records, fmt.Sprintf("%d:%s", line, record))
		if r.Resumable() {
			stops[len(records)] = r.Position()
		}
	}
}

func TestHeaderAndRecordsAreFound(t *testing.T) {
	for text, want := range map[string][]string{
		"a,b\n1,\"x\ny\"\n2,z":                           {"a,b", "2:1,\"x\ny\"", "4:2,z"},
		"a,b\n1,\"open\n2,\"x, y\"\n3,z\n":               {"a,b", "2:1,\"open", "3:2,\"x, y\"", "4:3,z"},
		"a,b\n1,\"never closed\n2,z\n":                   {"a,b", "2:1,\"never closed", "3:2,z"},
		"a,b\n1,5\" nail\n2,6\" nail\n":                  {"a,b", "2:1,5\" nail", "3:2,6\" nail"},
		"a,b\r1,2\r3,4\r":                                {"a,b", "2:1,2", "3:3,4"},
		"Report, June\n\na;b;c\nx;y;z\n;;\nu;v;w\n":      {"a;b;c", "4:x;y;z", "6:u;v;w"},
		"name;city\nSmith, J;Rome\nDoe, K;Oslo\n":        {"name;city", "2:Smith, J;Rome", "3:Doe, K;Oslo"},
		"id,name,,\nx,y,note,more\n":                     {"id,name,,", "2:x,y,note,more"},
		"a,b\n1,2\n\uFEFFa,b\n3,4\n\x1A":                 {"a,b", "2:1,2", "4:3,4"},
		"a,b\n1,2,\n3,4,\n":                              {"a,b,", "2:1,2,", "3:3,4,"},
		"sep=:\na:b\n1:2\n":                              {"sep=:\na:b", "3:1:2"},
		"a;b\n1,5;13.02.2026\n":                          {"decimal=,\ndates=dmy\na;b", "2:1,5;13.02.2026"},
		"a,b\n\"1,2\",1.234\n":                           {"decimal=?\na,b", "2:\"1,2\",1.234"},
		"a,b\n13/02/2026,02/13/2026\n":                   {"a,b", "2:13/02/2026,02/13/2026"},
		"a,b\n1," + strings.Repeat("x", 1<<20) + "\n2,y": {"a,b", "2:too large", "3:2,y"},
	} {
		r, err := Open(t.Context(), strings.NewReader(text), "f.csv", Config{Options: decode.Options{MaxBytes: 100}})
		require.NoError(t, err)
		records, _ := rest(t, r)
		assert.Equal(t, want, append([]string{string(r.Header)}, records...))
	}
}

// endless is a file of one line that never ends.
type endless struct{ read int }

func (e *endless) Seek(int64, int) (int64, error) { return 0, nil }

func (e *endless) Read(p []byte) (int, error) {
	e.read += len(p)
	return copy(p, bytes.Repeat([]byte{'x'}, len(p))), nil
}

func TestAnEndlessLineIsRefusedAtTheLimit(t *testing.T) {
	in := &endless{}
	r, err := Open(t.Context(), in, "f.jsonl", Config{})
	require.NoError(t, err)
	_, _, err = r.Next()
	require.ErrorIs(t, err, ErrTooLarge)
	assert.Less(t, in.read, decode.MaxRecordBytes+1024)
	_, err = Open(t.Context(), &endless{}, "f.csv", Config{Options: decode.Options{MaxBytes: 1 << 20}})
	require.ErrorContains(t, err, "its header: the record is larger than the limit")
}

func TestRecordsSurviveBufferBoundaries(t *testing.T) {
	proptest.Check(t, 60, func(t *rapid.T) {
		rows := rapid.SliceOfN(rapid.StringMatching("[a,\"\n]{0,12}"), 1, 8).Draw(t, "values")
		padding := strings.Repeat("p", sampleBytes-rapid.IntRange(0, 60).Draw(t, "gap"))
		var text bytes.Buffer
		w := csv.NewWriter(&text)
		w.UseCRLF = rapid.Bool().Draw(t, "crlf")
		require.NoError(t, w.Write([]string{"n", "v"}))
		for _, value := range append([]string{padding}, rows...) {
			require.NoError(t, w.Write([]string{"1", value}))
		}
		w.Flush()
		r, err := Open(t.Context(), bytes.NewReader(text.Bytes()), "f.csv", Config{})
		require.NoError(t, err)
		records, _ := rest(t, r)
		require.Len(t, records, len(rows)+1)
		for i, record := range records[1:] {
			cells, err := new(decode.Cells).Split([]byte(record), ',')
			require.NoError(t, err)
			require.Equal(t, rows[i], strings.ReplaceAll(string(cells[1].Text), "\r", ""))
		}
	})
}

func TestAPositionOutlivesAChangeOfCharset(t *testing.T) {
	const text = "a\n\xe9\xe9\xe9\nb\nc\n"
	western, err := FindCharset("cp1252")
	require.NoError(t, err)
	for _, charsets := range [][2]Charset{{{}, western}, {western, {}}, {western, western}} {
		first, err := Open(t.Context(), strings.NewReader(text), "f.csv", Config{Charset: charsets[0]})
		require.NoError(t, err)
		_, stops := rest(t, first)
		second, err := Open(t.Context(), strings.NewReader(text), "f.csv", Config{Charset: charsets[1]})
		require.NoError(t, err)
		require.NoError(t, second.Resume(stops[1]))
		records, _ := rest(t, second)
		assert.Equal(t, []string{"3:b", "4:c"}, records)
	}
}
