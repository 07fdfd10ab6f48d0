package main

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/medallion/medallion/internal/rows/batch"
)

// A topic is the path of a file whose lines are the records of one partition. It stands in
// for a broker, so that both sides of a race read the same bytes from the same place.
type topic string

var topicSchema = arrow.NewSchema([]arrow.Field{
	{Name: "topic", Type: arrow.BinaryTypes.String},
	{Name: "partition", Type: arrow.PrimitiveTypes.Int32},
	{Name: "offset", Type: arrow.PrimitiveTypes.Int64},
	{Name: "payload", Type: arrow.BinaryTypes.Binary},
}, nil)

const blockBytes = 8 << 20

// Read reads one block ahead, as a consumer does. A batch is valid until the next.
func (t topic) Read(ctx context.Context) (array.RecordReader, error) {
	return batch.Reader(topicSchema, func(yield func(arrow.RecordBatch, error) bool) {
		ctx, stop := context.WithCancel(ctx)
		defer stop()
		var err error
		batches := make(chan arrow.RecordBatch)
		go func() {
			defer close(batches)
			err = t.send(ctx, batches)
		}()
		for rec := range batches {
			if !batch.Lend(yield, rec, nil) {
				return
			}
		}
		if err != nil {
			yield(nil, err)
		}
	}), nil
}

func (t topic) send(ctx context.Context, batches chan<- arrow.RecordBatch) (err error) {
	file, err := os.Open(string(t))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	block, other := make([]byte, blockBytes), make([]byte, blockBytes)
	for at, offset := int64(0), int64(0); ; block, other = other, block {
		n, err := file.ReadAt(block, at)
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		lines := block[:bytes.LastIndexByte(block[:n], '\n')+1]
		if len(lines) == 0 {
			return nil
		}
		rec := recordsOf(lines, offset)
		at += int64(len(lines))
		offset += rec.NumRows()
		select {
		case batches <- rec:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// recordsOf borrows some whole lines, the first of which has an offset.
func recordsOf(lines []byte, offset int64) arrow.RecordBatch {
	const leastLineBytes = 300
	room := len(lines) / leastLineBytes
	ends, offsets := make([]int32, 1, room+1), make([]int64, 0, room)
	for line := range bytes.Lines(lines) {
		ends = append(ends, ends[len(offsets)]+int32(len(line)))
		offsets = append(offsets, offset+int64(len(offsets)))
	}
	n := len(offsets)
	nameEnds := make([]int32, n+1)
	for i := range nameEnds {
		nameEnds[i] = int32(i * len(topicName))
	}
	column := func(i int, contents ...[]byte) arrow.Array {
		buffers := []*memory.Buffer{nil}
		for _, content := range contents {
			buffers = append(buffers, memory.NewBufferBytes(content))
		}
		return array.MakeFromData(array.NewData(topicSchema.Field(i).Type, n, buffers, nil, 0, 0))
	}
	return array.NewRecordBatch(topicSchema, []arrow.Array{
		column(0, arrow.GetBytes(nameEnds), bytes.Repeat([]byte(topicName), n)),
		column(1, arrow.GetBytes(make([]int32, n))),
		column(2, arrow.GetBytes(offsets)),
		column(3, arrow.GetBytes(ends), lines),
	}, int64(n))
}
