package flow

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/medallion/medallion/internal/text/terminal"
	"github.com/medallion/medallion/internal/text/textfmt"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/pipeline"
)

// The exit codes of [Main]. Package flag has 2 for a bad command line.
const (
	exitFailed  = 1
	exitStopped = 130
)

// Main is a whole program: it runs a flow as the command line says, and exits. It adds its
// flags to those of package flag and parses them all, and then calls declare. Run the
// program with --help for them.
//
// It exits with 0 on success, 1 after a failure, and 130 if a signal stopped a single run
// before its end. A schedule that is stopped exits with 0.
func Main(declare func() Config) {
	c := &command{stdout: os.Stdout, stderr: os.Stderr}
	c.register(flag.CommandLine)
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the program at once.
	os.Exit(c.execute(ctx, flag.Args(), declare()))
}

// A command is one call of a program.
type command struct {
	stdout, stderr io.Writer

	lake, catalog, input, every string
	json                        bool
	request                     Request
	timeout                     *time.Duration
	retries, parallel           *int

	// failed is whether a task or a print has failed, and has said why.
	failed bool
}

func (c *command) register(flags *flag.FlagSet) {
	tables := func(name string, list *[]string, usage string) {
		flags.Func(name, usage+"; may be repeated", func(table string) error {
			*list = append(*list, table)
			return nil
		})
	}
	flags.StringVar(&c.lake, "lake", "", "keep the tables in `DIR` (default: ./lake, or a temporary one for a demo)")
	flags.StringVar(&c.catalog, "catalog", "", "keep them in the catalog of this `NAME` in .iceberg-go.yaml instead")
	flags.StringVar(&c.input, "input", "", "look for the input files in `DIR`")
	flags.StringVar(&c.every, "every", "", "keep running on this `SPEC`, such as 15m or '*/15 * * * *'")
	flags.BoolVar(&c.json, "json", false, "print a line of JSON for each run")
	tables("only", &c.request.Only, "run only this `TABLE` and what feeds it")
	tables("replay", &c.request.Replay, "send the dead letters of this `TABLE` through again")
	tables("backfill", &c.request.Backfill, "take what this `TABLE` has read through today's logic again")
	flags.Func("backfill-since", "backfill the raw records that arrived since this `TIME`, or date in UTC", c.parseSince)
	tables("rebuild", &c.request.Rebuild, "make this `TABLE` anew from what its inputs hold")
	flags.Func("timeout", "fail a task that takes longer than this `DURATION`", into(&c.timeout, time.ParseDuration))
	flags.Func("retries", "try a failed task `N` more times", into(&c.retries, strconv.Atoi))
	flags.Func("parallel", "run up to `N` tasks side by side", into(&c.parallel, strconv.Atoi))
}

func (c *command) parseSince(text string) error {
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if since, err := time.Parse(layout, text); err == nil {
			c.request.Since = since
			return nil
		}
	}
	return errors.New("it is neither a date such as 2026-06-01 nor a time such as 2026-06-01T12:00:00Z")
}

// into is a flag that leaves a setting nil unless it is given.
func into[T any](setting **T, parse func(string) (T, error)) func(string) error {
	return func(text string) error {
		value, err := parse(text)
		*setting = &value
		return err
	}
}

// execute returns the exit code.
func (c *command) execute(ctx context.Context, args []string, cfg Config) int {
	var err error
	switch {
	case len(args) > 0:
		err = fmt.Errorf("%q is no flag; see --help", args[0])
	case c.lake != "" && c.catalog != "":
		err = errors.New("give --lake or --catalog, not both")
	case cfg.Demo != nil:
		err = c.demonstrate(ctx, cfg)
	default:
		err = c.run(ctx, cfg)
	}
	stopped := ctx.Err() != nil
	if err != nil && !stopped {
		c.complain(err)
	}
	switch {
	case c.every != "" && stopped:
		return 0
	case c.failed:
		return exitFailed
	case err != nil:
		fmt.Fprintln(c.stderr, "Stopped. The next run carries on.")
		return exitStopped
	}
	return 0
}

func (c *command) complain(err error) {
	c.failed = true
	for line := range strings.SplitSeq(err.Error(), "\n") {
		fmt.Fprintln(c.stderr, textfmt.Safe(line))
	}
}

// demonstrate makes up the input and the lake that the flags leave open.
func (c *command) demonstrate(ctx context.Context, cfg Config) (err error) {
	scratch, err := os.MkdirTemp("", "flow")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	c.lake = cmp.Or(c.lake, filepath.Join(scratch, "lake"))
	if c.input == "" {
		fmt.Fprintln(c.stderr, "No --input given, so this is a generated feed.")
		c.input = filepath.Join(scratch, "feed")
		if err := os.Mkdir(c.input, 0o700); err != nil {
			return err
		}
		if err := cfg.Demo(c.input); err != nil {
			return err
		}
	}
	return c.run(ctx, cfg)
}

func (c *command) run(ctx context.Context, cfg Config) (err error) {
	if err := c.request.checkNames(cfg.Tables); err != nil {
		return err
	}
	cfg = c.override(cfg)
	open, where := lake.Open, cmp.Or(c.lake, "lake")
	if c.catalog != "" {
		open, where = lake.OpenCatalog, c.catalog
	}
	l, err := open(ctx, where, lake.Config{Clock: cfg.Clock, Logger: cfg.Logger})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.Close()) }()
	f, err := Open(ctx, l, cfg)
	if err != nil {
		return err
	}
	if terminal.Is(c.stderr) {
		f.progress = &progress{out: c.stderr}
	}
	f.cfg.OnRun = func(report pipeline.Report) {
		if cfg.OnRun != nil {
			cfg.OnRun(report)
		}
		c.print(context.WithoutCancel(ctx), f, report)
	}
	if c.every != "" {
		return f.RunEvery(ctx, c.every, c.request)
	}
	_, err = f.Run(ctx, c.request)
	if c.failed { // The log has the reasons.
		return nil
	}
	return err
}

// override lets the flags that are given replace the program's settings.
func (c *command) override(cfg Config) Config {
	cfg.Input = cmp.Or(c.input, cfg.Input)
	cfg.Parallel = *cmp.Or(c.parallel, &cfg.Parallel)
	cfg.Limits = c.limits(cfg.Limits)
	cfg.Tables = slices.Clone(cfg.Tables)
	for i, t := range cfg.Tables {
		if t.opts.Limits != (pipeline.Limits{}) {
			cfg.Tables[i].opts.Limits = c.limits(t.opts.Limits)
		}
	}
	warnings := slog.NewTextHandler(c.stderr, &slog.HandlerOptions{Level: slog.LevelWarn})
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(warnings))
	return cfg
}

func (c *command) limits(l pipeline.Limits) pipeline.Limits {
	l.Timeout = *cmp.Or(c.timeout, &l.Timeout)
	l.Retries = *cmp.Or(c.retries, &l.Retries)
	return l
}

func (c *command) print(ctx context.Context, f *Flow, report pipeline.Report) {
	for _, task := range report.Tasks {
		c.failed = c.failed || task.Status == pipeline.Failed
	}
	var err error
	switch {
	case f.cfg.Print != nil:
		err = f.cfg.Print(ctx, f, report, c.json)
	case c.json:
		err = json.NewEncoder(c.stdout).Encode(report)
	default:
		_, err = fmt.Fprintln(c.stdout, report)
	}
	if err != nil {
		c.complain(err)
	}
}
