package source

import (
	"bytes"
	"context"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/origin"
	"github.com/medallion/medallion/internal/text/decode"
)

// hiveNull is what Hive and Spark call the folder of NULL.
const hiveNull = "__HIVE_DEFAULT_PARTITION__"

// folderValues returns the columns that the folders above a file stand for, as Hive
// writes them. Of two with one name, the inner counts.
func folderValues(file string) (names, values []string) {
	folders := strings.Split(filepath.ToSlash(file), "/")
	for _, folder := range folders[:len(folders)-1] {
		name, value, ok := strings.Cut(folder, "=")
		if !ok || name == "" {
			continue
		}
		name, value = unescaped(name), unescaped(value)
		if value == hiveNull {
			value = ""
		}
		if at := slices.Index(names, name); at >= 0 {
			values[at] = value
		} else {
			names, values = append(names, name), append(values, value)
		}
	}
	return names, values
}

// unescaped leaves text as it is if a % in it starts no escape.
func unescaped(text string) string {
	if plain, err := url.PathUnescape(text); err == nil {
		return plain
	}
	return text
}

func csvLine(cells []string) []byte {
	quoted := make([]string, len(cells))
	for i, cell := range cells {
		quoted[i] = `"` + strings.ReplaceAll(cell, `"`, `""`) + `"`
	}
	return []byte(strings.Join(quoted, ","))
}

func folderHeader(names []string) []byte {
	return []byte(decode.Header{Line: csvLine(names), Delimiter: ','}.String())
}

// folderRow returns one row of those columns of schema that the folders above a file name.
func folderRow(ctx context.Context, file string, schema *arrow.Schema, opts decode.Options) (arrow.RecordBatch, error) {
	names, values := folderValues(file)
	known := decode.NewNames(batch.FieldNames(schema))
	var fields []arrow.Field
	for _, name := range names {
		if at := known.Find(name); at >= 0 {
			fields = append(fields, schema.Field(at))
		}
	}
	if len(fields) == 0 {
		return batch.Empty(ctx, arrow.NewSchema(nil, nil)), nil
	}
	opts.Strict = false
	rows, err := decode.New(arrow.NewSchema(fields, nil), opts)
	if err == nil {
		err = rows.Add(folderHeader(names), csvLine(values))
	}
	if err != nil {
		return nil, fmt.Errorf("in the names of its folders: %w", err)
	}
	return rows.Batch(ctx), nil
}

// loosened returns schema with some columns optional.
func loosened(schema, some *arrow.Schema) *arrow.Schema {
	fields := schema.Fields()
	for i, f := range fields {
		fields[i].Nullable = f.Nullable || some.HasField(f.Name)
	}
	return arrow.NewSchema(fields, nil)
}

// withConstants returns rows as schema, with the columns of a single row in the place of theirs.
func withConstants(
	ctx context.Context, rows, single arrow.RecordBatch, schema *arrow.Schema,
) (arrow.RecordBatch, error) {
	first := make([]batch.Ref, rows.NumRows())
	return batch.Build(schema, len(first), func(i int) (arrow.Array, error) {
		if at := single.Schema().FieldIndices(schema.Field(i).Name); at != nil {
			return batch.Gather(ctx, []arrow.Array{single.Column(at[0])}, first)
		}
		return batch.Retained(rows.Column(i)), nil
	})
}

// byFolder decodes each run of records that come from one folder, with that folder's values.
func (d *Decoder) byFolder(ctx context.Context, in arrow.RecordBatch, schema *arrow.Schema) (arrow.RecordBatch, error) {
	fileOf := origin.Bytes(in, "file")
	if fileOf == nil { // In a replayed letter the line follows the file's name, which does no harm.
		originOf := origin.Of(in)
		fileOf = func(row int) []byte { return []byte(originOf(row)) }
	}
	folderOf := func(row int) []byte {
		file := fileOf(row)
		return file[:bytes.LastIndexByte(file, '/')+1]
	}
	var pieces []arrow.RecordBatch
	defer func() { batch.Release(pieces) }()
	for start, end := 0, 0; start < int(in.NumRows()); start = end {
		folder := folderOf(start)
		for end < int(in.NumRows()) && bytes.Equal(folderOf(end), folder) {
			end++
		}
		run := origin.Slice(ctx, in, int64(start), int64(end))
		piece, err := d.inFolder(ctx, run, schema, string(folder))
		run.Release()
		if err != nil {
			return nil, err
		}
		pieces = append(pieces, piece)
	}
	return origin.Concat(ctx, pieces)
}

func (d *Decoder) inFolder(
	ctx context.Context, in arrow.RecordBatch, schema *arrow.Schema, folder string,
) (arrow.RecordBatch, error) {
	p, err := d.plan(in.Schema(), schema)
	if err != nil {
		return nil, err
	}
	fixed, reason := folderRow(ctx, folder, schema, d.opts)
	if reason != nil {
		records := d.recordsOf(in)
		for row := range int(in.NumRows()) {
			if err := records.reject(ctx, row, reason); err != nil {
				return nil, err
			}
		}
		return batch.Empty(ctx, p.out), nil
	}
	defer fixed.Release()
	own, err := d.decode(ctx, in, loosened(schema, fixed.Schema()))
	if err != nil {
		return nil, err
	}
	defer own.Release()
	out, err := withConstants(ctx, own, fixed, p.out)
	if err == nil {
		origin.Same(ctx, own, out)
	}
	return out, err
}
