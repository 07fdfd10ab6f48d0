package keyindex

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"
	"sync"
)

// A section is an array of elements in an index.
type section struct {
	offset, len int64
	bits        int64 // of an element
}

// A request is for the elements [start, end) of a section, on behalf of a key.
type request struct{ key, start, end uint32 }

// scratch is the memory of one probe.
type scratch struct {
	window     []byte
	in, out    []request
	byPosition []uint64 // a position and a key in each
	block      block
}

var scratchPool = sync.Pool{New: func() any { return new(scratch) }}

// A visitor gets a run of requests, and the bytes from that in which element base begins.
type visitor func(run []request, base uint32, data []byte) error

// fetch serves the requests in s.in with as few reads as is cheap. Those that visit adds
// to s.out are the next.
func (x *Index) fetch(ctx context.Context, s *scratch, from section, visit visitor) error {
	if !ascendWithin(s.in, from.len) { // Most come from the index itself.
		return errDamaged
	}
	gap, span := 8*x.gap/from.bits, 8*x.span/from.bits
	for requests := s.in; len(requests) > 0; {
		base, end := int64(requests[0].start), int64(requests[0].end)
		n := 1
		for ; n < len(requests); n++ {
			next := requests[n]
			apart := int64(next.start) > end+gap || int64(next.end) > max(end, base+span)
			if apart && next.start != requests[n-1].start { // A key with many rows makes many requests of one start.
				break
			}
			end = max(end, int64(next.end))
		}
		data, err := x.read(&s.window, from.offset+base*from.bits/8, from.offset+(end*from.bits+7)/8)
		if err = errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		if err := visit(requests[:n], uint32(base), data); err != nil {
			return err
		}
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
	if err := x.findSlots(ctx, s, keys); err != nil {
		return err
	}
	if err := x.findPositions(ctx, s, keys); err != nil {
		return err
	}
	return x.confirm(ctx, s, keys, found)
}

// findSlots leaves a request for each slot that has a key's bucket and fingerprint.
func (x *Index) findSlots(ctx context.Context, s *scratch, keys *Set) error {
	s.in, s.out = slices.Grow(s.in[:0], len(keys.hashes)), slices.Grow(s.out[:0], len(keys.hashes))
	for key, h := range keys.hashes {
		bucket := uint32(x.bucket(h.Hi))
		s.in = append(s.in, request{uint32(key), bucket, bucket + 2})
	}
	directory := section{offset: x.directory, len: 1<<x.bucketBits + 1, bits: 32}
	err := x.fetch(ctx, s, directory, func(run []request, base uint32, data []byte) error {
		for _, r := range run {
			slots := binary.LittleEndian.Uint64(data[4*(r.start-base):])
			s.out = append(s.out, request{r.key, uint32(slots), uint32(slots >> 32)})
		}
		return nil
	})
	if err != nil {
		return err
	}
	fingerprints := section{offset: x.fingerprints, len: x.rows, bits: 16}
	return x.fetch(ctx, s, fingerprints, func(run []request, base uint32, data []byte) error {
		for _, r := range run {
			s.out = matchFingerprints(s.out, r, data[2*(r.start-base):], x.fingerprint(keys.hashes[r.key].Hi))
		}
		return nil
	})
}

// findPositions fills byPosition with the rows whose hashes begin with the 32 bits of a key's.
func (x *Index) findPositions(ctx context.Context, s *scratch, keys *Set) error {
	s.byPosition = s.byPosition[:0]
	slots := section{offset: x.slots, len: x.rows, bits: int64(x.slotBits)}
	err := x.fetch(ctx, s, slots, func(run []request, base uint32, data []byte) error {
		skipped := int(base) * x.slotBits &^ 7
		for _, r := range run {
			pos, spare := x.slotAt(data, int(r.end-1)*x.slotBits-skipped)
			if pos >= uint64(x.rows) {
				return errDamaged
			}
			if spare == x.spare(keys.hashes[r.key].Hi) {
				s.byPosition = append(s.byPosition, pos<<32|uint64(r.key))
			}
		}
		return nil
	})
	slices.Sort(s.byPosition)
	if err == nil && len(slices.Compact(s.byPosition)) < len(s.byPosition) {
		return errDamaged
	}
	return err
}

// confirm compares the rest of the hashes in byPosition.
func (x *Index) confirm(ctx context.Context, s *scratch, keys *Set, found func(int, int64, []byte)) error {
	blockOf := func(candidate uint64) int64 { return int64(candidate>>32) / blockRows }
	for i, c := range s.byPosition {
		if b := blockOf(c); i == 0 || b != blockOf(s.byPosition[i-1]) {
			s.in = append(s.in, request{uint32(b), x.blockStart(b), x.blockStart(b + 1)})
		}
	}
	rest, entry := s.byPosition, make([]byte, hashSize+x.spec.Width)
	return x.fetch(ctx, s, section{len: x.slots / word, bits: 64}, func(run []request, base uint32, data []byte) error {
		for _, r := range run {
			b := int64(r.key)
			stored := data[word*int64(r.start-base) : word*int64(r.end-base)]
			if err := s.block.read(stored, x.blockLen(b), x.spec.Width); err != nil {
				return err
			}
			for ; len(rest) > 0 && blockOf(rest[0]) == b; rest = rest[1:] {
				pos, key := int64(rest[0]>>32), int(uint32(rest[0]))
				row, want := int(pos%blockRows), keys.hashes[key]
				if s.block.hash(row, uint32(want.Hi>>32)) == want {
					s.block.entry(entry, row, want)
					found(key, pos, entry[hashSize:])
				}
			}
		}
		return nil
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
	for start, step := int64(0), x.span/tailSize; start < x.rows; start += step {
		rows, err := x.Rows(start, min(start+step, x.rows))
		if err = errors.Join(err, ctx.Err()); err != nil {
			return err
		}
		x.spec.Match(rows, start, keys, found)
	}
	return nil
}
