package merge

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/parallel"
	"github.com/medallion/medallion/internal/table/keyindex"
	"github.com/medallion/medallion/internal/table/scan"
)

// A target is a data file of the table, and what the merge does to it.
type target struct {
	*scan.File
	opened atomic.Bool

	matched    scan.Positions // the rows whose key the source has, for DeleteMissing
	tombstones scan.Positions // those of them that are kept deletes, for DeleteWinsTies
	removed    scan.Positions
	edits      []edit
}

// A hit is a live row of the table whose key the source has.
type hit struct {
	file  *target
	pos   int64
	stamp []byte
	end   int64 // for dumps alone
	key   int
	next  *hit // another row of the same key
}

// match returns, for each key of a pass, the table's rows that have it.
func (a *attempt) match(ctx context.Context, p *pass, files []*target) ([]*hit, error) {
	byKey := make([]*hit, len(p.keys))
	if len(files) == 0 {
		return byKey, nil
	}
	keys, byFile := keyindex.NewSet(p.keys), make([][]hit, len(files))
	err := parallel.For(ctx, len(files), func(ctx context.Context, i int) (err error) {
		byFile[i], err = a.matchFile(ctx, files[i], keys)
		a.advance(1)
		return err
	})
	for _, hits := range byFile {
		for i := range hits {
			h := &hits[i]
			h.next, byKey[h.key] = byKey[h.key], h
		}
	}
	return byKey, err
}

// matchFile returns the hits in one file, by position.
func (a *attempt) matchFile(ctx context.Context, f *target, keys *keyindex.Set) ([]hit, error) {
	type match struct {
		key int
		pos int64
	}
	var matches []match
	var versions []byte
	found := func(key int, pos int64, version []byte) {
		if len(matches) == cap(matches) { // append alone grows large slices too slowly
			matches, versions = slices.Grow(matches, len(matches)+64), slices.Grow(versions, len(versions))
		}
		matches, versions = append(matches, match{key, pos}), append(versions, version...)
	}
	if !a.probeIndex(ctx, f, keys, found) {
		matches, versions = nil, nil
		if err := a.scanKeys(ctx, f, keys, found); err != nil {
			return nil, err
		}
	}
	if len(matches) == 0 {
		return nil, nil
	}

	deleted, err := a.view.Deleted(ctx, f.File)
	if err != nil {
		return nil, err
	}
	hits, width := make([]hit, 0, len(matches)), a.index.Width
	for i, m := range matches {
		if !deleted.Has(m.pos) {
			hits = append(hits, hit{file: f, pos: m.pos, key: m.key, stamp: versions[i*width : (i+1)*width]})
		}
	}
	if len(hits) > 0 && !a.cfg.InsertOnly && (a.byValues || width == 0) {
		err = a.readStamps(ctx, f, hits)
	}
	if err == nil && len(hits) > 0 && a.cfg.DeleteWinsTies && a.cfg.keepsDeletes() {
		err = a.readTombstones(ctx, f, hits)
	}
	if err == nil && len(hits) > 0 && a.cfg.History.Dumps {
		err = a.readEnds(ctx, f, hits)
	}
	return hits, err
}

// probeIndex looks keys up in a file's index, and reports whether that worked.
func (a *attempt) probeIndex(ctx context.Context, f *target, keys *keyindex.Set, found func(int, int64, []byte)) bool {
	if !a.index.Covers(f.Count()) {
		return false
	}
	index, err := a.index.Open(a.view.FS, f.FilePath(), f.Count())
	if err != nil {
		return false
	}
	defer index.Close()
	return index.Probe(ctx, keys, found) == nil
}

// scanKeys looks keys up in the file itself, and leaves an index for the next time.
func (a *attempt) scanKeys(ctx context.Context, f *target, keys *keyindex.Set, found func(int, int64, []byte)) error {
	f.opened.Store(true)
	var builder *keyindex.Builder
	if !a.cfg.DryRun && a.index.Covers(f.Count()) {
		builder = a.index.NewBuilder(a.view.FS, f.FilePath())
		defer builder.Abort()
	}
	columns := slices.Concat(a.index.Key, a.index.Version)
	var (
		rows keyindex.Rows
		pos  int64
	)
	err := batch.Each(a.view.Raw(ctx, f.File, a.project(columns...)), func(rec arrow.RecordBatch) (err error) {
		if rows, err = a.index.Encode(rows[:0], a.spread(rec, columns)); err != nil {
			return err
		}
		a.index.Match(rows, pos, keys, found)
		pos += rec.NumRows()
		if builder != nil {
			builder.Add(rows)
		}
		return nil
	})
	if err == nil && builder != nil {
		builder.Finish()
	}
	return err
}

// readStamps sets the stamps that an index cannot give from the file itself.
func (a *attempt) readStamps(ctx context.Context, f *target, hits []hit) error {
	columns := a.version
	if a.byValues {
		columns = slices.Concat(columns, a.values)
	}
	f.opened.Store(true)
	rows := a.view.Fetch(ctx, f.File, f.positionsOf(hits), a.project(columns...))
	var stamps []byte
	return batch.Each(rows, func(rec arrow.RecordBatch) error {
		stamp, err := a.stamper(a.spread(rec, columns))
		if err != nil {
			return err
		}
		for row := range int(rec.NumRows()) {
			start := len(stamps)
			stamps = stamp(stamps, row)
			hits[0].stamp, hits = stamps[start:len(stamps):len(stamps)], hits[1:]
		}
		return nil
	})
}

// readTombstones notes which of a file's hits are deletes.
func (a *attempt) readTombstones(ctx context.Context, f *target, hits []hit) error {
	if f.tombstones == nil {
		f.tombstones = scan.NewPositions(f.Count())
	}
	marker := a.project(a.table.FieldIndices(a.cfg.Deletes.Column)...)
	f.opened.Store(true)
	return batch.Each(a.view.Fetch(ctx, f.File, f.positionsOf(hits), marker), func(rec arrow.RecordBatch) error {
		isDelete, err := a.deleteTest(rec)
		if err != nil {
			return err
		}
		for row := range int(rec.NumRows()) {
			if isDelete(row) {
				f.tombstones.Add(hits[row].pos)
			}
		}
		hits = hits[rec.NumRows():]
		return nil
	})
}

func (f *target) positionsOf(hits []hit) scan.Positions {
	positions := scan.NewPositions(f.Count())
	for _, h := range hits {
		positions.Add(h.pos)
	}
	return positions
}
