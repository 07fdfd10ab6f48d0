// Package spool keeps a stream of batches so that it can be read again, in
// memory up to a budget and in a temporary file beyond it. Its [Map] does the
// same for keys.
package spool

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"golang.org/x/sync/errgroup"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/parallel"
)

// DefaultBudget is the memory that a spool takes unless told otherwise.
const DefaultBudget = 256 << 20

// A Spool holds batches. Reading is safe for concurrent use; adding is not.
type Spool struct {
	budget  int64
	file    *File
	batches []held
	broken  error // Rows may have been read and not kept, so no replay is whole.

	// Starts holds the number of the first row of each batch, and then the
	// number of rows.
	Starts []int64

	// Bytes is the size of all rows, held or spilled.
	Bytes int64
}

type held struct {
	rec    arrow.RecordBatch // nil if spilled
	bytes  int64             // what rec keeps alive
	extent Extent
}

// New returns an empty spool, which the caller closes.
func New(budget int64, dir string) *Spool {
	return &Spool{budget: budget, file: NewFile(dir), Starts: []int64{0}}
}

// Add borrows rec and keeps its rows. It charges the budget with all that they keep
// alive, and copies them to the garbage-collected heap if that is much more than they are.
func (s *Spool) Add(rec arrow.RecordBatch) error {
	rec, bytes, err := batch.Keep(context.Background(), rec)
	if err != nil {
		return err
	}
	defer rec.Release()
	var h held
	if bytes <= s.budget {
		h = held{rec: batch.Retained(rec), bytes: bytes}
		s.budget -= bytes
	} else if h.extent, err = s.spill(rec); err != nil {
		return err
	}
	s.Bytes += batch.Size(rec)
	s.batches, s.Starts = append(s.batches, h), append(s.Starts, s.Rows()+rec.NumRows())
	return nil
}

func (s *Spool) spill(rec arrow.RecordBatch) (Extent, error) {
	return s.file.Append(func(out io.Writer) error {
		w := ipc.NewWriter(out, ipc.WithSchema(rec.Schema()))
		return errors.Join(w.Write(rec), w.Close())
	})
}

// Len returns the number of batches.
func (s *Spool) Len() int { return len(s.batches) }

// Rows returns the number of rows.
func (s *Spool) Rows() int64 { return s.Starts[s.Len()] }

// Batch returns batch i, which the caller releases.
func (s *Spool) Batch(ctx context.Context, i int) (arrow.RecordBatch, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if h := s.batches[i]; h.rec != nil {
		return batch.Retained(h.rec), nil
	}
	r, err := ipc.NewReader(s.file.Section(s.batches[i].extent), ipc.WithAllocator(batch.Allocator(ctx)))
	if err != nil {
		return nil, fmt.Errorf("reading spilled rows: %w", err)
	}
	defer r.Release()
	if !r.Next() {
		return nil, fmt.Errorf("reading spilled rows: %w", errors.Join(r.Err(), io.ErrUnexpectedEOF))
	}
	return batch.Retained(r.RecordBatch()), nil
}

// Take is [Spool.Batch] for the last time: it frees the batch's share of the budget.
// It is not safe for concurrent use.
func (s *Spool) Take(ctx context.Context, i int) (arrow.RecordBatch, error) {
	rec, err := s.Batch(ctx, i)
	if h := &s.batches[i]; err == nil && h.rec != nil {
		s.budget += h.bytes
		h.rec.Release()
		h.rec = nil
	}
	return rec, err
}

// All streams the batches held.
func (s *Spool) All(ctx context.Context) batch.Seq {
	return s.Replay(ctx, func(func(arrow.RecordBatch, error) bool) {})
}

// Replay streams the batches held, and then those of rest, which it also keeps.
// It lets a retry see all of a stream that can be read only once. After an error
// of rest or of keeping it, every replay fails.
func (s *Spool) Replay(ctx context.Context, rest batch.Seq) batch.Seq {
	return func(yield func(arrow.RecordBatch, error) bool) {
		if s.broken != nil {
			yield(nil, s.broken)
			return
		}
		for i := range s.Len() {
			if rec, err := s.Batch(ctx, i); !batch.Lend(yield, rec, err) {
				return
			}
		}
		for rec, err := range rest {
			if err == nil {
				err = s.Add(rec)
			}
			s.broken = err
			if err != nil {
				yield(nil, err)
				return
			}
			if !yield(rec, nil) {
				return
			}
		}
	}
}

// Feed calls visit with each batch of a [Spool.Replay]. While one of rest is kept
// and visited, on another goroutine, it reads the next. After an error of visit,
// too, every replay fails.
func (s *Spool) Feed(ctx context.Context, rest batch.Seq, visit func(arrow.RecordBatch) error) error {
	if err := batch.Each(s.All(ctx), visit); err != nil {
		return err
	}
	var behind errgroup.Group
	defer func() { _ = behind.Wait() }() // rest may panic.
	err := batch.Each(rest, func(rec arrow.RecordBatch) error {
		if err := behind.Wait(); err != nil {
			return err
		}
		batch.Share(rec)
		rec.Retain()
		behind.Go(func() (err error) {
			defer parallel.Recover(&err)
			defer rec.Release()
			if err := s.Add(rec); err != nil {
				return err
			}
			return visit(rec)
		})
		return nil
	})
	s.broken = cmp.Or(behind.Wait(), err)
	return s.broken
}

// Close frees the memory and removes the file.
func (s *Spool) Close() {
	for _, h := range s.batches {
		if h.rec != nil {
			h.rec.Release()
		}
	}
	s.batches = nil
	s.file.Close()
}
