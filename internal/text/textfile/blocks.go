package textfile

import (
	"context"
	"errors"
	"io"
	"iter"
	"sync"

	"github.com/medallion/medallion/internal/rows/parallel"
)

// A block ends at whichever of these it reaches first.
const (
	blockRecords = 16 << 10
	blockBytes   = 8 << 20
)

// A Record is one result of [Reader.Next].
type Record struct {
	Text []byte
	Line int64

	// TooLarge is set if Text is only the beginning of a record that is past the limit.
	TooLarge bool

	// After is where to resume after the record, unless it is too large.
	After Position
}

// A Block is some records in a row.
type Block struct {
	Records []Record

	// End is where to resume after the block.
	End Position

	// Lane is the one that the block was prepared on.
	Lane int

	text []byte
	err  error // what follows the records
	done chan struct{}
}

// Lanes says how to work on several blocks at once.
type Lanes struct {
	Count int

	// Overhead is what each record counts towards the size of its block, beyond its text.
	Overhead int

	// Prepare is called for each block, on a goroutine of its lane. A lane is idle from
	// then until the consumer has done with the block.
	Prepare func(context.Context, *Block)
}

// Blocks streams the rest of the records in order, and lends each block for one turn of the
// loop. The lanes take turns to split the text. After it, the reader can only be closed.
func (r *Reader) Blocks(lanes Lanes) iter.Seq2[*Block, error] {
	return func(yield func(*Block, error) bool) {
		s := spread{Lanes: lanes, reader: r, turn: make(chan error, 1)}
		s.turn <- nil
		defer s.running.Wait()
		defer r.cancel()
		blocks := make([]Block, lanes.Count)
		for lane := range blocks {
			blocks[lane].Lane = lane
			s.start(&blocks[lane])
		}
		for lane := 0; ; lane = (lane + 1) % len(blocks) {
			b := &blocks[lane]
			<-b.done
			if err := r.ctx.Err(); err != nil { // Prepare may have stopped short.
				yield(nil, err)
				return
			}
			if len(b.Records) > 0 && !yield(b, nil) || errors.Is(b.err, io.EOF) {
				return
			}
			if b.err != nil {
				yield(nil, b.err)
				return
			}
			s.start(b)
		}
	}
}

type spread struct {
	Lanes
	reader  *Reader
	running sync.WaitGroup

	// turn tells the next block to be started that the reader is free, or why it has ended.
	turn chan error
}

func (s *spread) start(b *Block) {
	turn, next := s.turn, make(chan error, 1)
	s.turn, b.done = next, make(chan struct{})
	b.Records, b.text = b.Records[:0], b.text[:0]
	s.running.Go(func() {
		defer close(b.done)
		if b.err = <-turn; b.err == nil {
			b.err = s.split(b)
		}
		next <- b.err
		if err := s.prepare(b); err != nil {
			b.Records, b.err = nil, err
		}
	})
}

func (s *spread) split(b *Block) (err error) {
	defer parallel.Recover(&err)
	r := s.reader
	defer func() { b.End = r.Position() }()
	for size := 0; len(b.Records) < blockRecords && size < blockBytes || !r.Resumable(); {
		text, line, err := r.Next()
		if err != nil && !errors.Is(err, ErrTooLarge) {
			return err
		}
		start := len(b.text)
		b.text = append(b.text, text...)
		b.Records = append(b.Records, Record{Text: b.text[start:], Line: line, TooLarge: err != nil, After: r.Position()})
		size += len(text) + s.Overhead
	}
	return nil
}

func (s *spread) prepare(b *Block) (err error) {
	defer parallel.Recover(&err)
	if len(b.Records) > 0 {
		s.Prepare(s.reader.ctx, b)
	}
	return nil
}
