// Package manifest streams the few fields of manifest entries that it takes to
// count files or to tell which exist. It keeps nothing, and spares the maps
// that iceberg-go's reader builds for every entry. It also stands between
// iceberg-go's reader and writer and the ways in which Java departs from Avro.
package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math/big"
	"slices"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"

	"github.com/medallion/medallion/internal/rows/structs"
	"github.com/medallion/medallion/internal/table/literal"
	"github.com/medallion/medallion/internal/table/partition"
	"github.com/medallion/medallion/internal/table/store"
)

// An Entry is a live file.
type Entry struct {
	Location    string
	Rows, Bytes int64

	// Snapshot added the file, and Sequence is its data sequence number.
	Snapshot, Sequence int64

	// Part is set if a spec was given.
	Part partition.Value
}

// stored is an entry as Avro decodes it.
type stored struct {
	Status   iceberg.ManifestEntryStatus `avro:"status"`
	Snapshot *int64                      `avro:"snapshot_id"`
	Sequence *int64                      `avro:"sequence_number"`
	File     struct {
		Path      string         `avro:"file_path"`
		Partition map[string]any `avro:"partition"`
		Rows      int64          `avro:"record_count"`
		Bytes     int64          `avro:"file_size_in_bytes"`
	} `avro:"data_file"`
}

// Each visits the live entries of a manifest in order. spec is the manifest's own,
// or nil if partitions are of no interest.
func Each(files *store.FS, m iceberg.ManifestFile, spec *partition.Spec, visit func(Entry)) error {
	contents, err := Load(files, m.FilePath())
	if err == nil {
		err = decode(contents, m, spec, visit)
	}
	if err != nil {
		return fmt.Errorf("manifest %s: %w", m.FilePath(), err)
	}
	return nil
}

// Live returns the live entries of a manifest with all their fields.
func Live(files *store.FS, m iceberg.ManifestFile) (entries []iceberg.ManifestEntry, err error) {
	contents, err := Load(files, m.FilePath())
	if err == nil {
		entries, err = iceberg.ReadManifest(m, bytes.NewReader(contents), true)
	}
	if err != nil {
		return nil, fmt.Errorf("manifest %s: %w", m.FilePath(), err)
	}
	return entries, nil
}

func decode(contents []byte, m iceberg.ManifestFile, spec *partition.Spec, visit func(Entry)) error {
	var parts partitions
	readerSchema := func(r *ocf.Reader) (schema *avro.Schema, err error) {
		schema, parts, err = project(*r.Schema().Root(), spec)
		return schema, err
	}
	r, err := ocf.NewReader(bytes.NewReader(contents), ocf.WithReaderSchemaFunc(readerSchema))
	if err != nil {
		return err
	}
	defer func() { _ = r.Close() }()

	var s stored
	for live := int32(0); ; {
		if err := r.Decode(&s); errors.Is(err, io.EOF) {
			// A manifest that was cut at the end of a block would pass for a shorter one.
			if want := m.AddedDataFiles() + m.ExistingDataFiles(); live < want {
				return fmt.Errorf("it lists %d live files, but should have %d", live, want)
			}
			return nil
		} else if err != nil {
			return err
		}
		if s.Status == iceberg.EntryStatusDELETED {
			continue
		}
		e := Entry{
			Location: s.File.Path,
			Rows:     s.File.Rows,
			Bytes:    s.File.Bytes,
			Snapshot: m.SnapshotID(),
			Sequence: max(0, m.SequenceNum()),
		}
		if s.Snapshot != nil {
			e.Snapshot = *s.Snapshot
		}
		if s.Sequence != nil {
			e.Sequence = *s.Sequence
		}
		if spec != nil {
			if e.Part, err = parts.value(s.File.Partition); err != nil {
				return err
			}
		}
		live++
		visit(e)
	}
}

// project cuts a manifest's schema down to the fields of stored.
func project(root avro.SchemaNode, spec *partition.Spec) (*avro.Schema, partitions, error) {
	parts := partitions{spec: spec}
	root.Fields = only(root.Fields, "status", "snapshot_id", "sequence_number", "data_file")
	at := slices.IndexFunc(root.Fields, func(f avro.SchemaField) bool { return f.Name == "data_file" })
	if at < 0 {
		return nil, parts, errors.New("its entries have no data_file")
	}
	file := &root.Fields[at].Type
	wanted := []string{"file_path", "record_count", "file_size_in_bytes"}
	if spec != nil {
		wanted = append(wanted, "partition")
	}
	file.Fields = only(file.Fields, wanted...)
	if len(file.Fields) != len(wanted) {
		return nil, parts, fmt.Errorf("its entries lack one of %q", wanted)
	}
	for _, f := range file.Fields {
		if f.Name == "partition" {
			parts.names = fieldNames(f.Type.Fields, spec)
		}
	}
	schema, err := root.Schema()
	return schema, parts, err
}

func only(fields []avro.SchemaField, names ...string) []avro.SchemaField {
	return slices.DeleteFunc(fields, func(f avro.SchemaField) bool { return !slices.Contains(names, f.Name) })
}

// fieldNames returns the Avro name of each field of spec. Writers escape names in
// ways of their own, so fields are matched by id, and without ids by position.
func fieldNames(stored []avro.SchemaField, spec *partition.Spec) []string {
	names := make([]string, len(spec.Fields))
	for i, field := range spec.Fields {
		for j, f := range stored {
			if id, ok := f.Props["field-id"].(int64); ok && int(id) == field.FieldID || !ok && i == j {
				names[i] = f.Name
			}
		}
	}
	return names
}

type partitions struct {
	spec  *partition.Spec
	names []string
}

func (p partitions) value(stored map[string]any) (partition.Value, error) {
	values := make([]iceberg.Literal, len(p.names))
	for i, f := range p.spec.Fields {
		if f.Result == nil {
			continue
		}
		value := stored[p.names[i]]
		switch rich := value.(type) {
		case *big.Rat:
			if decimal, ok := f.Result.(iceberg.DecimalType); ok {
				value = rich.FloatString(decimal.Scale())
			}
		case time.Time:
			if f.Result.Equals(iceberg.PrimitiveTypes.Int32) { // Some writers mark a day as a date.
				value = structs.DateOf(rich)
			}
		}
		var err error
		if values[i], err = literal.From(value, f.Result); err != nil {
			return partition.Value{}, fmt.Errorf("partition field %q: %w", f.Name, err)
		}
	}
	return p.spec.Value(values), nil
}
