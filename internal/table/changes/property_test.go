package changes_test

import (
	"fmt"
	"maps"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/table/changes"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/lake"
)

// A bag counts rows by their JSON. A negative count is of rows that were removed.
type bag map[string]int

func (b bag) add(rec arrow.RecordBatch, each int) {
	for row := range int(rec.NumRows()) {
		b[string(batch.RowJSON(rec, row))] += each
	}
}

func (b bag) minus(other bag) bag {
	rest := maps.Clone(b)
	for row, n := range other {
		rest[row] -= n
	}
	maps.DeleteFunc(rest, func(_ string, n int) bool { return n == 0 })
	return rest
}

func (f fixture) rowsAt(s *table.Snapshot, columns *iceberg.Schema) bag {
	view := f.view()
	view = view.At(s, view.Schema)
	files, err := view.Plan(f.ctx, nil)
	require.NoError(f.t, err)
	rows := bag{}
	for rec, err := range view.Read(f.ctx, files, columns, nil) {
		require.NoError(f.t, err)
		rows.add(rec, 1)
	}
	return rows
}

// net also checks that no row is both removed and added.
func (f fixture) net(delta *changes.Delta, columns *iceberg.Schema) bag {
	removed, added := bag{}, bag{}
	require.NoError(f.t, delta.Net(f.ctx, columns, f.t.TempDir(), func(rec arrow.RecordBatch, gone bool) error {
		require.Positive(f.t, rec.NumRows())
		if gone {
			removed.add(rec, 1)
		} else {
			added.add(rec, 1)
		}
		return nil
	}))
	for row := range removed {
		require.NotContains(f.t, added, row)
	}
	return added.minus(removed)
}

func TestTheNetChangeLeadsFromAnySnapshotToAnyOther(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			h := newHistory(t, seed, false)
			for range 3 {
				for range 10 {
					h.step()
				}
				h.checkSomePairs()
			}
		})
	}
}

func (h history) checkSomePairs() {
	view, snapshots := h.view(), h.snapshots()
	zone, err := scan.Select(view.Schema, "zone")
	require.NoError(h.t, err)
	for range 15 {
		from, to := pick(h, snapshots...), pick(h, snapshots...)
		columns := pick(h, view.Schema, view.Schema, view.Schema, zone, iceberg.NewSchema(0))
		delta, err := changes.Between(h.ctx, view.At(to, view.Schema), from)
		require.NoError(h.t, err)
		want := h.rowsAt(to, columns).minus(h.rowsAt(from, columns))
		require.Equal(h.t, want, h.net(delta, columns))
		require.Equal(h.t, want, h.net(delta.WithBudget(0), columns))
	}
}

func TestApplyingTheFeedReproducesTheTable(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			h := newHistory(t, 50+seed, false)
			for range 20 {
				h.step()
			}
			schema, snapshots := h.view().Schema, h.snapshots()
			for range 20 {
				from, to := pick(h, snapshots...), pick(h, snapshots[1:]...)
				q := lake.ChangeQuery{To: to.SnapshotID, Key: pick(h, nil, []string{"id"})}
				if from != nil {
					q.From = from.SnapshotID
				}
				require.Equal(t, h.rowsAt(to, schema), h.applied(h.rowsAt(from, schema), q))
			}
		})
	}
}

// applied returns rows after the changes, and checks that the images of updates pair up.
func (h history) applied(rows bag, q lake.ChangeQuery) bag {
	feed, err := h.table.Changes(h.ctx, q)
	require.NoError(h.t, err)
	defer feed.Release()
	for rec, err := range batch.All(h.ctx, feed) {
		require.NoError(h.t, err)
		rows.apply(rec, int(rec.NumCols())-3)
		found, err := medallion.ToStructs[change](rec)
		require.NoError(h.t, err)
		for i, c := range found {
			if c.Type == changes.UpdateBefore {
				require.Equal(h.t, change{changes.UpdateAfter, c.ID, found[i+1].Zone}, found[i+1])
			}
		}
	}
	return rows.minus(nil)
}
