package decode

import (
	"bytes"
	"encoding/json"
	"math/big"
	"regexp"
	"strconv"
	"testing"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/require"
)

// checkValue checks one value of a column against what encoding/json makes of its text.
func checkValue(t *testing.T, text json.RawMessage, values arrow.Array, row int) {
	isNull := text == nil || string(text) == "null"
	require.Equal(t, isNull, values.IsNull(row), "%s", text)
	if isNull {
		return
	}
	switch values := values.(type) {
	case *array.Struct:
		checkObject(t, text, values, row)
	case *array.List:
		var elements []json.RawMessage
		require.NoError(t, json.Unmarshal(text, &elements))
		start, end := values.ValueOffsets(row)
		require.Len(t, elements, int(end-start))
		for i, element := range elements {
			checkValue(t, element, values.ListValues(), int(start)+i)
		}
	case *array.String:
		want := string(text)
		if text[0] == '"' {
			require.NoError(t, json.Unmarshal(text, &want))
		}
		require.Equal(t, want, values.Value(row))
	case *array.Boolean:
		require.Equal(t, string(text), values.ValueStr(row))
	case *array.Float64:
		want, err := strconv.ParseFloat(string(text), 64)
		require.NoError(t, err)
		require.Equal(t, fraction(want), fraction(values.Value(row)))
	case *array.Int64:
		require.Equal(t, wantNumber(long, string(text)), values.ValueStr(row))
	case *array.Decimal128:
		want := wantNumber(values.DataType(), string(text))
		require.Equal(t, want, new(big.Rat).SetInt(values.Value(row).BigInt()).RatString())
	default:
		require.Equal(t, byte('"'), text[0], "only a string is a %s", values.DataType())
	}
}

func checkObject(t *testing.T, text json.RawMessage, values *array.Struct, row int) {
	var members map[string]json.RawMessage
	require.NoError(t, json.Unmarshal(text, &members))
	var names Names
	for _, f := range values.DataType().(*arrow.StructType).Fields() {
		names.Add(f.Name)
	}
	byField := make([]json.RawMessage, values.NumField())
	for name, member := range members {
		at := names.Find(name)
		require.GreaterOrEqual(t, at, 0, "%q has no column", name)
		require.Nil(t, byField[at], "%q shares a column", name)
		byField[at] = member
	}
	for i, member := range byField {
		checkValue(t, member, values.Field(i), row)
	}
}

var (
	pythonWords = regexp.MustCompile(`NaN|Infinity`)

	// strictness is the reasons for which a record that encoding/json takes may be refused.
	strictness = regexp.MustCompile(`given twice|surrogate|deeper|is ambiguous|out of the column's range`)
)

func FuzzJSONAgreesWithTheStandardLibrary(f *testing.F) {
	for _, seed := range []string{
		fullRecord,
		`{"s":"\ud83d\ude00\u00e9", "p":{"a":1},"z":[{},-1.5e3]}`,
		`{"r":null,"l":1e2,"d":-Infinity}`,
		`{"a":[{"b_c":1,"d":[[true]]},{"B C":2.0,"d":[]},null],"A":[1,18446744073709551616]}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, record []byte) {
		checkIsolated(t, nil, record)
		inference := NewInference(nil, Options{})
		if err := inference.Add(record, true); err != nil {
			require.ErrorIs(t, err, errTooManyColumns)
			return
		}
		rows, err := New(arrow.NewSchema(inference.Fields(), nil), Options{Strict: true})
		require.NoError(t, err)
		reason := rows.Add(nil, record)

		text := TrimBOM(record)
		isObject := json.Valid(text) && utf8.Valid(text) && bytes.TrimSpace(text)[0] == '{'
		switch {
		case !isObject:
			require.True(t, reason != nil || json.Valid(pythonWords.ReplaceAll(text, []byte("1"))))
		case reason != nil:
			require.Regexp(t, strictness, reason.Error())
		case rows.schema.NumFields() > 0:
			rec := rows.Batch(t.Context())
			defer rec.Release()
			whole := array.RecordToStructArray(rec)
			defer whole.Release()
			checkObject(t, text, whole, 0)
		}
	})
}
