"""The outliers of an array or a frame, in one call."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from comove.base.arguments import checked
from comove.base.arrays import Array, Floats
from comove.outliers.monitor import OutlierMonitor
from comove.tables.absence import account_for_absences
from comove.tables.lengths import Length, in_steps, steps_of
from comove.tables.lookup import window_for
from comove.tables.results import Result
from comove.tables.table import Table, as_table
from comove.windows.attendance import Attendance
from comove.windows.transforms import Transform


@dataclass(frozen=True, repr=False)
class FoundOutliers(Result):
    """One entry per outlier and window. `time`, `series` and `neighbor` are a frame's labels, or positions."""

    time: Array
    series: Array
    distance: Floats
    neighbor: Array
    correlation: Floats
    attendance: Attendance
    zone: str | None = None

    def to_dict(self) -> dict[str, Array]:
        return {name: getattr(self, name) for name in ("time", "series", "distance", "neighbor", "correlation")}


def outlier_monitor_for(
    table: Table, window: Length | None, every: Length, transform: Transform, **options: Any
) -> OutlierMonitor:
    length, stride = steps_of(table, window=window, every=every)
    length, stride = window_for(table, length, stride, transform)
    return OutlierMonitor(len(table.names), length, stride, transform=transform, **in_steps(table, **options))


@checked
def find_outliers(
    data: Any,
    top: int = 10,
    *,
    window: Length | None = None,
    every: Length = 1,
    transform: Transform = "none",
    **options: Any,
) -> FoundOutliers:
    """The `top` series of an array (steps x series) or a pandas or Polars frame that are least like any other.

    Without `window`, all the data is one window. `options` are those of `OutlierMonitor`.

    >>> found = find_outliers([[1, 2, 4], [2, 4, 1], [3, 7, 1], [4, 8, 4]], top=1)
    >>> found.series.tolist(), found.neighbor.tolist(), found.distance.round(3).tolist()
    ([2], [0], [2.828])

    After Ramaswamy, Rastogi and Shim, "Efficient algorithms for mining outliers from large data sets" (2000).
    """
    table = as_table(data)
    monitor = outlier_monitor_for(table, window, every, transform, top=top, **options)
    windows = monitor.update(table.values, elapsed=table.elapsed)
    steps, series, distance, neighbor, correlation = (
        np.concatenate(column)
        for column in zip(
            *((np.full(len(w), w.step), w.series, w.distance, w.neighbor, w.correlation) for w in windows), strict=True
        )
    )
    account_for_absences(monitor.attendance, table)
    return FoundOutliers(
        table.times[steps],
        table.names[series],
        distance,
        table.names[neighbor],
        correlation,
        monitor.attendance,
        table.zone,
    )
