package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/medallion/medallion/internal/runlog"
	"github.com/medallion/medallion/lake"
)

type shownRuns struct {
	Runs   []shownRun `json:"runs"`
	Behind []lag      `json:"behind"`
}

type shownRun struct {
	runlog.Task
	Counts json.RawMessage `json:"stats,omitempty"`
}

func newRuns() *cobra.Command {
	var (
		flags viewFlags
		limit uint
	)
	cmd := &cobra.Command{
		Use:   "runs [NS.TABLE]",
		Short: "Show the flows' recent runs by task, and how far each table is behind its inputs",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			wanted := func(table string) bool { return len(args) == 0 || args[0] == table }
			return flags.with(ctx, func(l *lake.Lake) error {
				nodes, err := runlog.Graph(ctx, l)
				if err != nil {
					return err
				}
				var shown shownRuns
				if shown.Runs, err = recentRuns(ctx, l, wanted, limit); err != nil {
					return err
				}
				nodes = slices.DeleteFunc(nodes, func(n runlog.Node) bool { return !wanted(n.Table) })
				if len(args) > 0 && len(nodes)+len(shown.Runs) == 0 {
					return fmt.Errorf("no flow has recorded the table %q", args[0])
				}
				shown.Behind, err = lagsOf(ctx, l, nodes)
				if flags.json {
					return errors.Join(err, printJSON(cmd.OutOrStdout(), shown))
				}
				printRuns(cmd.OutOrStdout(), shown.Runs)
				printLags(cmd.OutOrStdout(), shown.Behind)
				return err
			})
		},
	}
	flags.register(cmd)
	cmd.Flags().UintVar(&limit, "limit", 3, "show the newest `N` runs of each task")
	return cmd
}

// recentRuns returns each task's runs, newest first, and the tasks in the order in which
// they last ran.
func recentRuns(ctx context.Context, l *lake.Lake, wanted func(table string) bool, limit uint) ([]shownRun, error) {
	byTask := map[[2]string][]shownRun{}
	for task, err := range runlog.Tasks(ctx, l) {
		if err != nil {
			return nil, err
		}
		if !wanted(task.Table) || limit == 0 {
			continue
		}
		run := shownRun{Task: task}
		if json.Valid([]byte(task.Stats)) {
			run.Counts = json.RawMessage(task.Stats)
		}
		key := [2]string{task.Flow, task.Name}
		runs := byTask[key]
		runs = append(runs, run)
		slices.SortStableFunc(runs, func(a, b shownRun) int { return b.Run.Compare(a.Run) })
		byTask[key] = runs[:min(uint(len(runs)), limit)]
	}
	tasks := slices.SortedFunc(maps.Values(byTask), func(a, b []shownRun) int {
		return cmp.Or(
			cmp.Compare(a[0].Flow, b[0].Flow),
			a[0].Run.Compare(b[0].Run),
			cmp.Compare(a[0].Position, b[0].Position),
		)
	})
	return append([]shownRun{}, slices.Concat(tasks...)...), nil
}

func printRuns(w io.Writer, runs []shownRun) {
	if len(runs) == 0 {
		fmt.Fprintln(w, "No run is recorded.")
		return
	}
	severalFlows := runs[0].Flow != runs[len(runs)-1].Flow
	g := newGrid("task", "run", "status", "seconds", "read", "inserted", "updated", "deleted", "letters", "error")
	g.alignRight(4, 5, 6, 7, 8, 9)
	g.SuppressEmptyColumns()
	for i, r := range runs {
		name := r.Name
		if i > 0 && runs[i-1].Flow == r.Flow && runs[i-1].Name == r.Name {
			name = ""
		} else if severalFlows {
			name = r.Flow + ": " + name
		}
		reason, _, _ := strings.Cut(fmt.Sprint(orBlank(r.Error)), "\n")
		g.add(name, shownTime(r.Run), r.Status, fmt.Sprintf("%.2f", r.Seconds),
			r.Read, r.Inserted, r.Updated, r.Deleted, r.DeadLetters, shortened(reason))
	}
	g.print(w)
}
