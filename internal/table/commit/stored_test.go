package commit

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/internal/table/scan"
)

// storedMetadata parses the sample, after replacing each old text by its new one.
func storedMetadata(t *testing.T, oldnew ...string) table.Metadata {
	t.Helper()
	text, err := os.ReadFile("testdata/metadata-1.json")
	require.NoError(t, err)
	meta, err := table.ParseMetadataString(strings.NewReplacer(oldnew...).Replace(string(text)))
	require.NoError(t, err)
	return meta
}

func TestStoredMetadataOpens(t *testing.T) {
	t.Parallel()
	meta, written := storedMetadata(t), time.Date(2026, time.June, 20, 0, 0, 0, 0, time.UTC)
	view := scan.Current(meta, nil)
	assert.Equal(t, written, scan.Time(view.Snapshot))
	assert.Equal(t, []ledgerEntry{{1, 2469766031698057495}, {2, 6414913260052317550}}, readLedger(meta))

	holds, err := Holds(meta)
	require.NoError(t, err)
	assert.Equal(t, map[string]Hold{"reports": {Format: 1, Sequence: 2, Time: written}}, holds)

	assert.Contains(t, Checkpoints(view)["silver.sales"], `\"sequence\":2`)
	assert.Contains(t, Checkpoints(view.At(&meta.Snapshots()[0], view.Schema))["silver.sales"], `\"sequence\":1`)
	newest, err := StoredCheckpoints(meta.Properties())
	require.NoError(t, err)
	assert.Equal(t, Checkpoints(view), newest)
}

func TestStoredPackOpensAndANewerOneIsRefused(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile("testdata/pack-2.json")
	require.NoError(t, err)
	values, err := StoredCheckpoints(map[string]string{packKey: string(text), checkpointPrefix + "b": "newer"})
	require.NoError(t, err)
	assert.Equal(t, map[string]string{"a": `{"format":1,"parts":{}}`, "b": "newer"}, values)

	_, err = StoredCheckpoints(map[string]string{packKey: `{"format":3}`})
	require.ErrorContains(t, err, "format 3")
	_, err = StoredCheckpoints(map[string]string{packKey: strings.Replace(string(text), "KLUv", "AAAA", 1)})
	require.ErrorContains(t, err, "cannot be read")
}

func TestStoredHoldWithANextSnapshotOpens(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile("testdata/hold-1-next.json")
	require.NoError(t, err)
	set := table.NewSetPropertiesUpdate(map[string]string{holdPrefix + "mirror": string(text)})
	meta, err := Preview(storedMetadata(t), []table.Update{set})
	require.NoError(t, err)
	holds, err := Holds(meta)
	require.NoError(t, err)
	alive := time.Date(2026, time.June, 3, 8, 0, 0, 0, time.UTC)
	assert.Equal(t, Hold{Format: 1, Sequence: 12, Next: 3055729675574597004, Time: alive}, holds["mirror"])
}

func TestNewerHoldIsRefused(t *testing.T) {
	t.Parallel()
	_, err := Holds(storedMetadata(t, `{\"format\":1,\"sequence\"`, `{\"format\":2,\"sequence\"`))
	require.ErrorContains(t, err, `"medallion.reader.reports" is not in hold format 1`)
}
