package pages

import (
	"encoding/binary"
	"math"

	"github.com/apache/arrow-go/v18/arrow/bitutil"
)

// A hybrid reads Parquet's mix of repeated and bit-packed runs, in which levels and
// dictionary codes are stored. It passes over a run without unpacking it.
type hybrid struct {
	cursor
	width int

	left   int // in the present run
	value  uint32
	packed []byte // nil in a repeated run
	bit    int
}

// zeros reads as the levels of a column that stores none.
var zeros = hybrid{left: math.MaxInt}

// advance begins the next run.
func (h *hybrid) advance() {
	header := h.size()
	h.packed, h.value = nil, 0
	switch n := header >> 1; {
	case header&1 == 0:
		h.left = n
		for i, b := range h.take((h.width + 7) / 8) {
			h.value |= uint32(b) << (8 * i)
		}
	case h.width == 0:
		h.left = 8 * n
	default:
		h.packed = h.take(min(len(h.data), n*h.width)) // Some writers leave out the padding.
		h.left, h.bit = len(h.packed)*8/h.width, 0
	}
	if h.failed {
		h.left, h.packed = math.MaxInt, nil
	}
}

func (h *hybrid) read() uint32 {
	for h.left == 0 {
		h.advance()
	}
	h.left--
	if h.packed == nil {
		return h.value
	}
	var word uint64
	if rest := h.packed[h.bit>>3:]; len(rest) >= 8 {
		word = binary.LittleEndian.Uint64(rest)
	} else {
		for i, b := range rest {
			word |= uint64(b) << (8 * i)
		}
	}
	word >>= h.bit & 7
	h.bit += h.width
	return uint32(word & (1<<h.width - 1))
}

// run returns how many of the next n numbers lie in the run of the first.
func (h *hybrid) run(n int) int {
	for h.left == 0 {
		h.advance()
	}
	return min(n, h.left)
}

// fill reads len(dst) numbers, and returns the highest.
func (h *hybrid) fill(dst []uint32) (highest uint32) {
	for len(dst) > 0 {
		run := dst[:h.run(len(dst))]
		dst = dst[len(run):]
		switch {
		case h.packed == nil:
			for i := range run {
				run[i] = h.value
			}
			highest = max(highest, h.value)
		case cap(h.packed)-len(h.packed) >= 8:
			highest = max(highest, unpack(run, h.packed[:len(h.packed)+8], uint(h.bit), uint(h.width)))
		default:
			for i := range run {
				run[i] = h.read()
				highest = max(highest, run[i])
			}
			continue
		}
		h.pass(len(run))
	}
	return highest
}

// unpack reads numbers from a bit of packed on, which has a word to spare, and returns the highest.
func unpack(dst []uint32, packed []byte, bit, width uint) (highest uint32) {
	mask := uint64(1)<<width - 1
	for i := range dst {
		dst[i] = uint32(binary.LittleEndian.Uint64(packed[bit>>3:bit>>3+8]) >> (bit & 7) & mask)
		highest = max(highest, dst[i])
		bit += width
	}
	return highest
}

// passOnes skips n numbers if one repeated run has them, and they are 1.
func (h *hybrid) passOnes(n int) bool {
	ones := h.run(n) == n && h.packed == nil && h.value == 1
	if ones {
		h.pass(n)
	}
	return ones
}

// copyBits reads n numbers of one bit into a bitmap.
func (h *hybrid) copyBits(bitmap []byte, at, n int) {
	for end := at + n; at < end; {
		run := h.run(end - at)
		if h.packed == nil {
			bitutil.SetBitsTo(bitmap, int64(at), int64(run), h.value == 1)
		} else {
			bitutil.CopyBitmap(h.packed, h.bit, run, bitmap, at)
		}
		h.pass(run)
		at += run
	}
}

// pass skips n numbers.
func (h *hybrid) pass(n int) {
	for n > h.left {
		n -= h.left
		h.advance()
	}
	h.left -= n
	h.bit += n * h.width
}

// count skips n numbers, and returns how many of them are v.
func (h *hybrid) count(n int, v uint32) (equal int) {
	for n > 0 {
		step := 1
		if h.packed == nil && h.left > 0 {
			step = min(n, h.left)
			h.left -= step - 1
		}
		if h.read() == v {
			equal += step
		}
		n -= step
	}
	return equal
}

// appendLevels appends levels as a data page of version 1 holds them.
func appendLevels(dst, levels []byte) []byte {
	start := len(dst)
	dst = append(dst, 0, 0, 0, 0)
	for len(levels) > 0 {
		n := 1
		for n < len(levels) && levels[n] == levels[0] {
			n++
		}
		dst = append(binary.AppendUvarint(dst, uint64(n)<<1), levels[0])
		levels = levels[n:]
	}
	binary.LittleEndian.PutUint32(dst[start:], uint32(len(dst)-start-4))
	return dst
}
