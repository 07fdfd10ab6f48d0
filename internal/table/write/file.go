package write

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"github.com/medallion/medallion/internal/rows/parallel"
	"github.com/medallion/medallion/internal/table/keyindex"
	"github.com/medallion/medallion/internal/table/pages"
	"github.com/medallion/medallion/internal/table/partition"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/table/store"
)

const magic = "PAR1"

var fileSerial atomic.Int64

// A dataFile is a Parquet file that is assembled from encoded row groups.
type dataFile struct {
	view     *scan.View
	format   *format
	part     partition.Value
	location string
	serial   int64

	out    io.WriteCloser
	buf    *bufio.Writer // It keeps its first error for Flush.
	size   int64
	footer *metadata.FileMetaData
	index  *keyindex.Builder
	pages  bytes.Buffer // the offset indexes, which the footer places from its start until finish
	runs   scan.Runs    // nil unless the file's name says that it records them

	entry iceberg.DataFile // set by finish
}

func createFile(
	view *scan.View, f *format, part partition.Value, index *keyindex.Spec, suffix string,
) (*dataFile, error) {
	location, err := store.DataLocation(view.Meta, uuid.NewString()+suffix+".parquet")
	if err != nil {
		return nil, err
	}
	footer, err := f.footer.Subset(nil)
	if err != nil {
		return nil, err
	}
	out, err := view.FS.Create(location)
	if err != nil {
		return nil, err
	}
	file := &dataFile{
		view: view, format: f, part: part, location: location, serial: fileSerial.Add(1),
		out: out, buf: bufio.NewWriterSize(out, 32<<10), footer: footer,
	}
	if index != nil {
		file.index = index.NewBuilder(view.FS, location)
	}
	_, _ = file.Write([]byte(magic))
	return file, nil
}

func (f *dataFile) Write(p []byte) (int, error) {
	f.size += int64(len(p))
	return f.buf.Write(p)
}

// append adds a row group, moving the offsets in its metadata to their new
// place. Arrow does not export the types of that metadata, so they are copied
// from the chunks' own.
func (f *dataFile) append(g *group) error {
	defer bufferPool.Put(g.buffer)
	start := f.size
	rowGroup := *g.chunks[0].footer.RowGroups[g.chunks[0].group]
	rowGroup.Columns = nil
	rowGroup.NumRows = g.rows
	rowGroup.TotalByteSize = 0
	rowGroup.Ordinal = nil
	for _, c := range g.chunks {
		column := *c.footer.RowGroups[c.group].Columns[c.column]
		meta := *column.MetaData
		from, _ := pages.ChunkRange(c.footer, c.group, c.column)
		meta.DataPageOffset += f.size - from
		if dict := meta.DictionaryPageOffset; dict != nil && *dict > 0 {
			moved := *dict + f.size - from
			meta.DictionaryPageOffset = &moved
		}
		column.MetaData, column.FileOffset = &meta, 0
		column.ColumnIndexOffset, column.ColumnIndexLength = nil, nil
		var err error
		if column.OffsetIndexOffset, column.OffsetIndexLength, err = f.indexPages(c.pages, f.size-from); err != nil {
			return err
		}
		rowGroup.Columns = append(rowGroup.Columns, &column)
		rowGroup.TotalByteSize += meta.TotalUncompressedSize
		if _, err := f.Write(c.data); err != nil {
			return fmt.Errorf("writing %s: %w", f.location, err)
		}
	}
	length := f.size - start
	rowGroup.FileOffset, rowGroup.TotalCompressedSize = &start, &length
	f.footer.RowGroups, f.footer.NumRows = append(f.footer.RowGroups, &rowGroup), f.footer.NumRows+g.rows
	f.runs = f.runs.Append(g.runs...)
	if f.index != nil {
		f.index.Add(g.index)
	}
	return nil
}

// indexPages adds the offset index of a chunk that has moved by shift, and returns its place.
func (f *dataFile) indexPages(moved []metadata.PageLocation, shift int64) (offset *int64, length *int32, err error) {
	if len(moved) == 0 {
		return nil, nil, nil
	}
	var index metadata.OffsetIndexBuilder
	for _, page := range moved {
		page.Offset += shift
		err = errors.Join(err, index.AddPageLoc(page))
	}
	if err := errors.Join(err, index.Finish(0)); err != nil {
		return nil, nil, err
	}
	start := int64(f.pages.Len())
	_, err = index.WriteTo(&f.pages, nil)
	size := int32(int64(f.pages.Len()) - start)
	return &start, &size, err
}

func (f *dataFile) writePageIndexes() {
	for _, rowGroup := range f.footer.RowGroups {
		for _, column := range rowGroup.Columns {
			if column.OffsetIndexOffset != nil {
				*column.OffsetIndexOffset += f.size
			}
		}
	}
	_, _ = f.Write(f.pages.Bytes())
	f.pages = bytes.Buffer{}
}

// finish completes the file and describes it for a manifest. target is the data
// file that a delete file applies to.
func (f *dataFile) finish(content iceberg.ManifestEntryContent, target *string) error {
	defer f.abort()
	if f.runs != nil {
		if err := f.recordRuns(); err != nil {
			return err
		}
	}
	f.writePageIndexes()
	start := f.size
	_, err := f.footer.WriteTo(f, nil)
	_, _ = f.Write(append(binary.LittleEndian.AppendUint32(nil, uint32(f.size-start)), magic...))
	if err := errors.Join(err, f.close()); err != nil {
		return fmt.Errorf("writing %s: %w", f.location, err)
	}

	stats, err := table.DataFileFromMetadata(table.DataFileArgs{
		Schema: f.format.schema, Format: iceberg.ParquetFile, Metadata: f.footer,
		FilePath: f.location, FileSize: f.size, Content: content,
		Properties: f.view.Meta.Properties(), ReferencedDataFile: target,
	})
	if err != nil {
		return fmt.Errorf("describing %s: %w", f.location, err)
	}
	entry, err := iceberg.NewDataFileBuilder(f.part.Spec.PartitionSpec, content, f.location, iceberg.ParquetFile,
		f.part.Map(), nil, nil, f.footer.NumRows, f.size)
	if err != nil {
		return err
	}
	entry.ColumnSizes(stats.ColumnSizes()).ValueCounts(stats.ValueCounts()).NullValueCounts(stats.NullValueCounts()).
		LowerBoundValues(f.trusted(stats.LowerBoundValues())).UpperBoundValues(f.trusted(stats.UpperBoundValues())).
		SplitOffsets(stats.SplitOffsets())
	if target != nil {
		entry.ReferencedDataFile(*target)
	}
	if f.format.sortOrderID != 0 {
		entry.SortOrderID(f.format.sortOrderID)
	}
	f.entry = entry.Build()
	return nil
}

// close finishes the index while the file reaches the disk.
func (f *dataFile) close() error {
	var indexing errgroup.Group
	if f.index != nil {
		f.view.FS.Track(keyindex.Location(f.view.Meta, f.location))
		indexing.Go(func() (err error) {
			defer parallel.Recover(&err)
			f.index.Finish()
			return nil
		})
	}
	out := f.out
	f.out = nil
	return errors.Join(f.buf.Flush(), out.Close(), indexing.Wait())
}

// recordRuns writes the runs after the last row group. In the footer they would be
// parsed by every reader, and rows that changed partition can make as many runs as rows.
func (f *dataFile) recordRuns() error {
	stored, pointer := f.runs.Record(f.size)
	_, _ = f.Write(stored)
	pairs := metadata.NewKeyValueMetadata()
	if err := pairs.Append(scan.ArrivalKey, pointer); err != nil {
		return err
	}
	f.footer.FileMetaData.KeyValueMetadata = slices.Concat(f.footer.FileMetaData.KeyValueMetadata, pairs)
	return nil
}

// trusted drops the bounds of columns for which some row group has values but
// no statistics, as when they are too long. iceberg-go passes over such a
// group, and its bounds would let readers skip the file.
func (f *dataFile) trusted(bounds map[int][]byte) map[int][]byte {
	bounds = maps.Clone(bounds)
	for _, rowGroup := range f.footer.RowGroups {
		for leaf, column := range rowGroup.Columns {
			stats := column.MetaData.Statistics
			bounded := stats != nil && stats.MinValue != nil && stats.MaxValue != nil
			allNull := stats != nil && stats.GetNullCount() == column.MetaData.NumValues
			if !bounded && !allNull {
				delete(bounds, int(f.footer.Schema.Column(leaf).SchemaNode().FieldID()))
			}
		}
	}
	return bounds
}

func (f *dataFile) abort() {
	if f.out != nil {
		_ = f.out.Close()
		f.out = nil
	}
	if f.index != nil {
		f.index.Abort()
	}
}
