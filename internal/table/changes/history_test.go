package changes_test

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/testing/otherengine"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/maintenance"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/merge"
)

type item struct {
	ID    int64    `arrow:"id"`
	Zone  string   `arrow:"zone"`
	N     int32    `arrow:"n"`
	Score *float64 `arrow:"score"`
}

type itemKey struct {
	ID int64 `arrow:"id"`
}

// A fixture is a table of items.
type fixture struct {
	t     *testing.T
	ctx   context.Context
	lake  *lake.Lake
	table *lake.Table
}

func newFixture(t *testing.T, cfg lake.TableConfig, rows ...item) fixture {
	l := medalliontest.Lake(t)
	return fixture{t, medalliontest.Context(t), l, medalliontest.Table(t, l, "silver.items", cfg, rows...)}
}

func (f fixture) view() *scan.View {
	view, err := (*commit.Table)(f.table).Load(f.ctx)
	require.NoError(f.t, err)
	return view
}

func (f fixture) head() *table.Snapshot { return f.view().Snapshot }

func (f fixture) append(rows ...item) {
	_, err := lake.AppendStructs(f.ctx, f.table, rows)
	require.NoError(f.t, err)
}

func (f fixture) merge(mode merge.Mode, rows ...item) {
	_, err := merge.Structs(f.ctx, f.table, rows, merge.Config{Key: []string{"id"}, Mode: mode, EvolveSchema: true})
	require.NoError(f.t, err)
}

func (f fixture) delete(mode merge.Mode, id int64) {
	type deletion struct {
		ID   int64 `arrow:"id"`
		Gone bool  `arrow:"gone"`
	}
	cfg := merge.Config{Key: []string{"id"}, Mode: mode, Deletes: merge.Deletes{Column: "gone"}}
	_, err := merge.Structs(f.ctx, f.table, []deletion{{id, true}}, cfg)
	require.NoError(f.t, err)
}

func (f fixture) deleteEqual(id int64) {
	otherengine.DeleteEqual(f.t, f.table, medalliontest.Batch(f.t, itemKey{id}), 1)
}

func (f fixture) compact() {
	_, err := maintenance.Compact(f.ctx, f.table, maintenance.CompactConfig{Full: true})
	require.NoError(f.t, err)
}

func (f fixture) rewriteManifests() {
	_, err := maintenance.RewriteManifests(f.ctx, f.table, maintenance.ManifestsConfig{})
	require.NoError(f.t, err)
}

func (f fixture) expire(retain int) {
	cfg := maintenance.ExpireConfig{OlderThan: maintenance.AnyAge, RetainLast: retain}
	_, err := maintenance.Expire(f.ctx, f.table, cfg)
	require.NoError(f.t, err)
}

func (f fixture) rollBack(to int64) {
	_, err := maintenance.Rollback(f.ctx, f.table, maintenance.RollbackConfig{SnapshotID: to})
	require.NoError(f.t, err)
}

func (f fixture) addColumn(name string) {
	otherengine.Commit(f.t, f.table, func(tx *table.Transaction) error {
		return tx.UpdateSchema(true, false).AddColumn([]string{name}, iceberg.PrimitiveTypes.String, "", false, nil).Commit()
	})
}

// A history changes a table at random, with few values, so that rows often come back.
type history struct {
	fixture
	random *rand.Rand

	// unique is whether no id is ever in the table twice.
	unique bool
}

func newHistory(t *testing.T, seed uint64, unique bool) history {
	cfg := lake.TableConfig{FormatVersion: 2 + int(seed%2)}
	return history{newFixture(t, cfg), rand.New(rand.NewPCG(seed, 11)), unique}
}

func pick[T any](h history, from ...T) T { return from[h.random.IntN(len(from))] }

func (h history) id() int64 { return h.random.Int64N(12) }

func (h history) mode() merge.Mode { return pick(h, merge.CopyOnWrite, merge.MergeOnRead) }

func (h history) items() []item {
	var rows []item
	for _, id := range h.random.Perm(12)[:1+h.random.IntN(6)] {
		row := item{ID: int64(id), Zone: pick(h, "a", "b"), N: h.random.Int32N(2)}
		if score := pick(h, 0, math.Copysign(0, -1), math.NaN(), 1); score != 1 {
			row.Score = &score
		}
		rows = append(rows, row)
	}
	return rows
}

func (h history) step() {
	upsert := func() { h.merge(h.mode(), h.items()...) }
	pick(h,
		upsert, upsert, upsert, upsert,
		h.appendSome, h.replaceOne, h.deleteOne, h.deleteOne,
		h.compact, h.compact, h.rewriteManifests, h.expireSome, h.rollBackSome,
		h.evolve, h.repartition, h.annotate,
	)()
}

func (h history) appendSome() {
	if !h.unique {
		h.append(h.items()...)
	}
}

func (h history) replaceOne() {
	row := h.items()[0]
	_, err := lake.ReplaceStructs(h.ctx, h.table, lake.Equal("id", row.ID), []item{row})
	require.NoError(h.t, err)
}

func (h history) deleteOne() {
	view := h.view()
	if spec := view.Meta.PartitionSpec(); spec.IsUnpartitioned() && h.random.IntN(2) == 0 {
		h.deleteEqual(h.id())
	} else {
		h.delete(h.mode(), h.id())
	}
}

func (h history) expireSome() { h.expire(2 + h.random.IntN(8)) }

func (h history) rollBackSome() {
	if all := h.view().Meta.Snapshots(); len(all) > 0 {
		h.rollBack(pick(h, all...).SnapshotID)
	}
}

func (h history) evolve() { otherengine.Promote(h.t, h.table, "n", iceberg.PrimitiveTypes.Int64) }

// annotate sets a column that the table does not have at first.
func (h history) annotate() {
	type noted struct {
		item
		Note *string `arrow:"note"`
	}
	rows := []noted{{h.items()[0], new(pick(h, "x", "y"))}}
	_, err := merge.Structs(h.ctx, h.table, rows, merge.Config{Key: []string{"id"}, Mode: h.mode(), EvolveSchema: true})
	require.NoError(h.t, err)
}

func (h history) repartition() {
	spec := h.view().Meta.PartitionSpec()
	otherengine.Commit(h.t, h.table, func(tx *table.Transaction) error {
		if spec.IsUnpartitioned() {
			return tx.UpdateSpec(true).AddIdentity("zone").Commit()
		}
		return tx.UpdateSpec(true).RemoveField("zone").Commit()
	})
}

// snapshots returns all that are retained, rolled back or not, and nil for the empty table.
func (h history) snapshots() []*table.Snapshot {
	all := slices.Clone(h.view().Meta.Snapshots())
	found := []*table.Snapshot{nil}
	for i := range all {
		found = append(found, &all[i])
	}
	return found
}
