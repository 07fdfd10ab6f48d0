//go:build duckdb_arrow

package duckdb

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	driver "github.com/duckdb/duckdb-go/v2"

	"github.com/medallion/medallion/derive"
	"github.com/medallion/medallion/internal/rows/batch"
)

const (
	address = ":memory:?autoinstall_known_extensions=false&autoload_known_extensions=false"

	// By default the zone and the calendar are the machine's, and spills go to the working directory.
	settings = `
		SET TimeZone = 'UTC';
		SET Calendar = 'gregorian';
		SET temp_directory = '';
		SET enable_external_access = false;
		SET lock_configuration = true`
)

// SQL makes a [derive.Func] of a SELECT, in which each input is a table of its Name.
// A fault in the query is reported by the first run that has rows for it.
func SQL(query string) derive.Func {
	return derive.Batches(func(ctx context.Context, inputs map[string]arrow.RecordBatch) (arrow.RecordBatch, error) {
		result, err := run(ctx, query, inputs)
		if err != nil {
			return nil, fmt.Errorf("duckdb: %w", err)
		}
		return result, nil
	})
}

func run(ctx context.Context, query string, inputs map[string]arrow.RecordBatch) (arrow.RecordBatch, error) {
	db, err := open(ctx)
	if err != nil {
		return nil, err
	}
	defer db.close()
	for name, rows := range inputs {
		if err := db.load(ctx, name, rows); err != nil {
			return nil, fmt.Errorf("input %q: %w", name, err)
		}
	}
	if err := db.checkQuery(ctx, query); err != nil {
		return nil, err
	}
	result, err := db.query(ctx, query)
	if err != nil {
		return nil, err
	}
	defer result.Release()
	return storable(ctx, result)
}

// A database is one in memory, with its only connection.
type database struct {
	connector *driver.Connector
	conn      *driver.Conn
	arrow     *driver.Arrow
}

func open(ctx context.Context) (*database, error) {
	connector, err := driver.NewConnector(address, nil)
	if err != nil {
		return nil, err
	}
	conn, err := connector.Connect(ctx)
	if err != nil {
		return nil, errors.Join(err, connector.Close())
	}
	db := &database{connector: connector, conn: conn.(*driver.Conn)}
	if db.arrow, err = driver.NewArrowFromConn(conn); err == nil {
		err = db.exec(ctx, settings)
	}
	if err != nil {
		db.close()
		return nil, err
	}
	return db, nil
}

// close has no error to give: the driver has one only for a second call.
func (db *database) close() {
	_ = db.conn.Close()
	_ = db.connector.Close()
}

func (db *database) exec(ctx context.Context, statements string) error {
	_, err := db.conn.ExecContext(ctx, statements, nil)
	return err
}

// query returns all of a result, which outlives the database.
func (db *database) query(ctx context.Context, query string) (arrow.RecordBatch, error) {
	r, err := db.arrow.QueryContext(ctx, query)
	if err != nil {
		return nil, err
	}
	defer r.Release()
	return batch.Collect(ctx, r.Schema(), batch.All(ctx, r))
}

// load copies rows into a new table. The query must not get the driver's view of them,
// which can be read only once, and misreads under a projection or a filter.
func (db *database) load(ctx context.Context, name string, rows arrow.RecordBatch) error {
	if err := checkNames(rows.Schema().Fields()); err != nil {
		return err
	}
	r := batch.ReaderOf(rows)
	defer r.Release()
	view := rand.Text()
	release, err := db.arrow.RegisterView(r, view)
	if err != nil {
		return err
	}
	defer release()
	return db.exec(ctx, fmt.Sprintf("CREATE TABLE %s AS FROM %[2]s; DROP VIEW %[2]s", quote(name), quote(view)))
}

func quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// checkNames refuses columns that DuckDB takes for the same. It would rename one, and
// give the query the other in its place.
func checkNames(fields []arrow.Field) error {
	seen := map[string]string{}
	for _, f := range fields {
		folded := strings.Map(lowerASCII, f.Name)
		if other, ok := seen[folded]; ok {
			return fmt.Errorf("SQL cannot tell %q from %q; rename one, or leave it out of Columns", f.Name, other)
		}
		seen[folded] = f.Name
		if nested, ok := f.Type.(arrow.NestedType); ok {
			if err := checkNames(nested.Fields()); err != nil {
				return fmt.Errorf("in %q: %w", f.Name, err)
			}
		}
	}
	return nil
}

func lowerASCII(r rune) rune {
	if 'A' <= r && r <= 'Z' {
		return r + 'a' - 'A'
	}
	return r
}
