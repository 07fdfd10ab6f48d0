package lake_test

import (
	"context"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/medalliontest"
)

type resident struct {
	ID     int64   `arrow:"id"`
	City   string  `arrow:"city"`
	Height float64 `arrow:"height"`
}

func ExampleStreamChanges() {
	type Customer struct {
		ID   int64  `arrow:"id"`
		City string `arrow:"city"`
	}
	ctx := context.Background()
	dir, _ := os.MkdirTemp("", "lake")
	defer func() { _ = os.RemoveAll(dir) }()
	l, err := lake.Open(ctx, dir, lake.Config{})
	if err != nil {
		panic(err)
	}
	defer func() { _ = l.Close() }()
	customers, err := lake.EnsureTableOf[Customer](ctx, l, "silver.customers", lake.TableConfig{})
	if err != nil {
		panic(err)
	}
	monday := []Customer{{1, "Oslo"}, {2, "Lima"}, {3, "Pune"}}
	tuesday := []Customer{{1, "Oslo"}, {2, "Quito"}, {4, "Accra"}}
	for _, rows := range [][]Customer{monday, tuesday} {
		if _, err := lake.ReplaceStructs(ctx, customers, lake.Filter{}, rows); err != nil {
			panic(err)
		}
	}

	history, err := customers.Snapshots(ctx)
	if err != nil {
		panic(err)
	}
	sinceMonday := lake.ChangeQuery{From: history[1].ID, Key: []string{"id"}}
	for change, err := range lake.StreamChanges[Customer](ctx, customers, sinceMonday) {
		if err != nil {
			panic(err)
		}
		fmt.Println(change.Before, "became", change.After)
	}
	// Output:
	// &{3 Pune} became <nil>
	// &{2 Lima} became &{2 Quito}
	// <nil> became &{4 Accra}
}

func TestChangesHaveTheChangelogsColumnsAndIgnoreOthers(t *testing.T) {
	ctx, l := medalliontest.Context(t), medalliontest.Lake(t)
	table := medalliontest.Table(t, l, "a.b", lake.TableConfig{}, resident{1, "Oslo", 1}, resident{2, "Lima", 1})
	_, err := lake.ReplaceStructs(ctx, table, lake.Filter{}, []resident{{1, "Oslo", 2}})
	require.NoError(t, err)
	history, err := table.Snapshots(ctx)
	require.NoError(t, err)

	rows, err := table.Changes(ctx, lake.ChangeQuery{From: history[0].ID, To: history[1].ID, Columns: []string{"city"}})
	require.NoError(t, err)
	defer rows.Release()
	require.True(t, rows.Next())
	want := `{"city":"Lima","_change_type":"INSERT","_change_ordinal":0,"_commit_snapshot_id":%d}`
	assert.EqualValues(t, 1, rows.RecordBatch().NumRows())
	assert.Equal(t, fmt.Sprintf(want, history[1].ID), string(batch.RowJSON(rows.RecordBatch(), 0)))
	assert.False(t, rows.Next())
	assert.NoError(t, rows.Err())
}

func TestATableWithNoSnapshotHasNoChanges(t *testing.T) {
	table := medalliontest.Table[resident](t, medalliontest.Lake(t), "a.b", lake.TableConfig{})
	for change, err := range lake.StreamChanges[resident](t.Context(), table, lake.ChangeQuery{Key: []string{"id"}}) {
		assert.Fail(t, "there is a change", "%v %v", change, err)
	}
}

func TestABadChangeQueryIsRefusedByName(t *testing.T) {
	ctx, l := medalliontest.Context(t), medalliontest.Lake(t)
	table := medalliontest.Table(t, l, "a.b", lake.TableConfig{}, resident{1, "Oslo", 1})
	for want, q := range map[string]lake.ChangeQuery{
		`column "town" is not in the table`:          {Columns: []string{"town"}},
		`the key: column "town" is not in the table`: {Key: []string{"town"}},
		`"height" is a double`:                       {Key: []string{"height"}},
		`"id" is not among the columns`:              {Key: []string{"id"}, Columns: []string{"city"}},
	} {
		_, err := table.Changes(ctx, q)
		assert.ErrorContains(t, err, want)
	}
	for _, q := range []lake.ChangeQuery{{From: 7}, {To: 7}} {
		var expired *lake.ExpiredError
		_, err := table.Changes(ctx, q)
		require.ErrorAs(t, err, &expired)
		assert.Equal(t, lake.ExpiredError{From: q.From, To: q.To, Missing: 7}, *expired)
	}

	type logged struct {
		Type string `arrow:"_change_type"`
	}
	_, err := medalliontest.Table[logged](t, l, "a.log", lake.TableConfig{}).Changes(ctx, lake.ChangeQuery{})
	assert.ErrorContains(t, err, `the feed adds a column "_change_type"`)
	_, err = (*lake.Table)(nil).Changes(ctx, lake.ChangeQuery{})
	assert.ErrorContains(t, err, "the table is nil")
}
