package java

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/lake"
)

var everything lake.Query

// check requires every reader to agree with the model: on the columns, on all rows, on
// those of some filters, and on those of an earlier time.
func (h *history) check() {
	require.NoError(h.t, h.compare())
	for range 2 {
		require.NoError(h.t, h.compareFiltered(h.newFilter()))
	}
	if len(h.moments) > 0 && h.oneIn(2) {
		require.NoError(h.t, h.comparePast(pick(h.random, h.moments)))
	}
	h.remember()
}

// want returns the model's rows that a filter selects, or all.
func (h *history) want(f *filter) []string {
	var rows []record
	for _, row := range h.rows {
		if f == nil || f.selects(row) {
			rows = append(rows, row)
		}
	}
	return lines(h.root.namedRows(rows))
}

func (h *history) compare() error {
	want := h.want(nil)
	failures := []error{h.compareOurs(want, everything)}
	for _, w := range h.readers() {
		var fields []string
		if err := w.ask("fields", h.name, request{"metadata": h.view().Location}, &fields); err != nil {
			return err
		}
		failures = append(failures, differ(w.name, h.root.describe(), fields), h.compareJava(w, want, "rows", nil))
	}
	return errors.Join(failures...)
}

func (h *history) compareFiltered(f filter) error {
	want := h.want(&f)
	var failures []error
	if where, ok := f.ours(); ok {
		failures = append(failures, h.compareOurs(want, lake.Query{Where: where}))
	}
	r := request{"filter": request{"column": f.path.String(), "op": f.op, "values": f.values}}
	for _, w := range h.readers() {
		if h.canFilter(w, f) {
			failures = append(failures, h.compareJava(w, want, "rows", r))
		}
	}
	if err := errors.Join(failures...); err != nil {
		return fmt.Errorf("where %s (%s): %w", f, f.path.last().typ, err)
	}
	return nil
}

func (h *history) comparePast(m moment) error {
	want := h.snapshots[m.snapshot].lines
	failures := []error{h.compareOurs(want, lake.Query{AsOf: m.at})}
	for _, w := range h.readers() {
		failures = append(failures, h.compareJava(w, want, "rows", request{"asOf": m.at.UnixMilli()}))
	}
	if err := errors.Join(failures...); err != nil {
		return fmt.Errorf("as of snapshot %d: %w", m.snapshot, err)
	}
	return nil
}

func (h *history) compareOurs(want []string, q lake.Query) error {
	rows, err := readOurs(h.ctx, h.table, q)
	if err != nil {
		return err
	}
	return differ("the library", want, lines(rows))
}

func (h *history) compareJava(w *worker, want []string, action string, r request) error {
	var rows []any
	if err := w.ask(action, h.name, r, &rows); err != nil {
		return err
	}
	return differ(w.name, want, lines(rows))
}

func differ(reader string, want, got []string) error {
	if slices.Equal(want, got) {
		return nil
	}
	only := func(these, notThose []string) string {
		these = slices.DeleteFunc(slices.Clone(these), func(line string) bool { return slices.Contains(notThose, line) })
		return strings.Join(these, "\n")
	}
	const message = "%s differs from the model, with %d lines for %d\nit lacks:\n%s\nit adds:\n%s"
	return fmt.Errorf(message, reader, len(got), len(want), only(want, got), only(got, want))
}
