package source

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/parallel"
	"github.com/medallion/medallion/internal/table/int96"
	"github.com/medallion/medallion/internal/table/pages"
	"github.com/medallion/medallion/internal/table/rowgroups"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/text/textfile"
)

// parquetBatchRows bounds a batch of Parquet. Arrow makes room for the next higher power of two.
const parquetBatchRows = 64<<10 - 1

// A parquetFile is a Parquet file whose footer has been read.
type parquetFile struct {
	*file.Reader
	schema *arrow.Schema // as Arrow describes the file, but for INT96 in far years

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
	return file.NewParquetReader(in, file.WithReadProps(rowgroups.Properties(in.Size())), file.WithMetadata(footer))
}

func (in *input) reopenParquet(ctx context.Context, changed *metadata.FileMetaData) (*file.Reader, error) {
	footer, err := reparsed(ctx, changed)
	if err != nil {
		return nil, err
	}
	return in.parquetReader(footer)
}

func arrowReader(reader *file.Reader) (*parquetFile, error) {
	r, err := pqarrow.NewFileReader(reader, pqarrow.ArrowReadProperties{}, memory.DefaultAllocator)
	if err != nil {
		return nil, fmt.Errorf("it has a column of a type that cannot be read: %w", err)
	}
	schema, err := r.Schema()
	return &parquetFile{Reader: reader, schema: schema}, err
}

// restore returns rows that were read with times in the place of raw INT96.
func (p *parquetFile) restore(rec arrow.RecordBatch) (arrow.RecordBatch, error) {
	if !p.rawInt96 {
		return batch.Retained(rec), nil
	}
	schema := arrow.NewSchema(microFields(rec.Schema().Fields(), p.schema.Fields()), nil)
	return batch.Build(schema, int(rec.NumRows()), func(i int) (arrow.Array, error) {
		data := int96AsMicros(rec.Column(i).Data(), schema.Field(i).Type)
		defer data.Release()
		return array.MakeFromData(data), nil
	})
}

// parquetRows streams the rows of a Parquet file as they are, after the first skip, in
// batches that suit a conversion to schema. The consumer releases each batch.
func (in *input) parquetRows(ctx context.Context, skip int64, schema *arrow.Schema) iter.Seq2[chunk, error] {
	const nullBytes = 8 // in each column that the file lacks
	req := rowgroups.Request{
		MaxRows:          min(parquetBatchRows, rowgroups.MaxBytes/nullBytes/int64(max(schema.NumFields(), 1))),
		KeepDictionaries: rowgroups.HasDictionary(arrow.StructOf(schema.Fields()...)),
	}
	return ahead(func(yield func(chunk, error) bool) {
		if err := in.readGroups(ctx, req, skip, yield); err != nil {
			yield(chunk{}, scan.ExplainPage(err))
		}
	})
}

func (in *input) readGroups(
	ctx context.Context, req rowgroups.Request, skip int64, yield func(chunk, error) bool,
) (err error) {
	defer parallel.Recover(&err)
	p, err := in.openParquet(ctx)
	if err != nil {
		return err
	}
	req.File, req.Pages = p.Reader, pages.File{ReaderAt: in, Size: in.Size()}
	var pos, end int64
	for g, group := range p.MetaData().RowGroups {
		end += group.NumRows
		if end <= skip {
			pos = end
		} else {
			req.Groups = append(req.Groups, g)
		}
	}
	for rec, err := range rowgroups.Read(ctx, req) {
		if err != nil {
			return err
		}
		start := pos
		pos += rec.NumRows()
		if pos <= skip {
			continue
		}
		if rec, err = p.restore(rec); err != nil {
			return err
		}
		unread := rec.NewSlice(max(0, skip-start), rec.NumRows())
		rec.Release()
		if !yield(chunk{unread, textfile.Position{Lines: pos}}, nil) {
			return nil
		}
	}
	return nil
}

// A converter borrows a batch, and is told the number of its first row.
type converter func(rec arrow.RecordBatch, first int64) (arrow.RecordBatch, error)

// converted streams a Parquet or Avro file from a position on, through convert.
func (in *input) converted(ctx context.Context, from textfile.Position, convert converter) iter.Seq2[chunk, error] {
	return in.convertedTo(ctx, from, recordSchema, convert)
}

// convertedTo is converted for a convert that returns the columns of schema.
func (in *input) convertedTo(
	ctx context.Context, from textfile.Position, schema *arrow.Schema, convert converter,
) iter.Seq2[chunk, error] {
	return func(yield func(chunk, error) bool) {
		stored := in.parquetRows
		if in.format == asAvro {
			stored = in.avroRows
		}
		for c, err := range stored(ctx, from.Lines, schema) {
			if err == nil {
				rec := c.rec
				c.rec, err = convert(rec, c.after.Lines-rec.NumRows()+1)
				rec.Release()
			}
			if !yield(c, err) || err != nil {
				return
			}
		}
	}
}
