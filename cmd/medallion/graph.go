package main

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode"

	"github.com/jedib0t/go-pretty/v6/list"
	"github.com/spf13/cobra"

	"github.com/medallion/medallion/internal/runlog"
	"github.com/medallion/medallion/internal/text/textfmt"
	"github.com/medallion/medallion/lake"
)

func newGraph() *cobra.Command {
	var (
		flags  viewFlags
		format string
	)
	cmd := &cobra.Command{
		Use:   "graph",
		Short: "Show which table feeds which",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			draw := map[string]func(io.Writer, []runlog.Node){"text": drawTree, "mermaid": drawMermaid}[format]
			if draw == nil {
				return fmt.Errorf("--format is %q; use text or mermaid", format)
			}
			return flags.with(cmd.Context(), func(l *lake.Lake) error {
				nodes, err := runlog.Graph(cmd.Context(), l)
				if err != nil {
					return err
				}
				if flags.json {
					return printJSON(cmd.OutOrStdout(), distinctTables(nodes))
				}
				draw(cmd.OutOrStdout(), distinctTables(nodes))
				return nil
			})
		},
	}
	flags.register(cmd)
	cmd.Flags().StringVar(&format, "format", "text", "draw it as text or mermaid")
	cmd.MarkFlagsMutuallyExclusive("json", "format")
	return cmd
}

// distinctTables joins the flows: a table that one reads and another makes is the latter's.
func distinctTables(nodes []runlog.Node) []runlog.Node {
	distinct := []runlog.Node{}
	for _, n := range nodes {
		n.Inputs = append([]string{}, n.Inputs...)
		if at := position(distinct, n.Table); at < 0 {
			distinct = append(distinct, n)
		} else if n.How != runlog.Existing {
			distinct[at] = n
		}
	}
	return distinct
}

func position(nodes []runlog.Node, table string) int {
	return slices.IndexFunc(nodes, func(n runlog.Node) bool { return n.Table == table })
}

// drawTree puts each table below its inputs. What it feeds is drawn only the first time.
func drawTree(w io.Writer, nodes []runlog.Node) {
	if len(nodes) == 0 {
		fmt.Fprintln(w, "No flow has recorded its tables here.")
	}
	drawn := map[string]bool{}
	var add func(tree list.Writer, n runlog.Node)
	add = func(tree list.Writer, n runlog.Node) {
		if drawn[n.Table] {
			tree.AppendItem(textfmt.Safe(n.Table) + " (see above)")
			return
		}
		drawn[n.Table] = true
		tree.AppendItem(textfmt.Safe(n.Table + " (" + n.How + ")"))
		for _, fed := range nodes {
			if slices.Contains(fed.Inputs, n.Table) {
				tree.Indent()
				add(tree, fed)
				tree.UnIndent()
			}
		}
	}
	byInputs := func(a, b runlog.Node) int { return min(len(a.Inputs), 1) - min(len(b.Inputs), 1) }
	for _, root := range slices.SortedStableFunc(slices.Values(nodes), byInputs) {
		if !drawn[root.Table] {
			tree := list.NewWriter()
			tree.SetStyle(list.StyleConnectedLight)
			add(tree, root)
			fmt.Fprintln(w, tree.Render())
		}
	}
}

func drawMermaid(w io.Writer, nodes []runlog.Node) {
	fmt.Fprintln(w, "flowchart LR")
	for i, n := range nodes {
		fmt.Fprintf(w, "  t%d[\"%s\"]\n", i, mermaidText(n.Table))
	}
	for i, n := range nodes {
		for _, input := range n.Inputs {
			if from := position(nodes, input); from >= 0 {
				fmt.Fprintf(w, "  t%d -->|%s| t%d\n", from, mermaidText(n.How), i)
			}
		}
	}
}

// mermaidText writes as an entity code whatever could be the diagram's syntax, Markdown or HTML.
func mermaidText(text string) string {
	var b strings.Builder
	runes := []rune(textfmt.Safe(text))
	isWord := func(i int) bool { return i >= 0 && i < len(runes) && unicode.In(runes[i], unicode.L, unicode.N) }
	for i, r := range runes {
		withinWords := (r == '.' || r == '_') && isWord(i-1) && isWord(i+1)
		if isWord(i) || withinWords {
			b.WriteRune(r)
		} else {
			fmt.Fprintf(&b, "#%d;", r)
		}
	}
	return b.String()
}
