package java

import (
	"maps"
	"slices"
	"strconv"
)

// alterations are the changes of a table's definition that only Java can make.
var alterations = []step{
	{"Java adds a column", always((*history).addAnyColumn)},
	{"Java adds a default", (*history).addAnyDefault},
	{"Java renames", (*history).rename},
	{"Java widens", (*history).widenAny},
	{"Java drops", (*history).dropAny},
	{"Java adds a partition field", (*history).partitionByAny},
	{"Java removes a partition field", (*history).unpartition},
	{"Java upgrades", (*history).upgrade},
}

// javaSteps are the snapshots that Java makes.
var javaSteps = []step{
	{"Java appends", always((*history).appendInJava)},
	{"Java deletes by position", fromFormat2((*history).deletePositions)},
	{"Java deletes by value", fromFormat2((*history).deleteByValue)},
	{"Java upserts", fromFormat2((*history).upsert)},
	{"Java maintains", always((*history).maintainInJava)},
}

func always(do func(*history)) func(*history) bool {
	return func(h *history) bool {
		do(h)
		return true
	}
}

// addColumn adds f to the struct at a path, or else to the row.
func (h *history) addColumn(to path, f *field) {
	r := request{"schema": structOf(f).icebergJSON(new(int)), "initial": f.initial, "write": f.write}
	parent := h.root
	if to != nil {
		parent, r["parent"] = to.last(), to.String()
	}
	h.java("addColumn", r)
	parent.fields = append(parent.fields, f)
}

func (h *history) addAnyColumn() {
	_, to := h.pickStruct()
	h.addColumn(to, h.newField(h.newName(), 2))
}

func (h *history) addAnyDefault() bool {
	f := h.newPrimitive(h.newName())
	if h.format < 3 || f.typ == "unknown" {
		return false
	}
	values := defaults(f.primitive())
	f.initial, f.write = pick(h.random, values), pick(h.random, values)
	f.required = h.oneIn(3)
	_, to := h.pickStruct()
	h.addColumn(to, f)
	return true
}

// defaults returns the values that JSON can hold.
func defaults(p primitive) []string {
	if p.isFloat() {
		return p.values[:4]
	}
	return p.values
}

func (h *history) rename() bool {
	p := h.pickPath(func(p path) bool { return h.parent(p).typ == "struct" && p.last() != h.id })
	if p == nil {
		return false
	}
	name := h.newName()
	h.java("rename", request{"column": p.String(), "to": name})
	p.last().name = name

	h.java("moveFirst", request{"column": p.String()})
	parent := h.parent(p)
	others := slices.DeleteFunc(parent.fields, func(f *field) bool { return f == p.last() })
	parent.fields = slices.Insert(others, 0, p.last())
	return true
}

func (h *history) widenAny() bool {
	p := h.pickPath(canWiden)
	if p != nil {
		h.widen(p)
	}
	return p != nil
}

func (h *history) widen(p path) {
	p.last().typ = p.last().primitive().wider
	h.java("widen", request{"column": p.String(), "to": p.last().typ})
}

func (h *history) dropAny() bool {
	p := h.pickPath(func(p path) bool {
		inSpec := slices.ContainsFunc(h.spec, func(t term) bool { return slices.Contains(t.path, p.last()) })
		return h.parent(p).typ == "struct" && !h.kept[p.last()] && !inSpec
	})
	if p != nil {
		h.drop(p)
	}
	return p != nil
}

func (h *history) drop(p path) {
	for _, gone := range structOf(p.last()).paths() {
		h.lostSource = h.lostSource || h.partitioned[gone.last()]
	}
	h.java("drop", request{"column": p.String()})
	parent := h.parent(p)
	parent.fields = slices.DeleteFunc(parent.fields, func(f *field) bool { return f == p.last() })
}

func (h *history) partitionByAny() bool {
	t, ok := h.newTerm(true)
	if ok {
		h.partitionBy(t)
	}
	return ok
}

func (h *history) partitionBy(t term) {
	h.java("partition", request{"column": t.path.String(), "transform": t.transform})
	h.spec = append(h.spec, t)
	h.partitioned[t.path.last()] = true
}

// unpartition removes the first partition field.
func (h *history) unpartition() bool {
	if len(h.spec) == 0 {
		return false
	}
	t := h.spec[0]
	h.java("unpartition", request{"column": t.path.String(), "transform": t.transform})
	h.spec = h.spec[1:]
	for _, f := range t.path {
		h.kept[f] = h.kept[f] || h.format == 1 // There it stays, as a void field.
	}
	return true
}

func (h *history) upgrade() bool {
	if h.format == 3 {
		return false
	}
	h.format++
	h.java("set", request{"property": "format-version", "to": strconv.Itoa(h.format)})
	return true
}

func (h *history) appendInJava() {
	rows := h.newRows(h.newIDs(), nil)
	h.java("append", request{"rows": h.root.namedRows(rows)})
	h.put(rows)
}

func (h *history) deletePositions() {
	ids := h.someIDs()
	h.java("deletePositions", request{"ids": append(ids, -1)})
	h.remove(ids)
}

// deleteByValue writes an equality delete on any column that may have one.
func (h *history) deleteByValue() {
	f := h.pickPath(func(p path) bool { return len(p) == 1 && isComparable(p) && !p[0].primitive().isFloat() })[0]
	value := h.newValue(f, nil)
	h.java("deleteEqual", request{"column": f.name, "keys": []any{request{f.name: value}}})
	h.kept[f] = true
	maps.DeleteFunc(h.rows, func(_ int64, row record) bool { return row.get(f) == value })
}

// upsert replaces rows as Flink does, with an equality delete in the same commit.
func (h *history) upsert() {
	rows := h.newRows(append(h.someIDs(), h.newIDs()...), nil)
	named := h.root.namedRows(rows)
	h.java("deleteEqual", request{"column": "id", "keys": named, "rows": named})
	h.put(rows)
}

func (h *history) maintainInJava() {
	switch h.random.IntN(3) {
	case 0:
		h.java("rewriteManifests", nil)
	case 1:
		h.java("expire", nil)
		h.forgetThePast()
	default:
		h.rollBack(func(id int64) { h.java("rollBack", request{"to": id}) })
	}
}
