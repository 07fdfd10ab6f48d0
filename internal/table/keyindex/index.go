package keyindex

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	iceio "github.com/apache/iceberg-go/io"

	"github.com/medallion/medallion/internal/table/store"
)

var errDamaged = errors.New("the key index is damaged or was built for other columns")

// An Index is the open index of one data file. It is safe for concurrent use.
type Index struct {
	layout
	spec      *Spec
	file      iceio.File
	seed      uint64
	sums      []byte
	starts    []byte // the section of offsets
	gap, span int64  // how far apart two reads may be, and how long together, to be done as one

	heads func() ([]uint32, error) // the first 32 bits of each row's hash
}

// Open opens the index of a data file with so many rows. The caller closes it.
func (s *Spec) Open(fs *store.FS, dataFile string, rows int64) (*Index, error) {
	location := s.location(dataFile)
	file, err := fs.Open(location)
	if err != nil {
		return nil, err
	}
	x := &Index{spec: s, file: file, seed: s.seed(dataFile), gap: store.ReadGap(location)}
	x.span = max(256<<10, 8*x.gap)
	x.heads = sync.OnceValues(x.readHeads)
	if err := x.readEnd(rows); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return x, nil
}

// readEnd reads the offsets and the checksums.
func (x *Index) readEnd(rows int64) error {
	info, err := x.file.Stat()
	if err != nil {
		return err
	}
	x.layout = layoutOf(rows, info.Size())
	pages := (x.checksums + pageSize - 1) / pageSize
	if x.slots < rows*tailSize || x.checksums+pages*word != info.Size() {
		return errDamaged
	}
	from := x.offsets / pageSize * pageSize
	end := make([]byte, info.Size()-from)
	if err := x.readFull(end, from); err != nil {
		return err
	}
	x.starts, x.sums = end[x.offsets-from:x.checksums-from], end[x.checksums-from:]
	return x.verify(end[:x.checksums-from], from)
}

// Close closes the index.
func (x *Index) Close() { _ = x.file.Close() } // Closing after a read has nothing to report.

func (x *Index) readFull(buf []byte, offset int64) error {
	if n, err := x.file.ReadAt(buf, offset); n < len(buf) {
		return fmt.Errorf("%w: %w", errDamaged, errors.Join(err, io.ErrUnexpectedEOF))
	}
	return nil
}

func (x *Index) verify(pages []byte, offset int64) error {
	for at := 0; at < len(pages); at += pageSize {
		page := (offset + int64(at)) / pageSize
		if checksum(x.seed, page, pages[at:min(at+pageSize, len(pages))]) != binary.LittleEndian.Uint64(x.sums[word*page:]) {
			return errDamaged
		}
	}
	return nil
}

// read returns the verified bytes [start, end), with a word to spare in their capacity. They
// are in *buf, which grows as needed.
func (x *Index) read(buf *[]byte, start, end int64) ([]byte, error) {
	from, to := start/pageSize*pageSize, min(x.checksums, (end+pageSize-1)/pageSize*pageSize)
	pages := slices.Grow((*buf)[:0], int(to-from)+word)[:to-from]
	*buf = pages
	if err := x.readFull(pages, from); err != nil {
		return nil, err
	}
	return pages[start-from : end-from], x.verify(pages, from)
}

// blockStart returns the word at which a block starts.
func (x *Index) blockStart(block int64) uint32 { return binary.LittleEndian.Uint32(x.starts[4*block:]) }

// blockLen returns the number of rows in a block.
func (x *Index) blockLen(block int64) int { return int(min(blockRows, x.rows-block*blockRows)) }

// Rows returns the entries of the rows in [start, end).
func (x *Index) Rows(start, end int64) (Rows, error) {
	heads, err := x.heads()
	if err != nil || start == end {
		return nil, err
	}
	first, last := start/blockRows, (end-1)/blockRows
	base, limit := word*int64(x.blockStart(first)), word*int64(x.blockStart(last+1))
	if limit < base || limit > x.slots {
		return nil, errDamaged
	}
	s := scratchPool.Get().(*scratch)
	defer scratchPool.Put(s)
	data, err := x.read(&s.window, base, limit)
	if err != nil {
		return nil, err
	}
	size := int64(hashSize + x.spec.Width)
	rows := make(Rows, (end-start)*size)
	for b := first; b <= last; b++ {
		at := word*int64(x.blockStart(b)) - base
		if at < 0 || at > int64(len(data)) {
			return nil, errDamaged
		}
		if err := s.block.read(data[at:], x.blockLen(b), x.spec.Width); err != nil {
			return nil, err
		}
		for pos := max(start, b*blockRows); pos < min(end, (b+1)*blockRows); pos++ {
			row := int(pos - b*blockRows)
			s.block.entry(rows[(pos-start)*size:], row, s.block.hash(row, heads[pos]))
		}
	}
	return rows, nil
}

// readHeads puts what the buckets hold of each hash in row order.
func (x *Index) readHeads() ([]uint32, error) {
	s := scratchPool.Get().(*scratch)
	defer scratchPool.Put(s)
	slots, err := x.read(&s.window, x.slots, x.offsets)
	if err != nil {
		return nil, err
	}
	fingerprints, directory := slots[x.fingerprints-x.slots:], slots[x.directory-x.slots:]
	heads := make([]uint32, x.rows)
	slot := 0
	for bucket := range 1 << x.bucketBits {
		end := int(binary.LittleEndian.Uint32(directory[4*bucket+4:]))
		if end > len(heads) {
			return nil, errDamaged
		}
		for ; slot < end; slot++ {
			pos, spare := x.slotAt(slots, slot*x.slotBits)
			if pos >= uint64(len(heads)) {
				return nil, errDamaged
			}
			heads[pos] = x.head(bucket, binary.LittleEndian.Uint16(fingerprints[2*slot:]), spare)
		}
	}
	return heads, nil
}
