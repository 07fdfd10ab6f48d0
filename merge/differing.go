package merge

import (
	"bytes"
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/table/scan"
)

// sparseEdits is how many rows a file has for each edit, where picking the edited rows out
// of it costs less than decoding all.
const sparseEdits = 64

// unchanged returns the columns of the table that some edits are known to leave as they are.
func (a *attempt) unchanged(
	ctx context.Context, c change, edited arrow.RecordBatch, inPlace []placement,
) (same []int, err error) {
	var doubtful []int
	for column := range a.table.NumFields() {
		if a.mayChange(column) {
			doubtful = append(doubtful, column)
		} else {
			same = append(same, column)
		}
	}
	if len(inPlace) == 0 || int64(len(inPlace))*sparseEdits > c.Count() {
		return same, nil
	}
	// Most columns that change at all do so in the first edit, which spares reading their other pages.
	for _, edits := range [][]placement{inPlace[:1], inPlace[1:]} {
		if doubtful, err = a.sameIn(ctx, c, edited, edits, doubtful); err != nil {
			return nil, err
		}
	}
	return append(same, doubtful...), nil
}

// sameIn returns those of some columns that none of some edits changes.
func (a *attempt) sameIn(
	ctx context.Context, c change, edited arrow.RecordBatch, edits []placement, columns []int,
) ([]int, error) {
	if len(edits) == 0 || len(columns) == 0 {
		return columns, nil
	}
	positions := scan.NewPositions(c.Count())
	for _, edit := range edits {
		positions.Add(edit.pos)
	}
	differs := map[int]bool{}
	err := batch.Each(a.view.Fetch(ctx, c.File, positions, a.project(columns...)), func(old arrow.RecordBatch) error {
		for row, edit := range edits[:old.NumRows()] {
			for i, column := range columns {
				if !identical(old.Column(i), row, edited.Column(column), int(edit.row)) {
					differs[column] = true
				}
			}
		}
		edits = edits[old.NumRows():]
		return nil
	})
	return slices.DeleteFunc(columns, func(column int) bool { return differs[column] }), err
}

// mayChange reports whether an edit can change a column of the table.
func (a *attempt) mayChange(column int) bool {
	if a.cfg.keepsHistory() {
		return column == a.validTo || column == a.current
	}
	return slices.Contains(a.values, column) || slices.Contains(a.version, column)
}

// identical reports whether two values of one type are stored the same. It says no
// for nested values, which are never copied anyway.
func identical(x arrow.Array, i int, y arrow.Array, j int) bool {
	if x.IsNull(i) || y.IsNull(j) {
		return x.IsNull(i) && y.IsNull(j)
	}
	switch a := x.(type) {
	case array.ExtensionArray:
		return identical(a.Storage(), i, y.(array.ExtensionArray).Storage(), j)
	case *array.Boolean:
		return a.Value(i) == y.(*array.Boolean).Value(j)
	case *array.String:
		return a.Value(i) == y.(*array.String).Value(j)
	case *array.Binary:
		return bytes.Equal(a.Value(i), y.(*array.Binary).Value(j))
	}
	fixed, ok := x.DataType().(arrow.FixedWidthDataType)
	if !ok {
		return false
	}
	width := fixed.Bytes()
	return bytes.Equal(batch.FixedBytes(x, width)[i*width:][:width], batch.FixedBytes(y, width)[j*width:][:width])
}
