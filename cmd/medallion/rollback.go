package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/medallion/medallion/internal/text/textfmt"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/maintenance"
)

// snapshotTime shows the milliseconds, so that --as-of can take a time as it is listed.
const snapshotTime = "2006-01-02T15:04:05.000Z07:00"

func newRollback() *cobra.Command {
	var (
		tables tableFlags
		cfg    maintenance.RollbackConfig
		asOf   string
		list   bool
	)
	cmd := &cobra.Command{
		Use:   "rollback [NS.TABLE]",
		Short: "Return a table and its checkpoints to an earlier snapshot",
		Long: `Return a table and its checkpoints to an earlier snapshot, so that the next run
reads again what was undone. Until the later snapshots expire, a rollback to the
last of them undoes this one.`,
		Example: `  medallion history --lake ./lake silver.orders
  medallion rollback --lake ./lake silver.orders --as-of 2026-06-03T08:00:00Z`,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			switch {
			case list:
				return tableAction[[]lake.Snapshot]{
					describe: describeHistory,
					do: func(ctx context.Context, _ *lake.Lake, t *lake.Table) ([]lake.Snapshot, error) {
						return t.Snapshots(ctx)
					},
				}.run(cmd, args, &tables)
			case cmd.Flags().Changed("as-of"):
				if cfg.AsOf, err = time.Parse(time.RFC3339, asOf); err != nil {
					return fmt.Errorf("--as-of is %q; write a time with its zone, such as 2026-06-03T08:00:00Z", asOf)
				}
			case len(args) == 0:
				return errors.New("a snapshot belongs to one table, so name that")
			}
			return tableAction[maintenance.RollbackResult]{
				dryRun: cfg.DryRun, describe: describeRollback,
				do: func(ctx context.Context, _ *lake.Lake, t *lake.Table) (maintenance.RollbackResult, error) {
					return maintenance.Rollback(ctx, t, cfg)
				},
			}.run(cmd, args, &tables)
		},
	}
	tables.register(cmd, true)
	f := cmd.Flags()
	f.Int64Var(&cfg.SnapshotID, "snapshot", 0, "return to the snapshot with this `ID`")
	f.StringVar(&asOf, "as-of", "", "return to the table as it was at this `TIME`")
	f.BoolVar(&list, "list", false, "Deprecated: use the command history. Only list the snapshots, newest first")
	f.BoolVar(&cfg.DryRun, "dry-run", false, "report what would be undone, and change nothing")
	cmd.MarkFlagsOneRequired("snapshot", "as-of", "list")
	cmd.MarkFlagsMutuallyExclusive("snapshot", "as-of", "list")
	return cmd
}

func describeHistory(history []lake.Snapshot) (lines []string) {
	for _, s := range history {
		lines = append(lines, fmt.Sprintf("%19d  %s  %s", s.ID, s.Time.Format(snapshotTime), s.Operation))
	}
	return lines
}

func describeRollback(r maintenance.RollbackResult) []string {
	if r.To == 0 {
		return nil
	} else if r.From == r.To {
		return []string{fmt.Sprintf("it is at snapshot %d already", r.To)}
	}
	committed, undone := r.Time.Format(snapshotTime), textfmt.Count(r.SnapshotsUndone, "commit")
	lines := []string{fmt.Sprintf("from snapshot %d to %d of %s, undoing %s", r.From, r.To, committed, undone)}
	if len(r.Checkpoints) > 0 {
		lines = append(lines, fmt.Sprintf("checkpoints that move with it: %q", r.Checkpoints))
	}
	return lines
}
