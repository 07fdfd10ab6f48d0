"""The merge workload: a week of click events, and the changes that are merged into it.

Keys are random, so file statistics cannot rule a key out. Events are in time order.
"""

from pathlib import Path

import duckdb
import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

ROWS_AT_SCALE_1 = 2_800_000
TICK_ROWS, TICK_NEW, TICK_REVISED = 50_000, 4_167, 500

QUARTER_HOUR = 15 * 60 * 10**6
DAY = 96 * QUARTER_HOUR
WEEK_START = int(np.datetime64("2026-01-01", "us").astype(np.int64))
WEEK_END = WEEK_START + 7 * DAY
INSTANT = pa.timestamp("us", "UTC")

VOCABULARIES = {
    "event_type": ["view", "click", "cart", "purchase", "search"],
    "page": [f"/products/{number}" for number in range(5000)],
    "country": ["KR", "US", "JP", "DE", "BR", "IN", "FR", "GB"],
}


class Workload:
    """Writes the inputs as Parquet files in a folder."""

    def __init__(self, folder: Path, scale: float) -> None:
        self.folder = folder
        self.random = np.random.default_rng(1)
        folder.mkdir(parents=True)
        self.base = self.new_events(int(ROWS_AT_SCALE_1 * scale), WEEK_START, WEEK_END)
        self.save("base", self.base)
        self.save("empty", self.base.slice(0, 0))
        self.save("keys", self.sample(self.base))

    def save(self, name: str, *parts: pa.Table) -> None:
        pq.write_table(pa.concat_tables(parts), self.folder / f"{name}.parquet", compression="zstd")

    def sample(self, rows: pa.Table) -> pa.Table:
        return rows.take(np.random.default_rng(2).choice(len(rows), 200, replace=False))

    def texts(self) -> None:
        """The table's rows as CSV and as JSON Lines."""
        db = duckdb.connect()
        db.execute("SET TimeZone = 'UTC'")
        db.register("base", self.base)
        db.execute("COPY base TO ?", [str(self.folder / "base.csv")])
        db.execute("COPY base TO ? (FORMAT json)", [str(self.folder / "base.jsonl")])

    def narrow(self) -> Path:
        """A folder with as many rows, of nothing but a number as the key, the day and the version."""
        folder = self.folder / "narrow"
        folder.mkdir()
        rows = self.base.select(["dt", "updated_at"]).add_column(0, "event_id", pa.array(self.random.permutation(len(self.base))))
        self.save("narrow/base", rows)
        self.save("narrow/keys", self.sample(rows))
        return folder

    def wide(self) -> Path:
        """65,536 rows of 200 columns, in no order over 365 days."""
        rows = 65_536
        words = pa.array([f"word-{number}" for number in range(1000)])
        days = pa.array(self.random.integers(20_000, 20_365, rows).astype(np.int32), pa.date32())
        columns = {"id": np.arange(rows), "dt": days}
        for number in range(198):
            values = self.random.integers(0, 1_000_000, rows)
            columns[f"c{number}"] = [values, values / 100, words.take(values % 1000)][number % 3]
        self.save("wide", pa.table(columns))
        return self.folder / "wide.parquet"

    def new_events(self, count: int, since: int, until: int) -> pa.Table:
        micros: npt.NDArray[np.int64] = np.sort(self.random.integers(since, until, count))
        ids = np.frombuffer(self.random.bytes(16 * count).hex().encode(), "S32")
        columns = {
            "event_id": pa.array(ids).cast(pa.string()),
            "dt": pa.array((micros // DAY).astype(np.int32), pa.date32()),
            "event_time": pa.array(micros, INSTANT),
            "user_id": self.random.integers(0, 500_000, count),
        }
        for name, words in VOCABULARIES.items():
            columns[name] = pa.array(words).take(self.random.integers(0, len(words), count))
        columns["amount"] = self.random.integers(0, 100_000, count) / 100
        columns["updated_at"] = columns["event_time"]
        return pa.table(columns)

    def revisions(self, count: int, among: int, at: int) -> pa.Table:
        """Later versions of some of the first `among` events."""
        old = self.base.take(np.sort(self.random.choice(among, count, replace=False)))
        changed = {"amount": pc.add(old["amount"], 1.0), "updated_at": pa.array(np.full(count, at), INSTANT)}
        return pa.table({name: changed.get(name, old[name]) for name in old.column_names})

    def ticks(self, count: int) -> None:
        """Consecutive 15-minute runs, each of which reads the last 3 hours again."""
        repeated = TICK_ROWS - TICK_NEW - TICK_REVISED
        recent = self.base.slice(len(self.base) - repeated)
        for tick in range(count):
            since = WEEK_END + tick * QUARTER_HOUR
            revised = self.revisions(TICK_REVISED, len(self.base) - TICK_ROWS, since + QUARTER_HOUR)
            recent = pa.concat_tables([recent, self.new_events(TICK_NEW, since, since + QUARTER_HOUR)])
            self.save(f"tick{tick}", revised, recent)
            recent = recent.slice(TICK_NEW)

    def scatter(self) -> None:
        """A tenth of the table's size: half revisions and half new, over all days."""
        half = len(self.base) // 20
        revised = self.revisions(half, len(self.base), WEEK_END + QUARTER_HOUR)
        self.save("scatter", revised, self.new_events(half, WEEK_START, WEEK_END))
