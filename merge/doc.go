// Package merge upserts rows into an Iceberg table, idempotently: merging the
// same rows again changes nothing, and makes no snapshot.
//
// # Rules
//
//   - A key that the table lacks is inserted.
//   - With version columns, the higher version wins and a lower one is stale. Of
//     two equal versions the first to arrive stays, so neither replays nor batch
//     boundaries change the result. With DeleteWinsTies a delete beats an equal row.
//   - Without them, a row is updated if any value differs. NULL equals NULL and NaN
//     equals NaN. A key that comes twice with different values is an error.
//   - A row whose partition changes moves; the old copy goes, wherever it is.
//   - If the table holds a key several times, a change to it leaves one row.
//   - A row that the table cannot hold, such as one with a NULL key or version, is
//     passed to [github.com/medallion/medallion.Reject]: it is a dead letter
//     where there is a queue for them, and otherwise an error.
//   - After an error the table is as it was.
//
// # Algorithm
//
// The source is read once. Its rows are set aside in order, and for each a 128-bit
// hash of the key goes with the version into one of 256 buckets. Rows and buckets
// both spill to disk past the memory budget.
//
// Then, for as many buckets at a time as fit, the keys are looked up in each data
// file whose bounds admit them. A file's key index answers with positions and
// versions, so the file itself is not opened. A file with no usable index has its
// key columns read, and gets one. Comparing versions then marks which source rows
// to write and which positions to remove.
//
// Merge-on-read writes the new rows, and one delete file or vector for each data
// file that lost a row. Copy-on-write writes those files again, updating rows in
// place and copying every column chunk that holds no change without decoding it.
//
// One commit, pinned to the snapshot that was matched against, makes it visible.
// If other writers got there first, only the keys of the rows that they stored or
// removed are merged again, and what had been written for those keys is deleted in the
// same commit. The result is that of a merge that came after them.
package merge
