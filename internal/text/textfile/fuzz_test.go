package textfile

import (
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/text/decode"
)

var stockColumns = []string{"sku", "shelf", "stock"}

// refused stands for the values of a record that has too few or too many.
var refused = []string{"refused"}

// standardRows returns the rows that encoding/csv finds, and whether it is the judge of them.
func standardRows(text []byte, delimiter byte) (rows [][]string, ok bool) {
	r := csv.NewReader(bytes.NewReader(text))
	r.Comma, r.FieldsPerRecord = rune(delimiter), -1
	rows, err := r.ReadAll()
	hasLoneCR := bytes.Count(text, []byte("\r")) > bytes.Count(text, []byte("\r\n"))
	hasBOM := bytes.Contains(text, []byte("\uFEFF"))
	return rows, err == nil && utf8.Valid(text) && !hasLoneCR && !hasBOM
}

func isBlank(row []string) bool { return strings.Trim(strings.Join(row, ""), " \t\x1A") == "" }

// textOf decodes a record into columns of text.
func textOf(t *testing.T, rows *decode.Rows, header, record []byte) []string {
	if rows.Add(header, record) != nil {
		return refused
	}
	rec := rows.Batch(t.Context())
	defer rec.Release()
	var row []string
	for _, col := range rec.Columns() {
		row = append(row, strings.Clone(strings.ReplaceAll(col.(*array.String).Value(0), "\r\n", "\n")))
	}
	return row
}

// checkAgainstStandard checks that the records under a header are those of encoding/csv.
func checkAgainstStandard(t *testing.T, body []byte, delimiter byte) {
	want, ok := standardRows(body, delimiter)
	if !ok {
		return
	}
	header := strings.Join(stockColumns, string(rune(delimiter)))
	cfg := Config{Delimiter: delimiter, Known: decode.NewNames(stockColumns)}
	r, err := Open(t.Context(), strings.NewReader(header+"\n"+string(body)), "f.csv", cfg)
	require.NoError(t, err)
	var fields []arrow.Field
	for _, name := range stockColumns {
		fields = append(fields, arrow.Field{Name: name, Type: arrow.BinaryTypes.String, Nullable: true})
	}
	rows, err := decode.New(arrow.NewSchema(fields, nil), decode.Options{Strict: true})
	require.NoError(t, err)

	want = slices.DeleteFunc(want, isBlank)
	for record := range records(t, r) {
		if row, _ := standardRows(record, delimiter); len(row) == 1 && isBlank(row[0]) {
			continue
		}
		require.NotEmpty(t, want, "%q is one record too many", record)
		row := want[0]
		want = want[1:]
		if r.Header[len(r.Header)-1] == delimiter && len(row) == 4 && strings.TrimSpace(row[3]) == "" {
			row = row[:3]
		}
		if len(row) != len(stockColumns) {
			row = refused
		}
		require.Equal(t, row, textOf(t, rows, r.Header, record))
	}
	require.Empty(t, want)
}

func records(t *testing.T, r *Reader) func(yield func([]byte) bool) {
	return func(yield func([]byte) bool) {
		for {
			record, _, err := r.Next()
			if errors.Is(err, io.EOF) {
				return
			}
			require.NoError(t, err)
			if !yield(record) {
				return
			}
		}
	}
}

// checkTyped checks that records decode, in the types guessed from them, to the same rows
// together as alone.
func checkTyped(t *testing.T, header []byte, all [][]byte) {
	inference := decode.NewInference(nil, decode.Options{})
	if _, err := inference.Header(header); err != nil {
		return
	}
	for _, record := range all {
		require.NoError(t, inference.Add(record, false))
	}
	rows, err := decode.New(arrow.NewSchema(inference.Fields(), nil), decode.Options{})
	require.NoError(t, err)
	take := func() (taken []string) {
		rec := rows.Batch(t.Context())
		defer rec.Release()
		for _, col := range rec.Columns() {
			require.NoError(t, array.ValidateFull(col))
		}
		for i := range int(rec.NumRows()) {
			taken = append(taken, string(batch.RowJSON(rec, i)))
		}
		return taken
	}
	var alone []string
	for _, record := range all {
		if rows.Add(header, record) == nil {
			alone = append(alone, take()...)
		}
	}
	for _, record := range all {
		_ = rows.Add(header, record) // A refusal shows as a row that is missing.
	}
	require.Equal(t, alone, take())
}

// checkAsFile reads text with nothing known about it, and again from one place within it.
func checkAsFile(t *testing.T, text []byte, resumeAfter int) {
	cfg := Config{Options: decode.Options{MaxBytes: 64}}
	r, err := Open(t.Context(), bytes.NewReader(text), "f.txt", cfg)
	if err != nil {
		return
	}
	all, stops := rest(t, r)
	if r.Header != nil {
		var bare [][]byte
		for _, numbered := range all {
			_, record, _ := strings.Cut(numbered, ":")
			bare = append(bare, []byte(record))
		}
		checkTyped(t, r.Header, bare)
	}
	if pos, ok := stops[resumeAfter]; ok {
		r, err := Open(t.Context(), bytes.NewReader(text), "f.txt", cfg)
		require.NoError(t, err)
		require.NoError(t, r.Resume(pos))
		got, _ := rest(t, r)
		require.Equal(t, all, slices.Concat(all[:resumeAfter], got))
	}
}

func FuzzCSVAgreesWithTheStandardLibrary(f *testing.F) {
	for i, seed := range []string{
		"1,\"a \"\"b\"\", c\",3 June 2026 1:00 pm\r\n2,\"x\r\ny\",\n,,\n4,5\n",
		"Title\n\na;b\n1;\"x\ny\"\r\n2;\"open\n3;4",
		"a\tb\tc\t\n1,5\t1.234\t13/02/2026\t\n",
		"sep=:\ndecimal=,\ndates=dmy\nd:dt:m:t\n1.234,5:01/02/2026:(3):\"10:00\"",
		"\xFF\xFEa\x00\n\x001\x00\n\x002\x00",
		"{}\r{\"a\":1}\r",
		"a,b\n" + strings.Repeat("x", 70) + "\n1,2",
	} {
		for choice := range 4 {
			f.Add([]byte(seed), uint8(i+5*choice))
		}
	}
	f.Fuzz(func(t *testing.T, text []byte, choice uint8) {
		isGzip := bytes.HasPrefix(text, []byte("\x1F\x8B"))
		isZstd := bytes.Index(text, []byte("\xB5\x2F\xFD")) == 1 || bytes.Index(text, []byte("\x2A\x4D\x18")) == 1
		if isGzip || isZstd {
			t.Skip("decompression is not this package's")
		}
		checkAgainstStandard(t, text, decode.Delimiters[int(choice)%len(decode.Delimiters)])
		checkAsFile(t, text, int(choice)/len(decode.Delimiters)%5)
		if end := bytes.LastIndexByte(text, '\n'); end > 0 { // A table of raw records may hold any header.
			checkTyped(t, text[:end], [][]byte{text[end+1:]})
		}
	})
}
