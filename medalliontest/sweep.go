package medalliontest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/compute"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/parallel"
	"github.com/medallion/medallion/internal/runlog"
	"github.com/medallion/medallion/lake"
)

// maxSweepFailures is how many faults a sweep reports before it stops.
const maxSweepFailures = 5

// SweepConfig configures [Sweep].
type SweepConfig struct {
	// Run is one process: it builds the pipeline on l, tables and all, and runs it
	// on the input of the given run, counting from 0. It is required. It is called
	// many times for each run, in no set order, and must keep all its state in l. It
	// returns its errors, and does not call t.Fatal.
	Run func(ctx context.Context, l *lake.Lake, run int) error

	// Runs is how many runs follow one another. The default is 1; it takes 2 to
	// see state being restored.
	Runs int

	// Ignore lists what may rightly differ after a restart, such as ingestion
	// times. Each entry is a column of any table, a table such as "gold.log", or
	// one table's column such as "gold.log.at".
	Ignore []string

	// Parallel tries several faults at once, each on a lake of its own. Run must
	// then be safe for concurrent use.
	Parallel bool

	// Lake configures the lake, such as with a clock.
	Lake lake.Config
}

// Sweep proves that a pipeline survives any one fault. It makes the runs once
// to learn what the tables should hold. Then, for each file operation and catalog
// call that they made, it makes them again with that one failing: before it acts,
// after it acts, on a full disk, and with the process dying there. A run that
// fails is restarted once, and one that reports success is not.
//
// The test fails if a restart fails, if the tables differ after that run or after
// the last, or if a run panics or leaks Arrow memory. Sweep returns the number of
// faults that it injected.
//
// The lake is in memory. A sweep makes some hundred runs for each commit in the
// pipeline, so give it a handful of rows.
func Sweep(t testing.TB, cfg SweepConfig) (faults int) {
	t.Helper()
	if cfg.Run == nil || cfg.Runs < 0 {
		t.Fatal("medalliontest: a sweep needs a Run, and Runs cannot be negative")
	}
	s := &sweep{t: t, cfg: cfg}
	check(t, s.learn())
	workers := 1
	if cfg.Parallel {
		workers = 2 * runtime.GOMAXPROCS(0) // A failed commit sleeps before it is retried.
	}
	var struck, failures atomic.Int64
	for run, reference := range s.runs {
		all := reference.faults()
		check(t, parallel.Limit(t.Context(), workers, len(all), func(_ context.Context, i int) error {
			in := newInjector(all[i])
			if err := s.try(run, in); err != nil {
				t.Errorf("medalliontest: in run %d, %s: %v", run, in, err)
				if failures.Add(1) >= maxSweepFailures {
					return errors.New("medalliontest: the sweep stops here")
				}
			}
			if in.struck { // Concurrent work can make fewer calls one time than another.
				struck.Add(1)
			}
			return nil
		}))
	}
	return int(struck.Load())
}

type sweep struct {
	t    testing.TB
	cfg  SweepConfig
	runs []referenceRun
}

// A referenceRun is a run in which nothing failed.
type referenceRun struct {
	start  *memoryLake
	counts map[string]int
	end    tables
}

type tables map[string]arrow.RecordBatch

func (r referenceRun) faults() (all []fault) {
	for _, op := range operations {
		for nth := 1; nth <= r.counts[op.name]; nth++ {
			for _, m := range op.modes {
				all = append(all, fault{op.name, nth, m})
			}
		}
	}
	return all
}

// learn makes the runs without faults, twice, since a pipeline that disagrees
// with itself would be blamed on the first fault.
func (s *sweep) learn() error {
	m := newMemoryLake()
	for run := range cmp.Or(s.cfg.Runs, 1) {
		start, err := m.clone()
		if err != nil {
			return err
		}
		in := newInjector(fault{})
		if err := errors.Join(s.run(m, run, in)); err != nil {
			return fmt.Errorf("medalliontest: run %d fails without any fault: %w", run, err)
		}
		end, err := s.read(m)
		if err != nil {
			return err
		}
		s.runs = append(s.runs, referenceRun{start, in.counts, end})
	}
	if len(s.runs[len(s.runs)-1].end) == 0 {
		return errors.New("medalliontest: the runs leave no table to compare; " +
			"build the pipeline on the lake that Run is given")
	}
	if err := s.try(0, newInjector(fault{})); err != nil {
		return fmt.Errorf("medalliontest: the runs do not repeat themselves even without a fault; "+
			"list what varies in Ignore: %w", err)
	}
	return nil
}

// try makes the runs from first on, with a fault in that one.
func (s *sweep) try(first int, in *injector) error {
	m, err := s.runs[first].start.clone()
	if err != nil {
		return err
	}
	failed, misbehaved := s.run(m, first, in)
	if misbehaved != nil {
		return misbehaved
	}
	outcome := "reported success"
	if failed != nil || in.fault.mode == crash {
		if err := errors.Join(s.run(m, first, newInjector(fault{}))); err != nil {
			return fmt.Errorf("the restart failed: %w", err)
		}
		outcome = "was restarted"
	}
	if err := s.compare(m, first); err != nil {
		return fmt.Errorf("the run %s, and %w", outcome, err)
	}
	last := len(s.runs) - 1
	for run := first + 1; run <= last; run++ {
		if err := errors.Join(s.run(m, run, newInjector(fault{}))); err != nil {
			return fmt.Errorf("run %d then failed: %w", run, err)
		}
	}
	if first == last {
		return nil
	}
	if err := s.compare(m, last); err != nil {
		return fmt.Errorf("the run %s, and after run %d %w", outcome, last, err)
	}
	return nil
}

// run returns the error of one run, and apart from it a panic or a leak.
func (s *sweep) run(m *memoryLake, run int, in *injector) (failed, misbehaved error) {
	defer parallel.Recover(&misbehaved)
	mem := memory.NewCheckedAllocator(memory.DefaultAllocator)
	failed = s.cfg.Run(compute.WithAllocator(s.t.Context(), mem), lake.New(memoryCatalog{m, in}, s.cfg.Lake), run)
	if held := mem.CurrentAlloc(); held != 0 {
		return failed, fmt.Errorf("the run leaked %d bytes of Arrow memory", held)
	}
	return failed, nil
}

func (s *sweep) compare(m *memoryLake, run int) error {
	got, err := s.read(m)
	if err != nil {
		return fmt.Errorf("a table cannot be read: %w", err)
	}
	want := s.runs[run].end
	names := slices.Sorted(maps.Keys(want))
	if found := slices.Sorted(maps.Keys(got)); !slices.Equal(found, names) {
		return fmt.Errorf("the tables are %q, not %q", found, names)
	}
	for _, name := range names {
		if !got[name].Schema().Equal(want[name].Schema()) {
			return fmt.Errorf("table %q has\n%v\nand not\n%v", name, got[name].Schema(), want[name].Schema())
		}
		if diff := diffRows(s.t, want[name], got[name]); diff != "" {
			return fmt.Errorf("table %q differs:\n%s", name, diff)
		}
	}
	return nil
}

// read returns what is not ignored of each table, on the Go heap.
func (s *sweep) read(m *memoryLake) (tables, error) {
	ctx, all := s.t.Context(), tables{}
	l := lake.New(memoryCatalog{m, newInjector(fault{})}, s.cfg.Lake)
	for _, name := range m.names() {
		if strings.HasPrefix(name, runlog.Namespace+".") { // A flow's record rightly tells of the fault.
			continue
		}
		table, err := l.Table(ctx, name)
		if err != nil {
			return nil, err
		}
		schema, err := table.Schema(ctx)
		if err != nil {
			return nil, err
		}
		columns := slices.DeleteFunc(batch.FieldNames(schema), func(column string) bool {
			// A table of dead letters has such columns, which name commits.
			isBookkeeping := strings.HasPrefix(column, "medallion_")
			return isBookkeeping || slices.ContainsFunc(s.cfg.Ignore, func(entry string) bool {
				return entry == column || entry == name || entry == name+"."+column
			})
		})
		if len(columns) == 0 {
			continue
		}
		rows, err := table.Read(ctx, lake.Query{Columns: columns})
		if err != nil {
			return nil, err
		}
		all[name], err = batch.Collect(ctx, rows.Schema(), batch.All(ctx, rows))
		rows.Release()
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}
