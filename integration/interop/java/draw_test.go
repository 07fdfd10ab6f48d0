package java

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
)

func pick[T any](random *rand.Rand, from []T) T { return from[random.IntN(len(from))] }

func (h *history) oneIn(n int) bool { return h.random.IntN(n) == 0 }

// pickPath returns one of the fields that suit, or nil.
func (h *history) pickPath(suits func(path) bool) path {
	suitable := slices.DeleteFunc(h.root.paths(), func(p path) bool { return !suits(p) })
	if len(suitable) == 0 {
		return nil
	}
	return pick(h.random, suitable)
}

func (h *history) newName() string {
	h.names++
	if h.oneIn(6) {
		return fmt.Sprintf("%d é-x", h.names) // Avro has no such names.
	}
	return fmt.Sprintf("c%d", h.names)
}

func (h *history) newPrimitive(name string) *field {
	if h.format >= 3 && h.newTypes {
		return &field{name: name, typ: pick(h.random, primitives).name}
	}
	return &field{name: name, typ: pick(h.random, beforeFormat3).name}
}

// newField returns an optional field that nests at most so deep.
func (h *history) newField(name string, depth int) *field {
	if depth == 0 || !h.oneIn(3) {
		return h.newPrimitive(name)
	}
	f := &field{name: name, typ: pick(h.random, []string{"struct", "struct", "list", "map"})}
	switch f.typ {
	case "struct":
		f.fields = []*field{h.newStored(h.newName(), 0), h.newField(h.newName(), depth-1)}
		h.kept[f.fields[0]] = true // With no stored field left, a file cannot tell whether the struct is NULL.
	case "list":
		f.fields = []*field{h.newStored("element", depth-1)}
	case "map":
		key := &field{name: "key", typ: pick(h.random, []string{"string", "int", "date"}), required: true}
		f.fields = []*field{key, h.newStored("value", depth-1)}
	}
	return f
}

// newStored returns a field that is not of type unknown, and may be required.
func (h *history) newStored(name string, depth int) *field {
	for {
		if f := h.newField(name, depth); f.typ != "unknown" {
			f.required = h.oneIn(4)
			return f
		}
	}
}

func (h *history) newValue(f *field, omitted omission) any {
	switch {
	case omitted[f]:
		return f.write
	case f.typ == "unknown" || !f.required && h.oneIn(4):
		return nil
	}
	switch f.typ {
	case "struct":
		members := record{}
		for _, child := range f.fields {
			members[child] = h.newValue(child, omitted)
		}
		return members
	case "list":
		elements := []any{}
		for range h.random.IntN(3) {
			elements = append(elements, h.newValue(f.fields[0], omitted))
		}
		return elements
	case "map":
		entries := map[string]any{}
		for range h.random.IntN(3) {
			entries[h.newValue(f.fields[0], omitted).(string)] = h.newValue(f.fields[1], omitted)
		}
		return entries
	}
	return pick(h.random, f.primitive().values)
}

// newRows returns a row for each id.
func (h *history) newRows(ids []int64, omitted omission) (rows []record) {
	for _, id := range ids {
		row := h.newValue(h.root, omitted).(record)
		row[h.id] = strconv.FormatInt(id, 10)
		rows = append(rows, row)
	}
	return rows
}

func (h *history) newIDs() (ids []int64) {
	for range 1 + h.random.IntN(5) {
		h.lastID++
		ids = append(ids, h.lastID)
	}
	return ids
}

// someIDs returns about a third of the table's, and one if it has any.
func (h *history) someIDs() []int64 {
	ids := slices.Sorted(maps.Keys(h.rows))
	h.random.Shuffle(len(ids), func(i, j int) { ids[i], ids[j] = ids[j], ids[i] })
	return ids[:(len(ids)+2)/3]
}

// newOmission leaves out some fields of structs and, if asked, some columns.
func (h *history) newOmission(columns bool) omission {
	omitted := omission{}
	for _, p := range h.root.paths() {
		f := p.last()
		mayLack := f.write != nil || !f.required && !h.kept[f]
		inPlace := h.parent(p).typ == "struct" && (columns || len(p) > 1)
		if mayLack && inPlace && h.oneIn(3) {
			omitted[f] = true
		}
	}
	return omitted
}

// newFilter favours the fields that have partitioned the table.
func (h *history) newFilter() filter {
	p := h.pickPath(func(p path) bool { return h.partitioned[p.last()] })
	if p == nil || h.oneIn(2) {
		p = h.pickPath(isComparable)
	}
	typ := p.last().primitive()
	op := pick(h.random, []string{"null", "in", "in", "!=", "<", ">="})
	values := operands(typ)
	if typ.isFloat() {
		op = pick(h.random, []string{op, op, "nan"})
	}
	return filter{path: p, op: op, values: []string{pick(h.random, values), pick(h.random, values)}}
}

// operands returns the values to compare with. Java tells the two zeros apart, and SQL
// does not.
func operands(p primitive) []string {
	if p.isFloat() {
		return p.values[:3]
	}
	return p.values
}

func isComparable(p path) bool { return p.throughStructs() && p.last().primitive().values != nil }

// newTerm returns a partition field that the table can gain, or none.
func (h *history) newTerm(nested bool) (t term, ok bool) {
	t.path = h.pickPath(func(p path) bool {
		inUse := slices.ContainsFunc(h.spec, func(other term) bool { return other.path.last() == p.last() })
		return isComparable(p) && (nested || len(p) == 1) && !inUse && p.last() != h.id
	})
	if t.path == nil || len(h.spec) == 2 {
		return t, false
	}
	t.transform = "identity"
	if others := t.path.last().primitive().transforms; others != nil && !h.oneIn(3) {
		t.transform = pick(h.random, others)
	}
	return t, h.canPartition(t)
}
