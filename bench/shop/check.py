"""Compares the tables of examples/shop, as PyIceberg reads them, with DuckDB's from the feed itself."""

import argparse
import sys
from pathlib import Path

import duckdb
from pyiceberg.catalog.sql import SqlCatalog

TABLES = {
    "order_lines": "silver",
    "revenue_daily": "gold",
    "customer_lifetime": "gold",
    "top_products": "gold",
}


def expected(sql: Path, feed: Path) -> duckdb.DuckDBPyConnection:
    """Returns a connection in which the definition has run."""
    db = duckdb.connect(config={"autoinstall_known_extensions": False, "preserve_insertion_order": False})
    db.execute("SET TimeZone = 'UTC'")
    db.execute("SET VARIABLE feed = ?", [str(feed)])
    db.execute(sql.read_text())
    return db


def check(sql: Path, feed: Path, lake: Path) -> None:
    """Ends the process if a table differs."""
    db = expected(sql, feed)
    catalog = SqlCatalog("default", uri=f"sqlite:///{lake}/catalog.db", warehouse=f"file://{lake}")
    for name, layer in TABLES.items():
        theirs = db.table(name)
        rows = catalog.load_table(f"{layer}.{name}").scan(selected_fields=tuple(theirs.columns)).to_arrow()
        db.register("ours", rows.select(theirs.columns))
        missing = db.sql(f"FROM {name} EXCEPT ALL FROM ours").limit(3).fetchall()
        extra = db.sql(f"FROM ours EXCEPT ALL FROM {name}").limit(3).fetchall()
        if missing or extra or not rows.num_rows:
            sys.exit(f"{layer}.{name} has {rows.num_rows} rows. It lacks {missing}, and should not have {extra}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for argument in ("sql", "feed", "lake"):
        parser.add_argument(argument, type=Path)
    args = parser.parse_args()
    check(args.sql, args.feed, args.lake)
