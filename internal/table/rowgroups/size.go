package rowgroups

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
)

// maxPageBytes is the least limit on the size of a page.
const maxPageBytes = 256 << 20

// Properties returns those with which to open a file of some size. Its pages are read one
// at a time. Some writers put a thousand values in a page however large they are, so the
// limit on a page rises with the file's size.
func Properties(fileSize int64) *parquet.ReaderProperties {
	props := parquet.NewReaderProperties(memory.DefaultAllocator)
	props.BufferedStreamEnabled, props.BufferSize = true, 64<<10
	props.MaxUncompressedPageSize = max(maxPageBytes, 4*fileSize)
	props.MaxCompressedPageSize = props.MaxUncompressedPageSize
	return props
}

func explain(err error) error {
	if !strings.Contains(err.Error(), "exceeds configured limit") {
		return err
	}
	const message = "it has a page beyond the limit of %d MiB, or 4 times the file's size; write smaller pages: %w"
	return fmt.Errorf(message, maxPageBytes>>20, err)
}

var errOverflow = errors.New("the batch is too large")

// A budget is an allocator of so many more bytes. Beyond them it panics with errOverflow,
// as an allocator has no other way to refuse.
type budget int64

const unlimited budget = math.MaxInt64

func (b *budget) spend(size int) {
	*b -= budget(size)
	if *b < 0 {
		panic(errOverflow)
	}
}

func (b *budget) Allocate(size int) []byte {
	b.spend(size)
	return memory.DefaultAllocator.Allocate(size)
}

func (b *budget) Reallocate(size int, old []byte) []byte {
	b.spend(max(0, size-len(old)))
	return memory.DefaultAllocator.Reallocate(size, old)
}

func (b *budget) Free(old []byte) { memory.DefaultAllocator.Free(old) }

// storedRowBytes returns the size of a row of some leaves, as far as the footer shows it.
func (r *Request) storedRowBytes(g int, leaves []int) int64 {
	footer := r.File.MetaData()
	group := footer.RowGroups[g]
	var size int64
	for _, leaf := range leaves {
		chunk := group.Columns[leaf].MetaData
		if chunk == nil {
			continue
		}
		width := 4 // an offset
		if column := footer.Schema.Column(leaf); column.PhysicalType() == parquet.Types.FixedLenByteArray {
			width = column.TypeLength()
		} else if column.PhysicalType() != parquet.Types.ByteArray {
			width = column.PhysicalType().ByteSize()
		}
		size += max(chunk.TotalUncompressedSize, chunk.NumValues*int64(width))
	}
	return max(1, size/group.NumRows)
}

// prefixedRowBytes returns how much a row may take in one of the columns whose values share
// prefixes. Arrow spells those out without its allocator, so they are measured beforehand.
func (r *reader) prefixedRowBytes(ctx context.Context) (size int64, err error) {
	for _, g := range r.Groups {
		group := r.File.MetaData().RowGroups[g]
		for _, leaf := range r.Leaves {
			chunk := group.Columns[leaf].MetaData
			if chunk == nil || group.NumRows <= 0 || !hasPrefixes(chunk.Encodings) {
				continue
			}
			longest, err := longestValue(ctx, r.File.RowGroup(g), leaf)
			if err != nil {
				return 0, err
			}
			size = max(size, longest*max(1, chunk.NumValues/group.NumRows))
		}
	}
	return size, nil
}

func hasPrefixes[Encoding ~int64](encodings []Encoding) bool {
	return slices.Contains(encodings, Encoding(parquet.Encodings.DeltaByteArray))
}

func longestValue(ctx context.Context, group *file.RowGroupReader, leaf int) (longest int64, err error) {
	column, err := group.Column(leaf)
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, column.Close()) }()
	chunk, varies := column.(*file.ByteArrayColumnChunkReader)
	if !varies {
		return 0, nil
	}
	const atOnce = 16
	values := make([]parquet.ByteArray, atOnce)
	definitions, repetitions := make([]int16, atOnce), make([]int16, atOnce)
	for chunk.HasNext() && ctx.Err() == nil {
		levels, n, err := chunk.ReadBatch(atOnce, values, definitions, repetitions)
		if err != nil || levels == 0 {
			return longest, err
		}
		for _, v := range values[:n] {
			longest = max(longest, int64(len(v)))
		}
	}
	return longest, errors.Join(chunk.Err(), ctx.Err())
}
