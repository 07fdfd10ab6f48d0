package pipeline_test

import (
	"context"
	"errors"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/pipeline"
)

func TestIndependentTasksRunSideBySideAndAreReportedInOrder(t *testing.T) {
	taskOf := func(name string, do func() error, after ...string) pipeline.Task {
		run := func(context.Context) (medallion.Stats, error) { return medallion.Stats{}, do() }
		return pipeline.Task{Name: name, After: after, Run: run}
	}
	baton := make(chan error) // Neither of the first two can end without the other.
	errDropped := errors.New("dropped")
	p, err := pipeline.New(pipeline.Config{Parallel: 2, Tasks: []pipeline.Task{
		taskOf("takes", func() error { return <-baton }),
		taskOf("follows", func() error { return nil }, "takes"),
		taskOf("gives", func() error {
			baton <- errDropped
			return nil
		}),
		taskOf("exits", func() error {
			runtime.Goexit()
			return nil
		}, "gives"),
	}})
	require.NoError(t, err)

	report, err := p.Run(t.Context())
	require.ErrorIs(t, err, errDropped)
	var got []string
	for _, task := range report.Tasks {
		got = append(got, task.Name+" "+string(task.Status))
	}
	assert.Equal(t, []string{"takes failed", "follows skipped", "gives succeeded", "exits failed"}, got)
}
