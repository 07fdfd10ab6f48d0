package health

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/run/clock"
)

// PipelineConfig configures [PipelineMetrics].
type PipelineConfig struct {
	// Name is the value of the label pipeline. It is required.
	Name string

	// Env is the value of the label env. The default is "default".
	Env string

	// Clock dates successes and measures the watermark's lag. The default is the
	// system's.
	Clock medallion.Clock
}

// PipelineMetrics is a [prometheus.Collector] of what the tasks of one pipeline have
// done. Its counters suit a process that keeps running, and its gauges of the last
// run also one that cron starts anew each time. It is safe for concurrent use.
type PipelineMetrics struct {
	cfg PipelineConfig

	mu    sync.Mutex
	tasks map[string]task
}

// A task is the record of one task's runs. Its maps are not changed once stored.
type task struct {
	total, last         medallion.Stats
	successes, failures int64
	rebuilds            int64
	seconds             float64
	succeeded           bool
	lastSuccess         time.Time
	lag                 time.Duration
}

// NewPipelineMetrics returns metrics that have no series until a run is observed.
func NewPipelineMetrics(cfg PipelineConfig) (*PipelineMetrics, error) {
	if cfg.Name == "" {
		return nil, errors.New("health: Name is required")
	}
	cfg.Env, cfg.Clock = cmp.Or(cfg.Env, defaultEnv), clock.Or(cfg.Clock)
	return &PipelineMetrics{cfg: cfg, tasks: map[string]task{}}, nil
}

// Observe records a run of a task that has just ended.
func (m *PipelineMetrics) Observe(name string, stats medallion.Stats, seconds float64, succeeded bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	t, now := m.tasks[name], m.cfg.Clock.Now()
	t.total.Dropped, stats.Dropped = maps.Clone(t.total.Dropped), maps.Clone(stats.Dropped)
	t.total.Unknown = maps.Clone(t.total.Unknown)
	stats.Unknown = bounded(stats.Unknown, t.total.Unknown)
	t.total.Add(stats)
	t.last = stats
	t.seconds = seconds
	t.succeeded = succeeded
	t.lag = now.Sub(t.total.Watermark)
	if stats.Rebuilt != "" {
		t.rebuilds++
	}
	if succeeded {
		t.successes, t.lastSuccess = t.successes+1, now
	} else {
		t.failures++
	}
	m.tasks[name] = t
}

// bounded returns counts by field, with one name for all that would make too many series.
// The names come from the data.
func bounded(counts, earlier map[string]int64) map[string]int64 {
	const maxFields = 100
	kept, room := map[string]int64{}, maxFields-len(earlier)
	for field, n := range counts {
		field = labelValue(field)
		if _, known := earlier[field]; !known {
			room--
			if room < 0 {
				field = "(others)"
			}
		}
		kept[field] += n
	}
	return kept
}

func (m *PipelineMetrics) snapshot() map[string]task {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.tasks)
}

func (m *PipelineMetrics) identity(name string) prometheus.Labels {
	return prometheus.Labels{"env": labelValue(m.cfg.Env), "pipeline": labelValue(m.cfg.Name), "task": labelValue(name)}
}

// Describe implements [prometheus.Collector]. It describes nothing, which lets
// several pipelines share a registry.
func (m *PipelineMetrics) Describe(chan<- *prometheus.Desc) {}

// Collect implements [prometheus.Collector].
func (m *PipelineMetrics) Collect(out chan<- prometheus.Metric) {
	for name, t := range m.snapshot() {
		t.collect(sink{out, m.identity(name)})
	}
}

// Push sends the metrics to a Pushgateway. For a task that has yet to succeed in
// this process, the gateway keeps the time of the last success that it has.
func (m *PipelineMetrics) Push(ctx context.Context, to Gateway) error {
	gw, err := to.open(ctx)
	for name, t := range m.snapshot() {
		if err == nil {
			err = gw.group(m.identity(name), t.collect).Add()
		}
	}
	if err != nil {
		return fmt.Errorf("health: %w", err)
	}
	return nil
}

func (t task) collect(s sink) {
	for result, n := range map[string]int64{"success": t.successes, "failure": t.failures} {
		s.counter("medallion_task_runs_total", "Runs of the task.", n, "result", result)
	}
	last := outcomes(t.last)
	for outcome, n := range outcomes(t.total) {
		s.counter("medallion_task_rows_total", "Rows read, and what became of them.", n, "outcome", outcome)
		s.gauge("medallion_task_last_run_rows", "Rows that the last run read, and what became of them.",
			float64(last[outcome]), "outcome", outcome)
	}
	for rule, n := range t.total.Dropped {
		s.counter("medallion_task_dropped_rows_total", "Rows that a filter rule dropped.", n, "rule", rule)
		s.gauge("medallion_task_last_run_dropped_rows", "Rows that a filter rule dropped in the last run.",
			float64(t.last.Dropped[rule]), "rule", rule)
	}
	for field, n := range t.total.Unknown {
		s.counter("medallion_task_unknown_values_total", "Values whose field has no column.", n, "field", field)
	}
	s.counter("medallion_task_dead_letters_total", "Records rejected.", t.total.DeadLetters)
	s.counter("medallion_task_recomputed_partitions_total", "Source partitions processed again.",
		t.total.PartitionsRecomputed)
	if t.total.KeysRecomputed+t.rebuilds > 0 {
		s.counter("medallion_task_recomputed_keys_total", "Derived keys worked out again.", t.total.KeysRecomputed)
		s.counter("medallion_task_rebuilds_total", "Runs that rebuilt a derived table.", t.rebuilds)
	}
	s.counter("medallion_task_compacted_files_total", "Data files that compaction replaced.", t.total.FilesCompacted)
	s.counter("medallion_task_expired_snapshots_total", "Snapshots that expiry removed.", t.total.SnapshotsExpired)

	s.gauge("medallion_task_last_run_duration_seconds", "How long the last run took.", t.seconds)
	s.flag("medallion_task_last_run_success", "Whether the last run succeeded.", t.succeeded)
	s.timestamp("medallion_task_last_success_timestamp_seconds", "When the task last succeeded.", t.lastSuccess)
	if !t.total.Watermark.IsZero() {
		s.gauge("medallion_task_watermark_lag_seconds", "How far the watermark was behind the clock after the last run.",
			t.lag.Seconds())
	}
}

func outcomes(s medallion.Stats) map[string]int64 {
	rows := map[string]int64{
		"read":        s.Read,
		"dead_letter": s.DeadLetters,
		"duplicate":   s.Duplicates,
		"unchecked":   s.Unchecked,
		"late":        s.Late,
		"future":      s.Future,
		"dropped":     0,
		"inserted":    s.Inserted,
		"updated":     s.Updated,
		"unchanged":   s.Unchanged,
		"stale":       s.Stale,
		"deleted":     s.Deleted,
	}
	for _, n := range s.Dropped {
		rows["dropped"] += n
	}
	return rows
}
