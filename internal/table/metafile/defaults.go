package metafile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"strconv"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/medallion/medallion/internal/table/fields"
	"github.com/medallion/medallion/internal/table/store"
)

// exact is metadata whose schemas have their defaults as they are stored.
type exact struct {
	table.Metadata
	schemas []*iceberg.Schema
	current *iceberg.Schema
}

func (m exact) Schemas() []*iceberg.Schema       { return slices.Clone(m.schemas) }
func (m exact) CurrentSchema() *iceberg.Schema   { return m.current }
func (m exact) Equals(other table.Metadata) bool { return m.Metadata.Equals(Plain(other)) }

// Plain undoes [Exact].
func Plain(meta table.Metadata) table.Metadata {
	if m, ok := meta.(exact); ok {
		return m.Metadata
	}
	return meta
}

// Exact returns meta with a json.Number for each default that iceberg-go may have
// rounded. Only if there is one does it read the file. If a catalog keeps no file,
// they stay float64, and are refused where they are needed.
func Exact(files *store.FS, location string, meta table.Metadata) (table.Metadata, error) {
	if location == "" { // PyIceberg writes defaults in any format.
		return meta, nil
	}
	schemas := meta.Schemas()
	if !slices.ContainsFunc(schemas, func(s *iceberg.Schema) bool { return fields.Any(s.Fields(), isRounded) }) {
		return meta, nil
	}
	stored, err := read(files, location)
	if errors.Is(err, fs.ErrNotExist) {
		return meta, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading the columns' defaults: %w", err)
	}
	m := exact{Metadata: meta, schemas: schemas, current: meta.CurrentSchema()}
	for _, storedSchema := range elements(members(stored)["schemas"]) {
		id := string(members(storedSchema)["schema-id"])
		at := slices.IndexFunc(schemas, func(s *iceberg.Schema) bool { return strconv.Itoa(s.ID) == id })
		if at < 0 {
			continue
		}
		schemas[at] = withStoredDefaults(schemas[at], storedSchema)
		if schemas[at].ID == m.current.ID {
			m.current = schemas[at]
		}
	}
	return m, nil
}

func withStoredDefaults(schema *iceberg.Schema, stored raw) *iceberg.Schema {
	byID := map[string]map[string]raw{}
	indexFields(stored, byID)
	return fields.Edit(schema, func(f *iceberg.NestedField) {
		if field := byID[strconv.Itoa(f.ID)]; field != nil && isRounded(*f) {
			f.InitialDefault, f.WriteDefault = decodeExactly(field["initial-default"]), decodeExactly(field["write-default"])
		}
	})
}

// indexFields collects the struct fields within a stored type.
func indexFields(storedType raw, byID map[string]map[string]raw) {
	t := members(storedType)
	if t == nil {
		return
	}
	for _, element := range elements(t["fields"]) {
		field := members(element)
		byID[string(field["id"])] = field
		indexFields(field["type"], byID)
	}
	for _, part := range []string{"element", "key", "value"} {
		indexFields(t[part], byID)
	}
}

func decodeExactly(stored raw) (value any) {
	d := json.NewDecoder(bytes.NewReader(stored))
	d.UseNumber()
	_ = d.Decode(&value) // iceberg-go has parsed it, so it fails only if there is none.
	return value
}

// isRounded reports whether a field's defaults hold a whole number that is too large
// for its float64 to be trusted.
func isRounded(f iceberg.NestedField) (rounded bool) {
	look := func(number float64, t iceberg.Type) any {
		rounded = rounded || !isFloat(t) && math.Abs(number) >= 1<<53
		return number
	}
	mapNumbers(f.InitialDefault, f.Type, look)
	mapNumbers(f.WriteDefault, f.Type, look)
	return rounded
}

func isFloat(t iceberg.Type) bool {
	return t.Equals(iceberg.PrimitiveTypes.Float32) || t.Equals(iceberg.PrimitiveTypes.Float64)
}

// CheckDefaults refuses a schema with a default that [Exact] could not restore.
func CheckDefaults(schema *iceberg.Schema) error {
	for _, f := range schema.Fields() {
		if fields.Any([]iceberg.NestedField{f}, isRounded) {
			const message = "iceberg-go has rounded a default in column %q, and the catalog has no file that holds it"
			return fmt.Errorf(message, f.Name)
		}
	}
	return nil
}

// ForJava returns a schema whose float defaults are written with a fraction, since
// Java takes no others.
func ForJava(schema *iceberg.Schema) *iceberg.Schema {
	withFraction := func(number float64, t iceberg.Type) any {
		if text := strconv.FormatFloat(number, 'f', -1, 64); isFloat(t) && !isFraction(text) {
			return json.Number(text + ".0")
		}
		return number
	}
	return fields.Edit(schema, func(f *iceberg.NestedField) {
		f.InitialDefault = mapNumbers(f.InitialDefault, f.Type, withFraction)
		f.WriteDefault = mapNumbers(f.WriteDefault, f.Type, withFraction)
	})
}

// mapNumbers returns a copy of a default of type t, with change applied to each float64.
func mapNumbers(value any, t iceberg.Type, change func(float64, iceberg.Type) any) any {
	switch value := value.(type) {
	case float64:
		return change(value, t)
	case []any:
		list, ok := t.(*iceberg.ListType)
		if !ok {
			return value
		}
		mapped := make([]any, len(value))
		for i, element := range value {
			mapped[i] = mapNumbers(element, list.Element, change)
		}
		return mapped
	case map[string]any:
		mapped := make(map[string]any, len(value))
		for name, member := range value {
			mapped[name] = mapNumbers(member, memberType(t, name), change)
		}
		return mapped
	}
	return value
}

// memberType follows the specification's "JSON single-value serialization".
func memberType(t iceberg.Type, name string) iceberg.Type {
	if m, ok := t.(*iceberg.MapType); ok {
		if name == "keys" {
			return &iceberg.ListType{Element: m.KeyType}
		}
		return &iceberg.ListType{Element: m.ValueType}
	}
	for _, f := range fields.Within(t) {
		if strconv.Itoa(f.ID) == name {
			return f.Type
		}
	}
	return iceberg.UnknownType{}
}
