package health

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/medallion/medallion/internal/rows/parallel"
	"github.com/medallion/medallion/internal/table/manifest"
	"github.com/medallion/medallion/internal/table/partition"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/table/tiers"
)

// A census counts a snapshot's files. Of each it keeps only the few numbers that
// compaction decides by.
type census struct {
	view    *scan.View
	rule    tiers.Rule
	commits map[int64]Partition // the times that a file takes from its snapshot

	mu         sync.Mutex
	partitions map[string]*tally
	targeted   map[string]tiers.File // the deletes that name a data file
}

// A tally is one partition of one spec.
type tally struct {
	Partition
	files     []tiers.File
	sequences []int64 // of files
	shared    []sharedDelete
}

// A sharedDelete is a delete file that may apply to several data files.
type sharedDelete struct {
	rows int64

	// below bounds the sequence numbers of the data files that it applies to.
	below int64

	// global is whether it applies to every partition.
	global bool
}

func newCensus(view *scan.View, rule tiers.Rule, snapshots []table.Snapshot) *census {
	c := &census{
		view:       view,
		rule:       rule,
		commits:    map[int64]Partition{},
		partitions: map[string]*tally{},
		targeted:   map[string]tiers.File{},
	}
	for i, s := range snapshots {
		var compacted time.Time
		if compacts(&snapshots[i]) {
			compacted = scan.Time(&snapshots[i])
		}
		c.commits[s.SnapshotID] = Partition{LastCommit: scan.Time(&snapshots[i]), LastCompaction: compacted}
	}
	return c
}

func (c *census) take(ctx context.Context, manifests []iceberg.ManifestFile) error {
	// Deletes come first, so that the paths of data files need not be kept.
	for _, content := range []iceberg.ManifestContent{iceberg.ManifestContentDeletes, iceberg.ManifestContentData} {
		err := parallel.IO(ctx, len(manifests), func(_ context.Context, i int) error {
			if manifests[i].ManifestContent() != content {
				return nil
			}
			return c.read(manifests[i])
		})
		if err != nil {
			return err
		}
	}

	all := slices.Collect(maps.Values(c.partitions))
	for _, t := range all {
		for _, d := range t.shared {
			if d.global {
				d.spread(all)
			} else {
				d.spread([]*tally{t})
			}
		}
	}
	for _, t := range all {
		t.DueFiles = c.rule.Due(t.files)
	}
	return nil
}

// spread charges the deleted rows evenly to the files that they may be in.
func (d sharedDelete) spread(partitions []*tally) {
	var files []*tiers.File
	var covered int64
	for _, t := range partitions {
		for i, sequence := range t.sequences {
			if sequence < d.below {
				files, covered = append(files, &t.files[i]), covered+t.files[i].Rows
			}
		}
	}
	for _, f := range files {
		f.AddDeletes(d.rows, covered)
	}
}

func (c *census) read(m iceberg.ManifestFile) error {
	spec, err := c.view.Spec(int(m.PartitionSpecID()))
	if err != nil {
		return err
	}
	listed := map[*tally]bool{}
	count := func(part partition.Value, snapshot int64, add func(*tally)) {
		c.mu.Lock()
		defer c.mu.Unlock()
		t := c.partitions[part.Key]
		if t == nil {
			t = &tally{Partition: Partition{Name: part.String()}}
			c.partitions[part.Key] = t
		}
		if !listed[t] {
			listed[t], t.Manifests = true, t.Manifests+1
		}
		t.join(c.commits[snapshot])
		add(t)
	}
	if m.ManifestContent() == iceberg.ManifestContentData {
		return manifest.Each(c.view.FS, m, spec, func(e manifest.Entry) {
			count(e.Part, e.Snapshot, func(t *tally) { c.addData(t, e) })
		})
	}

	// A delete file's column bounds may be all that tells which data file it names.
	entries, err := manifest.Live(c.view.FS, m)
	if err != nil {
		return err
	}
	for _, e := range entries {
		part, err := spec.OfFile(e.DataFile())
		if err != nil {
			return fmt.Errorf("manifest %s: %w", m.FilePath(), err)
		}
		count(part, e.SnapshotID(), func(t *tally) { c.addDeletes(t, e, spec.IsUnpartitioned()) })
	}
	return nil
}

func (c *census) addData(t *tally, e manifest.Entry) {
	facts := c.targeted[e.Location]
	facts.Bytes, facts.Rows = e.Bytes, e.Rows
	t.files, t.sequences = append(t.files, facts), append(t.sequences, e.Sequence)
	t.add(Files{DataFiles: 1, DataBytes: e.Bytes, Records: e.Rows})
	if c.rule.Small(e.Bytes) {
		t.SmallFiles++
	}
}

func (c *census) addDeletes(t *tally, e iceberg.ManifestEntry, unpartitioned bool) {
	f, sequence := e.DataFile(), max(0, e.SequenceNum())
	if f.ContentType() == iceberg.EntryContentEqDeletes {
		t.add(Files{EqualityDeleteFiles: 1, EqualityDeletes: f.Count()})
		t.shared = append(t.shared, sharedDelete{rows: f.Count(), below: sequence, global: unpartitioned})
		return
	}
	t.PositionDeletes += f.Count()
	if scan.IsVector(f) {
		t.DeletionVectors++
	} else {
		t.PositionDeleteFiles++
	}
	if target := scan.Target(f); target != "" {
		was := c.targeted[target]
		c.targeted[target] = tiers.File{Deleted: was.Deleted + float64(f.Count()), DeleteFiles: was.DeleteFiles + 1}
	} else {
		t.shared = append(t.shared, sharedDelete{rows: f.Count(), below: sequence + 1})
	}
}
