package evolve

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/fields"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/table/write"
)

// Follow is [Table] for declared columns, which must then fit the table both ways: all
// rows that have them can be written, and all of the table's can be read with them.
func Follow(ctx context.Context, t *commit.Table, declared *arrow.Schema) error {
	view, err := t.Load(ctx)
	if err != nil {
		return err
	}
	if changes, err := checkFollow(view, declared); err != nil || !changes {
		return err
	}
	return Table(ctx, t, declared)
}

// checkFollow returns the error of [Follow], or whether that would change the table.
func checkFollow(view *scan.View, declared *arrow.Schema) (changes bool, err error) {
	if declared == nil || declared.NumFields() == 0 {
		return false, errors.New("the schema has no columns")
	}
	want, err := write.IcebergSchema(declared, view.Meta.Version())
	if err != nil {
		return false, err
	}
	next, err := Schema(view, declared)
	if err != nil {
		return false, err
	}
	c := comparison{lastID: view.Meta.LastColumnID()}
	c.fields("", next.Fields(), want.Fields())
	if len(c.faults) > 0 {
		return false, fmt.Errorf("it cannot follow its schema: %s", strings.Join(c.faults, "; "))
	}
	return next != view.Schema, nil
}

// CheckHolds returns an error unless a table, as it is, can hold all rows of some columns.
func CheckHolds(view *scan.View, declared *arrow.Schema) error {
	want, err := write.IcebergSchema(declared, view.Meta.Version())
	if err != nil {
		return err
	}
	c := comparison{onlyWrites: true}
	c.fields("", view.Schema.Fields(), want.Fields())
	if len(c.faults) > 0 {
		return fmt.Errorf("the table cannot hold the rows: %s", strings.Join(c.faults, "; "))
	}
	return write.CheckSchema(declared, view.Schema)
}

// A comparison lists what is still amiss between an evolved schema and a declared one.
type comparison struct {
	lastID int // before the evolution
	faults []string

	onlyWrites bool // whether rows need not be read with the declared columns
}

func (c *comparison) note(path, format string, args ...any) {
	c.faults = append(c.faults, fmt.Sprintf("%q ", path)+fmt.Sprintf(format, args...))
}

func (c *comparison) fields(prefix string, have, want []iceberg.NestedField) {
	for _, h := range have {
		at := slices.IndexFunc(want, func(w iceberg.NestedField) bool { return w.Name == h.Name })
		switch {
		case at >= 0:
			c.field(prefix+h.Name, h, want[at])
		case h.Required && h.WriteDefault == nil:
			c.note(prefix+h.Name, "is required in the table, and is not declared")
		}
	}
}

func (c *comparison) field(path string, have, want iceberg.NestedField) {
	_, nested := have.Type.(iceberg.NestedType)
	unreadable := want.Required && !have.Required && !c.onlyWrites
	switch {
	case unreadable && have.ID > c.lastID:
		c.note(path, "is new and required, and the rows so far have no value for it: make it optional, as a pointer is")
	case unreadable:
		c.note(path, "is optional in the table, and is declared as required")
	case !want.Required && have.Required:
		c.note(path, "is required in the table, and is declared as optional")
	case nested && have.Type.Type() == want.Type.Type():
		c.fields(path+".", fields.Within(have.Type), fields.Within(want.Type))
	case !holds(have.Type, want.Type):
		c.note(path, "is a %s in the table, and is declared as a %s", have.Type, want.Type)
	}
}

// holds reports whether a column has a declared type, or one to which a newer program
// may have widened that. A Go time stands for any kind of timestamp.
func holds(have, want iceberg.Type) bool {
	var e evolution
	isTimestamp := func(t iceberg.Type) bool { return strings.HasPrefix(t.Type(), "timestamp") }
	_, fromDate := want.(iceberg.DateType)
	return have.Equals(want) || isTimestamp(have) && isTimestamp(want) || !fromDate && e.promotes(0, want, have)
}
