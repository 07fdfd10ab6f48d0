package medallion

import (
	"cmp"
	"time"
)

// Stats is what one run of a task did. Each part of the task fills in the
// fields that concern it.
type Stats struct {
	// Read is the number of rows taken from the source.
	Read int64 `json:"read"`
	// DeadLetters is the number of records rejected.
	DeadLetters int64 `json:"dead_letters"`
	// Duplicates is the number of rows dropped as repeats.
	Duplicates int64 `json:"duplicates"`
	// Unchecked is the number of rows let through because they lie outside the
	// deduplication window.
	Unchecked int64 `json:"unchecked"`
	// Late is the number of rows that arrived behind the watermark.
	Late int64 `json:"late"`
	// Future is the number of rows whose event time was implausibly far ahead.
	// A stage adds up its steps, so two that check the time each count such a row.
	Future int64 `json:"future"`
	// Dropped is the number of rows dropped by each filter rule.
	Dropped map[string]int64 `json:"dropped,omitempty"`
	// Unknown is the number of values that were decoded without a column of their own, by
	// the name of their field. Names beyond a commit's first 100 count as "(others)".
	Unknown map[string]int64 `json:"unknown,omitempty"`

	// Inserted is the number of rows added to the target.
	Inserted int64 `json:"inserted"`
	// Updated is the number of target rows replaced by a newer version.
	Updated int64 `json:"updated"`
	// Unchanged is the number of rows that the target already had.
	Unchanged int64 `json:"unchanged"`
	// Stale is the number of rows older than the target's version.
	Stale int64 `json:"stale"`
	// Deleted is the number of rows removed from the target.
	Deleted int64 `json:"deleted"`

	// PartitionsRecomputed is the number of source partitions processed again.
	PartitionsRecomputed int64 `json:"partitions_recomputed"`
	// KeysRecomputed is the number of a derived table's keys that were worked out again.
	KeysRecomputed int64 `json:"keys_recomputed,omitempty"`
	// Rebuilt says why that was all of them, if it was.
	Rebuilt string `json:"rebuilt,omitempty"`
	// FilesCompacted is the number of data files that compaction replaced.
	FilesCompacted int64 `json:"files_compacted"`
	// SnapshotsExpired is the number of snapshots that expiry removed.
	SnapshotsExpired int64 `json:"snapshots_expired"`

	// Watermark is the event time up to which input is taken to be complete.
	Watermark time.Time `json:"watermark,omitzero"`
}

// Add adds the counts of other to s, and keeps the later watermark.
func (s *Stats) Add(other Stats) {
	s.Read += other.Read
	s.DeadLetters += other.DeadLetters
	s.Duplicates += other.Duplicates
	s.Unchecked += other.Unchecked
	s.Late += other.Late
	s.Future += other.Future
	s.Inserted += other.Inserted
	s.Updated += other.Updated
	s.Unchanged += other.Unchanged
	s.Stale += other.Stale
	s.Deleted += other.Deleted
	s.PartitionsRecomputed += other.PartitionsRecomputed
	s.KeysRecomputed += other.KeysRecomputed
	s.Rebuilt = cmp.Or(s.Rebuilt, other.Rebuilt)
	s.FilesCompacted += other.FilesCompacted
	s.SnapshotsExpired += other.SnapshotsExpired
	s.Dropped = addCounts(s.Dropped, other.Dropped)
	s.Unknown = addCounts(s.Unknown, other.Unknown)
	if other.Watermark.After(s.Watermark) {
		s.Watermark = other.Watermark
	}
}

func addCounts(sum, more map[string]int64) map[string]int64 {
	for name, n := range more {
		if sum == nil {
			sum = map[string]int64{}
		}
		sum[name] += n
	}
	return sum
}

// A Reporter is a source or step that counts what it does.
type Reporter interface {
	// Stats returns the counts since the last [Participant.Restore], or since
	// construction if there has been none.
	Stats() Stats
}
