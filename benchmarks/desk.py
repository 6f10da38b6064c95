"""A risk desk's questions, against the scripts that one would write: `python -m benchmarks.desk [speed[:JOB] | drift]`.

The scripts allow no gaps. Each is timed on the first few windows, and comove on enough to include its upkeep.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse.csgraph import connected_components
from scipy.stats import rankdata
from statsmodels.tsa.stattools import coint

import comove
from benchmarks.harness import heading, row, run_parts, timed
from benchmarks.pair_data import generate
from benchmarks.real_data import TOP_STOCKS, data_path, returns_of
from comove.base.arrays import Floats
from comove.pairs.drift import Drift, DriftSettings

THRESHOLD, HEDGES, FACTORS, TOP, LAGS = 0.8, 5, 3, 5, 5
Script = Callable[[Floats, int], Any]


def _windows(values: Floats, window: int) -> Iterator[Floats]:
    return (values[stop - window : stop] for stop in range(window, len(values) + 1))


def _each(function: Callable[[Floats], Any], more: int = 0) -> Script:
    return lambda values, window: [function(some) for some in _windows(values, window + more)]


def _units(values: Floats) -> Floats:
    centred = values - values.mean(axis=0)
    return centred / np.linalg.norm(centred, axis=0)


def _pairs(values: Floats) -> Any:
    return np.nonzero(np.triu(np.abs(np.corrcoef(values, rowvar=False)) >= THRESHOLD, 1))


def _against(values: Floats) -> Any:
    units = _units(values)
    return np.nonzero(np.abs(units[:, HEDGES:].T @ units[:, :HEDGES]) >= THRESHOLD)


def _against_in_pandas(values: Floats, window: int) -> Any:
    frame = pd.DataFrame(values)
    return [frame.iloc[:, HEDGES:].rolling(window).corr(frame[hedge]).abs() >= THRESHOLD for hedge in range(HEDGES)]


def _factors(values: Floats) -> Any:
    design, rest = np.column_stack([np.ones(len(values)), values[:, :FACTORS]]), values[:, FACTORS:]
    return _pairs(rest - design @ np.linalg.lstsq(design, rest)[0])


def _top(values: Floats) -> Any:
    sizes = np.abs(np.corrcoef(values, rowvar=False))
    np.fill_diagonal(sizes, 0)
    return np.argpartition(sizes, -TOP, axis=1)[:, -TOP:].copy()


def _matrix(values: Floats) -> Any:
    covariance = np.cov(values, rowvar=False)
    deviations = np.sqrt(covariance.diagonal())
    return covariance / deviations / deviations[:, None], covariance / covariance.diagonal()


def _matrix_in_pandas(values: Floats, window: int) -> Any:
    rolling = pd.DataFrame(values).rolling(window)
    return rolling.corr(), rolling.cov().div(rolling.var(), level=0)


def _lagged(values: Floats) -> Any:
    latest, best = _units(values[LAGS:]), np.zeros((values.shape[1],) * 2)
    for lag in range(1, LAGS + 1):
        np.maximum(best, np.abs(_units(values[LAGS - lag : -lag]).T @ latest), out=best)
    return np.nonzero(best >= THRESHOLD)


def _entropy(values: Floats) -> Any:
    matrix = np.corrcoef(values, rowvar=False)
    shares = np.bincount(connected_components(np.abs(matrix) >= THRESHOLD)[1]) / (count := len(matrix))
    return -(shares * np.log2(shares)).sum() / np.log2(count), (matrix.sum() - count) / count / (count - 1)


def _walk_forward(values: Floats, window: int) -> Any:
    found, levels = [], values.cumsum(axis=0)
    for stop in range(window, len(values) + 1):
        for a, b in zip(levels.T[::2], levels.T[1::2], strict=True):
            y, x = a[stop - window : stop], b[stop - window : stop]
            line = np.polyfit(x, y, 1)
            z = (a[stop : stop + 1] - np.polyval(line, b[stop : stop + 1])) / np.std(y - np.polyval(line, x), ddof=1)
            found.append((coint(y, x)[1], z))
    return found


def _our_walk(values: Floats, window: int) -> Any:
    pairs = np.arange(values.shape[1]).reshape(-1, 2)
    return comove.find_cointegration(values.cumsum(axis=0), pairs=pairs, window=window).spreads


def _find(**options: Any) -> Script:
    return lambda values, window: comove.find_pairs(values, window=window, **options)


class Job(NamedTuple):
    """`windows` are those that comove and the script are timed on, for a large set. Lags use up `more` steps."""

    ours: Script
    script: Script
    windows: tuple[int, int] = 40, 2
    more: int = 0
    largest: int = 5000


JOBS = {
    "against, pandas": Job(_find(threshold=THRESHOLD, against=range(HEDGES)), _against_in_pandas, (1000, 1000)),
    "against, NumPy": Job(_find(threshold=THRESHOLD, against=range(HEDGES)), _each(_against), (1000, 100)),
    "factors": Job(_find(threshold=THRESHOLD, remove=range(FACTORS)), _each(_factors)),
    "ranks": Job(_find(threshold=THRESHOLD, measure="spearman"), _each(lambda some: _pairs(rankdata(some, axis=0)))),
    "top": Job(_find(top=TOP), _each(_top), (10, 2)),
    "matrix, pandas": Job(comove.find_matrix, _matrix_in_pandas, largest=30),
    "matrix, NumPy": Job(comove.find_matrix, _each(_matrix), (2, 2)),
    "min_lag": Job(_find(threshold=THRESHOLD, min_lag=1, max_lag=LAGS), _each(_lagged, LAGS), (40, 1), LAGS),
    "walk forward": Job(_our_walk, _walk_forward, (20, 1)),
    "entropy": Job(lambda values, window: comove.find_entropy(values, THRESHOLD, window=window), _each(_entropy)),
}


def speed(only: str = "") -> None:
    cases = [(series, window) for series in (30, 5000) for window in (60, 250)]
    heading("ms a window: comove / script", *(f"{series:,} series, window {window}" for series, window in cases))
    for name, job in JOBS.items():
        if only in name:
            row(name, *(_race(job, series, window) if series <= job.largest else "" for series, window in cases))


def _race(job: Job, series: int, window: int) -> str:
    is_slow = job.script is _walk_forward
    counts = job.windows if series > 100 else (1000, 2 if is_slow else 1000)
    values, times = generate("returns", window + job.more + counts[0] - 1, series, THRESHOLD), []
    for function, count in zip((job.ours, job.script), counts, strict=True):
        function(values[: window + job.more + 1, :200], window)
        # Each pair costs statsmodels the same, so a sample of them is enough.
        some = values[: window + job.more + count - 1, : 100 if function is _walk_forward else None]
        seconds, _ = timed(partial(function, some, window), 3 if series < 100 else 1)
        times.append(1e3 * seconds / count * series / some.shape[1])
    return f"{times[0]:.3g} / {times[1]:,.{3 if times[1] < 1 else 1}f} ({times[1] / times[0]:.1f}x)"


def drift() -> None:
    """500 real stocks in pairs; and made-up pairs at 0.5, which hold or else fall to 0."""
    returns = returns_of(pd.read_parquet(data_path(TOP_STOCKS)).select_dtypes("number").to_numpy(float))
    pairs, random = np.arange(returns.shape[1]).reshape(-1, 2), np.random.default_rng(0)
    heading(
        "Window", "Real pairs: alerts a pair and year", "Steady pairs", "A break from 0.5 to 0: found", "Median delay"
    )
    for window in (60, 250):
        made = random.standard_normal((12 * window, 500))
        steady, broken = made.copy(), made.copy()
        steady[:, 1::2] = 0.5 * made[:, ::2] + 0.75**0.5 * made[:, 1::2]
        broken[: 10 * window] = steady[: 10 * window]
        rates = [
            sum(map(len, _divergences(each, pairs, window))) / len(pairs) / len(each) * 252
            for each in (returns, steady)
        ]
        delays = [
            min(late)
            for steps in _divergences(broken, pairs, window)
            if (late := [s - 10 * window for s in steps if s >= 10 * window])
        ]
        row(window, *(f"{rate:.3f}" for rate in rates), f"{len(delays) / len(pairs):.0%}", f"{np.median(delays):.0f}")


def _divergences(values: Floats, pairs: Any, window: int) -> Iterator[list[int]]:
    watched = comove.find_pairs(values, 1, window=window, watch=pairs).watched
    assert watched is not None
    settings = DriftSettings(window=window, entry=3, exit=1, timeout=3 * window)
    for curve in watched.correlation.reshape(-1, len(pairs)).T.tolist():
        state = Drift()
        points = enumerate((None if r != r else r for r in curve), window - 1)
        yield [step for step, r in points if state.update(settings, step, r) == "diverged"]


if __name__ == "__main__":
    run_parts(speed, drift)
