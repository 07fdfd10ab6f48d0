package spark

import (
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/medallion/medallion/checkpoint"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/maintenance"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/merge"
	"github.com/medallion/medallion/source"
)

// failing returns a cluster whose server fails every call, and the calls' headers.
func failing(t *testing.T, parameters string) (*Cluster, chan metadata.MD) {
	calls := make(chan metadata.MD, 16)
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		headers, _ := metadata.FromIncomingContext(stream.Context())
		calls <- headers
		return status.Error(codes.Internal, "out of \x1b[1mexecutors\n\tat a.long.Stack")
	}))
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	c, err := New(Config{Remote: "sc://" + listener.Addr().String() + parameters, Catalog: "lake"})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, c.Close()) })
	return c, calls
}

func newMerge[T any](t *testing.T, rows ...T) (*lake.Table, MergeConfig) {
	l := medalliontest.Lake(t)
	from := medalliontest.Table(t, l, "a.from", lake.TableConfig{}, rows...)
	src, err := source.NewTable(source.TableConfig{Table: from, Reader: "r"})
	require.NoError(t, err)
	to := medalliontest.Table[order](t, l, "a.to", lake.TableConfig{})
	return to, MergeConfig{Name: "silver", Source: src, Merge: merge.Config{Key: []string{"id"}}}
}

func TestAFailureOnSparkIsBriefAndMovesNoCheckpoint(t *testing.T) {
	c, calls := failing(t, "/;x-cluster=a%3Bb=")
	target, cfg := newMerge(t, order{1, 1, "a"})
	_, err := c.Merge(medalliontest.Context(t), target, cfg)
	require.Regexp(t, `^spark: table "a.to": Spark Connect: [^\x1b\n]*executors"?$`, err.Error())
	require.Equal(t, []string{"a;b="}, (<-calls).Get("x-cluster"))
	names, err := checkpoint.Names(t.Context(), target)
	require.NoError(t, err)
	require.Empty(t, names)
}

func TestARunWithNoNewRowsDoesNotCallSpark(t *testing.T) {
	c, calls := failing(t, "")
	target, cfg := newMerge[order](t)
	result, err := c.Merge(medalliontest.Context(t), target, cfg)
	require.NoError(t, err)
	require.Zero(t, result)
	require.Empty(t, calls)
}

func TestWhatSparkCannotHonourIsRefusedByName(t *testing.T) {
	ctx := medalliontest.Context(t)
	c, calls := failing(t, "")
	target, valid := newMerge(t, order{1, 1, "a"})
	for want, change := range map[string]func(*MergeConfig){
		"cannot honour History":        func(cfg *MergeConfig) { cfg.Merge.History.ValidTo = "version" },
		"cannot honour EvolveSchema":   func(cfg *MergeConfig) { cfg.Merge.EvolveSchema = true },
		"cannot honour OnProgress":     func(cfg *MergeConfig) { cfg.Merge.OnProgress = func(merge.Progress) {} },
		`Mode is "merge-on-read"`:      func(cfg *MergeConfig) { cfg.Merge.Mode = merge.MergeOnRead },
		`"a.to": Key is required`:      func(cfg *MergeConfig) { cfg.Merge.Key = nil },
		`"absent"`:                     func(cfg *MergeConfig) { cfg.Merge.Version = []string{"absent"} },
		"ReplaceEqualVersions needs a": func(cfg *MergeConfig) { cfg.Merge.ReplaceEqualVersions = true },
		"DeleteMissing: the filter's": func(cfg *MergeConfig) {
			scope := lake.Equal("absent", 1)
			cfg.Merge.DeleteMissing = &scope
		},
		"cannot filter by lake.Keys": func(cfg *MergeConfig) {
			scope := lake.KeysOf([]order{{1, 1, "a"}})
			cfg.Merge.DeleteMissing = &scope
		},
		"cannot honour DeleteWinsTies": func(cfg *MergeConfig) { cfg.Merge.DeleteWinsTies = true },
		"spark: Name is required":      func(cfg *MergeConfig) { cfg.Name = "" },
		"spark: Source is required":    func(cfg *MergeConfig) { cfg.Source = nil },
	} {
		cfg := valid
		change(&cfg)
		_, err := c.Merge(ctx, target, cfg)
		require.ErrorContains(t, err, want)
	}
	for want, cfg := range map[string]maintenance.CompactConfig{
		"cannot honour MaxBytes": {MaxBytes: 1}, "cannot honour DryRun": {DryRun: true},
		"Sort needs": {Sort: true}, "MinFiles": {MinFiles: -1}, "DeleteRatio": {DeleteRatio: 2},
	} {
		_, err := c.Compact(ctx, target, cfg)
		require.ErrorContains(t, err, want)
	}
	require.ErrorContains(t, target.Transact(ctx, func(tx *lake.Table) error {
		_, err := c.Backfill(ctx, tx, BackfillConfig{From: target})
		return err
	}), "cannot join a transaction")

	type timed struct {
		ID int64         `arrow:"id"`
		At time.Duration `arrow:"at,time64"`
	}
	type wide struct {
		ID int64 `arrow:"id"`
	}
	type narrow struct {
		ID int32 `arrow:"id"`
	}
	l := medalliontest.Lake(t)
	times := medalliontest.Table(t, l, "a.timed", lake.TableConfig{}, timed{1, 0})
	_, err := c.Backfill(ctx, times, BackfillConfig{From: times, Merge: valid.Merge})
	require.ErrorContains(t, err, `column "at" holds a time`)
	_, err = c.Backfill(ctx, medalliontest.Table[narrow](t, l, "a.narrow", lake.TableConfig{}),
		BackfillConfig{From: medalliontest.Table(t, l, "a.wide", lake.TableConfig{}, wide{1}), Merge: valid.Merge})
	require.ErrorContains(t, err, `column "id"`)
	require.Empty(t, calls)
}

func TestATokenNeverTravelsInTheClear(t *testing.T) {
	for _, parameters := range []string{"/;token=SECRET==", "/;use_ssl=true", "/;token=SECRET;use_ssl=false"} {
		c, calls := failing(t, parameters)
		target, cfg := newMerge(t, order{1, 1, "a"})
		_, err := c.Merge(medalliontest.Context(t), target, cfg)
		require.ErrorContains(t, err, "handshake")
		require.NotContains(t, err.Error(), "SECRET")
		require.Empty(t, calls)
	}
}

func TestABadRemoteIsRefusedWithoutQuotingIt(t *testing.T) {
	for _, remote := range []string{
		"",
		"localhost:15002",
		"http://localhost/;token=SECRET",
		"sc://localhost;token=SECRET",
		"sc://localhost:x/;token=SECRET",
		"sc://u:SECRET@localhost",
		"sc://localhost/token=SECRET",
		"sc://localhost/;SECRET",
		"sc://localhost/;token=SECRET%zz",
		"sc://localhost/;use_ssl=SECRET",
		"sc://localhost/;session_id=SECRET",
	} {
		_, err := New(Config{Remote: remote, Catalog: "lake"})
		require.ErrorContains(t, err, "spark: Remote ", remote)
		require.NotContains(t, err.Error(), "SECRET")
	}
	_, err := New(Config{Remote: "sc://localhost"})
	require.EqualError(t, err, "spark: Catalog is required")
}
