package source_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/deadletter"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/pipeline"
	"github.com/medallion/medallion/source"
)

// drifting returns a folder whose records have more fields than an item.
func drifting(t *testing.T) string {
	dir := t.TempDir()
	put(t, dir, "a.jsonl", `{"n":1}`+"\n"+`{"n":2,"tag":"x","more":{"a":[1]},"none":null}`+"\n"+`{"n":"bad","lost":1}`)
	put(t, dir, "b.csv", "n,tag,size\n3,y,1.5\n4,,\n")
	return dir
}

func decodeInto[Row, Decoded any](
	ctx context.Context, l *lake.Lake, dir string, cfg source.DecoderConfig,
) (s pipeline.Stage, err error) {
	letters, err := lake.EnsureTableOf[deadletter.Letter](ctx, l, "a.letters", lake.TableConfig{})
	if err != nil {
		return s, err
	}
	s = pipeline.Stage{
		Name:        "in",
		Source:      must(source.NewFiles(source.FilesConfig{Path: dir})),
		Steps:       []medallion.Step{must(source.NewDecoderOf[Decoded](cfg))},
		DeadLetters: must(deadletter.New(deadletter.Config{Sink: deadletter.Table(letters), Stage: "in"})),
	}
	s.Target, err = lake.EnsureTableOf[Row](ctx, l, "a.rows", lake.TableConfig{})
	return s, err
}

func TestFieldsWithoutAColumnAreCountedAndMayBeKeptAsJSON(t *testing.T) {
	type withRest struct {
		item
		Rest *string `arrow:"rest"`
	}
	ctx, dir := medalliontest.Context(t), drifting(t)
	counts := map[string]int64{"tag": 2, "more": 1, "size": 1}
	ignoring := must(decodeInto[item, item](ctx, medalliontest.Lake(t), dir, source.DecoderConfig{}))
	assert.Equal(t, counts, must(ignoring.Run(ctx)).Unknown)

	typed := must(decodeInto[item, item](ctx, medalliontest.Lake(t), dir, source.DecoderConfig{}))
	typed.Steps = nil
	typed.Source = must(source.NewFiles(source.FilesConfig{Path: dir, Schema: must(medallion.SchemaOf[item]())}))
	assert.Equal(t, counts, must(typed.Run(ctx)).Unknown)

	keeping := must(decodeInto[withRest, item](ctx, medalliontest.Lake(t), dir, source.DecoderConfig{Rest: "rest"}))
	assert.Equal(t, counts, must(keeping.Run(ctx)).Unknown)
	medalliontest.AssertTable(t, keeping.Target, withRest{item{1}, nil}, withRest{item{4}, nil},
		withRest{item{2}, new(`{"tag":"x","more":{"a":[1]}}`)}, withRest{item{3}, new(`{"tag":"y","size":"1.5"}`)})
}

func TestNewFieldsMayBecomeColumns(t *testing.T) {
	type grown struct {
		item
		Tag  *string  `arrow:"tag"`
		Size *float64 `arrow:"size"`
	}
	ctx, dir, cfg := medalliontest.Context(t), drifting(t), source.DecoderConfig{AddColumns: true}
	stage := must(decodeInto[item, item](ctx, medalliontest.Lake(t), dir, cfg))
	assert.Equal(t, medallion.Stats{Read: 5, Inserted: 4, DeadLetters: 1}, must(stage.Run(ctx)))
	assert.Equal(t, 4, must(stage.Target.Schema(ctx)).NumFields())
	assert.ElementsMatch(t,
		[]grown{{item: item{1}}, {item{2}, new("x"), nil}, {item{3}, new("y"), new(1.5)}, {item: item{4}}},
		must(lake.ReadStructs[grown](ctx, stage.Target, lake.Query{})))

	run := func(ctx context.Context, l *lake.Lake, _ int) error {
		stage, err := decodeInto[item, item](ctx, l, dir, cfg)
		if err == nil {
			_, err = stage.Run(ctx)
		}
		return err
	}
	medalliontest.Sweep(t, medalliontest.SweepConfig{Run: run, Parallel: true, Ignore: []string{"a.letters"}})
}

func TestFoldersFillColumnsOfRawRecordsAndOfTheirReplay(t *testing.T) {
	type dated struct {
		item
		Day time.Time `arrow:"dt,date32"`
	}
	ctx, dir := medalliontest.Context(t), t.TempDir()
	put(t, dir, "dt=2026-06-01/a.csv", "n\n1\ntwo\n")
	put(t, dir, "dt=never/b.csv", "n\n3\n")
	put(t, dir, "plain.csv", "n,dt\n4,2026-06-04\n")
	june := func(day int) time.Time { return time.Date(2026, 6, day, 0, 0, 0, 0, time.UTC) }
	stage := must(decodeInto[dated, dated](ctx, medalliontest.Lake(t), dir, source.DecoderConfig{FolderColumns: true}))
	require.EqualValues(t, 2, must(stage.Run(ctx)).DeadLetters)
	mend := func(deadletter.Letter) ([]byte, error) { return []byte("2"), nil }
	must(stage.Replay(ctx, deadletter.ReplayConfig{Repair: mend}))
	medalliontest.AssertTable(t, stage.Target, dated{item{1}, june(1)}, dated{item{2}, june(1)}, dated{item{4}, june(4)})
}

func TestTheRestHasEachFieldOfAListOnce(t *testing.T) {
	type listed struct {
		Items []item  `arrow:"items"`
		Rest  *string `arrow:"rest"`
	}
	decoder := must(source.NewDecoderOf[listed](source.DecoderConfig{Rest: "rest"}))
	got := medalliontest.Process[listed](t, decoder,
		source.Record{Payload: []byte(`{"items":[{"n":1,"z":1},{"n":2,"z":3}]}`)})
	assert.JSONEq(t, `{"items.z":[1,3]}`, *got[0].Rest)
}
