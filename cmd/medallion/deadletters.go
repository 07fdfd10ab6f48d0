package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/medallion/medallion/deadletter"
	"github.com/medallion/medallion/internal/table/store"
	"github.com/medallion/medallion/internal/text/textfmt"
	"github.com/medallion/medallion/lake"
)

type deadLettersFlags struct {
	lakeFlags
	folder, stage, reason string
	list, replayed, json  bool
	limit                 int
}

func newDeadLetters() *cobra.Command {
	var f deadLettersFlags
	cmd := &cobra.Command{
		Use:   "deadletters [NS.TABLE]",
		Short: "Summarise dead letters by reason, or list them",
		Example: "  medallion deadletters --lake ./lake silver.orders_dead_letters\n" +
			"  medallion deadletters --folder ./letters --list --reason amount",
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return f.withSink(cmd.Context(), args, func(sink *deadletter.Sink) error {
				if f.list {
					return f.printLetters(cmd.Context(), cmd.OutOrStdout(), sink)
				}
				return f.printSummary(cmd.Context(), cmd.OutOrStdout(), sink)
			})
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.dir, "lake", "", "the `DIR` of an embedded lake")
	flags.StringVar(&f.catalog, "catalog", "", "the `NAME` of a catalog in .iceberg-go.yaml")
	flags.StringVar(&f.folder, "folder", "", "the `PATH` or URL of a JSON Lines sink, in place of a table")
	cmd.MarkFlagsOneRequired("lake", "catalog", "folder")
	cmd.MarkFlagsMutuallyExclusive("lake", "catalog", "folder")
	flags.StringVar(&f.stage, "stage", "", "only the letters of the stage with this `NAME`")
	flags.StringVar(&f.reason, "reason", "", "only the letters whose reason contains `TEXT`")
	flags.BoolVar(&f.list, "list", false, "list the letters that wait")
	flags.BoolVar(&f.replayed, "replayed", false, "list those that have been replayed too")
	flags.IntVar(&f.limit, "limit", 100, "list at most `N` letters, or all if 0")
	flags.BoolVar(&f.json, "json", false, "print JSON")
	return cmd
}

func (f *deadLettersFlags) withSink(ctx context.Context, args []string, fn func(*deadletter.Sink) error) error {
	switch {
	case f.limit < 0:
		return errors.New("--limit cannot be negative")
	case (f.folder == "") == (len(args) == 0):
		return errors.New("name a table, or else give --folder")
	case f.folder != "":
		if path, local := store.LocalPath(f.folder); local {
			if _, err := os.Stat(path); err != nil { // A mistyped path must not pass for an empty sink.
				return err
			}
		}
		return fn(deadletter.JSONLines(f.folder, nil))
	}
	return f.with(ctx, func(l *lake.Lake) error {
		t, err := l.Table(ctx, args[0])
		if err != nil {
			return err
		}
		return fn(deadletter.Table(t))
	})
}

func (f *deadLettersFlags) selects(l deadletter.Letter) bool {
	return (f.stage == "" || l.Stage == f.stage) && strings.Contains(l.Reason, f.reason)
}

func (f *deadLettersFlags) printSummary(ctx context.Context, out io.Writer, sink *deadletter.Sink) error {
	groups, err := sink.Summary(ctx, f.selects)
	switch {
	case err != nil:
		return err
	case f.json:
		return printJSON(out, map[string]any{"groups": append([]deadletter.Group{}, groups...)})
	case len(groups) == 0:
		fmt.Fprintln(out, "No dead letters.")
		return nil
	}
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "WAITING\tREPLAYED\tLAST\tSTAGE\tSTEP\tREASON")
	for _, g := range groups {
		fmt.Fprintf(w, "%d\t%d\t%s\t", g.Waiting, g.Replayed, g.Last.Format(time.RFC3339))
		fmt.Fprintf(w, "%s\t%s\t%s\n", textfmt.Safe(g.Stage), textfmt.Safe(g.Step), textfmt.Safe(g.Reason))
	}
	return w.Flush()
}

func (f *deadLettersFlags) printLetters(ctx context.Context, out io.Writer, sink *deadletter.Sink) error {
	letters, total := []deadletter.Letter{}, 0
	for l, err := range sink.Letters(ctx) {
		if err != nil {
			return err
		}
		if f.selects(l) && (l.ReplayedAt == nil || f.replayed) {
			total++
			if f.limit == 0 || total <= f.limit {
				letters = append(letters, l)
			}
		}
	}
	if f.json {
		return printJSON(out, map[string]any{"total": total, "letters": letters})
	}
	for _, l := range letters {
		fmt.Fprintf(out, "%s  %s  attempts %d", textfmt.Safe(l.ID), l.RejectedAt.Format(time.RFC3339), l.Attempts)
		if l.ReplayedAt != nil {
			fmt.Fprint(out, "  replayed ", l.ReplayedAt.Format(time.RFC3339))
		}
		const maxPayload = 500
		payload := string(l.Payload[:min(len(l.Payload), maxPayload)])
		if len(l.Payload) > maxPayload {
			payload += "..."
		}
		if l.Origin == "" && l.Raw != nil {
			l.Origin = l.Raw.Origin
		}
		fmt.Fprintf(out, "\n  step     %s\n  origin   %s\n  reason   %s\n  payload  %s\n\n",
			textfmt.Safe(l.Stage+"/"+l.Step), textfmt.Safe(l.Origin), textfmt.Safe(l.Reason), textfmt.Safe(payload))
	}
	fmt.Fprintf(out, "%d of %d letters\n", len(letters), total)
	return nil
}
