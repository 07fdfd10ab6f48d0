// Package netting finds the difference between two multisets of rows, in bounded
// memory. It keeps only a hash and a number for each row.
package netting

import (
	"context"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/bitutil"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/rowkey"
	"github.com/medallion/medallion/internal/rows/shuffle"
)

// A Side is one of the two multisets.
type Side int

// The sides.
const (
	Old Side = iota
	New
)

const partBytes = 8 << 20

var noteSchema = arrow.NewSchema([]arrow.Field{
	{Name: "hi", Type: arrow.PrimitiveTypes.Uint64},
	{Name: "lo", Type: arrow.PrimitiveTypes.Uint64},
	{Name: "ordinal", Type: arrow.PrimitiveTypes.Uint64},
}, nil)

// A Balance takes the rows of both sides. It is not safe for concurrent use.
type Balance struct {
	notes *shuffle.Shuffle
	rows  [2]int64
}

// Start returns an empty balance, which the caller closes.
func Start(spillDir string) *Balance {
	return &Balance{notes: shuffle.New(2, partBytes, spillDir)}
}

// Close frees the memory and removes what has spilled.
func (b *Balance) Close() { b.notes.Close() }

// Add borrows rec. A side's rows are numbered from 0, in the order of the calls.
func (b *Balance) Add(ctx context.Context, side Side, rec arrow.RecordBatch) error {
	hashes, err := rowkey.OfValues(rec)
	if err != nil {
		return err
	}
	n := len(hashes)
	words := make([]uint64, noteSchema.NumFields()*n)
	for i, h := range hashes {
		words[i] = h.Hi
		words[n+i] = h.Lo
		words[2*n+i] = uint64(b.rows[side]) + uint64(i)
	}
	b.rows[side] += int64(n)
	notes, err := batch.Build(noteSchema, n, func(i int) (arrow.Array, error) {
		values := memory.NewBufferBytes(arrow.GetBytes(words[i*n : (i+1)*n]))
		data := array.NewData(arrow.PrimitiveTypes.Uint64, n, []*memory.Buffer{nil, values}, nil, 0, 0)
		defer data.Release()
		return array.MakeFromData(data), nil
	})
	if err != nil {
		return err
	}
	defer notes.Release()
	return b.notes.Add(ctx, int(side), notes, []int{0, 1})
}

// Left is the rows of one side that the other lacks.
type Left struct {
	bitmap []byte

	// Len is how many there are.
	Len int64
}

// Has reports whether the row with a number is left.
func (l Left) Has(ordinal int64) bool { return bitutil.BitIsSet(l.bitmap, int(ordinal)) }

// Settle cancels equal rows of the two sides, one for one. It is called once.
func (b *Balance) Settle(ctx context.Context) (left [2]Left, err error) {
	for side, rows := range b.rows {
		left[side].bitmap = make([]byte, bitutil.BytesForBits(rows))
	}
	err = b.notes.Each(ctx, func(part shuffle.Part) error { return settle(ctx, part, &left) })
	return left, err
}

func settle(ctx context.Context, part shuffle.Part, left *[2]Left) error {
	unmatched := map[rowkey.Hash]int{} // old rows, by hash
	leave := func(side Side, ordinal uint64) {
		bitutil.SetBit(left[side].bitmap, int(ordinal))
		left[side].Len++
	}
	if err := eachNote(ctx, part, Old, func(h rowkey.Hash, _ uint64) { unmatched[h]++ }); err != nil {
		return err
	}
	err := eachNote(ctx, part, New, func(h rowkey.Hash, ordinal uint64) {
		if unmatched[h] > 0 {
			unmatched[h]--
		} else {
			leave(New, ordinal)
		}
	})
	if err != nil {
		return err
	}
	return eachNote(ctx, part, Old, func(h rowkey.Hash, ordinal uint64) {
		if unmatched[h] > 0 {
			unmatched[h]--
			leave(Old, ordinal)
		}
	})
}

func eachNote(ctx context.Context, part shuffle.Part, side Side, visit func(h rowkey.Hash, ordinal uint64)) error {
	return batch.Each(part.Rows(ctx, int(side)), func(notes arrow.RecordBatch) error {
		column := func(i int) []uint64 { return notes.Column(i).(*array.Uint64).Values() }
		his, los := column(0), column(1)
		for i, ordinal := range column(2) {
			visit(rowkey.Hash{Hi: his[i], Lo: los[i]}, ordinal)
		}
		return nil
	})
}
