package debezium_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/deadletter"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/pipeline"
	"github.com/medallion/medallion/source/debezium"
	"github.com/medallion/medallion/source/kafka"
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

func TestTheDeletesAfterAnOldLetterDoNotCountAgainstANewOne(t *testing.T) {
	s := newSite[note](t, newConnector(false), debezium.Config{})
	s.insert(note{0, "a", "x"})
	s.spoil(0, "!")
	for i := range int64(9999) {
		s.remove(300 + i*partitions)
	}
	s.run()
	s.mend("!")
	for _, id := range []int64{3, 6} {
		s.insert(note{id, "a", "x"})
		s.spoil(id, "!")
	}
	s.remove(0)
	s.remove(3)
	s.run()

	s.mend("!")

	s.check()
}

func TestReplayingTheDeleteOfAChangedKeySettlesItsCreate(t *testing.T) {
	bothKinds(t, func(_ *testing.T, s *site) {
		s.insert(note{1, "a", "x"})
		s.insert(note{4, "b", "y"})
		s.move(1, 2)
		s.spoil(1, "!")
		s.retitle(2, "c")
		s.move(4, 5)
		s.run(2) // The other create waits for its partition, through the replay.
		ends := [partitions]int{0, len(s.log[1]) - 2, len(s.log[2])}
		s.runUpTo(ends)

		s.mend("!")

		assert.ElementsMatch(s.t, []note{{2, "c", "x"}, {4, "b", "y"}}, s.current())
		s.run()
		s.check()
	})
}

func TestAKeyThatChangesAfterItsLetterNeedsARepair(t *testing.T) {
	bothKinds(t, func(t *testing.T, s *site) {
		s.insert(note{3, "a", "x"})
		s.rewrite(note{3, "b", "y"})
		s.spoil(3, "!")
		s.move(3, 6)
		s.run()
		s.mend("!")
		require.Len(t, s.waiting(), 1)
		assert.Contains(t, s.waiting()[0].Reason, "repair it with the value")

		_, err := s.stage().Replay(s.ctx, deadletter.ReplayConfig{Repair: func(l deadletter.Letter) ([]byte, error) {
			return bytes.Replace(l.Payload, []byte(placeholder), []byte("y"), 1), nil
		}})

		require.NoError(t, err)
		s.check()
	})
}

func TestABackfillIsRefused(t *testing.T) {
	bothKinds(t, func(t *testing.T, s *site) {
		s.insert(note{3, "a", "x"})
		s.insert(note{6, "a", "x"})
		s.retitle(3, "b")
		s.remove(6)
		s.run()
		for _, cfg := range []pipeline.BackfillConfig{
			{},
			{Where: lake.Range("offset", nil, int64(2))},
			{Replace: &lake.Filter{}},
			{Replace: &lake.Filter{}, Restart: true},
		} {
			_, err := s.stage().Backfill(s.ctx, cfg)
			assert.ErrorContains(t, err, "mirror into an empty table")
		}
		s.check()
	})
}

func TestACreateThatAReplayCannotFillBecomesALetter(t *testing.T) {
	bothKinds(t, func(t *testing.T, s *site) {
		s.insert(note{1, "a", "x"})
		s.spoil(1, "?")
		s.move(1, 2)
		s.spoil(1, "!")
		s.run()

		s.mend("!")

		waiting := s.waiting()
		require.Len(t, waiting, 2)
		assert.ElementsMatch(t, []string{topic + "/1:0", topic + "/2:0"}, []string{waiting[0].Origin, waiting[1].Origin})
		assert.Empty(t, s.current())
	})
}

func TestReplayingALetterThatWasSentAgainTakesNoRowBack(t *testing.T) {
	for _, stop := range []int{4, 5} { // The first is amid the copies.
		bothKinds(t, func(t *testing.T, s *site) {
			s.insert(note{3, "a", "x"})
			s.rewrite(note{3, "b", "y"})
			s.rewrite(note{3, "c", "z"})
			s.restart(2)
			for _, bad := range []*kafka.Record{&s.log[0][1], &s.log[0][3]} {
				bad.Payload = append([]byte("!"), bad.Payload...)
			}
			s.runUpTo([partitions]int{stop})

			s.mend("!")
			assert.Equal(t, s.notes(), s.current())
			assert.Len(t, s.waiting(), 5-stop)

			s.run()
			s.mend("!")
			s.check()
		})
	}
}
