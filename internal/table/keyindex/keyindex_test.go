package keyindex_test

import (
	"encoding/binary"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/internal/rows/rowkey"
	"github.com/medallion/medallion/internal/table/keyindex"
	"github.com/medallion/medallion/internal/table/store"
	"github.com/medallion/medallion/medalliontest"
)

const dataFile = "s3://lake/t/data/a.parquet"

type row struct{ ID, Version int64 }

type fixture struct {
	*testing.T
	fs   *store.FS
	spec *keyindex.Spec
	path string
}

func newFixture(t *testing.T) fixture {
	schema := iceberg.NewSchema(0,
		iceberg.NestedField{ID: 1, Name: "ID", Type: iceberg.PrimitiveTypes.Int64},
		iceberg.NestedField{ID: 2, Name: "Version", Type: iceberg.PrimitiveTypes.Int64},
	)
	properties := iceberg.Properties{keyindex.MinRowsProperty: "1"}
	meta, err := table.NewMetadata(schema, nil, table.UnsortedSortOrder, t.TempDir(), properties)
	require.NoError(t, err)
	spec, err := keyindex.NewSpec(meta, schema, []int{0}, []int{1})
	require.NoError(t, err)
	return fixture{t, store.New(iceio.LocalFS{}), spec, keyindex.Location(meta, dataFile)}
}

// build indexes n rows, of which the one at pos has the key pos/2 and the version -pos.
func (f fixture) build(n int64) {
	builder := f.spec.NewBuilder(f.fs, dataFile)
	for start := int64(0); start < n; start += 777 {
		var rows []row
		for pos := start; pos < min(start+777, n); pos++ {
			rows = append(rows, row{pos / 2, -pos})
		}
		encoded, err := f.spec.Encode(nil, medalliontest.Batch(f.T, rows...).Columns())
		require.NoError(f, err)
		builder.Add(encoded)
	}
	builder.Finish()
}

func (f fixture) probe(n int64, ids ...int64) (positions []int64, err error) {
	rows := make([]row, len(ids))
	for i, id := range ids {
		rows[i].ID = id
	}
	encoder, err := rowkey.New(medalliontest.Batch(f.T, rows...).Column(0))
	require.NoError(f, err)
	hashes := encoder.Hashes(nil)
	slices.SortFunc(hashes, rowkey.Hash.Compare)
	index, err := f.spec.Open(f.fs, dataFile, n)
	if err != nil {
		return nil, err
	}
	defer index.Close()
	err = index.Probe(f.Context(), keyindex.NewSet(hashes), func(_ int, pos int64, version []byte) {
		assert.Equal(f, -pos, rowkey.Int(version))
		positions = append(positions, pos)
	})
	return positions, err
}

func TestProbeFindsEveryRowOfAKeyAndNoOther(t *testing.T) {
	for _, n := range []int64{1, 15, 16, 17, 4000, 200_000} {
		f := newFixture(t)
		f.build(n)
		for _, step := range []int64{1, 3, 1001} { // So many absent keys also match some fingerprints.
			var ids, want []int64
			for id := int64(0); id < 3*n/4+1; id += step {
				ids = append(ids, id)
				want = append(want, slices.DeleteFunc([]int64{2 * id, 2*id + 1}, func(pos int64) bool { return pos >= n })...)
			}
			got, err := f.probe(n, ids...)
			require.NoError(t, err)
			require.True(t, slices.Equal(want, got), "%d rows, every %d", n, step)
		}
	}
}

func TestDamageIsAnErrorOrHarmless(t *testing.T) {
	f := newFixture(t)
	f.build(1000)
	good, err := os.ReadFile(f.path)
	require.NoError(t, err)
	failures := 0
	for at := 0; at < len(good); at += 53 {
		bad := slices.Clone(good)
		bad[at] ^= 1
		require.NoError(t, os.WriteFile(f.path, bad, 0o600))
		if got, err := f.probe(1000, 7, 499, 500); err != nil {
			failures++
		} else {
			require.Equal(t, []int64{14, 15, 998, 999}, got)
		}
	}
	assert.Positive(t, failures)
}

func (f fixture) install(sample string) {
	contents, err := os.ReadFile(filepath.Join("testdata", sample))
	require.NoError(f, err)
	require.NoError(f, f.fs.WriteFile(f.path, contents))
}

func TestStoredSampleOpens(t *testing.T) {
	f := newFixture(t)
	f.install("format-2")
	got, err := f.probe(140, 3, 69, 70)
	require.NoError(t, err)
	assert.Equal(t, []int64{6, 7, 138, 139}, got)
}

func TestAnIndexOfFormat1IsRefusedAndReplaced(t *testing.T) {
	f := newFixture(t)
	f.install(filepath.Base(f.path))
	_, err := f.probe(40, 3)
	require.ErrorContains(t, err, "damaged")

	f.build(40)
	got, err := f.probe(40, 3, 19, 20)
	require.NoError(t, err)
	assert.Equal(t, []int64{6, 7, 38, 39}, got)
}

func TestAnIndexGivesBackEveryBitOfItsEntries(t *testing.T) {
	all := []int{0, 2, 9, 18}
	const noSpareBits = 1<<20 + 1
	for n, widths := range map[int64][]int{1: all, 128: all, 129: all, 9000: all, noSpareBits: {0}} {
		for _, width := range widths {
			f := newFixture(t)
			f.spec.Width = width
			random := rand.New(rand.NewPCG(1, 2))
			var want keyindex.Rows
			for pos := range n {
				want = binary.LittleEndian.AppendUint64(want, random.Uint64())
				want = binary.LittleEndian.AppendUint64(want, random.Uint64())
				noise := pos / 128 % 65 // The bits that vary, from block to block.
				version := binary.BigEndian.AppendUint64(make([]byte, 2), random.Uint64()>>noise)
				want = append(want, binary.BigEndian.AppendUint64(version, random.Uint64()>>noise)[18-width:]...)
			}
			builder := f.spec.NewBuilder(f.fs, dataFile)
			builder.Add(want)
			builder.Finish()

			index, err := f.spec.Open(f.fs, dataFile, n)
			require.NoError(t, err)
			head, err := index.Rows(0, n/3)
			require.NoError(t, err)
			tail, err := index.Rows(n/3, n)
			require.NoError(t, err)
			index.Close()
			require.True(t, slices.Equal(want, slices.Concat(head, tail)), "%d rows of width %d", n, width)
		}
	}
}

func TestAKeyThatDiffersInAnyOneBitIsNotFound(t *testing.T) {
	const n = 3000
	f := newFixture(t)
	f.build(n)
	index, err := f.spec.Open(f.fs, dataFile, n)
	require.NoError(t, err)
	defer index.Close()
	rows, err := index.Rows(77, 78)
	require.NoError(t, err)
	stored, _ := f.spec.At(rows, 0)
	matches := func(h rowkey.Hash) (found int) {
		keys := keyindex.NewSet([]rowkey.Hash{h})
		require.NoError(t, index.Probe(t.Context(), keys, func(int, int64, []byte) { found++ }))
		return found
	}
	require.Equal(t, 2, matches(stored))
	for bit := range 64 {
		assert.Zero(t, matches(rowkey.Hash{Hi: stored.Hi ^ 1<<bit, Lo: stored.Lo}), "high bit %d", bit)
		assert.Zero(t, matches(rowkey.Hash{Hi: stored.Hi, Lo: stored.Lo ^ 1<<bit}), "low bit %d", bit)
	}
}
