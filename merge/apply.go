package merge

import (
	"cmp"
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/parallel"
	"github.com/medallion/medallion/internal/table/draft"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/table/write"
)

// A change is a data file that loses or changes a row.
type change struct {
	*target

	// gone is the rows that do not stay as they are: deleted earlier, removed now,
	// or edited.
	gone scan.Positions
}

func (c change) survivors() int64 { return c.Count() - c.gone.Len() }

// changedFiles returns the files that the plan changes, and counts the rows to copy.
func (a *attempt) changedFiles(ctx context.Context) ([]change, error) {
	var changes []change
	for _, f := range a.files {
		if f.removed == nil && len(f.edits) == 0 {
			continue
		}
		deleted, err := a.view.Deleted(ctx, f.File)
		if err != nil {
			return nil, err
		}
		c := change{target: f, gone: scan.NewPositions(f.Count())}
		c.gone.AddAll(deleted)
		c.gone.AddAll(f.removed)
		slices.SortFunc(f.edits, func(x, y edit) int { return cmp.Compare(x.pos, y.pos) })
		for _, e := range f.edits {
			c.gone.Add(e.pos)
		}
		changes = append(changes, c)
		if !a.mergeOnRead {
			a.result.RowsCopied += c.survivors()
		}
	}
	return changes, nil
}

// drops reports whether a change removes its file, rather than deletes from it.
func (a *attempt) drops(c change) bool { return !a.mergeOnRead || c.survivors() == 0 }

// apply writes the files of the plan, notes them in d, and returns what the commit swaps.
func (a *attempt) apply(
	ctx context.Context, changes []change, d *draft.Draft,
) (removed []*scan.File, added []iceberg.DataFile, err error) {
	var deletions []write.Deletion
	for _, c := range changes {
		if a.drops(c) {
			removed = append(removed, c.File)
			a.note(d, c)
		} else {
			deletions = append(deletions, write.Deletion{File: c.File, Positions: c.gone})
		}
	}

	var deletes []iceberg.DataFile
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		deletes, err = write.Deletes(ctx, a.view, deletions)
		return err
	})
	group.Go(func() (err error) {
		defer parallel.Recover(&err)
		added, err = a.writeData(ctx, changes)
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, nil, err
	}
	written := draft.ByTarget(deletes)
	for _, deletion := range deletions {
		d.Taken(deletion, written[deletion.File.FilePath()])
	}
	return removed, slices.Concat(added, deletes), d.Add(a.view, added)
}

// note records in a draft what a change takes from its file.
func (a *attempt) note(d *draft.Draft, c change) {
	if a.mergeOnRead {
		d.Take(c.File, c.gone)
	} else {
		d.Drop(c.File)
	}
}

// writeData writes the data files of the plan.
func (a *attempt) writeData(ctx context.Context, changes []change) ([]iceberg.DataFile, error) {
	var edits int64
	for _, c := range changes {
		edits += int64(len(c.edits))
	}
	rows := a.inserts() + edits + a.result.RowsCopied
	a.begin("write", rows)
	files, err := a.writeRows(ctx, changes, edits+a.result.RowsCopied > 0)
	if err != nil {
		return nil, err
	}
	return files, write.CheckRows(rows, files)
}

func (a *attempt) writeRows(ctx context.Context, changes []change, lineage bool) ([]iceberg.DataFile, error) {
	w, err := write.New(ctx, a.view, write.Options{Index: a.index, Lineage: lineage})
	if err != nil {
		return nil, err
	}
	defer w.Abort()
	for len(changes) > 0 {
		n := a.wave(changes)
		if n > 0 {
			err = a.writeChanges(ctx, w, changes[:n])
		} else {
			err = a.writeApart(ctx, w, changes[0])
		}
		if err != nil {
			return nil, err
		}
		changes = changes[max(n, 1):]
	}
	for b := range a.source.Len() {
		if err := a.writeInserts(ctx, w, b); err != nil {
			return nil, err
		}
	}
	if err := a.writeCarries(ctx, w); err != nil {
		return nil, err
	}
	return w.Close()
}

// writeInserts writes the rows of one kept batch that go in as they are.
func (a *attempt) writeInserts(ctx context.Context, w *write.Writer, b int) error {
	first, end := a.source.Starts[b], a.source.Starts[b+1]
	if !a.insert.Any(first, end) {
		return nil
	}
	rows := make([]int32, 0, end-first)
	for row := range a.insert.Range(first, end) {
		rows = append(rows, int32(row-first))
	}
	rec, err := a.take(ctx, b, rows)
	if err != nil {
		return err
	}
	defer rec.Release()
	if a.cfg.keepsHistory() {
		rec, err = a.withValidity(ctx, rec, func(i int) (int64, bool, bool) {
			row := first + int64(rows[i])
			end, ended := a.ends[uint32(row)]
			return end, ended, !ended && !a.tombstones.Has(row)
		})
		if err != nil {
			return err
		}
		defer rec.Release()
	}
	defer a.advance(rec.NumRows())
	return w.Write(rec)
}

// rowSize returns about how many bytes a source row takes.
func (a *attempt) rowSize() int64 { return 1 + a.source.Bytes/max(1, a.source.Rows()) }

// editsAtOnce returns about how many edited rows fit their share of the budget.
func (a *attempt) editsAtOnce() int {
	return int(1 + max(chunkBytes, a.cfg.MemoryBudget/4)/a.rowSize())
}

// wave returns how many of changes have edits that fit the budget together. Their
// source rows are gathered in one pass over what has spilled.
func (a *attempt) wave(changes []change) int {
	room := a.editsAtOnce()
	for i, c := range changes {
		room -= len(c.edits)
		if room < 0 {
			return i
		}
	}
	return len(changes)
}

// writeApart writes a change whose edits do not fit the budget. They go in portions, and
// so not in their places among the rows that are copied.
func (a *attempt) writeApart(ctx context.Context, w *write.Writer, c change) error {
	if !a.mergeOnRead && c.survivors() > 0 {
		c.opened.Store(true)
		if err := w.CopyFile(ctx, c.File, c.gone); err != nil {
			return err
		}
		a.advance(c.survivors())
	}
	all := scan.NewPositions(c.Count()) // With no survivor, a portion copies nothing.
	for pos := range c.Count() {
		all.Add(pos)
	}
	for edits := range slices.Chunk(c.edits, a.editsAtOnce()) {
		portion := &target{File: c.File, edits: edits}
		if err := a.writeChanges(ctx, w, []change{{portion, all}}); err != nil {
			return err
		}
		c.opened.CompareAndSwap(false, portion.opened.Load())
	}
	return nil
}

func (a *attempt) writeChanges(ctx context.Context, w *write.Writer, changes []change) error {
	var rows []uint32
	starts := make([]int64, len(changes)+1)
	for i, c := range changes {
		for _, e := range c.edits {
			rows = append(rows, e.row)
		}
		starts[i+1] = int64(len(rows))
	}
	var source arrow.RecordBatch
	if len(rows) > 0 && !a.cfg.keepsHistory() {
		var err error
		if source, err = a.gather(ctx, rows); err != nil {
			return err
		}
		defer source.Release()
	}

	return parallel.For(ctx, len(changes), func(ctx context.Context, i int) error {
		c := changes[i]
		var edited arrow.RecordBatch // the new form of each edited row
		if len(c.edits) > 0 {
			var err error
			if edited, err = a.edited(ctx, c.target, source, starts[i]); err != nil {
				return err
			}
			defer edited.Release()
			defer a.advance(edited.NumRows())
		}
		if !a.mergeOnRead && c.survivors() > 0 {
			defer a.advance(c.survivors())
			return a.rewrite(ctx, w, c, edited)
		}
		if edited != nil {
			return w.Write(edited)
		}
		return nil
	})
}

// edited returns the rows of a file's edits as they are to be stored. Their source
// rows, unless this is History, are those of source from first on.
func (a *attempt) edited(
	ctx context.Context, f *target, source arrow.RecordBatch, first int64,
) (arrow.RecordBatch, error) {
	schema := write.LineageSchema(a.view.Meta, a.schema)
	out, err := scan.ArrowSchema(schema)
	if err != nil {
		return nil, err
	}
	var kept []int // the columns that come from the old row
	for i, field := range schema.Fields() {
		if field.ID == iceberg.RowIDFieldID || i < a.table.NumFields() && (source == nil || slices.Contains(a.untouched, i)) {
			kept = append(kept, i)
		}
	}
	n := len(f.edits)
	var old arrow.RecordBatch
	if len(kept) > 0 {
		positions := scan.NewPositions(f.Count())
		for _, e := range f.edits {
			positions.Add(e.pos)
		}
		f.opened.Store(true)
		keptColumns := iceberg.NewSchema(0, batch.Pick(schema.Fields(), kept)...)
		if old, err = batch.Collect(ctx, out, a.view.Fetch(ctx, f.File, positions, keptColumns)); err != nil {
			return nil, err
		}
		defer old.Release()
	}
	if source != nil {
		source = source.NewSlice(first, first+int64(n))
		defer source.Release()
	}

	rec, err := batch.Build(out, n, func(i int) (arrow.Array, error) {
		if at := slices.Index(kept, i); at >= 0 {
			return batch.Retained(old.Column(at)), nil
		}
		if i < a.table.NumFields() {
			return batch.Retained(source.Column(i)), nil
		}
		return batch.Nulls(ctx, out.Field(i).Type, n), nil // The last update is this commit, which NULL inherits.
	})
	if err != nil || source != nil {
		return rec, err
	}
	defer rec.Release()
	return a.withValidity(ctx, rec, func(i int) (int64, bool, bool) { return f.edits[i].end, true, false })
}
