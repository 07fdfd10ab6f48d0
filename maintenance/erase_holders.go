package maintenance

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go/table"

	"github.com/medallion/medallion/internal/run/state"
	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/filter"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/text/decode"
	"github.com/medallion/medallion/internal/text/textfmt"
	"github.com/medallion/medallion/lake"
)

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
	checkpoints, err := e.holdingCheckpoints(ctx, view)
	if err != nil {
		return nil, err
	}
	for _, name := range checkpoints {
		holders = append(holders, fmt.Sprintf("the checkpoint %q, in which a change waits; let its stage run", name))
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

// holdingSnapshots returns those whose files, earlier checkpoints or manifests' deleted entries
// may have the rows.
func (e *erasure) holdingSnapshots(ctx context.Context, view *scan.View) (map[int64]bool, error) {
	holding := map[int64]bool{}
	for id, s := range snapshotsByID(view.Meta) {
		then := view.At(s, view.Schema)
		live, err := then.List(ctx)
		var found []scan.Positions
		if err == nil {
			found, err = e.search(ctx, then, live.Data)
		}
		var checkpoints []string
		if err == nil && (view.Snapshot == nil || id != view.Snapshot.SnapshotID) {
			checkpoints, err = e.holdingCheckpoints(ctx, then)
		}
		if errors.Is(err, fs.ErrNotExist) { // It is expiring.
			continue
		} else if err != nil {
			return nil, err
		}
		manifests, _ := then.Manifests(s) // They have been read.
		describes := commit.IsErasure(s) && slices.ContainsFunc(manifests, hasDeletedEntries)
		hasRows := slices.ContainsFunc(found, func(at scan.Positions) bool { return at != nil })
		if describes || hasRows || len(checkpoints) > 0 {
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

// holdingCheckpoints returns those of a view in which some of the rows wait.
func (e *erasure) holdingCheckpoints(ctx context.Context, view *scan.View) (names []string, err error) {
	waiting, err := state.WaitingRows(ctx, view)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(waiting)) {
		holds, err := e.isAmong(ctx, view, waiting[name])
		if err != nil {
			return nil, err
		}
		if holds {
			names = append(names, name)
		}
	}
	return names, nil
}

// isAmong takes a row that no longer fits the table for one of those to erase.
func (e *erasure) isAmong(ctx context.Context, view *scan.View, rows []json.RawMessage) (bool, error) {
	if len(rows) == 0 {
		return false, nil
	}
	where, whereErr := filter.Expr(e.cfg.Where).Bind(view.Schema)
	schema, err := scan.ArrowSchema(view.Schema)
	if err := errors.Join(whereErr, err); err != nil {
		return false, err
	}
	columns := schema.Fields()
	for i := range columns {
		columns[i].Nullable = true
	}
	decoded, err := decode.New(arrow.NewSchema(columns, nil), decode.Options{Exact: true})
	if err != nil {
		return false, err
	}
	if slices.ContainsFunc(rows, func(row json.RawMessage) bool { return decoded.Add(nil, row) != nil }) {
		return true, nil
	}
	rec := decoded.Batch(ctx)
	defer rec.Release()
	found, err := e.among(rec, where)
	return len(found) > 0, err
}
