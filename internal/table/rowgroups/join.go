package rowgroups

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/parallel"
	"github.com/medallion/medallion/internal/table/pages"
)

// manyRows is the number of rows from which columns are decoded on several cores, and from
// which a row group need not share a batch with the next.
const manyRows = 4096

// Read streams the rows. The batches are on the garbage-collected heap, because Arrow's
// reader leaks on some errors.
//
// Flat columns of numbers and strings go straight from their pages to their arrays. Arrow
// reads the others, and takes over any whose later pages are of another kind, or damaged.
func Read(ctx context.Context, req Request) batch.Seq {
	return func(yield func(arrow.RecordBatch, error) bool) {
		if err := req.complete(); err != nil {
			yield(nil, err)
			return
		}
		if req.Pages.ReaderAt == nil || req.hasSmallGroups() {
			req.byArrow(ctx)(yield)
			return
		}
		for i := range req.Groups {
			j := &joiner{Request: req, total: req.File.MetaData().RowGroups[req.Groups[i]].NumRows}
			j.Groups = req.Groups[i : i+1]
			if j.total > 0 && !j.run(ctx, yield) {
				return
			}
		}
	}
}

// complete fills in the request's defaults.
func (r *Request) complete() error {
	if r.Manifest == nil {
		usual, err := pqarrow.NewFileReader(r.File, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator)
		if err != nil {
			return err
		}
		r.Manifest = usual.Manifest
	}
	if !r.KeepDictionaries {
		plain := *r.Manifest
		plain.Fields = plainFields(plain.Fields)
		r.Manifest = &plain
	}
	if r.Leaves == nil {
		for leaf := range r.File.MetaData().NumColumns() {
			r.Leaves = append(r.Leaves, leaf)
		}
	}
	return nil
}

func (r *Request) hasSmallGroups() bool {
	var rows int64
	for _, g := range r.Groups {
		rows += r.File.MetaData().RowGroups[g].NumRows
	}
	return len(r.Groups) > 1 && rows < manyRows*int64(len(r.Groups))
}

// A joiner makes the batches of one row group from strands, each of which may cut its rows
// at other places.
type joiner struct {
	Request
	row, total int64
	fields     []arrow.Field
	schema     *arrow.Schema
	strands    []*strand
}

// A strand is one flat column, or all the others.
type strand struct {
	at     []int // its places in a batch
	leaves []int

	flat   *pages.Flat // nil if Arrow decodes the strand
	budget int64       // about the most bytes of one of its arrays
	arrow  array.RecordReader

	decoded []arrow.Array
	end     int64 // the row that follows them
}

// run reports whether the stream goes on.
func (j *joiner) run(ctx context.Context, yield func(arrow.RecordBatch, error) bool) bool {
	defer j.close()
	if err := j.open(ctx); err != nil {
		yield(nil, err)
		return false
	}
	for j.row < j.total {
		if rec, err := j.next(ctx); !batch.Lend(yield, rec, err) {
			return false
		}
	}
	return true
}

func (j *joiner) open(ctx context.Context) (err error) {
	defer parallel.Recover(&err)
	roots, err := j.Manifest.GetFieldIndices(j.Leaves)
	if err != nil {
		return err
	}
	group := j.Groups[0]
	j.MaxRows = max(1, min(j.MaxRows, TargetBytes/j.storedRowBytes(group, j.Leaves)))
	flats := make([]*pages.Flat, len(roots))
	err = j.each(ctx, len(roots), func(at int) error {
		flats[at] = pages.OpenFlat(j.Pages, j.File.MetaData(), group, j.Manifest.Fields[roots[at]])
		return nil
	})
	others, isFlat := new(strand), map[int]bool{}
	for at, flat := range flats {
		field := j.Manifest.Fields[roots[at]]
		j.fields = append(j.fields, *field.Field)
		if flat == nil {
			others.at = append(others.at, at)
			continue
		}
		s := &strand{at: []int{at}, leaves: []int{field.ColIndex}, flat: flat}
		// Twice what the footer shows, or an even share for what a dictionary hides.
		s.budget = max(2*j.MaxRows*j.storedRowBytes(group, s.leaves), 2*TargetBytes/int64(len(roots)))
		j.strands, isFlat[field.ColIndex] = append(j.strands, s), true
	}
	if len(others.at) > 0 {
		others.leaves = slices.DeleteFunc(slices.Clone(j.Leaves), func(leaf int) bool { return isFlat[leaf] })
		j.strands = slices.Insert(j.strands, 0, others) // It takes longest.
	}
	return err
}

// each runs n jobs, on several cores if that pays.
func (j *joiner) each(ctx context.Context, n int, job func(i int) error) error {
	if j.total >= manyRows && n > 1 {
		return parallel.For(ctx, n, func(_ context.Context, i int) error { return job(i) })
	}
	for i := range n {
		if err := job(i); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// maxPooled bounds the columns whose buffers outlive a read. Those in a pool count as live
// for another collection, and so let the heap grow.
const maxPooled = 32

func (j *joiner) close() {
	for i, s := range j.strands {
		if i < maxPooled {
			s.flat.Close()
		}
		if s.arrow != nil {
			s.arrow.Release()
		}
	}
}

func (j *joiner) next(ctx context.Context) (arrow.RecordBatch, error) {
	end := min(j.total, j.row+j.MaxRows)
	empty := slices.DeleteFunc(slices.Clone(j.strands), func(s *strand) bool { return s.end > j.row })
	if err := j.each(ctx, len(empty), func(i int) error { return j.decode(ctx, empty[i], int(end-j.row)) }); err != nil {
		return nil, err
	}
	for _, s := range j.strands {
		end = min(end, s.end)
	}
	columns := make([]arrow.Array, len(j.fields))
	defer batch.Release(columns)
	for _, s := range j.strands {
		first := s.end - int64(s.decoded[0].Len())
		for i, at := range s.at {
			columns[at] = array.NewSlice(s.decoded[i], j.row-first, end-first)
			j.fields[at].Type = columns[at].DataType()
		}
	}
	if j.schema == nil {
		j.schema = arrow.NewSchema(j.fields, j.Manifest.SchemaMeta)
	}
	n := end - j.row
	j.row = end
	return array.NewRecordBatch(j.schema, columns, n), nil
}

// decode gives a strand about n more rows.
func (j *joiner) decode(ctx context.Context, s *strand, n int) (err error) {
	defer parallel.Recover(&err)
	if s.flat != nil {
		if column, err := s.flat.Decode(n, int(s.budget)); err == nil {
			s.decoded = []arrow.Array{column}
			s.end += int64(column.Len())
			return nil
		}
		s.flat.Close()
		s.flat = nil
		s.end = 0
	}
	if s.arrow == nil {
		req := j.Request
		req.Leaves = s.leaves
		s.arrow = batch.Reader(nil, req.byArrow(ctx))
	}
	for s.end <= j.row {
		if !s.arrow.Next() {
			return cmp.Or(s.arrow.Err(), errors.New("a column has too few values"))
		}
		s.decoded = s.arrow.RecordBatch().Columns()
		s.end += s.arrow.RecordBatch().NumRows()
	}
	return nil
}
