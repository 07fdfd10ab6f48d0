package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/merge"
)

type mergedOrder struct {
	ID      int64  `arrow:"id"`
	Status  string `arrow:"status"`
	Version int64  `arrow:"version"`
}

func inputFile(t *testing.T, name, contents string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(contents), 0o600))
	return path
}

func mergeJSON(t *testing.T, args ...string) mergeReport {
	t.Helper()
	stdout, stderr, code := cli(t, append([]string{"merge", "--json", "--key", "id", "silver.orders"}, args...)...)
	require.Zero(t, code, stderr)
	assert.Empty(t, stderr, "there is no progress where there is no terminal")
	var report mergeReport
	require.NoError(t, json.Unmarshal([]byte(stdout), &report))
	assert.Positive(t, report.Seconds)
	return report
}

func assertMerged[T any](t *testing.T, dir string, want ...T) {
	t.Helper()
	flags := lakeFlags{dir: dir}
	require.NoError(t, flags.with(t.Context(), func(l *lake.Lake) error {
		table, err := l.Table(t.Context(), "silver.orders")
		require.NoError(t, err)
		medalliontest.AssertTable(t, table, want...)
		return nil
	}))
}

func TestMergeCreatesTheTableAndTakesEveryFormat(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "lake")
	csv := inputFile(t, "a.csv", "id,status,version\n1,placed,1\n2,placed,1\n9007199254740993,placed,1\n")
	flags := []string{"--lake", dir, "--version", "version"}

	assert.Equal(t, merge.Result{Inserted: 3}, mergeJSON(t, append(flags, "--dry-run", csv)...).Result)
	assert.NoDirExists(t, dir)
	assert.Equal(t, merge.Result{Inserted: 3}, mergeJSON(t, append(flags, "--mode", "merge-on-read", csv)...).Result)

	var parquet strings.Builder
	rec := medalliontest.Batch(t, mergedOrder{2, "paid", 2}, mergedOrder{3, "placed", 1})
	rows := array.NewTableFromRecords(rec.Schema(), []arrow.RecordBatch{rec})
	defer rows.Release()
	require.NoError(t, pqarrow.WriteTable(rows, &parquet, 10, nil, pqarrow.DefaultWriterProps()))
	flags = append(flags, inputFile(t, "b.parquet", parquet.String()))
	flags = append(flags, inputFile(t, "c.jsonl", `{"id": 1, "status": "lost", "version": 0}`))
	want := merge.Result{Inserted: 1, Updated: 1, Stale: 1, DataFilesRead: 1}
	assert.Equal(t, want, mergeJSON(t, append(flags, "--dry-run")...).Result)
	assert.Equal(t, want, mergeJSON(t, flags...).Result)
	assertMerged(t, dir,
		mergedOrder{1, "placed", 1},
		mergedOrder{2, "paid", 2},
		mergedOrder{3, "placed", 1},
		mergedOrder{9007199254740993, "placed", 1})
}

func TestMergeAppliesDeletesFromASpreadsheet(t *testing.T) {
	dir := t.TempDir()
	flags := []string{"--lake", dir, "--version", "version", "--delete-column", "op", "--delete-value", "D"}
	mergeJSON(t, append(flags, inputFile(t, "a.csv", "id,status,version,op\n1,placed,1,I\n2,placed,1,I\n"))...)
	stdout, stderr, code := cli(t, append([]string{"merge", "--key", "id", "--encoding", "windows-1252", "silver.orders",
		inputFile(t, "b.csv", "Version;ID;Status;op\r\n2;1;;D\r\n2;2;pay\xe9;U\r\n")}, flags...)...)
	require.Zero(t, code, stderr)
	assert.Contains(t, stdout, "0 inserted, 1 updated, 1 deleted")
	assertMerged(t, dir, mergedOrder{2, "payé", 2})
}

func TestMergeKeepsHistory(t *testing.T) {
	type period struct {
		Version int64  `arrow:"version"`
		Until   *int64 `arrow:"until"`
		Last    bool   `arrow:"last"`
	}
	dir, end := t.TempDir(), int64(5)
	input := inputFile(t, "a.csv", "id,version\n1,5\n1,2\n")
	mergeJSON(t, "--lake", dir, "--version", "version", "--valid-to", "until", "--current", "last", input)
	assertMerged(t, dir, period{2, &end, false}, period{5, nil, true})
}

func TestMergeErrorsNameTheCauseAndChangeNothing(t *testing.T) {
	dir := t.TempDir()
	good := inputFile(t, "a.csv", "id,status,version\n1,placed,1\n")
	_, stderr, code := cli(t, "merge", "--lake", dir, "--key", "uuid", "silver.orders", good)
	assert.Equal(t, 1, code)
	assert.Contains(t, stderr, `no column "uuid"`)
	assert.NoDirExists(t, filepath.Join(dir, "silver"))

	mergeJSON(t, "--lake", dir, good)
	for want, path := range map[string]string{
		`"colour"`:     inputFile(t, "b.csv", "id,status,version,colour\n2,placed,1,red\n"),
		`c.csv:3`:      inputFile(t, "c.csv", "id,status,version\n2,placed,1\n3,placed,\x1b[2J\n"),
		`the key id=2`: inputFile(t, "d.csv", "id,status,version\n2,placed,1\n2,paid,1\n"),
		`absent.csv`:   filepath.Join(dir, "absent.csv"),
	} {
		stdout, stderr, code := cli(t, "merge", "--lake", dir, "--key", "id", "--json", "silver.orders", path)
		assert.Equal(t, 1, code)
		assert.Empty(t, stdout)
		assert.Contains(t, stderr, want)
		assert.NotContains(t, stderr, "\x1b")
	}
	assertMerged(t, dir, mergedOrder{1, "placed", 1})
}

func TestCatalogComesFromTheConfigFileAndKeepsItsSecrets(t *testing.T) {
	home := t.TempDir()
	t.Setenv("GOICEBERG_HOME", home)
	require.NoError(t, os.WriteFile(filepath.Join(home, ".iceberg-go.yaml"), fmt.Appendf(nil, `catalog:
  default: {type: sql, sql-dialect: sqlite, uri: "%[1]s/catalog.db", warehouse: "file://%[1]s"}
  broken: {uri: "https://admin:hunter2@127.0.0.1:no-port/"}
`, home), 0o600))
	csv := inputFile(t, "a.csv", "id,status,version\n1,placed,1\n")
	mergeJSON(t, "--catalog", "default", csv)
	assertMerged(t, home, mergedOrder{1, "placed", 1})

	for name, want := range map[string]string{"broken": "admin:REDACTED@", "absent": `catalog "absent": it is not in`} {
		_, stderr, code := cli(t, "merge", "--catalog", name, "--key", "id", "silver.orders", csv)
		assert.Equal(t, 1, code)
		assert.Contains(t, stderr, want)
		assert.NotContains(t, stderr, "hunter2")
	}
}

func TestProgressRedrawsOneLine(t *testing.T) {
	var out strings.Builder
	bar := &progressBar{out: &out}
	bar.update(merge.Progress{Phase: "read", Done: 7})
	bar.update(merge.Progress{Phase: "write", Done: 1, Total: 2})
	bar.clear()
	half := strings.Repeat("█", 15) + strings.Repeat("░", 15)
	drawn := strings.NewReplacer("\x1b[?7l", "", "\x1b[?7h", "").Replace(out.String())
	assert.Equal(t, []string{"", "read  7 rows", "write " + half + "  50%", ""}, strings.Split(drawn, "\r\x1b[K"))
}

func TestALateFieldOfALongFileIsNotPassedOver(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "lake")
	mergeJSON(t, "--lake", dir, inputFile(t, "a.csv", "id,status,version\n1,placed,1\n"))

	early := strings.Repeat(`{"id":2,"version":1}`+"\n", 100_000)
	mergeJSON(t, "--lake", dir, inputFile(t, "b.jsonl", early+`{"id":1,"status":"paid","version":1}`))
	whole := strings.Repeat(`{"id":2,"status":"new","version":1}`+"\n", 100_000)
	_, stderr, _ := cli(t, "merge", "--key", "id", "--lake", dir, "silver.orders",
		inputFile(t, "c.jsonl", whole+`{"id":3,"note":"late"}`))
	assert.Contains(t, stderr, `field "note" has no column`)

	type order struct {
		ID     int64   `arrow:"id"`
		Status *string `arrow:"status"`
	}
	assertMerged(t, dir, order{1, new("paid")}, order{2, nil})
}
