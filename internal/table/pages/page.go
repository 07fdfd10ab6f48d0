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
)

// A page is a data page of version 1 or a dictionary page, as it is stored.
type page struct {
	kind   file.PageType
	size   int64 // once decompressed
	body   []byte
	values int // NULLs and empty lists too

	encoding, definitions, repetitions parquet.Encoding
}

func (c *cursor) page() (p page, err error) {
	var (
		stored int64
		inner  [4]int64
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
		default:
			c.skip(f.kind, 0)
		}
	}
	p.body = c.take(int(stored))
	p.values = int(inner[0])
	p.encoding = parquet.Encoding(inner[1])
	p.definitions = parquet.Encoding(inner[2])
	p.repetitions = parquet.Encoding(inner[3])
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
