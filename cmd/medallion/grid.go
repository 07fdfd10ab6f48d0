package main

import (
	"fmt"
	"io"
	"time"

	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/jedib0t/go-pretty/v6/text"
	"github.com/spf13/cobra"

	"github.com/medallion/medallion/internal/text/textfmt"
)

// viewFlags are the flags of a command that only shows something.
type viewFlags struct {
	lakeFlags
	json bool
}

func (f *viewFlags) register(cmd *cobra.Command) {
	f.lakeFlags.register(cmd)
	cmd.Flags().BoolVar(&f.json, "json", false, "print the result as JSON")
}

// A grid is a table for people to read. Whatever is put in it stays text.
type grid struct{ table.Writer }

func newGrid(columns ...any) grid {
	g := grid{table.NewWriter()}
	g.SetStyle(table.StyleLight)
	g.Style().Format.Header = text.FormatDefault
	g.AppendHeader(cells(columns))
	return g
}

func (g grid) add(values ...any) { g.AppendRow(cells(values)) }

// alignRight takes the numbers of some columns, from 1.
func (g grid) alignRight(columns ...int) {
	var configs []table.ColumnConfig
	for _, number := range columns {
		configs = append(configs, table.ColumnConfig{Number: number, Align: text.AlignRight})
	}
	g.SetColumnConfigs(configs)
}

func (g grid) print(w io.Writer) { fmt.Fprintln(w, g.Render()) }

func cells(values []any) (row table.Row) {
	for _, v := range values {
		row = append(row, textfmt.Safe(fmt.Sprint(v)))
	}
	return row
}

// shownTime is empty for the zero time.
func shownTime(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}

// orBlank shows what may be unknown.
func orBlank[T any](p *T) any {
	if p == nil {
		return ""
	}
	return *p
}
