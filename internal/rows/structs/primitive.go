package structs

import (
	"fmt"
	"math"
	"reflect"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/google/uuid"

	"github.com/medallion/medallion/internal/rows/batch"
)

// exactly returns a setter for fields of type V, or nil if t is another type.
func exactly[V any](t reflect.Type, value func(row int) (V, error)) setter {
	if t != reflect.TypeFor[V]() {
		return nil
	}
	return func(v reflect.Value, row int) (err error) {
		p, _ := reflect.TypeAssert[*V](v.Addr())
		*p, err = value(row)
		return err
	}
}

// primitiveSetter returns nil if a field cannot hold the kind of value that arr has.
func primitiveSetter(t reflect.Type, option string, arr arrow.Array) setter {
	switch a := arr.(type) {
	case *array.Boolean:
		if t.Kind() == reflect.Bool {
			return func(v reflect.Value, row int) error { v.SetBool(a.Value(row)); return nil }
		}
	case *array.Float32:
		if t.Kind() == reflect.Float32 || t.Kind() == reflect.Float64 {
			return func(v reflect.Value, row int) error { v.SetFloat(float64(a.Value(row))); return nil }
		}
	case *array.Float64:
		if t.Kind() == reflect.Float64 {
			return func(v reflect.Value, row int) error { v.SetFloat(a.Value(row)); return nil }
		}
	case *array.Timestamp:
		return timestampSetter(t, a)
	case *array.Date32:
		return exactly(t, func(row int) (time.Time, error) { return midnight(a.Value(row)), nil })
	case *array.Time64:
		return timeOfDaySetter(t, a)
	case *array.Decimal128:
		return decimalSetter(t, option, a)
	case *array.String, *array.LargeString, *array.StringView:
		return textSetter(t, batch.BytesOf(arr))
	default:
		if value := batch.BytesOf(arr); value != nil {
			return bytesSetter(t, value)
		}
		if option == "" { // A bare number does not say in which unit it is a time of day.
			return integerSetter(t, arr)
		}
	}
	return nil
}

// midnight is several times quicker than the date's own ToTime.
func midnight(day arrow.Date32) time.Time { return time.Unix(int64(day)*secondsInDay, 0).UTC() }

func timestampSetter(t reflect.Type, arr *array.Timestamp) setter {
	const maxSeconds = 1 << 62 // A time.Time wraps around not far beyond.
	unit := arr.DataType().(*arrow.TimestampType).Unit
	return exactly(t, func(row int) (time.Time, error) {
		n := arr.Value(row)
		if unit == arrow.Second && (n > maxSeconds || n < -maxSeconds) {
			return time.Time{}, fmt.Errorf("%d seconds do not fit a field of type %s", n, t)
		}
		return n.ToTime(unit), nil
	})
}

func timeOfDaySetter(t reflect.Type, arr *array.Time64) setter {
	unit := arr.DataType().(*arrow.Time64Type).Unit
	tick := unit.Multiplier()
	return exactly(t, func(row int) (time.Duration, error) {
		n := time.Duration(arr.Value(row))
		if n > math.MaxInt64/tick || n < math.MinInt64/tick {
			return 0, fmt.Errorf("%d %s is no time of day", int64(n), unit)
		}
		return n * tick, nil
	})
}

func integerSetter(t reflect.Type, arr arrow.Array) setter {
	switch a := arr.(type) {
	case *array.Int8:
		return intSetter(t, a.Values())
	case *array.Int16:
		return intSetter(t, a.Values())
	case *array.Int32:
		return intSetter(t, a.Values())
	case *array.Int64:
		return intSetter(t, a.Values())
	case *array.Uint8:
		return intSetter(t, a.Values())
	case *array.Uint16:
		return intSetter(t, a.Values())
	case *array.Uint32:
		return intSetter(t, a.Values())
	case *array.Uint64:
		return intSetter(t, a.Values())
	}
	return nil
}

func intSetter[N arrow.IntType | arrow.UintType](t reflect.Type, values []N) setter {
	if zero := reflect.Zero(t); !zero.CanInt() && !zero.CanUint() {
		return nil
	}
	return func(v reflect.Value, row int) error {
		switch n := values[row]; {
		case v.CanInt() && (n < 0 || uint64(n) <= math.MaxInt64) && !v.OverflowInt(int64(n)):
			v.SetInt(int64(n))
		case v.CanUint() && n >= 0 && !v.OverflowUint(uint64(n)):
			v.SetUint(uint64(n))
		default:
			return fmt.Errorf("%d does not fit a field of type %s", n, t)
		}
		return nil
	}
}

// textSetter parses a UUID, whose text is not its bytes.
func textSetter(t reflect.Type, value func(row int) []byte) setter {
	if !isUUID(t) {
		return bytesSetter(t, value)
	}
	return func(v reflect.Value, row int) error {
		id, err := uuid.ParseBytes(value(row))
		if err != nil {
			return fmt.Errorf("%.40q is no UUID", value(row))
		}
		copy(v.Bytes(), id[:])
		return nil
	}
}

func bytesSetter(t reflect.Type, value func(row int) []byte) setter {
	switch {
	case t.Kind() == reflect.String:
		return func(v reflect.Value, row int) error { v.SetString(string(value(row))); return nil }
	case !isBytes(t):
		return nil
	case t.Kind() == reflect.Slice:
		return func(v reflect.Value, row int) error { v.SetBytes(append([]byte{}, value(row)...)); return nil }
	}
	return func(v reflect.Value, row int) error {
		b := value(row)
		if len(b) != t.Len() {
			return fmt.Errorf("%d bytes do not fit a field of type %s", len(b), t)
		}
		copy(v.Bytes(), b)
		return nil
	}
}
