"""The discords of whole arrays and frames."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from comove.arrays import Array, Floats, Ints
from comove.discords.monitor import Discord, DiscordMonitor
from comove.discords.settings import (
    DEFAULT_NOISE_FLOOR,
    checked_gap,
    checked_metric,
    checked_window,
    non_negative,
)
from comove.errors import InputError, require_count
from comove.kernels.discord_distance import SHAPE_ROWS, VALUE, Metric
from comove.kernels.discord_search import whole_series
from comove.prepare import Preparer
from comove.table import as_table
from comove.threads import run_tasks


@dataclass(frozen=True)
class Discords:
    """A row per discord, in order of `time`, then series, then rank.

    `start` and `neighbor` are 0-based steps. `time` is that of the window's last step.
    """

    time: Array
    series: Array
    start: Ints
    start_time: Array
    distance: Floats
    neighbor: Ints

    def __len__(self) -> int:
        return len(self.start)


def find_discords(
    data: Any,
    length: int,
    *,
    top: int = 1,
    window: int | None = None,
    noise_floor: float = DEFAULT_NOISE_FLOOR,
    min_deviation: float = 0.0,
    normalize: bool = True,
    epsilon: float = 0.0,
    max_gap: int | None = None,
) -> Discords:
    """The `top` discords, none overlapping another, of each series in an array or a frame.

    With a `window`, it slides, and a series has rows whenever its discords change. A series whose holes
    leave no subsequence with a neighbour has no rows. The other settings are `DiscordMonitor`'s.

    >>> import numpy as np
    >>> values = np.sin(np.arange(1000) / 5)
    >>> values[800:810] = 0
    >>> found = find_discords(values, length=30)
    >>> 770 < int(found.start[0]) < 810
    True

    Discords are from Keogh, Lin and Fu, "HOT SAX: Efficiently Finding the Most Unusual Time Series
    Subsequence", ICDM 2005.
    """
    table = as_table(data)
    steps, series = table.values.shape
    metric = checked_metric(length, noise_floor, min_deviation, normalize)
    require_count("top", top, 1)
    epsilon, gap = non_negative("epsilon", epsilon), checked_gap(max_gap, length)
    if steps < 2 * length:
        raise InputError(
            f"discords of length {length} need at least {2 * length} steps, but there are {steps}"
        )
    size = checked_window(steps if window is None else window, length, 2)
    if size > steps:
        raise InputError(f"window is {size}, but there are only {steps} steps")

    def search(column: int) -> list[Discord]:
        values = table.values[:, column, None]
        if window is None:
            return _in_whole(Preparer(1, "none", gap).apply(values)[:, 0], metric, top, epsilon)
        monitor = DiscordMonitor(
            length,
            window,
            top=top,
            noise_floor=noise_floor,
            min_deviation=min_deviation,
            normalize=normalize,
            epsilon=epsilon,
            max_gap=gap,
        )
        return monitor.update(values)

    found = run_tasks(search, range(series), work=table.values.size * size)
    columns = np.repeat(np.arange(series), [len(discords) for discords in found])
    rows = np.array([discord for discords in found for discord in discords], np.float64).reshape(-1, 4)
    order = np.argsort(rows[:, 0], kind="stable")
    step, start, neighbor = (rows[order, field].astype(np.int64) for field in (0, 1, 3))
    return Discords(
        table.times[step], table.names[columns[order]], start, table.times[start], rows[order, 2], neighbor
    )


def _in_whole(values: Floats, metric: Metric, top: int, epsilon: float) -> list[Discord]:
    shapes = np.empty((SHAPE_ROWS, len(values)))
    shapes[VALUE] = values
    top = min(top, len(values) // metric.length)
    found, distances = np.empty((2, top), np.int64), np.empty(top)
    count = whole_series(shapes, metric, epsilon, found, distances)
    return [
        Discord(len(values) - 1, found[0, rank], distances[rank], found[1, rank]) for rank in range(count)
    ]
