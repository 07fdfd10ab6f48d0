package maintenance

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go/table"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/parallel"
	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/filter"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/text/textfmt"
	"github.com/medallion/medallion/lake"
)

// An erasure finds the rows to erase, deleted or not, and reads each file once for that.
type erasure struct {
	cfg    EraseConfig
	found  map[string]scan.Positions // by path
	schema int                       // the id of the one that they were found with
}

// search returns the rows of each file.
func (e *erasure) search(ctx context.Context, view *scan.View, files []*scan.File) ([]scan.Positions, error) {
	where, err := filter.Expr(e.cfg.Where).Bind(view.Schema)
	if err != nil {
		return nil, err
	}
	if e.found == nil || e.schema != view.Schema.ID {
		e.found, e.schema = map[string]scan.Positions{}, view.Schema.ID
	}
	found := make([]scan.Positions, len(files))
	err = parallel.For(ctx, len(files), func(ctx context.Context, i int) (err error) {
		var known bool
		if found[i], known = e.found[files[i].FilePath()]; !known {
			found[i], err = e.searchFile(ctx, view, files[i], where)
		}
		return err
	})
	for i := 0; i < len(files) && err == nil; i++ {
		e.found[files[i].FilePath()] = found[i]
	}
	return found, err
}

func (e *erasure) searchFile(
	ctx context.Context, view *scan.View, f *scan.File, where *filter.Bound,
) (found scan.Positions, err error) {
	if where.File(f.DataFile, f.Part) == filter.None {
		return nil, nil
	}
	columns := view.Schema
	if len(e.cfg.Containing) == 0 {
		if columns, err = scan.Select(view.Schema, where.Columns()...); err != nil {
			return nil, err
		}
	}
	var start int64
	err = batch.Each(view.Raw(ctx, f, columns), func(rec arrow.RecordBatch) error {
		selected, err := where.Rows(rec)
		if err != nil {
			return err
		}
		contains := e.inAny(rec.Columns())
		for row := range int(rec.NumRows()) {
			if !selected(row) || len(e.cfg.Containing) > 0 && !contains(row) {
				continue
			}
			if found == nil {
				found = scan.NewPositions(f.Count())
			}
			found.Add(start + int64(row))
		}
		start += rec.NumRows()
		return nil
	})
	return found, err
}

// inAny returns the test of whether one of some columns contains one of the texts.
func (e *erasure) inAny(columns []arrow.Array) func(row int) bool {
	tests := make([]func(int) bool, len(columns))
	for i, col := range columns {
		inValue := e.inValue(col)
		tests[i] = func(row int) bool { return col.IsValid(row) && inValue(row) }
	}
	return func(row int) bool {
		return slices.ContainsFunc(tests, func(test func(int) bool) bool { return test(row) })
	}
}

func (e *erasure) inValue(col arrow.Array) func(row int) bool {
	var within []arrow.Array
	switch col := col.(type) {
	case array.ExtensionArray:
		within = append(within, col.Storage())
	case *array.Struct:
		for i := range col.NumField() {
			within = append(within, col.Field(i))
		}
	case array.ListLike:
		inElement := e.inAny([]arrow.Array{col.ListValues()})
		return func(row int) bool {
			at, end := col.ValueOffsets(row)
			for at < end && !inElement(int(at)) {
				at++
			}
			return at < end
		}
	}
	value := batch.BytesOf(col)
	if value == nil {
		return e.inAny(within)
	}
	return func(row int) bool {
		isIn := func(text string) bool { return bytes.Contains(value(row), []byte(text)) }
		return slices.ContainsFunc(e.cfg.Containing, isIn)
	}
}

// holders says what keeps the rows after an expiry, which some readers have held up.
func (e *erasure) holders(ctx context.Context, t *commit.Table, readers []string) (holders []string, err error) {
	view, err := t.Load(ctx)
	if err != nil {
		return nil, err
	}
	holding, err := e.holdingSnapshots(ctx, view)
	if err != nil {
		return nil, err
	}
	if len(holding) > 0 {
		holders = explainHolding(view, holding, readers)
	}
	if !gcEnabled(view.Meta) {
		return append(holders, "the property gc.enabled is false, so no file was deleted"), nil
	}
	orphans, err := RemoveOrphans(ctx, (*lake.Table)(t), OrphansConfig{})
	switch n := len(orphans.Files) + orphans.Spared; {
	case errors.Is(err, ErrUnsafeLayout):
		return append(holders, "files that a failed write may have left, which cannot be told from other tables'"), nil
	case n > 0:
		holders = append(holders, textfmt.Count(n, "file")+" that no snapshot names, perhaps; remove orphans")
	}
	return holders, err
}

// holdingSnapshots returns those whose files, or whose manifests' deleted entries, may have the rows.
func (e *erasure) holdingSnapshots(ctx context.Context, view *scan.View) (map[int64]bool, error) {
	holding := map[int64]bool{}
	for id, s := range snapshotsByID(view.Meta) {
		then := view.At(s, view.Schema)
		live, err := then.List(ctx)
		var found []scan.Positions
		if err == nil {
			found, err = e.search(ctx, then, live.Data)
		}
		if errors.Is(err, fs.ErrNotExist) { // It is expiring.
			continue
		} else if err != nil {
			return nil, err
		}
		manifests, _ := then.Manifests(s) // They have been read.
		describes := commit.IsErasure(s) && slices.ContainsFunc(manifests, hasDeletedEntries)
		if describes || slices.ContainsFunc(found, func(at scan.Positions) bool { return at != nil }) {
			holding[id] = true
		}
	}
	return holding, nil
}

func explainHolding(view *scan.View, holding map[int64]bool, readers []string) (holders []string) {
	refs := maps.Collect(view.Meta.Refs())
	for _, name := range slices.Sorted(maps.Keys(refs)) {
		switch ref := refs[name]; {
		case !holding[ref.SnapshotID]:
		case name == table.MainBranch:
			holders = append(holders, "rows that have been written since; stop what writes them")
		default:
			holders = append(holders, fmt.Sprintf("the %s %q; remove it", ref.SnapshotRefType, name))
		}
	}
	for _, reader := range readers {
		holders = append(holders, fmt.Sprintf("the reader %q; let it run", reader))
	}
	if len(holders) == 0 {
		snapshots := textfmt.Count(len(holding), "snapshot")
		holders = append(holders, snapshots+" that a branch's own retention or a checkpoint keeps")
	}
	return holders
}
