package structs

import (
	"reflect"
	"time"
	"unicode/utf8"
)

// A Detacher makes structs independent of whoever gave them, without the cost of columns.
type Detacher[T any] struct {
	size   int64
	detach detachFunc // nil if there is nothing to do
}

// A detachFunc replaces what a value refers to by copies.
type detachFunc func(v reflect.Value, found *Detached)

// Detached describes some rows.
type Detached struct {
	// Bytes is about how much memory they keep alive.
	Bytes int64

	// Doubtful is set if only [Encode] and the table can tell whether they can be stored.
	Doubtful bool
}

// NewDetacher returns one for a type that [Schema] accepts.
func NewDetacher[T any]() Detacher[T] {
	t := reflect.TypeFor[T]()
	return Detacher[T]{int64(t.Size()), detacherOf(t, "")}
}

// Detach changes rows in place, and describes them in found.
func (d Detacher[T]) Detach(rows []T, found *Detached) {
	*found = Detached{Bytes: d.size * int64(len(rows))}
	for i := 0; i < len(rows) && d.detach != nil; i++ {
		d.detach(reflect.ValueOf(&rows[i]).Elem(), found)
	}
}

func detacherOf(t reflect.Type, option string) detachFunc {
	switch {
	case t == timeType:
		return detachTime
	case isDecimal(t) || option == "time64" && t == durationType:
		return func(_ reflect.Value, found *Detached) { found.Doubtful = true }
	}
	switch t.Kind() {
	case reflect.String:
		return detachString
	case reflect.Uint, reflect.Uint64:
		return func(v reflect.Value, found *Detached) { found.Doubtful = found.Doubtful || int64(v.Uint()) < 0 }
	case reflect.Struct:
		return structDetacher(t)
	case reflect.Pointer:
		return pointerDetacher(t, detacherOf(t.Elem(), option))
	case reflect.Slice:
		return sliceDetacher(t, detacherOf(t.Elem(), option))
	case reflect.Map:
		return mapDetacher(t, detacherOf(t.Key(), ""), detacherOf(t.Elem(), option))
	default:
		return nil
	}
}

func detachTime(v reflect.Value, found *Detached) {
	const safeSeconds = 1 << 42 // Both a date and a timestamp hold these.
	moment, _ := reflect.TypeAssert[*time.Time](v.Addr())
	found.Doubtful = found.Doubtful || max(moment.Unix(), -moment.Unix()) > safeSeconds
}

func detachString(v reflect.Value, found *Detached) {
	text := v.String()
	found.Bytes += int64(len(text))
	found.Doubtful = found.Doubtful || !utf8.ValidString(text)
}

func structDetacher(t reflect.Type) detachFunc {
	type step struct {
		index  []int
		detach detachFunc
	}
	var steps []step
	for _, f := range fieldsOf(t) {
		if detach := detacherOf(f.typ, f.option); detach != nil {
			steps = append(steps, step{f.index, detach})
		}
	}
	return func(v reflect.Value, found *Detached) {
		for _, s := range steps {
			s.detach(v.FieldByIndex(s.index), found)
		}
	}
}

// copyOf returns an addressable copy of v, detached.
func copyOf(v reflect.Value, detach detachFunc, found *Detached) reflect.Value {
	own := reflect.New(v.Type()).Elem()
	own.Set(v)
	found.Bytes += int64(v.Type().Size())
	if detach != nil {
		detach(own, found)
	}
	return own
}

func pointerDetacher(t reflect.Type, element detachFunc) detachFunc {
	return func(v reflect.Value, found *Detached) {
		if !v.IsNil() {
			v.Set(copyOf(v.Elem(), element, found).Addr().Convert(t))
		}
	}
}

func sliceDetacher(t reflect.Type, element detachFunc) detachFunc {
	return func(v reflect.Value, found *Detached) {
		if v.IsNil() {
			return
		}
		own := reflect.MakeSlice(t, v.Len(), v.Len())
		reflect.Copy(own, v)
		v.Set(own)
		found.Bytes += int64(v.Len()) * int64(t.Elem().Size())
		for i := 0; i < v.Len() && element != nil; i++ {
			element(v.Index(i), found)
		}
	}
}

func mapDetacher(t reflect.Type, key, element detachFunc) detachFunc {
	mayCollide := t.Key().Kind() == reflect.Pointer || t.Key().Kind() == reflect.Struct
	return func(v reflect.Value, found *Detached) {
		if v.IsNil() {
			return
		}
		own := reflect.MakeMapWithSize(t, v.Len())
		for k, value := range v.Seq2() {
			own.SetMapIndex(copyOf(k, key, found), copyOf(value, element, found))
		}
		v.Set(own)
		found.Doubtful = found.Doubtful || mayCollide
	}
}
