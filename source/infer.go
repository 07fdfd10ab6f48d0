package source

import (
	"cmp"
	"context"
	"fmt"

	"github.com/medallion/medallion/internal/text/decode"
	"github.com/medallion/medallion/internal/text/hints"
	"github.com/medallion/medallion/internal/text/textfile"
)

// infer shows the records of a text file to an inference, as far as it needs them. Each
// lane has a scout, and the inference sees only the blocks that were news to theirs.
func (in *input) infer(ctx context.Context, cfg textfile.Config, inference *decode.Inference, types bool) error {
	r, err := in.openText(ctx, cfg)
	if err != nil {
		return err
	}
	defer r.Close()
	if r.Header != nil {
		if open, err := inference.Header(r.Header); err != nil || !open || !types {
			return err
		}
	}
	show := func(ctx context.Context, b *textfile.Block, to *decode.Inference) error {
		for i := range b.Records {
			record := &b.Records[i]
			if record.TooLarge {
				return fmt.Errorf("line %d: %w", record.Line, cfg.TooLarge())
			}
			if err := cmp.Or(ctx.Err(), to.Add(record.Text, r.Header == nil)); err != nil {
				return err
			}
		}
		return nil
	}
	scouts := inference.Scouts(in.lanes(), r.Header)
	news := make([]bool, len(scouts))
	scout := func(ctx context.Context, b *textfile.Block) {
		news[b.Lane] = scouts[b.Lane].Learns(func(seen *decode.Inference) error { return show(ctx, b, seen) })
	}
	for b, err := range r.Blocks(textfile.Lanes{Count: len(scouts), Prepare: scout}) {
		if err == nil && (news[b.Lane] || inference.Respelled()) {
			err = show(ctx, b, inference)
		}
		if err != nil {
			return err
		}
		if !types && hints.From(ctx).Fails && inference.HasAllGiven() {
			break
		}
	}
	return nil
}
