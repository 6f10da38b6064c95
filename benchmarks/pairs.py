"""The pair engine beside its peers: `COMOVE_DATA=... python -m benchmarks.pairs [PART ...]`.

The parts are headline, table, planner, crash, recall, lags and growth. `table:3-9,12` runs some rows of the table, and
likewise `planner`; `growth:50000` runs one size. If `COMOVE_RELEASE` names the Python of another installation, that
is timed too.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

import comove
from benchmarks import pair_lags, pair_recall, release
from benchmarks.harness import heading, peak_bytes, row, run_parts
from benchmarks.pair_race import WARM_UP, Cell, Run, agreement, peers_for, run_comove, run_peer
from benchmarks.real_data import has_data
from comove.base.arrays import Floats

HEADLINE = Cell("returns", 50_000, 3616, 32, 0.9, 2)
STOCKS = 4000  # More than there are, so all of them.
_SHAPE = "Data", "Series", "Window", "Every", "r", "Threads"

TABLE = [
    Cell("returns", 1000, 64, 1, 0.7, 1, 128),
    Cell("returns", 1000, 3616, 32, 0.9, 2, 64),
    Cell("returns", 3000, 256, 8, 0.8, 1, 32),
    Cell("returns", 10_000, 64, 32, 0.8, 1),
    Cell("returns", 10_000, 256, 1, 0.7, 2, 32),
    Cell("returns", 10_000, 256, 8, 0.7, 1),
    Cell("returns", 10_000, 1024, 32, 0.7, 2),
    Cell("returns", 10_000, 1024, 32, 0.8, 2),
    Cell("returns", 10_000, 3616, 1, 0.95, 1, 32),
    Cell("returns", 50_000, 256, 32, 0.8, 2, 8),
    Cell("returns", 50_000, 1024, 8, 0.95, 1, 8),
    Cell("prices", 1000, 256, 8, 0.7, 2, 64),
    Cell("prices", 1000, 1024, 32, 0.9, 1, 64),
    Cell("prices", 10_000, 64, 32, 0.95, 2),
    Cell("prices", 10_000, 64, 32, 0.8, 2, 8),
    Cell("prices", 10_000, 256, 1, 0.9, 1, 32),
    Cell("prices", 10_000, 256, 32, 0.7, 2, 8),
    Cell("prices", 10_000, 1024, 8, 0.8, 2, 8),
    Cell("prices", 10_000, 3616, 32, 0.9, 2),
    Cell("prices", 50_000, 1024, 32, 0.95, 2, 8),
    Cell("sensors", 1000, 64, 32, 0.9, 1, 64),
    Cell("sensors", 3000, 1024, 1, 0.7, 2, 64),
    Cell("sensors", 10_000, 256, 32, 0.9, 1),
    Cell("sensors", 10_000, 1024, 32, 0.8, 2),
    Cell("sensors", 10_000, 3616, 8, 0.95, 2),
    Cell("stock returns", STOCKS, 64, 1, 0.7, 2, 64),
    Cell("stock returns", STOCKS, 64, 32, 0.8, 1, 32),
    Cell("stock returns", STOCKS, 256, 8, 0.9, 2, 64),
    Cell("stock prices", STOCKS, 64, 32, 0.9, 2, 32),
    Cell("stock prices", STOCKS, 256, 8, 0.95, 1, 64),
    Cell("stock prices", STOCKS, 1024, 1, 0.8, 2, 32),
    Cell("returns", 10_000, 64, 1, 0.8, 1),
    Cell("returns", 10_000, 256, 1, 0.9, 2),
    Cell("returns", 10_000, 1024, 1, 0.8, 1),
    Cell("prices", 10_000, 256, 1, 0.95, 2),
    Cell("prices", 10_000, 1024, 1, 0.95, 1),
    Cell("sensors", 10_000, 256, 1, 0.95, 1),
    Cell("sensors", 10_000, 1024, 1, 0.9, 2),
    Cell("stock returns", STOCKS, 64, 1, 0.9, 2),
    Cell("stock returns", STOCKS, 256, 1, 0.8, 1),
    Cell("stock prices", STOCKS, 256, 1, 0.97, 1),
]


def milliseconds(run: Run | None) -> str:
    """A star marks a time that was scaled up from a sample of the bands."""
    return f"{1e3 * run.mean:,.{int(run.mean < 0.1) + int(run.mean < 0.003)}f}{'*' * (run.share < 1)}" if run else ""


def _chosen(rows: str) -> Iterator[Cell]:
    for first, _, last in (span.partition("-") for span in rows.split(",")):
        yield from (cell for cell in TABLE[int(first) - 1 : int(last or first)] if has_data() or not cell.is_real)


def _named(cell: Cell, values: Floats) -> tuple[object, ...]:
    return cell.kind, f"{values.shape[1]:,}", f"{cell.window:,}", cell.every, cell.threshold, cell.threads


def run_release(cell: Cell, values: Floats) -> Run | None:
    if not release.PYTHON:
        return None
    shape = {"window": cell.window, "every": cell.every, "threshold": cell.threshold}
    return Run(release.seconds_in_release("PairMonitor", values, cell.threads, **shape)[WARM_UP:])


def table(rows: str = f"1-{len(TABLE)}") -> None:
    names = "corrcoef", "tiled", "incremental"
    heading(*_SHAPE, "Qualify", "Method", "auto", "Slowest", "Release", *names, "Gain", "Recall")
    worst = dict.fromkeys(names, 0.0)
    for cell in _chosen(rows):
        ours, values = run_comove(cell, values := cell.values(cycles=True)), cell.shortened(values)
        peers = {name: run_peer(name, cell, values) for name in peers_for(cell)}
        agreements = {name: agreement(ours, run) for name, run in peers.items()}
        for name, agreed in agreements.items():
            # Over years of real prices, float32 sums that are never refreshed drift enough to lose pairs.
            assert not agreed.extra or (name == "incremental" and cell.is_real), (
                f"{name} lacks {agreed.extra} of comove's pairs in {cell}"
            )
            worst[name] = max(worst[name], agreed.error)
        true, found, *_ = max(agreements.values())
        series, gain = values.shape[1], min(run.mean for run in peers.values()) / ours.mean
        row(
            *_named(cell, values),
            f"{ours.pairs / len(ours.seconds) / (series * (series - 1) / 2):.3%}",
            *(ours.method, milliseconds(ours), f"{1e3 * ours.slowest:,.1f}", milliseconds(run_release(cell, values))),
            *(*(milliseconds(peers.get(name)) for name in names), f"{gain:.2f}"),
            f"{found / true:.5f}".rstrip("0").rstrip(".") if true else "no pairs",
        )
    print("\nThe most that a peer's r differed:", ", ".join(f"{name} {error:.1e}" for name, error in worst.items()))


def planner(rows: str = f"1-{len(TABLE)}") -> None:
    """`auto` should be within 15% of the best method. Bounds are tried on smooth data, `dense` on many pairs."""
    methods = "exact", "dense", "dft", "dwt", "sketch"
    heading(*_SHAPE, "Method", "auto", *methods, "Times the best", "")
    for cell in _chosen(rows):
        ours = run_comove(cell, values := cell.values(cycles=True))
        abound, smooth = ours.pairs / len(ours.seconds) > 0.005 * values.shape[1] ** 2 / 2, "returns" not in cell.kind
        tried = [method for method in methods if {"dense": abound, "dft": smooth, "dwt": smooth}.get(method, True)]
        limit = 0.5 + 3 * sum(ours.seconds)
        runs = {method: run_comove(cell, values, limit, method=method) for method in tried}
        # Each of the two gets a second run, since a first one pays for memory that the process has never touched.
        best = min(runs, key=lambda method: runs[method].mean)
        ours = min(ours, run_comove(cell, values), key=lambda run: run.mean)
        runs[best] = min(runs[best], run_comove(cell, values, method=best), key=lambda run: run.mean)
        ratio = ours.mean / runs[best].mean
        times = (milliseconds(run) for run in (ours, *map(runs.get, methods)))
        row(*_named(cell, values), ours.method, *times, f"{ratio:.2f}", "too slow" * (ratio > 1.15))


def crash() -> None:
    """Sixty evaluations from the start of 2020's, or of twenty steps in which the market moves more."""
    heading("Data", "Market", "ms", "Slowest", "Release")
    cell, cases = Cell("returns", 10_000, 256, 1, 0.8, 2, 100), []
    for size in (4, 8):
        values = cell.values()
        values[-60:-40] += (size - 1) * values[-60:-40].mean(axis=1, keepdims=True)
        cases.append((cell, f"{size} times", values))
    if has_data():
        cell = cell._replace(kind="stock returns", series=STOCKS, evaluations=339)
        cases.append((cell, "From 20 February 2020", cell.values()))
    for cell, market, values in cases:
        seconds = release.seconds_of("PairMonitor", values, cell.threads, cell.window, 1, threshold=cell.threshold)[
            -60:
        ]
        theirs = run_release(cell, values)
        times = (
            milliseconds(Run(seconds)),
            f"{1e3 * max(seconds):.0f}",
            milliseconds(theirs and Run(theirs.seconds[-60:])),
        )
        row(cell.kind, market, *times)


def headline() -> None:
    cell, values = HEADLINE, HEADLINE.values(cycles=True)
    heading("Threads", "ms", "Release")
    for threads in (1, 2):
        ours = run_comove(cell := cell._replace(threads=threads), values)
        row(threads, milliseconds(ours), milliseconds(run_release(cell, cell.shortened(values))))
    # Tracing memory slows Python down, so that is a run of its own.
    peak, _ = peak_bytes(partial(run_comove, cell, values[: cell.window + 3 * cell.every]))
    heading("", "ms", "Times comove's", "Pairs found", "Largest difference in r", "Peak GB")
    row(f"comove ({ours.method})", milliseconds(ours), 1, "", "", f"{peak / 1e9:.2f}")
    for name, evaluations in (("incremental", 8), ("tiled", 1)):
        fewer = values[: cell.window + (WARM_UP + evaluations) * cell.every]
        run = run_peer(name, cell, fewer)
        agreed = agreement(ours, run)
        found, times = f"{agreed.found:,} of {agreed.true:,}", f"{run.mean / ours.mean:,.1f}"
        row(name, milliseconds(run), times, found, f"{agreed.error:.0e}", f"{run.held / 1e9:.2f}")
    # An update costs the same at any window, and a short one lets all the sums be set up in seconds.
    run = run_peer("incremental", cell._replace(window=256), values[: 256 + (WARM_UP + 4) * cell.every], whole=True)
    row("incremental, all bands, window 256", milliseconds(run), f"{run.mean / ours.mean:,.1f}", "", "", "")
    print(f"\nnp.corrcoef was not run: its matrix alone takes {8 * cell.series**2 / 1e9:.0f} GB.")


def growth(sizes: str = "50000,100000,200000,400000") -> None:
    heading("Series", "First window, s", "ms", "Pairs", "Peak GB")
    for series in map(int, sizes.split(",")):
        cell = Cell("returns", series, 256, 8, 0.9, 2, 3)
        peak, run = peak_bytes(partial(run_comove, cell, cell.values(cycles=True)))
        pairs = run.pairs // len(run.seconds)
        row(f"{series:,}", f"{run.first:.1f}", milliseconds(run), f"{pairs:,}", f"{peak / 1e9:.2f}")


def recall() -> None:
    heading("Data", "Series", "Window", "r", "Seeds", "Method", "Pairs near the threshold", "Found", "Recall")
    for cell, method, seeds in pair_recall.CASES:
        true, found = np.sum([pair_recall.near_threshold(cell, method, seed) for seed in range(seeds)], axis=0)
        shape = f"{cell.series:,}", f"{cell.window:,}", cell.threshold
        row(cell.kind, *shape, seeds, method, f"{true:,}", f"{found:,}", f"{found / true:.5f}")


def lags() -> None:
    heading("Data", "Series", "Window", "r", "Method", "ms", "Tiled, per lag", "Gain", "Pairs found", "Other lag")
    for cell in pair_lags.CELLS:
        ours, theirs, true, found, other_lag = pair_lags.race(cell)
        shape = f"{cell.series:,}", f"{cell.window:,}", cell.threshold
        times = milliseconds(ours), milliseconds(theirs), f"{theirs.mean / ours.mean:.1f}"
        row(cell.kind, *shape, ours.method, *times, f"{found:,} of {true:,}", other_lag)


def load_kernels() -> None:
    """So that no timing includes compiling, or reading the cache."""
    for every in (1, 8):
        cell = Cell("prices", 1500, 40, every, 0.8, 1, 1)
        values = cell.values()
        for name in peers_for(cell):
            run_peer(name, cell, values)
    for method in ("exact", "dense", "dft", "sketch"):
        comove.find_pairs(Cell("prices", 6000, 40, 8, 0.95, 1, 0).values(), 0.95, window=40, every=8, method=method)
    for kind, method in (("prices", "dwt"), ("returns", "exact"), ("returns", "sketch")):
        run_comove(cell := Cell(kind, 3000, 256, 1, 0.9, 1, 40), cell.values(), method=method)


if __name__ == "__main__":
    load_kernels()
    run_parts(headline, table, planner, crash, recall, lags, growth)
