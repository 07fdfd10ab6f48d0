# shellcheck shell=bash
# derive/duckdb, with the real DuckDB. Its tests stand beside it, behind its build tag,
# where the default vet and lint do not see them.

linter=$(go_tool golangci-lint)
export CGO_ENABLED=1 GOFLAGS="$(go env GOFLAGS) -tags=duckdb_arrow"
cd ../derive

go_test
go vet ./duckdb
"$linter" run --allow-serial-runners --timeout 20m --build-tags duckdb_arrow ./duckdb
