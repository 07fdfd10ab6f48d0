package source

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/compute"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/parallel"
	"github.com/medallion/medallion/internal/table/int96"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/text/textfile"
)

// A batch of Parquet has at most so many rows, and about so many bytes.
const (
	parquetRows  = 64 << 10
	parquetBytes = 32 << 20
)

// A parquetFile is a Parquet file whose footer has been read.
type parquetFile struct {
	*pqarrow.FileReader
	schema *arrow.Schema // of the rows that restore returns

	// rawInt96 is whether the reader yields INT96 timestamps as bytes.
	rawInt96 bool
}

// openParquet reads the footer, and mends what Arrow would misread in it.
func (in *input) openParquet(ctx context.Context) (p *parquetFile, err error) {
	defer parallel.Recover(&err)
	reader, err := in.parquetReader(nil)
	if err != nil {
		return nil, err
	}
	if err := checkCodecs(reader.MetaData()); err != nil {
		return nil, err
	}
	hadOldLists, hadJSON := nestOldLists(reader.MetaData()), markJSONAsText(reader.MetaData())
	if hadOldLists || hadJSON {
		if reader, err = in.reopenParquet(ctx, reader.MetaData()); err != nil {
			return nil, err
		}
	}
	if p, err = arrowReader(reader); err != nil {
		return nil, err
	}
	if far, err := hasFarInt96(ctx, reader); err != nil || !far {
		return p, err
	}

	int96.Expose(reader.MetaData())
	if reader, err = in.reopenParquet(ctx, reader.MetaData()); err != nil {
		return nil, err
	}
	raw, err := arrowReader(reader)
	if err != nil {
		return nil, err
	}
	raw.schema, raw.rawInt96 = arrow.NewSchema(microFields(raw.schema.Fields(), p.schema.Fields()), nil), true
	return raw, nil
}

// parquetReader takes the footer, or nil to read it. Pages are streamed, so that a
// row group of any size takes bounded memory.
func (in *input) parquetReader(footer *metadata.FileMetaData) (r *file.Reader, err error) {
	defer func() {
		switch {
		case err == nil:
		case strings.Contains(err.Error(), "invalid logical type"):
			err = errors.New("it has a column of an unknown logical type, which cannot be read; write it in a plain type")
		default:
			err = fmt.Errorf("it is not a complete Parquet file: %w", err)
		}
	}()
	defer parallel.Recover(&err)
	props := parquet.NewReaderProperties(memory.DefaultAllocator)
	props.BufferedStreamEnabled, props.BufferSize = true, 64<<10
	return file.NewParquetReader(in, file.WithReadProps(props), file.WithMetadata(footer))
}

func (in *input) reopenParquet(ctx context.Context, changed *metadata.FileMetaData) (*file.Reader, error) {
	footer, err := reparsed(ctx, changed)
	if err != nil {
		return nil, err
	}
	return in.parquetReader(footer)
}

func arrowReader(reader *file.Reader) (*parquetFile, error) {
	rows := int64(parquetRows)
	for _, group := range reader.MetaData().RowGroups {
		rowBytes := group.TotalByteSize / max(group.NumRows, 1)
		rows = max(1, min(rows, parquetBytes/max(rowBytes, 1)))
	}
	// Arrow's reader leaks on some errors, so it gets the garbage-collected heap.
	r, err := pqarrow.NewFileReader(reader, pqarrow.ArrowReadProperties{BatchSize: rows}, memory.DefaultAllocator)
	if err != nil {
		return nil, fmt.Errorf("it has a column of a type that cannot be read: %w", err)
	}
	schema, err := r.Schema()
	return &parquetFile{FileReader: r, schema: schema}, err
}

// restore returns rows that were read in the types of the file's schema.
func (p *parquetFile) restore(rec arrow.RecordBatch) (arrow.RecordBatch, error) {
	if !p.rawInt96 {
		return batch.Retained(rec), nil
	}
	return batch.Build(p.schema, int(rec.NumRows()), func(i int) (arrow.Array, error) {
		data := int96AsMicros(rec.Column(i).Data(), p.schema.Field(i).Type)
		defer data.Release()
		return array.MakeFromData(data), nil
	})
}

// stored streams the rows of a Parquet file as they are, after the first skip.
// The consumer releases each batch.
func (in *input) stored(ctx context.Context, skip int64) iter.Seq2[chunk, error] {
	return ahead(func(yield func(chunk, error) bool) {
		if err := in.readGroups(ctx, skip, yield); err != nil {
			yield(chunk{}, scan.ExplainPage(err))
		}
	})
}

func (in *input) readGroups(ctx context.Context, skip int64, yield func(chunk, error) bool) (err error) {
	defer parallel.Recover(&err)
	r, err := in.openParquet(ctx)
	if err != nil {
		return err
	}
	var (
		groups   []int
		pos, end int64
	)
	for g, group := range r.ParquetReader().MetaData().RowGroups {
		end += group.NumRows
		if end <= skip {
			pos = end
		} else {
			groups = append(groups, g)
		}
	}
	if len(groups) == 0 {
		return nil
	}
	rows, err := r.GetRecordReader(compute.WithAllocator(ctx, memory.DefaultAllocator), nil, groups)
	if err != nil {
		return err
	}
	defer rows.Release()
	for pos < end && ctx.Err() == nil {
		if !rows.Next() {
			return errors.Join(fmt.Errorf("cannot read past row %d of %d", pos, end), rows.Err())
		}
		rec, start := rows.RecordBatch(), pos
		pos += rec.NumRows()
		if pos <= skip {
			continue
		}
		if rec, err = r.restore(rec); err != nil {
			return err
		}
		unread := rec.NewSlice(max(0, skip-start), rec.NumRows())
		rec.Release()
		if !yield(chunk{unread, textfile.Position{Lines: pos}}, nil) {
			return nil
		}
	}
	return ctx.Err()
}

// A converter borrows a batch, and is told the number of its first row.
type converter func(rec arrow.RecordBatch, first int64) (arrow.RecordBatch, error)

// converted streams a Parquet file from a position on, through convert.
func (in *input) converted(ctx context.Context, from textfile.Position, convert converter) iter.Seq2[chunk, error] {
	return func(yield func(chunk, error) bool) {
		for c, err := range in.stored(ctx, from.Lines) {
			if err == nil {
				stored := c.rec
				c.rec, err = convert(stored, c.after.Lines-stored.NumRows()+1)
				stored.Release()
			}
			if !yield(c, err) || err != nil {
				return
			}
		}
	}
}
