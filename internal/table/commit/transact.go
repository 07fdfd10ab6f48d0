package commit

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"slices"
	"time"

	"github.com/apache/iceberg-go/table"

	"github.com/medallion/medallion/internal/table/scan"
)

var (
	// ErrConflict means that other writers won every attempt.
	ErrConflict = errors.New("other writers kept committing first; nothing was written, so try again")

	// ErrOutcomeUnknown means that the commit may or may not have landed.
	ErrOutcomeUnknown = errors.New("the commit may have landed; a merge or a checkpointed run is safe to repeat")

	errReplan = errors.New("the table changed")
)

// Transact runs fn and commits what it staged, if anything, as one snapshot. If
// another commit outdates the work and it cannot be repaired, fn runs again on the
// new head. On a handle that already belongs to a transaction, it just calls fn
// with that.
func (t *Table) Transact(ctx context.Context, fn func(tx *Tx) error) error {
	if t.tx != nil {
		if t.tx.ended {
			return errEnded
		}
		t.tx.nested = true
		return fn(t.tx)
	}
	var r retries
	defer t.endPause(ctx, &r)
	for {
		view, err := t.Load(ctx)
		if err != nil {
			return err
		}
		if err := checkWritable(view.Meta); err != nil {
			return err
		}
		if err = t.attempt(ctx, newTx(t, view), fn, &r); !errors.Is(err, errReplan) {
			return err
		}
	}
}

// checkWritable refuses a table to which we cannot add a snapshot.
func checkWritable(meta table.Metadata) error {
	if meta.Version() < 2 {
		return errors.New("it has Iceberg format 1; set its property format-version to 2 with the engine that made it")
	}
	return scan.CheckUnencrypted(meta)
}

func (t *Table) attempt(ctx context.Context, tx *Tx, fn func(*Tx) error, r *retries) error {
	defer tx.close()
	began := time.Now()
	err := fn(tx)
	r.worked(began)
	tx.ended, tx.observed = true, tx.View.Planned()
	idle := false
	if err == nil {
		idle, err = tx.idle(ctx)
	}
	if err == nil && !idle {
		err = newLanding(t, tx, r).run(ctx)
	}
	if idle || err != nil && !errors.Is(err, ErrOutcomeUnknown) {
		tx.View.FS.Discard()
	}
	if errors.Is(err, fs.ErrNotExist) && !errors.Is(err, ErrOutcomeUnknown) && (tx.planned() || len(tx.read) > 0) {
		// Expiry may have deleted the files of a head that has since moved on.
		if head, loadErr := t.Load(ctx); loadErr == nil && !sameHead(head, tx.View) {
			return cmp.Or(t.loseToExpiry(ctx, tx, head, r), errReplan)
		}
		return cmp.Or(ctx.Err(), err)
	}
	return err
}

// loseToExpiry paces the attempts whose files are deleted under them.
func (t *Table) loseToExpiry(ctx context.Context, tx *Tx, head *scan.View, r *retries) error {
	if err := r.count(); err != nil {
		return err
	}
	if r.lost(head.Meta.LastSequenceNumber() - tx.View.Meta.LastSequenceNumber()) {
		return t.askForPause(ctx, head, max(r.first, r.latest), r)
	}
	return backOff(ctx, r.latest)
}

// A Plan returns the updates for a table as it is, or none if there is nothing to do.
type Plan func(view *scan.View) ([]table.Requirement, []table.Update, error)

// Update commits a change of metadata that makes no snapshot. plan is asked again
// after any error, and so must recognise its own work. The branch head is pinned.
// Update returns the table as it is afterwards.
func (t *Table) Update(ctx context.Context, plan Plan) (*scan.View, error) {
	if t.tx != nil {
		return nil, errors.New("this cannot be done within a transaction")
	}
	var (
		r        retries
		previous *scan.View
		refusal  error
	)
	for began := time.Now(); ; began = time.Now() {
		view, err := t.Load(ctx)
		if err != nil {
			return nil, errors.Join(refusal, err)
		}
		view, refusal, err = t.tryUpdate(ctx, view, plan)
		switch {
		case err != nil || refusal == nil:
			return view, err
		case errors.Is(refusal, errWouldAlter):
			return nil, refusal
		case previous == nil || !previous.Meta.Equals(view.Meta):
			err = r.conflict(ctx, time.Since(began))
		default:
			err = r.failure(ctx, refusal)
		}
		if err != nil {
			return nil, err
		}
		previous = view
	}
}

// tryUpdate sends one request. It returns the table as that leaves it or, with the
// catalog's refusal, as it was planned on.
func (t *Table) tryUpdate(ctx context.Context, view *scan.View, plan Plan) (_ *scan.View, refusal, err error) {
	requirements, updates, err := plan(view)
	if err != nil || len(updates) == 0 {
		return view, nil, err
	}
	q := t.queueFor(view.Meta)
	ctx, turn, err := q.take(ctx)
	if err != nil {
		return nil, nil, err
	}
	defer turn.end()
	if q.outdates(view) {
		if view, err = t.Load(ctx); err != nil {
			return nil, nil, err
		}
		if requirements, updates, err = plan(view); err != nil || len(updates) == 0 {
			return view, nil, err
		}
	}
	requirements, updates = steady(view.Meta, append(pins(view), requirements...), updates)
	meta, refusal := t.send(ctx, view, requirements, updates)
	if refusal != nil {
		return view, refusal, nil
	}
	return scan.Current(meta, view.FS), nil, nil
}

// pins are the requirements that fence every commit.
func pins(view *scan.View) []table.Requirement {
	var head *int64
	if view.Snapshot != nil {
		head = &view.Snapshot.SnapshotID
	}
	return []table.Requirement{
		table.AssertTableUUID(view.Meta.TableUUID()),
		table.AssertRefSnapshotID(table.MainBranch, head),
	}
}

// deleteOldMetadata honours write.metadata.delete-after-commit.enabled.
func deleteOldMetadata(before *scan.View, after table.Metadata) {
	if after == nil || !after.Properties().GetBool(table.MetadataDeleteAfterCommitEnabledKey, false) {
		return
	}
	kept := slices.Collect(after.PreviousFiles())
	for old := range before.Meta.PreviousFiles() {
		if !slices.ContainsFunc(kept, func(e table.MetadataLogEntry) bool { return e.MetadataFile == old.MetadataFile }) {
			_ = before.FS.Remove(old.MetadataFile) // What stays is left for orphan removal.
		}
	}
}
