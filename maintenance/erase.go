package maintenance

import (
	"context"
	"errors"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/filter"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/table/write"
	"github.com/medallion/medallion/lake"
)

// EraseConfig says which rows [Erase] removes. At least one of Where and Containing is
// required, and a row must meet both.
type EraseConfig struct {
	// Where selects rows by their columns, as [lake.Equal] or [lake.Keys] does.
	Where lake.Filter

	// Containing selects the rows that have one of these texts within any text or bytes, at
	// any depth. It suits raw records and dead letters. It finds "ann@example.com" in
	// "joann@example.com" too, so try DryRun first.
	Containing []string

	// DryRun counts the rows, and changes nothing.
	DryRun bool
}

func (c EraseConfig) check() error {
	switch {
	case filter.Expr(c.Where).IsZero() && len(c.Containing) == 0:
		return errors.New("Where or Containing is required")
	case slices.Contains(c.Containing, ""):
		return errors.New("Containing has an empty text, which every row contains")
	}
	return nil
}

// An EraseResult is what [Erase] did.
type EraseResult struct {
	// Rows counts the live rows that were removed, and FilesRewritten the data files that
	// held those, or rows that had been deleted before.
	Rows           int64 `json:"rows"`
	FilesRewritten int   `json:"files_rewritten"`

	SnapshotsExpired int `json:"snapshots_expired"`

	// HeldBy says what still holds such rows, and how to let go of each. Only when it is
	// empty is the erasure complete; until then, repeat it.
	HeldBy []string `json:"held_by,omitempty"`
}

// Erase removes some rows from a table's files for good, as for a person who asks to be
// forgotten. It writes the files that hold them again, and then expires every snapshot
// that it can, so time travel ends here. It is safe to repeat.
//
// A source.Table passes over its commit. To a change feed and to derived tables it is a
// delete, and their own tables need erasing once they have run.
func Erase(ctx context.Context, table *lake.Table, cfg EraseConfig) (EraseResult, error) {
	return on(table, cfg.check(), func(t *commit.Table) (result EraseResult, err error) {
		e := &erasure{cfg: cfg}
		err = t.Transact(ctx, func(tx *commit.Tx) (err error) {
			result, err = e.stage(ctx, tx)
			return err
		})
		if err != nil || cfg.DryRun {
			return result, err
		}
		if err := t.Transact(ctx, dropDeletedEntries); err != nil {
			return result, err
		}
		expired, err := expire(ctx, t, ExpireConfig{OlderThan: AnyAge, RetainLast: 1})
		result.SnapshotsExpired = expired.SnapshotsExpired
		if err == nil {
			result.HeldBy, err = e.holders(ctx, t, expired.HeldBy)
		}
		return result, err
	})
}

func (e *erasure) stage(ctx context.Context, tx *commit.Tx) (result EraseResult, err error) {
	view := tx.View
	live, err := view.List(ctx)
	if err != nil {
		return result, err
	}
	found, err := e.search(ctx, view, live.Data)
	if err != nil {
		return result, err
	}
	var due []write.Deletion
	for i, f := range live.Data {
		// An equality delete holds the values of its key, until no file needs it.
		if found[i].Len() == 0 && !slices.ContainsFunc(f.Deletes, isEqualityDelete) {
			continue
		}
		deleted, err := view.Deleted(ctx, f)
		if err != nil {
			return result, err
		}
		gone := scan.NewPositions(f.Count())
		gone.AddAll(deleted)
		gone.AddAll(found[i])
		result.Rows += gone.Len() - deleted.Len()
		due = append(due, write.Deletion{File: f, Positions: gone})
	}
	result.FilesRewritten = len(due)
	if e.cfg.DryRun || len(due) == 0 {
		return result, nil
	}
	return result, stageCopies(ctx, tx, due)
}

func isEqualityDelete(f *scan.File) bool { return f.ContentType() == iceberg.EntryContentEqDeletes }

func stageCopies(ctx context.Context, tx *commit.Tx, due []write.Deletion) error {
	w, err := write.New(ctx, tx.View, write.Options{Lineage: true})
	if err != nil {
		return err
	}
	defer w.Abort()
	var removed []*scan.File
	for _, d := range due {
		removed = append(removed, d.File)
		if err := w.CopyFile(ctx, d.File, d.Positions); err != nil {
			return err
		}
	}
	added, err := w.Close()
	if err != nil {
		return err
	}
	tx.SetSummary(commit.ErasureKey, "true")
	return tx.Swap(removed, added)
}

// dropDeletedEntries leaves no manifest that describes a file which has gone. An entry has
// the file's partition, and the least and greatest value of each column.
func dropDeletedEntries(tx *commit.Tx) error {
	manifests, err := tx.View.Manifests(tx.View.Snapshot)
	if err != nil || !slices.ContainsFunc(manifests, hasDeletedEntries) {
		return err
	}
	tx.SetSummary(commit.ErasureKey, "true")
	return tx.RewriteManifests()
}

func hasDeletedEntries(m iceberg.ManifestFile) bool { return m.DeletedDataFiles() != 0 }
