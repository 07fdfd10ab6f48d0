package debezium

import (
	"context"
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/merge"
	"github.com/medallion/medallion/pipeline"
)

// writeCurrent merges each key's last event, and a delete for each row that a cut removes.
func (s *settlement) writeCurrent(ctx context.Context) error {
	if len(s.needy) > 0 {
		where, err := s.filterOf(ctx, s.needy)
		if err == nil {
			err = s.recall(ctx, where)
		}
		if err != nil {
			return err
		}
	}
	if err := s.fillGaps(ctx); err != nil {
		return err
	}
	rows := batch.Reader(s.rowSchema(), func(yield func(arrow.RecordBatch, error) bool) {
		if err := s.eachChange(ctx, yield); err != nil && !errors.Is(err, errStopped) {
			yield(nil, err)
		}
		s.forget() // The merge has its own copies to write.
	})
	defer rows.Release()
	stats, err := pipeline.Merge(merge.Config{
		Key:            s.cfg.Key,
		Version:        []string{offsetColumn},
		Deletes:        merge.Deletes{Column: opColumn, Value: opDelete.String()},
		DeleteWinsTies: len(s.newCuts) > 0,
	})(ctx, s.tx, rows)
	if err == nil && stats.Stale > 0 && !s.expectsOlder() {
		err = errOffsets
	}
	s.stats.Add(stats)
	return err
}

// winners returns the last event of each of some keys, unless the target has a later one or has
// removed it. A key without one is left as if it had no events.
func (s *settlement) winners(first, end int) ([]*event, error) {
	winners := make([]*event, 0, end-first)
	for key := first; key < end; key++ {
		last := s.last(key)
		for e := last; e != nil; e = s.previous(e) {
			if !e.stored && e != last {
				s.stats.Stale++
			}
		}
		switch {
		case last == nil:
		case last.stored && s.previous(last) != nil && !s.expectsOlder():
			return nil, errOffsets
		case last.stored:
			s.relink(key, nil)
		case s.state.removes(last):
			s.stats.Stale++
			s.relink(key, nil)
		default:
			winners = append(winners, last)
		}
	}
	return winners, nil
}

var errStopped = errors.New("the merge has stopped")

// eachChange takes a batch of keys at a time, so that their events are fetched from memory once.
func (s *settlement) eachChange(ctx context.Context, yield func(arrow.RecordBatch, error) bool) error {
	emit := func(rec arrow.RecordBatch) error {
		if !yield(rec, nil) {
			return errStopped
		}
		return nil
	}
	for first := 0; first < len(s.lasts); first += batchRows {
		winners, err := s.winners(first, min(first+batchRows, len(s.lasts)))
		if err != nil {
			return err
		}
		s.state.Graves.bury(winners...)
		if err := s.eachBatchOf(ctx, s.batches, winners, emit); err != nil {
			return err
		}
	}
	return s.eachUntouched(ctx, func(values arrow.RecordBatch, rows []*event) error {
		rows = slices.DeleteFunc(rows, func(e *event) bool { return !s.state.removes(e) })
		for _, e := range rows {
			e.op = opDelete
		}
		return s.eachBatchOf(ctx, []arrow.RecordBatch{values}, rows, emit)
	})
}
