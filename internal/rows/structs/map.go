package structs

import (
	"context"
	"errors"

	"github.com/apache/arrow-go/v18/arrow"
)

// Map calls fn for each row of in, and returns the results with the row that each was
// made of. A row that cannot be decoded, or for which fn fails, goes to failed, and
// is left out if that returns nil.
func Map[In, Out any](
	ctx context.Context, in arrow.RecordBatch,
	fn func(context.Context, In) (Out, error), failed func(row int, err error) error,
) (results []Out, rows []int32, err error) {
	if _, err := Schema[Out](); err != nil {
		return nil, nil, err
	}
	return Apply(ctx, in, fn, failed)
}

// Apply is [Map] for results of any type.
func Apply[In, Out any](
	ctx context.Context, in arrow.RecordBatch,
	fn func(context.Context, In) (Out, error), failed func(row int, err error) error,
) (results []Out, rows []int32, err error) {
	decode, err := Decoder[In](in)
	if err != nil {
		return nil, nil, err
	}
	if fn == nil {
		return nil, nil, errors.New("the step's function is nil")
	}
	results, rows = make([]Out, 0, in.NumRows()), make([]int32, 0, in.NumRows())
	for row := range int(in.NumRows()) {
		var (
			value  In
			result Out
		)
		if err = decode(&value, row); err == nil {
			result, err = fn(ctx, value)
		}
		if err == nil {
			results, rows = append(results, result), append(rows, int32(row))
		} else if err := failed(row, err); err != nil {
			return nil, nil, err
		}
		if err := ctx.Err(); err != nil {
			return nil, nil, err
		}
	}
	return results, rows, nil
}
