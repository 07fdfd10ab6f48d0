package run

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/apache/arrow-go/v18/arrow/array"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/run/part"
	"github.com/medallion/medallion/internal/run/state"
)

// Replay sends the letters of the job's own queue through its steps, a commit for each
// group of them. request is the queue's deadletter.ReplayConfig.
func (j Job) Replay(ctx context.Context, request any) (medallion.Stats, error) {
	j.Rows, j.Interval = 0, 0
	shared := &part.Replay{Request: request}
	stats, err := j.repeat(ctx, func(p *pass) work { return replay{p, shared} })
	if shared.Letters != nil {
		err = cmp.Or(err, shared.Letters.Err())
	}
	return stats, err
}

type replay struct {
	*pass
	shared *part.Replay
}

func (w replay) restore(ctx context.Context, a *attempt) error {
	a.Replay = w.shared
	w.showSteps(a)
	a.Target = target{table: w.Target, attempt: a}
	if err := a.consult(ctx, w.sourceParticipants()); err != nil {
		return err
	}
	if err := a.restore(ctx, slices.Concat(w.stepParticipants(), w.rejecterParticipants())); err != nil {
		return err
	}
	if w.shared.Letters == nil {
		return errors.New("a replay needs a deadletter.Queue as DeadLetters")
	}
	return nil
}

func (w replay) do(ctx context.Context, a *attempt) error {
	w.stats, w.more = medallion.Stats{}, false
	earlier := w.reported()
	group, err := w.shared.Letters.Next(ctx)
	if err != nil || group == nil {
		return err
	}
	defer group.Rows.Release()
	unrepaired := since(earlier, w.reported()).DeadLetters

	err = w.flow(ctx, a, group.Step, func(context.Context) (array.RecordReader, error) {
		group.Rows.Retain()
		return group.Rows, nil
	})
	w.stats.DeadLetters += unrepaired
	w.more = true
	return err
}

// showSteps lets a replay learn about the job's steps, and set their state aside.
func (j Job) showSteps(a *attempt) {
	a.Probe = j.probe
	participants := j.stepParticipants()
	if len(participants) == 0 {
		return
	}
	a.Forget = func(ctx context.Context, names []string) error {
		var onlookers state.Roster
		for _, p := range participants {
			if !slices.Contains(names, p.Name()) {
				continue
			}
			a.roster.Dismiss(p)
			if err := onlookers.Restore(ctx, p, a.scratch); err != nil {
				return err
			}
		}
		return nil
	}
}

func (replay) approve(*attempt) error { return nil }
