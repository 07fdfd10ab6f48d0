// Package metafile keeps what iceberg-go loses of a table's metadata file.
//
// iceberg-go drops the fields that it does not know, and reads every number in a
// column's default as a float64. So 2^60+3 is rounded, and 0.0 is written back as 0,
// after which Java cannot load the table.
//
// The package compares three forms of a value: stored, as it is in the file; seen, as
// iceberg-go would write it back; and next, as iceberg-go writes it after a commit.
package metafile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"sync"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/medallion/medallion/internal/table/store"
)

// A File is a metadata file with its parsed form. It never changes.
type File struct {
	Meta table.Metadata
	JSON []byte

	seen func() ([]byte, error)
}

func newFile(meta table.Metadata, stored []byte) *File {
	return &File{Meta: meta, JSON: stored, seen: sync.OnceValues(func() ([]byte, error) { return marshal(meta) })}
}

// New returns the first file of a table.
func New(meta table.Metadata) (*File, error) {
	contents, err := marshal(meta)
	return newFile(meta, contents), err
}

// Load reads and parses a file.
func Load(files *store.FS, location string) (*File, error) {
	contents, err := read(files, location)
	if err != nil {
		return nil, err
	}
	meta, err := table.ParseMetadataBytes(contents)
	if err != nil {
		return nil, err
	}
	return newFile(meta, contents), nil
}

// Next returns the file that follows f, for metadata that was derived from f's. What
// is the same in both stays as it is stored.
func (f *File) Next(meta table.Metadata) (*File, error) {
	seen, err := f.seen()
	if err != nil {
		return nil, err
	}
	next, err := marshal(meta)
	if err != nil {
		return nil, err
	}
	m := merger{schemaID: f.Meta.CurrentSchema().ID}
	contents := m.value("", f.JSON, seen, next)
	return &File{Meta: meta, JSON: contents, seen: func() ([]byte, error) { return next, nil }}, nil
}

// NextSchema returns the JSON of a schema that was made from the current one of meta,
// with the members of that one which iceberg-go drops. They are in the file at
// location, if the catalog keeps one.
func NextSchema(files *store.FS, location string, meta table.Metadata, schema *iceberg.Schema) ([]byte, error) {
	next, err := json.Marshal(schema)
	if err != nil || location == "" {
		return next, err
	}
	contents, err := read(files, location)
	if errors.Is(err, fs.ErrNotExist) {
		return next, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading the schema, to keep all of it: %w", err)
	}
	current := Plain(meta).CurrentSchema()
	seen, err := json.Marshal(current)
	if err != nil {
		return nil, err
	}
	m := merger{schemaID: current.ID}
	stored := elements(members(contents)["schemas"])
	at := m.forerunner("schemas", stored, next)
	if at < 0 {
		return next, nil
	}
	return m.value("", stored[at], seen, next), nil
}

// read returns a file's JSON. As in iceberg-go, its name tells its compression.
func read(files *store.FS, location string) ([]byte, error) {
	contents, err := files.ReadFile(location)
	if err != nil {
		return nil, err
	}
	compressedBy := func(codec string) bool {
		return strings.HasSuffix(location, codec+".metadata.json") || strings.HasSuffix(location, "metadata.json"+codec)
	}
	switch {
	case compressedBy(".gz"):
		contents, err = gunzip(contents)
	case compressedBy(".zstd"):
		contents, err = unzstd(contents)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", store.Redact(location), err)
	}
	return bytes.TrimSpace(contents), nil
}

func gunzip(contents []byte) ([]byte, error) {
	r, err := gzip.NewReader(bytes.NewReader(contents))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(r)
}

func unzstd(contents []byte) ([]byte, error) {
	r, err := zstd.NewReader(nil)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return r.DecodeAll(contents, nil)
}

// marshal is json.Marshal without its second pass over what a marshaler returns.
func marshal(meta table.Metadata) ([]byte, error) {
	if m, ok := meta.(json.Marshaler); ok {
		return m.MarshalJSON()
	}
	return json.Marshal(meta)
}
