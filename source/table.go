package source

import (
	"context"
	"encoding/json"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/iceberg-go"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/run/part"
	"github.com/medallion/medallion/internal/table/filter"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/lake"
)

// TableConfig configures a [Table].
type TableConfig struct {
	// Table is the table to read. It is required.
	Table *lake.Table

	// Reader names this reader on Table, whose snapshots are kept from expiry until
	// it has read them. It is required, and must differ from other readers' names.
	Reader string

	// Columns lists the top-level columns to read. The default is all.
	Columns []string

	// Window adds earlier rows to each run that has new ones. It may differ from
	// one run to the next.
	Window Window

	// SkipDeletes passes over commits that only delete rows, whichever engine made them, and
	// repeats and misses no other row. Those of maintenance.Erase are always passed over.
	SkipDeletes bool

	// Rewrites reads on through a commit that updated or deleted rows. The files
	// that it wrote are read, with the unchanged rows that were copied into them,
	// and deletions are not seen. That suits a merge. By default such a commit is
	// a [GapError].
	Rewrites bool

	// Rescan answers what would be a [GapError] by reading the whole table again.
	// That suits a merge; an append would repeat rows.
	Rescan bool

	// Clock places the window. The default is that of the table's lake.
	Clock medallion.Clock
}

// A Window is a stretch of time whose rows are read again. The zero Window is empty.
//
// New rows are read whether or not they fall within it, so no pause between runs
// and no slow commit can lose a row.
type Window struct {
	column string
	hours  int
	days   int
}

// LastHours is the rows whose column, such as an ingestion time, is at most n
// hours old.
func LastHours(column string, n int) Window { return Window{column: column, hours: n} }

// LastDays is the rows whose column, a date or a timestamp, falls on today or the
// n-1 days before it, or later. Days are those of UTC.
func LastDays(column string, n int) Window { return Window{column: column, days: n} }

func (w Window) empty() bool { return w.hours+w.days == 0 }

func (w Window) start(now time.Time) time.Time {
	const day, forever = 24 * time.Hour, 100_000 // More days than that overflow a Duration.
	if w.days > 0 {
		return now.UTC().Truncate(day).Add(-time.Duration(min(w.days, forever)-1) * day)
	}
	return now.UTC().Truncate(time.Microsecond).Add(-time.Duration(min(w.hours, 24*forever)) * time.Hour)
}

// Table is the [medallion.Source] of the rows that a table has gained since the
// checkpoint, in the order of their arrival. The first run reads all rows, and
// compaction adds none. It has one reader at a time,
// and while a run has it, it refuses calls from outside that run.
type Table struct {
	follower
	cfg      TableConfig
	position tablePosition

	// A run that commits along the way calls Read again for the rest, and must not
	// get the window again.
	interrupted, continuing bool

	passed bool // whether the last plan has passed over a commit that deleted rows
}

// NewTable returns a source that has read nothing yet.
func NewTable(cfg TableConfig) (*Table, error) {
	f, err := newFollower(cfg.Table, cfg.Reader, "the source")
	switch w := cfg.Window; {
	case err != nil:
		return nil, err
	case w.hours < 0 || w.days < 0:
		return nil, errors.New("source: Window cannot be negative")
	case !w.empty() && w.column == "":
		return nil, errors.New("source: Window needs a column")
	}
	cfg.Columns = slices.Clone(cfg.Columns)
	return &Table{follower: f, cfg: cfg}, nil
}

// Name implements [medallion.Participant].
func (s *Table) Name() string { return "source.table" }

// Restore implements [medallion.Participant].
func (s *Table) Restore(ctx context.Context, saved medallion.State, _ medallion.StateFiles) (err error) {
	s.seat.Lock()
	defer s.seat.Unlock()
	if err := s.seat.Join(ctx); err != nil {
		return wrap(err)
	}
	switch a := s.seat.Attempt(); {
	case a.Backfilling():
		a.Backfill.Served = true
	case a.Replaying():
		a.Replay.Schema = s.schema
	case a.Starting():
		s.continuing = false
	}
	s.interrupted = false
	s.position, err = parseTablePosition(saved.Value)
	return err
}

// Save implements [medallion.Participant].
func (s *Table) Save(context.Context) (medallion.State, error) {
	s.seat.Lock()
	defer s.seat.Unlock()
	if s.position.Snapshot == 0 {
		return medallion.State{}, nil
	}
	value, err := json.Marshal(s.position)
	return medallion.State{Value: value}, err
}

// Publish implements [medallion.Publisher]. It lets the snapshots that have been
// read expire.
func (s *Table) Publish(ctx context.Context) error {
	s.seat.Lock()
	defer s.seat.Unlock()
	s.continuing = s.interrupted
	return s.moveHold(ctx, s.position.hold())
}

// Read implements [medallion.Source].
func (s *Table) Read(ctx context.Context) (array.RecordReader, error) {
	planned := &plannedReader{source: s}
	rows, err := s.seat.Read(ctx, func(ctx context.Context) (array.RecordReader, error) {
		if a := s.seat.Attempt(); a.Rereading() {
			return s.reread(ctx, a.Backfill)
		}
		return s.read(ctx, planned)
	})
	if err != nil {
		return nil, s.wrap(err)
	}
	planned.RecordReader = rows
	return planned, nil
}

// columns returns those that the source reads, in both forms.
func (s *Table) columns(view *scan.View) (*iceberg.Schema, *arrow.Schema, error) {
	columns, err := scan.Select(view.Schema, s.cfg.Columns...)
	if err != nil {
		return nil, nil, err
	}
	schema, err := scan.ArrowSchema(columns)
	return columns, schema, err
}

func (s *Table) schema(ctx context.Context) (*arrow.Schema, error) {
	view, err := s.upstream.Load(ctx)
	if err != nil {
		return nil, s.wrap(err)
	}
	_, schema, err := s.columns(view)
	return schema, s.wrap(err)
}

// reread returns the rows that a stage's backfill asks for, among those before the position.
func (s *Table) reread(ctx context.Context, b *part.Backfill) (array.RecordReader, error) {
	view, err := s.upstream.Load(ctx)
	if err != nil {
		return nil, err
	}
	columns, schema, err := s.columns(view)
	if err != nil {
		return nil, err
	}
	where, err := b.Where.(filter.Expr).Bind(view.Schema)
	switch {
	case err != nil:
		return nil, err
	case s.position.Snapshot == b.Reached:
		return array.NewRecordReader(schema, nil)
	case s.position.unfinished():
		return nil, errors.New("the stage's last run stopped within a commit of this table; run it before the backfill")
	}
	var arrival *scan.Arrival
	if b.Reached == 0 {
		arrival, err = s.rowsAtPosition(ctx, view, where)
	} else {
		arrival, err = view.At(view.Meta.SnapshotByID(s.position.Snapshot), view.Schema).ArrivedSince(ctx, b.Reached, where)
	}
	if err != nil {
		return nil, err
	}
	b.Reached, b.Unordered = s.position.Snapshot, b.Unordered || !arrival.Known
	return batch.Reader(schema, arrival.Rows(ctx, columns)), nil
}

// read returns the rows after the position, and notes their plan in planned.
func (s *Table) read(ctx context.Context, planned *plannedReader) (array.RecordReader, error) {
	view, err := s.held(ctx, s.position.hold())
	if err != nil {
		return nil, err
	}
	columns, schema, err := s.columns(view)
	if err != nil {
		return nil, err
	}
	legs, err := s.plan(ctx, view)
	if err != nil {
		return nil, err
	}
	mayBeRescan := s.cfg.Rescan && s.position.Part == partAll
	if mayBeRescan || len(legs) > 0 && legs[0].from.Part == partWindow {
		s.seat.Attempt().Repeat()
	}
	planned.view, planned.columns = view, columns
	planned.legs = legs
	return batch.Reader(schema, func(yield func(arrow.RecordBatch, error) bool) {
		s.interrupted = true
		for p, err := range ahead(readLegs(ctx, view, legs, columns)) {
			if err == nil {
				s.position = p.after
			}
			if !batch.Lend(yield, p.rec, s.wrap(err)) {
				return
			}
		}
		s.interrupted = false
	}), nil
}

func (s *Table) now() time.Time {
	if s.cfg.Clock != nil {
		return s.cfg.Clock.Now()
	}
	return s.upstream.Now()
}

// readLegs streams the rows of legs. The consumer releases each batch.
func readLegs(
	ctx context.Context, view *scan.View, legs []leg, columns *iceberg.Schema,
) iter.Seq2[piece[tablePosition], error] {
	return func(yield func(piece[tablePosition], error) bool) {
		for _, l := range legs {
			rest := scan.Join(l.rest())
			total := rest.Len()
			for b, err := range view.ReadLeg(ctx, rest, columns) {
				if err != nil {
					yield(piece[tablePosition]{}, err)
					return
				}
				if b.NumRows() == 0 && l.from.Part == partWindow {
					continue // Elsewhere an empty batch carries the position past deleted rows.
				}
				if !yield(piece[tablePosition]{batch.Retained(b.RecordBatch), l.after(b.End, total)}, nil) {
					return
				}
			}
		}
	}
}
