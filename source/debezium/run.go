package debezium

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/rows/rowkey"
	"github.com/medallion/medallion/internal/text/conform"
	"github.com/medallion/medallion/internal/text/decode"
)

// runRecords is small enough for a batch to keep several cores busy.
const runRecords = 1024

var exactly = decode.Options{Exact: true}

// A record is a row of the source's batch, and its envelope as JSON.
type record struct {
	row      int
	envelope []byte
}

// A run is some records in a row that have one plan. Runs are decoded side by side, so one
// changes nothing but itself.
type run struct {
	plan    *plan
	layout  *layout
	records []record

	events []event       // for each record
	faults map[int]error // of some of them
	gaps   map[int]*gaps // likewise
	values arrow.RecordBatch
	needs  [][]column       // columns that the target must follow
	fresh  map[int][]column // the columns that some records are the first to show
	err    error            // what fails the attempt, if following those does not help
}

// decode makes an event or a fault of each record.
func (r *run) decode(ctx context.Context) error {
	r.events = make([]event, len(r.records))
	r.faults, r.gaps, r.fresh = map[int]error{}, map[int]*gaps{}, map[int][]column{}
	decoded, parsed := r.parse(ctx)
	defer decoded.Release()
	v := envelopesOf(decoded)
	for row, i := range parsed {
		if err := v.read(row, &r.events[i]); err != nil {
			r.faults[i] = err
		} else if r.fresh[i] != nil {
			r.needs = append(r.needs, r.fresh[i])
		}
	}
	own, err := r.valuesOf(ctx, v, parsed)
	if err != nil {
		return err
	}
	defer own.Release()
	r.noteLongs(own, parsed)
	r.findGaps(v, own, parsed)

	r.values, err = conform.Rows(ctx, own, r.layout.values, exactly, func(row int, reason error) error {
		r.faults[parsed[row]] = cmp.Or(r.faults[parsed[row]], reason)
		parsed[row] = -1
		return nil
	})
	if err != nil {
		return fmt.Errorf("the target cannot follow the database: %w", err)
	}
	return r.identify(slices.DeleteFunc(parsed, func(i int) bool { return i < 0 }))
}

// parse returns the envelopes that can be read, and the positions of their records.
func (r *run) parse(ctx context.Context) (decoded arrow.RecordBatch, parsed []int) {
	rows := r.plan.decoders.Get().(*decode.Rows)
	defer r.plan.decoders.Put(rows)
	parsed = make([]int, 0, len(r.records))
	for i, record := range r.records {
		if err := rows.Add(nil, record.envelope); err != nil {
			r.faults[i] = err
			continue
		}
		parsed = append(parsed, i)
		if r.plan == r.layout.bare {
			r.noteStrays(i, rows.Strays())
		}
	}
	return rows.Batch(ctx), parsed
}

// noteStrays finds the new columns of the ith record, which has no schema.
func (r *run) noteStrays(i int, strays []decode.Stray) {
	for _, stray := range strays {
		if name, ok := strings.CutPrefix(stray.Path, "after."); ok && !r.isWithinColumn(name) {
			r.fresh[i] = append(r.fresh[i], columnOfValue(name, stray.Value))
		}
	}
}

func (r *run) isWithinColumn(path string) bool {
	return slices.ContainsFunc(r.plan.columns, func(c column) bool {
		return c.Type.ID() == arrow.STRUCT && strings.HasPrefix(path, c.Name+".")
	})
}

// valuesOf returns each event's row after its change or, for a delete, its key.
func (r *run) valuesOf(ctx context.Context, v envelopes, parsed []int) (arrow.RecordBatch, error) {
	var sides []batch.Ref
	if slices.ContainsFunc(parsed, func(i int) bool { return r.events[i].op == opDelete }) {
		sides = make([]batch.Ref, len(parsed))
		for row, i := range parsed {
			sides[row].Row = int32(row)
			if r.events[i].op == opDelete {
				sides[row].Source = 1
			}
		}
	}
	return batch.Build(arrow.NewSchema(r.plan.columns, nil), len(parsed), func(i int) (arrow.Array, error) {
		if at := slices.Index(r.plan.key, i); at >= 0 && sides != nil {
			return batch.Gather(ctx, []arrow.Array{v.after.Field(i), v.before.Field(at)}, sides)
		}
		return batch.Retained(v.after.Field(i)), nil
	})
}

// noteLongs asks to widen the integer columns for which only a value shows that they are too narrow.
func (r *run) noteLongs(own arrow.RecordBatch, parsed []int) {
	for i, col := range own.Columns() {
		longs, ok := col.(*array.Int64)
		stored, _ := r.layout.values.FieldsByName(own.ColumnName(i))
		if !ok || len(stored) == 0 || stored[0].Type.ID() != arrow.INT32 {
			continue
		}
		for row, v := range longs.Int64Values() {
			if v != int64(int32(v)) && r.faults[parsed[row]] == nil {
				r.needs = append(r.needs, r.plan.columns[i:i+1])
				break
			}
		}
	}
}

// findGaps notes the values that events lack. With REPLICA IDENTITY FULL an update has a
// before, and lacks none.
func (r *run) findGaps(v envelopes, own arrow.RecordBatch, parsed []int) {
	for c, col := range own.Columns() {
		isPlaceholder, hides := placeholderTest(col), hidesPlaceholder(col)
		at := r.layout.values.FieldIndices(own.ColumnName(c))
		if isPlaceholder == nil || at == nil {
			continue
		}
		for row, i := range parsed {
			switch op := r.events[i].op; {
			case op != opUpdate && op != opCreate:
			case isPlaceholder(row) && col.IsValid(row):
				g := r.gapsOf(i)
				g.unchanged = append(g.unchanged, at[0])
			case hides && col.IsNull(row) && v.before.IsNull(row):
				g := r.gapsOf(i)
				g.doubtful = append(g.doubtful, at[0])
			}
		}
	}
}

// gapsOf returns those of the ith record, which may be new.
func (r *run) gapsOf(i int) *gaps {
	if r.gaps[i] == nil {
		r.gaps[i] = &gaps{}
	}
	return r.gaps[i]
}

// identify gives events their keys and rows, from the position of the record of each row of values.
func (r *run) identify(positions []int) error {
	keys, err := rowkey.Of(r.values, r.layout.key)
	if err != nil {
		return err
	}
	for row, i := range positions {
		r.events[i].row.Row, r.events[i].key = int32(row), keys[row]
	}
	for _, at := range r.layout.key {
		r.refuseNulls(positions, at, "the event has no value for the key column %q", opTruncate)
	}
	for _, at := range r.layout.required {
		r.refuseNulls(positions, at, "required column %q has no value", opTruncate, opDelete)
	}
	return nil
}

// refuseNulls makes a fault of each NULL in a column of values, but for the events of some ops.
func (r *run) refuseNulls(positions []int, column int, format string, excused ...op) {
	col := r.values.Column(column)
	if col.NullN() == 0 {
		return
	}
	for row, i := range positions {
		if col.IsNull(row) && !slices.Contains(excused, r.events[i].op) && r.faults[i] == nil {
			r.faults[i] = fmt.Errorf(format, r.values.ColumnName(column))
		}
	}
}
