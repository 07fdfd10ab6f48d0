package commit

import (
	"context"
	"maps"

	"github.com/apache/iceberg-go/table"

	"github.com/medallion/medallion/internal/table/scan"
)

// Ours reports whether this library made a snapshot, which then carries all of
// the table's checkpoints.
func Ours(s *table.Snapshot) bool {
	return s.Summary != nil && s.Summary.Properties[scan.TimeKey] != ""
}

// Rewind returns the updates that make the view's snapshot the head of the main
// branch, and its checkpoints those of the table's properties.
//
// iceberg-go logs the move of a branch at the system's time. While that is behind the
// table's, the head becomes a new child of the snapshot, with the same rows.
func (t *Table) Rewind(ctx context.Context, to *scan.View) ([]table.Update, error) {
	if clockIsBehind(to.Meta) && to.Meta.Version() >= 2 {
		tx := newTx(t, to)
		tx.rewrite = true
		req, err := newRequest(ctx, tx, to, newSnapshotID(), t.Now())
		if err != nil {
			return nil, err
		}
		return req.updates, nil
	}
	checkpoints, err := recordCheckpoints(to, nil)
	if err != nil {
		return nil, err
	}
	set, stale := checkpoints.properties, checkpoints.stale
	maps.Copy(set, to.RollbackProperties(t.Now()))
	updates := []table.Update{MoveMain(to.Meta, to.Snapshot.SnapshotID)}
	if len(set) > 0 {
		updates = append(updates, table.NewSetPropertiesUpdate(set))
	}
	if len(stale) > 0 {
		updates = append(updates, table.NewRemovePropertiesUpdate(stale))
	}
	return updates, nil
}
