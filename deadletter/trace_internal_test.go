package deadletter

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/rows/batch"
)

func TestATraceKeepsTextThatIsNotUTF8(t *testing.T) {
	type row struct{ Texts []string }
	rec, err := medallion.FromStructs(t.Context(), []row{{[]string{"caf\xE9"}}})
	require.NoError(t, err)
	defer rec.Release()
	packed, err := pack(rec)
	require.NoError(t, err)
	again, err := unpack(t.Context(), packed)
	require.NoError(t, err)
	defer again.Release()
	require.Equal(t, batch.RowJSON(rec, 0), batch.RowJSON(again, 0))
}

func TestATraceThatClaimsGigabytesIsRefused(t *testing.T) {
	const magic, size, lastEmptyBlock = "\x28\xB5\x2F\xFD", "\xC0\x00\x00\x00\x00\x00\x0F\x00\x00\x00", "\x01\x00\x00"
	_, err := unpack(t.Context(), []byte(magic+size+lastEmptyBlock))
	require.ErrorContains(t, err, "its trace is damaged")
}
