package decode

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestANaturalNumberEndsAtAnyByteButADigit(t *testing.T) {
	const number, rest = "9182736450918273645", "1234567890"
	for length := 1; length <= len(number); length++ {
		for after := range byte(255) {
			if isDigit(after) {
				continue
			}
			text := append(append([]byte(number[:length]), after), rest...)
			require.Equal(t, length, digits(text), "%q", text)

			want := number[:length]
			if length > 18 || after == '.' || after == 'e' || after == 'E' {
				want = ""
			}
			value, n := natural(text)
			require.Equal(t, want, strconv.FormatUint(value, 10)[:n], "%q", text)
		}
	}
	for text, want := range map[string]int{"0": 1, "01": 0, "-1": 0, "null": 0} {
		_, n := natural(fmt.Appendf(nil, "%s,%s", text, rest))
		require.Equal(t, want, n, text)
	}
}
