package write

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/medallion/medallion/internal/rows/batch"
)

// Rows wait for a full row group in the batch that brought them, which the streams of
// several partitions share. So a row is as a rule copied once, by the job that encodes it.
// When those batches take too much, the largest streams are written, and each of the
// others gets a batch of its own.
const (
	// maxHeld bounds the memory that waiting rows keep alive, over all partitions.
	maxHeld = 128 << 20

	// maxSettled is how much of that may stay when it is reached.
	maxSettled = maxHeld / 4 * 3

	// maxIdle bounds what they keep alive in vain, beyond their own size again.
	maxIdle = maxHeld / 8

	// minSliceRows is the mean length from which stretches of rows are not worth joining.
	minSliceRows = 4096
)

// A backlog counts the rows that wait.
type backlog struct {
	bytes int64 // their size
	held  int64 // what they keep alive
	floor int64 // what was still held after the last relief
}

// A source is a batch in the backlog.
type source struct {
	rec   arrow.RecordBatch
	held  int64
	users int

	// settled is whether it holds the rows of one stream, and enough to be left alone.
	settled bool
}

// A share is some rows of a source, in ascending order.
type share struct {
	*source
	rows []int32
}

// admit borrows rec. The caller is the source's first user.
func (b *backlog) admit(ctx context.Context, rec arrow.RecordBatch) (*source, error) {
	kept, held, err := batch.Keep(ctx, rec)
	if err != nil {
		return nil, err
	}
	held += 4 * rec.NumRows() // for the shares
	b.held += held
	return &source{rec: kept, held: held, users: 1}, nil
}

// leave ends one use of a source.
func (b *backlog) leave(from *source) {
	from.users--
	if from.users == 0 {
		b.held -= from.held
		from.rec.Release()
	}
}

func (b *backlog) isFull() bool { return b.held > min(maxHeld, max(b.floor, 2*b.bytes)+maxIdle) }

// take removes shares from the backlog.
func (b *backlog) take(shares []share) selection {
	var taken selection
	for _, s := range shares {
		taken.recs = append(taken.recs, batch.Retained(s.rec))
		taken.rows = append(taken.rows, s.rows)
		b.leave(s.source)
	}
	return taken
}

// relieve frees the memory that is not needed for waiting rows, and writes the largest
// streams if the rest is still too much.
func (w *Writer) relieve() error {
	bySize := func(a, b *stream) int { return cmp.Compare(a.bytes, b.bytes) }
	var staying int64
	for _, s := range slices.SortedFunc(maps.Values(w.streams), bySize) {
		switch {
		case s.rows == 0:
			continue
		case staying+s.bytes > maxSettled:
			w.flush(s, false)
			continue
		}
		if err := w.settle(s); err != nil {
			return err
		}
		for _, share := range s.pending {
			staying += share.held
		}
	}
	w.waiting.floor = w.waiting.held
	return nil
}

// settle copies the latest rows of a stream to a batch of their own.
func (w *Writer) settle(s *stream) error {
	from := slices.IndexFunc(s.pending, func(sh share) bool { return !sh.settled })
	if from < 0 {
		return nil
	}
	latest := w.waiting.take(s.pending[from:])
	defer latest.release()
	s.pending = slices.Delete(s.pending, from, len(s.pending))
	rec, err := latest.copy(w.ctx)
	if err != nil {
		return err
	}
	defer rec.Release()
	own, err := w.waiting.admit(w.ctx, rec)
	if err != nil {
		return err
	}
	own.settled = own.held < 2*batch.Size(rec)
	rows := make([]int32, rec.NumRows())
	for i := range rows {
		rows[i] = int32(i)
	}
	s.pending = append(s.pending, share{own, rows})
	return nil
}

// A selection is some rows of each of several batches, which it holds.
type selection struct {
	recs []arrow.RecordBatch
	rows [][]int32
}

func (s selection) release() { batch.Release(s.recs) }

func (s selection) len() (n int) {
	for _, rows := range s.rows {
		n += len(rows)
	}
	return n
}

// copy returns the rows as one batch that shares no memory.
func (s selection) copy(ctx context.Context) (arrow.RecordBatch, error) {
	refs := make([]batch.Ref, 0, s.len())
	for i, rows := range s.rows {
		for _, row := range rows {
			refs = append(refs, batch.Ref{Source: int32(i), Row: row})
		}
	}
	return batch.GatherRows(ctx, s.recs, refs)
}

// batches returns the rows, as slices where that spares a copy.
func (s selection) batches(ctx context.Context) ([]arrow.RecordBatch, error) {
	hasGaps := func(rows []int32) bool { return int(rows[len(rows)-1]-rows[0]) >= len(rows) }
	isShort := len(s.recs) > 1 && s.len()/len(s.recs) < minSliceRows
	if isShort || slices.ContainsFunc(s.rows, hasGaps) {
		rec, err := s.copy(ctx)
		return []arrow.RecordBatch{rec}, err
	}
	recs := make([]arrow.RecordBatch, len(s.recs))
	for i, rows := range s.rows {
		recs[i] = s.recs[i].NewSlice(int64(rows[0]), int64(rows[0])+int64(len(rows)))
	}
	return recs, nil
}
