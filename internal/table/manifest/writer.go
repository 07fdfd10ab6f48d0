package manifest

import (
	"fmt"
	"io"

	"github.com/apache/iceberg-go"

	"github.com/medallion/medallion/internal/table/fields"
	"github.com/medallion/medallion/internal/table/partition"
)

// NewWriter returns iceberg-go's writer, set to write partitions that Java can read.
func NewWriter(
	out io.Writer,
	version int,
	spec iceberg.PartitionSpec,
	schema *iceberg.Schema,
	snapshot int64,
	options ...iceberg.ManifestWriterOption,
) (*iceberg.ManifestWriter, error) {
	schema = withFixedAsBinary(spec, schema)
	w, err := iceberg.NewManifestWriter(version, out, partition.ForManifest(spec), schema, snapshot, options...)
	if err != nil {
		const problem = "iceberg-go cannot store these partition fields together, as with two decimals"
		return nil, fmt.Errorf("%s; bucket one of them: %w", problem, err)
	}
	return w, nil
}

// withFixedAsBinary has fixed partition values declared and stored as bytes, which every
// reader takes. Java reads a length before them, whatever the manifest's schema says.
func withFixedAsBinary(spec iceberg.PartitionSpec, schema *iceberg.Schema) *iceberg.Schema {
	for _, f := range partition.Resolve(spec, schema).Fields {
		if _, fixed := f.Result.(iceberg.FixedType); !fixed {
			continue
		}
		schema = fields.Edit(schema, func(column *iceberg.NestedField) {
			if column.ID == f.Source.ID {
				column.Type = iceberg.PrimitiveTypes.Binary
			}
		})
	}
	return schema
}
