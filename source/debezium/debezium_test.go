package debezium_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/deadletter"
	"github.com/medallion/medallion/internal/rows/structs"
	"github.com/medallion/medallion/internal/testing/proptest"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/pipeline"
	"github.com/medallion/medallion/source"
	"github.com/medallion/medallion/source/debezium"
	"github.com/medallion/medallion/source/kafka"
)

// A site is a connector's topic in Bronze, and a mirror of it.
type site struct {
	*connector
	t   require.TestingT
	ctx context.Context
	cfg debezium.Config

	bronze, letters *lake.Table
	delivered       [partitions]int
}

type keyOnly struct {
	ID int64 `arrow:"id"`
}

func newSite[Row any](t *testing.T, c *connector, cfg debezium.Config) *site {
	l := medalliontest.Lake(t)
	cfg.Key, cfg.Target = []string{"id"}, medalliontest.Table[Row](t, l, "silver.notes", lake.TableConfig{})
	return &site{
		connector: c, t: t, ctx: medalliontest.Context(t), cfg: cfg,
		bronze:  medalliontest.Table[kafka.Record](t, l, "bronze.notes", lake.TableConfig{}),
		letters: medalliontest.Table[deadletter.Letter](t, l, "silver.letters", lake.TableConfig{}),
	}
}

// bothKinds runs a test for a mirror of current rows and for a history.
func bothKinds(t *testing.T, test func(t *testing.T, s *site)) {
	for _, history := range []bool{false, true} {
		t.Run(fmt.Sprint("history ", history), func(t *testing.T) {
			test(t, newSite[note](t, newConnector(!history), debezium.Config{History: history, WholeSnapshots: true}))
		})
	}
}

// stage returns that of a new process.
func (s *site) stage() pipeline.Stage {
	cfg := s.cfg
	cfg.Source = must(source.NewTable(source.TableConfig{Table: s.bronze, Reader: "mirror"}))
	stage := must(debezium.Mirror(cfg))
	stage.DeadLetters = must(deadletter.New(deadletter.Config{Sink: deadletter.Table(s.letters), Stage: stage.Name}))
	return stage
}

// deliver brings Bronze up to date with some partitions, one after another, or with all.
func (s *site) deliver(only ...int) {
	if len(only) == 0 {
		only = []int{2, 1, 0}
	}
	var records []kafka.Record
	for _, p := range only {
		records = append(records, s.log[p][s.delivered[p]:]...)
		s.delivered[p] = len(s.log[p])
	}
	must(lake.AppendStructs(s.ctx, s.bronze, records))
}

func (s *site) run(only ...int) medallion.Stats {
	s.deliver(only...)
	stats, err := s.stage().Run(s.ctx)
	require.NoError(s.t, err)
	return stats
}

// runUpTo runs when Bronze has so many events of each partition.
func (s *site) runUpTo(ends [partitions]int) {
	whole := s.log
	for p, end := range ends {
		s.log[p] = whole[p][:end]
	}
	s.run()
	s.log = whole
}

func (s *site) current() []note {
	var q lake.Query
	if s.cfg.History && must(s.cfg.Target.Schema(s.ctx)).HasField("_current") {
		q.Where = lake.Equal("_current", true)
	}
	return must(lake.ReadStructs[note](s.ctx, s.cfg.Target, q))
}

func (s *site) waiting() []deadletter.Letter {
	return must(lake.ReadStructs[deadletter.Letter](s.ctx, s.letters, lake.Query{Where: lake.Equal("replayed_at", nil)}))
}

type period struct {
	note
	Op      string     `arrow:"_op"`
	Offset  int64      `arrow:"_offset"`
	From    time.Time  `arrow:"_changed_at"`
	To      *time.Time `arrow:"_valid_to"`
	Current bool       `arrow:"_current"`
}

func (s *site) history() []period {
	periods := must(lake.ReadStructs[period](s.ctx, s.cfg.Target, lake.Query{}))
	slices.SortFunc(periods, func(a, b period) int { return int((a.ID-b.ID)<<32 + a.Offset - b.Offset) })
	return periods
}

// check demands the database's rows, and of a history each change once and no overlap.
func (s *site) check() {
	require.Empty(s.t, s.waiting())
	require.ElementsMatch(s.t, s.notes(), s.current())
	if !s.cfg.History || s.versions == 0 {
		return
	}
	periods := s.history()
	require.Len(s.t, periods, s.versions)
	for i, p := range periods {
		require.NotEqual(s.t, placeholder, p.Body)
		if i > 0 && periods[i-1].ID == p.ID {
			require.False(s.t, periods[i-1].To.After(p.From))
		}
	}
}

func TestAnUnchangedLargeValueStays(t *testing.T) {
	bothKinds(t, func(t *testing.T, s *site) {
		s.insert(note{1, "a", "long"})
		s.retitle(1, "b")
		s.run()
		s.check()
		s.retitle(1, "c")
		s.retitle(1, "d")
		s.run()
		s.check()
		assert.Equal(t, []note{{1, "d", "long"}}, s.current())
	})
}

func TestAChangedKeyKeepsItsLargeValueWhicheverPartitionLags(t *testing.T) {
	bothKinds(t, func(_ *testing.T, s *site) {
		s.insert(note{4, "a", "long"})
		s.run()
		s.move(4, 41) // The create is read first, in the same commit.
		s.run()
		s.check()

		s.move(41, 42)
		s.run(41 % partitions)
		s.run()
		s.check()

		s.move(42, 43)
		s.retitle(43, "b")
		s.run(43 % partitions)
		s.remove(43)
		s.run(43 % partitions)
		s.run()
		s.check()
	})
}

func TestALargeValueThatCannotBeHadIsADeadLetter(t *testing.T) {
	bothKinds(t, func(t *testing.T, s *site) {
		s.rows[4] = note{4, "from before the topic", "long"}
		s.move(4, 41)
		assert.Zero(t, s.run(41%partitions).DeadLetters)
		assert.EqualValues(t, 1, s.run().DeadLetters)
		letter := s.waiting()[0]
		assert.Contains(t, letter.Reason, "REPLICA IDENTITY FULL")
		assert.Equal(t, s.log[41%partitions][0].Payload, letter.Payload)
		assert.Equal(t, topic+"/2:0", letter.Origin)
		assert.Empty(t, s.current())
	})
}

func TestACommitAmongEventsThatAreSentAgainTakesNoRowBack(t *testing.T) {
	bothKinds(t, func(_ *testing.T, s *site) {
		s.insert(note{3, "a", "x"})
		s.rewrite(note{3, "b", "y"})
		s.run()
		s.restart(2)
		s.runUpTo([partitions]int{3})
		s.check()
		s.run()
		s.check()
	})
}

func TestATruncateInOnePartitionEmptiesAll(t *testing.T) {
	for _, order := range [][]int{{0, 1, 2}, {2, 1, 0}} {
		bothKinds(t, func(_ *testing.T, s *site) {
			s.insert(note{1, "a", "x"})
			s.run()
			s.insert(note{2, "a", "x"})
			s.truncate(0)
			s.insert(note{4, "b", "y"})
			for _, partition := range order {
				s.run(partition)
			}
			s.check()
		})
	}
}

func TestOffsetsDecideWhereTheLSNIsLower(t *testing.T) {
	bothKinds(t, func(_ *testing.T, s *site) {
		s.insert(note{1, "a", "x"})
		s.remove(1)
		s.lsn -= 13
		s.insert(note{1, "b", "y"})
		s.lsn += 20
		s.run()
		s.restart(4)
		s.run()
		s.check()
	})
}

func TestARepeatedSnapshotRemovesWhatItLacksAndRepeatsNoVersion(t *testing.T) {
	bothKinds(t, func(_ *testing.T, s *site) {
		s.rows = map[int64]note{1: {1, "a", "x"}, 2: {2, "b", "x"}, 3: {3, "c", "x"}}
		s.snapshot()
		s.run()
		delete(s.rows, 2)
		s.rows[3] = note{3, "changed", "x"}
		s.snapshot()
		s.versions = 4
		s.run(1)
		s.run()
		s.check()
		s.retitle(1, "later")
		s.run()
		s.check()
	})
}

func TestManyKeysInManyBatchesMakeOneCommit(t *testing.T) {
	const keys = 9000 // More than the merge is given at once.
	s := newSite[note](t, newConnector(false), debezium.Config{})
	s.insert(note{keys, "gone with the TRUNCATE", "x"})
	s.run()
	s.truncate(0)
	for id := range int64(keys) {
		s.insert(note{id, "a", fmt.Sprint(id)})
		switch id % 1000 {
		case 1:
			s.remove(id / 2)
		case 2:
			s.retitle(id/2+1, "b")
			s.restart(5)
			s.deliver()
		}
	}

	stats := s.run()

	s.check()
	assert.EqualValues(t, keys-keys/1000, stats.Inserted)
}

func TestOffsetsThatStartAgainAreRefused(t *testing.T) {
	bothKinds(t, func(t *testing.T, s *site) {
		s.insert(note{1, "a", "x"})
		s.rewrite(note{1, "b", "x"})
		s.run()
		s.log, s.delivered = [partitions][]kafka.Record{}, [partitions]int{}
		s.rewrite(note{1, "c", "x"})
		s.deliver()
		_, err := s.stage().Run(s.ctx)
		assert.ErrorContains(t, err, "created again")
	})
}

func (s *site) change(t *rapid.T, step int) {
	id, text := rapid.Int64Range(0, 7).Draw(t, "id"), fmt.Sprint("v", step)
	_, exists := s.rows[id]
	to := rapid.Int64Range(0, 7).Draw(t, "to")
	_, taken := s.rows[to]
	switch action := rapid.IntRange(0, 19).Draw(t, "action"); {
	case action == 19:
		s.truncate(to)
	case action >= 16:
		s.restart(rapid.IntRange(1, 12).Draw(t, "again"))
	case !exists:
		s.insert(note{id, text, text})
	case action >= 13:
		s.remove(id)
	case action >= 8 && !taken:
		s.move(id, to)
	case action >= 6:
		s.rewrite(note{id, text, text})
	default:
		s.retitle(id, text)
	}
}

func TestAfterAnyHistoryTheMirrorEqualsTheDatabase(test *testing.T) {
	proptest.Check(test, 15, func(t *rapid.T) {
		c := newConnector(rapid.Bool().Draw(t, "schemas"))
		s := newSite[note](test, c, debezium.Config{History: rapid.Bool().Draw(t, "history")})
		s.t = t
		for step := range 40 {
			s.change(t, step)
			switch rapid.IntRange(0, 11).Draw(t, "runs") {
			case 0:
				s.run(rapid.Permutation([]int{0, 1, 2}).Draw(t, "order")...)
				s.check()
			case 1, 2:
				var ends [partitions]int
				for p := range ends {
					ends[p] = rapid.IntRange(s.delivered[p], len(s.log[p])).Draw(t, "end")
				}
				s.runUpTo(ends)
			}
		}
		s.run()
		s.check()
	})
}

func TestAMirrorSurvivesEveryFault(t *testing.T) {
	c := newConnector(true)
	c.insert(note{0, "a", "long"})
	c.retitle(0, "b")
	c.move(0, 3)
	runs := [][]kafka.Record{c.log[0][:3], c.log[0][3:]}
	mirror := func(ctx context.Context, l *lake.Lake, run int) error {
		target, err := lake.EnsureTableOf[keyOnly](ctx, l, "silver.notes", lake.TableConfig{})
		if err != nil {
			return err
		}
		cfg := debezium.Config{Source: &slice{records: slices.Concat(runs[:run+1]...)}, Target: target, Key: []string{"id"}}
		_, err = must(debezium.Mirror(cfg)).Run(ctx)
		return err
	}
	medalliontest.Sweep(t, medalliontest.SweepConfig{Runs: 2, Parallel: true, Run: mirror})
}

// A slice is a source of records that it remembers having given.
type slice struct {
	records []kafka.Record
	given   int
}

func (s *slice) Name() string { return "slice" }

func (s *slice) Restore(_ context.Context, saved medallion.State, _ medallion.StateFiles) error {
	s.given = len(saved.Value)
	return nil
}

func (s *slice) Save(context.Context) (medallion.State, error) {
	return medallion.State{Value: slices.Repeat([]byte("."), s.given)}, nil
}

func (s *slice) Read(ctx context.Context) (array.RecordReader, error) {
	rest := s.records[s.given:]
	s.given = len(s.records)
	return structs.Reader(ctx, rest)
}

func TestAStoredStateOpensAndANewerOneIsRefused(t *testing.T) {
	s := newSite[note](t, newConnector(false), debezium.Config{})
	state := s.stage().Steps[0].(medallion.Participant)
	for _, sample := range []string{"testdata/state-1.json", "testdata/state-1-letters.json"} {
		stored := must(os.ReadFile(sample))
		require.NoError(t, state.Restore(s.ctx, medallion.State{Value: stored}, nil))
		assert.JSONEq(t, string(stored), string(must(state.Save(s.ctx)).Value))
	}
	assert.ErrorContains(t, state.Restore(s.ctx, medallion.State{Value: []byte(`{"format":2}`)}, nil), "format 2")
}
