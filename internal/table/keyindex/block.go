package keyindex

import (
	"encoding/binary"
	"math"
	"math/bits"

	"github.com/medallion/medallion/internal/rows/rowkey"
)

// tailSize is how much of a hash a block holds.
const tailSize = 12

// appendBlock appends the block of up to blockRows rows: the tail of each hash, the versions,
// and padding to a word.
//
// A version is cut into lanes of 8 bytes, from its end, and each lane is a big-endian number.
// Rows mostly arrive in the order of their versions, so the steps between them are small.
func (s *Spec) appendBlock(dst []byte, rows Rows) []byte {
	start := len(dst)
	size := hashSize + s.Width
	for at := 0; at < len(rows); at += size {
		dst = binary.LittleEndian.AppendUint32(dst, binary.LittleEndian.Uint32(rows[at:]))
		dst = binary.LittleEndian.AppendUint64(dst, binary.LittleEndian.Uint64(rows[at+word:]))
	}
	var buf [blockRows]uint64
	lane := buf[:len(rows)/size]
	for end := s.Width; end > 0; end -= word {
		mask := laneMask(end)
		for i := range lane { // A short lane's load begins in the hash.
			lane[i] = binary.BigEndian.Uint64(rows[i*size+hashSize+end-word:]) & mask
		}
		dst = appendLane(dst, lane)
	}
	return append(dst, make([]byte, (start-len(dst))&(word-1))...)
}

// laneMask selects the bytes of the lane that ends so far into a version.
func laneMask(end int) uint64 { return math.MaxUint64 >> (8 * max(0, word-end)) }

// appendLane appends the first number, the least step, a width, and by how much each step
// exceeds the least.
func appendLane(dst []byte, lane []uint64) []byte {
	least, most := int64(math.MaxInt64), int64(math.MinInt64)
	for i := 1; i < len(lane); i++ {
		step := int64(lane[i] - lane[i-1])
		least, most = min(least, step), max(most, step)
	}
	width := bits.Len64(uint64(most - least))
	if width > maxUnaligned {
		width = 64
	}
	dst = binary.AppendUvarint(dst, lane[0])
	dst = binary.AppendVarint(dst, least)
	dst = append(dst, byte(width))

	start := len(dst)
	dst = append(dst, make([]byte, packedSize(int64(len(lane)-1), width)+word)...)
	for i := 1; i < len(lane) && width > 0; i++ {
		putBits(dst[start:], (i-1)*width, lane[i]-lane[i-1]-uint64(least))
	}
	return dst[:len(dst)-word]
}

// readLane fills lane from the start of data, and returns the rest.
func readLane(data []byte, lane []uint64) (rest []byte, ok bool) {
	value, n := binary.Uvarint(data)
	least, m := binary.Varint(data[max(0, n):])
	if n <= 0 || m <= 0 || n+m == len(data) {
		return nil, false
	}
	width := int(data[n+m])
	data = data[n+m+1:]
	size := packedSize(int64(len(lane)-1), width)
	if width > 64 || size > int64(len(data)) {
		return nil, false
	}
	lane[0] = value
	for i := 1; i < len(lane); i++ {
		value += uint64(least) + bitsAt(data, (i-1)*width, width)
		lane[i] = value
	}
	return data[size:], true
}

// A block is the entries of up to blockRows rows, as they have been read.
type block struct {
	tails []byte
	lanes [][blockRows]uint64 // from the versions' end
	width int
}

// read takes the stored block of n rows, which has a word to spare in its capacity.
func (b *block) read(stored []byte, n, width int) error {
	if len(stored) < n*tailSize {
		return errDamaged
	}
	b.tails, b.width = stored[:n*tailSize], width
	if lanes := (width + word - 1) / word; len(b.lanes) != lanes {
		b.lanes = make([][blockRows]uint64, lanes)
	}
	rest := stored[n*tailSize:]
	for i := range b.lanes {
		var ok bool
		if rest, ok = readLane(rest, b.lanes[i][:n]); !ok {
			return errDamaged
		}
	}
	return nil
}

// hash returns that of a row, given its first 32 bits.
func (b *block) hash(row int, head uint32) rowkey.Hash {
	tail := b.tails[row*tailSize:]
	return rowkey.Hash{
		Hi: uint64(head)<<32 | uint64(binary.LittleEndian.Uint32(tail)),
		Lo: binary.LittleEndian.Uint64(tail[4:]),
	}
}

// entry writes the entry of a row to dst, as [Rows] has it.
func (b *block) entry(dst []byte, row int, hash rowkey.Hash) {
	for i := range b.lanes { // A short lane's store begins in the hash.
		binary.BigEndian.PutUint64(dst[hashSize+b.width-(i+1)*word:], b.lanes[i][row])
	}
	binary.LittleEndian.PutUint64(dst, hash.Hi)
	binary.LittleEndian.PutUint64(dst[word:], hash.Lo)
}
