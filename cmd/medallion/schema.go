package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/spf13/cobra"

	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/fields"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/text/textfmt"
	"github.com/medallion/medallion/lake"
)

type shownSchema struct {
	Table         string        `json:"table"`
	Columns       []shownColumn `json:"columns"`
	PartitionBy   []string      `json:"partition_by"`
	SortBy        []string      `json:"sort_by"`
	FormatVersion int           `json:"format_version"`
}

type shownColumn struct {
	Name     string        `json:"name"`
	Type     string        `json:"type"`
	Required bool          `json:"required"`
	Fields   []shownColumn `json:"fields,omitempty"`
}

func newSchema() *cobra.Command {
	var flags viewFlags
	cmd := &cobra.Command{
		Use:   "schema NS.TABLE",
		Short: "Show a table's columns, types and partitioning",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return flags.withTable(cmd.Context(), args[0], func(t *lake.Table) error {
				view, err := (*commit.Table)(t).Load(cmd.Context())
				if err != nil {
					return err
				}
				shown := schemaOf(t.Name(), view)
				if flags.json {
					return printJSON(cmd.OutOrStdout(), shown)
				}
				shown.print(cmd.OutOrStdout())
				return nil
			})
		},
	}
	flags.register(cmd)
	return cmd
}

func schemaOf(name string, view *scan.View) shownSchema {
	s := shownSchema{
		Table:         name,
		Columns:       columnsOf(view.Schema.Fields()),
		PartitionBy:   []string{},
		SortBy:        []string{},
		FormatVersion: view.Meta.Version(),
	}
	spec := view.Meta.PartitionSpec()
	for _, f := range spec.Fields() {
		s.PartitionBy = append(s.PartitionBy, termOf(view.Schema, f.Transform, f.SourceID()))
	}
	for _, f := range view.Meta.SortOrder().Fields() {
		term := termOf(view.Schema, f.Transform, f.SourceID())
		if f.Direction == table.SortDESC {
			term += " desc"
		}
		s.SortBy = append(s.SortBy, term)
	}
	return s
}

func columnsOf(list []iceberg.NestedField) (columns []shownColumn) {
	for _, f := range list {
		c := shownColumn{Name: f.Name, Type: f.Type.String(), Required: f.Required}
		if _, nested := f.Type.(iceberg.NestedType); nested {
			c.Type, c.Fields = f.Type.Type(), columnsOf(fields.Within(f.Type))
		}
		columns = append(columns, c)
	}
	return columns
}

// termOf writes a transform as [lake.TableConfig] takes it.
func termOf(schema *iceberg.Schema, transform iceberg.Transform, source int) string {
	column, _ := schema.FindColumnName(source)
	name, width, hasWidth := strings.Cut(strings.TrimSuffix(transform.String(), "]"), "[")
	switch {
	case name == "identity":
		return column
	case hasWidth:
		return fmt.Sprintf("%s(%s, %s)", name, width, column)
	}
	return fmt.Sprintf("%s(%s)", name, column)
}

func (s shownSchema) print(w io.Writer) {
	g := newGrid("column", "type", "required")
	addColumns(g, "", s.Columns)
	g.print(w)
	if len(s.PartitionBy) > 0 {
		fmt.Fprintln(w, "Partitioned by", textfmt.Safe(strings.Join(s.PartitionBy, ", ")))
	}
	if len(s.SortBy) > 0 {
		fmt.Fprintln(w, "Sorted by", textfmt.Safe(strings.Join(s.SortBy, ", ")))
	}
	fmt.Fprintln(w, "Iceberg format", s.FormatVersion)
}

func addColumns(g grid, prefix string, columns []shownColumn) {
	for _, c := range columns {
		g.add(prefix+c.Name, c.Type, map[bool]string{true: "yes"}[c.Required])
		addColumns(g, prefix+c.Name+".", c.Fields)
	}
}
