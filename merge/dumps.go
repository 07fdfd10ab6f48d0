package merge

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/rowkey"
	"github.com/medallion/medallion/internal/table/commit"
)

const (
	maxDumps = 1000

	// never is the end of a row that has none.
	never = math.MaxInt64
)

// dumps are the versions that a merge with [History.Dumps] meets, as integers.
type dumps struct {
	times []int64 // of the source, in order

	// latest is the last at which the table is known to have followed one, and fresh the dumps after it.
	latest int64
	fresh  []int64
}

// timesOf returns a function that gives the values of a version column, or never for NULL.
func timesOf(col arrow.Array) (func(row int) int64, error) {
	encoder, err := rowkey.New(col)
	var buf []byte
	return func(row int) int64 {
		if col.IsNull(row) {
			return never
		}
		buf = encoder.Append(buf[:0], row)
		return rowkey.Int(buf)
	}, err
}

// noteDumps takes in the versions of some source rows.
func (a *attempt) noteDumps(rec arrow.RecordBatch) error {
	if !a.cfg.History.Dumps {
		return nil
	}
	timeOf, err := timesOf(a.spread(rec, a.provided)[a.version[0]])
	d := &a.dumps
	for row := 0; row < int(rec.NumRows()) && err == nil; row++ {
		if at, known := slices.BinarySearch(d.times, timeOf(row)); !known {
			d.times = slices.Insert(d.times, at, timeOf(row))
		}
		if len(d.times) > maxDumps {
			const message = "column %q has more values than the limit of %d dumps; it must hold the time of the whole dump"
			err = fmt.Errorf(message, a.cfg.Version[0], maxDumps)
		}
	}
	return err
}

// dateDumps finds out which of the source's dumps the table has yet to follow.
func (a *attempt) dateDumps(ctx context.Context) error {
	d := &a.dumps
	if len(d.times) == 0 {
		return nil
	}
	d.latest = math.MinInt64
	if last, known := commit.LastDump(a.view.Snapshot); known && len(a.files) > 0 { // It may have changed no row.
		d.latest = last
	}
	for _, f := range a.files {
		f.opened.Store(true)
		rows := a.view.Live(ctx, f.File, a.project(a.version[0], a.validTo))
		if err := batch.Each(rows, d.raiseLatest); err != nil {
			return err
		}
	}
	d.fresh = slices.DeleteFunc(slices.Clone(d.times), func(time int64) bool { return time <= d.latest })
	return nil
}

func (d *dumps) raiseLatest(rec arrow.RecordBatch) error {
	for _, col := range rec.Columns() {
		timeOf, err := timesOf(col)
		if err != nil {
			return err
		}
		for row := range col.Len() {
			if time := timeOf(row); time != never {
				d.latest = max(d.latest, time)
			}
		}
	}
	return nil
}

// readEnds sets the ends of a file's hits.
func (a *attempt) readEnds(ctx context.Context, f *target, hits []hit) error {
	rows := a.view.Fetch(ctx, f.File, f.positionsOf(hits), a.project(a.validTo))
	return batch.Each(rows, func(rec arrow.RecordBatch) error {
		endOf, err := timesOf(rec.Column(0))
		for row := 0; row < int(rec.NumRows()) && err == nil; row++ {
			hits[0].end, hits = endOf(row), hits[1:]
		}
		return err
	})
}

const (
	twiceInDump = "one dump has different rows for the key %s"
	lateDump    = "the table has followed this dump or a later one, and its history has another row for the key %s; " +
		"dumps must come in order, and each whole, so roll the table back to before it"
)

// followDumps takes one key through the dumps. Those that the table has followed must agree with it.
func (a *attempt) followDumps(ctx context.Context, entries []entry, rows *hit) error {
	markMatched(rows)
	timeOf := func(e entry) int64 { return rowkey.Int(e.stamp()) }
	slices.SortStableFunc(entries, func(x, y entry) int { return cmp.Compare(timeOf(x), timeOf(y)) })
	fresh := entries[:0]
	var previous entry
	for i, e := range entries {
		repeated := i > 0 && timeOf(e) == timeOf(previous)
		switch {
		case repeated && !bytes.Equal(e.stamp(), previous.stamp()):
			return a.keyError(ctx, e, twiceInDump)
		case !repeated && timeOf(e) > a.dumps.latest:
			fresh = append(fresh, e)
		case !repeated && !a.sameRow(e.stamp(), validAt(rows, timeOf(e))):
			return a.keyError(ctx, e, lateDump)
		default:
			a.result.Unchanged++
		}
		previous = e
	}
	a.extendByDumps(fresh, rows)
	return nil
}

// validAt returns the stamp of the stored row that holds at a time, or nil.
func validAt(rows *hit, time int64) []byte {
	for h := rows; h != nil; h = h.next {
		if rowkey.Int(h.stamp) <= time && time < h.end {
			return h.stamp
		}
	}
	return nil
}

// sameRow compares the values in two stamps, of which the second may be nil.
func (a *attempt) sameRow(stamp, other []byte) bool {
	if other == nil {
		return false
	}
	_, x := a.split(stamp)
	_, y := a.split(other)
	return bytes.Equal(x, y)
}

// extendByDumps begins a version with each dump that changes a key, and ends one with each
// that changes or lacks it. entries has one row for each fresh dump that has the key.
func (a *attempt) extendByDumps(entries []entry, rows *hit) {
	var (
		open []byte // the stamp of the version that has no end yet
		end  func(time int64)
	)
	for h := rows; h != nil; h = h.next {
		if h.end == never {
			open, end = h.stamp, func(time int64) { a.closeStored(rows, time) }
		}
	}
	for _, time := range a.dumps.fresh {
		present := len(entries) > 0 && rowkey.Int(entries[0].stamp()) == time
		if present && a.sameRow(entries[0].stamp(), open) {
			a.result.Unchanged++
			entries = entries[1:]
			continue
		}
		if open != nil {
			end(time)
			open = nil
		}
		if present {
			row := entries[0].row()
			open, end = entries[0].stamp(), func(time int64) { a.ends[row] = time }
			a.chosen, entries = append(a.chosen, row), entries[1:]
			a.result.Inserted++
		}
	}
}

func (a *attempt) closeStored(rows *hit, time int64) {
	for h := rows; h != nil; h = h.next {
		if h.end == never {
			h.file.edits = append(h.file.edits, edit{pos: h.pos, end: time})
			a.result.Updated++
		}
	}
}

// closeMissing ends the rows whose key no dump has.
func (a *attempt) closeMissing(ctx context.Context) error {
	if len(a.dumps.fresh) == 0 {
		return nil
	}
	for _, f := range a.files {
		deleted, err := a.view.Deleted(ctx, f.File)
		if err != nil {
			return err
		}
		var pos int64
		err = batch.Each(a.view.Raw(ctx, f.File, a.project(a.validTo)), func(rec arrow.RecordBatch) error {
			for row := range int(rec.NumRows()) {
				if rec.Column(0).IsNull(row) && !deleted.Has(pos) && !f.matched.Has(pos) {
					f.edits = append(f.edits, edit{pos: pos, end: a.dumps.fresh[0]})
					a.missing++
				}
				pos++
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	a.result.Deleted += a.missing
	return nil
}
