package origin

import (
	"context"
	"slices"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/medallion/medallion/internal/rows/batch"
)

// A Trail follows the rows of one source batch through steps, so that a rejected row
// leads back to the record that it came from. It adds no column.
//
// It knows a batch by the memory of its columns. A step that keeps any one column as
// it is has kept every row in its place, whoever wrote it; one that selects rows says
// which with [Derive]. After any other step the link is lost. A nil Trail follows
// nothing.
type Trail struct {
	mu     sync.Mutex
	source arrow.RecordBatch // lent; nil between batches
	ended  bool              // whether there will be no more
	rows   map[*array.Data]selection

	// The step at work.
	input  arrow.RecordBatch
	given  map[*array.Data]bool // the columns of its input, and slices of them
	names  []string
	lookup map[clue]int // the rows of its input; nil until needed

	before, passed []string
}

// A selection gives the source's row for each of a batch's. Nil is all, in order.
type selection []int32

func (s selection) at(row int) int {
	if s == nil {
		return row
	}
	return int(s[row])
}

type trailKey struct{}

// WithTrail returns a context in which steps report to t.
func WithTrail(ctx context.Context, t *Trail) context.Context {
	return context.WithValue(ctx, trailKey{}, t)
}

// report calls f with the trail of ctx, if that is following a batch.
func report(ctx context.Context, f func(t *Trail)) {
	t, _ := ctx.Value(trailKey{}).(*Trail)
	t.update(func() {
		if t.source != nil {
			f(t)
		}
	})
}

func (t *Trail) update(f func()) {
	if t != nil {
		t.mu.Lock()
		defer t.mu.Unlock()
		f()
	}
}

// Start follows a source's batch, which it borrows until [Trail.Await].
func (t *Trail) Start(source arrow.RecordBatch) {
	t.update(func() {
		t.source, t.rows = source, map[*array.Data]selection{}
		t.before, t.passed = nil, nil
		t.link(source, nil)
	})
}

// Await says that the source is at work on its next batch.
func (t *Trail) Await() { t.update(func() { t.source = nil }) }

// End says that it has no more, and names the participants that its rows have passed.
func (t *Trail) End(participants []string) {
	t.update(func() { t.ended, t.passed = true, participants })
}

// Enter says that the next step, or the write, is given in.
func (t *Trail) Enter(in arrow.RecordBatch) {
	t.update(func() {
		if rows, ok := t.selectionOf(in); ok {
			t.link(in, rows)
		}
		t.input, t.given = in, map[*array.Data]bool{}
		t.names, t.lookup = nil, nil
		t.give(in)
	})
}

// Leave says that the step is done, and names the participants in it. It returns
// the names that the step announced.
func (t *Trail) Leave(participants []string) (names []string) {
	t.update(func() {
		names = t.names
		t.before = append(t.before, names...)
		if len(names)+len(participants) == 0 {
			t.before = append(t.before, "")
		}
		t.passed = append(t.passed, participants...)
	})
	return names
}

func memoryOf(col arrow.Array) *array.Data {
	data, _ := col.Data().(*array.Data)
	return data
}

func (t *Trail) link(rec arrow.RecordBatch, rows selection) {
	for _, col := range rec.Columns() {
		t.rows[memoryOf(col)] = rows
	}
}

func (t *Trail) selectionOf(rec arrow.RecordBatch) (selection, bool) {
	for _, col := range rec.Columns() {
		if rows, ok := t.rows[memoryOf(col)]; ok {
			return rows, true
		}
	}
	return nil, false
}

func (t *Trail) give(rec arrow.RecordBatch) {
	for _, col := range rec.Columns() {
		t.given[memoryOf(col)] = true
	}
}

// wasGiven reports whether rec holds rows of the step's input, as they were.
func (t *Trail) wasGiven(rec arrow.RecordBatch) bool {
	changed := func(col arrow.Array) bool { return !t.given[memoryOf(col)] }
	return rec.Schema().Equal(t.input.Schema()) && !slices.ContainsFunc(rec.Columns(), changed)
}

// Announce gives the name under which the step at work rejects rows.
func Announce(ctx context.Context, name string) {
	report(ctx, func(t *Trail) {
		if !slices.Contains(t.names, name) {
			t.names = append(t.names, name)
		}
	})
}

// Pass says that a participant within the step at work has let the rows through.
func Pass(ctx context.Context, participant string) {
	report(ctx, func(t *Trail) { t.passed = append(t.passed, participant) })
}

// Derive says that out was made of the given rows of in, one of each. It borrows all.
func Derive(ctx context.Context, in, out arrow.RecordBatch, rows []int32) {
	report(ctx, func(t *Trail) { t.derive(in, out, func(i int) int { return int(rows[i]) }) })
}

func (t *Trail) derive(in, out arrow.RecordBatch, rowOf func(i int) int) {
	from, ok := t.selectionOf(in)
	if !ok {
		return
	}
	rows := make(selection, out.NumRows())
	for i := range rows {
		rows[i] = int32(from.at(rowOf(i)))
	}
	t.link(out, rows)
}

// Same says that out was made of all rows of in, in their order.
func Same(ctx context.Context, in, out arrow.RecordBatch) {
	report(ctx, func(t *Trail) { t.derive(in, out, func(i int) int { return i }) })
}

// Again returns the context in which a step rejects a source's row that it has kept from
// an earlier batch. It borrows the row for as long as that is in use.
func Again(ctx context.Context, row arrow.RecordBatch) context.Context {
	t := &Trail{}
	t.Start(row)
	t.Enter(row)
	return At(WithTrail(ctx, t), row, 0)
}

// Take is [batch.Take] with [Derive].
func Take(ctx context.Context, in arrow.RecordBatch, rows []int32) (arrow.RecordBatch, error) {
	out, err := batch.Take(ctx, in, rows)
	if err == nil {
		Derive(ctx, in, out, rows)
	}
	return out, err
}

// Slice returns the rows [start, end) of in, which the caller releases.
func Slice(ctx context.Context, in arrow.RecordBatch, start, end int64) arrow.RecordBatch {
	out := in.NewSlice(start, end)
	report(ctx, func(t *Trail) {
		t.derive(in, out, func(i int) int { return int(start) + i })
		if t.wasGiven(in) {
			t.give(out)
		}
	})
	return out
}

// Concat is [batch.Concat] for batches whose links are to last.
func Concat(ctx context.Context, recs []arrow.RecordBatch) (arrow.RecordBatch, error) {
	out, err := batch.Concat(ctx, recs)
	if err != nil {
		return nil, err
	}
	report(ctx, func(t *Trail) {
		rows := make(selection, 0, out.NumRows())
		for _, rec := range recs {
			from, ok := t.selectionOf(rec)
			if !ok && rec.NumRows() > 0 {
				return
			}
			for i := range int(rec.NumRows()) {
				rows = append(rows, int32(from.at(i)))
			}
		}
		t.link(out, rows)
	})
	return out, nil
}
