package java

import (
	"encoding/json"
	"fmt"
	"slices"
)

// A field is a column of the model, or a part of one. Its address stands for Iceberg's
// field id: it outlives a change of name or type.
type field struct {
	name           string
	typ            string   // a primitive's name, "struct", "list" or "map"
	fields         []*field // a struct's; a list's element; a map's key and value
	required       bool
	initial, write any // the defaults
}

// A value is nil, a primitive's text, a record, a list as []any, or a map as
// map[string]any. A record lacks the fields that were added after it was written.
type record map[*field]any

func (r record) get(f *field) any {
	if value, written := r[f]; written {
		return value
	}
	return f.initial
}

func (f *field) primitive() primitive { return primitiveNamed(f.typ) }

// named returns a value with today's fields under today's names, as the readers give it.
func (f *field) named(value any) any {
	members := map[string]any{}
	switch value := value.(type) {
	case record:
		for _, child := range f.fields {
			members[child.name] = child.named(value.get(child))
		}
	case map[string]any:
		for key, member := range value {
			members[key] = f.fields[1].named(member)
		}
	case []any:
		elements := []any{}
		for _, element := range value {
			elements = append(elements, f.fields[0].named(element))
		}
		return elements
	default:
		return value
	}
	return members
}

func (f *field) namedRows(rows []record) []any {
	named := []any{}
	for _, row := range rows {
		named = append(named, f.named(row))
	}
	return named
}

// lines returns named rows as sorted JSON.
func lines(rows []any) (sorted []string) {
	for _, row := range rows {
		sorted = append(sorted, string(must(json.Marshal(row))))
	}
	slices.Sort(sorted)
	return sorted
}

// A path leads from a table's row to a field.
type path []*field

func (p path) last() *field { return p[len(p)-1] }

func (p path) String() string {
	if len(p) == 1 {
		return p[0].name
	}
	return p[:len(p)-1].String() + "." + p.last().name
}

// throughStructs reports whether a row has at most one value at the path.
func (p path) throughStructs() bool {
	return !slices.ContainsFunc(p[:len(p)-1], func(f *field) bool { return f.typ != "struct" })
}

func (p path) valueIn(row record) any {
	value := row.get(p[0])
	if inner, ok := value.(record); ok && len(p) > 1 {
		return p[1:].valueIn(inner)
	}
	return value
}

// paths returns those of all fields within f, each before its own.
func (f *field) paths() (all []path) {
	for _, child := range f.fields {
		all = append(all, path{child})
		for _, below := range child.paths() {
			all = append(all, slices.Concat(path{child}, below))
		}
	}
	return all
}

// describe is Reads.fields of the worker.
func (f *field) describe() (described []string) {
	text := func(value any) any {
		if value == nil {
			return "null"
		}
		return value
	}
	for _, p := range f.paths() {
		leaf := p.last()
		described = append(described, fmt.Sprintf("%s %s required=%t initial=%s write=%s",
			p, leaf.typ, leaf.required, text(leaf.initial), text(leaf.write)))
	}
	return described
}

// icebergJSON returns f's type without defaults, with the ids that follow lastID.
func (f *field) icebergJSON(lastID *int) any {
	if f.fields == nil {
		return f.typ
	}
	typ := request{"type": f.typ}
	var members []any
	for _, child := range f.fields {
		*lastID++
		id := *lastID
		childType := child.icebergJSON(lastID)
		if f.typ == "struct" {
			members = append(members, request{"id": id, "name": child.name, "required": child.required, "type": childType})
			typ["fields"] = members
			continue
		}
		typ[child.name] = childType
		typ[child.name+"-id"] = id
		typ[child.name+"-required"] = child.required
	}
	return typ
}

func structOf(fields ...*field) *field { return &field{typ: "struct", fields: fields} }

// A filter tests a primitive field.
type filter struct {
	path   path
	op     string // "null", "nan", "in", "!=", "<" or ">="
	values []string
}

func (f filter) String() string { return fmt.Sprintf("%s %s %q", f.path, f.op, f.values) }

func (f filter) selects(row record) bool {
	text, present := f.path.valueIn(row).(string)
	p := f.path.last().primitive()
	switch {
	case !present:
		return f.op == "null"
	case p.isFloat() && text == nan:
		return f.op == "nan"
	}
	switch f.op {
	case "in":
		return slices.Contains(f.values, text)
	case "!=":
		return text != f.values[0]
	case "<":
		return p.less(text, f.values[0])
	case ">=":
		return !p.less(text, f.values[0])
	}
	return false
}
