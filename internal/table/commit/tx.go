package commit

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/medallion/medallion/internal/table/scan"
)

// A Tx is one attempt at a commit. It is not safe for concurrent use.
type Tx struct {
	// View is the head that the attempt is planned on, which a repair moves. Every
	// file of the attempt must be created through its FS.
	View *scan.View

	table *Table
	ended bool
	meet  func(Need, string) error

	workspace  *scan.View
	write      *Write
	supervisor Supervisor
	supervised string
	deferred   []func()
	scrapped   []iceberg.DataFile
	observed   bool // whether the work has read rows in a way that no repair answers for
	nested     bool // whether the write was called by a function that saw its result
	outpaced   bool

	added     []iceberg.DataFile
	removed   map[string]*scan.File
	swapped   bool
	rewrite   bool
	empty     bool // whether the snapshot is only there for its summary
	manifests bool // whether to write all manifests anew
	schema    *iceberg.Schema
	props     iceberg.Properties
	summary   iceberg.Properties
	read      map[string]string // the checkpoints that the attempt depends on
	written   map[string]string
}

func newTx(t *Table, view *scan.View) *Tx {
	tx := &Tx{
		View: view, removed: map[string]*scan.File{}, props: iceberg.Properties{}, summary: iceberg.Properties{},
		read: map[string]string{}, written: map[string]string{},
	}
	joined := *t
	joined.tx, tx.table = tx, &joined
	return tx
}

// Table returns a handle whose reads and writes join the transaction.
func (tx *Tx) Table() *Table { return tx.table }

var (
	errSecondWrite = errors.New("a transaction holds appends or one other write, since it cannot read its own changes")
	errEnded       = errors.New("this handle belongs to a transaction that has ended")
)

// Append stages new data files.
func (tx *Tx) Append(files []iceberg.DataFile) error {
	if tx.swapped {
		return errSecondWrite
	}
	tx.added = append(tx.added, files...)
	return nil
}

// Swap stages the removal of data files and the addition of data and delete
// files. A new delete file replaces those that apply to its data file alone,
// and so must include their positions. Delete files that no data file needs any
// more are removed too. A write calls Swap even if it found nothing to change,
// since that finding did not take earlier writes into account.
func (tx *Tx) Swap(removed []*scan.File, added []iceberg.DataFile) error {
	if tx.swapped || len(tx.added) > 0 {
		return errSecondWrite
	}
	tx.swapped, tx.added = true, added
	for _, f := range removed {
		tx.removed[scan.ID(f)] = f
	}
	return nil
}

// Rewrite is [Tx.Swap] for files that hold the same rows, as in compaction. The
// snapshot tells readers that no row changed. It holds after another commit for as
// long as the removed files are live and have the same deletes. With no files at
// all, it still commits if there are delete files to drop.
func (tx *Tx) Rewrite(removed []*scan.File, added []iceberg.DataFile) error {
	tx.rewrite = true
	return tx.Swap(removed, added)
}

// RewriteManifests stages a snapshot with the same files in as few manifests as
// their target size allows.
func (tx *Tx) RewriteManifests() error {
	tx.manifests = true
	return tx.Rewrite(nil, nil)
}

// SetSchema stages a schema that is derived from the view's.
func (tx *Tx) SetSchema(schema *iceberg.Schema) { tx.schema = schema }

// SetProperty stages a table property, which lands only if something else does.
func (tx *Tx) SetProperty(key, value string) { tx.props[key] = value }

// SetSummary adds an entry to the snapshot's summary.
func (tx *Tx) SetSummary(key, value string) { tx.summary[key] = value }

// Checkpoint returns a checkpoint's committed value, "" if it has none, and
// makes the attempt depend on it.
func (tx *Tx) Checkpoint(name string) string {
	tx.read[name] = Checkpoints(tx.View)[name]
	return tx.read[name]
}

// SetCheckpoint stages a checkpoint's value. "" removes the checkpoint.
func (tx *Tx) SetCheckpoint(name, value string) {
	if value != tx.Checkpoint(name) {
		tx.written[name] = value
	}
}

// idle reports whether there is nothing to commit.
func (tx *Tx) idle(ctx context.Context) (bool, error) {
	changes := len(tx.added) + len(tx.removed) + len(tx.written)
	if changes > 0 || tx.schema != nil || tx.manifests || tx.summary[DumpKey] != "" {
		return false, nil
	}
	dead, err := tx.obsolete(ctx, tx.base())
	return len(dead) == 0, err
}

func (tx *Tx) close() {
	for _, fn := range slices.Backward(tx.deferred) {
		fn()
	}
}

// planned reports whether the work depends on the table's rows.
func (tx *Tx) planned() bool { return tx.View.Planned() || tx.workspace != nil }

// holdsOn reports whether the staged work is still right on another head.
func (tx *Tx) holdsOn(ctx context.Context, head *scan.View) (bool, error) {
	switch {
	case tx.empty:
		return true, nil
	case (tx.planned() || tx.schema != nil) && !tx.sameLayout(head):
		return false, nil
	case sameHead(head, tx.View):
		return true, nil
	case !tx.sameCheckpoints(head, ""), tx.summary[DumpKey] != "" && !sameDump(tx.View, head):
		return false, nil
	case !tx.rewrite && !tx.planned():
		return true, nil
	case !tx.rewrite && !sameRows(tx.View, head):
		return false, nil
	}
	return tx.filesAreIntact(ctx, head)
}

func sameDump(a, b *scan.View) bool {
	was, _ := LastDump(a.Snapshot)
	is, _ := LastDump(b.Snapshot)
	return was == is
}

func (tx *Tx) sameLayout(head *scan.View) bool {
	was, is := tx.View.Meta, head.Meta
	return head.Schema.ID == tx.View.Schema.ID && is.LastColumnID() == was.LastColumnID() && is.Version() == was.Version()
}

// sameCheckpoints reports whether head has those that the attempt has read, but for one.
func (tx *Tx) sameCheckpoints(head *scan.View, except string) bool {
	if len(tx.read) == 0 {
		return true
	}
	checkpoints := Checkpoints(head)
	for name, value := range tx.read {
		if checkpoints[name] != value && name != except {
			return false
		}
	}
	return true
}

// sameRows reports whether only compactions lead from one view to another.
func sameRows(from, to *scan.View) bool {
	for s := range to.Ancestors() {
		if from.Snapshot != nil && s.SnapshotID == from.Snapshot.SnapshotID {
			return true
		}
		if scan.Operation(s) != table.OpReplace {
			break
		}
	}
	return false
}

// filesAreIntact reports whether the data files that the work removes, or deletes
// from, are live on head and have the same deletes.
func (tx *Tx) filesAreIntact(ctx context.Context, head *scan.View) (bool, error) {
	touched := maps.Clone(tx.removed)
	if targets := tx.targets(); len(targets) > 0 {
		before, err := tx.base().List(ctx)
		if err != nil {
			return false, err
		}
		for _, f := range before.Data {
			if targets[f.FilePath()] {
				touched[scan.ID(f)] = f
			}
		}
	}
	live, err := head.List(ctx)
	if err != nil {
		return false, err
	}
	intact := 0
	for _, now := range live.Data {
		if was := touched[scan.ID(now)]; was != nil && SameDeletes(was, now) {
			intact++
		}
	}
	return intact == len(touched), nil
}

// targets returns the paths of the data files to which the staged delete files apply.
func (tx *Tx) targets() map[string]bool {
	paths := map[string]bool{}
	for _, f := range tx.added {
		paths[scan.Target(f)] = true
	}
	delete(paths, "")
	return paths
}

// SameDeletes reports whether a data file has the same delete files in two listings.
func SameDeletes(a, b *scan.File) bool { return slices.Equal(ids(a.Deletes), ids(b.Deletes)) }

func ids(files []*scan.File) []string {
	out := make([]string, len(files))
	for i, f := range files {
		out[i] = scan.ID(f)
	}
	slices.Sort(out)
	return out
}

func sameHead(a, b *scan.View) bool {
	if a.Snapshot == nil || b.Snapshot == nil {
		return a.Snapshot == b.Snapshot
	}
	return a.Snapshot.SnapshotID == b.Snapshot.SnapshotID
}

// obsolete returns all files that the commit removes from head: the staged data
// files, the delete files that new ones replace, and those that no data file
// needs any more. A delete file shared with a remaining data file stays.
func (tx *Tx) obsolete(ctx context.Context, head *scan.View) (map[string]*scan.File, error) {
	if !tx.rewrite && (!tx.swapped || len(tx.added)+len(tx.removed) == 0) {
		return nil, nil
	}
	live, err := head.List(ctx)
	if err != nil {
		return nil, err
	}
	replaced := tx.targets()
	needed := map[*scan.File]bool{}
	for _, f := range live.Data {
		if tx.removed[scan.ID(f)] != nil {
			continue
		}
		for _, d := range f.Deletes {
			needed[d] = true
		}
	}
	gone := maps.Clone(tx.removed)
	for _, d := range live.Deletes {
		if !needed[d] || replaced[scan.Target(d)] {
			gone[scan.ID(d)] = d
		}
	}
	return gone, nil
}
