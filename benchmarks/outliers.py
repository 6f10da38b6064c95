"""Outlier speed, and planted faults: `COMOVE_DATA=... python -m benchmarks.outliers [speed | faults]`."""

from functools import partial

import numpy as np

from benchmarks.harness import run_parts, timed
from benchmarks.real_data import returns_of, server_cpu, whole_stocks
from comove import OutlierMonitor, find_outliers
from comove.base.arrays import Floats, Ints
from comove.base.threads import thread_count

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


def speed() -> None:
    returns = returns_of(whole_stocks())
    print(f"Milliseconds a window for the top {TOP}; {thread_count()} threads")
    print(f"{'':44}{'brute force':>12}{'comove':>8}{'same series':>13}")
    find_outliers(returns[:WINDOW, :600])
    for name, values, window in (
        (f"Returns of {returns.shape[1]:,} stocks, one window", returns, len(returns)),
        (f"The same, sliding a window of {WINDOW}", returns[: WINDOW + WINDOWS - 1], WINDOW),
        ("20,000 series of noise, one window of 256", np.random.default_rng(0).standard_normal((256, 20_000)), 256),
    ):
        seconds, found = timed(partial(OutlierMonitor(values.shape[1], window, top=TOP).update, values))
        runs = [timed(partial(brute_force, values[each.step + 1 - window : each.step + 1])) for each in found[::10]]
        ours, theirs, expected = seconds / len(found), np.mean([run[0] for run in runs]), [run[1] for run in runs]
        same = all(set(each.series) == set(series) for each, series in zip(found[::10], expected, strict=True))
        print(f"{name:44}{1e3 * theirs:12.1f}{1e3 * ours:8.1f}{same!s:>13}")


def faults() -> None:
    servers = server_cpu()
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
    run_parts(speed, faults)
