package main

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/merge"
	"github.com/medallion/medallion/source"
)

var mergeOnRead = lake.TableConfig{Properties: map[string]string{"write.merge.mode": string(merge.MergeOnRead)}}

// inputs holds TPC-H's tables by name.
type inputs map[string]*lake.Table

func read(ctx context.Context, dir, name string) (array.RecordReader, error) {
	return source.ReadFiles(ctx, []string{filepath.Join(dir, name+".parquet")}, source.ReadConfig{})
}

func loadInputs(ctx context.Context, l *lake.Lake, dir string) (in inputs, err error) {
	in = inputs{}
	for _, name := range []string{"customer", "orders", "lineitem"} {
		if in[name], err = load(ctx, l, dir, name); err != nil {
			return nil, err
		}
	}
	return in, nil
}

func load(ctx context.Context, l *lake.Lake, dir, name string) (*lake.Table, error) {
	rows, err := read(ctx, dir, name)
	if err != nil {
		return nil, err
	}
	defer rows.Release()
	t, err := l.EnsureTable(ctx, "tpch."+name, rows.Schema(), mergeOnRead)
	if err != nil {
		return nil, err
	}
	_, err = t.Append(ctx, rows)
	return t, err
}

// refresh deletes a round's old orders from a table and inserts its new ones.
func (in inputs) refresh(ctx context.Context, dir, name string, round int) error {
	r, err := read(ctx, dir, fmt.Sprintf("%s-keys-%d", name, round))
	if err != nil {
		return err
	}
	defer r.Release()
	keys, err := batch.Collect(ctx, r.Schema(), batch.All(ctx, r))
	if err != nil {
		return err
	}
	defer keys.Release()
	rows, err := read(ctx, dir, fmt.Sprintf("%s-new-%d", name, round))
	if err != nil {
		return err
	}
	defer rows.Release()
	_, err = merge.Replace(ctx, in[name], lake.Keys(keys), rows, merge.ReplaceConfig{})
	return err
}
