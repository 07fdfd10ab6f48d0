package pipeline

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/structs"
	"github.com/medallion/medallion/internal/run/part"
	"github.com/medallion/medallion/internal/table/versioned"
)

const (
	// chunkRows and chunkBytes bound the rows that become one batch.
	chunkRows, chunkBytes = 16 << 10, 4 << 20

	writersFormat = 1

	// maxWriters is how many appenders' positions a checkpoint keeps. One is needed only from
	// a commit whose outcome is not known until its next try.
	maxWriters = 64
)

// A buffer is the source of an [Appender]'s stage. Rows are counted from the appender's
// start. That count lands with them, so a commit whose answer is lost is not made twice.
type buffer[T any] struct {
	id                       string
	commitBytes, bufferBytes int64

	// The attempt at hand.
	writers writers
	read    int64

	mu     sync.Mutex
	chunks []*chunk[T] // what has not landed
	bytes  int64       // of those
	fresh  int64       // the bytes that no try at a commit has had

	taken, landed int64
	wanted        int64 // up to where someone is in a hurry
	failure       error // of the last try

	closed, abandoned bool

	wake     chan struct{} // for the committer
	progress chan struct{} // closed after each try
}

type chunk[T any] struct {
	rows   []T
	bytes  int64
	end    int64
	sealed bool
}

// writers is the stored count of each appender that has committed lately, oldest first.
type writers struct {
	Format  int      `json:"format"`
	Writers []writer `json:"writers"`
}

type writer struct {
	ID   string `json:"id"`
	Rows int64  `json:"rows"`
}

func newBuffer[T any](commitBytes, bufferBytes int64) *buffer[T] {
	return &buffer[T]{
		id: rand.Text()[:16], commitBytes: commitBytes, bufferBytes: bufferBytes,
		wake: make(chan struct{}, 1), progress: make(chan struct{}),
	}
}

func (b *buffer[T]) signal() {
	select {
	case b.wake <- struct{}{}:
	default:
	}
}

// add returns the count of rows after these. Rows that exceed the whole buffer wait for an empty one.
func (b *buffer[T]) add(ctx context.Context, rows []T, bytes int64) (end int64, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for !b.closed && b.bytes > 0 && b.bytes+bytes > b.bufferBytes {
		if b.fresh == b.bytes { // No commit is under way that would make room.
			b.wanted = b.taken
			b.signal()
		}
		if err := b.waitForProgress(ctx); err != nil {
			return 0, err
		}
	}
	switch {
	case b.closed:
		return 0, ErrClosed
	case len(rows) == 0:
		return 0, nil
	}
	c := b.openChunk()
	b.taken += int64(len(rows))
	c.rows, c.end = append(c.rows, rows...), b.taken
	c.bytes += bytes
	c.sealed = len(c.rows) >= chunkRows || c.bytes >= chunkBytes
	if b.fresh == 0 || b.fresh < b.commitBytes && b.fresh+bytes >= b.commitBytes {
		b.signal()
	}
	b.bytes += bytes
	b.fresh += bytes
	return b.taken, nil
}

func (b *buffer[T]) openChunk() *chunk[T] {
	var expected int
	if n := len(b.chunks); n > 0 {
		if !b.chunks[n-1].sealed {
			return b.chunks[n-1]
		}
		expected = min(len(b.chunks[n-1].rows), chunkRows)
	}
	b.chunks = append(b.chunks, &chunk[T]{rows: make([]T, 0, expected)})
	return b.chunks[len(b.chunks)-1]
}

// waitForProgress lets go of b.mu until the next try has ended.
func (b *buffer[T]) waitForProgress(ctx context.Context) error {
	progress := b.progress
	b.mu.Unlock()
	select {
	case <-progress:
		b.mu.Lock()
		return nil
	case <-ctx.Done():
		b.mu.Lock()
		return errors.Join(ctx.Err(), b.failure)
	}
}

// await waits until so many rows have landed.
func (b *buffer[T]) await(ctx context.Context, end int64) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	for b.landed < end {
		if b.abandoned {
			return errors.Join(ErrClosed, b.failure)
		}
		if err := b.waitForProgress(ctx); err != nil {
			return err
		}
	}
	return nil
}

// hurry asks for a commit of all rows so far, and returns their count.
func (b *buffer[T]) hurry(closing bool) int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.wanted, b.closed = b.taken, b.closed || closing
	b.signal()
	return b.taken
}

// abandon fails the calls that wait, and returns how many rows have not landed.
func (b *buffer[T]) abandon() int64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.abandoned, b.chunks = true, nil
	b.announce()
	return b.taken - b.landed
}

func (b *buffer[T]) announce() {
	close(b.progress)
	b.progress = make(chan struct{})
}

// due waits until a commit is to begin, or reports that ctx has ended. It starts the
// interval when it first finds rows.
func (b *buffer[T]) due(ctx context.Context, startInterval func() <-chan time.Time) bool {
	var interval <-chan time.Time
	for ctx.Err() == nil {
		b.mu.Lock()
		waiting := b.taken > b.landed
		urgent := b.fresh >= b.commitBytes || b.wanted > b.landed || b.fresh < b.bytes
		b.mu.Unlock()
		if waiting && urgent {
			return true
		}
		if waiting && interval == nil {
			interval = startInterval()
		}
		select {
		case <-interval:
			return true
		case <-b.wake:
		case <-ctx.Done():
		}
	}
	return false
}

// settle ends a try at a commit.
func (b *buffer[T]) settle(landed bool, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if landed {
		b.release(b.read)
	}
	b.failure = err
	b.announce()
}

// release drops the rows up to a count, which is where a chunk ends.
func (b *buffer[T]) release(landed int64) {
	b.landed = max(b.landed, landed)
	for len(b.chunks) > 0 && b.chunks[0].end <= b.landed {
		b.bytes -= b.chunks[0].bytes
		b.chunks = slices.Delete(b.chunks, 0, 1)
	}
}

// Name implements [medallion.Participant].
func (b *buffer[T]) Name() string { return "pipeline.appender" }

// Restore implements [medallion.Participant].
func (b *buffer[T]) Restore(_ context.Context, saved medallion.State, _ medallion.StateFiles) error {
	b.writers, b.read = writers{Format: writersFormat}, 0
	if err := versioned.Decode(saved.Value, writersFormat, &b.writers); err != nil {
		return fmt.Errorf("pipeline: the appenders' positions: %w", err)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, w := range b.writers.Writers {
		if w.ID == b.id {
			b.release(w.Rows)
		}
	}
	return nil
}

// Read implements [medallion.Source].
func (b *buffer[T]) Read(ctx context.Context) (array.RecordReader, error) {
	b.mu.Lock()
	chunks := slices.Clone(b.chunks)
	for _, c := range chunks {
		c.sealed = true
	}
	b.fresh = 0
	b.mu.Unlock()

	part.From(ctx).Sequential.Store(true)
	schema, err := structs.Schema[T]()
	return batch.Reader(schema, func(yield func(arrow.RecordBatch, error) bool) {
		for _, c := range chunks {
			b.read = c.end
			if rec, err := structs.Encode(ctx, c.rows); !batch.Lend(yield, rec, err) {
				return
			}
		}
	}), err
}

// Save implements [medallion.Participant].
func (b *buffer[T]) Save(context.Context) (medallion.State, error) {
	w := b.writers
	if b.read > 0 {
		others := slices.DeleteFunc(slices.Clone(w.Writers), func(other writer) bool { return other.ID == b.id })
		all := slices.Concat(others, []writer{{b.id, b.read}})
		w.Writers = all[max(0, len(all)-maxWriters):]
	}
	if len(w.Writers) == 0 {
		return medallion.State{}, nil
	}
	value, err := json.Marshal(w)
	return medallion.State{Value: value}, err
}
