// Package draft holds a write's files while it is repaired for the commits that beat it.
//
// A [Draft] is the rows that a write takes from the table, and the files that it adds.
// What a rival has outdated is struck from those files by position deletes, which land
// in the same commit, so nothing large is written twice. A [Copy] works out those
// positions for rows that were copied.
package draft

import (
	"context"
	"errors"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/table/write"
)

// A Draft is a change to a table. It is not safe for concurrent use.
type Draft struct {
	// Files are the data files that it adds.
	Files []*scan.File

	// By path, of the table's files and its own.
	taken   map[string]scan.Positions
	dropped map[string]bool
	written map[string]deletion
}

// A deletion is a delete file, and what it was made from.
type deletion struct {
	target *scan.File
	taken  scan.Positions
	file   iceberg.DataFile
}

// New returns a draft that changes nothing.
func New() *Draft {
	d := &Draft{written: map[string]deletion{}}
	d.Reset()
	return d
}

// Reset empties the draft. It can still use the delete files that it last staged.
func (d *Draft) Reset() {
	d.Files = nil
	d.taken, d.dropped = map[string]scan.Positions{}, map[string]bool{}
}

// Add adds data files that were written for a view.
func (d *Draft) Add(view *scan.View, files []iceberg.DataFile) error {
	listed, err := describe(view, files)
	d.Files = append(d.Files, listed...)
	return err
}

func describe(view *scan.View, files []iceberg.DataFile) ([]*scan.File, error) {
	listed := make([]*scan.File, len(files))
	for i, f := range files {
		spec, err := view.Spec(int(f.SpecID()))
		if err != nil {
			return nil, err
		}
		part, err := spec.OfFile(f)
		if err != nil {
			return nil, err
		}
		listed[i] = &scan.File{DataFile: f, Part: part}
	}
	return listed, nil
}

// Drop removes a whole file of the table.
func (d *Draft) Drop(f *scan.File) { d.dropped[f.FilePath()] = true }

// Drops reports whether [Draft.Drop] has removed a file.
func (d *Draft) Drops(f *scan.File) bool { return d.dropped[f.FilePath()] }

// Take removes rows of a file of the table, or strikes them from one of the draft's.
func (d *Draft) Take(f *scan.File, at scan.Positions) {
	if !at.Any(0, f.Count()) {
		return
	}
	if d.taken[f.FilePath()] == nil {
		d.taken[f.FilePath()] = scan.NewPositions(f.Count())
	}
	d.taken[f.FilePath()].AddAll(at)
}

// Taken is [Draft.Take] for the rows of a delete file that has been written already.
func (d *Draft) Taken(from write.Deletion, file iceberg.DataFile) {
	d.Take(from.File, from.Positions)
	d.written[from.File.FilePath()] = deletion{from.File, from.Positions, file}
}

// GiveBack undoes [Draft.Drop] for a file of the table, and [Draft.Take] for some of its rows.
func (d *Draft) GiveBack(f *scan.File, at scan.Positions) {
	delete(d.dropped, f.FilePath())
	if taken := d.taken[f.FilePath()]; taken != nil {
		for pos := range at.All() {
			taken.Remove(pos)
		}
	}
}

// MayStrike reports whether a repair may write delete files. A table that has none and
// is written by copy-on-write gets some only where the work would otherwise starve.
func MayStrike(ctx context.Context, tx *commit.Tx) (bool, error) {
	view := tx.Workspace()
	live, err := view.List(ctx)
	if err != nil {
		return false, err
	}
	mergesOnRead, _ := write.MergesOnRead(view.Meta, "") // A mode that is not known allows nothing.
	forbidden := view.Meta.Properties()[table.WriteDeleteModeKey] == table.WriteModeCopyOnWrite
	return len(live.Deletes) > 0 || mergesOnRead || tx.Outpaced() && !forbidden, nil
}

// ErrStruck means that a draft needs delete files which it may not have.
var ErrStruck = errors.New("the repair would need delete files")

// Finish writes the delete files that the draft needs on a view, and returns what to swap.
//
// Unless mayStrike is set, it refuses to delete from its own files. It always does if it
// takes nothing from the table, whose readers count on an append being one.
func (d *Draft) Finish(
	ctx context.Context, view *scan.View, mayStrike bool,
) (removed []*scan.File, added []iceberg.DataFile, err error) {
	live, err := view.List(ctx)
	if err != nil {
		return nil, nil, err
	}
	f := finishing{Draft: d, view: view, kept: map[string]deletion{}}
	removed, _, err = f.divide(ctx, live.Data)
	if err != nil {
		return nil, nil, err
	}
	ofTable := f.deletes()
	_, own, err := f.divide(ctx, d.Files)
	if err != nil {
		return nil, nil, err
	}
	if f.deletes() > ofTable && (!mayStrike || len(removed)+ofTable == 0) {
		return nil, nil, ErrStruck
	}
	if err := f.writeDeletes(ctx); err != nil {
		return nil, nil, err
	}

	d.Files, d.written = own, f.kept
	for _, file := range own {
		added = append(added, file.DataFile)
	}
	for _, file := range slices.Concat(live.Data, own) {
		if deletion, ok := d.written[file.FilePath()]; ok {
			added = append(added, deletion.file)
		}
	}
	return removed, added, nil
}

// A finishing is one call of [Draft.Finish].
type finishing struct {
	*Draft
	view *scan.View
	kept map[string]deletion
	due  []write.Deletion
}

func (f *finishing) deletes() int { return len(f.kept) + len(f.due) }

// divide returns the files that have no row left and those that have, and notes the
// deletes of the latter.
func (f *finishing) divide(ctx context.Context, files []*scan.File) (empty, left []*scan.File, err error) {
	for _, file := range files {
		survives, err := f.thin(ctx, file)
		switch {
		case err != nil:
			return nil, nil, err
		case survives:
			left = append(left, file)
		default:
			empty = append(empty, file)
		}
	}
	return empty, left, nil
}

func (f *finishing) thin(ctx context.Context, file *scan.File) (survives bool, err error) {
	path := file.FilePath()
	taken := f.taken[path]
	if f.dropped[path] || taken == nil {
		return !f.dropped[path], nil
	}
	if old, ok := f.written[path]; ok && slices.Equal(old.taken, taken) && commit.SameDeletes(old.target, file) {
		f.kept[path] = old
		return true, nil
	}
	earlier, err := f.view.Deleted(ctx, file)
	if err != nil {
		return false, err
	}
	gone := slices.Clone(taken)
	gone.AddAll(earlier)
	switch gone.Len() {
	case earlier.Len():
	case file.Count():
		return false, nil
	default:
		f.due = append(f.due, write.Deletion{File: file, Positions: gone})
	}
	return true, nil
}

func (f *finishing) writeDeletes(ctx context.Context) error {
	files, err := write.Deletes(ctx, f.view, f.due)
	if err != nil {
		return err
	}
	byTarget := ByTarget(files)
	for _, due := range f.due {
		path := due.File.FilePath()
		f.kept[path] = deletion{due.File, slices.Clone(f.taken[path]), byTarget[path]}
	}
	return nil
}

// ByTarget returns the delete files among files, by the path of the data file of each.
func ByTarget(files []iceberg.DataFile) map[string]iceberg.DataFile {
	byTarget := map[string]iceberg.DataFile{}
	for _, f := range files {
		if target := scan.Target(f); target != "" {
			byTarget[target] = f
		}
	}
	return byTarget
}
