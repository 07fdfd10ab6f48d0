package commit

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/google/uuid"

	"github.com/medallion/medallion/internal/rows/parallel"
	"github.com/medallion/medallion/internal/table/manifest"
	"github.com/medallion/medallion/internal/table/metafile"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/table/store"
)

const (
	// defaultMergeCount is how many manifests of one kind a table may have before
	// the small ones are merged. Each costs every later commit a read.
	defaultMergeCount = 8

	// smallManifest is the number of entries up to which a manifest is always
	// worth merging.
	smallManifest = 256

	// bytesPerEntry turns commit.manifest.target-size-bytes into entries.
	bytesPerEntry = 200
)

// manifests writes the manifests of one snapshot.
type manifests struct {
	head       *scan.View
	schema     *iceberg.Schema
	fs         *store.FS
	id         int64
	removed    map[string]*scan.File
	rewriteAll bool

	inferred map[string]scan.Note // for the files whose manifests have no notes
	found    atomic.Int64         // how many of removed have been met
}

// A kind is what the entries of one manifest have in common.
type kind struct {
	content iceberg.ManifestContent
	spec    int32
}

func kindOf(f iceberg.DataFile) kind {
	if f.ContentType() == iceberg.EntryContentData {
		return kind{iceberg.ManifestContentData, f.SpecID()}
	}
	return kind{iceberg.ManifestContentDeletes, f.SpecID()}
}

// An entry is a manifest entry and, for a data file, the note on its arrival.
type entry struct {
	iceberg.ManifestEntry
	note scan.Note
}

// A shelf is the manifests and the new entries of one kind.
type shelf struct {
	kind
	old      []iceberg.ManifestFile
	reopened map[string]bool // the paths of those that are written again
	fresh    []entry
}

// write returns the manifest list of the head after a change.
func (m *manifests) write(ctx context.Context, added []iceberg.DataFile) ([]iceberg.ManifestFile, error) {
	shelves, err := m.shelve(added)
	if err != nil {
		return nil, err
	}
	err = parallel.IO(ctx, len(shelves), func(ctx context.Context, i int) error { return m.choose(ctx, shelves[i]) })
	if err != nil {
		return nil, err
	}
	if err := m.adoptUnnoted(ctx, shelves); err != nil {
		return nil, err
	}

	lists := make([][]iceberg.ManifestFile, len(shelves))
	err = parallel.IO(ctx, len(shelves), func(ctx context.Context, i int) (err error) {
		lists[i], err = m.writeShelf(ctx, shelves[i])
		return err
	})
	if found := int(m.found.Load()); err == nil && found != len(m.removed) {
		err = fmt.Errorf("%d files were to be removed, but the manifests hold %d of them", len(m.removed), found)
	}
	return slices.Concat(lists...), err
}

// shelve sorts the head's manifests and the added files by kind.
func (m *manifests) shelve(added []iceberg.DataFile) ([]*shelf, error) {
	current, err := m.head.Manifests(m.head.Snapshot)
	if err != nil {
		return nil, err
	}
	shelves := map[kind]*shelf{}
	shelfOf := func(k kind) *shelf {
		if shelves[k] == nil {
			shelves[k] = &shelf{kind: k}
		}
		return shelves[k]
	}
	for _, manifest := range current {
		if manifest.HasAddedFiles() || manifest.HasExistingFiles() {
			s := shelfOf(kind{manifest.ManifestContent(), manifest.PartitionSpecID()})
			s.old = append(s.old, manifest)
		}
	}
	for i, f := range added {
		note := scan.Note{Rank: int64(i)}
		if m.head.Meta.Version() >= 3 {
			note.Rank = scan.ByRowID
		}
		s := shelfOf(kindOf(f))
		s.fresh = append(s.fresh, entry{iceberg.NewManifestEntry(iceberg.EntryStatusADDED, &m.id, nil, nil, f), note})
	}
	return slices.SortedFunc(maps.Values(shelves), func(a, b *shelf) int {
		return cmp.Or(cmp.Compare(a.content, b.content), cmp.Compare(a.spec, b.spec))
	}), nil
}

// choose reopens the manifests that hold a removed file, or are due for merging.
func (m *manifests) choose(ctx context.Context, s *shelf) error {
	s.reopened = m.dueForMerging(s.old)
	if len(m.removed) == 0 {
		return nil
	}
	for _, manifest := range s.old {
		stored, err := m.head.Entries(ctx, manifest)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(stored, m.removes) {
			s.reopened[manifest.FilePath()] = true
		}
	}
	return nil
}

func (m *manifests) removes(e iceberg.ManifestEntry) bool {
	return e.Status() != iceberg.EntryStatusDELETED && m.removed[scan.ID(e.DataFile())] != nil
}

// adoptUnnoted reopens all data manifests without notes, if one of them is reopened.
// The ranks of their files are counted from the list, which is about to change.
func (m *manifests) adoptUnnoted(ctx context.Context, shelves []*shelf) error {
	needed := false
	err := m.eachUnnoted(ctx, shelves, true, func(*shelf, string) { needed = true })
	if err != nil || !needed {
		return err
	}
	if m.inferred, err = m.head.InferredNotes(ctx); err != nil {
		return err
	}
	return m.eachUnnoted(ctx, shelves, false, func(s *shelf, path string) { s.reopened[path] = true })
}

// eachUnnoted visits the data manifests without notes that are reopened, or are not.
func (m *manifests) eachUnnoted(ctx context.Context, all []*shelf, reopened bool, visit func(*shelf, string)) error {
	for _, s := range all {
		for _, manifest := range s.old {
			if s.content != iceberg.ManifestContentData || s.reopened[manifest.FilePath()] != reopened {
				continue
			}
			notes, err := m.head.Notes(ctx, manifest)
			if err != nil {
				return err
			}
			if notes == nil {
				visit(s, manifest.FilePath())
			}
		}
	}
	return nil
}

// writeShelf returns the new manifests of one kind, and then those that stay as they are.
func (m *manifests) writeShelf(ctx context.Context, s *shelf) ([]iceberg.ManifestFile, error) {
	var (
		written, kept []iceberg.ManifestFile
		entries       []entry
	)
	for _, manifest := range s.old {
		if !s.reopened[manifest.FilePath()] {
			kept = append(kept, manifest)
			continue
		}
		carried, err := m.reopen(ctx, manifest)
		if err != nil {
			return nil, err
		}
		entries = append(entries, carried...)
	}
	for chunk := range slices.Chunk(append(entries, s.fresh...), m.maxEntries()) {
		manifest, err := m.writeOne(s.kind, chunk)
		if err != nil {
			return nil, err
		}
		written = append(written, manifest)
	}
	return append(written, kept...), nil
}

func (m *manifests) maxEntries() int {
	targetBytes := m.head.Meta.Properties().GetInt(table.ManifestTargetSizeBytesKey, table.ManifestTargetSizeBytesDefault)
	return max(1, targetBytes/bytesPerEntry)
}

// reopen returns the live entries of a manifest as the new snapshot lists them.
func (m *manifests) reopen(ctx context.Context, manifest iceberg.ManifestFile) ([]entry, error) {
	stored, err := m.head.Entries(ctx, manifest)
	if err != nil {
		return nil, err
	}
	notes, err := m.head.Notes(ctx, manifest)
	if err != nil {
		return nil, err
	}
	var entries []entry
	for i, e := range stored {
		if e.Status() == iceberg.EntryStatusDELETED {
			continue
		}
		status := iceberg.EntryStatusEXISTING
		if m.removes(e) {
			status = iceberg.EntryStatusDELETED
			m.found.Add(1)
		}
		note := m.inferred[e.DataFile().FilePath()]
		if notes != nil {
			note = notes[i]
		}
		snapshot, sequence := e.SnapshotID(), max(0, e.SequenceNum())
		carried := iceberg.NewManifestEntry(status, &snapshot, &sequence, e.FileSequenceNum(), e.DataFile())
		entries = append(entries, entry{carried, note})
	}
	return entries, nil
}

// dueForMerging picks the smallest manifests, leaving out any that is much larger
// than those together, so that an entry is rewritten only a few times.
func (m *manifests) dueForMerging(old []iceberg.ManifestFile) map[string]bool {
	props, due := m.head.Meta.Properties(), map[string]bool{}
	enabled := props.GetBool(table.ManifestMergeEnabledKey, true)
	if !m.rewriteAll && (!enabled || len(old) < props.GetInt(table.ManifestMinMergeCountKey, defaultMergeCount)) {
		return due
	}
	size := func(f iceberg.ManifestFile) int { return int(f.AddedDataFiles() + f.ExistingDataFiles()) }
	total := 0
	bySize := func(a, b iceberg.ManifestFile) int { return cmp.Compare(size(a), size(b)) }
	for _, f := range slices.SortedFunc(slices.Values(old), bySize) {
		if m.rewriteAll || size(f) <= max(smallManifest, 2*total) && total+size(f) <= m.maxEntries() {
			due[f.FilePath()], total = true, total+size(f)
		}
	}
	return due
}

func (m *manifests) writeOne(k kind, entries []entry) (iceberg.ManifestFile, error) {
	spec := m.head.Meta.PartitionSpecByID(int(k.spec))
	if spec == nil {
		return nil, fmt.Errorf("the table has no partition spec %d", k.spec)
	}
	schema := metafile.ForJava(m.head.SpecSchema(*spec, m.schema))
	var buf bytes.Buffer
	content := iceberg.WithManifestWriterContent(k.content)
	w, err := manifest.NewWriter(&buf, m.head.Meta.Version(), *spec, schema, m.id, content)
	if err != nil {
		return nil, err
	}
	notes := make([]scan.Note, len(entries))
	for i, noted := range entries {
		notes[i] = noted.note
		e := noted.ManifestEntry
		switch e.Status() {
		case iceberg.EntryStatusADDED:
			err = w.Add(e)
		case iceberg.EntryStatusDELETED:
			err = w.Delete(e)
		default:
			err = w.Existing(e)
		}
		if err != nil {
			return nil, fmt.Errorf("manifest entry for %s: %w", e.DataFile().FilePath(), err)
		}
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	contents := buf.Bytes()
	if k.content == iceberg.ManifestContentData {
		contents = scan.WithNotes(contents, notes)
	}
	location := store.MetadataLocation(m.head.Meta, uuid.NewString()+"-m0.avro")
	written, err := w.ToManifestFile(location, int64(len(contents)))
	if err != nil {
		return nil, err
	}
	return withEmptyBounds(written), m.fs.WriteFile(location, contents)
}

// withEmptyBounds mends the bound of a partition value that is the empty string.
// iceberg-go stores it as NULL, and readers then skip the whole manifest.
func withEmptyBounds(m iceberg.ManifestFile) iceberg.ManifestFile {
	summaries := m.Partitions()
	for _, s := range summaries {
		for _, bound := range []*[]byte{s.LowerBound, s.UpperBound} {
			if bound != nil && *bound == nil {
				*bound = []byte{}
			}
		}
	}
	return iceberg.NewManifestFile(m.Version(), m.FilePath(), m.Length(), m.PartitionSpecID(), m.SnapshotID()).
		Content(m.ManifestContent()).SequenceNum(m.SequenceNum(), m.MinSequenceNum()).Partitions(summaries).
		AddedFiles(m.AddedDataFiles()).ExistingFiles(m.ExistingDataFiles()).DeletedFiles(m.DeletedDataFiles()).
		AddedRows(m.AddedRows()).ExistingRows(m.ExistingRows()).DeletedRows(m.DeletedRows()).Build()
}
