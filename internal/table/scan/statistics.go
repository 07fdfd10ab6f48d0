package scan

import (
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/medallion/medallion/internal/table/filter"
)

// Producer is in the created_by of our files. Release 1 spelt it in lower case, and must not
// find that here: it would copy a column chunk along with the old place of its offset index.
const Producer = "Medallion"

// Ours reports whether a release of this library wrote the file.
func (p *footer) Ours() bool {
	return strings.Contains(strings.ToLower(p.Meta.GetCreatedBy()), strings.ToLower(Producer))
}

// excludes reports whether the statistics of a row group prove that none of its rows match.
func (p *Parquet) excludes(g int, where *filter.Bound) bool {
	if where == nil || p.Groups() == 1 { // The manifest has said as much.
		return false
	}
	stats := &groupStatistics{
		rows:  p.Starts[g+1] - p.Starts[g],
		nulls: map[int]int64{},
		lower: map[int][]byte{},
		upper: map[int][]byte{},
	}
	for _, name := range where.Columns() {
		if f, ok := p.view.Schema.FindFieldByName(name); ok && len(p.leaves[f.ID]) == 1 {
			p.describe(stats, g, f)
		}
	}
	return where.File(stats, p.File.Part) == filter.None
}

// groupStatistics are those of a row group, in the form that a manifest has for a file.
type groupStatistics struct {
	rows         int64
	nulls        map[int]int64
	lower, upper map[int][]byte
}

func (s *groupStatistics) Count() int64                     { return s.rows }
func (s *groupStatistics) NullValueCounts() map[int]int64   { return s.nulls }
func (s *groupStatistics) LowerBoundValues() map[int][]byte { return s.lower }
func (s *groupStatistics) UpperBoundValues() map[int][]byte { return s.upper }

// describe adds what can be trusted of a column's statistics.
func (p *Parquet) describe(stats *groupStatistics, g int, f iceberg.NestedField) {
	leaf := p.leaves[f.ID][0]
	stored := p.Meta.RowGroups[g].Columns[leaf].MetaData.Statistics
	physical := p.Meta.Schema.Column(leaf).PhysicalType()
	// Before v18.9, Arrow's Go writer left pages with an empty string out of the statistics.
	faulty := physical == parquet.Types.ByteArray && !p.Ours() && strings.HasPrefix(p.Meta.GetCreatedBy(), "parquet-go")
	if stored == nil || faulty || !p.storesAsIs(leaf, f.Type) {
		return
	}
	if stored.NullCount != nil {
		stats.nulls[f.ID] = *stored.NullCount
	}
	lower, upper := stored.MinValue, stored.MaxValue
	if lower == nil || upper == nil {
		return
	}
	if _, decimal := f.Type.(iceberg.DecimalType); decimal {
		if physical != parquet.Types.Int32 && physical != parquet.Types.Int64 {
			return // Writers have disagreed on the order of bytes.
		}
		lower, upper = reversed(lower), reversed(upper)
	}
	stats.lower[f.ID], stats.upper[f.ID] = lower, upper
}

// storesAsIs reports whether a Parquet column has a type's own unit, scale and sign.
func (p *Parquet) storesAsIs(leaf int, t iceberg.Type) bool {
	stored, err := p.reader.Manifest.GetColumnField(leaf)
	if err != nil {
		return false
	}
	dt, err := table.TypeToArrowType(t, false, false)
	return err == nil && arrow.TypeEqual(stored.Field.Type, dt)
}

func reversed(b []byte) []byte {
	b = slices.Clone(b)
	slices.Reverse(b)
	return b
}
