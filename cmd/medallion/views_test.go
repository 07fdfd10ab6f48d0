package main

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/derive"
	"github.com/medallion/medallion/flow"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/maintenance"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/merge"
)

const (
	// Both would act on a terminal, and the name on a diagram.
	hostileText = "a\x1b[2J,\n\"b\""
	hostileName = "gold.x\"] --> evil[\u202e[2J<b>"
)

type (
	trip struct {
		ID   int64    `arrow:"id"`
		City *string  `arrow:"city"`
		Tags []string `arrow:"tags"`
	}
	visitCount struct {
		Visits int64 `arrow:"visits"`
	}
)

// flowLake has had two runs. Gold was left out of the second, which changed a row and added one.
func flowLake(t *testing.T) (dir string) {
	ctx, input := medalliontest.Context(t), t.TempDir()
	dir = t.TempDir()
	l, err := lake.Open(ctx, dir, lake.Config{})
	require.NoError(t, err)
	f, err := flow.Open(ctx, l, flow.Config{Name: "visits", Input: input, Tables: []flow.Table{
		flow.Files("bronze.visits", "."),
		flow.Merge[trip]("silver.visits", "bronze.visits", merge.Config{Key: []string{"id"}}).With(flow.Options{
			PartitionBy:   []string{"truncate(10, id)"},
			SortBy:        []string{"city desc"},
			NoMaintenance: true,
		}),
		flow.Rollup[visitCount](hostileName, "silver.visits", flow.Aggregates{"visits": derive.CountRows()}),
	}})
	require.NoError(t, err)
	hostile, err := json.Marshal(hostileText)
	require.NoError(t, err)
	for i, lines := range []string{
		`{"id":1,"city":"Lima","tags":[]}` + "\n" + `{"id":2,"tags":["x"]}` + "\n",
		`{"id":1,"city":"Pune","tags":[]}` + "\n" + `{"id":3,"tags":[],"city":` + string(hostile) + "}\n",
	} {
		require.NoError(t, os.WriteFile(filepath.Join(input, fmt.Sprint(i, ".jsonl")), []byte(lines), 0o600))
		_, err = f.Run(ctx, flow.Request{Only: []string{[]string{hostileName, "silver.visits"}[i]}})
		require.NoError(t, err)
	}
	_, err = maintenance.Compact(ctx, f.Table("bronze.visits"), maintenance.CompactConfig{Full: true})
	require.NoError(t, err)
	require.NoError(t, l.Close())
	return dir
}

func view(t *testing.T, dir string, args ...string) string {
	t.Helper()
	stdout, stderr, code := cli(t, append(args, "--lake", dir)...)
	require.Zero(t, code, stderr)
	return stdout
}

func viewJSON[T any](t *testing.T, dir string, args ...string) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(view(t, dir, append(args, "--json")...)), &value))
	return value
}

func TestTablesCountsLiveRows(t *testing.T) {
	dir := flowLake(t)
	rows := map[string]int64{}
	for _, table := range viewJSON[[]listedTable](t, dir, "tables") {
		rows[table.Table] = table.Rows
		assert.Equal(t, table.Rows > 0, table.Bytes > 0, table.Table)
		assert.Equal(t, table.Rows > 0, !table.LastChange.IsZero(), table.Table)
	}
	assert.Subset(t, rows, map[string]int64{"bronze.visits": 4, "silver.visits": 3, hostileName: 1, "medallion.graph": 3})
	assert.Regexp(t, `│ silver.visits +│ +3 │`, view(t, dir, "tables"))
}

func TestSchemaShowsNestedColumnsAndTheLayout(t *testing.T) {
	dir := flowLake(t)
	schema := viewJSON[shownSchema](t, dir, "schema", "silver.visits")
	assert.Equal(t, shownColumn{Name: "id", Type: "long", Required: true}, schema.Columns[0])
	assert.Equal(t, []string{"truncate(10, id)"}, schema.PartitionBy)
	assert.Equal(t, []string{"city desc"}, schema.SortBy)
	assert.Regexp(t, `tags.element +│ string`, view(t, dir, "schema", "silver.visits"))
}

func TestShowSelectsRowsAndColumns(t *testing.T) {
	dir := flowLake(t)
	show := func(flags ...string) string { return view(t, dir, append(flags, "show", "silver.visits")...) }
	assert.JSONEq(t, `{"city":"Pune"}`, show("--json=true", "--where=id=1", "--columns=city"))
	assert.Regexp(t, `│ +2 │ NULL │ \["x"\] │\n.*\n1 row\n$`, show("--where=id=2"))
	assert.Contains(t, show("--limit=2"), "The first 2 rows")
	assert.Equal(t, 2, strings.Count(show("--limit=2", "--format=jsonl"), "\n"))

	records, err := csv.NewReader(strings.NewReader(show("--format=csv", "--columns=city"))).ReadAll()
	require.NoError(t, err)
	assert.ElementsMatch(t, [][]string{{"city"}, {"Pune"}, {""}, {hostileText}}, records)

	first := viewJSON[[]shownSnapshot](t, dir, "history", "silver.visits")[1]
	for _, asOf := range []string{fmt.Sprint(first.ID), first.Time.Format(time.RFC3339Nano)} {
		assert.Contains(t, show("--where=id=1", "--as-of="+asOf), "Lima")
	}
	for flag, want := range map[string]string{
		"--as-of=yesterday": "write a snapshot's id",
		"--format=xml":      "use table, csv or jsonl",
		"--limit=-1":        "negative",
		"--limit=99999":     "at most",
		"--columns=town":    "town",
	} {
		_, stderr, code := cli(t, "show", "silver.visits", "--lake", dir, flag)
		assert.Equal(t, 1, code)
		assert.Contains(t, stderr, want)
	}
}

func TestHistoryHasEachCommitsNetChangeAndStage(t *testing.T) {
	dir := flowLake(t)
	history := func(table string) (lines []string) {
		for _, s := range viewJSON[[]shownSnapshot](t, dir, "history", table) {
			lines = append(lines, fmt.Sprintf("%s %s +%d -%d", s.Operation, s.Stage, *s.RowsAdded, *s.RowsRemoved))
		}
		return lines
	}
	assert.Equal(t, []string{"overwrite silver.visits +2 -1", "append silver.visits +2 -0"}, history("silver.visits"))
	assert.Equal(t, "replace  +0 -0", history("bronze.visits")[0])
	assert.Contains(t, view(t, dir, "history", "bronze.visits", "--limit", "1"), "2 older")
}

func TestRunsShowsEachTaskAndWhatIsBehind(t *testing.T) {
	dir := flowLake(t)
	shown := viewJSON[shownRuns](t, dir, "runs", "silver.visits")
	require.Len(t, shown.Runs, 2)
	assert.EqualValues(t, []int64{1, 0}, []int64{shown.Runs[0].Updated, shown.Runs[1].Updated})
	assert.Equal(t, shown.Runs[1].After, shown.Runs[0].Before)
	assert.Equal(t, []lag{{Table: "silver.visits", Input: "bronze.visits"}}, shown.Behind, "a compaction is no change")

	assert.Equal(t, 1, viewJSON[shownRuns](t, dir, "runs", hostileName).Behind[0].Commits)
	assert.Len(t, viewJSON[shownRuns](t, dir, "runs", "--limit", "1").Runs, 3)
	assert.Contains(t, view(t, dir, "runs"), "1 commit, for ")
}

func TestGraphKeepsNamesOutOfItsSyntax(t *testing.T) {
	dir := flowLake(t)
	assert.Regexp(t, `bronze.visits \(files\)\n +└─ silver.visits \(merge\)\n +└─ gold`, view(t, dir, "graph"))
	assert.Equal(t, `flowchart LR
  t0["bronze.visits"]
  t1["silver.visits"]
  t2["gold.x#34;#93;#32;#45;#45;#62;#32;evil#91;#92;u202e#91;2J#60;b#62;"]
  t0 -->|merge| t1
  t1 -->|rollup| t2
`, view(t, dir, "graph", "--format", "mermaid"))
	assert.Equal(t, []any{"bronze.visits"}, viewJSON[[]map[string]any](t, dir, "graph")[1]["inputs"])
}

func TestNoViewActsOnATerminal(t *testing.T) {
	dir := flowLake(t)
	commands := [][]string{{"tables"}, {"show", "silver.visits"}, {"show", "medallion.graph"}, {"runs"}, {"graph"}}
	for _, args := range commands {
		for _, format := range []string{"--json=false", "--json"} {
			stdout := view(t, dir, append(args, format)...)
			assert.Contains(t, stdout, "[2J", args)
			assert.False(t, strings.ContainsAny(stdout, "\x1b\u202e"), args)
		}
	}
}

func TestAHoldCanBeReleasedOnce(t *testing.T) {
	dir := flowLake(t)
	view(t, dir, "checkpoint", "release", "bronze.visits", "silver.visits")
	_, stderr, code := cli(t, "checkpoint", "release", "bronze.visits", "silver.visits", "--lake", dir)
	assert.Equal(t, 1, code)
	assert.Contains(t, stderr, "no hold")
}
