"""What removing the mean costs and saves: `COMOVE_DATA=... python -m benchmarks.pair_residuals [PART ...]`.

The parts are cost, structure and crash. `cost:2` runs one row.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

import comove
from benchmarks.harness import heading, row, run_parts, timed
from benchmarks.pair_data import generate
from benchmarks.real_data import TOP_STOCKS, data_path, float_columns, has_data, returns_of, stock_closes
from comove.base.arrays import Floats
from comove.pairs.filters.proposal import Request
from comove.pairs.filters.settings import METHODS, PairSettings
from comove.pairs.hysteresis import Hysteresis
from comove.windows.window import Window

_WARM_UP = 2


class Case(NamedTuple):
    """`leaving` series go silent at each evaluation. The bounds are left out where they would check every pair."""

    kind: str
    series: int
    window: int
    every: int
    evaluations: int
    methods: Sequence[str] = METHODS
    leaving: int = 0
    max_lag: int = 0


_FOR_NOISE = ("auto", "exact", "dense", "sketch")
CASES = [
    Case("returns", 10_000, 1024, 32, 16, _FOR_NOISE),
    Case("returns", 10_000, 1024, 32, 3, ("statstream",)),
    Case("returns", 10_000, 1024, 32, 16, _FOR_NOISE, leaving=5),
    Case("returns", 10_000, 3616, 32, 8, ("exact", "sketch"), leaving=5),
    Case("prices", 10_000, 1024, 32, 6, ("auto", "exact", "dense", "dft", "dwt")),
    Case("returns", 3000, 256, 32, 8, _FOR_NOISE, max_lag=8),
    Case("all stocks", 6031, 60, 1, 20),
    Case("top stocks", 500, 60, 1, 300),
]


def _values(case: Case) -> Floats:
    steps = case.window + case.max_lag + (_WARM_UP + case.evaluations) * case.every
    if case.kind == "all stocks":
        with np.errstate(all="ignore"):
            return returns_of(stock_closes())[800:][:steps]
    if case.kind == "top stocks":
        return returns_of(float_columns(pl.read_parquet(data_path(TOP_STOCKS))))[-steps:]
    values = generate(case.kind, steps, case.series, 0.9)
    for series in range(case.leaving * (_WARM_UP + case.evaluations)):
        values[case.window + series // case.leaving * case.every :, series] = np.nan
    return values


def _without_mean(values: Floats) -> Floats:
    """Regressed once over all the steps, so that a plain run finds about the pairs that `remove` does."""
    known = np.ma.masked_invalid(values)
    centred = known - known.mean(axis=0)
    mean = centred.mean(axis=1, keepdims=True)
    return np.asarray((centred - mean * (centred * mean).mean(axis=0) / (mean**2).mean()).filled(np.nan))


def _in_turn(case: Case, runs: Sequence[tuple[Callable[[Floats], Any], Floats]]) -> list[tuple[float, float]]:
    """For each way to take a block, its milliseconds and its results an evaluation. They take turns."""
    first, figures = case.window + case.max_lag, np.zeros((len(runs), 2))
    for update, values in runs:
        update(values[: first + _WARM_UP * case.every])
    for evaluation in range(_WARM_UP, _WARM_UP + case.evaluations):
        for index, (update, values) in enumerate(runs):
            seconds, [result] = timed(partial(update, values[first + evaluation * case.every :][: case.every]))
            figures[index] += 1000 * seconds, len(result) if isinstance(result, comove.Pairs) else 0
    return [(milliseconds, pairs) for milliseconds, pairs in figures / case.evaluations]


def cost(only: str | None = None) -> None:
    heading("Data", "Method", "Pairs", "ms", "Pairs, removed", "ms", "Ratio", "Pairs, alike", "Ratio to alike")
    for case in CASES if only is None else [CASES[int(only)]]:
        if "stocks" in case.kind and not has_data():
            continue
        values = _values(case)
        inputs = [(None, values), ("mean", values), (None, _without_mean(values))]
        label = f"{case.kind}, {case.series:,} x {case.window:,} every {case.every}"
        label += f", {case.leaving} leaving" * bool(case.leaving) + f", lags to {case.max_lag}" * bool(case.max_lag)
        for method in case.methods:
            options: dict[str, Any] = {"threshold": 0.9, "method": method, "max_lag": case.max_lag, "max_gap": 0}
            monitor = partial(comove.PairMonitor, case.series, case.window, case.every, **options)
            plain, removed, alike = _in_turn(case, [(monitor(remove=what).update, some) for what, some in inputs])
            both = (text for ms, pairs in (plain, removed) for text in (f"{pairs:,.0f}", f"{ms:,.1f}"))
            row(
                label, method, *both, f"{removed[0] / plain[0]:.2f}", f"{alike[1]:,.0f}", f"{removed[0] / alike[0]:.2f}"
            )


def structure() -> None:
    heading("Data", "Entropy, ms", "Removed", "Ratio", "Clusters, ms", "Removed", "Ratio")
    for case in CASES[-2:]:
        values, whats = _values(case), (None, "mean")
        monitors = [comove.EntropyMonitor(case.series, case.window, threshold=0.8, remove=what) for what in whats]
        entropy = [ms for ms, _ in _in_turn(case, [(monitor.update, values) for monitor in monitors])]
        clusters = [1000 * timed(partial(comove.find_clusters, values, 0.8, remove=what), 3)[0] for what in whats]
        row(case.kind, *(text for a, b in (entropy, clusters) for text in (f"{a:.1f}", f"{b:.1f}", f"{b / a:.2f}")))


def crash() -> None:
    """Alerts on the returns of the 500 stocks in March 2020, at window 60."""
    frame = pl.read_parquet(data_path(TOP_STOCKS))
    months, closes = np.asarray(frame[:, 0], "datetime64[M]"), float_columns(frame)
    heading("Threshold", "Remove", "Formed", "Broken", "Alerts")
    for threshold in (0.8, 0.9):
        for remove in (None, "mean"):
            settings = PairSettings(window=60, threshold=threshold, transform="returns", remove=remove)
            window, formed, broken = Window(settings, closes.shape[1]), 0, 0
            hysteresis = Hysteresis(settings, window, window)
            for step in window.feed(closes):
                changes = hysteresis.update(Request("exact"))
                if months[step] == np.datetime64("2020-03"):
                    formed, broken = formed + len(changes.formed), broken + len(changes.fell) + len(changes.sat_out)
            row(threshold, remove or "nothing", f"{formed:,}", f"{broken:,}", f"{formed + broken:,}")


if __name__ == "__main__":
    run_parts(cost, structure, crash)
