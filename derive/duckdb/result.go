//go:build duckdb_arrow

package duckdb

import (
	"context"
	"errors"
	"fmt"
	"math"
	"regexp"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/medallion/medallion/internal/rows/batch"
)

var (
	// In Arrow these wrap around, gain padding and lose their offset, and pass for other types.
	lossyType = regexp.MustCompile(`\b(UHUGEINT|BIT|TIME WITH TIME ZONE)\b`)

	quotedText = regexp.MustCompile(`"[^"]*"|'[^']*'`)
)

// checkQuery refuses all but one SELECT whose types Arrow can carry. It runs none of it.
func (db *database) checkQuery(ctx context.Context, query string) error {
	// Unlike the driver's other calls, Prepare takes only one statement.
	statement, err := db.conn.Prepare(query)
	if err != nil {
		return fmt.Errorf("the query must be one valid SELECT: %w", err)
	}
	if err := statement.Close(); err != nil {
		return err
	}
	columns, err := db.query(ctx, "DESCRIBE "+query)
	if err != nil {
		return fmt.Errorf("the query must be one valid SELECT: %w", err)
	}
	defer columns.Release()
	names, types := columns.Column(0), columns.Column(1)
	for i := range names.Len() {
		if lossy := lossyType.FindString(quotedText.ReplaceAllString(types.ValueStr(i), "")); lossy != "" {
			return fmt.Errorf("column %q has the type %s, which no table has; cast it", names.ValueStr(i), lossy)
		}
	}
	return nil
}

// storable checks a result's times, and puts those without a zone in UTC, as DuckDB
// would. From there they convert to both kinds of timestamp.
func storable(ctx context.Context, result arrow.RecordBatch) (arrow.RecordBatch, error) {
	fields := fieldsInUTC(result.Schema().Fields())
	return batch.Build(arrow.NewSchema(fields, nil), int(result.NumRows()), func(i int) (col arrow.Array, err error) {
		if err = checkTimes(result.Column(i)); err == nil {
			col, err = batch.Cast(ctx, result.Column(i), fields[i].Type)
		}
		if err != nil {
			return nil, fmt.Errorf("column %q: %w", fields[i].Name, err)
		}
		return col, nil
	})
}

// fieldsInUTC changes fields, and returns them.
func fieldsInUTC(fields []arrow.Field) []arrow.Field {
	for i, f := range fields {
		fields[i].Type = inUTC(f.Type)
	}
	return fields
}

func inUTC(dt arrow.DataType) arrow.DataType {
	switch dt := dt.(type) {
	case *arrow.TimestampType:
		return &arrow.TimestampType{Unit: dt.Unit, TimeZone: "UTC"}
	case *arrow.StructType:
		return arrow.StructOf(fieldsInUTC(dt.Fields())...)
	case *arrow.MapType:
		return arrow.MapOf(inUTC(dt.KeyType()), inUTC(dt.ItemType()))
	case arrow.ListLikeType:
		return arrow.ListOf(inUTC(dt.Elem()))
	}
	return dt
}

var (
	errInfinite = errors.New("no table holds an infinite date or timestamp; make it NULL")
	errEndOfDay = errors.New("no table holds the time 24:00:00")
)

// checkTimes refuses the values that only DuckDB has, which Arrow takes for ordinary ones.
func checkTimes(arr arrow.Array) error {
	switch a := arr.(type) {
	case *array.Date32:
		return refuse(a, a.Date32Values(), math.MaxInt32, errInfinite)
	case *array.Timestamp:
		return refuse(a, a.TimestampValues(), math.MaxInt64, errInfinite)
	case *array.Time64:
		day := 24 * time.Hour / a.DataType().(*arrow.Time64Type).Unit.Multiplier()
		return refuse(a, a.Time64Values(), arrow.Time64(day), errEndOfDay)
	case array.ListLike:
		return checkTimes(a.ListValues())
	case *array.Struct:
		for i := range a.NumField() {
			if err := checkTimes(a.Field(i)); err != nil {
				return err
			}
		}
	}
	return nil
}

// refuse returns err if arr holds a value or its negative.
func refuse[T ~int32 | ~int64](arr arrow.Array, values []T, value T, err error) error {
	for row, v := range values {
		if (v == value || v == -value) && arr.IsValid(row) {
			return err
		}
	}
	return nil
}
