package interop

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/pipeline"
)

func TestTheShopsTablesEqualTheirDefinitionAfterEveryRound(t *testing.T) {
	py := newPyIceberg(t)
	definition := filepath.Join("..", "shared", "data", "shop")
	if _, err := os.Stat(filepath.Join("..", "..", definition)); err != nil {
		t.Skipf("the shop's definition is not beside this checkout: %v", err)
	}
	call := func(program string, args ...string) []byte {
		cmd := exec.CommandContext(t.Context(), program, args...)
		cmd.Dir, cmd.Stderr = "../..", os.Stderr
		output, err := cmd.Output()
		require.NoError(t, err, args)
		return output
	}
	python := os.Getenv("MEDALLION_PYTHON")
	shop, feed := filepath.Join(t.TempDir(), "shop"), t.TempDir()
	call("go", "build", "-o", shop, "./examples/shop")
	runAndCheck := func() (report pipeline.Report) {
		require.NoError(t, json.Unmarshal(call(shop, "--lake", py.dir, "--input", feed, "--json"), &report))
		call(python, "bench/shop/check.py", filepath.Join(definition, "expected.sql"), feed, py.dir)
		return report
	}
	for round := range 8 { // Compaction sets in on the way.
		call(python, filepath.Join(definition, "make_feed.py"), feed, strconv.Itoa(round), "20000")
		runAndCheck()
	}

	move := "customer_id,country,updated_at\nc7,NZ,2026-02-28T23:59:59.5Z\n"
	require.NoError(t, os.WriteFile(filepath.Join(feed, "customers", "move.csv"), []byte(move), 0o600))
	written := map[string]int64{}
	for _, task := range runAndCheck().Tasks {
		written[task.Name] = task.Inserted
	}
	lines, err := py.open(t).Table(t.Context(), "silver.order_lines")
	require.NoError(t, err)
	type line struct {
		Customer string `arrow:"customer_id"`
	}
	moved, err := lake.ReadStructs[line](t.Context(), lines, lake.Query{Where: lake.Equal("country", "NZ")})
	require.NoError(t, err)
	require.NotEmpty(t, moved)
	require.Subset(t, []line{{"c7"}}, moved)
	require.EqualValues(t, len(moved), written["silver.order_lines"])
}
