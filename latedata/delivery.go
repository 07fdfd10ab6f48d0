package latedata

import (
	"context"
	"encoding/json"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/medallion/medallion/internal/rows/arrowipc"
	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/rowkey"
	"github.com/medallion/medallion/internal/run/outbox"
	"github.com/medallion/medallion/internal/run/state"
	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/table/versioned"
	"github.com/medallion/medallion/internal/table/write"
)

// A side output has a checkpoint for each sender, with one value.
const (
	receiptPrefix = "latedata."
	receiptName   = "receipt"
)

// A receipt names the last parcel that a side output took from one sender.
type receipt struct {
	Format int   `json:"format"`
	Number int64 `json:"number"`
}

// lastTaken returns the number on a sender's receipt, or 0.
func lastTaken(ctx context.Context, view *scan.View, sender string) (int64, error) {
	value, err := state.Value(ctx, view, receiptPrefix+sender, receiptName)
	if err != nil {
		return 0, err
	}
	var last receipt
	err = versioned.Decode(value, detectorFormat, &last)
	return last.Number, err
}

// deliver appends the parcel to the table, unless that has it or a later one.
func (s *sideOutput) deliver(ctx context.Context, p outbox.Parcel) error {
	take := func(tx *commit.Tx, stored []byte) ([]byte, error) {
		var last receipt
		if err := versioned.Decode(stored, detectorFormat, &last); err != nil || last.Number >= s.parcel.Number {
			return stored, err
		}
		rows := rowsOf(ctx, p)
		if s.parcel.Repeats {
			rows = lacking(ctx, tx.View, rows)
		}
		if err := stage(ctx, tx, rows); err != nil {
			return nil, err
		}
		return json.Marshal(receipt{detectorFormat, s.parcel.Number})
	}
	return s.table.Wrap("latedata", state.Update(ctx, s.table, receiptPrefix+s.parcel.Sender, receiptName, take))
}

func stage(ctx context.Context, tx *commit.Tx, rows batch.Seq) error {
	files, err := write.All(ctx, tx.View, write.Options{}, rows)
	if err != nil {
		return err
	}
	return tx.Append(files)
}

// rowsOf streams the rows of a parcel.
func rowsOf(ctx context.Context, p outbox.Parcel) batch.Seq {
	return func(yield func(arrow.RecordBatch, error) bool) {
		for i := range p.Parts {
			contents, err := p.Read(i)
			if err != nil {
				yield(nil, err)
				return
			}
			for rec, err := range arrowipc.Read(ctx, contents) {
				if !yield(rec, err) || err != nil {
					return
				}
			}
		}
	}
}

// lacking streams those of rows that a table does not have. Each row of the table
// stands for one equal row.
func lacking(ctx context.Context, view *scan.View, rows batch.Seq) batch.Seq {
	return func(yield func(arrow.RecordBatch, error) bool) {
		held, err := countHeld(ctx, view, rows)
		if err != nil {
			yield(nil, err)
			return
		}
		batch.Map(rows, func(rec arrow.RecordBatch) (arrow.RecordBatch, error) {
			hashes, err := hashAsStored(ctx, view, rec)
			if err != nil {
				return nil, err
			}
			return batch.Filter(ctx, rec, func(row int) bool {
				held[hashes[row]]--
				return held[hashes[row]] < 0
			})
		})(yield)
	}
}

// countHeld returns how often a table has each of rows.
func countHeld(ctx context.Context, view *scan.View, rows batch.Seq) (map[rowkey.Hash]int, error) {
	held := map[rowkey.Hash]int{}
	eachHash := func(rows batch.Seq, f func(rowkey.Hash)) error {
		return batch.Each(rows, func(rec arrow.RecordBatch) error {
			hashes, err := hashAsStored(ctx, view, rec)
			for _, h := range hashes {
				f(h)
			}
			return err
		})
	}
	if err := eachHash(rows, func(h rowkey.Hash) { held[h] = 0 }); err != nil {
		return nil, err
	}
	files, err := view.List(ctx)
	if err != nil {
		return nil, err
	}
	return held, eachHash(view.Read(ctx, files.Data, view.Schema, nil), func(h rowkey.Hash) {
		if _, wanted := held[h]; wanted {
			held[h]++
		}
	})
}

// hashAsStored hashes whole rows, in the columns that a table has now.
func hashAsStored(ctx context.Context, view *scan.View, rec arrow.RecordBatch) ([]rowkey.Hash, error) {
	schema, err := scan.ArrowSchema(view.Schema)
	if err != nil {
		return nil, err
	}
	stored, err := write.Conform(ctx, rec, view.Schema, schema)
	if err != nil {
		return nil, err
	}
	defer stored.Release()
	encoder, err := rowkey.New(stored.Columns()...)
	if err != nil {
		return nil, err
	}
	return encoder.Hashes(nil), nil
}
