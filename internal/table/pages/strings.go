package pages

import (
	"encoding/binary"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
)

// strideSize is how many bytes are copied for any value up to that size. Two moves of a
// register are quicker than a call for the exact length.
const strideSize = 32

// strings returns the offsets and bytes of the next rows, and their number.
func (f *Flat) strings(length, budget int) (buffers [][]byte, rows int, err error) {
	offsets := make([]int32, length+1)
	var data []byte
	for rows < length && len(data) <= budget {
		n, err := f.ahead(length - rows)
		if err != nil {
			return nil, 0, err
		}
		if f.source.dictionary != nil {
			n = min(n, 1+(budget-len(data))/f.dictionary.longest)
		}
		if rows == 0 {
			data = make([]byte, 0, min(budget, f.expectedSize(length))+strideSize)
		}
		present := f.present(rows, n, length)
		if data, err = f.appendStrings(data, offsets[rows+1:][:present]); err != nil {
			return nil, 0, err
		}
		for i := n; i > present; i-- { // Each end moves to its row, from the last.
			offsets[rows+i] = offsets[rows+present]
			if bitutil.BitIsSet(f.valid, rows+i-1) {
				present--
			}
		}
		rows += n
	}
	return [][]byte{arrow.GetBytes(offsets[:rows+1]), data}, rows, nil
}

// expectedSize guesses the bytes of the next n rows, with a little to spare.
func (f *Flat) expectedSize(n int) int {
	stored, values := len(f.source.plain.data), f.left
	if f.source.dictionary != nil {
		stored, values = len(f.dictionary.data), max(1, f.dictionary.stored.values)
	}
	return max(0, stored-4*values) * n / values * 33 / 32
}

// appendStrings appends the next values of the page, and sets where each ends.
func (f *Flat) appendStrings(data []byte, ends []int32) ([]byte, error) {
	if f.source.dictionary == nil {
		data = appendPlain(data, ends, &f.source.plain)
		return data, f.damage()
	}
	codes, err := f.nextCodes(len(ends))
	if err != nil {
		return nil, err
	}
	bounds, entries := f.dictionary.ends, f.dictionary.data
	size := len(data)
	for i, code := range codes {
		size += int(bounds[code+1]-bounds[code]) - 4
		ends[i] = int32(size)
	}
	at := len(data)
	data = slices.Grow(data, size-at+strideSize)[:size]
	for i, code := range codes {
		copyValue(data[at:], entries[bounds[code]+4:], int(ends[i])-at)
		at = int(ends[i])
	}
	return data, f.damage()
}

func appendPlain(data []byte, ends []int32, from *cursor) []byte {
	rest := from.data
	for i := range ends {
		if len(rest) < 4 || int(binary.LittleEndian.Uint32(rest)) > len(rest)-4 {
			from.fail()
			return data
		}
		size, at := int(binary.LittleEndian.Uint32(rest)), len(data)
		if cap(data)-at < size+strideSize {
			data = slices.Grow(data, max(size+strideSize, at/2))
		}
		data = data[:at+size]
		copyValue(data[at:], rest[4:], size)
		ends[i], rest = int32(len(data)), rest[4+size:]
	}
	from.data = rest
	return data
}

// copyValue copies size bytes, and may overwrite a stride of dst's capacity.
func copyValue(dst, src []byte, size int) {
	if size <= strideSize && cap(src) >= strideSize {
		to, from := (*[strideSize]byte)(dst[:strideSize]), (*[strideSize]byte)(src[:strideSize])
		*(*[16]byte)(to[:]) = [16]byte(from[:])
		*(*[16]byte)(to[16:]) = [16]byte(from[16:])
	} else {
		copy(dst[:size], src)
	}
}
