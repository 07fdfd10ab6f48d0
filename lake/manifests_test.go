package lake_test

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"

	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/maintenance/health"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/merge"
)

const (
	asBytes = `"name":"code","type":["null","bytes"]`
	asFixed = `"name":"code","type":["null",{"type":"fixed","name":"fixed_1","size":1}]`
)

var codes = withID(optional("code", &arrow.FixedSizeBinaryType{ByteWidth: 1}))

// codeTable returns a table with rows and a delete file in a partition by a fixed value.
func codeTable(t *testing.T) (*lake.Table, []iceberg.ManifestFile) {
	t.Helper()
	ctx, l := medalliontest.Context(t), medalliontest.Lake(t)
	table, err := l.EnsureTable(ctx, "a.b", codes, lake.TableConfig{PartitionBy: []string{"code"}})
	require.NoError(t, err)
	_, err = table.Append(ctx, jsonRows(t, codes, `{"id": 1, "code": "AA=="}, {"id": 2, "code": "AA=="}`))
	require.NoError(t, err)
	cfg := merge.Config{Key: []string{"id"}, Mode: merge.MergeOnRead}
	_, err = merge.Rows(ctx, table, jsonRows(t, codes, `{"id": 2, "code": "/w=="}`), cfg)
	require.NoError(t, err)

	loaded := load(t, l)
	files, err := loaded.FS(ctx)
	require.NoError(t, err)
	manifests, err := loaded.CurrentSnapshot().Manifests(files)
	require.NoError(t, err)
	return table, manifests
}

// redeclare replaces part of a manifest's Avro schema. Its entries are encoded anew, or
// else keep their bytes.
func redeclare(t *testing.T, m iceberg.ManifestFile, from, to string, encode bool) {
	t.Helper()
	path := strings.TrimPrefix(m.FilePath(), "file://")
	contents, err := os.ReadFile(path)
	require.NoError(t, err)
	r, err := ocf.NewReader(bytes.NewReader(contents))
	require.NoError(t, err)
	metadata, stored := r.Metadata(), r.Schema()
	require.Contains(t, string(metadata["avro.schema"]), from)
	declared := strings.Replace(string(metadata["avro.schema"]), from, to, 1)
	if encode {
		stored = avro.MustParse(declared)
	}
	delete(metadata, "avro.schema")
	delete(metadata, "avro.codec")

	var out bytes.Buffer
	w, err := ocf.NewWriter(&out, stored, ocf.WithSchema(declared), ocf.WithMetadata(metadata))
	require.NoError(t, err)
	for range m.AddedDataFiles() + m.ExistingDataFiles() + m.DeletedDataFiles() {
		var entry map[string]any
		require.NoError(t, r.Decode(&entry))
		require.NoError(t, w.Encode(entry))
	}
	require.NoError(t, w.Close())
	require.NoError(t, os.WriteFile(path, out.Bytes(), 0o600))
}

func TestManifestsReadAsJavaAndAsAvroWriteThem(t *testing.T) {
	for name, c := range map[string]struct {
		declared string
		encode   bool
	}{
		"a name that is not ASCII":       {declared: strings.Replace(asBytes, "code", "지역_é", 1)},
		"a fixed value after its length": {declared: asFixed},
		"a fixed value alone":            {declared: asFixed, encode: true},
	} {
		t.Run(name, func(t *testing.T) {
			ctx := medalliontest.Context(t)
			table, manifests := codeTable(t)
			for _, m := range manifests {
				redeclare(t, m, asBytes, c.declared, c.encode)
			}
			for code, id := range map[byte]int64{0x00: 1, 0xff: 2} {
				rows, err := lake.ReadStructs[keyOnly](ctx, table, lake.Query{Where: lake.Equal("code", []byte{code})})
				require.NoError(t, err)
				assert.Equal(t, []keyOnly{{id}}, rows)
			}
			report, err := health.Inspect(ctx, table, health.Thresholds{})
			require.NoError(t, err)
			assert.Len(t, report.Partitions, 2)
		})
	}
}

func TestTwoPartitionFieldsOfOneTypeAreBothRead(t *testing.T) {
	const first, second = `"00000000-0000-0000-0000-000000000001"`, `"ffffffff-0000-0000-0000-000000000000"`
	for row, dt := range map[string]arrow.DataType{
		`{"id": 1, "a": "AAA=", "b": "AAE="}`:                &arrow.FixedSizeBinaryType{ByteWidth: 2},
		`{"id": 1, "a": ` + first + `, "b": ` + second + `}`: extensions.NewUUIDType(),
	} {
		ctx, schema := medalliontest.Context(t), withID(optional("a", dt), optional("b", dt))
		cfg := lake.TableConfig{PartitionBy: []string{"a", "b"}}
		table, err := medalliontest.Lake(t).EnsureTable(ctx, "a.b", schema, cfg)
		require.NoError(t, err)
		for range 2 {
			_, err = table.ReplacePartitions(ctx, jsonRows(t, schema, row))
			require.NoError(t, err)
		}
		medalliontest.AssertTable(t, table, keyOnly{1})
		assertRow(t, table, 1, row)
	}
}
