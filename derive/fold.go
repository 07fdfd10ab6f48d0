package derive

import (
	"context"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/rowkey"
	"github.com/medallion/medallion/internal/rows/shuffle"
	"github.com/medallion/medallion/internal/table/changes"
	"github.com/medallion/medallion/internal/table/filter"
)

// The streams of a rollup's shuffles.
const (
	gainedRows = iota
	lostRows
	streams
)

// A rollupPlan is a rollup with its columns bound.
type rollupPlan struct {
	*work
	feed     *feed
	measures []measure
}

func (p *rollupPlan) describe() string {
	text := p.feed.describe()
	for _, m := range p.measures {
		text += fmt.Sprintf(" %q=%s", m.name, m.text())
	}
	return text
}

func (p *rollupPlan) rebuild(ctx context.Context) error {
	if err := p.remove(ctx, filter.Expr{}, nil); err != nil {
		return err
	}
	return p.fromScratch(ctx, p.prepared(ctx, p.feed.where), func(groups int) { p.keys.Add(int64(groups)) })
}

// prepared streams the feed's rows for those of the source that match where.
func (p *rollupPlan) prepared(ctx context.Context, where filter.Expr) batch.Seq {
	prepare := func(rec arrow.RecordBatch) (arrow.RecordBatch, error) { return p.feed.prepare(ctx, rec) }
	return batch.Map(p.rows(ctx, 0, p.feed.columns, where), prepare)
}

// having streams the feed's rows whose columns, named as those of keys, equal one of its rows.
func (p *rollupPlan) having(ctx context.Context, keys arrow.RecordBatch) (batch.Seq, error) {
	names, wanted := batch.FieldNames(keys.Schema()), keySet{}
	if err := wanted.addAll(keys, names); err != nil {
		return nil, err
	}
	where, err := p.feed.narrowedTo(keys)
	return batch.Map(p.prepared(ctx, where), func(rec arrow.RecordBatch) (arrow.RecordBatch, error) {
		hashes, err := hashesOf(rec, names)
		if err != nil {
			return nil, err
		}
		return batch.Filter(ctx, rec, func(row int) bool { return wanted.has(hashes[row]) })
	}), err
}

// fromScratch makes the new rows of some groups from all of their input, and tells count
// how many they are.
func (p *rollupPlan) fromScratch(ctx context.Context, rows batch.Seq, count func(groups int)) error {
	s := p.shuffle(streams)
	defer s.Close()
	empty := true
	err := batch.Each(rows, func(rec arrow.RecordBatch) error {
		empty = false
		return s.Add(ctx, gainedRows, rec, positions(len(p.key)))
	})
	if err != nil {
		return err
	}
	emitPart := func(part shuffle.Part) error {
		gs := newGroups(p.key, p.measures)
		defer gs.release()
		if err := p.fold(ctx, gs, part, false); err != nil {
			return err
		}
		count(len(gs.all))
		return p.emit(ctx, gs, gs.numbers(func(*group) bool { return true }))
	}
	if empty && len(p.key) == 0 {
		return emitPart(shuffle.Part{})
	}
	return s.Each(ctx, emitPart)
}

// fold gives groups the rows of a part. partial says that the source has other rows of them.
func (p *rollupPlan) fold(ctx context.Context, gs *groups, part shuffle.Part, partial bool) error {
	if len(p.key) == 0 { // This one group exists even with no rows.
		gs.open(rowkey.Hash{})
	}
	for stream := range streams {
		take := func(rec arrow.RecordBatch) error { return gs.take(ctx, rec, stream == lostRows) }
		if err := batch.Each(part.Rows(ctx, stream), take); err != nil {
			return err
		}
	}
	for i, m := range p.measures {
		if m.kind != countDistinct {
			continue
		}
		if err := p.countDistinct(ctx, gs, i, part, partial); err != nil {
			return err
		}
	}
	return nil
}

func (p *rollupPlan) emit(ctx context.Context, gs *groups, numbers []int32) error {
	if len(numbers) == 0 {
		return nil
	}
	rows, err := gs.rowsOf(ctx, numbers)
	if err != nil {
		return err
	}
	defer rows.Release()
	return p.out.Add(ctx, rows, nil)
}

func (p *rollupPlan) update(ctx context.Context, deltas []*changes.Delta) error {
	room, err := p.size(ctx, 0)
	if err != nil {
		return err
	}
	room += minRebuildRows
	changed := p.shuffle(streams)
	defer changed.Close()
	err = p.net(ctx, deltas[0], p.feed.columns, func(rec arrow.RecordBatch, lost bool) error {
		room -= rec.NumRows()
		if room < 0 {
			return errLargeChange
		}
		return p.note(ctx, changed, rec, lost)
	})
	if err != nil {
		return err
	}
	return changed.Each(ctx, func(part shuffle.Part) error { return p.adjust(ctx, part) })
}

// note adds changed rows of the source to a shuffle, as far as they count.
func (p *rollupPlan) note(ctx context.Context, s *shuffle.Shuffle, rec arrow.RecordBatch, lost bool) error {
	selected, err := p.feed.selected(ctx, rec)
	if err != nil {
		return err
	}
	defer selected.Release()
	prepared, err := p.feed.prepare(ctx, selected)
	if err != nil {
		return err
	}
	defer prepared.Release()
	stream := gainedRows
	if lost {
		stream = lostRows
	}
	return s.Add(ctx, stream, prepared, positions(len(p.key)))
}

// adjust replaces the rows of the groups that a part's changes belong to.
func (p *rollupPlan) adjust(ctx context.Context, part shuffle.Part) error {
	gs := newGroups(p.key, p.measures)
	defer gs.release()
	if err := p.fold(ctx, gs, part, true); err != nil {
		return err
	}
	p.keys.Add(int64(len(gs.all)))
	keys, err := gs.keysOf(ctx, gs.numbers(func(*group) bool { return true }))
	if err != nil {
		return err
	}
	defer keys.Release()
	resume := func(old arrow.RecordBatch) error { return gs.resume(ctx, old) }
	if err := p.remove(ctx, keyed(keys, p.key), resume); err != nil {
		return err
	}
	if err := p.emit(ctx, gs, gs.numbers(func(g *group) bool { return gs.fate(g) == stays })); err != nil {
		return err
	}
	return p.reread(ctx, gs, gs.numbers(func(g *group) bool { return gs.fate(g) == unknown }))
}

// reread makes the new rows of some groups from the source.
func (p *rollupPlan) reread(ctx context.Context, gs *groups, numbers []int32) error {
	if len(numbers) == 0 {
		return nil
	}
	keys, err := gs.keysOf(ctx, numbers)
	if err != nil {
		return err
	}
	defer keys.Release()
	rows, err := p.having(ctx, keys)
	if err != nil {
		return err
	}
	return p.fromScratch(ctx, rows, func(int) {})
}
