package filter

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go/table"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/table/keyindex"
	"github.com/medallion/medallion/internal/table/literal"
)

// maxCombinations bounds the keys that are made by combining the values of several terms.
const maxCombinations = 1 << 17

// Points are the keys that some columns have in every row that a filter matches.
type Points struct {
	Set *keyindex.Set

	// Exact is whether every row with such a key matches.
	Exact bool
}

// terms returns the filters that must all hold for b to.
func (b *Bound) terms() []*Bound {
	alone := b.Op == OpOr && len(b.Children) == 1
	if b.Op != OpAnd && !alone {
		return []*Bound{b}
	}
	var terms []*Bound
	for _, child := range b.Children {
		terms = append(terms, child.terms()...)
	}
	return terms
}

// listed returns the ids of the columns whose values a term lists.
func (b *Bound) listed() (ids []int) {
	if b.Op == OpIn && isIdentity(b.Transform) {
		return []int{b.Field.ID}
	}
	if b.Op == OpKeys {
		for _, f := range b.Keys.Fields {
			ids = append(ids, f.ID)
		}
	}
	return ids
}

// Fixed returns the ids of the columns that b fixes to values that it lists.
func (b *Bound) Fixed() (ids []int) {
	for _, term := range b.terms() {
		ids = append(ids, term.listed()...)
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// Points returns the keys of some of the [Bound.Fixed] columns, in the order given, or nil
// if there would be too many. It works them out once.
func (b *Bound) Points(ids []int) *Points {
	once, _ := b.points.LoadOrStore(fmt.Sprint(ids), sync.OnceValue(func() *Points { return b.findPoints(ids) }))
	return once.(func() *Points)()
}

func (b *Bound) findPoints(ids []int) *Points {
	terms := b.terms()
	if len(terms) == 1 && terms[0].Op == OpKeys && slices.Equal(terms[0].listed(), ids) {
		return &Points{Set: terms[0].Keys.hashes, Exact: true}
	}
	slices.SortStableFunc(terms, func(a, b *Bound) int { return len(b.listed()) - len(a.listed()) })
	p := product{ids: ids, columns: make([]arrow.Array, len(ids)), rows: 1}
	exact := true
	for _, term := range terms {
		used, ok := p.multiply(term)
		if !ok {
			return nil
		}
		exact = exact && used > 0 && used == len(term.listed())
	}
	if slices.Contains(p.columns, nil) {
		return nil
	}
	set, err := hashSet(p.columns)
	if err != nil {
		return nil
	}
	return &Points{Set: set, Exact: exact}
}

// A product is every combination of the values that some terms list, on the Go heap.
type product struct {
	ids     []int
	columns []arrow.Array // nil until a term gives it
	rows    int
}

// multiply takes from a term the columns that p lacks, and returns how many those were.
func (p *product) multiply(term *Bound) (used int, ok bool) {
	from := map[int]int{} // by the column of p
	for i, id := range term.listed() {
		if at := slices.Index(p.ids, id); at >= 0 && p.columns[at] == nil {
			from[at] = i
		}
	}
	if len(from) == 0 {
		return 0, true
	}
	values, err := term.values()
	if err != nil {
		return 0, false
	}
	n := values[0].Len()
	if p.rows*n > max(maxCombinations, p.rows, n) {
		return 0, false
	}
	old, added := make([]batch.Ref, p.rows*n), make([]batch.Ref, p.rows*n)
	for row := range old {
		old[row].Row, added[row].Row = int32(row/n), int32(row%n)
	}
	for at, col := range p.columns {
		if i, given := from[at]; given {
			p.columns[at], err = copyToHeap(values[i], added)
		} else if col != nil {
			p.columns[at], err = copyToHeap(col, old)
		}
		if err != nil {
			return 0, false
		}
	}
	p.rows *= n
	return len(from), true
}

// values returns an array for each column that a term lists.
func (b *Bound) values() ([]arrow.Array, error) {
	if b.Op == OpKeys {
		return b.Keys.Columns, nil
	}
	dt, err := table.TypeToArrowType(b.Field.Type, false, false)
	if err != nil {
		return nil, err
	}
	values := slices.Clip(b.Values)
	if b.Null {
		values = append(values, nil)
	}
	return []arrow.Array{literal.Array(context.Background(), values, dt)}, nil
}
