package debezium

import (
	"bytes"
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/rowkey"
	"github.com/medallion/medallion/internal/rows/spool"
	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/filter"
	"github.com/medallion/medallion/internal/table/keyindex"
	"github.com/medallion/medallion/internal/table/replace"
	"github.com/medallion/medallion/internal/table/write"
	"github.com/medallion/medallion/lake"
)

// writeHistory works out all versions of the keys that have events, and writes those that differ.
func (s *settlement) writeHistory(ctx context.Context) error {
	touched, err := s.filterOf(ctx, s.changes())
	if err != nil {
		return err
	}
	if err := s.recall(ctx, touched); err != nil {
		return err
	}
	for key := range s.lasts {
		if err := s.dropRepeats(key); err != nil {
			return err
		}
	}
	if err := s.fillGaps(ctx); err != nil {
		return err
	}
	var versions []*event
	for key := range s.lasts {
		versions = append(versions, s.date(s.chain(key))...)
	}
	return (*commit.Table)(s.tx).Transact(ctx, func(tx *commit.Tx) error {
		return s.replace(ctx, tx, lake.Or(touched, s.reach()), versions)
	})
}

// dropRepeats leaves one version of each change to a key, and none for a snapshot that
// finds the row as it was.
func (s *settlement) dropRepeats(key int) error {
	type change struct {
		lsn int64
		op  op
	}
	chain := s.chain(key)
	seen := map[change]bool{}
	for _, e := range chain {
		if e.stored {
			seen[change{e.lsn, e.op}] = true
		}
	}
	var kept []*event
	for i, e := range chain {
		before := (*event)(nil)
		if len(kept) > 0 {
			before = kept[len(kept)-1]
		}
		switch {
		case e.stored:
			kept = append(kept, e)
		case e.op == opRead && s.repeats(e, before):
			s.stats.Unchanged++
			if e.inSnapshot {
				before.snapshot, before.inSnapshot = e.snapshot, true
			}
		case e.op != opRead && seen[change{e.lsn, e.op}]:
			s.stats.Duplicates++
		case !s.expectsOlder() && slices.ContainsFunc(chain[i:], func(e *event) bool { return e.stored }):
			return errOffsets
		default:
			seen[change{e.lsn, e.op}] = true
			kept = append(kept, e)
		}
	}
	s.relink(key, kept)
	return nil
}

// repeats reports whether a snapshot's row has the values of the version before it, which
// nothing but the snapshot's own end has removed.
func (s *settlement) repeats(e, before *event) bool {
	if before == nil || before.op == opDelete || before.gaps != 0 || before.stored && !before.current {
		return false
	}
	if slices.ContainsFunc(s.state.Cuts, func(c cut) bool { return !c.Snapshot && c.removes(before) }) {
		return false
	}
	encoded := func(e *event) []byte {
		encoder, err := rowkey.New(s.batches[e.row.Source].Columns()...)
		if err != nil {
			return nil
		}
		return encoder.Append(nil, int(e.row.Row))
	}
	own := encoded(e)
	return own != nil && bytes.Equal(own, encoded(before))
}

// date sets when each version of a key begins and ends, and returns those to store.
func (s *settlement) date(chain []*event) []*event {
	if len(chain) > 0 && chain[0].op == opDelete && !chain[0].stored && s.needsValues() {
		s.state.Graves.bury(chain[0])
		return s.date(chain[1:])
	}
	for i := 1; i < len(chain); i++ {
		before, e := chain[i-1], chain[i]
		e.changedAt = max(e.changedAt, before.changedAt) // A snapshot is dated by the connector's clock.
		before.end(e.changedAt)
		if e.op == opDelete && !e.stored {
			s.copyValues(e, before)
		}
	}
	for _, e := range chain {
		s.applyCuts(e)
		if !e.stored {
			s.stats.Inserted++
		}
	}
	return chain
}

// needsValues reports whether the target cannot hold a row of nothing but its key.
func (s *settlement) needsValues() bool {
	return slices.ContainsFunc(s.layout.required, func(column int) bool { return !slices.Contains(s.layout.key, column) })
}

// copyValues gives a delete the values of the row that it removed.
func (s *settlement) copyValues(e, from *event) {
	e.row = from.row
	if g := s.gapsOf(from); g != nil {
		s.setGaps(e, &gaps{unchanged: g.unchanged, taken: g.taken})
	}
}

// end ends a version at a time, unless it has ended before.
func (e *event) end(at micros) {
	at = max(at, e.changedAt)
	if !e.ended || at < e.validTo {
		e.validTo, e.ended = at, true
	}
}

func (s *settlement) applyCuts(e *event) {
	for _, c := range s.state.Cuts {
		// An ended version may have been in an earlier snapshot than the last one that had it.
		if c.removes(e) && e.op != opDelete && (!c.Snapshot || !e.ended && !e.inLaterSnapshot(c)) {
			e.end(microsOf(c.ChangedAt))
		}
	}
	e.current = !e.ended && e.op != opDelete
}

func (e *event) inLaterSnapshot(c cut) bool { return e.inSnapshot && e.snapshot > c.LSN }

// replace swaps the rows that where selects for versions, and for the other keys' rows as
// the commit's cuts leave them.
func (s *settlement) replace(ctx context.Context, tx *commit.Tx, where lake.Filter, versions []*event) error {
	r, err := replace.Start(s.view, spool.DefaultBudget, "")
	if err != nil {
		return err
	}
	defer r.Close()
	add := func(rec arrow.RecordBatch) error { return r.Add(ctx, rec, nil) }
	if err := s.eachBatchOf(ctx, s.batches, versions, add); err != nil {
		return err
	}
	err = s.eachUntouched(ctx, func(values arrow.RecordBatch, rows []*event) error {
		for _, e := range rows {
			s.applyCuts(e)
		}
		return s.eachBatchOf(ctx, []arrow.RecordBatch{values}, rows, add)
	})
	if err != nil {
		return err
	}
	bound, err := filter.Expr(where).Bind(s.view.Schema)
	if err != nil {
		return err
	}
	if err := r.Remove(ctx, bound, nil); err != nil {
		return err
	}
	difference, err := r.Settle(ctx)
	if err != nil {
		return err
	}
	opts, err := s.storage()
	if err != nil {
		return err
	}
	s.stats.Updated += difference.Deleted
	_, err = difference.Stage(ctx, tx, opts)
	return err
}

func (s *settlement) storage() (opts replace.Options, err error) {
	if opts.MergeOnRead, err = write.MergesOnRead(s.view.Meta, ""); err != nil {
		return opts, err
	}
	columns, err := s.layout.target.Columns()
	if err != nil {
		return opts, err
	}
	key, err := batch.Columns(columns, s.cfg.Key...)
	if err == nil {
		opts.Index, err = keyindex.NewSpec(s.view.Meta, s.view.Schema, key, nil)
	}
	return opts, err
}
