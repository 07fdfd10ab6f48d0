package runlog

import (
	"cmp"
	"context"
	"slices"

	"github.com/medallion/medallion/lake"
)

// GraphTable has a row for each table that a flow declares.
const GraphTable = Namespace + ".graph"

// A Node is a declared table.
type Node struct {
	Format int32  `arrow:"format" json:"-"`
	Flow   string `arrow:"flow" json:"flow"`

	// Position is its place in the flow, after those of its inputs.
	Position int32 `arrow:"position" json:"-"`

	Table  string   `arrow:"table_name" json:"table"`
	How    string   `arrow:"how" json:"how"`
	Inputs []string `arrow:"inputs" json:"inputs"`

	// Reader names its holds on its inputs.
	Reader      string `arrow:"reader" json:"-"`
	DeadLetters string `arrow:"dead_letters" json:"dead_letters,omitempty"`
}

// Existing is the How of a table that its flow only reads.
const Existing = "existing"

func (n Node) equal(o Node) bool {
	return n.Flow == o.Flow && n.Table == o.Table && n.How == o.How && slices.Equal(n.Inputs, o.Inputs) &&
		n.Reader == o.Reader && n.DeadLetters == o.DeadLetters
}

// Graph returns the nodes of all flows, each flow's in order.
func Graph(ctx context.Context, l *lake.Lake) ([]Node, error) {
	t, err := existing(ctx, l, GraphTable)
	if t == nil {
		return nil, err
	}
	nodes, err := lake.ReadStructs[Node](ctx, t, lake.Query{})
	for _, n := range nodes {
		err = cmp.Or(err, checkFormat(GraphTable, n.Format))
	}
	slices.SortFunc(nodes, func(a, b Node) int {
		return cmp.Or(cmp.Compare(a.Flow, b.Flow), cmp.Compare(a.Position, b.Position))
	})
	return nodes, err
}

// StoreGraph makes nodes those of their flow. They also take the place of other flows' nodes
// for the tables that they make, as after the flow was renamed. If nothing differs it writes nothing.
func StoreGraph(ctx context.Context, l *lake.Lake, nodes []Node) error {
	var made []any
	for i := range nodes {
		nodes[i].Format, nodes[i].Position = format, int32(i)
		if nodes[i].How != Existing {
			made = append(made, nodes[i].Table)
		}
	}
	stored, err := Graph(ctx, l)
	if err != nil {
		return err
	}
	flow := nodes[0].Flow
	gone := []lake.Filter{lake.Equal("flow", flow)}
	var earlier []Node
	for _, n := range stored {
		if n.Flow == flow || n.How != Existing && slices.Contains(made, any(n.Table)) {
			earlier = append(earlier, n)
			gone = append(gone, lake.And(lake.Equal("flow", n.Flow), lake.Equal("table_name", n.Table)))
		}
	}
	if slices.EqualFunc(earlier, nodes, Node.equal) {
		return nil
	}

	t, err := lake.EnsureTableOf[Node](ctx, l, GraphTable, lake.TableConfig{})
	if err != nil {
		return err
	}
	if _, err := lake.ReplaceStructs(ctx, t, lake.Or(gone...), nodes); err != nil {
		return err
	}
	return tidy(ctx, t)
}
