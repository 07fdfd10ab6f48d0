package source

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/table/write"
	"github.com/medallion/medallion/internal/text/decode"
	"github.com/medallion/medallion/internal/text/hints"
	"github.com/medallion/medallion/internal/text/textfile"
)

// A union is the given columns, and those that files add to them.
type union struct {
	given  *arrow.Schema
	open   bool // whether files may add columns
	names  *decode.Names
	fields []arrow.Field
	seen   map[int]bool

	expected  []hints.Column
	inference *decode.Inference
	declared  int // how many of fields have a type that was not guessed from text

	byFile map[string][]string // each file's own columns
}

// columnsOf finds the columns that files have.
func columnsOf(ctx context.Context, files []listed, cfg ReadConfig, text textfile.Config) (*union, error) {
	u := newUnion(cfg, hints.From(ctx).Columns, text.Options)
	for _, f := range files {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		in, err := f.open(ctx)
		if err != nil {
			return nil, inFile(f.name, err)
		}
		switch in.format {
		case asParquet:
			err = u.addParquet(ctx, in)
		case asAvro:
			err = u.addAvro(in)
		default:
			err = u.addText(ctx, in, text)
		}
		in.close()
		if err == nil && cfg.FolderColumns {
			err = u.addFolders(in.name)
		}
		if err != nil {
			return nil, inFile(f.name, err)
		}
	}
	u.declared = len(u.fields)
	if err := u.add(u.inference.Fields(), false); err != nil {
		return nil, wrap(err)
	}
	return u, nil
}

func newUnion(cfg ReadConfig, expected []hints.Column, opts decode.Options) *union {
	given := arrow.NewSchema(nil, nil)
	if cfg.Schema != nil {
		given = cfg.Schema
	}
	u := &union{
		given:    given,
		open:     cfg.Schema == nil || cfg.InferUnknown,
		names:    decode.NewNames(batch.FieldNames(given)),
		fields:   given.Fields(),
		seen:     map[int]bool{},
		expected: expected,
		byFile:   map[string][]string{},
	}
	u.inference = decode.NewInference(given.Fields(), opts)
	var ordered, keys []string
	for _, e := range expected {
		if e.Ordered {
			ordered = append(ordered, e.Name)
		}
		if e.Key {
			keys = append(keys, e.Name)
		}
	}
	u.inference.WillOrder(ordered)
	u.inference.WillMatch(keys)
	if u.open {
		u.inference.Extend()
	}
	return u
}

// schema returns the columns that some file has.
func (u *union) schema() *arrow.Schema {
	var fields []arrow.Field
	for i, f := range u.fields {
		if u.seen[i] {
			fields = append(fields, f)
		}
	}
	return arrow.NewSchema(fields, nil)
}

// columnsIn returns the names under which the schema has one file's columns.
func (u *union) columnsIn(file string) []string {
	var names []string
	for _, name := range u.byFile[file] {
		if at := u.names.Find(name); at >= 0 {
			names = append(names, u.fields[at].Name)
		}
	}
	return names
}

// meetExpectations gives the expected columns their spelling, and checks the types
// of those that decide an order.
func (u *union) meetExpectations() error {
	for _, e := range u.expected {
		at := u.names.Find(e.Name)
		if at < u.given.NumFields() {
			continue
		}
		f := &u.fields[at]
		if e.Ordered && at >= u.declared {
			if err := u.inference.CheckOrder(f.Name); err != nil {
				const remedy = "mend the values, or give the column a type"
				return fmt.Errorf("column %q cannot put rows in order: %w; %s", f.Name, err, remedy)
			}
		}
		f.Name, f.Nullable = e.Name, f.Nullable && !e.Required
	}
	return nil
}

func (u *union) addText(ctx context.Context, in *input, text textfile.Config) error {
	u.inference.NextFile()
	if err := in.infer(ctx, text, u.inference, u.open); err != nil {
		return err
	}
	u.byFile[in.name] = u.inference.InFile()
	if u.open {
		return nil
	}
	return u.add(u.inference.Fields(), false)
}

func (u *union) addParquet(ctx context.Context, in *input) error {
	p, err := in.openParquet(ctx)
	if err != nil {
		return err
	}
	fields := p.schema.Fields()
	for i, f := range fields {
		fields[i] = arrow.Field{Name: f.Name, Type: storedType(f), Nullable: true}
		if f.Type.ID() == arrow.UINT64 && exceedsLong(p.MetaData(), f.Name) {
			fields[i].Type = &arrow.Decimal128Type{Precision: 20}
		}
	}
	u.byFile[in.name] = batch.FieldNames(p.schema)
	if p.rawInt96 {
		u.coarsen(fields)
	}
	return u.add(fields, true)
}

func (u *union) addAvro(in *input) error {
	container, schema, err := in.openAvro()
	if err != nil {
		return err
	}
	container.Close()
	fields := schema.Fields()
	for i, f := range fields {
		fields[i].Type = storedType(f)
	}
	u.byFile[in.name] = batch.FieldNames(schema)
	return u.add(fields, true)
}

// addFolders takes in the columns that a file's folders stand for.
func (u *union) addFolders(name string) error {
	names, values := folderValues(name)
	if len(names) == 0 {
		return nil
	}
	u.byFile[name] = append(u.byFile[name], names...)
	if _, err := u.inference.Header(folderHeader(names)); err != nil {
		return err
	}
	return u.inference.Add(csvLine(values), false)
}

// coarsen lets the timestamps that earlier files gave nanoseconds hold a file's far years.
func (u *union) coarsen(fields []arrow.Field) {
	for _, f := range fields {
		at := u.names.Find(f.Name)
		if at < u.given.NumFields() || f.Type.ID() != arrow.TIMESTAMP {
			continue
		}
		if have, ok := u.fields[at].Type.(*arrow.TimestampType); ok {
			u.fields[at].Type = &arrow.TimestampType{Unit: arrow.Microsecond, TimeZone: have.TimeZone}
		}
	}
}

// storedType returns the type in which a table would store a column, since that is
// the one in which files can agree.
func storedType(f arrow.Field) arrow.DataType {
	field := arrow.Field{Name: f.Name, Type: f.Type, Nullable: true}
	stored, err := write.IcebergSchema(arrow.NewSchema([]arrow.Field{field}, nil), 3)
	if err != nil {
		return f.Type
	}
	as, err := scan.ArrowSchema(stored)
	if err != nil || batch.CheckCast("", f.Type, as.Field(0).Type) != nil {
		return f.Type
	}
	return as.Field(0).Type
}

// add takes in the columns of one file, or of all text. Declared types can widen
// a column; inferred ones yield to what is there. Both can add fields to a struct.
func (u *union) add(fields []arrow.Field, declared bool) error {
	var taken []int
	for _, f := range fields {
		at := u.names.Find(f.Name)
		switch {
		case at < 0 && !u.open:
			return fmt.Errorf("column %q is not among the known columns %q", f.Name, batch.FieldNames(u.given))
		case at < 0 || u.open && u.fields[at].Name != f.Name && slices.Contains(taken, at):
			at, u.fields = u.names.Add(f.Name), append(u.fields, f)
		case u.open:
			u.fields[at].Type = widened(u.fields[at].Type, f.Type, declared)
		}
		u.seen[at], taken = true, append(taken, at)
	}
	return nil
}

// widened returns a type with the struct fields that only another has, at any
// depth. If that other is declared, its wider types are taken too.
func widened(have, other arrow.DataType, declared bool) arrow.DataType {
	switch have := have.(type) {
	case *arrow.StructType:
		if other, ok := other.(*arrow.StructType); ok {
			return arrow.StructOf(widenedFields(have.Fields(), other.Fields(), declared)...)
		}
	case *arrow.MapType:
		if other, ok := other.(*arrow.MapType); ok {
			item := have.ItemField()
			item.Type = widened(item.Type, other.ItemType(), declared)
			return arrow.MapOfFields(have.KeyField(), item)
		}
	case *arrow.ListType:
		if other, ok := other.(*arrow.ListType); ok {
			element := have.ElemField()
			element.Type = widened(element.Type, other.Elem(), declared)
			return arrow.ListOfField(element)
		}
	}
	if declared && widens(have, other) {
		return other
	}
	return have
}

func widenedFields(have, others []arrow.Field, declared bool) []arrow.Field {
	names := decode.NewNames(batch.FieldNames(arrow.NewSchema(have, nil)))
	for _, f := range others {
		if at := names.Find(f.Name); at >= 0 {
			have[at].Type = widened(have[at].Type, f.Type, declared)
		} else {
			have = append(have, arrow.Field{Name: f.Name, Type: f.Type, Nullable: true})
		}
	}
	return have
}

// widens reports whether Iceberg can promote one type to another.
func widens(from, to arrow.DataType) bool {
	if narrow, ok := from.(*arrow.Decimal128Type); ok {
		wide, ok := to.(*arrow.Decimal128Type)
		return ok && wide.Scale == narrow.Scale && wide.Precision > narrow.Precision
	}
	switch from.ID() {
	case arrow.INT32:
		return to.ID() == arrow.INT64
	case arrow.FLOAT32:
		return to.ID() == arrow.FLOAT64
	}
	return from.ID() == arrow.NULL
}
