package commit

import (
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go/table"
)

const (
	// ledgerKey is the table property that lists our latest commits as
	// "sequence:id", so that a writer can recognise its own after it has expired.
	// Another layout must take another key.
	ledgerKey  = "medallion.commits"
	ledgerSize = 32
)

type ledgerEntry struct{ sequence, id int64 }

func readLedger(meta table.Metadata) []ledgerEntry {
	var entries []ledgerEntry
	for text := range strings.FieldsSeq(meta.Properties()[ledgerKey]) {
		var e ledgerEntry
		if _, err := fmt.Sscanf(text, "%d:%d", &e.sequence, &e.id); err == nil {
			entries = append(entries, e)
		}
	}
	return entries
}

func extendLedger(meta table.Metadata, next ledgerEntry) string {
	entries := append(readLedger(meta), next)
	var texts []string
	for _, e := range entries[max(0, len(entries)-ledgerSize):] {
		texts = append(texts, fmt.Sprintf("%d:%d", e.sequence, e.id))
	}
	return strings.Join(texts, " ")
}

// findCommit tells whether the snapshot id, whose sequence number would be at
// least sequence, was ever committed, and whether that can still be known.
func findCommit(meta table.Metadata, id, sequence int64) (landed, known bool) {
	ledger := readLedger(meta)
	if meta.SnapshotByID(id) != nil || slices.ContainsFunc(ledger, func(e ledgerEntry) bool { return e.id == id }) {
		return true, true
	}
	if len(ledger) < ledgerSize || ledger[0].sequence <= sequence {
		return false, true
	}
	// The ledger has moved on. If no snapshot since has expired, the list of
	// snapshots is proof enough.
	var since int64
	for _, s := range meta.Snapshots() {
		if s.SequenceNumber >= sequence {
			since++
		}
	}
	return false, since > meta.LastSequenceNumber()-sequence
}
