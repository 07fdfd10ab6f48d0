package pages

import (
	"math"
	"math/bits"

	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/schema"
)

// A column is what has been picked of one Parquet column.
type column struct {
	leaf           int
	width          int
	maxDef, maxRep uint32

	defs, reps []byte // one of each for a value, a NULL or an empty list
	values     []byte
}

func newColumn(leaf int, c *schema.Column) column {
	return column{
		leaf:   leaf,
		width:  widthOf(c),
		maxDef: uint32(c.MaxDefinitionLevel()),
		maxRep: uint32(c.MaxRepetitionLevel()),
	}
}

// contents returns the column as the contents of one page.
func (c *column) contents(buf []byte) []byte {
	buf = buf[:0]
	if c.maxRep > 0 {
		buf = appendLevels(buf, c.reps)
	}
	if c.maxDef > 0 {
		buf = appendLevels(buf, c.defs)
	}
	if c.width != oneBit {
		return append(buf, c.values...)
	}
	packed := make([]byte, (len(c.values)+7)/8)
	for i, v := range c.values {
		bitutil.SetBitTo(packed, i, v == 1)
	}
	return append(buf, packed...)
}

// A pageReader reads the data pages of a column chunk, one at a time.
type pageReader struct {
	*column
	*scratch
	codec compress.Codec

	repLevels, defLevels hybrid
	source               values
}

// A chunkReader adds some rows of a column chunk to a column, from pages that it is given
// in order.
type chunkReader struct {
	pageReader

	wanted []int64 // the rows that have not begun
	next   int64   // the row that begins next
	taking bool    // whether the row before it is wanted, which the next page may continue
}

func (r *chunkReader) done() bool { return len(r.wanted) == 0 && !r.taking }

func (r *chunkReader) readPage(p page) error {
	if r.maxRep == 0 && r.wanted[0] >= r.next+int64(p.values) {
		r.next += int64(p.values)
		return nil
	}
	if err := r.open(p); err != nil {
		return err
	}
	if r.maxRep == 0 {
		r.readFlat(p.values)
	} else {
		r.readRepeated(p.values)
	}
	return r.damage()
}

// damage returns an error if anything so far has read past the end of the open page.
func (r *pageReader) damage() error {
	if r.repLevels.failed || r.defLevels.failed || r.source.failed() {
		return errMalformed
	}
	return nil
}

func (r *pageReader) open(p page) (err error) {
	if r.contentsBuf, err = p.decompress(r.codec, r.contentsBuf); err != nil {
		return err
	}
	c := cursor{data: r.contentsBuf}
	if err := r.openLevels(p, &c); err != nil {
		return err
	}
	r.source = values{plain: c, width: r.width}
	switch p.encoding {
	case parquet.Encodings.Plain:
		return nil
	case parquet.Encodings.PlainDict, parquet.Encodings.RLEDict:
		if len(c.data) > 0 { // A page of NULLs may end here.
			r.source.codes = hybrid{width: int(c.data[0]), cursor: cursor{data: c.data[1:]}}
		}
		if r.source.codes.width > 32 {
			return errMalformed
		}
		r.source.dictionary = &r.dictionary
		return r.dictionary.load(r.codec)
	default:
		return errUnsupported
	}
}

// openLevels finds the levels of a page, which version 1 has at the front of its contents.
func (r *pageReader) openLevels(p page, contents *cursor) (err error) {
	if max(r.maxRep, r.maxDef) > math.MaxUint8 {
		return errUnsupported
	}
	if !p.isV2 {
		if p.repLevels, err = contents.levels(r.maxRep, p.repetitions); err != nil {
			return err
		}
		if p.defLevels, err = contents.levels(r.maxDef, p.definitions); err != nil {
			return err
		}
	}
	r.repLevels, r.defLevels = levelsOf(r.maxRep, p.repLevels), levelsOf(r.maxDef, p.defLevels)
	return nil
}

func (c *cursor) levels(highest uint32, encoding parquet.Encoding) ([]byte, error) {
	if highest == 0 {
		return nil, nil
	}
	if encoding != parquet.Encodings.RLE {
		return nil, errUnsupported
	}
	stored := c.prefixed()
	if c.failed {
		return nil, errMalformed
	}
	return stored[4:], nil
}

func levelsOf(highest uint32, stored []byte) hybrid {
	if highest == 0 {
		return zeros
	}
	return hybrid{width: bits.Len32(highest), cursor: cursor{data: stored}}
}

// readFlat reads a page in which each of n entries is a row.
func (r *chunkReader) readFlat(n int) {
	end := r.next + int64(n)
	for ; len(r.wanted) > 0 && r.wanted[0] < end; r.wanted = r.wanted[1:] {
		r.keep(int(r.wanted[0]-r.next), 0)
		r.next = r.wanted[0] + 1
	}
	r.next = end
}

// readRepeated reads a page of n entries, of which those at level 0 begin a row.
func (r *chunkReader) readRepeated(n int) {
	skipped := 0
	for ; n > 0 && !r.done(); n-- {
		rep := r.repLevels.read()
		if rep == 0 {
			r.taking = len(r.wanted) > 0 && r.wanted[0] == r.next
			r.next++
			if r.taking {
				r.wanted = r.wanted[1:]
			}
		}
		if r.taking {
			r.keep(skipped, rep)
			skipped = 0
		} else {
			skipped++
		}
	}
}

// keep passes over some entries, and adds the next one to the column.
func (r *chunkReader) keep(skipped int, rep uint32) {
	r.source.pass(r.defLevels.count(skipped, r.maxDef))
	def := r.defLevels.read()
	r.defs, r.reps = append(r.defs, byte(def)), append(r.reps, byte(rep))
	if def == r.maxDef {
		r.values = r.source.appendNext(r.values)
	}
}
