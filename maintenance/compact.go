package maintenance

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/tiers"
	"github.com/medallion/medallion/internal/text/textfmt"
	"github.com/medallion/medallion/lake"
)

const (
	defaultMaxBytes = 2 << 30

	// groupsAtOnce bounds memory. Each group is itself spread over all cores.
	groupsAtOnce = 4
	sortRunBytes = 64 << 20

	// maxPasses bounds the commits of one call. A second is rare: it takes new
	// files that turn out to be due themselves, as after a change of partitioning.
	maxPasses = 4
)

// CompactConfig configures [Compact]. The zero value suits a call after every write.
type CompactConfig struct {
	// Where limits compaction to the files that may hold such rows. The default
	// is all files.
	Where lake.Filter

	// TargetFileSize is the size of the files to write, in bytes. A file under
	// three quarters of it is small. The default is the table's
	// write.target-file-size-bytes, or else 512 MiB.
	TargetFileSize int64

	// MinFiles is how many small files of like size a partition must have before
	// they are merged. The default is 5.
	MinFiles int

	// DeleteRatio is the share of deleted rows at which a file is rewritten,
	// whatever its size. The default is 0.3.
	DeleteRatio float64

	// MaxBytes bounds the size of the data files that one call rewrites. The rest
	// waits for the next call. The default is 2 GiB.
	MaxBytes int64

	// Sort writes rows in the table's sort order, which it must have. Otherwise
	// they keep the order in which they arrived, for a backfill or a new reader.
	Sort bool

	// Full sets MinFiles and DeleteRatio aside. It merges all small files of a
	// partition, and rewrites each file that has a deleted row, has an earlier
	// partitioning or, with Sort, is unsorted. It suits partitions that have
	// stopped changing.
	Full bool

	// DryRun reports what is due and changes nothing.
	DryRun bool
}

func (c CompactConfig) rule() tiers.Rule {
	return tiers.Rule{TargetBytes: c.TargetFileSize, MinFiles: c.MinFiles, DeleteRatio: c.DeleteRatio}
}

func (c CompactConfig) check() error {
	if c.MaxBytes < 0 {
		return errors.New("MaxBytes cannot be negative")
	}
	return c.rule().Check()
}

// A CompactResult is what [Compact] did. A dry run leaves out what was written.
type CompactResult struct {
	// Reason says in a line what was due and why, or that nothing was.
	Reason string `json:"reason"`

	// Partitions lists the partitions that were compacted.
	Partitions []CompactedPartition `json:"partitions,omitempty"`

	// FilesRemoved and BytesRemoved measure the data files that were replaced,
	// and FilesWritten and BytesWritten those that replace them.
	FilesRemoved int   `json:"files_removed"`
	BytesRemoved int64 `json:"bytes_removed"`
	FilesWritten int   `json:"files_written"`
	BytesWritten int64 `json:"bytes_written"`

	// DeleteFilesRemoved counts the delete files and vectors that no data file
	// needs any more.
	DeleteFilesRemoved int `json:"delete_files_removed"`

	// FilesDeferred counts the files that are due but did not fit in MaxBytes.
	FilesDeferred int `json:"files_deferred"`
}

// A CompactedPartition is one partition's share of a [CompactResult].
type CompactedPartition struct {
	// Partition reads as "day=2026-06-03", or "" in an unpartitioned table.
	Partition    string `json:"partition"`
	Reason       string `json:"reason"`
	FilesRemoved int    `json:"files_removed"`
	BytesRemoved int64  `json:"bytes_removed"`
}

// Stats returns the result as a pipeline counts it.
func (r CompactResult) Stats() medallion.Stats {
	return medallion.Stats{FilesCompacted: int64(r.FilesRemoved)}
}

// Compact merges small files, rewrites those with many deleted rows, and drops
// delete files that no longer apply, partition by partition.
//
// Small files are merged in tiers of like size, so a large file is not rewritten
// for each small one that joins it, and a few small files may remain. If nothing
// is due, Compact reads only metadata and makes no snapshot.
//
// The work survives other commits. Rows that those have changed or deleted meanwhile
// are deleted from the new files in the same commit, which so may add delete files.
// A partition that has lost most of its rows in that way is compacted again.
func Compact(ctx context.Context, table *lake.Table, cfg CompactConfig) (CompactResult, error) {
	return on(table, cfg.check(), func(t *commit.Table) (result CompactResult, err error) {
		budget := cmp.Or(cfg.MaxBytes, defaultMaxBytes)
		for pass, again := 0, true; again && pass < maxPasses; pass++ {
			var p *plan
			err := t.Transact(ctx, func(tx *commit.Tx) (err error) {
				if p, err = newPlan(ctx, tx.Workspace(), cfg, budget-result.BytesRemoved); err != nil || cfg.DryRun {
					return err
				}
				return p.stage(ctx, tx)
			})
			if err != nil {
				return result, err
			}
			p.addTo(&result)
			again = !cfg.DryRun && p.deferred == 0 && !p.repaired && p.leavesWork()
		}
		result.Reason = result.explain()
		if !cfg.DryRun && result.FilesRemoved+result.DeleteFilesRemoved > 0 {
			t.Logger().InfoContext(ctx, "compacted",
				"table", t.Name(), "reason", result.Reason, "bytes_written", result.BytesWritten)
		}
		return result, nil
	})
}

func (r CompactResult) explain() string {
	var due []string
	if r.FilesRemoved > 0 {
		files := textfmt.Count(r.FilesRemoved, "data file")
		partitions := textfmt.Count(len(r.Partitions), "partition")
		due = append(due, fmt.Sprintf("%s in %s due", files, partitions))
	}
	if r.DeleteFilesRemoved > 0 {
		due = append(due, textfmt.Count(r.DeleteFilesRemoved, "delete file")+" no longer needed")
	}
	if r.FilesDeferred > 0 {
		due = append(due, textfmt.Count(r.FilesDeferred, "file")+" left for a later run by the byte budget")
	}
	return sentence(due, "no partition has enough small files or deleted rows")
}
