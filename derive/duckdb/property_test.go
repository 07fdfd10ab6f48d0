//go:build duckdb_arrow

package duckdb_test

import (
	"database/sql"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/derive"
	"github.com/medallion/medallion/derive/duckdb"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/merge"
)

// A row is one of any table here. What a and b mean is in the queries.
type row struct {
	K int64  `arrow:"k"`
	A *int64 `arrow:"a"`
	B *int64 `arrow:"b"`
}

// A mirror is an input, with a copy in a plain DuckDB that no Arrow has touched.
type mirror struct {
	name  string
	table *lake.Table
	db    *sql.DB
}

func (f fixture) mirror(db *sql.DB, name string) mirror {
	_, err := db.Exec("CREATE TABLE " + name + " (k BIGINT, a BIGINT, b BIGINT)")
	require.NoError(f, err)
	return mirror{name, medalliontest.Table[row](f, f.lake, "test."+name, lake.TableConfig{}), db}
}

// change gives some keys up to three new rows each, in place of those that they had.
// Within a key no two have the same b, so that no order has ties.
func (m mirror) change(f fixture, random *rand.Rand, mode merge.Mode) {
	const values = 12
	var keys []any
	var rows []row
	for _, k := range random.Perm(values)[:1+random.IntN(4)] {
		keys = append(keys, int64(k))
		_, err := m.db.Exec("DELETE FROM "+m.name+" WHERE k = ?", k)
		require.NoError(f, err)
		for _, b := range random.Perm(values)[:random.IntN(4)] {
			r := row{K: int64(k), B: new(int64(b))}
			if random.IntN(6) > 0 {
				r.A = new(random.Int64N(values))
			}
			rows = append(rows, r)
			_, err := m.db.Exec("INSERT INTO "+m.name+" VALUES (?, ?, ?)", r.K, r.A, r.B)
			require.NoError(f, err)
		}
	}
	_, err := merge.ReplaceStructs(f.ctx, m.table, lake.Equal("k", keys...), rows, merge.ReplaceConfig{Mode: mode})
	require.NoError(f, err)
}

func plainRows(t *testing.T, db *sql.DB, query string) (rows []row) {
	result, err := db.Query("SELECT k, a::BIGINT, b::BIGINT FROM (" + query + ")")
	require.NoError(t, err)
	for result.Next() {
		var r row
		require.NoError(t, result.Scan(&r.K, &r.A, &r.B))
		rows = append(rows, r)
	}
	require.NoError(t, result.Err())
	return rows
}

func TestATableEqualsItsQueryOverWholeTables(t *testing.T) {
	// An order's a is its product and b its time. A price's k is its product, a the
	// amount and b the time from which it holds.
	for seed, c := range []struct{ name, query string }{
		{"inner join", `SELECT o.k, p.a, o.b FROM orders o JOIN prices p ON o.a = p.k WHERE p.b > 2`},
		{"left join", `SELECT o.k, sum(p.a) AS a, count(p.k) AS b FROM orders o LEFT JOIN prices p ON o.a = p.k GROUP BY 1`},
		{"as-of join", `SELECT o.k, p.a, o.b FROM orders o ASOF LEFT JOIN prices p ON o.a = p.k AND o.b >= p.b`},
		{"one row to many", `SELECT k, unnest(range(a)) AS a, b FROM orders`},
		{"top two", `FROM orders QUALIFY row_number() OVER (PARTITION BY k ORDER BY b DESC) <= 2`},
		{"self join", `SELECT k, x.a, y.b FROM orders x JOIN orders y USING (k) WHERE x.b < y.b`},
	} {
		t.Run(c.name, func(t *testing.T) { followChanges(newFixture(t), c.query, uint64(seed)) })
	}
}

func followChanges(f fixture, query string, seed uint64) {
	db, err := sql.Open("duckdb", "?autoinstall_known_extensions=false&autoload_known_extensions=false")
	require.NoError(f, err)
	defer func() { require.NoError(f, db.Close()) }()
	orders, prices := f.mirror(db, "orders"), f.mirror(db, "prices")
	target := medalliontest.Table[row](f, f.lake, "test.target", lake.TableConfig{})
	derived, err := derive.New(derive.Config{
		Target: target,
		Key:    []string{"k"},
		Inputs: []derive.Input{
			{Table: orders.table},
			{Table: prices.table, Join: "orders", On: []string{"k"}, Equals: []string{"a"}},
		},
		Func: duckdb.SQL(query),
	})
	require.NoError(f, err)

	random := rand.New(rand.NewPCG(seed, 1))
	modes := []merge.Mode{merge.CopyOnWrite, merge.MergeOnRead}
	var deleted int64
	for round := range 12 {
		for _, m := range [][]mirror{{orders, prices}, {orders}, {prices}}[round%3] {
			m.change(f, random, modes[random.IntN(len(modes))])
		}
		result, err := derived.Run(f.ctx)
		require.NoError(f, err)
		require.Equal(f, round == 0, result.Rebuilt != "", result.Rebuilt)
		deleted += result.Deleted
		medalliontest.AssertTable(f, target, plainRows(f.T, db, query)...)
		require.NoError(f, derived.Verify(f.ctx))
	}
	require.Positive(f, deleted, "the changes must reach the target")
}

func TestARebuildInManyCallsHasEveryRow(t *testing.T) {
	f := newFixture(t)
	const keys, perKey = 100, 300
	var rows, want []row
	for k := range int64(keys) {
		rows = append(rows, slices.Repeat([]row{{K: k, A: new(k)}}, perKey)...)
		want = append(want, row{K: k, A: new(k * perKey), B: new(int64(perKey))})
	}
	target := medalliontest.Table[row](f, f.lake, "test.target", lake.TableConfig{})
	derived, err := derive.New(derive.Config{
		Target:       target,
		Key:          []string{"k"},
		Inputs:       []derive.Input{{Table: medalliontest.Table(f, f.lake, "test.t", lake.TableConfig{}, rows...)}},
		Func:         duckdb.SQL("SELECT k, sum(a) AS a, count(*) AS b FROM t GROUP BY k"),
		MemoryBudget: 4 << 20,
	})
	require.NoError(t, err)
	_, err = derived.Run(f.ctx)
	require.NoError(t, err)
	medalliontest.AssertTable(t, target, want...)
}
