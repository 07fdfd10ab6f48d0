package scan

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/parallel"
	"github.com/medallion/medallion/internal/table/fields"
	"github.com/medallion/medallion/internal/table/pages"
	"github.com/medallion/medallion/internal/table/rowgroups"
	"github.com/medallion/medallion/internal/table/store"
)

// batchRows bounds a batch, since other engines write row groups of millions.
const batchRows = 128 << 10

// A Parquet is an open data or delete file. Its row groups may be read
// concurrently.
type Parquet struct {
	*footer
	File *File

	source source
	view   *View
	reader *pqarrow.FileReader
}

// Open opens a file of the view. The caller closes it.
func (v *View) Open(f *File) (_ *Parquet, err error) {
	if f.FileFormat() != iceberg.ParquetFile {
		const remedy = "rewrite it with the engine that wrote it"
		return nil, fmt.Errorf("%s is %s, and only Parquet is supported; %s", f.FilePath(), f.FileFormat(), remedy)
	}
	if len(f.KeyMetadata()) > 0 {
		return nil, fmt.Errorf("%s: %w", f.FilePath(), errEncrypted)
	}
	in, err := v.openSource(f)
	if err != nil {
		return nil, err
	}
	p := &Parquet{File: f, source: in, view: v}
	if err := p.start(); err != nil {
		return nil, errors.Join(p.named(err), in.Close())
	}
	return p, nil
}

type source interface {
	parquet.ReaderAtSeeker
	io.Closer
}

type inMemory struct{ *bytes.Reader }

func (inMemory) Close() error { return nil }

// openSource reads a small file whole, since an object store would otherwise get a
// request for each of its columns.
func (v *View) openSource(f *File) (source, error) {
	if f.FileSizeBytes() > 256<<10 {
		return v.FS.Open(f.FilePath())
	}
	contents, err := v.FS.ReadFile(f.FilePath())
	return inMemory{bytes.NewReader(contents)}, err
}

func (p *Parquet) start() (err error) {
	if p.footer, err = p.view.footerOf(p.File, p.source); err != nil {
		return err
	}
	props := rowgroups.Properties(p.File.FileSizeBytes())
	_, props.BufferedStreamEnabled = store.LocalPath(p.File.FilePath()) // Elsewhere each read is a request.
	reader, err := file.NewParquetReader(p.source, file.WithMetadata(p.Meta), file.WithReadProps(props))
	if err != nil {
		return err
	}
	p.reader, err = newArrowReader(reader)
	return err
}

func newArrowReader(reader *file.Reader) (_ *pqarrow.FileReader, err error) {
	defer parallel.Recover(&err)
	return pqarrow.NewFileReader(reader, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator)
}

func (p *Parquet) named(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", p.File.FilePath(), ExplainPage(err))
}

// Close closes the file.
func (p *Parquet) Close() { _ = p.source.Close() } // Closing after a read has nothing to report.

// ReadAt reads the file's own bytes.
func (p *Parquet) ReadAt(b []byte, offset int64) (int, error) { return p.source.ReadAt(b, offset) }

func (p *Parquet) pages() pages.File {
	return pages.File{ReaderAt: p, Size: p.File.FileSizeBytes(), Gap: store.ReadGap(p.File.FilePath())}
}

// PageIndex returns the file's offset indexes.
func (p *Parquet) PageIndex() (*pages.Index, error) {
	return p.pageIndex.get(struct{}{}, func() (*pages.Index, error) {
		return pages.ReadIndex(p, p.File.FileSizeBytes(), p.Meta)
	})
}

// Group returns the whole of one row group as a batch, which the caller releases.
func (p *Parquet) Group(ctx context.Context, g int, schema *iceberg.Schema) (arrow.RecordBatch, error) {
	out, err := ArrowSchema(schema)
	if err != nil {
		return nil, err
	}
	return batch.Collect(ctx, out, p.Rows(ctx, g, schema))
}

// Rows streams every row of one row group, deleted or not, with the columns of
// schema. These are matched by field id, and may include row lineage.
func (p *Parquet) Rows(ctx context.Context, g int, schema *iceberg.Schema) batch.Seq {
	return func(yield func(arrow.RecordBatch, error) bool) {
		proj, err := p.projection(schema)
		if err != nil {
			yield(nil, p.named(err))
			return
		}
		for rec, err := range p.decode(ctx, p.rowSource(g), proj) {
			if !yield(rec, p.named(err)) {
				return
			}
		}
	}
}

// A rowSource is a row group of the file, or of an excerpt of it.
type rowSource struct {
	reader   *file.Reader
	pages    pages.File // zero for an excerpt
	group    int
	rows     int64
	position func(row int64) int64 // in the file
}

func (p *Parquet) rowSource(g int) rowSource {
	return rowSource{
		reader:   p.reader.ParquetReader(),
		pages:    p.pages(),
		group:    g,
		rows:     p.Starts[g+1] - p.Starts[g],
		position: func(row int64) int64 { return p.Starts[g] + row },
	}
}

func (p *Parquet) decode(ctx context.Context, from rowSource, proj *projection) batch.Seq {
	return func(yield func(arrow.RecordBatch, error) bool) {
		r := &groupReader{Parquet: p, projection: proj, from: from}
		batch.Map(r.stored(ctx), func(stored arrow.RecordBatch) (arrow.RecordBatch, error) {
			return r.next(ctx, stored)
		})(yield)
	}
}

// A groupReader reads one row group and projects it onto a schema.
type groupReader struct {
	*Parquet
	projection *projection
	from       rowSource
	row        int64
}

// stored streams the columns that the file has, of which there may be none.
func (r *groupReader) stored(ctx context.Context) batch.Seq {
	if len(r.projection.leaves) > 0 {
		return rowgroups.Read(ctx, rowgroups.Request{
			File:     r.from.reader,
			Pages:    r.from.pages,
			Manifest: r.projection.manifest,
			Leaves:   r.projection.leaves,
			Groups:   []int{r.from.group},
			MaxRows:  batchRows,
		})
	}
	return func(yield func(arrow.RecordBatch, error) bool) {
		for left := r.from.rows; left > 0; left -= batchRows {
			if !yield(array.NewRecordBatch(arrow.NewSchema(nil, nil), nil, min(batchRows, left)), nil) {
				return
			}
		}
	}
}

func (r *groupReader) next(ctx context.Context, stored arrow.RecordBatch) (_ arrow.RecordBatch, err error) {
	defer parallel.Recover(&err)
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	n := int(stored.NumRows())
	defer func() { r.row += int64(n) }()
	columns := level{&fields.Parts{Fields: stored.Schema().Fields(), Arrays: stored.Columns(), Len: n}, r.mapping}
	return batch.Build(r.projection.out, n, func(i int) (arrow.Array, error) {
		f := r.projection.schema.Field(i)
		col, err := r.project(ctx, columns, f, r.projection.out.Field(i).Type)
		if err != nil {
			return nil, fmt.Errorf("column %q: %w", f.Name, err)
		}
		if iceberg.IsMetadataColumn(f.ID) {
			defer col.Release()
			return r.inheritLineage(ctx, f.ID, col.(*array.Int64)), nil
		}
		return col, nil
	})
}

// inheritLineage fills the NULLs of a row lineage column from the file's entry.
func (r *groupReader) inheritLineage(ctx context.Context, id int, stored *array.Int64) arrow.Array {
	first := r.File.FirstRowID()
	if first == nil {
		return batch.Retained(stored)
	}
	b := array.NewInt64Builder(batch.Allocator(ctx))
	defer b.Release()
	b.Reserve(stored.Len())
	for i := range stored.Len() {
		switch {
		case stored.IsValid(i):
			b.UnsafeAppend(stored.Value(i))
		case id == iceberg.RowIDFieldID:
			b.UnsafeAppend(*first + r.from.position(r.row+int64(i)))
		default:
			b.UnsafeAppend(r.File.Sequence)
		}
	}
	return b.NewArray()
}
