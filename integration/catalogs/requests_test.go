package catalogs_test

import (
	"context"
	"net"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/apache/iceberg-go/utils"
	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/maintenance"
)

type traffic struct{ requests, connections, listings atomic.Int64 }

// countS3 sends the test's S3 traffic through a proxy that counts it.
func countS3(t *testing.T) *traffic {
	counts := &traffic{}
	s3 := proxy(t, services.s3, func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		counts.requests.Add(1)
		if r.URL.Query().Has("list-type") {
			counts.listings.Add(1)
		}
		forward.ServeHTTP(w, r)
	})
	s3.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			counts.connections.Add(1)
		}
	}
	s3.Start()
	t.Setenv("AWS_S3_ENDPOINT", s3.URL)
	return counts
}

func TestRequestsPerTickDoNotGrowWithHistory(t *testing.T) {
	// Compaction and the merging of manifests come in cycles, so windows are compared.
	const window, windows = 10, 5
	for _, kind := range remote {
		t.Run(kind, func(t *testing.T) {
			s3 := countS3(t)
			s := newShop(newFixture(t, kind), maintenance.Policy{}) // No snapshot is old enough to expire.
			var (
				orders     []order
				busy, idle [windows]int64
			)
			for w := range windows {
				s3.requests.Store(0)
				s3.connections.Store(0)
				for range window {
					id := int64(len(orders))
					orders = append(orders, order{id, 1, day(1 + len(orders)/5)})
					s.tick(orders[id].line(), `{"id": "bad"}`)
				}
				busy[w] = s3.requests.Swap(0) / window
				opened := s3.connections.Load() / window
				s.tick()
				idle[w] = s3.requests.Load()
				t.Logf("after %d ticks: %d requests and %d connections a tick, and %d requests when idle",
					len(orders), busy[w], opened, idle[w])
			}
			s.holds(orders...)

			// The tables fill their logs of 20 metadata files during the first two windows, and
			// only then delete one with each commit. From the third to the last, one more
			// request for each tick of history would add 20.
			require.Positive(t, busy[2])
			require.Less(t, busy[windows-1]-busy[2], int64(window))
			require.Less(t, idle[windows-1]-idle[2], int64(window))
			require.Zero(t, s3.listings.Load(), "a tick lists no objects")
		})
	}
}

func TestAnAWSConfigInTheContextSharesConnectionsAndCredentials(t *testing.T) {
	for _, kind := range remote {
		t.Run(kind, func(t *testing.T) {
			var lookups atomic.Int64
			lookUp := func(context.Context) (aws.Credentials, error) {
				lookups.Add(1)
				return aws.Credentials{AccessKeyID: accessKey, SecretAccessKey: secretKey}, nil
			}
			shared := aws.Config{
				Region:      "us-east-1",
				HTTPClient:  &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}},
				Credentials: aws.NewCredentialsCache(aws.CredentialsProviderFunc(lookUp)),
			}
			s3, s := countS3(t), newShop(newFixture(t, kind), maintenance.Policy{})
			connections := func(id int64) int64 {
				s3.connections.Store(0)
				s.tick(order{id, 1, day(1)}.line())
				return s3.connections.Load()
			}
			apart := connections(1)
			s.ctx = utils.WithAwsConfig(s.ctx, &shared)
			connections(2)
			together := connections(3)
			t.Logf("%d connections a tick, and %d with a shared config", apart, together)
			require.Less(t, together, apart)
			require.EqualValues(t, 1, lookups.Load())
		})
	}
}
