package flow

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/medallion/medallion"
)

// A Request says what a run does. The zero value brings every table up to date. Each list
// has names of declared tables, and the tables after them follow in the same run.
type Request struct {
	// Only limits the run to some tables, those of the other lists, and all that feed them.
	Only []string

	// Replay sends the tables' dead letters through today's logic.
	Replay []string

	// Backfill takes the rows that tables of [Merge] or [Append] have read through today's
	// logic again. Since limits it to the raw records that arrived from then on. With Since
	// alone, all tables that read raw records are backfilled.
	Backfill []string
	Since    time.Time

	// Rebuild makes tables anew from what their inputs hold now. Any other row is removed.
	Rebuild []string
}

func (r Request) named() []string { return slices.Concat(r.Only, r.Replay, r.Backfill, r.Rebuild) }

func (r Request) checkNames(declared []Table) (err error) {
	var names []string
	for _, t := range declared {
		names = append(names, t.name)
	}
	for _, name := range r.named() {
		if !slices.Contains(names, name) {
			err = errors.Join(err, fmt.Errorf("flow: %q is none of the declared tables %q", name, names))
		}
	}
	return err
}

func (f *Flow) selected(r Request) []*node {
	if len(r.Only) == 0 {
		return f.order
	}
	declared := map[string]Table{}
	for _, n := range f.order {
		declared[n.name] = n.Table
	}
	needed := feeders(declared, r.named()...)
	return slices.DeleteFunc(slices.Clone(f.order), func(n *node) bool { return !needed[n.name] })
}

func rawReaders(nodes []*node) (names []string) {
	for _, n := range nodes {
		if n.how.readsTable() && isRaw(n.flow.nodes[n.inputs[0]].schema) {
			names = append(names, n.name)
		}
	}
	return names
}

// checkFollows refuses to replace rows of the table if one that reads it would stop there.
func (n *node) checkFollows(r Request) (err error) {
	if !slices.Contains(r.Rebuild, n.name) && (n.how != byAppend || !slices.Contains(r.Backfill, n.name)) {
		return nil
	}
	for _, reader := range n.flow.order {
		if reader.takesOnlyNew() && reader.inputs[0] == n.name && !slices.Contains(r.Rebuild, reader.name) {
			err = errors.Join(err, fmt.Errorf("%q takes only its new rows, so rebuild that too", reader.name))
		}
	}
	return err
}

// workFor returns what a request asks of the table, or nil if the flow does not write it.
func (n *node) workFor(r Request) (work, error) {
	replays, backfills := slices.Contains(r.Replay, n.name), slices.Contains(r.Backfill, n.name)
	rebuilds := slices.Contains(r.Rebuild, n.name)
	switch {
	case replays && n.replay == nil:
		return nil, errors.New("it has no dead letters to replay")
	case (rebuilds || backfills) && n.rebuild == nil:
		return nil, errors.New("it is made from no other table, so it can be neither rebuilt nor backfilled")
	case backfills && n.backfill == nil:
		return nil, errors.New("it follows its inputs, and has no backfill; rebuild it")
	case replays && n.removesRows() && (!backfills || !r.Since.IsZero()):
		return nil, errors.New("a replay could bring back a row that has been deleted since; " +
			"backfill the whole table in the same run, or keep tombstones")
	case n.run == nil:
		return nil, nil
	}

	steps := []work{n.run}
	if rebuilds {
		steps[0] = once(n.rebuild, n.run)
	}
	if replays {
		steps = append(steps, once(n.replay, nothing))
	}
	if backfills {
		backfill, err := n.backfill(r.Since)
		if err != nil {
			return nil, err
		}
		steps = append(steps, once(backfill, nothing))
	}
	return inTurn(steps...), nil
}

func inTurn(steps ...work) work {
	return func(ctx context.Context) (total medallion.Stats, err error) {
		for _, step := range steps {
			stats, err := step(ctx)
			total.Add(stats)
			if err != nil {
				return total, err
			}
		}
		return total, nil
	}
}

// once does first until that has succeeded, and later from then on.
func once(first, later work) work {
	var done atomic.Bool
	return func(ctx context.Context) (medallion.Stats, error) {
		if done.Load() {
			return later(ctx)
		}
		stats, err := first(ctx)
		done.Store(err == nil)
		return stats, err
	}
}

func nothing(context.Context) (medallion.Stats, error) { return medallion.Stats{}, nil }
