package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/medallion/medallion/internal/text/textfmt"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/maintenance"
)

func newErase() *cobra.Command {
	var (
		tables tableFlags
		where  []string
		cfg    maintenance.EraseConfig
		held   bool
	)
	erase := func(ctx context.Context, _ *lake.Lake, t *lake.Table) (result maintenance.EraseResult, err error) {
		if cfg.Where, err = parseWhere(ctx, t, where); err != nil {
			return result, err
		}
		result, err = maintenance.Erase(ctx, t, cfg)
		held = held || len(result.HeldBy) > 0
		return result, err
	}
	cmd := &cobra.Command{
		Use:   "erase [NS.TABLE]",
		Short: "Remove some rows from a table's files and its history, for good",
		Long: `Remove some rows from a table's files and its history, for good.

It writes the files that hold them again, and expires every snapshot that it can.
If something still holds the rows, such as a tag or a reader, it says what, and
fails. Deal with that, and run it again.`,
		Example: "  medallion erase silver.customers --lake ./lake --where id=17\n" +
			"  medallion erase --namespace bronze --lake ./lake --containing ann@example.com",
		RunE: func(cmd *cobra.Command, args []string) error {
			action := tableAction[maintenance.EraseResult]{dryRun: cfg.DryRun, do: erase, describe: describeErasure}
			if err := action.run(cmd, args, &tables); err != nil || !held {
				return err
			}
			return errors.New("the erasure is not complete, since something still holds the rows")
		},
	}
	tables.register(cmd, true)
	f := cmd.Flags()
	f.StringArrayVar(&where, "where", nil, "erase the rows with this `COLUMN=VALUE`; repeat it for more")
	f.StringArrayVar(&cfg.Containing, "containing", nil, "erase the rows that have this `TEXT` within any text or bytes")
	f.BoolVar(&cfg.DryRun, "dry-run", false, "count the rows, and change nothing")
	cmd.MarkFlagsOneRequired("where", "containing")
	return cmd
}

func describeErasure(r maintenance.EraseResult) []string {
	lines := []string{fmt.Sprintf("erase: %s in %s; %s expired",
		textfmt.Count(int(r.Rows), "row"), textfmt.Count(r.FilesRewritten, "data file"),
		textfmt.Count(r.SnapshotsExpired, "snapshot"))}
	for _, holder := range r.HeldBy {
		lines = append(lines, "  still held by "+holder)
	}
	return lines
}
