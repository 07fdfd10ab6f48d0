package health_test

import (
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/apache/iceberg-go/table"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/maintenance/health"
	"github.com/medallion/medallion/medalliontest"
)

// scrape returns the lines of a collector that begin with prefix.
func scrape(t *testing.T, c prometheus.Collector, prefix string) []string {
	registry, answer := prometheus.NewPedanticRegistry(), httptest.NewRecorder()
	registry.MustRegister(c)
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/", nil))
	require.Equal(t, http.StatusOK, answer.Code, answer.Body.String())
	lines := strings.Split(answer.Body.String(), "\n")
	return slices.DeleteFunc(lines, func(line string) bool { return !strings.HasPrefix(line, prefix) })
}

func exporter(t *testing.T, l *lake.Lake, cfg health.ExporterConfig) *health.Exporter {
	e, err := health.NewExporter(l, cfg)
	require.NoError(t, err)
	return e
}

func TestEachPartitionHasOneSeriesUpToTheCapAndTheRestAreSummed(t *testing.T) {
	l := medalliontest.Lake(t)
	medalliontest.Table(t, l, "shop.sales", byDay, sale{Day: "d1"}, sale{Day: "d2"}, sale{Day: "d3"}, sale{Day: "d4"})
	medalliontest.Table(t, l, "shop.sales", byDay, sale{Day: "d1"})
	medalliontest.Table(t, l, "shop.\"stock\"", lake.TableConfig{}, sale{})
	remove(t, medalliontest.Table(t, l, "shop.broken", byDay, sale{}), "metadata")
	e := exporter(t, l, health.ExporterConfig{Env: "prod", MaxPartitions: 2})

	assert.ElementsMatch(t, []string{
		`iceberg_data_file_count{env="prod",partition="day=d1",table="shop.sales"} 2`,
		`iceberg_data_file_count{env="prod",partition="day=d4",table="shop.sales"} 1`,
		`iceberg_data_file_count{env="prod",partition="_other",table="shop.sales"} 2`,
		`iceberg_data_file_count{env="prod",partition="_unpartitioned",table="shop.\"stock\""} 1`,
	}, scrape(t, e, "iceberg_data_file_count"))
	assert.Contains(t, scrape(t, e, "iceberg_table_up"), `iceberg_table_up{env="prod",table="shop.broken"} 0`)
	assert.Equal(t, []string{`iceberg_catalog_up{env="prod"} 1`}, scrape(t, e, "iceberg_catalog_up"))

	require.NoError(t, l.Close())
	assert.Equal(t, []string{`iceberg_catalog_up{env="prod"} 0`}, scrape(t, e, "iceberg_"))
}

// A fakeGateway keeps the body of the last push to each table's group.
type fakeGateway struct {
	health.Gateway
	mu     sync.Mutex
	groups map[string]string
}

func newFakeGateway(t *testing.T) *fakeGateway {
	g := &fakeGateway{groups: map[string]string{}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		g.mu.Lock()
		defer g.mu.Unlock()
		name := regexp.MustCompile(`/table/([^/]+)`).FindStringSubmatch(r.URL.Path)
		switch _, password, _ := r.BasicAuth(); {
		case password != "hunter2":
			w.WriteHeader(http.StatusUnauthorized)
		case r.Method == http.MethodPut:
			body, _ := io.ReadAll(r.Body)
			g.groups[name[1]] = string(body)
		case r.Method == http.MethodDelete:
			delete(g.groups, name[1])
			w.WriteHeader(http.StatusAccepted)
		default:
			var data []any
			for name := range g.groups {
				data = append(data, map[string]any{
					"iceberg_table_up": struct{}{},
					"labels":           map[string]string{"job": "medallion", "env": "default", "table": name},
				})
			}
			assert.NoError(t, json.NewEncoder(w).Encode(map[string]any{"data": data}))
		}
	}))
	t.Cleanup(server.Close)
	g.URL = strings.Replace(server.URL, "://", "://ops:hunter2@", 1)
	return g
}

func (g *fakeGateway) held() map[string]string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return maps.Clone(g.groups)
}

func (g *fakeGateway) tables() []string { return slices.Sorted(maps.Keys(g.held())) }

func TestPushedTablesCoexistAndVanishedPartitionsAndTablesLoseTheirSeries(t *testing.T) {
	ctx, l := medalliontest.Context(t), medalliontest.Lake(t)
	g := newFakeGateway(t)
	sales := medalliontest.Table(t, l, "shop.sales", byDay, sale{Day: "d1"}, sale{Day: "d2"})
	stock := medalliontest.Table(t, l, "shop.stock", byDay, sale{Day: "d1"})
	e := exporter(t, l, health.ExporterConfig{})
	require.NoError(t, e.Push(ctx, g.Gateway, sales))
	require.NoError(t, e.Push(ctx, g.Gateway, stock))
	assert.Equal(t, []string{"shop.sales", "shop.stock"}, g.tables())
	assert.Contains(t, g.held()["shop.sales"], "day=d1")

	_, err := lake.ReplaceStructs[sale](ctx, sales, lake.Equal("day", "d1"), nil)
	require.NoError(t, err)
	require.NoError(t, e.Push(ctx, g.Gateway, sales))
	assert.NotContains(t, g.held()["shop.sales"], "day=d1")
	assert.Contains(t, g.held()["shop.sales"], "day=d2")

	require.NoError(t, l.Catalog().DropTable(ctx, table.Identifier{"shop", "stock"}))
	onlySales := health.ExporterConfig{Tables: lake.Selection{Match: regexp.MustCompile("sales")}}
	require.NoError(t, exporter(t, l, onlySales).Push(ctx, g.Gateway))
	assert.Equal(t, []string{"shop.sales", "shop.stock"}, g.tables(), "it is outside the selection")
	require.NoError(t, e.Push(ctx, g.Gateway))
	assert.Equal(t, []string{"shop.sales"}, g.tables())

	require.NoError(t, l.Close())
	assert.Error(t, e.Push(ctx, g.Gateway))
	assert.Equal(t, []string{"shop.sales"}, g.tables(), "a catalog that is down has not lost its tables")
}

func TestANameWithSpacesAndPlusesReachesTheGatewayAsItIs(t *testing.T) {
	l, g := medalliontest.Lake(t), newFakeGateway(t)
	medalliontest.Table[sale](t, l, "shop.a + b%20", byDay)
	require.NoError(t, exporter(t, l, health.ExporterConfig{}).Push(t.Context(), g.Gateway))
	assert.Equal(t, []string{"shop.a + b%20"}, g.tables())
}

func TestAFailedPushTellsWhyButNotThePassword(t *testing.T) {
	l, g := medalliontest.Lake(t), newFakeGateway(t)
	sales, e := medalliontest.Table[sale](t, l, "shop.sales", byDay), exporter(t, l, health.ExporterConfig{})
	for password, want := range map[string]string{
		"s3cret":    "401",
		"s3cret%zz": "must have the form",
		"1/s3cret":  "must have the form",
	} {
		to := health.Gateway{URL: strings.Replace(g.URL, "hunter2", password, 1)}
		for _, err := range []error{e.Push(t.Context(), to), e.Push(t.Context(), to, sales)} {
			require.ErrorContains(t, err, want)
			assert.NotContains(t, err.Error(), "s3cret")
		}
	}
}

func TestPipelineMetricsKeepTotalsAndTheLastRun(t *testing.T) {
	clock := medalliontest.NewClock(time.Unix(1000, 0))
	m, err := health.NewPipelineMetrics(health.PipelineConfig{Name: "shop", Clock: clock})
	require.NoError(t, err)
	m.Observe("silver", medallion.Stats{
		Read:           10,
		DeadLetters:    1,
		Dropped:        map[string]int64{"paid": 3},
		Watermark:      time.Unix(940, 0),
		Rebuilt:        "it is new",
		KeysRecomputed: 4,
	}, 2, true)
	clock.Advance(time.Minute)
	m.Observe("silver", medallion.Stats{Read: 5, Dropped: map[string]int64{"bad\xff": 1}}, 0.5, false)

	var got []string
	common := regexp.MustCompile(
		`^medallion_task_|env="default",|(,pipeline="shop",|pipeline="shop",|,)task="silver"|pipeline="shop",`)
	for _, line := range scrape(t, m, "medallion_task_") {
		got = append(got, common.ReplaceAllString(line, ""))
	}
	assert.Subset(t, got, []string{
		`rows_total{outcome="read"} 15`, `last_run_rows{outcome="read"} 5`, `rows_total{outcome="dropped"} 4`,
		`dropped_rows_total{rule="paid"} 3`, `last_run_dropped_rows{rule="paid"} 0`, `dropped_rows_total{rule="bad\\xff"} 1`,
		`dead_letters_total{} 1`, `runs_total{result="failure"} 1`, `runs_total{result="success"} 1`,
		`last_run_duration_seconds{} 0.5`,
		`last_run_success{} 0`,
		`rebuilds_total{} 1`,
		`recomputed_keys_total{} 4`,
		`last_success_timestamp_seconds{} 1000`,
		`watermark_lag_seconds{} 120`,
	})
}
