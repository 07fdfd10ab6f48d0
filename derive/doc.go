// Package derive keeps a table equal to a function of other tables, with work in
// proportion to what has changed in them.
//
// [New] takes the function in Go, which covers joins, ranks and one row to many.
// [NewRollup] takes counts, sums and the like by group, with no function to write.
// A derived table is an ordinary Iceberg table, and can be an input of another.
//
// # Algorithm
//
// The target records the snapshot of each input that it was made from. A run:
//
//  1. Pins each input, and takes its net change since that snapshot.
//  2. Finds the target's keys that the changed rows touch, by their old and by their
//     new values. A row of a joined input touches the keys of the rows that it joins.
//  3. Reads the inputs for those keys alone, and calls the function, in groups of
//     bounded size.
//  4. Replaces the target's rows of those keys, writing only those that differ.
//
// The rows and the new snapshots land in one commit. A rebuild is steps 3 and 4 for
// all keys. A rollup adds and retracts the changed rows instead, and takes step 3
// only for a group where that cannot be exact, as when its maximum has gone.
package derive
