package scan

import (
	"context"
	"runtime"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/table/filter"
)

// Raw streams every row of a file in position order, deleted or not.
func (v *View) Raw(ctx context.Context, f *File, schema *iceberg.Schema) batch.Seq {
	return func(yield func(arrow.RecordBatch, error) bool) {
		p, err := v.Open(f)
		if err != nil {
			yield(nil, err)
			return
		}
		defer p.Close()
		for g := range p.Groups() {
			for rec, err := range p.Rows(ctx, g, schema) {
				if !yield(rec, err) || err != nil {
					return
				}
			}
		}
	}
}

// Live streams the rows of a data file that no delete has removed.
func (v *View) Live(ctx context.Context, f *File, schema *iceberg.Schema) batch.Seq {
	return func(yield func(arrow.RecordBatch, error) bool) {
		deleted, err := v.Deleted(ctx, f)
		if err != nil {
			yield(nil, err)
			return
		}
		v.Without(ctx, f, schema, deleted)(yield)
	}
}

// Without streams the rows of a file that are not at the given positions.
func (v *View) Without(ctx context.Context, f *File, schema *iceberg.Schema, skip Positions) batch.Seq {
	return func(yield func(arrow.RecordBatch, error) bool) {
		var end int64
		batch.Map(v.Raw(ctx, f, schema), func(rec arrow.RecordBatch) (arrow.RecordBatch, error) {
			start := end
			end += rec.NumRows()
			if !skip.Any(start, end) {
				return batch.Retained(rec), nil
			}
			return batch.Filter(ctx, rec, func(row int) bool { return !skip.Has(start + int64(row)) })
		})(yield)
	}
}

// Read streams the live rows of files that match where, in the order of files,
// with the columns of schema. A nil where matches all.
func (v *View) Read(ctx context.Context, files []*File, schema *iceberg.Schema, where *filter.Bound) batch.Seq {
	return rowsOf(v.ReadLeg(ctx, Leg{Pieces: Whole(files), Where: where}, schema))
}

// Count returns how many live rows of a file match where, and how many do not.
func (v *View) Count(ctx context.Context, f *File, where *filter.Bound) (matching, others int64, err error) {
	deleted, err := v.Deleted(ctx, f)
	live := f.Count() - deleted.Len()
	if err != nil || where.File(f, f.Part) == filter.All {
		return live, 0, err
	}
	matches, err := v.Matches(ctx, f, where)
	return matches.Len(), live - matches.Len(), err
}

// Matches returns the positions of the live rows of a file that match where.
func (v *View) Matches(ctx context.Context, f *File, where *filter.Bound) (Positions, error) {
	found, err := v.lookUp(ctx, f, where)
	switch {
	case err != nil:
		return nil, err
	case found == nil:
		return v.scanMatches(ctx, f, where)
	case found.exact && found.at != nil:
		return found.at, nil
	}
	matches := NewPositions(f.Count())
	for rows, err := range v.fetchMatches(ctx, f, found, iceberg.NewSchema(0), where) {
		if err != nil {
			return nil, err
		}
		for _, pos := range rows.positions {
			matches.Add(pos)
		}
	}
	return matches, nil
}

func (v *View) scanMatches(ctx context.Context, f *File, where *filter.Bound) (Positions, error) {
	r, err := v.openSelection(ctx, f, iceberg.NewSchema(0), where)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	matches := NewPositions(f.Count())
	for g := range r.Groups() {
		if r.excludes(g, r.where) {
			continue
		}
		for s, err := range r.group(ctx, g) {
			if err != nil {
				return nil, err
			}
			for pos := s.start; pos < s.end; pos++ {
				if s.counts == nil || s.counts(int(pos-s.start)) {
					matches.Add(pos)
				}
			}
		}
	}
	return matches, nil
}

// readAhead joins n streams in order, running the next few in goroutines.
func readAhead(ctx context.Context, n int, open func(ctx context.Context, i int) Batches) Batches {
	return func(yield func(Batch, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		var queue []<-chan readItem
		defer func() {
			cancel()
			drain(queue)
		}()
		for started := 0; started < n || len(queue) > 0; queue = queue[1:] {
			for ; started < n && len(queue) <= runtime.GOMAXPROCS(0); started++ {
				queue = append(queue, start(open(ctx, started)))
			}
			for item := range queue[0] {
				if !lend(yield, item.Batch, item.err) {
					return
				}
			}
		}
	}
}

type readItem struct {
	Batch
	err error
}

// start runs a stream in a goroutine, which has ended when the channel is closed.
func start(stream Batches) <-chan readItem {
	items := make(chan readItem, 1)
	go func() {
		defer close(items)
		for b, err := range stream {
			if err == nil {
				b.Retain()
			}
			items <- readItem{b, err}
		}
	}()
	return items
}

func drain(queue []<-chan readItem) {
	for _, items := range queue {
		for item := range items {
			if item.err == nil {
				item.Release()
			}
		}
	}
}
