package latedata

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/zeebo/xxh3"

	"github.com/medallion/medallion/internal/table/partition"
	"github.com/medallion/medallion/internal/table/scan"
)

// An observer brings ledgers up to date with the source.
type observer struct {
	// contents has the partitions of the files that had to be read to tell, by path,
	// and earlier has those of the observation before. Both hold for one grain.
	contents, earlier map[string][]partition.Value
	grain             string
}

// An observation is what happened to the source since a ledger's snapshot.
type observation struct {
	changed   map[string]bool // by partition key
	from      int64           // the sequence number of that snapshot
	fromID    int64           // its id
	snapshots int             // how many followed it, if that is known
}

// observe moves l to the source's snapshot, and makes the partitions that have
// changed on the way pending.
//
// The files tell: a partition with the same data and delete files has the same
// rows, even after a rollback or with no history left. History is needed only to
// excuse the partitions whose files differ because they were compacted.
func (o *observer) observe(ctx context.Context, l *ledger, source *scan.View) (observation, error) {
	seen, head := observation{changed: map[string]bool{}, from: l.Sequence, fromID: l.Snapshot}, source.Snapshot
	if head == nil {
		head = &table.Snapshot{}
	}
	if head.SnapshotID == l.Snapshot && head.SnapshotID != 0 {
		return seen, nil
	}
	if grain := fmt.Sprint(l.By, l.grain.columns); grain != o.grain {
		o.contents, o.grain = nil, grain
	}
	o.contents, o.earlier = map[string][]partition.Value{}, o.contents

	snapshots, err := since(ctx, source, l.Snapshot, l.Sequence)
	if err != nil && !errors.Is(err, fs.ErrNotExist) { // Expiry may be under way.
		return seen, err
	}
	past, err := o.readHistory(ctx, l, source, snapshots)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return seen, err
	}
	current, err := o.fingerprints(ctx, l, source)
	if err != nil {
		return seen, err
	}
	l.sort()

	for _, e := range l.Entries {
		key := e.value.Key
		now, by := current[key], past.written[key]
		changed := now.fingerprint != e.Fingerprint
		if past.compacted[key] {
			changed = by != nil || past.strayDeletes
		}
		e.Fingerprint = now.fingerprint
		if !changed {
			continue
		}
		if by == nil {
			by = head
			if l.Snapshot == 0 {
				by = withSequence(source, now.sequence, head)
			}
		}
		e.Pending = true
		e.Changed = by.SequenceNumber
		e.ChangedAt = scan.Time(by).UnixMilli()
		seen.changed[key] = true
	}
	l.Snapshot = head.SnapshotID
	l.Sequence = head.SequenceNumber
	seen.snapshots = len(snapshots)
	return seen, nil
}

func withSequence(source *scan.View, sequence int64, otherwise *table.Snapshot) *table.Snapshot {
	for s := range source.Ancestors() {
		if s.SequenceNumber == sequence {
			return s
		}
	}
	return otherwise
}

// since returns the snapshots after the one with id, oldest first, or none if
// some have expired or that one is no ancestor of the head.
func since(ctx context.Context, source *scan.View, id, sequence int64) ([]*table.Snapshot, error) {
	history := slices.Collect(source.Ancestors())
	slices.Reverse(history)
	if at := slices.IndexFunc(history, func(s *table.Snapshot) bool { return s.SnapshotID == id }); at >= 0 {
		return history[at+1:], nil
	}
	if len(history) == 0 || id == 0 {
		return nil, nil
	}
	follows, err := source.IsChild(ctx, history[0], id, sequence)
	if !follows {
		return nil, err
	}
	return history, nil
}

// A history is what some snapshots did to each partition, by key. The zero value
// excuses nothing.
type history struct {
	written   map[string]*table.Snapshot // the last one that may have changed rows
	compacted map[string]bool

	// strayDeletes is set if it is not certain which partitions a delete reached,
	// as with a global equality delete. That takes a second partition spec, or a By.
	strayDeletes bool
}

// readHistory also adds the partitions that were written to l.
func (o *observer) readHistory(
	ctx context.Context, l *ledger, source *scan.View, snapshots []*table.Snapshot,
) (history, error) {
	h := history{written: map[string]*table.Snapshot{}, compacted: map[string]bool{}}
	evolved := len(source.Meta.PartitionSpecs()) > 1
	for _, s := range snapshots {
		added, removed, err := source.Changes(ctx, s)
		if err != nil {
			return history{}, err
		}
		compaction := s.Summary != nil && s.Summary.Operation == table.OpReplace
		for _, f := range slices.Concat(added, removed) {
			values, err := o.partitions(ctx, l.grain, source, f)
			if err != nil {
				return history{}, err
			}
			if !compaction && f.ContentType() != iceberg.EntryContentData && (evolved || len(values) == 0) {
				h.strayDeletes = true
			}
			for _, value := range values {
				if compaction {
					h.compacted[value.Key] = true
				} else {
					h.written[l.entry(value).value.Key] = s
				}
			}
		}
	}
	return h, nil
}

// partitions returns those that a file reaches, or none for a delete file whose own
// partition does not tell.
func (o *observer) partitions(
	ctx context.Context, g grain, source *scan.View, f *scan.File,
) (values []partition.Value, err error) {
	if value, ok := g.derive(f.Part); ok {
		return []partition.Value{value}, nil
	}
	if f.ContentType() != iceberg.EntryContentData {
		return nil, nil
	}
	values, ok := o.contents[f.FilePath()]
	if !ok {
		if values, ok = o.earlier[f.FilePath()]; !ok {
			values, err = g.read(ctx, source, f)
		}
	}
	if err == nil {
		o.contents[f.FilePath()] = values
	}
	return values, err
}

// The files of one partition.
type files struct {
	fingerprint uint64 // 0 if there are none
	sequence    int64  // the highest
}

// fingerprints sums up the live files of each partition, and adds the new
// partitions to l.
func (o *observer) fingerprints(ctx context.Context, l *ledger, source *scan.View) (map[string]files, error) {
	live, err := source.List(ctx)
	if err != nil {
		return nil, err
	}
	all := map[string]files{}
	for _, f := range live.Data {
		values, err := o.partitions(ctx, l.grain, source, f)
		if err != nil {
			return nil, err
		}
		path := xxh3.HashString(f.FilePath())
		own := files{path, f.Sequence}
		for _, d := range f.Deletes {
			own = files{own.fingerprint + xxh3.HashStringSeed(scan.ID(d), path), max(own.sequence, d.Sequence)}
		}
		for _, value := range values {
			l.entry(value)
			sum := all[value.Key]
			all[value.Key] = files{sum.fingerprint + own.fingerprint, max(sum.sequence, own.sequence)}
		}
	}
	return all, nil
}
