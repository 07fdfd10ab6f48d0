package lake

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"github.com/medallion/medallion/internal/rows/structs"
	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/evolve"
	"github.com/medallion/medallion/internal/table/manifest"
	"github.com/medallion/medallion/internal/table/partition"
	"github.com/medallion/medallion/internal/table/write"
)

// TableConfig describes a new table. The zero value is an unpartitioned,
// unsorted table of format 2.
type TableConfig struct {
	// PartitionBy lists the partition fields, written as in SQL: "region",
	// "year(ts)", "month(ts)", "day(ts)", "hour(ts)", "bucket(16, id)" or
	// "truncate(4, name)".
	PartitionBy []string

	// SortBy lists the columns of the table's sort order, each perhaps followed
	// by " desc". Compaction can sort by it; writes do not.
	SortBy []string

	// FormatVersion is the Iceberg format, 2 or 3. The default is 2, which every
	// engine reads. Format 3 adds deletion vectors and row lineage.
	FormatVersion int

	// Properties are Iceberg table properties, such as "write.merge.mode". Unless
	// they say otherwise, a table keeps only its last 20 metadata files.
	Properties map[string]string

	// Follow makes a table that exists follow the schema that it is asked for with. A new
	// optional column or field is added, and a type is widened where Iceberg allows. An
	// optional column that the schema no longer has stays. Any other difference is an
	// error that names them all. The other settings apply to a new table alone.
	Follow bool
}

// EnsureTable returns the table with a dotted name, such as "silver.orders". If
// there is none it creates it, and its namespace, from schema and cfg. An
// existing table is left as it is, unless [TableConfig.Follow] is set.
func (l *Lake) EnsureTable(ctx context.Context, name string, schema *arrow.Schema, cfg TableConfig) (*Table, error) {
	t, err := l.Table(ctx, name)
	if errors.Is(err, catalog.ErrNoSuchTable) || errors.Is(err, catalog.ErrNoSuchNamespace) {
		createErr := l.create(ctx, name, schema, cfg)
		// Whatever the error, another process may have created the table meanwhile.
		if t, err = l.Table(ctx, name); err != nil && createErr != nil {
			return nil, fmt.Errorf("lake: creating table %q: %w", name, createErr)
		}
	}
	if err != nil || !cfg.Follow {
		return t, err
	}
	if err := evolve.Follow(ctx, t.handle(), schema); err != nil {
		return nil, t.wrap(err)
	}
	return t, nil
}

// EnsureTableOf is [Lake.EnsureTable] with the columns of the struct T, as
// [github.com/medallion/medallion.SchemaOf] describes them.
func EnsureTableOf[T any](ctx context.Context, l *Lake, name string, cfg TableConfig) (*Table, error) {
	schema, err := structs.Schema[T]()
	if err != nil {
		return nil, fmt.Errorf("lake: table %q: %w", name, err)
	}
	return l.EnsureTable(ctx, name, schema, cfg)
}

func (l *Lake) create(ctx context.Context, name string, columns *arrow.Schema, cfg TableConfig) error {
	version := cmp.Or(cfg.FormatVersion, 2)
	if version != 2 && version != 3 {
		return fmt.Errorf("FormatVersion is %d; use 2 or 3", version)
	}
	if columns == nil || columns.NumFields() == 0 {
		return errors.New("the schema has no columns")
	}
	schema, err := write.IcebergSchema(columns, version)
	if err != nil {
		return err
	}
	spec, err := parseSpec(schema, cfg.PartitionBy)
	if err != nil {
		return err
	}
	order, err := parseOrder(schema, cfg.SortBy)
	if err != nil {
		return err
	}
	props := iceberg.Properties{
		table.PropertyFormatVersion:               strconv.Itoa(version),
		table.MetadataDeleteAfterCommitEnabledKey: "true",
		table.MetadataPreviousVersionsMaxKey:      "20",
	}
	maps.Copy(props, cfg.Properties)

	ident, err := commit.ParseName(name)
	if err != nil {
		return err
	}
	var namespaceErr error // It matters only if the table then cannot be created.
	for depth := 1; depth < len(ident); depth++ {
		namespaceErr = l.catalog.CreateNamespace(ctx, ident[:depth], nil)
		if errors.Is(namespaceErr, catalog.ErrNamespaceAlreadyExists) {
			namespaceErr = nil
		}
	}
	_, err = l.catalog.CreateTable(ctx, ident, schema,
		catalog.WithPartitionSpec(&spec),
		catalog.WithSortOrder(order),
		catalog.WithProperties(props),
	)
	if err != nil {
		return errors.Join(namespaceErr, err)
	}
	return nil
}

var transformCall = regexp.MustCompile(`^(?i:(year|month|day|hour)s?\(|(bucket|truncate)\(\s*(\d+)\s*,)\s*(.+?)\s*\)$`)

func parseSpec(schema *iceberg.Schema, terms []string) (iceberg.PartitionSpec, error) {
	var fields []iceberg.PartitionOption
	for _, term := range terms {
		field, err := parseField(schema, term)
		if err != nil {
			return iceberg.PartitionSpec{}, fmt.Errorf("PartitionBy %q: %w", term, err)
		}
		fields = append(fields, field)
	}
	spec, err := iceberg.NewPartitionSpecOpts(fields...)
	if err != nil {
		return spec, fmt.Errorf("PartitionBy: %w", err)
	}
	if _, err := manifest.NewWriter(io.Discard, 2, spec, schema, 0); err != nil {
		return spec, fmt.Errorf("PartitionBy %q: %w", terms, err)
	}
	return spec, nil
}

func parseField(schema *iceberg.Schema, term string) (iceberg.PartitionOption, error) {
	column := term
	transformName := "identity"
	suffix := ""
	if _, isColumn := schema.FindFieldByName(term); !isColumn {
		if m := transformCall.FindStringSubmatch(strings.TrimSpace(term)); m != nil {
			column, transformName = m[4], strings.ToLower(m[1]+m[2])
			suffix = "_" + transformName
			if m[3] != "" {
				transformName += "[" + m[3] + "]"
			}
		}
	}
	source, ok := schema.FindFieldByName(column)
	if !ok {
		return nil, fmt.Errorf("there is no column %q", column)
	}
	transform, err := iceberg.ParseTransform(transformName)
	if err != nil {
		return nil, err
	}
	if !transform.CanTransform(source.Type) {
		return nil, fmt.Errorf("column %q is a %s, to which %s does not apply", column, source.Type, transform)
	}
	return iceberg.AddPartitionFieldBySourceID(source.ID, partition.AvroName(column)+suffix, transform, schema, nil), nil
}

func parseOrder(schema *iceberg.Schema, terms []string) (table.SortOrder, error) {
	if len(terms) == 0 {
		return table.UnsortedSortOrder, nil
	}
	var fields []table.SortField
	for _, term := range terms {
		field := table.SortField{
			Transform: iceberg.IdentityTransform{},
			Direction: table.SortASC,
			NullOrder: table.NullsFirst,
		}
		column, descending := strings.CutSuffix(term, " desc")
		if descending {
			field.Direction, field.NullOrder = table.SortDESC, table.NullsLast
		}
		source, ok := schema.FindFieldByName(column)
		if !ok {
			return table.SortOrder{}, fmt.Errorf("SortBy %q: there is no column %q", term, column)
		}
		field.SourceIDs = []int{source.ID}
		fields = append(fields, field)
	}
	return table.NewSortOrder(1, fields)
}
