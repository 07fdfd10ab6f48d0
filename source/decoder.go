package source

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/origin"
	"github.com/medallion/medallion/internal/rows/structs"
	"github.com/medallion/medallion/internal/run/part"
	"github.com/medallion/medallion/internal/text/decode"
)

// decodeStep is the Step of the records that this package rejects.
const decodeStep = origin.DecodeStep

// DecoderConfig configures a [Decoder].
type DecoderConfig struct {
	// Schema gives the columns to decode. One that is not nullable is required.
	// [NewDecoderOf] takes it from a struct.
	Schema *arrow.Schema

	// Keep names columns to copy from the input rather than decode, such as
	// "ingested_at". One that Schema lacks is added after its columns, and one that
	// the input lacks is decoded after all. "origin" is always to be had.
	Keep []string

	// Header makes records without a header of their own CSV, with this line
	// as theirs. By default they are JSON objects.
	Header string

	// Format is for payloads that name their schema, as package registry makes one.
	Format Format

	// A value for which there is no column is counted in [medallion.Stats.Unknown], and by
	// default left out. At most one of the next three says otherwise.

	// Strict rejects its record.
	Strict bool

	// Rest names a text column that keeps a record's such values as a JSON object, or is
	// NULL. It is added after the others, if Schema lacks it.
	Rest string

	// AddColumns gives the stage's target an optional column for each new top-level field,
	// of the type that its first values have. The decoder also fills all optional columns
	// of the target that Schema lacks, so later steps must pass those on.
	AddColumns bool

	// FolderColumns fills the columns that are named by folders such as dt=2026-06-01 in the
	// path of a record's file.
	FolderColumns bool

	// Dialect says how values are spelled.
	Dialect Dialect
}

// A Format takes records out of a framing. The zero value leaves them as they are.
type Format decode.Format

// A Decoder is the [medallion.Step] from raw records to typed rows. It is safe
// for concurrent use.
//
// Its input needs a column payload, and may have a column header. A record that
// is malformed, lacks a required value, or has a value that does not fit its
// column goes to [medallion.Reject], and never becomes NULL. Its origin is taken
// from the column origin, or from file and line, or from topic, partition and
// offset.
type Decoder struct {
	cfg    DecoderConfig
	opts   decode.Options
	header []byte
	plans  sync.Pool // of *decodePlan, for the sake of their buffers
}

// NewDecoder returns a decoder into cfg.Schema.
func NewDecoder(cfg DecoderConfig) (*Decoder, error) {
	if cfg.Schema == nil || cfg.Schema.NumFields() == 0 {
		return nil, errors.New("source: Schema is required")
	}
	if cfg.Strict && (cfg.Rest != "" || cfg.AddColumns) || cfg.Rest != "" && cfg.AddColumns {
		return nil, errors.New("source: set at most one of Strict, Rest and AddColumns")
	}
	if rest, ok := cfg.Schema.FieldsByName(cfg.Rest); ok && (rest[0].Type.ID() != arrow.STRING || !rest[0].Nullable) {
		return nil, fmt.Errorf("source: Rest names %q, which is no optional text column", cfg.Rest)
	}
	opts, err := cfg.Dialect.options()
	if err != nil {
		return nil, wrap(err)
	}
	opts.Strict, cfg.Keep = cfg.Strict, slices.Clone(cfg.Keep)
	d := &Decoder{cfg: cfg, opts: opts, header: []byte(cfg.Header)}
	if cfg.Header != "" && cfg.Dialect.Delimiter != 0 {
		d.header = []byte(decode.Header{Line: d.header, Delimiter: byte(cfg.Dialect.Delimiter)}.String())
	}
	if _, err := decode.New(cfg.Schema, opts); err != nil {
		return nil, fmt.Errorf("source: Schema: %w", err)
	}
	return d, nil
}

// NewDecoderOf returns a decoder into the columns of the struct T, as
// [medallion.SchemaOf] describes them: a field that is no pointer is required.
func NewDecoderOf[T any](cfg DecoderConfig) (*Decoder, error) {
	if cfg.Schema != nil {
		return nil, errors.New("source: NewDecoderOf takes no Schema")
	}
	var err error
	if cfg.Schema, err = structs.Schema[T](); err != nil {
		return nil, wrap(err)
	}
	return NewDecoder(cfg)
}

// Process implements [medallion.Step].
func (d *Decoder) Process(ctx context.Context, in arrow.RecordBatch) (arrow.RecordBatch, error) {
	origin.Announce(ctx, decodeStep)
	if origin.Bytes(in, origin.Payload) == nil {
		return nil, fmt.Errorf("source: decoding needs a binary or text column %q, and the input has %q",
			origin.Payload, batch.FieldNames(in.Schema()))
	}
	schema, err := d.columns(ctx)
	if err != nil {
		return nil, wrap(err)
	}
	var out arrow.RecordBatch
	if d.cfg.FolderColumns && in.NumRows() > 0 {
		out, err = d.byFolder(ctx, in, schema)
	} else {
		out, err = d.decode(ctx, in, schema)
	}
	return out, wrap(err)
}

// decode returns the good records of in, in the columns of schema and the kept ones.
func (d *Decoder) decode(ctx context.Context, in arrow.RecordBatch, schema *arrow.Schema) (arrow.RecordBatch, error) {
	p, _ := d.plans.Get().(*decodePlan)
	if p == nil || !p.in.Equal(in.Schema()) || !p.given.Equal(schema) {
		var err error
		if p, err = d.plan(in.Schema(), schema); err != nil {
			return nil, err
		}
	}
	p.good, p.strays = p.good[:0], d.newStrays(ctx, p.out)
	defer p.strays.release()
	p.rows.Grow(int(in.NumRows()))

	records := d.recordsOf(in)
	for row := range int(in.NumRows()) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		reason := d.add(ctx, p, records.header(row), records.payload(row))
		if reason == nil {
			p.good = append(p.good, int32(row))
		} else if err := records.reject(ctx, row, reason); err != nil {
			return nil, err
		}
	}
	if err := p.strays.settle(ctx); err != nil {
		return nil, err
	}
	defer d.plans.Put(p)
	out, err := p.finish(ctx, in)
	if err == nil {
		origin.Derive(ctx, in, out, p.good)
	}
	return out, err
}

// add decodes one record, or returns what is wrong with it.
func (d *Decoder) add(ctx context.Context, p *decodePlan, header, payload []byte) (reason error) {
	message := decode.Message{Body: payload}
	if format := decode.Format(d.cfg.Format); !format.Framed() {
		reason = p.rows.Add(header, payload)
	} else if message, reason = format.Open(ctx, payload); reason == nil {
		header, reason = nil, p.rows.AddMessage(message)
	}
	if reason != nil {
		return reason
	}
	p.strays.add(header, message, p.rows.Strays())
	return nil
}

// records are the raw records of a batch.
type records struct {
	in              arrow.RecordBatch
	payload, header func(row int) []byte
	origin          func(row int) string
}

func (d *Decoder) recordsOf(in arrow.RecordBatch) records {
	own := origin.Bytes(in, origin.Header)
	header := func(row int) []byte {
		if own != nil && len(own(row)) > 0 {
			return own(row)
		}
		return d.header
	}
	return records{in, origin.Bytes(in, origin.Payload), header, origin.Of(in)}
}

// reject makes a dead letter of a record, unless the reason is none of its own.
func (r records) reject(ctx context.Context, row int, reason error) error {
	if errors.As(reason, new(decode.Unavailable)) {
		return part.From(ctx).Fail(reason)
	}
	return medallion.Reject(origin.At(ctx, r.in, row), medallion.Rejected{
		Payload: r.payload(row),
		Header:  string(r.header(row)),
		Origin:  r.origin(row),
		Step:    decodeStep,
		Reason:  reason,
	})
}

func wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("source: %w", err)
}
