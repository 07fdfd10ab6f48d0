package scan

import (
	"context"
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table/dv"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/rowkey"
)

// Deleted returns the positions in a data file that any kind of delete has
// removed. The caller must not change the set.
func (v *View) Deleted(ctx context.Context, f *File) (Positions, error) {
	if len(f.Deletes) == 0 {
		return nil, nil
	}
	return v.deleted.get(f.FilePath(), func() (Positions, error) { return v.readDeletes(ctx, f) })
}

func (v *View) readDeletes(ctx context.Context, f *File) (Positions, error) {
	deleted := NewPositions(f.Count())
	add := func(pos int64) {
		if pos >= 0 && pos < f.Count() {
			deleted.Add(pos)
		}
	}
	byColumns := map[string][]*equalityDeletes{}
	for _, d := range f.Deletes {
		if d.ContentType() == iceberg.EntryContentPosDeletes {
			if err := v.applyPositions(ctx, f, d, add); err != nil {
				return nil, err
			}
			continue
		}
		eq, err := v.equalityDeletes(ctx, d)
		if err != nil {
			return nil, err
		}
		columns := fmt.Sprint(d.EqualityFieldIDs())
		byColumns[columns] = append(byColumns[columns], eq)
	}
	for _, group := range byColumns {
		if err := v.applyEqualityDeletes(ctx, f, group, add); err != nil {
			return nil, err
		}
	}
	return deleted, nil
}

// applyPositions removes the rows of f that a vector or a position delete file names.
func (v *View) applyPositions(ctx context.Context, f, d *File, remove func(pos int64)) error {
	if IsVector(d) {
		vector, err := dv.ReadDV(v.FS, d.DataFile)
		if err != nil {
			return fmt.Errorf("deletion vector %s: %w", d.FilePath(), err)
		}
		for pos := range vector.Positions() {
			remove(int64(pos))
		}
		return nil
	}
	positions, err := v.positionDeletes(ctx, d)
	for _, pos := range positions[f.FilePath()] {
		remove(pos)
	}
	return err
}

// positionDeletes returns the positions in a delete file, by data file.
func (v *View) positionDeletes(ctx context.Context, d *File) (map[string][]int64, error) {
	return v.positions.get(d.FilePath(), func() (map[string][]int64, error) {
		byPath, target := map[string][]int64{}, Target(d)
		fields := iceberg.PositionalDeleteSchema.Fields()
		if target != "" { // The paths are all the same, and are most of the work.
			fields = fields[1:]
		}
		for rec, err := range v.Raw(ctx, d, iceberg.NewSchema(0, fields...)) {
			if err != nil {
				return nil, err
			}
			positions := rec.Column(len(fields) - 1).(*array.Int64).Values()
			if target != "" {
				byPath[target] = append(byPath[target], positions...)
				continue
			}
			paths, path := rec.Column(0).(*array.String), ""
			for row, pos := range positions {
				if paths.Value(row) != path {
					path = strings.Clone(paths.Value(row))
				}
				byPath[path] = append(byPath[path], pos)
			}
		}
		return byPath, nil
	})
}

// equalityDeletes is the contents of one equality delete file.
type equalityDeletes struct {
	schema *iceberg.Schema
	rows   map[rowkey.Hash]bool
}

func (v *View) equalityDeletes(ctx context.Context, d *File) (*equalityDeletes, error) {
	return v.equality.get(d.FilePath(), func() (*equalityDeletes, error) {
		schema, err := v.equalitySchema(d)
		if err != nil {
			return nil, err
		}
		eq := &equalityDeletes{schema: schema, rows: map[rowkey.Hash]bool{}}
		return eq, v.hashRows(ctx, d, schema, func(_ int64, h rowkey.Hash) { eq.rows[h] = true })
	})
}

// equalitySchema returns the columns that d compares, which still count after
// they have been dropped from the table.
func (v *View) equalitySchema(d *File) (*iceberg.Schema, error) {
	ids := map[int]iceberg.Void{}
	for _, id := range d.EqualityFieldIDs() {
		ids[id] = iceberg.Void{}
	}
	schemas := append(v.Meta.Schemas(), v.Schema)
	for i := len(schemas) - 1; i >= 0 && len(ids) > 0; i-- {
		complete := true
		for id := range ids {
			_, ok := schemas[i].FindFieldByID(id)
			complete = complete && ok
		}
		if complete {
			return iceberg.PruneColumns(schemas[i], ids, true)
		}
	}
	return nil, fmt.Errorf("equality delete file %s compares fields %v, which no schema of the table has",
		d.FilePath(), d.EqualityFieldIDs())
}

func (v *View) applyEqualityDeletes(
	ctx context.Context, f *File, group []*equalityDeletes, remove func(pos int64),
) error {
	return v.hashRows(ctx, f, group[0].schema, func(pos int64, h rowkey.Hash) {
		for _, eq := range group {
			if eq.rows[h] {
				remove(pos)
				return
			}
		}
	})
}

func (v *View) hashRows(
	ctx context.Context, f *File, schema *iceberg.Schema, visit func(pos int64, h rowkey.Hash),
) error {
	return eachHash(v.Raw(ctx, f, schema), visit)
}

// eachHash visits the hash of each of rows, which it counts from 0.
func eachHash(rows batch.Seq, visit func(pos int64, h rowkey.Hash)) error {
	var pos int64
	var hashes []rowkey.Hash
	return batch.Each(rows, func(rec arrow.RecordBatch) error {
		encoder, err := rowkey.New(rec.Columns()...)
		if err != nil {
			return err
		}
		hashes = encoder.Hashes(hashes[:0])
		for _, h := range hashes {
			visit(pos, h)
			pos++
		}
		return nil
	})
}
