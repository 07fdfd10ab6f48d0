"""Times DuckDB reading Debezium's events, keeping each key's last and writing Parquet."""

import json
import sys
import time

import duckdb

COLUMNS = {
    "after": "STRUCT(id BIGINT, day BIGINT, version BIGINT, amount DOUBLE, text VARCHAR)",
    "source": "STRUCT(lsn BIGINT, ts_ms BIGINT)",
    "op": "VARCHAR",
}
WRAPPED = {"payload": f"STRUCT({', '.join(f'{name} {kind}' for name, kind in COLUMNS.items())})"}
FORMS = {
    "bare": f"read_json($events, format = 'newline_delimited', columns = {COLUMNS})",
    "wrapped": f"(SELECT payload.* FROM read_json($events, format = 'newline_delimited', columns = {WRAPPED}))",
}
EVENTS = FORMS[sys.argv[3]]

# The faster counts.
QUERIES = [
    f"SELECT after.*, source.*, op FROM {EVENTS} QUALIFY row_number() OVER (PARTITION BY after.id ORDER BY source.lsn DESC) = 1",
    f"SELECT unnest(arg_max(e, source.lsn), recursive := true) FROM {EVENTS} e GROUP BY after.id",
]


def main(events: str, output: str) -> None:
    db = duckdb.connect()
    times = []
    for query in QUERIES:
        began = time.perf_counter()
        copy = f"COPY (FROM ({query}) WHERE op <> 'd') TO $output (COMPRESSION zstd, COMPRESSION_LEVEL 1)"
        [(rows,)] = db.execute(copy, {"events": events, "output": output}).fetchall()
        times.append(time.perf_counter() - began)
    json.dump({"seconds": min(times), "rows": rows}, sys.stdout)


main(sys.argv[1], sys.argv[2])
