"""One measurement of a peer in a process of its own: peers.py PEER VERB FOLDER [FILE [SETTING]].

It prints a JSON object. `load` is timed from the file, and `merge` from the source in memory, to the
end of the commit. A setting is words with commas between them.
"""

import json
import re
import statistics
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

NUMBERED = "QUALIFY row_number() OVER (PARTITION BY event_id ORDER BY updated_at DESC) = 1"

# Ways to keep each key's newest row.
NEWEST = {
    "window": f"FROM source {NUMBERED}",
    "arg-max": "SELECT unnest(arg_max(source, updated_at)) FROM source GROUP BY event_id",
    "repeats-only": "WITH kept AS MATERIALIZED (FROM source), "
    "repeats AS MATERIALIZED (SELECT event_id FROM kept GROUP BY 1 HAVING count(*) > 1) "
    f"FROM kept ANTI JOIN repeats USING (event_id) UNION ALL (FROM kept SEMI JOIN repeats USING (event_id) {NUMBERED})",
}

TYPES = {
    "event_id": "VARCHAR",
    "dt": "DATE",
    "event_time": "TIMESTAMPTZ",
    "user_id": "BIGINT",
    "event_type": "VARCHAR",
    "page": "VARCHAR",
    "country": "VARCHAR",
    "amount": "DOUBLE",
    "updated_at": "TIMESTAMPTZ",
}


class Delta:
    def __init__(self, folder: Path) -> None:
        import deltalake

        self.delta, self.folder = deltalake, folder
        self.zstd = deltalake.WriterProperties(compression="ZSTD", compression_level=1)

    def load(self, file: Path, setting: str) -> None:
        self.delta.write_deltalake(self.folder, pq.read_table(file), partition_by=["dt"], writer_properties=self.zstd)

    def merge(self, rows: pa.Table, setting: str) -> None:
        merger = self.delta.DeltaTable(self.folder).merge(
            rows,
            "t.event_id = s.event_id",
            source_alias="s",
            target_alias="t",
            writer_properties=self.zstd,
            streamed_exec="streamed" in setting,
        )
        differs = " OR ".join(f"(s.{name} IS DISTINCT FROM t.{name})" for name in rows.column_names[1:])
        newer = differs if "by-values" in setting else "s.updated_at > t.updated_at"
        merger.when_matched_update_all(newer).when_not_matched_insert_all().execute()

    def read(self) -> pa.Table:
        return self.delta.DeltaTable(self.folder).to_pyarrow_table(engine="datafusion")


class Duck:
    def __init__(self, folder: Path) -> None:
        import duckdb

        folder.mkdir(exist_ok=True)
        self.db = duckdb.connect(folder / "events.duckdb")

    def load(self, file: Path, setting: str) -> None:
        self.db.register("source", pq.read_table(file))
        self.db.execute("CREATE TABLE events AS FROM source")
        if setting == "primary-key":
            self.db.execute("ALTER TABLE events ADD PRIMARY KEY (event_id)")
        self.db.execute("CHECKPOINT")

    def prepare(self, rows: pa.Table, setting: str) -> None:
        """Copies the source into DuckDB. A warm connection has also done the merge once, and taken it back.

        A resident one has written the table itself. The first commit on a file that was only opened costs several times as much.
        """
        if "resident" in setting:
            self.db.execute("CREATE OR REPLACE TABLE events AS FROM events; CHECKPOINT")
        self.db.register("arrow", rows)
        self.db.execute("CREATE TEMP TABLE source AS FROM arrow")
        if "warm" in setting:
            self.db.begin()
            self.merge(rows, setting)
            self.db.rollback()

    def merge(self, rows: pa.Table, setting: str) -> None:
        changes = ", ".join(f"{name} = s.{name}" for name in rows.column_names[1:])
        self.db.execute(
            "MERGE INTO events t USING source s ON t.event_id = s.event_id "
            f"WHEN MATCHED AND s.updated_at > t.updated_at THEN UPDATE SET {changes} WHEN NOT MATCHED THEN INSERT"
        )

    def read(self) -> pa.Table:
        return self.db.sql("FROM events").to_arrow_table()


class DuckFiles:
    """DuckDB, from a file to partitioned Parquet."""

    def __init__(self, folder: Path) -> None:
        import duckdb

        self.folder, self.db = folder, duckdb.connect()
        self.db.execute("SET preserve_insertion_order = false; SET enable_progress_bar = false; SET TimeZone = 'UTC'")

    def load(self, file: Path, setting: str) -> None:
        way, types = setting.split(",")
        known: dict[str, dict[str, Any]] = {".csv": {"header": True, "auto_detect": False}, ".jsonl": {"format": "newline_delimited"}}
        options = {**known[file.suffix], "columns": TYPES} if types == "known" else {}
        reader = {".parquet": "read_parquet", ".csv": "read_csv", ".jsonl": "read_json"}[file.suffix]
        arguments = "".join(f", {name} = {value!r}" for name, value in options.items())
        query = f"WITH source AS NOT MATERIALIZED (FROM {reader}($file{arguments})) FROM ({NEWEST[way]})"
        parquet = "FORMAT parquet, PARTITION_BY (dt), COMPRESSION zstd, COMPRESSION_LEVEL 1"
        self.db.execute(f"COPY ({query}) TO $folder ({parquet})", {"file": str(file), "folder": str(self.folder)})

    def read(self) -> pa.Table:
        return self.db.read_parquet(f"{self.folder}/*/*.parquet", hive_partitioning=True).to_arrow_table()


class Iceberg:
    """PyIceberg, on the layout of an embedded lake. It also reads what medallion wrote."""

    def __init__(self, folder: Path) -> None:
        from pyiceberg.catalog.sql import SqlCatalog

        folder.mkdir(exist_ok=True)
        self.catalog = SqlCatalog("default", uri=f"sqlite:///{folder}/catalog.db", warehouse=f"file://{folder}")

    def load(self, file: Path, setting: str) -> None:
        rows = pq.read_table(file)
        self.catalog.create_namespace("bench")
        table = self.catalog.create_table("bench.events", rows.schema)
        with table.update_spec() as spec:
            spec.add_identity("dt")
        table.append(rows)

    def merge(self, rows: pa.Table, setting: str) -> None:
        self.catalog.load_table("bench.events").upsert(rows, join_cols=["event_id"])

    def read(self) -> pa.Table:
        return self.catalog.load_table("bench.events").scan().to_arrow()


def digest(rows: pa.Table) -> str:
    """The number of rows, and a hash of all values that does not depend on their order."""
    import duckdb

    db = duckdb.connect()
    db.execute("SET TimeZone = 'UTC'")
    db.register("rows", rows)
    values = ", ".join(f"{name}::{TYPES[name]}" if name in TYPES else name for name in sorted(rows.column_names))
    return str(db.execute(f"SELECT count(*), sum(hash({values})) FROM rows").fetchone())


def scan(folder: Path, way: str) -> dict[str, Any]:
    """The median of seven reads of a table's files by pyarrow."""
    paths, times = sorted(folder.rglob("*.parquet")), []
    for _ in range(7):
        began = time.perf_counter()
        files = ds.dataset(paths)
        rows = len(files.to_table()) if way == "table" else sum(len(batch) for batch in files.to_batches())
        times.append(time.perf_counter() - began)
    return {"seconds": statistics.median(times), "rows": rows}


def measure(name: str, verb: str, folder: str, file: str = "", setting: str = "") -> dict[str, Any]:
    if verb == "scan":
        return scan(Path(folder), setting)
    peers: dict[str, Any] = {"delta-rs": Delta, "duckdb": Duck, "duckdb-files": DuckFiles, "pyiceberg": Iceberg}
    peer = peers[name](Path(folder))
    if verb == "digest":
        return {"digest": digest(peer.read())}
    work = partial(peer.load, Path(file), setting)
    if verb == "merge":
        rows = pq.read_table(file)
        work = partial(peer.merge, rows, setting)
        if isinstance(peer, Duck):
            peer.prepare(rows, setting)
    began = time.perf_counter()
    work()
    return {"seconds": time.perf_counter() - began}


def peak_mb() -> float:
    peak = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(peak[1]) * 1024 / 1e6 if peak else 0


if __name__ == "__main__":
    print(json.dumps({**measure(*sys.argv[1:]), "peak_mb": peak_mb()}))
