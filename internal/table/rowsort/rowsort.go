// Package rowsort sorts a stream of rows by an Iceberg sort order, in bounded
// memory: it sorts runs that fit, spills them, and merges them.
package rowsort

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/spool"
)

// pieceRows is the size of the batches that come out, and of those that a merge
// holds of each run.
const pieceRows = 4096

// A Sorter sorts rows whose first columns are those of Schema.
type Sorter struct {
	Schema *iceberg.Schema
	Order  table.SortOrder

	// RunBytes is how much is sorted in memory at a time.
	RunBytes int64

	// SpillDir is where the runs go. The default is the temporary directory.
	SpillDir string
}

// Sort lends rows to emit in order. Rows that compare equal keep their order.
// All batches but the last have one and the same number of rows.
func (s Sorter) Sort(ctx context.Context, rows batch.Seq, emit func(arrow.RecordBatch) error) error {
	spilled := spool.New(0, s.SpillDir)
	defer spilled.Close()
	var (
		runs    []*run
		pending []arrow.RecordBatch
		size    int64
	)
	defer func() { batch.Release(pending) }()
	spill := func() error {
		r := &run{next: spilled.Len()}
		err := sortRun(ctx, pending, spilled.Add)
		batch.Release(pending)
		r.end = spilled.Len()
		runs = append(runs, r)
		pending, size = nil, 0
		return err
	}
	keyed := batch.Map(rows, func(rec arrow.RecordBatch) (arrow.RecordBatch, error) { return s.withKeys(ctx, rec) })
	err := batch.Each(keyed, func(rec arrow.RecordBatch) error {
		pending = append(pending, batch.Retained(rec))
		size += batch.Size(rec)
		if size < s.RunBytes {
			return nil
		}
		return spill()
	})
	if err != nil {
		return err
	}
	withoutKeys := func(rec arrow.RecordBatch) error {
		n := rec.NumCols() - 1
		rec = array.NewRecordBatch(arrow.NewSchema(rec.Schema().Fields()[:n], nil), rec.Columns()[:n], rec.NumRows())
		defer rec.Release()
		return emit(rec)
	}
	if len(runs) == 0 {
		return sortRun(ctx, pending, withoutKeys)
	}
	if err := spill(); err != nil {
		return err
	}
	return merge(ctx, spilled, runs, withoutKeys)
}

// Sorted is [Sorter.Sort] as a stream.
func (s Sorter) Sorted(ctx context.Context, rows batch.Seq) batch.Seq {
	return func(yield func(arrow.RecordBatch, error) bool) {
		stopped := errors.New("the consumer stopped")
		err := s.Sort(ctx, rows, func(rec arrow.RecordBatch) error {
			if !yield(rec, nil) {
				return stopped
			}
			return nil
		})
		if err != nil && !errors.Is(err, stopped) {
			yield(nil, err)
		}
	}
}

// withKeys returns rec with the rows' sort keys as a last column.
func (s Sorter) withKeys(ctx context.Context, rec arrow.RecordBatch) (arrow.RecordBatch, error) {
	keys, err := s.keys(ctx, rec)
	if err != nil {
		return nil, err
	}
	defer keys.Release()
	schema := arrow.NewSchema(append(rec.Schema().Fields(), arrow.Field{Name: "_sort_key", Type: keys.DataType()}), nil)
	return array.NewRecordBatch(schema, append(slices.Clone(rec.Columns()), keys), rec.NumRows()), nil
}

func keysOf(rec arrow.RecordBatch) *array.Binary {
	return rec.Column(int(rec.NumCols()) - 1).(*array.Binary)
}

func sortRun(ctx context.Context, recs []arrow.RecordBatch, emit func(arrow.RecordBatch) error) error {
	var refs []batch.Ref
	keys := make([]*array.Binary, len(recs))
	for i, rec := range recs {
		keys[i] = keysOf(rec)
		for row := range int32(rec.NumRows()) {
			refs = append(refs, batch.Ref{Source: int32(i), Row: row})
		}
	}
	slices.SortFunc(refs, func(a, b batch.Ref) int {
		if order := bytes.Compare(keys[a.Source].Value(int(a.Row)), keys[b.Source].Value(int(b.Row))); order != 0 {
			return order
		} else if a.Source != b.Source {
			return int(a.Source - b.Source)
		}
		return int(a.Row - b.Row)
	})
	for piece := range slices.Chunk(refs, pieceRows) {
		if err := gather(ctx, recs, piece, emit); err != nil {
			return err
		}
	}
	return nil
}

func gather(ctx context.Context, recs []arrow.RecordBatch, refs []batch.Ref, emit func(arrow.RecordBatch) error) error {
	rec, err := batch.GatherRows(ctx, recs, refs)
	if err != nil {
		return err
	}
	defer rec.Release()
	return emit(rec)
}

// A run is a sorted stretch of a spool's batches, and a merge's place in it.
type run struct {
	next, end int
	keys      *array.Binary
	at        batch.Ref
}

func (r *run) key() []byte { return r.keys.Value(int(r.at.Row)) }

// enter moves the run to its next batch, which it adds to held.
func (r *run) enter(rec arrow.RecordBatch, held []arrow.RecordBatch) []arrow.RecordBatch {
	r.next++
	r.keys = keysOf(rec)
	r.at = batch.Ref{Source: int32(len(held))}
	return append(held, rec)
}

func (r *run) advance() {
	r.at.Row++
	if int(r.at.Row) == r.keys.Len() {
		r.keys = nil
	}
}

func merge(ctx context.Context, spilled *spool.Spool, runs []*run, emit func(arrow.RecordBatch) error) error {
	var (
		held []arrow.RecordBatch // what refs and the runs point into
		refs []batch.Ref
	)
	defer func() { batch.Release(held) }()
	for {
		var least *run
		for _, r := range runs {
			if r.keys == nil && r.next < r.end {
				rec, err := spilled.Batch(ctx, r.next)
				if err != nil {
					return err
				}
				held = r.enter(rec, held)
			}
			if r.keys != nil && (least == nil || bytes.Compare(r.key(), least.key()) < 0) {
				least = r
			}
		}
		if len(refs) == pieceRows || least == nil && len(refs) > 0 {
			if err := gather(ctx, held, refs, emit); err != nil {
				return err
			}
			held, refs = releaseSpent(held, runs), refs[:0]
		}
		if least == nil {
			return nil
		}
		refs = append(refs, least.at)
		least.advance()
	}
}

// releaseSpent returns the batches in which a run stands, and releases the rest.
func releaseSpent(held []arrow.RecordBatch, runs []*run) (current []arrow.RecordBatch) {
	defer batch.Release(held)
	for _, r := range runs {
		if r.keys != nil {
			current = append(current, batch.Retained(held[r.at.Source]))
			r.at.Source = int32(len(current) - 1)
		}
	}
	return current
}
