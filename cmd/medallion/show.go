package main

import (
	"bufio"
	"context"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/spf13/cobra"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/text/terminal"
	"github.com/medallion/medallion/internal/text/textfmt"
	"github.com/medallion/medallion/lake"
)

const (
	// A grid is held in memory, to find its widths.
	defaultGridRows, maxGridRows = 20, 10_000

	maxCellRunes = 80
)

type showFlags struct {
	viewFlags
	where, columns []string
	asOf, format   string
	limit          int64
}

func newShow() *cobra.Command {
	var flags showFlags
	cmd := &cobra.Command{
		Use:   "show NS.TABLE",
		Short: "Print a table's rows",
		Example: `  medallion show --lake ./lake silver.orders --where country=DE --columns id,amount
  medallion show --lake ./lake gold.sales --as-of 2026-06-03T08:00:00Z --format csv > sales.csv`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := flags.settle(cmd.Flags().Changed("limit")); err != nil {
				return err
			}
			return flags.withTable(cmd.Context(), args[0], func(t *lake.Table) error {
				return flags.show(cmd.Context(), cmd.OutOrStdout(), t)
			})
		},
	}
	flags.register(cmd)
	f := cmd.Flags()
	f.Lookup("json").Usage = "the same as --format jsonl"
	f.StringArrayVar(&flags.where, "where", nil, "keep the rows with this `COLUMN=VALUE`; may be repeated")
	f.StringSliceVar(&flags.columns, "columns", nil, "print only these `COLUMNS`")
	f.Int64Var(&flags.limit, "limit", 0, "print at most `N` rows (default: 20 as a table, or else all)")
	f.StringVar(&flags.asOf, "as-of", "", "read the table as it was at this RFC 3339 `TIME`, or snapshot id")
	f.StringVar(&flags.format, "format", "table", "print a table, csv or jsonl")
	cmd.MarkFlagsMutuallyExclusive("json", "format")
	return cmd
}

// settle checks the flags, and gives limit its default. Then -1 is no limit.
func (f *showFlags) settle(limited bool) error {
	if f.json {
		f.format = "jsonl"
	}
	switch isGrid := f.format == "table"; {
	case !isGrid && f.format != "csv" && f.format != "jsonl":
		return fmt.Errorf("--format is %q; use table, csv or jsonl", f.format)
	case f.limit < 0:
		return errors.New("--limit is negative")
	case isGrid && f.limit > maxGridRows:
		return fmt.Errorf("a table has at most %d rows; use --format csv or jsonl", maxGridRows)
	case isGrid && !limited:
		f.limit = defaultGridRows
	case !limited:
		f.limit = -1
	}
	return nil
}

func (f *showFlags) query(ctx context.Context, t *lake.Table) (q lake.Query, err error) {
	q.Columns = f.columns
	if id, err := strconv.ParseInt(f.asOf, 10, 64); err == nil && id != 0 {
		q.SnapshotID = id
	} else if q.AsOf, err = time.Parse(time.RFC3339, f.asOf); f.asOf != "" && (err != nil || q.AsOf.IsZero()) {
		return q, fmt.Errorf("--as-of is %q; write a snapshot's id, or a time such as 2026-06-03T08:00:00Z", f.asOf)
	}
	q.Where, err = parseWhere(ctx, t, f.where)
	return q, err
}

func (f *showFlags) show(ctx context.Context, w io.Writer, t *lake.Table) error {
	q, err := f.query(ctx, t)
	if err != nil {
		return err
	}
	reader, err := t.Read(ctx, q)
	if err != nil {
		return err
	}
	defer reader.Release()
	rows := &limitedRows{reader: reader, limit: f.limit}
	switch f.format {
	case "csv":
		return printCSV(ctx, w, rows)
	case "jsonl":
		return printJSONLines(ctx, w, rows)
	}
	return printGrid(ctx, w, rows)
}

// limitedRows are the first rows of a reader.
type limitedRows struct {
	reader       array.RecordReader
	limit, taken int64
	more         bool
}

func (r *limitedRows) each(ctx context.Context, visit func(rec arrow.RecordBatch, row int) error) error {
	for rec, err := range batch.All(ctx, r.reader) {
		if err != nil {
			return err
		}
		for row := range int(rec.NumRows()) {
			if r.taken == r.limit {
				r.more = true
				return nil
			}
			if err := visit(rec, row); err != nil {
				return err
			}
			r.taken++
		}
	}
	return nil
}

func printJSONLines(ctx context.Context, w io.Writer, rows *limitedRows) error {
	out := bufio.NewWriter(w)
	err := rows.each(ctx, func(rec arrow.RecordBatch, row int) error {
		_, err := fmt.Fprintln(out, textfmt.SafeJSON(batch.RowJSON(rec, row)))
		return err
	})
	if err != nil {
		return err
	}
	return out.Flush()
}

// printCSV keeps text as it is, unless a terminal would act on it.
func printCSV(ctx context.Context, w io.Writer, rows *limitedRows) error {
	out, escapes := csv.NewWriter(w), terminal.Is(w)
	write := func(record []string) error {
		for i := 0; escapes && i < len(record); i++ {
			record[i] = textfmt.Safe(record[i])
		}
		if len(record) == 1 && record[0] == "" { // Readers pass over an empty line.
			out.Flush()
			_, err := fmt.Fprintln(w, `""`)
			return err
		}
		return out.Write(record)
	}
	record := batch.FieldNames(rows.reader.Schema())
	if err := write(record); err != nil {
		return err
	}
	err := rows.each(ctx, func(rec arrow.RecordBatch, row int) error {
		for i, column := range rec.Columns() {
			record[i] = valueText(column, row)
		}
		return write(record)
	})
	if err != nil {
		return err
	}
	out.Flush()
	return out.Error()
}

// valueText is a value as JSON has it, but without quotes. NULL is empty.
func valueText(column arrow.Array, row int) string {
	value := batch.ValueJSON(column, row)
	var text string
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
}

func printGrid(ctx context.Context, w io.Writer, rows *limitedRows) error {
	var names []any
	var numbers []int
	for i, f := range rows.reader.Schema().Fields() {
		names = append(names, f.Name)
		if id := f.Type.ID(); arrow.IsInteger(id) || arrow.IsFloating(id) || arrow.IsDecimal(id) {
			numbers = append(numbers, i+1)
		}
	}
	g := newGrid(names...)
	g.alignRight(numbers...)
	err := rows.each(ctx, func(rec arrow.RecordBatch, row int) error {
		var values []any
		for _, column := range rec.Columns() {
			values = append(values, cellText(column, row))
		}
		g.add(values...)
		return nil
	})
	if err != nil {
		return err
	}
	g.print(w)
	if rows.more {
		fmt.Fprintf(w, "The first %s; --limit shows more.\n", textfmt.Count(int(rows.taken), "row"))
	} else {
		fmt.Fprintln(w, textfmt.Count(int(rows.taken), "row"))
	}
	return nil
}

// cellText shows raw records as text, and cuts long values short.
func cellText(column arrow.Array, row int) string {
	if column.IsNull(row) {
		return "NULL"
	}
	if raw, ok := column.(*array.Binary); ok {
		return shortened(string(raw.Value(row)))
	}
	return shortened(valueText(column, row))
}

func shortened(text string) string {
	if utf8.RuneCountInString(text) <= maxCellRunes {
		return text
	}
	return fmt.Sprintf("%.*s…", maxCellRunes-1, text)
}
