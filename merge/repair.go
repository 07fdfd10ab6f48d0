package merge

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/spool"
	"github.com/medallion/medallion/internal/table/changes"
	"github.com/medallion/medallion/internal/table/draft"
	"github.com/medallion/medallion/internal/table/scan"
)

// errTooMuch means that merging all keys again is better than a repair.
var errTooMuch = errors.New("too many keys have changed")

// repair is [commit.Write.Repair]. What a merge does for one key depends on no other.
// So it takes back what it did for the contested keys, which are those that rivals have
// touched and those of more, and merges their rows alone against the new head.
func (j *job) repair(ctx context.Context, more array.RecordReader) (medallion.Stats, error) {
	quiet := *j.cfg
	quiet.OnProgress, quiet.MemoryBudget = nil, j.cfg.MemoryBudget/2
	r := &repair{job: j, merged: j.source.Len()}
	r.contest = newContest(&attempt{cfg: &quiet, columns: j.columns, view: j.head()})
	if more != nil {
		if err := batch.Each(r.probe.validRows(ctx, more), j.source.Add); err != nil {
			return medallion.Stats{}, err
		}
	}
	err := r.run(ctx)
	expired := errors.Is(err, fs.ErrNotExist)
	if expired || errors.Is(err, errTooMuch) || errors.Is(err, draft.ErrStruck) {
		for _, f := range j.draft.Files {
			j.tx.Scrap(f.DataFile)
		}
		err = j.mergeAll(ctx, j.none)
	}
	return j.result.Stats(), err
}

// A repair moves a job from its view to that of its contest.
type repair struct {
	*job
	*contest
	merged int // how many of the source's batches the job has merged
}

func (r *repair) run(ctx context.Context) error {
	head := r.probe.view
	before, err := r.view.List(ctx)
	if err != nil {
		return err
	}
	now, err := head.List(ctx)
	if err != nil {
		return err
	}
	if err := r.findKeys(ctx); err != nil {
		return err
	}
	if err := r.findRows(ctx, slices.Concat(now.Data, before.Data, r.draft.Files), now.Data); err != nil {
		return err
	}
	for _, f := range r.draft.Files {
		r.draft.Take(f, r.rows[f.FilePath()])
	}
	if err := r.mergeContested(ctx, before.Data, now.Data); err != nil {
		return err
	}

	mayStrike, err := draft.MayStrike(ctx, r.tx)
	if err != nil {
		return err
	}
	removed, added, err := r.draft.Finish(ctx, head, mayStrike || r.mergeOnRead)
	if err != nil {
		return err
	}
	r.view = head
	return r.swap(removed, added)
}

// findKeys gathers the contested keys.
func (r *repair) findKeys(ctx context.Context) error {
	removed, added, err := changes.Stored(ctx, r.probe.view, r.view.Snapshot)
	if err != nil {
		return err
	}
	r.room = min(2*(r.source.Rows()+r.result.RowsCopied), r.probe.cfg.MemoryBudget/bytesPerContestedKey)
	if err := r.addStored(ctx, slices.Concat(removed, added)); err != nil {
		return err
	}
	return r.eachKept(ctx, r.merged, r.source.Len(), func(rec arrow.RecordBatch) error {
		if err := r.reserve(rec.NumRows()); err != nil {
			return err
		}
		return r.add(r.keyOf(rec))
	})
}

// findRows finds the contested keys in files, and gives their rows back to the table.
//
// A file that the merge has copied cannot come back in part. If a contested key is live
// in one, all of its keys are contested.
func (r *repair) findRows(ctx context.Context, files, live []*scan.File) error {
	for {
		if err := r.locate(ctx, files); err != nil {
			return err
		}
		var copied []scan.Excerpt
		for _, f := range live {
			at := r.rows[f.FilePath()]
			if at == nil {
				continue
			}
			if r.draft.Drops(f) {
				deleted, err := r.probe.view.Deleted(ctx, f)
				if err != nil {
					return err
				}
				if !anyBut(at, deleted) {
					continue
				}
				copied = append(copied, scan.Excerpt{File: f})
			}
			r.draft.GiveBack(f, at)
		}
		if len(copied) == 0 {
			return nil
		}
		if err := r.addStored(ctx, copied); err != nil {
			return err
		}
	}
}

func anyBut(at, except scan.Positions) bool {
	for pos := range at.All() {
		if !except.Has(pos) {
			return true
		}
	}
	return false
}

// mergeContested merges the source's rows of the contested keys into the draft. A dry
// run on the files of before tells what they had added to the counts.
func (r *repair) mergeContested(ctx context.Context, before, now []*scan.File) error {
	rows := spool.New(r.probe.cfg.MemoryBudget/4, r.cfg.SpillDir)
	defer rows.Close()
	if err := r.pick(ctx, 0, r.merged, rows); err != nil {
		return err
	}
	undone := r.attemptOn(r.view, before, rows)
	if err := undone.compare(ctx, r.none); err != nil {
		return err
	}

	if err := r.pick(ctx, r.merged, r.source.Len(), rows); err != nil {
		return err
	}
	a := r.attemptOn(r.probe.view, now, rows)
	changed, err := a.settleAll(ctx, r.tx, r.none)
	if err != nil {
		return err
	}
	written, err := a.writeData(ctx, changed)
	if err != nil {
		return err
	}
	for _, c := range changed {
		a.note(r.draft, c)
	}
	r.result.add(undone.result, -1)
	r.result.add(a.outcome(), 1)
	return r.draft.Add(a.view, written)
}

// attemptOn returns an attempt that sees only the contested rows of some files.
func (r *repair) attemptOn(view *scan.View, files []*scan.File, rows *spool.Spool) *attempt {
	a := &attempt{cfg: r.probe.cfg, columns: r.columns, view: view, source: rows}
	for _, f := range files {
		at := r.rows[f.FilePath()]
		if at == nil {
			continue
		}
		t := &target{File: f}
		if r.scope != nil { // DeleteMissing passes over what counts as matched.
			t.matched = make(scan.Positions, len(at))
			for i, word := range at {
				t.matched[i] = ^word
			}
		}
		a.files = append(a.files, t)
	}
	return a
}

// pick adds the rows with a contested key in some of the source's batches to a spool.
func (r *repair) pick(ctx context.Context, from, to int, picked *spool.Spool) error {
	return r.eachKept(ctx, from, to, func(rec arrow.RecordBatch) error {
		rows, err := r.among(r.keyOf(rec))
		if err != nil || len(rows) == 0 {
			return err
		}
		some, err := batch.Copy(ctx, rec, rows)
		if err != nil {
			return err
		}
		defer some.Release()
		return picked.Add(some)
	})
}

func (r *repair) keyOf(kept arrow.RecordBatch) []arrow.Array {
	return batch.Pick(r.spread(kept, r.provided), r.key)
}

// eachKept lends some of the source's batches to visit, in the table's types.
func (r *repair) eachKept(ctx context.Context, from, to int, visit func(arrow.RecordBatch) error) error {
	for i := from; i < to; i++ {
		kept, err := r.source.Batch(ctx, i)
		if err != nil {
			return err
		}
		rec, err := r.probe.asGiven(ctx, kept)
		kept.Release()
		if err != nil {
			return err
		}
		err = visit(rec)
		rec.Release()
		if err != nil {
			return err
		}
	}
	return nil
}

// add adds so many times the counts of other.
func (r *Result) add(other Result, times int64) {
	r.Inserted += times * other.Inserted
	r.Updated += times * other.Updated
	r.Unchanged += times * other.Unchanged
	r.Stale += times * other.Stale
	r.Deleted += times * other.Deleted
	r.Skipped += times * other.Skipped
	r.RowsCopied += times * other.RowsCopied
	r.DataFilesRead += times * other.DataFilesRead
}
