package structs

import (
	"fmt"
	"reflect"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/shopspring/decimal"

	"github.com/medallion/medallion/internal/rows/batch"
)

var (
	unscaledType  = reflect.TypeFor[decimal128.Num]()
	moneyType     = reflect.TypeFor[decimal.Decimal]()
	nullMoneyType = reflect.TypeFor[decimal.NullDecimal]()
)

func isDecimal(t reflect.Type) bool { return t == unscaledType || t == moneyType }

// decimalSetter converts a [decimal128.Num] to the scale in the field's tag, since it
// has none of its own.
func decimalSetter(t reflect.Type, option string, arr *array.Decimal128) setter {
	to, ok := primitiveOf(t, option).(*arrow.Decimal128Type)
	if !ok {
		return nil
	}
	scale := arr.DataType().(*arrow.Decimal128Type).Scale
	if t == moneyType {
		return exactly(t, func(row int) (decimal.Decimal, error) { return scaled(arr.Value(row), scale), nil })
	}
	return exactly(t, func(row int) (decimal128.Num, error) { return batch.Rescale(arr.Value(row), scale, to) })
}

func scaled(n decimal128.Num, scale int32) decimal.Decimal {
	if low := int64(n.LowBits()); decimal128.FromI64(low) == n {
		return decimal.New(low, -scale)
	}
	return decimal.NewFromBigInt(n.BigInt(), -scale)
}

func appendDecimal(b *array.Decimal128Builder, v reflect.Value) (err error) {
	dt := b.Type().(*arrow.Decimal128Type)
	n, isUnscaled := reflect.TypeAssert[decimal128.Num](v)
	if isUnscaled {
		n, err = batch.Rescale(n, dt.Scale, dt)
	} else {
		d, _ := reflect.TypeAssert[decimal.Decimal](v)
		n, err = Unscaled(d, dt)
	}
	if err == nil {
		b.Append(n)
	}
	return err
}

// Unscaled returns d as a value of a decimal column. It is an error if that would
// round or overflow.
func Unscaled(d decimal.Decimal, dt *arrow.Decimal128Type) (decimal128.Num, error) {
	const maxBits = 127
	digits := d.Coefficient()
	if digits.BitLen() <= maxBits {
		return batch.Rescale(decimal128.FromBigInt(digits), -d.Exponent(), dt)
	}
	// It may yet fit without its trailing zeros. Truncating costs as much as they are many.
	surplus := -int(d.Exponent()) - int(dt.Scale)
	if surplus > 0 && surplus < d.NumDigits() {
		if shorter := d.Truncate(dt.Scale); shorter.Equal(d) {
			return Unscaled(shorter, dt)
		}
	}
	return decimal128.Num{}, fmt.Errorf("a number of %d digits does not fit %s", d.NumDigits(), dt)
}
