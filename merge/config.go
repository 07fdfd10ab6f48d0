package merge

import (
	"errors"
	"fmt"
	"slices"

	"github.com/medallion/medallion/lake"
)

// Config describes a merge. Only Key is required.
type Config struct {
	// Key names the top-level columns that identify a row. None may be a float.
	Key []string

	// Version names the columns that order the rows of one key, compared one by one.
	Version []string

	// Mode is how changed rows are stored. The default is the table's property
	// write.merge.mode, or else [CopyOnWrite]. Both give the same rows.
	Mode Mode

	// InsertOnly skips rows whose key the table has, and UpdateOnly those whose key
	// it lacks.
	InsertOnly, UpdateOnly bool

	// Update limits an update to these columns and the version. The source may
	// then lack the others, which an insert leaves NULL or at their default. By
	// default the source must have every column, and all are updated. If a new key
	// comes several times, the others are those of the row that arrives first.
	Update []string

	// ReplaceEqualVersions lets a row replace one of the same version if their
	// values differ, as a backfill with repaired logic must.
	ReplaceEqualVersions bool

	// Deletes says which source rows are deletes, as in a change feed.
	Deletes Deletes

	// DeleteWinsTies lets a delete beat a row of the same version, whichever came
	// first. It suits a feed whose versions are coarse, such as whole seconds. Only
	// a tombstone can beat a row that comes in a later merge.
	DeleteWinsTies bool

	// DeleteMissing deletes the rows within a scope whose key the source lacks. Point
	// it at the zero Filter for the whole table. The source must then be complete:
	// a row that was dropped or dead-lettered before the merge counts as missing.
	DeleteMissing *lake.Filter

	// History keeps every version of a key, as a type 2 slowly changing dimension.
	History History

	// EvolveSchema adds the source's new columns to the table, and widens types as
	// Iceberg allows, in the same commit, even if no row changes. The source may then
	// also lack optional columns, which updates leave alone. Without it these are errors.
	EvolveSchema bool

	// MemoryBudget is how many bytes of the source are held in memory. The rest
	// spills to an unnamed file in SpillDir. The defaults are 256 MiB and the
	// system's temporary directory.
	MemoryBudget int64
	SpillDir     string

	// DryRun counts what would change, and writes nothing.
	DryRun bool

	// OnProgress is called as the merge advances, one call at a time and on any
	// goroutine.
	OnProgress func(Progress)
}

// Mode is a way to store changed rows.
type Mode string

const (
	// CopyOnWrite writes each file that holds a changed row again. Reads stay
	// fastest, and any engine can read the table.
	CopyOnWrite Mode = "copy-on-write"

	// MergeOnRead writes only the new rows and the positions of the old ones, as
	// position deletes in format 2 and deletion vectors in format 3. Compaction
	// tidies up later.
	MergeOnRead Mode = "merge-on-read"
)

// Deletes describes the marker of a delete. A delete obeys versions like any
// other row. A source of nothing but deletes needs only the key, the version and
// the marker.
type Deletes struct {
	// Column holds the marker. Unless tombstones are kept, the table need not have it.
	Column string

	// Value is what Column holds in a delete, such as "D". The default is true.
	Value any

	// Tombstones keeps a delete as a row, marker and all, for readers to filter out.
	// Otherwise the row is removed, and with it the version, so that replaying an
	// older row brings it back. Tombstones need a Version.
	Tombstones bool
}

// History describes a table with one row per version of a key. A row is valid from
// its first Version column, which must be an integer, date or timestamp. A version
// that arrives out of order is put in its place. Deletes are kept as tombstones.
type History struct {
	// ValidTo is an optional column of the table, of the same type as the first
	// Version column. The merge sets it to the next version's, or NULL for the last.
	ValidTo string

	// Current, if set, is a boolean column of the table. The merge sets it to true
	// for a key's last version, unless that is a delete.
	Current string

	// Dumps says that the source's rows of one version are a full dump, such as a day's.
	// A row that has not changed then makes no version, and a key that a dump lacks is
	// closed. Dumps must come in order, each whole within one merge.
	Dumps bool
}

const defaultBudget = 256 << 20

func (c *Config) keepsHistory() bool { return c.History != History{} }

// keepsDeletes reports whether a delete is stored as a row.
func (c *Config) keepsDeletes() bool { return c.Deletes.Tombstones || c.keepsHistory() }

// sweeper names the setting by which a merge takes its source for complete.
func (c *Config) sweeper() string {
	if c.History.Dumps {
		return "History.Dumps"
	}
	return "DeleteMissing"
}

func checkStorage(mode Mode, budget int64) error {
	if mode != "" && mode != CopyOnWrite && mode != MergeOnRead {
		return fmt.Errorf("Mode is %q; use %q or %q", mode, CopyOnWrite, MergeOnRead)
	}
	if budget < 0 {
		return errors.New("MemoryBudget is negative")
	}
	return nil
}

// validate checks what can be checked without the table.
func (c *Config) validate() error {
	if len(c.Key) == 0 {
		return errors.New("Key is required")
	}
	named := slices.Concat(c.Key, c.Version)
	for i, name := range named {
		if slices.Contains(named[:i], name) {
			return fmt.Errorf("column %q is named twice in Key and Version", name)
		}
	}
	if err := checkStorage(c.Mode, c.MemoryBudget); err != nil {
		return err
	}
	versioned, marked := len(c.Version) > 0, c.Deletes.Column != ""
	for _, rule := range []struct {
		broken  bool
		message string
	}{
		{c.InsertOnly && (c.UpdateOnly || marked || len(c.Update) > 0 || c.ReplaceEqualVersions),
			"InsertOnly excludes UpdateOnly, Update, Deletes and ReplaceEqualVersions"},
		{c.ReplaceEqualVersions && !versioned, "ReplaceEqualVersions needs a Version"},
		{c.DeleteWinsTies && (!versioned || !marked), "DeleteWinsTies needs a Version and Deletes"},
		{!marked && (c.Deletes.Value != nil || c.Deletes.Tombstones), "Deletes needs a Column"},
		{marked && slices.Contains(named, c.Deletes.Column), "Deletes.Column cannot be part of Key or Version"},
		{c.keepsDeletes() && !versioned, "History and Deletes.Tombstones need a Version"},
		{c.keepsDeletes() && c.DeleteMissing != nil,
			"DeleteMissing has no version to record, so it excludes History and Deletes.Tombstones"},
		{c.History.Dumps && (len(c.Version) != 1 || marked), "History.Dumps needs one Version column, and no Deletes"},
		{c.keepsHistory() && c.History.ValidTo == "", "History needs a ValidTo"},
		{c.keepsHistory() && (c.InsertOnly || c.UpdateOnly || len(c.Update) > 0 || c.ReplaceEqualVersions),
			"History excludes InsertOnly, UpdateOnly, Update and ReplaceEqualVersions"},
	} {
		if rule.broken {
			return errors.New(rule.message)
		}
	}
	return nil
}
