package decode

import (
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/testing/proptest"
)

var (
	quickColumns = []arrow.Field{optional("l", long), optional("d", double), optional("s", arrow.BinaryTypes.String)}
	quickSchema  = arrow.NewSchema(append([]arrow.Field{optional("r", arrow.StructOf(quickColumns...))},
		quickColumns...), nil)
	quickOptions = []Options{{}, {Strict: true}, {StraysOf: "r", Exact: true}}
)

// outcome describes all that a record does to some rows, which it leaves empty.
func outcome(t *testing.T, rows *Rows, record string) string {
	err := rows.Add(nil, []byte(record))
	rec := rows.Batch(t.Context())
	defer rec.Release()
	if err != nil {
		return err.Error()
	}
	return fmt.Sprint(string(batch.RowJSON(rec, 0)), rows.Strays())
}

// checkForgetful compares rows that have seen other records, and have room, with rows that have neither.
func checkForgetful(t *testing.T, check require.TestingT, records ...string) {
	for _, opts := range quickOptions {
		used, err := New(quickSchema, opts)
		require.NoError(check, err)
		roomy := `"s":"` + strings.Repeat("x", 100) + `"`
		outcome(t, used, `{"r":{`+roomy+`},`+roomy+`}`)
		for _, record := range records {
			fresh, err := New(quickSchema, opts)
			require.NoError(check, err)
			require.Equal(check, outcome(t, fresh, record), outcome(t, used, record), "%.200q", record)
		}
	}
}

var (
	someValue = rapid.OneOf(
		rapid.StringMatching(`-?[0-9]{1,20}`),
		rapid.StringMatching(`-?[0-9]{1,10}\.[0-9]{0,10}(e[0-9])?`),
		rapid.StringMatching(`"([a-zé ]{0,9}(\\["\\/nux]|\\u00e9|\t)?){0,3}"`),
		rapid.SampledFrom([]string{"0", "1", "12", `"a"`, "null", "nul", "true", "[1]", "{}", "", "1\x00"}),
	)
	someName = rapid.SampledFrom([]string{"l", "d", "s", "x", "y", "L", "a long unwanted name", "a long unneeded name"})
	someGap  = rapid.SampledFrom([]string{"", "", "", "", "", "", " ", "\n"})
)

func someObject(t *rapid.T, nested bool) string {
	var members []string
	for _, name := range rapid.SliceOfN(someName, 0, 4).Draw(t, "names") {
		members = append(members, fmt.Sprintf("%q:%s%s", name, someGap.Draw(t, "gap"), someValue.Draw(t, "value")))
	}
	if nested {
		members = append(members, `"r":`+someObject(t, false))
	}
	return "{" + strings.Join(members, ","+someGap.Draw(t, "gap")) + "}"
}

func TestARecordDecodesAlikeWhateverCameBefore(t *testing.T) {
	proptest.Check(t, 1500, func(rt *rapid.T) {
		first, second := someObject(rt, true), someObject(rt, rapid.Bool().Draw(rt, "nested"))
		at := rapid.IntRange(0, len(first)-1).Draw(rt, "at")
		edited := first[:at] + rapid.StringMatching(`[0-9a-z",:{}. ]{0,2}`).Draw(rt, "edit") + first[at+1:]
		checkForgetful(t, rt, first, first, edited, first, first[:at], second, second, first)
	})
}

func TestEachValueReadsAlikeFromAPage(t *testing.T) {
	proptest.Check(t, 3000, func(rt *rapid.T) {
		record := fmt.Sprintf(`{%q:%s}`, someName.Draw(rt, "name"), someValue.Draw(rt, "value"))
		checkForgetful(t, rt, record, record)
	})
}

func TestRecordsAroundThePagesSizeDecodeAlike(t *testing.T) {
	const end = `"l":12,"d":1.5,"s":"a"}`
	rows, err := New(quickSchema, Options{})
	require.NoError(t, err)
	rows.Grow(1)
	for _, size := range []int{100, maxPageText - 1, maxPageText, maxPageText + 1, 1 << 16, 1<<16 + 100, 100} {
		record := "{" + strings.Repeat(" ", size-len(end)-1) + end
		require.Equal(t, `{"r":null,"l":12,"d":1.5,"s":"a"}[]`, outcome(t, rows, record), size)
		require.Equal(t, errCutOff.Error(), outcome(t, rows, record[:size-1]), size)
	}
}

func FuzzRecordsDecodeAlikeWhateverCameBefore(f *testing.F) {
	f.Add(`{"x":"a","l":1,"r":{"d":1.25,"s":"\n","y":2}}`, `{"x":"b","l":01,"r":{"d":1.,"s":"\u","y":2}}`)
	f.Fuzz(func(t *testing.T, first, second string) { checkForgetful(t, t, first, first, second, first) })
}
