package java

import (
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/table/scan"
	"github.com/medallion/medallion/internal/testing/proptest"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/medalliontest"
)

// A reporter is a *testing.T or a *rapid.T.
type reporter interface {
	require.TestingT
	Logf(format string, args ...any)
}

// A history is a table and its model.
type history struct {
	t      reporter
	ctx    context.Context
	random *rand.Rand
	name   string
	table  *lake.Table

	format   int
	newTypes bool // whether it may have the types that format 3 adds
	oldJava  bool // whether the older version writes, where it can

	root, id *field
	spec     []term
	rows     map[int64]record
	lastID   int64
	names    int

	kept        map[*field]bool // may not be dropped
	partitioned map[*field]bool // has been the source of a partition field
	lostSource  bool            // one of those has been dropped

	snapshots map[int64]snapshot // those that have not expired
	moments   []moment
}

// A term is a partition field.
type term struct {
	path      path
	transform string
}

// sql returns the term as [lake.TableConfig] takes it.
func (t term) sql() string {
	name, size, sized := strings.Cut(strings.TrimSuffix(t.transform, "]"), "[")
	switch {
	case sized:
		return fmt.Sprintf("%s(%s, %s)", name, size, t.path)
	case name == "identity":
		return t.path.String()
	}
	return fmt.Sprintf("%s(%s)", name, t.path)
}

type snapshot struct {
	rows  map[int64]record
	lines []string // with the columns that it had then
}

// A moment is a time between two steps, and the snapshot that was current.
type moment struct {
	at       time.Time
	snapshot int64
}

var tables int

// newHistory returns a model with an id and the given columns, and no table yet.
func newHistory(ctx context.Context, t reporter, format int, columns ...*field) *history {
	tables++
	id := &field{name: "id", typ: "long", required: true}
	return &history{
		t:           t,
		ctx:         ctx,
		random:      rand.New(rand.NewPCG(1, 2)),
		name:        fmt.Sprintf("java.t%d", tables),
		format:      format,
		root:        &field{typ: "struct", required: true, fields: append([]*field{id}, columns...)},
		id:          id,
		rows:        map[int64]record{},
		kept:        map[*field]bool{id: true},
		partitioned: map[*field]bool{},
		snapshots:   map[int64]snapshot{},
	}
}

func properties() map[string]string {
	return map[string]string{"write.parquet.row-group-limit": "2", "commit.manifest.min-count-to-merge": "3"}
}

func (h *history) create(props map[string]string, spec ...term) {
	cfg := lake.TableConfig{FormatVersion: h.format, Properties: props}
	for _, t := range spec {
		cfg.PartitionBy = append(cfg.PartitionBy, t.sql())
		h.partitioned[t.path.last()] = true
	}
	h.spec = spec
	h.t.Logf("we create format %d by %q: %q", h.format, cfg.PartitionBy, h.root.describe())
	var err error
	h.table, err = shared.EnsureTable(h.ctx, h.name, arrow.NewSchema(omission{}.arrowFields(h.root), nil), cfg)
	require.NoError(h.t, err)
}

func (h *history) createInJava(props map[string]string, spec ...term) {
	props["format-version"] = strconv.Itoa(h.format)
	h.java("create", request{"schema": h.root.icebergJSON(new(int)), "properties": props})
	var err error
	h.table, err = shared.Table(h.ctx, h.name)
	require.NoError(h.t, err)
	h.spec = nil
	for _, t := range spec {
		h.partitionBy(t)
	}
}

// java has Java change the table.
func (h *history) java(action string, r request) {
	w := h.writer()
	h.t.Logf("%s: %s %v", w.name, action, r)
	require.NoError(h.t, w.ask(action, h.name, r, nil))
}

func (h *history) parent(p path) *field {
	if len(p) == 1 {
		return h.root
	}
	return p[len(p)-2]
}

func (h *history) put(rows []record) {
	for _, row := range rows {
		h.rows[parseInt(row[h.id].(string))] = row
	}
}

func (h *history) remove(ids []int64) {
	for _, id := range ids {
		delete(h.rows, id)
	}
}

func (h *history) view() *scan.View {
	view, err := (*commit.Table)(h.table).Load(h.ctx)
	require.NoError(h.t, err)
	return view
}

func (h *history) current() (id int64, exists bool) {
	if s := h.view().Snapshot; s != nil {
		return s.SnapshotID, true
	}
	return 0, false
}

// remember notes the present, for rollbacks and for reads of the past.
func (h *history) remember() {
	id, exists := h.current()
	if !exists {
		return
	}
	if _, known := h.snapshots[id]; !known {
		h.snapshots[id] = snapshot{rows: maps.Clone(h.rows), lines: h.want(nil)}
	}
	h.moments = append(h.moments, moment{at: time.Now(), snapshot: id})
	time.Sleep(2 * time.Millisecond) // The next commit must have a later time.
}

// A step does something to the table and its model, or reports that it does not apply.
type step struct {
	name string
	do   func(*history) bool
}

var seeds = rapid.Map(rapid.SliceOfN(rapid.Byte(), 8, 8), binary.BigEndian.Uint64)

// begin creates a random table.
func begin(ctx context.Context, t reporter, seed uint64, inJava bool) *history {
	random := rand.New(rand.NewPCG(seed, 0))
	h := newHistory(ctx, t, 2+random.IntN(2))
	h.random = random
	h.newTypes, h.oldJava = h.oneIn(2), h.oneIn(2)
	if inJava && h.oneIn(4) {
		h.format = 1
	}
	for range 5 {
		h.root.fields = append(h.root.fields, h.newField(h.newName(), 2))
	}
	h.root.fields = append(h.root.fields, h.newStored(h.newName(), 1))
	for range random.IntN(3) {
		if t, ok := h.newTerm(inJava); ok {
			h.spec = append(h.spec, t)
		}
	}
	if inJava {
		h.createInJava(properties(), h.spec...)
		h.appendInJava()
	} else {
		h.create(properties(), h.spec...)
		h.append()
	}
	h.check()
	return h
}

// checkHistories takes random tables through random steps, and checks after each.
func checkHistories(t *testing.T, cases int, inJava bool, steps []step) {
	ctx := medalliontest.Context(t)
	taken := map[string]int{}
	proptest.Check(t, cases, func(rt *rapid.T) {
		first := seeds.Draw(rt, "table")
		h := begin(ctx, rt, first, inJava)
		for _, seed := range rapid.SliceOfN(seeds, 12, 12).Draw(rt, "steps") {
			h.random = rand.New(rand.NewPCG(first, seed))
			s := pick(h.random, steps)
			for !s.do(h) {
				s = pick(h.random, steps)
			}
			taken[s.name]++
			h.check()
		}
	})
	t.Logf("steps taken: %v", taken)
}

func TestJavaReadsTheTablesThatWeWrite(t *testing.T) {
	checkHistories(t, 5, false, slices.Concat(ourSteps, ourSteps, alterations))
}

func TestWeReadAndChangeTheTablesThatJavaWrites(t *testing.T) {
	checkHistories(t, 3, true, slices.Concat(ourSteps, alterations, javaSteps, javaSteps))
}
