package derive

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/medallion/medallion/lake"
)

// Config describes a table that is a function of others.
type Config struct {
	// Target is the derived table. It is required, and nothing else may write its rows.
	// Its property write.merge.mode says how changes are stored, and new rows are
	// written in its sort order.
	Target *lake.Table

	// Key names the columns of Target by which it is worked out, such as an order's id
	// for the order's lines, or a day for that day's best products. A key may have any
	// number of rows, and all of its input must fit in memory. It is required.
	Key []string

	// Inputs are the tables that Func reads. At least one must hold the key.
	Inputs []Input

	// Func makes the rows of some keys. It is required.
	Func Func

	// Version numbers the logic of Func. Raise it when that changes, and the next run
	// rebuilds the table. A run with a lower one than the table's is refused.
	Version int

	// MemoryBudget is about how many bytes of rows a run holds. The rest spills to
	// unnamed files in SpillDir. The defaults are 256 MiB and the system's temporary
	// directory.
	MemoryBudget int64
	SpillDir     string
}

// An Input is a table that a function reads, and says which of its rows belong to which
// keys. By default it holds the key, in columns of the same names:
//
//	{Table: orders}
//	{Table: customers, Join: "orders", On: []string{"customer_id"}}
//	{Table: products, Join: "orders", On: []string{"sku"}, Equals: []string{"items.sku"}}
//
// In these links NULL equals NULL. The function decides what to make of the rows.
type Input struct {
	// Table is required.
	Table *lake.Table

	// Name is what the function and other inputs call it. The default is the last part
	// of the table's name.
	Name string

	// On names its columns that equal the key or, with Join, those of another input.
	// The default is the key's own names.
	On []string

	// Join names an earlier input. The function then gets the rows that match those
	// which it gets of that one.
	Join string

	// Equals names the columns of Join that On matches. The default is the same names.
	// A path such as "items.sku" reaches into structs and lists; a change to this input
	// then scans that one field of Join.
	Equals []string

	// Whole gives every call all rows, as for a small table of rates. Any change to it
	// rebuilds the target.
	Whole bool

	// Columns lists the top-level columns that a function of [Batches] reads, so that a
	// change to others costs nothing. The default is all. [Structs] knows its own.
	Columns []string
}

func (in Input) holdsKey() bool { return in.Join == "" && !in.Whole }

// New returns a table that is a function of others. It touches no table.
func New(cfg Config) (*Table, error) { return wrap(newFunction(cfg)) }

func newFunction(cfg Config) (*Table, error) {
	switch {
	case len(cfg.Key) == 0:
		return nil, errors.New("Key is required")
	case cfg.Func.err != nil:
		return nil, cfg.Func.err
	case cfg.Func.call == nil:
		return nil, errors.New("Func is required")
	case !slices.ContainsFunc(cfg.Inputs, Input.holdsKey):
		return nil, errors.New("Inputs needs one that holds the key, with neither Join nor Whole")
	}
	if err := checkDistinct("Key", cfg.Key); err != nil {
		return nil, err
	}
	t := &Table{
		target:   handle(cfg.Target),
		key:      slices.Clone(cfg.Key),
		version:  cfg.Version,
		budget:   cfg.MemoryBudget,
		spillDir: cfg.SpillDir,
	}
	f := &function{Func: cfg.Func}
	for i, in := range cfg.Inputs {
		in, err := f.complete(in, t.key)
		if err != nil {
			return nil, fmt.Errorf("Inputs[%d]: %w", i, err)
		}
		f.inputs = append(f.inputs, in)
		t.inputs = append(t.inputs, source{in.Name, handle(in.Table)})
	}
	for name := range f.reads {
		if f.find(name) < 0 {
			return nil, fmt.Errorf("Func takes the input %q, which Inputs lacks", name)
		}
	}
	t.logic = f
	return t.finish()
}

// find returns the position of a named input, or -1.
func (f *function) find(name string) int {
	return slices.IndexFunc(f.inputs, func(in Input) bool { return in.Name == name })
}

// complete checks the next input, and fills in its defaults. Equals becomes the key for
// one that holds it.
func (f *function) complete(in Input, key []string) (Input, error) {
	if in.Table == nil {
		return in, errors.New("Table is required")
	}
	ident := handle(in.Table).Ident()
	in.Name = cmp.Or(in.Name, ident[len(ident)-1])
	switch {
	case f.find(in.Name) >= 0:
		return in, fmt.Errorf("an earlier input is named %q too; give one a Name", in.Name)
	case in.Whole && (in.Join != "" || len(in.On) > 0):
		return in, errors.New("Whole excludes Join and On")
	case in.Join == "" && len(in.Equals) > 0:
		return in, errors.New("Equals needs a Join")
	case in.Join != "" && len(in.On) == 0:
		return in, errors.New("Join needs On")
	case in.Join != "" && f.find(in.Join) < 0:
		return in, fmt.Errorf("Join is %q, which is no earlier input", in.Join)
	case in.Join != "" && f.inputs[f.find(in.Join)].Whole:
		return in, fmt.Errorf("Join is %q, which is Whole; make this one Whole too", in.Join)
	case f.reads != nil && len(in.Columns) > 0:
		return in, errors.New("Columns is for Batches, since Structs reads those of its structs")
	}

	if in.holdsKey() {
		in.On, in.Equals = orElse(in.On, key), key
	}
	in.On, in.Equals = slices.Clone(in.On), slices.Clone(orElse(in.Equals, in.On))
	in.Columns = slices.Clone(in.Columns)
	if len(in.On) != len(in.Equals) {
		return in, fmt.Errorf("On has %d columns, to equal the %d of %q", len(in.On), len(in.Equals), in.Equals)
	}
	return in, cmp.Or(checkDistinct("On", in.On), checkDistinct("Equals", in.Equals))
}

func orElse(names, fallback []string) []string {
	if len(names) == 0 {
		return fallback
	}
	return names
}
