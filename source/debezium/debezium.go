// Package debezium mirrors a PostgreSQL table from Debezium's events, as its current rows
// or as a history of every version.
//
//	stage, err := debezium.Mirror(debezium.Config{Source: topic, Target: customers, Key: []string{"id"}})
//	stats, err := stage.Run(ctx)
//
// Events may be JSON, with schemas or without, or Avro. The target gains the columns that
// they have, and is widened when the database's are.
//
// # Order
//
// A key's events count in the order of their offsets. Their lsn does not give it: that is
// the position of the change, and not of its commit. A TRUNCATE locks its table, so it
// alone does divide events by lsn, in all partitions.
//
// After a restart the connector sends its latest events again. Those that come before the
// copy of a partition's newest event are dropped. If a commit falls among them they wait
// for the next.
package debezium

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/internal/run/part"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/pipeline"
	"github.com/medallion/medallion/source"
)

// commitEvents bounds the events that a mirror holds in memory.
const commitEvents = 200_000

// Config describes a mirror.
type Config struct {
	// Source yields kafka.Record rows: it is a topic, or a table that holds one. It is required.
	Source medallion.Source

	// Topic picks one of the source's topics. By default it must have only one.
	Topic string

	// Target is required, and nothing else may write its rows. It must start empty, and
	// have the columns of Key.
	Target *lake.Table

	// Key names the columns of the database's primary key. It is required.
	Key []string

	// History keeps a row for each version of a key, valid from _changed_at until _valid_to.
	// A delete is a version whose _op is "d". _current marks the rows that the database has.
	History bool

	// Format is for events in Avro, as package registry makes one.
	Format source.Format

	// Types gives the database's type of columns whose values JSON without schemas leaves
	// open, such as "numeric(10,2)", "timestamp(3)", "time", "date" or "bytea".
	Types map[string]string

	// WholeSnapshots says that each of the connector's snapshots has all of the table's
	// rows, so that a row which it lacks is gone. No event tells of a row that is deleted
	// before a snapshot is taken again. Leave it unset if snapshots may have filters.
	WholeSnapshots bool

	// Name names the stage. The default is "debezium".
	Name string
}

// Mirror returns the stage that keeps cfg.Target equal to a database's table. Give it
// DeadLetters, or an event that cannot be applied fails the run. It commits after
// CheckpointRows events, which it holds in memory. Its Steps and Write must stay as they are.
func Mirror(cfg Config) (pipeline.Stage, error) {
	switch {
	case cfg.Source == nil || cfg.Target == nil:
		return pipeline.Stage{}, errors.New("debezium: Source and Target are required")
	case len(cfg.Key) == 0:
		return pipeline.Stage{}, errors.New("debezium: Key is required")
	}
	cfg.Key = slices.Clone(cfg.Key)
	types := map[string]column{}
	for _, name := range slices.Sorted(maps.Keys(cfg.Types)) {
		var err error
		if types[name], err = columnOfType(name, cfg.Types[name]); err != nil {
			return pipeline.Stage{}, fmt.Errorf("debezium: Types: %w", err)
		}
	}
	m := &mirror{cfg: cfg, types: types, seat: part.NewSeat(fmt.Sprintf("the mirror in %q", cfg.Target.Name()))}
	m.forgetEvents()
	return pipeline.Stage{
		Name:           cmp.Or(cfg.Name, "debezium"),
		Source:         cfg.Source,
		Steps:          []medallion.Step{m},
		Target:         cfg.Target,
		Write:          m.write,
		CheckpointRows: commitEvents,
	}, nil
}

// A mirror is a stage's one step, which decodes events, and its write, which applies them.
type mirror struct {
	cfg   Config
	types map[string]column
	seat  *part.Seat

	room []record // for the runs of one batch after another

	// The attempt at hand.
	state  state
	layout *layout // nil until the first batch
	intake *intake
	raw    []rawRows
	given  int32 // how many batches the step has made
}

func wrap(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("debezium: %w", err)
}
