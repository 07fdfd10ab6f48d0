package derive

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/rowkey"
	"github.com/medallion/medallion/internal/rows/shuffle"
	"github.com/medallion/medallion/internal/table/changes"
	"github.com/medallion/medallion/internal/table/filter"
)

// A trace follows changed rows up the tree of joins, to the keys that they touch.
//
// It looks rows up in the pinned snapshots only. That misses a row which once joined a
// changed one, but such a row has changed itself, and is traced by its old values.
type trace struct {
	*functionPlan
	touched *shuffle.Shuffle   // keys of the target
	pending []*shuffle.Shuffle // for each joined node, values to look for in its parent
	room    int64              // how many more rows may touch keys before a rebuild is cheaper
}

func (p *functionPlan) update(ctx context.Context, deltas []*changes.Delta) error {
	t := &trace{functionPlan: p, touched: p.shuffle(1), room: minRebuildRows}
	defer t.close()
	for _, n := range p.nodes {
		t.pending = append(t.pending, p.shuffle(1))
		if !n.holdsKey() {
			continue
		}
		rows, err := p.size(ctx, n.at)
		if err != nil {
			return err
		}
		t.room += rows / 2
	}
	for _, n := range slices.Backward(p.nodes) {
		if err := t.follow(ctx, n, deltas[n.at]); err != nil {
			return err
		}
	}

	form := p.nodes[slices.IndexFunc(p.nodes, (*node).holdsKey)].theirsForm
	return eachDistinct(ctx, t.touched, form, func(keys arrow.RecordBatch, _ keySet) error {
		p.keys.Add(keys.NumRows())
		return p.recompute(ctx, keys)
	})
}

func (t *trace) close() {
	t.touched.Close()
	for _, s := range t.pending {
		s.Close()
	}
}

// follow passes on the changed rows of a node, and those that its children have marked.
func (t *trace) follow(ctx context.Context, n *node, delta *changes.Delta) error {
	err := t.net(ctx, delta, n.columns, func(rec arrow.RecordBatch, _ bool) error { return t.mark(ctx, n, rec) })
	if err != nil || n.parent == nil {
		return inputError(n.Name, err)
	}
	return eachDistinct(ctx, t.pending[n.at], n.theirsForm, func(values arrow.RecordBatch, set keySet) error {
		joined, err := t.joinedTo(ctx, n, values, set)
		if err != nil {
			return err
		}
		return batch.Each(joined, func(rec arrow.RecordBatch) error { return t.mark(ctx, n.parent, rec) })
	})
}

// mark notes that what some rows of a node belong to must be worked out again.
func (t *trace) mark(ctx context.Context, n *node, rec arrow.RecordBatch) error {
	if n.Whole {
		return rebuildError(fmt.Sprintf("input %q has changed, and all keys depend on it", n.Name))
	}
	to := t.pending[n.at]
	if n.holdsKey() {
		to = t.touched
		t.room -= rec.NumRows()
	}
	if t.room < 0 {
		return errLargeChange
	}
	values, _, err := n.own.values(ctx, rec, n.theirsForm)
	if err != nil {
		return err
	}
	defer values.Release()
	return to.Add(ctx, 0, values, positions(len(n.own)))
}

// joinedTo streams the rows of a node's parent that hold some values, with at least the
// columns of the parent's own link.
func (t *trace) joinedTo(ctx context.Context, n *node, values arrow.RecordBatch, set keySet) (batch.Seq, error) {
	_, nested := n.theirs.nested()
	needed := n.parent.own
	if nested {
		needed = slices.Concat(needed, n.theirs)
	}
	leaves := map[int]iceberg.Void{}
	for _, p := range needed {
		leaves[p.leaf.ID] = iceberg.Void{}
	}
	columns, err := iceberg.PruneColumns(n.parent.columns, leaves, false)
	if err != nil {
		return nil, err
	}
	if !nested {
		return t.rows(ctx, n.parent.at, columns, filter.Keys(values)), nil
	}
	all := t.rows(ctx, n.parent.at, columns, filter.Expr{})
	return batch.Map(all, func(rec arrow.RecordBatch) (arrow.RecordBatch, error) { return n.holding(ctx, rec, set) }), nil
}

// holding returns the parent's rows that have a value in the set.
func (n *node) holding(ctx context.Context, parents arrow.RecordBatch, set keySet) (arrow.RecordBatch, error) {
	values, rows, err := n.theirs.values(ctx, parents, n.theirsForm)
	if err != nil {
		return nil, err
	}
	defer values.Release()
	hashes, err := rowkey.OfRows(values)
	if err != nil {
		return nil, err
	}
	var matches []int32
	for i, h := range hashes {
		if set.has(h) {
			matches = append(matches, rows[i])
		}
	}
	return batch.Take(ctx, parents, slices.Compact(matches))
}

// eachDistinct lends visit the distinct rows of a shuffle, some at a time.
func eachDistinct(
	ctx context.Context, s *shuffle.Shuffle, schema *arrow.Schema, visit func(arrow.RecordBatch, keySet) error,
) error {
	return s.Each(ctx, func(part shuffle.Part) error {
		rows, set, err := distinct(ctx, schema, part.Rows(ctx, 0))
		if err != nil {
			return err
		}
		defer rows.Release()
		return visit(rows, set)
	})
}
