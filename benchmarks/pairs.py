"""The pair engine beside its peers: `COMOVE_DATA=... python -m benchmarks.pairs [PART ...]`.

The parts are headline, table, recall, lags and growth. `table:3-9` runs some rows of the table.
"""

from collections.abc import Iterable
from functools import partial

import numpy as np

import comove
from benchmarks import pair_lags, pair_recall
from benchmarks.harness import heading, peak_bytes, row, run_parts
from benchmarks.pair_race import WARM_UP, Cell, Run, agreement, peers_for, run_comove, run_peer
from benchmarks.real_data import has_data

# Enough evaluations to include an audit.
HEADLINE = Cell("returns", 50_000, 3616, 32, 0.9, 2, 226)
STOCKS = 4000  # More than there are, so all of them.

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
    return f"{1e3 * run.mean:,.{int(run.mean < 0.1)}f}{'*' * (run.share < 1)}" if run else ""


def table(rows: str = f"1-{len(TABLE)}") -> None:
    first, _, last = rows.partition("-")
    names = "corrcoef", "tiled", "incremental"
    heading("Data", "Series", "Window", "Every", "r", "Threads", "Qualify", "Method", "auto", *names, "Gain", "Recall")
    worst = dict.fromkeys(names, 0.0)
    for cell in TABLE[int(first) - 1 : int(last or first)]:
        if cell.kind.startswith("stock") and not has_data():
            continue
        values = cell.values()
        ours, peers = run_comove(cell, values), {name: run_peer(name, cell, values) for name in peers_for(cell)}
        agreements = {name: agreement(ours, run) for name, run in peers.items()}
        for name, agreed in agreements.items():
            assert not agreed.extra, f"{name} lacks {agreed.extra} of comove's pairs in {cell}"
            worst[name] = max(worst[name], agreed.error)
        true, found, *_ = max(agreements.values())
        series, gain = values.shape[1], min(run.mean for run in peers.values()) / ours.mean
        row(
            *(cell.kind, f"{series:,}", f"{cell.window:,}", cell.every, cell.threshold, cell.threads),
            f"{ours.pairs / len(ours.seconds) / (series * (series - 1) / 2):.3%}",
            *(ours.method, milliseconds(ours), *(milliseconds(peers.get(name)) for name in names), f"{gain:.2f}"),
            f"{found / true:.5f}".rstrip("0").rstrip(".") if true else "no pairs",
        )
    print("\nThe most that a peer's r differed:", ", ".join(f"{name} {error:.1e}" for name, error in worst.items()))


def headline() -> None:
    cell, values = HEADLINE, HEADLINE.values()
    ours = run_comove(cell, values)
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


def growth(sizes: Iterable[int] = (50_000, 100_000, 200_000, 500_000)) -> None:
    heading("Series", "First window, s", "ms", "Pairs", "Peak GB")
    for series in sizes:
        cell = Cell("returns", series, 1024, 32, 0.9, 2, 3)
        peak, run = peak_bytes(partial(run_comove, cell, cell.values()))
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


if __name__ == "__main__":
    load_kernels()
    run_parts(headline, table, recall, lags, growth)
