package scan

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/apache/arrow-go/v18/parquet/metadata"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/medallion/medallion/internal/rows/parallel"
	"github.com/medallion/medallion/internal/table/pages"
)

// maxKeptChunks bounds the footers that a view keeps, at about 1 KiB for a column chunk.
const maxKeptChunks = 16 << 10

// A footer is what a Parquet file says of itself. Readers share it, and must not change it.
type footer struct {
	Meta *metadata.FileMetaData

	// Starts holds the position of the first row of each row group, and then
	// the number of rows.
	Starts []int64

	leaves   map[int][]int // the Parquet columns of each top-level field id
	mapping  iceberg.NameMapping
	hasInt96 bool

	pageIndex memo[struct{}, *pages.Index]
}

// footers are those that a view has parsed first.
type footers struct {
	byPath sync.Map
	chunks atomic.Int64
}

func (v *View) footerOf(f *File, in source) (*footer, error) {
	if kept, ok := v.footers.byPath.Load(f.FilePath()); ok {
		return kept.(*footer), nil
	}
	parsed, err := v.readFooter(f, in)
	if err != nil {
		return nil, err
	}
	chunks := max(1, parsed.Groups()) * parsed.Meta.Schema.NumColumns()
	if v.footers.chunks.Add(int64(chunks)) <= maxKeptChunks {
		v.footers.byPath.Store(f.FilePath(), parsed)
	}
	return parsed, nil
}

func (v *View) readFooter(f *File, in source) (_ *footer, err error) {
	defer parallel.Recover(&err)
	p := &footer{Starts: []int64{0}, leaves: map[int][]int{}}
	if p.Meta, p.hasInt96, err = readMetadata(in); err != nil {
		return nil, err
	}
	p.Meta.WriterVersion() // Arrow works it out at the first call, with no lock.
	for g, group := range p.Meta.RowGroups {
		if !isComplete(p.Meta, g) {
			return nil, fmt.Errorf("its footer does not describe row group %d", g)
		}
		p.Starts = append(p.Starts, p.Starts[g]+group.NumRows)
	}
	if rows := p.Starts[p.Groups()]; rows != f.Count() {
		return nil, fmt.Errorf("it holds %d rows, but its manifest says %d", rows, f.Count())
	}

	for leaf := range p.Meta.Schema.NumColumns() {
		root := p.Meta.Schema.ColumnRoot(leaf)
		id := int(root.FieldID())
		if id < 0 { // The file was imported, and is matched by name.
			if id, err = p.mappedID(v.Meta, root.Name()); err != nil {
				return nil, err
			}
		}
		p.leaves[id] = append(p.leaves[id], leaf)
	}
	return p, nil
}

func isComplete(meta *metadata.FileMetaData, g int) bool {
	group := meta.RowGroups[g]
	for _, chunk := range group.Columns {
		if chunk.MetaData == nil {
			return false
		}
	}
	return group.NumRows >= 0 && len(group.Columns) == meta.Schema.NumColumns()
}

func (p *footer) mappedID(meta table.Metadata, name string) (int, error) {
	if p.mapping == nil {
		p.mapping = meta.NameMapping()
	}
	if p.mapping == nil {
		return 0, fmt.Errorf("it has no field ids, and the table has no %s", table.DefaultNameMappingKey)
	}
	for _, f := range p.mapping {
		if slices.Contains(f.Names, name) {
			return f.ID(), nil
		}
	}
	return -1, nil
}

// ReadsByName reports whether a data file of the view needs the name mapping. It may
// open them all.
func (v *View) ReadsByName(ctx context.Context) (bool, error) {
	files, err := v.Plan(ctx, nil)
	if err != nil {
		return false, err
	}
	for _, f := range files {
		if err := ctx.Err(); err != nil {
			return false, err
		}
		p, err := v.Open(f)
		if err != nil {
			return false, err
		}
		p.Close()
		if p.mapping != nil {
			return true, nil
		}
	}
	return false, nil
}

// Groups returns the number of row groups.
func (p *footer) Groups() int { return len(p.Starts) - 1 }

// Leaves returns the Parquet columns that hold a top-level field.
func (p *footer) Leaves(fieldID int) []int { return p.leaves[fieldID] }
