package filter

import (
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/medallion/medallion/internal/table/literal"
	"github.com/medallion/medallion/internal/table/partition"
)

// A Verdict is what metadata proves about the rows of a file.
type Verdict int

// Some means that only reading the rows can tell.
const (
	None Verdict = iota
	Some
	All
)

// Statistics are what a manifest says of a file's columns, by field id.
type Statistics interface {
	Count() int64
	NullValueCounts() map[int]int64
	LowerBoundValues() map[int][]byte
	UpperBoundValues() map[int][]byte
}

// File says which rows of a file, or of a part of one, match.
func (b *Bound) File(file Statistics, part partition.Value) Verdict {
	switch b.Op {
	case OpAnd:
		verdict := All
		for _, child := range b.Children {
			verdict = min(verdict, child.File(file, part))
		}
		return verdict
	case OpOr:
		verdict := None
		for _, child := range b.Children {
			verdict = max(verdict, child.File(file, part))
		}
		return verdict
	case OpKeys:
		verdict := b.Keys.each.File(file, part)
		if b.Keys.exact {
			return verdict
		}
		return min(verdict, Some)
	default:
		if verdict := b.byPartition(part); verdict != Some {
			return verdict
		}
		return b.byBounds(file)
	}
}

func verdictOf(all bool) Verdict {
	if all {
		return All
	}
	return None
}

func (b *Bound) byPartition(part partition.Value) Verdict {
	for i, f := range part.Spec.Fields {
		if f.SourceID() != b.Field.ID {
			continue
		}
		switch f.Transform.(type) {
		case iceberg.VoidTransform, iceberg.UnknownTransform:
			continue
		}
		value := part.Values[i]
		switch {
		case value == nil || f.Transform.Equals(b.Transform):
			return verdictOf(b.matches(value))
		case isIdentity(f.Transform):
			return verdictOf(b.matches(b.apply(b.Transform, value)))
		case isIdentity(b.Transform) && !b.reaches(f.Transform, value):
			return None
		}
	}
	return Some
}

// reaches reports whether a matching row could have this partition value.
func (b *Bound) reaches(transform iceberg.Transform, value iceberg.Literal) bool {
	order := func(v iceberg.Literal) int { return literal.Compare(b.apply(transform, v), value) }
	if b.Op == OpIn {
		return slices.ContainsFunc(b.Values, func(v iceberg.Literal) bool { return order(v) == 0 })
	}
	return !monotonic(transform) || (b.From == nil || order(b.From) <= 0) && (b.To == nil || order(b.To) >= 0)
}

// monotonic leaves out truncation, which wraps around at the lowest integers.
func monotonic(transform iceberg.Transform) bool {
	_, byTime := transform.(iceberg.TimeTransform)
	return byTime || isIdentity(transform)
}

func (b *Bound) byBounds(file Statistics) Verdict {
	nulls, nullsKnown := file.NullValueCounts()[b.Field.ID]
	if nullsKnown && nulls == file.Count() {
		return verdictOf(b.Null)
	}
	lower, upper := b.bound(file.LowerBoundValues()), b.bound(file.UpperBoundValues())
	if lower == nil || upper == nil {
		return Some
	}

	var some, all bool // of the values that are not NULL
	if b.Op == OpIn {
		at, _ := slices.BinarySearchFunc(b.Values, lower, literal.Compare)
		some = at < len(b.Values) && literal.Compare(b.Values[at], upper) <= 0
		all = some && literal.Compare(lower, upper) == 0
	} else {
		some, all = !b.below(upper) && !b.above(lower), b.matches(lower) && b.matches(upper)
	}
	noNulls := b.Field.Required || nullsKnown && nulls == 0
	switch {
	case !some && (noNulls || !b.Null):
		return None
	case all && (noNulls || b.Null):
		return All
	}
	return Some
}

// bound returns a column bound through b.Transform, or nil if there is none
// that can be trusted.
func (b *Bound) bound(bounds map[int][]byte) iceberg.Literal {
	raw, ok := bounds[b.Field.ID]
	switch b.Field.Type.(type) {
	case iceberg.Float32Type, iceberg.Float64Type: // The bounds leave out NaN.
		ok = false
	case iceberg.UUIDType: // Engines disagree on the order.
		ok = false
	case iceberg.TimestampType, iceberg.TimestampNsType: // The column may once have been a date.
		ok = len(raw) == 8
	}
	if !ok || !monotonic(b.Transform) {
		return nil
	}
	lit, err := literal.FromBytes(raw, b.Field.Type)
	if err == nil {
		lit, err = literal.From(lit, b.Field.Type)
	}
	if err != nil {
		return nil
	}
	return b.apply(b.Transform, lit)
}
