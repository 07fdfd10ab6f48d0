package java

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/internal/testing/otherengine"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/merge"
)

func column(name, typ string, within ...*field) *field {
	return &field{name: name, typ: typ, fields: within}
}

func scenario(t *testing.T, format int, columns ...*field) *history {
	h := newHistory(medalliontest.Context(t), t, format, columns...)
	h.newTypes = true
	return h
}

// checkEachValue selects by each value of a column.
func (h *history) checkEachValue(f *field) {
	for _, value := range operands(f.primitive()) {
		require.NoError(h.t, h.compareFiltered(filter{path: path{f}, op: "in", values: []string{value}}))
	}
}

func TestBothPartitionEveryTypeByEveryTransformAlike(t *testing.T) {
	for i := range 1 + len(byHour) {
		h := scenario(t, 3)
		for n, p := range primitives {
			f := column(fmt.Sprint("c", n), p.name)
			transforms := append([]string{"identity"}, p.transforms...)
			if i >= len(transforms) || p.name == "unknown" {
				continue
			}
			h.root.fields = append(h.root.fields, f)
			if by := (term{path{f}, transforms[i]}); h.canPartition(by) {
				h.spec = append(h.spec, by)
			}
		}
		h.create(properties(), h.spec...)
		h.append()
		h.appendInJava()
		h.merge(merge.Config{Mode: merge.MergeOnRead})
		h.java("rewriteManifests", nil)
		h.append()
		require.NoError(t, h.compare())
		for _, by := range h.spec {
			h.checkEachValue(by.path.last())
		}
	}
}

func TestPartitionFieldsOfOneTypeAndOfAnyNameAreRead(t *testing.T) {
	columns := []*field{
		column("지역", "decimal(5, 2)"),
		column("prix é", "decimal(5, 2)"),
		column("a", "uuid"),
		column("b", "uuid"),
		column("c", "fixed[2]"),
		column("d", "fixed[2]"),
	}
	h := scenario(t, 2, columns...)
	h.createInJava(properties())
	for _, f := range columns {
		h.partitionBy(term{path{f}, "identity"})
	}
	h.appendInJava()
	require.NoError(t, h.compare())
	for _, f := range columns {
		h.checkEachValue(f)
	}

	_, err := h.table.Append(h.ctx, omission{}.reader(h.root, h.newRows(h.newIDs(), nil)))
	require.ErrorContains(t, err, "two decimals")
	require.NoError(t, h.compare())
}

func TestDefaultsOfEveryTypeSurviveOurCommitsAndApply(t *testing.T) {
	inner := column("inner", "struct", column("x", "int"))
	h := scenario(t, 3, inner)
	h.kept[inner.fields[0]] = true
	h.createInJava(properties())
	h.appendInJava()
	h.remember()
	for i, p := range primitives[:len(primitives)-1] {
		values := defaults(p)
		last := values[len(values)-1] // These include 0.0, and a long that no double holds.
		top := &field{name: fmt.Sprint("top", i), typ: p.name, initial: last, write: values[0]}
		nested := &field{name: fmt.Sprint("nested", i), typ: p.name, initial: values[1], write: last, required: true}
		h.addColumn(nil, top)
		h.addColumn(path{inner}, nested)
	}
	for _, commit := range []func(){h.hold, h.append, h.append, h.mergeSomeColumns, h.evolve, h.compact} {
		commit()
		h.check()
	}
}

func TestDateIsNotPromotedBecauseJavaWouldMissOldRows(t *testing.T) {
	day := &field{name: "day", typ: "date", required: true}
	h := scenario(t, 3, day)
	h.create(properties())
	h.append()

	day.typ = "timestamp"
	cfg := merge.Config{Key: []string{"id"}, EvolveSchema: true}
	_, err := merge.Rows(h.ctx, h.table, omission{}.reader(h.root, h.newRows(h.newIDs(), nil)), cfg)
	require.ErrorContains(t, err, "is not widened to a timestamp")
	day.typ = "date"
	h.checkEachValue(day)

	otherengine.Promote(t, h.table, "day", iceberg.PrimitiveTypes.Timestamp)
	day.typ = "timestamp"
	for _, row := range h.rows {
		row[day] = fmt.Sprint(parseInt(row[day].(string)) * 86_400_000_000)
	}
	err = h.compareFiltered(filter{path: path{day}, op: "in", values: []string{h.rows[1][day].(string)}})
	require.ErrorContains(t, err, newer.name)
	require.NotContains(t, err.Error(), "the library")
}

func TestJavaReadsUnknownFieldsThatWeLeftOut(t *testing.T) {
	point := column("element", "struct", column("u", "unknown"), column("x", "int"))
	h := scenario(t, 3, column("u", "unknown"), column("path", "list", point))
	h.kept[point.fields[1]] = true
	h.create(properties())
	for _, commit := range []func(){h.append, h.appendInJava, h.mergeSomeColumns, h.compact} {
		commit()
		h.check()
	}
}

func TestNeitherWritesAnUnknownThatCannotBeLeftOut(t *testing.T) {
	key := &field{name: "key", typ: "string", required: true}
	for _, f := range []*field{
		column("c", "struct", column("u", "unknown")),
		column("c", "list", column("element", "unknown")),
		column("c", "map", key, column("value", "unknown")),
	} {
		h := scenario(t, 3, f)
		h.create(properties())
		rows := h.newRows(h.newIDs(), nil)
		_, err := h.table.Append(h.ctx, omission{}.reader(h.root, rows))
		require.ErrorContains(t, err, "has the type unknown")
		require.Error(t, newer.ask("append", h.name, request{"rows": h.root.namedRows(rows)}, nil))
	}
}

func TestTableThatJavaMarkedAsEncryptedIsNotWritten(t *testing.T) {
	h := scenario(t, 3)
	h.createInJava(map[string]string{"encryption.key-id": "k"})
	_, err := h.table.Append(h.ctx, omission{}.reader(h.root, h.newRows(h.newIDs(), nil)))
	require.ErrorContains(t, err, "encrypted")
}

func TestBothReadThePastAsItWasBeforeARollback(t *testing.T) {
	h := scenario(t, 2, column("n", "int"))
	h.create(properties())
	rollBack := func() { h.rollBack(h.rollBackTo) }
	for _, commit := range []func(){h.append, h.append, rollBack, h.append} {
		commit()
		h.remember()
	}
	for _, m := range h.moments {
		require.NoError(t, h.comparePast(m))
	}
}

// migrate has Java add a file of rows without field ids, and returns them.
func (h *history) migrate(dir string) []record {
	rows := h.newRows(append(h.newIDs(), h.newIDs()...), nil)
	rec := omission{}.batch(h.root, rows)
	out := must(os.Create(filepath.Join(dir, "migrated.parquet")))
	w := must(pqarrow.NewFileWriter(rec.Schema(), out, nil, pqarrow.DefaultWriterProps()))
	require.NoError(h.t, w.Write(rec))
	require.NoError(h.t, w.Close())
	h.java("migrate", request{"path": "file://" + out.Name()})
	h.put(rows)
	return rows
}

func TestBothReadAMigratedFileByTheMappingThatWeExtended(t *testing.T) {
	at, unmapped := column("at", "timestamptz"), column("unmapped", "int")
	point := column("p", "struct", column("x", "int"), unmapped)
	h := scenario(t, 2, at, point)
	h.createInJava(map[string]string{"schema.name-mapping.default": `[
		{"field-id": 1, "names": ["id"]}, {"field-id": 2, "names": ["at"]},
		{"field-id": 3, "names": ["p"], "fields": [{"field-id": 4, "names": ["x"]}]}]`})
	point.fields = append(point.fields, column("y", "string"))
	h.root.fields = append(h.root.fields, column("tags", "list", column("element", "struct", column("n", "long"))))
	h.merge(merge.Config{EvolveSchema: true})

	at.typ = "timestamp" // The file has no zone.
	for _, row := range h.migrate(t.TempDir()) {
		if p, ok := row[point].(record); ok {
			p[unmapped] = nil
		}
	}
	at.typ = "timestamptz"
	require.NoError(t, h.compareOurs(h.want(nil), everything))
	require.NoError(t, h.compareJava(newer, h.want(nil), "mappedRows", nil))
}

func TestBothReadAfterOnePartitionSourceIsDroppedAndAnotherWidened(t *testing.T) {
	zone, n := column("zone", "string"), column("n", "int")
	h := scenario(t, 2, zone, n)
	h.create(properties(), term{path{zone}, "identity"}, term{path{n}, "identity"})
	h.append()
	h.append()
	h.remember()
	h.unpartition()
	h.drop(path{zone})
	h.widen(path{n})
	onRead := func() { h.merge(merge.Config{Mode: merge.MergeOnRead}) }
	onWrite := func() { h.merge(merge.Config{Mode: merge.CopyOnWrite}) }
	for _, commit := range []func(){h.hold, onRead, onWrite, h.compact} {
		commit()
		h.check()
		h.checkEachValue(n)
	}
}

func TestCheckNoticesWhatOnlyJavaWouldSuffer(t *testing.T) {
	h := scenario(t, 3)
	h.newTypes = false
	h.create(properties())
	h.append()
	h.addColumn(nil, &field{name: "ratio", typ: "double", initial: floatText(0), write: floatText(0)})
	require.NoError(t, h.compare())

	setDefault := func(to float64) {
		otherengine.Edit(t, h.table, func(metadata otherengine.Object) {
			for _, schema := range metadata["schemas"].([]any)[1:] {
				schema.(otherengine.Object)["fields"].([]any)[1].(otherengine.Object)["initial-default"] = to
			}
		})
	}
	setDefault(0.5)
	err := h.compare()
	for _, reader := range []string{"the library", older.name, newer.name} {
		require.ErrorContains(t, err, reader+" differs from the model")
	}

	setDefault(0) // This is written without a fraction, as iceberg-go does.
	require.NoError(t, h.compareOurs(h.want(nil), everything))
	require.ErrorContains(t, h.compare(), "Cannot parse default")
}
