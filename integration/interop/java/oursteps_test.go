package java

import (
	"maps"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/maintenance"
	"github.com/medallion/medallion/merge"
)

// ourSteps are what the library does. It changes no row in format 1.
var ourSteps = []step{
	{"append", fromFormat2((*history).append)},
	{"replace", fromFormat2((*history).replace)},
	{"merge, copy-on-write", fromFormat2(func(h *history) { h.merge(merge.Config{Mode: merge.CopyOnWrite}) })},
	{"merge, merge-on-read", fromFormat2(func(h *history) { h.merge(merge.Config{Mode: merge.MergeOnRead}) })},
	{"merge some columns", fromFormat2((*history).mergeSomeColumns)},
	{"merge and evolve", fromFormat2((*history).evolve)},
	{"compact", fromFormat2((*history).compact)},
	{"maintain", (*history).maintain},
	{"roll back", func(h *history) bool { return h.format > 1 && h.rollBack(h.rollBackTo) }},
}

func fromFormat2(do func(*history)) func(*history) bool {
	return func(h *history) bool {
		if h.format >= 2 {
			do(h)
		}
		return h.format >= 2
	}
}

func (h *history) append() {
	omitted := h.newOmission(true)
	rows := h.newRows(h.newIDs(), omitted)
	h.t.Logf("we append %v", h.root.namedRows(rows))
	_, err := h.table.Append(h.ctx, omitted.reader(h.root, rows))
	require.NoError(h.t, err)
	h.put(rows)
}

func withID(ids []int64) lake.Filter {
	values := []any{-1}
	for _, id := range ids {
		values = append(values, id)
	}
	return lake.Equal("id", values...)
}

func (h *history) replace() {
	ids := h.someIDs()
	rows := h.newRows(ids[:len(ids)/2], nil)
	h.t.Logf("we replace %v by %v", ids, h.root.namedRows(rows))
	_, err := h.table.Replace(h.ctx, withID(ids), omission{}.reader(h.root, rows))
	require.NoError(h.t, err)
	h.remove(ids)
	h.put(rows)
}

// merge updates, inserts and deletes rows.
func (h *history) merge(cfg merge.Config) {
	var omitted omission
	if !cfg.EvolveSchema {
		omitted = h.newOmission(false)
	}
	rows := h.newRows(append(h.someIDs(), h.newIDs()...), omitted)
	gone := h.someIDs()
	cfg.Key = []string{"id"}
	cfg.DeleteMissing = new(withID(gone))
	h.t.Logf("we merge by %s, deleting %v: %v", cfg.Mode, gone, h.root.namedRows(rows))
	_, err := merge.Rows(h.ctx, h.table, omitted.reader(h.root, rows), cfg)
	require.NoError(h.t, err)
	h.remove(gone)
	h.put(rows)
}

func (h *history) anyMode() merge.Mode {
	return pick(h.random, []merge.Mode{merge.CopyOnWrite, merge.MergeOnRead})
}

// mergeSomeColumns has a rewrite copy the other columns from files of any age.
func (h *history) mergeSomeColumns() {
	omitted := h.newOmission(true)
	cfg := merge.Config{Key: []string{"id"}, Mode: h.anyMode()}
	for _, f := range omitted.given(h.root) {
		if f != h.id {
			cfg.Update = append(cfg.Update, f.name)
		}
	}
	if cfg.Update == nil {
		return
	}
	rows := h.newRows(append(h.someIDs(), h.newIDs()...), omitted)
	h.t.Logf("we merge %q by %s: %v", cfg.Update, cfg.Mode, h.root.namedRows(rows))
	_, err := merge.Rows(h.ctx, h.table, omitted.reader(h.root, rows), cfg)
	require.NoError(h.t, err)
	for _, row := range rows {
		old, exists := h.rows[parseInt(row[h.id].(string))]
		for _, f := range h.root.fields {
			if exists && omitted[f] {
				row[f] = old.get(f)
			}
		}
	}
	h.put(rows)
}

// evolve has a merge add a field, and widen one if it can.
func (h *history) evolve() {
	if p := h.pickPath(canWiden); p != nil {
		p.last().typ = p.last().primitive().wider
	}
	parent, _ := h.pickStruct()
	parent.fields = append(parent.fields, h.newField(h.newName(), 1))
	h.t.Logf("we evolve to %q", h.root.describe())
	h.merge(merge.Config{Mode: h.anyMode(), EvolveSchema: true})
}

func canWiden(p path) bool { return p.last().primitive().wider != "" && p.last().name != "key" }

// pickStruct returns the row or a struct within it, and the latter's path.
func (h *history) pickStruct() (*field, path) {
	p := h.pickPath(func(p path) bool { return p.last().typ == "struct" })
	if p == nil || h.oneIn(2) {
		return h.root, nil
	}
	return p.last(), p
}

func (h *history) compact() {
	cfg := maintenance.CompactConfig{MinFiles: 2, Full: h.oneIn(2)}
	result, err := maintenance.Compact(h.ctx, h.table, cfg)
	require.NoError(h.t, err)
	h.t.Logf("we compact: %s", result.Reason)
}

// maintain makes one of the commits that change no row and no data file.
func (h *history) maintain() bool {
	var err error
	switch choice := h.random.IntN(3); {
	case choice == 0 && h.format > 1:
		h.t.Logf("we rewrite manifests")
		_, err = maintenance.RewriteManifests(h.ctx, h.table, maintenance.ManifestsConfig{})
	case choice == 1:
		h.hold()
	default:
		h.t.Logf("we expire")
		cfg := maintenance.ExpireConfig{OlderThan: maintenance.AnyAge, ReaderTimeout: 1}
		_, err = maintenance.Expire(h.ctx, h.table, cfg)
		h.forgetThePast()
	}
	require.NoError(h.t, err)
	return true
}

func (h *history) hold() {
	h.t.Logf("we record a reader's hold")
	require.NoError(h.t, (*commit.Table)(h.table).Hold(h.ctx, h.newName(), 1, 0))
}

func (h *history) forgetThePast() {
	current, _ := h.current()
	maps.DeleteFunc(h.snapshots, func(id int64, _ snapshot) bool { return id != current })
	h.moments = nil
}

// rollBack returns to another snapshot, if there is one. The schema stays.
func (h *history) rollBack(to func(id int64)) bool {
	current, _ := h.current()
	others := slices.DeleteFunc(slices.Clone(h.moments), func(m moment) bool { return m.snapshot == current })
	if len(others) == 0 {
		return false
	}
	id := pick(h.random, others).snapshot
	to(id)
	h.rows = maps.Clone(h.snapshots[id].rows)
	return true
}

func (h *history) rollBackTo(id int64) {
	h.t.Logf("we roll back to %d", id)
	_, err := maintenance.Rollback(h.ctx, h.table, maintenance.RollbackConfig{SnapshotID: id})
	require.NoError(h.t, err)
}
