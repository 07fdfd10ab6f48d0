package commit

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/table/versioned"
)

const (
	holdPrefix = "medallion.reader."
	holdFormat = 1

	// holdRefresh is how old the time of a hold that has not moved may become.
	holdRefresh = time.Hour
)

// A Hold is a downstream reader's request that expiry keep the snapshot it has
// read up to, and all later ones.
type Hold struct {
	Format int `json:"format"`

	// Sequence is the sequence number of that snapshot, or 0 if there was none.
	Sequence int64 `json:"sequence"`

	// Snapshot is its id, where it has no sequence number, as in format 1.
	Snapshot int64 `json:"snapshot,omitempty"`

	// Next is the id of the snapshot that a reader of changes has set out for, if its
	// position does not land in one commit with what it writes.
	Next int64 `json:"next,omitempty"`

	// Time is when the reader last showed that it is alive.
	Time time.Time `json:"time"`
}

// Covers reports whether the hold is known to keep a snapshot and all later ones.
func (h Hold) Covers(sequence, id int64) bool {
	if sequence == 0 && h.Snapshot != 0 {
		return h.Snapshot == id
	}
	return h.Sequence <= sequence
}

// Holds returns the holds on a table by reader.
func Holds(meta table.Metadata) (map[string]Hold, error) {
	holds := map[string]Hold{}
	for key, value := range meta.Properties() {
		reader, ok := strings.CutPrefix(key, holdPrefix)
		if !ok {
			continue
		}
		var h Hold
		// An empty record would pass for a hold that has lapsed.
		if err := versioned.Decode([]byte(cmp.Or(value, "{}")), holdFormat, &h); err != nil {
			return nil, fmt.Errorf("property %q is not in hold format %d, and may be removed: %w", key, holdFormat, err)
		}
		holds[reader] = h
	}
	return holds, nil
}

// Hold records that a reader has consumed the table up to a snapshot, whose id
// is 0 for none. It makes no snapshot, and no commit at all if the hold is fresh and
// has not moved.
func (t *Table) Hold(ctx context.Context, reader string, sequence, id int64) error {
	return t.SetHold(ctx, reader, Hold{Sequence: sequence, Snapshot: id})
}

// DropHold removes a reader's hold, even one that cannot be read.
func (t *Table) DropHold(ctx context.Context, reader string) error {
	_, err := t.Update(ctx, func(view *scan.View) ([]table.Requirement, []table.Update, error) {
		if _, held := view.Meta.Properties()[holdPrefix+reader]; !held {
			return nil, nil, fmt.Errorf("it has no hold of the reader %q", reader)
		}
		return nil, []table.Update{table.NewRemovePropertiesUpdate([]string{holdPrefix + reader})}, nil
	})
	return err
}

// SetHold is [Table.Hold] for all that a hold can say. It fills in the format and the time.
func (t *Table) SetHold(ctx context.Context, reader string, hold Hold) error {
	hold.Format = holdFormat
	if hold.Sequence != 0 {
		hold.Snapshot = 0
	}
	now := t.Now().UTC()
	_, err := t.Update(ctx, func(view *scan.View) ([]table.Requirement, []table.Update, error) {
		holds, err := Holds(view.Meta)
		if err != nil {
			return nil, nil, err
		}
		old, held := holds[reader]
		unmoved := old.Sequence == hold.Sequence && old.Snapshot == hold.Snapshot && old.Next == hold.Next
		if held && unmoved && now.Sub(old.Time) < holdRefresh {
			return nil, nil, nil
		}
		hold.Time = now
		if old.Time.After(now) { // A clock that has stepped back must not make the reader look stalled.
			hold.Time = old.Time
		}
		value, err := json.Marshal(hold)
		set := table.NewSetPropertiesUpdate(iceberg.Properties{holdPrefix + reader: string(value)})
		return nil, []table.Update{set}, err
	})
	return err
}
