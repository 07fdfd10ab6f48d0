"""How a measurement is made, checked and reported."""

import json
import os
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
MOR, COW = "merge-on-read", "copy-on-write"
TABLE = "bench.events"
UNVERSIONED = "unversioned"

Result = dict[str, Any]
Side = Callable[[], Result]


@dataclass
class Figure:
    seconds: float
    peak_mb: float


def median(runs: Iterable[Result]) -> Figure:
    seconds, peaks = zip(*((run["seconds"], run["peak_mb"]) for run in runs), strict=True)
    return Figure(statistics.median(seconds), max(peaks))


def files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file() and not path.name.startswith("catalog.db"))


def in_turns(rounds: int, *sides: Side) -> list[Figure]:
    return [median(runs) for runs in zip(*([side() for side in sides] for _ in range(rounds)), strict=True)]


def fastest(sides: dict[str, Side]) -> Side:
    """Tries each of a peer's settings, and returns the one that did best."""
    seconds = {setting: min(side()["seconds"] for _ in range(2)) for setting, side in sides.items()}
    print("  tried", ", ".join(f"{setting} {figure:.2f} s" for setting, figure in seconds.items()), file=sys.stderr)
    return sides[min(seconds, key=seconds.__getitem__)]


def copy_file(source: str, target: str) -> None:
    """Links a file that never changes, and copies a database."""
    (shutil.copy if ".db" in Path(source).name or ".duckdb" in Path(source).name else os.link)(source, target)


class Bench:
    def __init__(self, root: Path, runs: int) -> None:
        self.root, self.runs = root, runs
        self.worker, self.command = root / "merge", root / "medallion"
        self.digests: dict[str, str] = {}
        subprocess.run(["go", "build", "-o", f"{root}/", ".", "../../cmd/medallion"], cwd=HERE, check=True)

    def call(self, engine: str, verb: str, table: Path, *args: object) -> Result:
        program = [self.worker] if engine == "medallion" else [sys.executable, HERE / "peers.py", engine]
        os.sync()
        command = [str(word) for word in (*program, verb, table, *args)]
        result: Result = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        return result

    def load(self, engine: str, inputs: Path, setting: str = "") -> Path:
        """Returns a table that `reset` puts back to its loaded state. Lakes cannot be moved."""
        table = inputs / f"{engine}-{setting}"
        if not table.exists():
            if setting == UNVERSIONED:
                self.whole(table, inputs / "base.parquet", "--key", "event_id")
            else:
                self.call(engine, "load", table, inputs / "base.parquet", setting)
            shutil.copytree(table, f"{table}.loaded", copy_function=copy_file)
        return table

    def reset(self, table: Path) -> None:
        shutil.rmtree(table)
        shutil.copytree(f"{table}.loaded", table, copy_function=copy_file)

    def whole(self, table: Path, source: Path, *flags: str) -> Result:
        """Measures the process of `medallion merge`."""
        return self.call("medallion", "time", self.command, "merge", "--lake", table, "--partition-by", "dt", *flags, TABLE, source)

    def checked(self, engine: str, table: Path, work: str, measure: Side) -> Side:
        """Returns a side whose first result must be that of every other on the same work."""
        done = False

        def measure_and_check() -> Result:
            nonlocal done
            result = measure()
            if not done:
                done = True
                digest = self.call("pyiceberg" if engine == "medallion" else engine, "digest", table)["digest"]
                if self.digests.setdefault(work, digest) != digest:
                    sys.exit(f"{table.name} disagrees on {work}: {digest}, not {self.digests[work]}")
            return result

        return measure_and_check

    def side(self, engine: str, source: Path, setting: str, table: Path | None = None, replay: bool = False) -> Side:
        """Returns a side that merges into a loaded table, from the source in memory."""
        target = table or self.load(engine, source.parent, "primary-key" if "primary-key" in setting else "")

        def measure() -> Result:
            self.reset(target)
            result = self.call(engine, "merge", target, source, setting)
            if replay:
                before = files(target)
                result = self.call(engine, "merge", target, source, setting)
                if files(target) != before:
                    sys.exit("a replay wrote a file")
            return result

        return self.checked(engine, target, str(source), measure)

    def whole_side(self, source: Path, *flags: str) -> Side:
        """Returns a side that merges into a loaded table, as a whole process."""
        target = self.load("medallion", source.parent, "" if "--version" in flags else UNVERSIONED)

        def measure() -> Result:
            self.reset(target)
            return self.whole(target, source, "--key", "event_id", *flags)

        return self.checked("medallion", target, str(source), measure)

    def peer(self, engine: str, source: Path, *settings: str) -> Side:
        return fastest({setting: self.side(engine, source, setting) for setting in settings})

    def loading(self, inputs: Path) -> Result:
        result = self.call("medallion", "load", self.root / "empty", inputs / "base.parquet")
        shutil.rmtree(self.root / "empty")
        return result


def report(case: str, ours: Figure, other: str, theirs: Figure, target: float | None = None, max_mb: int | None = None) -> None:
    ratio = ours.seconds / theirs.seconds
    verdict = "" if target is None else f"{target:g}, {'met' if ratio <= target else 'MISSED'}"
    if max_mb is not None:
        verdict += f"; {max_mb} MB, {'met' if ours.peak_mb < max_mb else 'MISSED'}"
    print(
        f"| {case} | {ours.seconds:.4f} s, {ours.peak_mb:.0f} MB | {other} "
        f"| {theirs.seconds:.3f} s, {theirs.peak_mb:.0f} MB | {ratio:.3f} | {verdict} |",
        flush=True,
    )
