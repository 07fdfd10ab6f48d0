package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go/table"
	"github.com/spf13/cobra"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/table/changes"
	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/lake"
)

type shownSnapshot struct {
	ID        int64     `json:"id"`
	Time      time.Time `json:"time"`
	Operation string    `json:"operation"`
	Stage     string    `json:"stage,omitempty"`

	// The net change, in which an updated row is one of each. It is unknown if it would take
	// a snapshot that has expired.
	RowsAdded   *int64 `json:"rows_added"`
	RowsRemoved *int64 `json:"rows_removed"`

	FilesAdded   int64 `json:"files_added"`
	FilesRemoved int64 `json:"files_removed"`
}

func newHistory() *cobra.Command {
	var (
		flags viewFlags
		limit uint
	)
	cmd := &cobra.Command{
		Use:   "history NS.TABLE",
		Short: "List a table's snapshots, with what each changed and which stage wrote it",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return flags.withTable(cmd.Context(), args[0], func(t *lake.Table) error {
				shown, older, err := historyOf(cmd.Context(), t, limit)
				if err != nil {
					return err
				}
				if flags.json {
					return printJSON(cmd.OutOrStdout(), shown)
				}
				printHistory(cmd.OutOrStdout(), shown, older)
				return nil
			})
		},
	}
	flags.register(cmd)
	cmd.Flags().UintVar(&limit, "limit", 20, "list the newest `N` snapshots")
	return cmd
}

// historyOf also returns how many snapshots it has left out.
func historyOf(ctx context.Context, t *lake.Table, limit uint) (shown []shownSnapshot, older int, err error) {
	view, err := (*commit.Table)(t).Load(ctx)
	if err != nil {
		return nil, 0, err
	}
	all := slices.Collect(view.Ancestors())
	shown = []shownSnapshot{}
	for i, s := range all[:min(uint(len(all)), limit)] {
		entry := shownSnapshot{
			ID:           s.SnapshotID,
			Time:         scan.Time(s).UTC(),
			Operation:    string(summaryOf(s).Operation),
			Stage:        stageOf(view, all[i:]),
			FilesAdded:   summed(s, "added-data-files", "added-delete-files"),
			FilesRemoved: summed(s, "deleted-data-files", "removed-delete-files"),
		}
		if entry.RowsAdded, entry.RowsRemoved, err = netChange(ctx, t, all[i:]); err != nil {
			return nil, 0, err
		}
		shown = append(shown, entry)
	}
	return shown, len(all) - len(shown), nil
}

func summaryOf(s *table.Snapshot) table.Summary {
	if s.Summary == nil {
		return table.Summary{}
	}
	return *s.Summary
}

// summed adds up some counts of a snapshot's summary, where one that is absent is 0.
func summed(s *table.Snapshot, keys ...string) (sum int64) {
	for _, key := range keys {
		n, _ := strconv.ParseInt(summaryOf(s).Properties[key], 10, 64)
		sum += n
	}
	return sum
}

// mayChangeRows is false for a compaction, and for a commit of nothing but state.
func mayChangeRows(s *table.Snapshot) bool {
	files := summed(s, "added-data-files", "added-delete-files", "deleted-data-files", "removed-delete-files")
	return summaryOf(s).Operation != table.OpReplace && (files > 0 || !commit.Ours(s))
}

// isFirst reports whether a snapshot is known to have had no parent.
func isFirst(s *table.Snapshot) bool { return s.ParentSnapshotID == nil && s.SequenceNumber <= 1 }

// stageOf names what wrote the first snapshot of a line. If that does not say, the
// checkpoints that it moved do.
func stageOf(view *scan.View, line []*table.Snapshot) string {
	s := line[0]
	if name := summaryOf(s).Properties[commit.StageKey]; name != "" || !commit.Ours(s) {
		return name
	}
	moved := commit.Checkpoints(view.At(s, view.Schema))
	if len(line) > 1 {
		before := commit.Checkpoints(view.At(line[1], view.Schema))
		maps.DeleteFunc(moved, func(name, value string) bool { return before[name] == value })
	} else if !isFirst(s) {
		return ""
	}
	return strings.Join(slices.Sorted(maps.Keys(moved)), ", ")
}

// netChange counts the rows that the first snapshot of a line gained and lost.
func netChange(ctx context.Context, t *lake.Table, line []*table.Snapshot) (added, removed *int64, err error) {
	s := line[0]
	added, removed = new(int64), new(int64)
	q := lake.ChangeQuery{To: s.SnapshotID}
	switch appended := summed(s, "added-records"); {
	case !mayChangeRows(s):
		return added, removed, nil
	case summaryOf(s).Operation == table.OpAppend && appended > 0:
		return &appended, removed, nil
	case len(line) > 1:
		q.From = line[1].SnapshotID
	case !isFirst(s):
		return nil, nil, nil
	}
	rows, err := t.Changes(ctx, q)
	if errors.As(err, new(*lake.ExpiredError)) {
		return nil, nil, nil
	}
	if err != nil {
		return nil, nil, err
	}
	defer rows.Release()
	typeAt := rows.Schema().FieldIndices(changes.TypeColumn)[0]
	return added, removed, batch.Each(batch.All(ctx, rows), func(rec arrow.RecordBatch) error {
		types := rec.Column(typeAt).(*array.String)
		for row := range types.Len() {
			if types.Value(row) == changes.Insert {
				*added++
			} else {
				*removed++
			}
		}
		return nil
	})
}

func printHistory(w io.Writer, shown []shownSnapshot, older int) {
	if len(shown)+older == 0 {
		fmt.Fprintln(w, "The table has no snapshots.")
		return
	}
	g := newGrid("snapshot", "time", "operation", "stage", "rows added", "rows removed", "files")
	g.alignRight(1, 5, 6)
	for _, s := range shown {
		files := fmt.Sprintf("+%d -%d", s.FilesAdded, s.FilesRemoved)
		g.add(s.ID, s.Time.Format(snapshotTime), s.Operation, s.Stage, orBlank(s.RowsAdded), orBlank(s.RowsRemoved), files)
	}
	g.print(w)
	if older > 0 {
		fmt.Fprintf(w, "%d older; --limit shows more.\n", older)
	}
}
