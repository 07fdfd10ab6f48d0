package derive

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/apache/iceberg-go/table"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/table/versioned"
)

// positionFormat also covers the text in a rollup's own columns.
const positionFormat = 1

// A position says what the target's rows were made from. It is zero before the first run.
type position struct {
	Format  int `json:"format"`
	Version int `json:"version"`

	// Definition is a hash of the declaration, and of the columns that it reads and writes.
	Definition string          `json:"definition"`
	Inputs     map[string]mark `json:"inputs"`

	// Repaired is the target's last snapshot before it was rebuilt for another writer's
	// change. It makes a commit of that rebuild even if no row differs.
	Repaired int64 `json:"repaired,omitempty"`
}

// A mark names a snapshot. It is zero for a table that had none.
type mark struct {
	Snapshot int64 `json:"snapshot"`
	Sequence int64 `json:"sequence"`
}

func markOf(s *table.Snapshot) mark {
	if s == nil {
		return mark{}
	}
	return mark{Snapshot: s.SnapshotID, Sequence: s.SequenceNumber}
}

// in returns the marked snapshot, and whether the table still has it.
func (m mark) in(view *scan.View) (s *table.Snapshot, ok bool) {
	if m.Snapshot == 0 {
		return nil, true
	}
	s = view.Meta.SnapshotByID(m.Snapshot)
	return s, s != nil
}

// A keeper is the participant that lands a table's position with its rows.
type keeper struct {
	table *Table
	position
}

func (*keeper) Name() string { return "derive" }

func (k *keeper) Restore(_ context.Context, saved medallion.State, _ medallion.StateFiles) error {
	k.position = position{}
	return versioned.DecodeKind("derived table", saved.Value, positionFormat, &k.position)
}

func (k *keeper) Save(context.Context) (medallion.State, error) {
	if k.Format == 0 {
		return medallion.State{}, nil
	}
	value, err := json.Marshal(k.position)
	return medallion.State{Value: value}, err
}

// Publish lets the inputs' snapshots before the position expire.
func (k *keeper) Publish(ctx context.Context) error {
	var errs []error
	for _, in := range k.table.inputs {
		at := k.Inputs[in.name]
		errs = append(errs, in.table.Wrap("derive", in.table.Hold(ctx, k.table.reader(), at.Sequence, at.Snapshot)))
	}
	return errors.Join(errs...)
}

// reader is the name of the table's holds on its inputs.
func (t *Table) reader() string { return "derive." + t.target.Name() }

// hold makes sure that an input keeps a snapshot, and all later ones.
func (t *Table) hold(ctx context.Context, in source, view *scan.View, at mark) error {
	holds, err := commit.Holds(view.Meta)
	if err != nil {
		return err
	}
	if hold, ok := holds[t.reader()]; ok && hold.Covers(at.Sequence, at.Snapshot) {
		return nil
	}
	return in.table.Hold(ctx, t.reader(), at.Sequence, at.Snapshot)
}
