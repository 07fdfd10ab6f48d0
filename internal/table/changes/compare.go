package changes

import (
	"context"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/medallion/medallion/internal/rows/parallel"
	"github.com/medallion/medallion/internal/table/scan"
)

// An identity is equal for data files that read as the same rows. The partition is part
// of it, since it supplies the columns that an imported file lacks.
type identity struct {
	path, partition string
	rows            int64
}

func identify(f *scan.File) identity { return identity{f.FilePath(), f.Part.Key, f.Count()} }

// A pair is a data file as it is at the two ends of a span. Either may be nil.
type pair struct{ before, after *scan.File }

// compare returns the rows that are live at only one end of the span.
func (s span) compare(ctx context.Context, view *scan.View) (removed, added []scan.Excerpt, err error) {
	files, err := s.list(ctx, view)
	if err != nil {
		return nil, nil, err
	}
	pairs := differingFiles(files[0].Data, files[1].Data)
	removed = make([]scan.Excerpt, len(pairs))
	added = make([]scan.Excerpt, len(pairs))
	err = parallel.IO(ctx, len(pairs), func(ctx context.Context, i int) (err error) {
		switch p := pairs[i]; {
		case p.after == nil:
			removed[i], err = liveRows(ctx, view, p.before)
		case p.before == nil:
			added[i], err = liveRows(ctx, view, p.after)
		default:
			removed[i], added[i], err = p.compareDeletes(ctx, view)
		}
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	isNone := func(e scan.Excerpt) bool { return e.File == nil || e.Len() == 0 }
	return slices.DeleteFunc(removed, isNone), slices.DeleteFunc(added, isNone), nil
}

// list returns the files of the two ends, but for some that cannot have changed.
func (s span) list(ctx context.Context, view *scan.View) (files [2]*scan.Listing, err error) {
	var manifests [2][]iceberg.ManifestFile
	ends := [2]*table.Snapshot{s.from, s.to}
	err = parallel.IO(ctx, len(ends), func(_ context.Context, i int) (err error) {
		manifests[i], err = view.Manifests(ends[i])
		return err
	})
	if err != nil {
		return files, err
	}
	manifests = differingManifests(manifests[0], manifests[1])
	for i := range files {
		if files[i], err = view.ListIn(ctx, manifests[i]); err != nil {
			return files, err
		}
	}
	return files, nil
}

// differingManifests leaves out the data manifests that both lists have, if they have
// the same deletes too.
func differingManifests(before, after []iceberg.ManifestFile) [2][]iceberg.ManifestFile {
	onlyBefore, onlyAfter, shared := divide(before, after, iceberg.ManifestFile.FilePath)
	differing := slices.Concat(onlyBefore, onlyAfter)
	isData := func(m iceberg.ManifestFile) bool { return m.ManifestContent() == iceberg.ManifestContentData }
	switch {
	case len(differing) == 0:
		return [2][]iceberg.ManifestFile{}
	case slices.ContainsFunc(differing, func(m iceberg.ManifestFile) bool { return !isData(m) }):
		return [2][]iceberg.ManifestFile{before, after}
	}
	deletes := slices.DeleteFunc(shared, isData)
	return [2][]iceberg.ManifestFile{append(onlyBefore, deletes...), append(onlyAfter, deletes...)}
}

// divide matches the items of two lists one for one, and keeps their order.
func divide[T any](a, b []T, id func(T) string) (onlyA, onlyB, shared []T) {
	unmatched := make(map[string]int, len(a))
	for _, item := range a {
		unmatched[id(item)]++
	}
	for _, item := range b {
		if key := id(item); unmatched[key] > 0 {
			unmatched[key]--
			shared = append(shared, item)
		} else {
			onlyB = append(onlyB, item)
		}
	}
	for _, item := range a {
		if key := id(item); unmatched[key] > 0 {
			unmatched[key]--
			onlyA = append(onlyA, item)
		}
	}
	return onlyA, onlyB, shared
}

// differingFiles pairs the files of two ends, and leaves out those with the same deletes.
// A file that was removed and added again is a pair like any other.
func differingFiles(before, after []*scan.File) []pair {
	pairs := make([]pair, len(before))
	unmatched := make(map[identity][]int, len(before))
	for i, f := range before {
		pairs[i].before = f
		unmatched[identify(f)] = append(unmatched[identify(f)], i)
	}
	for _, f := range after {
		id := identify(f)
		if at := unmatched[id]; len(at) > 0 {
			pairs[at[0]].after = f
			unmatched[id] = at[1:]
		} else {
			pairs = append(pairs, pair{after: f})
		}
	}
	sameFile := func(a, b *scan.File) bool { return deleteID(a) == deleteID(b) }
	return slices.DeleteFunc(pairs, func(p pair) bool {
		return p.before != nil && p.after != nil && slices.EqualFunc(p.before.Deletes, p.after.Deletes, sameFile)
	})
}

func deleteID(d *scan.File) string { return scan.ID(d) }

func liveRows(ctx context.Context, view *scan.View, f *scan.File) (scan.Excerpt, error) {
	rows := scan.Excerpt{File: f}
	if len(f.Deletes) == 0 {
		return rows, nil
	}
	deleted, err := view.DeletedBy(ctx, f, f.Deletes)
	if deleted.Any(0, f.Count()) {
		rows.At = minus(positionsOf(rows), deleted)
	}
	return rows, err
}

// compareDeletes returns the rows of a file that are deleted at only one end.
func (p pair) compareDeletes(ctx context.Context, view *scan.View) (removed, added scan.Excerpt, err error) {
	dropped, gained, kept := divide(p.before.Deletes, p.after.Deletes, deleteID)
	was, err := view.DeletedBy(ctx, p.after, dropped)
	if err != nil {
		return removed, added, err
	}
	is, err := view.DeletedBy(ctx, p.after, gained)
	if err != nil || slices.Equal(was, is) {
		return removed, added, err
	}
	// A new delete may name a row that an old one has removed already.
	always, err := view.DeletedBy(ctx, p.after, kept)
	if err != nil {
		return removed, added, err
	}
	was.AddAll(always)
	is.AddAll(always)
	return scan.Excerpt{File: p.before, At: minus(is, was)}, scan.Excerpt{File: p.after, At: minus(was, is)}, nil
}
