// Package debezium_test mirrors a real PostgreSQL table through Debezium and Kafka.
package debezium_test

import (
	"bytes"
	"context"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/medallion/medallion/deadletter"
	"github.com/medallion/medallion/integration/kafkabroker"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/source/debezium"
	"github.com/medallion/medallion/source/kafka"
)

func TestMain(m *testing.M) {
	for os.Getenv("MIRROR_LAKE") != "" {
		err := mirror(context.Background(), os.Getenv("MIRROR_LAKE"), os.Getenv("MIRROR_BROKER"), os.Getenv("MIRROR_TOPIC"))
		if err != nil {
			log.Fatal(err)
		}
		time.Sleep(time.Second)
	}
	os.Exit(m.Run())
}

type key struct {
	ID int64 `arrow:"id"`
}

// mirror brings both tables up to date.
func mirror(ctx context.Context, dir, broker, topic string) error {
	l, err := lake.Open(ctx, dir, lake.Config{})
	if err != nil {
		return err
	}
	defer func() { _ = l.Close() }()
	for _, name := range []string{"silver.notes", "silver.history"} {
		if err := mirrorInto(ctx, l, name, kafka.Config{Brokers: []string{broker}, Topics: []string{topic}}); err != nil {
			return err
		}
	}
	return nil
}

func mirrorInto(ctx context.Context, l *lake.Lake, name string, from kafka.Config) error {
	target, err := lake.EnsureTableOf[key](ctx, l, name, lake.TableConfig{})
	if err != nil {
		return err
	}
	events, err := kafka.New(from)
	if err != nil {
		return err
	}
	defer events.Close()
	stage, err := debezium.Mirror(debezium.Config{
		Source: events, Target: target, Key: []string{"id"}, History: name == "silver.history",
		Types: map[string]string{"price": "numeric(10,2)", "seen": "timestamptz"}, WholeSnapshots: true,
	})
	if err != nil {
		return err
	}
	letters, err := lake.EnsureTableOf[deadletter.Letter](ctx, l, "silver.letters", lake.TableConfig{})
	if err != nil {
		return err
	}
	stage.DeadLetters, err = deadletter.New(deadletter.Config{Stage: name, Sink: deadletter.Table(letters)})
	if err != nil {
		return err
	}
	_, err = stage.Run(ctx)
	return err
}

// A rig is a database, its connector and a lake.
type rig struct {
	*testing.T
	database
	broker            *kafkabroker.Broker
	schemas           bool
	lakeDir, offsets  string
	connector, reader kafkabroker.Process
}

func (r *rig) topic() string { return r.name + ".public.notes" }

func (r *rig) startConnector() {
	r.connector = kafkabroker.Spawn(r.T, exec.Command("./connect.sh",
		r.offsets, r.broker.Address(), kafkabroker.FreePort(r.T), r.name, strconv.FormatBool(r.schemas)))
}

func (r *rig) startReader() {
	cmd := exec.Command(os.Args[0])
	cmd.Env = append(os.Environ(),
		"MIRROR_LAKE="+r.lakeDir, "MIRROR_BROKER="+r.broker.Address(), "MIRROR_TOPIC="+r.topic())
	r.reader = kafkabroker.Spawn(r.T, cmd)
}

// awaitEvents waits until the topic has so many more events.
func (r *rig) awaitEvents(more int64) {
	admin := kadm.NewClient(r.broker.Client(r.T))
	count := func() (total int64) {
		ends, _ := admin.ListEndOffsets(r.Context(), r.topic())
		ends.Each(func(end kadm.ListedOffset) { total += end.Offset })
		return total
	}
	want := count() + more
	require.Eventually(r, func() bool { return count() >= want }, 3*time.Minute, 100*time.Millisecond)
}

func (r *rig) table(name string) *lake.Table {
	l, err := lake.Open(r.Context(), r.lakeDir, lake.Config{})
	require.NoError(r, err)
	r.Cleanup(func() { assert.NoError(r, l.Close()) })
	table, err := l.Table(r.Context(), name)
	require.NoError(r, err)
	return table
}

// catchUp marks the end of the database's log with a row in each partition, and waits for those.
func (r *rig) catchUp() {
	const marks, first = 30, 1000
	r.exec(r.T, "INSERT INTO notes (id, body) SELECT n, 'end' FROM generate_series(1000, 1029) n")
	ctx := medalliontest.Context(r.T)
	for deadline := time.Now().Add(3 * time.Minute); time.Now().Before(deadline); time.Sleep(time.Second) {
		require.NoError(r, mirror(ctx, r.lakeDir, r.broker.Address(), r.topic()))
		keys := medalliontest.Rows[key](r.T, r.table("silver.notes"))
		if len(slices.DeleteFunc(keys, func(k key) bool { return k.ID < first })) == marks {
			return
		}
	}
	require.Fail(r, "the mirror did not catch up")
}

func TestTheMirrorEndsEqualToTheDatabaseThroughKills(t *testing.T) {
	broker := kafkabroker.New(t)
	for seed, name := range []string{"with_schemas", "without_schemas"} {
		t.Run(name, func(t *testing.T) {
			r := &rig{T: t, database: database{name}, broker: broker, schemas: name == "with_schemas"}
			r.lakeDir, r.offsets = t.TempDir(), t.TempDir()
			database{"postgres"}.exec(t, "CREATE DATABASE "+name)
			r.exec(t, createNotes)
			_, err := kadm.NewClient(broker.Client(t)).CreateTopic(t.Context(), 3, 1, nil, r.topic())
			require.NoError(t, err)

			r.churn(uint64(seed))
			r.catchUp()
			r.check()
		})
	}
}

// churn changes rows and columns, and kills the connector and the reader meanwhile.
func (r *rig) churn(seed uint64) {
	defer r.write(r.T, seed)()
	r.startConnector()

	// A connector that took its snapshot again was seen to send the delete of a row that it
	// had never sent, and no reader of the topic can make up for that.
	hasSavedOffsets := func() bool {
		saved, _ := os.ReadFile(filepath.Join(r.offsets, "offsets"))
		return bytes.Contains(saved, []byte("lsn_commit"))
	}
	require.Eventually(r, hasSavedOffsets, 3*time.Minute, 100*time.Millisecond)
	for _, sql := range []string{
		"SELECT",
		"TRUNCATE notes",
		"ALTER TABLE notes ADD color text; UPDATE notes SET color = 'red' WHERE id % 2 = 0",
		"ALTER TABLE notes ALTER views TYPE bigint; UPDATE notes SET views = views + 5000000000",
	} {
		r.startReader()
		r.awaitEvents(200)
		r.connector.Kill()
		r.startConnector()
		r.exec(r.T, sql)
		r.awaitEvents(200)
		r.reader.Kill()
	}
}

type version struct {
	ID  int64  `arrow:"id"`
	Op  string `arrow:"_op"`
	LSN int64  `arrow:"_lsn"`
}

func (r *rig) check() {
	ctx := medalliontest.Context(r.T)
	require.NoError(r, mirror(ctx, r.lakeDir, r.broker.Address(), r.topic()))
	want := r.notes(r.T)
	assert.Empty(r, medalliontest.Rows[deadletter.Letter](r.T, r.table("silver.letters")))
	medalliontest.AssertTable(r.T, r.table("silver.notes"), want...)

	history := r.table("silver.history")
	current, err := lake.ReadStructs[note](ctx, history, lake.Query{Where: lake.Equal("_current", true)})
	require.NoError(r, err)
	medalliontest.AssertRows(r.T, current, want...)
	seen := map[version]bool{}
	for _, v := range medalliontest.Rows[version](r.T, history) {
		assert.False(r, seen[v], "the history has %+v twice", v)
		seen[v] = true
	}
	r.Logf("%d rows, %d versions", len(want), len(seen))
}
