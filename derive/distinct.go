package derive

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/rowkey"
	"github.com/medallion/medallion/internal/rows/shuffle"
)

// A pair is one value in one group. A distinct count changes when a pair gains its first
// row or loses its last. That takes no state: the source says how many rows a changed
// pair has now, and the change how many it had.
type pair struct {
	group       *group
	change, now int64
}

// countDistinct gives one distinct count of groups the rows of a part. partial says that
// the source has other rows of them.
func (p *rollupPlan) countDistinct(ctx context.Context, gs *groups, i int, part shuffle.Part, partial bool) error {
	column := p.measures[i].column
	names := p.key
	if !slices.Contains(names, column) {
		names = append(slices.Clone(names), column)
	}
	s := p.shuffle(streams) // One group may have more values than fit in memory.
	defer s.Close()
	for stream := range streams {
		values := batch.Map(part.Rows(ctx, stream), func(rec arrow.RecordBatch) (arrow.RecordBatch, error) {
			return withValue(ctx, rec, names, column)
		})
		add := func(rec arrow.RecordBatch) error { return s.Add(ctx, stream, rec, positions(len(names))) }
		if err := batch.Each(values, add); err != nil {
			return err
		}
	}
	return s.Each(ctx, func(some shuffle.Part) error {
		pairs, err := p.pairsOf(ctx, gs, some, partial)
		for _, pair := range pairs {
			had, has := pair.now > pair.change, pair.now > 0
			if had != has {
				pair.group.cells[i].take(nil, had)
			}
		}
		return err
	})
}

// withValue returns some columns of the rows in which one of them is not NULL.
func withValue(ctx context.Context, rec arrow.RecordBatch, names []string, column string) (arrow.RecordBatch, error) {
	projected, err := project(rec, names)
	if err != nil {
		return nil, err
	}
	defer projected.Release()
	values := columnOf(rec, column)
	return batch.Filter(ctx, projected, func(row int) bool { return !isNull(values, row) })
}

// pairsOf counts the rows of each pair in a part, and in the source.
func (p *rollupPlan) pairsOf(
	ctx context.Context, gs *groups, part shuffle.Part, partial bool,
) (map[rowkey.Hash]pair, error) {
	pairs := map[rowkey.Hash]pair{}
	var changed []arrow.RecordBatch
	defer func() { batch.Release(changed) }()
	for stream := range streams {
		err := batch.Each(part.Rows(ctx, stream), func(rec arrow.RecordBatch) error {
			if partial {
				changed = append(changed, batch.Retained(rec))
			}
			return tally(ctx, pairs, gs, rec, stream == lostRows)
		})
		if err != nil {
			return nil, err
		}
	}
	if partial {
		return pairs, p.countNow(ctx, pairs, changed)
	}
	for h, pair := range pairs {
		pair.now = pair.change
		pairs[h] = pair
	}
	return pairs, nil
}

func tally(ctx context.Context, pairs map[rowkey.Hash]pair, gs *groups, rec arrow.RecordBatch, lost bool) error {
	members, err := gs.of(ctx, rec)
	if err != nil {
		return err
	}
	hashes, err := rowkey.OfRows(rec)
	for row, h := range hashes {
		pairs[h] = pair{group: members[row], change: pairs[h].change + step(lost)}
	}
	return err
}

// countNow looks up the pairs whose number of rows has changed.
func (p *rollupPlan) countNow(ctx context.Context, pairs map[rowkey.Hash]pair, changed []arrow.RecordBatch) error {
	all, err := batch.Concat(ctx, changed)
	if err != nil {
		return err
	}
	defer all.Release()
	hashes, err := rowkey.OfRows(all)
	if err != nil {
		return err
	}
	wanted, err := batch.Filter(ctx, all, func(row int) bool { return pairs[hashes[row]].change != 0 })
	if err != nil {
		return err
	}
	defer wanted.Release()
	rows, err := p.having(ctx, wanted)
	if err != nil || wanted.NumRows() == 0 {
		return err
	}
	return batch.Each(rows, func(rec arrow.RecordBatch) error {
		hashes, err := hashesOf(rec, batch.FieldNames(wanted.Schema()))
		for _, h := range hashes {
			found := pairs[h]
			found.now++
			pairs[h] = found
		}
		return err
	})
}
