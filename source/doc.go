// Package source reads files and tables into a pipeline, each row once.
//
//   - [Files] takes the new CSV, JSON Lines and Parquet files in a folder, as raw
//     records for a Bronze table or as typed rows.
//   - [Table] takes the rows that a table has gained, and perhaps a window of
//     earlier ones too.
//   - [Changes] takes a table's inserts, updates and deletes.
//   - [Decoder] is the step from raw records to typed rows.
//   - [ReadFiles] reads given files once, with no checkpoint.
//
// Files, Table and Changes are each a [github.com/medallion/medallion.Participant],
// whose position lands in the same commit as the rows. Bad records go to
// [github.com/medallion/medallion.Reject]: they are dead letters or errors,
// and are never dropped or turned into NULL.
package source
