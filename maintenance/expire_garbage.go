package maintenance

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/keyindex"
	"github.com/medallion/medallion/internal/table/scan"
)

// garbage finds the files that only expired snapshots needed.
type garbage struct {
	after             *scan.View
	expired, retained map[int64]*table.Snapshot
	refs              []string
	statistics        []string // as they were before

	// linear is whether all that expired was history of the main branch.
	linear bool
}

func newGarbage(attempts []*retention, after *scan.View) *garbage {
	last := attempts[len(attempts)-1]
	g := &garbage{after: after, expired: map[int64]*table.Snapshot{}, retained: last.snapshots, linear: true}
	if len(last.updates(false)) > 0 {
		g.retained = snapshotsByID(after.Meta)
	}
	refs := maps.Collect(after.Meta.Refs())
	for _, r := range attempts {
		for _, name := range r.lapsed {
			if _, stays := refs[name]; !stays && !slices.Contains(g.refs, name) {
				g.refs = append(g.refs, name)
			}
		}
		gone := slices.DeleteFunc(r.expired(), func(id int64) bool { return g.retained[id] != nil })
		if len(gone) == 0 {
			continue
		}
		onMain := map[int64]bool{}
		if r.view.Snapshot != nil {
			for s := range r.lineage(r.view.Snapshot.SnapshotID) {
				onMain[s.SnapshotID] = true
			}
		}
		for _, id := range gone {
			g.expired[id], g.linear = r.snapshots[id], g.linear && onMain[id]
		}
		g.statistics = append(g.statistics, statisticsFiles(r.view.Meta)...)
	}
	return g
}

// collect deletes the garbage, or in a dry run only counts it.
func (g *garbage) collect(ctx context.Context, t *commit.Table, dryRun bool, result *ExpireResult) error {
	data, metadata, err := g.find(ctx)
	for tries := 0; errors.Is(err, fs.ErrNotExist) && !dryRun && tries < 3; tries++ {
		// Another expiry has gone further, and deleted what this one took to be retained.
		if g.after, err = t.Load(ctx); err == nil {
			g.retained = snapshotsByID(g.after.Meta)
			data, metadata, err = g.find(ctx)
		}
	}
	if err != nil {
		return err
	}

	owned := ownedDirs(g.after.Meta)
	var files, indexed []string
	for _, f := range data {
		if owned.contain(f.location) {
			files, result.BytesDeleted = append(files, f.location), result.BytesDeleted+f.bytes
		}
		if f.data {
			indexed = append(indexed, f.location)
		}
	}
	metadata = slices.DeleteFunc(metadata, func(location string) bool { return !owned.contain(location) })
	result.DataFilesDeleted = len(files)
	result.MetadataFilesDeleted = len(metadata)
	if dryRun {
		return nil
	}
	indexes := keyindex.Locations(g.after.FS, g.after.Meta, indexed)
	return removeFiles(ctx, g.after.FS, slices.Concat(files, indexes, metadata))
}

// find returns the data and delete files, by canonical location, and the other
// files that are garbage.
func (g *garbage) find(ctx context.Context) (data map[string]listedFile, metadata []string, err error) {
	expired := slices.Collect(maps.Values(g.expired))
	old, err := manifestsOf(ctx, g.after, expired, true)
	if err != nil {
		return nil, nil, err
	}
	needed, err := manifestsOf(ctx, g.after, g.witnesses(), false)
	if err != nil {
		return nil, nil, err
	}
	var dead, newer, shared []iceberg.ManifestFile
	for location, m := range needed {
		if old[location] == nil {
			newer = append(newer, m)
		} else {
			shared = append(shared, m)
		}
	}
	for location, m := range old {
		if needed[location] == nil {
			dead, metadata = append(dead, m), append(metadata, m.FilePath())
		}
	}

	data = map[string]listedFile{}
	if err := eachLiveFile(ctx, g.after, dead, true, func(f listedFile) { data[canonical(f.location)] = f }); err != nil {
		return nil, nil, err
	}
	// Where manifests were only merged, the newer ones account for every file, and
	// the bulk of the table need not be read.
	for _, manifests := range [][]iceberg.ManifestFile{newer, shared} {
		if len(data) > 0 && err == nil {
			err = eachLiveFile(ctx, g.after, manifests, false, func(f listedFile) { delete(data, canonical(f.location)) })
		}
	}

	others := append(slices.Clone(g.statistics), g.stateFiles()...)
	for _, s := range expired {
		others = append(others, s.ManifestList)
	}
	stay := map[string]bool{"": true}
	for _, location := range statisticsFiles(g.after.Meta) {
		stay[location] = true
	}
	for _, s := range g.retained {
		stay[s.ManifestList] = true
	}
	slices.Sort(others)
	others = slices.DeleteFunc(slices.Compact(others), func(location string) bool { return stay[location] })
	return data, append(metadata, others...), err
}

// witnesses returns enough of the retained snapshots to hold every file that any
// of them shares with an expired one.
//
// A file is live from the snapshot that adds it to the one that removes it. So if
// a snapshot newer than all that expired shares a file with them, its parent does
// too, and need alone be read. The head is read in any case, for a file that was
// removed and later added again.
func (g *garbage) witnesses() []*table.Snapshot {
	var newest int64
	for _, s := range g.expired {
		newest = max(newest, s.SequenceNumber)
	}
	var witnesses []*table.Snapshot
	for id, s := range g.retained {
		vouched := s.SequenceNumber > newest && s.ParentSnapshotID != nil && g.retained[*s.ParentSnapshotID] != nil
		if !g.linear || !vouched || g.after.Snapshot != nil && id == g.after.Snapshot.SnapshotID {
			witnesses = append(witnesses, s)
		}
	}
	return witnesses
}

// stateFiles returns the state files that only expired snapshots name.
func (g *garbage) stateFiles() []string {
	old, _ := namedStateFiles(g.after.Meta, g.expired)
	if len(old) == 0 {
		return nil
	}
	needed, complete := namedStateFiles(g.after.Meta, g.retained)
	if !complete {
		return nil
	}
	return slices.DeleteFunc(slices.Collect(maps.Keys(old)), func(location string) bool { return needed[location] })
}
