package source

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/origin"
	"github.com/medallion/medallion/internal/text/decode"
)

// A decodePlan decodes batches of one schema into some given columns.
type decodePlan struct {
	in, given, out *arrow.Schema
	kept           []string
	rest           string

	// The batch at hand.
	rows   *decode.Rows
	good   []int32 // the input rows that rows holds
	strays *strays
}

func (d *Decoder) plan(in, given *arrow.Schema) (*decodePlan, error) {
	p, fields := &decodePlan{in: in, given: given, rest: d.cfg.Rest}, given.Fields()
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
	if p.rest != "" && !given.HasField(p.rest) {
		fields = append(fields, arrow.Field{Name: p.rest, Type: arrow.BinaryTypes.String, Nullable: true})
	}
	p.out = arrow.NewSchema(fields, nil)
	notDecoded := func(f arrow.Field) bool { return slices.Contains(p.kept, f.Name) || p.isRest(f) }
	var err error
	p.rows, err = decode.New(arrow.NewSchema(slices.DeleteFunc(p.out.Fields(), notDecoded), nil), d.opts)
	return p, err
}

func (p *decodePlan) isRest(f arrow.Field) bool { return p.rest != "" && f.Name == p.rest }

// finish joins the decoded columns with the kept ones.
func (p *decodePlan) finish(ctx context.Context, in arrow.RecordBatch) (arrow.RecordBatch, error) {
	decoded := p.rows.Batch(ctx)
	defer decoded.Release()
	return batch.Build(p.out, len(p.good), func(i int) (arrow.Array, error) {
		f := p.out.Field(i)
		switch {
		case p.isRest(f):
			return p.strays.rest.NewArray(), nil
		case !slices.Contains(p.kept, f.Name):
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
