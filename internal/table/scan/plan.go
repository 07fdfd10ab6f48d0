package scan

import (
	"cmp"
	"context"
	"slices"
	"strconv"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/medallion/medallion/internal/rows/parallel"
	"github.com/medallion/medallion/internal/table/filter"
	"github.com/medallion/medallion/internal/table/partition"
)

// filePathID is the reserved id of a position delete's file_path column.
const filePathID = 2147483546

// A File is a data file or a delete file of a table.
type File struct {
	iceberg.DataFile

	// Sequence is the data sequence number, which orders data and deletes.
	Sequence int64

	// Part is the file's partition, in the spec that it was written with.
	Part partition.Value

	// Deletes lists the delete files that apply to a data file.
	Deletes []*File

	note      *Note // nil if its manifest has none
	listedBy  int64 // the snapshot that added it, or that removed it
	backdated bool  // whether Sequence is older than the file, as other engines' compaction makes it
}

// ID identifies a file within a table. A path alone does not, since several
// deletion vectors share one.
func ID(f iceberg.DataFile) string {
	if offset := f.ContentOffset(); offset != nil {
		return f.FilePath() + "#" + strconv.FormatInt(*offset, 10)
	}
	return f.FilePath()
}

// IsVector reports whether f is a deletion vector.
func IsVector(f iceberg.DataFile) bool { return f.FileFormat() == iceberg.PuffinFile }

// Target returns the only data file that a delete file applies to, or "" if it
// may apply to several.
func Target(f iceberg.DataFile) string {
	if f.ContentType() != iceberg.EntryContentPosDeletes {
		return ""
	}
	if path := f.ReferencedDataFile(); path != nil {
		return *path
	}
	if lower := string(f.LowerBoundValues()[filePathID]); lower == string(f.UpperBoundValues()[filePathID]) {
		return lower
	}
	return ""
}

// A Listing is the live files of a snapshot, oldest first. It must not be changed.
type Listing struct{ Data, Deletes []*File }

// List returns every live file of the view.
func (v *View) List(ctx context.Context) (*Listing, error) {
	v.planned.Store(true)
	return v.list(ctx)
}

func (v *View) list(ctx context.Context) (*Listing, error) {
	return v.listing.get(struct{}{}, func() (*Listing, error) {
		manifests, err := v.Manifests(v.Snapshot)
		if err != nil {
			return nil, err
		}
		return v.ListIn(ctx, manifests)
	})
}

// ListIn returns the live files of some manifests, which may be another snapshot's.
func (v *View) ListIn(ctx context.Context, manifests []iceberg.ManifestFile) (*Listing, error) {
	isLive := func(e iceberg.ManifestEntry) bool { return e.Status() != iceberg.EntryStatusDELETED }
	files, err := v.collect(ctx, manifests, isLive)
	if err != nil {
		return nil, err
	}
	l := &Listing{}
	for _, f := range files {
		if f.ContentType() == iceberg.EntryContentData {
			l.Data = append(l.Data, f)
		} else {
			l.Deletes = append(l.Deletes, f)
		}
	}
	l.attachDeletes()
	return l, nil
}

// Plan returns the data files that may hold a row which matches where.
func (v *View) Plan(ctx context.Context, where *filter.Bound) ([]*File, error) {
	l, err := v.List(ctx)
	if err != nil {
		return nil, err
	}
	return mayMatch(l.Data, where), nil
}

func mayMatch(files []*File, where *filter.Bound) []*File {
	return slices.DeleteFunc(slices.Clone(files), func(f *File) bool {
		return where != nil && where.File(f, f.Part) == filter.None
	})
}

// writtenBy returns the manifests that a snapshot wrote.
func (v *View) writtenBy(s *table.Snapshot) ([]iceberg.ManifestFile, error) {
	all, err := v.Manifests(s)
	inherited := func(m iceberg.ManifestFile) bool { return m.SnapshotID() != s.SnapshotID }
	return slices.DeleteFunc(slices.Clone(all), inherited), err
}

// Changes returns the data and delete files that one snapshot added and
// removed, with no deletes attached.
func (v *View) Changes(ctx context.Context, s *table.Snapshot) (added, removed []*File, err error) {
	v.planned.Store(true)
	return v.changes(ctx, s)
}

func (v *View) changes(ctx context.Context, s *table.Snapshot) (added, removed []*File, err error) {
	manifests, err := v.writtenBy(s)
	if err != nil {
		return nil, nil, err
	}
	with := func(status iceberg.ManifestEntryStatus) ([]*File, error) {
		return v.collect(ctx, manifests, func(e iceberg.ManifestEntry) bool {
			return e.Status() == status && e.SnapshotID() == s.SnapshotID
		})
	}
	if added, err = with(iceberg.EntryStatusADDED); err != nil {
		return nil, nil, err
	}
	removed, err = with(iceberg.EntryStatusDELETED)
	return added, removed, err
}

// collect returns the files of the entries that keep accepts, by sequence
// number and then in the order in which they were written.
func (v *View) collect(
	ctx context.Context, manifests []iceberg.ManifestFile, keep func(iceberg.ManifestEntry) bool,
) ([]*File, error) {
	found := make([][]*File, len(manifests))
	err := parallel.IO(ctx, len(manifests), func(ctx context.Context, i int) error {
		spec, err := v.Spec(int(manifests[i].PartitionSpecID()))
		if err != nil {
			return err
		}
		stored, err := v.readManifest(ctx, manifests[i])
		if err != nil {
			return err
		}
		for n, e := range stored.entries {
			if !keep(e) {
				continue
			}
			part, err := spec.OfFile(e.DataFile())
			if err != nil {
				return err
			}
			f := &File{DataFile: e.DataFile(), Sequence: max(0, e.SequenceNum()), Part: part, listedBy: e.SnapshotID()}
			f.backdated = e.FileSequenceNum() != nil && *e.FileSequenceNum() > f.Sequence
			if stored.notes != nil {
				f.note = &stored.notes[n]
			}
			found[i] = append(found[i], f)
		}
		return nil
	})
	files := slices.Concat(found...)
	slices.SortStableFunc(files, func(a, b *File) int { return cmp.Compare(a.Sequence, b.Sequence) })
	return files, err
}

// attachDeletes applies the rules of the Iceberg specification's "Scan Planning".
func (l *Listing) attachDeletes() {
	var global []*File
	byTarget, byPartition := map[string][]*File{}, map[string][]*File{}
	for _, d := range l.Deletes {
		switch target := Target(d); {
		case target != "":
			byTarget[target] = append(byTarget[target], d)
		case d.ContentType() == iceberg.EntryContentEqDeletes && d.Part.Spec.IsUnpartitioned():
			global = append(global, d)
		default:
			byPartition[d.Part.Key] = append(byPartition[d.Part.Key], d)
		}
	}
	for _, f := range l.Data {
		for _, d := range slices.Concat(byTarget[f.FilePath()], byPartition[f.Part.Key], global) {
			if d.Sequence > f.Sequence || d.Sequence == f.Sequence && d.ContentType() == iceberg.EntryContentPosDeletes {
				f.Deletes = append(f.Deletes, d)
			}
		}
		if slices.ContainsFunc(f.Deletes, func(d *File) bool { return IsVector(d) }) { // It supersedes position delete files.
			f.Deletes = slices.DeleteFunc(f.Deletes, func(d *File) bool {
				return d.ContentType() == iceberg.EntryContentPosDeletes && !IsVector(d)
			})
		}
	}
}
