package changes_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/checkpoint"
	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/table/changes"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/merge"
	"github.com/medallion/medallion/pipeline"
	"github.com/medallion/medallion/source"
)

var errKilled = errors.New("killed")

// follow runs a stage as a new process that commits after every batch. With a fault, it
// dies in one of its first writes, before the commit.
func (h history) follow(stage pipeline.Stage, cfg source.ChangesConfig, fault bool) {
	cfg.Table, cfg.Reader = h.table, stage.Name
	feed, err := source.NewChanges(cfg)
	require.NoError(h.t, err)
	write, left := stage.Write, h.random.IntN(3)
	stage.Source, stage.CheckpointRows = feed, 1
	stage.Write = func(ctx context.Context, tx *lake.Table, rows array.RecordReader) (medallion.Stats, error) {
		left--
		if fault && left < 0 {
			return medallion.Stats{}, errKilled
		}
		return write(ctx, tx, rows)
	}
	if _, err := stage.Run(h.ctx); !errors.Is(err, errKilled) {
		require.NoError(h.t, err)
	}
}

var followed = []string{"id", "zone", "n", "score"}

// rowsOf applies the changes in a table, or takes its rows if it has no such column.
func (h history) rowsOf(table *lake.Table) bag {
	rows, err := table.Read(h.ctx, lake.Query{})
	require.NoError(h.t, err)
	defer rows.Release()
	found := bag{}
	for rec, err := range batch.All(h.ctx, rows) {
		require.NoError(h.t, err)
		found.apply(rec, len(followed))
	}
	return found.minus(nil)
}

// apply counts the first columns of rec's rows up or down, as their type of change says.
func (b bag) apply(rec arrow.RecordBatch, columns int) {
	schema := arrow.NewSchema(rec.Schema().Fields()[:columns], nil)
	images := array.NewRecordBatch(schema, rec.Columns()[:columns], rec.NumRows())
	defer images.Release()
	for row := range int(rec.NumRows()) {
		each := 1
		for _, at := range rec.Schema().FieldIndices(changes.TypeColumn) {
			if kind := rec.Column(at).ValueStr(row); kind == changes.Delete || kind == changes.UpdateBefore {
				each = -1
			}
		}
		b[string(batch.RowJSON(images, row))] += each
	}
}

// checkStage lets a stage follow a history through faults, and compares the two tables.
func (h history) checkStage(stage pipeline.Stage, cfg source.ChangesConfig) {
	cfg.Columns = followed
	for range 3 {
		for range 8 {
			h.step()
			if h.random.IntN(2) == 0 {
				h.follow(stage, cfg, true)
			}
		}
		h.follow(stage, cfg, false)
		columns, err := scan.Select(h.view().Schema, followed...)
		require.NoError(h.t, err)
		require.Equal(h.t, h.rowsAt(h.head(), columns), h.rowsOf(stage.Target))
	}
}

type wideItem struct {
	ID    int64    `arrow:"id"`
	Zone  string   `arrow:"zone"`
	N     int64    `arrow:"n"`
	Score *float64 `arrow:"score"`
}

func TestAStageLogsEveryChangeOnceThroughFaults(t *testing.T) {
	type logged struct {
		wideItem
		Type     string `arrow:"_change_type"`
		Ordinal  int32  `arrow:"_change_ordinal"`
		Snapshot int64  `arrow:"_commit_snapshot_id"`
	}
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			h := newHistory(t, 100+seed, false)
			log := medalliontest.Table[logged](t, h.lake, "gold.log", lake.TableConfig{})
			stage := pipeline.Stage{Name: "log", Target: log, Write: pipeline.Append()}
			h.checkStage(stage, source.ChangesConfig{Key: pick(h, nil, []string{"id"}, []string{"zone", "n"})})
		})
	}
}

func TestAStageMirrorsATableThroughFaults(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			h := newHistory(t, 200+seed, true)
			key := []string{"id"}
			deletes := merge.Deletes{Column: changes.TypeColumn, Value: changes.Delete}
			stage := pipeline.Stage{
				Name:   "mirror",
				Target: medalliontest.Table[wideItem](t, h.lake, "gold.mirror", lake.TableConfig{}),
				Write:  pipeline.Merge(merge.Config{Key: key, Deletes: deletes}),
			}
			if seed%3 == 0 {
				store, err := checkpoint.NewFileStore(checkpoint.FileStoreConfig{Location: t.TempDir()})
				require.NoError(t, err)
				stage.CheckpointStore = store
			}
			h.checkStage(stage, source.ChangesConfig{Key: key, ForMerge: true})
		})
	}
}
