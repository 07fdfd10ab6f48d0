package medallion

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/medallion/medallion/internal/rows/origin"
	"github.com/medallion/medallion/internal/rows/structs"
)

// A Step transforms one batch into another.
type Step interface {
	// Process borrows in and returns a batch that the caller releases. The
	// result may have no rows. Its schema depends only on the schema of in.
	Process(ctx context.Context, in arrow.RecordBatch) (arrow.RecordBatch, error)
}

// StepFunc makes a [Step] of a function.
type StepFunc func(ctx context.Context, in arrow.RecordBatch) (arrow.RecordBatch, error)

// Process calls f.
func (f StepFunc) Process(ctx context.Context, in arrow.RecordBatch) (arrow.RecordBatch, error) {
	return f(ctx, in)
}

// Map returns a step that calls fn once for each row. In and Out are structs, as
// [SchemaOf] describes them, and In need name only the columns that fn reads. An
// error fails the run; to set the row aside instead, use deadletter.Map.
func Map[In, Out any](fn func(ctx context.Context, row In) (Out, error)) Step {
	return StepFunc(func(ctx context.Context, in arrow.RecordBatch) (arrow.RecordBatch, error) {
		results, rows, err := structs.Map(ctx, in, fn, func(_ int, err error) error { return err })
		if err != nil {
			return nil, wrap(err)
		}
		out, err := structs.Encode(ctx, results)
		if err != nil {
			return nil, wrap(err)
		}
		origin.Derive(ctx, in, out, rows)
		return out, nil
	})
}

// FlatMap is [Map] for a function that makes any number of rows of each, such as the
// lines of an order. If a later step rejects one of them, its dead letter holds that
// row alone, so a replay does not repeat the others.
func FlatMap[In, Out any](fn func(ctx context.Context, row In) ([]Out, error)) Step {
	return StepFunc(func(ctx context.Context, in arrow.RecordBatch) (arrow.RecordBatch, error) {
		results, _, err := structs.Apply(ctx, in, fn, func(_ int, err error) error { return err })
		if err != nil {
			return nil, wrap(err)
		}
		out, err := structs.Encode(ctx, slices.Concat(results...))
		return out, wrap(err)
	})
}

// A Wrapper is a source, step or rejecter that calls others, such as to time them.
// A stage looks through it, so what it wraps joins the commit and adds to the stats.
//
// A struct that embeds a part by its own type has that part's methods, and needs no Unwrap.
type Wrapper interface {
	// Unwrap returns the parts that the wrapper calls. It must pass them the context
	// that it is given.
	Unwrap() []any
}

// A Source yields the rows that a run has yet to process.
//
// A source that remembers its position is also a [Participant]. The position
// that it saves covers exactly the batches handed out so far, so a caller may
// stop after any batch, commit, and read on.
type Source interface {
	// Read returns the rows from the current position up to the end of what is
	// available now. The caller releases the reader.
	Read(ctx context.Context) (array.RecordReader, error)
}

// A Rule is a named test that rows must pass.
type Rule struct {
	// Name labels the rule's counts.
	Name string

	// Test borrows rows and returns one verdict per row, in an array that the
	// caller releases. A row passes on true; it fails on false and on NULL.
	Test func(ctx context.Context, rows arrow.RecordBatch) (*array.Boolean, error)
}
