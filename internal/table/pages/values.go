package pages

import (
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/schema"
)

// The widths of plain values that are no number of bytes.
const (
	variable = -1
	oneBit   = -2
)

func widthOf(column *schema.Column) int {
	switch t := column.PhysicalType(); t {
	case parquet.Types.ByteArray:
		return variable
	case parquet.Types.Boolean:
		return oneBit
	case parquet.Types.FixedLenByteArray:
		return max(0, column.TypeLength())
	default:
		return t.ByteSize()
	}
}

// A values reads the values of a data page, each in its plain form. A boolean is a byte.
type values struct {
	plain cursor
	width int
	bit   int

	codes      hybrid
	dictionary *dictionary // nil if the page is plain
}

func (v *values) pass(n int) {
	switch {
	case v.dictionary != nil:
		v.codes.pass(n)
	case v.width == oneBit:
		v.bit += n
	case v.width == variable:
		for ; n > 0 && !v.plain.failed; n-- {
			v.plain.prefixed()
		}
	default:
		v.plain.take(n * v.width)
	}
}

func (v *values) appendNext(dst []byte) []byte {
	switch {
	case v.dictionary != nil:
		return append(dst, v.dictionary.at(int(v.codes.read()))...)
	case v.width == oneBit:
		v.plain.take(v.bit / 8)
		v.bit = v.bit%8 + 1
		if len(v.plain.data) == 0 {
			v.plain.fail()
			return dst
		}
		return append(dst, v.plain.data[0]>>(v.bit-1)&1)
	case v.width == variable:
		return append(dst, v.plain.prefixed()...)
	default:
		return append(dst, v.plain.take(v.width)...)
	}
}

func (v *values) failed() bool {
	return v.plain.failed || v.codes.failed || v.dictionary != nil && v.dictionary.rest.failed
}

// A dictionary is the dictionary page of a chunk. Only as much is decoded as is asked for.
type dictionary struct {
	stored page
	width  int
	loaded bool

	data []byte
	ends []int32 // of the values of variable width that come before rest, after a 0
	rest cursor

	longest int // the most bytes of an entry, after loadAll
}

// reset makes d ready for another chunk, and keeps its memory.
func (d *dictionary) reset(width int) {
	*d = dictionary{width: width, data: d.data, ends: d.ends, longest: 1}
}

func (d *dictionary) load(codec compress.Codec) (err error) {
	if d.loaded {
		return nil
	}
	plain := d.stored.encoding == parquet.Encodings.Plain || d.stored.encoding == parquet.Encodings.PlainDict
	if !plain || d.width == oneBit || d.stored.body == nil {
		return errUnsupported
	}
	d.data, err = d.stored.decompress(codec, d.data)
	d.ends, d.rest = append(d.ends[:0], 0), cursor{data: d.data}
	d.loaded = err == nil
	return err
}

// loadAll decodes every entry, so that any code below their number is safe to use.
func (d *dictionary) loadAll(codec compress.Codec) error {
	if err := d.load(codec); err != nil || d.stored.values == 0 {
		return err
	}
	if d.at(d.stored.values-1) == nil {
		return errMalformed
	}
	for i := 1; i < len(d.ends); i++ {
		d.longest = max(d.longest, int(d.ends[i]-d.ends[i-1]))
	}
	return nil
}

func (d *dictionary) at(code int) []byte {
	if code >= d.stored.values || (code+1)*d.width > len(d.data) {
		d.rest.fail()
		return nil
	}
	if d.width != variable {
		return d.data[code*d.width:][:d.width]
	}
	for len(d.ends) <= code+1 {
		if d.rest.prefixed() == nil {
			return nil
		}
		d.ends = append(d.ends, int32(len(d.data)-len(d.rest.data)))
	}
	return d.data[d.ends[code]:d.ends[code+1]]
}
