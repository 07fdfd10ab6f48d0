package run

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/run/part"
	"github.com/medallion/medallion/internal/table/commit"
)

// A Job takes the rows of a source through steps into one table. Its fields are
// those of a pipeline.Stage.
type Job struct {
	Checkpoint Checkpoint
	Source     medallion.Source
	Steps      []medallion.Step
	Rejecter   medallion.Rejecter // nil if a bad record fails the run
	Target     *commit.Table
	Write      func(ctx context.Context, tx *commit.Tx, rows array.RecordReader) (medallion.Stats, error)

	// A run commits along the way after so many Rows or so long an Interval, if set.
	Rows     int64
	Interval time.Duration
	Clock    medallion.Clock
}

// Run processes all that the source has now. After an error the stats cover the
// commits that did land.
func (j Job) Run(ctx context.Context) (medallion.Stats, error) {
	if j.chunked() && len(j.sourceParticipants()) == 0 {
		return medallion.Stats{}, errors.New("CheckpointRows and CheckpointInterval need a Source that saves its position")
	}
	return j.repeat(ctx, func(p *pass) work { return advance{p} })
}

// repeat makes commits, each with the work that newWork returns, until one is the last.
func (j Job) repeat(ctx context.Context, newWork func(*pass) work) (total medallion.Stats, err error) {
	if i := slices.IndexFunc(j.Steps, func(s medallion.Step) bool { return s == nil }); i >= 0 {
		return total, fmt.Errorf("Steps[%d] is nil", i)
	}
	participants := j.participants()
	if err := j.Checkpoint.Check(participants); err != nil {
		return total, err
	}
	r, err := part.Begin(ctx, participants...)
	if err != nil {
		return total, err
	}
	defer r.End()
	r.Watched = true

	for {
		p := &pass{Job: j}
		err := j.Checkpoint.commit(ctx, r, j.Target, newWork(p))
		if p.divided {
			j.Rows, j.Interval = 0, 0
			continue
		}
		if errors.Is(err, errWidened) {
			continue
		}
		if errors.Is(err, errNoCommit) {
			total.Add(p.stats)
			return total, nil
		}
		if err == nil || errors.Is(err, ErrUnfinished) {
			total.Add(p.stats)
		}
		if err != nil || !p.more {
			return total, err
		}
	}
}

// errNoCommit ends a run as a success, without the commit at hand.
var errNoCommit = errors.New("nothing is to be committed")

func (j Job) chunked() bool { return j.Rows > 0 || j.Interval > 0 }

func (j Job) parts() []any {
	parts := []any{j.Source}
	for _, step := range j.Steps {
		parts = append(parts, step)
	}
	return append(parts, j.Rejecter)
}

func (j Job) participants() []medallion.Participant {
	return part.Find[medallion.Participant](j.parts()...)
}

func (j Job) sourceParticipants() []medallion.Participant {
	return part.Find[medallion.Participant](j.Source)
}

func (j Job) stepParticipants() []medallion.Participant {
	return part.Find[medallion.Participant](j.Steps...)
}

func (j Job) rejecterParticipants() []medallion.Participant {
	return part.Find[medallion.Participant](j.Rejecter)
}

// advance is the work of taking the rows that are new.
type advance struct{ *pass }

func (w advance) restore(ctx context.Context, a *attempt) error {
	return a.restore(ctx, w.participants())
}

func (w advance) do(ctx context.Context, a *attempt) error {
	return w.flow(ctx, a, 0, w.Source.Read)
}

// approve checks the position of a run that is going to read on. One that stands still
// would commit the same rows for ever. One that may be past rows which a wrapper has
// read ahead would lose them, so the rest of the run is then one commit.
func (w advance) approve(a *attempt) error {
	if given := a.HandedOut.Load(); w.more && given > 0 && given != w.read {
		w.divided = true
		return errDivided
	}
	if w.more && !slices.ContainsFunc(w.sourceParticipants(), a.roster.Moved) {
		return errors.New("the Source's position did not move with the rows that it gave; " +
			"unset CheckpointRows and CheckpointInterval")
	}
	return nil
}
