"""Whole commands against the scripts in `rivals/`: `python -m benchmarks.commands [RACE ...] [--on FILE ...]`."""

import argparse
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.command_files import input_file, pipeline_config
from benchmarks.harness import heading, row, timed
from benchmarks.real_data import has_data
from comove import SearchIndex

_RIVALS = Path(__file__).with_name("rivals")
_RETURNS, _SLIDING = "--transform returns", "--window 60 --every 5"
_SHAPES = "--length 20 --noise-floor 0"  # The textbook distance, which is the one that the rivals compute.
_TOLERANCE = 1e-6
# Runs are repeated, up to this often, until they have taken this many seconds.
_MOST_RUNS, _ENOUGH_SECONDS = 3, 8


def _rows(path: Path) -> pl.DataFrame:
    return pl.read_csv(path, infer_schema_length=None)


def _clusters(path: Path) -> pl.DataFrame:
    """Named by their first member, since the two sides number them differently."""
    return _rows(path).with_columns(cluster=pl.col("series").min().over("cluster"))


def _alerts(path: Path) -> pl.DataFrame:
    return pl.read_ndjson(path).select("type", "ts", "a", "b")


def _index(path: Path) -> pl.DataFrame:
    """Each stored row, summed with fixed weights."""
    stored = np.load(path) if path.stem == "theirs" else vars(SearchIndex(path).parts[0])
    weights = np.random.default_rng(0).standard_normal(stored["rows"].shape[1])
    return pl.DataFrame({"series": stored["names"], "sum": stored["rows"] @ weights})


class Race(NamedTuple):
    """A rival that works on a sample is compared on the values of the columns `sampled` that it has."""

    arguments: str
    sampled: tuple[str, ...] = ()
    read: Callable[[Path], pl.DataFrame] = _rows


RACES = {
    "pairs": Race(f"pairs --threshold 0.8 {_RETURNS}"),
    "sliding-pairs": Race(f"pairs --threshold 0.8 {_RETURNS} {_SLIDING}", ("time",)),
    "discords": Race(f"discords {_SHAPES}", ("series",)),
    "sliding-discords": Race(f"discords {_SHAPES} --window 250", ("series",)),
    "entropy": Race(f"entropy --threshold 0.8 {_RETURNS} {_SLIDING}", ("time",)),
    "clusters": Race(f"clusters --threshold 0.8 {_RETURNS}", read=_clusters),
    "search": Race(f"search --like A {_RETURNS}"),
    "index": Race(f"index {_RETURNS}", read=_index),
    "cointegration": Race(f"cointegration --threshold 0.8 {_RETURNS}", ("a", "b")),
    "outliers": Race(f"outliers {_RETURNS}"),
    "pursuit": Race(f"pursuit --like A {_RETURNS}"),
    "run": Race("run", ("ts",), _alerts),
}


def run_python(arguments: list[object], output: Path, **environment: str) -> tuple[float, str]:
    """A new process's seconds and standard error. Its bytecode is cached, as an installed package's is."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": ""} | environment
    with output.open("wb") as sink:
        command = [sys.executable, *map(str, arguments)]
        seconds, done = timed(lambda: subprocess.run(command, stdout=sink, stderr=subprocess.PIPE, env=environment))
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr.decode()}")
    return seconds, done.stderr.decode()


def run_comove(arguments: str, file: Path, output: Path, **environment: str) -> tuple[float, str]:
    name, *options = arguments.split()
    saves = name in ("index", "report")
    options += ["--output", output] * saves + ["--config", pipeline_config()] * (name == "run")
    printed = output.with_suffix(".printed") if saves else output
    return run_python(["-m", "comove_cli", name, file, *options], printed, **environment)


def run_rival(name: str, file: Path, output: Path) -> tuple[float, float]:
    """The seconds that it took, and those that it would add if it did not stop at a sample."""
    printed = output.with_suffix(".printed")
    seconds, _ = run_python([_RIVALS / f"{name.replace('-', '_')}.py", file, output], printed)
    return seconds, float(printed.read_text() or 0)


def agreement(race: Race, ours: pl.DataFrame, theirs: pl.DataFrame) -> str:
    if race.sampled:
        ours = ours.join(theirs, race.sampled, "semi")
    numbers = [name for name, kind in theirs.schema.items() if kind.is_float()]
    both = theirs.join(ours, [name for name in theirs.columns if name not in numbers])
    same = both.filter(True, *((pl.col(name) - pl.col(f"{name}_right")).abs() < _TOLERANCE for name in numbers))
    return f"{len(same):,} of {max(len(ours), len(theirs)):,}"


def race(name: str, kind: str, folder: Path) -> None:
    file, ours, theirs = input_file(kind), folder / f"ours.{name}", folder / f"theirs.{name}"
    our_times, their_times, spent = [], [], 0.0
    while len(our_times) < _MOST_RUNS and spent < _ENOUGH_SECONDS:
        seconds, said = run_comove(RACES[name].arguments, file, ours)
        if "Compiling" in said:
            seconds, said = run_comove(RACES[name].arguments, file, ours)
            assert "Compiling" not in said, "a kernel misses the cache"
        taken, added = run_rival(name, file, theirs)
        our_times.append(seconds)
        their_times.append(taken + added)
        spent += seconds + taken
    same = agreement(RACES[name], RACES[name].read(ours), RACES[name].read(theirs))
    our_time, their_time = np.median(our_times), np.median(their_times)
    row(name, kind, f"{our_time:.2f}", f"{their_time:.2f}{'*' * (added > 0)}", f"{their_time / our_time:.1f}", same)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("races", nargs="*", metavar="RACE", help=", ".join(RACES))
    parser.add_argument("--on", nargs="+", choices=["csv", "parquet", "whole", "stocks"])
    given = parser.parse_args()
    if unknown := set(given.races) - set(RACES):
        parser.error(f"there is no race {unknown.pop()}")
    heading("Race", "File", "comove, s", "Rival, s", "Gain", "Same rows")
    with TemporaryDirectory() as folder:
        for name in given.races or RACES:
            for kind in given.on or (["csv"] if given.races else ["csv", "parquet"] + ["stocks"] * has_data()):
                race(name, kind, Path(folder))
    print("\nA star marks a time that was scaled up from a sample.")
    print("With no window, the scripts drop the series that start late or end early. `--on whole` has none.")


if __name__ == "__main__":
    main()
