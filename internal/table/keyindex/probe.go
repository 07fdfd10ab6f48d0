package keyindex

import (
	"context"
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

// An Index is the open index of one data file.
type Index struct {
	layout
	spec      *Spec
	file      iceio.File
	seed      uint64
	sums      []byte
	gap, span int64 // how far apart two reads may be, and how long together, to be done as one
}

// Open opens the index of a data file with so many rows. The caller closes it.
func (s *Spec) Open(fs *store.FS, dataFile string, rows int64) (*Index, error) {
	location := s.location(dataFile)
	file, err := fs.Open(location)
	if err != nil {
		return nil, err
	}
	x := &Index{layout: s.layout(rows), spec: s, file: file, seed: s.seed(dataFile), gap: store.ReadGap(location)}
	x.span = max(256<<10, 8*x.gap)
	x.sums = make([]byte, (x.checksums+blockSize-1)/blockSize*8)
	if err := x.readFull(x.sums, x.checksums); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return x, nil
}

// Close closes the index.
func (x *Index) Close() { _ = x.file.Close() } // Closing after a read has nothing to report.

func (x *Index) readFull(buf []byte, offset int64) error {
	if n, err := x.file.ReadAt(buf, offset); n < len(buf) {
		return fmt.Errorf("%w: %w", errDamaged, errors.Join(err, io.ErrUnexpectedEOF))
	}
	return nil
}

// read returns verified bytes that cover [start, end), in buf if they fit, and
// the offset at which they begin.
func (x *Index) read(buf []byte, start, end int64) ([]byte, int64, error) {
	start, end = start/blockSize*blockSize, min(x.checksums, (end+blockSize-1)/blockSize*blockSize)
	buf = slices.Grow(buf[:0], int(end-start))[:end-start]
	if err := x.readFull(buf, start); err != nil {
		return nil, 0, err
	}
	for at := 0; at < len(buf); at += blockSize {
		block := (start + int64(at)) / blockSize
		if checksum(x.seed, block, buf[at:min(at+blockSize, len(buf))]) != binary.LittleEndian.Uint64(x.sums[8*block:]) {
			return nil, 0, errDamaged
		}
	}
	return buf, start, nil
}

// Rows returns the entries of the rows in [start, end).
func (x *Index) Rows(start, end int64) (Rows, error) {
	buf, from, err := x.read(nil, start*x.rowSize, end*x.rowSize)
	if err != nil {
		return nil, err
	}
	return buf[start*x.rowSize-from : end*x.rowSize-from], nil
}

// A request is for the elements [start, end) of a section, on behalf of a key.
type request struct{ key, start, end uint32 }

// scratch is the memory of one probe.
type scratch struct {
	window     []byte
	in, out    []request
	byPosition []uint64
}

var scratchPool = sync.Pool{New: func() any { return new(scratch) }}

// fetch serves requests, which must ascend, with as few reads as is cheap. It
// calls visit with each run of them and the bytes from element base on.
func (x *Index) fetch(
	ctx context.Context, s *scratch, section, size int64, visit func(run []request, base uint32, data []byte),
) error {
	if section != x.directory && !ascendWithin(s.in, x.rows) { // They come from the index itself.
		return errDamaged
	}
	for requests := s.in; len(requests) > 0; {
		if err := ctx.Err(); err != nil {
			return err
		}
		base, end := int64(requests[0].start), int64(requests[0].end)
		n := 1
		for gap, limit := x.gap/size, base+x.span/size; n < len(requests); n++ {
			next := requests[n]
			apart := int64(next.start) > end+gap || int64(next.end) > max(end, limit)
			if apart && next.start != requests[n-1].start { // A key with many rows makes many requests of one start.
				break
			}
			end = max(end, int64(next.end))
		}
		window, from, err := x.read(s.window, section+base*size, section+end*size)
		if err != nil {
			return err
		}
		s.window = window
		visit(requests[:n], uint32(base), window[section+base*size-from:])
		requests = requests[n:]
	}
	s.in, s.out = s.out, s.in[:0]
	return nil
}

func ascendWithin(requests []request, elements int64) bool {
	var last uint32
	for _, r := range requests {
		if r.start < last || r.end < r.start || int64(r.end) > elements {
			return false
		}
		last = r.start
	}
	return true
}

// Probe calls found, in row order, for each row whose key is in keys. The
// version is lent. After an error, what was found so far must be discarded.
func (x *Index) Probe(ctx context.Context, keys *Set, found func(key int, pos int64, version []byte)) error {
	if x.rows <= int64(len(keys.hashes)) { // Fewer lookups the other way round.
		return x.probeRows(ctx, keys, found)
	}
	s := scratchPool.Get().(*scratch)
	defer scratchPool.Put(s)
	s.in, s.out = slices.Grow(s.in[:0], len(keys.hashes)), slices.Grow(s.out[:0], len(keys.hashes))

	for key, h := range keys.hashes {
		bucket := uint32(x.bucket(h.Hi))
		s.in = append(s.in, request{uint32(key), bucket, bucket + 2})
	}
	err := x.fetch(ctx, s, x.directory, 4, func(run []request, base uint32, data []byte) {
		for _, r := range run {
			slots := binary.LittleEndian.Uint64(data[4*(r.start-base):])
			s.out = append(s.out, request{r.key, uint32(slots), uint32(slots >> 32)})
		}
	})
	if err != nil {
		return err
	}

	err = x.fetch(ctx, s, x.fingerprints, 2, func(run []request, base uint32, data []byte) {
		for _, r := range run {
			s.out = matchFingerprints(s.out, r, data[2*(r.start-base):], x.fingerprint(keys.hashes[r.key].Hi))
		}
	})
	if err != nil {
		return err
	}

	s.byPosition = s.byPosition[:0]
	err = x.fetch(ctx, s, x.positions, 4, func(run []request, base uint32, data []byte) {
		for _, r := range run {
			pos := binary.LittleEndian.Uint32(data[4*(r.end-1-base):])
			s.byPosition = append(s.byPosition, uint64(pos)<<32|uint64(r.key))
		}
	})
	if err != nil {
		return err
	}

	slices.Sort(s.byPosition)
	if len(slices.Compact(s.byPosition)) < len(s.byPosition) {
		return errDamaged
	}
	for _, c := range s.byPosition {
		s.in = append(s.in, request{uint32(c), uint32(c >> 32), uint32(c>>32) + 1})
	}
	return x.fetch(ctx, s, 0, x.rowSize, func(run []request, base uint32, data []byte) {
		for _, r := range run {
			if hash, version := x.spec.At(data, int(r.start-base)); hash == keys.hashes[r.key] {
				found(int(r.key), int64(r.start), version)
			}
		}
	})
}

// matchFingerprints appends a request for each slot of a bucket that holds want.
// Keys that share a bucket may match its slots in any order, so each request
// reaches back to the bucket's start, which keeps them ascending; the slot that
// matched is the last one.
func matchFingerprints(dst []request, bucket request, data []byte, want uint16) []request {
	const ones, highs = 0x0001000100010001, 0x8000800080008000
	for slot := bucket.start; slot < bucket.end; slot += 4 {
		lanes := data[2*(slot-bucket.start):]
		if len(lanes) >= 8 { // Rule out four at once.
			if v := binary.LittleEndian.Uint64(lanes) ^ uint64(want)*ones; (v-ones)&^v&highs == 0 {
				continue
			}
		}
		for i := range min(4, bucket.end-slot) {
			if binary.LittleEndian.Uint16(lanes[2*i:]) == want {
				dst = append(dst, request{bucket.key, bucket.start, slot + i + 1})
			}
		}
	}
	return dst
}

func (x *Index) probeRows(ctx context.Context, keys *Set, found func(key int, pos int64, version []byte)) error {
	for start, step := int64(0), x.span/x.rowSize; start < x.rows; start += step {
		rows, err := x.Rows(start, min(start+step, x.rows))
		if err = errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		x.spec.Match(rows, start, keys, found)
	}
	return nil
}

// Match calls found for each of rows, which begin at position start, whose key
// is in keys.
func (s *Spec) Match(rows Rows, start int64, keys *Set, found func(key int, pos int64, version []byte)) {
	for i := range s.Len(rows) {
		hash, version := s.At(rows, i)
		if key := keys.Find(hash); key >= 0 {
			found(key, start+int64(i), version)
		}
	}
}
