package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/medallion/medallion/checkpoint"
	"github.com/medallion/medallion/internal/text/textfmt"
	"github.com/medallion/medallion/lake"
)

// maxShownValue is how many characters of a state are printed, other than as JSON.
const maxShownValue = 200

func newCheckpoint() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "checkpoint",
		Short: "Show or reset the checkpoints in a table, or release a reader's hold",
		Args:  cobra.NoArgs, // A command that runs has its arguments checked, so a typo fails.
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newCheckpointShow(), newCheckpointReset(), newCheckpointRelease())
	return cmd
}

type shownCheckpoint struct {
	Name         string       `json:"name"`
	Error        string       `json:"error,omitempty"`
	Participants []shownState `json:"participants"`
}

type shownState struct {
	Name   string   `json:"name"`
	Value  string   `json:"value,omitempty"`
	Binary []byte   `json:"value_base64,omitempty"`
	Files  []string `json:"files,omitempty"`
}

func newCheckpointShow() *cobra.Command {
	var (
		where  lakeFlags
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "show TABLE [NAME]",
		Short: "Show the state of each participant in a table's checkpoints",
		Args:  cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			return where.with(cmd.Context(), func(l *lake.Lake) error {
				shown, err := readCheckpoints(cmd.Context(), l, args[0], args[1:])
				if shown == nil {
					return err
				}
				if asJSON {
					return errors.Join(err, printJSON(cmd.OutOrStdout(), shown))
				}
				printCheckpoints(cmd.OutOrStdout(), shown)
				return err
			})
		},
	}
	where.register(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, with every value in full")
	return cmd
}

// readCheckpoints returns the checkpoints that are named, or else all. One that
// cannot be read is among them, and in the error.
func readCheckpoints(ctx context.Context, l *lake.Lake, tableName string, only []string) ([]shownCheckpoint, error) {
	table, err := l.Table(ctx, tableName)
	if err != nil {
		return nil, err
	}
	names, err := checkpoint.Names(ctx, table)
	if err != nil {
		return nil, err
	}
	if len(only) > 0 {
		if !slices.Contains(names, only[0]) {
			return nil, fmt.Errorf("table %q has no checkpoint %q; it has %q", tableName, only[0], names)
		}
		names = only
	}
	shown := []shownCheckpoint{}
	for _, name := range names {
		c := shownCheckpoint{Name: name, Participants: []shownState{}}
		states, cause := checkpoint.Read(ctx, table, name)
		if cause != nil {
			c.Error, err = cause.Error(), errors.Join(err, cause)
		}
		for _, participant := range slices.Sorted(maps.Keys(states)) {
			s := shownState{Name: participant, Binary: states[participant].Value, Files: states[participant].Files}
			if utf8.Valid(s.Binary) {
				s.Value, s.Binary = string(s.Binary), nil
			}
			c.Participants = append(c.Participants, s)
		}
		shown = append(shown, c)
	}
	return shown, err
}

func printCheckpoints(w io.Writer, shown []shownCheckpoint) {
	if len(shown) == 0 {
		fmt.Fprintln(w, "The table has no checkpoints.")
	}
	for _, c := range shown {
		fmt.Fprintln(w, textfmt.Safe(c.Name))
		if c.Error != "" {
			fmt.Fprintln(w, "  cannot be read")
		}
		for _, s := range c.Participants {
			value := textfmt.Safe(fmt.Sprintf("%.*s", maxShownValue, s.Value))
			if s.Binary != nil || utf8.RuneCountInString(s.Value) > maxShownValue {
				value += fmt.Sprintf("... (%s)", textfmt.Bytes(int64(len(s.Value)+len(s.Binary))))
			}
			if len(s.Files) > 0 {
				value += fmt.Sprintf(" (state files: %d)", len(s.Files))
			}
			fmt.Fprintf(w, "  %s: %s\n", textfmt.Safe(s.Name), value)
		}
	}
}

func newCheckpointRelease() *cobra.Command {
	var where lakeFlags
	cmd := &cobra.Command{
		Use:   "release TABLE READER",
		Short: "Drop the hold of a reader that is gone, so that old snapshots can expire",
		Args:  cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			return where.withTable(cmd.Context(), args[0], func(table *lake.Table) error {
				if err := checkpoint.Release(cmd.Context(), table, args[1]); err != nil {
					return err
				}
				fmt.Fprintf(cmd.OutOrStdout(), "Released the hold of %q on table %q.\n", args[1], args[0])
				return nil
			})
		},
	}
	where.register(cmd)
	return cmd
}

func newCheckpointReset() *cobra.Command {
	var (
		where        lakeFlags
		participants []string
	)
	cmd := &cobra.Command{
		Use:   "reset TABLE NAME",
		Short: "Make a checkpoint start afresh",
		Long: "Make a checkpoint start afresh, so that its next run reads the source from the start.\n" +
			"The table keeps its rows: a merge absorbs them, and an append adds them again.\n" +
			"Rolling the table back undoes a reset.",
		Args: cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			return where.withTable(cmd.Context(), args[0], func(table *lake.Table) error {
				if err := checkpoint.Reset(cmd.Context(), table, args[1], participants...); err != nil {
					return err
				}
				what := "all"
				if len(participants) > 0 {
					what = fmt.Sprintf("%q", participants)
				}
				fmt.Fprintf(cmd.OutOrStdout(), "Reset %s of checkpoint %q in table %q. The table keeps its rows.\n",
					what, args[1], args[0])
				return nil
			})
		},
	}
	where.register(cmd)
	cmd.Flags().StringArrayVar(&participants, "participant", nil,
		"reset only the participant of this `NAME`; may be repeated")
	return cmd
}
