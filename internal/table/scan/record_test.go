package scan

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/apache/iceberg-go"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/internal/table/store"
)

// sampleRuns reads the runs of the sample data file, with one text replaced by another.
func sampleRuns(t *testing.T, old, replacement string) (Runs, error) {
	contents, err := os.ReadFile("testdata/format-1-runs.parquet")
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "a-runs.parquet")
	require.NoError(t, os.WriteFile(path, bytes.Replace(contents, []byte(old), []byte(replacement), 1), 0o600))
	entry, err := iceberg.NewDataFileBuilder(*iceberg.UnpartitionedSpec, iceberg.EntryContentData,
		path, iceberg.ParquetFile, nil, nil, nil, 5, int64(len(contents)))
	require.NoError(t, err)
	view := &View{FS: store.New(iceio.LocalFS{}), footers: new(footers)}
	return view.Runs(t.Context(), &File{DataFile: entry.Build(), note: &Note{}})
}

func TestStoredRunsOpenAndNewerOnesAreRefused(t *testing.T) {
	runs, err := sampleRuns(t, "", "")
	require.NoError(t, err)
	require.Equal(t, Runs{{Commit: 1, Rows: 2}, {Commit: 3, Rows: 3}}, runs)

	_, err = sampleRuns(t, `{"format":1`, `{"format":2`)
	require.ErrorContains(t, err, "format 2")
}

func TestStoredNotesOpenAndNewerOnesAreRefused(t *testing.T) {
	stored, err := os.ReadFile("testdata/notes-1.json")
	require.NoError(t, err)
	emptyHeader := []byte(avroMagic + "\x00")
	manifest := withAvroMetadata(emptyHeader, ArrivalKey, stored)
	notes, err := readNotes(manifest, 3)
	require.NoError(t, err)
	require.Equal(t, Note{Rank: 3}, notes[0])
	require.Equal(t, Note{Rank: ByRowID, copied: true}, notes[2])
	runs, err := decodeRuns(notes[1].runs, 5)
	require.NoError(t, err)
	require.Equal(t, Runs{{Commit: 1, Rank: 2, Rows: 2}, {Commit: 3, Offset: 5, Rows: 3, Guessed: true}}, runs)

	_, err = readNotes(manifest, 4)
	require.ErrorContains(t, err, "3 entries, not 4")
	_, err = readNotes(withAvroMetadata(emptyHeader, ArrivalKey, []byte(`{"format":2}`)), 3)
	require.ErrorContains(t, err, "format 2")
}

func TestManyRunsSurviveStorageAndDamagedOnesAreRefused(t *testing.T) {
	var runs Runs
	for i := range int64(5000) {
		runs = runs.Append(Run{Commit: i / 7, Rank: i % 3, Offset: 5 * i, Rows: 1 + i%2})
	}
	stored := runs.encode()
	decoded, err := decodeRuns(stored, runs.Rows())
	require.NoError(t, err)
	require.Equal(t, runs, decoded)

	_, err = decodeRuns(stored[:len(stored)/2], runs.Rows())
	require.ErrorContains(t, err, "damaged")
	_, err = decodeRuns(stored, runs.Rows()+1)
	require.ErrorContains(t, err, "cover")
}
