// Package rowgroups decodes Parquet row groups into batches that are bounded by bytes
// as well as rows.
//
// A footer does not say how large rows are once decoded: a dictionary, a run of levels
// or a shared prefix can stand for gigabytes, and the large rows may all lie together.
// So each batch from Arrow is sized by the one before, and decoded through an allocator that
// stops at a limit. Arrow's reader cannot go on after that, and cannot seek in lists, so
// the row group is then decoded again up to that place, and on from it in smaller batches.
package rowgroups

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/parallel"
	"github.com/medallion/medallion/internal/table/pages"
)

const (
	// TargetBytes is the size at which batches are aimed.
	TargetBytes = 16 << 20

	// MaxBytes bounds the buffers of a batch of more than one row.
	MaxBytes = 64 << 20

	// maxRowBytes is the size of the largest row that is sure to be read.
	maxRowBytes = 256 << 20
)

// A Request says what to read.
type Request struct {
	File *file.Reader

	// Pages is the bytes of File, from which flat columns are decoded. Without them Arrow decodes all.
	Pages pages.File

	// Manifest describes the file's columns. The default is Arrow's.
	Manifest *pqarrow.SchemaManifest

	// Leaves are the columns to read, or nil for all. Groups are read in the order given.
	Leaves, Groups []int

	// MaxRows bounds the rows of a batch.
	MaxRows int64

	// KeepDictionaries yields dictionary arrays where the file's writer had them. By
	// default types are [Plain], since only then does a batch's size tell that of its rows.
	KeepDictionaries bool
}

// byArrow streams the rows of a completed request from Arrow's reader.
func (r *Request) byArrow(ctx context.Context) batch.Seq {
	req := *r
	return func(yield func(arrow.RecordBatch, error) bool) {
		r := &reader{Request: req, starts: []int64{0}, overflowed: -1}
		defer r.close()
		for _, g := range req.Groups {
			r.starts = append(r.starts, r.end()+req.File.MetaData().RowGroups[g].NumRows)
		}
		for r.row < r.end() {
			if rec, err := r.next(ctx); !batch.Lend(yield, rec, err) {
				return
			}
		}
	}
}

// A reader counts rows from the first of its first group.
type reader struct {
	Request
	starts []int64 // the first row of each group, and then the number of rows

	mem     budget
	schema  *arrow.Schema
	columns []*pqarrow.ColumnReader // nil if they have to be opened

	row  int64
	cuts []int64 // where the batches so far have ended
	size int64   // the rows of the next batch

	// Batches do not grow until the end of the last one that overflowed.
	waryUntil int64

	// In the group that overflowed last, batches grow only up to ceiling. That halves
	// each time, which bounds how often the group is decoded.
	overflowed int
	ceiling    int64
}

func (r *reader) end() int64 { return r.starts[len(r.starts)-1] }

// group returns the position in Groups of the one that holds the next row.
func (r *reader) group() int {
	after, _ := slices.BinarySearch(r.starts, r.row+1)
	return after - 1
}

func (r *reader) close() {
	batch.Release(r.columns)
	r.columns = nil
}

func (r *reader) next(ctx context.Context) (_ arrow.RecordBatch, err error) {
	defer parallel.Recover(&err)
	for {
		if err := r.open(ctx); err != nil {
			return nil, explain(err)
		}
		n := min(r.size, r.end()-r.row)
		limit := int64(MaxBytes)
		if n == 1 {
			limit += 2 * maxRowBytes // Arrow's buffers grow by doubling.
		}
		rec, err := r.decode(ctx, n, limit)
		switch {
		case err == nil:
			r.advance(rec)
			return rec, nil
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case !errors.Is(err, errOverflow):
			return nil, fmt.Errorf("cannot read past row %d: %w", r.rowInFile(), explain(err))
		case n == 1:
			return nil, fmt.Errorf("row %d is larger than the limit of %d MiB", r.rowInFile()+1, maxRowBytes>>20)
		}
		r.retreat(n)
	}
}

func (r *reader) rowInFile() int64 {
	at := r.group()
	row := r.row - r.starts[at]
	for _, earlier := range r.File.MetaData().RowGroups[:r.Groups[at]] {
		row += earlier.NumRows
	}
	return row
}

// advance passes a batch, and sizes the next by it.
func (r *reader) advance(rec arrow.RecordBatch) {
	r.row += rec.NumRows()
	r.cuts = append(r.cuts, r.row)
	fitting := rec.NumRows() * TargetBytes / max(batch.Size(rec), 1)
	if r.row >= r.waryUntil {
		r.size *= 4
	}
	r.size = min(r.size, fitting, r.MaxRows)
	if r.group() == r.overflowed {
		r.size = min(r.size, r.ceiling)
	}
	r.size = max(r.size, 1)
}

// retreat gives up a batch of n rows.
func (r *reader) retreat(n int64) {
	r.close()
	if r.group() != r.overflowed {
		r.overflowed, r.ceiling = r.group(), r.MaxRows
	}
	r.ceiling /= 2
	r.size, r.waryUntil = max(n/16, 1), r.row+n
}

// open readies the columns to read from the next row on, unless they are.
func (r *reader) open(ctx context.Context) error {
	if r.columns != nil {
		return nil
	}
	r.mem = unlimited
	from, err := pqarrow.NewFileReader(r.File, pqarrow.ArrowReadProperties{PreAllocBinaryData: true}, &r.mem)
	if err != nil {
		return err
	}
	if r.size == 0 {
		if err := r.start(ctx); err != nil {
			return err
		}
	}
	from.Manifest = r.Manifest
	first := r.group()
	if r.columns, r.schema, err = from.GetFieldReaders(ctx, r.Leaves, r.Groups[first:]); err != nil {
		return err
	}

	at := r.starts[first]
	later, _ := slices.BinarySearch(r.cuts, at+1)
	for _, cut := range r.cuts[later:] {
		rec, err := r.decode(ctx, cut-at, int64(unlimited))
		if err != nil {
			return err
		}
		rec.Release()
		at = cut
	}
	return nil
}

// start sizes the first batch.
func (r *reader) start(ctx context.Context) error {
	prefixed, err := r.prefixedRowBytes(ctx)
	r.MaxRows = max(1, min(r.MaxRows, MaxBytes/max(prefixed, 1)))
	r.size = max(1, min(r.MaxRows, TargetBytes/r.storedRowBytes(r.Groups[r.group()], r.Leaves)))
	return err
}

// decode reads n rows, unless their buffers would take more than limit.
func (r *reader) decode(ctx context.Context, n, limit int64) (_ arrow.RecordBatch, err error) {
	defer parallel.Recover(&err)
	r.mem = budget(limit)
	return batch.Build(r.schema, int(n), func(i int) (arrow.Array, error) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		chunks, err := r.columns[i].NextBatch(n)
		if err != nil {
			return nil, err
		}
		defer chunks.Release()
		switch {
		case int64(chunks.Len()) != n:
			return nil, fmt.Errorf("column %q has too few values", r.schema.Field(i).Name)
		case len(chunks.Chunks()) == 1:
			return batch.Retained(chunks.Chunk(0)), nil
		}
		return array.Concatenate(chunks.Chunks(), &r.mem)
	})
}
