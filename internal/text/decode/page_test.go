package decode

import (
	"encoding/binary"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

// longIn returns the digits of the value that quickLong takes from the start of text, if any.
func longIn(text []byte) string {
	var p page
	p.fill(text)
	c := &column{data: make([]byte, 0, 8)}
	if quickLong(c, &p, 0) == 0 {
		return ""
	}
	return strconv.FormatUint(binary.NativeEndian.Uint64(c.data), 10)
}

func TestANaturalNumberEndsAtAnyByteButADigit(t *testing.T) {
	const number, rest = "9182736450918273645", "1234567890"
	var p page
	for length := 1; length <= len(number); length++ {
		for after := range byte(255) {
			if isDigit(after) {
				continue
			}
			text := append(append([]byte(number[:length]), after), rest...)
			require.Equal(t, length, digits(text), "%q", text)

			want := number[:length]
			p.fill(text)
			value, n := p.digits(0)
			require.EqualValues(t, length, n, "%q", text)
			require.Equal(t, want, strconv.FormatUint(value, 10), "%q", text)

			if length > 18 || after != ',' && after != '}' {
				want = ""
			}
			require.Equal(t, want, longIn(text), "%q", text)
		}
	}
	for text, want := range map[string]string{"0": "0", "01": "", "-1": "", "null": ""} {
		require.Equal(t, want, longIn([]byte(text+","+rest)), text)
	}
}
