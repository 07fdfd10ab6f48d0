package otherengine

import (
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/lake"
)

// Commit changes a table through a transaction of iceberg-go's own.
func Commit(t testing.TB, tbl *lake.Table, change func(tx *table.Transaction) error) {
	t.Helper()
	handle := (*commit.Table)(tbl)
	loaded, err := handle.Catalog().LoadTable(t.Context(), handle.Ident())
	require.NoError(t, err)
	tx := loaded.NewTransaction()
	require.NoError(t, change(tx))
	_, err = tx.Commit(t.Context())
	require.NoError(t, err)
}

// DeleteEqual commits an equality delete, as Flink does. keys holds the given fields.
func DeleteEqual(t testing.TB, tbl *lake.Table, keys arrow.RecordBatch, fieldIDs ...int) {
	t.Helper()
	Commit(t, tbl, func(tx *table.Transaction) error {
		rows := func(yield func(arrow.RecordBatch, error) bool) { yield(keys, nil) }
		files, err := tx.WriteEqualityDeletes(t.Context(), fieldIDs, rows)
		if err != nil {
			return err
		}
		return tx.NewRowDelta(nil).AddDeletes(files...).Commit(t.Context())
	})
}
