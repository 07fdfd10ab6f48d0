package medallion_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	// A block of code, with the file that the end of the sentence before it names, if it does.
	codeBlock = regexp.MustCompile("(?s)(?:`([\\w/]+\\.\\w+)`:\n\n)?```(\\w+)\n(.*?)```")
	seconds   = regexp.MustCompile(`\d+\.\d\d s`)
)

// TestTheDocsCodeRuns follows each page as a user would, in a module outside this one. It saves
// the files, and compares what each console's commands print, up to a line "...".
func TestTheDocsCodeRuns(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds several programs")
	}
	bin := t.TempDir()
	shell(t, ".", "go build -o \"$1\" ./cmd/medallion", bin)
	t.Setenv("PATH", bin+string(os.PathListSeparator)+os.Getenv("PATH"))
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")

	for _, page := range []string{"README.md", "docs/tutorial.md"} {
		t.Run(page, func(t *testing.T) {
			text, err := os.ReadFile(page)
			require.NoError(t, err)
			dir, commands := usersModule(t), 0
			for _, block := range codeBlock.FindAllStringSubmatch(string(text), -1) {
				file, language, code := block[1], block[2], block[3]
				if file != "" {
					require.NoError(t, os.MkdirAll(filepath.Join(dir, filepath.Dir(file)), 0o700))
					require.NoError(t, os.WriteFile(filepath.Join(dir, file), []byte(code), 0o600))
				} else if language == "console" {
					commands += followConsole(t, dir, code)
				}
			}
			require.Positive(t, commands)
		})
	}
}

// usersModule starts with this module's requirements, so that nothing has to be fetched.
func usersModule(t *testing.T) string {
	dir := t.TempDir()
	shell(t, ".", `cp go.mod go.sum "$1" && go mod edit -module=sales -require="$2@v0.0.0" -replace="$2=$PWD" "$1/go.mod"`,
		dir, module)
	return dir
}

func followConsole(t *testing.T, dir, console string) (commands int) {
	for _, exchange := range strings.Split("\n"+console, "\n$ ")[1:] {
		command, want, _ := strings.Cut(strings.TrimSuffix(exchange, "\n")+"\n", "\n")
		got := seconds.ReplaceAllString(shell(t, dir, command), "0.00 s")
		want, isCut := strings.CutSuffix(seconds.ReplaceAllString(want, "0.00 s"), "...\n")
		if isCut {
			got = got[:min(len(got), len(want))]
		}
		assert.Equal(t, want, got, command)
		commands++
	}
	return commands
}

func shell(t *testing.T, dir, script string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", append([]string{"-c", script, "sh"}, args...)...)
	cmd.Dir, cmd.Stderr = dir, t.Output()
	out, err := cmd.Output()
	require.NoError(t, err, "%s\n%s", script, out)
	return string(out)
}
