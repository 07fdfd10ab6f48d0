package medalliontest

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/deadletter"
	"github.com/medallion/medallion/flow"
	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/pipeline"
	"github.com/medallion/medallion/source"
)

// A Flow is a flow in a lake of its own, which takes its input from [Feed] alone.
type Flow struct {
	t     testing.TB
	flow  *flow.Flow
	now   func() time.Time
	feeds map[string]*feed
}

// NewFlow opens a flow. It reads none of the files, topics or existing tables that cfg declares.
func NewFlow(t testing.TB, cfg flow.Config) *Flow {
	t.Helper()
	f := &Flow{t: t, now: time.Now, feeds: map[string]*feed{}}
	if cfg.Clock != nil {
		f.now = cfg.Clock.Now
	}
	cfg.Source = func(table string) medallion.Source {
		f.feeds[table] = &feed{}
		return f.feeds[table]
	}
	var err error
	f.flow, err = flow.Open(Context(t), Lake(t, lake.Config{Clock: cfg.Clock}), cfg)
	check(t, err)
	return f
}

// Feed adds rows to the source of a table that has its rows from outside the flow. The next
// run takes them.
//
// A string is a raw record, such as a line of JSON. A struct becomes one, if the table holds
// raw records. For CSV, feed a [source.Record] with its Header.
func Feed[T any](f *Flow, table string, rows ...T) {
	f.t.Helper()
	to := f.feeds[table]
	if to == nil {
		f.t.Fatalf("medalliontest: %q is not declared by flow.Files, flow.Ingest or flow.Existing", table)
	}
	lines, isText := any(rows).([]string)
	if !isText {
		rec := Batch(f.t, rows...)
		columns, err := f.Table(table).Schema(Context(f.t))
		check(f.t, err)
		isForeign := func(field arrow.Field) bool { return !columns.HasField(field.Name) }
		if !columns.HasField("payload") || !slices.ContainsFunc(rec.Schema().Fields(), isForeign) {
			to.batches = append(to.batches, rec)
			return
		}
		for row := range rows {
			lines = append(lines, string(batch.RowJSON(rec, row)))
		}
	}
	records := make([]source.Record, len(lines))
	file := fmt.Sprintf("feed-%d", len(to.batches)+1)
	for i, line := range lines {
		records[i] = source.Record{Payload: []byte(line), File: file, Line: int64(i + 1), IngestedAt: f.now()}
	}
	to.batches = append(to.batches, Batch(f.t, records...))
}

// Run runs the flow once, and fails the test if a task fails. It takes at most one request.
func (f *Flow) Run(r ...flow.Request) pipeline.Report {
	f.t.Helper()
	report, err := f.flow.Run(Context(f.t), optional(f.t, r))
	check(f.t, err)
	return report
}

// Table returns one of the flow's tables.
func (f *Flow) Table(name string) *lake.Table {
	f.t.Helper()
	table := f.flow.Table(name)
	if table == nil {
		f.t.Fatalf("medalliontest: the flow has no table %q", name)
	}
	return table
}

// AssertRejected checks that a table has a dead letter that waits, whose record contains
// one text and whose reason contains another. If not, it lists the letters that do wait.
func (f *Flow) AssertRejected(table, record, reason string) {
	f.t.Helper()
	letters, stage := f.flow.DeadLetters(table)
	if letters == nil {
		f.t.Fatalf("medalliontest: the flow has no dead letters for %q", table)
	}
	var waiting []string
	for l, err := range deadletter.Table(letters).Letters(Context(f.t)) {
		check(f.t, err)
		if l.ReplayedAt != nil || l.Stage != stage {
			continue
		}
		hasRecord := strings.Contains(string(l.Payload), record) ||
			l.Raw != nil && strings.Contains(string(l.Raw.Payload), record)
		if hasRecord && strings.Contains(l.Reason, reason) {
			return
		}
		waiting = append(waiting, fmt.Sprintf("\n  %q: %s", l.Payload, l.Reason))
	}
	f.t.Errorf("table %q has not rejected a record with %q for a reason with %q; %d letters wait%s",
		table, record, reason, len(waiting), strings.Join(waiting[:min(len(waiting), maxDiffRows)], ""))
}

// A feed is a source of batches. Its position is how many it has handed out.
type feed struct {
	batches []arrow.RecordBatch
	next    int
}

func (s *feed) Name() string { return "feed" }

func (s *feed) Restore(_ context.Context, saved medallion.State, _ medallion.StateFiles) (err error) {
	s.next = 0
	if len(saved.Value) > 0 {
		_, err = fmt.Sscan(string(saved.Value), &s.next)
	}
	return err
}

func (s *feed) Save(context.Context) (medallion.State, error) {
	if s.next == 0 {
		return medallion.State{}, nil
	}
	return medallion.State{Value: fmt.Append(nil, s.next)}, nil
}

func (s *feed) Read(context.Context) (array.RecordReader, error) {
	schema := arrow.NewSchema(nil, nil)
	if s.next < len(s.batches) {
		schema = s.batches[s.next].Schema()
	}
	return batch.Reader(schema, func(yield func(arrow.RecordBatch, error) bool) {
		for more := true; more && s.next < len(s.batches); {
			s.next++
			more = yield(s.batches[s.next-1], nil)
		}
	}), nil
}
