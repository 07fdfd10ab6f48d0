package medallion_test

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/avro/ocf"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/deadletter"
	"github.com/medallion/medallion/derive"
	"github.com/medallion/medallion/internal/testing/otherengine"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/maintenance"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/merge"
	"github.com/medallion/medallion/pipeline"
	"github.com/medallion/medallion/source"
)

// ann sorts first and is short, so that the bounds in manifests have all of it.
const ann = "ann@a.example"

type purchase struct {
	ID    int64  `arrow:"id"`
	Email string `arrow:"email"`
	Cents int64  `arrow:"cents"`
}

type spender struct {
	Email string `arrow:"email"`
	Cents int64  `arrow:"cents"`
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// decoded returns all values of a file of any kind, as text and as bytes.
func decoded(t *testing.T, path string) (text []byte) {
	contents := must(os.ReadFile(path))
	switch filepath.Ext(path) {
	case ".parquet":
		rows := must(source.ReadFiles(medalliontest.Context(t), []string{path}, source.ReadConfig{}))
		defer rows.Release()
		for rows.Next() {
			for _, col := range rows.RecordBatch().Columns() {
				text = fmt.Append(text, col)
			}
		}
		require.NoError(t, rows.Err())
	case ".avro":
		var record any
		for r := must(ocf.NewReader(bytes.NewReader(contents))); r.Decode(&record) == nil; {
			text = fmt.Appendf(text, "%s", record)
		}
	}
	return append(text, contents...)
}

// filesWith returns the kinds of files under a folder that have a text.
func filesWith(t *testing.T, dir, text string) (paths []string) {
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && bytes.Contains(decoded(t, path), []byte(text)) {
			paths = append(paths, strings.TrimPrefix(path, dir))
		}
		return err
	}))
	return paths
}

func TestAPersonIsErasedFromEveryFileAndThePipelineGoesOn(t *testing.T) {
	ctx, dir, in := medalliontest.Context(t), t.TempDir(), t.TempDir()
	l := must(lake.Open(ctx, dir, lake.Config{}))
	defer func() { require.NoError(t, l.Close()) }()
	onRead := lake.TableConfig{Properties: map[string]string{"write.merge.mode": "merge-on-read"}}
	bronze := medalliontest.Table[source.Record](t, l, "bronze.purchases", lake.TableConfig{})
	letters := medalliontest.Table[deadletter.Letter](t, l, "silver.letters", lake.TableConfig{})
	silver := medalliontest.Table[purchase](t, l, "silver.purchases", onRead)
	gold := medalliontest.Table[spender](t, l, "gold.spenders", onRead)
	ingest := pipeline.Stage{Name: "ingest", Source: must(source.NewFiles(source.FilesConfig{Path: in})), Target: bronze}
	refine := pipeline.Stage{
		Name:        "refine",
		Source:      must(source.NewTable(source.TableConfig{Table: bronze, Reader: "refine"})),
		Steps:       []medallion.Step{must(source.NewDecoderOf[purchase](source.DecoderConfig{}))},
		Target:      silver,
		Write:       pipeline.Merge(merge.Config{Key: []string{"id"}}),
		DeadLetters: must(deadletter.New(deadletter.Config{Sink: deadletter.Table(letters), Stage: "refine"})),
	}
	spenders := must(derive.NewRollup(derive.RollupConfig{
		Source: silver, Target: gold, By: []string{"email"},
		Aggregates: map[string]derive.Aggregate{"cents": derive.Sum("cents")},
	}))
	tasks := []pipeline.Task{ingest.Task(), refine.Task("ingest"), spenders.Task("refine")}
	p := must(pipeline.New(pipeline.Config{Tasks: tasks}))
	arrive := func(name, rows string) {
		require.NoError(t, os.WriteFile(filepath.Join(in, name), []byte("id,email,cents\n"+rows), 0o600))
		must(p.Run(ctx))
	}
	arrive("1.csv", "1,"+ann+",5\n2,bob,6\n3,"+ann+",many\n4,bob,lots\n")
	arrive("2.csv", "1,"+ann+",7\n5,cem,8\n")
	require.Greater(t, len(filesWith(t, dir, ann)), 8)

	erase := func() (holders []string) {
		for _, t := range []*lake.Table{bronze, letters, silver, gold} {
			result := must(maintenance.Erase(ctx, t, maintenance.EraseConfig{Containing: []string{ann}}))
			holders = append(holders, result.HeldBy...)
		}
		return holders
	}
	assert.Equal(t, []string{`the reader "refine"; let it run`, `the reader "derive.gold.spenders"; let it run`}, erase())
	assert.Zero(t, must(p.Run(ctx)).Tasks[1].Read)
	assert.Empty(t, erase())
	assert.Empty(t, filesWith(t, dir, ann))

	arrive("3.csv", "6,bob,1\n")
	medalliontest.AssertTable(t, gold, spender{"bob", 7}, spender{"cem", 8})
	assert.Len(t, medalliontest.Rows[deadletter.Letter](t, letters), 1)
	assert.Len(t, medalliontest.Rows[source.Record](t, bronze), 4)
}

func TestErasureRewritesDeletedRowsAndReportsATag(t *testing.T) {
	ctx, dir := medalliontest.Context(t), t.TempDir()
	l := must(lake.Open(ctx, dir, lake.Config{}))
	defer func() { require.NoError(t, l.Close()) }()
	spenders := medalliontest.Table(t, l, "a.b", lake.TableConfig{}, spender{ann, 1}, spender{"bob", 2})
	update := func(u table.Update) {
		_, _, err := l.Catalog().CommitTable(ctx, []string{"a", "b"}, nil, []table.Update{u})
		require.NoError(t, err)
	}
	update(table.NewSetSnapshotRefUpdate("audit", must(spenders.Snapshots(ctx))[0].ID, table.TagRef, 0, 0, 0))
	type key struct {
		Email string `arrow:"email"`
	}
	otherengine.DeleteEqual(t, spenders, medalliontest.Batch(t, key{ann}), 1)

	cfg := maintenance.EraseConfig{Where: lake.Equal("email", ann)}
	result := must(maintenance.Erase(ctx, spenders, cfg))
	want := maintenance.EraseResult{FilesRewritten: 1, SnapshotsExpired: 2, HeldBy: []string{`the tag "audit"; remove it`}}
	assert.Equal(t, want, result)
	update(table.NewRemoveSnapshotRefUpdate("audit"))
	assert.Empty(t, must(maintenance.Erase(ctx, spenders, cfg)).HeldBy)
	assert.Empty(t, filesWith(t, dir, ann))
	medalliontest.AssertTable(t, spenders, spender{"bob", 2})

	_, err := maintenance.Erase(ctx, spenders, maintenance.EraseConfig{})
	assert.ErrorContains(t, err, "Where or Containing is required")
}

func TestErasureLooksBehindEscapesAndInDroppedColumns(t *testing.T) {
	ctx, l := medalliontest.Context(t), medalliontest.Lake(t)
	rows := []spender{{`{"name":"Zo\u00eb"}`, 1}, {`"{\"name\":\"Zo\\u00EB\"}"`, 2}, {"Zoe", 3}}
	spenders := medalliontest.Table(t, l, "a.b", lake.TableConfig{}, rows...)
	result := must(maintenance.Erase(ctx, spenders, maintenance.EraseConfig{Containing: []string{"Zoë"}}))
	assert.EqualValues(t, 2, result.Rows)

	tx := must(l.Catalog().LoadTable(ctx, []string{"a", "b"})).NewTransaction()
	require.NoError(t, tx.UpdateSchema(true, true).DeleteColumn([]string{"email"}).Commit())
	must(tx.Commit(ctx))
	result = must(maintenance.Erase(ctx, spenders, maintenance.EraseConfig{Containing: []string{"Zoe"}}))
	assert.EqualValues(t, 1, result.Rows)
}

func TestATableSourcePassesOverDeletesButNotOverUpdates(t *testing.T) {
	ctx, l := medalliontest.Context(t), medalliontest.Lake(t)
	raw := medalliontest.Table(t, l, "a.raw", lake.TableConfig{}, item{ID: 1}, item{ID: 2}, item{ID: 3})
	stage := pipeline.Stage{Name: "copy", Target: medalliontest.Table[item](t, l, "a.copy", lake.TableConfig{})}
	stage.Source = must(source.NewTable(source.TableConfig{Table: raw, Reader: "copy", SkipDeletes: true}))
	must(stage.Run(ctx))

	must(lake.ReplaceStructs[item](ctx, raw, lake.Equal("ID", 1), nil))
	must(lake.AppendStructs(ctx, raw, []item{{ID: 4}}))
	must(merge.Structs(ctx, raw, []item{{ID: 2, Version: 1, Gone: true}}, latest(merge.MergeOnRead)))
	must(stage.Run(ctx))
	medalliontest.AssertTable(t, stage.Target, item{ID: 1}, item{ID: 2}, item{ID: 3}, item{ID: 4})

	must(merge.Structs(ctx, raw, []item{{ID: 3, Version: 1}}, latest(merge.CopyOnWrite)))
	_, err := stage.Run(ctx)
	assert.ErrorAs(t, err, new(*source.GapError))
}

func TestErasureSurvivesEveryFault(t *testing.T) {
	run := func(ctx context.Context, l *lake.Lake, run int) error {
		spenders, err := lake.EnsureTableOf[spender](ctx, l, "a.b", lake.TableConfig{})
		if err == nil && run == 0 {
			_, err = merge.Structs(ctx, spenders, []spender{{ann, 1}, {"bob", 2}}, merge.Config{Key: []string{"email"}})
		} else if err == nil {
			_, err = maintenance.Erase(ctx, spenders, maintenance.EraseConfig{Where: lake.Equal("email", ann)})
		}
		return err
	}
	medalliontest.Sweep(t, medalliontest.SweepConfig{Run: run, Runs: 2, Parallel: true})
}
