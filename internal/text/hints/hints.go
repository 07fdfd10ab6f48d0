// Package hints carries what the command line knows of its files to source.ReadFiles, in the
// context, so that none of it is public.
package hints

import "context"

// Hints are for one call.
type Hints struct {
	// Columns are those that the caller will ask for by name, where no schema gives them.
	Columns []Column

	// Fails says that any bad record fails the caller. A column that the schema lacks may then
	// be found as its record is decoded, which spares reading JSON twice.
	Fails bool

	// OnFile is called before a file's rows are read, with those of the reader's
	// columns that the file has. It tells an absent column from one of NULLs.
	OnFile func(path string, columns []string)
}

// A Column is one whose type is to be inferred. A line that names it is the header, and the
// reader spells it as Name does, whatever its case in a file.
type Column struct {
	Name string

	// Required rejects a record that has no value for it.
	Required bool

	// Key is for a column that identifies a row. If its numbers are all whole, it is a
	// long even where they are written as 1.0, as pandas may.
	Key bool

	// Ordered is for a column whose values will be compared, such as a version.
	// Integers that JSON quotes are then integers. Text that may not sort as it was
	// meant to, such as v9 and v10, is an error, and so is a column with no values.
	Ordered bool
}

type key struct{}

// With returns a context that has hints.
func With(ctx context.Context, h Hints) context.Context { return context.WithValue(ctx, key{}, h) }

// From returns a context's hints, which may be none.
func From(ctx context.Context) Hints {
	h, _ := ctx.Value(key{}).(Hints)
	return h
}
