package merge_test

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/extensions"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/internal/testing/proptest"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/merge"
)

// A domain is a type, with four distinct values in ascending order and then NULL.
// The model works on their positions, and so shares no logic with the merge.
type domain struct {
	values     arrow.Array
	transforms []string
}

const null = 4

func newDomain(dt arrow.DataType, values string, transforms ...string) *domain {
	arr, _, err := array.FromJSON(memory.DefaultAllocator, dt, strings.NewReader("["+values+", null]"))
	if err != nil {
		panic(err)
	}
	return &domain{arr, transforms}
}

func (d *domain) GoString() string { return d.values.DataType().String() }

var (
	timeTransforms = []string{"%s", "year(%s)", "month(%s)", "day(%s)", "bucket(2, %s)"}

	integerLike = []*domain{
		newDomain(arrow.PrimitiveTypes.Int32, `-2147483647, -1, 0, 7`, "%s", "bucket(3, %s)", "truncate(1, %s)"),
		newDomain(arrow.PrimitiveTypes.Int64, `-5, 0, 256, 9007199254740993`, "%s", "bucket(2, %s)", "truncate(100, %s)"),
		newDomain(arrow.FixedWidthTypes.Date32, `"1969-12-31", "1970-01-01", "2026-06-03", "2026-06-04"`, timeTransforms...),
		newDomain(arrow.FixedWidthTypes.Timestamp_us,
			`"1969-12-31T23:59:59Z", "2026-06-03T00:00:00Z", "2026-06-03T00:00:00.000001Z", "2027-01-01T05:00:00Z"`,
			append(timeTransforms, "hour(%s)")...),
	}
	keyDomains = append([]*domain{
		newDomain(arrow.BinaryTypes.String, `"", "a", "a\u0000", "null"`, "%s", "bucket(2, %s)", "truncate(1, %s)"),
		newDomain(arrow.BinaryTypes.Binary, `"", "AA==", "AAA=", "/w=="`, "%s"),
		newDomain(&arrow.FixedSizeBinaryType{ByteWidth: 2}, `"AAA=", "AAE=", "AQA=", "//8="`, "%s"),
		newDomain(&arrow.Decimal128Type{Precision: 20, Scale: 2},
			`"-1.01", "0", "0.01", "123456789012345678.99"`, "%s", "bucket(2, %s)"),
		newDomain(&arrow.Decimal128Type{Precision: 5, Scale: 1}, `"-9999.9", "-0.1", "0", "5"`, "truncate(10, %s)"),
		newDomain(arrow.FixedWidthTypes.Time64us, `"00:00:00", "00:00:01", "12:00:00", "23:59:59.999999"`, "%s"),
		newDomain(&arrow.TimestampType{Unit: arrow.Microsecond},
			`"0001-01-01T00:00:00", "1970-01-01T00:00:00", "2026-06-03T10:00:00", "9999-12-31T00:00:00"`, "day(%s)"),
		newDomain(extensions.NewUUIDType(), `"00000000-0000-0000-0000-000000000000", "00000000-0000-0000-0000-000000000001",
			"7fffffff-0000-0000-0000-000000000000", "ffffffff-0000-0000-0000-000000000000"`, "%s", "bucket(2, %s)"),
	}, integerLike...)
	versionDomains = append([]*domain{
		newDomain(arrow.PrimitiveTypes.Float64, `"-Inf", -1.5, 0, "NaN"`, "%s"),
		newDomain(arrow.PrimitiveTypes.Float32, `-2, 0.5, "+Inf", "NaN"`),
	}, keyDomains...)
	valueDomains = append([]*domain{
		newDomain(arrow.ListOfField(arrow.Field{Name: "element", Type: arrow.BinaryTypes.String, Nullable: true}),
			`[], [null], ["a"], ["a", ""]`),
		newDomain(arrow.MapOf(arrow.BinaryTypes.String, arrow.PrimitiveTypes.Int32),
			`[], [{"key": "a", "value": null}], [{"key": "a", "value": 1}],
			[{"key": "a", "value": 1}, {"key": "b", "value": 2}]`),
		newDomain(arrow.StructOf(
			arrow.Field{Name: "x", Type: arrow.FixedWidthTypes.Boolean, Nullable: true},
			arrow.Field{
				Name:     "y",
				Type:     arrow.ListOfField(arrow.Field{Name: "element", Type: arrow.PrimitiveTypes.Int64}),
				Nullable: true,
			},
		), `{"x": null, "y": null}, {"x": true, "y": null}, {"x": true, "y": []}, {"x": false, "y": [1, 2]}`),
	}, versionDomains...)

	// A boolean has only two values; the others are never drawn.
	flags = newDomain(arrow.FixedWidthTypes.Boolean, `false, true, false, false`)
)

// The columns of every generated table. Only History has the last two.
const (
	k1 = iota
	k2
	v1
	v2
	a
	b
	gone
	validTo
	current
)

var columnNames = []string{"k1", "k2", "v1", "v2", "a", "b", "gone", "valid_to", "current"}

type row [current + 1]int

// A scenario is a table and a way of merging into it.
type scenario struct {
	domains []*domain
	cfg     merge.Config
	table   lake.TableConfig
}

func drawScenario(t *rapid.T) scenario {
	flip := func(label string) bool { return rapid.Bool().Draw(t, label) }
	from := func(domains []*domain) *domain { return rapid.SampledFrom(domains).Draw(t, "type") }
	s := scenario{domains: []*domain{
		from(keyDomains), from(keyDomains),
		from(versionDomains), from(versionDomains),
		from(valueDomains), from(valueDomains),
		flags,
	}}
	s.cfg.Key = columnNames[k1 : k1+rapid.IntRange(1, 2).Draw(t, "keys")]
	s.cfg.Version = columnNames[v1 : v1+rapid.IntRange(0, 2).Draw(t, "versions")]
	if flip("deletes") {
		s.cfg.Deletes = merge.Deletes{Column: "gone", Tombstones: len(s.cfg.Version) > 0 && flip("tombstones")}
	}
	s.cfg.DeleteWinsTies = s.cfg.Deletes.Column != "" && len(s.cfg.Version) > 0 && flip("delete wins ties")
	if len(s.cfg.Version) > 0 && rapid.IntRange(0, 2).Draw(t, "history") == 2 {
		s.cfg.History = merge.History{ValidTo: "valid_to", Current: "current"}
		s.domains[v1] = from(integerLike)
		s.domains = append(s.domains, s.domains[v1], flags)
	}

	s.table.FormatVersion = rapid.IntRange(2, 3).Draw(t, "format")
	s.table.Properties = map[string]string{
		"write.parquet.row-group-limit":      fmt.Sprint(rapid.SampledFrom([]int{1, 3, 1000}).Draw(t, "row group")),
		"medallion.key-index.min-rows":       fmt.Sprint(rapid.SampledFrom([]int{1, 1, 3, 1000}).Draw(t, "index")),
		"commit.manifest.min-count-to-merge": "2",
	}
	partitionColumns := rapid.SliceOfNDistinct(rapid.IntRange(0, len(s.domains)-1), 0, 2, rapid.ID)
	for _, column := range partitionColumns.Draw(t, "partition") {
		if transforms := s.domains[column].transforms; len(transforms) > 0 {
			transform := rapid.SampledFrom(transforms).Draw(t, "transform")
			s.table.PartitionBy = append(s.table.PartitionBy, fmt.Sprintf(transform, columnNames[column]))
		}
	}
	return s
}

func (s scenario) schema(columns int) *arrow.Schema {
	fields := make([]arrow.Field, columns)
	for i := range fields {
		fields[i] = arrow.Field{Name: columnNames[i], Type: s.domains[i].values.DataType(), Nullable: true}
	}
	return arrow.NewSchema(fields, nil)
}

func (s scenario) batch(ctx context.Context, t *rapid.T, rows []row, columns int) arrow.RecordBatch {
	rec, err := batch.Build(s.schema(columns), len(rows), func(c int) (arrow.Array, error) {
		refs := make([]batch.Ref, len(rows))
		for i, r := range rows {
			refs[i].Row = int32(r[c])
		}
		return batch.Gather(ctx, []arrow.Array{s.domains[c].values}, refs)
	})
	require.NoError(t, err)
	return rec
}

// drawRun returns the settings and rows of one merge.
func (s scenario) drawRun(t *rapid.T) (merge.Config, []row) {
	cfg := s.cfg
	cfg.Mode = rapid.SampledFrom([]merge.Mode{merge.CopyOnWrite, merge.MergeOnRead}).Draw(t, "mode")
	cfg.MemoryBudget = rapid.SampledFrom([]int64{0, 0, 1, 600}).Draw(t, "budget")
	if cfg.History.ValidTo == "" {
		switch rapid.IntRange(0, 9).Draw(t, "variant") {
		case 5:
			cfg.InsertOnly = cfg.Deletes.Column == ""
		case 6:
			cfg.UpdateOnly = true
		case 7:
			cfg.Update = []string{"a"}
		case 8:
			cfg.ReplaceEqualVersions = len(cfg.Version) > 0
		case 9:
			if !cfg.Deletes.Tombstones {
				scope := lake.Equal("gone", false)
				cfg.DeleteMissing = &scope
			}
		}
	}
	rows := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) (r row) {
		for c := k1; c < gone; c++ {
			most := null
			if slices.Contains(cfg.Key, columnNames[c]) || slices.Contains(cfg.Version, columnNames[c]) {
				most--
			}
			r[c] = rapid.IntRange(0, most).Draw(t, columnNames[c])
		}
		r[gone] = rapid.SampledFrom([]int{0, 0, 0, 1, null}).Draw(t, "gone")
		return r
	}), 0, 24).Draw(t, "rows")
	if len(cfg.Version) == 0 { // Make the rows of a key agree.
		first := map[[2]int]row{}
		for i, r := range slices.Backward(rows) {
			first[keyOf(cfg, r)] = rows[i]
		}
		for i, r := range rows {
			rows[i] = first[keyOf(cfg, r)]
		}
	}
	return cfg, rows
}

func keyOf(cfg merge.Config, r row) (key [2]int) {
	copy(key[:], r[k1:k1+len(cfg.Key)])
	return key
}

func compareVersions(cfg merge.Config, x, y row) int {
	return slices.Compare(x[v1:v1+len(cfg.Version)], y[v1:v1+len(cfg.Version)])
}

// compareRows orders rows by version, and then by what settles a tie.
func compareRows(cfg merge.Config, x, y row) int {
	order := compareVersions(cfg, x, y)
	switch {
	case order != 0 || !cfg.DeleteWinsTies || isDelete(cfg, x) == isDelete(cfg, y):
		return order
	case isDelete(cfg, x):
		return 1
	}
	return -1
}

// A model is a table as a plain map. Only History has several rows for a key.
type model map[[2]int][]row

func (m model) merge(cfg merge.Config, rows []row) {
	if cfg.History.ValidTo != "" {
		for _, r := range rows {
			m.addVersion(cfg, r)
		}
		return
	}

	winners := map[[2]int]row{}
	for _, r := range rows {
		if w, seen := winners[keyOf(cfg, r)]; !seen || compareRows(cfg, r, w) > 0 {
			winners[keyOf(cfg, r)] = r
			if cfg.Update != nil { // Each row that leads for a while leaves its mark.
				m.upsert(cfg, r)
			}
		}
	}
	if cfg.DeleteMissing != nil {
		maps.DeleteFunc(m, func(key [2]int, stored []row) bool {
			_, inSource := winners[key]
			return !inSource && stored[0][gone] == 0
		})
	}
	for _, r := range winners {
		m.upsert(cfg, r)
	}
}

func isDelete(cfg merge.Config, r row) bool { return cfg.Deletes.Column != "" && r[gone] == 1 }

func (m model) addVersion(cfg merge.Config, r row) {
	history := m[keyOf(cfg, r)]
	byVersion := func(x, y row) int { return compareVersions(cfg, x, y) }
	if at, known := slices.BinarySearchFunc(history, r, byVersion); !known {
		history = slices.Insert(history, at, r)
	} else if compareRows(cfg, r, history[at]) > 0 {
		history[at] = r
	}
	for i := range history {
		history[i][validTo], history[i][current] = null, 0
		if i+1 < len(history) {
			history[i][validTo] = history[i+1][v1]
		} else if !isDelete(cfg, history[i]) {
			history[i][current] = 1
		}
	}
	m[keyOf(cfg, r)] = history
}

func (m model) upsert(cfg merge.Config, r row) {
	key := keyOf(cfg, r)
	stored, exists := m[key]
	if exists && cfg.InsertOnly || !exists && cfg.UpdateOnly {
		return
	}
	if exists {
		order := compareRows(cfg, r, stored[0])
		if order < 0 || order == 0 && len(cfg.Version) > 0 && !cfg.ReplaceEqualVersions {
			return
		}
		updated := slices.Concat(cfg.Key, cfg.Version, cfg.Update, []string{cfg.Deletes.Column})
		for c := k1; c <= gone && cfg.Update != nil; c++ {
			if !slices.Contains(updated, columnNames[c]) {
				r[c] = stored[0][c]
			}
		}
	}
	m[key] = []row{r}
	if isDelete(cfg, r) && !cfg.Deletes.Tombstones {
		delete(m, key)
	}
}

func sortedJSON(recs ...arrow.RecordBatch) []string {
	var rows []string
	for _, rec := range recs {
		for i := range int(rec.NumRows()) {
			rows = append(rows, string(batch.RowJSON(rec, i)))
		}
	}
	slices.Sort(rows)
	return rows
}

// harmIndexes deletes, cuts, damages or swaps some of a lake's key indexes, and
// returns how many there are.
func harmIndexes(t *rapid.T, dir string) int {
	paths, err := filepath.Glob(filepath.Join(dir, "*", "*", "data", "_medallion", "index", "*"))
	require.NoError(t, err)
	harm, at := rapid.IntRange(0, 7).Draw(t, "harm"), rapid.IntRange(0, 1<<20).Draw(t, "at")
	var previous []byte
	for _, path := range paths {
		contents, err := os.ReadFile(path)
		require.NoError(t, err)
		switch {
		case len(contents) == 0:
		case harm == 4:
			err = os.Remove(path)
		case harm == 5:
			err = os.Truncate(path, int64(at%len(contents)))
		case harm == 6:
			contents[at%len(contents)] ^= 0x10
			err = os.WriteFile(path, contents, 0o600)
		case harm == 7:
			err = os.WriteFile(path, previous, 0o600)
		}
		require.NoError(t, err)
		previous = contents
	}
	return len(paths)
}

func TestMergeAgreesWithAMap(t *testing.T) {
	ctx, tempDir := medalliontest.Context(t), t.TempDir
	indexes := 0
	defer func() { require.Positive(t, indexes, "no index was found to harm") }()
	proptest.Check(t, 150, func(t *rapid.T) {
		dir := tempDir()
		l, err := lake.Open(ctx, dir, lake.Config{})
		require.NoError(t, err)
		defer func() { require.NoError(t, l.Close()) }()
		s := drawScenario(t)
		table, err := l.EnsureTable(ctx, "a.b", s.schema(len(s.domains)), s.table)
		if err != nil && strings.Contains(err.Error(), "two decimals") {
			t.Skip(err)
		}
		require.NoError(t, err)

		want := model{}
		for range rapid.IntRange(2, 5).Draw(t, "runs") {
			cfg, rows := s.drawRun(t)
			var batches []arrow.RecordBatch
			for chunk := range slices.Chunk(rows, rapid.IntRange(1, 24).Draw(t, "batch size")) {
				batches = append(batches, s.batch(ctx, t, chunk, gone+1))
			}
			defer batch.Release(batches)
			run := func() merge.Result {
				source, err := array.NewRecordReader(s.schema(gone+1), batches)
				require.NoError(t, err)
				defer source.Release()
				result, err := merge.Rows(ctx, table, source, cfg)
				require.NoError(t, err)
				return result
			}

			indexes += harmIndexes(t, dir)
			result := run()
			want.merge(cfg, rows)
			expected := s.batch(ctx, t, slices.Concat(slices.Collect(maps.Values(want))...), len(s.domains))
			defer expected.Release()
			stored, err := table.Read(ctx, lake.Query{})
			require.NoError(t, err)
			defer stored.Release()
			got, err := batch.Collect(ctx, stored.Schema(), batch.All(ctx, stored))
			require.NoError(t, err)
			defer got.Release()
			require.Equal(t, sortedJSON(expected), sortedJSON(got))

			if cfg.DeleteMissing == nil && cfg.History.ValidTo == "" {
				written := result.Inserted + result.Updated + result.Deleted
				require.EqualValues(t, len(rows), written+result.Unchanged+result.Stale+result.Skipped)
			}
			before, err := table.Snapshots(ctx)
			require.NoError(t, err)
			replay := run()
			require.Zero(t, replay.Inserted+replay.Updated+replay.Deleted+replay.RowsCopied, "%+v", replay)
			after, err := table.Snapshots(ctx)
			require.NoError(t, err)
			require.Equal(t, before, after)
		}
	})
}
