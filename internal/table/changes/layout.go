package changes

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/table/literal"
	"github.com/medallion/medallion/internal/table/scan"
)

// The columns of Iceberg's changelog, as in its MetadataColumns.
const (
	TypeColumn     = "_change_type"
	OrdinalColumn  = "_change_ordinal"
	SnapshotColumn = "_commit_snapshot_id"
)

// The values of [TypeColumn], as in Iceberg's ChangelogOperation.
const (
	Insert       = "INSERT"
	Delete       = "DELETE"
	UpdateBefore = "UPDATE_BEFORE"
	UpdateAfter  = "UPDATE_AFTER"
)

var ownColumns = []arrow.Field{
	{Name: TypeColumn, Type: arrow.BinaryTypes.String},
	{Name: OrdinalColumn, Type: arrow.PrimitiveTypes.Int32},
	{Name: SnapshotColumn, Type: arrow.PrimitiveTypes.Int64},
}

// A Layout is the form of a feed's rows.
type Layout struct {
	// Columns are the table's columns in the feed, and Schema adds the feed's own.
	Columns *iceberg.Schema
	Schema  *arrow.Schema

	key      *iceberg.Schema // nil without one
	forMerge bool
}

// NewLayout returns the layout for some columns of a table, or all if none are named.
// A feed that is forMerge has no old images of updates, and adds [TypeColumn] alone.
func NewLayout(table *iceberg.Schema, columns, key []string, forMerge bool) (*Layout, error) {
	selected, err := scan.Select(table, columns...)
	if err != nil {
		return nil, err
	}
	rows, err := scan.ArrowSchema(selected)
	if err != nil {
		return nil, err
	}
	own := ownColumns
	if forMerge {
		own = own[:1]
	}
	for _, f := range own {
		if rows.HasField(f.Name) {
			return nil, fmt.Errorf("the feed adds a column %q, and the table has one; list the other columns", f.Name)
		}
	}
	l := &Layout{Columns: selected, Schema: arrow.NewSchema(append(rows.Fields(), own...), nil), forMerge: forMerge}
	if len(key) == 0 {
		return l, nil
	}
	if l.key, err = scan.Select(table, key...); err != nil {
		return nil, fmt.Errorf("the key: %w", err)
	}
	return l, l.checkKey()
}

func (l *Layout) checkKey() error {
	for _, f := range l.key.Fields() {
		if _, selected := l.Columns.FindFieldByID(f.ID); !selected {
			return fmt.Errorf("the key's column %q is not among the columns to read; add it", f.Name)
		}
		switch f.Type.(type) {
		case iceberg.Float32Type, iceberg.Float64Type, iceberg.VariantType, iceberg.NestedType:
			return fmt.Errorf("the key's column %q is a %s, which cannot identify a row", f.Name, f.Type)
		}
	}
	return nil
}

// A Label is what all rows of a feed have in [OrdinalColumn] and [SnapshotColumn].
type Label struct {
	Ordinal  int32
	Snapshot int64
}

// Mark adds the feed's own columns to rows of the table, which take the given types of
// change in turn.
func (l *Layout) Mark(ctx context.Context, rows batch.Seq, label Label, types ...string) batch.Seq {
	return batch.Map(rows, func(rec arrow.RecordBatch) (arrow.RecordBatch, error) {
		n := int(rec.NumRows())
		return batch.Build(l.Schema, n, func(i int) (arrow.Array, error) {
			if i < int(rec.NumCols()) {
				return batch.Retained(rec.Column(i)), nil
			}
			switch f := l.Schema.Field(i); f.Name {
			case OrdinalColumn:
				return literal.Repeat(ctx, iceberg.Int32Literal(label.Ordinal), f.Type, n)
			case SnapshotColumn:
				return literal.Repeat(ctx, iceberg.Int64Literal(label.Snapshot), f.Type, n)
			}
			b := array.NewStringBuilder(batch.Allocator(ctx))
			defer b.Release()
			b.AppendValues(slices.Repeat(types, n/len(types)), nil)
			return b.NewArray(), nil
		})
	})
}
