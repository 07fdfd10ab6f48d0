package source

import (
	"context"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/structs"
)

// A Record is one raw row of a file, as [Files] yields it and a [Decoder] takes
// it. lake.EnsureTableOf[source.Record] makes the Bronze table that holds them.
type Record struct {
	// Payload is the record's bytes without its line end. UTF-16 has become UTF-8,
	// and a row of a Parquet file is a JSON object.
	Payload []byte `arrow:"payload"`

	// Header is a CSV file's header line, after any notes on how the file spells
	// its values. It is empty for JSON.
	Header string `arrow:"header"`

	// File is the file's path below the source's folder, with forward slashes.
	File string `arrow:"file"`

	// Line is where the record starts, from 1. In a Parquet file it is the row.
	Line int64 `arrow:"line"`

	// IngestedAt is when the read began.
	IngestedAt time.Time `arrow:"ingested_at"`
}

var recordSchema, _ = structs.Schema[Record]() // Its fields all have column types.

// raw gathers the records of one file as they are.
type raw struct {
	*array.RecordBuilder
	file []byte
	now  arrow.Timestamp
}

func newRaw(ctx context.Context, file string, now time.Time) raw {
	return raw{array.NewRecordBuilder(batch.Allocator(ctx), recordSchema), []byte(file), arrow.Timestamp(now.UnixMicro())}
}

func (r raw) add(header, record []byte, line int64) error {
	r.Field(0).(*array.BinaryBuilder).Append(record)
	r.Field(1).(*array.StringBuilder).BinaryBuilder.Append(header)
	r.Field(2).(*array.StringBuilder).BinaryBuilder.Append(r.file)
	r.Field(3).(*array.Int64Builder).Append(line)
	r.Field(4).(*array.TimestampBuilder).Append(r.now)
	return nil
}

func (r raw) overhead() int { return len(r.file) }

func (raw) full() bool { return false }

// fromRows returns typed rows as JSON records.
func (r raw) fromRows(rec arrow.RecordBatch, first int64) (arrow.RecordBatch, error) {
	for row := range int(rec.NumRows()) {
		if err := r.add(nil, batch.RowJSON(rec, row), first+int64(row)); err != nil {
			return nil, err
		}
	}
	return r.NewRecordBatch(), nil
}

func (r raw) batch(context.Context) arrow.RecordBatch { return r.NewRecordBatch() }
