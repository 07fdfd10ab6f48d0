package lake_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/medalliontest"
)

func TestStreamOfStructsStopsAnywhereAndEndsAtItsFirstError(t *testing.T) {
	type optional struct{ N *int }
	type required struct{ N int }
	ctx := medalliontest.Context(t)
	table := medalliontest.Table(t, medalliontest.Lake(t), "a.b", lake.TableConfig{},
		optional{new(1)}, optional{new(2)}, optional{}, optional{new(4)})

	var all []optional
	for row, err := range lake.StreamStructs[optional](ctx, table, lake.Query{}) {
		require.NoError(t, err)
		all = append(all, row)
	}
	medalliontest.AssertTable(t, table, all...)

	var errs []error
	for _, err := range lake.StreamStructs[required](ctx, table, lake.Query{}) {
		errs = append(errs, err)
	}
	require.Len(t, errs, 3)
	require.ErrorContains(t, errs[2], `lake: table "a.b": column "N": it is NULL`)

	for row, err := range lake.StreamStructs[required](ctx, table, lake.Query{Where: lake.Range("N", 2, nil)}) {
		require.NoError(t, err)
		assert.Equal(t, required{2}, row)
		break
	}
}
