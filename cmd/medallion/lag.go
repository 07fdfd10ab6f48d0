package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/medallion/medallion/internal/runlog"
	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/text/textfmt"
	"github.com/medallion/medallion/lake"
)

// A lag is what a table has yet to read of one input.
type lag struct {
	Table string `json:"table"`
	Input string `json:"input"`

	// Commits counts those that changed rows, and Since is the time of the oldest.
	Commits int       `json:"commits"`
	Since   time.Time `json:"since,omitzero"`
	Seconds float64   `json:"seconds"`
}

// lagsOf goes on after an input that cannot be read.
func lagsOf(ctx context.Context, l *lake.Lake, nodes []runlog.Node) (lags []lag, errs error) {
	lags = []lag{}
	for _, n := range nodes {
		for _, input := range n.Inputs {
			behind, err := lagOf(ctx, l, n, input)
			if err == nil {
				lags = append(lags, behind)
			}
			errs = errors.Join(errs, err)
		}
	}
	return lags, errs
}

// lagOf goes by the reader's hold, which each of its runs moves to where it stands.
func lagOf(ctx context.Context, l *lake.Lake, n runlog.Node, input string) (lag, error) {
	behind := lag{Table: n.Table, Input: input}
	t, err := l.Table(ctx, input)
	if err != nil {
		return behind, err
	}
	view, err := (*commit.Table)(t).Load(ctx)
	if err != nil {
		return behind, err
	}
	holds, err := commit.Holds(view.Meta)
	hold, held := holds[n.Reader]
	for s := range view.Ancestors() {
		isRead := s.SnapshotID == hold.Snapshot || s.SequenceNumber != 0 && s.SequenceNumber <= hold.Sequence
		if held && isRead {
			break
		}
		if mayChangeRows(s) {
			behind.Commits++
			behind.Since = scan.Time(s).UTC()
			behind.Seconds = max(0, time.Since(behind.Since).Round(time.Second).Seconds())
		}
	}
	return behind, err
}

func printLags(w io.Writer, lags []lag) {
	if len(lags) == 0 {
		return
	}
	g := newGrid("table", "input", "behind")
	for _, behind := range lags {
		state := "up to date"
		if behind.Commits > 0 {
			age := time.Duration(behind.Seconds) * time.Second
			state = fmt.Sprintf("%s, for %s", textfmt.Count(behind.Commits, "commit"), age)
		}
		g.add(behind.Table, behind.Input, state)
	}
	g.print(w)
}
