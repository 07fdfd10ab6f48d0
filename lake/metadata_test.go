package lake_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	_ "github.com/apache/iceberg-go/catalog/rest"
	icetable "github.com/apache/iceberg-go/table"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/internal/table/catalogs"
	"github.com/medallion/medallion/internal/table/commit"
	"github.com/medallion/medallion/internal/testing/otherengine"
	"github.com/medallion/medallion/lake"
	"github.com/medallion/medallion/maintenance"
	"github.com/medallion/medallion/medalliontest"
	"github.com/medallion/medallion/merge"
)

type object = otherengine.Object

type keyOnly struct {
	ID int64 `arrow:"id"`
}

var (
	format3  = lake.TableConfig{FormatVersion: 3}
	evolving = merge.Config{Key: []string{"id"}, EvolveSchema: true}
)

const numberColumns = `
	{"id": 2, "name": "ratio", "type": "double", "required": false, "initial-default": 0.0, "write-default": 1.0E10},
	{"id": 3, "name": "big", "type": "long", "required": false,
	 "initial-default": 1152921504606846979, "write-default": -1152921504606846979}`

// oneOldRow returns a table with the row 1, to which another engine has since added
// columns, given as JSON.
func oneOldRow(t *testing.T, l *lake.Lake, columns string) *lake.Table {
	t.Helper()
	table := medalliontest.Table(t, l, "a.b", format3, keyOnly{1})
	otherengine.Edit(t, table, func(m object) {
		added := otherengine.Parse(t, []byte(`{"fields": [`+columns+`]}`))["fields"].([]any)
		schema := nth(m, "schemas", 0)
		schema["fields"] = append(schema["fields"].([]any), added...)
		m["last-column-id"] = 100
	})
	return table
}

func nth(m object, list string, i int) object { return m[list].([]any)[i].(object) }

func appendKey(t *testing.T, table *lake.Table, id int64) error {
	_, err := lake.AppendStructs(medalliontest.Context(t), table, []keyOnly{{id}})
	return err
}

func TestCommitsKeepWhatTheyDidNotMeanToChange(t *testing.T) {
	ctx := medalliontest.Context(t)
	table := oneOldRow(t, medalliontest.Lake(t), numberColumns)
	require.NoError(t, appendKey(t, table, 2))
	parts := func(m object) []object {
		schema, main := nth(m, "schemas", 0), m["refs"].(object)["main"].(object)
		return []object{m, main, schema, nth(schema, "fields", 1), nth(m, "partition-specs", 0), nth(m, "sort-orders", 0)}
	}
	novel := object{"größe \"<\\": []any{json.Number("1.50"), json.Number("1e400"), nil, "a\\\"]}"}}
	otherengine.Edit(t, table, func(m object) {
		for _, part := range append(parts(m), nth(m, "snapshots", 1), nth(m, "snapshot-log", 1)) {
			part["novel\t\"é"] = novel
		}
	})
	before := otherengine.Metadata(t, table)

	require.NoError(t, (*commit.Table)(table).Hold(ctx, "reader", 2, 0))
	require.NoError(t, appendKey(t, table, 3))
	_, err := merge.Structs(ctx, table, []entry{in(4, "north")}, evolving)
	require.NoError(t, err)
	expired, err := maintenance.Expire(ctx, table, maintenance.ExpireConfig{OlderThan: maintenance.AnyAge})
	require.NoError(t, err)
	require.Equal(t, 1, expired.SnapshotsExpired)

	after := otherengine.Metadata(t, table)
	for _, part := range append(parts(after), nth(after, "schemas", 1)) {
		assert.Equal(t, novel, part["novel\t\"é"])
	}
	assert.Equal(t, nth(before, "snapshots", 1), nth(after, "snapshots", 0))
	assert.Equal(t, nth(before, "snapshot-log", 1), nth(after, "snapshot-log", 0))
	assert.Equal(t, nth(before, "schemas", 0), nth(after, "schemas", 0))
	assert.Equal(t, nth(before, "schemas", 0)["fields"], nth(after, "schemas", 1)["fields"].([]any)[:3])
	assert.Len(t, after["snapshots"], 3)
}

// throughIcebergGo returns the table in the same database, with iceberg-go as its catalog.
func throughIcebergGo(t *testing.T, l *lake.Lake) *lake.Table {
	t.Helper()
	table, err := lake.New(l.Catalog().(*catalogs.Embedded).Catalog, lake.Config{}).Table(t.Context(), "a.b")
	require.NoError(t, err)
	return table
}

func TestCommitThatIcebergGoWouldDamageIsRefusedWithTheCause(t *testing.T) {
	const column = `{"id": 2, "name": "x", "required": false, `
	for cause, added := range map[string]string{
		`fields[1]("x").write-default from 0.0 to 0`:      `"type": "double", "write-default": 0.0}`,
		`from 1152921504606846979 to 1152921504606847000`: `"type": "long", "initial-default": 1152921504606846979}`,
		`drop schemas[0].fields[1]("x").collation`:        `"type": "string", "collation": "de"}`,
	} {
		l := medalliontest.Lake(t)
		oneOldRow(t, l, column+added)
		table := throughIcebergGo(t, l)
		before, files := otherengine.Metadata(t, table), filesIn(t, localDir(t, l), "")

		err := appendKey(t, table, 2)
		require.ErrorContains(t, err, cause)
		require.NotErrorIs(t, err, lake.ErrOutcomeUnknown)
		require.ErrorContains(t, (*commit.Table)(table).Hold(t.Context(), "reader", 1, 0), cause)
		assert.Equal(t, before, otherengine.Metadata(t, table))
		assert.Equal(t, files, filesIn(t, localDir(t, l), ""))
	}
}

func localDir(t *testing.T, l *lake.Lake) string {
	return strings.TrimPrefix(load(t, l).Location(), "file://")
}

func TestAnotherSpellingOfTheSameMetadataIsNoCauseToRefuse(t *testing.T) {
	l := medalliontest.Lake(t)
	otherengine.Edit(t, oneOldRow(t, l, `
		{"id": 2, "name": "x", "required": false, "type": "decimal(9,2)", "doc": "", "write-default": null},
		{"id": 3, "name": "y", "required": false, "type": "double", "write-default": 1.0E-5}`,
	), func(m object) { m["statistics"], m["partition-statistics"] = []any{}, []any{} })
	table := throughIcebergGo(t, l)
	require.NoError(t, appendKey(t, table, 2))
	medalliontest.AssertTable(t, table, keyOnly{1}, keyOnly{2})
}

func TestEncryptedTableIsNotWritten(t *testing.T) {
	for _, encrypt := range []func(object){
		func(m object) { m["properties"].(object)["encryption.key-id"] = "k" },
		func(m object) { m["encryption-keys"] = []any{object{"key-id": "k", "encrypted-key-metadata": "AA=="}} },
	} {
		l := medalliontest.Lake(t)
		table := medalliontest.Table[keyOnly](t, l, "a.b", format3)
		otherengine.Edit(t, table, encrypt)
		require.ErrorContains(t, appendKey(t, table, 1), "encrypted")
		assert.Empty(t, filesIn(t, localDir(t, l), ".parquet"))
	}
}

// A restServer serves the table a.b of a lake, and records what it is sent.
type restServer struct {
	*testing.T
	lake *lake.Lake

	mu      sync.Mutex
	updates []object
	bearer  string
	scope   string
}

// openREST returns the table through a catalog with more settings, in which URL is the server's.
func openREST(t *testing.T, l *lake.Lake, settings string) (*restServer, *lake.Table) {
	t.Helper()
	s := &restServer{T: t, lake: l}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	dir := t.TempDir()
	text := strings.ReplaceAll("catalog: {c: {type: rest, uri: 'URL', "+settings+"}}", "URL", server.URL)
	require.NoError(t, os.WriteFile(filepath.Join(dir, ".iceberg-go.yaml"), []byte(text), 0o600))
	t.Setenv("GOICEBERG_HOME", dir)
	remote, err := lake.OpenCatalog(t.Context(), "c", lake.Config{})
	require.NoError(t, err)
	require.Equal(t, catalog.REST, remote.Catalog().CatalogType())
	table, err := remote.Table(t.Context(), "a.b")
	require.NoError(t, err)
	return s, table
}

func (s *restServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	answer := object{}
	switch r.URL.Path {
	case "/v1/config":
	case "/issuer":
		s.scope = r.FormValue("scope")
		answer = object{"access_token": "issued", "token_type": "bearer"}
	case "/v1/namespaces/a/tables/b":
		s.bearer = r.Header.Get("Authorization")
		if r.Method == http.MethodPost {
			s.commit(r)
		}
		loaded := load(s.T, s.lake)
		answer = object{"metadata-location": loaded.MetadataLocation(), "metadata": loaded.Metadata()}
	default:
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	assert.NoError(s, json.NewEncoder(w).Encode(answer))
}

func (s *restServer) commit(r *http.Request) {
	var request struct {
		Updates json.RawMessage `json:"updates"`
	}
	var updates icetable.Updates
	assert.NoError(s, json.NewDecoder(r.Body).Decode(&request))
	assert.NoError(s, json.Unmarshal(request.Updates, &updates))
	for _, u := range otherengine.Parse(s, []byte(`{"all":`+string(request.Updates)+`}`))["all"].([]any) {
		s.updates = append(s.updates, u.(object))
	}
	_, _, err := s.lake.Catalog().CommitTable(r.Context(), []string{"a", "b"}, nil, updates)
	assert.NoError(s, err)
}

func TestRESTServerIsSentDefaultsThatJavaTakes(t *testing.T) {
	l := medalliontest.Lake(t)
	oneOldRow(t, l, numberColumns)
	server, table := openREST(t, l, "")
	_, err := merge.Structs(medalliontest.Context(t), table, []entry{in(2, "north")}, evolving)
	require.NoError(t, err)

	schema := server.updates[0]["schema"].(object)
	assert.Equal(t, json.Number("0.0"), nth(schema, "fields", 1)["initial-default"])
	assert.Equal(t, json.Number("10000000000.0"), nth(schema, "fields", 1)["write-default"])
	assert.Equal(t, json.Number("1152921504606846979"), nth(schema, "fields", 2)["initial-default"])
}

func TestRESTServerIsSentWhatANewSchemaInherits(t *testing.T) {
	l := medalliontest.Lake(t)
	local := oneOldRow(t, l, `{"id": 2, "name": "p", "required": false, "novel": 1.50, "type": {"type": "struct",
		"fields": [{"id": 3, "name": "x", "required": false, "type": "string", "collation": "de"}]}}`)
	before := nth(otherengine.Metadata(t, local), "schemas", 0)
	server, table := openREST(t, l, "")
	_, err := merge.Structs(medalliontest.Context(t), table, []entry{in(2, "north")}, evolving)
	require.NoError(t, err)

	sent := server.updates[0]["schema"].(object)
	assert.Equal(t, before["fields"], sent["fields"].([]any)[:2])
	assert.Greater(t, len(sent["fields"].([]any)), 2)
}

func TestRESTServerIsSentOneSnapshotToRemoveInEachUpdate(t *testing.T) {
	l := medalliontest.Lake(t)
	local := medalliontest.Table[keyOnly](t, l, "a.b", lake.TableConfig{})
	for id := range int64(4) {
		require.NoError(t, appendKey(t, local, id))
	}
	server, table := openREST(t, l, "")
	result, err := maintenance.Expire(t.Context(), table, maintenance.ExpireConfig{OlderThan: maintenance.AnyAge})
	require.NoError(t, err)
	assert.Equal(t, 3, result.SnapshotsExpired)
	require.Len(t, server.updates, 3)
	for _, update := range server.updates {
		assert.Len(t, update["snapshot-ids"], 1)
	}
}

func TestConfiguredTokenScopeAndIssuerAreUsed(t *testing.T) {
	l := medalliontest.Lake(t)
	medalliontest.Table[keyOnly](t, l, "a.b", lake.TableConfig{})
	for settings, want := range map[string][2]string{
		"token: 0123":           {"Bearer 0123", ""},
		"rest: {token: nested}": {"Bearer nested", ""},
		"credential: 'me:word', scope: all, oauth2-server-uri: 'URL/issuer'": {"Bearer issued", "all"},
	} {
		server, _ := openREST(t, l, settings)
		assert.Equal(t, want, [2]string{server.bearer, server.scope})
	}
}

func TestTableInANamespaceWithADotKeepsItsMetadataToo(t *testing.T) {
	ctx, l := t.Context(), medalliontest.Lake(t)
	require.NoError(t, l.Catalog().CreateNamespace(ctx, []string{"x.y"}, nil))
	schema := iceberg.NewSchema(0, iceberg.NestedField{ID: 1, Name: "id", Type: iceberg.PrimitiveTypes.Int64})
	_, err := l.Catalog().CreateTable(ctx, []string{"x.y", "z"}, schema, catalog.WithLocation("file://"+t.TempDir()))
	require.NoError(t, err)
	tables, err := l.Tables(ctx, lake.Selection{})
	require.NoError(t, err)
	otherengine.Edit(t, tables[0], func(m object) { m["novel"] = true })
	require.NoError(t, appendKey(t, tables[0], 1))
	assert.Equal(t, true, otherengine.Metadata(t, tables[0])["novel"])
}
