package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/twmb/avro"
	"github.com/twmb/avro/ocf"

	"github.com/medallion/medallion/internal/table/partition"
	"github.com/medallion/medallion/internal/table/store"
)

// Java's manifests depart from Avro in two ways, both in the fields of the partition.
// A name may hold any letter, where Avro allows only those of ASCII. And in recent
// versions a value that the schema calls fixed has its length before it, as bytes do.
//
// Where two fields have one type, any writer gives only its name the second time. That
// is good Avro, but iceberg-go then does not see that the value is a decimal or a UUID.

const (
	avroMagic = "Obj\x01"
	schemaKey = "avro.schema"
)

var (
	headerSchema = avro.MustParse(`{"type": "map", "values": "bytes"}`)

	foreignName = regexp.MustCompile(`"name":"([^"]*[^\x00-\x7f][^"]*)"`)
	fixedType   = regexp.MustCompile(`\{[^{}]*"type":"fixed"[^{}]*\}`)
	typeName    = regexp.MustCompile(`"name":"(\w+)"`)
	fixedField  = regexp.MustCompile(
		`"name":"(\w+)","type":\["null",\{"type":"fixed","name":"fixed_\w+","size":(\d+)\}\]`)
)

// Load returns the contents of a manifest, under a schema by which Avro can read them.
func Load(files *store.FS, location string) ([]byte, error) {
	contents, err := files.ReadFile(location)
	if err != nil {
		return nil, err
	}
	header, blocks := splitHeader(contents)
	under := func(schema []byte) []byte {
		header[schemaKey] = schema
		encoded, _ := headerSchema.Encode(header) // It has just been decoded.
		return slices.Concat([]byte(avroMagic), encoded, blocks)
	}
	stored := header[schemaKey]
	schema := withTypesSpelledOut(withASCIINames(stored))

	// Nothing in the header tells whether lengths are stored, so the entries must.
	if asBytes, sizes := withFixedAsBytes(schema); len(sizes) > 0 {
		if mended := under(asBytes); hasSizes(mended, sizes) {
			return mended, nil
		}
	}
	if bytes.Equal(schema, stored) {
		return contents, nil
	}
	return under(schema), nil
}

// splitHeader returns no header for a damaged file, which its reader will report.
func splitHeader(contents []byte) (header map[string][]byte, blocks []byte) {
	rest, isAvro := bytes.CutPrefix(contents, []byte(avroMagic))
	blocks, err := headerSchema.Decode(rest, &header)
	if !isAvro || err != nil {
		return nil, nil
	}
	return header, blocks
}

func withASCIINames(schema []byte) []byte {
	if utf8.RuneCount(schema) == len(schema) {
		return schema
	}
	return foreignName.ReplaceAllFunc(schema, func(member []byte) []byte {
		name := string(foreignName.FindSubmatch(member)[1])
		return []byte(`"name":"` + partition.AvroName(name) + `"`)
	})
}

// withTypesSpelledOut replaces each reference to a fixed type by a copy with a new name.
func withTypesSpelledOut(schema []byte) []byte {
	if !bytes.Contains(schema, []byte(`"fixed"`)) {
		return schema
	}
	for _, definition := range fixedType.FindAll(schema, -1) {
		name := typeName.FindSubmatch(definition)
		if name == nil {
			continue
		}
		reference := fmt.Appendf(nil, `["null","%s"]`, name[1])
		for n := range bytes.Count(schema, reference) {
			renamed := bytes.Replace(definition, name[0], fmt.Appendf(nil, `"name":"%s_copy%d"`, name[1], n), 1)
			schema = bytes.Replace(schema, reference, fmt.Appendf(nil, `["null",%s]`, renamed), 1)
		}
	}
	return schema
}

// withFixedAsBytes also returns the sizes of the fields that it has changed, by name.
func withFixedAsBytes(schema []byte) ([]byte, map[string]int) {
	if !bytes.Contains(schema, []byte(`"fixed_`)) {
		return schema, nil
	}
	sizes := map[string]int{}
	for _, match := range fixedField.FindAllSubmatch(schema, -1) {
		sizes[string(match[1])], _ = strconv.Atoi(string(match[2]))
	}
	return fixedField.ReplaceAll(schema, []byte(`"name":"$1","type":["null","bytes"]`)), sizes
}

// hasSizes reports whether a manifest reads to its end, with partition values of the
// given sizes.
func hasSizes(contents []byte, sizes map[string]int) bool {
	r, err := ocf.NewReader(bytes.NewReader(contents))
	if err != nil {
		return false
	}
	defer func() { _ = r.Close() }()
	for {
		var entry map[string]any
		if err := r.Decode(&entry); err != nil {
			return errors.Is(err, io.EOF)
		}
		file, _ := entry["data_file"].(map[string]any)
		values, _ := file["partition"].(map[string]any)
		for name, size := range sizes {
			if value, present := values[name].([]byte); present && len(value) != size {
				return false
			}
		}
	}
}
