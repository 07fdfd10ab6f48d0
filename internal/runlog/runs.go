package runlog

import (
	"context"
	"errors"
	"iter"
	"strings"
	"time"

	"github.com/medallion/medallion/lake"
)

// RunsTable has a row for each task of each recorded run.
const RunsTable = Namespace + ".runs"

const maxErrorBytes = 4096

// A Task is what one task did in one run.
type Task struct {
	Format int32  `arrow:"format" json:"-"`
	Flow   string `arrow:"flow" json:"flow"`

	// Run is the time at which the run began, which all of its tasks share.
	Run time.Time `arrow:"run" json:"run"`

	// Position is the task's place in the run.
	Position int32 `arrow:"position" json:"-"`

	Name    string     `arrow:"task" json:"task"`
	Table   string     `arrow:"table_name" json:"table"`
	Status  string     `arrow:"status" json:"status"`
	Start   *time.Time `arrow:"started_at" json:"started_at"` // nil if it was skipped
	Seconds float64    `arrow:"seconds" json:"seconds"`
	Retries int64      `arrow:"retries" json:"retries"`

	Read        int64 `arrow:"read" json:"read"`
	Inserted    int64 `arrow:"inserted" json:"inserted"`
	Updated     int64 `arrow:"updated" json:"updated"`
	Deleted     int64 `arrow:"deleted" json:"deleted"`
	DeadLetters int64 `arrow:"dead_letters" json:"dead_letters"`

	// Stats has all counts, as the JSON of medallion.Stats.
	Stats string `arrow:"stats" json:"-"`

	// Before and After are the table's snapshots around the task, where it had any.
	Before *int64 `arrow:"snapshot_before" json:"snapshot_before"`
	After  *int64 `arrow:"snapshot_after" json:"snapshot_after"`

	Error *string `arrow:"error" json:"error,omitempty"`
}

// Record adds the tasks of one run. It drops the flow's runs of the days that ended more
// than keep before that one.
func Record(ctx context.Context, l *lake.Lake, tasks []Task, keep time.Duration) error {
	t, err := lake.EnsureTableOf[Task](ctx, l, RunsTable, lake.TableConfig{PartitionBy: []string{"day(run)"}})
	if err != nil {
		return err
	}
	for i := range tasks {
		tasks[i].Format, tasks[i].Position = format, int32(i)
		if text := tasks[i].Error; text != nil {
			tasks[i].Error = new(strings.ToValidUTF8((*text)[:min(len(*text), maxErrorBytes)], "\uFFFD"))
		}
	}
	if _, err := lake.AppendStructs(ctx, t, tasks); err != nil {
		return err
	}
	firstDay := tasks[0].Run.Add(-keep).Truncate(24 * time.Hour)
	old := lake.And(lake.Equal("flow", tasks[0].Flow), lake.Range("run", nil, firstDay))
	_, err = lake.ReplaceStructs[Task](ctx, t, old, nil)
	return errors.Join(err, tidy(ctx, t))
}

// Tasks returns all that is recorded, in no order.
func Tasks(ctx context.Context, l *lake.Lake) iter.Seq2[Task, error] {
	return func(yield func(Task, error) bool) {
		t, err := existing(ctx, l, RunsTable)
		if err != nil {
			yield(Task{}, err)
		}
		if t == nil {
			return
		}
		for task, err := range lake.StreamStructs[Task](ctx, t, lake.Query{}) {
			if err == nil {
				err = checkFormat(RunsTable, task.Format)
			}
			if !yield(task, err) || err != nil {
				return
			}
		}
	}
}
