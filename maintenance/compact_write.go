package maintenance

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/rows/parallel"
	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/draft"
	"github.com/medallion/medallion/internal/table/rowsort"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/table/tiers"
	"github.com/medallion/medallion/internal/table/write"
)

// stage writes the new files of the plan.
func (p *plan) stage(ctx context.Context, tx *commit.Tx) error {
	tx.SetProperty(tiers.CompactedAtKey, strconv.FormatInt(tx.Table().Now().UnixMilli(), 10))
	p.orders = draft.NewLog()
	tx.Defer(p.orders.Close)
	if err := p.write(ctx, tx); err != nil {
		return err
	}
	tx.Offer(commit.Write{Repair: func(ctx context.Context, _ array.RecordReader) (medallion.Stats, error) {
		return medallion.Stats{}, p.repair(ctx, tx)
	}})
	return nil
}

// write stages all groups, and first writes those that have not been.
func (p *plan) write(ctx context.Context, tx *commit.Tx) error {
	err := parallel.Limit(ctx, groupsAtOnce, len(p.groups), func(ctx context.Context, i int) (err error) {
		if g := &p.groups[i]; g.copy == nil {
			g.copy, err = p.rewrite(ctx, g.files)
		}
		return err
	})
	if err != nil {
		return err
	}
	p.draft.Reset()
	for _, g := range p.groups {
		p.draft.AddCopy(g.copy)
	}
	removed, added, err := p.draft.Finish(ctx, p.view, true)
	if err != nil {
		return err
	}
	return tx.Rewrite(removed, added)
}

// repair moves the plan to the head. A group whose copy cannot follow gives
// way to what is now due in its partition.
func (p *plan) repair(ctx context.Context, tx *commit.Tx) error {
	mayStrike, err := draft.MayStrike(ctx, tx)
	if err != nil {
		return err
	}
	p.view, p.repaired = tx.Workspace(), true
	if p.live, err = p.view.List(ctx); err != nil {
		return err
	}
	var (
		live     = draft.ByPath(p.live)
		followed []group
		lost     = map[string]bool{}
	)
	for _, g := range p.groups {
		follows, err := g.copy.Follow(ctx, p.view, live, mayStrike)
		if err != nil {
			return err
		}
		if follows {
			g.files = g.copy.Inputs
			followed = append(followed, g)
		} else {
			lost[g.files[0].Part.Key] = true
		}
	}
	p.groups = followed
	p.addGroups(slices.DeleteFunc(slices.Clone(p.live.Data), func(f *scan.File) bool { return !lost[f.Part.Key] }))
	return p.write(ctx, tx)
}

func (p *plan) rewrite(ctx context.Context, files []*scan.File) (*draft.Copy, error) {
	view := p.view
	rows, runs, err := view.Copy(ctx, files, write.LineageSchema(view.Meta, view.Schema))
	if err != nil {
		return nil, err
	}
	arrival, err := view.ArrivedIn(ctx, files, nil)
	if err != nil {
		return nil, err
	}
	from := draft.Source{Files: files, Pieces: arrival.Legs[0].Pieces}
	if p.cfg.Sort {
		from.Order = p.orders.NewOrder()
		sorter := rowsort.Sorter{Schema: view.Schema, Order: view.Meta.SortOrder(), RunBytes: sortRunBytes}
		rows, runs = from.Order.Through(ctx, rows, sorter.Sorted), runs.Shuffled()
	}
	opts := write.Options{Lineage: true, TargetFileSize: p.rule.TargetBytes, SortOrderID: p.sortOrderID}
	w, err := write.New(ctx, view, opts)
	if err != nil {
		return nil, err
	}
	defer w.Abort()
	if err := w.Copy(rows, runs); err != nil {
		return nil, err
	}
	written, err := w.Close()
	if err != nil {
		return nil, err
	}
	if got := write.Rows(written); got != runs.Rows() {
		return nil, fmt.Errorf("the old files hold %d live rows, but the new ones %d", runs.Rows(), got)
	}
	return draft.NewCopy(ctx, view, from, written)
}
