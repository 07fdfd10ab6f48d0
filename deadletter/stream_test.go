package deadletter_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/deadletter"
	"github.com/medallion/medallion/medalliontest"
)

// rejectThirds makes letters in runs of 6. Of each 3, one can be repaired, one cannot,
// and one is not to be selected. It returns the rows of the first kind.
func (s *shop) rejectThirds(runs int) (repairable []order) {
	for run := range runs {
		var lines strings.Builder
		for i := range 6 {
			id := int64(6*run + i)
			fmt.Fprintf(&lines, `{"id":%d,"qty":%q}`+"\n", id, []string{"two", "many", "skip"}[i%3])
			if i%3 == 0 {
				repairable = append(repairable, order{id, 2})
			}
		}
		s.put(fmt.Sprintf("%02d.jsonl", run), lines.String())
		must(s.stage().Run(s.ctx))
	}
	return repairable
}

func TestALongReplayTakesSeveralCommitsAndPassesOverWhatItHasSeen(t *testing.T) {
	const runs = 12
	deadletter.LimitRounds(t, 4)
	replays := map[string]func(*shop, deadletter.ReplayConfig) medallion.Stats{
		"own":    func(s *shop, c deadletter.ReplayConfig) medallion.Stats { return must(s.stage().Replay(s.ctx, c)) },
		"source": func(s *shop, c deadletter.ReplayConfig) medallion.Stats { return must(s.replay(c).Run(s.ctx)) },
	}
	for name, replay := range replays {
		t.Run(name, func(t *testing.T) {
			eachSink(t, func(t *testing.T, s *shop) {
				want := s.rejectThirds(runs)
				before := len(must(s.target.Snapshots(s.ctx)))
				var shown int
				stats := replay(s, deadletter.ReplayConfig{Repair: spellOut, Select: func(l deadletter.Letter) bool {
					shown++
					return !strings.Contains(string(l.Payload), "skip")
				}})

				assert.Equal(t, medallion.Stats{Read: 4 * runs, Inserted: 2 * runs, DeadLetters: 2 * runs}, stats)
				medalliontest.AssertTable(t, s.target, want...)
				assert.GreaterOrEqual(t, len(must(s.target.Snapshots(s.ctx)))-before, runs)
				assert.Less(t, shown, 2*6*runs, "a walk from the start for each commit would show over 200")
				letters := s.letters()
				require.Len(t, letters, 6*runs)
				for _, l := range letters {
					assert.Equal(t, !strings.Contains(string(l.Payload), "skip"), l.Attempts == 1, "%s", l.Payload)
					assert.Equal(t, strings.Contains(string(l.Payload), "two"), l.ReplayedAt != nil, "%s", l.Payload)
				}
			})
		})
	}
}
