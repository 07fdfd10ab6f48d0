package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestEraseTakesRowsByValueOrByText(t *testing.T) {
	dir, file := t.TempDir(), filepath.Join(t.TempDir(), "people.csv")
	require.NoError(t, os.WriteFile(file, []byte("id,email\n1,ann@a\n2,bob@b\n3,cem@c\n"), 0o600))
	_, _, code := cli(t, "merge", "--lake", dir, "--key", "id", "a.people", file)
	require.Zero(t, code)

	stdout, _, _ := cli(t, "erase", "a.people", "--lake", dir, "--where", "id=1", "--where", "id=3", "--dry-run")
	assert.Contains(t, stdout, "erase: 2 rows in 1 data file; 0 snapshots expired")
	stdout, _, code = cli(t, "erase", "--all", "--lake", dir, "--containing", "bob@", "--json")
	assert.Zero(t, code)
	assert.Contains(t, stdout, `"rows": 1`)
	_, stderr, _ := cli(t, "erase", "a.people", "--lake", dir, "--where", "id=one")
	assert.Contains(t, stderr, `--where: column "id": "one"`)
}
