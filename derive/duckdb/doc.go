// Package duckdb takes the function of a derived table as SQL, and runs it in an
// embedded DuckDB. It has one function:
//
//	func SQL(query string) derive.Func
//
// That needs cgo and the build tag of DuckDB's driver. Without the tag the package is
// empty, and DuckDB is neither downloaded nor linked.
//
//	CGO_ENABLED=1 go build -tags duckdb_arrow
//
// # The query
//
// It is one SELECT, in which each input is a table of its Name:
//
//	derive.New(derive.Config{
//		Target: spending,
//		Key:    []string{"customer_id"},
//		Inputs: []derive.Input{{Table: customers}, {Table: orders}},
//		Func: duckdb.SQL(`
//			SELECT customer_id, name, sum(cents) AS cents
//			FROM customers JOIN orders USING (customer_id)
//			GROUP BY ALL`),
//	})
//
// The tables hold only the rows of the keys that are being worked out. So every GROUP BY
// and PARTITION BY must keep keys apart, and a top-N is a QUALIFY, never a LIMIT. Break
// ties in its order, and sum decimals rather than floats, whose sum depends on their
// order. The table's Verify finds most such mistakes.
//
// Raise Version when the query changes. List the columns that it reads in each input's
// Columns, so that the others are neither read nor watched.
//
// # Types
//
// Columns go to the target's by name, with no need for a cast. This holds within lists,
// structs and maps too.
//
//	any number         int, long or decimal, if that holds it exactly; the nearest float or double
//	DATE, TIMESTAMP    either kind of timestamp; a date, if it is midnight
//	TIMESTAMPTZ        the same
//	UUID, ENUM, text   string; uuid, if it spells one
//	NULL               any optional column
//
// A value that does not fit is an error that names its column. That includes an infinite
// date or timestamp, and a quotient with more digits than its decimal column: use round.
// UHUGEINT, BIT and TIMETZ are refused, since they would not leave DuckDB intact.
//
// # The database
//
// Each call opens a new database in memory, which takes about 50 ms, so there is nothing
// to close. Its time zone is UTC. It has the built-in extensions, such as JSON and ICU,
// and reaches neither files nor the network. Its memory is not counted in MemoryBudget,
// which does bound the rows of a call. A cancelled context interrupts the query.
package duckdb
