package merge

import (
	"io"
	"slices"

	"github.com/medallion/medallion/internal/rows/spool"
)

// A bin is a list of records in order of arrival. The older ones may be on disk.
type bin struct {
	spilled []spool.Extent
	data    []byte
	bytes   int // in both
	room    int // what to allocate first
}

// A binStore keeps the memory of some bins within a limit.
type binStore struct {
	file          *spool.File
	held, maxHeld int
	holding       []*bin // those that have memory
}

// extend returns room for a record at the end of a bin.
func (s *binStore) extend(b *bin, size int) []byte {
	if before := cap(b.data); before-len(b.data) < size {
		if before == 0 {
			s.holding = append(s.holding, b)
		}
		b.data = slices.Grow(b.data, max(size, len(b.data), b.room))
		s.held += cap(b.data) - before
	}
	b.data = b.data[:len(b.data)+size]
	b.bytes += size
	return b.data[len(b.data)-size:]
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
	if len(b.data) == 0 {
		return nil
	}
	extent, err := s.file.Append(func(w io.Writer) error {
		_, err := w.Write(b.data)
		return err
	})
	b.room = min(len(b.data)/8*9, s.maxHeld/len(s.holding)/8*7) // It is likely to get as much again.
	b.spilled, b.data = append(b.spilled, extent), nil
	return err
}

// drain lends the records of a bin to visit, some at a time, and frees their memory.
// It is safe for concurrent use on different bins.
func (s *binStore) drain(b *bin, visit func(records []byte) error) error {
	spilled, held := b.spilled, b.data
	b.spilled, b.data = nil, nil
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
	return visit(held)
}
