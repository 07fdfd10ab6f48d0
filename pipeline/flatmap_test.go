package pipeline_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion"
)

func TestAReplayOfOneOfManyRowsFromARecordLeavesTheOthersAlone(t *testing.T) {
	y := newYard(t)
	unpack := medallion.FlatMap(func(_ context.Context, c crate) ([]crate, error) {
		if c.Flaw == "empty" {
			return nil, nil
		}
		twin := c
		twin.Flaw = "bent"
		return []crate{c, twin}, nil
	})
	y.deliver(sound, bent.with("empty"))
	stage := y.stage(unpack, y.check("bent"))
	y.run(stage)
	y.holds(y.silver, sound)
	require.Len(t, y.waiting(), 1)

	y.mended["bent"] = true
	y.replay(stage)
	y.holds(y.silver, sound, sound.with("bent"))
	require.Empty(t, y.waiting())
}
