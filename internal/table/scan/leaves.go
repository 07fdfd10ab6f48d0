package scan

import (
	"slices"
	"strconv"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// A projection is what must be decoded of a file to give the columns of a schema.
type projection struct {
	schema *iceberg.Schema
	out    *arrow.Schema

	// manifest is the file's own, without the nested fields that schema lacks. Given only
	// the leaves, Arrow would leave the others in the type of a list or an inner struct.
	manifest *pqarrow.SchemaManifest
	leaves   []int
}

func (p *Parquet) projection(schema *iceberg.Schema) (*projection, error) {
	out, err := ArrowSchema(schema)
	if err != nil {
		return nil, err
	}
	manifest := *p.reader.Manifest
	manifest.Fields = slices.Clone(manifest.Fields)
	proj := &projection{schema: schema, out: out, manifest: &manifest}
	for _, f := range schema.Fields() {
		leaves := p.leaves[f.ID]
		if _, nested := f.Type.(iceberg.NestedType); nested && len(leaves) > 1 {
			at := p.Meta.Schema.Root().FieldIndexByField(p.Meta.Schema.ColumnRoot(leaves[0]))
			manifest.Fields[at] = narrow(manifest.Fields[at], f.Type)
			leaves = appendLeaves(nil, manifest.Fields[at])
		}
		proj.leaves = append(proj.leaves, leaves...)
	}
	return proj, nil
}

// narrow returns a stored field without the struct fields that wanted lacks. A map stays
// whole, since Arrow reads all of one.
func narrow(stored pqarrow.SchemaField, wanted iceberg.Type) pqarrow.SchemaField {
	field := *stored.Field
	switch wanted := wanted.(type) {
	case *iceberg.ListType:
		if field.Type.ID() == arrow.LIST && len(stored.Children) == 1 {
			element := narrow(stored.Children[0], wanted.Element)
			stored.Children = []pqarrow.SchemaField{element}
			field.Type = arrow.ListOfField(*element.Field)
		}
	case *iceberg.StructType:
		if field.Type.ID() == arrow.STRUCT && len(stored.Children) > 0 {
			stored.Children = narrowFields(stored.Children, wanted)
			within := make([]arrow.Field, len(stored.Children))
			for i, child := range stored.Children {
				within[i] = *child.Field
			}
			field.Type = arrow.StructOf(within...)
		}
	}
	stored.Field = &field
	return stored
}

func narrowFields(stored []pqarrow.SchemaField, wanted *iceberg.StructType) (kept []pqarrow.SchemaField) {
	for _, child := range stored {
		id, ok := storedID(*child.Field)
		if !ok { // It is matched by name, later.
			return stored
		}
		if at := slices.IndexFunc(wanted.FieldList, func(f iceberg.NestedField) bool { return f.ID == id }); at >= 0 {
			kept = append(kept, narrow(child, wanted.FieldList[at].Type))
		}
	}
	if len(kept) == 0 { // One field must tell where the struct is NULL.
		return stored[:1]
	}
	return kept
}

func storedID(f arrow.Field) (id int, ok bool) {
	text, _ := f.Metadata.GetValue(table.ArrowParquetFieldIDKey)
	id, err := strconv.Atoi(text)
	return id, err == nil && id >= 0
}

func appendLeaves(leaves []int, f pqarrow.SchemaField) []int {
	if len(f.Children) == 0 {
		return append(leaves, f.ColIndex)
	}
	for _, child := range f.Children {
		leaves = appendLeaves(leaves, child)
	}
	return leaves
}
