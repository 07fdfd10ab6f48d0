package keyindex

import "encoding/binary"

// maxUnaligned is how many bits one load gives, wherever they begin. Wider numbers take a word.
const maxUnaligned = 56

func packedSize(n int64, width int) int64 { return (n*int64(width) + 7) / 8 }

// putBits stores a number at a bit of data, which holds zeros there and has a word to spare.
func putBits(data []byte, bit int, v uint64) {
	data = data[bit>>3:]
	binary.LittleEndian.PutUint64(data, binary.LittleEndian.Uint64(data)|v<<(bit&7))
}

// bitsAt returns the number at a bit of data, which has a word to spare in its capacity.
func bitsAt(data []byte, bit, width int) uint64 {
	return binary.LittleEndian.Uint64(data[bit>>3:bit>>3+word]) >> (bit & 7) & (1<<width - 1)
}
