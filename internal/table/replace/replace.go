// Package replace swaps some rows of a table for others, and writes only the
// difference: an old row that is among the new ones stays where it is.
package replace

import (
	"context"
	"fmt"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go/table/dv"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/netting"
	"github.com/medallion/medallion/internal/rows/parallel"
	"github.com/medallion/medallion/internal/rows/spool"
	"github.com/medallion/medallion/internal/table/filter"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/table/write"
)

// A Replacement gathers old and new rows. [Replacement.Remove] and [Replacement.Add]
// are safe for concurrent use, and [Replacement.Settle] follows them.
type Replacement struct {
	view     *scan.View
	schema   *arrow.Schema
	budget   int64
	spillDir string

	mu       sync.Mutex
	balance  *netting.Balance
	old      []stretch // in the order in which the balance has them
	oldCount int64
	fresh    *spool.Spool
}

// A stretch is some old rows of one file.
type stretch struct {
	file      *scan.File
	positions *dv.RoaringPositionBitmap
}

// Start returns a replacement of nothing by nothing, which the caller closes. budget is
// how many bytes of rows it may hold.
func Start(view *scan.View, budget int64, spillDir string) (*Replacement, error) {
	schema, err := scan.ArrowSchema(view.Schema)
	if err != nil {
		return nil, err
	}
	return &Replacement{
		view:     view,
		schema:   schema,
		budget:   budget,
		spillDir: spillDir,
		balance:  netting.Start(spillDir),
		fresh:    spool.New(budget/2, spillDir),
	}, nil
}

// Close frees the memory and removes what has spilled.
func (r *Replacement) Close() {
	r.balance.Close()
	r.fresh.Close()
}

// Remove takes the rows that match where for old ones. No two calls may match the same
// row. visit, unless it is nil, borrows each batch of them, one at a time.
func (r *Replacement) Remove(ctx context.Context, where *filter.Bound, visit func(arrow.RecordBatch) error) error {
	files, err := r.view.Plan(ctx, where)
	if err != nil {
		return err
	}
	return parallel.For(ctx, len(files), func(ctx context.Context, i int) error {
		matches, err := r.view.Matches(ctx, files[i], where)
		if err != nil || matches.Len() == 0 {
			return err
		}
		var next int64
		return batch.Each(r.view.Fetch(ctx, files[i], matches, r.view.Schema), func(rec arrow.RecordBatch) error {
			s := stretch{file: files[i], positions: dv.NewRoaringPositionBitmap()}
			next = s.take(matches, next, rec.NumRows())
			return r.addOld(ctx, s, rec, visit)
		})
	})
}

// take adds the first n of the positions from start on, and returns where the rest start.
func (s stretch) take(positions scan.Positions, start, n int64) int64 {
	for pos := range positions.Range(start, s.file.Count()) {
		if n == 0 {
			return pos
		}
		s.positions.Set(uint64(pos))
		n--
	}
	return s.file.Count()
}

func (r *Replacement) addOld(
	ctx context.Context, s stretch, rec arrow.RecordBatch, visit func(arrow.RecordBatch) error,
) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.old = append(r.old, s)
	r.oldCount += rec.NumRows()
	if err := r.balance.Add(ctx, netting.Old, rec); err != nil || visit == nil {
		return err
	}
	return visit(rec)
}

// Add borrows new rows, and matches their columns to the table's by name. check, unless
// it is nil, borrows them in the table's columns first.
func (r *Replacement) Add(ctx context.Context, rec arrow.RecordBatch, check func(arrow.RecordBatch) error) error {
	rec, err := write.Conform(ctx, rec, r.view.Schema, r.schema)
	if err != nil {
		return err
	}
	defer rec.Release()
	if check != nil {
		if err := check(rec); err != nil {
			return err
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.fresh.Add(rec)
}

// Within returns an error unless scope selects every row of rec.
func Within(scope *filter.Bound, rec arrow.RecordBatch) error {
	selected, err := scope.Rows(rec)
	if err != nil {
		return err
	}
	for row := range int(rec.NumRows()) {
		if !selected(row) {
			return fmt.Errorf("a new row lies outside the filter on %q, so a second run would double it", scope.Columns())
		}
	}
	return nil
}

// Settle cancels the rows that are both old and new. It is called once.
func (r *Replacement) Settle(ctx context.Context) (*Difference, error) {
	d := &Difference{Inserted: r.fresh.Rows(), Replacement: r}
	if r.oldCount == 0 {
		return d, nil
	}
	err := batch.Each(r.fresh.All(ctx), func(rec arrow.RecordBatch) error {
		return r.balance.Add(ctx, netting.New, rec)
	})
	if err != nil {
		return nil, err
	}
	left, err := r.balance.Settle(ctx)
	if err != nil {
		return nil, err
	}
	d.kept = left[netting.New]
	d.Inserted, d.Deleted = d.kept.Len, left[netting.Old].Len
	d.Unchanged = r.oldCount - d.Deleted
	d.deletions = r.deletions(left[netting.Old])
	return d, nil
}

// deletions returns the positions of the old rows that are left, by file.
func (r *Replacement) deletions(left netting.Left) []write.Deletion {
	var all []write.Deletion
	byFile := map[*scan.File]scan.Positions{}
	var ordinal int64
	for _, s := range r.old {
		for pos := range s.positions.Positions() {
			if left.Has(ordinal) {
				if byFile[s.file] == nil {
					byFile[s.file] = scan.NewPositions(s.file.Count())
					all = append(all, write.Deletion{File: s.file, Positions: byFile[s.file]})
				}
				byFile[s.file].Add(int64(pos))
			}
			ordinal++
		}
	}
	return all
}
