package pipeline

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/text/textfmt"
)

// String returns the report as a table for people to read, with a line for each
// task and the counts that are not zero, and below it the stack of any panic.
// Programs should use the fields, or JSON.
func (r Report) String() string {
	var b strings.Builder
	w := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	for _, task := range r.Tasks {
		what := describe(task.Stats)
		if task.Status != Succeeded {
			what = strings.TrimSuffix(string(task.Status)+": "+task.Error, ": ")
		}
		if task.Retries > 0 {
			what += fmt.Sprintf(" (%d tries)", task.Retries+1)
		}
		fmt.Fprintf(w, "%s\t%.2f s\t%s\n", textfmt.Safe(task.Name), task.Seconds, textfmt.Safe(what))
	}
	_ = w.Flush() // A strings.Builder does not fail.
	for _, task := range r.Tasks {
		if task.Stack != "" {
			fmt.Fprintf(&b, "\n%s panicked in %s\n", textfmt.Safe(task.Name), task.Stack)
		}
	}
	return strings.TrimSuffix(b.String(), "\n")
}

func describe(s medallion.Stats) string {
	var parts []string
	add := func(what string, n int64) {
		if n != 0 {
			parts = append(parts, fmt.Sprint(what, " ", n))
		}
	}
	if s.Rebuilt != "" {
		parts = append(parts, "rebuilt ("+s.Rebuilt+")")
	}
	add("read", s.Read)
	add("dead letters", s.DeadLetters)
	add("duplicates", s.Duplicates)
	add("unchecked", s.Unchecked)
	add("late", s.Late)
	add("future", s.Future)
	for _, rule := range slices.Sorted(maps.Keys(s.Dropped)) {
		add("dropped by "+rule, s.Dropped[rule])
	}
	for _, field := range slices.Sorted(maps.Keys(s.Unknown)) {
		add("no column for "+field, s.Unknown[field])
	}
	add("inserted", s.Inserted)
	add("updated", s.Updated)
	add("unchanged", s.Unchanged)
	add("stale", s.Stale)
	add("deleted", s.Deleted)
	add("partitions recomputed", s.PartitionsRecomputed)
	add("keys recomputed", s.KeysRecomputed)
	add("files compacted", s.FilesCompacted)
	add("snapshots expired", s.SnapshotsExpired)
	if len(parts) == 0 {
		return "nothing to do"
	}
	return strings.Join(parts, ", ")
}
