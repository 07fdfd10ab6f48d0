package derive

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/zeebo/xxh3"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/shuffle"
	"github.com/medallion/medallion/internal/table/changes"
	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/filter"
	"github.com/medallion/medallion/internal/table/replace"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/table/write"
)

// partsInBudget is how many parts of a shuffle make the memory budget. As Go structs,
// and with their results, rows take ten times their size in Arrow or more.
const partsInBudget = 32

// A logic says how a target's rows are made.
type logic interface {
	// ownColumns names the optional text columns that it needs in the target.
	ownColumns(target *iceberg.Schema) []string

	// bind checks the logic against the tables as they are pinned.
	bind(ctx context.Context, w *work) (plan, error)
}

// A plan gives a work's replacement the old and the new rows.
type plan interface {
	// describe returns a text that differs whenever the same rows could give another result.
	describe() string

	rebuild(ctx context.Context) error

	// update takes a delta for each input. It may return a rebuildError, but only
	// before it has given any row.
	update(ctx context.Context, deltas []*changes.Delta) error
}

// A rebuildError says why a run cannot be incremental, or should not be.
type rebuildError string

func (e rebuildError) Error() string { return string(e) }

// minRebuildRows is the size of a change below which an increment is always cheap enough.
const minRebuildRows = 10_000

const errLargeChange rebuildError = "so much has changed that it is cheaper"

// A work is one computation of the target, from pinned inputs.
type work struct {
	*Table
	plan   plan
	target *scan.View
	views  []*scan.View // of the inputs
	out    *replace.Replacement

	widened    bool // whether target has columns that the table lacks as yet
	keys, read atomic.Int64
}

// pin loads the inputs. Those with one handle share a view. An equal UUID would not do
// for that, since a copy of a table has it too.
func (t *Table) pin(ctx context.Context, target *scan.View) ([]*scan.View, error) {
	views := make([]*scan.View, len(t.inputs))
	seen := map[*commit.Table]*scan.View{}
	for i, in := range t.inputs {
		if seen[in.table] == nil {
			view, err := in.table.Load(ctx)
			if err != nil {
				return nil, inputError(in.name, err)
			}
			if view.Meta.TableUUID() == target.Meta.TableUUID() {
				return nil, fmt.Errorf("input %q is the target itself, or a copy with its UUID", in.name)
			}
			seen[in.table] = view
		}
		views[i] = seen[in.table]
	}
	return views, nil
}

func inputError(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("input %q: %w", name, err)
}

// begin returns a work, whose replacement the caller closes.
func (t *Table) begin(ctx context.Context, target *scan.View, views []*scan.View) (w *work, err error) {
	w = &work{Table: t, target: target, views: views}
	if wider := target.WithText(t.logic.ownColumns(target.Schema)...); wider != nil {
		w.target, w.widened = target.At(target.Snapshot, wider), true
	}
	if w.plan, err = t.logic.bind(ctx, w); err != nil {
		return nil, err
	}
	w.out, err = replace.Start(w.target, t.budget/2, t.spillDir)
	return w, err
}

// definition returns the hash for [position.Definition].
func (w *work) definition() string {
	text := fmt.Sprintf("%q %s %s", w.key, describeFields(w.target.Schema.Fields()), w.plan.describe())
	return fmt.Sprintf("%x", xxh3.HashString128(text).Bytes())
}

// describeFields gives the ids too: a column that is dropped and added again has lost
// its values, although no row has changed.
func describeFields(fields []iceberg.NestedField) (text string) {
	for _, f := range fields {
		kind := f.Type.String()
		if nested, ok := f.Type.(iceberg.NestedType); ok {
			kind = describeFields(nested.Fields())
		}
		text += fmt.Sprintf("(%d %q %s)", f.ID, f.Name, kind)
	}
	return text
}

func (w *work) shuffle(streams int) *shuffle.Shuffle {
	return shuffle.New(streams, max(1, w.budget/partsInBudget), w.spillDir)
}

// rows streams the rows of an input that match where.
func (w *work) rows(ctx context.Context, input int, columns *iceberg.Schema, where filter.Expr) batch.Seq {
	return func(yield func(arrow.RecordBatch, error) bool) {
		view, name := w.views[input], w.inputs[input].name
		var files []*scan.File
		bound, err := where.Bind(view.Schema)
		if err == nil {
			files, err = view.Plan(ctx, bound)
		}
		if err != nil {
			yield(nil, inputError(name, err))
			return
		}
		view.Read(ctx, files, columns, bound)(func(rec arrow.RecordBatch, err error) bool {
			if err == nil {
				w.read.Add(rec.NumRows())
			}
			return yield(rec, inputError(name, err))
		})
	}
}

// net lends visit the rows that an input has lost and gained.
func (w *work) net(
	ctx context.Context, delta *changes.Delta, columns *iceberg.Schema, visit func(arrow.RecordBatch, bool) error,
) error {
	return delta.Net(ctx, columns, w.spillDir, func(rec arrow.RecordBatch, removed bool) error {
		w.read.Add(rec.NumRows())
		return visit(rec, removed)
	})
}

// size returns about how many rows an input has.
func (w *work) size(ctx context.Context, input int) (int64, error) {
	files, err := w.views[input].List(ctx)
	if err != nil {
		return 0, inputError(w.inputs[input].name, err)
	}
	return write.Rows(files.Data), nil
}

// remove takes the target's rows that match where for old ones. visit may be nil.
func (w *work) remove(ctx context.Context, where filter.Expr, visit func(arrow.RecordBatch) error) error {
	bound, err := where.Bind(w.target.Schema)
	if err != nil {
		return err
	}
	return w.out.Remove(ctx, bound, visit)
}
