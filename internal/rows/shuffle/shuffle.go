// Package shuffle brings rows with equal keys together, in parts of bounded size.
//
// Rows that fit in one part stay as they came. Beyond that they are spread over
// buckets by the hash of their key, and spill to disk. A bucket that is still too
// large is shuffled again, by other bits of the hash.
package shuffle

import (
	"context"
	"iter"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/rowkey"
	"github.com/medallion/medallion/internal/rows/spool"
)

const (
	bucketBits = 6
	maxDepth   = 64 / bucketBits

	// partsInMemory is how many parts' worth of rows are held before the rest spills.
	partsInMemory = 4
)

// A Shuffle takes the rows of several streams, each with its own columns. Their keys
// must have the same types, but for width. It is not safe for concurrent use.
type Shuffle struct {
	partBytes int64
	dir       string
	depth     int

	kept    *spool.Spool
	keys    [][]int // the key columns of each stream
	whole   bucket  // all rows, for as long as they fit in one part
	buckets []bucket
}

type bucket struct {
	pieces []piece
	bytes  int64
	first  rowkey.Hash
	mixed  bool // whether it has a key other than first
}

// A piece is a batch in the spool.
type piece struct{ stream, at int }

// New returns an empty shuffle, which the caller closes.
func New(streams int, partBytes int64, spillDir string) *Shuffle {
	return &Shuffle{
		partBytes: partBytes,
		dir:       spillDir,
		kept:      spool.New(partsInMemory*partBytes, spillDir),
		keys:      make([][]int, streams),
	}
}

// Close frees the memory and removes what has spilled.
func (s *Shuffle) Close() { s.kept.Close() }

// Add borrows rec. key gives the positions of its key columns, which are the same
// throughout a stream. With none, all rows have one key.
func (s *Shuffle) Add(ctx context.Context, stream int, rec arrow.RecordBatch, key []int) error {
	if rec.NumRows() == 0 {
		return nil
	}
	s.keys[stream] = key
	if s.buckets != nil {
		return s.spread(ctx, stream, rec)
	}
	if err := s.keep(&s.whole, stream, rec); err != nil {
		return err
	}
	if s.whole.bytes <= s.partBytes || len(key) == 0 {
		return nil
	}
	return s.split(ctx)
}

func (s *Shuffle) keep(b *bucket, stream int, rec arrow.RecordBatch) error {
	b.pieces = append(b.pieces, piece{stream, s.kept.Len()})
	b.bytes += batch.Size(rec)
	return s.kept.Add(rec)
}

// split moves the rows that have come so far into buckets.
func (s *Shuffle) split(ctx context.Context) error {
	s.buckets = make([]bucket, 1<<bucketBits)
	return s.drain(ctx, s.whole, func(stream int, rec arrow.RecordBatch) error { return s.spread(ctx, stream, rec) })
}

// drain hands over the rows of a bucket for the last time.
func (s *Shuffle) drain(ctx context.Context, b bucket, visit func(stream int, rec arrow.RecordBatch) error) error {
	for _, p := range b.pieces {
		rec, err := s.kept.Take(ctx, p.at)
		if err != nil {
			return err
		}
		err = visit(p.stream, rec)
		rec.Release()
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Shuffle) spread(ctx context.Context, stream int, rec arrow.RecordBatch) error {
	hashes, err := rowkey.Of(rec, s.keys[stream])
	if err != nil {
		return err
	}
	rows := make([][]int32, len(s.buckets))
	for row, h := range hashes {
		at := h.Hi << (bucketBits * s.depth) >> (64 - bucketBits)
		b := &s.buckets[at]
		if len(b.pieces)+len(rows[at]) == 0 {
			b.first = h
		}
		b.mixed = b.mixed || h != b.first
		rows[at] = append(rows[at], int32(row))
	}
	for at := range rows {
		if len(rows[at]) == 0 {
			continue
		}
		own, err := batch.Copy(ctx, rec, rows[at])
		if err != nil {
			return err
		}
		err = s.keep(&s.buckets[at], stream, own)
		own.Release()
		if err != nil {
			return err
		}
	}
	return nil
}

// A Part holds all rows of some keys. Only the rows of a single key make it larger
// than the shuffle's bound.
type Part struct {
	kept *spool.Spool
	bucket
}

// Rows streams the part's rows of one stream, and may be called again. Those of one
// key keep their order.
func (p Part) Rows(ctx context.Context, stream int) batch.Seq {
	return func(yield func(arrow.RecordBatch, error) bool) {
		for _, piece := range p.pieces {
			if piece.stream != stream {
				continue
			}
			if rec, err := p.kept.Batch(ctx, piece.at); !batch.Lend(yield, rec, err) {
				return
			}
		}
	}
}

// Parts yields the parts, none of them empty, each for one turn of the loop. It is
// called once, after the last [Shuffle.Add].
func (s *Shuffle) Parts(ctx context.Context) iter.Seq2[Part, error] {
	return func(yield func(Part, error) bool) { s.parts(ctx, yield) }
}

// Each calls visit with each of the [Shuffle.Parts], up to the first error.
func (s *Shuffle) Each(ctx context.Context, visit func(Part) error) error {
	for part, err := range s.Parts(ctx) {
		if err == nil {
			err = visit(part)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// parts reports whether the loop goes on.
func (s *Shuffle) parts(ctx context.Context, yield func(Part, error) bool) bool {
	if s.buckets == nil {
		return len(s.whole.pieces) == 0 || yield(Part{s.kept, s.whole}, nil)
	}
	var joined bucket
	for _, b := range s.buckets {
		if b.bytes > s.partBytes && b.mixed && s.depth+1 < maxDepth {
			if !s.again(ctx, b, yield) {
				return false
			}
			continue
		}
		if len(joined.pieces) > 0 && joined.bytes+b.bytes > s.partBytes {
			if !yield(Part{s.kept, joined}, nil) {
				return false
			}
			joined = bucket{}
		}
		joined.pieces = append(joined.pieces, b.pieces...)
		joined.bytes += b.bytes
	}
	return len(joined.pieces) == 0 || yield(Part{s.kept, joined}, nil)
}

// again yields the parts of a bucket that is too large.
func (s *Shuffle) again(ctx context.Context, b bucket, yield func(Part, error) bool) bool {
	inner := New(len(s.keys), s.partBytes, s.dir)
	defer inner.Close()
	inner.depth = s.depth + 1
	err := s.drain(ctx, b, func(stream int, rec arrow.RecordBatch) error {
		return inner.Add(ctx, stream, rec, s.keys[stream])
	})
	if err != nil {
		yield(Part{}, err)
		return false
	}
	return inner.parts(ctx, yield)
}
