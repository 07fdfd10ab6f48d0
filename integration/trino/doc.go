// Package trino tests that Trino reads what the library writes, and that the two can
// take turns at changing one table. Run it with integration/run trino.
package trino
