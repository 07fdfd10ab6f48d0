package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/lake"
)

func TestChangesArePrintedWithoutTerminalCodes(t *testing.T) {
	type note struct {
		ID   int64  `arrow:"id"`
		Text string `arrow:"text"`
	}
	const codes = "\x1b[2J\u009b\u202e\U000e0001"
	ctx, dir := t.Context(), t.TempDir()
	l, err := lake.Open(ctx, dir, lake.Config{})
	require.NoError(t, err)
	defer func() { require.NoError(t, l.Close()) }()
	table, err := lake.EnsureTableOf[note](ctx, l, "silver.notes", lake.TableConfig{})
	require.NoError(t, err)
	for _, rows := range [][]note{{{1, "a"}, {2, "b"}}, {{2, "é"}, {3, codes}}} {
		_, err := lake.ReplaceStructs(ctx, table, lake.Filter{}, rows)
		require.NoError(t, err)
	}
	history, err := table.Snapshots(ctx)
	require.NoError(t, err)
	first := fmt.Sprint(history[1].ID)
	show := func(args ...string) string {
		stdout, stderr, code := cli(t, append([]string{"changes", "--lake", dir, "silver.notes"}, args...)...)
		require.Zero(t, code, stderr)
		assert.False(t, strings.ContainsAny(stdout, "\x1b\u009b\u202e\U000e0001"))
		return stdout
	}

	assert.Equal(t, `DELETE         id=1 text="a"
UPDATE_BEFORE  id=2 text="b"
UPDATE_AFTER   id=2 text="é"
INSERT         id=3 text="\u001b[2J\u009b\u202e\udb40\udc01"
1 inserted, 1 updated, 1 deleted
`, show("--from", first, "--key", "id"))
	assert.Equal(t, "INSERT         id=1\nINSERT         id=2\n2 inserted, 0 updated, 0 deleted\n",
		show("--to", first, "--columns", "id"))

	lines := strings.Split(strings.TrimSpace(show("--from", first, "--json")), "\n")
	require.Len(t, lines, 4)
	var last struct {
		Text     string
		Type     string `json:"_change_type"`
		Snapshot int64  `json:"_commit_snapshot_id"`
	}
	require.NoError(t, json.Unmarshal([]byte(lines[3]), &last))
	assert.Equal(t, []any{codes, "INSERT", history[0].ID}, []any{last.Text, last.Type, last.Snapshot})

	_, stderr, code := cli(t, "changes", "--lake", dir, "silver.notes", "--from", "7")
	assert.Equal(t, 1, code)
	assert.Contains(t, stderr, "there is no snapshot 7")
}
