package interop

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/lake"
)

type feedRow struct {
	ID     int64  `arrow:"id"`
	N      int64  `arrow:"n"`
	Region string `arrow:"region"`
}

type feedChange = lake.Change[feedRow]

func feedSince(t *testing.T, table *lake.Table, from int64) (found []feedChange) {
	t.Helper()
	q := lake.ChangeQuery{From: from, Key: []string{"id"}}
	for c, err := range lake.StreamChanges[feedRow](t.Context(), table, q) {
		require.NoError(t, err)
		found = append(found, c)
	}
	return found
}

func feedHead(t *testing.T, table *lake.Table) int64 {
	t.Helper()
	history, err := table.Snapshots(t.Context())
	require.NoError(t, err)
	return history[0].ID
}

var sparksChanges = []struct {
	statement string
	want      []feedChange
}{
	{"DELETE FROM @t WHERE id = 3", []feedChange{{Before: &feedRow{3, 1, "odd"}}}},
	{"UPDATE @t SET n = 2 WHERE id IN (4, 5)", []feedChange{
		{Before: &feedRow{4, 1, ""}, After: &feedRow{4, 2, ""}},
		{Before: &feedRow{5, 1, "odd"}, After: &feedRow{5, 2, "odd"}},
	}},
	{"UPDATE @t SET n = n WHERE id = 6", nil},
	{"CALL default.system.rewrite_data_files(table => '@t', options => map('rewrite-all', 'true'))", nil},
	{
		`MERGE INTO @t t USING (
			SELECT * FROM VALUES (4L, 1L, ''), (7L, 1L, 'moved'), (8L, 0L, ''), (99L, 1L, 'new') AS v(id, n, region)
		) s ON t.id = s.id
		WHEN MATCHED AND s.n = 0 THEN DELETE
		WHEN MATCHED THEN UPDATE SET *
		WHEN NOT MATCHED THEN INSERT *`,
		[]feedChange{
			{Before: &feedRow{8, 1, ""}},
			{Before: &feedRow{4, 2, ""}, After: &feedRow{4, 1, ""}},
			{Before: &feedRow{7, 1, "odd"}, After: &feedRow{7, 1, "moved"}},
			{After: &feedRow{99, 1, "new"}},
		},
	},
}

func TestTheFeedIsRightForSparksUpdateDeleteAndMerge(t *testing.T) {
	for _, format := range []int{2, 3} {
		for _, mode := range []string{"copy-on-write", "merge-on-read"} {
			t.Run(fmt.Sprint(mode, " v", format), func(t *testing.T) { followSpark(t, format, mode) })
		}
	}
}

func followSpark(t *testing.T, format int, mode string) {
	s := newSpark(t)
	create := fmt.Sprintf(`CREATE TABLE @t (id BIGINT NOT NULL, n BIGINT, region STRING)
		USING iceberg PARTITIONED BY (region)
		TBLPROPERTIES (
			'format-version' = '%d',
			'write.delete.mode' = '%[2]s',
			'write.update.mode' = '%[2]s',
			'write.merge.mode' = '%[2]s')`, format, mode)
	s.Exec(t, create, "INSERT INTO @t SELECT id, 1, if(id % 2 = 0, '', 'odd') FROM range(0, 40)")
	table := s.table(t, "t")
	first := feedHead(t, table)
	for _, step := range sparksChanges {
		from := feedHead(t, table)
		s.Exec(t, step.statement)
		require.NotEqual(t, from, feedHead(t, table), step.statement)
		require.Equal(t, step.want, feedSince(t, table, from), step.statement)
	}
	require.ElementsMatch(t, []feedChange{
		{Before: &feedRow{3, 1, "odd"}},
		{Before: &feedRow{8, 1, ""}},
		{Before: &feedRow{5, 1, "odd"}, After: &feedRow{5, 2, "odd"}},
		{Before: &feedRow{7, 1, "odd"}, After: &feedRow{7, 1, "moved"}},
		{After: &feedRow{99, 1, "new"}},
	}, feedSince(t, table, first))
}
