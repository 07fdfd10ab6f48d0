package medallion_test

import (
	"maps"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/medallion/medallion"

var patterns = []string{
	"merge", "dedup", "latedata", "deadletter", "filterintercept", "checkpoint", "maintenance", "maintenance/health",
}

// layers holds every package of the module, from the top. A package imports only
// from its own layer and those below. "" is the root package.
var layers = [][]string{
	{"examples/...", "cmd/...", "bench/...", "medalliontest", "internal/testing/..."},
	{"flow", "internal/runlog"},
	{"pipeline", "derive", "derive/duckdb", "spark", "source/debezium"},
	patterns,
	{"lake", "source", "source/kafka", "source/registry"},
	{"internal/run/..."},
	{"internal/text/..."},
	{"internal/table/..."},
	{""},
	{"internal/rows/..."},
}

type edge struct{ importer, imported string }

// upwardImports names each exception to layers, with the released signature that forces it.
var upwardImports = map[edge]string{}

// listPackages returns one list of `go list` for each package, by its path within
// the module.
func listPackages(t *testing.T, field, pattern string) map[string][]string {
	t.Helper()
	format := `{{.ImportPath}} {{join .` + field + ` " "}}`
	out, err := exec.CommandContext(t.Context(), "go", "list", "-f", format, pattern).Output()
	require.NoError(t, err)
	packages := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		paths := strings.Fields(line)
		packages[relative(paths[0])] = paths[1:]
	}
	return packages
}

func relative(path string) string { return strings.TrimPrefix(strings.TrimPrefix(path, module), "/") }

func isWithin(path, folder string) bool { return strings.HasPrefix(path+"/", folder+"/") }

func within(paths []string, folder string) []string {
	return slices.DeleteFunc(slices.Clone(paths), func(path string) bool { return !isWithin(path, folder) })
}

// layerOf returns the position of a package's layer, or -1 if it is in none.
func layerOf(name string) int {
	matches := func(pattern string) bool {
		folder, wild := strings.CutSuffix(pattern, "/...")
		return name == pattern || wild && isWithin(name, folder)
	}
	return slices.IndexFunc(layers, func(layer []string) bool { return slices.ContainsFunc(layer, matches) })
}

func TestImportsPointDownTheLayers(t *testing.T) {
	unused := maps.Clone(upwardImports)
	for name, paths := range listPackages(t, "Imports", "./...") {
		if layerOf(name) < 0 {
			t.Errorf("package %q is in no layer; add it to layers", name)
			continue
		}
		for _, path := range within(paths, module) {
			imported := relative(path)
			if layer := layerOf(imported); layer < 0 || layer >= layerOf(name) {
				continue
			}
			if upwardImports[edge{name, imported}] == "" {
				t.Errorf("package %q imports %q, which is in a layer above its own", name, imported)
			}
			delete(unused, edge{name, imported})
		}
	}
	assert.Empty(t, unused, "these exceptions are no longer needed")
}

func TestPackagesLinkOnlyWhatTheyShould(t *testing.T) {
	deps := listPackages(t, "Deps", "./...")
	for _, pattern := range patterns {
		require.Contains(t, deps, pattern)
		for _, other := range append([]string{"pipeline"}, patterns...) {
			assert.Empty(t, within(deps[pattern], module+"/"+other), pattern)
		}
	}
	for _, arrowOnly := range []string{"", "dedup", "filterintercept"} {
		assert.Empty(t, within(deps[arrowOnly], "github.com/apache/iceberg-go"), "package %q", arrowOnly)
	}

	onlyUser := map[string]string{
		"github.com/twmb/franz-go/pkg/kgo":    "source/kafka",
		"github.com/twmb/franz-go/pkg/sr":     "source/registry",
		"github.com/bufbuild/protocompile":    "source/registry",
		"github.com/prometheus/client_golang": "maintenance/health",
		"github.com/apache/spark-connect-go":  "spark",
		"github.com/aws":                      "",
		"github.com/Azure":                    "",
		"cloud.google.com/go/storage":         "",
		"gocloud.dev":                         "",
	}
	for name, paths := range deps {
		if top, _, _ := strings.Cut(name, "/"); slices.Contains([]string{"cmd", "examples", "bench", "internal"}, top) {
			continue
		}
		for client, user := range onlyUser {
			if user != "" && name == user {
				assert.NotEmpty(t, within(paths, client), name)
			} else {
				assert.Empty(t, within(paths, client), name)
			}
		}
	}
}

func TestFlowIsBuiltOnThePublicAPI(t *testing.T) {
	own := []string{"internal/runlog", "internal/text/terminal", "internal/text/textfmt"} // its records and its display
	for _, pattern := range []string{"./flow", "./internal/runlog"} {
		for name, paths := range listPackages(t, "Imports", pattern) {
			for _, path := range within(paths, module+"/internal") {
				assert.Contains(t, own, relative(path), name)
			}
		}
	}
}

func TestNothingLinksDuckDBWithoutItsTag(t *testing.T) {
	for name, paths := range listPackages(t, "Deps", "./...") {
		assert.Empty(t, within(paths, "github.com/duckdb"), name)
		assert.Empty(t, within(paths, module+"/derive/duckdb"), name)
	}
}

func TestCopiedExamplesNeedNothingInternal(t *testing.T) {
	for _, field := range []string{"Imports", "TestImports", "XTestImports"} {
		examples := listPackages(t, field, "./examples/...")
		require.Contains(t, examples, "examples/quakes")
		for name, paths := range examples {
			assert.Empty(t, within(paths, module+"/internal"), name)
			assert.Empty(t, within(paths, module+"/examples"), name)
		}
	}
}
