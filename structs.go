package medallion

import (
	"context"
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/structs"
)

// SchemaOf returns the columns that the struct T stands for.
//
// Each exported field is a column, named by its `arrow:"name"` tag or else as
// the field is; `arrow:"-"` leaves it out, and embedded structs are flattened.
// Pointers, slices and maps are optional columns, with nil as NULL. All others
// are required.
//
//	bool, string, []byte             boolean, string, binary
//	int8 to int32, uint8, uint16     int
//	int, int64, other unsigned       long
//	float32, float64                 float, double
//	time.Time                        timestamptz, to the microsecond
//	time.Time `arrow:"d,date32"`     date
//	time.Duration `arrow:"t,time64"` time of day
//	decimal.Decimal `arrow:"n,decimal(9,2)"`, from github.com/shopspring/decimal
//	decimal128.Num `arrow:"n,decimal(9,2)"`, the digits without the point
//	uuid.UUID, [N]byte               uuid, fixed
//	struct, slice, map               struct, list, map
func SchemaOf[T any]() (*arrow.Schema, error) {
	schema, err := structs.Schema[T]()
	return schema, wrap(err)
}

// FromStructs returns rows as a batch, which the caller releases.
func FromStructs[T any](ctx context.Context, rows []T) (arrow.RecordBatch, error) {
	rec, err := structs.Encode(ctx, rows)
	return rec, wrap(err)
}

// ToStructs copies the rows of rec into structs. Every field needs a column of
// its name, and other columns are ignored. A NULL that a field cannot hold is
// an error, not a zero.
//
// A value is converted exactly, at any depth, or is an error that names its column.
// So a decimal128.Num gets the scale in its field's tag, and no decimal is ever rounded.
func ToStructs[T any](rec arrow.RecordBatch) ([]T, error) {
	rows, err := structs.Decode[T](nil, rec)
	return rows, wrap(err)
}

// RuleOf makes a [Rule] of a test on structs. T need name only the columns that
// the test reads. As in SQL, the verdict is NULL for a row with a NULL in a field
// that cannot hold one.
func RuleOf[T any](name string, test func(T) bool) Rule {
	return Rule{Name: name, Test: func(ctx context.Context, rows arrow.RecordBatch) (*array.Boolean, error) {
		decode, err := structs.Decoder[T](rows)
		if err != nil {
			return nil, err
		}
		verdicts := array.NewBooleanBuilder(batch.Allocator(ctx))
		defer verdicts.Release()
		var row T
		for i := range int(rows.NumRows()) {
			switch err := decode(&row, i); {
			case errors.Is(err, structs.ErrNull):
				verdicts.AppendNull()
			case err != nil:
				return nil, err
			default:
				verdicts.Append(test(row))
			}
		}
		return verdicts.NewBooleanArray(), nil
	}}
}

func wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("medallion: %w", err)
}
