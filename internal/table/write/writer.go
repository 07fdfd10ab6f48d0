// Package write is the one writer of data and delete files.
//
// It groups rows by partition, checks them, and proves that the rows written
// equal the rows given. iceberg-go's writers are not used: they lose errors in
// a race, store NULL as 0 in a required column, and build paths from values.
//
// Each row group is encoded on its own, in memory, and then spliced into its
// file. So one file is encoded on all cores, and a rewrite can take over column
// chunks of the old file without decoding them.
package write

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
	"golang.org/x/sync/errgroup"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/parallel"
	"github.com/medallion/medallion/internal/table/filter"
	"github.com/medallion/medallion/internal/table/keyindex"
	"github.com/medallion/medallion/internal/table/partition"
	"github.com/medallion/medallion/internal/table/scan"
)

const (
	// maxOpen bounds the files that are open at once.
	maxOpen = 128

	// idleRows is how many rows may go to other partitions before a file is
	// finished. Input in time order then holds the index of few files at once.
	idleRows = 2 << 20
)

// Options adjust a [Writer]. The zero value follows the table.
type Options struct {
	// Schema replaces the view's, for a commit that changes it.
	Schema *iceberg.Schema

	// Lineage adds the two row lineage columns, in a table of format 3, for rows
	// that keep their identity. See [LineageSchema].
	Lineage bool

	// Index replaces the table's key index.
	Index *keyindex.Spec

	// TargetFileSize replaces write.target-file-size-bytes.
	TargetFileSize int64

	// SortOrderID records that the rows arrive in that order.
	SortOrderID int
}

// LineageSchema returns the columns to read and write so that rows keep their
// lineage: schema itself, unless the table has format 3.
func LineageSchema(meta table.Metadata, schema *iceberg.Schema) *iceberg.Schema {
	if meta.Version() < 3 {
		return schema
	}
	return iceberg.SchemaWithRowLineage(schema)
}

// A Writer writes data files in the table's current partition spec. It is safe
// for concurrent use. Rows of one partition keep the order of their Write calls.
type Writer struct {
	*format
	view       *scan.View
	spec       *partition.Spec
	index      *keyindex.Spec
	targetSize int64

	ctx    context.Context
	cancel context.CancelFunc
	jobs   *errgroup.Group

	// cores has a token for each job that is encoding. If all jobs shared the cores, they
	// would end together, and then wait for the disk together.
	cores chan struct{}

	mu      sync.Mutex
	streams map[string]*stream
	waiting backlog
	open    map[*stream]bool // those whose jobs may leave a file open
	rowsIn  int64

	doneMu sync.Mutex
	done   []finished
}

// finished is what remains of a file. Its footer can take a megabyte.
type finished struct {
	entry  iceberg.DataFile
	serial int64
}

// A stream is the rows of one partition on their way into files.
type stream struct {
	part        partition.Value
	pending     []share
	runs        scan.Runs // of pending, if those are copied
	rows, bytes int64
	lastWrite   int64 // rowsIn when it last got a row

	turn chan struct{} // closed when the last job has finished with file
	file *dataFile
}

// New returns a writer. The caller must call Close or Abort.
func New(ctx context.Context, view *scan.View, opts Options) (*Writer, error) {
	schema := cmp.Or(opts.Schema, view.Schema)
	w := &Writer{
		view:       view,
		spec:       partition.Resolve(view.Meta.PartitionSpec(), schema),
		index:      cmp.Or(opts.Index, keyindex.TableSpec(view.Meta, schema)),
		targetSize: cmp.Or(opts.TargetFileSize, TargetFileSize(view.Meta)),
		cores:      make(chan struct{}, runtime.GOMAXPROCS(0)),
		streams:    map[string]*stream{},
		open:       map[*stream]bool{},
	}
	if opts.Lineage {
		schema = LineageSchema(view.Meta, schema)
	}
	var err error
	if w.format, err = newFormat(view.Meta, schema); err != nil {
		return nil, err
	}
	w.sortOrderID = opts.SortOrderID
	ctx, w.cancel = context.WithCancel(ctx)
	w.jobs, w.ctx = errgroup.WithContext(ctx)
	w.jobs.SetLimit(runtime.GOMAXPROCS(0) + 2) // The extra ones wait for their turn or for the disk.
	return w, nil
}

// TargetFileSize returns the size at which a table's writers start a new file.
func TargetFileSize(meta table.Metadata) int64 {
	size := meta.Properties().GetInt(table.WriteTargetFileSizeBytesKey, table.WriteTargetFileSizeBytesDefault)
	return int64(max(1, size))
}

// All writes a stream of rows and returns the files.
func All(ctx context.Context, view *scan.View, opts Options, rows batch.Seq) ([]iceberg.DataFile, error) {
	w, err := New(ctx, view, opts)
	if err != nil {
		return nil, err
	}
	defer w.Abort()
	if err := batch.Each(rows, w.Write); err != nil {
		return nil, err
	}
	return w.Close()
}

// Write borrows rec, and matches its columns to the table's by name. Its rows arrive
// with this commit.
func (w *Writer) Write(rec arrow.RecordBatch) error { return w.write(rec, nil) }

// Copy writes rows that arrived earlier, at the places that runs gives for them.
func (w *Writer) Copy(rows batch.Seq, runs scan.Runs) error {
	runs = slices.Clone(runs)
	return batch.Each(rows, func(rec arrow.RecordBatch) error {
		own := runs.Take(rec.NumRows())
		if own.Rows() != rec.NumRows() {
			return errors.New("more rows were copied than the old files have live")
		}
		return w.write(rec, own)
	})
}

// CopyFile copies the rows of a data file of the view, but for those at some positions.
func (w *Writer) CopyFile(ctx context.Context, f *scan.File, gone scan.Positions) error {
	runs, err := w.view.Runs(ctx, f)
	if err != nil {
		return err
	}
	return w.Copy(w.view.Without(ctx, f, w.schema, gone), runs.Without(gone))
}

// CopyOthers copies the live rows of a data file of the view that do not match where.
func (w *Writer) CopyOthers(ctx context.Context, f *scan.File, where *filter.Bound) error {
	gone, err := w.view.Matches(ctx, f, where)
	if err != nil {
		return err
	}
	deleted, err := w.view.Deleted(ctx, f)
	if err != nil {
		return err
	}
	gone.AddAll(deleted)
	return w.CopyFile(ctx, f, gone)
}

func (w *Writer) write(rec arrow.RecordBatch, runs scan.Runs) error {
	rec, err := Conform(w.ctx, rec, w.schema, w.arrow)
	if err != nil {
		return w.cause(err)
	}
	defer rec.Release()
	if err := check(w.arrow, rec.Columns()); err != nil {
		return err
	}
	parts, err := w.spec.Split(w.schema, rec)
	if err != nil {
		return err
	}
	sizes := batch.RowSizes(rec)

	w.mu.Lock()
	defer w.mu.Unlock()
	from, err := w.waiting.admit(w.ctx, rec)
	if err != nil {
		return err
	}
	w.rowsIn += rec.NumRows()
	for _, part := range parts {
		s := w.stream(part.Value, runs != nil)
		var own scan.Runs
		if runs != nil {
			own = runs.Pick(part.Rows)
		}
		w.buffer(s, share{from, part.Rows}, sizes, own)
	}
	w.waiting.leave(from)
	for s := range w.open {
		if w.rowsIn-s.lastWrite > idleRows {
			w.flush(s, true)
		}
	}
	if w.waiting.isFull() {
		err = w.relieve()
	}
	return w.cause(cmp.Or(err, w.ctx.Err()))
}

// buffer adds rows to a stream, and writes each row group that they fill. sizes has
// the size of each row of their source.
func (w *Writer) buffer(s *stream, added share, sizes []int64, runs scan.Runs) {
	s.lastWrite = w.rowsIn
	for rows := added.rows; len(rows) > 0; {
		fitting := rows[:min(int64(len(rows)), w.groupRows-s.rows)]
		var n, size int64
		for _, row := range fitting {
			n++
			size += sizes[row]
			if s.bytes+size >= w.groupBytes {
				break
			}
		}
		added.users++
		s.pending = append(s.pending, share{added.source, rows[:n]})
		rows = rows[n:]
		s.runs = s.runs.Append(runs.Take(n)...)
		s.rows += n
		s.bytes += size
		w.waiting.bytes += size
		if s.rows == w.groupRows || s.bytes >= w.groupBytes {
			w.flush(s, false)
		}
	}
}

// cause prefers the error of a failed job to the cancellation that followed it.
func (w *Writer) cause(err error) error {
	if err != nil && w.ctx.Err() != nil {
		return context.Cause(w.ctx)
	}
	return err
}

// stream returns where the rows of a partition go. Copied rows and new ones never
// share a file.
func (w *Writer) stream(part partition.Value, copied bool) *stream {
	key := "new " + part.Key
	if copied {
		key = "copied " + part.Key
	}
	s := w.streams[key]
	if s == nil {
		s = &stream{part: part, turn: make(chan struct{})}
		close(s.turn)
		w.streams[key] = s
	}
	return s
}

// flush starts a job that writes the pending rows of s as one row group.
func (w *Writer) flush(s *stream, last bool) {
	noRoom := !w.open[s] && len(w.open) == maxOpen
	last = last || noRoom
	if last {
		delete(w.open, s)
	} else {
		w.open[s] = true
	}
	rows, runs := w.waiting.take(s.pending), s.runs
	previous, turn := s.turn, make(chan struct{})
	w.waiting.bytes -= s.bytes
	s.pending, s.runs = nil, nil
	s.rows, s.bytes = 0, 0
	s.turn = turn

	w.jobs.Go(func() (err error) {
		defer func() {
			if err == nil { // After an error the next job ends through the context.
				close(turn)
			}
		}()
		defer parallel.Recover(&err)
		var g *group
		if len(rows.recs) > 0 {
			if g, err = w.encodeRows(rows); err != nil {
				return err
			}
			g.runs = runs
		}
		select {
		case <-previous:
			return w.appendGroup(s, g, last)
		case <-w.ctx.Done():
			return context.Cause(w.ctx)
		}
	})
}

// encodeRows releases rows, and returns them as a row group.
func (w *Writer) encodeRows(rows selection) (*group, error) {
	defer rows.release()
	w.cores <- struct{}{}
	defer func() { <-w.cores }()
	if err := w.ctx.Err(); err != nil {
		return nil, context.Cause(w.ctx)
	}
	recs, err := rows.batches(w.ctx)
	defer batch.Release(recs)
	if err != nil {
		return nil, err
	}
	columns := make([][]arrow.Array, w.arrow.NumFields())
	for i := range columns {
		columns[i] = batch.Column(recs, i)
	}
	g, err := w.encode(columns)
	if err != nil || w.index == nil {
		return g, err
	}
	g.index = w.index.NewRows(int(g.rows))
	for _, rec := range recs {
		if g.index, err = w.index.Encode(g.index, rec.Columns()); err != nil {
			return nil, err
		}
	}
	return g, nil
}

func (w *Writer) appendGroup(s *stream, g *group, last bool) (err error) {
	if g != nil {
		if s.file == nil {
			if s.file, err = w.create(s.part, g); err != nil {
				return err
			}
		}
		if err := s.file.append(g); err != nil {
			return err
		}
	}
	if s.file == nil || !last && s.file.size < w.targetSize {
		return nil
	}
	file := s.file
	s.file = nil
	return w.finish(file)
}

// create begins a file for a row group, and others of its kind.
func (w *Writer) create(part partition.Value, first *group) (*dataFile, error) {
	suffix := ""
	if first.runs != nil {
		suffix = scan.CopySuffix
	}
	return createFile(w.view, w.format, part, w.index, suffix)
}

func (w *Writer) finish(file *dataFile) error {
	if err := file.finish(iceberg.EntryContentData, nil); err != nil {
		return err
	}
	w.doneMu.Lock()
	defer w.doneMu.Unlock()
	w.done = append(w.done, finished{file.entry, file.serial})
	return nil
}

// Close writes what remains, and returns the files in the order they were begun.
func (w *Writer) Close() ([]iceberg.DataFile, error) {
	defer w.Abort()
	w.mu.Lock()
	for _, key := range slices.Sorted(maps.Keys(w.streams)) {
		w.flush(w.streams[key], true)
	}
	w.mu.Unlock()
	if err := w.jobs.Wait(); err != nil {
		return nil, err
	}
	slices.SortFunc(w.done, func(a, b finished) int { return cmp.Compare(a.serial, b.serial) })
	files := make([]iceberg.DataFile, len(w.done))
	for i, file := range w.done {
		files[i] = file.entry
	}
	return files, CheckRows(w.rowsIn, files)
}

// CheckRows proves that files hold so many rows.
func CheckRows(want int64, files []iceberg.DataFile) error {
	if written := Rows(files); written != want {
		return fmt.Errorf("%d rows were to be written but %d were", want, written)
	}
	return nil
}

// Abort stops the writer and frees what it holds; after Close it does nothing.
// The files are removed with the rest of the attempt, by the view's FS.
func (w *Writer) Abort() {
	w.cancel()
	_ = w.jobs.Wait()
	for key, s := range w.streams {
		w.waiting.take(s.pending).release()
		if s.file != nil {
			s.file.abort()
		}
		delete(w.streams, key)
	}
}

// Rows returns the number of rows in files.
func Rows[F iceberg.DataFile](files []F) int64 {
	var rows int64
	for _, f := range files {
		rows += f.Count()
	}
	return rows
}
