package structs

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// A timestamp holds the times from its minimum up to its end.
var (
	minMicros = time.UnixMicro(math.MinInt64)
	endMicros = time.UnixMicro(math.MaxInt64).Add(time.Microsecond)
	minNanos  = time.Unix(0, math.MinInt64)
	endNanos  = time.Unix(0, math.MaxInt64).Add(time.Nanosecond)
)

func appendTimestamp(b *array.TimestampBuilder, v reflect.Value) error {
	t, _ := reflect.TypeAssert[time.Time](v)
	inNanos := b.Type().(*arrow.TimestampType).Unit == arrow.Nanosecond
	switch {
	case inNanos && !t.Before(minNanos) && t.Before(endNanos):
		b.Append(arrow.Timestamp(t.UnixNano()))
	case !inNanos && !t.Before(minMicros) && t.Before(endMicros):
		b.Append(arrow.Timestamp(t.UnixMicro()))
	default:
		return fmt.Errorf("%s is out of range for a timestamp", t)
	}
	return nil
}

// withUnitsOf gives the timestamps in fields nanoseconds where columns have them. It
// changes fields, and returns it.
func withUnitsOf(fields, columns []arrow.Field) []arrow.Field {
	for i, f := range fields {
		if at := slices.IndexFunc(columns, func(c arrow.Field) bool { return c.Name == f.Name }); at >= 0 {
			fields[i] = withUnitOf(f, columns[at].Type)
		}
	}
	return fields
}

func withUnitOf(f arrow.Field, column arrow.DataType) arrow.Field {
	if f.Type.ID() != column.ID() {
		return f
	}
	switch dt := f.Type.(type) {
	case *arrow.TimestampType:
		if column.(*arrow.TimestampType).Unit == arrow.Nanosecond {
			f.Type = arrow.FixedWidthTypes.Timestamp_ns
		}
	case *arrow.StructType:
		f.Type = arrow.StructOf(withUnitsOf(dt.Fields(), column.(*arrow.StructType).Fields())...)
	case *arrow.ListType:
		f.Type = arrow.ListOfField(withUnitOf(dt.ElemField(), column.(*arrow.ListType).Elem()))
	case *arrow.MapType:
		other := column.(*arrow.MapType)
		key := withUnitOf(dt.KeyField(), other.KeyType())
		f.Type = arrow.MapOfFields(key, withUnitOf(dt.ItemField(), other.ItemType()))
	}
	return f
}
