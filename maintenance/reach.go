package maintenance

import (
	"context"
	"errors"
	"io/fs"
	"sync"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/medallion/medallion/internal/rows/parallel"
	"github.com/medallion/medallion/internal/run/state"
	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/manifest"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/table/store"
)

// manifestsOf returns the manifests of snapshots by canonical location. If they
// have expired, another process may have deleted their lists already.
func manifestsOf(
	ctx context.Context, view *scan.View, snapshots []*table.Snapshot, expired bool,
) (map[string]iceberg.ManifestFile, error) {
	var mu sync.Mutex
	all := map[string]iceberg.ManifestFile{}
	return all, parallel.IO(ctx, len(snapshots), func(_ context.Context, i int) error {
		list, err := view.At(snapshots[i], view.Schema).Manifests(snapshots[i]) // A view of its own keeps nothing.
		if expired && errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		mu.Lock()
		defer mu.Unlock()
		for _, m := range list {
			all[canonical(m.FilePath())] = m
		}
		return err
	})
}

// A listedFile is a data or delete file that a manifest lists.
type listedFile struct {
	location string
	bytes    int64
	data     bool
}

// eachLiveFile visits the files that manifests keep alive, one call at a time.
func eachLiveFile(
	ctx context.Context, view *scan.View, manifests []iceberg.ManifestFile, expired bool, visit func(listedFile),
) error {
	var mu sync.Mutex
	return parallel.IO(ctx, len(manifests), func(_ context.Context, i int) error {
		err := manifest.Each(view.FS, manifests[i], nil, func(e manifest.Entry) {
			mu.Lock()
			defer mu.Unlock()
			visit(listedFile{e.Location, e.Bytes, manifests[i].ManifestContent() == iceberg.ManifestContentData})
		})
		if expired && errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
}

func statisticsFiles(meta table.Metadata) (locations []string) {
	for f := range meta.Statistics() {
		locations = append(locations, f.StatisticsPath)
	}
	for f := range meta.PartitionStatistics() {
		locations = append(locations, f.StatisticsPath)
	}
	return locations
}

// namedStateFiles returns the state files that the checkpoints of snapshots and
// of the table's properties name. It is incomplete if one cannot be read, as when
// a newer release wrote it.
func namedStateFiles(
	meta table.Metadata, snapshots map[int64]*table.Snapshot,
) (locations map[string]bool, complete bool) {
	locations, complete = map[string]bool{}, true
	records := map[string]bool{}
	add := func(props iceberg.Properties) {
		values, err := commit.StoredCheckpoints(props)
		complete = complete && err == nil
		for _, text := range values {
			records[text] = true
		}
	}
	add(meta.Properties())
	for _, s := range snapshots {
		if s.Summary != nil {
			add(s.Summary.Properties)
		}
	}
	delete(records, commit.Lost)

	dir := store.SideLocation(meta, state.Kind, "")
	for text := range records {
		record, err := state.Parse(text)
		complete = complete && err == nil
		for _, name := range record.Files() {
			if uuid.Validate(name) == nil { // Nothing else can be a state file.
				locations[dir+name] = true
			}
		}
	}
	return locations, complete
}
