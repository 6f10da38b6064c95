"""Pairs in an array or a frame, in one call."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from comove.base.arrays import Array, Floats, Ints
from comove.base.errors import InputError
from comove.pairs.monitor import PairMonitor
from comove.pairs.results import PairSummary
from comove.tables.lookup import column_of, removal_for, window_for
from comove.tables.table import Table, as_table
from comove.windows.transforms import Transform


@dataclass(frozen=True)
class FoundPairs:
    """One entry per pair and window. `time`, `a` and `b` are a frame's labels, or positions in an array.

    With `max_lag`, `b` follows `a` by `lag` steps. With `watch`, `watched` has every watched pair in every window,
    as it was given, and with an r of NaN if a member sat out.
    """

    time: Array
    a: Array
    b: Array
    correlation: Floats
    summary: PairSummary
    lag: Ints | None = None
    watched: "FoundPairs | None" = None

    def __len__(self) -> int:
        return len(self.correlation)

    def to_dict(self) -> dict[str, Array]:
        """The columns, as `pandas.DataFrame` and `polars.DataFrame` take them."""
        columns = {"time": self.time, "a": self.a, "b": self.b, "correlation": self.correlation}
        return columns if self.lag is None else columns | {"lag": self.lag}


def _watched_columns(table: Table, pair: Any) -> tuple[int, int]:
    if np.shape(pair) != (2,) or pair[0] == pair[1]:
        raise InputError(f"a watched pair needs the names of two different series, not {pair!r}")
    return column_of(table, pair[0]), column_of(table, pair[1])


def monitor_for(
    table: Table,
    window: int | None,
    every: int,
    transform: Transform,
    remove: Any = None,
    watch: Sequence[Sequence[Any]] = (),
    **options: Any,
) -> PairMonitor:
    """A monitor for a table's values. `remove` and `watch` go by the table's names."""
    steps, series = table.values.shape
    window, every = window_for(table, window, every, transform, options.get("max_lag", 0))
    options |= {"remove": removal_for(table, remove), "watch": [_watched_columns(table, pair) for pair in watch]}
    return PairMonitor(series, window, every, transform=transform, steps=steps, **options)


def find_pairs(
    data: Any,
    threshold: float,
    *,
    window: int | None = None,
    every: int = 1,
    transform: Transform = "none",
    **options: Any,
) -> FoundPairs:
    """The correlated pairs of an array (steps x series) or a pandas or Polars frame.

    Without `window`, all the data is one window. `options` are those of `PairMonitor`, but `remove` and
    `watch` take a frame's names. `remove="series:mean"` is the series that is called "mean".

    >>> found = find_pairs([[1, 8, 0], [2, 6, 5], [3, 4, 1], [4, 2, 2]], threshold=0.9)
    >>> found.a.tolist(), found.b.tolist(), found.correlation.round(6).tolist()
    ([0], [1], [-1.0])
    """
    table = as_table(data)
    monitor = monitor_for(table, window, every, transform, threshold=threshold, **options)
    runs = list(monitor.runs(table.values, elapsed=table.elapsed))
    steps, counts, a, b, r, lag, watched, watched_lag = (np.concatenate(column) for column in zip(*runs, strict=True))
    times, lagged, summary = table.times[steps], monitor.settings.max_lag > 0, monitor.summary
    found = FoundPairs(np.repeat(times, counts), table.names[a], table.names[b], r, summary, lag if lagged else None)
    if not len(monitor.watch):
        return found
    a, b = table.names[np.tile(monitor.watch.T, len(steps))]
    times, lags = np.repeat(times, len(monitor.watch)), watched_lag.ravel() if lagged else None
    return replace(found, watched=FoundPairs(times, a, b, watched.ravel(), summary, lags))
