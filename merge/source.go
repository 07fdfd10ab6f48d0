package merge

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/origin"
	"github.com/medallion/medallion/internal/rows/rowkey"
	"github.com/medallion/medallion/internal/table/write"
)

// These bound the source rows that are handled at once, and with them the wait for a
// cancellation. A chunk may take an eighth of the budget, if that is more.
const (
	chunkRows  = 64 << 10
	chunkBytes = 1 << 20
)

// read sets the source's rows aside and their keys in buckets, beginning with the
// rows that an earlier attempt has read.
func (a *attempt) read(ctx context.Context, rows array.RecordReader, keys *buckets) (keyBounds, error) {
	a.begin("read", 0)
	bounds := make(keyBounds, len(a.key))
	var first int64
	err := a.source.Feed(ctx, a.validRows(ctx, rows), func(rec arrow.RecordBatch) error {
		if first+rec.NumRows() > math.MaxUint32 {
			return errors.New("one merge takes at most 4 billion rows; split the source")
		}
		rec, err := a.asGiven(ctx, rec)
		if err != nil {
			return err
		}
		defer rec.Release()
		if len(a.files) > 0 {
			bounds.extend(batch.Pick(a.spread(rec, a.provided), a.key))
		}
		if err := errors.Join(a.addKeys(rec, first, keys), a.noteDumps(rec)); err != nil {
			return err
		}
		first += rec.NumRows()
		a.advance(rec.NumRows())
		return ctx.Err()
	})
	if err != nil {
		return nil, err
	}
	if a.cfg.History.Dumps { // A key has a row for each dump, and those are few.
		return bounds, nil
	}
	return bounds, a.relieve(ctx, keys)
}

// validRows streams the rows that remain of the source, as accept returns them.
func (a *attempt) validRows(ctx context.Context, rows array.RecordReader) batch.Seq {
	return func(yield func(arrow.RecordBatch, error) bool) {
		for rec, err := range batch.All(ctx, rows) {
			if err == nil {
				err = a.checkColumns(rec.Schema(), rows.Schema())
			}
			if err != nil {
				yield(nil, err)
				return
			}
			for start, end := range batch.Spans(rec, chunkRows, max(chunkBytes, a.cfg.MemoryBudget/8)) {
				chunk := origin.Slice(ctx, rec, start, end)
				accepted, err := a.accept(ctx, chunk)
				chunk.Release()
				if !batch.Lend(yield, accepted, err) {
					return
				}
			}
		}
	}
}

// checkColumns holds a batch to the columns that the source announced. One that
// may be all deletes can have fewer.
func (a *attempt) checkColumns(got, announced *arrow.Schema) error {
	if got.NumFields() == announced.NumFields() || got.HasField(a.cfg.Deletes.Column) {
		return batch.CheckSchema(got, a.acceptedGiven)
	}
	const message = "a batch has the columns %q, and the source began with %q"
	err := fmt.Errorf(message, batch.FieldNames(got), batch.FieldNames(announced))
	for _, f := range announced.Fields() {
		if !got.HasField(f.Name) { // It would become NULL.
			return fmt.Errorf("%w: %w", lacks(f.Name), err)
		}
	}
	return err
}

// checkComplete refuses n rows with the columns got, if they lack one that only a
// delete can do without.
func (a *attempt) checkComplete(got *arrow.Schema, n int, isDelete func(row int) bool) error {
	err := a.incomplete
	for i := 0; err == nil && got.NumFields() < a.given.NumFields(); i++ {
		if name := a.given.Field(i).Name; !got.HasField(name) {
			err = lacks(name)
		}
	}
	for row := 0; err != nil && row < n; row++ {
		if !isDelete(row) {
			return err
		}
	}
	return nil
}

// accept casts source rows to the table's types, and rejects those that it cannot
// hold.
func (a *attempt) accept(ctx context.Context, rec arrow.RecordBatch) (arrow.RecordBatch, error) {
	cast, err := a.cast(ctx, rec)
	if err == nil {
		return cast, nil
	}
	if errors.As(err, new(lackError)) {
		return nil, err
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	n := rec.NumRows()
	if n == 1 {
		if a.scope != nil { // To drop the row would be to delete its key.
			return nil, err
		}
		bad := medallion.Rejected{
			Payload: batch.RowJSON(rec, 0),
			Origin:  origin.Of(rec)(0),
			Step:    origin.MergeStep,
			Reason:  err,
		}
		if err := medallion.Reject(origin.At(ctx, rec, 0), bad); err != nil {
			return nil, err
		}
		return batch.Empty(ctx, a.given), nil
	}

	// Bad rows are rare, so halving finds them at little cost to the good ones.
	halves := make([]arrow.RecordBatch, 2)
	defer batch.Release(halves)
	for i, span := range [][2]int64{{0, n / 2}, {n / 2, n}} {
		half := origin.Slice(ctx, rec, span[0], span[1])
		halves[i], err = a.accept(ctx, half)
		half.Release()
		if err != nil {
			return nil, err
		}
	}
	return batch.Concat(ctx, halves)
}

// cast is accept for rows that are all good.
func (a *attempt) cast(ctx context.Context, source arrow.RecordBatch) (arrow.RecordBatch, error) {
	rec, err := a.asGiven(ctx, source)
	if err != nil {
		return nil, err
	}
	defer rec.Release()
	isDelete, err := a.deleteTest(rec)
	if err != nil {
		return nil, err
	}
	n := int(rec.NumRows())
	if err := a.checkComplete(source.Schema(), n, isDelete); err != nil {
		return nil, err
	}
	for i, at := range a.provided {
		f, col := a.table.Field(at), rec.Column(i)
		identifies := slices.Contains(a.key, at) || slices.Contains(a.version, at)
		if identifies && col.NullN() > 0 {
			return nil, fmt.Errorf("column %q is part of the key or version, and holds NULL", f.Name)
		}
		if write.Check(f, col, 0, n) == nil {
			continue
		}
		for row := range n { // The other values of a hard delete are not stored.
			if identifies || a.cfg.keepsDeletes() || !isDelete(row) {
				if err := write.Check(f, col, row, row+1); err != nil {
					return nil, err
				}
			}
		}
	}
	return batch.Retained(rec), nil
}

func (a *attempt) deleteTest(rec arrow.RecordBatch) (func(row int) bool, error) {
	if a.marker == nil {
		return func(int) bool { return false }, nil
	}
	return a.marker.Rows(rec)
}

// addKeys puts an entry for each row of rec, the first of which is source row
// first, in keys.
func (a *attempt) addKeys(rec arrow.RecordBatch, first int64, keys *buckets) error {
	all := a.spread(rec, a.provided)
	hashes, err := hashRows(batch.Pick(all, a.key))
	if err != nil {
		return err
	}
	stamp, err := a.stamper(all)
	if err != nil {
		return err
	}
	isDelete, err := a.deleteTest(rec)
	if err != nil {
		return err
	}
	// Since an earlier attempt accepted these rows, the table may have gained a column.
	if err := a.checkComplete(rec.Schema(), len(hashes), isDelete); err != nil {
		return err
	}
	// With no version, two rows of one key must agree in the columns that only an
	// insert sets, too.
	var whole []rowkey.Hash
	if a.comparesWholeRows() {
		if whole, err = hashRows(batch.Pick(all, a.provided)); err != nil {
			return err
		}
	}
	var buf []byte
	for row, hash := range hashes {
		buf = stamp(buf[:0], row)
		if whole != nil {
			buf = appendHash(buf, whole[row])
		}
		keys.add(hash, uint32(first)+uint32(row), isDelete(row), buf)
	}
	return keys.spillIfFull()
}

func (c *columns) comparesWholeRows() bool { return len(c.version) == 0 && len(c.untouched) > 0 }

// stamper returns a function that appends the stamp of a row: what decides between
// two rows of one key. That is the version, and then a hash of the values if they
// matter. all is indexed like the table's columns.
func (c *columns) stamper(all []arrow.Array) (func(dst []byte, row int) []byte, error) {
	version, err := rowkey.New(batch.Pick(all, c.version)...)
	if err != nil || !c.byValues {
		return version.Append, err
	}
	values, err := hashRows(batch.Pick(all, c.values))
	return func(dst []byte, row int) []byte {
		var hash rowkey.Hash
		if len(c.values) > 0 {
			hash = values[row]
		}
		return appendHash(version.Append(dst, row), hash)
	}, err
}

// split takes a stamp apart. Anything after the hash of the values is left out.
func (c *columns) split(stamp []byte) (version, values []byte) {
	switch {
	case !c.byValues:
		return stamp, nil
	case len(c.version) == 0:
		return nil, stamp[:hashSize]
	}
	return stamp[:len(stamp)-hashSize], stamp[len(stamp)-hashSize:]
}

const hashSize = 16

func appendHash(dst []byte, h rowkey.Hash) []byte {
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(dst, h.Hi), h.Lo)
}

func hashRows(columns []arrow.Array) ([]rowkey.Hash, error) {
	encoder, err := rowkey.New(columns...)
	if err != nil || len(columns) == 0 {
		return nil, err
	}
	return encoder.Hashes(nil), nil
}

// asGiven returns source rows in the table's types. A field that one of their structs
// lacks takes its write default.
func (a *attempt) asGiven(ctx context.Context, rec arrow.RecordBatch) (arrow.RecordBatch, error) {
	filled, err := write.WithNestedDefaults(ctx, rec, a.schema)
	if err != nil {
		return nil, err
	}
	defer filled.Release()
	return batch.Conform(ctx, filled, a.given)
}

// widen returns kept source rows with all of the table's columns.
func (a *attempt) widen(ctx context.Context, rec arrow.RecordBatch) (arrow.RecordBatch, error) {
	rec, err := a.asGiven(ctx, rec)
	if err != nil {
		return nil, err
	}
	defer rec.Release()
	n := len(a.provided) // A marker that is not stored comes last.
	stored := array.NewRecordBatch(arrow.NewSchema(a.given.Fields()[:n], nil), rec.Columns()[:n], rec.NumRows())
	defer stored.Release()
	return write.Conform(ctx, stored, a.schema, a.loose)
}

// gather returns source rows by number, of which there must be some, with all of
// the table's columns. It reads each kept batch at most once.
func (a *attempt) gather(ctx context.Context, rows []uint32) (arrow.RecordBatch, error) {
	wanted := make([][]int32, a.source.Len())
	refs := make([]batch.Ref, len(rows))
	for i, row := range rows {
		b, _ := slices.BinarySearch(a.source.Starts, int64(row)+1)
		refs[i] = batch.Ref{Source: int32(b - 1), Row: int32(len(wanted[b-1]))}
		wanted[b-1] = append(wanted[b-1], int32(int64(row)-a.source.Starts[b-1]))
	}
	var pieces []arrow.RecordBatch
	defer func() { batch.Release(pieces) }()
	pieceOf := make([]int32, len(wanted))
	for b, rows := range wanted {
		if len(rows) == 0 {
			continue
		}
		piece, err := a.take(ctx, b, rows)
		if err != nil {
			return nil, err
		}
		pieceOf[b] = int32(len(pieces))
		pieces = append(pieces, piece)
	}
	for i := range refs {
		refs[i].Source = pieceOf[refs[i].Source]
	}
	return batch.GatherRows(ctx, pieces, refs)
}

// take returns rows of one kept batch, with all of the table's columns.
func (a *attempt) take(ctx context.Context, b int, rows []int32) (arrow.RecordBatch, error) {
	rec, err := a.source.Batch(ctx, b)
	if err != nil {
		return nil, err
	}
	defer rec.Release()
	taken, err := batch.Take(ctx, rec, rows)
	if err != nil {
		return nil, err
	}
	defer taken.Release()
	kept, _, err := batch.Keep(ctx, taken)
	if err != nil {
		return nil, err
	}
	defer kept.Release()
	return a.widen(ctx, kept)
}
