package pages

import (
	"slices"

	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
)

// The fields of Parquet's PageHeader.
const (
	headerType         = 1
	headerUncompressed = 2
	headerCompressed   = 3
	headerData         = 5
	headerDictionary   = 7
	headerDataV2       = 8
)

// A page is a data page of either version or a dictionary page, as it is stored.
type page struct {
	kind   file.PageType
	size   int64 // once decompressed
	body   []byte
	values int // NULLs and empty lists too

	encoding, definitions, repetitions parquet.Encoding

	// Version 2 has its levels before the body, and need not compress that.
	isV2, isPlain        bool
	repLevels, defLevels []byte
}

// A headerV2 is the integers of Parquet's DataPageHeaderV2, and its one flag.
type headerV2 struct {
	integers     [6]int64 // values, NULLs, rows, encoding, and the bytes of each kind of level
	uncompressed bool
}

func (c *cursor) headerV2() *headerV2 {
	h := new(headerV2)
	for f := (field{}); c.next(&f); {
		switch {
		case f.kind == thriftI32 && f.id >= 1 && f.id <= int64(len(h.integers)):
			h.integers[f.id-1] = c.integer()
		case f == field{7, thriftFalse}:
			h.uncompressed = true
		default:
			c.skip(f.kind, 0)
		}
	}
	return h
}

// apply takes the levels from the front of a page, and reports whether it has them.
func (h *headerV2) apply(p *page) bool {
	c := cursor{data: p.body}
	p.kind, p.isV2 = file.PageTypeDataPage, true
	p.values, p.encoding = int(h.integers[0]), parquet.Encoding(h.integers[3])
	p.repLevels = c.take(int(h.integers[5]))
	p.defLevels = c.take(int(h.integers[4]))
	p.size -= int64(len(p.repLevels) + len(p.defLevels))
	p.body = c.data
	p.isPlain = h.uncompressed || len(p.body) == 0
	return !c.failed
}

func (c *cursor) page() (p page, err error) {
	var (
		stored int64
		inner  [4]int64
		v2     *headerV2
	)
	for f := (field{}); c.next(&f); {
		switch f {
		case field{headerType, thriftI32}:
			p.kind = file.PageType(c.integer())
		case field{headerUncompressed, thriftI32}:
			p.size = c.integer()
		case field{headerCompressed, thriftI32}:
			stored = c.integer()
		case field{headerData, thriftStruct}, field{headerDictionary, thriftStruct}:
			c.integers(inner[:])
		case field{headerDataV2, thriftStruct}:
			v2 = c.headerV2()
		default:
			c.skip(f.kind, 0)
		}
	}
	p.body = c.take(int(stored))
	p.values = int(inner[0])
	p.encoding = parquet.Encoding(inner[1])
	p.definitions = parquet.Encoding(inner[2])
	p.repetitions = parquet.Encoding(inner[3])
	if p.kind == file.PageTypeDataPageV2 && (v2 == nil || !v2.apply(&p)) {
		return p, errMalformed
	}
	switch {
	case c.failed || p.values < 0 || p.size < 0 || p.size > parquet.DefaultMaxUncompressedPageSize:
		return p, errMalformed
	case p.kind != file.PageTypeDataPage && p.kind != file.PageTypeDictionaryPage:
		return p, errUnsupported
	}
	return p, nil
}

// decompress returns the contents of p, in buf if they fit.
func (p *page) decompress(codec compress.Codec, buf []byte) ([]byte, error) {
	const slack = 64 // zstd copies faster if it may overshoot
	buf = slices.Grow(buf[:0], int(p.size)+slack)[:p.size]
	if p.isPlain {
		codec, _ = compress.GetCodec(compress.Codecs.Uncompressed) // That one is always there.
	}
	contents, err := compress.Decode(codec, buf, p.body)
	if err == nil && int64(len(contents)) != p.size {
		err = errMalformed
	}
	return contents, err
}

// appendPage appends an uncompressed data page of plain values.
func appendPage(dst []byte, values int, contents []byte) []byte {
	size := int64(len(contents))
	plain, rle := int64(parquet.Encodings.Plain), int64(parquet.Encodings.RLE)
	dst = appendIntegers(dst, int64(file.PageTypeDataPage), size, size)
	dst = append(dst, (headerData-headerCompressed)<<4|thriftStruct)
	dst = appendIntegers(dst, int64(values), plain, rle, rle)
	return append(append(dst, 0, 0), contents...)
}
