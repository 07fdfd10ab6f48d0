package source

import (
	"context"
	"io"
	"iter"
	"runtime"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/rows/origin"
	"github.com/medallion/medallion/internal/run/part"
	"github.com/medallion/medallion/internal/text/decode"
	"github.com/medallion/medallion/internal/text/textfile"
)

// lanes returns how many blocks of a text file to work on at once. One of them is
// mostly with the consumer.
func (in *input) lanes() int {
	const smallFile, most = 64 << 10, 6
	if in.Size() < smallFile {
		return 1
	}
	return min(runtime.GOMAXPROCS(0)+1, most)
}

func (in *input) openText(ctx context.Context, cfg textfile.Config) (*textfile.Reader, error) {
	return textfile.Open(ctx, io.NewSectionReader(in, 0, in.Size()), in.name, cfg)
}

// A gatherer makes batches of a file's records.
type gatherer interface {
	// add borrows a record, and returns what is wrong with it.
	add(header, record []byte, line int64) (reason error)

	// overhead returns the bytes that a row takes even if its record is empty.
	overhead() int

	// full reports whether the rows have become much larger than their records.
	full() bool

	// batch hands over the records added since the last call.
	batch(ctx context.Context) arrow.RecordBatch
}

// decoded gathers records as typed rows.
type decoded struct {
	rows    *decode.Rows
	unknown part.Counts
}

func (d decoded) add(header, record []byte, _ int64) error {
	if err := d.rows.Add(header, record); err != nil {
		return err
	}
	for _, stray := range d.rows.Strays() {
		d.unknown.Add(stray.Path, 1)
	}
	return nil
}

func (d decoded) overhead() int { return d.rows.Overhead() }

func (d decoded) full() bool { return d.rows.Full() }

func (d decoded) batch(ctx context.Context) arrow.RecordBatch {
	part.From(ctx).CountUnknown(d.unknown)
	return d.rows.Batch(ctx)
}

// A gathering is the work on one block.
type gathering struct {
	gatherer
	rest   []textfile.Record
	after  textfile.Position // of the records before rest
	faults []fault
}

// A fault is a record to reject.
type fault struct {
	*textfile.Record
	reason error // nil if it is too large
}

// gather takes the records of one batch from those that remain of a block.
func (g *gathering) gather(ctx context.Context, header []byte, b *textfile.Block) {
	g.faults = g.faults[:0]
	for i := range g.rest {
		record := &g.rest[i]
		if record.TooLarge {
			g.faults = append(g.faults, fault{Record: record})
			continue
		}
		if reason := g.add(header, record.Text, record.Line); reason != nil {
			g.faults = append(g.faults, fault{record, reason})
		}
		if g.full() || ctx.Err() != nil {
			g.rest, g.after = g.rest[i+1:], record.After
			return
		}
	}
	g.rest, g.after = nil, b.End
}

// text streams the records of a text file from a position on, with each gatherer on a
// lane of its own. Records are rejected in order, just before their batch is due. The
// consumer releases each batch.
func (in *input) text(
	ctx context.Context, cfg textfile.Config, from textfile.Position, gatherers ...gatherer,
) iter.Seq2[chunk, error] {
	return func(yield func(chunk, error) bool) {
		if err := in.readText(ctx, cfg, from, gatherers, yield); err != nil {
			yield(chunk{}, err)
		}
	}
}

func (in *input) readText(
	ctx context.Context, cfg textfile.Config, from textfile.Position, gatherers []gatherer, yield func(chunk, error) bool,
) error {
	r, err := in.openText(ctx, cfg)
	if err != nil {
		return err
	}
	defer r.Close()
	if err := r.Resume(from); err != nil {
		return err
	}
	work := make([]gathering, len(gatherers))
	lanes := textfile.Lanes{Count: len(work), Overhead: len(r.Header) + gatherers[0].overhead()}
	lanes.Prepare = func(ctx context.Context, b *textfile.Block) {
		g := &work[b.Lane]
		g.gatherer, g.rest = gatherers[b.Lane], b.Records
		g.gather(ctx, r.Header, b)
	}
	for b, err := range r.Blocks(lanes) {
		if err != nil {
			return err
		}
		for g := &work[b.Lane]; ; g.gather(ctx, r.Header, b) {
			if err := in.rejectAll(ctx, g.faults, r.Header, cfg); err != nil {
				return err
			}
			if !yield(chunk{g.batch(ctx), g.after}, nil) {
				return nil
			}
			if len(g.rest) == 0 {
				break
			}
		}
	}
	return nil
}

func (in *input) rejectAll(ctx context.Context, faults []fault, header []byte, cfg textfile.Config) error {
	for _, f := range faults {
		bad := medallion.Rejected{Payload: f.Text, Header: string(header), Step: decodeStep, Reason: f.reason}
		if f.TooLarge {
			// With no header and the mark at its end, the excerpt can never pass for a whole record.
			excerpt := strings.ToValidUTF8(string(f.Text), "") + "..."
			bad = medallion.Rejected{Payload: []byte(excerpt), Step: origin.ReadStep, Reason: cfg.TooLarge()}
		}
		if err := in.reject(ctx, f.Line, bad); err != nil {
			return err
		}
	}
	return ctx.Err()
}
