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

const (
	// pieceRows bounds the batches that come out, and those that a merge holds of each run.
	pieceRows = 4096

	// fanIn is how many runs are merged at once. A piece of each fits in RunBytes.
	fanIn = 64

	// minPieceBytes keeps a tiny RunBytes from making a batch of every row.
	minPieceBytes = 16 << 10

	// rowOverhead is what sorting takes for a row: its place and its size.
	rowOverhead = 16
)

// A Sorter sorts rows whose first columns are those of Schema.
type Sorter struct {
	Schema *iceberg.Schema
	Order  table.SortOrder

	// RunBytes is how much is sorted in memory at a time.
	RunBytes int64

	// SpillDir is where the runs go. The default is the temporary directory.
	SpillDir string
}

// Sorted streams rows in order. Rows that compare equal keep theirs.
func (s Sorter) Sorted(ctx context.Context, rows batch.Seq) batch.Seq {
	return func(yield func(arrow.RecordBatch, error) bool) {
		stopped := errors.New("the consumer stopped")
		err := s.sort(ctx, rows, s.pieceFor(withoutKeys(func(rec arrow.RecordBatch) error {
			if !yield(rec, nil) {
				return stopped
			}
			return nil
		})))
		if err != nil && !errors.Is(err, stopped) {
			yield(nil, err)
		}
	}
}

func (s Sorter) pieceFor(emit func(arrow.RecordBatch) error) *piece {
	return &piece{maxBytes: max(minPieceBytes, s.RunBytes/fanIn), emit: emit}
}

func (s Sorter) sort(ctx context.Context, rows batch.Seq, out *piece) error {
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
		err := sortRun(ctx, pending, s.pieceFor(spilled.Add))
		batch.Release(pending)
		r.end = spilled.Len()
		runs = append(runs, r)
		pending, size = nil, 0
		return err
	}
	keyed := batch.Map(rows, func(rec arrow.RecordBatch) (arrow.RecordBatch, error) { return s.withKeys(ctx, rec) })
	err := batch.Each(keyed, func(rec arrow.RecordBatch) error {
		kept, held, err := batch.Keep(ctx, rec)
		if err != nil {
			return err
		}
		pending = append(pending, kept)
		size += held + rowOverhead*rec.NumRows()
		if size < s.RunBytes {
			return nil
		}
		return spill()
	})
	if err != nil {
		return err
	}
	if len(runs) == 0 {
		return sortRun(ctx, pending, out)
	}
	if err := spill(); err != nil {
		return err
	}
	if runs, err = s.reduce(ctx, spilled, runs); err != nil {
		return err
	}
	return merge(ctx, spilled, runs, out)
}

// reduce merges neighbouring runs until there are few enough for one merge.
func (s Sorter) reduce(ctx context.Context, spilled *spool.Spool, runs []*run) ([]*run, error) {
	for len(runs) > fanIn {
		var longer []*run
		for some := range slices.Chunk(runs, fanIn) {
			r := &run{next: spilled.Len()}
			if err := merge(ctx, spilled, some, s.pieceFor(spilled.Add)); err != nil {
				return nil, err
			}
			r.end = spilled.Len()
			longer = append(longer, r)
		}
		runs = longer
	}
	return runs, nil
}

func withoutKeys(emit func(arrow.RecordBatch) error) func(arrow.RecordBatch) error {
	return func(rec arrow.RecordBatch) error {
		n := rec.NumCols() - 1
		rec = array.NewRecordBatch(arrow.NewSchema(rec.Schema().Fields()[:n], nil), rec.Columns()[:n], rec.NumRows())
		defer rec.Release()
		return emit(rec)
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

func sortRun(ctx context.Context, recs []arrow.RecordBatch, out *piece) error {
	var refs []batch.Ref
	keys, sizes := make([]*array.Binary, len(recs)), make([][]int64, len(recs))
	for i, rec := range recs {
		keys[i], sizes[i] = keysOf(rec), batch.RowSizes(rec)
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
	for _, ref := range refs {
		if full := out.add(ref, sizes[ref.Source][ref.Row]); !full {
			continue
		}
		if err := out.flush(ctx, recs); err != nil {
			return err
		}
	}
	return out.flush(ctx, recs)
}

// A piece is the next batch of sorted rows.
type piece struct {
	maxBytes int64
	emit     func(arrow.RecordBatch) error

	refs  []batch.Ref
	bytes int64
}

func (p *piece) add(row batch.Ref, size int64) (full bool) {
	p.refs = append(p.refs, row)
	p.bytes += size
	return len(p.refs) == pieceRows || p.bytes >= p.maxBytes
}

// flush emits the rows, which are those of recs.
func (p *piece) flush(ctx context.Context, recs []arrow.RecordBatch) error {
	if len(p.refs) == 0 {
		return nil
	}
	rec, err := batch.GatherRows(ctx, recs, p.refs)
	if err != nil {
		return err
	}
	defer rec.Release()
	p.refs, p.bytes = p.refs[:0], 0
	return p.emit(rec)
}

// A run is a sorted stretch of a spool's batches, and a merge's place in it.
type run struct {
	next, end int
	keys      *array.Binary
	sizes     []int64
	at        batch.Ref
}

func (r *run) key() []byte { return r.keys.Value(int(r.at.Row)) }

// enter moves the run to its next batch, which it adds to held.
func (r *run) enter(rec arrow.RecordBatch, held []arrow.RecordBatch) []arrow.RecordBatch {
	r.next++
	r.keys, r.sizes = keysOf(rec), batch.RowSizes(rec)
	r.at = batch.Ref{Source: int32(len(held))}
	return append(held, rec)
}

func (r *run) advance() {
	r.at.Row++
	if int(r.at.Row) == r.keys.Len() {
		r.keys = nil
	}
}

func merge(ctx context.Context, spilled *spool.Spool, runs []*run, out *piece) error {
	var held []arrow.RecordBatch // what out and the runs point into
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
		if least == nil {
			return out.flush(ctx, held)
		}
		full := out.add(least.at, least.sizes[least.at.Row])
		least.advance()
		if !full {
			continue
		}
		if err := out.flush(ctx, held); err != nil {
			return err
		}
		held = releaseSpent(held, runs)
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
