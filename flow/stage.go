package flow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/deadletter"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/merge"
	"github.com/medallion/medallion/pipeline"
	"github.com/medallion/medallion/source"
)

// Ingest declares a table of the rows of any source, such as a topic's, after some steps.
func Ingest[T any](name string, from medallion.Source, steps ...medallion.Step) Table {
	t := tableOf[T](name, byIngest)
	t.err = errors.Join(t.err, checkSteps(steps))
	if from == nil {
		t.err = errors.Join(t.err, errors.New("its source is nil"))
	}
	t.wire = func(ctx context.Context, n *node) error { return n.wireIngest(ctx, from, steps) }
	return t
}

// Append declares a table that gains each new row of another, after some steps.
//
// Raw records, which have the columns payload and ingested_at, are first decoded into T. To
// decode them in another way, or into another struct, make a [source.Decoder] one of the steps.
func Append[T any](name, from string, steps ...medallion.Step) Table {
	return stageOf[T](name, byAppend, from, steps, pipeline.Append())
}

// Merge is [Append] for a table into which the rows are merged by key.
func Merge[T any](name, from string, cfg merge.Config, steps ...medallion.Step) Table {
	t := stageOf[T](name, byMerge, from, steps, pipeline.Merge(cfg))
	t.inPlace = !cfg.InsertOnly
	t.merge = cfg
	return t
}

func stageOf[T any](name string, how kind, from string, steps []medallion.Step, write pipeline.Writer) Table {
	t := tableOf[T](name, how, from)
	t.err = errors.Join(t.err, checkSteps(steps))
	t.wire = func(ctx context.Context, n *node) error { return n.wireReader(ctx, steps, write) }
	return t
}

func checkSteps(steps []medallion.Step) (err error) {
	for i, step := range steps {
		if failed, ok := step.(failedStep); ok {
			err = errors.Join(err, failed.err)
		} else if step == nil {
			err = errors.Join(err, fmt.Errorf("step %d is nil", i+1))
		}
	}
	return err
}

// wireIngest takes rows from outside the lake.
func (n *node) wireIngest(ctx context.Context, from medallion.Source, steps []medallion.Step) error {
	if replace := n.flow.cfg.Source; replace != nil {
		from = replace(n.name)
	}
	wantsLetters := len(steps) > 0 || n.opts.DeadLetters != ""
	_, err := n.wireStage(ctx, pipeline.Stage{Source: from, Steps: steps}, wantsLetters)
	return err
}

// wireReader takes the new rows of the table's input.
func (n *node) wireReader(ctx context.Context, steps []medallion.Step, write pipeline.Writer) error {
	input := n.flow.nodes[n.inputs[0]]
	if input.inPlace && n.takesOnlyNew() {
		return fmt.Errorf("it takes only new rows, and those of %q are updated and deleted; use Derive", input.name)
	}
	columns, err := input.target.Schema(ctx)
	if err != nil {
		return err
	}
	cfg := n.opts.Read
	cfg.Table, cfg.Reader = input.target, cmp.Or(cfg.Reader, n.stageName())
	cfg.Columns = n.columnsToRead(columns, steps)
	rows, err := source.NewTable(cfg)
	if err != nil {
		return err
	}
	if steps, err = n.withDecoder(columns, steps); err != nil {
		return err
	}
	stage, err := n.wireStage(ctx, pipeline.Stage{Source: rows, Steps: steps, Write: write}, true)
	if err != nil {
		return err
	}

	n.reader = cfg.Reader
	n.try = func(ctx context.Context) error { return tryStage(ctx, stage, narrowed(columns, cfg.Columns)) }
	n.run = func(ctx context.Context) (medallion.Stats, error) {
		stats, err := stage.Run(ctx)
		if _, isGap := errors.AsType[*source.GapError](err); isGap {
			err = fmt.Errorf("%w; or rebuild %q", err, n.name)
		}
		return stats, err
	}
	n.rebuild = func(ctx context.Context) (medallion.Stats, error) {
		return stage.Backfill(ctx, pipeline.BackfillConfig{Replace: &lake.Filter{}, Restart: true})
	}
	n.backfill = func(since time.Time) (work, error) {
		cfg, err := n.backfillConfig(columns, since)
		return func(ctx context.Context) (medallion.Stats, error) { return stage.Backfill(ctx, cfg) }, err
	}
	return nil
}

func (n *node) stageName() string { return cmp.Or(n.opts.Checkpoint, n.name) }

// backfillConfig removes no row that the backfill is not sure to make again: the input may
// have lost its oldest.
func (n *node) backfillConfig(input *arrow.Schema, since time.Time) (cfg pipeline.BackfillConfig, err error) {
	if !since.IsZero() {
		cfg.Where = lake.Range(arrivalColumn, since, nil)
	}
	switch {
	case !since.IsZero() && !input.HasField(arrivalColumn):
		return cfg, fmt.Errorf("its input has no column %q, so it cannot be backfilled since a time", arrivalColumn)
	case n.how == byMerge:
		return cfg, nil
	case since.IsZero() || !n.schema.HasField(arrivalColumn):
		return cfg, fmt.Errorf("it is appended to, so rebuild it; or give it the column %q, and backfill since a time",
			arrivalColumn)
	}
	cfg.Replace = new(cfg.Where)
	return cfg, nil
}

// wireStage completes a stage, and makes it the table's task.
func (n *node) wireStage(ctx context.Context, stage pipeline.Stage, wantsLetters bool) (_ pipeline.Stage, err error) {
	stage.Name, stage.Target, stage.Clock = n.stageName(), n.target, n.flow.cfg.Clock
	if hook := n.opts.Stage; hook != nil {
		if err := hook(ctx, n.flow.lake, &stage); err != nil {
			return stage, err
		}
		stage.Name, stage.Target = n.stageName(), n.target
	}
	if wantsLetters && !n.opts.NoDeadLetters && stage.DeadLetters == nil {
		if stage.DeadLetters, err = n.newQueue(ctx); err != nil {
			return stage, err
		}
	}
	stage.Steps = append([]medallion.Step{medallion.StepFunc(n.count)}, stage.Steps...)

	n.checkpoint, n.run = stage.Name, stage.Run
	if stage.DeadLetters != nil {
		n.replay = func(ctx context.Context) (medallion.Stats, error) { return stage.Replay(ctx, n.opts.Replay) }
	}
	return stage, nil
}

func (t Table) lettersName() string { return cmp.Or(t.opts.DeadLetters, t.name+"_dead_letters") }

func (n *node) newQueue(ctx context.Context) (*deadletter.Queue, error) {
	letters, err := lake.EnsureTableOf[deadletter.Letter](ctx, n.flow.lake, n.lettersName(), lake.TableConfig{})
	if err != nil {
		return nil, err
	}
	n.letters = letters.Name()
	n.servants = append(n.servants, letters)
	return deadletter.New(deadletter.Config{
		Sink:  deadletter.Table(letters),
		Stage: n.stageName(),
		Limit: n.opts.MaxDeadLetters,
		Clock: n.flow.cfg.Clock,
	})
}

// count is a step that only notes the task's progress.
func (n *node) count(_ context.Context, in arrow.RecordBatch) (arrow.RecordBatch, error) {
	n.rows.Add(in.NumRows())
	in.Retain()
	return in, nil
}
