package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/spf13/cobra"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/table/changes"
	"github.com/medallion/medallion/internal/text/textfmt"
	"github.com/medallion/medallion/lake"
)

func newChanges() *cobra.Command {
	var (
		where  lakeFlags
		q      lake.ChangeQuery
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "changes NS.TABLE",
		Short: "Print a table's net changes between two snapshots",
		Long: `Print the rows that were deleted, updated and inserted between two snapshots of a
table. "medallion history" shows the snapshots.`,
		Example: `  medallion changes --lake ./lake silver.orders --from 5781947118336215154 --key id
  medallion changes --lake ./lake silver.orders --columns id,status --json`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			return where.withTable(ctx, args[0], func(t *lake.Table) error {
				rows, err := t.Changes(ctx, q)
				if err != nil {
					return err
				}
				defer rows.Release()
				return printChanges(ctx, cmd.OutOrStdout(), rows, asJSON)
			})
		},
	}
	where.register(cmd)
	f := cmd.Flags()
	f.Int64Var(&q.From, "from", 0, "start at the snapshot with this `ID` (default: the empty table)")
	f.Int64Var(&q.To, "to", 0, "end at the snapshot with this `ID` (default: the current one)")
	f.StringSliceVar(&q.Key, "key", nil, "show updates of the rows that these `COLUMNS` identify")
	f.StringSliceVar(&q.Columns, "columns", nil, "compare and print only these `COLUMNS`")
	f.StringVar(&q.SpillDir, "spill-dir", "", "spill a large change to this `DIR` (default: the temporary one)")
	f.BoolVar(&asJSON, "json", false, "print each row as a line of JSON")
	return cmd
}

func printChanges(ctx context.Context, w io.Writer, rows array.RecordReader, asJSON bool) error {
	out := bufio.NewWriter(w)
	typeAt := rows.Schema().FieldIndices(changes.TypeColumn)[0]
	counts := map[string]int{}
	err := batch.Each(batch.All(ctx, rows), func(rec arrow.RecordBatch) error {
		types := rec.Column(typeAt).(*array.String)
		for row := range types.Len() {
			if asJSON {
				fmt.Fprintln(out, textfmt.SafeJSON(batch.RowJSON(rec, row)))
				continue
			}
			changeType := strings.Clone(types.Value(row))
			counts[changeType]++
			fmt.Fprintf(out, "%-13s  %s\n", changeType, describeRow(rec, row, typeAt))
		}
		return out.Flush()
	})
	if err != nil || asJSON {
		return err
	}
	fmt.Fprintf(out, "%d inserted, %d updated, %d deleted\n",
		counts[changes.Insert], counts[changes.UpdateAfter], counts[changes.Delete])
	return out.Flush()
}

// describeRow shows the first columns of a row.
func describeRow(rec arrow.RecordBatch, row, columns int) string {
	values := make([]string, columns)
	for i := range values {
		values[i] = textfmt.Safe(rec.ColumnName(i)) + "=" + textfmt.SafeJSON(batch.ValueJSON(rec.Column(i), row))
	}
	return strings.Join(values, " ")
}
