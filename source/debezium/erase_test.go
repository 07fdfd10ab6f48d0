package debezium_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/maintenance"
)

func TestAnErasureNamesTheCheckpointInWhichARowWaits(t *testing.T) {
	bothKinds(t, func(t *testing.T, s *site) {
		holders := func(cfg maintenance.EraseConfig) []string {
			return must(maintenance.Erase(s.ctx, s.cfg.Target, cfg)).HeldBy
		}
		s.insert(note{0, "ann", "x"})
		s.move(0, 1)
		s.run(1)
		byText := maintenance.EraseConfig{Containing: []string{"ann"}}
		want := []string{`the checkpoint "debezium", in which a change waits; let its stage run`}
		assert.Equal(t, want, holders(byText))
		assert.Equal(t, want, holders(maintenance.EraseConfig{Where: lake.Equal("id", 1)}))
		assert.Empty(t, holders(maintenance.EraseConfig{Where: lake.Equal("id", 2)}))

		s.run()
		assert.Empty(t, holders(byText))
		assert.Empty(t, s.current())
	})
}
