package flow

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/medallion/medallion/checkpoint"
	"github.com/medallion/medallion/internal/runlog"
	"github.com/medallion/medallion/lake"
)

// A Stray is a checkpoint or a hold that no declared table uses, as after a rename.
type Stray struct {
	// Table has it, under Name.
	Table, Name string

	// Hold tells a reader's hold, which keeps old snapshots from expiry, from a checkpoint.
	Hold bool
}

// String says what it is, and how to adopt or drop it.
func (s Stray) String() string {
	what, adopter, command := "checkpoint", "the table", "reset"
	if s.Hold {
		what, adopter, command = "hold", "the table that read under that name", "release"
	}
	return fmt.Sprintf("table %q has the %s %q, which no declared table uses; "+
		"to adopt it, give %s Options{Checkpoint: %[3]q}; "+
		"to drop it, run: medallion checkpoint %[5]s --lake DIR %[1]q %[3]q; "+
		"if it is another program's, list it in Config.Foreign",
		s.Table, what, s.Name, adopter, command)
}

// Strays returns those of the flow's tables. [Open] logs them, and refuses a table that has
// a stray checkpoint and none of its own, since that would take its rows in again.
func (f *Flow) Strays(ctx context.Context) ([]Stray, error) {
	readers, err := f.readers(ctx)
	if err != nil {
		return nil, fmt.Errorf("flow: %w", err)
	}
	var strays []Stray
	for _, n := range f.order {
		checkpoints, err := checkpoint.Names(ctx, n.target)
		if err != nil {
			return nil, n.fault(err)
		}
		strays = append(strays, n.strayAmong(checkpoints)...)
		holds, err := checkpoint.Holds(ctx, n.target)
		if err != nil {
			return nil, n.fault(err)
		}
		for _, name := range holds {
			if !slices.Contains(readers[n.name], name) && !slices.Contains(f.cfg.Foreign, name) {
				strays = append(strays, Stray{Table: n.name, Name: name, Hold: true})
			}
		}
	}
	return strays, nil
}

func (n *node) strayAmong(checkpoints []string) (strays []Stray) {
	for _, name := range checkpoints {
		if n.how != byOthers && name != n.checkpoint && !slices.Contains(n.flow.cfg.Foreign, name) {
			strays = append(strays, Stray{Table: n.name, Name: name})
		}
	}
	return strays
}

// readers returns those of this flow and of the lake's other flows, by the table that they read.
func (f *Flow) readers(ctx context.Context) (map[string][]string, error) {
	others, err := runlog.Graph(ctx, f.lake)
	readers := map[string][]string{}
	add := func(reader string, inputs []string) {
		for _, input := range inputs {
			readers[input] = append(readers[input], reader)
		}
	}
	for _, n := range others {
		if n.Flow != f.cfg.Name {
			add(n.Reader, n.Inputs)
		}
	}
	for _, n := range f.order {
		add(n.reader, n.inputs)
	}
	return readers, err
}

func (f *Flow) warnOfStrays(ctx context.Context) {
	strays, err := f.Strays(ctx)
	if err != nil {
		f.cfg.Logger.WarnContext(ctx, "unused checkpoints and holds could not be looked for", "error", err)
	}
	for _, stray := range strays {
		f.cfg.Logger.WarnContext(ctx, stray.String())
	}
}

// checkStart refuses to read a source from its start into a table that was filled under another name.
func (n *node) checkStart(ctx context.Context, l *lake.Lake) error {
	t, err := l.Table(ctx, n.name)
	if err != nil {
		return err
	}
	checkpoints, err := checkpoint.Names(ctx, t)
	strays := n.strayAmong(checkpoints)
	if slices.Contains(strays, Stray{Table: n.name, Name: derivedCheckpoint}) {
		return fmt.Errorf("it holds the rows of a derived table, which its own checkpoint does not cover; "+
			"run: medallion checkpoint reset --lake DIR %q %q, and then rebuild it", n.name, derivedCheckpoint)
	}
	if len(strays) > 0 && !slices.Contains(checkpoints, n.checkpoint) {
		return fmt.Errorf("it would take all of its rows in again: %s", strays[0])
	}
	return err
}

// checkReaders refuses two tables that read a third under one name, and so would share a hold.
func (f *Flow) checkReaders() (err error) {
	owners := map[[2]string]string{}
	for _, n := range f.order {
		for _, input := range n.inputs {
			hold := [2]string{input, n.reader}
			if other, taken := owners[hold]; taken {
				err = errors.Join(err, n.fault(fmt.Errorf("it reads %q under the same name as %q does", input, other)))
			}
			owners[hold] = n.name
		}
	}
	return err
}
