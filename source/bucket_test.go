package source_test

import (
	"context"
	"fmt"
	"io/fs"
	"net/url"
	"strings"
	"sync"
	"testing"
	"testing/fstest"
	"time"

	iceio "github.com/apache/iceberg-go/io"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/pipeline"
	"github.com/medallion/medallion/source"
)

// A bucket is an object store in memory, which opens only with its key.
type bucket struct {
	url     string
	objects fstest.MapFS
	fetched []string
	onFetch func()
	puts    int64
}

var (
	buckets sync.Map
	withKey = map[string]string{"key": "secret"}
)

func init() {
	iceio.Register("bucket", func(_ context.Context, u *url.URL, props map[string]string) (iceio.IO, error) {
		if b, ok := buckets.Load(u.Host); ok && props["key"] == "secret" {
			return b.(*bucket), nil
		}
		return nil, fs.ErrPermission
	})
}

func newBucket(t *testing.T) *bucket {
	name := strings.ToLower(t.Name())
	b := &bucket{url: "bucket://" + name + "/", objects: fstest.MapFS{}, onFetch: func() {}}
	buckets.Store(name, b)
	return b
}

// put dates all objects alike, so that only a digest tells two of one size apart.
func (b *bucket) put(key, contents string) {
	b.puts++
	listed := &struct{ MD5 []byte }{fmt.Append(nil, b.puts)}
	b.objects[key] = &fstest.MapFile{
		Data: []byte(contents), Mode: fs.ModeIrregular, ModTime: time.Unix(1e9, 0), Sys: listed,
	}
}

func (b *bucket) Open(location string) (iceio.File, error) {
	b.onFetch()
	key := strings.TrimPrefix(location, b.url)
	file, err := b.objects.Open(key)
	if err != nil {
		return nil, err
	}
	b.fetched = append(b.fetched, key)
	return file.(iceio.File), nil
}

func (b *bucket) Remove(string) error { return fs.ErrPermission }

func (b *bucket) WalkDir(root string, visit fs.WalkDirFunc) error {
	return fs.WalkDir(b.objects, strings.TrimPrefix(root, b.url), func(key string, entry fs.DirEntry, err error) error {
		return visit(b.url+key, entry, err)
	})
}

func TestEachObjectIsFetchedAndReadOnce(t *testing.T) {
	b, p := newBucket(t), &process[source.Record]{t: t}
	read := func(path string) ([]string, error) {
		return newLines(p, source.FilesConfig{Path: b.url + path, Properties: withKey})
	}
	assert.Empty(t, must(read("in")))
	for _, key := range []string{"in/a.csv", "in/x/b.csv", "in/_tmp/c.csv", "in/d.txt", "inner/a.csv"} {
		b.put(key, "v\n1\n")
	}
	assert.Equal(t, []string{"a.csv:2 1", "x/b.csv:2 1"}, must(read("in/")))
	assert.Empty(t, must(read("in")))
	assert.Empty(t, must(read("in/x")))
	assert.Empty(t, must(read("in/a.csv")))
	assert.Equal(t, []string{"d.txt:2 1"}, must(read("in/*")))
	assert.Equal(t, []string{"in/a.csv", "in/x/b.csv", "in/d.txt"}, b.fetched)

	b.put("in/a.csv", "v\n1\n2\n")
	assert.Equal(t, []string{"a.csv:3 2"}, must(read("in")))
	b.put("in/a.csv", "v\n3\n4\n")
	assert.ErrorIs(t, second(read("in")), source.ErrFileChanged)
	assert.Equal(t, []string{"a.csv:2 1"}, must(read("inner")))
}

func TestAnObjectThatIsReplacedWhileItIsReadIsNoticed(t *testing.T) {
	b, p := newBucket(t), &process[source.Record]{t: t}
	cfg := source.FilesConfig{Path: b.url + "in", Properties: withKey}
	b.put("in/a.csv", "v\n1\n")
	b.onFetch = func() { b.put("in/a.csv", "v\n22\n") }
	require.ErrorContains(t, second(newLines(p, cfg)), `"a.csv": it was replaced`)
	b.onFetch = func() {}
	assert.Equal(t, []string{"a.csv:2 22"}, must(newLines(p, cfg)))
}

func TestARunThatCommitsWithinAnObjectFetchesItOnce(t *testing.T) {
	ctx, b := medalliontest.Context(t), newBucket(t)
	b.put("in/a.csv", "v\n"+strings.Repeat("1\n", 100_000))
	bronze := medalliontest.Table[source.Record](t, medalliontest.Lake(t), "bronze.raw", lake.TableConfig{})
	files := must(source.NewFiles(source.FilesConfig{Path: b.url + "in", Properties: withKey}))
	stats := must(pipeline.Stage{Name: "in", Source: files, Target: bronze, CheckpointRows: 1}.Run(ctx))
	assert.EqualValues(t, 100_000, stats.Inserted)
	assert.Greater(t, len(must(bronze.Snapshots(ctx))), 1)
	assert.Len(t, b.fetched, 1)
}

func TestReadFilesTakesURLsAndFoldersAndHidesSecrets(t *testing.T) {
	ctx, b := medalliontest.Context(t), newBucket(t)
	b.put("in/dt=2026-06-01/zone=a%2Fb/1.csv", "n\n1\n")
	b.put("in/dt=2026-06-02/zone=__HIVE_DEFAULT_PARTITION__/2.parquet", parquetOf(t, medalliontest.Batch(t, item{2}), 9))
	cfg := source.ReadConfig{Properties: withKey, FolderColumns: true}
	assert.Equal(t, []string{
		"n int64, dt date32, zone utf8",
		`{"n":1,"dt":"2026-06-01","zone":"a/b"}`,
		`{"n":2,"dt":"2026-06-02","zone":null}`,
	}, must(readAll(ctx, cfg, b.url+"in")))

	assert.ErrorContains(t, second(readAll(ctx, cfg, b.url+"out")), "no object")
	_, err := readAll(ctx, source.ReadConfig{}, strings.Replace(b.url, "//", "//ann:hunter2@", 1)+"in")
	require.Error(t, err)
	assert.NotContains(t, err.Error(), "hunter2")
}

func TestAnObjectSourceSurvivesEveryFault(t *testing.T) {
	b := newBucket(t)
	b.put("in/0/a.csv", "v\n1\n")
	b.put("in/1/a.csv", "v\n2\n")
	run := func(ctx context.Context, l *lake.Lake, run int) error {
		bronze, err := lake.EnsureTableOf[source.Record](ctx, l, "bronze.raw", lake.TableConfig{})
		if err != nil {
			return err
		}
		path := fmt.Sprintf("%sin/[0-%d]/*", b.url, run)
		files := must(source.NewFiles(source.FilesConfig{Path: path, Properties: withKey}))
		_, err = pipeline.Stage{Name: "in", Source: files, Target: bronze}.Run(ctx)
		return err
	}
	medalliontest.Sweep(t, medalliontest.SweepConfig{Run: run, Runs: 2, Ignore: []string{"ingested_at"}})
}
