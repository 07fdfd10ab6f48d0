package lake

import (
	"context"
	"fmt"
	"iter"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go/table"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/structs"
	"github.com/medallion/medallion/internal/table/changes"
	"github.com/medallion/medallion/internal/table/scan"
)

// A ChangeQuery says which changes to read. The zero value is those from the empty
// table to the table as it is now.
type ChangeQuery struct {
	// From and To are the ids of any two retained snapshots, in any order, even if one
	// has been rolled back. The defaults are the empty table and the current snapshot.
	From, To int64

	// Key names the top-level columns that identify a row. None may be a float or
	// nested. Without a key, an update is a delete and an insert.
	Key []string

	// Columns lists the top-level columns to read, those of Key included. A row that
	// changed only in others is no change. The default is all.
	Columns []string

	// SpillDir is where a large change spills to, in unnamed files. The default is the
	// system's temporary directory.
	SpillDir string
}

// An ExpiredError means that an end of a [ChangeQuery] is no snapshot of the table.
// Nothing was read.
type ExpiredError struct {
	// From and To are the query's ends, and Missing is the one that is not there.
	From, To, Missing int64
}

func (e *ExpiredError) Error() string {
	return fmt.Sprintf("there is no snapshot %d; it may have expired, so read the whole table instead", e.Missing)
}

// Changes returns the net change between two snapshots, whoever wrote them: the fewest
// rows to remove and to add that turn the one into the other. The caller releases the
// reader.
//
// Rows have the table's current columns, and then those of Iceberg's changelog:
//
//   - _change_type is "DELETE", "UPDATE_BEFORE", "UPDATE_AFTER" or "INSERT". Deletes
//     come first and inserts last. An update's old image is followed by its new one,
//     in the same batch.
//   - _change_ordinal is 0 and _commit_snapshot_id is the id of To, since the whole
//     range counts as one commit.
func (t *Table) Changes(ctx context.Context, q ChangeQuery) (array.RecordReader, error) {
	schema, rows, err := t.changes(ctx, q)
	if err != nil {
		return nil, t.wrap(err)
	}
	return batch.Reader(schema, func(yield func(arrow.RecordBatch, error) bool) {
		rows(func(rec arrow.RecordBatch, err error) bool { return yield(rec, t.wrap(err)) })
	}), nil
}

// A Change is an insert if Before is nil, a delete if After is nil, and otherwise an update.
type Change[T any] struct{ Before, After *T }

// StreamChanges is [Table.Changes] for structs. It reads the columns that T names, and
// ignores q.Columns. Each loop reads anew, and ends after its first error.
func StreamChanges[T any](ctx context.Context, t *Table, q ChangeQuery) iter.Seq2[Change[T], error] {
	return func(yield func(Change[T], error) bool) {
		for rec, err := range changesFor[T](ctx, t, q) {
			var found []Change[T]
			if err == nil {
				found, err = decodeChanges[T](rec)
			}
			if err != nil {
				yield(Change[T]{}, t.wrap(err))
				return
			}
			for _, change := range found {
				if !yield(change, nil) {
					return
				}
			}
		}
	}
}

// changesFor streams the changes in the columns that T names.
func changesFor[T any](ctx context.Context, t *Table, q ChangeQuery) batch.Seq {
	var rows batch.Seq
	schema, err := structs.Schema[T]()
	if err == nil {
		q.Columns = batch.FieldNames(schema)
		_, rows, err = t.changes(ctx, q)
	}
	if err != nil {
		return func(yield func(arrow.RecordBatch, error) bool) { yield(nil, err) }
	}
	return rows
}

func decodeChanges[T any](rec arrow.RecordBatch) ([]Change[T], error) {
	decode, err := structs.Decoder[T](rec)
	if err != nil {
		return nil, err
	}
	types := rec.Column(rec.Schema().FieldIndices(changes.TypeColumn)[0]).(*array.String)
	var found []Change[T]
	for i := range types.Len() {
		row := new(T)
		if err := decode(row, i); err != nil {
			return nil, err
		}
		switch types.Value(i) {
		case changes.Insert:
			found = append(found, Change[T]{After: row})
		case changes.UpdateAfter:
			found[len(found)-1].After = row
		default:
			found = append(found, Change[T]{Before: row})
		}
	}
	return found, nil
}

func (t *Table) changes(ctx context.Context, q ChangeQuery) (*arrow.Schema, batch.Seq, error) {
	view, err := t.view(ctx, Query{})
	if err != nil {
		return nil, nil, err
	}
	layout, err := changes.NewLayout(view.Schema, q.Columns, q.Key, false)
	if err != nil {
		return nil, nil, err
	}
	from, to, err := q.ends(view)
	if err != nil {
		return nil, nil, err
	}
	delta, err := changes.Between(ctx, view.At(to, view.Schema), from)
	if err != nil {
		return nil, nil, err
	}
	var label changes.Label
	if to != nil {
		label.Snapshot = to.SnapshotID
	}
	return layout.Schema, func(yield func(arrow.RecordBatch, error) bool) {
		feed, err := delta.Feed(ctx, layout, layout.Columns, q.SpillDir)
		if err != nil {
			yield(nil, err)
			return
		}
		defer feed.Close()
		feed.Rows(ctx, label, 0)(yield)
	}, nil
}

func (q ChangeQuery) ends(view *scan.View) (from, to *table.Snapshot, err error) {
	ends := [2]*table.Snapshot{nil, view.Snapshot}
	for i, id := range [2]int64{q.From, q.To} {
		if id == 0 {
			continue
		}
		ends[i] = view.Meta.SnapshotByID(id)
		if ends[i] == nil {
			return nil, nil, &ExpiredError{From: q.From, To: q.To, Missing: id}
		}
	}
	return ends[0], ends[1], nil
}
