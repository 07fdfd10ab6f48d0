package checkpoint

import (
	"context"
	"maps"
	"slices"

	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/lake"
)

// Holds returns, in order, the names of the readers that keep a table's snapshots from
// expiry until they have read them.
func Holds(ctx context.Context, table *lake.Table) ([]string, error) {
	t := (*commit.Table)(table)
	view, err := t.Load(ctx)
	if err != nil {
		return nil, t.Wrap("checkpoint", err)
	}
	holds, err := commit.Holds(view.Meta)
	return slices.Sorted(maps.Keys(holds)), t.Wrap("checkpoint", err)
}

// Release removes the hold of a reader that is gone. If it does run again it makes a new
// one, but may find that snapshots which it had yet to read have expired.
func Release(ctx context.Context, table *lake.Table, reader string) error {
	t := (*commit.Table)(table)
	return t.Wrap("checkpoint", t.DropHold(ctx, reader))
}
