package flow

import (
	"context"
	"fmt"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/deadletter"
	"github.com/medallion/medallion/derive"
	"github.com/medallion/medallion/internal/runlog"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/latedata"
	"github.com/medallion/medallion/maintenance"
	"github.com/medallion/medallion/merge"
	"github.com/medallion/medallion/pipeline"
	"github.com/medallion/medallion/source"
)

// A Table declares one table of a flow. [Files], [Ingest], [Existing], [Append], [Merge],
// [Derive], [Rollup] and [Recompute] each make one. Any fault in it is reported by [Open].
type Table struct {
	name   string
	how    kind
	schema *arrow.Schema
	inputs []string
	opts   Options
	err    error

	// inPlace is whether its rows are updated or deleted.
	inPlace bool

	// merge is zero unless it is declared by [Merge].
	merge merge.Config

	// wire gives a node whose table exists the functions that fill it.
	wire func(ctx context.Context, n *node) error
}

// A kind is a way in which a table is made. The stored graph has these words.
type kind string

const (
	byFiles     kind = "files"
	byIngest    kind = "ingest"
	byOthers    kind = runlog.Existing
	byAppend    kind = "append"
	byMerge     kind = "merge"
	byDerive    kind = "derive"
	byRollup    kind = "rollup"
	byRecompute kind = "recompute"
)

func (k kind) readsTable() bool { return k == byAppend || k == byMerge }
func (k kind) isStage() bool    { return k == byFiles || k == byIngest || k.readsTable() }

func tableOf[T any](name string, how kind, inputs ...string) Table {
	schema, err := medallion.SchemaOf[T]()
	return Table{name: name, how: how, schema: schema, inputs: inputs, err: err}
}

// takesOnlyNew reports whether it stops at an update or a delete in its input.
func (t Table) takesOnlyNew() bool {
	return t.how.readsTable() && !t.opts.Read.Rewrites && !t.opts.Read.Rescan && t.opts.Stage == nil
}

// removesRows reports whether its merge takes deletes, and keeps no trace of them.
func (t Table) removesRows() bool {
	deletes := t.merge.Deletes
	return deletes.Column != "" && !deletes.Tombstones && t.merge.History == merge.History{}
}

// With returns the declaration with options, in place of any that it had.
func (t Table) With(opts Options) Table {
	t.opts = opts
	return t
}

// Options replace the defaults of one table.
type Options struct {
	// These are as in [lake.TableConfig], and apply when the table is created. Properties
	// add to the flow's.
	PartitionBy   []string
	SortBy        []string
	FormatVersion int
	Properties    map[string]string

	// KeepSchema leaves an existing table's columns as they are. By default they follow the struct.
	KeepSchema bool

	// Maintenance replaces the flow's policy, for the table and those that serve it.
	// NoMaintenance leaves them to something else.
	Maintenance   *maintenance.Policy
	NoMaintenance bool

	// Limits replace the flow's.
	Limits pipeline.Limits

	// Checkpoint names the table's checkpoint, its reader and the stage of its dead letters.
	// The default is the table's name or, for [Recompute], its input's. Set it to carry on
	// from an earlier name.
	Checkpoint string

	// Files configures the source of [Files], but for Path.
	Files source.FilesConfig

	// Read configures how [Append] and [Merge] read their input, but for Table.
	Read source.TableConfig

	// DeadLetters names the table for bad records. The default is the table's own name and
	// "_dead_letters". With NoDeadLetters a bad record fails the run, as it does by default
	// where raw records are only copied. MaxDeadLetters fails a run that rejects too many.
	DeadLetters    string
	NoDeadLetters  bool
	MaxDeadLetters deadletter.Limit

	// Replay selects and repairs the letters of a replay. By default all go as they are.
	Replay deadletter.ReplayConfig

	// Version numbers the logic of [Derive] or [Rollup]. Raise it to have the table rebuilt.
	Version int

	// Each of these has the last word on what the flow has configured, for the kinds of table
	// that use it. It is called twice, since [Open] first tries everything on an empty lake.
	Stage     func(ctx context.Context, l *lake.Lake, s *pipeline.Stage) error
	Derive    func(*derive.Config)
	Rollup    func(*derive.RollupConfig)
	Recompute func(*latedata.DynamicConfig)
}

// Existing declares a table that something else writes, such as an appender, another flow or
// another engine, so that it can be an input. It must exist and have the columns of T. The
// flow neither changes nor maintains it.
func Existing[T any](name string) Table {
	t := tableOf[T](name, byOthers)
	t.wire = func(ctx context.Context, n *node) error {
		n.try = func(ctx context.Context) error {
			_, err := lake.ReadStructs[T](ctx, n.target, lake.Query{})
			return err
		}
		if n.flow.cfg.Source == nil {
			return nil
		}
		return n.wireIngest(ctx, nil, nil)
	}
	return t
}

// Step takes what a step's constructor returns, so that a list of tables can call that:
//
//	flow.Step(dedup.New(dedup.Config{Key: []string{"id"}}))
//
// [Open] reports the error.
func Step(step medallion.Step, err error) medallion.Step {
	if err != nil {
		return failedStep{err}
	}
	return step
}

type failedStep struct{ err error }

func (f failedStep) Process(context.Context, arrow.RecordBatch) (arrow.RecordBatch, error) {
	return nil, f.err
}

// fault names the table in an error, which may be nil.
func (t Table) fault(err error) error {
	switch {
	case err == nil:
		return nil
	case strings.Contains(err.Error(), fmt.Sprintf(": table %q: ", t.name)):
		return fmt.Errorf("flow: %w", err)
	}
	return fmt.Errorf("flow: table %q: %w", t.name, err)
}
