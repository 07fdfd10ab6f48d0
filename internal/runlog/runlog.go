// Package runlog keeps what a flow records in its lake: its runs, and which table feeds which.
package runlog

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/apache/iceberg-go/catalog"

	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/maintenance"
)

// Namespace holds the package's tables.
const Namespace = "medallion"

// snapshotLife is long enough for any reader of these tables.
const snapshotLife = time.Hour

// format is in each row of both tables.
const format = 1

func checkFormat(table string, found int32) error {
	if found != format {
		return fmt.Errorf("table %q has rows in format %d, and this version reads %d; upgrade it", table, found, format)
	}
	return nil
}

// existing returns nil for a table that no flow has made yet.
func existing(ctx context.Context, l *lake.Lake, name string) (*lake.Table, error) {
	t, err := l.Table(ctx, name)
	if errors.Is(err, catalog.ErrNoSuchTable) || errors.Is(err, catalog.ErrNoSuchNamespace) {
		return nil, nil
	}
	return t, err
}

// tidy bounds a table's files and snapshots. Its history is of no use.
func tidy(ctx context.Context, t *lake.Table) error {
	_, err := maintenance.Run(ctx, t, maintenance.Policy{Expire: maintenance.ExpireConfig{OlderThan: snapshotLife}})
	return err
}
