package merge

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/table/evolve"
	"github.com/medallion/medallion/internal/table/filter"
	"github.com/medallion/medallion/internal/table/keyindex"
	"github.com/medallion/medallion/internal/table/literal"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/table/write"
)

// columns is a [Config] resolved against a table and a source. Every int in it is
// the position of a top-level column of the table.
type columns struct {
	schema  *iceberg.Schema
	evolved bool

	table *arrow.Schema // schema in Arrow's terms
	loose *arrow.Schema // the same with every column optional
	given *arrow.Schema // the source's own columns, in the table's types

	// accepted is loose, and acceptedGiven is given, with the fields that have a write
	// default optional at any depth.
	accepted, acceptedGiven *arrow.Schema

	key, version []int
	provided     []int // the columns that the source has
	values       []int // those that an update sets, apart from key and version
	untouched    []int // those that an update leaves as they are

	// incomplete is what is wrong with any source row that is no delete, if the
	// source lacks columns. They then count as provided, and are NULL.
	incomplete error

	validTo, current int // -1 if unused

	mergeOnRead bool

	// byValues is whether rows are told apart by their values.
	byValues bool

	marker *filter.Bound // selects deletes among the source's rows
	scope  *filter.Bound // for DeleteMissing and dumps
	index  *keyindex.Spec
}

// bind checks the source's columns against the table's.
func bind(cfg *Config, view *scan.View, source *arrow.Schema) (*columns, error) {
	c := &columns{schema: view.Schema, validTo: -1, current: -1}
	var err error
	if c.mergeOnRead, err = write.MergesOnRead(view.Meta, string(cfg.Mode)); err != nil {
		return nil, err
	}
	c.byValues = len(cfg.Version) == 0 || cfg.ReplaceEqualVersions || cfg.History.Dumps
	if err := checkNamed(cfg, view.Schema, source); err != nil {
		return nil, fmt.Errorf("the source has %w", err)
	}

	stored := source // without a marker that is not to be stored
	if _, inTable := view.Schema.FindFieldByName(cfg.Deletes.Column); !inTable && !cfg.keepsDeletes() {
		isMarker := func(f arrow.Field) bool { return f.Name == cfg.Deletes.Column }
		stored = arrow.NewSchema(slices.DeleteFunc(source.Fields(), isMarker), nil)
	}
	if cfg.EvolveSchema {
		if c.schema, err = evolve.Schema(view, stored); err != nil {
			return nil, err
		}
		c.evolved = c.schema != view.Schema
	}
	if err := c.bindTable(cfg, stored); err != nil {
		return nil, err
	}
	if err := c.bindSource(cfg, source); err != nil {
		return nil, err
	}
	if cfg.DeleteMissing != nil {
		if c.scope, err = filter.Expr(*cfg.DeleteMissing).Bind(c.schema); err != nil {
			return nil, fmt.Errorf("DeleteMissing: %w", err)
		}
	}
	if cfg.History.Dumps {
		c.scope, _ = filter.Expr{}.Bind(c.schema) // It names no column.
	}
	c.index, err = keyindex.NewSpec(view.Meta, c.schema, c.key, c.version)
	return c, err
}

// checkNamed looks for the columns that cfg names among the source's. Deletes can
// do without those that are only to be updated.
func checkNamed(cfg *Config, table *iceberg.Schema, source *arrow.Schema) error {
	needed := slices.Concat(cfg.Key, cfg.Version)
	for _, name := range cfg.Update {
		inTable := slices.ContainsFunc(table.Fields(), func(f iceberg.NestedField) bool { return f.Name == name })
		if !inTable || cfg.Deletes.Column == "" {
			needed = append(needed, name)
		}
	}
	for _, name := range needed {
		if _, err := batch.Columns(source, name); err != nil {
			return err
		}
	}
	return nil
}

func allOptional(schema *arrow.Schema) *arrow.Schema {
	fields := schema.Fields()
	for i := range fields {
		fields[i].Nullable = true
	}
	return arrow.NewSchema(fields, nil)
}

// bindTable gives each column of the table its role.
func (c *columns) bindTable(cfg *Config, source *arrow.Schema) (err error) {
	if c.table, err = scan.ArrowSchema(c.schema); err != nil {
		return err
	}
	accepted, err := write.Accepted(c.schema)
	if err != nil {
		return err
	}
	c.loose, c.accepted = allOptional(c.table), allOptional(accepted)
	if err := batch.CheckSchema(source, c.accepted); errors.Is(err, batch.ErrUnknownColumn) {
		return fmt.Errorf("%w; drop it, or let the schema evolve", err)
	} else if err != nil {
		return err
	}
	if err := c.bindKey(cfg); err != nil {
		return err
	}
	if cfg.keepsHistory() {
		if err := c.bindHistory(cfg.History, source); err != nil {
			return err
		}
	}
	c.assignRoles(cfg, source)
	if cfg.Deletes.Column == "" {
		return c.incomplete
	}
	return nil
}

func (c *columns) assignRoles(cfg *Config, source *arrow.Schema) {
	for i, f := range c.schema.Fields() {
		if i == c.validTo || i == c.current {
			continue
		}
		if !source.HasField(f.Name) {
			err := checkAbsent(cfg, f)
			if err == nil {
				c.untouched = append(c.untouched, i)
				continue
			}
			c.incomplete = cmp.Or(c.incomplete, err)
		}
		c.provided = append(c.provided, i)
		switch {
		case slices.Contains(c.key, i) || slices.Contains(c.version, i):
		case len(cfg.Update) == 0 || slices.Contains(cfg.Update, f.Name) || f.Name == cfg.Deletes.Column:
			c.values = append(c.values, i)
		default:
			c.untouched = append(c.untouched, i)
		}
	}
}

// A lackError says that rows lack a column. That is the fault of no one row.
type lackError struct{ error }

func lacks(column string) error {
	return lackError{fmt.Errorf("the source lacks column %q; add it, or say which columns to update", column)}
}

// checkAbsent returns why a row that is no delete needs a column, if it does.
func checkAbsent(cfg *Config, f iceberg.NestedField) error {
	switch {
	case slices.Contains(cfg.Update, f.Name), len(cfg.Update) == 0 && !cfg.EvolveSchema:
		return lacks(f.Name)
	case f.Required && f.WriteDefault == nil && !cfg.UpdateOnly:
		return lackError{fmt.Errorf("the source lacks the required column %q, so it cannot insert rows", f.Name)}
	}
	return nil
}

func (c *columns) bindKey(cfg *Config) error {
	positions, err := batch.Columns(c.table, slices.Concat(cfg.Key, cfg.Version)...)
	if err != nil {
		return err
	}
	c.key, c.version = positions[:len(cfg.Key):len(cfg.Key)], positions[len(cfg.Key):]
	for i, at := range positions {
		f := c.schema.Field(at)
		if !literal.Supports(f.Type) {
			return fmt.Errorf("column %q is a %s, which cannot be a key or version", f.Name, f.Type)
		}
		if i < len(c.key) && arrow.IsFloating(c.table.Field(at).Type.ID()) {
			const message = "key column %q is a %s, and floats that look equal may not be; use an integer, decimal or string"
			return fmt.Errorf(message, f.Name, f.Type)
		}
	}
	return nil
}

func (c *columns) bindHistory(h History, source *arrow.Schema) error {
	from := c.table.Field(c.version[0])
	if id := from.Type.ID(); !arrow.IsInteger(id) && id != arrow.DATE32 && id != arrow.TIMESTAMP {
		const message = "History needs an integer, date or timestamp as the first Version column, and %q is none"
		return fmt.Errorf(message, from.Name)
	}
	find := func(name string, want arrow.DataType, optional bool) (int, error) {
		at, err := batch.Columns(c.table, name)
		switch {
		case err != nil:
			return 0, fmt.Errorf("History: the table has %w", err)
		case source.HasField(name):
			return 0, fmt.Errorf("History sets column %q, so the source must not have it", name)
		case !arrow.TypeEqual(c.table.Field(at[0]).Type, want):
			return 0, fmt.Errorf("History needs column %q to be %s", name, want)
		case optional && !c.table.Field(at[0]).Nullable:
			return 0, fmt.Errorf("History needs column %q to be optional", name)
		}
		return at[0], nil
	}
	var toErr, currentErr error
	c.validTo, toErr = find(h.ValidTo, from.Type, true)
	if h.Current != "" {
		c.current, currentErr = find(h.Current, arrow.FixedWidthTypes.Boolean, false)
	}
	return errors.Join(toErr, currentErr)
}

// bindSource settles the form in which source rows are kept, and how deletes are
// told among them.
func (c *columns) bindSource(cfg *Config, source *arrow.Schema) error {
	given := batch.Pick(c.loose.Fields(), c.provided)
	accepted := batch.Pick(c.accepted.Fields(), c.provided)
	c.given, c.acceptedGiven = arrow.NewSchema(given, nil), arrow.NewSchema(accepted, nil)
	name := cfg.Deletes.Column
	if name == "" {
		return nil
	}
	at, err := batch.Columns(source, name)
	if err != nil {
		return fmt.Errorf("Deletes: the source has %w", err)
	}
	schema := c.schema
	if !c.given.HasField(name) {
		field := source.Field(at[0])
		field.Nullable = true
		if schema, err = write.IcebergSchema(arrow.NewSchema([]arrow.Field{field}, nil), 2); err != nil {
			return err
		}
		marker, err := scan.ArrowSchema(schema)
		if err != nil {
			return err
		}
		c.given = arrow.NewSchema(append(given, marker.Field(0)), nil)
		c.acceptedGiven = arrow.NewSchema(append(accepted, marker.Field(0)), nil)
	}
	value := cfg.Deletes.Value
	if value == nil {
		value = true
	}
	if c.marker, err = filter.In(name, value).Bind(schema); err != nil {
		return fmt.Errorf("Deletes.Value: %w", err)
	}
	return nil
}

// project returns the schema of some of the table's columns.
func (c *columns) project(positions ...int) *iceberg.Schema {
	return iceberg.NewSchema(0, batch.Pick(c.schema.Fields(), positions)...)
}

// spread returns the columns of rec, which are those at positions, each at its
// position among the table's.
func (c *columns) spread(rec arrow.RecordBatch, positions []int) []arrow.Array {
	all := make([]arrow.Array, c.table.NumFields())
	for i, at := range positions {
		all[at] = rec.Column(i)
	}
	return all
}
