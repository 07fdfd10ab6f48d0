package runlog_test

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/runlog"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/source"
)

// load fills a table with a sample, whose columns must be just those of T.
func load[T any](t *testing.T, l *lake.Lake, name, sample string) {
	ctx := medalliontest.Context(t)
	decoder, err := source.NewDecoderOf[T](source.DecoderConfig{Strict: true})
	require.NoError(t, err)
	line, err := os.ReadFile(sample)
	require.NoError(t, err)
	rec, err := decoder.Process(ctx, medalliontest.Batch(t, source.Record{Payload: line, IngestedAt: time.Now()}))
	require.NoError(t, err)
	defer rec.Release()
	rows, err := medallion.ToStructs[T](rec)
	require.NoError(t, err)
	medalliontest.Table(t, l, name, lake.TableConfig{}, rows...)
}

func TestFormat1OpensAndANewerOneIsRefused(t *testing.T) {
	ctx, l := medalliontest.Context(t), medalliontest.Lake(t)
	load[runlog.Task](t, l, runlog.RunsTable, "testdata/runs-1.jsonl")
	load[runlog.Node](t, l, runlog.GraphTable, "testdata/graph-1.jsonl")
	nodes, err := runlog.Graph(ctx, l)
	require.NoError(t, err)
	assert.Equal(t, []string{"bronze.orders"}, nodes[0].Inputs)
	var names []string
	for task, err := range runlog.Tasks(ctx, l) {
		require.NoError(t, err)
		names = append(names, task.Name)
	}
	assert.Equal(t, []string{"silver"}, names)

	medalliontest.Table(t, l, runlog.GraphTable, lake.TableConfig{}, runlog.Node{Format: 2, Inputs: []string{}})
	_, err = runlog.Graph(ctx, l)
	require.ErrorContains(t, err, "format 2")
}

func TestALongErrorIsCutToValidText(t *testing.T) {
	ctx, l := medalliontest.Context(t), medalliontest.Lake(t)
	long := "x" + strings.Repeat("é", 1<<20)
	require.NoError(t, runlog.Record(ctx, l, []runlog.Task{{Run: time.Now(), Error: &long}}, time.Hour))
	table, err := l.Table(ctx, runlog.RunsTable)
	require.NoError(t, err)
	assert.Equal(t, long[:4095]+"\uFFFD", *medalliontest.Rows[runlog.Task](t, table)[0].Error)
}
