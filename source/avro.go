package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/parallel"
	"github.com/medallion/medallion/internal/text/avrodata"
	"github.com/medallion/medallion/internal/text/decode"
	"github.com/medallion/medallion/internal/text/textfile"
)

// A batch of Avro ends at whichever of these it reaches first.
const (
	avroBatchRows  = 32 << 10
	avroBatchBytes = 4 << 20
)

// openAvro reads the header of a container file. The caller closes that.
func (in *input) openAvro() (*avrodata.Container, *arrow.Schema, error) {
	container, err := avrodata.OpenContainer(io.NewSectionReader(in, 0, in.Size()))
	if err != nil {
		return nil, nil, err
	}
	schema, err := container.Type.Columns()
	if err != nil {
		container.Close()
		return nil, nil, err
	}
	return container, schema, nil
}

// avroRows is [input.parquetRows] for an Avro container file.
func (in *input) avroRows(ctx context.Context, skip int64, _ *arrow.Schema) iter.Seq2[chunk, error] {
	return ahead(func(yield func(chunk, error) bool) {
		if err := in.readAvro(ctx, skip, yield); err != nil && !errors.Is(err, errStopped) {
			yield(chunk{}, err)
		}
	})
}

var errStopped = errors.New("the consumer has stopped")

// readAvro deals a file's blocks out to some lanes, which decode side by side.
func (in *input) readAvro(ctx context.Context, skip int64, yield func(chunk, error) bool) error {
	container, schema, err := in.openAvro()
	if err != nil {
		return err
	}
	defer container.Close()
	lanes := make([]avroLane, in.lanes())
	for i := range lanes {
		lanes[i] = avroLane{t: container.Type, skip: skip}
		if lanes[i].rows, err = decode.New(schema, decode.Options{Exact: true}); err != nil {
			return err
		}
	}
	var pos int64
	for err == nil {
		dealt := 0
		for bytes := 0; dealt < len(lanes) && bytes < len(lanes)*avroBatchBytes && err == nil; dealt++ {
			pos, err = lanes[dealt].take(container, pos)
			bytes += len(lanes[dealt].data)
		}
		if err := yieldLanes(ctx, lanes[:dealt], yield); err != nil {
			return err
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return fmt.Errorf("after record %d: %w", pos, err)
}

// yieldLanes decodes one batch of each lane ahead. That is all of it, unless a block is very large.
func yieldLanes(ctx context.Context, lanes []avroLane, yield func(chunk, error) bool) error {
	batches, faults := make([]arrow.RecordBatch, len(lanes)), make([]error, len(lanes))
	defer batch.Release(batches)
	err := parallel.For(ctx, len(lanes), func(ctx context.Context, i int) error {
		batches[i], faults[i] = lanes[i].next(ctx)
		return nil
	})
	if err != nil {
		return err
	}
	for i := range lanes {
		rec, err := batches[i], faults[i]
		batches[i] = nil
		for ; rec != nil; rec, err = lanes[i].next(ctx) {
			if !yield(chunk{rec, textfile.Position{Lines: lanes[i].pos}}, nil) {
				return errStopped
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// An avroLane decodes some blocks in a row.
type avroLane struct {
	t    *avrodata.Type
	skip int64 // of the file's records
	rows *decode.Rows

	data   []byte
	blocks []avroBlock // those that remain
	pos    int64       // the file's records that have been passed
}

type avroBlock struct {
	from avrodata.Reader
	end  int64 // the position after its last record
}

// take reads about half a batch of blocks, from a position on, and returns the position after them.
func (l *avroLane) take(container *avrodata.Container, pos int64) (int64, error) {
	l.data, l.blocks, l.pos = l.data[:0], nil, pos
	for pos-l.pos < avroBatchRows/2 && len(l.data) < avroBatchBytes/2 && len(l.blocks) < avroBatchRows {
		block, err := container.Next(l.skip - pos)
		if err != nil {
			return pos, err
		}
		pos += block.Records
		if block.Skipped {
			l.pos = pos
			continue
		}
		l.data = append(l.data, block.Data...)
		own := l.data[len(l.data)-len(block.Data):]
		l.blocks = append(l.blocks, avroBlock{avrodata.Reader{Data: own}, pos})
	}
	return pos, nil
}

// next returns the lane's next batch, or nil. Nothing but their schema tells records apart,
// so a bad one fails the file.
func (l *avroLane) next(ctx context.Context) (arrow.RecordBatch, error) {
	for bytes := 0; len(l.blocks) > 0 && l.rows.Len() < avroBatchRows && bytes < avroBatchBytes && !l.rows.Full(); {
		b := &l.blocks[0]
		before := len(b.from.Data)
		switch {
		case l.pos == b.end:
			if err := b.from.End(); err != nil {
				return nil, fmt.Errorf("the block that ends with record %d: %w", l.pos, err)
			}
			l.blocks = l.blocks[1:]
			continue
		case l.pos < l.skip:
			b.from.AppendJSON(nil, l.t)
		default:
			if err := l.rows.AddAvro(l.t, &b.from); err != nil {
				return nil, fmt.Errorf("record %d: %w", l.pos+1, err)
			}
			bytes += before - len(b.from.Data)
		}
		l.pos++
	}
	if err := ctx.Err(); err != nil || l.rows.Len() == 0 {
		return nil, err
	}
	return l.rows.Batch(ctx), nil
}
