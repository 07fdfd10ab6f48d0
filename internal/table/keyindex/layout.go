package keyindex

import (
	"math/bits"

	"github.com/zeebo/xxh3"
)

const (
	pageSize  = 4096 // what one checksum covers
	word      = 8
	blockRows = 128
)

// A layout gives the offset of each section, and the parts into which a hash is cut.
type layout struct {
	rows                                               int64
	bucketBits, spareBits, slotBits                    int
	slots, fingerprints, directory, offsets, checksums int64
}

// newLayout returns the layout of an index whose blocks take so many bytes.
func newLayout(rows, blockBytes int64) layout {
	l := layout{rows: rows, bucketBits: bits.Len64(uint64(rows) / 16), slots: blockBytes}
	l.spareBits = max(0, 16-l.bucketBits)
	l.slotBits = l.bucketBits + 4 + l.spareBits
	l.fingerprints = l.slots + packedSize(rows, l.slotBits)
	l.directory = l.fingerprints + 2*rows
	l.offsets = l.directory + 4*(1<<l.bucketBits+1)
	l.checksums = l.offsets + 4*(l.blocks()+1)
	return l
}

// layoutOf returns the layout of an index of some size. Its slots are negative if there is none.
func layoutOf(rows, size int64) layout {
	pages := (size + pageSize + word - 1) / (pageSize + word)
	return newLayout(rows, size-pages*word-newLayout(rows, 0).checksums)
}

func (l *layout) blocks() int64                { return (l.rows + blockRows - 1) / blockRows }
func (l *layout) bucket(hi uint64) int64       { return int64(hi >> (64 - l.bucketBits)) }
func (l *layout) fingerprint(hi uint64) uint16 { return uint16(hi >> (48 - l.bucketBits)) }
func (l *layout) spare(hi uint64) uint64       { return hi >> 32 & (1<<l.spareBits - 1) }

// head puts the first 32 bits of a hash together again.
func (l *layout) head(bucket int, fingerprint uint16, spare uint64) uint32 {
	return uint32((uint64(bucket)<<16|uint64(fingerprint))<<(48-l.bucketBits)>>32 | spare)
}

func (l *layout) slot(pos, hi uint64) uint64 { return pos<<l.spareBits | l.spare(hi) }

// slotAt returns the parts of the slot that begins at a bit of data.
func (l *layout) slotAt(data []byte, bit int) (pos, spare uint64) {
	slot := bitsAt(data, bit, l.slotBits)
	return slot >> l.spareBits, slot & (1<<l.spareBits - 1)
}

func checksum(seed uint64, page int64, contents []byte) uint64 {
	return xxh3.Hash(contents) ^ (seed + uint64(page))
}
