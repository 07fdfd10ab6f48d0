package flow_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/deadletter"
	"github.com/medallion/medallion/derive"
	"github.com/medallion/medallion/flow"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/merge"
	"github.com/medallion/medallion/pipeline"
	"github.com/medallion/medallion/source"
)

type (
	Order struct {
		ID      int64  `arrow:"id"`
		Country string `arrow:"country"`
		Amount  int64  `arrow:"amount"`
		Version int64  `arrow:"version"`
	}
	Sales struct {
		Country string `arrow:"country"`
		Total   int64  `arrow:"total"`
	}
)

var (
	latest = merge.Config{Key: []string{"id"}, Version: []string{"version"}}
	total  = flow.Aggregates{"total": derive.Sum("amount")}
	bronze = flow.Files("bronze.orders", ".")
	gold   = flow.Rollup[Sales]("gold.sales", "silver.orders", total)
)

var identity = derive.Structs(func(_ context.Context, in struct{ Orders []Order }) ([]Order, error) {
	return in.Orders, nil
})

func decoderOf[T any]() medallion.Step {
	return flow.Step(source.NewDecoderOf[T](source.DecoderConfig{}))
}

func silver(steps ...medallion.Step) flow.Table {
	return flow.Merge[Order]("silver.orders", "bronze.orders", latest, steps...)
}

func (o Order) line() string {
	return fmt.Sprintf(`{"id":%d,"country":%q,"amount":%d,"version":%d}`, o.ID, o.Country, o.Amount, o.Version)
}

// times is logic that can be changed between runs.
func times(factor int64) medallion.Step {
	return medallion.Map(func(_ context.Context, o Order) (Order, error) {
		o.Amount *= factor
		return o, nil
	})
}

func atMost(limit int64) medallion.Step {
	return rejecting(func(o Order) bool { return o.Amount > limit })
}

func rejecting[T any](isTooHigh func(T) bool) medallion.Step {
	return deadletter.Map("check", func(_ context.Context, row T) (T, error) {
		if isTooHigh(row) {
			return row, errors.New("the amount is too high")
		}
		return row, nil
	})
}

// A site is a lake, and a folder of input.
type site struct {
	*testing.T
	ctx   context.Context
	lake  *lake.Lake
	cfg   flow.Config
	files int
}

func newSite(t *testing.T) *site {
	clock := medalliontest.NewClock(monday)
	return &site{
		T:    t,
		ctx:  medalliontest.Context(t),
		lake: medalliontest.Lake(t, lake.Config{Clock: clock}),
		cfg:  flow.Config{Name: "shop", Input: t.TempDir(), Clock: clock},
	}
}

func (s *site) clock() *medalliontest.Clock { return s.cfg.Clock.(*medalliontest.Clock) }

func (s *site) deliver(orders ...Order) {
	var lines []string
	for _, o := range orders {
		lines = append(lines, o.line())
	}
	s.deliverLines(lines...)
}

func (s *site) deliverLines(lines ...string) {
	s.files++
	path := filepath.Join(s.cfg.Input, fmt.Sprintf("%03d.jsonl", s.files))
	require.NoError(s, os.WriteFile(path, []byte(strings.Join(lines, "\n")+"\n"), 0o600))
}

func (s *site) tryOpen(tables ...flow.Table) (*flow.Flow, error) {
	s.cfg.Tables = tables
	return flow.Open(s.ctx, s.lake, s.cfg)
}

func (s *site) open(tables ...flow.Table) *flow.Flow {
	s.Helper()
	f, err := s.tryOpen(tables...)
	require.NoError(s, err)
	return f
}

// run returns the reports of a run that must succeed, by task.
func (s *site) run(r flow.Request, tables ...flow.Table) map[string]pipeline.TaskReport {
	s.Helper()
	report, err := s.open(tables...).Run(s.ctx, r)
	require.NoError(s, err)
	tasks := map[string]pipeline.TaskReport{}
	for _, task := range report.Tasks {
		tasks[task.Name] = task
	}
	return tasks
}

func (s *site) table(name string) *lake.Table {
	s.Helper()
	t, err := s.lake.Table(s.ctx, name)
	require.NoError(s, err)
	return t
}

// state has the columns and the snapshots of every table.
func (s *site) state() map[string]string {
	tables, err := s.lake.Tables(s.ctx, lake.Selection{})
	require.NoError(s, err)
	state := map[string]string{}
	for _, t := range tables {
		schema, err := t.Schema(s.ctx)
		require.NoError(s, err)
		snapshots, err := t.Snapshots(s.ctx)
		require.NoError(s, err)
		state[t.Name()] = fmt.Sprint(schema, snapshots)
	}
	return state
}

var monday = time.Date(2026, time.March, 2, 12, 0, 0, 0, time.UTC)
