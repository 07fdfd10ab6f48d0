package scan

import (
	"iter"
	"math/bits"
)

// Positions is a set of row positions below the size that it was made with. Nil is empty.
type Positions []uint64

// NewPositions returns an empty set for positions in [0, size).
func NewPositions(size int64) Positions { return make(Positions, (size+63)/64) }

// Add puts pos in the set.
func (s Positions) Add(pos int64) { s[pos>>6] |= 1 << (pos & 63) }

// Remove takes pos out of the set.
func (s Positions) Remove(pos int64) { s[pos>>6] &^= 1 << (pos & 63) }

// Has reports whether pos is in the set.
func (s Positions) Has(pos int64) bool { return pos>>6 < int64(len(s)) && s[pos>>6]&(1<<(pos&63)) != 0 }

// AddAll adds the positions of other, which must be no larger than s.
func (s Positions) AddAll(other Positions) {
	for i, word := range other {
		s[i] |= word
	}
}

// removeAll takes out the positions of other, which must be no larger than s.
func (s Positions) removeAll(other Positions) {
	for i, word := range other {
		s[i] &^= word
	}
}

// keepRange takes out the positions outside [start, end).
func (s Positions) keepRange(start, end int64) {
	for pos := range s.Range(0, start) {
		s.Remove(pos)
	}
	for pos := range s.Range(end, int64(len(s))*64) {
		s.Remove(pos)
	}
}

// Len counts the positions.
func (s Positions) Len() int64 {
	n := 0
	for _, word := range s {
		n += bits.OnesCount64(word)
	}
	return int64(n)
}

// All yields the positions in ascending order.
func (s Positions) All() iter.Seq[int64] { return s.Range(0, int64(len(s))*64) }

// Range yields the positions in [start, end) in ascending order.
func (s Positions) Range(start, end int64) iter.Seq[int64] {
	return func(yield func(int64) bool) {
		for i := start >> 6; i < int64(len(s)) && i<<6 < end; i++ {
			for word := s[i]; word != 0; word &= word - 1 {
				if pos := i<<6 + int64(bits.TrailingZeros64(word)); pos >= start && pos < end && !yield(pos) {
					return
				}
			}
		}
	}
}

// Any reports whether a position in [start, end) is in the set.
func (s Positions) Any(start, end int64) bool {
	for range s.Range(start, end) {
		return true
	}
	return false
}

// count returns how many positions in [start, end) are in the set.
func (s Positions) count(start, end int64) int64 {
	var n int64
	for range s.Range(start, end) {
		n++
	}
	return n
}
