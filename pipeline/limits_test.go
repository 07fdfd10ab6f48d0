package pipeline_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/pipeline"
)

// runLimited runs one task, each of whose tries commits a row and then calls fn.
func runLimited(
	ctx context.Context, t *testing.T, limits pipeline.Limits, fn func(context.Context) error,
) (pipeline.TaskReport, error) {
	run := func(ctx context.Context) (medallion.Stats, error) { return medallion.Stats{Inserted: 1}, fn(ctx) }
	report, err := build(t, pipeline.Config{Tasks: []pipeline.Task{{Name: "a", Run: run, Limits: limits}}}).Run(ctx)
	return report.Tasks[0], err
}

func untilCancelled(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestRetriesWaitLongerEachTimeAndAddUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var at []time.Duration
		began, limits := time.Now(), pipeline.Limits{Retries: 9, Backoff: 2 * time.Minute}
		task, err := runLimited(t.Context(), t, limits, func(context.Context) error {
			at = append(at, time.Since(began)/time.Minute)
			if len(at) < 5 {
				return errors.New("busy")
			}
			return nil
		})
		require.NoError(t, err)
		assert.Equal(t, []time.Duration{0, 2, 6, 11, 16}, at)
		assert.Equal(t, 4, task.Retries)
		assert.EqualValues(t, 5, task.Inserted)
	})
}

func TestATimeOutFailsEachTry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		task, err := runLimited(t.Context(), t, pipeline.Limits{Timeout: time.Minute, Retries: 1}, untilCancelled)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, pipeline.Failed, task.Status)
		assert.Contains(t, task.Error, "timed out after 1m0s")
		assert.InDelta(t, 121, task.Seconds, 0)
	})
}

func TestAPanicIsNotRetried(t *testing.T) {
	task, err := runLimited(t.Context(), t, pipeline.Limits{Retries: 3}, func(context.Context) error { panic("bug") })
	require.ErrorContains(t, err, "bug")
	assert.Zero(t, task.Retries)
}

func TestAShutdownStopsATaskAndItsBackoff(t *testing.T) {
	busy := func(context.Context) error { return errors.New("busy") }
	for reason, fn := range map[string]func(context.Context) error{"": untilCancelled, "busy": busy} {
		synctest.Test(t, func(t *testing.T) {
			ctx, stop := context.WithCancel(t.Context())
			time.AfterFunc(time.Second, stop)
			task, err := runLimited(ctx, t, pipeline.Limits{Timeout: time.Hour, Retries: 3, Backoff: time.Minute}, fn)
			require.ErrorIs(t, err, context.Canceled)
			assert.Equal(t, pipeline.Stopped, task.Status)
			assert.Equal(t, reason, task.Error)
			assert.InDelta(t, 1, task.Seconds, 0)
		})
	}
}

func TestNegativeLimitsAreRefused(t *testing.T) {
	bad := task("a", succeed)
	bad.Limits.Retries = -1
	_, err := pipeline.New(pipeline.Config{Tasks: []pipeline.Task{bad}})
	require.ErrorContains(t, err, "cannot be negative")
}
