package source

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/origin"
	"github.com/medallion/medallion/internal/rows/structs"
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

	// Strict rejects a record that has a value for which there is no column. By
	// default such values are ignored.
	Strict bool

	// Dialect says how values are spelled.
	Dialect Dialect
}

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
	payload, header := origin.Bytes(in, origin.Payload), origin.Bytes(in, origin.Header)
	originOf := origin.Of(in)
	if payload == nil {
		return nil, fmt.Errorf("source: decoding needs a binary or text column %q, and the input has %q",
			origin.Payload, batch.FieldNames(in.Schema()))
	}
	p, _ := d.plans.Get().(*decodePlan)
	if p == nil || !p.in.Equal(in.Schema()) {
		var err error
		if p, err = d.plan(in.Schema()); err != nil {
			return nil, wrap(err)
		}
	}

	p.good = p.good[:0]
	p.rows.Grow(int(in.NumRows()))
	for row := range int(in.NumRows()) {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		h := d.header
		if header != nil && len(header(row)) > 0 {
			h = header(row)
		}
		reason := p.rows.Add(h, payload(row))
		if reason == nil {
			p.good = append(p.good, int32(row))
			continue
		}
		bad := medallion.Rejected{
			Payload: payload(row),
			Header:  string(h),
			Origin:  originOf(row),
			Step:    decodeStep,
			Reason:  reason,
		}
		if err := medallion.Reject(origin.At(ctx, in, row), bad); err != nil {
			return nil, wrap(err)
		}
	}
	defer d.plans.Put(p)
	out, err := p.finish(ctx, in)
	if err != nil {
		return nil, wrap(err)
	}
	origin.Derive(ctx, in, out, p.good)
	return out, nil
}

// A decodePlan decodes batches of one schema.
type decodePlan struct {
	in, out *arrow.Schema
	kept    []string
	rows    *decode.Rows
	good    []int32 // the input rows that rows holds
}

func (d *Decoder) plan(in *arrow.Schema) (*decodePlan, error) {
	p, fields := &decodePlan{in: in}, d.cfg.Schema.Fields()
	for _, name := range d.cfg.Keep {
		from := arrow.Field{Name: name, Type: arrow.BinaryTypes.String, Nullable: true}
		at := slices.IndexFunc(fields, func(f arrow.Field) bool { return f.Name == name })
		switch found, ok := in.FieldsByName(name); {
		case name == origin.Column:
		case ok:
			from = found[0]
		case at >= 0:
			continue
		default:
			return nil, fmt.Errorf("Keep names %q, which is neither in Schema nor among the input's columns %q",
				name, batch.FieldNames(in))
		}
		p.kept = append(p.kept, name)
		if at < 0 {
			fields = append(fields, from)
		} else if err := batch.CheckCast(name, from.Type, fields[at].Type); err != nil {
			return nil, fmt.Errorf("Keep: %w", err)
		}
	}
	p.out = arrow.NewSchema(fields, nil)
	decoded := slices.DeleteFunc(p.out.Fields(), func(f arrow.Field) bool { return slices.Contains(p.kept, f.Name) })
	var err error
	p.rows, err = decode.New(arrow.NewSchema(decoded, nil), d.opts)
	return p, err
}

// finish joins the decoded columns with the kept ones.
func (p *decodePlan) finish(ctx context.Context, in arrow.RecordBatch) (arrow.RecordBatch, error) {
	decoded := p.rows.Batch(ctx)
	defer decoded.Release()
	return batch.Build(p.out, len(p.good), func(i int) (arrow.Array, error) {
		f := p.out.Field(i)
		if !slices.Contains(p.kept, f.Name) {
			return batch.Retained(decoded.Column(decoded.Schema().FieldIndices(f.Name)[0])), nil
		}
		col, err := p.keep(ctx, in, f.Name)
		if err != nil {
			return nil, err
		}
		defer col.Release()
		return batch.Cast(ctx, col, f.Type)
	})
}

func (p *decodePlan) keep(ctx context.Context, in arrow.RecordBatch, name string) (arrow.Array, error) {
	if name == origin.Column {
		b, originOf := array.NewStringBuilder(batch.Allocator(ctx)), origin.Of(in)
		defer b.Release()
		for _, row := range p.good {
			b.Append(originOf(int(row)))
		}
		return b.NewArray(), nil
	}
	col := in.Column(in.Schema().FieldIndices(name)[0])
	if len(p.good) == col.Len() {
		return batch.Retained(col), nil
	}
	refs := make([]batch.Ref, len(p.good))
	for i, row := range p.good {
		refs[i].Row = row
	}
	return batch.Gather(ctx, []arrow.Array{col}, refs)
}

func wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("source: %w", err)
}
