package state

import (
	"context"
	"encoding/json"

	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/scan"
)

// WaitingRows returns the table's own rows that wait in each of its checkpoints, as JSON. A
// participant lets an erasure find such rows by having each as the member "row" of an object,
// in any top-level list of its state.
func WaitingRows(ctx context.Context, view *scan.View) (map[string][]json.RawMessage, error) {
	rows := map[string][]json.RawMessage{}
	for checkpoint, text := range commit.Checkpoints(view) {
		record, _ := Parse(text) // One that is lost has no parts.
		for _, p := range record.Parts {
			s, err := p.State(ctx, TableFiles(view))
			if err != nil {
				return nil, Named(checkpoint, err)
			}
			rows[checkpoint] = append(rows[checkpoint], rowsIn(s.Value)...)
		}
	}
	return rows, nil
}

func rowsIn(value []byte) (rows []json.RawMessage) {
	var lists map[string][]struct{ Row json.RawMessage }
	_ = json.Unmarshal(value, &lists) // It goes on past members of other forms.
	for _, list := range lists {
		for _, item := range list {
			if len(item.Row) > 0 && item.Row[0] == '{' {
				rows = append(rows, item.Row)
			}
		}
	}
	return rows
}
