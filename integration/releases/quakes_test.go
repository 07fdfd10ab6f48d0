package releases

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/medalliontest"
)

func TestTodaysQuakesCarriesOnFromThatOfARelease(t *testing.T) {
	type quake struct {
		ID  string  `arrow:"id"`
		Mag float64 `arrow:"mag"`
	}
	type daily struct {
		Events int64   `arrow:"events"`
		MaxMag float64 `arrow:"max_mag"`
	}
	eachRelease(t, func(t *testing.T, tree string) {
		s := shop{dir: t.TempDir()}
		download(t, s.dir, "first.csv",
			"a,2026-06-01T10:00:00Z,2026-06-01T11:00:00Z,1.5",
			"b,2026-06-02T10:00:00Z,2026-06-02T11:00:00Z,2.5",
			"c,2026-06-02T12:00:00Z,2026-06-02T13:00:00Z,strong")
		before := runQuakes(t, buildQuakes(t, tree), s.dir)
		require.EqualValues(t, 1, before["silver"].DeadLetters)

		today := buildQuakes(t, todaysTree(t))
		idle := runQuakes(t, today, s.dir)
		for task := range before {
			require.Contains(t, idle, task)
			assert.Zero(t, idle[task].Read, task)
		}

		download(t, s.dir, "second.csv",
			"a,2026-06-01T10:00:00Z,2026-06-01T11:00:00Z,1.5",
			"b,2026-06-02T10:00:00Z,2026-06-03T11:00:00Z,3.5",
			"d,2026-06-02T14:00:00Z,2026-06-02T15:00:00Z,0.5")
		after := runQuakes(t, today, s.dir)
		assert.EqualValues(t, 3, after["bronze"].Read)
		assert.EqualValues(t, 3, after["silver"].Read)
		assert.EqualValues(t, 1, after["silver"].Duplicates, "the release's window has lasted")
		assert.Len(t, medalliontest.Rows[rawLine](t, s.table(t, "bronze.quakes")), 6)
		assert.Len(t, medalliontest.Rows[rawLine](t, s.table(t, "silver.quakes_dead_letters")), 1)
		medalliontest.AssertTable(t, s.table(t, "silver.quakes"), quake{"a", 1.5}, quake{"b", 3.5}, quake{"d", 0.5})
		medalliontest.AssertTable(t, s.table(t, "gold.quakes_daily"), daily{1, 1.5}, daily{2, 3.5})
	})
}

func buildQuakes(t *testing.T, tree string) string {
	program := filepath.Join(t.TempDir(), "quakes")
	goIn(t, tree, "build", "-o", program, "./examples/quakes")
	return program
}

// download adds a file of reviewed earthquakes to the input.
func download(t *testing.T, dir, name string, lines ...string) {
	const rest = ",us,earthquake,reviewed\n"
	text := "id,time,updated,mag,net,type,status\n" + strings.Join(lines, rest) + rest
	require.NoError(t, os.MkdirAll(filepath.Join(dir, "input"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "input", name), []byte(text), 0o600))
}

// runQuakes returns the stats of each task of one run.
func runQuakes(t *testing.T, program, dir string) map[string]medallion.Stats {
	cmd := exec.CommandContext(t.Context(), program, "--lake", "lake", "--input", "input", "--json")
	cmd.Dir, cmd.Stderr = dir, t.Output()
	out, err := cmd.Output()
	require.NoError(t, err)
	var report struct {
		Tasks []struct {
			Name string
			medallion.Stats
		}
	}
	require.NoError(t, json.Unmarshal(out, &report))
	stats := map[string]medallion.Stats{}
	for _, task := range report.Tasks {
		stats[task.Name] = task.Stats
	}
	return stats
}
