package avrodata

import (
	"encoding/binary"
	"errors"
	"math"
	"unicode/utf8"
)

var (
	errCutOff    = errors.New("the Avro record is cut off, or has another schema")
	errMalformed = errors.New("the Avro record is malformed, or has another schema")
	errNotUTF8   = errors.New("a string in the Avro record is not UTF-8")
)

// A Reader takes values from the front of Data. Once it has failed it yields zeros.
type Reader struct {
	Data []byte
	Err  error
}

func (r *Reader) fail(err error) {
	if r.Err == nil {
		r.Data, r.Err = nil, err
	}
}

// End fails unless all of the data has been read.
func (r *Reader) End() error {
	if len(r.Data) > 0 {
		r.fail(errMalformed)
	}
	return r.Err
}

// Long reads an int or a long.
func (r *Reader) Long() int64 {
	v, n := binary.Varint(r.Data)
	if n <= 0 {
		r.fail(errCutOff)
		return 0
	}
	r.Data = r.Data[n:]
	return v
}

// Int reads a number that must fit 32 bits.
func (r *Reader) Int() int64 {
	v := r.Long()
	if v != int64(int32(v)) {
		r.fail(errMalformed)
	}
	return v
}

func (r *Reader) take(n int64) []byte {
	if n < 0 || n > int64(len(r.Data)) {
		r.fail(errCutOff)
		return nil
	}
	taken := r.Data[:n]
	r.Data = r.Data[n:]
	return taken
}

// Boolean reads a boolean.
func (r *Reader) Boolean() bool {
	b := r.take(1)
	if len(b) == 1 && b[0] > 1 {
		r.fail(errMalformed)
	}
	return len(b) == 1 && b[0] == 1
}

// Float reads a float.
func (r *Reader) Float() float32 {
	if b := r.take(4); b != nil {
		return math.Float32frombits(binary.LittleEndian.Uint32(b))
	}
	return 0
}

// Double reads a double.
func (r *Reader) Double() float64 {
	if b := r.take(8); b != nil {
		return math.Float64frombits(binary.LittleEndian.Uint64(b))
	}
	return 0
}

// Bytes lends the bytes of a value of t, which may be fixed.
func (r *Reader) Bytes(t *Type) []byte {
	if t.Size >= 0 {
		return r.take(int64(t.Size))
	}
	return r.take(r.Long())
}

// Text lends a string.
func (r *Reader) Text() []byte {
	text := r.take(r.Long())
	if !utf8.Valid(text) {
		r.fail(errNotUTF8)
		return nil
	}
	return text
}

// Symbol reads a value of an enum.
func (r *Reader) Symbol(t *Type) string {
	if at := r.index(len(t.Symbols)); r.Err == nil {
		return t.Symbols[at]
	}
	return ""
}

var nullType = &Type{}

// Branch returns the type of the value ahead: t itself, unless that is a union.
func (r *Reader) Branch(t *Type) *Type {
	if t.Kind != Union {
		return t
	}
	if at := r.index(len(t.Fields)); r.Err == nil {
		return t.Fields[at].Type
	}
	return nullType
}

func (r *Reader) index(among int) int64 {
	at := r.Long()
	if at < 0 || at >= int64(among) {
		r.fail(errMalformed)
	}
	return at
}

// block returns how many items of an array or a map come next, or 0 at its end.
func (r *Reader) block() int64 {
	n := r.Long()
	if n < 0 {
		r.Long() // the size in bytes
		n = -n
	}
	if n < 0 {
		r.fail(errMalformed)
	}
	return n
}
