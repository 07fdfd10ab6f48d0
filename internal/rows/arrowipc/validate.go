package arrowipc

import (
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
)

// validate checks that every value of a batch, from a stream of some size, can be used.
func validate(rec arrow.RecordBatch, size int) (err error) {
	defer asError(&err)
	if rec.NumRows() < 0 || rec.NumRows() > 8*int64(size) {
		return errLength
	}
	for i, col := range rec.Columns() {
		if int64(col.Len()) != rec.NumRows() {
			return fmt.Errorf("column %q has %d rows, not %d", rec.ColumnName(i), col.Len(), rec.NumRows())
		}
		if err := validateData(col.Data()); err != nil {
			return fmt.Errorf("column %q: %w", rec.ColumnName(i), err)
		}
	}
	return nil
}

var asBytes = map[arrow.Type]arrow.DataType{
	arrow.STRING:       arrow.BinaryTypes.Binary,
	arrow.LARGE_STRING: arrow.BinaryTypes.LargeBinary,
	arrow.STRING_VIEW:  arrow.BinaryTypes.BinaryView,
}

// validateData is [array.ValidateFull], but for text that is not UTF-8: that may be the
// very reason why a row was stored.
func validateData(data arrow.ArrayData) error {
	dt := data.DataType()
	if d, ok := dt.(arrow.DecimalType); ok && !isSound(d) {
		return fmt.Errorf("%s is no type", dt)
	}
	if binary, isText := asBytes[dt.ID()]; isText {
		data = array.NewData(binary, data.Len(), data.Buffers(), nil, data.NullN(), data.Offset())
		defer data.Release()
	}
	values := array.MakeFromData(data)
	defer values.Release()
	if err := array.ValidateFull(values); err != nil && !strings.Contains(err.Error(), "not valid utf8") {
		return err
	}
	if dt.ID() == arrow.DICTIONARY {
		return validateData(data.Dictionary())
	}
	for _, child := range data.Children() {
		if err := validateData(child); err != nil {
			return err
		}
	}
	return nil
}

// maxDigits is by a decimal's width in bits.
var maxDigits = map[int]int32{32: 9, 64: 18, 128: 38, 256: 76}

func isSound(d arrow.DecimalType) bool {
	most := maxDigits[d.BitWidth()]
	return d.GetPrecision() >= 1 && d.GetPrecision() <= most && d.GetScale() >= -most && d.GetScale() <= most
}

// asError recovers from a panic, which is how FlatBuffers and Arrow meet a bad offset.
func asError(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("%v", cause)
	}
}
