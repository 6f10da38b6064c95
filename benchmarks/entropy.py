"""Entropy speed and alerts: `COMOVE_DATA=... python -m benchmarks.entropy [speed | alerts]`."""

import time
from functools import partial

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from benchmarks import release
from benchmarks.harness import peak_bytes, run_parts, timed
from benchmarks.real_data import ALL_STOCKS, TOP_STOCKS, data_path, stock_closes
from comove import EntropyMonitor, find_entropy
from comove.base.arrays import Floats
from comove.base.threads import thread_count
from comove.tables.files.read import read_table
from comove.tables.sheets.layout import Layout

STOCKS, WINDOW, THRESHOLD = 4000, 60, 0.8
PEER_EVERY = 40
QUIET_STEPS = 25_000


def peer_entropy(window: Floats) -> float:
    """The sparse matrix is built from the pairs' positions, which is faster than converting the dense one."""
    window = window[:, np.ptp(window, axis=0) > 0]  # NaN compares false, so holes sit out too.
    series = window.shape[1]
    matrix = np.corrcoef(window, rowvar=False)
    linked = np.flatnonzero(np.abs(matrix, out=matrix) >= THRESHOLD)
    starts = np.searchsorted(linked, np.arange(series + 1) * series)
    graph = csr_array((np.ones(len(linked)), linked % series, starts), shape=(series, series))
    # The graph is symmetric, and SciPy finds strong components without transposing it.
    shares = np.bincount(connected_components(graph, connection="strong")[1]) / series
    return float(-(shares * np.log2(shares)).sum())


def speed() -> None:
    closes = stock_closes()
    fullest = np.sort(np.argsort(np.isnan(closes).sum(axis=0), kind="stable")[:STOCKS])
    prices = np.ascontiguousarray(closes[:, fullest])
    positive = np.where(prices > 0, prices, np.nan)
    returns = positive / np.roll(positive, 1, axis=0) - 1
    print(f"{STOCKS:,} stocks, window {WINDOW}, threshold {THRESHOLD}, fed a step at a time; {thread_count()} threads")
    print(f"Milliseconds a window; the peer is timed on one window in {PEER_EVERY}")
    print(f"{'':10}{'windows':>8}{'peer':>8}{'comove':>8}{'gain':>8}{'worst':>8}{'largest difference':>20}")
    for transform, prepared in (("returns", returns), ("none", prices)):
        settings = {"window": WINDOW, "threshold": THRESHOLD, "transform": transform, "max_gap": 0}
        find_entropy(prices[: 2 * WINDOW, :600], **settings)
        monitor, ours, entropies = EntropyMonitor(STOCKS, **settings), [], {}
        for row in prices:
            start = time.perf_counter()
            for point in monitor.update(row):
                ours.append(time.perf_counter() - start)
                entropies[point.step] = point.entropy
        theirs, differences = [], []
        for step in list(entropies)[::PEER_EVERY]:
            seconds, entropy = timed(partial(peer_entropy, prepared[step + 1 - WINDOW : step + 1]))
            theirs.append(seconds)
            differences.append(abs(entropy - entropies[step]))
        peer, mean, worst = 1e3 * np.mean(theirs), 1e3 * np.mean(ours), 1e3 * max(ours)
        print(
            f"{transform:10}{len(ours):8}{peer:8.0f}{mean:8.1f}{peer / mean:7.1f}x{worst:8.0f}{max(differences):20.0e}"
        )
        if release.PYTHON:
            theirs = release.seconds_in_release("EntropyMonitor", prices, thread_count(), every=1, **settings)[2:]
            print(f"{'':10}The release takes {1e3 * np.mean(theirs):.1f}")
    peak, _ = peak_bytes(lambda: EntropyMonitor(STOCKS, WINDOW, threshold=THRESHOLD).update(prices[500:565]))
    print(f"Peak memory on prices in March 2020: {peak / 1e6:.0f} MB")


def alerts() -> None:
    for name, file, window, transform in (
        ("Trail counters", "burke_gilman/daily_2019.csv", 10, "none"),
        ("500 stocks, 2000 to 2024", TOP_STOCKS, WINDOW, "returns"),
        ("6,031 stocks, 2018 to 2022", ALL_STOCKS, WINDOW, "returns"),
    ):
        table = read_table(str(data_path(file)), Layout())
        curve = find_entropy(table, THRESHOLD, window=window, transform=transform)
        print(f"{name}:", ", ".join(f"{table.times[alert.step]!s:.10} {alert.direction}" for alert in curve.alerts))
    random, steps = np.random.default_rng(0), np.arange(QUIET_STEPS)[:, None]
    factors = random.standard_normal((QUIET_STEPS, 10)).repeat(5, axis=1)
    for name, values in {
        "4 series of noise": random.standard_normal((QUIET_STEPS, 4)),
        "50 series of noise": random.standard_normal((QUIET_STEPS, 50)),
        "8 sines": np.sin(2 * np.pi * steps / [12, 12, 24, 24, 24, 48, 48, 48] + np.arange(8)),
        "10 steady groups of 5, r = 0.8": 2 * factors + random.standard_normal(factors.shape),
    }.items():
        counts = {window: len(find_entropy(values, THRESHOLD, window=window).alerts) for window in (10, WINDOW)}
        print(f"{name}: alerts in {QUIET_STEPS:,} steps, by window: {counts}")


if __name__ == "__main__":
    run_parts(speed, alerts)
