package merge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/spool"
	"github.com/medallion/medallion/internal/rows/structs"
	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/draft"
	"github.com/medallion/medallion/internal/table/keyindex"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/lake"
)

// A Result is what a merge did.
type Result struct {
	// Inserted is the number of new keys or, with History, of new versions.
	Inserted int64 `json:"inserted"`
	// Updated is the number of rows replaced or, with History, given a new end.
	Updated int64 `json:"updated"`
	// Unchanged is the number of source rows that repeat a version or the values of
	// the table's row, or of an earlier source row.
	Unchanged int64 `json:"unchanged"`
	// Stale is the number of source rows with a lower version than the table's row
	// or another source row.
	Stale int64 `json:"stale"`
	// Deleted is the number of rows removed and tombstones written.
	Deleted int64 `json:"deleted"`
	// Skipped is the number of source rows left out by InsertOnly or UpdateOnly, and
	// of deletes that found no row.
	Skipped int64 `json:"skipped"`

	// RowsCopied is the number of unchanged rows that copy-on-write wrote again.
	RowsCopied int64 `json:"rows_copied"`
	// DataFilesRead is the number of the table's data files that had to be opened.
	DataFilesRead int64 `json:"data_files_read"`
}

// Stats returns the result in the form that a pipeline reports.
func (r Result) Stats() medallion.Stats {
	return medallion.Stats{
		Inserted:  r.Inserted,
		Updated:   r.Updated,
		Unchanged: r.Unchanged,
		Stale:     r.Stale,
		Deleted:   r.Deleted,
	}
}

// Progress is how far a merge has come. After a conflict it may start over.
type Progress struct {
	// Phase is "read", which counts source rows, "match", which counts lookups in
	// data files, or "write", which counts rows.
	Phase string

	// Total is 0 while it is not known.
	Done, Total int64
}

// Rows merges a stream of rows into a table, in one commit.
func Rows(ctx context.Context, table *lake.Table, rows array.RecordReader, cfg Config) (Result, error) {
	if table == nil {
		return Result{}, errors.New("merge: the table is nil")
	}
	t := (*commit.Table)(table)
	if err := batch.CheckReader(rows); err != nil {
		return Result{}, t.Wrap("merge", err)
	}
	if err := cfg.validate(); err != nil {
		return Result{}, t.Wrap("merge", err)
	}
	cfg.MemoryBudget = cmp.Or(cfg.MemoryBudget, defaultBudget)
	kept := spool.New(cfg.MemoryBudget/2, cfg.SpillDir)
	if !t.Joined() {
		defer kept.Close()
	}

	var j *job
	err := t.Transact(ctx, func(tx *commit.Tx) error {
		if t.Joined() { // A repair needs the rows until the transaction is over.
			tx.Defer(kept.Close)
		}
		j = &job{cfg: &cfg, tx: tx, source: kept}
		return j.stage(ctx, rows)
	})
	if err != nil {
		return Result{}, t.Wrap("merge", err)
	}
	return j.result, nil
}

// Structs is [Rows] for structs, whose columns are as
// [medallion.SchemaOf] describes.
func Structs[T any](ctx context.Context, table *lake.Table, rows []T, cfg Config) (Result, error) {
	r, err := structs.Reader(ctx, rows)
	if err != nil {
		return Result{}, fmt.Errorf("merge: %w", err)
	}
	defer r.Release()
	return Rows(ctx, table, r, cfg)
}

// A job is the merge of one transaction.
type job struct {
	*columns
	cfg    *Config
	tx     *commit.Tx
	source *spool.Spool // the valid source rows, kept from one attempt to the next

	// What is staged, and the view that it was planned on.
	view   *scan.View
	draft  *draft.Draft
	result Result

	none array.RecordReader // a source with no more rows
}

// stage merges rows, and offers to repair that.
func (j *job) stage(ctx context.Context, rows array.RecordReader) (err error) {
	if j.columns, err = bind(j.cfg, j.tx.Workspace(), rows.Schema()); err != nil {
		return err
	}
	if j.scope != nil {
		if err := j.tx.Need(commit.Undivided, j.cfg.sweeper()); err != nil {
			return err
		}
	}
	if err := j.mergeAll(ctx, rows); err != nil || j.cfg.DryRun {
		return err
	}
	if j.evolved {
		j.tx.SetSchema(j.schema)
	}
	if j.cfg.History.Dumps { // A rival's keys alone do not tell what a dump does.
		return nil
	}
	if j.none, err = array.NewRecordReader(rows.Schema(), nil); err != nil {
		return err
	}
	j.tx.Defer(j.none.Release)
	j.tx.Offer(commit.Write{Rows: rows, Stats: j.result.Stats(), Repair: j.repair})
	return nil
}

// head returns the view of the transaction's head, with the merge's schema.
func (j *job) head() *scan.View {
	view := j.tx.Workspace()
	if j.evolved {
		return view.At(view.Snapshot, j.schema)
	}
	return view
}

// mergeAll stages the merge of the kept rows and of those that remain of rows.
func (j *job) mergeAll(ctx context.Context, rows array.RecordReader) error {
	a := &attempt{cfg: j.cfg, columns: j.columns, view: j.head(), source: j.source}
	live, err := a.view.List(ctx)
	if err != nil {
		return err
	}
	for _, f := range live.Data {
		a.files = append(a.files, &target{File: f})
	}
	changed, err := a.settleAll(ctx, j.tx, rows)
	if err != nil {
		return err
	}
	var removed []*scan.File
	var added []iceberg.DataFile
	j.view, j.draft = a.view, draft.New()
	if !j.cfg.DryRun && (len(changed) > 0 || a.inserts() > 0) {
		if removed, added, err = a.apply(ctx, changed, j.draft); err != nil {
			return err
		}
	}
	if fresh := a.dumps.fresh; len(fresh) > 0 && !j.cfg.DryRun {
		j.tx.SetSummary(commit.DumpKey, strconv.FormatInt(slices.Max(fresh), 10))
	}
	j.result = a.outcome()
	return j.swap(removed, added)
}

func (j *job) swap(removed []*scan.File, added []iceberg.DataFile) error {
	if len(removed)+len(added) > 0 {
		j.tx.SetProperty(keyindex.Property, j.index.String())
	}
	return j.tx.Swap(removed, added)
}

// An attempt is a merge of some rows against some files of one snapshot.
type attempt struct {
	*columns
	cfg    *Config
	view   *scan.View
	source *spool.Spool

	files []*target
	plan
	dumps  dumps
	result Result

	progressMu sync.Mutex
	progress   Progress
}

// settleAll makes the plan, and returns the files that it changes.
func (a *attempt) settleAll(ctx context.Context, tx *commit.Tx, rows array.RecordReader) ([]change, error) {
	if err := a.compare(ctx, rows); err != nil {
		return nil, err
	}
	if err := a.checkPlan(tx); err != nil {
		return nil, err
	}
	return a.changedFiles(ctx)
}

func (a *attempt) outcome() Result {
	result := a.result
	for _, f := range a.files {
		if f.opened.Load() {
			result.DataFilesRead++
		}
	}
	return result
}

// checkPlan tells whoever supplies the rows what the plan takes for granted about them.
func (a *attempt) checkPlan(tx *commit.Tx) error {
	if a.missing > 0 {
		if err := tx.Need(commit.Complete, a.cfg.sweeper()); err != nil {
			return err
		}
	}
	if a.byOrder {
		return tx.Need(commit.ArrivalOrder, "the choice between rows of equal version")
	}
	return nil
}

// compare reads the source and fills in the plan.
func (a *attempt) compare(ctx context.Context, rows array.RecordReader) error {
	keys := newBuckets(a.cfg.MemoryBudget, a.cfg.SpillDir)
	defer keys.close()
	bounds, err := a.read(ctx, rows, keys)
	if err != nil {
		return err
	}
	candidates, err := a.candidates(bounds)
	if err != nil {
		return err
	}

	if err := a.dateDumps(ctx); err != nil {
		return err
	}

	a.plan = newPlan(a.source.Rows())
	passes := keys.passes()
	a.begin("match", int64(len(passes)*len(candidates)))
	for _, buckets := range passes {
		p, err := keys.load(ctx, buckets)
		if err != nil {
			return err
		}
		found, err := a.match(ctx, p, candidates)
		if err != nil {
			return err
		}
		if err := a.decide(ctx, p, found); err != nil {
			return err
		}
	}
	switch {
	case a.cfg.History.Dumps:
		return a.closeMissing(ctx)
	case a.scope != nil:
		return a.deleteMissing(ctx)
	}
	return nil
}

func (a *attempt) begin(phase string, total int64) {
	a.progress = Progress{Phase: phase, Total: total}
	a.advance(0)
}

func (a *attempt) advance(n int64) {
	if a.cfg.OnProgress == nil {
		return
	}
	a.progressMu.Lock()
	defer a.progressMu.Unlock()
	a.progress.Done += n
	a.cfg.OnProgress(a.progress)
}
