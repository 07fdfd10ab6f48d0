package source

import (
	"context"
	"encoding/json"
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/run/part"
	"github.com/medallion/medallion/internal/table/changes"
	"github.com/medallion/medallion/internal/table/filter"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/lake"
)

// ChangesConfig configures a [Changes].
type ChangesConfig struct {
	// Table is the table to follow. It is required.
	Table *lake.Table

	// Reader names this reader on Table, whose snapshots are kept from expiry until
	// it has read them. It is required, and must differ from other readers' names.
	Reader string

	// Key, Columns and SpillDir are as in a [lake.ChangeQuery].
	Key      []string
	Columns  []string
	SpillDir string

	// ForMerge gives the rows as a merge takes them, one for each key that changed:
	// there is no "UPDATE_BEFORE", and _change_type is the only added column. It needs Key.
	//
	// Such a stage can backfill, from the table's rows at its position, but not replay:
	// an old change would undo a later one. Any other can replay, but not backfill.
	ForMerge bool
}

// Changes is the [medallion.Source] of a table's inserts, updates and deletes, in the
// form of [lake.Table.Changes]. The first run reads all rows, as inserts. A rollback of
// the table comes as the changes that undo it.
//
// It reads the net change of one range of snapshots at a time, from its position to the
// table's head, and _change_ordinal numbers those ranges from 0. After a reader that
// stopped early, the next one ends with the rest of that range. A stage then reads on,
// in another commit.
//
// It has one reader at a time, and while a run has it, it refuses calls from outside
// that run.
type Changes struct {
	follower
	cfg      ChangesConfig
	position changesPosition

	// kept spares a run that commits along the way from working a range out again.
	kept *changeRange
}

// NewChanges returns a source that has read nothing yet.
func NewChanges(cfg ChangesConfig) (*Changes, error) {
	f, err := newFollower(cfg.Table, cfg.Reader, "the change feed")
	switch {
	case err != nil:
		return nil, err
	case cfg.ForMerge && len(cfg.Key) == 0:
		return nil, errors.New("source: ForMerge needs a Key")
	}
	cfg.Key = slices.Clone(cfg.Key)
	cfg.Columns = slices.Clone(cfg.Columns)
	return &Changes{follower: f, cfg: cfg}, nil
}

// Name implements [medallion.Participant].
func (s *Changes) Name() string { return "source.changes" }

// Restore implements [medallion.Participant].
func (s *Changes) Restore(ctx context.Context, saved medallion.State, _ medallion.StateFiles) (err error) {
	s.seat.Lock()
	defer s.seat.Unlock()
	if err := s.seat.Join(ctx); err != nil {
		return wrap(err)
	}
	switch a := s.seat.Attempt(); {
	case a.Backfilling() && !s.cfg.ForMerge:
		return s.wrap(errors.New("a backfill cannot read past changes again, only the rows that they led to; " +
			"set ForMerge if those will do"))
	case a.Backfilling():
		a.Backfill.Served = true
	case a.Replaying() && s.cfg.ForMerge:
		return s.wrap(errors.New("with ForMerge, a replay would put an old change over a later one; backfill instead"))
	case a.Replaying():
		a.Replay.Schema = s.schema
	}
	s.position, err = parseChangesPosition(saved.Value)
	return err
}

// Save implements [medallion.Participant].
func (s *Changes) Save(context.Context) (medallion.State, error) {
	s.seat.Lock()
	defer s.seat.Unlock()
	if s.position.Format == 0 {
		return medallion.State{}, nil
	}
	value, err := json.Marshal(s.position)
	return medallion.State{Value: value}, err
}

// Publish implements [medallion.Publisher]. It lets the snapshots that have been
// read expire.
func (s *Changes) Publish(ctx context.Context) error {
	s.seat.Lock()
	defer s.seat.Unlock()
	if !s.apart() {
		return s.moveHold(ctx, s.position.hold())
	}
	view, err := s.upstream.Load(ctx)
	if err != nil {
		return s.wrap(err)
	}
	hold, err := s.begun(view)
	if err != nil {
		return s.wrap(err)
	}
	if hold.Next == 0 {
		hold = s.position.hold()
	}
	return s.moveHold(ctx, hold)
}

// Read implements [medallion.Source].
func (s *Changes) Read(ctx context.Context) (array.RecordReader, error) {
	rows, err := s.seat.Read(ctx, func(ctx context.Context) (array.RecordReader, error) {
		view, err := s.held(ctx, s.position.hold())
		if err != nil {
			return nil, err
		}
		layout, err := s.layout(view)
		if err != nil {
			return nil, err
		}
		if a := s.seat.Attempt(); a.Rereading() {
			return s.reread(ctx, view, layout, a.Backfill)
		}
		return s.read(ctx, view, layout)
	})
	return rows, s.wrap(err)
}

func (s *Changes) layout(view *scan.View) (*changes.Layout, error) {
	return changes.NewLayout(view.Schema, s.cfg.Columns, s.cfg.Key, s.cfg.ForMerge)
}

func (s *Changes) schema(ctx context.Context) (*arrow.Schema, error) {
	view, err := s.upstream.Load(ctx)
	if err != nil {
		return nil, s.wrap(err)
	}
	layout, err := s.layout(view)
	if err != nil {
		return nil, s.wrap(err)
	}
	return layout.Schema, nil
}

// reread returns the rows at the position that a backfill asks for, as inserts.
func (s *Changes) reread(
	ctx context.Context, view *scan.View, layout *changes.Layout, b *part.Backfill,
) (array.RecordReader, error) {
	if s.position.Within != nil {
		return nil, errors.New("the stage's last run stopped within a range of changes; run it before the backfill")
	}
	where, err := b.Where.(filter.Expr).Bind(view.Schema)
	if err != nil {
		return nil, err
	}
	at, _, err := s.ends(view, s.position.At.ID)
	if err != nil {
		return nil, err
	}
	then := view.At(at, view.Schema)
	files, err := then.Plan(ctx, where)
	if err != nil {
		return nil, err
	}
	rows := layout.Mark(ctx, then.Read(ctx, files, layout.Columns, where), changes.Label{}, changes.Insert)
	return batch.Reader(layout.Schema, rows), nil
}

// read returns the rows from the position to the end of a range.
func (s *Changes) read(ctx context.Context, view *scan.View, layout *changes.Layout) (array.RecordReader, error) {
	r, err := s.plan(ctx, view, layout)
	if err != nil {
		return nil, err
	}
	if r == nil {
		return array.NewRecordReader(layout.Schema, nil)
	}
	if a := s.seat.Attempt(); a != nil && r.to.ID != headOf(view) {
		a.More.Store(true)
	}
	return batch.Reader(layout.Schema, func(yield func(arrow.RecordBatch, error) bool) {
		s.rows(ctx, r)(func(rec arrow.RecordBatch, err error) bool { return yield(rec, s.wrap(err)) })
	}), nil
}

// rows streams the rest of a range, and moves the position with each batch.
func (s *Changes) rows(ctx context.Context, r *changeRange) batch.Seq {
	return func(yield func(arrow.RecordBatch, error) bool) {
		if s.kept != r {
			defer r.close()
		}
		start := s.position
		read, err := r.open(ctx, start, s.cfg.SpillDir)
		if err != nil {
			yield(nil, err)
			return
		}
		if r.total == 0 {
			s.position = r.after(start, 0)
		}
		for rec, err := range r.feed.Rows(ctx, changes.Label{Ordinal: start.Ranges, Snapshot: r.to.ID}, read) {
			if err == nil {
				read += rec.NumRows()
				s.position = r.after(start, read)
			}
			if !yield(rec, err) {
				return
			}
		}
	}
}
