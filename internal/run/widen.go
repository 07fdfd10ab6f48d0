package run

import (
	"context"
	"errors"

	"github.com/apache/arrow-go/v18/arrow"

	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/evolve"
	"github.com/medallion/medallion/internal/table/scan"
)

// errWidened makes a run try its commit again, on the target's new columns.
var errWidened = errors.New("the target has gained columns")

// target is the part.Target of an attempt.
type target struct {
	table   *commit.Table
	attempt *attempt
	dryRun  bool
}

func (t target) Columns() (*arrow.Schema, error) { return scan.ArrowSchema(t.attempt.tx.View.Schema) }

func (t target) Widen(ctx context.Context, columns *arrow.Schema) error {
	view := t.attempt.tx.View
	switch next, err := evolve.Schema(view, columns); {
	case err != nil || next == view.Schema:
		return t.attempt.Fail(err)
	case t.dryRun || t.table.Joined():
		return t.attempt.Fail(errors.New("the rows need new columns, which a dry run or a transaction cannot add"))
	}
	if err := evolve.Table(ctx, t.table, columns); err != nil {
		return t.attempt.Fail(err)
	}
	return t.attempt.Fail(errWidened)
}
