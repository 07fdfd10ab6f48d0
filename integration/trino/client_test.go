package trino

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/medallion/medallion/lake"
)

func openLake(t *testing.T) *lake.Lake {
	t.Helper()
	dir := os.Getenv("TRINO_LAKE")
	if dir == "" {
		t.Skip("there is no Trino; run this through integration/run")
	}
	l, err := lake.Open(t.Context(), dir, lake.Config{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, l.Close()) })
	return l
}

// A page is one answer in Trino's client protocol.
type page struct {
	NextURI string
	Data    [][]any
	Error   *struct{ FailureInfo *failure }
}

type failure struct {
	Message string
	Cause   *failure
}

func (f *failure) String() string {
	if f.Cause == nil {
		return f.Message
	}
	return f.Message + ": " + f.Cause.String()
}

// query runs a statement, and returns each row's values with a space between them.
func query(t *testing.T, format string, args ...any) (rows []string) {
	t.Helper()
	statement := fmt.Sprintf(format, args...)
	p := fetch(t, http.MethodPost, os.Getenv("TRINO_URL")+"/v1/statement", statement)
	for {
		if p.Error != nil {
			t.Fatalf("%s\nfailed with: %s", statement, p.Error.FailureInfo)
		}
		for _, values := range p.Data {
			rows = append(rows, strings.TrimSuffix(fmt.Sprintln(values...), "\n"))
		}
		if p.NextURI == "" {
			return rows
		}
		p = fetch(t, http.MethodGet, p.NextURI, "")
	}
}

func fetch(t *testing.T, method, url, body string) (p page) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	require.NoError(t, err)
	request.Header.Set("X-Trino-User", "test")
	request.Header.Set("X-Trino-Catalog", "lake")
	request.Header.Set("X-Trino-Time-Zone", "UTC")
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer func() { _ = response.Body.Close() }()
	require.Equal(t, http.StatusOK, response.StatusCode)
	d := json.NewDecoder(response.Body)
	d.UseNumber()
	require.NoError(t, d.Decode(&p))
	return p
}
