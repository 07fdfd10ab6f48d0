// Package changes finds how a table's rows differ between two snapshots. It needs
// nothing from the writer, so it works on other engines' tables.
//
// [Between] works on positions. It cuts the way from one snapshot to the other at each
// compaction, compares the files and deletes at the ends of each span that is left, and
// so learns which rows of which files have come and gone. [Delta.Net] then works on
// values: it reads those rows and cancels equal ones, since a row that was only copied
// is no change. A [Feed] lays those rows out as Iceberg's changelog does.
package changes

import (
	"context"
	"slices"

	"github.com/apache/iceberg-go/table"

	"github.com/medallion/medallion/internal/table/scan"
)

// A Delta is the stored rows that have gone from a table, and those that have come.
// It holds no resources, does not change, and is safe for concurrent use.
type Delta struct {
	view           *scan.View
	removed, added []scan.Excerpt
	oldest         *table.Snapshot
	commits        int // that lead to the view's snapshot

	// keepBytes is how much of the rows is kept in memory, rather than read twice.
	keepBytes int64
}

const defaultKeepBytes = 32 << 20

// Between returns what leads from a snapshot to that of a view. from is nil for the
// empty table, and need not be an ancestor. It reads manifests and delete files, and
// of data files only the columns that equality deletes compare.
func Between(ctx context.Context, to *scan.View, from *table.Snapshot) (*Delta, error) {
	d := &Delta{view: to, commits: commitsSince(to, from), keepBytes: defaultKeepBytes}
	to.NotePlanned()
	stops := route(to, from)
	for _, stop := range stops {
		if stop != nil && (d.oldest == nil || older(stop, d.oldest)) {
			d.oldest = stop
		}
	}
	for _, s := range spans(stops) {
		removed, added, err := s.compare(ctx, to)
		if err != nil {
			return nil, err
		}
		d.added, removed = cancel(d.added, removed)
		d.removed, added = cancel(d.removed, added)
		d.removed = append(d.removed, removed...)
		d.added = append(d.added, added...)
	}
	return d, nil
}

// Size returns how many rows [Delta.Net] has to read. The net change is at most that.
func (d *Delta) Size() int64 { return count(d.removed) + count(d.added) }

// maxIdleCommits is how many snapshots that change no row a reader may keep from expiry.
const maxIdleCommits = 32

// Idle reports whether a reader has no cause to move its position: there is no row to
// read, and few snapshots wait for it.
func (d *Delta) Idle() bool { return d.Size() == 0 && d.commits < maxIdleCommits }

// Oldest returns the oldest snapshot that the delta rests on, or nil if there is none.
// While that and all later ones are kept, [Between] gives the same rows in the same order.
func (d *Delta) Oldest() *table.Snapshot { return d.oldest }

func count(excerpts []scan.Excerpt) (rows int64) {
	for _, e := range excerpts {
		rows += e.Len()
	}
	return rows
}

// cancel takes the rows that both have, by file and position, out of both.
func cancel(earlier, later []scan.Excerpt) (_, _ []scan.Excerpt) {
	byFile := map[identity][]*scan.Excerpt{}
	for i, e := range later {
		id := identify(e.File)
		byFile[id] = append(byFile[id], &later[i])
	}
	for i := range earlier {
		a := &earlier[i]
		for _, b := range byFile[identify(a.File)] {
			inA, inB := positionsOf(*a), positionsOf(*b)
			a.At = minus(inA, inB)
			b.At = minus(inB, inA)
		}
	}
	return withoutEmpty(earlier), withoutEmpty(later)
}

func withoutEmpty(excerpts []scan.Excerpt) []scan.Excerpt {
	return slices.DeleteFunc(excerpts, func(e scan.Excerpt) bool { return e.Len() == 0 })
}

func positionsOf(e scan.Excerpt) scan.Positions {
	if e.At != nil {
		return e.At
	}
	rows := e.File.Count()
	all := scan.NewPositions(rows)
	for i := range all {
		all[i] = ^uint64(0) >> max(0, int64(i+1)*64-rows)
	}
	return all
}

// minus returns the positions of a that are not in b. Both are of one file.
func minus(a, b scan.Positions) scan.Positions {
	rest := make(scan.Positions, len(a))
	for i := range a {
		rest[i] = a[i] &^ b[i]
	}
	return rest
}
