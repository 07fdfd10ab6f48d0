package merge

import (
	"bytes"
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/rowkey"
)

// A period is one version of a key, which is either stored or from the source.
type period struct {
	stamp  []byte
	stored *hit
	source entry

	replaces bool // whether it takes the place of a stored one
}

func (p period) isDelete() bool {
	if p.stored != nil {
		return p.stored.file.tombstones.Has(p.stored.pos)
	}
	return p.source.isDelete()
}

// A stretch is the versions of a key that one pass settles: those in [from, to). A nil
// end is open. The pass also sees the versions equal to to, since one of them ends its last.
type stretch struct{ from, to []byte }

func stretchOf(entries []entry) (s stretch) {
	if first := entries[0]; first.has(flagResumes) {
		s.from = first.stamp()
	}
	if last := entries[len(entries)-1]; last.has(flagFence) {
		s.to = last.stamp()
	}
	return s
}

func (s stretch) sees(stamp []byte) bool {
	return bytes.Compare(stamp, s.from) >= 0 && (s.to == nil || bytes.Compare(stamp, s.to) <= 0)
}

func (s stretch) endsAt(stamp []byte) bool { return s.to != nil && bytes.Equal(stamp, s.to) }

// periods returns a key's versions in order, without the source's repeats and the
// stored rows that lose a tie.
func (a *attempt) periods(entries []entry, rows *hit, within stretch) []period {
	all := make([]period, 0, len(entries)+1)
	for h := rows; h != nil; h = h.next {
		if within.sees(h.stamp) {
			all = append(all, period{stamp: h.stamp, stored: h})
		}
	}
	for _, e := range entries {
		all = append(all, period{stamp: e.stamp(), source: e})
	}
	// The sort is stable, so of equal versions the first to arrive comes first.
	slices.SortStableFunc(all, a.comparePeriods)
	kept := all[:1]
	for _, v := range all[1:] {
		last := &kept[len(kept)-1]
		switch tied := bytes.Equal(v.stamp, last.stamp); {
		case tied && within.endsAt(v.stamp):
			last.replaces = last.replaces || last.stored == nil
		case tied && v.stored == nil:
			a.result.Unchanged++
		case tied && last.stored == nil:
			v.stored.file.remove(v.stored.pos)
			last.replaces = true
		default:
			kept = append(kept, v)
		}
	}
	return kept
}

func (a *attempt) comparePeriods(x, y period) int {
	order := bytes.Compare(x.stamp, y.stamp)
	switch {
	case order != 0 || !a.cfg.DeleteWinsTies || x.isDelete() == y.isDelete():
		return order
	case x.isDelete():
		return -1
	}
	return 1
}

// extendHistory puts a key's new versions among its stored ones. Each version ends
// where the next begins.
func (a *attempt) extendHistory(entries []entry, rows *hit) {
	within := stretchOf(entries)
	kept := a.periods(entries, rows, within)
	for i, v := range kept {
		if within.endsAt(v.stamp) {
			return
		}
		var next *period
		if i+1 < len(kept) {
			next = &kept[i+1]
		}
		switch {
		case v.stored == nil:
			row := v.source.row()
			a.chosen = append(a.chosen, row)
			a.count(v.source, &a.result.Inserted)
			if v.source.isDelete() {
				a.tombstones.Add(int64(row))
			}
			if next != nil {
				a.ends[row] = rowkey.Int(next.stamp)
			}
		case next != nil && next.stored == nil && !next.replaces:
			v.stored.file.edits = append(v.stored.file.edits, edit{pos: v.stored.pos, end: rowkey.Int(next.stamp)})
			a.result.Updated++
		}
	}
}

// A validityFunc gives a row's end if it has one, and whether it is current.
type validityFunc func(row int) (end int64, ended, current bool)

// withValidity returns rec with its History columns set.
func (a *attempt) withValidity(
	ctx context.Context, rec arrow.RecordBatch, validity validityFunc,
) (arrow.RecordBatch, error) {
	mem := batch.Allocator(ctx)
	ends, currents := array.NewBuilder(mem, a.table.Field(a.validTo).Type), array.NewBooleanBuilder(mem)
	defer ends.Release()
	defer currents.Release()
	for row := range int(rec.NumRows()) {
		end, ended, current := validity(row)
		currents.Append(current)
		if !ended {
			ends.AppendNull()
			continue
		}
		switch b := ends.(type) {
		case *array.Int32Builder:
			b.Append(int32(end))
		case *array.Int64Builder:
			b.Append(end)
		case *array.Date32Builder:
			b.Append(arrow.Date32(end))
		case *array.TimestampBuilder:
			b.Append(arrow.Timestamp(end))
		}
	}
	return batch.Build(rec.Schema(), int(rec.NumRows()), func(i int) (arrow.Array, error) {
		switch i {
		case a.validTo:
			return ends.NewArray(), nil
		case a.current:
			return currents.NewArray(), nil
		}
		return batch.Retained(rec.Column(i)), nil
	})
}
