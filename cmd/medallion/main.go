// Command medallion merges files into Iceberg tables, and inspects and maintains
// tables and the pipelines that write them. Run it with --help for the commands.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	_ "github.com/medallion/medallion/cmd/medallion/internal/heap" // sets the garbage collector's pace
	"github.com/medallion/medallion/internal/text/textfmt"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	code := run(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	os.Exit(code)
}

// run executes one command line and returns the exit code.
func run(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	root := &cobra.Command{
		Use:           "medallion",
		Short:         "Merge into Iceberg tables and keep them healthy, without a cluster",
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(
		newTables(),
		newSchema(),
		newShow(),
		newHistory(),
		newRuns(),
		newGraph(),
		newMerge(),
		newHealth(),
		newCompact(),
		newExpire(),
		newOrphans(),
		newMaintain(),
		newRollback(),
		newErase(),
		newChanges(),
		newDeadLetters(),
		newCheckpoint(),
	)
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	if err := root.ExecuteContext(ctx); err != nil {
		for line := range strings.SplitSeq("medallion: "+err.Error(), "\n") {
			fmt.Fprintln(stderr, textfmt.Safe(line))
		}
		return 1
	}
	return 0
}

// version returns the version of the module that the program was built from.
func version() string {
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}

func printJSON(w io.Writer, v any) error {
	compact, err := json.Marshal(v)
	if err != nil {
		return err
	}
	var out bytes.Buffer
	if err := json.Indent(&out, []byte(textfmt.SafeJSON(compact)+"\n"), "", "  "); err != nil {
		return err
	}
	_, err = out.WriteTo(w)
	return err
}
