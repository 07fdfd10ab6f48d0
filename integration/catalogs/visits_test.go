package catalogs_test

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	icebergio "github.com/apache/iceberg-go/io"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/pipeline"
	"github.com/medallion/medallion/source"
)

type visit struct {
	N   int64  `arrow:"n"`
	Day string `arrow:"dt"`
}

// ingest takes the objects under a URL into an embedded lake. A process of its own does
// that too, to be killed.
func ingest(ctx context.Context, dir, url string) error {
	l, err := lake.Open(ctx, dir, lake.Config{})
	if err != nil {
		return err
	}
	defer func() { _ = l.Close() }()
	visits, err := l.Table(ctx, "bronze.visits")
	if err != nil {
		return err
	}
	schema, err := medallion.SchemaOf[visit]()
	if err != nil {
		return err
	}
	files, err := source.NewFiles(source.FilesConfig{Path: url, Schema: schema, FolderColumns: true})
	if err != nil {
		return err
	}
	_, err = pipeline.Stage{Name: "ingest", Source: files, Target: visits, CheckpointRows: 130}.Run(ctx)
	return err
}

func putVisits(t *testing.T, url string, objects int) (visits []visit) {
	store, err := icebergio.LoadFS(t.Context(), nil, url)
	require.NoError(t, err)
	for n := range int64(objects) {
		day := fmt.Sprintf("2026-06-%02d", 1+n%7)
		name := fmt.Sprintf("%s/dt=%s/%04d.csv", url, day, n)
		require.NoError(t, store.(icebergio.WriteFileIO).WriteFile(name, fmt.Appendf(nil, "n\n%d\n%d\n", 2*n, 2*n+1)))
		visits = append(visits, visit{2 * n, day}, visit{2*n + 1, day})
	}
	return visits
}

func TestABucketOfSeveralPagesIsIngestedOnceThroughKills(t *testing.T) {
	ctx, dir, url := medalliontest.Context(t), t.TempDir(), "s3://"+plainBucket+"/"+unique()
	want := putVisits(t, url, 1200)
	l, err := lake.Open(ctx, dir, lake.Config{})
	require.NoError(t, err)
	defer func() { require.NoError(t, l.Close()) }()
	visits := medalliontest.Table[visit](t, l, "bronze.visits", lake.TableConfig{})

	for range 3 {
		before := len(medalliontest.Rows[visit](t, visits))
		cmd := exec.Command(os.Args[0])
		cmd.Env, cmd.Stderr = append(os.Environ(), "INGEST_LAKE="+dir, "INGEST_URL="+url), t.Output()
		require.NoError(t, cmd.Start())
		hasGrown := func() bool { return len(medalliontest.Rows[visit](t, visits)) > before }
		assert.Eventually(t, hasGrown, time.Minute, 10*time.Millisecond)
		require.NoError(t, cmd.Process.Kill())
		require.ErrorContains(t, cmd.Wait(), "killed")
	}
	require.NoError(t, ingest(ctx, dir, url))
	medalliontest.AssertTable(t, visits, want...)

	var listings, fetches atomic.Int64
	counter := proxy(t, services.s3, func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if strings.HasSuffix(r.URL.Path, ".csv") {
			fetches.Add(1)
		} else if r.URL.Query().Has("list-type") {
			listings.Add(1)
		}
		forward.ServeHTTP(w, r)
	})
	counter.Start()
	t.Setenv("AWS_S3_ENDPOINT", counter.URL)
	require.NoError(t, ingest(ctx, dir, url))
	assert.Zero(t, fetches.Load(), "unchanged objects were fetched")
	assert.Positive(t, listings.Load())
	t.Logf("an idle run lists %d pages", listings.Load())
}
