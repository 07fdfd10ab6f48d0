package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	_ "github.com/apache/iceberg-go/catalog/glue" // registers the catalog type
	_ "github.com/apache/iceberg-go/catalog/rest" // registers the catalog type
	_ "github.com/apache/iceberg-go/io/gocloud"   // registers S3, GCS and Azure
	_ "github.com/jackc/pgx/v5/stdlib"            // registers the driver for PostgreSQL
	"github.com/spf13/cobra"

	"github.com/medallion/medallion/lake"
)

// lakeFlags are the flags that say where the tables are.
type lakeFlags struct {
	dir, catalog string

	// create lets --lake name a directory that holds no lake yet.
	create bool
}

func (f *lakeFlags) register(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.dir, "lake", "", "the `DIR` of an embedded lake")
	cmd.Flags().StringVar(&f.catalog, "catalog", "", "the `NAME` of a catalog in .iceberg-go.yaml")
	cmd.MarkFlagsOneRequired("lake", "catalog")
	cmd.MarkFlagsMutuallyExclusive("lake", "catalog")
}

// absent reports whether --lake names a directory that holds no lake.
func (f *lakeFlags) absent() bool {
	_, err := os.Stat(filepath.Join(f.dir, "catalog.db"))
	return f.dir != "" && err != nil
}

// with opens the lake, calls fn, and closes it.
func (f *lakeFlags) with(ctx context.Context, fn func(*lake.Lake) error) error {
	open, name := lake.Open, f.dir
	if f.catalog != "" {
		open, name = lake.OpenCatalog, f.catalog
	} else if f.dir == "" || !f.create && f.absent() {
		return fmt.Errorf("there is no lake in %q", f.dir)
	}
	l, err := open(ctx, name, lake.Config{})
	if err != nil {
		return err
	}
	return errors.Join(fn(l), l.Close())
}

// withTable is with for one table.
func (f *lakeFlags) withTable(ctx context.Context, name string, fn func(*lake.Table) error) error {
	return f.with(ctx, func(l *lake.Lake) error {
		t, err := l.Table(ctx, name)
		if err != nil {
			return err
		}
		return fn(t)
	})
}
