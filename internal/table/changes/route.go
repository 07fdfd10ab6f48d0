package changes

import (
	"cmp"
	"slices"

	"github.com/apache/iceberg-go/table"

	"github.com/medallion/medallion/internal/table/scan"
)

// A span is two snapshots to compare. Nil is the empty table.
type span struct{ from, to *table.Snapshot }

// spans covers a route, but for the steps that are known to change no row.
func spans(stops []*table.Snapshot) []span {
	var found []span
	start := stops[0]
	for i, stop := range stops {
		last := i == len(stops)-1
		if !last && !compacts(stop, stops[i+1]) && !compacts(stops[i+1], stop) {
			continue
		}
		if start != stop {
			found = append(found, span{start, stop})
		}
		if !last {
			start = stops[i+1]
		}
	}
	return found
}

// compacts reports whether child has the very rows of parent, in other files.
func compacts(parent, child *table.Snapshot) bool {
	if parent == nil || child == nil {
		return false
	}
	follows := child.ParentSnapshotID != nil && *child.ParentSnapshotID == parent.SnapshotID
	return follows && scan.Operation(child) == table.OpReplace
}

// route returns the snapshots from one to the view's: back to their common ancestor,
// and on from there. Where that has expired, it leaps the gap. Any route gives the same
// net change; this one meets the compactions.
func route(to *scan.View, from *table.Snapshot) []*table.Snapshot {
	if from == nil || to.Snapshot == nil {
		return []*table.Snapshot{from, to.Snapshot}
	}
	back := slices.Collect(to.At(from, to.Schema).Ancestors())
	forth := slices.Collect(to.Ancestors())
	slices.Reverse(forth)

	places := make(map[int64]int, len(forth))
	for i, s := range forth {
		places[s.SnapshotID] = i
	}
	for i, s := range back {
		if at, common := places[s.SnapshotID]; common {
			return append(back[:i], forth[at:]...)
		}
	}

	// Ancestors that are older than the other end lead away from it.
	for len(back) > 1 && older(back[len(back)-1], to.Snapshot) {
		back = back[:len(back)-1]
	}
	for len(forth) > 1 && older(forth[0], from) {
		forth = forth[1:]
	}
	return append(back, forth...)
}

// commitsSince counts the commits that lead from one snapshot to the view's.
func commitsSince(to *scan.View, from *table.Snapshot) (n int) {
	for s := range to.Ancestors() {
		if from != nil && s.SnapshotID == from.SnapshotID {
			break
		}
		n++
	}
	return n
}

func older(a, b *table.Snapshot) bool {
	return cmp.Or(cmp.Compare(a.SequenceNumber, b.SequenceNumber), cmp.Compare(a.TimestampMs, b.TimestampMs)) < 0
}
