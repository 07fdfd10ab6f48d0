package state

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/scan"
)

// InTable is the [Place] of a checkpoint in the table that a transaction writes. What
// is put there lands with the rows. The state of a participant that is no longer
// listed is kept.
type InTable struct {
	tx     *commit.Tx
	name   string
	stored string // the record as the head has it
	record Record
	files  medallion.StateFiles
}

// OpenInTable returns a checkpoint, and makes the transaction depend on it.
func OpenInTable(tx *commit.Tx, name string) (*InTable, error) {
	stored := tx.Checkpoint(name)
	record, err := Parse(stored)
	if err != nil {
		return nil, Named(name, err)
	}
	return &InTable{tx: tx, name: name, stored: stored, record: record, files: TableFiles(tx.View)}, nil
}

// Get implements [Place].
func (t *InTable) Get(ctx context.Context, participant string) (medallion.State, medallion.StateFiles, error) {
	s, err := t.record.Parts[participant].State(ctx, t.files)
	return s, t.files, err
}

// Put implements [Place].
func (t *InTable) Put(ctx context.Context, participant string, s medallion.State) error {
	part, err := newPart(ctx, s, t.files)
	if err != nil {
		return err
	}
	t.record.Parts[participant] = part
	t.tx.SetCheckpoint(t.name, t.record.String())
	return nil
}

// Rebase stages what has been put here on top of the checkpoint at the transaction's new
// head. The states of own stay as they are here in any case. It returns whose states
// others have changed.
func (t *InTable) Rebase(own []string) (moved map[string]bool, err error) {
	base, _ := Parse(t.stored) // It has been parsed before.
	t.stored = t.tx.Checkpoint(t.name)
	head, err := Parse(t.stored)
	if err != nil {
		return nil, err
	}
	moved = map[string]bool{}
	names := slices.Concat(own, slices.Collect(maps.Keys(head.Parts)), slices.Collect(maps.Keys(t.record.Parts)))
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		moved[name] = !reflect.DeepEqual(head.Parts[name], base.Parts[name])
		if !moved[name] || slices.Contains(own, name) {
			continue
		}
		delete(t.record.Parts, name)
		if theirs, ok := head.Parts[name]; ok {
			t.record.Parts[name] = theirs
		}
	}
	if !slices.Equal(head.Stamps, base.Stamps) {
		if !slices.Equal(t.record.Stamps, base.Stamps) {
			return nil, errors.New("two commits have stamped the checkpoint")
		}
		t.record.Stamps = head.Stamps
	}
	t.tx.SetCheckpoint(t.name, t.record.String())
	return moved, nil
}

// Update commits what fn stages together with one value of a checkpoint. fn is given
// the committed value on each attempt, and returns the next.
func Update(
	ctx context.Context, t *commit.Table, checkpoint, name string, fn func(tx *commit.Tx, value []byte) ([]byte, error),
) error {
	return t.Transact(ctx, func(tx *commit.Tx) error {
		place, err := OpenInTable(tx, checkpoint)
		if err != nil {
			return err
		}
		before, _, err := place.Get(ctx, name)
		if err != nil {
			return Named(checkpoint, err)
		}
		value, err := fn(tx, before.Value)
		after := medallion.State{Value: value}
		if err != nil || Equal(after, before) {
			return err
		}
		return Named(checkpoint, place.Put(ctx, name, after))
	})
}

// Value returns one value of a checkpoint as of a view, or nil if it has none.
func Value(ctx context.Context, view *scan.View, checkpoint, name string) ([]byte, error) {
	record, err := Parse(commit.Checkpoints(view)[checkpoint])
	if err != nil {
		return nil, Named(checkpoint, err)
	}
	s, err := record.Parts[name].State(ctx, TableFiles(view))
	return s.Value, Named(checkpoint, err)
}
