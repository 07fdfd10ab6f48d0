// Package keyindex finds rows of a data file by key without reading the file.
//
// A data file never changes, so its index cannot go stale. The index is only a
// cache: every block is checksummed, and a caller that gets an error reads the
// data file instead. A match rests on all 128 bits of the key's hash.
//
// Besides the table's own index, on the key of its merges, a data file may have further
// ones that lookups by other columns have left. They have the same format and no versions.
//
// The manifest, the [Spec] and the index's size place its sections, so it has no header. For a
// file of n rows they are, little-endian:
//
//	blocks        for each 128 rows in order: the last 96 bits of their hashes, and their versions
//	slots         n × packed bits, grouped by bucket: a position, and spare bits of its hash
//	fingerprints  n × uint16, in the same order
//	directory     (buckets+1) × uint32, where each bucket starts
//	offsets       (blocks+1) × uint32, where each block starts, in words of 8 bytes
//	checksums     a uint64 for each 4 KiB of the above
//
// A hash's leading bits pick its bucket, and are not stored. The next 16 are its fingerprint,
// and what is then left of the first 32 is spare.
//
// Ruling a key out costs fingerprints and directory, about 2.4 bytes a row.
// Only a key that is almost surely present touches the rest, and since blocks are
// in row order, a replay of recent rows reads one stretch of them.
package keyindex

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/zeebo/xxh3"

	"github.com/medallion/medallion/internal/rows/rowkey"
	"github.com/medallion/medallion/internal/table/store"
)

const (
	// Property is the table property that says which columns to index. Merges
	// set it, so that appends and compactions index their files too.
	Property = "medallion.key-index.columns"

	// MinRowsProperty is the size below which a file gets no index.
	MinRowsProperty = "medallion.key-index.min-rows"
	defaultMinRows  = 1024

	// Kind is the indexes' directory under the table's side files.
	Kind = "index"

	// suffix ends the name of an index of any format, so that a rebuilt one takes the old one's place.
	suffix = "-v1"

	// format goes into the checksums, so that an index of another format reads as damaged.
	format = 2

	// furtherMark follows that in the name of a further index, and precedes its field ids.
	furtherMark = "-by"

	hashSize = 16
)

// Location returns where the table's own index of a data file is kept.
func Location(meta table.Metadata, dataFile string) string {
	return store.SideLocation(meta, Kind, fmt.Sprintf("%x%s", xxh3.HashString128(dataFile).Bytes(), suffix))
}

// Owner returns, for the name or location of a further index, that which [Location] gives for
// the same data file. It returns any other as it is.
func Owner(index string) string {
	if at := strings.LastIndex(index, suffix+furtherMark); at >= 0 && !strings.Contains(index[at:], "/") {
		return index[:at+len(suffix)]
	}
	return index
}

// Locations returns where the indexes of some data files are, further ones too. If the
// folder cannot be listed, those are left for orphan removal.
func Locations(fs *store.FS, meta table.Metadata, dataFiles []string) (indexes []string) {
	if len(dataFiles) == 0 {
		return nil
	}
	owners := map[string]bool{}
	for _, f := range dataFiles {
		owners[Location(meta, f)] = true
	}
	names, err := fs.List(store.SideLocation(meta, Kind, ""))
	if err != nil && meta.Properties()[Property] != "" {
		return slices.Collect(maps.Keys(owners))
	}
	for _, name := range names {
		if location := store.SideLocation(meta, Kind, name); owners[Owner(location)] {
			indexes = append(indexes, location)
		}
	}
	return indexes
}

// A Spec says what the indexes of a table hold.
type Spec struct {
	// Key and Version are positions of top-level columns in the schema.
	// Version is empty unless it has a fixed width, and so can be indexed.
	Key, Version []int

	// Width is the length of an encoded version.
	Width int

	meta      table.Metadata
	property  string
	signature string
	minRows   int64
	further   string // what the name has beyond that of the table's own index
}

type stored struct {
	Key     []int `json:"key"`
	Version []int `json:"version,omitempty"`
}

// NewSpec describes indexes on the columns at the given positions of schema.
func NewSpec(meta table.Metadata, schema *iceberg.Schema, key, version []int) (*Spec, error) {
	var ids stored
	var types []arrow.DataType
	for _, at := range slices.Concat(key, version) {
		dt, err := table.TypeToArrowType(schema.Field(at).Type, false, false)
		if err != nil {
			return nil, err
		}
		types = append(types, dt)
	}
	s := &Spec{Key: key, Width: rowkey.Width(types[len(key):]...), meta: meta}
	if s.Width > 0 {
		s.Version = version
	}
	for _, at := range s.Key {
		ids.Key = append(ids.Key, schema.Field(at).ID)
	}
	for _, at := range s.Version {
		ids.Version = append(ids.Version, schema.Field(at).ID)
	}
	property, err := json.Marshal(ids)
	s.property, s.signature = string(property), string(property)
	for _, dt := range types[:len(s.Key)+len(s.Version)] {
		if ts, ok := dt.(*arrow.TimestampType); ok { // The one promotion that changes an encoding is from a date.
			s.signature += ts.Unit.String()
		}
		s.signature += ","
	}
	s.minRows = int64(meta.Properties().GetInt(MinRowsProperty, defaultMinRows))
	return s, err
}

// FurtherSpec describes an index beside the table's own, on the columns at the given
// positions of schema.
func FurtherSpec(meta table.Metadata, schema *iceberg.Schema, key []int) (*Spec, error) {
	id := func(at int) int { return schema.Field(at).ID }
	key = slices.SortedFunc(slices.Values(key), func(a, b int) int { return id(a) - id(b) })
	s, err := NewSpec(meta, schema, key, nil)
	if err != nil {
		return nil, err
	}
	s.further = furtherMark
	for _, at := range key {
		s.further += "-" + strconv.Itoa(id(at))
	}
	return s, nil
}

func (s *Spec) location(dataFile string) string { return Location(s.meta, dataFile) + s.further }

// TableSpec returns the spec in a table's [Property], or nil if there is none
// that fits schema.
func TableSpec(meta table.Metadata, schema *iceberg.Schema) *Spec {
	var ids stored
	if json.Unmarshal([]byte(meta.Properties()[Property]), &ids) != nil || len(ids.Key) == 0 {
		return nil
	}
	var positions []int
	for _, id := range slices.Concat(ids.Key, ids.Version) {
		at := slices.IndexFunc(schema.Fields(), func(f iceberg.NestedField) bool { return f.ID == id })
		if at < 0 {
			return nil
		}
		positions = append(positions, at)
	}
	spec, err := NewSpec(meta, schema, positions[:len(ids.Key)], positions[len(ids.Key):])
	if err != nil {
		return nil
	}
	return spec
}

// String returns the value for [Property].
func (s *Spec) String() string { return s.property }

// Covers reports whether a file of so many rows should have an index.
func (s *Spec) Covers(rows int64) bool {
	const maxBytes = word * math.MaxUint32 / 2 // The offsets reach twice as far, which leaves room for any packing.
	return rows >= max(1, s.minRows) && rows <= maxBytes/int64(hashSize+s.Width)
}

// seed ties the checksums to one data file, one spec and one format, so that any other
// index reads as damaged.
func (s *Spec) seed(dataFile string) uint64 { return xxh3.HashStringSeed(s.signature+dataFile, format) }
