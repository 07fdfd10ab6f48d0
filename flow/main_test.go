package flow

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/pipeline"
)

type number struct {
	N int64 `arrow:"n"`
}

// program calls fn for the one row of a demo.
func program(fn func(ctx context.Context) error) Config {
	step := medallion.Map(func(ctx context.Context, n number) (number, error) { return n, fn(ctx) })
	return Config{
		Tables: []Table{Files("raw.n", "."), Append[number]("typed.n", "raw.n", step)},
		Demo:   func(dir string) error { return os.WriteFile(filepath.Join(dir, "n.csv"), []byte("n\n1\n"), 0o600) },
	}
}

func call(ctx context.Context, t *testing.T, cfg Config, args ...string) (stdout, stderr string, code int) {
	var out, errOut strings.Builder
	c, flags := &command{stdout: &out, stderr: &errOut}, flag.NewFlagSet("", flag.ContinueOnError)
	c.register(flags)
	require.NoError(t, flags.Parse(args))
	code = c.execute(ctx, flags.Args(), cfg)
	return out.String(), errOut.String(), code
}

func succeed(context.Context) error { return nil }

func hang(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestAProgramPrintsALineOfJSON(t *testing.T) {
	stdout, _, code := call(t.Context(), t, program(succeed), "--json", "--only", "raw.n", "--parallel", "2")
	require.Zero(t, code)
	var report pipeline.Report
	require.NoError(t, json.Unmarshal([]byte(stdout), &report))
	require.Len(t, report.Tasks, 2)
	assert.EqualValues(t, 1, report.Tasks[0].Inserted)
}

func TestAProgramSaysWhyItFailed(t *testing.T) {
	broken := func(context.Context) error { return errors.New("no \x1b[2J rates") }
	for want, c := range map[string]struct {
		fn   func(context.Context) error
		args []string
	}{
		`no \x1b[2J rates`:        {broken, nil},
		"timed out after 1s":      {hang, []string{"--timeout", "1s"}},
		"will be retried":         {broken, []string{"--retries", "1"}},
		`"run" is no flag`:        {succeed, []string{"run"}},
		"not both":                {succeed, []string{"--lake", "a", "--catalog", "b"}},
		"neither an interval":     {succeed, []string{"--every", "often"}},
		"none of the declared":    {succeed, []string{"--rebuild", "typed.m"}},
		"no dead letters":         {succeed, []string{"--replay", "raw.n"}},
		"appended to, so rebuild": {succeed, []string{"--backfill", "typed.n"}},
	} {
		stdout, stderr, code := call(t.Context(), t, program(c.fn), c.args...)
		assert.Equal(t, exitFailed, code, want)
		assert.Contains(t, stderr, want)
		assert.NotContains(t, stdout+stderr, "\x1b")
	}
}

func TestFlagsReplaceATablesOwnLimits(t *testing.T) {
	cfg := program(hang)
	cfg.Tables[1] = cfg.Tables[1].With(Options{Limits: pipeline.Limits{Timeout: time.Hour}})
	_, stderr, _ := call(t.Context(), t, cfg, "--timeout", "1s")
	assert.Contains(t, stderr, "timed out after 1s")
}

func TestAMisspelledTableMakesNoLake(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "lake")
	_, _, code := call(t.Context(), t, program(succeed), "--lake", dir, "--only", "typed.m")
	assert.Equal(t, exitFailed, code)
	assert.NoDirExists(t, dir)
}

func TestTheLakeIsNotTakenForInput(t *testing.T) {
	input := t.TempDir()
	_, stderr, _ := call(t.Context(), t, program(succeed), "--input", input, "--lake", filepath.Join(input, "lake"))
	assert.Contains(t, stderr, "holds the lake")

	input = t.TempDir()
	_, stderr, code := call(t.Context(), t, program(succeed), "--input", input, "--lake", filepath.Join(input, ".lake"))
	assert.Zero(t, code, stderr)
}

func TestABackfillStartsAtATimeOrADate(t *testing.T) {
	var c command
	for _, text := range []string{"2026-06-01", "2026-06-01T02:00:00+02:00"} {
		require.NoError(t, c.parseSince(text))
		assert.Equal(t, time.Date(2026, time.June, 1, 0, 0, 0, 0, time.UTC), c.request.Since.UTC())
	}
	assert.ErrorContains(t, c.parseSince("June"), "such as 2026-06-01")
}

func TestAShutdownIsNoFailure(t *testing.T) {
	for want, args := range map[int][]string{exitStopped: nil, 0: {"--every", "1h"}} {
		ctx, stop := context.WithCancel(t.Context())
		stdout, stderr, code := call(ctx, t, program(func(ctx context.Context) error {
			stop()
			return hang(ctx)
		}), args...)
		assert.Equal(t, want, code)
		assert.Regexp(t, `typed.n .* stopped\n`, stdout)
		assert.NotContains(t, stdout+stderr, "fail")
	}
}

func TestOnlyLongWorkShowsProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var screen strings.Builder
		p, n := &progress{out: &screen}, &node{}
		p.watch(job{Task: pipeline.Task{Name: "quick"}, node: n})()
		done := p.watch(job{Task: pipeline.Task{Name: "slow\n"}, node: n})
		n.rows.Add(7)
		time.Sleep(time.Second + time.Millisecond)
		done()
		assert.NotContains(t, screen.String(), "quick")
		assert.Contains(t, screen.String(), `slow\n 1.0 s, 7 rows read`)
		assert.True(t, strings.HasSuffix(screen.String(), "\r\x1b[K"))
	})
}

func TestARelativePathIsTakenFromTheInput(t *testing.T) {
	for _, c := range [][3]string{
		{"", "orders", "orders"},
		{"", "", "."},
		{"in", "orders/*.csv", "in/orders/*.csv"},
		{"in", "/abs", "/abs"},
		{"in", "s3://bucket/x", "s3://bucket/x"},
		{"s3://bucket/in/", "./orders", "s3://bucket/in/orders"},
	} {
		assert.Equal(t, c[2], within(c[0], c[1]))
	}
}
