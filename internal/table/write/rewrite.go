package write

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/parallel"
	"github.com/medallion/medallion/internal/table/keyindex"
	"github.com/medallion/medallion/internal/table/pages"
	"github.com/medallion/medallion/internal/table/scan"
)

// An Edit gives the new contents of one row group: an array for each column of
// the writer, which it hands over. A nil array, or a nil slice, keeps what the
// group has. To change the number of rows it must give every column.
type Edit func(ctx context.Context, group int) ([]arrow.Array, error)

// Rewrite writes a new file in the partition of src, with each row group as
// edit says. Column chunks that are kept are copied without being decoded,
// where the two files' formats allow. edit is called concurrently.
//
// dropped holds the positions of the rows that edit leaves out. The others keep their
// places in the order of arrival, edited or not.
func (w *Writer) Rewrite(ctx context.Context, src *scan.Parquet, dropped scan.Positions, edit Edit) error {
	runs, err := w.view.Runs(ctx, src.File)
	if err != nil {
		return err
	}
	r := &rewrite{Writer: w, src: src, edit: edit, runs: runs.Without(dropped)}
	if w.index != nil && w.index.Covers(src.File.Count()) {
		if old, err := w.index.Open(w.view.FS, src.File.FilePath(), src.File.Count()); err == nil {
			defer old.Close()
			r.oldIndex = old
		}
	}
	defer func() {
		if r.file != nil {
			r.file.abort()
		}
	}()

	turns := make([]chan struct{}, src.Groups()+1)
	for i := range turns {
		turns[i] = make(chan struct{})
	}
	close(turns[0])
	err = parallel.For(ctx, src.Groups(), func(ctx context.Context, i int) error {
		g, err := r.group(ctx, i)
		if err != nil {
			return err
		}
		select {
		case <-turns[i]:
		case <-ctx.Done():
			return ctx.Err()
		}
		if err := r.append(g); err != nil {
			return err
		}
		close(turns[i+1])
		return nil
	})
	if err != nil || r.file == nil {
		return err
	}
	return w.finish(r.file)
}

type rewrite struct {
	*Writer
	src      *scan.Parquet
	edit     Edit
	oldIndex *keyindex.Index

	runs scan.Runs // of the rows that have yet to be appended
	file *dataFile
}

// append adds the next row group, which may be nil, to the new file.
func (r *rewrite) append(g *group) (err error) {
	if g == nil {
		return nil
	}
	g.runs = r.runs.Take(g.rows)
	if g.runs.Rows() != g.rows {
		return fmt.Errorf("the rewrite of %s has more rows than were to be kept", r.src.File.FilePath())
	}
	if r.file == nil {
		if r.file, err = r.create(r.src.File.Part, g); err != nil {
			return err
		}
	}
	return r.file.append(g)
}

// group returns the new form of row group i, or nil if it has no rows left.
func (r *rewrite) group(ctx context.Context, i int) (*group, error) {
	edited, err := r.edit(ctx, i)
	if err != nil {
		return nil, err
	}
	columns := make([]arrow.Array, r.arrow.NumFields())
	copy(columns, edited)
	defer batch.Release(columns)
	if err := check(r.arrow, columns); err != nil {
		return nil, err
	}
	rows := r.src.Starts[i+1] - r.src.Starts[i]
	if !slices.Contains(columns, nil) {
		rows = int64(columns[0].Len())
	}
	if rows == 0 {
		return nil, nil
	}
	r.mu.Lock()
	r.rowsIn += rows
	r.mu.Unlock()

	pieces := make([][]arrow.Array, len(columns))
	changed := slices.Clone(columns)
	for c := range columns {
		if columns[c] == nil && r.copyable(c) {
			continue
		}
		if err := r.load(ctx, i, columns, c); err != nil {
			return nil, err
		}
		if int64(columns[c].Len()) != rows {
			name := r.arrow.Field(c).Name
			return nil, fmt.Errorf("column %q of a rewritten group has %d rows, not %d", name, columns[c].Len(), rows)
		}
		pieces[c] = columns[c : c+1]
	}
	g, err := r.encode(pieces)
	if err != nil {
		return nil, err
	}
	g.rows = rows
	for c := range columns {
		if pieces[c] == nil {
			if g.chunks[r.leaves[c][0]], err = r.copyChunk(i, r.src.Leaves(r.schema.Field(c).ID)[0]); err != nil {
				return nil, err
			}
		}
	}
	if r.index != nil {
		g.index, err = r.indexRows(ctx, i, columns, changed)
	}
	return g, err
}

// load reads the listed columns of a row group, where they are not at hand.
func (r *rewrite) load(ctx context.Context, group int, columns []arrow.Array, wanted ...int) error {
	for _, c := range wanted {
		if columns[c] != nil {
			continue
		}
		rec, err := r.src.Group(ctx, group, iceberg.NewSchema(0, r.schema.Field(c)))
		if err != nil {
			return err
		}
		columns[c] = batch.Retained(rec.Column(0))
		rec.Release()
	}
	return nil
}

// copyable reports whether the old file stores a column exactly as we would.
// Row lineage never is: its NULLs inherit from the file that they are in.
func (r *rewrite) copyable(c int) bool {
	f := r.schema.Field(c)
	old := r.src.Leaves(f.ID)
	_, nested := f.Type.(iceberg.NestedType)
	oneLeaf := !nested && len(old) == 1 && len(r.leaves[c]) == 1
	if !oneLeaf || iceberg.IsMetadataColumn(f.ID) {
		return false
	}
	return r.src.Ours() && r.src.Meta.Schema.Column(old[0]).Equals(r.footer.Schema.Column(r.leaves[c][0]))
}

func (r *rewrite) copyChunk(group, leaf int) (chunk, error) {
	start, length := pages.ChunkRange(r.src.Meta, group, leaf)
	if start < 0 || length < 0 || start+length > r.src.File.FileSizeBytes() {
		return chunk{}, fmt.Errorf("%s: a column chunk lies outside the file", r.src.File.FilePath())
	}
	c := chunk{data: make([]byte, length), footer: r.src.Meta, group: group, column: leaf}
	if n, err := r.src.ReadAt(c.data, start); n < len(c.data) {
		return chunk{}, fmt.Errorf("%s: %w", r.src.File.FilePath(), err)
	}
	index, err := r.src.PageIndex()
	if err != nil {
		return chunk{}, fmt.Errorf("%s: %w", r.src.File.FilePath(), err)
	}
	c.pages = index.Pages(nil, group, leaf)
	return c, nil
}

// indexRows returns a group's index entries, from the old index if it can.
func (r *rewrite) indexRows(ctx context.Context, group int, columns, changed []arrow.Array) (keyindex.Rows, error) {
	kept := func(positions []int) bool {
		return !slices.ContainsFunc(positions, func(c int) bool { return changed[c] != nil })
	}
	if r.oldIndex != nil && kept(r.index.Key) {
		if rows, err := r.oldIndex.Rows(r.src.Starts[group], r.src.Starts[group+1]); err == nil {
			if kept(r.index.Version) {
				return rows, nil
			}
			if err := r.load(ctx, group, columns, r.index.Version...); err != nil {
				return nil, err
			}
			return rows, r.index.SetVersions(rows, columns)
		}
	}
	if err := r.load(ctx, group, columns, slices.Concat(r.index.Key, r.index.Version)...); err != nil {
		return nil, err
	}
	return r.index.Encode(nil, columns)
}
