package decode

import (
	"encoding/binary"
	"math/bits"
)

// These functions take text eight bytes at a time, as little-endian words.

// The lowest and the highest bit of each of eight bytes.
const ones, highs = 0x0101010101010101, 0x8080808080808080

// specials has its lowest bit in the first quote, backslash or control character of a word.
func specials(v uint64) uint64 {
	return ((v ^ ones*'"' - ones) | (v ^ ones*'\\' - ones) | (v - ones*' ')) &^ v & highs
}

// special returns the position of the first quote, backslash or control
// character from at on, or len(text).
func special(text []byte, at int) int {
	for ; at+8 <= len(text); at += 8 {
		if found := specials(binary.LittleEndian.Uint64(text[at:])); found != 0 {
			return at + bits.TrailingZeros64(found)/8
		}
	}
	for at < len(text) && text[at] != '"' && text[at] != '\\' && text[at] >= ' ' {
		at++
	}
	return at
}

// leadingDigits counts the digits at the start of a word.
func leadingDigits(word uint64) int {
	values := word ^ ones*'0'
	return bits.TrailingZeros64((values|(values+ones*(0x80-10)))&highs) / 8
}

// valueOfDigits returns the number that the first n bytes of a word spell.
func valueOfDigits(word uint64, n int) uint64 {
	v := (word ^ ones*'0') << (64 - 8*uint(n))
	v = (v*10 + v>>8) & 0x00FF00FF00FF00FF
	v = (v*100 + v>>16) & 0x0000FFFF0000FFFF
	return (v*10000 + v>>32) & 0xFFFFFFFF
}
