package deadletter

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/origin"
	"github.com/medallion/medallion/internal/run/part"
	"github.com/medallion/medallion/internal/text/textfmt"
)

// A resumer is the [part.Letters] of a stage that replays itself. It lasts for that run.
type resumer struct {
	cfg  ReplayConfig
	mark bookmark

	// The letters that the run has found no way for, and why for the one with the least id.
	stuck    int
	stuckID  string
	stuckWhy error

	// The attempt at hand.
	*round
	router *router
}

func newResumer(queue Config, cfg ReplayConfig) (*resumer, error) {
	if cfg.Sink != nil && cfg.Sink != queue.Sink || cfg.Stage != "" && cfg.Stage != queue.Stage {
		return nil, errors.New("a stage replays the letters of its own queue; leave Sink and Stage unset")
	}
	cfg.Sink, cfg.Stage = queue.Sink, queue.Stage
	if cfg.Clock == nil {
		cfg.Clock = queue.Clock
	}
	return &resumer{cfg: cfg}, nil
}

func (r *resumer) begin(a *part.Attempt) {
	r.round = &round{cfg: r.cfg, attempt: a}
	r.router = &router{attempt: a}
}

// A group is the letters that take one way.
type group struct {
	way
	members []member

	// The members' rows. They come one at a time, and are joined to take less memory.
	joined, singles []arrow.RecordBatch
}

// A member is a letter and the place of its row.
type member struct {
	*try
	row batch.Ref
}

// add takes over the batch of a letter's one row.
func (g *group) add(ctx context.Context, t *try, row arrow.RecordBatch) error {
	const maxSingles = 256
	g.members = append(g.members, member{t, batch.Ref{Source: int32(len(g.joined)), Row: int32(len(g.singles))}})
	g.singles = append(g.singles, row)
	if len(g.singles) < maxSingles {
		return nil
	}
	return g.joinSingles(ctx)
}

func (g *group) joinSingles(ctx context.Context) error {
	if len(g.singles) == 0 {
		return nil
	}
	rec, err := batch.Concat(ctx, g.singles)
	if err != nil {
		return err
	}
	batch.Release(g.singles)
	g.joined, g.singles = append(g.joined, rec), nil
	return nil
}

func (g *group) release() {
	batch.Release(g.joined)
	batch.Release(g.singles)
}

// Next implements [part.Letters].
func (r *resumer) Next(ctx context.Context) (*part.Group, error) {
	var g group
	defer g.release()
	err := r.cfg.Sink.storage.walk(ctx, &r.mark, func(e *entry) error {
		if r.isFull() {
			return errRoundFull
		}
		return r.gather(ctx, &g, e)
	})
	if err != nil && !errors.Is(err, errRoundFull) || len(r.tries) == 0 {
		return nil, wrap(err)
	}
	way := g.way
	r.attempt.RetryLetters(func(ctx context.Context, bad medallion.Rejected) error { return r.retry(ctx, way, bad) })
	if err := r.forget(ctx, g.passed); err != nil {
		return nil, wrap(err)
	}
	rows, err := r.reader(ctx, &g)
	return &part.Group{Rows: rows, Step: g.step}, wrap(err)
}

// gather adds a letter to the round, unless it takes another way than the group.
func (r *resumer) gather(ctx context.Context, g *group, e *entry) error {
	if e.Stage != r.cfg.Stage {
		return nil
	}
	if done, err := r.mark.isDone(e.ID); done || err != nil {
		return err
	}
	t, err := r.consider(ctx, e)
	if t == nil {
		return err
	}
	r.mark.comeBack()
	if t.outcome != settled {
		r.add(t)
		return nil
	}
	row, way, err := r.router.route(ctx, t)
	var unfit unfitError
	switch {
	case errors.As(err, &unfit):
		t.fail(unfit.error)
		r.add(t)
	case err != nil && isFatal(ctx, err):
		return err
	case err != nil:
		return r.noteStuck(e.ID, err)
	case len(g.members) > 0 && !g.equal(way):
		row.Release()
	default:
		r.add(t)
		r.bytes += int(batch.Size(row))
		g.way = way
		return g.add(ctx, t, row)
	}
	return nil
}

func (r *resumer) noteStuck(id string, why error) error {
	if r.stuck == 0 || id < r.stuckID {
		r.stuckID, r.stuckWhy = id, why
	}
	r.stuck++
	return r.mark.markDone(id)
}

// reader returns the rows of a group, in batches and in the order of their rejection.
func (r *resumer) reader(ctx context.Context, g *group) (array.RecordReader, error) {
	if err := g.joinSingles(ctx); err != nil {
		return nil, err
	}
	slices.SortStableFunc(g.members, func(a, b member) int { return a.RejectedAt.Compare(b.RejectedAt) })
	rows, tries := make([]batch.Ref, len(g.members)), make([]*try, len(g.members))
	for i, m := range g.members {
		rows[i], tries[i] = m.row, m.try
	}
	var batches []arrow.RecordBatch
	defer func() { batch.Release(batches) }()
	for start := 0; start < len(rows); start += replayRows {
		end := min(start+replayRows, len(rows))
		rec, err := r.join(ctx, g, rows[start:end], tries[start:end])
		if err != nil {
			return nil, err
		}
		batches = append(batches, rec)
	}
	schema := arrow.NewSchema(nil, nil)
	if len(batches) > 0 {
		schema = batches[0].Schema()
	}
	joined, err := array.NewRecordReader(schema, batches)
	if err != nil {
		return nil, err
	}
	return &groupReader{RecordReader: joined, round: r.round, tries: tries}, nil
}

// join makes one batch of some rows of a group. A decoder is also given the columns that
// mark replayed rows.
func (r *resumer) join(ctx context.Context, g *group, rows []batch.Ref, tries []*try) (arrow.RecordBatch, error) {
	rec, err := batch.GatherRows(ctx, g.joined, rows)
	if err != nil || !g.decodes {
		return rec, err
	}
	defer rec.Release()
	return withMarks(ctx, rec, tries, timeOf(r.cfg.Clock))
}

// A groupReader tells the round whose rows each batch holds.
type groupReader struct {
	array.RecordReader
	round *round
	tries []*try
}

func (g *groupReader) Next() bool {
	if !g.RecordReader.Next() {
		return false
	}
	rec := g.RecordBatch()
	g.round.handOut(rec, g.tries[:rec.NumRows()])
	g.tries = g.tries[rec.NumRows():]
	return true
}

// retry takes a record that fails again. It goes by the link alone: a row that shares
// only its origin with a letter may be one of several, the rest of which have landed.
func (r *resumer) retry(ctx context.Context, w way, bad medallion.Rejected) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	link, _ := origin.Trace(ctx, bad.Origin, bad.Payload)
	defer link.Release()
	if t := r.linked(link); t != nil {
		r.reject(t, bad.Reason, link.Passed)
		return nil
	}
	columns := batch.Empty(ctx, w.start)
	defer columns.Release()
	source, err := pack(columns)
	if err != nil {
		return wrap(err)
	}
	r.replace(bad, union(w.passed, link.Passed), func(e *entry) {
		e.Trace = &trace{Source: source, AsGiven: link.AsGiven}
	})
	return nil
}

// Err implements [part.Letters]. It ends the run.
func (r *resumer) Err() error {
	r.mark.reset()
	if r.stuck == 0 {
		return nil
	}
	return fmt.Errorf("deadletter: %s could not be replayed, and any others were; letter %s: %w",
		textfmt.Count(r.stuck, "letter"), r.stuckID, r.stuckWhy)
}
