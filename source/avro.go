package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/apache/arrow-go/v18/arrow"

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
		r := avroReader{skip: skip, yield: yield}
		if err := r.run(ctx, in); err != nil && !errors.Is(err, errStopped) {
			yield(chunk{}, err)
		}
	})
}

var errStopped = errors.New("the consumer has stopped")

type avroReader struct {
	skip  int64
	yield func(chunk, error) bool

	rows  *decode.Rows
	pos   int64 // the records that have been passed
	bytes int   // of those that wait in rows
}

func (r *avroReader) run(ctx context.Context, in *input) error {
	container, schema, err := in.openAvro()
	if err != nil {
		return err
	}
	defer container.Close()
	if r.rows, err = decode.New(schema, decode.Options{Exact: true}); err != nil {
		return err
	}
	for {
		records, data, err := container.Next(r.skip - r.pos)
		switch {
		case errors.Is(err, io.EOF):
			return r.flush(ctx)
		case err != nil:
			return fmt.Errorf("after record %d: %w", r.pos, err)
		case records <= r.skip-r.pos:
			r.pos += records
		default:
			if err := r.block(ctx, container.Type, records, data); err != nil {
				return err
			}
		}
	}
}

// block reads records that nothing but their schema tells apart, so a bad one fails the file.
func (r *avroReader) block(ctx context.Context, t *avrodata.Type, records int64, data []byte) error {
	from := avrodata.Reader{Data: data}
	for range records {
		before := len(from.Data)
		if r.pos < r.skip {
			from.AppendJSON(nil, t)
		} else if err := r.rows.AddAvro(t, &from); err != nil {
			return fmt.Errorf("record %d: %w", r.pos+1, err)
		}
		r.pos++
		r.bytes += before - len(from.Data)
		if r.rows.Len() < avroBatchRows && r.bytes < avroBatchBytes && !r.rows.Full() {
			continue
		}
		if err := r.flush(ctx); err != nil {
			return err
		}
	}
	if err := from.End(); err != nil {
		return fmt.Errorf("the block that ends with record %d: %w", r.pos, err)
	}
	return ctx.Err()
}

func (r *avroReader) flush(ctx context.Context) error {
	r.bytes = 0
	if r.rows.Len() > 0 && !r.yield(chunk{r.rows.Batch(ctx), textfile.Position{Lines: r.pos}}, nil) {
		return errStopped
	}
	return ctx.Err()
}
