package merge

import (
	"io"
	"slices"

	"github.com/medallion/medallion/internal/rows/spool"
)

// A bin is a list of records in order of arrival. The older ones may be on disk.
type bin struct {
	spilled []spool.Extent
	full    [][]byte // the blocks before last
	last    []byte
	bytes   int // in all of them
}

// Blocks double up to this size, so that a bin neither copies its records nor has much room left.
const maxBlockBytes = 16 << 10

// A binStore keeps the memory of some bins within a limit.
type binStore struct {
	file          *spool.File
	held, maxHeld int
	holding       []*bin // those that have memory
}

// extend returns room for a record at the end of a bin.
func (s *binStore) extend(b *bin, size int) []byte {
	if cap(b.last)-len(b.last) < size {
		s.addBlock(b, size)
	}
	b.last = b.last[:len(b.last)+size]
	b.bytes += size
	return b.last[len(b.last)-size:]
}

func (s *binStore) addBlock(b *bin, least int) {
	if b.last == nil {
		s.holding = append(s.holding, b)
	} else {
		b.full = append(b.full, b.last)
	}
	b.last = make([]byte, 0, max(least, min(2*cap(b.last), maxBlockBytes)))
	s.held += cap(b.last)
}

// takeBlocks removes the records that are in memory.
func (b *bin) takeBlocks() [][]byte {
	full, last := b.full, b.last
	b.full, b.last = nil, nil
	return append(full, last)
}

// spillIfFull moves all records to disk if they take too much memory.
func (s *binStore) spillIfFull() error {
	if s.held <= s.maxHeld {
		return nil
	}
	for _, b := range s.holding {
		if err := s.spill(b); err != nil {
			return err
		}
	}
	s.holding, s.held = nil, 0
	return nil
}

func (s *binStore) spill(b *bin) error {
	if b.last == nil {
		return nil
	}
	extent, err := s.file.Append(func(w io.Writer) error {
		for _, block := range b.takeBlocks() {
			if _, err := w.Write(block); err != nil {
				return err
			}
		}
		return nil
	})
	b.spilled = append(b.spilled, extent)
	return err
}

// drain lends the records of a bin to visit, some at a time, and frees their memory.
// It is safe for concurrent use on different bins.
func (s *binStore) drain(b *bin, visit func(records []byte) error) error {
	spilled, held := b.spilled, b.takeBlocks()
	b.spilled = nil
	var buf []byte
	for _, extent := range spilled {
		section := s.file.Section(extent)
		buf = slices.Grow(buf[:0], int(section.Size()))[:section.Size()]
		if _, err := io.ReadFull(section, buf); err != nil {
			return err
		}
		if err := visit(buf); err != nil {
			return err
		}
	}
	for _, block := range held {
		if err := visit(block); err != nil {
			return err
		}
	}
	return nil
}
