// Package racetest makes a commit lose races, in an order that a test chooses.
package racetest

import (
	"context"
	"sync"
	"testing"

	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/lake"
)

// A Race is a handle on a table, just before whose commits a rival acts.
type Race struct {
	catalog.Catalog
	Table *lake.Table

	rival    func(ctx context.Context, request int)
	mu       sync.Mutex
	requests int
}

// New returns a race for a table. rival is given the number of each request to the
// catalog, from 0. It writes through a handle of its own, with the context that it is given.
func New(t testing.TB, l *lake.Lake, name string, rival func(ctx context.Context, request int)) *Race {
	t.Helper()
	r := &Race{Catalog: l.Catalog(), rival: rival}
	var err error
	r.Table, err = lake.New(r, lake.Config{}).Table(t.Context(), name)
	require.NoError(t, err)
	return r
}

// Requests counts the commits that the handle has sent.
func (r *Race) Requests() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.requests
}

// CommitTable implements [catalog.Catalog].
func (r *Race) CommitTable(
	ctx context.Context, ident table.Identifier, requirements []table.Requirement, updates []table.Update,
) (table.Metadata, string, error) {
	r.mu.Lock()
	request := r.requests
	r.requests++
	r.mu.Unlock()
	r.rival(ctx, request)
	return r.Catalog.CommitTable(ctx, ident, requirements, updates)
}
