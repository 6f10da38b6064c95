"""Outlier speed, and planted faults: `COMOVE_DATA=... python -m benchmarks.outliers`."""

import os
import time
from pathlib import Path

import numpy as np

from comove import OutlierMonitor, find_outliers
from comove.arrays import Floats, Ints
from comove.files.layout import Layout
from comove.files.read import read_table
from comove.threads import thread_count

TOP, WINDOW, WINDOWS, BAND = 10, 60, 100, 512


def brute_force(window: Floats) -> Ints:
    """Every correlation in float32, a band of rows at a time."""
    centred = window - window.mean(axis=0)
    varied = np.flatnonzero(np.ptp(window, axis=0) > 0)
    unit = np.ascontiguousarray((centred[:, varied] / np.linalg.norm(centred[:, varied], axis=0)).T, np.float32)
    nearest = np.full(len(unit), -1, np.float32)
    for top in range(0, len(unit), BAND):
        band = unit[top : top + BAND] @ unit[top:].T
        np.fill_diagonal(band, -1)
        nearest[top:] = np.maximum(nearest[top:], band.max(axis=0))
        nearest[top : top + BAND] = np.maximum(nearest[top : top + BAND], band.max(axis=1))
    return varied[np.argsort(nearest)[:TOP]]


def speed(data: Path) -> None:
    prices = read_table(str(data / "us_stocks_daily/adj_close_all_2018_2022.parquet"), Layout()).values
    prices = prices[:, (prices > 0).all(axis=0)]
    returns = prices[1:] / prices[:-1] - 1
    print(f"Milliseconds a window for the top {TOP}; {thread_count()} threads")
    print(f"{'':44}{'brute force':>12}{'comove':>8}{'same series':>13}")
    find_outliers(returns[:WINDOW, :600])
    for name, values, window in (
        (f"Returns of {returns.shape[1]:,} stocks, one window", returns, len(returns)),
        (f"The same, sliding a window of {WINDOW}", returns[: WINDOW + WINDOWS - 1], WINDOW),
        ("20,000 series of noise, one window of 256", np.random.default_rng(0).standard_normal((256, 20_000)), 256),
    ):
        start = time.perf_counter()
        found = OutlierMonitor(values.shape[1], window, top=TOP).update(values)
        ours = (time.perf_counter() - start) / len(found)
        start = time.perf_counter()
        expected = [brute_force(values[each.step + 1 - window : each.step + 1]) for each in found[::10]]
        theirs = (time.perf_counter() - start) / len(expected)
        same = all(set(each.series) == set(series) for each, series in zip(found[::10], expected, strict=True))
        print(f"{name:44}{1e3 * theirs:12.1f}{1e3 * ours:8.1f}{same!s:>13}")


def faults(data: Path) -> None:
    servers = read_table(str(data / "google_cluster_cpu/cpu_10days_wide.parquet"), Layout(time="minute")).values
    random, (steps, count) = np.random.default_rng(0), servers.shape
    print(f"Each of {count} servers made faulty in turn: how often it ranks first, and in the top {TOP}")
    for name, fault in {
        "Noise of the same mean and deviation": lambda own: random.normal(own.mean(), own.std(), steps),
        "Its values shuffled": random.permutation,
        "Its clock seven times too fast": lambda own: np.resize(own[::7], steps),
        "A random walk": lambda own: random.standard_normal(steps).cumsum(),
    }.items():
        tally = {"none": np.zeros(2, int), "diff": np.zeros(2, int)}
        for rogue in range(count):
            planted = servers.copy()
            planted[:, rogue] = fault(servers[:, rogue])
            for transform, counts in tally.items():
                series = find_outliers(planted, TOP, transform=transform).series
                counts += series[0] == rogue, rogue in series
        print(f"{name:44}", *(f"{transform}: {first:3}{listed:4}  " for transform, (first, listed) in tally.items()))


if __name__ == "__main__":
    speed(Path(os.environ["COMOVE_DATA"]))
    faults(Path(os.environ["COMOVE_DATA"]))
