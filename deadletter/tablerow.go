package deadletter

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/medallion/medallion/internal/rows/structs"
)

// A tableRow is an entry in a table. Beside the columns of a [Letter] it has three of
// JSON, which the sink adds to the table when it first writes to it.
type tableRow struct {
	Letter
	RawJSON     *string `arrow:"medallion_raw"`
	HistoryJSON *string `arrow:"medallion_history"`
	TraceJSON   *string `arrow:"medallion_trace"`
}

var (
	addedColumns = []string{"medallion_raw", "medallion_history", "medallion_trace"}

	// briefColumns are those that a letter's status and next revision depend on.
	briefColumns = []string{"id", "rejected_at", "attempts", "replayed_at", "revision", "medallion_history"}
)

func encodeEntries(ctx context.Context, entries []*entry) (arrow.RecordBatch, error) {
	rows := make([]tableRow, len(entries))
	for i, e := range entries {
		rows[i] = tableRow{e.Letter, toJSON(e.Raw), toJSON(e.History), toJSON(e.Trace)}
	}
	return structs.Encode(ctx, rows)
}

func toJSON[T any](value *T) *string {
	if value == nil {
		return nil
	}
	encoded, _ := json.Marshal(value) // These hold only strings, bytes and numbers.
	text := string(encoded)
	return &text
}

// decodeEntries leaves empty the fields for which rec has no column.
func decodeEntries(ctx context.Context, rec arrow.RecordBatch) ([]*entry, error) {
	blanks, err := structs.Encode(ctx, make([]tableRow, rec.NumRows()))
	if err != nil {
		return nil, err
	}
	defer blanks.Release()
	fields, columns := rec.Schema().Fields(), slices.Clone(rec.Columns())
	for i, field := range blanks.Schema().Fields() {
		if !rec.Schema().HasField(field.Name) {
			fields, columns = append(fields, field), append(columns, blanks.Column(i))
		}
	}
	whole := array.NewRecordBatch(arrow.NewSchema(fields, nil), columns, rec.NumRows())
	defer whole.Release()
	rows, err := structs.Decode[tableRow](nil, whole)
	if err != nil {
		return nil, err
	}

	entries := make([]*entry, len(rows))
	for i, row := range rows {
		e := &entry{Letter: row.Letter}
		err := errors.Join(
			fromJSON(row.RawJSON, &e.Raw),
			fromJSON(row.HistoryJSON, &e.History),
			fromJSON(row.TraceJSON, &e.Trace),
		)
		if err != nil {
			return nil, fmt.Errorf("letter %q is damaged: %w", e.ID, err)
		}
		entries[i] = e
	}
	return entries, nil
}

func fromJSON(text *string, into any) error {
	if text == nil {
		return nil
	}
	return json.Unmarshal([]byte(*text), into)
}
