package merge

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/parallel"
	"github.com/medallion/medallion/internal/run/part"
	"github.com/medallion/medallion/internal/table/filter"
	"github.com/medallion/medallion/internal/table/scan"
)

// A plan is what becomes of the source's rows. What becomes of the table's is in
// each [target].
type plan struct {
	insert scan.Positions // the rows that are written as they are

	// chosen is the rows of this pass that are yet to go in insert. They come in hash
	// order, and a loop of its own lets their cache misses overlap.
	chosen []uint32

	carries []carry // the rows that are put together from two

	// byOrder is whether the source's order has chosen between rows known to differ.
	byOrder bool

	// missing counts the rows that DeleteMissing removes.
	missing int64

	// With History: the ends of the inserted rows that have one, and the deletes.
	ends       map[uint32]int64
	tombstones scan.Positions
}

func newPlan(rows int64) plan {
	return plan{insert: scan.NewPositions(rows), ends: map[uint32]int64{}, tombstones: scan.NewPositions(rows)}
}

// inserts counts the rows that are written as new ones.
func (p *plan) inserts() int64 { return p.insert.Len() + int64(len(p.carries)) }

// An edit changes a row of the table and keeps its identity. It takes its values
// from a source row or, with History, only gets a new end.
type edit struct {
	pos int64
	row uint32
	end int64
}

func (f *target) remove(pos int64) {
	if f.removed == nil {
		f.removed = scan.NewPositions(f.Count())
	}
	f.removed.Add(pos)
}

// decide settles each key of a pass.
func (a *attempt) decide(ctx context.Context, p *pass, found []*hit) error {
	var entries []entry
	a.chosen = slices.Grow(a.chosen, len(found))
	for key, rows := range found {
		entries = p.entries(entries[:0], key)
		if a.cfg.History.Dumps {
			if err := a.followDumps(ctx, entries, rows); err != nil {
				return err
			}
			continue
		}
		if a.cfg.keepsHistory() {
			a.extendHistory(entries, rows)
			continue
		}
		winner, conflict := a.collapse(entries)
		if conflict && !isSequential(ctx) {
			return a.keyError(ctx, winner, conflicting)
		}
		if conflict {
			winner = a.collapseInOrder(entries)
		}
		if founder := a.founder(entries, rows); founder != nil {
			a.refound(founder, winner, rows)
		} else {
			a.settle(winner, rows)
		}
		if a.scope != nil {
			markMatched(rows)
		}
	}
	for _, row := range a.chosen {
		a.insert.Add(int64(row))
	}
	a.chosen = a.chosen[:0]
	return ctx.Err()
}

func markMatched(rows *hit) {
	for h := rows; h != nil; h = h.next {
		if h.file.matched == nil {
			h.file.matched = scan.NewPositions(h.file.Count())
		}
		h.file.matched.Add(h.pos)
	}
}

// collapse picks one of a key's source rows, and counts the others. With no version
// to go by, rows that differ are a conflict.
func (a *attempt) collapse(entries []entry) (winner entry, conflict bool) {
	winner = entries[0]
	if len(entries) == 1 {
		return winner, false
	}
	if len(a.version) == 0 {
		for _, e := range entries[1:] {
			if e.isDelete() != winner.isDelete() || !e.isDelete() && !bytes.Equal(e.stamp(), winner.stamp()) {
				return winner, true
			}
		}
		a.result.Unchanged += int64(len(entries) - 1)
		return winner, false
	}
	var ties int64
	var contested bool
	for _, e := range entries[1:] {
		switch a.compareVersions(e.stamp(), winner.stamp()) {
		case 1:
			winner, ties = e, 0
			contested = false
		case 0:
			ties++
			switch {
			case !a.cfg.DeleteWinsTies || e.isDelete() == winner.isDelete():
				contested = contested || e.isDelete() != winner.isDelete() || !bytes.Equal(e.stamp(), winner.stamp())
			case e.isDelete():
				winner, contested = e, false
			}
		}
	}
	a.byOrder = a.byOrder || contested
	a.result.Unchanged += ties
	a.result.Stale += int64(len(entries)-1) - ties
	return winner, false
}

func isSequential(ctx context.Context) bool {
	run := part.From(ctx)
	return run != nil && run.Sequential.Load()
}

// collapseInOrder picks the row that would stay if each were merged alone.
func (a *attempt) collapseInOrder(entries []entry) entry {
	a.result.Stale += int64(len(entries) - 1)
	if a.cfg.InsertOnly {
		return entries[0]
	}
	return entries[len(entries)-1]
}

func (a *attempt) compareVersions(x, y []byte) int {
	x, _ = a.split(x)
	y, _ = a.split(y)
	return bytes.Compare(x, y)
}

const conflicting = "the source has different rows for the key %s; name a version column to choose between them"

// keyError puts the key of a source row in a message.
func (a *attempt) keyError(ctx context.Context, e entry, message string) error {
	rec, err := a.gather(ctx, []uint32{e.row()})
	if err != nil {
		return err
	}
	defer rec.Release()
	var key []string
	for i, at := range a.key {
		key = append(key, fmt.Sprintf("%s=%s", a.cfg.Key[i], batch.ValueJSON(rec.Column(at), 0)))
	}
	return fmt.Errorf(message, strings.Join(key, ", "))
}

// settle decides between a source row and the table's rows of its key.
func (a *attempt) settle(e entry, rows *hit) {
	removes := a.removes(e)
	switch {
	case rows == nil && (removes || a.cfg.UpdateOnly), rows != nil && a.cfg.InsertOnly:
		a.result.Skipped++
		return
	case rows == nil:
		a.chosen = append(a.chosen, e.row())
		a.count(e, &a.result.Inserted)
		return
	}

	latest := a.latest(rows)
	switch order := a.compareVersions(e.stamp(), latest.stamp); {
	case order < 0:
		a.result.Stale++
		return
	case order == 0 && !a.winsTie(e, latest, rows):
		a.result.Unchanged++
		return
	}

	for h := rows; h != nil; h = h.next {
		if removes || h != latest {
			h.file.remove(h.pos)
			a.result.Deleted++
		}
	}
	if removes {
		return
	}
	a.count(e, &a.result.Updated)
	if a.mergeOnRead && len(a.untouched) == 0 && a.view.Meta.Version() < 3 { // Nothing of the old row is needed.
		latest.file.remove(latest.pos)
		a.chosen = append(a.chosen, e.row())
	} else {
		latest.file.edits = append(latest.file.edits, edit{pos: latest.pos, row: e.row()})
	}
}

// removes reports whether a source row is a delete that leaves no tombstone.
func (a *attempt) removes(e entry) bool { return e.isDelete() && !a.cfg.keepsDeletes() }

// latest returns the one of a key's stored rows that has the highest version.
func (a *attempt) latest(rows *hit) *hit {
	latest := rows
	for h := rows.next; h != nil; h = h.next {
		if a.compareVersions(h.stamp, latest.stamp) >= 0 {
			latest = h
		}
	}
	return latest
}

// winsTie reports whether a source row replaces the table's, whose version it has.
func (a *attempt) winsTie(e entry, latest, rows *hit) bool {
	if a.cfg.DeleteWinsTies && e.isDelete() != latest.file.tombstones.Has(latest.pos) {
		return e.isDelete()
	}
	return a.byValues && (a.removes(e) || !a.sameValues(e, rows))
}

// count adds a written row to counter, unless it is a tombstone.
func (a *attempt) count(e entry, counter *int64) {
	if e.isDelete() {
		counter = &a.result.Deleted
	}
	*counter++
}

func (a *attempt) sameValues(e entry, rows *hit) bool {
	_, want := a.split(e.stamp())
	for h := rows; h != nil; h = h.next {
		if _, have := a.split(h.stamp); !bytes.Equal(have, want) {
			return false
		}
	}
	return true
}

// deleteMissing removes the live rows in scope that no source key matched.
func (a *attempt) deleteMissing(ctx context.Context) error {
	removed := make([]int64, len(a.files))
	err := parallel.For(ctx, len(a.files), func(ctx context.Context, i int) error {
		f := a.files[i]
		verdict := a.scope.File(f.DataFile, f.Part)
		if verdict == filter.None {
			return nil
		}
		deleted, err := a.view.Deleted(ctx, f.File)
		if err != nil {
			return err
		}
		var start int64
		sweep := func(rows int64, inScope func(row int) bool) {
			for pos := start; pos < start+rows; pos++ {
				if !deleted.Has(pos) && !f.matched.Has(pos) && inScope(int(pos-start)) {
					f.remove(pos)
					removed[i]++
				}
			}
			start += rows
		}
		if verdict == filter.All {
			sweep(f.Count(), func(int) bool { return true })
			return nil
		}
		columns, err := scan.Select(a.schema, a.scope.Columns()...)
		if err != nil {
			return err
		}
		f.opened.Store(true)
		return batch.Each(a.view.Raw(ctx, f.File, columns), func(rec arrow.RecordBatch) error {
			inScope, err := a.scope.Rows(rec)
			if err == nil {
				sweep(rec.NumRows(), inScope)
			}
			return err
		})
	})
	for _, n := range removed {
		a.missing += n
	}
	a.result.Deleted += a.missing
	return err
}
