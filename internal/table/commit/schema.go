package commit

import (
	"encoding/json"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/medallion/medallion/internal/table/fields"
	"github.com/medallion/medallion/internal/table/metafile"
	"github.com/medallion/medallion/internal/table/scan"
)

// schemaUpdates returns the updates that make schema the current one.
func (t *Table) schemaUpdates(head *scan.View, schema *iceberg.Schema) ([]table.Update, error) {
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
	extended, err := json.Marshal(extendMapping(mapping, schema.Fields(), meta.LastColumnID()))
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

// extendMapping adds the fields with ids above lastID to one level of a name mapping,
// and to those below it. As in Java, a new field takes its name from any that had it.
// The mapping stays plain JSON, so that what we do not know of it is kept.
func extendMapping(mapping []any, level []iceberg.NestedField, lastID int) []any {
	for _, f := range level {
		entry := mappingEntry(mapping, f.ID)
		if entry == nil && f.ID > lastID {
			releaseName(mapping, f.Name)
			entry = map[string]any{"field-id": f.ID, "names": []any{f.Name}}
			mapping = append(mapping, entry)
		}
		if entry == nil {
			continue
		}
		below, _ := entry["fields"].([]any)
		if below = extendMapping(below, fields.Within(f.Type), lastID); len(below) > 0 {
			entry["fields"] = below
		}
	}
	return mapping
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
