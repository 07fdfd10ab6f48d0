package scan

import (
	"context"
	"errors"
	"slices"

	"github.com/apache/iceberg-go/table"

	"github.com/medallion/medallion/internal/table/filter"
)

// ArrivedSince returns the rows that match where, which may be nil, among those that
// have been appended since the snapshot with an id. It fails if anything but appends and
// compactions leads from there to the view's.
func (v *View) ArrivedSince(ctx context.Context, id int64, where *filter.Bound) (*Arrival, error) {
	var legs []Leg
	reached := v.Snapshot != nil && v.Snapshot.SnapshotID == id
	for s := range v.Ancestors() {
		op := Operation(s)
		if reached || op != table.OpAppend && op != table.OpReplace {
			break
		}
		reached = s.ParentSnapshotID != nil && *s.ParentSnapshotID == id
		if op == table.OpReplace {
			continue
		}
		added, _, err := v.Changes(ctx, s)
		if err != nil {
			return nil, err
		}
		legs = append(legs, Leg{Snapshot: s, Added: true, Pieces: Whole(mayMatch(added, where)), Where: where})
	}
	if !reached {
		return nil, errors.New("its history shows more than appends since it was read")
	}
	legs = append(legs, Leg{Snapshot: v.Snapshot, Where: where})
	slices.Reverse(legs)
	return &Arrival{Known: true, Legs: legs, view: v}, nil
}
