package derive

import (
	"context"
	"errors"
	"fmt"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/run"
	"github.com/medallion/medallion/internal/table/commit"
)

// A MismatchError means that a table differs from its rebuild. Its function may have
// changed without a new Version, or may look beyond the rows of one key.
type MismatchError struct {
	// Missing counts the rows that only the rebuild has, and Extra those that only the
	// table has.
	Missing, Extra int64

	example string
}

func (e *MismatchError) Error() string {
	return fmt.Sprintf("it lacks %d rows of its rebuild and has %d others, as at the key %s; "+
		"mend the logic, and raise Version or call Rebuild", e.Missing, e.Extra, e.example)
}

// Verify works out all keys from the snapshots that the table was last made from, and
// returns a [*MismatchError] if it has other rows. It writes nothing.
func (t *Table) Verify(ctx context.Context) error {
	// The attempt fails on purpose, so that nothing is committed or published.
	verified := errors.New("verified")
	k := &keeper{table: t}
	checkpoint := run.Checkpoint{Name: checkpointName}
	err := checkpoint.Run(ctx, t.target, []medallion.Participant{k}, func(tx *commit.Tx) error {
		if err := t.verify(ctx, tx, k.position); err != nil {
			return t.target.Wrap("derive", err)
		}
		return verified
	})
	if errors.Is(err, verified) {
		return nil
	}
	return err
}

func (t *Table) verify(ctx context.Context, tx *commit.Tx, at position) error {
	views, err := t.pin(ctx, tx.View)
	if err != nil {
		return err
	}
	for i, in := range t.inputs {
		mark, known := at.Inputs[in.name]
		snapshot, kept := mark.in(views[i])
		if !known || !kept {
			return fmt.Errorf("it was not made from a snapshot that input %q still has; run it first", in.name)
		}
		views[i] = views[i].At(snapshot, views[i].Schema)
	}
	w, err := t.begin(ctx, tx.View, views)
	if err != nil {
		return err
	}
	defer w.out.Close()
	if err := w.plan.rebuild(ctx); err != nil {
		return err
	}
	d, err := w.out.Settle(ctx)
	if err != nil || d.Inserted+d.Deleted == 0 {
		return err
	}

	differing := d.Inserts(ctx)
	if d.Inserted == 0 {
		differing = d.Deletes(ctx)
	}
	mismatch := &MismatchError{Missing: d.Inserted, Extra: d.Deleted}
	for rec, err := range differing {
		if err != nil {
			return err
		}
		if rec.NumRows() > 0 {
			mismatch.example = keyText(rec, t.key, 0)
			break
		}
	}
	return mismatch
}
