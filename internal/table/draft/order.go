package draft

import (
	"context"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/spool"
	"github.com/medallion/medallion/internal/table/scan"
)

// logBytes is the memory of a [Log]. The rest waits in a temporary file.
const logBytes = 8 << 20

var numberField = arrow.Field{Name: "medallion.number", Type: arrow.PrimitiveTypes.Int64}

// A Log stores the orders of sorts, which may run at the same time.
type Log struct {
	mu      sync.Mutex
	numbers *spool.Spool
}

// NewLog returns an empty log, which the caller closes.
func NewLog() *Log { return &Log{numbers: spool.New(logBytes, "")} }

// Close frees the memory and removes what has spilled.
func (l *Log) Close() { l.numbers.Close() }

// An Order records where a sort has put each row.
type Order struct {
	log     *Log
	batches []int
}

// NewOrder returns an empty record.
func (l *Log) NewOrder() *Order { return &Order{log: l} }

func (o *Order) add(numbers arrow.RecordBatch) error {
	o.log.mu.Lock()
	defer o.log.mu.Unlock()
	o.batches = append(o.batches, o.log.numbers.Len())
	return o.log.numbers.Add(numbers)
}

// Through passes rows through sort, which must carry an added last column along.
func (o *Order) Through(
	ctx context.Context, rows batch.Seq, sort func(context.Context, batch.Seq) batch.Seq,
) batch.Seq {
	var next int64
	numbered := batch.Map(rows, func(rec arrow.RecordBatch) (arrow.RecordBatch, error) {
		b := array.NewInt64Builder(batch.Allocator(ctx))
		defer b.Release()
		b.Reserve(int(rec.NumRows()))
		for range rec.NumRows() {
			b.UnsafeAppend(next)
			next++
		}
		numbers := b.NewArray()
		defer numbers.Release()
		schema := arrow.NewSchema(append(rec.Schema().Fields(), numberField), nil)
		n := rec.NumCols()
		return array.NewRecordBatch(schema, append(rec.Columns()[:n:n], numbers), rec.NumRows()), nil
	})
	return batch.Map(sort(ctx, numbered), func(rec arrow.RecordBatch) (arrow.RecordBatch, error) {
		fields, last := rec.Schema().Fields(), rec.NumCols()-1
		numbers := array.NewRecordBatch(arrow.NewSchema(fields[last:], nil), rec.Columns()[last:], rec.NumRows())
		defer numbers.Release()
		if err := o.add(numbers); err != nil {
			return nil, err
		}
		return array.NewRecordBatch(arrow.NewSchema(fields[:last], nil), rec.Columns()[:last], rec.NumRows()), nil
	})
}

// find adds to after the places that the rows at before have taken.
func (o *Order) find(ctx context.Context, before, after scan.Positions) error {
	var place int64
	for _, i := range o.batches {
		rec, err := o.log.numbers.Batch(ctx, i)
		if err != nil {
			return err
		}
		for _, number := range rec.Column(0).(*array.Int64).Values() {
			if before.Has(number) {
				after.Add(place)
			}
			place++
		}
		rec.Release()
	}
	return nil
}
