// Package kafka_test runs source/kafka against a real Apache Kafka broker.
package kafka_test

import (
	"context"
	"errors"
	"log"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/medallion/medallion/integration/kafkabroker"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/pipeline"
	"github.com/medallion/medallion/source/kafka"
)

const topic = "clicks"

func TestMain(m *testing.M) {
	if dir := os.Getenv("CONSUMER_LAKE"); dir != "" {
		log.Fatal(consume(context.Background(), dir, os.Getenv("CONSUMER_BROKER")))
	}
	os.Exit(m.Run())
}

// consume is the consumer's process, which ends only by being killed.
func consume(ctx context.Context, dir, broker string) error {
	l, err := lake.Open(ctx, dir, lake.Config{})
	if err != nil {
		return err
	}
	bronze, err := l.Table(ctx, "bronze.clicks")
	if err != nil {
		return err
	}
	source, err := kafka.New(kafka.Config{
		Brokers:   []string{broker},
		Topics:    []string{topic},
		BatchRows: 500,
		Timeout:   3 * time.Minute,
	})
	if err != nil {
		return err
	}
	stage := pipeline.Stage{Name: "bronze", Source: source, Target: bronze, CheckpointRows: 2000}
	for {
		if _, err := stage.Run(ctx); err != nil {
			return err
		}
		time.Sleep(20 * time.Millisecond)
	}
}

func TestPackageTestsPassOnARealBroker(t *testing.T) {
	cmd := exec.Command(os.Getenv("KAFKA_PACKAGE_TESTS"), "-test.v")
	cmd.Dir, cmd.Env = "../../source/kafka", append(os.Environ(), "MEDALLION_TEST_KAFKA="+kafkabroker.New(t).Address())
	require.NoError(t, kafkabroker.Spawn(t, cmd).Wait())
}

type click struct {
	Partition int32  `arrow:"partition"`
	Offset    int64  `arrow:"offset"`
	Payload   []byte `arrow:"payload"`
}

// produce sends records until stop is called, which returns those acknowledged.
func produce(t *testing.T, client *kgo.Client) (stop func() []click) {
	var (
		mu      sync.Mutex
		sent    []click
		running sync.WaitGroup
	)
	ctx, cancel := context.WithCancel(t.Context())
	running.Go(func() {
		for n := 0; ctx.Err() == nil; n++ {
			client.Produce(t.Context(), kgo.KeyStringRecord(strconv.Itoa(n), strconv.Itoa(n)), func(r *kgo.Record, err error) {
				mu.Lock()
				defer mu.Unlock()
				if t.Context().Err() == nil && assert.NoError(t, err) {
					sent = append(sent, click{r.Partition, r.Offset, r.Value})
				}
			})
			if n%20 == 0 {
				time.Sleep(10 * time.Millisecond)
			}
		}
	})
	return func() []click {
		cancel()
		running.Wait()
		require.NoError(t, client.Flush(t.Context()))
		return sent
	}
}

func TestEveryRecordLandsOnceThroughKillsAndABrokerRestart(t *testing.T) {
	ctx := medalliontest.Context(t)
	b, dir := kafkabroker.New(t), t.TempDir()
	l, err := lake.Open(ctx, dir, lake.Config{})
	require.NoError(t, err)
	defer func() { require.NoError(t, l.Close()) }()
	bronze := medalliontest.Table[kafka.Record](t, l, "bronze.clicks", lake.TableConfig{})

	client := b.Client(t, kgo.DefaultProduceTopic(topic), kgo.UnknownTopicRetries(-1))
	admin := kadm.NewClient(client)
	_, err = admin.CreateTopic(ctx, 3, 1, nil, topic)
	require.NoError(t, err)
	stop := produce(t, client)

	consumer := func() kafkabroker.Process {
		cmd := exec.Command(os.Args[0])
		cmd.Env = append(os.Environ(), "CONSUMER_LAKE="+dir, "CONSUMER_BROKER="+b.Address())
		return kafkabroker.Spawn(t, cmd)
	}
	commits := func() int {
		history, err := bronze.Snapshots(ctx)
		assert.NoError(t, err)
		return len(history)
	}
	awaitCommits := func(n int) {
		t.Helper()
		want := commits() + n
		require.Eventually(t, func() bool { return commits() >= want }, 2*time.Minute, 10*time.Millisecond)
	}
	random := rand.New(rand.NewPCG(1, 2))
	killConsumers := func(times int) {
		for range times {
			first, second := consumer(), consumer()
			awaitCommits(2)
			for _, p := range []kafkabroker.Process{first, second} {
				time.Sleep(time.Duration(random.IntN(100)) * time.Millisecond)
				p.Kill()
				require.False(t, p.ProcessState.Exited(), "the consumer had failed by itself")
			}
		}
	}

	killConsumers(5)

	survivor := consumer()
	awaitCommits(2)
	b.Kill()
	b.Start(t)
	awaitCommits(5) // The same process goes on by itself.
	survivor.Kill()

	added, err := admin.CreatePartitions(ctx, 2, topic)
	require.NoError(t, errors.Join(err, added.Error()))
	client.ForceMetadataRefresh()
	killConsumers(5)

	sent := stop()
	source, err := kafka.New(kafka.Config{Brokers: []string{b.Address()}, Topics: []string{topic}})
	require.NoError(t, err)
	defer source.Close()
	_, err = pipeline.Stage{Name: "bronze", Source: source, Target: bronze}.Run(ctx)
	require.NoError(t, err)

	medalliontest.AssertTable(t, bronze, sent...)
	inNewPartition := func(c click) bool { return c.Partition == 4 }
	require.True(t, slices.ContainsFunc(sent, inNewPartition), "the new partitions had traffic")
	t.Logf("%d records in %d commits", len(sent), commits())
}
