package merge

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/table/write"
)

// A placement puts one row of a batch of edited rows at a position of a file.
type placement struct {
	pos int64
	row int32
}

// rewrite writes a changed file again, for copy-on-write. edited is nil if the file
// only loses rows.
func (a *attempt) rewrite(ctx context.Context, w *write.Writer, c change, edited arrow.RecordBatch) error {
	c.opened.Store(true)
	if int(c.SpecID()) != a.view.Meta.DefaultPartitionSpec() { // Its rows may now belong in several partitions.
		err := w.CopyFile(ctx, c.File, c.gone)
		if err == nil && edited != nil {
			err = w.Write(edited)
		}
		return err
	}

	inPlace, err := a.writeMoved(ctx, w, c, edited)
	if err != nil {
		return err
	}
	unchanged, err := a.unchanged(ctx, c, edited, inPlace)
	if err != nil {
		return err
	}
	p, err := a.view.Open(c.File)
	if err != nil {
		return err
	}
	defer p.Close()
	byPosition := func(p placement, pos int64) int { return int(min(1, max(-1, p.pos-pos))) }
	schema := write.LineageSchema(a.view.Meta, a.schema)
	dropped := slices.Clone(c.gone)
	for _, kept := range inPlace {
		dropped.Remove(kept.pos)
	}
	return w.Rewrite(ctx, p, dropped, func(ctx context.Context, g int) ([]arrow.Array, error) {
		from, _ := slices.BinarySearchFunc(inPlace, p.Starts[g], byPosition)
		to, _ := slices.BinarySearchFunc(inPlace, p.Starts[g+1], byPosition)
		r := groupRewrite{attempt: a, file: p, group: g, schema: schema, edited: edited, inPlace: inPlace[from:to]}
		r.unchanged = unchanged
		return r.columns(ctx, c)
	})
}

// writeMoved writes the edited rows that leave the file's partition, and returns the
// places of the rest.
func (a *attempt) writeMoved(
	ctx context.Context, w *write.Writer, c change, edited arrow.RecordBatch,
) ([]placement, error) {
	if edited == nil {
		return nil, nil
	}
	parts, err := c.Part.Spec.Split(a.schema, edited)
	if err != nil {
		return nil, err
	}
	var inPlace []placement
	var moved []int32
	for _, part := range parts {
		if part.Key != c.Part.Key {
			moved = append(moved, part.Rows...)
			continue
		}
		for _, row := range part.Rows {
			inPlace = append(inPlace, placement{c.edits[row].pos, row})
		}
	}
	rec, err := batch.Take(ctx, edited, moved)
	if err != nil {
		return nil, err
	}
	defer rec.Release()
	return inPlace, w.Write(rec)
}

// A groupRewrite applies a change to one row group.
type groupRewrite struct {
	*attempt
	file    *scan.Parquet
	group   int
	schema  *iceberg.Schema
	edited  arrow.RecordBatch
	inPlace []placement

	unchanged []int // columns
}

// columns returns the group's new columns, with nil for those that stay the same.
func (r *groupRewrite) columns(ctx context.Context, c change) ([]arrow.Array, error) {
	start, end := r.file.Starts[r.group], r.file.Starts[r.group+1]
	if !c.gone.Any(start, end) {
		return nil, nil
	}
	// Source 0 is the old column, and source 1 the edited rows'.
	refs, rest := make([]batch.Ref, 0, end-start), r.inPlace
	for pos := start; pos < end; pos++ {
		if !c.gone.Has(pos) {
			refs = append(refs, batch.Ref{Row: int32(pos - start)})
		} else if len(rest) > 0 && rest[0].pos == pos {
			refs, rest = append(refs, batch.Ref{Source: 1, Row: rest[0].row}), rest[1:]
		}
	}
	sameRows := int64(len(refs)) == end-start

	columns := make([]arrow.Array, r.schema.NumFields())
	for i := range columns {
		if sameRows && slices.Contains(r.unchanged, i) {
			continue
		}
		var err error
		if columns[i], err = r.column(ctx, i, refs, sameRows); err != nil {
			batch.Release(columns)
			return nil, err
		}
	}
	return columns, nil
}

func (r *groupRewrite) column(ctx context.Context, i int, refs []batch.Ref, sameRows bool) (arrow.Array, error) {
	old, err := r.file.Group(ctx, r.group, iceberg.NewSchema(0, r.schema.Field(i)))
	if err != nil {
		return nil, err
	}
	defer old.Release()
	sources := []arrow.Array{old.Column(0)}
	if r.edited != nil {
		sources = append(sources, r.edited.Column(i))
	}
	start := r.file.Starts[r.group]
	differs := func(p placement) bool { return !identical(sources[0], int(p.pos-start), sources[1], int(p.row)) }
	if sameRows && !slices.ContainsFunc(r.inPlace, differs) {
		return nil, nil
	}
	return batch.Gather(ctx, sources, refs)
}
