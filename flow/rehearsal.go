package flow

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	sqlcatalog "github.com/apache/iceberg-go/catalog/sql"
	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/maintenance"
	"github.com/medallion/medallion/pipeline"
)

// rehearse opens and runs the flow on empty copies of a lake's tables. So each package judges
// its own part of the declaration, and none of their rules is repeated here.
func rehearse(ctx context.Context, l *lake.Lake, cfg Config, ordered []Table) error {
	return inMemory(ctx, func(empty *lake.Lake) error {
		f := &Flow{cfg: cfg, lake: empty, nodes: map[string]*node{}}
		var faults []error
		for _, t := range ordered {
			if !slices.ContainsFunc(t.inputs, func(input string) bool { return f.nodes[input] == nil }) {
				faults = append(faults, t.fault(f.rehearseTable(ctx, l, t)))
			}
		}
		if err := errors.Join(faults...); err != nil {
			return err
		}
		_, err := f.pipeline(ctx, Request{})
		return errors.Join(err, f.checkReaders())
	})
}

func (f *Flow) rehearseTable(ctx context.Context, l *lake.Lake, t Table) error {
	exists, err := copyColumns(ctx, l.Catalog(), f.lake.Catalog(), t.name)
	if err != nil {
		return err
	}
	n, err := f.add(ctx, t)
	if err != nil {
		return err
	}
	policy := n.policy()
	policy.DryRun, policy.Orphans = true, nil
	_, err = maintenance.Run(ctx, n.target, policy)
	if n.try != nil {
		err = errors.Join(err, n.try(ctx))
	}
	if exists && t.how.isStage() {
		err = errors.Join(err, n.checkStart(ctx, l))
	}
	return err
}

// copyColumns gives one catalog an empty table like another's, if that has it.
func copyColumns(ctx context.Context, from, to catalog.Catalog, name string) (exists bool, err error) {
	ident := strings.Split(name, ".")
	if len(ident) < 2 || slices.Contains(ident, "") {
		return false, errors.New("its name is not of the form namespace.table")
	}
	original, err := from.LoadTable(ctx, ident)
	if errors.Is(err, catalog.ErrNoSuchTable) || errors.Is(err, catalog.ErrNoSuchNamespace) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	_ = to.CreateNamespace(ctx, catalog.NamespaceFromIdent(ident), nil) // It may be there.
	version := iceberg.Properties{table.PropertyFormatVersion: strconv.Itoa(max(2, original.Metadata().Version()))}
	_, err = to.CreateTable(ctx, ident, original.Schema(), catalog.WithProperties(version))
	if errors.Is(err, catalog.ErrTableAlreadyExists) { // It serves an earlier table.
		err = nil
	}
	return true, err
}

// inMemory calls use with an empty lake that leaves nothing behind.
func inMemory(ctx context.Context, use func(*lake.Lake) error) error {
	name := rand.Text()
	db, err := sql.Open("sqlite", "file:/"+name+"?vfs=memdb")
	if err != nil {
		return fmt.Errorf("flow: %w", err)
	}
	root := "mem://flow/" + name
	cat, err := sqlcatalog.NewCatalog("rehearsal", db, sqlcatalog.SQLite, iceberg.Properties{"warehouse": root})
	if err == nil {
		err = use(lake.New(cat, lake.Config{}))
	}
	return errors.Join(err, db.Close(), removeAll(ctx, root))
}

func removeAll(ctx context.Context, root string) error {
	files, err := iceio.LoadFS(ctx, nil, root)
	if err != nil {
		return err
	}
	return files.(*iceio.MemFS).WalkDir(root, func(location string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() { // The one error is that there are no files.
			return nil
		}
		return files.Remove(location)
	})
}

// tryStage takes a batch of no rows through a stage. It commits and publishes nothing.
func tryStage(ctx context.Context, s pipeline.Stage, input *arrow.Schema) error {
	tried := errors.New("tried")
	write := s.Write
	if write == nil {
		write = pipeline.Append()
	}
	s.Write = func(ctx context.Context, tx *lake.Table, rows array.RecordReader) (medallion.Stats, error) {
		stats, err := write(ctx, tx, rows)
		if err == nil {
			err = tried
		}
		return stats, err
	}
	s.Source, s.CheckpointStore = noRows{input}, nil
	s.CheckpointRows, s.CheckpointInterval = 0, 0
	_, err := s.Run(ctx)
	if errors.Is(err, tried) {
		return nil
	}
	return errors.Unwrap(err) // The stage's name would repeat the table's.
}

// noRows is a source of one empty batch.
type noRows struct{ schema *arrow.Schema }

func (s noRows) Read(context.Context) (array.RecordReader, error) {
	builder := array.NewRecordBuilder(memory.DefaultAllocator, s.schema)
	defer builder.Release()
	empty := builder.NewRecordBatch()
	defer empty.Release()
	return array.NewRecordReader(s.schema, []arrow.RecordBatch{empty})
}
