package source_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	iceio "github.com/apache/iceberg-go/io"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/checkpoint"
	"github.com/medallion/medallion/internal/run/state"
	"github.com/medallion/medallion/internal/table/store"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/maintenance"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/pipeline"
	"github.com/medallion/medallion/source"
)

func TestACommitAfterManyFilesStoresOnlyWhatIsNew(t *testing.T) {
	ctx, dir := medalliontest.Context(t), filepath.Join(t.TempDir(), "in")
	bronze := medalliontest.Table[source.Record](t, medalliontest.Lake(t), "bronze.raw", lake.TableConfig{})
	written := 0
	ingest := func(files int) (rows int64, saved medallion.State) {
		for range files {
			put(t, dir, fmt.Sprint(written, ".csv"), "v\n1\n")
			written++
		}
		stage := pipeline.Stage{Name: "bronze", Target: bronze, Source: must(source.NewFiles(source.FilesConfig{Path: dir}))}
		rows = must(stage.Run(ctx)).Inserted
		must(maintenance.Expire(ctx, bronze, maintenance.ExpireConfig{OlderThan: maintenance.AnyAge}))
		return rows, must(checkpoint.Read(ctx, bronze, "bronze"))["source.files"]
	}

	_, first := ingest(600)
	require.Len(t, first.Files, 1)
	put(t, dir, "7.csv", "v\n1\n2\n")
	rows, next := ingest(1)
	assert.EqualValues(t, 2, rows)
	assert.Equal(t, first.Files, next.Files)
	assert.Less(t, len(next.Value), 1000)

	for _, layers := range []int{2, 2, 3, 1} {
		rows, next = ingest(130)
		assert.EqualValues(t, 130, rows)
		assert.Len(t, next.Files, layers)
	}

	require.NoError(t, os.Rename(dir, dir+"-moved"))
	dir += "-moved"
	for range 2 {
		rows, _ = ingest(1)
		assert.EqualValues(t, 1, rows)
	}
}

func TestAStoredPositionInLayersOpens(t *testing.T) {
	const name = "0b0f3f0e-58a4-4f4e-9d0a-3a8e1c7d5b21"
	ctx, in, kept := medalliontest.Context(t), t.TempDir(), t.TempDir()
	put(t, in, "a.csv", "v\n1\n2\n")
	files := state.Files(store.New(iceio.LocalFS{}), kept+"/")
	saved := medallion.State{Value: must(os.ReadFile("testdata/files-position-2.json")), Files: []string{name}}
	s := must(source.NewFiles(source.FilesConfig{Path: in}))
	require.ErrorContains(t, s.Restore(ctx, saved, files), name)

	put(t, kept, name, string(must(os.ReadFile("testdata/files-layer-1.json"))))
	require.NoError(t, s.Restore(ctx, saved, files))
	r := must(s.Read(ctx))
	defer r.Release()
	require.True(t, r.Next())
	records := must(medallion.ToStructs[source.Record](r.RecordBatch()))
	require.Len(t, records, 1)
	assert.EqualValues(t, 3, records[0].Line)
}
