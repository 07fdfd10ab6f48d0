package main

import (
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

	"github.com/medallion/medallion/bench/internal/events"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/pipeline"
)

const goroutines = 64

// prepareAppender has both sides make their events as they go, so that memory is the library's.
func prepareAppender(_ context.Context, _ *lake.Lake, _ string, rows int64) (ours, theirs side, err error) {
	into := func(fill func(context.Context, *lake.Table, int64) error) side {
		return func(ctx context.Context, l *lake.Lake) (float64, error) {
			t, err := lake.EnsureTableOf[events.Event](ctx, l, "bronze.events", lake.TableConfig{})
			if err != nil {
				return 0, err
			}
			seconds, err := timed(func() error { return fill(ctx, t, rows) })
			return seconds, errors.Join(err, hasRows(ctx, t, rows))
		}
	}
	return into(addOneByOne), into(appendInBulk), nil
}

func appendInBulk(ctx context.Context, t *lake.Table, rows int64) error {
	return events.Append(ctx, t, events.Range(ctx, 0, rows, 1))
}

func addOneByOne(ctx context.Context, t *lake.Table, rows int64) error {
	stage := pipeline.Stage{Name: "events", Target: t}
	appender, err := pipeline.NewAppender[events.Event](ctx, pipeline.AppenderConfig{Stage: stage})
	if err != nil {
		return err
	}
	var group errgroup.Group
	for first := range int64(goroutines) {
		group.Go(func() (err error) {
			for id := first; id < rows && err == nil; id += goroutines {
				err = appender.Add(ctx, events.New(id, 1))
			}
			return err
		})
	}
	return errors.Join(group.Wait(), appender.Close(ctx))
}
