package merge

import (
	"bytes"
	"cmp"
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/table/rowsort"
)

// minSplit keeps a tiny budget from making a pass of every key.
const minSplit = 32 << 10

// relieve replaces the buckets that are too large for a pass. One with several keys is
// split by more bits of their hashes. The entries of a single key are thinned to those
// that decide its row or, with History, cut into stretches of versions.
func (a *attempt) relieve(ctx context.Context, keys *buckets) error {
	var fitting []*bucket
	for waiting := keys.all; len(waiting) > 0; {
		next := waiting[0]
		waiting = waiting[1:]
		var (
			parts []*bucket
			err   error
		)
		switch {
		case next.entries == 0:
		case next.mixed && next.bytes > max(keys.maxPass, minSplit) && next.shared < 64:
			parts, err = keys.split(ctx, next)
			waiting, parts = slices.Concat(parts, waiting), nil
		case next.mixed || next.bytes <= keys.maxPass || next.entries == 1:
			parts = []*bucket{next}
		case a.cfg.keepsHistory():
			parts, err = a.cut(ctx, keys, next)
		default:
			parts, err = a.thin(ctx, keys, next)
		}
		if err := cmp.Or(err, keys.spillIfFull()); err != nil {
			return err
		}
		fitting = append(fitting, parts...)
	}
	keys.all = fitting
	return nil
}

func (b *buckets) split(ctx context.Context, from *bucket) ([]*bucket, error) {
	parts := fanOut(from.shared)
	err := b.drain(&from.bin, func(entries []byte) error {
		for e := range entriesIn(entries) {
			b.put(parts[e.hash().Hi<<from.shared>>(64-bucketBits)], e)
		}
		return cmp.Or(b.spillIfFull(), ctx.Err())
	})
	return parts, err
}

// A digest has those of a key's entries that give the same row as all of them, whatever
// the table holds. Any may be empty, and several may be the same.
type digest struct {
	winner entry // as [attempt.collapse] picks it
	rival  entry // the first after that to differ from it in the same version
	last   entry // which shows that there were several

	// Among the entries that were the winner for a time: the last that removes the row,
	// and the first after it.
	removal, founder entry

	ties int64 // the other entries that have the winner's version
}

func (e *entry) set(to entry) { *e = append((*e)[:0], to...) }

// thin returns a bucket with the digest of one key's, and counts the entries left out.
func (a *attempt) thin(ctx context.Context, keys *buckets, from *bucket) ([]*bucket, error) {
	var d digest
	err := keys.drain(&from.bin, func(entries []byte) error {
		for e := range entriesIn(entries) {
			a.digest(&d, e)
		}
		return ctx.Err()
	})
	if err != nil {
		return nil, err
	}
	kept := []entry{d.winner, d.rival, d.last, d.removal, d.founder}
	kept = slices.DeleteFunc(kept, func(e entry) bool { return len(e) == 0 })
	slices.SortFunc(kept, func(x, y entry) int { return cmp.Compare(x.row(), y.row()) })
	kept = slices.CompactFunc(kept, func(x, y entry) bool { return x.row() == y.row() })

	thinned := &bucket{shared: from.shared}
	for _, e := range kept {
		keys.put(thinned, e)
		if e.row() != d.winner.row() && a.compareVersions(e.stamp(), d.winner.stamp()) == 0 {
			d.ties--
		}
	}
	a.result.Unchanged += d.ties
	a.result.Stale += int64(from.entries-len(kept)) - d.ties
	return []*bucket{thinned}, nil
}

// digest adds a key's next entry to d.
func (a *attempt) digest(d *digest, e entry) {
	d.last.set(e)
	order := 1
	if len(d.winner) > 0 {
		order = a.compareVersions(e.stamp(), d.winner.stamp())
	}
	switch {
	case order < 0:
		return
	case order > 0:
		d.ties = 0
	default:
		d.ties++
		if !a.supersedes(e, d.winner.stamp()) || d.winner.isDelete() {
			if len(d.rival) == 0 && a.rivals(e, d.winner) {
				d.rival.set(e)
			}
			return
		}
	}
	d.winner.set(e)
	d.rival.set(nil)
	if a.removes(e) {
		d.removal.set(e)
		d.founder.set(nil)
	} else if len(d.founder) == 0 {
		d.founder.set(e)
	}
}

// rivals reports whether it matters which of two entries of one version came first.
func (a *attempt) rivals(x, y entry) bool {
	if x.isDelete() != y.isDelete() {
		return !a.cfg.DeleteWinsTies
	}
	isMoot := x.isDelete() && len(a.version) == 0
	return !isMoot && !bytes.Equal(x.stamp(), y.stamp())
}

// cut returns one key's entries in the order of their versions and without repeats, in
// buckets that fit a pass. Each but the last ends with a copy of the next one's first.
func (a *attempt) cut(ctx context.Context, keys *buckets, from *bucket) ([]*bucket, error) {
	stretches := []*bucket{{shared: from.shared}}
	add := func(e entry) {
		open := stretches[len(stretches)-1]
		if open.bytes < keys.maxPass || open.entries == 0 {
			keys.put(open, e)
			return
		}
		next := &bucket{shared: from.shared, resumes: true}
		keys.put(open, e)[flagsAt] |= flagFence
		keys.put(next, e)[flagsAt] |= flagResumes
		stretches = append(stretches, next)
	}
	var winner entry // of the version at hand
	err := a.eachByStamp(ctx, keys, from, func(e entry) error {
		switch {
		case len(winner) == 0:
			winner.set(e)
		case !bytes.Equal(e.stamp(), winner.stamp()):
			add(winner)
			winner.set(e)
		default:
			a.result.Unchanged++
			if a.supersedes(e, winner.stamp()) && !winner.isDelete() {
				winner.set(e)
			}
		}
		return keys.spillIfFull()
	})
	if err != nil {
		return nil, err
	}
	add(winner)
	return stretches, nil
}

var stampedSchema = arrow.NewSchema([]arrow.Field{
	{Name: "stamp", Type: arrow.BinaryTypes.Binary},
	{Name: "entry", Type: arrow.BinaryTypes.Binary},
}, nil)

// eachByStamp drains a bucket in the order of stamps, and then of arrival.
func (a *attempt) eachByStamp(ctx context.Context, keys *buckets, from *bucket, visit func(entry) error) error {
	stamp := iceberg.NestedField{ID: 1, Name: "stamp", Type: iceberg.PrimitiveTypes.Binary}
	order, err := table.NewSortOrder(table.InitialSortOrderID, []table.SortField{{
		SourceIDs: []int{stamp.ID},
		Transform: iceberg.IdentityTransform{},
		Direction: table.SortASC,
		NullOrder: table.NullsFirst,
	}})
	if err != nil {
		return err
	}
	sorter := rowsort.Sorter{
		Schema:   iceberg.NewSchema(0, stamp),
		Order:    order,
		RunBytes: a.cfg.MemoryBudget / 4,
		SpillDir: a.cfg.SpillDir,
	}
	return batch.Each(sorter.Sorted(ctx, keys.stamped(ctx, from)), func(rec arrow.RecordBatch) (err error) {
		entries := rec.Column(1).(*array.Binary)
		for row := 0; row < entries.Len() && err == nil; row++ {
			err = visit(entries.Value(row))
		}
		return cmp.Or(err, ctx.Err())
	})
}

// stamped drains a bucket as batches of stampedSchema.
func (b *buckets) stamped(ctx context.Context, from *bucket) batch.Seq {
	const batchRows = 4096
	return func(yield func(arrow.RecordBatch, error) bool) {
		rows := array.NewRecordBuilder(batch.Allocator(ctx), stampedSchema)
		defer rows.Release()
		stamps, entries := rows.Field(0).(*array.BinaryBuilder), rows.Field(1).(*array.BinaryBuilder)
		wanted := true
		err := b.drain(&from.bin, func(some []byte) error {
			for e := range entriesIn(some) {
				if wanted && entries.Len() == batchRows {
					wanted = batch.Lend(yield, rows.NewRecordBatch(), nil)
				}
				if !wanted {
					return context.Canceled
				}
				stamps.Append(e.stamp())
				entries.Append(e)
			}
			return ctx.Err()
		})
		switch {
		case !wanted:
		case err != nil:
			yield(nil, err)
		default:
			batch.Lend(yield, rows.NewRecordBatch(), nil)
		}
	}
}
