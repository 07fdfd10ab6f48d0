package debezium_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/deadletter"
	"github.com/medallion/medallion/source/debezium"
)

// spoil makes the last event of a key's partition unreadable, until it is mended.
func (s *site) spoil(id int64, mark string) {
	log := s.log[id%partitions]
	last := len(log) - 1
	if log[last].Payload == nil {
		last--
	}
	log[last].Payload = append([]byte(mark), log[last].Payload...)
}

// mend replays the letters, and repairs those with a mark.
func (s *site) mend(mark string) medallion.Stats {
	repair := func(l deadletter.Letter) ([]byte, error) { return bytes.TrimPrefix(l.Payload, []byte(mark)), nil }
	stats, err := s.stage().Replay(s.ctx, deadletter.ReplayConfig{Repair: repair})
	require.NoError(s.t, err)
	return stats
}

func TestAReplayBringsNoDeletedRowBack(t *testing.T) {
	bothKinds(t, func(_ *testing.T, s *site) {
		for id := range int64(3) {
			s.insert(note{id, "a", "x"})
			s.spoil(id, "!")
		}
		s.remove(0)
		s.run()
		s.remove(1)
		s.run()
		s.mend("!")
		s.check()
	})
}

func TestADeleteThatIsReplayedFirstStillCounts(t *testing.T) {
	bothKinds(t, func(_ *testing.T, s *site) {
		s.insert(note{1, "a", "x"})
		s.spoil(1, "!")
		s.remove(1)
		s.spoil(1, "?")
		s.run()
		s.mend("?")
		s.mend("!")
		s.check()
	})
}

func TestALargeValueIsNotTakenFromBeforeALetterOfItsKey(t *testing.T) {
	bothKinds(t, func(t *testing.T, s *site) {
		for _, id := range []int64{0, 3, 6} {
			s.insert(note{id, "a", "old"})
		}
		s.run()
		for _, id := range []int64{0, 6} {
			s.rewrite(note{id, "b", "new"})
			s.spoil(id, "!")
		}
		s.retitle(0, "c")
		s.retitle(3, "c")
		assert.EqualValues(t, 3, s.run().DeadLetters)
		s.retitle(6, "c")
		assert.EqualValues(t, 1, s.run().DeadLetters)

		s.mend("!")
		s.retitle(0, "d")
		s.run()
		s.check()
	})
}

func TestALetterOlderThanTheDeletesThatAreKeptWaits(t *testing.T) {
	s := newSite[note](t, newConnector(false), debezium.Config{})
	s.insert(note{0, "a", "x"})
	s.spoil(0, "!")
	for i := range int64(10_001) {
		s.remove(i * partitions)
	}
	s.run()
	s.insert(note{3, "b", "x"})
	s.spoil(3, "!")
	s.run()

	s.mend("!")

	assert.Equal(t, s.notes(), s.current())
	require.Len(t, s.waiting(), 1)
	assert.Contains(t, s.waiting()[0].Reason, "take a snapshot")
}
