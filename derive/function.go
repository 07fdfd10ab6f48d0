package derive

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/parallel"
	"github.com/medallion/medallion/internal/rows/shuffle"
	"github.com/medallion/medallion/internal/table/filter"
	"github.com/medallion/medallion/internal/table/scan"
)

// A function is the logic of [New].
type function struct {
	Func
	inputs []Input
}

func (*function) ownColumns(*iceberg.Schema) []string { return nil }

// A functionPlan is a function with its inputs bound.
type functionPlan struct {
	*work
	fn     Func
	nodes  []*node
	result *arrow.Schema // the target's
}

// A node is an input, in the tree of joins.
type node struct {
	Input
	at     int
	parent *node // nil unless it has a Join

	columns *iceberg.Schema // those that are read
	schema  *arrow.Schema

	// own is its side of its link, and theirs that of its parent or of the target. Values
	// at either are looked up in the other's form.
	own, theirs         end
	ownForm, theirsForm *arrow.Schema
}

func (f *function) bind(_ context.Context, w *work) (plan, error) {
	result, err := scan.ArrowSchema(w.target.Schema)
	if err != nil {
		return nil, err
	}
	p := &functionPlan{work: w, fn: f.Func, result: result}
	for at, in := range f.inputs {
		n := &node{Input: in, at: at}
		if in.Join != "" {
			n.parent = p.nodes[f.find(in.Join)]
		}
		if err := p.findTheirs(n); err != nil {
			return nil, err
		}
		if err := n.link(w.views[at].Schema); err != nil {
			return nil, inputError(in.Name, err)
		}
		p.nodes = append(p.nodes, n)
	}
	for _, n := range p.nodes {
		if err := p.selectColumns(n); err != nil {
			return nil, inputError(n.Name, err)
		}
	}
	return p, nil
}

// findTheirs finds the far end of a node's link.
func (p *functionPlan) findTheirs(n *node) (err error) {
	if n.parent == nil {
		if n.theirs, err = findEnd(p.target.Schema, "Target", n.Equals); err != nil {
			return fmt.Errorf("Key: %w", err)
		}
		return nil
	}
	if n.theirs, err = findEnd(p.views[n.parent.at].Schema, strconv.Quote(n.Join), n.Equals); err != nil {
		return inputError(n.Name, fmt.Errorf("Equals: %w", err))
	}
	return nil
}

// link finds the node's own end, and checks that it matches the other.
func (n *node) link(schema *iceberg.Schema) (err error) {
	if n.own, err = findEnd(schema, "the table", n.On); err != nil {
		return fmt.Errorf("%w; On must name those that equal %q", err, n.Equals)
	}
	plain := n.own
	if n.holdsKey() {
		plain = slices.Concat(n.own, n.theirs)
	}
	if p, nested := plain.nested(); nested {
		return fmt.Errorf("%q is no plain column, and only Equals can reach into structs and lists", p.name)
	}
	if n.ownForm, err = n.own.schema(); err != nil {
		return err
	}
	if n.theirsForm, err = n.theirs.schema(); err != nil {
		return err
	}
	for i := range n.own {
		if err := checkMatch(n.ownForm.Field(i), n.theirsForm.Field(i)); err != nil {
			return err
		}
	}
	return nil
}

// selectColumns picks those that the function reads of a node, and those of its links.
func (p *functionPlan) selectColumns(n *node) (err error) {
	all := p.views[n.at].Schema
	n.columns = all
	if p.fn.reads != nil || len(n.Columns) > 0 {
		names := slices.Concat(p.fn.reads[n.Name], n.Columns, n.own.columns())
		for _, child := range p.nodes {
			if child.parent == n {
				names = append(names, child.theirs.columns()...)
			}
		}
		if n.columns, err = scan.Select(all, names...); err != nil {
			return err
		}
	}
	n.schema, err = scan.ArrowSchema(n.columns)
	return err
}

func (p *functionPlan) describe() (text string) {
	for _, n := range p.nodes {
		text += fmt.Sprintf("%q %q %q %q %s\n", n.Name, n.Join, n.On, n.Equals, describeFields(n.columns.Fields()))
	}
	return text
}

func (p *functionPlan) rebuild(ctx context.Context) error { return p.recompute(ctx, nil) }

// recompute replaces the rows of some keys, or of all if keys is nil.
func (p *functionPlan) recompute(ctx context.Context, keys arrow.RecordBatch) error {
	ctx, cancel := context.WithCancel(ctx)
	var old errgroup.Group
	defer func() {
		cancel()
		_ = old.Wait() // The function may fail, or panic.
	}()
	old.Go(func() (err error) {
		defer parallel.Recover(&err)
		return p.remove(ctx, keyed(keys, p.key), nil)
	})

	rows := p.shuffle(len(p.nodes))
	defer rows.Close()
	for _, n := range p.nodes {
		if !n.holdsKey() {
			continue
		}
		key, err := batch.Columns(n.schema, n.On...)
		if err != nil {
			return err
		}
		add := func(rec arrow.RecordBatch) error { return rows.Add(ctx, n.at, rec, key) }
		if err := batch.Each(p.rows(ctx, n.at, n.columns, keyed(keys, n.On)), add); err != nil {
			return err
		}
	}
	err := rows.Each(ctx, func(part shuffle.Part) error {
		asked, err := p.call(ctx, part)
		if keys == nil {
			p.keys.Add(int64(len(asked)))
		}
		return err
	})
	if err != nil {
		return err
	}
	return old.Wait()
}

// call gives the function the keys of a part, and returns them.
func (p *functionPlan) call(ctx context.Context, part shuffle.Part) (asked keySet, err error) {
	inputs := make(map[string]arrow.RecordBatch, len(p.nodes))
	gathered := make([]arrow.RecordBatch, len(p.nodes))
	defer batch.Release(gathered)
	asked = keySet{}
	for _, n := range p.nodes {
		if gathered[n.at], err = p.gather(ctx, n, part, gathered); err != nil {
			return nil, err
		}
		inputs[n.Name] = gathered[n.at]
		if !n.holdsKey() {
			continue
		}
		if err := asked.addAll(gathered[n.at], n.On); err != nil {
			return nil, err
		}
	}

	result, err := p.fn.call(ctx, inputs, p.result)
	switch {
	case err != nil:
		return nil, err
	case batch.IsNil(result):
		return nil, errors.New("Func returned a nil batch; for no rows, return an empty one")
	}
	defer result.Release()
	if err := p.accept(ctx, result, asked); err != nil {
		return nil, fmt.Errorf("the result of Func: %w", err)
	}
	return asked, nil
}

// accept borrows the function's result for some keys, as new rows of the target.
func (p *functionPlan) accept(ctx context.Context, result arrow.RecordBatch, asked keySet) error {
	rows, err := batch.Coerce(ctx, result, p.result)
	if err != nil {
		return err
	}
	defer rows.Release()
	return p.out.Add(ctx, rows, func(rec arrow.RecordBatch) error { return p.checkAsked(rec, asked) })
}

// gather returns the rows of a node for a call, given those of the earlier ones.
func (p *functionPlan) gather(
	ctx context.Context, n *node, part shuffle.Part, earlier []arrow.RecordBatch,
) (arrow.RecordBatch, error) {
	if n.holdsKey() {
		return batch.Collect(ctx, n.schema, part.Rows(ctx, n.at))
	}
	var where filter.Expr
	if n.parent != nil {
		wanted, _, err := n.theirs.values(ctx, earlier[n.parent.at], n.ownForm)
		if err != nil {
			return nil, err
		}
		defer wanted.Release()
		where = filter.Keys(wanted)
	}
	return batch.Collect(ctx, n.schema, p.rows(ctx, n.at, n.columns, where))
}

func (p *functionPlan) checkAsked(result arrow.RecordBatch, asked keySet) error {
	hashes, err := hashesOf(result, p.key)
	if err != nil {
		return err
	}
	for row, h := range hashes {
		if !asked.has(h) {
			return fmt.Errorf("a row has the key %s, which no row of the call's input has", keyText(result, p.key, row))
		}
	}
	return nil
}
