package derive

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/rowkey"
	"github.com/medallion/medallion/internal/table/literal"
)

// groups holds the aggregates of some groups of a rollup.
type groups struct {
	measures []measure
	by       []string

	all    []*group
	byHash map[rowkey.Hash]*group
	keys   []arrow.RecordBatch // together they have a row for each of all
}

type group struct {
	cells        []cell
	gained, lost bool // rows
	oldRows      int  // in the target
	inexact      bool
}

func newGroups(by []string, measures []measure) *groups {
	return &groups{measures: measures, by: by, byHash: map[rowkey.Hash]*group{}}
}

func (gs *groups) release() { batch.Release(gs.keys) }

func (gs *groups) open(h rowkey.Hash) *group {
	g := &group{cells: make([]cell, len(gs.measures))}
	for i, m := range gs.measures {
		g.cells[i] = m.newCell()
	}
	gs.all = append(gs.all, g)
	gs.byHash[h] = g
	return g
}

// of returns the group of each row, and opens those that are new.
func (gs *groups) of(ctx context.Context, rec arrow.RecordBatch) ([]*group, error) {
	keys, err := project(rec, gs.by)
	if err != nil {
		return nil, err
	}
	defer keys.Release()
	hashes, err := rowkey.OfRows(keys)
	if err != nil {
		return nil, err
	}
	members := make([]*group, len(hashes))
	var firsts []int32
	for row, h := range hashes {
		members[row] = gs.byHash[h]
		if members[row] == nil {
			members[row] = gs.open(h)
			firsts = append(firsts, int32(row))
		}
	}
	if len(firsts) == 0 {
		return members, nil
	}
	opened, err := batch.Copy(ctx, keys, firsts)
	gs.keys = append(gs.keys, opened)
	return members, err
}

// take borrows rows of the feed that the source has gained or lost. It leaves out the
// distinct counts.
func (gs *groups) take(ctx context.Context, rec arrow.RecordBatch, lost bool) error {
	members, err := gs.of(ctx, rec)
	if err != nil {
		return err
	}
	for _, g := range members {
		g.gained = g.gained || !lost
		g.lost = g.lost || lost
	}
	for i, m := range gs.measures {
		switch m.kind {
		case countDistinct:
		case countRows:
			for _, g := range members {
				g.cells[i].take(nil, lost)
			}
		default:
			values := columnOf(rec, m.column)
			for row, g := range members {
				if !isNull(values, row) {
					g.cells[i].take(literal.At(values, row), lost)
				}
			}
		}
	}
	return nil
}

func columnOf(rec arrow.RecordBatch, name string) arrow.Array {
	return rec.Column(rec.Schema().FieldIndices(name)[0])
}

// isNull also knows the arrays of the type unknown, which have no bitmap.
func isNull(arr arrow.Array, row int) bool {
	return arr.DataType().ID() == arrow.NULL || arr.IsNull(row)
}

// resume borrows the target's rows of some of the groups.
func (gs *groups) resume(ctx context.Context, old arrow.RecordBatch) error {
	hashes, err := hashesOf(old, gs.by)
	if err != nil {
		return err
	}
	for _, h := range hashes {
		gs.byHash[h].oldRows++
	}
	for i, m := range gs.measures {
		results, err := batch.Cast(ctx, columnOf(old, m.name), m.result)
		if err != nil {
			return fmt.Errorf("column %q: %w", m.name, err)
		}
		state := m.statesIn(old)
		for row, h := range hashes {
			g := gs.byHash[h]
			exact := g.cells[i].resume(literal.At(results, row), state(row))
			g.inexact = g.inexact || !exact
		}
		results.Release()
	}
	return nil
}

// statesIn returns the measure's state for each of the target's rows, or "" for none.
func (m measure) statesIn(old arrow.RecordBatch) func(row int) string {
	if m.state {
		if states, ok := columnOf(old, stateColumn(m.name)).(*array.String); ok {
			return states.Value
		}
	}
	return func(int) string { return "" }
}

// A fate is what becomes of a group's row.
type fate int

const (
	stays fate = iota
	goes
	unknown // The group must be read.
)

// fate judges a group that has taken its changes and resumed.
func (gs *groups) fate(g *group) fate {
	counter := slices.IndexFunc(gs.measures, func(m measure) bool { return m.kind == countRows })
	mayGo := len(gs.by) > 0
	switch {
	case g.oldRows > 1 || g.oldRows == 0 && g.lost:
		return unknown
	case mayGo && counter >= 0 && g.cells[counter].(*countCell).n == 0:
		return goes
	case g.inexact || mayGo && !g.gained && !slices.ContainsFunc(g.cells, cell.hasValues):
		return unknown
	}
	return stays
}

// numbers returns the numbers of the groups that pass a test.
func (gs *groups) numbers(test func(*group) bool) (numbers []int32) {
	for n, g := range gs.all {
		if test(g) {
			numbers = append(numbers, int32(n))
		}
	}
	return numbers
}

// keysOf returns the keys of some groups, by their numbers. The caller releases them.
func (gs *groups) keysOf(ctx context.Context, numbers []int32) (arrow.RecordBatch, error) {
	if len(gs.by) == 0 {
		return array.NewRecordBatch(arrow.NewSchema(nil, nil), nil, int64(len(numbers))), nil
	}
	all, err := batch.Concat(ctx, gs.keys)
	if err != nil {
		return nil, err
	}
	defer all.Release()
	return batch.Take(ctx, all, numbers)
}

// rowsOf returns the target's rows for some groups. The caller releases them.
func (gs *groups) rowsOf(ctx context.Context, numbers []int32) (arrow.RecordBatch, error) {
	keys, err := gs.keysOf(ctx, numbers)
	if err != nil {
		return nil, err
	}
	defer keys.Release()
	fields := keys.Schema().Fields()
	var made []arrow.Array
	defer func() { batch.Release(made) }()
	for i, m := range gs.measures {
		results, states, err := gs.column(ctx, i, numbers, keys)
		if err != nil {
			return nil, err
		}
		fields = append(fields, arrow.Field{Name: m.name, Type: m.result, Nullable: true})
		made = append(made, results)
		if states != nil {
			fields = append(fields, arrow.Field{Name: stateColumn(m.name), Type: states.DataType(), Nullable: true})
			made = append(made, states)
		}
	}
	return array.NewRecordBatch(arrow.NewSchema(fields, nil), slices.Concat(keys.Columns(), made), keys.NumRows()), nil
}

// column returns one measure of some groups, and its states if it has any.
func (gs *groups) column(
	ctx context.Context, i int, numbers []int32, keys arrow.RecordBatch,
) (results, states arrow.Array, err error) {
	m := gs.measures[i]
	resultBuilder := array.NewBuilder(batch.Allocator(ctx), m.result)
	defer resultBuilder.Release()
	stateBuilder := array.NewStringBuilder(batch.Allocator(ctx))
	defer stateBuilder.Release()
	for row, n := range numbers {
		var result iceberg.Literal
		var state string
		if result, state, err = gs.all[n].cells[i].finish(); err != nil {
			return nil, nil, fmt.Errorf("column %q of the group %s: %w", m.name, batch.RowJSON(keys, row), err)
		}
		literal.Append(resultBuilder, result)
		stateBuilder.Append(state)
	}
	if m.state {
		states = stateBuilder.NewArray()
	}
	return resultBuilder.NewArray(), states, nil
}
