package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/medallion/medallion/internal/table/catalogs"
	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/text/textfmt"
	"github.com/medallion/medallion/lake"
)

type listedTable struct {
	Table      string    `json:"table"`
	Rows       int64     `json:"rows"`
	Bytes      int64     `json:"bytes"`
	Files      int       `json:"files"`
	LastChange time.Time `json:"last_change,omitzero"`
	Error      string    `json:"error,omitempty"`
}

func newTables() *cobra.Command {
	var flags tableFlags
	cmd := &cobra.Command{
		Use:   "tables [NS.TABLE]",
		Short: "List the tables, with their rows, size and last change",
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			return flags.pick(cmd, args, func(l *lake.Lake, s lake.Selection) error {
				tables, errs := pickedTables(ctx, l, s, args)
				if len(tables) == 0 && errs != nil {
					return errs
				}
				listed := []listedTable{}
				for _, t := range tables {
					entry, err := listTable(ctx, (*commit.Table)(t))
					if catalogs.NotIceberg(err) {
						continue
					}
					if err != nil {
						errs = errors.Join(errs, fmt.Errorf("table %q: %w", t.Name(), err))
						entry = listedTable{Table: t.Name(), Error: flags.shownError(err.Error())}
					}
					listed = append(listed, entry)
				}
				if flags.json {
					return errors.Join(errs, printJSON(cmd.OutOrStdout(), listed))
				}
				printTables(cmd.OutOrStdout(), listed)
				return errs
			})
		},
	}
	flags.register(cmd, false)
	return cmd
}

func listTable(ctx context.Context, t *commit.Table) (entry listedTable, err error) {
	view, err := t.Load(ctx)
	if err != nil {
		return entry, err
	}
	files, err := view.Plan(ctx, nil)
	if err != nil {
		return entry, err
	}
	entry = listedTable{Table: t.Name(), Files: len(files), LastChange: lastChange(view)}
	for _, f := range files {
		deleted, err := view.Deleted(ctx, f)
		if err != nil {
			return entry, err
		}
		entry.Rows += f.Count() - deleted.Len()
		entry.Bytes += f.FileSizeBytes()
	}
	return entry, nil
}

// lastChange is the time of the last commit that changed rows or, if that has expired, of
// the oldest that has not.
func lastChange(view *scan.View) (at time.Time) {
	for s := range view.Ancestors() {
		at = scan.Time(s).UTC()
		if mayChangeRows(s) {
			break
		}
	}
	return at
}

func printTables(w io.Writer, listed []listedTable) {
	if len(listed) == 0 {
		fmt.Fprintln(w, "There are no tables.")
		return
	}
	g := newGrid("table", "rows", "size", "files", "last change")
	g.alignRight(2, 3, 4)
	for _, t := range listed {
		if t.Error != "" {
			g.add(t.Table, "", "", "", "cannot be read")
		} else {
			g.add(t.Table, t.Rows, textfmt.Bytes(t.Bytes), t.Files, shownTime(t.LastChange))
		}
	}
	g.print(w)
}
