// Package commit is the one committer.
//
// It builds snapshots itself and hands the catalog one request that is pinned
// to the head on which the work was planned. After any error it reloads the
// table and decides from what it finds there, never from the error: catalogs
// report conflicts and lost answers in too many ways. iceberg-go's transactions
// are not used, because a table property can make them replay a commit on a head
// that it was not planned on.
//
// Work that loses a race gets the first of these that applies. It holds on the new
// head, as an append does. Its [Write] repairs it for what the winners changed. Or it
// is planned again. An operation that does not gain on its rivals asks them for a pause.
package commit

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/table/metafile"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/table/store"
)

// A Table is a table's name in a catalog, and possibly a transaction on it that
// all work through this handle joins. A *lake.Table converts to a *Table.
type Table struct {
	catalog catalog.Catalog
	ident   table.Identifier
	clock   medallion.Clock
	logger  *slog.Logger
	tx      *Tx

	lastWritten *atomic.Value // the location of the metadata file of the handle's last commit
	queue       *atomic.Pointer[queue]
}

// NewTable returns a handle without touching the catalog. logger may be nil.
func NewTable(cat catalog.Catalog, ident table.Identifier, clk medallion.Clock, logger *slog.Logger) *Table {
	if logger == nil {
		logger = slog.New(slog.DiscardHandler)
	}
	return &Table{
		catalog: cat, ident: ident, clock: clk, logger: logger,
		lastWritten: new(atomic.Value), queue: new(atomic.Pointer[queue]),
	}
}

// ParseName splits a table's name, such as "silver.orders", at its dots.
func ParseName(name string) (table.Identifier, error) {
	ident := strings.Split(name, ".")
	if len(ident) < 2 || slices.Contains(ident, "") {
		return nil, fmt.Errorf("%q is no table name: it takes the form namespace.table", name)
	}
	return ident, nil
}

// Name returns the table's dotted name.
func (t *Table) Name() string { return strings.Join(t.ident, ".") }

// Ident returns the table's identifier.
func (t *Table) Ident() table.Identifier { return slices.Clone(t.ident) }

// Catalog returns the table's catalog.
func (t *Table) Catalog() catalog.Catalog { return t.catalog }

// Now returns the time by the lake's clock.
func (t *Table) Now() time.Time { return t.clock.Now() }

// Logger returns the lake's logger, which is never nil.
func (t *Table) Logger() *slog.Logger { return t.logger }

// Joined reports whether the handle belongs to a transaction.
func (t *Table) Joined() bool { return t.tx != nil }

// Wrap names the package and table in an error, which may be nil.
func (t *Table) Wrap(pkg string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: table %q: %w", pkg, t.Name(), err)
}

// Do is [Table.Transact] around a caller's function. Errors of fn come back as
// they are, and others with the name of pkg.
func (t *Table) Do(ctx context.Context, pkg string, fn func(tx *Tx) error) error {
	var own error
	err := t.Transact(ctx, func(tx *Tx) error {
		own = fn(tx)
		return own
	})
	if own != nil && errors.Is(err, own) {
		return err
	}
	return t.Wrap(pkg, err)
}

// Load returns the table as it is now or, within a transaction, as it was when
// the attempt began.
func (t *Table) Load(ctx context.Context) (*scan.View, error) {
	if t.tx != nil {
		return t.tx.View, nil
	}
	loaded, err := t.catalog.LoadTable(ctx, t.ident)
	if err != nil {
		return nil, err
	}
	return t.viewOf(ctx, loaded)
}

func (t *Table) viewOf(ctx context.Context, loaded *table.Table) (*scan.View, error) {
	base, err := loaded.FS(ctx)
	if err != nil {
		return nil, err
	}
	fs := store.New(base)
	meta, err := metafile.Exact(fs, loaded.MetadataLocation(), loaded.Metadata())
	if err != nil {
		return nil, err
	}
	view := scan.Current(meta, fs)
	view.Location, view.Memory = loaded.MetadataLocation(), t.queueFor(meta).manifests
	return view, nil
}
