package source

import (
	"context"
	"fmt"
	"iter"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/run/part"
	"github.com/medallion/medallion/internal/text/conform"
	"github.com/medallion/medallion/internal/text/decode"
	"github.com/medallion/medallion/internal/text/hints"
	"github.com/medallion/medallion/internal/text/textfile"
)

// ReadConfig configures [ReadFiles]. The zero value infers all columns.
type ReadConfig struct {
	// Schema gives the names and types of the columns that the files may have,
	// such as those of the table that the rows are for.
	Schema *arrow.Schema

	// InferUnknown accepts columns that Schema lacks, and infers their types. It
	// also lets a Parquet column keep a type that is wider than Schema's. By default
	// an unknown column is an error that names it.
	InferUnknown bool

	// Dialect says how text is spelled.
	Dialect Dialect

	// FolderColumns makes a column of each folder such as dt=2026-06-01 in a file's path.
	FolderColumns bool

	// Properties are iceberg-go's settings for an object store, such as those that
	// lake.Lake.Properties returns.
	Properties map[string]string
}

// knownNames returns the names by which a header is recognised.
func knownNames(schema *arrow.Schema, expected []hints.Column) *decode.Names {
	names := decode.NewNames(nil)
	if schema != nil {
		names = decode.NewNames(batch.FieldNames(schema))
	}
	for _, e := range expected {
		if names.Find(e.Name) < 0 {
			names.Add(e.Name)
		}
	}
	return names
}

// ReadFiles returns the rows of CSV, JSON Lines, Parquet and Avro files, in the order
// given, and in bounded memory. The caller releases the reader. A URL such as
// s3://bucket/in stands for all the objects that [FilesConfig.Path] would.
//
// The reader has just the columns that some file has: those of cfg.Schema in its
// order, and then the inferred ones. A column that a file lacks is NULL in its rows.
// Types are inferred from all values and not from a sample, so text may be read twice.
// A bad record goes to [medallion.Reject].
func ReadFiles(ctx context.Context, paths []string, cfg ReadConfig) (array.RecordReader, error) {
	text, err := cfg.Dialect.textConfig()
	if err != nil {
		return nil, wrap(err)
	}
	files, err := (&bucket{properties: cfg.Properties}).expand(ctx, paths)
	if err != nil {
		return nil, err
	}
	paths = redacted(paths)
	hinted := hints.From(ctx)
	text.Known, text.Fractional = knownNames(cfg.Schema, hinted.Columns), decode.Fractional(cfg.Schema)
	columns, err := columnsOf(ctx, files, cfg, text)
	if err != nil {
		return nil, err
	}
	if err := columns.meetExpectations(); err != nil {
		return nil, fmt.Errorf("source: in %q: %w", paths, err)
	}
	schema := columns.schema()
	if schema.NumFields() == 0 {
		const formats = "CSV with a header, JSON objects, Parquet or Avro"
		return nil, fmt.Errorf("source: no columns in %q, which must be %s", paths, formats)
	}
	text.Strict, text.RowNumbers = true, true
	return readEach(ctx, schema, files, func(in *input, yield yieldFunc) (bool, error) {
		if hinted.OnFile != nil {
			hinted.OnFile(in.path, columns.columnsIn(in.name))
		}
		for c, err := range in.typed(ctx, text, textfile.Position{}, schema, cfg.FolderColumns) {
			if err != nil || !batch.Lend(yield, c.rec, nil) {
				return false, err
			}
		}
		return true, nil
	}), nil
}

// A yieldFunc is the consumer's end of a [batch.Seq].
type yieldFunc = func(arrow.RecordBatch, error) bool

// readEach opens files in turn for read, which reports whether to go on.
func readEach(
	ctx context.Context, schema *arrow.Schema, files []listed, read func(*input, yieldFunc) (bool, error),
) array.RecordReader {
	return batch.Reader(schema, func(yield func(arrow.RecordBatch, error) bool) {
		for _, f := range files {
			in, err := f.open(ctx)
			more := false
			if err == nil {
				more, err = read(in, yield)
				in.close()
			}
			if err != nil {
				yield(nil, inFile(f.name, err))
			}
			if !more {
				return
			}
		}
	})
}

// typed streams the rows of a file from a position on, in the columns of schema. With
// folders, those that its folders name take their values from there.
func (in *input) typed(
	ctx context.Context, cfg textfile.Config, from textfile.Position, schema *arrow.Schema, folders bool,
) iter.Seq2[chunk, error] {
	if !folders {
		return in.ownRows(ctx, cfg, from, schema)
	}
	return func(yield func(chunk, error) bool) {
		fixed, err := folderRow(ctx, in.name, schema, cfg.Options)
		if err != nil {
			yield(chunk{}, err)
			return
		}
		defer fixed.Release()
		for c, err := range in.ownRows(ctx, cfg, from, loosened(schema, fixed.Schema())) {
			if err == nil {
				own := c.rec
				c.rec, err = withConstants(ctx, own, fixed, schema)
				own.Release()
			}
			if !yield(c, err) || err != nil {
				return
			}
		}
	}
}

// ownRows is typed for what the file itself holds.
func (in *input) ownRows(
	ctx context.Context, cfg textfile.Config, from textfile.Position, schema *arrow.Schema,
) iter.Seq2[chunk, error] {
	if in.format != asText {
		return in.convertedTo(ctx, from, schema, func(rec arrow.RecordBatch, first int64) (arrow.RecordBatch, error) {
			countUnmatched(ctx, rec, schema)
			return conform.Rows(ctx, rec, schema, cfg.Options, func(row int, reason error) error {
				bad := medallion.Rejected{Payload: batch.RowJSON(rec, row), Step: decodeStep, Reason: reason}
				return in.reject(ctx, first+int64(row), bad)
			})
		})
	}
	gatherers := make([]gatherer, in.lanes())
	for i := range gatherers {
		rows, err := decode.New(schema, cfg.Options)
		if err != nil {
			return func(yield func(chunk, error) bool) { yield(chunk{}, err) }
		}
		gatherers[i] = decoded{rows, part.Counts{}}
	}
	return in.text(ctx, cfg, from, gatherers...)
}

// countUnmatched counts the values in those of a file's columns that schema lacks.
func countUnmatched(ctx context.Context, rec arrow.RecordBatch, schema *arrow.Schema) {
	names, unknown := decode.NewNames(batch.FieldNames(schema)), part.Counts{}
	for i, col := range rec.Columns() {
		if values := col.Len() - col.NullN(); values > 0 && names.Find(rec.ColumnName(i)) < 0 {
			unknown.Add(rec.ColumnName(i), int64(values))
		}
	}
	part.From(ctx).CountUnknown(unknown)
}
