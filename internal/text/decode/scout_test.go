package decode

import (
	"fmt"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/medallion/medallion/internal/testing/proptest"
)

// scouted shows an inference the records that any of some scouts learns from, and
// returns how many those are.
func scouted(t require.TestingT, in *Inference, lanes int, header []byte, records []string) (shown int) {
	in.NextFile()
	if header != nil {
		_, err := in.Header(header)
		require.NoError(t, err)
	}
	scouts := in.Scouts(lanes, header)
	for i, record := range records {
		show := func(to *Inference) error { return to.Add([]byte(record), header == nil) }
		if scouts[i%lanes].Learns(show) || in.Respelled() {
			require.NoError(t, show(in))
			shown++
		}
	}
	return shown
}

func drawFile(t *rapid.T) (header []byte, records []string) {
	few := func(label string, all ...string) *rapid.Generator[string] {
		return rapid.SampledFrom(rapid.SliceOfN(rapid.SampledFrom(all), 1, 4).Draw(t, label))
	}
	var record *rapid.Generator[string]
	if rapid.Bool().Draw(t, "csv") {
		header = []byte(rapid.SampledFrom([]string{"a|b|v", "A|g|v"}).Draw(t, "header"))
		cells := []string{"", "1", "10", "1.0", "0.75", "1.10", "1.9", "7,9", "9,7", "7,05", "1,25", "x", "2026-06-03"}
		first, second, third := few("first", cells...), few("second", cells...), few("third", cells...)
		record = rapid.Custom(func(t *rapid.T) string {
			return first.Draw(t, "") + "|" + second.Draw(t, "") + "|" + third.Draw(t, "")
		})
	} else {
		values := few("values", "null", "1", `"10"`, "1.5", `"x"`, `"2026-06-03"`, "[]", "[1]", `[{"a":1}]`, "{}",
			`{"a":1}`, `{"A":"x"}`, `{"b":1.5}`, "9007199254740993", "tru")
		names := few("names", "a", "A", "b", "v", "g", "G", "a_b", "A B")
		member := rapid.Custom(func(t *rapid.T) string { return `"` + names.Draw(t, "") + `":` + values.Draw(t, "") })
		record = rapid.Map(rapid.SliceOfN(member, 0, 3), func(all []string) string {
			return "{" + strings.Join(all, ",") + "}"
		})
	}
	return header, rapid.SliceOfN(record, 10, 40).Draw(t, "records")
}

func TestScoutsChangeNothingThatIsInferred(t *testing.T) {
	proptest.Check(t, 1000, func(t *rapid.T) {
		given := []arrow.Field{optional("g", double)}
		if rapid.Bool().Draw(t, "nested") {
			given[0].Type = arrow.StructOf(optional("a", long))
		}
		alone, helped := NewInference(given, Options{}), NewInference(given, Options{})
		for _, in := range []*Inference{alone, helped} {
			in.Extend()
			in.WillOrder([]string{"v"})
		}
		for range 2 {
			header, records := drawFile(t)
			require.Equal(t, len(records), scouted(t, alone, 1, header, records))
			scouted(t, helped, 3, header, records)
			require.Equal(t, alone.InFile(), helped.InFile())
		}
		require.Equal(t, fmt.Sprint(alone.Fields()), fmt.Sprint(helped.Fields()))
		require.Equal(t, alone.CheckOrder("v"), helped.CheckOrder("v"))
	})
}

func TestScoutsSpareAnInferenceWhatItKnows(t *testing.T) {
	var records []string
	for i := range 100 {
		records = append(records, fmt.Sprintf(`{"n":%d,"tags":["x%d"]}`, i, i))
	}
	in := NewInference(nil, Options{})
	assert.Equal(t, 4, scouted(t, in, 3, nil, append(records, `{"n":0.5}`)))
	assert.Equal(t, double, in.Fields()[0].Type)
}
