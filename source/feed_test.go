package source_test

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/deadletter"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/pipeline"
	"github.com/medallion/medallion/source"
)

func TestRealFeedPassesBronzeAndDecoding(t *testing.T) {
	const feed = "../../shared/data/quakes/feed"
	if _, err := os.Stat(feed); err != nil {
		t.Skip("the earthquake feed is not beside the repository:", err)
	}
	type quake struct {
		ID       string    `arrow:"id"`
		Time     time.Time `arrow:"time"`
		Updated  time.Time `arrow:"updated"`
		Mag      float64   `arrow:"mag"`
		Latitude float64   `arrow:"latitude"`
		Nst      *int32    `arrow:"nst"`
		Place    *string   `arrow:"place"`
	}
	ctx, l := medalliontest.Context(t), medalliontest.Lake(t)
	bronze := medalliontest.Table[source.Record](t, l, "bronze.quakes", lake.TableConfig{})
	silver := medalliontest.Table[quake](t, l, "silver.quakes", lake.TableConfig{})
	letters := medalliontest.Table[deadletter.Letter](t, l, "silver.letters", lake.TableConfig{})

	files := must(source.NewFiles(source.FilesConfig{Path: feed}))
	stats, err := pipeline.Stage{Name: "bronze", Source: files, Target: bronze}.Run(ctx)
	require.NoError(t, err)
	require.EqualValues(t, 69331, stats.Inserted)

	stats, err = pipeline.Stage{
		Name: "silver", Target: silver,
		Source:      must(source.NewTable(source.TableConfig{Table: bronze, Reader: "silver"})),
		Steps:       []medallion.Step{must(source.NewDecoderOf[quake](source.DecoderConfig{}))},
		DeadLetters: must(deadletter.New(deadletter.Config{Stage: "silver", Sink: deadletter.Table(letters)})),
	}.Run(ctx)
	require.NoError(t, err)
	require.Len(t, stats.Unknown, 15)
	require.EqualValues(t, 69319, stats.Unknown["depth"])
	stats.Unknown = nil
	require.Equal(t, medallion.Stats{Read: 69331, DeadLetters: 12, Inserted: 69319}, stats)
	stored := medalliontest.Rows[deadletter.Letter](t, letters)
	require.Len(t, stored, 12)
	for _, l := range stored {
		require.Equal(t, `required column "mag" has no value`, l.Reason)
		require.Regexp(t, `^time,latitude,[a-zA-Z,]+,magSource$`, l.Header)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
