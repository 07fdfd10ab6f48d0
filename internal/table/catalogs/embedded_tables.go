package catalogs

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/medallion/medallion/internal/table/metafile"
	"github.com/medallion/medallion/internal/table/store"
)

const whereTable = ` WHERE catalog_name = ? AND table_namespace = ? AND table_name = ?
	AND COALESCE(iceberg_type, 'TABLE') = 'TABLE'`

const swapMetadata = `UPDATE iceberg_tables SET metadata_location = ?, previous_metadata_location = ?` +
	whereTable + ` AND metadata_location = ?`

const selectNamespace = `SELECT table_namespace FROM iceberg_tables
	WHERE catalog_name = ? AND table_name = ? AND metadata_location = ?`

const insertTable = `INSERT OR IGNORE INTO iceberg_tables
	(metadata_location, catalog_name, table_namespace, table_name, iceberg_type) VALUES (?, ?, ?, ?, 'TABLE')`

// rowKey returns the arguments of whereTable. It fails for a namespace with a
// dot inside a part, which iceberg-go stores in a form of its own.
func rowKey(ident table.Identifier) (key []any, ok bool) {
	if catalog.ValidateTableIdentifier(ident) != nil {
		return nil, false
	}
	namespace := ident[:len(ident)-1]
	return []any{name, strings.Join(namespace, "."), ident[len(ident)-1]},
		!slices.ContainsFunc(namespace, func(part string) bool { return strings.Contains(part, ".") })
}

// A version is the metadata file that the catalog names for a table.
type version struct {
	*metafile.File
	location string
	key      []any // of the table's row
}

// LoadTable implements [catalog.Catalog].
func (c *Embedded) LoadTable(ctx context.Context, ident table.Identifier) (*table.Table, error) {
	current, err := c.load(ctx, ident)
	if err != nil {
		return nil, err
	}
	return c.handle(ident, current.Meta, current.location), nil
}

func (c *Embedded) load(ctx context.Context, ident table.Identifier) (version, error) {
	key, err := c.findRow(ctx, ident)
	if err != nil {
		return version{}, err
	}
	var location string
	err = c.db.QueryRowContext(ctx, `SELECT metadata_location FROM iceberg_tables`+whereTable, key...).Scan(&location)
	if errors.Is(err, sql.ErrNoRows) {
		return version{}, catalog.ErrNoSuchTable
	} else if err != nil {
		return version{}, err
	}
	if last, ok := c.parsed.Load([3]any(key)); ok && last.(version).location == location {
		return last.(version), nil
	}
	base, err := iceio.LoadFS(ctx, nil, location)
	if err != nil {
		return version{}, err
	}
	file, err := metafile.Load(store.New(base), location)
	if err != nil {
		return version{}, err
	}
	current := version{file, location, key}
	c.parsed.Store([3]any(key), current)
	return current, nil
}

// findRow is [rowKey] for any table that exists.
func (c *Embedded) findRow(ctx context.Context, ident table.Identifier) ([]any, error) {
	if key, ok := rowKey(ident); ok {
		return key, nil
	}
	loaded, err := c.Catalog.LoadTable(ctx, ident)
	if err != nil {
		return nil, err
	}
	var namespace string
	tableName := ident[len(ident)-1]
	err = c.db.QueryRowContext(ctx, selectNamespace, name, tableName, loaded.MetadataLocation()).Scan(&namespace)
	return []any{name, namespace, tableName}, err
}

func (c *Embedded) handle(ident table.Identifier, meta table.Metadata, location string) *table.Table {
	return table.New(ident, meta, location, iceio.LoadFSFunc(nil, location), c)
}

// CommitTable implements [catalog.Catalog].
func (c *Embedded) CommitTable(
	ctx context.Context, ident table.Identifier, requirements []table.Requirement, updates []table.Update,
) (table.Metadata, string, error) {
	current, err := c.load(ctx, ident)
	if errors.Is(err, catalog.ErrNoSuchTable) {
		return c.Catalog.CommitTable(ctx, ident, requirements, updates)
	} else if err != nil {
		return nil, "", err
	}
	for _, r := range requirements {
		if _, waived := r.(interface{ OnlyIfLossy() }); waived {
			continue
		}
		if err := r.Validate(current.Meta); err != nil {
			return nil, "", fmt.Errorf("%w: %w", table.ErrCommitFailed, err)
		}
	}
	previous := current.location
	meta, err := table.UpdateTableMetadata(current.Meta, updates, previous)
	if err != nil {
		return nil, "", err
	}
	next, err := current.Next(meta)
	if err != nil {
		return nil, "", err
	}
	var number int
	_, _ = fmt.Sscanf(path.Base(previous), "%d-", &number) // The number is only a courtesy.
	location, err := c.publish(ctx, next, number+1, table.ErrCommitFailed,
		swapMetadata,
		slices.Concat([]any{previous}, current.key, []any{previous})...)
	if err != nil {
		return nil, "", err
	}
	// A new schema is parsed from the file, so that its defaults have the same Go types
	// in every process.
	if !slices.ContainsFunc(updates, func(u table.Update) bool { return u.Action() == table.UpdateAddSchema }) {
		c.parsed.Store([3]any(current.key), version{next, location, current.key})
	}
	return meta, location, nil
}

// CreateTable implements [catalog.Catalog].
func (c *Embedded) CreateTable(
	ctx context.Context, ident table.Identifier, schema *iceberg.Schema, opts ...catalog.CreateTableOpt,
) (*table.Table, error) {
	key, ok := rowKey(ident)
	if !ok {
		return c.Catalog.CreateTable(ctx, ident, schema, opts...)
	}
	if exists, err := c.CheckNamespaceExists(ctx, ident[:len(ident)-1]); err != nil {
		return nil, err
	} else if !exists {
		return nil, catalog.ErrNoSuchNamespace
	}
	var cfg catalog.CreateTableCfg
	for _, opt := range opts {
		opt(&cfg)
	}
	if cfg.Location == "" {
		dir, err := c.claimDir(ident)
		if err != nil {
			return nil, err
		}
		cfg.Location = "file://" + urlPath(dir)
		defer func() { // Both are empty, and so go, only if the table was not created.
			_ = os.Remove(filepath.Join(dir, "metadata"))
			_ = os.Remove(dir)
		}()
	}
	location := strings.TrimSuffix(cfg.Location, "/")
	meta, err := table.NewMetadata(schema, cfg.PartitionSpec, cfg.SortOrder, location, cfg.Properties)
	if err != nil {
		return nil, err
	}
	first, err := metafile.New(meta)
	if err != nil {
		return nil, err
	}
	_, err = c.publish(ctx, first, 0, catalog.ErrTableAlreadyExists, insertTable, key...)
	if err != nil {
		return nil, err
	}
	return c.LoadTable(ctx, ident)
}

// claimDir makes a directory that no other table has, not even one that was
// dropped or renamed from the same name.
func (c *Embedded) claimDir(ident table.Identifier) (string, error) {
	dir := filepath.Join(c.dir, dirName(strings.Join(ident[:len(ident)-1], ".")), dirName(ident[len(ident)-1]))
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return "", err
	}
	err := os.Mkdir(dir, 0o755)
	if errors.Is(err, fs.ErrExist) {
		dir += "-" + uuid.NewString()[:8]
		err = os.Mkdir(dir, 0o755)
	}
	if err != nil {
		return "", err
	}
	return dir, store.SyncDir(c.dir)
}

// dirName makes a name safe to use as one element of a path.
func dirName(name string) string {
	runes := []rune(name)
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) || r == '-' {
			return r
		}
		return '_'
	}, string(runes[:min(len(runes), 48)]))
}

// publish writes and syncs a metadata file, and then runs a statement that takes
// its location before args. If that changes no row the error is lost.
func (c *Embedded) publish(
	ctx context.Context, file *metafile.File, number int, lost error, statement string, args ...any,
) (string, error) {
	location := store.MetadataLocation(file.Meta, fmt.Sprintf("%05d-%s.metadata.json", number, uuid.NewString()))
	base, err := iceio.LoadFS(ctx, nil, location)
	if err != nil {
		return "", err
	}
	files := store.New(base)
	if err = files.WriteFile(location, file.JSON); err == nil {
		err = files.Sync(ctx)
	}
	if err != nil {
		files.Discard()
		return "", err
	}
	// A cancelled statement might take effect all the same, and it is brief.
	result, err := c.db.ExecContext(context.WithoutCancel(ctx), statement, append([]any{location}, args...)...)
	if err != nil {
		return "", err
	}
	if changed, err := result.RowsAffected(); err != nil || changed > 0 {
		return location, err
	}
	files.Discard()
	return "", lost
}

// DropUnused removes a table and its directory, unless anything has been committed to it.
// No commit can come between the test and the removal.
func (c *Embedded) DropUnused(ctx context.Context, ident table.Identifier) error {
	current, err := c.load(ctx, ident)
	if err != nil || len(slices.Collect(current.Meta.PreviousFiles())) > 0 || current.Meta.CurrentSnapshot() != nil {
		return err
	}
	statement := `DELETE FROM iceberg_tables` + whereTable + ` AND metadata_location = ?`
	result, err := c.db.ExecContext(ctx, statement, slices.Concat(current.key, []any{current.location})...)
	if err != nil {
		return err
	}
	if removed, err := result.RowsAffected(); err != nil || removed == 0 {
		return err
	}
	dir, _ := store.LocalPath(current.Meta.Location())
	if filepath.Dir(filepath.Dir(dir)) != c.dir { // It is no directory of [Embedded.claimDir].
		return nil
	}
	err = os.RemoveAll(dir)
	_ = os.Remove(filepath.Dir(dir)) // The namespace's goes only if it is empty.
	return err
}
