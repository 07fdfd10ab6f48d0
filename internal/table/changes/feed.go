package changes

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/fnv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/table/scan"
)

// A Feed is a net change as numbered rows: the deletes, the updates, and the inserts.
// Updates come in the order of their keys, if both images are wanted, and all else in
// that of the files. A source's position counts these rows, so their order is part of
// that stored format.
//
// It is not safe for concurrent use.
type Feed struct {
	layout  *Layout
	alone   Delta // the deletes and the inserts
	updates Delta
	pairs   *pairs
}

// Feed works out which rows have changed in the compared columns. The caller closes it.
func (d *Delta) Feed(ctx context.Context, l *Layout, compared *iceberg.Schema, spillDir string) (*Feed, error) {
	net, _, err := d.match(ctx, compared, spillDir)
	if err != nil {
		return nil, err
	}
	f := &Feed{layout: l, alone: net, updates: Delta{view: d.view}}
	if l.key != nil {
		if f.alone, f.updates, err = net.match(ctx, l.key, spillDir); err != nil {
			return nil, err
		}
	}
	if l.forMerge {
		f.updates.removed = nil
	}
	f.pairs = &pairs{updates: &f.updates, layout: l, spillDir: spillDir}
	return f, nil
}

// Close frees the memory and removes what has spilled.
func (f *Feed) Close() { f.pairs.close() }

// Len counts the rows.
func (f *Feed) Len() int64 { return f.alone.Size() + f.updates.Size() }

// Digest changes if the rows or their order do, and so tells whether a count of rows
// still stands for the same place.
func (f *Feed) Digest() string {
	h := fnv.New64a()
	for _, excerpts := range [][]scan.Excerpt{f.alone.removed, f.updates.removed, f.updates.added, f.alone.added} {
		_, _ = fmt.Fprintln(h, len(excerpts))
		for _, e := range excerpts {
			_, _ = fmt.Fprintln(h, e.File.FilePath())
			_ = binary.Write(h, binary.LittleEndian, []uint64(positionsOf(e)))
		}
	}
	if len(f.updates.removed) > 0 {
		for _, column := range f.layout.key.Fields() {
			_, _ = fmt.Fprintln(h, column.ID)
		}
	}
	return fmt.Sprintf("%016x", h.Sum64())
}

// Rows streams the rows after the first skip, which is where an earlier batch ended.
// The two images of an update are in one batch.
func (f *Feed) Rows(ctx context.Context, label Label, skip int64) batch.Seq {
	read := func(excerpts []scan.Excerpt, skip int64, changeType string) batch.Seq {
		rows := f.alone.view.ReadExcerpts(ctx, after(excerpts, skip), f.layout.Columns)
		return f.layout.Mark(ctx, rows, label, changeType)
	}
	deletes := read(f.alone.removed, skip, Delete)
	skip = max(0, skip-count(f.alone.removed))
	updates := f.layout.Mark(ctx, f.pairs.rows(ctx, skip), label, UpdateBefore, UpdateAfter)
	if f.layout.forMerge {
		updates = read(f.updates.added, skip, UpdateAfter)
	}
	inserts := read(f.alone.added, max(0, skip-f.updates.Size()), Insert)

	return func(yield func(arrow.RecordBatch, error) bool) {
		for _, rows := range []batch.Seq{deletes, updates, inserts} {
			for rec, err := range rows {
				if !yield(rec, err) || err != nil {
					return
				}
			}
		}
	}
}

// after returns the rows of excerpts but for the first skip.
func after(excerpts []scan.Excerpt, skip int64) []scan.Excerpt {
	for len(excerpts) > 0 && skip >= excerpts[0].Len() {
		skip -= excerpts[0].Len()
		excerpts = excerpts[1:]
	}
	if len(excerpts) == 0 || skip == 0 {
		return excerpts
	}
	rest := scan.Excerpt{File: excerpts[0].File, At: scan.NewPositions(excerpts[0].File.Count())}
	for pos := range positionsOf(excerpts[0]).All() {
		skip--
		if skip < 0 {
			rest.At.Add(pos)
		}
	}
	return append([]scan.Excerpt{rest}, excerpts[1:]...)
}
