package lake_test

import (
	"errors"
	"math"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go/catalog"
	"github.com/google/uuid"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/medalliontest"
)

type point struct {
	X, Y int32
	Tag  *string
}

type everything struct {
	ID     int64
	Flag   bool
	Small  int32
	Ratio  float32
	Amount float64
	Name   string
	Note   *string
	Blob   []byte
	Fixed  [3]byte
	UUID   uuid.UUID
	At     time.Time
	Day    time.Time      `arrow:"Day,date32"`
	Clock  time.Duration  `arrow:"Clock,time64"`
	Price  decimal128.Num `arrow:"Price,decimal(9,2)"`
	Big    decimal128.Num `arrow:"Big,decimal(30,4)"`
	Point  *point
	Tags   []string
	Path   []point
	Counts map[string]*int
}

func ptr[T any](v T) *T { return &v }

func day(d int) time.Time { return time.Date(2026, time.June, d, 0, 0, 0, 0, time.UTC) }

var samples = []everything{
	{
		ID:     1,
		Flag:   true,
		Small:  -7,
		Ratio:  1.5,
		Amount: math.NaN(),
		Name:   "../é/x",
		Note:   ptr("null"),
		Blob:   []byte{0, 0xFF},
		Fixed:  [3]byte{1, 2, 3},
		UUID:   uuid.MustParse("f79c3e09-677c-4bbd-a479-3f349cb785e7"),
		At:     day(3).Add(90 * time.Minute),
		Day:    day(3),
		Clock:  13 * time.Hour, Price: decimal128.FromI64(-1250), Big: decimal128.New(5, 6), Point: &point{1, 2, ptr("p")},
		Tags: []string{"a", ""}, Path: []point{{X: 3}, {Y: 4}}, Counts: map[string]*int{"a": ptr(1), "b": nil},
	},
	{
		ID:   2,
		Blob: []byte{},
		At:   time.Date(1969, 12, 31, 23, 0, 0, 0, time.UTC),
		Day:  time.Date(1969, 12, 31, 0, 0, 0, 0, time.UTC),
		Tags: []string{},
	},
	{
		ID:    3,
		Name:  "z",
		Note:  ptr(""),
		At:    time.Date(9999, 12, 31, 0, 0, 0, 0, time.UTC),
		Day:   day(4),
		Price: decimal128.FromI64(99),
	},
}

func TestEveryTypeSurvivesEveryPartitioning(t *testing.T) {
	for _, term := range []string{
		"ID", "Flag", "Small", "Ratio", "Amount", "Name", "Note", "Blob", "Fixed", "UUID",
		"At", "Day", "Clock", "Price", "Big", "Point.X",
		"year(At)", "month(Day)", "day(At)", "hour(At)", "bucket(4, ID)", "bucket(4, UUID)", "bucket(4, Price)",
		"truncate(2, Name)", "truncate(10, Small)", "truncate(50, Price)", "truncate(1, Blob)",
	} {
		t.Run(term, func(t *testing.T) {
			ctx := medalliontest.Context(t)
			cfg := lake.TableConfig{PartitionBy: []string{term}}
			table := medalliontest.Table(t, medalliontest.Lake(t), "a.b", cfg, samples...)
			medalliontest.AssertTable(t, table, samples...)

			// This reads each partition value back, and writes it to a manifest again.
			_, err := lake.ReplaceStructs(ctx, table, lake.Equal("ID", 2), samples[1:2])
			require.NoError(t, err)
			medalliontest.AssertTable(t, table, samples...)
			if term == "Point.X" {
				return
			}
			result, err := table.ReplacePartitions(ctx, medalliontest.Reader(t, medalliontest.Batch(t, samples...)))
			require.NoError(t, err)
			require.Equal(t, lake.Result{Inserted: 3, Deleted: 3}, result)
			medalliontest.AssertTable(t, table, samples...)
		})
	}
}

type layouts struct {
	View  string    `arrow:"view"`
	Dict  *string   `arrow:"dict"`
	Seoul time.Time `arrow:"seoul"`
	Count int64     `arrow:"count"`
	List  []string  `arrow:"list"`
}

func TestManyOpenersCreateOneTable(t *testing.T) {
	ctx, dir := medalliontest.Context(t), t.TempDir()
	var group errgroup.Group
	var want []entry
	for id := range int64(6) {
		want = append(want, entry{ID: id})
		group.Go(func() error {
			l, err := lake.Open(ctx, dir, lake.Config{})
			if err != nil {
				return err
			}
			table, err := lake.EnsureTableOf[entry](ctx, l, "a.b.c", lake.TableConfig{})
			if err == nil {
				_, err = lake.AppendStructs(ctx, table, []entry{{ID: id}})
			}
			return errors.Join(err, l.Close())
		})
	}
	require.NoError(t, group.Wait())
	l, err := lake.Open(ctx, dir, lake.Config{})
	require.NoError(t, err)
	table, err := l.Table(ctx, "a.b.c")
	require.NoError(t, err)
	medalliontest.AssertTable(t, table, want...)
	require.NoError(t, l.Close())
}

func TestReusedNameGetsADirectoryOfItsOwn(t *testing.T) {
	l := medalliontest.Lake(t)
	medalliontest.Table(t, l, "a.b", lake.TableConfig{}, entry{ID: 1})
	renamed, err := l.Catalog().RenameTable(t.Context(), []string{"a", "b"}, []string{"a", "old"})
	require.NoError(t, err)
	medalliontest.Table(t, l, "a.b", lake.TableConfig{}, entry{ID: 2})
	require.NotEqual(t, renamed.Location(), load(t, l).Location())
}

func TestBadTableIsRefusedByName(t *testing.T) {
	ctx, l := medalliontest.Context(t), medalliontest.Lake(t)
	for want, cfg := range map[string]lake.TableConfig{
		`PartitionBy "day(when)": there is no column "when"`: {PartitionBy: []string{"day(when)"}},
		`column "id" is a long, to which day does not apply`: {PartitionBy: []string{"day(id)"}},
		`PartitionBy "bucket(0, id)"`:                        {PartitionBy: []string{"bucket(0, id)"}},
		`SortBy "age desc"`:                                  {SortBy: []string{"age desc"}},
		`FormatVersion is 1`:                                 {FormatVersion: 1},
	} {
		_, err := lake.EnsureTableOf[entry](ctx, l, "a.b", cfg)
		require.ErrorContains(t, err, want)
	}
	_, err := lake.EnsureTableOf[everything](ctx, l, "a.b", lake.TableConfig{PartitionBy: []string{"Price", "Big"}})
	require.ErrorContains(t, err, "two decimals")
	_, err = lake.EnsureTableOf[entry](ctx, l, "orders", lake.TableConfig{})
	require.ErrorContains(t, err, "namespace.table")
	_, err = lake.EnsureTableOf[struct{ C chan int }](ctx, l, "a.b", lake.TableConfig{})
	require.ErrorContains(t, err, `field "C"`)
	_, err = l.Table(ctx, "a.b")
	require.ErrorIs(t, err, catalog.ErrNoSuchTable)
}

func TestOddColumnNamesWork(t *testing.T) {
	type odd struct {
		A string `arrow:"1st größe"`
		B int64  `arrow:"a.b"`
	}
	cfg := lake.TableConfig{PartitionBy: []string{"1st größe", "bucket(2, a.b)"}}
	table := medalliontest.Table(t, medalliontest.Lake(t), "a.b", cfg, odd{"x", 1}, odd{"y", 2})
	where := lake.And(lake.Equal("1st größe", "y"), lake.Equal("a.b", 2))
	rows, err := lake.ReadStructs[odd](t.Context(), table, lake.Query{Where: where})
	require.NoError(t, err)
	require.Equal(t, []odd{{"y", 2}}, rows)
}
