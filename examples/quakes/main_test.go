package main

import (
	"bufio"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/merge"
	"github.com/medallion/medallion/pipeline"
)

// The test binary stands in for the command, so that tests can kill it.
func TestMain(m *testing.M) {
	if os.Getenv("QUAKES_AS_COMMAND") != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

func command(t *testing.T, dir, input string, flags ...string) *exec.Cmd {
	flags = append([]string{"--lake", dir, "--input", input, "--json"}, flags...)
	cmd := exec.CommandContext(t.Context(), os.Args[0], flags...)
	cmd.Env = append(os.Environ(), "QUAKES_AS_COMMAND=1", "AWS_EC2_METADATA_DISABLED=true", "TMPDIR="+t.TempDir())
	cmd.Stderr = os.Stderr
	return cmd
}

// runOnce returns the stats of each task.
func runOnce(t *testing.T, dir, input string, flags ...string) map[string]medallion.Stats {
	t.Helper()
	out, err := command(t, dir, input, flags...).Output()
	require.NoError(t, err)
	var report pipeline.Report
	require.NoError(t, json.Unmarshal(out, &report))
	stats := map[string]medallion.Stats{}
	for _, task := range report.Tasks {
		stats[task.Name] = task.Stats
	}
	return stats
}

type (
	rawRow struct {
		File    string `arrow:"file"`
		Line    int64  `arrow:"line"`
		Payload []byte `arrow:"payload"`
	}
	letterRow struct {
		Origin  string `arrow:"origin"`
		Reason  string `arrow:"reason"`
		Payload []byte `arrow:"payload"`
	}
)

// contents is what a lake holds, apart from the times of the runs.
type contents struct {
	bronze    []rawRow
	letters   []letterRow
	silver    []Quake
	gold      []Daily
	snapshots map[string][]lake.Snapshot
}

func inLake(t *testing.T, dir string, use func(table func(name string) *lake.Table)) {
	t.Helper()
	l, err := lake.Open(t.Context(), dir, lake.Config{})
	require.NoError(t, err)
	use(func(name string) *lake.Table {
		table, err := l.Table(t.Context(), name)
		require.NoError(t, err)
		return table
	})
	require.NoError(t, l.Close())
}

func read(t *testing.T, dir string) (all contents) {
	t.Helper()
	inLake(t, dir, func(table func(string) *lake.Table) {
		all = contents{
			bronze:    medalliontest.Rows[rawRow](t, table("bronze.quakes")),
			letters:   medalliontest.Rows[letterRow](t, table("silver.quakes_dead_letters")),
			silver:    medalliontest.Rows[Quake](t, table("silver.quakes")),
			gold:      medalliontest.Rows[Daily](t, table("gold.quakes_daily")),
			snapshots: map[string][]lake.Snapshot{},
		}
		for _, name := range []string{
			"bronze.quakes",
			"silver.quakes",
			"silver.quakes_dead_letters",
			"gold.quakes_daily",
			"gold.quakes_daily_partitions",
		} {
			var err error
			all.snapshots[name], err = table(name).Snapshots(t.Context())
			require.NoError(t, err)
		}
	})
	return all
}

func (want contents) assertIn(t *testing.T, dir string) {
	t.Helper()
	got := read(t, dir)
	medalliontest.AssertRows(t, got.bronze, want.bronze...)
	medalliontest.AssertRows(t, got.letters, want.letters...)
	medalliontest.AssertRows(t, got.silver, want.silver...)
	medalliontest.AssertRows(t, got.gold, want.gold...)
}

// deliver calls step after each file of a feed has been put in a new folder.
func deliver(t *testing.T, feed string, step func(input string)) {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(feed, "*.csv"))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	input := t.TempDir()
	for _, path := range paths {
		contents, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(input, filepath.Base(path)), contents, 0o600))
		step(input)
	}
}

func expectedCSV(t *testing.T, path string) [][]string {
	t.Helper()
	f, err := os.Open(path)
	require.NoError(t, err)
	rows, err := csv.NewReader(f).ReadAll()
	require.NoError(t, err)
	require.NoError(t, f.Close())
	return rows[1:]
}

func number(t *testing.T, text string) float64 {
	n, err := strconv.ParseFloat(text, 64)
	require.NoError(t, err)
	return n
}

func TestRealFeedGivesTheExpectedTables(t *testing.T) {
	data := filepath.Join("..", "..", "..", "shared", "data", "quakes")
	contents, err := os.ReadFile(filepath.Join(data, "expected", "counts.json"))
	if err != nil {
		t.Skipf("the USGS downloads are not beside this checkout: %v", err)
	}
	feed, dir := filepath.Join(data, "feed"), t.TempDir()
	stats := runOnce(t, dir, feed)
	all := read(t, dir)
	counts, err := json.Marshal(map[string]any{
		"bronze_rows": len(all.bronze), "dead_letters": len(all.letters), "duplicates": stats["silver"].Duplicates,
		"silver_rows": len(all.silver), "gold_rows": len(all.gold), "dropped_over_final_silver": stats["gold"].Dropped,
	})
	require.NoError(t, err)
	assert.JSONEq(t, string(contents), string(counts))

	type line struct{ Text string }
	var got, want []line
	for _, q := range all.silver {
		updated := q.Updated.Format("2006-01-02T15:04:05.000Z")
		got = append(got, line{fmt.Sprintln(q.ID, updated, q.Mag, text(q.Type), text(q.Status), text(q.Place))})
	}
	for _, r := range expectedCSV(t, filepath.Join(data, "expected", "silver.csv")) {
		want = append(want, line{fmt.Sprintln(r[0], r[1], number(t, r[2]), r[3], r[4], r[5])})
	}
	for _, d := range all.gold {
		got = append(got, line{fmt.Sprintln(d.Day.Format(time.DateOnly), d.Net, d.Events, d.MaxMag)})
	}
	for _, r := range expectedCSV(t, filepath.Join(data, "expected", "gold.csv")) {
		want = append(want, line{fmt.Sprintln(r[0], r[1], r[2], number(t, r[3]))})
	}
	medalliontest.AssertRows(t, got, want...)

	for name, flags := range map[string][]string{"one file per run": nil, "with a lookback": {"--lookback-hours", "3"}} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			var total medallion.Stats
			deliver(t, feed, func(input string) { total.Add(runOnce(t, dir, input, flags...)["silver"]) })
			all.assertIn(t, dir)
			assert.Equal(t, stats["silver"].DeadLetters, total.DeadLetters)
			if flags == nil {
				assert.Equal(t, stats["silver"].Duplicates, total.Duplicates)
			} else {
				assert.Greater(t, total.Read, 2*stats["silver"].Read)
			}
		})
	}
}

// reference runs the generated feed once, undisturbed.
func reference(t *testing.T) (feed, dir string, want contents) {
	t.Helper()
	feed, dir = t.TempDir(), t.TempDir()
	require.NoError(t, generate(feed))
	runOnce(t, dir, feed)
	want = read(t, dir)
	require.Len(t, want.letters, 7)
	require.Len(t, want.silver, 597)
	return feed, dir, want
}

func TestRunWithNoNewInputMakesNoSnapshot(t *testing.T) {
	feed, _, _ := reference(t)
	dir := t.TempDir()
	runOnce(t, dir, t.TempDir())
	deliver(t, feed, func(input string) {
		runOnce(t, dir, input)
		before := read(t, dir).snapshots
		runOnce(t, dir, input)
		runOnce(t, dir, input, "--lookback-hours", "3")
		assert.Equal(t, before, read(t, dir).snapshots)
	})
}

func TestOneMoreRunMendsAKillAtAnyMoment(t *testing.T) {
	feed, _, want := reference(t)
	began := time.Now()
	runOnce(t, t.TempDir(), feed)
	const moments = 12
	for moment, whole := 1, time.Since(began); moment <= moments; moment++ {
		dir := t.TempDir()
		cmd := command(t, dir, feed)
		require.NoError(t, cmd.Start())
		time.Sleep(whole * time.Duration(moment) / moments)
		_, _ = cmd.Process.Kill(), cmd.Wait() // It may have finished.
		runOnce(t, dir, feed)
		want.assertIn(t, dir)
	}
}

func TestThreeCopiesAtOnceGiveTheSameTables(t *testing.T) {
	feed, _, want := reference(t)
	dir := t.TempDir()
	deliver(t, feed, func(input string) {
		copies := []*exec.Cmd{command(t, dir, input), command(t, dir, input), command(t, dir, input)}
		for _, cmd := range copies {
			require.NoError(t, cmd.Start())
		}
		for _, cmd := range copies {
			require.NoError(t, cmd.Wait())
		}
		runOnce(t, dir, input)
	})
	want.assertIn(t, dir)
}

func TestScheduleRunsUntilSIGTERM(t *testing.T) {
	feed, _, want := reference(t)
	dir := t.TempDir()
	cmd := command(t, dir, feed, "--every", "20ms")
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	runs := 0
	for lines := bufio.NewScanner(out); lines.Scan(); {
		runs++
		if runs == 3 {
			require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
		}
	}
	require.NoError(t, cmd.Wait())
	assert.GreaterOrEqual(t, runs, 3)
	want.assertIn(t, dir)
}

func TestBackfillRepairsSilverAndGoldFollows(t *testing.T) {
	feed, dir, want := reference(t)
	inLake(t, dir, func(table func(string) *lake.Table) { // as if a fault had put a row in the wrong year
		wrong := want.silver[0]
		wrong.Time = wrong.Time.AddDate(-1, 0, 0)
		kind, status := "earthquake", "reviewed"
		wrong.Type, wrong.Status = &kind, &status
		_, err := merge.Structs(t.Context(), table("silver.quakes"), []Quake{wrong}, merge.Config{Key: []string{"id"}})
		require.NoError(t, err)
	})
	runOnce(t, dir, feed)
	require.Len(t, read(t, dir).gold, len(want.gold)+1)

	stats := runOnce(t, dir, feed, "--backfill-since", "2000-01-01T00:00:00Z")
	assert.EqualValues(t, 1, stats["silver"].Updated)
	assert.EqualValues(t, 2, stats["gold"].PartitionsRecomputed)
	want.assertIn(t, dir)
}
