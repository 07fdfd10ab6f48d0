// Package scan is the one reader of tables.
//
// It plans from the manifests itself, one whole file per task, reads files
// unfiltered, and applies deletes and filters by row position. iceberg-go's
// scans are not used: they lose rows under some filters, split large files, and
// do not tell a row's position.
package scan

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/medallion/medallion/internal/table/manifest"
	"github.com/medallion/medallion/internal/table/partition"
	"github.com/medallion/medallion/internal/table/store"
)

// A View is a table as of one snapshot. It reads each manifest at most once,
// and is safe for concurrent use.
type View struct {
	Meta     table.Metadata
	Snapshot *table.Snapshot // nil if the table has none
	Schema   *iceberg.Schema
	FS       *store.FS

	// Location is that of the metadata file, if the view came straight from a catalog.
	Location string

	// Memory is shared with other views of the table. It may be nil.
	Memory *Memory

	planned   atomic.Bool
	indexing  atomic.Bool
	footers   *footers // shared with the views at other snapshots
	specs     memo[int, *partition.Spec]
	manifests memo[int64, []iceberg.ManifestFile]
	entries   memo[string, storedManifest]
	inferred  memo[struct{}, map[string]Note]
	listing   memo[struct{}, *Listing]
	deleted   memo[string, Positions]
	positions memo[string, map[string][]int64]
	equality  memo[string, *equalityDeletes]
}

// A memo computes each value once, and keeps it unless that failed.
type memo[K comparable, V any] struct{ calls sync.Map }

func (m *memo[K, V]) get(key K, compute func() (V, error)) (V, error) {
	call, _ := m.calls.LoadOrStore(key, sync.OnceValues(compute))
	value, err := call.(func() (V, error))()
	if err != nil {
		m.calls.Delete(key)
	}
	return value, err
}

// Current returns the view of a table's current snapshot and schema.
func Current(meta table.Metadata, fs *store.FS) *View {
	return &View{Meta: meta, Snapshot: meta.CurrentSnapshot(), Schema: meta.CurrentSchema(), FS: fs, footers: new(footers)}
}

// At returns the view of another snapshot, read with the given schema.
func (v *View) At(snapshot *table.Snapshot, schema *iceberg.Schema) *View {
	v.planned.Store(true)
	return v.at(snapshot, schema)
}

func (v *View) at(snapshot *table.Snapshot, schema *iceberg.Schema) *View {
	other := &View{Meta: v.Meta, Snapshot: snapshot, Schema: schema, FS: v.FS, Memory: v.Memory, footers: v.footers}
	other.indexing.Store(v.indexing.Load())
	return other
}

// SchemaOf returns the schema that a snapshot was written with.
func (v *View) SchemaOf(snapshot *table.Snapshot) *iceberg.Schema {
	for _, schema := range v.Meta.Schemas() {
		if snapshot.SchemaID != nil && schema.ID == *snapshot.SchemaID {
			return schema
		}
	}
	return v.Schema
}

// NextSchema returns a schema of the given columns that can follow the view's.
func (v *View) NextSchema(fields []iceberg.NestedField) *iceberg.Schema {
	id := 0
	for _, schema := range v.Meta.Schemas() {
		id = max(id, schema.ID+1)
	}
	return iceberg.NewSchemaWithIdentifiers(id, v.Schema.IdentifierFieldIDs, fields...)
}

// WithText returns a schema that follows the view's, with an optional text column for
// each of the names that it lacks. It returns nil if it has them all.
func (v *View) WithText(names ...string) *iceberg.Schema {
	fields, lastID := v.Schema.Fields(), v.Meta.LastColumnID()
	for _, name := range names {
		if _, has := v.Schema.FindFieldByName(name); !has {
			lastID++
			fields = append(fields, iceberg.NestedField{ID: lastID, Name: name, Type: iceberg.PrimitiveTypes.String})
		}
	}
	if len(fields) == v.Schema.NumFields() {
		return nil
	}
	return v.NextSchema(fields)
}

// Planned reports whether anyone has learnt which files the table holds, and
// so may have done work that another commit would outdate.
func (v *View) Planned() bool { return v.planned.Load() }

// LeaveIndexes lets later lookups through the view write. One that had to read the key
// columns of a large file, and found its keys in few of the rows, then leaves an index on
// those columns as a cache. So do lookups through the views that [View.At] makes afterwards.
func (v *View) LeaveIndexes() { v.indexing.Store(true) }

// Spec returns a partition spec, resolved against the view's schema and, for
// columns that have been dropped, against the last schema that had them.
func (v *View) Spec(id int) (*partition.Spec, error) {
	return v.specs.get(id, func() (*partition.Spec, error) {
		stored := v.Meta.PartitionSpecByID(id)
		if stored == nil {
			return nil, fmt.Errorf("the table has no partition spec %d", id)
		}
		return partition.Resolve(*stored, v.SpecSchema(*stored, v.Schema)), nil
	})
}

// SpecSchema returns schema with the source columns of spec that it lacks, each in the
// last type that it had. No one schema of the table need have them all in those types.
func (v *View) SpecSchema(spec iceberg.PartitionSpec, schema *iceberg.Schema) *iceberg.Schema {
	for _, f := range spec.Fields() {
		if _, ok := schema.FindFieldByID(f.SourceID()); ok {
			continue
		}
		if dropped, ok := v.lastForm(f.SourceID()); ok {
			if _, taken := schema.FindFieldByName(dropped.Name); taken {
				dropped.Name += "_" + strconv.Itoa(dropped.ID)
			}
			columns := append(schema.Fields(), dropped)
			schema = iceberg.NewSchemaWithIdentifiers(schema.ID, schema.IdentifierFieldIDs, columns...)
		}
	}
	return schema
}

func (v *View) lastForm(id int) (iceberg.NestedField, bool) {
	for _, schema := range slices.Backward(v.Meta.Schemas()) {
		if f, ok := schema.FindFieldByID(id); ok {
			return f, true
		}
	}
	return iceberg.NestedField{}, false
}

// Ancestors yields the view's snapshot and then its parents, as far as they
// have not expired.
func (v *View) Ancestors() iter.Seq[*table.Snapshot] {
	return func(yield func(*table.Snapshot) bool) {
		for s := v.Snapshot; s != nil && yield(s) && s.ParentSnapshotID != nil; {
			s = v.Meta.SnapshotByID(*s.ParentSnapshotID)
		}
	}
}

// Manifests returns the manifests of a snapshot, which may be nil. The caller
// must not change the slice.
func (v *View) Manifests(s *table.Snapshot) ([]iceberg.ManifestFile, error) {
	if s == nil {
		return nil, nil
	}
	return v.manifests.get(s.SnapshotID, func() ([]iceberg.ManifestFile, error) {
		if s.ManifestList == "" {
			return s.Manifests(v.FS.IO)
		}
		contents, err := v.FS.ReadFile(s.ManifestList)
		if err != nil {
			return nil, fmt.Errorf("snapshot %d: %w", s.SnapshotID, err)
		}
		list, err := iceberg.ReadManifestList(bytes.NewReader(contents))
		if err != nil {
			return nil, cmp.Or(CheckUnencrypted(v.Meta), err)
		}
		return list, nil
	})
}

// Entries returns all entries of a manifest, the deleted ones too. The caller
// must not change the slice.
func (v *View) Entries(ctx context.Context, m iceberg.ManifestFile) ([]iceberg.ManifestEntry, error) {
	stored, err := v.readManifest(ctx, m)
	return stored.entries, err
}

// Notes returns the note on each of a manifest's [View.Entries], or nil if it has none.
func (v *View) Notes(ctx context.Context, m iceberg.ManifestFile) ([]Note, error) {
	stored, err := v.readManifest(ctx, m)
	return stored.notes, err
}

type storedManifest struct {
	entries []iceberg.ManifestEntry
	notes   []Note
}

func (v *View) readManifest(ctx context.Context, m iceberg.ManifestFile) (storedManifest, error) {
	if err := ctx.Err(); err != nil {
		return storedManifest{}, err
	}
	return v.entries.get(m.FilePath(), func() (stored storedManifest, err error) {
		if stored, ok := v.Memory.recall(m); ok {
			return stored, nil
		}
		contents, err := manifest.Load(v.FS, m.FilePath())
		if err != nil {
			return stored, err
		}
		stored.entries, err = iceberg.ReadManifest(m, bytes.NewReader(contents), false)
		if err == nil {
			stored.notes, err = readNotes(contents, len(stored.entries))
		}
		if err != nil {
			return storedManifest{}, fmt.Errorf("manifest %s: %w", m.FilePath(), err)
		}
		v.Memory.remember(m, stored)
		return stored, nil
	})
}

// ArrowSchema returns the Arrow form in which the rows of schema are read and
// written.
func ArrowSchema(schema *iceberg.Schema) (*arrow.Schema, error) {
	return table.SchemaToArrowSchema(schema, nil, false, false)
}

// Select returns the named top-level columns of schema, in the order given and
// each once. With no names it returns schema.
func Select(schema *iceberg.Schema, names ...string) (*iceberg.Schema, error) {
	if len(names) == 0 {
		return schema, nil
	}
	all := schema.Fields()
	var fields []iceberg.NestedField
	for i, name := range names {
		at := slices.IndexFunc(all, func(f iceberg.NestedField) bool { return f.Name == name })
		if at < 0 {
			return nil, fmt.Errorf("column %q is not in the table", name)
		}
		if !slices.Contains(names[:i], name) {
			fields = append(fields, all[at])
		}
	}
	return iceberg.NewSchema(schema.ID, fields...), nil
}
