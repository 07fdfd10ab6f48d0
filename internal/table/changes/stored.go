package changes

import (
	"context"

	"github.com/apache/iceberg-go/table"

	"github.com/medallion/medallion/internal/table/scan"
)

// Stored returns the rows that are live in a file of only one of two snapshots: from,
// which may be nil, and that of a view. Unlike [Between] it counts what a compaction
// has moved, for a caller that holds on to positions.
func Stored(ctx context.Context, to *scan.View, from *table.Snapshot) (removed, added []scan.Excerpt, err error) {
	to.NotePlanned()
	return span{from, to.Snapshot}.compare(ctx, to)
}
