package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/spf13/cobra"

	"github.com/medallion/medallion/internal/table/catalogs"
	"github.com/medallion/medallion/internal/text/textfmt"
	"github.com/medallion/medallion/lake"
)

// tableFlags are the flags of a command that takes a table or a filter.
type tableFlags struct {
	lakeFlags
	namespace, match string
	all, json        bool
}

// register adds the flags. A command that changes tables takes all of them only
// when told to.
func (f *tableFlags) register(cmd *cobra.Command, changes bool) {
	f.lakeFlags.register(cmd)
	cmd.Args = cobra.MaximumNArgs(1)
	cmd.Flags().StringVar(&f.namespace, "namespace", "", "take the tables in and below this `NAMESPACE`")
	cmd.Flags().StringVar(&f.match, "match", "", "take the tables whose dotted name has a match of this `REGEX`")
	cmd.Flags().BoolVar(&f.json, "json", false, "print the result as JSON")
	f.all = !changes
	if changes {
		cmd.Flags().BoolVar(&f.all, "all", false, "take every table")
	}
}

// pick opens the lake and calls fn with the selection that the command line makes.
func (f *tableFlags) pick(cmd *cobra.Command, args []string, fn func(*lake.Lake, lake.Selection) error) error {
	s, filtered := lake.Selection{Namespace: f.namespace}, f.namespace+f.match != ""
	switch {
	case len(args) > 0 && (filtered || cmd.Flags().Changed("all")):
		return errors.New("give a table or a filter, not both")
	case len(args) == 0 && !filtered && !f.all:
		return errors.New("name a table, or pick some with --namespace, --match or --all")
	case f.match != "":
		var err error
		if s.Match, err = regexp.Compile(f.match); err != nil {
			return fmt.Errorf("--match: %w", err)
		}
	}
	return f.with(cmd.Context(), func(l *lake.Lake) error { return fn(l, s) })
}

// pickedTables returns the table that args names, or else those of s.
func pickedTables(ctx context.Context, l *lake.Lake, s lake.Selection, args []string) ([]*lake.Table, error) {
	if len(args) == 0 {
		return l.Tables(ctx, s)
	}
	t, err := l.Table(ctx, args[0])
	if err != nil {
		return nil, err
	}
	return []*lake.Table{t}, nil
}

// shownError is an error's text for standard output. Only what goes to standard
// error is cleared of a catalog's secrets.
func (f *tableFlags) shownError(text string) string {
	if text != "" && f.catalog != "" {
		return "failed; the reason is on standard error"
	}
	return text
}

// A tableOutcome is one element of the JSON that a command on tables prints.
type tableOutcome[R any] struct {
	Table  string `json:"table"`
	DryRun bool   `json:"dry_run"`
	Result R      `json:"result"`
	Error  string `json:"error,omitempty"`
}

// A tableAction is what a command does to each table, and how that reads.
type tableAction[R any] struct {
	dryRun   bool
	do       func(ctx context.Context, l *lake.Lake, t *lake.Table) (R, error)
	describe func(R) []string
}

// run acts on each table in turn. One that fails does not stop the rest.
func (a tableAction[R]) run(cmd *cobra.Command, args []string, f *tableFlags) error {
	ctx, out := cmd.Context(), cmd.OutOrStdout()
	return f.pick(cmd, args, func(l *lake.Lake, s lake.Selection) error {
		tables, errs := pickedTables(ctx, l, s, args)
		if len(tables) == 0 {
			return cmp.Or(errs, errors.New("no table matches"))
		}
		outcomes := []tableOutcome[R]{}
		for _, t := range tables {
			if ctx.Err() != nil {
				return errors.Join(errs, ctx.Err())
			}
			result, err := a.do(ctx, l, t)
			if len(args) == 0 && catalogs.NotIceberg(err) {
				continue
			}
			outcome := tableOutcome[R]{Table: t.Name(), DryRun: a.dryRun, Result: result}
			if err != nil {
				errs = errors.Join(errs, err)
				outcome.Error = f.shownError(err.Error())
			}
			outcomes = append(outcomes, outcome)
			if !f.json {
				a.print(out, outcome)
			}
		}
		if f.json {
			return errors.Join(errs, printJSON(out, outcomes))
		}
		return errs
	})
}

func (a tableAction[R]) print(w io.Writer, o tableOutcome[R]) {
	title := textfmt.Safe(o.Table)
	if o.Error != "" {
		title += " (failed)"
	} else if o.DryRun {
		title += " (dry run)"
	}
	fmt.Fprintln(w, title)
	for _, line := range a.describe(o.Result) {
		fmt.Fprintln(w, "  "+textfmt.Safe(line))
	}
}
