package commit

import (
	"context"
	"errors"
	"reflect"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/table/keyindex"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/table/store"
)

// A Write is a staged write that can be repaired when it loses a race.
type Write struct {
	// Rows is the reader that it was given, if any, and Stats what it has made of them.
	Rows  array.RecordReader
	Stats medallion.Stats

	// Repair stages the write anew, on what [Tx.Workspace] has become, with the result
	// that planning again would have. more is nil, or continues Rows. It returns the new
	// Stats. After any error the transaction is planned again.
	Repair func(ctx context.Context, more array.RecordReader) (medallion.Stats, error)
}

// A Supervisor repairs a transaction of which the write is only a part. It calls the
// write's Repair once.
type Supervisor func(w *Write) error

// Workspace returns a view of the head on which a repairable write plans. What it reads
// there is for its Repair to answer for, where a read of [Tx.View] rules a repair out.
func (tx *Tx) Workspace() *scan.View {
	if tx.workspace == nil {
		tx.workspace = viewWith(tx.View, tx.View.FS)
	}
	return tx.workspace
}

// base returns the view that the staged work was planned on.
func (tx *Tx) base() *scan.View {
	if tx.workspace != nil {
		return tx.workspace
	}
	return tx.View
}

func viewWith(view *scan.View, fs *store.FS) *scan.View {
	other := scan.Current(view.Meta, fs)
	other.Location, other.Memory = view.Location, view.Memory
	return other
}

// Offer makes the write that has just been staged repairable.
func (tx *Tx) Offer(w Write) { tx.write = &w }

// Supervise puts s in charge of repairs. Unless checkpoint is empty, a rival may move
// that one: s then finds nothing staged for it.
func (tx *Tx) Supervise(checkpoint string, s Supervisor) {
	tx.supervised, tx.supervisor = checkpoint, s
}

// Defer calls fn when the attempt is over, and so can no longer be repaired.
func (tx *Tx) Defer(fn func()) { tx.deferred = append(tx.deferred, fn) }

// Outpaced reports whether the operation has lost to so many commits that starting
// again is unlikely to win.
func (tx *Tx) Outpaced() bool { return tx.outpaced }

func (tx *Tx) repairable(head *scan.View) bool {
	return tx.write != nil && !tx.observed && tx.sameLayout(head) && tx.sameCheckpoints(head, tx.supervised)
}

// repairOn moves the transaction to a later head. No request of it may be under way.
func (tx *Tx) repairOn(ctx context.Context, head *scan.View, outpaced bool) error {
	if !tx.repairable(head) {
		return errors.New("the work cannot be repaired")
	}
	tx.scrapped = tx.added
	tx.View, tx.workspace = viewWith(head, tx.View.FS), viewWith(head, tx.View.FS)
	tx.added, tx.removed = nil, map[string]*scan.File{}
	tx.swapped, tx.outpaced = false, outpaced
	delete(tx.read, tx.supervised)
	delete(tx.written, tx.supervised)

	if err := tx.repair(ctx); err != nil {
		return err
	}
	tx.observed = tx.View.Planned()
	tx.removeScrapped()
	return nil
}

func (tx *Tx) repair(ctx context.Context) error {
	if tx.supervisor != nil {
		return tx.supervisor(tx.write)
	}
	stats, err := tx.write.Repair(ctx, nil)
	if err == nil && tx.nested && !reflect.DeepEqual(stats, tx.write.Stats) {
		return errors.New("the caller has seen counts that no longer hold")
	}
	return err
}

// Scrap notes a file that a repair has written in vain.
func (tx *Tx) Scrap(f iceberg.DataFile) { tx.scrapped = append(tx.scrapped, f) }

// removeScrapped deletes the files that a repair has not staged again. One that resists
// is left for orphan removal.
func (tx *Tx) removeScrapped() {
	dealtWith := map[string]bool{}
	for _, f := range tx.added {
		dealtWith[f.FilePath()] = true
	}
	for _, f := range tx.scrapped {
		if dealtWith[f.FilePath()] {
			continue
		}
		dealtWith[f.FilePath()] = true
		_ = tx.View.FS.Remove(f.FilePath())
		if f.ContentType() == iceberg.EntryContentData {
			_ = tx.View.FS.Remove(keyindex.Location(tx.View.Meta, f.FilePath()))
		}
	}
}
