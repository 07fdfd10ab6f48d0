package kafka_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/deadletter"
	"github.com/medallion/medallion/integration/kafkabroker"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/pipeline"
	"github.com/medallion/medallion/source"
	"github.com/medallion/medallion/source/kafka"
	"github.com/medallion/medallion/source/registry"
)

type customer struct {
	Name string `arrow:"name"`
}

type order struct {
	ID       int64     `arrow:"id"`
	Customer customer  `arrow:"customer"`
	At       time.Time `arrow:"at"`
	Tags     []string  `arrow:"tags"`
	Coupon   *string   `arrow:"coupon"`
}

// produced returns what produce.py sends.
func produced(count int) (orders []order) {
	for n := range count {
		text := strconv.Itoa(n)
		at := time.Date(2026, 6, 1, 0, 0, 0, 1000*n, time.UTC)
		o := order{int64(n), customer{"é" + text}, at, []string{"a", text}, nil}
		if n%2 == 1 {
			o.Coupon = new("c" + text)
		}
		orders = append(orders, o, o)
	}
	return orders
}

// switchable returns the URL of a proxy that answers 503 while down is set.
func switchable(t *testing.T, target string, down *atomic.Bool) string {
	to, err := url.Parse(target)
	require.NoError(t, err)
	forward := httputil.NewSingleHostReverseProxy(to)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		forward.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestWhatConfluentsClientProducedIsDecodedOnceTheRegistryIsUp(t *testing.T) {
	const count = 500
	ctx, l := medalliontest.Context(t), medalliontest.Lake(t)
	b, schemas := kafkabroker.New(t), srfake.New()
	t.Cleanup(schemas.Close)
	client := b.Client(t)
	_, err := kadm.NewClient(client).CreateTopic(ctx, 2, 1, nil, "orders")
	require.NoError(t, err)
	python := os.Getenv("CONFLUENT_PYTHON")
	producer := exec.Command(python, "produce.py", b.Address(), schemas.URL(), "orders", strconv.Itoa(count))
	require.NoError(t, kafkabroker.Spawn(t, producer).Wait())
	unknown := []byte{0, 0, 0, 3, 231, 2}
	require.NoError(t, client.ProduceSync(ctx, &kgo.Record{Topic: "orders", Value: unknown}).FirstErr())

	var down atomic.Bool
	format, err := registry.Format(registry.Config{URL: switchable(t, schemas.URL(), &down)})
	require.NoError(t, err)
	decoder, err := source.NewDecoderOf[order](source.DecoderConfig{Format: format})
	require.NoError(t, err)
	records, err := kafka.New(kafka.Config{Brokers: []string{b.Address()}, Topics: []string{"orders"}})
	require.NoError(t, err)
	defer records.Close()
	rejected := medalliontest.Table[deadletter.Letter](t, l, "silver.letters", lake.TableConfig{})
	queue, err := deadletter.New(deadletter.Config{Stage: "orders", Sink: deadletter.Table(rejected)})
	require.NoError(t, err)
	orders := medalliontest.Table[order](t, l, "silver.orders", lake.TableConfig{})
	stage := pipeline.Stage{
		Name: "orders", Source: records, Steps: []medallion.Step{decoder}, Target: orders, DeadLetters: queue,
	}

	down.Store(true)
	_, err = stage.Run(ctx)
	require.ErrorContains(t, err, "registry")
	medalliontest.AssertTable[order](t, orders)

	down.Store(false)
	_, err = stage.Run(ctx)
	require.NoError(t, err)
	medalliontest.AssertTable(t, orders, produced(count)...)
	letters := medalliontest.Rows[deadletter.Letter](t, rejected)
	require.Len(t, letters, 1)
	assert.Equal(t, unknown, letters[0].Payload)
	assert.Contains(t, letters[0].Reason, "schema 999")
}
