package rowkey

import (
	"github.com/apache/arrow-go/v18/arrow"

	"github.com/medallion/medallion/internal/rows/batch"
)

// Of returns the hash of some columns for each row of rec. With no columns, all rows
// have the same.
func Of(rec arrow.RecordBatch, columns []int) ([]Hash, error) {
	return encoding{}.hashes(batch.Pick(rec.Columns(), columns), rec.NumRows())
}

// OfRows is [Of] for all columns.
func OfRows(rec arrow.RecordBatch) ([]Hash, error) {
	return encoding{}.hashes(rec.Columns(), rec.NumRows())
}

// OfValues is [OfRows] for rows that are no keys: it tells -0 from 0, as a reader can.
func OfValues(rec arrow.RecordBatch) ([]Hash, error) {
	return encoding{signedZero: true}.hashes(rec.Columns(), rec.NumRows())
}

func (enc encoding) hashes(columns []arrow.Array, rows int64) ([]Hash, error) {
	if len(columns) == 0 {
		return make([]Hash, rows), nil
	}
	e, err := enc.of(columns)
	if err != nil {
		return nil, err
	}
	return e.Hashes(nil), nil
}
