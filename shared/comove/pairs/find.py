"""Pairs in an array or a frame, in one call."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from comove.arrays import Array, Floats, Ints
from comove.errors import InputError, require_count
from comove.pairs.monitor import PairMonitor
from comove.pairs.summary import PairSummary
from comove.prepare import Transform, steps_used
from comove.table import Table, as_table


@dataclass(frozen=True)
class FoundPairs:
    """One entry per pair and window. `time`, `a` and `b` are a frame's labels, or positions in an array.

    With `max_lag`, `b` follows `a` by `lag` steps.
    """

    time: Array
    a: Array
    b: Array
    correlation: Floats
    summary: PairSummary
    lag: Ints | None = None

    def __len__(self) -> int:
        return len(self.correlation)

    def to_dict(self) -> dict[str, Array]:
        """The columns, as `pandas.DataFrame` and `polars.DataFrame` take them."""
        columns = {"time": self.time, "a": self.a, "b": self.b, "correlation": self.correlation}
        return columns if self.lag is None else columns | {"lag": self.lag}


def window_for(table: Table, window: int | None, every: int, transform: Transform, max_lag: int = 0) -> tuple[int, int]:
    """`window` and `every` for a table, all of which is one window unless `window` says otherwise."""
    steps, series = table.values.shape
    require_count("max_lag", max_lag, 0)
    usable = steps - steps_used(transform) - max_lag
    if series < 2:
        raise InputError(f"at least two series are needed, one per column; found {series}")
    if usable < (window or 2):
        after = f", and the transform '{transform}' uses up one" if steps_used(transform) else ""
        after += f", and lags use up {max_lag}" if max_lag else ""
        raise InputError(f"a window needs {window or 'at least 2'} steps; there are only {steps}{after}")
    return (usable, usable) if window is None else (window, every)


def monitor_for(table: Table, window: int | None, every: int, transform: Transform, **options: Any) -> PairMonitor:
    steps, series = table.values.shape
    window, every = window_for(table, window, every, transform, options.get("max_lag", 0))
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

    Without `window`, all the data is one window. `options` are those of `PairMonitor`.

    >>> found = find_pairs([[1, 8, 0], [2, 6, 5], [3, 4, 1], [4, 2, 2]], threshold=0.9)
    >>> found.a.tolist(), found.b.tolist(), found.correlation.round(6).tolist()
    ([0], [1], [-1.0])
    """
    table = as_table(data)
    monitor = monitor_for(table, window, every, transform, threshold=threshold, **options)
    windows = monitor.update(table.values, opens=table.opens)
    return FoundPairs(
        np.repeat(table.times[[pairs.step for pairs in windows]], [len(pairs) for pairs in windows]),
        table.names[np.concatenate([pairs.a for pairs in windows])],
        table.names[np.concatenate([pairs.b for pairs in windows])],
        np.concatenate([pairs.correlation for pairs in windows]),
        monitor.summary,
        np.concatenate([pairs.lag for pairs in windows]) if monitor.settings.max_lag else None,
    )
