package trino

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/maintenance"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/merge"
)

type order struct {
	ID     int64  `arrow:"id"`
	Zone   string `arrow:"zone"`
	Amount int64  `arrow:"amount"`
}

var zones = []string{"north", "", "a b/é"}

// A shop is a table that both change, and its model.
type shop struct {
	t      *testing.T
	ctx    context.Context
	table  *lake.Table
	mode   merge.Mode
	random *rand.Rand
	orders map[int64]order
}

// check requires both to find the model's rows, and Trino to do so by partition too.
func (s *shop) check() {
	s.t.Helper()
	medalliontest.AssertTable(s.t, s.table, slices.Collect(maps.Values(s.orders))...)
	want := []string{fmt.Sprintf("count %d  0", len(s.orders))}
	for _, o := range s.orders {
		want = append(want, fmt.Sprintf("all %d %s %d", o.ID, o.Zone, o.Amount))
		if o.Zone == "" && o.Amount >= 50 {
			want = append(want, fmt.Sprintf("some %d %s %d", o.ID, o.Zone, o.Amount))
		}
	}
	require.ElementsMatch(s.t, want, query(s.t, `SELECT 'all', id, zone, amount FROM %s
		UNION ALL SELECT 'some', id, zone, amount FROM %[1]s WHERE zone = '' AND amount >= 50
		UNION ALL SELECT 'count', count(*), '', 0 FROM %[1]s`, s.table.Name()))
}

// merge updates, moves, inserts and deletes orders.
func (s *shop) merge() {
	ids := s.random.Perm(60)
	var changes []order
	for _, id := range ids[:20] {
		o := order{ID: int64(id), Zone: zones[s.random.IntN(len(zones))], Amount: s.random.Int64N(100)}
		changes = append(changes, o)
		s.orders[o.ID] = o
	}
	gone := lake.Equal("id", ids[20], ids[21])
	delete(s.orders, int64(ids[20]))
	delete(s.orders, int64(ids[21]))
	_, err := merge.Structs(s.ctx, s.table, changes, merge.Config{Key: []string{"id"}, Mode: s.mode, DeleteMissing: &gone})
	require.NoError(s.t, err)
}

func (s *shop) update() {
	query(s.t, "UPDATE %s SET amount = amount + 7, zone = 'north' WHERE id %% 3 = 0", s.table.Name())
	for id, o := range s.orders {
		if id%3 == 0 {
			s.orders[id] = order{ID: id, Zone: "north", Amount: o.Amount + 7}
		}
	}
}

func (s *shop) deleteRows() {
	query(s.t, "DELETE FROM %s WHERE amount < 25", s.table.Name())
	maps.DeleteFunc(s.orders, func(_ int64, o order) bool { return o.Amount < 25 })
}

// deleteZone removes whole files from a table that is partitioned by zone.
func (s *shop) deleteZone() {
	query(s.t, "DELETE FROM %s WHERE zone = 'north'", s.table.Name())
	maps.DeleteFunc(s.orders, func(_ int64, o order) bool { return o.Zone == "north" })
}

func (s *shop) optimize() {
	query(s.t, "ALTER TABLE %s EXECUTE optimize", s.table.Name())
	snapshots, err := s.table.Snapshots(s.ctx)
	require.NoError(s.t, err)
	require.Equal(s.t, "replace", snapshots[0].Operation)
}

func (s *shop) cleanUp() {
	query(s.t, "ALTER TABLE %s EXECUTE expire_snapshots(retention_threshold => '0s')", s.table.Name())
}

func (s *shop) maintain() {
	_, err := maintenance.Run(s.ctx, s.table, maintenance.Policy{
		Compact: maintenance.CompactConfig{Full: true},
		Expire:  maintenance.ExpireConfig{OlderThan: maintenance.AnyAge},
	})
	require.NoError(s.t, err)
}

func (s *shop) takeTurns() {
	for _, turn := range []func(){
		s.merge, s.merge, s.update, s.merge, s.deleteRows, s.merge, s.optimize, s.merge,
		s.deleteZone, s.merge, s.update, s.maintain, s.deleteRows, s.cleanUp, s.merge,
	} {
		turn()
		s.check()
	}
}

func newShop(t *testing.T, table *lake.Table, mode merge.Mode) *shop {
	return &shop{
		t:      t,
		ctx:    medalliontest.Context(t),
		table:  table,
		mode:   mode,
		random: rand.New(rand.NewPCG(1, 2)),
		orders: map[int64]order{},
	}
}

var modes = []merge.Mode{merge.CopyOnWrite, merge.MergeOnRead}

func TestTrinoAndMergesTakeTurnsAtOurTable(t *testing.T) {
	for i, mode := range modes {
		t.Run(string(mode), func(t *testing.T) {
			cfg := lake.TableConfig{PartitionBy: []string{"zone", "bucket(2, id)"}}
			newShop(t, medalliontest.Table[order](t, openLake(t), fmt.Sprint("ours.t", i), cfg), mode).takeTurns()
		})
	}
}

func TestTrinoAndMergesTakeTurnsAtItsTable(t *testing.T) {
	for i, mode := range modes {
		t.Run(string(mode), func(t *testing.T) {
			l, name := openLake(t), fmt.Sprint("theirs.t", i)
			query(t, "CREATE SCHEMA IF NOT EXISTS theirs")
			query(t, "CREATE TABLE %s (id bigint NOT NULL, zone varchar NOT NULL, amount bigint NOT NULL)", name)
			table, err := l.Table(t.Context(), name)
			require.NoError(t, err)
			newShop(t, table, mode).takeTurns()
		})
	}
}
