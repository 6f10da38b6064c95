"""Peak memory of the sliding commands on a file, and on one ten times as long; and the time to read a file.

python benchmarks/memory.py [CASE ...]
"""

import gzip
import os
import subprocess
import sys
import time
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

PAIRS = "pairs --window 256 --every 64 --threshold 0.9 --transform diff"
# The command, the file's form, its series, and its usual steps.
CASES = {
    "csv": (PAIRS, "wide.csv", 5000, 1000),
    "parquet": (PAIRS, "wide.parquet", 5000, 1000),
    "newest-first": (PAIRS, "newest-first.csv.gz", 1000, 2500),
    "long": (PAIRS, "long.csv", 500, 2000),
    "shuffled": (PAIRS, "shuffled.parquet", 500, 2000),
    "output": ("pairs --window 64 --threshold 0.9", "wide.csv", 200, 2500),
    "entropy": ("entropy --window 60 --every 20 --threshold 0.8 --transform diff", "wide.csv", 500, 10_000),
    "outliers": ("outliers --window 256 --every 64 --transform diff", "wide.parquet", 500, 10_000),
    "discords": ("discords --length 20 --window 200", "wide.csv", 1, 1_000_000),
    "run": ("run", "long.csv", 500, 2000),
}
CONFIG = 'step = "1s"\n[[correlation]]\nname = "m"\nwindow = 256\nevery = 64\nthreshold = 0.9\ntransform = "diff"\n'


def save(path: Path, series: int, steps: int) -> None:
    import numpy as np
    import polars as pl

    walks = np.random.default_rng(0).standard_normal((steps, series)).cumsum(axis=0).round(3)
    times = pl.Series("time", np.datetime64("2024-01-01", "ms") + 1000 * np.arange(steps))
    frame = pl.DataFrame(walks, [f"s{n}" for n in range(series)], orient="row").insert_column(0, times)
    if path.name.startswith(("long", "shuffled")):
        frame = frame.unpivot(index="time", variable_name="stream").sort("time")
    if path.name.startswith("shuffled"):
        frame = frame.sample(fraction=1, shuffle=True, seed=0)
    if path.suffix == ".gz":
        path.write_bytes(gzip.compress(frame.reverse().write_csv().encode(), 1))
    else:
        (frame.write_parquet if path.suffix == ".parquet" else frame.write_csv)(path)


def make(path: Path, series: int, steps: int) -> None:
    """In another process, because a child's peak starts at its parent's."""
    maker = get_context("spawn").Process(target=save, args=(path, series, steps))
    maker.start()
    maker.join()


def peak(command: str, path: Path) -> tuple[float, float]:
    """Megabytes and seconds."""
    (config := path.with_name("config.toml")).write_text(CONFIG)
    more = ["--config", config] if command == "run" else ["--output", path.with_name("out.parquet")]
    began = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "comove_cli", *command.split(), path, *more],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, process.stderr and process.stderr.read().decode()
    return usage.ru_maxrss * 1024 / 1e6, time.perf_counter() - began


def compare_reading(folder: Path) -> None:
    import pandas as pd

    from comove.tables.files.read import read_table
    from comove.tables.sheets.layout import Layout

    def long_csv(path: Path) -> object:
        return pd.read_csv(path, parse_dates=["time"]).pivot(index="time", columns="stream", values="value").to_numpy()

    for name, steps, with_pandas in (
        ("wide.csv", 1000, lambda path: pd.read_csv(path, index_col=0, parse_dates=True).to_numpy()),
        ("wide.parquet", 1000, lambda path: pd.read_parquet(path).set_index("time").to_numpy()),
        ("long.csv", 400, long_csv),
    ):
        make(path := folder / name, 5000, steps)
        seconds = []
        for read in (lambda path: read_table(str(path), Layout()), with_pandas) * 3:
            began = time.perf_counter()
            read(path)
            seconds.append(time.perf_counter() - began)
        print(f"{name}, 5,000 x {steps:,}: comove {min(seconds[::2]):.2f} s, pandas {min(seconds[1::2]):.2f} s")


def main() -> None:
    # Reading comes last, because it raises this process's peak.
    for case in sorted(sys.argv[1:] or [*CASES, "reading"], key="reading".__eq__):
        with TemporaryDirectory() as folder:
            if case == "reading":
                compare_reading(Path(folder))
                continue
            command, name, series, steps = CASES[case]
            figures = []
            for length in (steps, 10 * steps):
                make(path := Path(folder, name), series, length)
                if length == steps:
                    peak(command, path)  # Compiling takes more memory than the work.
                megabytes, seconds = peak(command, path)
                figures.append(
                    f"{length:,} steps ({path.stat().st_size / 1e6:,.0f} MB): {megabytes:.0f} MB, {seconds:.1f} s"
                )
            print(f"{case}: {command.split()[0]} on {name}, {series:,} series. " + "; ".join(figures), flush=True)


if __name__ == "__main__":
    main()
