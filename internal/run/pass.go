package run

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/origin"
	"github.com/medallion/medallion/internal/run/part"
	"github.com/medallion/medallion/internal/table/commit"
)

// A pass is the rows of one of a job's commits, and what the last attempt at it found.
type pass struct {
	Job
	stats medallion.Stats
	read  int64 // the rows taken from the source
	more  bool  // whether another commit is to follow

	// What the write was given, and what it has counted.
	rows    *stream
	written medallion.Stats

	// divided is whether a limit has ended the rows where they must not end.
	divided bool

	dryRun bool
}

type opener func(context.Context) (array.RecordReader, error)

// flow takes the rows that open returns through the steps from an index on, and writes
// them. The write is not called if there is no batch, since only a batch tells the
// schema that comes out of the steps.
func (p *pass) flow(ctx context.Context, a *attempt, from int, open opener) error {
	p.stats, p.more = medallion.Stats{}, false
	earlier := p.reported() // A part that is no participant counts on from run to run.
	p.showSteps(a)
	a.Target = target{p.Target, a, p.dryRun}

	var trail *origin.Trail
	if p.Rejecter != nil {
		trail = &origin.Trail{}
	}
	ctx = medallion.WithRejecter(origin.WithTrail(ctx, trail), p.rejecter(a))
	source, err := open(ctx)
	if err != nil {
		return err
	}
	if batch.IsNil(source) {
		return errors.New("the Source returned no reader; if it has nothing, return one with no batches")
	}
	defer source.Release()

	rows := p.newStream(ctx, a, source, newChain(p.Steps, from, trail))
	defer rows.close()
	p.rows, p.written = rows, medallion.Stats{}
	if rows.start() {
		if p.written, err = p.write(ctx, a); err != nil {
			return err
		}
	}
	if p.divided { // The write has swallowed it.
		return errDivided
	}
	if err := rows.Err(); err != nil {
		return err
	}
	if !rows.finished { // The position has moved past rows that went nowhere.
		return errors.New("the Write returned before it had read all rows")
	}

	for _, limited := range part.Find[interface{ CountRead(rows int64) }](p.Rejecter) {
		limited.CountRead(rows.read)
	}
	p.stats = since(earlier, p.reported())
	p.stats.Add(p.written)
	p.stats.Add(medallion.Stats{Unknown: a.Unknown()})
	p.read = rows.read
	p.stats.Read += rows.read
	p.more = rows.cut || a.More.Load()
	return nil
}

// write calls the job's write, and meets or refuses what that says it needs.
func (p *pass) write(ctx context.Context, a *attempt) (medallion.Stats, error) {
	a.tx.OnNeed(func(need commit.Need, what string) error { return p.meet(a, need, what) })
	defer a.tx.OnNeed(nil)
	return p.Write(ctx, a.tx, p.rows)
}

func (p *pass) meet(a *attempt, need commit.Need, what string) error {
	switch need {
	case commit.Undivided:
		return p.undivide(a, p.rows, what)
	case commit.Complete:
		return checkComplete(a, what)
	default:
		return a.NeedOrder(what)
	}
}

// errDivided makes a run try its commit again, without its limits.
var errDivided = errors.New("the rows cannot be divided")

// undivide makes the run one commit.
func (p *pass) undivide(a *attempt, rows *stream, what string) error {
	if a.Backfilling() {
		a.Backfill.Replaces = true
	}
	switch {
	case a.Run.Commits > 0 && p.chunked():
		return fmt.Errorf("%s removes the rows that it is not given, and the run has already committed some; "+
			"unset CheckpointRows and CheckpointInterval", what)
	case !rows.keepWhole():
		p.divided = true
		return errDivided
	}
	return nil
}

func checkComplete(a *attempt, what string) error {
	switch step := a.Withheld(); {
	case a.Retrying() != nil:
		return fmt.Errorf("%s would remove the rows that it is not given, and a replay has only its letters' rows; "+
			"backfill instead, or replay with a write that only adds", what)
	case step != "":
		return fmt.Errorf("%s would remove the rows that it is not given, and %s has dropped rows that an earlier "+
			"run wrote; leave one of the two out", what, step)
	}
	return nil
}

// rejecter returns what takes the attempt's bad records, if anything does. In a replay
// they first go back to their letters, whatever the job's own rejecter is.
func (p *pass) rejecter(a *attempt) medallion.Rejecter {
	if p.Rejecter == nil {
		return nil
	}
	return rejecterFunc(func(ctx context.Context, r medallion.Rejected) (err error) {
		if retry := a.Retrying(); retry != nil {
			if ctx, err = retry.Once(ctx, r); err != nil {
				return err
			}
		}
		return p.Rejecter.Reject(ctx, r)
	})
}

type rejecterFunc func(context.Context, medallion.Rejected) error

func (f rejecterFunc) Reject(ctx context.Context, r medallion.Rejected) error { return f(ctx, r) }

func (p *pass) reported() (sum medallion.Stats) {
	for _, r := range part.Find[medallion.Reporter](p.parts()...) {
		sum.Add(r.Stats())
	}
	return sum
}

// since returns the counts that now has gained over earlier.
func since(earlier, now medallion.Stats) medallion.Stats {
	from, to := reflect.ValueOf(earlier), reflect.ValueOf(&now).Elem()
	for i := range to.NumField() {
		if count := to.Field(i); count.CanInt() {
			count.SetInt(count.Int() - from.Field(i).Int())
		}
	}
	for rule := range now.Dropped {
		now.Dropped[rule] -= earlier.Dropped[rule]
	}
	return now
}
