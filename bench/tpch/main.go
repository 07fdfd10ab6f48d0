// Command tpch keeps TPC-H's queries 1 and 3, without their order and limit, up to date
// while 0.1% of the orders come and go in each round. It times each derived table's Run
// beside DuckDB's recomputation from Parquet files of the same rows, and fails if their
// results ever differ. The aim is half of DuckDB's time.
//
// As with dbgen's refresh sets, a round deletes the orders with the lowest keys that
// earlier ones left, and inserts as many among them. With -random they lie anywhere.
//
// Our time is that of one run, and includes its commit. DuckDB's is the best of four on
// one connection, and it stores nothing. Changing the inputs is timed on neither side.
package main

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime"
	"runtime/pprof"
	"slices"
	"strconv"
	"time"

	"github.com/medallion/medallion/bench/internal/peer"
	"github.com/medallion/medallion/derive"
	"github.com/medallion/medallion/lake"
)

//go:embed peer.py
var script string

var (
	scale   = flag.Float64("scale", 1, "the scale factor; 1 has 1.5 million orders")
	rounds  = flag.Int("rounds", 9, "the rounds of changes")
	random  = flag.Bool("random", false, "change random orders, and not neighbours as the specification does")
	cache   = flag.String("data", "", "a `folder` that keeps the generated data for later runs")
	profile = flag.String("cpuprofile", "", "a `file` for a profile of the rounds, with the label query on each run")
)

func main() {
	flag.Parse()
	if *scale < 0.01 || *rounds < 1 || *rounds > 500 {
		log.Fatal("-scale must be at least 0.01, and -rounds from 1 to 500")
	}
	if err := compare(context.Background()); err != nil {
		log.Fatal(err)
	}
}

// folders holds the generated rows, and their changes.
type folders struct{ Base, Rounds string }

func prepare(ctx context.Context, dir string) (data folders, err error) {
	choice := "sequential"
	if *random {
		choice = "random"
	}
	err = peer.Python(ctx, script, &data, "prepare", dir, fmt.Sprint(*scale), strconv.Itoa(*rounds), choice)
	return data, err
}

func compare(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "bench-tpch-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	data, err := prepare(ctx, cmp.Or(*cache, dir))
	if err != nil {
		return err
	}
	l, err := lake.Open(ctx, filepath.Join(dir, "lake"), lake.Config{})
	if err != nil {
		return err
	}
	defer func() { _ = l.Close() }()
	in, err := loadInputs(ctx, l, data.Base)
	if err != nil {
		return err
	}
	q1, err1 := newQuery[summary](ctx, l, "q1", in, pricingSummary)
	q3, err3 := newQuery[unshipped](ctx, l, "q3", in, shippingPriority)
	if err := errors.Join(err1, err3); err != nil {
		return err
	}
	return measure(ctx, in, data.Rounds, []*query{q1, q3})
}

func measure(ctx context.Context, in inputs, dir string, queries []*query) error {
	fmt.Println("round query  medallion    DuckDB     keys  rows read  inserted  deleted")
	if err := runAll(ctx, dir, 0, queries); err != nil {
		return err
	}
	stop, err := startProfile()
	if err != nil {
		return err
	}
	defer stop()
	for round := 1; round <= *rounds; round++ {
		for _, name := range []string{"orders", "lineitem"} {
			if err := in.refresh(ctx, dir, name, round); err != nil {
				return err
			}
		}
		if err := runAll(ctx, dir, round, queries); err != nil {
			return err
		}
	}
	for _, q := range queries {
		ours, theirs := peer.Median(q.ours[1:]), peer.Median(q.theirs[1:])
		fmt.Printf("%s: the median round takes %.3f s, which is %.2f of DuckDB's %.3f s\n", q.name, ours, ours/theirs, theirs)
	}
	return nil
}

func startProfile() (stop func(), err error) {
	if *profile == "" {
		return func() {}, nil
	}
	out, err := os.Create(*profile)
	if err != nil {
		return nil, err
	}
	return pprof.StopCPUProfile, pprof.StartCPUProfile(out)
}

// An answer is DuckDB's to one query.
type answer struct {
	Seconds float64
	Rows    json.RawMessage
}

func runAll(ctx context.Context, dir string, round int, queries []*query) error {
	var answers map[string]answer
	if err := peer.Python(ctx, script, &answers, "query", dir, strconv.Itoa(round)); err != nil {
		return err
	}
	for _, q := range queries {
		if err := q.run(ctx, round, answers[q.name]); err != nil {
			return fmt.Errorf("%s in round %d: %w", q.name, round, err)
		}
	}
	return nil
}

// A query is a derived table, with the seconds that each side took in each round. Round 0
// builds it.
type query struct {
	name         string
	derived      *derive.Table
	check        func(ctx context.Context, want json.RawMessage) error
	ours, theirs []float64
}

type ordered[T any] interface{ compare(T) int }

func newQuery[T ordered[T]](
	ctx context.Context, l *lake.Lake, name string, in inputs, define func(inputs, *lake.Table) (*derive.Table, error),
) (*query, error) {
	target, err := lake.EnsureTableOf[T](ctx, l, "tpch."+name, mergeOnRead)
	if err != nil {
		return nil, err
	}
	derived, err := define(in, target)
	check := func(ctx context.Context, want json.RawMessage) error { return checkRows[T](ctx, target, want) }
	return &query{name: name, derived: derived, check: check}, err
}

func (q *query) run(ctx context.Context, round int, theirs answer) (err error) {
	runtime.GC() // The garbage is that of the benchmark itself.
	var result derive.Result
	began := time.Now()
	pprof.Do(ctx, pprof.Labels("query", q.name), func(ctx context.Context) { result, err = q.derived.Run(ctx) })
	seconds := time.Since(began).Seconds()
	if err != nil {
		return err
	}
	if round > 0 && result.Rebuilt != "" {
		return fmt.Errorf("it was rebuilt, because %s", result.Rebuilt)
	}
	q.ours = append(q.ours, seconds)
	q.theirs = append(q.theirs, theirs.Seconds)
	fmt.Printf("%5d %5s %8.3f s %7.3f s %8d %10d %9d %8d\n",
		round, q.name, seconds, theirs.Seconds, result.Keys, result.Read, result.Inserted, result.Deleted)
	return q.check(ctx, theirs.Rows)
}

func checkRows[T ordered[T]](ctx context.Context, target *lake.Table, wantJSON json.RawMessage) error {
	var want []T
	if err := json.Unmarshal(wantJSON, &want); err != nil {
		return err
	}
	got, err := lake.ReadStructs[T](ctx, target, lake.Query{})
	if err != nil {
		return err
	}
	if len(got) != len(want) || len(want) == 0 {
		return fmt.Errorf("we have %d rows, and DuckDB has %d", len(got), len(want))
	}
	slices.SortFunc(got, T.compare)
	slices.SortFunc(want, T.compare)
	for i := range got {
		if got[i].compare(want[i]) != 0 {
			return fmt.Errorf("we have %+v where DuckDB has %+v", got[i], want[i])
		}
	}
	return nil
}
