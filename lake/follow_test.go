package lake_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/medalliontest"
)

func TestATableFollowsItsStructOrNamesEveryMismatch(t *testing.T) {
	type first struct {
		ID    int32
		Note  *string
		Place struct{ City string }
	}
	type second struct {
		ID    int64
		Tags  []string
		Place struct {
			City string
			Zip  *string
		}
	}
	type wrong struct {
		ID    string
		Note  string
		Fresh bool
		Extra *bool
	}
	ctx, l, follow := medalliontest.Context(t), medalliontest.Lake(t), lake.TableConfig{Follow: true}
	table := medalliontest.Table(t, l, "a.b", follow, first{ID: 1})
	medalliontest.Table(t, l, "a.b", follow, second{ID: 1 << 40, Tags: []string{"x"}})
	rows, err := lake.ReadStructs[second](ctx, table, lake.Query{})
	require.NoError(t, err)
	assert.Equal(t, []second{{ID: 1}, {ID: 1 << 40, Tags: []string{"x"}}}, rows)

	before, err := table.Snapshots(ctx)
	require.NoError(t, err)
	_, err = lake.EnsureTableOf[first](ctx, l, "a.b", follow)
	require.NoError(t, err, "an older program still runs")
	_, err = lake.EnsureTableOf[wrong](ctx, l, "a.b", follow)
	for _, fault := range []string{
		`"ID" is a long in the table, and is declared as a string`, `"Note" is optional in the table`,
		`"Place" is required in the table, and is not declared`, `"Fresh" is new and required`,
	} {
		assert.ErrorContains(t, err, fault)
	}
	after, err := table.Snapshots(ctx)
	require.NoError(t, err)
	assert.Equal(t, before, after)
}
