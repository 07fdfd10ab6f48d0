package derive

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/medallion/medallion/internal/table/changes"
	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/keyindex"
	"github.com/medallion/medallion/internal/table/replace"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/table/write"
)

// refresh is one attempt at a run's commit. It rebuilds if it is given a reason, or finds one.
func (t *Table) refresh(ctx context.Context, tx *commit.Tx, reason string) (Result, error) {
	was := t.keeper.position
	if was.Format != 0 && was.Version > t.version {
		return Result{}, fmt.Errorf("it was built by Version %d of its logic, and this is Version %d; "+
			"to go back to older logic, give that a higher number", was.Version, t.version)
	}
	views, err := t.pin(ctx, tx.View)
	if err != nil {
		return Result{}, err
	}
	w, err := t.begin(ctx, tx.View, views)
	if err != nil {
		return Result{}, err
	}
	defer w.out.Close()
	next := w.position(was)
	if err := w.prepareInputs(ctx, was); err != nil {
		return Result{}, err
	}

	err = rebuildError(reason)
	if reason == "" {
		err = w.increment(ctx, was, &next)
	}
	why, rebuilds := errors.AsType[rebuildError](err)
	if rebuilds {
		err = w.plan.rebuild(ctx)
	}
	if errors.Is(err, errIdle) {
		return Result{}, nil
	}
	if err != nil {
		return Result{}, err
	}
	result, err := w.stage(ctx, tx)
	result.Rebuilt = string(why)
	t.keeper.position = next
	return result, err
}

var errIdle = errors.New("no input has changed")

// position returns the one that follows was.
func (w *work) position(was position) position {
	next := position{
		Format:     positionFormat,
		Version:    w.version,
		Definition: w.definition(),
		Inputs:     map[string]mark{},
		Repaired:   was.Repaired,
	}
	for i, in := range w.inputs {
		next.Inputs[in.name] = markOf(w.views[i].Snapshot)
	}
	return next
}

// prepareInputs keeps the snapshots that the run reads from expiry, and lets its lookups
// leave indexes for later ones.
func (w *work) prepareInputs(ctx context.Context, was position) error {
	w.target.LeaveIndexes()
	for i, in := range w.inputs {
		view := w.views[i]
		view.LeaveIndexes()
		oldest := markOf(view.Snapshot) // After a rollback it is older than the last one read.
		last, known := was.Inputs[in.name]
		if _, kept := last.in(view); known && kept && last.Sequence <= oldest.Sequence {
			oldest = last
		}
		if err := w.hold(ctx, in, view, oldest); err != nil {
			return inputError(in.name, err)
		}
	}
	return nil
}

// increment works out the keys that have changed since was. It may return errIdle or a
// rebuildError instead.
func (w *work) increment(ctx context.Context, was position, next *position) error {
	switch {
	case was.Format == 0:
		return rebuildError("this is its first run")
	case was.Version != next.Version:
		return rebuildError(fmt.Sprintf("Version went from %d to %d", was.Version, next.Version))
	case was.Definition != next.Definition:
		return rebuildError("its declaration or its columns have changed")
	}
	switch foreign, err := changedByOthers(ctx, w.target); {
	case err != nil:
		return err
	case foreign:
		next.Repaired = markOf(w.target.Snapshot).Snapshot
		return rebuildError("another writer may have changed it")
	}

	deltas := make([]*changes.Delta, len(w.inputs))
	idle := true
	for i, in := range w.inputs {
		from, kept := was.Inputs[in.name].in(w.views[i])
		if !kept {
			return rebuildError(fmt.Sprintf("input %q no longer has the snapshot that was last read", in.name))
		}
		var err error
		if deltas[i], err = changes.Between(ctx, w.views[i], from); err != nil {
			return inputError(in.name, err)
		}
		idle = idle && deltas[i].Idle()
	}
	if idle {
		return errIdle
	}
	return w.plan.update(ctx, deltas)
}

// changedByOthers reports whether the target's rows may have changed since its last run.
func changedByOthers(ctx context.Context, target *scan.View) (bool, error) {
	target.NotePlanned() // Any commit outdates the answer, even for a run that touches no key.
	for s := range target.Ancestors() {
		if commit.IsDerived(s) {
			return false, nil
		}
		if s.Summary != nil && s.Summary.Operation == table.OpReplace {
			continue
		}
		added, removed, err := target.Changes(ctx, s)
		if err != nil || len(added)+len(removed) > 0 {
			return true, err
		}
	}
	return true, nil
}

// stage writes what differs, for tx to commit.
func (w *work) stage(ctx context.Context, tx *commit.Tx) (Result, error) {
	opts, err := w.storage()
	if err != nil {
		return Result{}, err
	}
	d, err := w.out.Settle(ctx)
	if err != nil {
		return Result{}, err
	}
	copied, err := d.Stage(ctx, tx, opts)
	if w.widened {
		tx.SetSchema(w.target.Schema)
	}
	tx.SetSummary(commit.DerivedKey, "true")
	return Result{
		Keys:       w.keys.Load(),
		Read:       w.read.Load(),
		Inserted:   d.Inserted,
		Deleted:    d.Deleted,
		Unchanged:  d.Unchanged,
		RowsCopied: copied,
	}, err
}

func (w *work) storage() (opts replace.Options, err error) {
	opts.Sort = true
	opts.MergeOnRead, err = write.MergesOnRead(w.target.Meta, "")
	if err != nil || len(w.key) == 0 {
		return opts, err
	}
	columns := w.target.Schema.Fields()
	key := make([]int, len(w.key))
	for i, name := range w.key {
		key[i] = slices.IndexFunc(columns, func(f iceberg.NestedField) bool { return f.Name == name })
	}
	opts.Index, err = keyindex.NewSpec(w.target.Meta, w.target.Schema, key, nil)
	return opts, err
}
