package source

import (
	"cmp"
	"context"
	"errors"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/medallion/medallion/internal/table/changes"
	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/scan"
)

// A changeRange is the changes between two snapshots.
type changeRange struct {
	table    string // its UUID
	from, to snapshotRef
	delta    *changes.Delta
	layout   *changes.Layout
	compared *iceberg.Schema

	// The first reader sets these.
	feed  *changes.Feed
	total int64
	order string
}

func headOf(view *scan.View) int64 {
	if view.Snapshot == nil {
		return 0
	}
	return view.Snapshot.SnapshotID
}

// plan returns the range that is to be read next, with a hold in place that keeps it.
// It returns nil if no row can have changed.
func (s *Changes) plan(ctx context.Context, view *scan.View, layout *changes.Layout) (*changeRange, error) {
	end, err := s.nextEnd(view)
	if err != nil {
		return nil, err
	}
	from, to, err := s.ends(view, end)
	if err != nil || to == nil || end == s.position.At.ID {
		return nil, err
	}
	r := &changeRange{
		table:    view.Meta.TableUUID().String(),
		from:     s.position.At,
		to:       refOf(to),
		layout:   layout,
		compared: layout.Columns,
	}
	if within := s.position.Within; within != nil {
		r.compared = within.compared(view)
	}
	if s.kept != nil && s.kept.equal(r) {
		return s.kept, nil
	}
	if r.delta, err = changes.Between(ctx, view.At(to, view.Schema), from); err != nil {
		return nil, err
	}
	if r.delta.Idle() && end == headOf(view) && s.position.Within == nil {
		return nil, nil
	}
	if err := s.secure(ctx, r); err != nil {
		return nil, err
	}
	s.keep(r)
	return r, nil
}

// nextEnd returns the id of the snapshot at which the next range ends.
func (s *Changes) nextEnd(view *scan.View) (int64, error) {
	if s.position.Within != nil {
		return s.position.Within.To, nil
	}
	begun, err := s.begun(view)
	return cmp.Or(begun.Next, headOf(view)), err
}

// apart reports whether the position lands in another commit than what the rows lead to.
func (s *Changes) apart() bool {
	a := s.seat.Attempt()
	return a == nil || a.History == nil
}

// begun returns a hold whose Next, if set, ends a range that may have been written although
// the position shows nothing of it. That very range must come again: the net change of a
// longer one would leave out a row that has since been changed back.
func (s *Changes) begun(view *scan.View) (commit.Hold, error) {
	holds, err := commit.Holds(view.Meta)
	hold := holds[s.reader]
	if !s.apart() || s.position.Within != nil || hold.Next == s.position.At.ID {
		return commit.Hold{}, err
	}
	return hold, err
}

// ends returns the position's snapshot and that with an id. Nil is the empty table.
func (s *Changes) ends(view *scan.View, id int64) (from, to *table.Snapshot, err error) {
	p := s.position
	from, to = view.Meta.SnapshotByID(p.At.ID), view.Meta.SnapshotByID(id)
	gap := &GapError{Table: s.upstream.Name(), From: p.At.ID, To: id, Cause: "expired", ofChanges: true}
	switch {
	case p.Table != "" && p.Table != view.Meta.TableUUID().String():
		gap.Cause = "recreated"
	case p.At.ID == 0 && id == 0:
		return nil, nil, nil
	case id == 0:
		gap.Cause = "rolled back"
	case to != nil && (from != nil || p.At.ID == 0):
		return from, to, nil
	}
	return nil, nil, gap
}

// secure makes the hold keep all that a range rests on. After a rollback, that is more
// than the position's snapshot and those after it.
func (s *Changes) secure(ctx context.Context, r *changeRange) error {
	need := refOf(r.delta.Oldest()).hold()
	if s.apart() {
		need.Next = r.to.ID
	}
	if need == s.position.hold() {
		return nil
	}
	view, err := s.held(ctx, need)
	if err != nil {
		return err
	}
	if view.Meta.SnapshotByID(need.Snapshot) == nil || view.Meta.SnapshotByID(r.to.ID) == nil {
		return errors.New("snapshots expired while its changes were being found; run again")
	}
	return nil
}

// keep holds on to a range until the next one, or the end of the run if there is one.
func (s *Changes) keep(r *changeRange) {
	a := s.seat.Attempt()
	if a == nil {
		return
	}
	if s.kept != nil {
		s.kept.close()
	} else {
		a.Run.OnEnd(func() {
			s.seat.Lock()
			defer s.seat.Unlock()
			s.kept.close()
			s.kept = nil
		})
	}
	s.kept = r
}

func (r *changeRange) equal(other *changeRange) bool {
	sameEnds := r.table == other.table && r.from == other.from && r.to == other.to
	return sameEnds && r.layout.Columns.Equals(other.layout.Columns) && r.compared.Equals(other.compared)
}

// open lays the rows out, and returns how many of them lie before a position.
func (r *changeRange) open(ctx context.Context, p changesPosition, spillDir string) (read int64, err error) {
	if r.feed == nil {
		if r.feed, err = r.delta.Feed(ctx, r.layout, r.compared, spillDir); err != nil {
			return 0, err
		}
		r.total, r.order = r.feed.Len(), r.feed.Digest()
	}
	switch {
	case p.Within == nil:
		return 0, nil
	case p.Within.Order != r.order:
		return 0, errors.New("the last run stopped within a range of changes, whose rows no longer come in the " +
			"same order; if Key or ForMerge has changed, set it back for one run, and otherwise start again")
	case p.Within.Row >= r.total:
		return 0, errors.New("the position is damaged: it lies beyond the end of its range")
	}
	return p.Within.Row, nil
}

func (r *changeRange) close() {
	if r.feed != nil {
		r.feed.Close()
	}
}

// after returns the position that follows so many rows of the range, which p lies in.
func (r *changeRange) after(p changesPosition, rows int64) changesPosition {
	p.Format, p.Table = positionFormat, r.table
	if rows == r.total {
		p.At, p.Within = r.to, nil
		p.Ranges++
		return p
	}
	p.Within = &rangePosition{
		To:     r.to.ID,
		Oldest: refOf(r.delta.Oldest()),
		Schema: r.compared.ID,
		Row:    rows,
		Order:  r.order,
	}
	for _, f := range r.compared.Fields() {
		p.Within.Columns = append(p.Within.Columns, f.ID)
	}
	return p
}
