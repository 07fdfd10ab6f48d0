package commit

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/medallion/medallion/internal/table/fields"
	"github.com/medallion/medallion/internal/table/metafile"
	"github.com/medallion/medallion/internal/table/scan"
)

// schemaUpdates returns the updates that make schema the current one.
func (t *Table) schemaUpdates(ctx context.Context, head *scan.View, schema *iceberg.Schema) ([]table.Update, error) {
	add, err := t.addSchema(head, schema)
	if err != nil {
		return nil, err
	}
	updates := []table.Update{add, table.NewSetCurrentSchemaUpdate(-1)}
	meta := head.Meta

	var mapping []any
	_ = json.Unmarshal([]byte(meta.Properties()[table.DefaultNameMappingKey]), &mapping) // Java leaves a bad one too.
	if mapping == nil {
		return updates, nil
	}
	m := &mapper{lastID: meta.LastColumnID()}
	mapping = m.extend(mapping, schema.Fields())
	if err := m.settle(ctx, head); err != nil {
		return nil, err
	}
	extended, err := json.Marshal(mapping)
	set := table.NewSetPropertiesUpdate(iceberg.Properties{table.DefaultNameMappingKey: string(extended)})
	return append(updates, set), err
}

func (t *Table) addSchema(head *scan.View, schema *iceberg.Schema) (table.Update, error) {
	if t.writesInProcess() {
		return table.NewAddSchemaUpdate(schema), nil
	}
	if err := metafile.CheckDefaults(schema); err != nil {
		return nil, err
	}
	schema = metafile.ForJava(schema)
	whole, err := metafile.NextSchema(head.FS, head.Location, head.Meta, schema)
	return wholeSchema{Update: table.NewAddSchemaUpdate(schema), schema: whole}, err
}

// A wholeSchema sends a server a new schema with what iceberg-go does not know of it.
type wholeSchema struct {
	table.Update
	schema json.RawMessage
}

func (u wholeSchema) MarshalJSON() ([]byte, error) {
	plain, err := json.Marshal(u.Update)
	if err != nil {
		return nil, err
	}
	var members map[string]json.RawMessage
	if err := json.Unmarshal(plain, &members); err != nil {
		return nil, err
	}
	members["schema"] = u.schema
	return json.Marshal(members)
}

// A mapper adds the fields with ids above lastID to a name mapping. The mapping stays
// plain JSON, so that what we do not know of it is kept.
type mapper struct {
	lastID    int
	contested []claim
}

// A claim is a new field's wish for a name that another at its level of a mapping has.
type claim struct {
	name  string
	entry map[string]any
	level []any
}

// extend returns one level of a mapping with the new fields in it and below it.
func (m *mapper) extend(mapping []any, level []iceberg.NestedField) []any {
	for _, f := range level {
		entry := mappingEntry(mapping, f.ID)
		if entry == nil && f.ID > m.lastID {
			entry = m.newEntry(mapping, f)
			mapping = append(mapping, entry)
		}
		if entry == nil {
			continue
		}
		below, _ := entry["fields"].([]any)
		if below = m.extend(below, fields.Within(f.Type)); len(below) > 0 {
			entry["fields"] = below
		}
	}
	return mapping
}

func (m *mapper) newEntry(mapping []any, f iceberg.NestedField) map[string]any {
	entry := map[string]any{"field-id": f.ID, "names": []any{f.Name}}
	if hasName(mapping, f.Name) {
		entry["names"] = []any{}
		m.contested = append(m.contested, claim{name: f.Name, entry: entry, level: mapping})
	}
	return entry
}

// settle gives new fields the names that others had, unless a file is read by name.
// Java always does, and so moves such a file's values from the old field to the new.
func (m *mapper) settle(ctx context.Context, head *scan.View) error {
	if len(m.contested) == 0 {
		return nil
	}
	if inUse, err := head.ReadsByName(ctx); err != nil || inUse {
		return err
	}
	for _, c := range m.contested {
		releaseName(c.level, c.name)
		c.entry["names"] = []any{c.name}
	}
	return nil
}

func hasName(mapping []any, name string) bool {
	return slices.ContainsFunc(mapping, func(element any) bool {
		entry, _ := element.(map[string]any)
		names, _ := entry["names"].([]any)
		return slices.Contains(names, any(name))
	})
}

func mappingEntry(mapping []any, id int) map[string]any {
	for _, element := range mapping {
		if entry, _ := element.(map[string]any); entry["field-id"] == float64(id) {
			return entry
		}
	}
	return nil
}

func releaseName(mapping []any, name string) {
	for _, element := range mapping {
		entry, _ := element.(map[string]any)
		if names, ok := entry["names"].([]any); ok {
			entry["names"] = slices.DeleteFunc(names, func(other any) bool { return other == name })
		}
	}
}
