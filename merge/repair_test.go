package merge_test

import (
	"context"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/testing/proptest"
	"github.com/medallion/medallion/internal/testing/racetest"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/maintenance"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/merge"
)

func (s scenario) merge(ctx context.Context, t *rapid.T, table *lake.Table, cfg merge.Config, rows []row) merge.Result {
	rec := s.batch(ctx, t, rows, gone+1)
	defer rec.Release()
	source, err := array.NewRecordReader(rec.Schema(), []arrow.RecordBatch{rec})
	require.NoError(t, err)
	defer source.Release()
	result, err := merge.Rows(ctx, table, source, cfg)
	require.NoError(t, err)
	return result
}

// drawRival returns a merge, which a compaction or an expiry may follow.
func (s scenario) drawRival(t *rapid.T) func(context.Context, *lake.Table) {
	cfg, rows := s.drawRun(t)
	rows = rows[:min(len(rows), rapid.SampledFrom([]int{1, 3, 24}).Draw(t, "rival's rows"))]
	then := rapid.SampledFrom([]string{"", "", "", "compact", "expire"}).Draw(t, "then")
	return func(ctx context.Context, table *lake.Table) {
		s.merge(ctx, t, table, cfg, rows)
		var err error
		switch then {
		case "compact":
			_, err = maintenance.Compact(ctx, table, maintenance.CompactConfig{Full: true})
		case "expire":
			_, err = maintenance.Expire(ctx, table, maintenance.ExpireConfig{OlderThan: maintenance.AnyAge})
		}
		require.NoError(t, err)
	}
}

func storedRows(ctx context.Context, t *rapid.T, table *lake.Table) []string {
	stored, err := table.Read(ctx, lake.Query{})
	require.NoError(t, err)
	defer stored.Release()
	rec, err := batch.Collect(ctx, stored.Schema(), batch.All(ctx, stored))
	require.NoError(t, err)
	defer rec.Release()
	return sortedJSON(rec)
}

func TestAMergeThatLosesRacesEqualsOneThatCameAfterItsRivals(test *testing.T) {
	ctx := medalliontest.Context(test)
	repairs := 0
	defer func() { require.Positive(test, repairs, "every merge started again") }()
	proptest.Check(test, 80, func(t *rapid.T) {
		l, s := medalliontest.Lake(test), drawScenario(t)
		raced, err := l.EnsureTable(ctx, "a.raced", s.schema(len(s.domains)), s.table)
		if err != nil && strings.Contains(err.Error(), "two decimals") {
			t.Skip(err)
		}
		require.NoError(t, err)
		serial, err := l.EnsureTable(ctx, "a.serial", s.schema(len(s.domains)), s.table)
		require.NoError(t, err)
		both := func(ctx context.Context) {
			write := s.drawRival(t)
			write(ctx, raced)
			write(ctx, serial)
		}
		for range rapid.IntRange(0, 3).Draw(t, "earlier") {
			both(ctx)
		}

		rivals, startedAgain := rapid.IntRange(1, 3).Draw(t, "rivals"), false
		race := racetest.New(test, l, "a.raced", func(ctx context.Context, request int) {
			if request < rivals {
				both(ctx)
			}
		})
		cfg, rows := s.drawRun(t)
		watched := cfg
		watched.OnProgress = func(merge.Progress) { startedAgain = startedAgain || race.Requests() > 0 }
		got := s.merge(ctx, t, race.Table, watched, rows)
		want := s.merge(ctx, t, serial, cfg, rows)
		require.Equal(t, storedRows(ctx, t, serial), storedRows(ctx, t, raced))
		require.Equal(t, counts(want), counts(got))
		if race.Requests() > 1 && !startedAgain {
			repairs++
		}
	})
}
