package scan

import (
	"context"
	"iter"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/rowkey"
	"github.com/medallion/medallion/internal/table/filter"
	"github.com/medallion/medallion/internal/table/keyindex"
)

const (
	// rareShare is one in how many rows a lookup may find, and still leave an index.
	rareShare = 16

	// worthAsking is the size of file for which a view that leaves no indexes asks whether
	// another has. On an object store each question is a request.
	worthAsking = 64 << 10

	// maxSubsetOf is of how many fixed columns every subset is tried as a further index.
	maxSubsetOf = 3
)

// A lookup finds the rows of a file that have the values to which a filter fixes some columns.
type lookup struct {
	view  *View
	file  *File
	where *filter.Bound
	fixed []int // positions in the view's schema, ascending
}

// candidates are live rows, among which are all that match a filter.
type candidates struct {
	at    Positions // nil if there are none
	exact bool      // whether they all match
}

// lookUp returns the candidates for a filter, or nil if it takes a scan to find them.
func (v *View) lookUp(ctx context.Context, f *File, where *filter.Bound) (*candidates, error) {
	if where == nil {
		return nil, nil
	}
	switch where.File(f, f.Part) {
	case filter.None:
		return &candidates{exact: true}, nil
	case filter.All:
		return nil, nil
	case filter.Some:
	}
	l := &lookup{view: v, file: f, where: where}
	ids := where.Fixed()
	for at := range v.Schema.NumFields() {
		if slices.Contains(ids, v.Schema.Field(at).ID) {
			l.fixed = append(l.fixed, at)
		}
	}
	if len(l.fixed) == 0 {
		return nil, nil
	}
	found, err := l.find(ctx)
	if err != nil || found == nil || found.at == nil {
		return found, err
	}
	deleted, err := v.Deleted(ctx, f)
	found.at.removeAll(deleted)
	return found, err
}

func (l *lookup) find(ctx context.Context) (*candidates, error) {
	indexes := l.indexes()
	for _, spec := range indexes {
		if found := l.probe(ctx, spec); found != nil {
			return found, nil
		}
	}
	keys := l.keys(l.fixed)
	if keys == nil {
		return nil, nil
	}
	found := &candidates{exact: keys.Exact}
	read, err := l.scanKeys(ctx, keys.Set, found)
	if err != nil {
		return nil, err
	}
	rare := found.at.Len()*rareShare <= l.file.Count()
	if l.view.indexing.Load() && rare && len(indexes) > 0 && indexes[0].Covers(read) {
		err = l.build(ctx, indexes[0])
	}
	return found, err
}

// indexes returns those that could serve, with the one that is best to have first.
func (l *lookup) indexes() (specs []*keyindex.Spec) {
	v := l.view
	isFree := func(at int) bool { return !slices.Contains(l.fixed, at) }
	if own := keyindex.TableSpec(v.Meta, v.Schema); own != nil && !slices.ContainsFunc(own.Key, isFree) {
		specs = append(specs, own)
	}
	if v.indexing.Load() || l.file.Count() >= worthAsking {
		for _, key := range subsets(l.fixed) {
			if spec, err := keyindex.FurtherSpec(v.Meta, v.Schema, key); err == nil {
				specs = append(specs, spec)
			}
		}
	}
	return slices.DeleteFunc(specs, func(s *keyindex.Spec) bool { return !s.Covers(l.file.Count()) })
}

// subsets returns columns, and if they are few all their subsets, the larger first.
func subsets(columns []int) (all [][]int) {
	if len(columns) > maxSubsetOf {
		return append([][]int{columns}, slices.Collect(slices.Chunk(columns, 1))...)
	}
	for mask := 1; mask < 1<<len(columns); mask++ {
		var subset []int
		for i, c := range columns {
			if mask>>i&1 == 1 {
				subset = append(subset, c)
			}
		}
		all = append(all, subset)
	}
	slices.SortStableFunc(all, func(a, b []int) int { return len(b) - len(a) })
	return all
}

func (l *lookup) columns(positions []int) *iceberg.Schema {
	return iceberg.NewSchema(0, batch.Pick(l.view.Schema.Fields(), positions)...)
}

func (l *lookup) keys(positions []int) *filter.Points {
	ids := make([]int, len(positions))
	for i, at := range positions {
		ids[i] = l.view.Schema.Field(at).ID
	}
	return l.where.Points(ids)
}

func (l *lookup) add(found *candidates, pos int64) {
	if found.at == nil {
		found.at = NewPositions(l.file.Count())
	}
	found.at.Add(pos)
}

// probe returns nil if the index is missing or damaged.
func (l *lookup) probe(ctx context.Context, spec *keyindex.Spec) *candidates {
	index, err := spec.Open(l.view.FS, l.file.FilePath(), l.file.Count())
	if err != nil {
		return nil
	}
	defer index.Close()
	keys := l.keys(spec.Key)
	if keys == nil {
		return nil
	}
	found := &candidates{exact: keys.Exact}
	if index.Probe(ctx, keys.Set, func(_ int, pos int64, _ []byte) { l.add(found, pos) }) != nil {
		return nil
	}
	return found
}

// scanKeys looks for keys in the file's fixed columns, and returns how many rows it read.
func (l *lookup) scanKeys(ctx context.Context, keys *keyindex.Set, found *candidates) (read int64, err error) {
	p, err := l.view.Open(l.file)
	if err != nil {
		return 0, err
	}
	defer p.Close()
	columns := l.columns(l.fixed)
	for g := range p.Groups() {
		if p.excludes(g, l.where) {
			continue
		}
		read += p.Starts[g+1] - p.Starts[g]
		err := eachHash(p.Rows(ctx, g, columns), func(row int64, h rowkey.Hash) {
			if keys.Find(h) >= 0 {
				l.add(found, p.Starts[g]+row)
			}
		})
		if err != nil {
			return 0, err
		}
	}
	return read, nil
}

// build leaves an index. That it is worth having is known only once the keys have been read.
func (l *lookup) build(ctx context.Context, spec *keyindex.Spec) error {
	builder := spec.NewBuilder(l.view.FS, l.file.FilePath())
	defer builder.Abort()
	positions := slices.Concat(spec.Key, spec.Version)
	slices.Sort(positions)
	positions = slices.Compact(positions)
	columns := make([]arrow.Array, l.view.Schema.NumFields())
	var rows keyindex.Rows
	err := batch.Each(l.view.Raw(ctx, l.file, l.columns(positions)), func(rec arrow.RecordBatch) (err error) {
		for i, at := range positions {
			columns[at] = rec.Column(i)
		}
		if rows, err = spec.Encode(rows[:0], columns); err == nil {
			builder.Add(rows)
		}
		return err
	})
	if err == nil {
		builder.Finish()
	}
	return err
}

// fetchMatches streams the candidates that match, with the given columns.
func (v *View) fetchMatches(
	ctx context.Context, f *File, found *candidates, columns *iceberg.Schema, where *filter.Bound,
) iter.Seq2[fetched, error] {
	if found.exact {
		return v.fetch(ctx, f, found.at, columns)
	}
	return func(yield func(fetched, error) bool) {
		for rows, err := range v.fetch(ctx, f, found.at, v.withColumnsOf(where, columns)) {
			if err == nil {
				rows, err = rows.matching(ctx, where, columns.NumFields())
			}
			if err != nil {
				yield(fetched{}, err)
				return
			}
			more := len(rows.positions) == 0 || yield(rows, nil)
			rows.rec.Release()
			if !more {
				return
			}
		}
	}
}

// matching returns the first columns of the rows that match. The caller releases them.
func (f fetched) matching(ctx context.Context, where *filter.Bound, columns int) (out fetched, err error) {
	matches, err := where.Rows(f.rec)
	if err != nil {
		return out, err
	}
	wanted := firstColumns(f.rec, columns)
	defer wanted.Release()
	out.rec, err = batch.Filter(ctx, wanted, func(row int) bool {
		if !matches(row) {
			return false
		}
		out.positions = append(out.positions, f.positions[row])
		return true
	})
	return out, err
}
