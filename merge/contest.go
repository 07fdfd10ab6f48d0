package merge

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/parallel"
	"github.com/medallion/medallion/internal/rows/rowkey"
	"github.com/medallion/medallion/internal/table/keyindex"
	"github.com/medallion/medallion/internal/table/scan"
)

// bytesPerContestedKey turns the memory budget into keys.
const bytesPerContestedKey = 64

// A contest is the keys that a repair merges again, and where their rows are.
type contest struct {
	probe *attempt // for looking keys up on the new head
	room  int64    // how many more keys may be added

	hashes []rowkey.Hash
	bounds keyBounds

	// As of the last call of locate. rows is by path, and has the deleted ones too.
	keys *keyindex.Set
	rows map[string]scan.Positions
}

func newContest(probe *attempt) *contest {
	return &contest{probe: probe, bounds: make(keyBounds, len(probe.key))}
}

func (c *contest) reserve(keys int64) error {
	c.room -= keys
	if c.room < 0 {
		return errTooMuch
	}
	return nil
}

// addStored adds the keys of rows of the table.
func (c *contest) addStored(ctx context.Context, rows []scan.Excerpt) error {
	for _, e := range rows {
		if err := c.reserve(e.Len()); err != nil {
			return err
		}
	}
	a := c.probe
	return batch.Each(a.view.ReadExcerpts(ctx, rows, a.project(a.key...)), func(rec arrow.RecordBatch) error {
		return c.add(rec.Columns())
	})
}

func (c *contest) add(key []arrow.Array) error {
	hashes, err := hashRows(key)
	c.hashes = append(c.hashes, hashes...)
	// Another writer may store NULL in a key, and that lies within no bounds.
	if slices.ContainsFunc(key, func(col arrow.Array) bool { return col.NullN() > 0 }) {
		c.bounds = nil
	}
	if c.bounds != nil {
		c.bounds.extend(key)
	}
	return err
}

// locate looks the keys up in files, of which several may have one path.
func (c *contest) locate(ctx context.Context, files []*scan.File) error {
	slices.SortFunc(c.hashes, rowkey.Hash.Compare)
	c.hashes = slices.Compact(c.hashes)
	c.keys, c.rows = keyindex.NewSet(c.hashes), map[string]scan.Positions{}
	if len(c.hashes) == 0 {
		return nil
	}

	a, seen := c.probe, map[string]bool{}
	a.files = nil
	for _, f := range files {
		if !seen[f.FilePath()] {
			seen[f.FilePath()] = true
			a.files = append(a.files, &target{File: f})
		}
	}
	candidates, err := a.candidates(c.bounds)
	if err != nil {
		return err
	}
	found := make([]scan.Positions, len(candidates))
	err = parallel.For(ctx, len(candidates), func(ctx context.Context, i int) (err error) {
		found[i], err = c.locateIn(ctx, candidates[i])
		return err
	})
	for i, f := range candidates {
		c.rows[f.FilePath()] = found[i]
	}
	return err
}

func (c *contest) locateIn(ctx context.Context, f *target) (at scan.Positions, err error) {
	found := func(_ int, pos int64, _ []byte) {
		if at == nil {
			at = scan.NewPositions(f.Count())
		}
		at.Add(pos)
	}
	if c.probe.probeIndex(ctx, f, c.keys, found) {
		return at, nil
	}
	at = nil
	err = c.probe.scanKeys(ctx, f, c.keys, found)
	return at, err
}

// among returns the rows whose key is contested.
func (c *contest) among(key []arrow.Array) (rows []int32, err error) {
	hashes, err := hashRows(key)
	for row, h := range hashes {
		if c.keys.Find(h) >= 0 {
			rows = append(rows, int32(row))
		}
	}
	return rows, err
}
