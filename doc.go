// Package medallion holds the few types that the library's packages share.
// The work is done in the packages below it, each of which is usable alone:
//
//   - flow makes a whole pipeline of a list of tables. Start there.
//   - lake opens a catalog, and creates, reads and writes Iceberg tables.
//   - merge upserts rows into a table, idempotently.
//   - checkpoint commits a position and step state together with the rows.
//   - dedup, filterintercept, deadletter and latedata handle repeated,
//     unwanted, bad and late records.
//   - derive keeps joins and rollups up to date.
//   - maintenance keeps tables healthy.
//   - source and pipeline join these into stages and run them on a schedule.
//   - medalliontest tests all of that on real tables.
//
// # Memory
//
// Rows are Arrow record batches, and one ownership rule holds everywhere: what
// you pass is lent, and what you get back is yours to release. Batches come
// from the allocator that Arrow's compute.WithAllocator put in the context, or
// else from the Go heap. Code that works with Go structs releases nothing.
package medallion
