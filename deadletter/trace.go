package deadletter

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/klauspost/compress/zstd"

	"github.com/medallion/medallion/internal/rows/arrowipc"
	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/origin"
)

// A trace is what a letter remembers of its row's way through a stage.
type trace struct {
	// Source is the source's row with all of its columns or, if the link to it was
	// lost, only the columns. It is Arrow's stream format in Zstandard.
	Source []byte `json:"source,omitempty"`

	// The rest is as in [origin.Link].
	AsGiven bool     `json:"as_given,omitempty"`
	Before  []string `json:"before,omitempty"`
}

// follow gives a new letter its trace and its raw record.
func (e *entry) follow(ctx context.Context, link origin.Link) error {
	e.Trace = &trace{AsGiven: link.AsGiven, Before: link.Before}
	if link.Source == nil {
		return nil
	}
	var rows []int32
	if link.Holds() {
		rows = append(rows, int32(link.Row))
		e.keepRaw(link)
	}
	source, err := batch.Copy(ctx, link.Source, rows)
	if err != nil {
		return err
	}
	defer source.Release()
	e.Trace.Source, err = pack(source)
	return err
}

// keepRaw sets Raw from a link that holds, unless the payload is that record already.
func (e *entry) keepRaw(link origin.Link) {
	record := origin.Records(link.Source)(link.Row)
	firstStep := append(slices.Clone(link.Before), e.Step)[0]
	if payload := origin.Bytes(link.Source, origin.Payload); payload != nil && firstStep == origin.DecodeStep {
		record.Payload = payload(link.Row) // It is raw to the decoder, whatever lies beside it.
	}
	if !bytes.Equal(record.Payload, e.Payload) {
		e.Raw = &Raw{Payload: slices.Clone(record.Payload), Header: text(record.Header), Origin: text(record.Origin)}
	}
}

// packWindow is how far back the compression of a trace may refer.
const packWindow = 8 << 20

var packer = sync.OnceValue(func() *zstd.Encoder {
	// It does not fail with these options.
	w, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderConcurrency(1))
	return w
})

// unpackers decode as a stream, since DecodeAll allocates whatever size a frame claims.
var unpackers = sync.Pool{New: func() any {
	r, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(packWindow))
	return r
}}

func pack(rec arrow.RecordBatch) ([]byte, error) {
	var stream bytes.Buffer
	w := ipc.NewWriter(&stream, ipc.WithSchema(rec.Schema()))
	if err := errors.Join(w.Write(rec), w.Close()); err != nil {
		return nil, err
	}
	return packer().EncodeAll(stream.Bytes(), nil), nil
}

// unpack is the reverse of pack. The caller releases the batch.
func unpack(ctx context.Context, packed []byte) (rec arrow.RecordBatch, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("its trace is damaged: %w", err)
		}
	}()
	unpacker := unpackers.Get().(*zstd.Decoder)
	defer unpackers.Put(unpacker)
	if err := unpacker.Reset(bytes.NewReader(packed)); err != nil {
		return nil, err
	}
	stream, err := io.ReadAll(unpacker)
	if err != nil {
		return nil, err
	}
	for rec, err := range arrowipc.Read(ctx, stream) {
		if err != nil {
			return nil, err
		}
		return batch.Retained(rec), nil
	}
	return nil, io.ErrUnexpectedEOF
}
