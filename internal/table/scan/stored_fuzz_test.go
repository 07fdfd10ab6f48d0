package scan_test

import (
	"bytes"
	"compress/flate"
	"encoding/binary"
	"encoding/json"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"
	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"
	"github.com/zeebo/xxh3"

	"github.com/medallion/medallion/internal/rows/rowkey"
	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/keyindex"
	"github.com/medallion/medallion/internal/table/manifest"
	"github.com/medallion/medallion/internal/table/metafile"
	"github.com/medallion/medallion/internal/table/partition"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/table/store"
	"github.com/medallion/medallion/internal/testing/fuzztest"
)

func FuzzStoredTableFiles(f *testing.F) { fuzztest.Fuzz(f, tableFormats(f)) }

func TestDamagedTableFilesAreRefusedOrUsable(t *testing.T) { fuzztest.Sweep(t, tableFormats(t)) }

func tableFormats(t testing.TB) []fuzztest.Format {
	return slices.Concat(
		[]fuzztest.Format{indexFormat(t), runsFormat(), notesFormat(t), manifestFormat(t)},
		metadataFormats(t),
	)
}

var twoLongs = iceberg.NewSchema(0,
	iceberg.NestedField{ID: 1, Name: "ID", Type: iceberg.PrimitiveTypes.Int64},
	iceberg.NestedField{ID: 2, Name: "Version", Type: iceberg.PrimitiveTypes.Int64},
)

func fsWith(t testing.TB, location string, contents []byte) *store.FS {
	files := iceio.NewMemFS()
	require.NoError(t, files.WriteFile(location, contents))
	return store.New(files)
}

// indexFormat has a key index without its checksum, which is then made to fit.
func indexFormat(t testing.TB) fuzztest.Format {
	const dataFile, rows = "s3://lake/t/data/a.parquet", 140
	meta, err := table.NewMetadata(twoLongs, nil, table.UnsortedSortOrder, "mem://t", nil)
	require.NoError(t, err)
	spec, err := keyindex.NewSpec(meta, twoLongs, []int{0}, []int{1})
	require.NoError(t, err)
	sample := fuzztest.Samples(t, "../keyindex/testdata/format-2")[0]
	block, sum := sample[:len(sample)-8], sample[len(sample)-8:]
	seed := binary.LittleEndian.Uint64(sum) ^ xxh3.Hash(block)
	open := func(t testing.TB, stored []byte) (*keyindex.Index, error) {
		return spec.Open(fsWith(t, keyindex.Location(meta, dataFile), stored), dataFile, rows)
	}
	index, err := open(t, sample)
	require.NoError(t, err)
	entries, err := index.Rows(0, rows)
	require.NoError(t, err)
	var hashes []rowkey.Hash
	for pos := 0; pos < rows; pos += 2 { // Each key has two rows.
		hash, _ := spec.At(entries, pos)
		hashes = append(hashes, hash)
	}
	slices.SortFunc(hashes, rowkey.Hash.Compare)
	keys := keyindex.NewSet(hashes)

	check := func(t *testing.T, stored []byte) error {
		stored = append(stored, block[min(len(stored), len(block)):]...)[:len(block)]
		stored = binary.LittleEndian.AppendUint64(stored, xxh3.Hash(stored)^seed)
		index, err := open(t, stored)
		require.NoError(t, err)
		defer index.Close()
		_, _ = index.Rows(1, rows)
		last := int64(-1)
		return index.Probe(t.Context(), keys, func(_ int, pos int64, _ []byte) {
			require.True(t, last < pos && pos < rows, "row %d follows row %d", pos, last)
			last = pos
		})
	}
	return fuzztest.Format{Name: "key index", Samples: [][]byte{block}, Check: check}
}

func checkRuns(t *testing.T, stored []byte, rows int64) error {
	runs, err := scan.DecodeRuns(stored, rows)
	if err != nil {
		return err
	}
	recorded, _ := runs.Record(0)
	again, err := scan.DecodeRuns(recorded, rows)
	require.NoError(t, err)
	require.Equal(t, runs, again)
	require.Equal(t, rows, runs.Take(rows).Rows())
	require.Empty(t, runs)
	return nil
}

// runsFormat has the runs of a file before their compression.
func runsFormat() fuzztest.Format {
	stored, _ := scan.Runs{{Commit: 1, Rank: 2, Rows: 2}, {Commit: 3, Offset: 5, Rows: 3, Guessed: true}}.Record(0)
	plain, _ := io.ReadAll(flate.NewReader(bytes.NewReader(stored)))
	check := func(t *testing.T, plain []byte) error {
		_ = checkRuns(t, plain, 5)
		header := binary.LittleEndian.AppendUint16([]byte{1}, uint16(len(plain)))
		return checkRuns(t, append(binary.LittleEndian.AppendUint16(header, ^uint16(len(plain))), plain...), 5)
	}
	return fuzztest.Format{Name: "runs", Samples: [][]byte{plain}, Check: check}
}

func notesFormat(t testing.TB) fuzztest.Format {
	emptyHeader := []byte("Obj\x01\x00")
	check := func(t *testing.T, stored []byte) error {
		_, _ = scan.ReadNotes(append([]byte("Obj\x01"), stored...), 3)
		notes, err := scan.ReadNotes(scan.WithAvroMetadata(emptyHeader, scan.ArrivalKey, stored), 3)
		if err != nil || notes == nil {
			return err
		}
		again, err := scan.ReadNotes(scan.WithNotes(emptyHeader, notes), 3)
		require.NoError(t, err)
		require.Equal(t, notes, again)
		return nil
	}
	return fuzztest.Format{Name: "notes", Samples: fuzztest.Samples(t, "testdata/notes-1.json"), Check: check}
}

// manifestFormat has a manifest that is not compressed, and that lacks the fields which
// the quick reader passes over.
func manifestFormat(t testing.TB) fuzztest.Format {
	const schema = `{"type":"record","name":"e","fields":[{"name":"status","type":"int"},` +
		`{"name":"snapshot_id","type":["null","long"]},{"name":"data_file","type":{"type":"record","name":"f","fields":[` +
		`{"name":"file_path","type":"string"},{"name":"partition","type":{"type":"record","name":"p","fields":[` +
		`{"name":"ID","type":["null","long"],"field-id":1000}]}},{"name":"record_count","type":"long"},` +
		`{"name":"file_size_in_bytes","type":"long"},{"name":"split_offsets","type":{"type":"array","items":"long"}}]}}]}`
	var sample bytes.Buffer
	w, err := ocf.NewWriter(&sample, avro.MustParse(schema), ocf.WithSchema(schema), ocf.WithSyncMarker([16]byte{1}))
	require.NoError(t, err)
	for status := range 3 {
		file := map[string]any{
			"file_path":          "a.parquet",
			"partition":          map[string]any{"ID": int64(7)},
			"record_count":       int64(5),
			"file_size_in_bytes": int64(900),
			"split_offsets":      []int64{4},
		}
		require.NoError(t, w.Encode(map[string]any{"status": status, "snapshot_id": int64(1), "data_file": file}))
	}
	require.NoError(t, w.Close())

	const location = "mem://t/m.avro"
	listed := iceberg.NewManifestFile(2, location, 1, 0, 1).AddedFiles(1).ExistingFiles(1).Build()
	byID := iceberg.PartitionField{SourceIDs: []int{1}, FieldID: 1000, Name: "ID", Transform: iceberg.IdentityTransform{}}
	spec := partition.Resolve(iceberg.NewPartitionSpec(byID), twoLongs)
	check := func(t *testing.T, stored []byte) error {
		var with, without []manifest.Entry
		files := fsWith(t, location, stored)
		if err := manifest.Each(files, listed, nil, func(e manifest.Entry) { without = append(without, e) }); err != nil {
			return err
		}
		require.GreaterOrEqual(t, len(without), 2, "a file is missing")
		err := manifest.Each(files, listed, spec, func(e manifest.Entry) {
			require.Len(t, e.Part.Values, 1)
			e.Part = partition.Value{}
			with = append(with, e)
		})
		if err == nil {
			require.Equal(t, without, with)
		}
		return err
	}
	return fuzztest.Format{Name: "manifest", Samples: [][]byte{sample.Bytes()}, Check: check}
}

// useProperties reads all that this library keeps in a table's properties and summaries.
func useProperties(t *testing.T, meta table.Metadata) error {
	view := scan.Current(meta, nil)
	commit.Checkpoints(view)
	now := time.Date(2026, time.June, 21, 0, 0, 0, 0, time.UTC)
	if s, err := view.AsOf(now); err == nil {
		require.False(t, scan.Time(s).After(now))
	}
	_, _ = view.CurrentAt(now)
	if spec := keyindex.TableSpec(meta, view.Schema); spec != nil {
		require.NotEmpty(t, spec.Key)
	}
	holds, err := commit.Holds(meta)
	for _, h := range holds {
		require.Equal(t, 1, h.Format)
	}
	return err
}

// checkMetadata checks that a commit to a file which opens leaves one that opens, with the
// change and every member that it had.
func checkMetadata(t *testing.T, stored []byte) error {
	const location = "mem://t/1.metadata.json"
	files := fsWith(t, location, stored)
	file, err := metafile.Load(files, location)
	if err != nil {
		return err
	}
	_, _ = metafile.Loss(files, location, file.Meta)
	_, err = metafile.Exact(files, location, file.Meta)
	require.NoError(t, err)
	set := table.NewSetPropertiesUpdate(iceberg.Properties{"changed": "yes"})
	changed, err := table.UpdateTableMetadata(file.Meta, []table.Update{set}, "")
	if err != nil {
		return err
	}
	next, err := file.Next(changed)
	if err != nil {
		return err
	}
	reread, err := table.ParseMetadataBytes(next.JSON)
	require.NoError(t, err)
	require.Equal(t, changed.Properties(), reread.Properties())
	var before, after map[string]json.RawMessage
	require.NoError(t, json.Unmarshal(stored, &before))
	require.NoError(t, json.Unmarshal(next.JSON, &after))
	require.Equal(t, before["novel"], after["novel"])
	return useProperties(t, file.Meta)
}

func metadataFormats(t testing.TB) []fuzztest.Format {
	var compact bytes.Buffer
	require.NoError(t, json.Compact(&compact, fuzztest.Samples(t, "../commit/testdata/metadata-1.json")[0]))
	foreign := append([]byte(`{"novel":[1.0],`), compact.Bytes()[1:]...)
	formats := []fuzztest.Format{{Name: "metadata", Samples: [][]byte{foreign}, Check: checkMetadata}}

	meta, err := table.ParseMetadataBytes(foreign)
	require.NoError(t, err)
	for _, sample := range [][2]string{
		{"medallion.reader.reports", meta.Properties()["medallion.reader.reports"]},
		{"medallion.rollbacks", "1781913600000:2469766031698057495:1781913600001"},
		{keyindex.Property, `{"key":[1],"version":[2]}`},
	} {
		check := func(t *testing.T, stored []byte) error {
			set := table.NewSetPropertiesUpdate(iceberg.Properties{sample[0]: string(stored)})
			changed, err := table.UpdateTableMetadata(meta, []table.Update{set}, "")
			require.NoError(t, err)
			return useProperties(t, changed)
		}
		formats = append(formats, fuzztest.Format{Name: sample[0], Samples: [][]byte{[]byte(sample[1])}, Check: check})
	}
	return formats
}
