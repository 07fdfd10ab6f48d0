package lake

import (
	"context"
	"slices"

	"github.com/medallion/medallion/internal/rows/parallel"
	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/draft"
	"github.com/medallion/medallion/internal/table/filter"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/table/write"
)

// copiesAtOnce bounds memory. Each copy is itself spread over all cores.
const copiesAtOnce = 2

// A removal deletes the rows in a scope: it drops their files, and copies the other
// rows of those. On a later head it keeps what it has counted and copied.
type removal struct {
	scope  *filter.Bound
	counts map[string]fileCount // by path
	copies []*draft.Copy
}

// A fileCount is how many live rows of a file are in scope, and how many are not.
type fileCount struct {
	file           *scan.File
	selected, rest int64
}

func newRemoval(scope *filter.Bound) *removal {
	return &removal{scope: scope, counts: map[string]fileCount{}}
}

// plan adds the removal from the transaction's head to a draft.
func (r *removal) plan(ctx context.Context, tx *commit.Tx, d *draft.Draft) (deleted, copied int64, err error) {
	view := tx.Workspace()
	covered, err := r.follow(ctx, tx)
	if err != nil {
		return 0, 0, err
	}
	files, err := view.Plan(ctx, r.scope)
	if err != nil {
		return 0, 0, err
	}
	var mixed []*scan.File
	for _, f := range files {
		c, err := r.count(ctx, view, f)
		if err != nil {
			return 0, 0, err
		}
		deleted += c.selected
		switch {
		case c.selected == 0 || covered[f.FilePath()]:
		case c.rest == 0:
			d.Drop(f)
		default:
			mixed = append(mixed, f)
		}
	}
	if err := r.copyOthers(ctx, view, mixed); err != nil {
		return 0, 0, err
	}
	for _, c := range r.copies {
		d.AddCopy(c)
		copied += c.Rows()
	}
	return deleted, copied, nil
}

// follow keeps the copies that hold on the head, and returns the paths of their inputs.
func (r *removal) follow(ctx context.Context, tx *commit.Tx) (map[string]bool, error) {
	mayStrike, err := draft.MayStrike(ctx, tx)
	if err != nil || len(r.copies) == 0 {
		return nil, err
	}
	view := tx.Workspace()
	listing, err := view.List(ctx)
	if err != nil {
		return nil, err
	}
	var followed []*draft.Copy
	live, covered := draft.ByPath(listing), map[string]bool{}
	for _, c := range r.copies {
		worthKeeping, err := c.Follow(ctx, view, live, mayStrike)
		if err != nil {
			return nil, err
		}
		if !worthKeeping {
			continue
		}
		followed = append(followed, c)
		for _, f := range c.Inputs {
			covered[f.FilePath()] = true
		}
	}
	r.copies = followed
	return covered, nil
}

func (r *removal) count(ctx context.Context, view *scan.View, f *scan.File) (c fileCount, err error) {
	if c, ok := r.counts[f.FilePath()]; ok && commit.SameDeletes(c.file, f) {
		return c, nil
	}
	c.file = f
	c.selected, c.rest, err = view.Count(ctx, f, r.scope)
	r.counts[f.FilePath()] = c
	return c, err
}

// copyOthers copies the rows of files that are not in scope, partition by partition.
func (r *removal) copyOthers(ctx context.Context, view *scan.View, files []*scan.File) error {
	var groups [][]*scan.File
	places := map[string]int{}
	for _, f := range files {
		if _, ok := places[f.Part.Key]; !ok {
			places[f.Part.Key] = len(groups)
			groups = append(groups, nil)
		}
		groups[places[f.Part.Key]] = append(groups[places[f.Part.Key]], f)
	}
	copies := make([]*draft.Copy, len(groups))
	err := parallel.Limit(ctx, copiesAtOnce, len(groups), func(ctx context.Context, i int) (err error) {
		copies[i], err = r.copyGroup(ctx, view, groups[i])
		return err
	})
	r.copies = append(r.copies, copies...)
	return err
}

func (r *removal) copyGroup(ctx context.Context, view *scan.View, files []*scan.File) (*draft.Copy, error) {
	w, err := write.New(ctx, view, write.Options{Lineage: true})
	if err != nil {
		return nil, err
	}
	defer w.Abort()
	from := draft.Source{Files: files, Pieces: scan.Whole(files), Omitted: map[string]scan.Positions{}}
	for _, f := range files {
		matches, err := view.Matches(ctx, f, r.scope)
		if err != nil {
			return nil, err
		}
		deleted, err := view.Deleted(ctx, f)
		if err != nil {
			return nil, err
		}
		gone := slices.Clone(matches)
		gone.AddAll(deleted)
		from.Omitted[f.FilePath()] = gone
		if err := w.CopyFile(ctx, f, gone); err != nil {
			return nil, err
		}
	}
	written, err := w.Close()
	if err != nil {
		return nil, err
	}
	return draft.NewCopy(ctx, view, from, written)
}
