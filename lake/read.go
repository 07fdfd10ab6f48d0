package lake

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/structs"
	"github.com/medallion/medallion/internal/table/filter"
	"github.com/medallion/medallion/internal/table/scan"
)

// A Query says what to read. The zero value is the whole table as it is now.
type Query struct {
	// Columns lists the top-level columns to read. The default is all.
	Columns []string

	// Where selects the rows.
	Where Filter

	// SnapshotID or AsOf, but not both, reads the table as it was, with the
	// columns that it had then. AsOf finds a snapshot that has since been rolled back.
	SnapshotID int64
	AsOf       time.Time
}

// Read returns the rows that q selects, in no promised order. The caller
// releases the reader.
func (t *Table) Read(ctx context.Context, q Query) (array.RecordReader, error) {
	schema, rows, err := t.read(ctx, q)
	if err != nil {
		return nil, t.wrap(err)
	}
	return batch.Reader(schema, func(yield func(arrow.RecordBatch, error) bool) {
		rows(func(rec arrow.RecordBatch, err error) bool { return yield(rec, t.wrap(err)) })
	}), nil
}

// ReadStructs returns the rows that q selects as structs. It reads the columns
// that T names, and ignores q.Columns.
func ReadStructs[T any](ctx context.Context, t *Table, q Query) ([]T, error) {
	var all []T
	err := batch.Each(readFor[T](ctx, t, q), func(rec arrow.RecordBatch) (err error) {
		all, err = structs.Decode(all, rec)
		return err
	})
	if err != nil {
		return nil, t.wrap(err)
	}
	return all, nil
}

// StreamStructs is [ReadStructs] in bounded memory. Each loop over it reads the table
// anew, and ends after the first error.
func StreamStructs[T any](ctx context.Context, t *Table, q Query) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		structs.All[T](readFor[T](ctx, t, q))(func(row T, err error) bool { return yield(row, t.wrap(err)) })
	}
}

// readFor streams the columns that T names.
func readFor[T any](ctx context.Context, t *Table, q Query) batch.Seq {
	var rows batch.Seq
	schema, err := structs.Schema[T]()
	if err == nil {
		q.Columns = batch.FieldNames(schema)
		_, rows, err = t.read(ctx, q)
	}
	if err != nil {
		return func(yield func(arrow.RecordBatch, error) bool) { yield(nil, err) }
	}
	return rows
}

func (t *Table) read(ctx context.Context, q Query) (*arrow.Schema, batch.Seq, error) {
	view, err := t.view(ctx, q)
	if err != nil {
		return nil, nil, err
	}
	columns, err := scan.Select(view.Schema, q.Columns...)
	if err != nil {
		return nil, nil, err
	}
	where, err := filter.Expr(q.Where).Bind(view.Schema)
	if err != nil {
		return nil, nil, err
	}
	files, err := view.Plan(ctx, where)
	if err != nil {
		return nil, nil, err
	}
	schema, err := scan.ArrowSchema(columns)
	return schema, view.Read(ctx, files, columns, where), err
}

func (t *Table) view(ctx context.Context, q Query) (*scan.View, error) {
	if t == nil {
		return nil, errNilTable
	}
	view, err := t.handle().Load(ctx)
	switch {
	case err != nil || q.SnapshotID == 0 && q.AsOf.IsZero():
		return view, err
	case q.SnapshotID == 0:
		snapshot, err := view.CurrentAt(q.AsOf)
		if err != nil {
			return nil, err
		}
		return view.At(snapshot, view.SchemaOf(snapshot)), nil
	case !q.AsOf.IsZero():
		return nil, errors.New("a query takes SnapshotID or AsOf, not both")
	}
	snapshot := view.Meta.SnapshotByID(q.SnapshotID)
	if snapshot == nil {
		return nil, fmt.Errorf("there is no snapshot %d; it may have expired", q.SnapshotID)
	}
	return view.At(snapshot, view.SchemaOf(snapshot)), nil
}
