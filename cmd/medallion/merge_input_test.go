package main

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/internal/rows/batch"
	"github.com/medallion/medallion/lake"
)

// A desk merges files into one table, always with the same flags.
type desk struct {
	t     *testing.T
	dir   string
	flags []string
}

func newDesk(t *testing.T, flags string) desk {
	t.Helper()
	return desk{t: t, dir: t.TempDir(), flags: strings.Fields(flags)}
}

func (d desk) with(flags string) desk {
	d.flags = slices.Concat(d.flags, strings.Fields(flags))
	return d
}

// run names the files a, b and so on, so that their contents tell the format.
func (d desk) run(files []string) (stderr string, code int) {
	args := slices.Concat([]string{"merge", "--lake", d.dir, "shop.stock"}, d.flags)
	for i, contents := range files {
		args = append(args, inputFile(d.t, string(rune('a'+i))+".txt", contents))
	}
	_, stderr, code = cli(d.t, args...)
	return stderr, code
}

func (d desk) merge(files ...string) {
	d.t.Helper()
	stderr, code := d.run(files)
	require.Zero(d.t, code, stderr)
}

func (d desk) refusal(files ...string) string {
	d.t.Helper()
	stderr, code := d.run(files)
	require.Equal(d.t, 1, code)
	return stderr
}

func (d desk) assertRows(want ...string) {
	d.t.Helper()
	assert.ElementsMatch(d.t, want, d.rows())
}

func (d desk) rows() (got []string) {
	d.t.Helper()
	flags := lakeFlags{dir: d.dir}
	require.NoError(d.t, flags.with(d.t.Context(), func(l *lake.Lake) error {
		table, err := l.Table(d.t.Context(), "shop.stock")
		require.NoError(d.t, err)
		rows, err := table.Read(d.t.Context(), lake.Query{})
		require.NoError(d.t, err)
		defer rows.Release()
		for rows.Next() {
			for i := range int(rows.RecordBatch().NumRows()) {
				got = append(got, string(batch.RowJSON(rows.RecordBatch(), i)))
			}
		}
		return rows.Err()
	}))
	return got
}

func parquetText(t *testing.T, rows string, fields ...arrow.Field) string {
	t.Helper()
	fields = append([]arrow.Field{{Name: "k", Type: arrow.PrimitiveTypes.Int64}}, fields...)
	table, err := array.TableFromJSON(memory.DefaultAllocator, arrow.NewSchema(fields, nil), []string{rows})
	require.NoError(t, err)
	defer table.Release()
	var out strings.Builder
	require.NoError(t, pqarrow.WriteTable(table, &out, 10, nil, pqarrow.DefaultWriterProps()))
	return out.String()
}

func optional(name string, dt arrow.DataType) arrow.Field {
	return arrow.Field{Name: name, Type: dt, Nullable: true}
}

func TestAFileThatLacksAColumnNeverBlanksIt(t *testing.T) {
	const whole = "sku,stock,shelf\n1,6,A\n"
	d := newDesk(t, "--key sku")
	d.merge("sku,stock,shelf\n1,5,A\n2,5,B\n")
	for _, short := range []string{"sku,stock\n2,7\n", `{"sku":2,"stock":7}`} {
		assert.Regexp(t, `b\.txt.*lacks column "shelf"`, d.refusal(whole, short))
		assert.Regexp(t, `a\.txt.*lacks column "shelf"`, d.refusal(short, whole))
		assert.Regexp(t, `b\.txt.*lacks column "shelf"`, d.with("--evolve-schema").refusal(whole, short))
	}
	d.with("--update stock").merge(whole, "sku,stock\n2,7\n")
	d.assertRows(`{"sku":1,"stock":6,"shelf":"A"}`, `{"sku":2,"stock":7,"shelf":"B"}`)

	d.with("--evolve-schema").merge(whole, "sku,stock,shelf,bin\n2,7,B,9\n")
	d.assertRows(`{"sku":1,"stock":6,"shelf":"A","bin":null}`, `{"sku":2,"stock":7,"shelf":"B","bin":9}`)
}

func TestAGuessedTypeNeverDecidesAnOrderInSilence(t *testing.T) {
	d := newDesk(t, "--key k --version seq")
	for _, file := range []string{
		"k,seq\n",
		"k,seq\na,v9\na,v10\n",
		"k,seq\na,99\na,100\nb,n/a\n",
		`{"k":"a","seq":"0/9"}` + "\n" + `{"k":"a","seq":"0/10"}`,
	} {
		assert.Contains(t, d.refusal(file), `column "seq" cannot put rows in order`)
	}
	d.merge(`{"k":"a","seq":"99"}`)
	d.merge(`{"k":"a","seq":"100"}`)
	d.assertRows(`{"k":"a","seq":100}`)

	padded := newDesk(t, "--key k --version seq")
	padded.merge("k,seq\na,0100\na,0099\n")
	padded.assertRows(`{"k":"a","seq":"0100"}`)
}

func TestACounterStoredAsTextIsNotMisordered(t *testing.T) {
	for _, prefix := range []string{"", "v"} {
		row := func(seq string) string { return `{"k":"a","seq":"` + prefix + seq + `"}` }
		d := newDesk(t, "--key k")
		d.merge(row("8"))
		d = d.with("--version seq")
		d.merge(row("9"))
		assert.Regexp(t, `column "seq" cannot put rows in order.*9" comes after "v?10"`, d.refusal(row("10")))
		d.assertRows(row("9"))
	}
}

func TestAFailedFirstMergeLeavesNoTableInTheWay(t *testing.T) {
	const korean = "id,\xc0\xcc\xb8\xa7\n1,\xb1\xe8\n"
	d := newDesk(t, "--key id")
	assert.Regexp(t, `a\.txt.*line 1.*--charset`, d.refusal(korean))
	assert.Regexp(t, `a\.txt:3.*--charset`, d.refusal("id,name\n1,a\n2,\xb1\xe8\n"))
	assert.Regexp(t, `a\.txt:3.*"id"`, d.refusal("id,name\n1,a\n,b\n"))
	assert.Regexp(t, `a\.txt.*the key id=1`, d.refusal("id,name\n1,a\n1,b\n"))
	versioned := d.with("--version v")
	assert.Regexp(t, `a\.txt:3.*"v"`, versioned.refusal("id,v\n1,1\n2,\n"))
	assert.Regexp(t, `b\.txt.*"name"`, versioned.refusal("id,v,name\n1,1,a\n", "id,v\n1,2\n"))
	assert.NoDirExists(t, filepath.Join(d.dir, "shop"))
	d.with("--charset cp949").merge(korean)
	d.assertRows(`{"id":1,"이름":"김"}`)
}

func TestALineThatNamesTheKeyIsTheHeader(t *testing.T) {
	d := newDesk(t, "--key sku")
	wide := strings.Repeat("u,v,w,x,y,z\n", 5)
	assert.Contains(t, d.refusal("sku,b,c\n1,2,3\n"+wide), `a.txt:3": the record has 6 values`)
	assert.Contains(t, d.refusal("sku,b,c\np,q,r\n"+wide), `a.txt:3": the record has 6 values`)
	d.merge("Stock list\nMade by,Ann\nsku,b,c\n1,2,3\n")
	d.merge("sku\n\nsku,b,c\n4,5,6\n")
	d.assertRows(`{"sku":1,"b":2,"c":3}`, `{"sku":4,"b":5,"c":6}`)
}

func TestADeleteCanWinATie(t *testing.T) {
	const header, insert, remove = "k,v,op\n", "1,7,I\n", "1,7,D\n"
	for flags, want := range map[string][]string{
		"":                             nil,
		"--tombstones":                 {`{"k":1,"v":7,"op":"D"}`},
		"--valid-to to --current last": {`{"k":1,"v":7,"op":"D","to":null,"last":false}`},
	} {
		for _, merges := range [][]string{{insert + remove}, {remove + insert}, {insert, remove}} {
			d := newDesk(t, "--key k --version v --delete-column op --delete-value D --delete-wins-ties "+flags)
			for _, rows := range merges {
				d.merge(header + rows)
			}
			d.assertRows(want...)
		}
	}
}

func TestAnUpdateKeepsWhatTheSameMergeInserted(t *testing.T) {
	d := newDesk(t, "--key k --version v --update price --delete-column gone")
	d.merge("k,v,price,title,gone\n5,1,3,Atlas,false\n5,2,4,,false\n")
	d.assertRows(`{"k":5,"v":2,"price":4,"title":"Atlas"}`)
	d.merge("k,v,price,title,gone\n5,3,,,true\n5,4,8,Globe,false\n5,5,9,,false\n")
	d.assertRows(`{"k":5,"v":5,"price":9,"title":"Globe"}`)
}

func TestDeletesNeedOnlyKeyVersionAndMarker(t *testing.T) {
	const rows, deletes = "k,v,title,gone\n1,1,a,false\n2,1,b,false\n", "k,v,gone\n1,2,true\n"
	const kept = `{"k":2,"v":1,"title":"b"}`
	for _, flags := range []string{"", "--update title"} {
		d := newDesk(t, "--key k --version v --delete-column gone "+flags)
		d.merge(rows)
		assert.Contains(t, d.refusal(deletes+"2,2,false\n"), `lacks column "title"`)
		assert.Contains(t, d.refusal(rows, deletes+"2,2,false\n"), `lacks column "title"`)
		d.merge(deletes)
		d.assertRows(kept)
		d.merge(rows, deletes)
		d.assertRows(kept)
	}

	d := newDesk(t, "--key k --version v --delete-column gone --tombstones")
	d.merge(rows)
	d.merge(deletes)
	d.assertRows(`{"k":1,"v":2,"title":null,"gone":true}`, `{"k":2,"v":1,"title":"b","gone":false}`)
}

func TestAStructGainsAFieldFromAnyFormat(t *testing.T) {
	d := newDesk(t, "--key k")
	d.merge(`{"k":1,"s":{"a":1},"l":[{"a":1}]}`)
	const wider = `{"k":1,"s":{"a":1,"b":"x"},"l":[{"a":1,"c":2}]}`
	assert.Contains(t, d.refusal(wider), `field "b"`)
	d = d.with("--evolve-schema")
	d.merge(wider)
	d.assertRows(wider)
	d.merge("k,s\n1,\"{\"\"d\"\":true}\"\n")
	newField := arrow.StructOf(optional("e", arrow.PrimitiveTypes.Int32))
	d.merge(parquetText(t, `[{"k":1,"s":{"e":5}}]`, optional("s", newField)))
	d.assertRows(`{"k":1,"s":{"a":null,"b":null,"d":null,"e":5},"l":[{"a":1,"c":2}]}`)
}

func TestFlagsNameColumnsAsHeadersDo(t *testing.T) {
	d := newDesk(t, "--key sku --version seq --delete-column gone")
	d.merge(",SKU,Seq,Name,Gone\n0,7,1,a,false\n1,8,1,b,false\n")
	d.with("--update name").merge("SKU,Seq,Name,GONE\n7,2,c,false\n8,2,,true\n")
	d.assertRows(`{"sku":7,"seq":2,"Name":"c"}`)
}

func TestHistoryFlagsNameColumnsAsHeadersDo(t *testing.T) {
	d := newDesk(t, "--key k --version v")
	d.with("--valid-to end --current now").merge("k,v\n1,1\n")
	d.with("--valid-to END --current Now").merge("k,v\n1,2\n")
	d.assertRows(`{"k":1,"v":1,"end":2,"now":false}`, `{"k":1,"v":2,"end":null,"now":true}`)
}

func TestEmptyListsMakeATableOfFormat3(t *testing.T) {
	d := newDesk(t, "--key k --format-version 3")
	d.merge(parquetText(t, `[{"k":1,"empty":[]}]`, optional("empty", arrow.ListOf(arrow.Null))))
	d.assertRows(`{"k":1,"empty":[]}`)
}

func TestADataFramesRarerTypesAreStored(t *testing.T) {
	d := newDesk(t, "--key k")
	file := parquetText(t, `[{"k":1,"none":null,"empty":[],"half":1.5,"hash":"18446744073709551615"}]`,
		optional("none", arrow.Null),
		optional("empty", arrow.ListOf(arrow.Null)),
		optional("half", arrow.FixedWidthTypes.Float16),
		optional("hash", arrow.PrimitiveTypes.Uint64))
	d.merge(file)
	d.merge(file)
	d.assertRows(`{"k":1,"none":null,"empty":[],"half":1.5,"hash":"18446744073709551615"}`)
}

// A change is a row of a feed.
type change struct {
	k, v, a, b int
	gone       bool
}

func randomChanges(r *rand.Rand) []change {
	rows := make([]change, 20)
	for i := range rows {
		rows[i] = change{k: r.IntN(5), v: 8 + r.IntN(4), gone: r.IntN(3) == 0}
		if !rows[i].gone {
			rows[i].a, rows[i].b = 1+r.IntN(9), 1+r.IntN(9)
		}
	}
	return rows
}

// asJSON leaves out what a delete does not need, and so do files of deletes.
func asJSON(rows []change) (text string) {
	for _, c := range rows {
		text += fmt.Sprintf(`{"k":%d,"v":"%d","gone":%t`, c.k, c.v, c.gone)
		if !c.gone {
			text += fmt.Sprintf(`,"a":%d,"b":%d`, c.a, c.b)
		}
		text += "}\n"
	}
	return text
}

func asCSV(rows []change) string {
	text := "k,v,gone,a,b\n"
	for _, c := range rows {
		if c.gone {
			text += fmt.Sprintf("%d,%d,true,,\n", c.k, c.v)
		} else {
			text += fmt.Sprintf("%d,%d,false,%d,%d\n", c.k, c.v, c.a, c.b)
		}
	}
	return text
}

func TestCuttingRowsIntoFilesChangesNothing(t *testing.T) {
	options := []string{"", "--tombstones", "--update a", "--update-only", "--delete-missing", "--valid-to to"}
	for seed := range 2 * len(options) {
		r := rand.New(rand.NewPCG(uint64(seed), 0))
		start, rows := asCSV(randomChanges(r)), randomChanges(r)
		flags := fmt.Sprintf("--key k --version v --delete-column gone --delete-wins-ties=%t ", seed%2 == 0)
		after := func(files ...string) []string {
			d := newDesk(t, flags+strings.Replace(options[seed/2], "--update-only", "", 1))
			d.merge(start)
			d.with(options[seed/2]).merge(files...)
			return d.rows()
		}
		var files []string
		for piece := range slices.Chunk(rows, 1+r.IntN(3)) {
			files = append(files, []string{asCSV(piece), asJSON(piece)}[r.IntN(2)])
		}
		assert.ElementsMatch(t, after(asCSV(rows)), after(files...), "seed %d", seed)
	}
}
