"""Makes TPC-H's rows and their changes, and times DuckDB's recomputation after a round.

    prepare DIR SCALE ROUNDS sequential|random
    query FOLDER ROUND

DuckDB never sees a delete. For each table it reads one file of the rows that stay through
all rounds, and a small one of the others that exist after this round.
"""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import duckdb

ORDER_KEYS = {"orders": "o_orderkey", "lineitem": "l_orderkey"}
ATTEMPTS = 4

QUERIES = {
    "q1": """
        SELECT l_returnflag, l_linestatus,
            sum(l_quantity) AS sum_qty,
            sum(l_extendedprice) AS sum_base_price,
            sum(l_extendedprice * (1 - l_discount)) AS sum_disc_price,
            sum(l_extendedprice * (1 - l_discount) * (1 + l_tax)) AS sum_charge,
            avg(l_quantity) AS avg_qty,
            avg(l_extendedprice) AS avg_price,
            avg(l_discount) AS avg_disc,
            count(*) AS count_order
        FROM lineitem
        WHERE l_shipdate <= DATE '1998-09-02'
        GROUP BY l_returnflag, l_linestatus""",
    "q3": """
        SELECT l_orderkey, sum(l_extendedprice * (1 - l_discount)) AS revenue, o_orderdate, o_shippriority
        FROM customer, orders, lineitem
        WHERE c_mktsegment = 'BUILDING' AND c_custkey = o_custkey AND l_orderkey = o_orderkey
            AND o_orderdate < DATE '1995-03-15' AND l_shipdate > DATE '1995-03-15'
        GROUP BY l_orderkey, o_orderdate, o_shippriority""",
}


def connect() -> duckdb.DuckDBPyConnection:
    db = duckdb.connect(config={"autoinstall_known_extensions": False})
    db.execute("SET enable_progress_bar = false; SET parquet_metadata_cache = true")
    return db


def unfinished(folder: Path) -> Path:
    """Returns an empty folder to fill and then rename, so that the cache holds no half of one."""
    partial = folder.with_name(folder.name + ".partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    return partial


def generate(base: Path, scale: str) -> None:
    program = shutil.which("tpchgen-cli", path=Path(sys.executable).parent) or shutil.which("tpchgen-cli")
    if program is None:
        sys.exit("tpchgen-cli is neither beside this Python nor on the PATH; install bench/requirements.txt")
    partial = unfinished(base)
    subprocess.run([program, "parquet", "-q", "-s", scale, "-T", "customer,orders,lineitem", "-o", partial], check=True)
    partial.rename(base)


def make_rounds(base: Path, folder: Path, rounds: int, random: bool) -> None:
    db = connect()
    for table in ORDER_KEYS:
        db.read_parquet(str(base / f"{table}.parquet")).create_view(table)
    # Of each 32 keys the first 8 are in use, and dbgen gives a new order the key 8 above one
    # that it deletes. tpchgen-cli makes no new orders, so each copies one that stays.
    db.execute(f"""
        CREATE TABLE ranked AS
        SELECT o_orderkey AS key, count(*) OVER () AS total,
            row_number() OVER (ORDER BY {"hash(o_orderkey)," if random else ""} o_orderkey) - 1 AS place
        FROM orders;
        CREATE TABLE swaps AS
        SELECT 1 + old.place // (old.total // 1000) AS round, old.key AS gone, old.key + 8 AS fresh, model.key AS model
        FROM ranked old JOIN ranked model ON model.place = old.total - 1 - old.place
        WHERE old.place < {rounds} * (old.total // 1000)""")

    partial = unfinished(folder)
    for table, key in ORDER_KEYS.items():
        db.execute(f"""
            CREATE OR REPLACE TABLE going AS SELECT round, t.* FROM {table} t JOIN swaps ON {key} = gone;
            CREATE OR REPLACE TABLE coming AS SELECT round, t.* REPLACE (fresh AS {key}) FROM {table} t JOIN swaps ON {key} = model""")
        files = {"stable": f"FROM {table} ANTI JOIN swaps ON {key} = gone"}
        for n in range(rounds + 1):
            files[f"new-{n}"] = f"SELECT * EXCLUDE (round) FROM coming WHERE round = {n}"
            files[f"keys-{n}"] = f"SELECT unnest([gone, fresh]) AS {key} FROM swaps WHERE round = {n}"
            files[f"rest-{n}"] = f"SELECT * EXCLUDE (round) FROM (FROM going WHERE round > {n} UNION ALL FROM coming WHERE round <= {n})"
        for name, rows in files.items():
            db.sql(rows).order(key).write_parquet(str(partial / f"{table}-{name}.parquet"))
    shutil.copy(base / "customer.parquet", partial)
    partial.rename(folder)


def prepare(cache: Path, scale: str, rounds: int, choice: str) -> dict[str, str]:
    base, folder = cache / f"scale-{scale}", cache / f"scale-{scale}-{choice}-{rounds}"
    if not base.exists():
        generate(base, scale)
    if not folder.exists():
        make_rounds(base, folder, rounds, choice == "random")
    return {"base": str(base), "rounds": str(folder)}


def query(folder: Path, n: int) -> dict[str, Any]:
    db = connect()
    db.read_parquet(str(folder / "customer.parquet")).create_view("customer")
    for table in ORDER_KEYS:
        db.read_parquet([str(folder / f"{table}-{part}.parquet") for part in ("stable", f"rest-{n}")]).create_view(table)
    answers = {}
    for name, sql in QUERIES.items():
        seconds = []
        for _ in range(ATTEMPTS):
            began = time.perf_counter()
            rows = db.sql(sql).to_arrow_table()
            seconds.append(time.perf_counter() - began)
        answers[name] = {"seconds": min(seconds), "rows": rows.to_pylist()}
    return answers


def to_json(value: Any) -> str:
    """Spells a date or a decimal as Go reads it."""
    return f"{value}T00:00:00Z" if hasattr(value, "isoformat") else str(value)


match sys.argv[1:]:
    case ["prepare", cache, scale, rounds, choice]:
        json.dump(prepare(Path(cache), scale, int(rounds), choice), sys.stdout)
    case ["query", folder, n]:
        json.dump(query(Path(folder), int(n)), sys.stdout, default=to_json)
    case _:
        sys.exit(__doc__)
