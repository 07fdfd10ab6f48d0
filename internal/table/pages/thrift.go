package pages

import (
	"encoding/binary"
	"errors"
	"math"
)

var errMalformed = errors.New("a Parquet page or its index is malformed")

// A cursor reads bytes from the front. Once it has failed it yields zeros.
type cursor struct {
	data   []byte
	failed bool
}

func (c *cursor) fail() { c.data, c.failed = nil, true }

func (c *cursor) take(n int) []byte {
	if n < 0 || n > len(c.data) {
		c.fail()
		return nil
	}
	taken := c.data[:n]
	c.data = c.data[n:]
	return taken
}

func (c *cursor) byte() byte {
	if len(c.data) == 0 {
		c.fail()
		return 0
	}
	b := c.data[0]
	c.data = c.data[1:]
	return b
}

// prefixed reads bytes that follow their length, as a plain byte array does.
func (c *cursor) prefixed() []byte {
	if len(c.data) < 4 {
		c.fail()
		return nil
	}
	return c.take(4 + int(binary.LittleEndian.Uint32(c.data)))
}

// size reads an unsigned number of 31 bits.
func (c *cursor) size() int {
	v, n := binary.Uvarint(c.data)
	if n <= 0 || v > math.MaxInt32 {
		c.fail()
		return 0
	}
	c.data = c.data[n:]
	return int(v)
}

// What follows is Thrift's compact protocol. Arrow keeps its decoder of page headers to
// itself, and that of offset indexes allocates for each page.
const (
	thriftTrue = 1 + iota
	thriftFalse
	thriftByte
	thriftI16
	thriftI32
	thriftI64
	thriftDouble
	thriftBinary
	thriftList
	_
	_
	thriftStruct

	maxDepth = 8
)

func (c *cursor) integer() int64 {
	v, n := binary.Varint(c.data)
	if n <= 0 {
		c.fail()
		return 0
	}
	c.data = c.data[n:]
	return v
}

// A field is the header of a field of a struct.
type field struct {
	id   int64
	kind byte
}

// next advances f to the next field of its struct, and reports whether there is one.
func (c *cursor) next(f *field) bool {
	b := c.byte()
	f.kind = b & 15
	switch {
	case b == 0:
		return false
	case b>>4 == 0:
		f.id = c.integer()
	default:
		f.id += int64(b >> 4)
	}
	return true
}

func (c *cursor) list() (n int, kind byte) {
	b := c.byte()
	if b>>4 == 15 {
		return c.size(), b & 15
	}
	return int(b >> 4), b & 15
}

// skip passes over the value of a field. It fails on kinds that Parquet's pages never have.
func (c *cursor) skip(kind byte, depth int) {
	switch {
	case kind == thriftTrue || kind == thriftFalse:
	case kind == thriftI16 || kind == thriftI32 || kind == thriftI64:
		c.integer()
	case kind == thriftBinary:
		c.take(c.size())
	case kind == thriftStruct && depth < maxDepth:
		for f := (field{}); c.next(&f); {
			c.skip(f.kind, depth+1)
		}
	default:
		c.fail()
	}
}

// integers reads a struct, and sets into[i] to the integer in its field i+1.
func (c *cursor) integers(into []int64) {
	for f := (field{}); c.next(&f); {
		isInteger := f.kind == thriftI32 || f.kind == thriftI64
		if isInteger && f.id >= 1 && f.id <= int64(len(into)) {
			into[f.id-1] = c.integer()
		} else {
			c.skip(f.kind, 0)
		}
	}
}

// appendIntegers appends the next fields of a struct.
func appendIntegers(dst []byte, values ...int64) []byte {
	for _, v := range values {
		dst = binary.AppendVarint(append(dst, 1<<4|thriftI32), v)
	}
	return dst
}
