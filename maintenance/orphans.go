package maintenance

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/medallion/medallion/internal/run/state"
	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/keyindex"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/table/store"
	"github.com/medallion/medallion/internal/text/textfmt"
	"github.com/medallion/medallion/lake"
)

const (
	defaultOrphanAge = 72 * time.Hour
	leastOrphanAge   = time.Hour
)

// ErrUnsafeLayout means that a table's directory may hold files that are not its
// own to delete. Nothing was deleted.
var ErrUnsafeLayout = errors.New("orphans cannot be told safely")

// OrphansConfig configures [RemoveOrphans]. The zero value is a dry run.
type OrphansConfig struct {
	// OlderThan is the age below which a file is left alone, because a write in
	// progress may yet commit it. It must exceed the longest write to the table.
	// The default is 3 days, and the least is 1 hour.
	OlderThan time.Duration

	// Delete removes the orphans. Otherwise they are only reported.
	Delete bool
}

func (c OrphansConfig) check() error {
	if c.OlderThan != 0 && c.OlderThan < leastOrphanAge {
		return fmt.Errorf("OlderThan is %s; under an hour it would take the files of writes in progress", c.OlderThan)
	}
	return nil
}

// An OrphansResult is what [RemoveOrphans] found.
type OrphansResult struct {
	// Reason says in a line what was found, and what was done with it.
	Reason string `json:"reason"`

	// Files lists the orphans, and Bytes is their size.
	Files []string `json:"files,omitempty"`
	Bytes int64    `json:"bytes"`

	// Deleted is whether they are gone.
	Deleted bool `json:"deleted"`

	// Spared counts the files that nothing names, but that are too young or of
	// unknown age.
	Spared int `json:"spared"`
}

// RemoveOrphans finds the files under a table's location that no retained
// snapshot or checkpoint needs, such as those of a write that crashed. It deletes
// them only if cfg.Delete is set. Hidden files are left alone, which are those
// under a name that starts with "." or "_", but for this library's own.
//
// It fails with [ErrUnsafeLayout] if the table's property gc.enabled is false, if
// another table shares the location or lies within it, if there is a symbolic
// link within it, or if the catalog's entry is behind the table's own metadata.
func RemoveOrphans(ctx context.Context, table *lake.Table, cfg OrphansConfig) (OrphansResult, error) {
	return on(table, cfg.check(), func(t *commit.Table) (OrphansResult, error) { return removeOrphans(ctx, t, cfg) })
}

func removeOrphans(ctx context.Context, t *commit.Table, cfg OrphansConfig) (result OrphansResult, err error) {
	age := cmp.Or(cfg.OlderThan, defaultOrphanAge)
	cutoff := t.Now().Add(-age)
	s, err := newSurvey(ctx, t)
	if err != nil {
		return result, err
	}
	for key, f := range s.files {
		switch {
		case s.needs(key) || s.needs(keyindex.Owner(key)) || !s.ours(key):
		case f.modified.Unix() <= 0 || !f.modified.Before(cutoff):
			result.Spared++
		default:
			result.Files, result.Bytes = append(result.Files, f.location), result.Bytes+f.bytes
		}
	}
	slices.Sort(result.Files)

	files := textfmt.Count(len(result.Files), "file")
	result.Reason = fmt.Sprintf("%s older than %s that nothing needs", files, textfmt.Duration(age))
	if len(result.Files) == 0 {
		return result, nil
	}
	if err := cmp.Or(s.checkMetadataFiles(ctx), s.checkNeighbours(ctx, t)); err != nil {
		return OrphansResult{}, err
	}
	if !cfg.Delete {
		result.Reason += "; not deleted"
		return result, nil
	}
	if err := removeFiles(ctx, s.view.FS, result.Files); err != nil {
		return result, err
	}
	result.Deleted = true
	t.Logger().InfoContext(ctx, "removed orphans", "table", t.Name(), "files", len(result.Files), "bytes", result.Bytes)
	return result, nil
}

// A survey is what lies under a table's location, and what of it is needed. Both
// are keyed by canonical location.
type survey struct {
	view   *scan.View
	root   string
	files  map[string]storedFile
	needed map[string]bool

	neededNames map[string]bool

	// stateKnown is whether needed has every state file.
	stateKnown bool
}

func newSurvey(ctx context.Context, t *commit.Table) (*survey, error) {
	before, err := t.Load(ctx)
	if err != nil {
		return nil, err
	}
	if !gcEnabled(before.Meta) {
		return nil, fmt.Errorf("%w: its property gc.enabled is false, so its files may be shared", ErrUnsafeLayout)
	}
	s := &survey{root: canonical(before.Meta.Location()), needed: map[string]bool{}, neededNames: map[string]bool{}}
	if s.files, err = listFiles(ctx, before.FS, before.Meta.Location()); err != nil {
		return nil, err
	}

	// The table is loaded after the listing, so that all that was committed by
	// then is known. Expiry may delete a manifest between the load and its reading.
	for tries := 1; ; tries++ {
		if err = s.findNeeded(ctx, t); err == nil {
			break
		} else if tries == 3 || !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
	}
	replaced := s.view.Meta.TableUUID() != before.Meta.TableUUID()
	moved := s.view.Meta.Location() != before.Meta.Location()
	if replaced || moved || !gcEnabled(s.view.Meta) {
		return nil, fmt.Errorf("%w: the table was replaced or moved while its files were listed", ErrUnsafeLayout)
	}
	return s, nil
}

// findNeeded loads the table and notes every file that it needs.
func (s *survey) findNeeded(ctx context.Context, t *commit.Table) error {
	loaded, err := t.Catalog().LoadTable(ctx, t.Ident())
	if err != nil {
		return err
	}
	files, err := loaded.FS(ctx)
	if err != nil {
		return err
	}
	meta := loaded.Metadata()
	s.view = scan.Current(meta, store.New(files))

	s.need(loaded.MetadataLocation())
	for entry := range meta.PreviousFiles() {
		s.need(entry.MetadataFile)
	}
	for _, location := range statisticsFiles(meta) {
		s.need(location)
	}
	snapshots := snapshotsByID(meta)
	for _, snapshot := range snapshots {
		s.need(snapshot.ManifestList)
	}
	var states map[string]bool
	states, s.stateKnown = namedStateFiles(meta, snapshots)
	for location := range states {
		s.need(location)
	}
	manifests, err := manifestsOf(ctx, s.view, slices.Collect(maps.Values(snapshots)), false)
	if err != nil {
		return err
	}
	for _, m := range manifests {
		s.need(m.FilePath())
	}
	return eachLiveFile(ctx, s.view, slices.Collect(maps.Values(manifests)), false, func(f listedFile) {
		s.need(f.location)
		if f.data {
			s.need(keyindex.Location(meta, f.location))
		}
	})
}

// need notes that the table needs a file. If that is not where its location says,
// the location may be spelt another way, with escapes or through a link, and so
// every file of its name is taken to be it.
func (s *survey) need(location string) {
	key := canonical(location)
	if _, listed := s.files[key]; listed {
		s.needed[key] = true
	} else {
		s.neededNames[path.Base(location)], s.neededNames[path.Base(key)] = true, true
	}
}

func (s *survey) needs(key string) bool { return s.needed[key] || s.neededNames[path.Base(key)] }

// ours reports whether a file is one that the table's writers could have left.
func (s *survey) ours(key string) bool {
	relative := strings.TrimPrefix(key, strings.TrimSuffix(s.root, "/")+"/")
	if side, ok := strings.CutPrefix(relative, "data/_medallion/"); ok {
		kind, _, _ := strings.Cut(side, "/") // A newer release may keep other kinds.
		return kind == keyindex.Kind || kind == state.Kind && s.stateKnown
	}
	hidden := func(name string) bool {
		return strings.HasPrefix(name, ".") || strings.HasPrefix(name, "_") && !strings.Contains(name, "=")
	}
	return relative != "metadata/version-hint.text" && !slices.ContainsFunc(strings.Split(relative, "/"), hidden)
}
