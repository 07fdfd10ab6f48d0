package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/medalliontest"
)

func TestATopicIsMirroredOnce(t *testing.T) {
	const topic = "shop.public.customers"
	ctx, dir := medalliontest.Context(t), t.TempDir()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, topic))
	require.NoError(t, err)
	defer cluster.Close()
	broker := cluster.ListenAddrs()[0]
	client, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.DefaultProduceTopic(topic))
	require.NoError(t, err)
	defer client.Close()
	for i, change := range []string{
		`"op":"c","after":{"id":1,"plan":"free"}`,
		`"op":"c","after":{"id":2,"plan":"free"}`,
		`"op":"u","after":{"id":1,"plan":"team"}`,
		`"op":"d","before":{"id":2}`,
		`"op":`,
	} {
		event := fmt.Sprintf(`{"source":{"connector":"postgresql","lsn":%d,"ts_ms":%[1]d},"ts_ms":%[1]d,%s}`, 100+i, change)
		require.NoError(t, client.ProduceSync(ctx, kgo.StringRecord(event)).FirstErr())
	}

	var out strings.Builder
	require.NoError(t, mirror(ctx, dir, broker, topic, &out))
	require.NoError(t, mirror(ctx, dir, broker, topic, &out))

	assert.Equal(t, `mirror.current: 5 events, 1 dead letters
mirror.history: 5 events, 1 dead letters
mirror.current: 0 events, 0 dead letters
mirror.history: 0 events, 0 dead letters
`, out.String())
	l, err := lake.Open(ctx, dir, lake.Config{})
	require.NoError(t, err)
	defer func() { require.NoError(t, l.Close()) }()
	current, err := l.Table(ctx, "mirror.current")
	require.NoError(t, err)
	type customer struct {
		Key
		Plan *string `arrow:"plan"`
	}
	medalliontest.AssertTable(t, current, customer{Key{1}, new("team")})
}
