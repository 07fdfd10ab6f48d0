package source

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/medallion/medallion/internal/table/changes"
	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/filter"
	"github.com/medallion/medallion/internal/table/scan"
)

// A GapError means that the rows a table has gained between two snapshots, or its
// changes, cannot be told. Nothing was read. [TableConfig.Rescan] gets a [Table] past
// any gap; [Changes] has to start again.
type GapError struct {
	// Table is the name of the table that is read.
	Table string

	// From is the id of the last snapshot before the gap, and To that of the first
	// after it, or 0 if the table now has none.
	From, To int64

	// Cause is "expired", "rolled back", "recreated", or "rewritten" for a commit
	// that updated or deleted rows.
	Cause string

	ofChanges bool
}

func (e *GapError) Error() string {
	what, remedy := "the table was "+e.Cause, "set Rescan to read the whole table again"
	switch e.Cause {
	case "expired":
		what = "snapshots have expired"
	case "rewritten":
		what = "rows were updated or deleted"
		remedy = "set SkipDeletes if they were only deleted, Rewrites to read the rows that were written, " +
			"or Rescan to read the whole table again"
	}
	if e.ofChanges {
		remedy = "start again with an empty target, a new checkpoint and a new Reader"
	}
	return fmt.Sprintf("source: table %q: between snapshots %d and %d %s; %s", e.Table, e.From, e.To, what, remedy)
}

// plan returns what lies between the position and the table's head.
func (s *Table) plan(ctx context.Context, view *scan.View) ([]leg, error) {
	if w := s.cfg.Window; !w.empty() { // A wrong column fails the first run, not the second.
		if _, err := windowFilter(view.Schema, w.column, time.Unix(0, 0)); err != nil {
			return nil, err
		}
	}
	if s.position.Snapshot == 0 {
		return s.planAll(ctx, view)
	}
	legs, err := s.planNew(ctx, view)
	var gap *GapError
	if errors.As(err, &gap) && s.cfg.Rescan {
		s.upstream.Logger().WarnContext(ctx, "reading the whole table again",
			"table", gap.Table, "reader", s.cfg.Reader, "cause", gap.Cause)
		s.seat.Attempt().Repeat()
		return s.planAll(ctx, view)
	}
	return legs, err
}

// planAll covers every row.
func (s *Table) planAll(ctx context.Context, view *scan.View) ([]leg, error) {
	if view.Snapshot == nil {
		return nil, nil
	}
	rows, err := view.At(view.Snapshot, view.Schema).Arrived(ctx, nil)
	if err != nil {
		return nil, err
	}
	if a := s.seat.Attempt(); a.Backfilling() {
		a.Backfill.Unordered = !rows.Known
	}
	from := positionAt(view, view.Snapshot, partAll).startOf(rows)
	return appendLeg(nil, leg{rows: rows.Legs, from: from, end: positionAt(view, view.Snapshot, "")}), nil
}

// locate returns the position's snapshot, or nil if that alone has expired, and all
// that follow it, oldest first.
func (s *Table) locate(ctx context.Context, view *scan.View) (own *table.Snapshot, later []*table.Snapshot, err error) {
	p := s.position
	history := slices.Collect(view.Ancestors())
	slices.Reverse(history)
	gap := &GapError{Table: s.upstream.Name(), From: p.Snapshot, Cause: "rolled back"}
	if view.Snapshot != nil {
		gap.To = view.Snapshot.SnapshotID
	}
	at := slices.IndexFunc(history, func(s *table.Snapshot) bool { return s.SnapshotID == p.Snapshot })
	switch {
	case p.Table != view.Meta.TableUUID().String():
		gap.Cause = "recreated"
		return nil, nil, gap
	case at >= 0:
		return history[at], history[at+1:], nil
	case len(history) == 0 || history[0].SequenceNumber < p.Sequence:
		return nil, nil, gap
	}
	follows, err := view.IsChild(ctx, history[0], p.Snapshot, p.Sequence)
	if err != nil {
		return nil, nil, err
	}
	if !follows || p.unfinished() {
		gap.To, gap.Cause = history[0].SnapshotID, "expired"
		return nil, nil, gap
	}
	return nil, history, nil
}

// parentOf returns the id of a snapshot's parent, or 0 if it has none.
func parentOf(s *table.Snapshot) int64 {
	if s.ParentSnapshotID == nil {
		return 0
	}
	return *s.ParentSnapshotID
}

// planNew covers the rows after the position, with the window before them.
func (s *Table) planNew(ctx context.Context, view *scan.View) ([]leg, error) {
	own, later, err := s.locate(ctx, view)
	if err != nil {
		return nil, err
	}
	var legs []leg
	s.passed = false
	if s.position.unfinished() {
		rest, err := s.planRest(ctx, view, own)
		if err != nil {
			return nil, err
		}
		legs = appendLeg(legs, rest)
	}
	for _, snapshot := range later {
		files, err := s.addedFiles(ctx, view, snapshot)
		if err != nil {
			return nil, err
		}
		l := fileLeg(snapshot, files, positionAt(view, snapshot, partAdded), nil)
		l.end = positionAt(view, snapshot, "")
		legs = appendLeg(legs, l)
	}

	if len(legs) == 0 && s.passed { // Or its hold would keep the deleted rows until new ones come.
		s.position = positionAt(view, view.Snapshot, "")
	}

	windowDue := s.position.Part == partWindow || s.position.Part == "" && !s.continuing
	if len(legs) == 0 || s.cfg.Window.empty() || !windowDue {
		return legs, nil
	}
	window, err := s.planWindow(ctx, view, own == nil)
	return append([]leg{window}, legs...), err
}

// planRest covers the rest of the snapshot that the position lies in.
func (s *Table) planRest(ctx context.Context, view *scan.View, own *table.Snapshot) (l leg, err error) {
	p := s.position
	var files []*scan.File
	switch {
	case p.Format == arrivalFormat:
		l, err = s.resumeAll(ctx, view, own)
	case p.Part == partAll:
		files, err = filesOf(ctx, view, own, func(*scan.File) bool { return true })
		l = fileLeg(own, files, p, nil)
	default:
		files, err = s.addedFiles(ctx, view, own)
		l = fileLeg(own, files, p, nil)
	}
	l.end = positionAt(view, own, "")
	return l, err
}

// resumeAll covers the rest of a read of all rows, in the order in which it began.
func (s *Table) resumeAll(ctx context.Context, view *scan.View, own *table.Snapshot) (leg, error) {
	p := s.position
	gap := &GapError{Table: s.upstream.Name(), From: p.Base, To: p.Snapshot, Cause: "expired"}
	base := view.Meta.SnapshotByID(p.Base)
	if base == nil {
		return leg{}, gap
	}
	rows, err := view.At(own, view.Schema).ArrivedFrom(ctx, base, nil)
	if err != nil {
		return leg{}, err
	}
	if rows.Digest() != p.Order { // The history that showed the order is gone.
		return leg{}, gap
	}
	return leg{rows: rows.Legs, from: p}, nil
}

// planWindow covers the window as of the position, so no new row is in it twice.
// Where it cannot go on from the position, it starts again.
func (s *Table) planWindow(ctx context.Context, view *scan.View, expired bool) (leg, error) {
	w, from := s.cfg.Window, s.position
	goesOn := from.Part == partWindow && from.Column == w.column && (!expired || s.continuing)
	if !goesOn {
		from.Part, from.Column = partWindow, w.column
		from.Since = w.start(s.now())
	}
	where, err := windowFilter(view.Schema, w.column, from.Since)
	if err != nil {
		return leg{}, err
	}
	if goesOn && from.Format != arrivalFormat {
		then, files, err := s.filesAtPosition(ctx, view)
		if err != nil {
			return leg{}, err
		}
		return fileLeg(then.Snapshot, files, from, where), nil
	}
	rows, err := s.rowsAtPosition(ctx, view, where)
	if err != nil {
		return leg{}, err
	}
	if !goesOn || rows.Digest() != from.Order {
		from = from.startOf(rows)
	}
	return leg{rows: rows.Legs, from: from}, nil
}

// rowsAtPosition returns the rows that match where as of the position's snapshot, in
// the order of arrival. There must be a position. If it is unfinished, some of these
// rows have yet to be read. The error is a [GapError] if they can no longer be told.
func (s *Table) rowsAtPosition(ctx context.Context, view *scan.View, where *filter.Bound) (*scan.Arrival, error) {
	then, files, err := s.filesAtPosition(ctx, view)
	if err != nil {
		return nil, err
	}
	if then.Snapshot.SnapshotID == s.position.Snapshot {
		return then.Arrived(ctx, where)
	}
	return then.ArrivedIn(ctx, files, where)
}

// filesAtPosition returns the live files of the position's snapshot, and a view that
// has them. If that snapshot has expired, those that its child inherited stand in.
func (s *Table) filesAtPosition(ctx context.Context, view *scan.View) (*scan.View, []*scan.File, error) {
	own, later, err := s.locate(ctx, view)
	if err != nil {
		return nil, nil, err
	}
	snapshot := own
	if own == nil {
		snapshot = later[0]
	}
	then := view.At(snapshot, view.Schema)
	live, err := then.List(ctx)
	if err != nil {
		return nil, nil, err
	}
	if own != nil || scan.Operation(snapshot) == table.OpReplace {
		return then, live.Data, nil
	}
	isNew := func(f *scan.File) bool { return f.Sequence >= snapshot.SequenceNumber }
	return then, slices.DeleteFunc(slices.Clone(live.Data), isNew), nil
}

func filesOf(
	ctx context.Context, view *scan.View, s *table.Snapshot, keep func(*scan.File) bool,
) ([]*scan.File, error) {
	listing, err := view.At(s, view.Schema).List(ctx)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(slices.Clone(listing.Data), func(f *scan.File) bool { return !keep(f) }), nil
}

// addedFiles returns the data files with the rows that a snapshot brought.
func (s *Table) addedFiles(ctx context.Context, view *scan.View, snapshot *table.Snapshot) ([]*scan.File, error) {
	if scan.Operation(snapshot) == table.OpReplace {
		return nil, nil
	}
	added, removed, err := view.Changes(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	isDelete := func(f *scan.File) bool { return f.ContentType() != iceberg.EntryContentData }
	deletes := slices.ContainsFunc(added, isDelete)
	if deletes || len(removed) > 0 {
		if passes, err := s.passesOver(ctx, view, snapshot, added); passes || err != nil {
			return nil, err
		}
	}
	if (deletes || len(removed) > 0) && !s.cfg.Rewrites {
		gap := &GapError{Table: s.upstream.Name(), Cause: "rewritten"}
		gap.From, gap.To = parentOf(snapshot), snapshot.SnapshotID
		return nil, gap
	}
	if deletes || len(removed) > 0 {
		s.seat.Attempt().Repeat()
	}
	if !deletes {
		return added, nil
	}
	// A commit may delete some of the very rows that it adds.
	paths := map[string]bool{}
	for _, f := range added {
		paths[f.FilePath()] = true
	}
	return filesOf(ctx, view, snapshot, func(f *scan.File) bool { return paths[f.FilePath()] })
}

// passesOver reports whether a snapshot only deleted rows, and is to be passed over for that.
func (s *Table) passesOver(
	ctx context.Context, view *scan.View, snapshot *table.Snapshot, added []*scan.File,
) (bool, error) {
	isData := func(f *scan.File) bool { return f.ContentType() == iceberg.EntryContentData }
	parent := view.Meta.SnapshotByID(parentOf(snapshot))
	switch {
	case commit.IsErasure(snapshot), s.cfg.SkipDeletes && !slices.ContainsFunc(added, isData):
		s.passed = true
		return true, nil
	case !s.cfg.SkipDeletes || parent == nil:
		return false, nil
	}
	// Only their values tell whether the new files hold nothing but copies.
	delta, err := changes.Between(ctx, view.At(snapshot, view.Schema), parent)
	if err != nil {
		return false, err
	}
	errNewRow := errors.New("a row is new")
	err = delta.Net(ctx, view.Schema, "", func(_ arrow.RecordBatch, removed bool) error {
		if removed {
			return nil
		}
		return errNewRow
	})
	if errors.Is(err, errNewRow) {
		return false, nil
	}
	s.passed = true
	return true, err
}

func windowFilter(schema *iceberg.Schema, column string, since time.Time) (*filter.Bound, error) {
	f, ok := schema.FindFieldByName(column)
	if !ok {
		return nil, fmt.Errorf("the window's column %q is not in the table", column)
	}
	switch f.Type.(type) {
	case iceberg.DateType:
		since = since.Truncate(24 * time.Hour)
	case iceberg.TimestampType, iceberg.TimestampTzType, iceberg.TimestampNsType, iceberg.TimestampTzNsType:
	default:
		return nil, fmt.Errorf("the window's column %q is a %s, not a date or a timestamp", column, f.Type)
	}
	return filter.Range(column, since, nil).Bind(schema)
}
