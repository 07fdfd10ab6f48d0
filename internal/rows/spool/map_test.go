package spool_test

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/internal/rows/spool"
)

func TestAMapKeepsEveryKeyAsItSpillsAndGrows(t *testing.T) {
	const keys = 240_000
	var m spool.Map
	defer m.Close()
	for i := range int64(keys) {
		if err := m.Set(strconv.FormatInt(i, 10), spool.Value{i, -i}); err != nil {
			t.Fatal(err)
		}
	}
	for i := int64(0); i < keys+5000; i += 11 {
		key, want := strconv.FormatInt(i, 10), spool.Value{}
		if i < keys {
			want = spool.Value{i, -i}
		}
		got, has, err := m.Get(key)
		require.NoError(t, err)
		require.Equal(t, i < keys, has)
		require.Equal(t, want, got)

		require.NoError(t, m.Update(key, func(old spool.Value, _ bool) spool.Value { return spool.Value{old[0] + 1} }))
		got, _, err = m.Get(key)
		require.NoError(t, err)
		require.Equal(t, spool.Value{want[0] + 1}, got)
	}
}
