package pages

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/compute"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/parallel"
)

// worthSharing is the number of rows from which columns are decoded on several cores.
const worthSharing = 4096

var errShort = errors.New("a column has fewer rows than the footer says")

// A Group is some columns of one row group.
type Group struct {
	// File holds the pages. It needs no index, and with no ReaderAt Arrow decodes them all.
	File   File
	Reader *pqarrow.FileReader
	Number int
	Leaves []int // at least one

	// MaxRows is the most rows of a batch.
	MaxRows int64
}

func (g *Group) footer() *metadata.FileMetaData { return g.Reader.ParquetReader().MetaData() }

func (g *Group) rows() int64 { return g.footer().RowGroups[g.Number].NumRows }

// Decode streams the rows that Arrow's reader gives, on the garbage-collected heap and in
// batches of bounded size.
//
// Flat columns of numbers and strings go straight from their pages to their arrays, which
// Arrow's reader does by way of a slice for each value. It reads the other columns, and takes
// over any whose pages turn out to be of another kind, or damaged.
func Decode(ctx context.Context, g Group) batch.Seq {
	return func(yield func(arrow.RecordBatch, error) bool) {
		if g.rows() == 0 {
			return
		}
		d := &decoder{Group: g}
		defer d.close()
		if err := d.open(); err != nil {
			yield(nil, err)
			return
		}
		for d.row < g.rows() {
			rec, err := d.next(ctx)
			if !batch.Lend(yield, rec, err) {
				return
			}
		}
	}
}

// A decoder joins strands, each of which may cut its rows at other places.
type decoder struct {
	Group
	row     int64
	fields  []arrow.Field
	schema  *arrow.Schema
	strands []*strand
}

// A strand is one top-level column.
type strand struct {
	leaves []int
	budget int64 // about the most bytes of one array

	flat  *flat // nil if Arrow decodes the column
	arrow pqarrow.RecordReader

	decoded arrow.Array // the last array
	end     int64       // the row that follows it
}

func (d *decoder) open() (err error) {
	defer parallel.Recover(&err)
	byRoot := map[int]*strand{}
	for _, leaf := range d.Leaves {
		stored := d.footer().Schema
		root := stored.Root().FieldIndexByField(stored.ColumnRoot(leaf))
		if byRoot[root] == nil {
			field := d.Reader.Manifest.Fields[root]
			byRoot[root] = &strand{flat: openFlat(&d.Group, field)}
			d.strands, d.fields = append(d.strands, byRoot[root]), append(d.fields, *field.Field)
		}
		byRoot[root].leaves = append(byRoot[root].leaves, leaf)
	}
	d.divideBudget()
	return nil
}

func (d *decoder) close() {
	for _, s := range d.strands {
		s.flat.close()
		if s.arrow != nil {
			s.arrow.Release()
		}
	}
}

func (d *decoder) next(ctx context.Context) (arrow.RecordBatch, error) {
	end := min(d.rows(), d.row+d.MaxRows)
	if err := d.refill(ctx, int(end-d.row)); err != nil {
		return nil, fmt.Errorf("cannot read past row %d of row group %d: %w", d.row, d.Number, err)
	}
	for _, s := range d.strands {
		end = min(end, s.end)
	}
	columns := make([]arrow.Array, len(d.strands))
	defer batch.Release(columns)
	for i, s := range d.strands {
		first := s.end - int64(s.decoded.Len())
		columns[i] = array.NewSlice(s.decoded, d.row-first, end-first)
		d.fields[i].Type = columns[i].DataType()
	}
	if d.schema == nil {
		d.schema = arrow.NewSchema(d.fields, d.Reader.Manifest.SchemaMeta)
	}
	n := end - d.row
	d.row = end
	return array.NewRecordBatch(d.schema, columns, n), nil
}

// refill decodes about n more rows in each strand that has none left.
func (d *decoder) refill(ctx context.Context, n int) error {
	empty := slices.DeleteFunc(slices.Clone(d.strands), func(s *strand) bool { return s.end > d.row })
	if n >= worthSharing && len(empty) > 1 {
		return parallel.For(ctx, len(empty), func(_ context.Context, i int) error { return d.decode(ctx, empty[i], n) })
	}
	for _, s := range empty {
		if err := d.decode(ctx, s, n); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (d *decoder) decode(ctx context.Context, s *strand, n int) (err error) {
	defer parallel.Recover(&err)
	if s.flat != nil {
		if s.decoded, err = s.flat.decode(n, int(s.budget)); err == nil {
			s.end += int64(s.decoded.Len())
			return nil
		}
		s.flat.close()
		s.flat = nil
		s.end = 0
	}
	if s.arrow == nil {
		if s.arrow, err = d.openArrow(ctx, s); err != nil {
			return err
		}
	}
	for s.end <= d.row {
		if ctx.Err() != nil || !s.arrow.Next() || s.arrow.RecordBatch().NumRows() == 0 {
			return cmp.Or(ctx.Err(), s.arrow.Err(), errShort)
		}
		s.decoded = s.arrow.RecordBatch().Column(0)
		s.end += int64(s.decoded.Len())
	}
	return nil
}

func (d *decoder) openArrow(ctx context.Context, s *strand) (pqarrow.RecordReader, error) {
	reader := *d.Reader
	reader.Props.BatchSize = min(d.MaxRows, d.arrowRows(s))
	// Arrow's reader leaks on some errors, so it gets the garbage-collected heap.
	return reader.GetRecordReader(compute.WithAllocator(ctx, memory.DefaultAllocator), s.leaves, []int{d.Number})
}
