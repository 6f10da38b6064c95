"""Each function and monitor on small and oddly shaped input: `python -m benchmarks.functions [PART[:FUNCTION] ...]`.

The NumPy lines beside them check nothing and allow no gaps.
"""

import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view

import comove
from benchmarks.harness import heading, row, run_parts, timed
from benchmarks.pair_data import generate
from comove.base.arrays import Floats

THRESHOLD, WINDOW, LENGTH, LAGS = 0.8, 60, 8, 5
# Steps x series.
SHAPES = [(365, 4), (1000, 100), (1_000_000, 3), (20, 10_000), (20, 300_000), (1000, 3000)]
FORMS: dict[str, Callable[[Floats], Any]] = {
    "C order": np.asarray,
    "Fortran order": np.asfortranarray,
    "float32": lambda values: values.astype(np.float32),
    "pandas": pd.DataFrame,
    "Polars": partial(pl.DataFrame, orient="row"),
}


def _units(values: Floats) -> Floats:
    centred = values - values.mean(axis=0)
    return centred / np.sqrt(np.einsum("ij,ij->j", centred, centred))


def _pairs(values: Floats) -> Any:
    return np.flatnonzero(np.abs(np.corrcoef(values, rowvar=False)) >= THRESHOLD)


def _outliers(values: Floats) -> Any:
    matrix = np.corrcoef(values, rowvar=False)
    np.fill_diagonal(matrix, -1)
    return np.argsort(matrix.max(axis=1))[:10]


def _lagged(values: Floats) -> Any:
    """Of the last window, at its best lag."""
    latest = _units(values[LAGS:])
    sizes = np.abs([_units(values[LAGS - lag :][:WINDOW]).T @ latest for lag in range(LAGS + 1)]).max(axis=0)
    return np.flatnonzero(np.maximum(sizes, sizes.T) >= THRESHOLD)


def _residuals(values: Floats) -> Any:
    factor = _units(values.mean(axis=1, keepdims=True))
    return _pairs(values - factor @ (factor.T @ values))


def _each_window(job: Callable[[Floats], Any], length: int, values: Floats) -> Any:
    return [job(values[stop - length : stop]) for stop in range(length, len(values) + 1)]


def _similar(values: Floats) -> Any:
    units = _units(values)
    return np.argsort(units[:, 0] @ units)[-10:]


def _pursuit(values: Floats) -> Any:
    units, picks = _units(values), []
    target = residual = units[:, 0]
    for _ in range(min(10, units.shape[1] - 1)):
        picks.append(1 + np.abs(residual @ units[:, 1:]).argmax())
        residual = target - units[:, picks] @ np.linalg.lstsq(units[:, picks], target)[0]
    return picks


def _discords(values: Floats) -> Any:
    starts = np.arange(len(values) - LENGTH + 1)
    overlapping, found = np.abs(starts[:, None] - starts) < LENGTH, []
    for column in values.T:
        units = _units(sliding_window_view(column, LENGTH).T)
        found.append(np.where(overlapping, -1, units.T @ units).max(axis=1).argmin())
    return found


def _index(data: Any) -> None:
    with tempfile.TemporaryDirectory() as folder:
        comove.build_index(data, f"{folder}/index")


class Job(NamedTuple):
    """`fits` says which steps and series comove is timed on, and `plain_fits` which NumPy is."""

    ours: Callable[[Any], Any]
    plain: Callable[[Floats], Any] | None = None
    fits: Callable[[int, int], bool] = lambda steps, series: True
    plain_fits: Callable[[int, int], bool] = lambda steps, series: True


def _squared(steps: int, series: int) -> bool:
    return series <= 10_000


def _slides(steps: int, series: int) -> bool:
    return WINDOW < steps <= 1000 and series <= 100


_sliding = partial(_each_window, _pairs, WINDOW)
_sliding_pairs = partial(comove.find_pairs, threshold=THRESHOLD, window=WINDOW)

JOBS = {
    "find_pairs": Job(partial(comove.find_pairs, threshold=THRESHOLD), _pairs, _squared),
    "find_pairs, sliding": Job(_sliding_pairs, _sliding, _slides),
    "find_pairs, sliding, lags": Job(
        partial(_sliding_pairs, max_lag=LAGS), partial(_each_window, _lagged, WINDOW + LAGS), _slides
    ),
    "find_pairs, sliding, remove": Job(
        partial(_sliding_pairs, remove="mean"), partial(_each_window, _residuals, WINDOW), _slides
    ),
    "find_entropy": Job(partial(comove.find_entropy, threshold=THRESHOLD, window=WINDOW), _sliding, _slides),
    "find_clusters": Job(partial(comove.find_clusters, threshold=THRESHOLD), _pairs, _squared),
    "find_outliers": Job(comove.find_outliers, _outliers, _squared),
    "find_outliers, sliding": Job(partial(comove.find_outliers, window=WINDOW), _sliding, _slides),
    "find_similar": Job(lambda data: comove.find_similar(data, getattr(data, "columns", [0])[0]), _similar),
    "pursue": Job(lambda data: comove.pursue(data, getattr(data, "columns", [0])[0]), _pursuit),
    "find_discords": Job(
        partial(comove.find_discords, length=LENGTH),
        _discords,
        lambda steps, series: steps <= 1000,
        lambda steps, series: series * (steps**2 + 10_000) < 2e8,
    ),
    "find_cointegration": Job(
        lambda data: comove.find_cointegration(data, THRESHOLD if data.shape[1] > 100 else None),
        fits=lambda steps, series: steps >= 30,
    ),
    "build_index": Job(_index),
}


def milliseconds(function: Callable[[], Any]) -> float:
    function()
    once, _ = timed(function)
    return 1e3 * min(once, timed(function, 5)[0] if once < 0.05 else once)


def _cell(ours: float, plain: float | None) -> str:
    return f"{ours:,.{int(ours < 100)}f}" + (f" ({plain:,.{int(plain < 100)}f})" if plain else "")


def shapes(only: str = "") -> None:
    heading("Milliseconds (NumPy)", *(f"{series:,} x {steps:,}" for steps, series in SHAPES))
    inputs = [generate("returns", *shape, THRESHOLD) for shape in SHAPES]
    for name, job in JOBS.items():
        if only in name:
            row(f"`{name}`", *(_race(job, values, values) if job.fits(*values.shape) else "" for values in inputs))


def forms(only: str = "") -> None:
    heading("Milliseconds (NumPy)", *FORMS)
    values = generate("returns", *SHAPES[-1], THRESHOLD)
    inputs = [form(values) for form in FORMS.values()]
    for name, job in JOBS.items():
        if only in name and job.fits(*values.shape):
            row(f"`{name}`", *(_race(job, data, values) for data in inputs))


def _race(job: Job, data: Any, values: Floats) -> str:
    plain = job.plain if job.plain_fits(*values.shape) else None
    return _cell(milliseconds(lambda: job.ours(data)), plain and milliseconds(lambda: plain(np.asarray(data))))


def monitors() -> None:
    """A step at a time, once the window is full. NumPy is handed the window, and for entropy only finds pairs."""
    counts, steps = (4, 100, 1000), 100
    heading("Microseconds a step (NumPy)", *(f"{series:,} series" for series in counts))
    inputs = [generate("returns", WINDOW + steps, series, THRESHOLD) for series in counts]
    for name, options, plain in (
        ("PairMonitor", {"threshold": THRESHOLD}, _pairs),
        ("PairMonitor", {"threshold": THRESHOLD, "max_lag": LAGS}, _lagged),
        ("PairMonitor", {"threshold": THRESHOLD, "remove": "mean"}, _residuals),
        ("EntropyMonitor", {"threshold": THRESHOLD}, _pairs),
        ("OutlierMonitor", {}, _outliers),
    ):
        cells, length = [], WINDOW + LAGS * (plain is _lagged)
        for values in inputs:
            monitor = getattr(comove, name)(values.shape[1], WINDOW, **options)
            monitor.update(values[:length])
            ours = milliseconds(partial(_step_by_step, monitor, values[WINDOW:])) / steps
            windows = steps - LAGS if values.shape[1] <= 100 else 1
            theirs = milliseconds(partial(_each_window, plain, length, values[: length + windows - 1])) / windows
            cells.append(_cell(1e3 * ours, 1e3 * theirs))
        row(", ".join([f"`{name}`", *options.keys() - {"threshold"}]), *cells)


def _step_by_step(monitor: Any, values: Floats) -> None:
    for step in values:
        monitor.update(step)


def rolling() -> None:
    """A few long series, where pandas takes every window at once."""
    frame = pd.DataFrame(generate("returns", 5000, 3, THRESHOLD))
    ours = milliseconds(partial(comove.find_pairs, frame, THRESHOLD, window=WINDOW))
    print(f"\n3 x 5,000, sliding: {ours:,.0f} ms; pandas {milliseconds(lambda: frame.rolling(WINDOW).corr()):.0f} ms")


if __name__ == "__main__":
    run_parts(shapes, forms, monitors, rolling)
