package scan

import (
	"context"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/metadata"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/table/int96"
)

var int96Bytes = &arrow.FixedSizeBinaryType{ByteWidth: parquet.Int96SizeBytes}

// readMetadata returns a footer by which INT96 timestamps read as bytes, and whether it has any.
func readMetadata(in source) (footer *metadata.FileMetaData, hasInt96 bool, err error) {
	reader, err := file.NewParquetReader(in)
	if err != nil {
		return nil, false, err
	}
	if !int96.Expose(reader.MetaData()) {
		return reader.MetaData(), false, nil
	}
	data, err := reader.MetaData().Serialize(context.Background()) // It works in memory.
	if err != nil {
		return nil, false, err
	}
	if footer, err = metadata.NewFileMetaData(data, nil); err != nil {
		return nil, false, err
	}
	footer.SetSourceFileSize(reader.MetaData().GetSourceFileSize())
	return footer, true, nil
}

func (p *Parquet) fromInt96(
	ctx context.Context, stored *array.FixedSizeBinary, dt *arrow.TimestampType,
) (arrow.Array, error) {
	hybrid := int96.UsesHybridCalendar(p.Meta)
	b := array.NewTimestampBuilder(batch.Allocator(ctx), dt)
	defer b.Release()
	b.Reserve(stored.Len())
	for i := range stored.Len() {
		switch v := stored.Value(i); {
		case stored.IsNull(i):
			b.AppendNull()
		case hybrid && int96.BeforeGregorian(v):
			return nil, fmt.Errorf("it %w", int96.ErrJulian)
		case dt.Unit == arrow.Microsecond:
			b.UnsafeAppend(arrow.Timestamp(int96.Micros(v)))
		default:
			nanos, err := parquet.Int96(v).ToTimestamp()
			if err != nil {
				return nil, err
			}
			b.UnsafeAppend(nanos)
		}
	}
	return b.NewArray(), nil
}
