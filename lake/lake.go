package lake

import (
	"context"
	"fmt"
	"log/slog"
	"maps"

	"github.com/apache/iceberg-go/catalog"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/run/clock"
	"github.com/medallion/medallion/internal/table/catalogs"
	"github.com/medallion/medallion/internal/table/commit"
)

var (
	// ErrConflict means that other writers won every attempt at a commit.
	// Nothing was written.
	ErrConflict = commit.ErrConflict

	// ErrOutcomeUnknown means that the catalog failed during a commit, and it
	// could not be settled whether the commit landed. A merge or a checkpointed
	// run is safe to repeat; a bare append may then add its rows twice.
	ErrOutcomeUnknown = commit.ErrOutcomeUnknown
)

// Config configures a [Lake]. The zero value is ready to use.
type Config struct {
	// Clock gives the time of commits, by which tables are read as of a time and
	// snapshots expire. The default is the system's.
	Clock medallion.Clock

	// Logger receives what the work on the lake's tables has to say. The default
	// is silence.
	Logger *slog.Logger
}

// A Lake is a catalog of tables. It is safe for concurrent use.
type Lake struct {
	cfg     Config
	catalog catalog.Catalog
	close   func() error
	props   map[string]string
}

// Open opens the lake in a local directory, and creates it if need be. Several
// processes may have it open at once.
//
// The catalog is dir/catalog.db, an Iceberg SQL catalog named "default" on
// SQLite. Tables refer to their files by absolute path, so the directory cannot
// be moved.
func Open(ctx context.Context, dir string, cfg Config) (*Lake, error) {
	cat, err := catalogs.OpenEmbedded(ctx, dir)
	if err != nil {
		return nil, fmt.Errorf("lake: opening %q: %w", dir, err)
	}
	l := New(cat, cfg)
	l.close = cat.Close
	return l, nil
}

// New returns the lake in a catalog that the caller has opened and will close.
// The program must import the object stores that the catalog uses, such as
// github.com/apache/iceberg-go/io/gocloud.
func New(cat catalog.Catalog, cfg Config) *Lake {
	cfg.Clock = clock.Or(cfg.Clock)
	return &Lake{cfg: cfg, catalog: cat, close: func() error { return nil }}
}

// Close closes the catalog, unless it came from the caller through [New].
func (l *Lake) Close() error { return l.close() }

// Catalog returns the catalog, for what this package does not do, such as
// dropping or renaming a table.
func (l *Lake) Catalog() catalog.Catalog { return l.catalog }

// Properties returns the settings with which [OpenCatalog] opened the lake, secrets and
// all, for other work on its object stores. For any other lake it returns nil.
func (l *Lake) Properties() map[string]string { return maps.Clone(l.props) }

// Table returns an existing table by its dotted name, such as "silver.orders".
// If there is none, the error wraps [catalog.ErrNoSuchTable].
func (l *Lake) Table(ctx context.Context, name string) (*Table, error) {
	ident, err := commit.ParseName(name)
	if err != nil {
		return nil, fmt.Errorf("lake: %w", err)
	}
	t := commit.NewTable(l.catalog, ident, l.cfg.Clock, l.cfg.Logger)
	if _, err := t.Load(ctx); err != nil {
		return nil, t.Wrap("lake", err)
	}
	return (*Table)(t), nil
}
