"""Runs medallion beside delta-rs, DuckDB, pyarrow and PyIceberg, and prints the ratios.

Every measurement is a fresh process on a fresh copy of a loaded table. The sides of a ratio take
turns, so that a busy spell of the machine slows both. The exit code is 1 if the results disagree;
a missed target is only reported.
"""

import argparse
import itertools
import os
import shutil
import sys
import tempfile
from functools import partial
from importlib.metadata import version
from pathlib import Path

from harness import COW, MOR, Bench, Result, Side, fastest, in_turns, report
from peers import NEWEST
from workload import Workload

TICKS = 96

# Our own ticks are so short that they take more runs to settle, and loads so long that they get fewer.
TICK_RUNS, LOAD_RUNS = 15, 3

DELTA = ["streamed", "collected"]
DUCKDB = ["cold", "warm", "warm,primary-key", "warm,resident"]
VERSIONED = ["--version", "updated_at"]


class Cases:
    """Each public method is a case."""

    def __init__(self, bench: Bench) -> None:
        self.bench, self.inputs = bench, bench.root / "scale1"
        self.workload = Workload(self.inputs, 1)
        self.workload.ticks(TICKS + 2 * TICK_RUNS)
        self.tick0 = self.inputs / "tick0.parquet"
        self.first = bench.side("medallion", self.tick0, MOR)

    def index(self) -> None:
        loaded = self.bench.load("medallion", self.inputs)
        data, index = (sum(f.stat().st_size for f in loaded.rglob(pattern)) for pattern in ("*.parquet", "_medallion/index/*"))
        size = index / len(self.workload.base)
        print(f"| key index | {size:.1f} bytes a row | data files | {data / 1e6:.0f} MB | | 20, {'met' if size <= 20 else 'MISSED'} |")

    def tick(self) -> None:
        bench, tick = self.bench, self.tick0
        mor, whole, cow, delta, duck = in_turns(
            bench.runs,
            self.first,
            bench.whole_side(tick, *VERSIONED, "--mode", MOR),
            bench.whole_side(tick, *VERSIONED, "--mode", COW),
            bench.peer("delta-rs", tick, *DELTA),
            bench.peer("duckdb", tick, *DUCKDB),
        )
        report("tick", mor, "DuckDB", duck, 0.5)
        report("tick", mor, "delta-rs", delta, 0.1)
        report("tick, whole process", whole, "DuckDB", duck)
        report("tick, whole process", whole, "delta-rs", delta)
        report("tick by copy-on-write, whole process", cow, "delta-rs", delta, 0.25)

    def unversioned(self) -> None:
        delta = self.bench.peer("delta-rs", self.tick0, *(f"{setting},by-values" for setting in DELTA))
        ours, theirs = in_turns(self.bench.runs, self.bench.whole_side(self.tick0, "--mode", MOR), delta)
        report("tick with no version, whole process", ours, "delta-rs", theirs, 0.1)

    def replay(self) -> None:
        ours, theirs = in_turns(TICK_RUNS, self.bench.side("medallion", self.tick0, MOR, replay=True), self.first)
        report("replay", ours, "our tick", theirs, 1)

    def scatter(self) -> None:
        self.workload.scatter()
        bench, source = self.bench, self.inputs / "scatter.parquet"
        sides = bench.side("medallion", source, MOR), bench.peer("delta-rs", source, *DELTA), bench.peer("duckdb", source, *DUCKDB)
        ours, delta, duck = in_turns(bench.runs, *sides)
        report("scatter", ours, "delta-rs", delta, 0.33)
        report("scatter", ours, "DuckDB", duck)

    def reads(self) -> None:
        call, table = self.bench.call, self.bench.load("medallion", self.inputs)
        self.bench.reset(table)
        rows = len(self.workload.base)
        scan = finding(rows, partial(call, "medallion", "read", table))
        arrow = fastest({way: finding(rows, partial(call, "pyarrow", "scan", table, "", way)) for way in ("table", "batches")})
        ours, theirs = in_turns(self.bench.runs, scan, arrow)
        report("scan", ours, "pyarrow", theirs, 1)

        for name, inputs in (("one key", self.inputs), ("one key of a narrow table", self.workload.narrow())):
            table = self.bench.load("medallion", inputs)
            lookup = finding(1, partial(call, "medallion", "lookup", table, inputs / "keys.parquet"))
            ours, theirs = in_turns(self.bench.runs, lookup, finding(rows, partial(call, "medallion", "read", table)))
            report(name, ours, "our scan", theirs, 0.1)

    def loads(self) -> None:
        self.workload.texts()
        for name, file, types, target in (
            ("Parquet", "base.parquet", "inferred", 0.8),
            ("CSV", "base.csv", "known", 1),
            ("JSON Lines", "base.jsonl", "known", 1),
            ("CSV, inferred", "base.csv", "inferred", 1.2),
            ("JSON Lines, inferred", "base.jsonl", "inferred", 1.2),
        ):
            source = self.inputs / file
            duck = fastest({way: self._first_load("duckdb-files", source, f"{way},{types}") for way in NEWEST})
            ours = self._first_load("medallion", source, types, "--key", "event_id", *VERSIONED)
            figures = in_turns(LOAD_RUNS, ours, duck)
            report(f"first load from {name}, whole process", figures[0], "DuckDB", figures[1], target)

    def wide(self) -> None:
        source = self.workload.wide()
        sides = self._first_load("medallion", source, "", "--key", "id"), self._first_load("delta-rs", source, "")
        ours, theirs = in_turns(LOAD_RUNS, *sides)
        report("200 columns into 365 partitions, whole process", ours, "delta-rs", theirs, 1, max_mb=500)

    def _first_load(self, engine: str, source: Path, setting: str, *flags: str) -> Side:
        table = self.bench.root / f"new-{engine}"

        def measure() -> Result:
            shutil.rmtree(table, ignore_errors=True)
            if engine != "medallion":
                return self.bench.call(engine, "load", table, source, setting)
            if setting == "known":
                self.bench.whole(table, self.inputs / "empty.parquet", *flags)
            return self.bench.whole(table, source, *flags)

        return self.bench.checked(engine, table, source.stem, measure)

    def foreign(self) -> None:
        bench, table = self.bench, self.bench.load("pyiceberg", self.inputs)

        def scan() -> Result:
            bench.reset(table)
            return bench.call("medallion", "scan", table)

        ours, theirs = in_turns(bench.runs, bench.side("medallion", self.tick0, MOR, table), scan)
        report("tick on PyIceberg's table, first time", ours, "iceberg-go scan of key and version", theirs, 3)

    def day(self) -> None:
        bench, aged, numbers = self.bench, self.inputs / "aged", itertools.count()
        bench.call("medallion", "load", aged, self.inputs / "base.parquet")

        def next_tick(whole: bool) -> Result:
            source = self.inputs / f"tick{next(numbers)}.parquet"
            if whole:
                result = bench.whole(aged, source, "--key", "event_id", *VERSIONED, "--mode", MOR)
            else:
                result = bench.call("medallion", "merge", aged, source, MOR)
            bench.call("medallion", "compact", aged)
            return result

        in_turns(TICKS, partial(next_tick, False))
        first_whole = bench.whole_side(self.tick0, *VERSIONED, "--mode", MOR)
        figures = in_turns(TICK_RUNS, partial(next_tick, False), self.first, partial(next_tick, True), first_whole)
        report(f"tick after {TICKS} ticks with compaction", figures[0], "our first tick", figures[1], 1.5)
        report("the same, whole process", figures[2], "our first tick", figures[3], 1.5)

    def scale(self) -> None:
        bench, large = self.bench, self.bench.root / "scale10"
        Workload(large, 10).ticks(1)
        ours, theirs = in_turns(TICK_RUNS, bench.side("medallion", large / "tick0.parquet", MOR), self.first)
        report("tick at scale 10", ours, "our tick at scale 1", theirs, 2, max_mb=500)
        ours, theirs = in_turns(LOAD_RUNS, lambda: bench.loading(large), lambda: bench.loading(self.inputs))
        report("loading scale 10", ours, "our load of scale 1", theirs, 12, max_mb=1500)

    def pyiceberg(self) -> None:
        ours, theirs = in_turns(1, self.bench.side("medallion", self.tick0, COW), self.bench.side("pyiceberg", self.tick0, ""))
        report("tick by copy-on-write", ours, "PyIceberg", theirs)


def finding(rows: int, read: Side) -> Side:
    def measure() -> Result:
        result = read()
        if result["rows"] != rows:
            sys.exit(f"a read found {result['rows']} rows, not {rows}")
        return result

    return measure


def main() -> None:
    names = [name for name in vars(Cases) if not name.startswith("_")]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=names, default=names)
    parser.add_argument("--runs", type=int, default=5, help="runs of each measurement, of which the median counts")
    args = parser.parse_args()
    print(", ".join(f"{name} {version(name)}" for name in ("deltalake", "duckdb", "pyarrow", "pyiceberg")), f"on {os.cpu_count()} cores")
    with tempfile.TemporaryDirectory(prefix="medallion-bench-") as root:
        cases = Cases(Bench(Path(root), args.runs))
        print("| Case | medallion | Against | Theirs | Ratio | Target |\n|---|---|---|---|---|---|")
        for name in args.cases:
            getattr(cases, name)()


if __name__ == "__main__":
    main()
