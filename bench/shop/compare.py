"""Times the rounds of examples/shop, each a whole process, beside DuckDB's recomputation.

The feed of a tenth of the size and the full one take turns, so that a busy spell of the machine
slows both. The exit code is 1 if the tables differ from DuckDB's; a missed target is only reported.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]


@dataclass
class Figure:
    seconds: float
    peak_mb: float


def measure(*command: object) -> Figure:
    os.sync()
    start = time.perf_counter()
    process = subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed")
    return Figure(time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6)


@dataclass
class Shop:
    """A feed of some size, and its lake."""

    program: Path
    definition: Path
    orders: int
    rounds: list[Figure] = field(default_factory=list)

    @property
    def feed(self) -> Path:
        return self.program.parent / f"feed-{self.orders}"

    @property
    def lake(self) -> Path:
        return self.program.parent / f"lake-{self.orders}"

    def advance(self) -> None:
        make = [sys.executable, self.definition / "make_feed.py", self.feed, len(self.rounds), self.orders]
        subprocess.run([str(word) for word in make], check=True)
        self.rounds.append(measure(self.program, "--lake", self.lake, "--input", self.feed))

    def median(self) -> float:
        return statistics.median(figure.seconds for figure in self.rounds[1:])


def recompute(shop: Shop) -> float:
    """Returns the time that DuckDB takes, without Python's start."""
    from check import TABLES, expected  # The timed processes are forked, and would count these modules' memory.

    start = time.perf_counter()
    db = expected(shop.definition / "expected.sql", shop.feed)
    for name in TABLES:
        db.table(name).write_parquet(str(shop.program.parent / f"{name}.parquet"))
    return time.perf_counter() - start


def verdict(what: str, figure: float, target: float, unit: str = "") -> None:
    print(f"| {what} | {figure:.4g}{unit} | {target:g}{unit}, {'met' if figure <= target else 'MISSED'} |")


def compare(small: Shop, large: Shop, rounds: int) -> None:
    for _ in range(1 + rounds):
        small.advance()
        large.advance()
    theirs = min(recompute(large) for _ in range(3))
    for shop in (small, large):
        print(f"{shop.orders} orders, seconds of the load and each round:", *(f"{r.seconds:.2f}" for r in shop.rounds))
    print(f"Median round {large.median():.3f} s, and {small.median():.3f} s at a tenth. DuckDB {theirs:.2f} s.\n")
    print("| Measure | Figure | Target |\n|---|---|---|")
    verdict("Median round to DuckDB", large.median() / theirs, 0.1)
    verdict("Median round to that of a tenth", large.median() / small.median(), 3)
    verdict("Peak of any round", max(figure.peak_mb for figure in large.rounds[1:]), 500, " MB")
    verdict("Peak of the first load", large.rounds[0].peak_mb, 1500, " MB")
    for shop in (small, large):
        checker = Path(__file__).with_name("check.py")
        subprocess.run([sys.executable, checker, shop.definition / "expected.sql", shop.feed, shop.lake], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("definition", type=Path, help="the folder with the shop's make_feed.py and expected.sql")
    parser.add_argument("--orders", type=int, default=3_000_000)
    parser.add_argument("--rounds", type=int, default=15)
    args = parser.parse_args()
    print(f"duckdb {version('duckdb')} on {os.cpu_count()} cores")
    with tempfile.TemporaryDirectory(prefix="medallion-bench-") as root:
        program = Path(root) / "shop"
        subprocess.run(["go", "build", "-o", program, "./examples/shop"], cwd=REPOSITORY, check=True)
        small, large = (Shop(program, args.definition, orders) for orders in (args.orders // 10, args.orders))
        compare(small, large, args.rounds)


if __name__ == "__main__":
    main()
