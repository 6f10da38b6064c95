"""The entropy curve of an array or a frame, in one call."""

from dataclasses import dataclass, replace
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np

from comove.base.arguments import checked
from comove.base.arrays import Array, Floats, Ints
from comove.entropy.monitor import EntropyAlert, EntropyMonitor
from comove.tables.absence import account_for_absences
from comove.tables.lengths import Length, in_steps, steps_of
from comove.tables.lookup import removal_for, window_for
from comove.tables.results import Result
from comove.tables.table import Table, as_table
from comove.windows.attendance import Attendance
from comove.windows.gaps import as_elapsed
from comove.windows.transforms import Transform

_VALUES_AT_ONCE = 1 << 16
COLUMNS = "entropy", "clusters", "series", "share", "mean_correlation"
row_of = attrgetter("step", *COLUMNS)


@dataclass(frozen=True, repr=False)
class EntropyCurve(Result):
    """One entry per window. `time` is its last step: a frame's label, or a position in an array.

    An alert has times and names, beside its steps and members, which are positions in `step_times` and `names`.
    """

    time: Array
    entropy: Floats
    clusters: Ints
    series: Ints
    share: Floats
    mean_correlation: Floats
    alerts: list[EntropyAlert]
    step_times: Array
    names: Array
    attendance: Attendance
    zone: str | None = None

    def to_dict(self) -> dict[str, Array]:
        return {name: getattr(self, name) for name in ("time", *COLUMNS)}


def entropy_monitor_for(
    table: Table, window: Length, every: Length, transform: Transform, remove: Any = None, **options: Any
) -> EntropyMonitor:
    length, stride = steps_of(table, window=window, every=every)
    length, stride = window_for(table, length, stride, transform)
    options = in_steps(table, remove=removal_for(table, remove), **options)
    return EntropyMonitor(len(table.names), length, stride, transform=transform, **options)


@checked
def find_entropy(
    data: Any, threshold: float, *, window: Length, every: Length = 1, transform: Transform = "none", **options: Any
) -> EntropyCurve:
    """Structural entropy in each window of an array (steps x series) or a pandas or Polars frame.

    `options` are those of `EntropyMonitor`, but `remove` is as in `find_pairs`.

    >>> curve = find_entropy([[1, 8, 0], [2, 6, 5], [3, 4, 1], [4, 2, -3]], threshold=0.9, window=3)
    >>> curve.time.tolist(), curve.entropy.round(3).tolist(), curve.clusters.tolist()
    ([2, 3], [0.918, 0.0], [2, 1])

    After Almog and Shmueli, "Structural entropy: monitoring correlation-based networks over time with
    application to financial markets" (2019).
    """
    table = as_table(data)
    monitor = entropy_monitor_for(table, window, every, transform, threshold=threshold, **options)
    rows, alerts = [], []
    # A block at a time, since each point has a label for every series.
    height, elapsed = 1 + _VALUES_AT_ONCE // len(table.names), as_elapsed(len(table.values), table.elapsed)
    blocks = (slice(top, top + height) for top in range(0, len(table.values), height))
    for point in chain.from_iterable(monitor.update(table.values[some], elapsed=elapsed[some]) for some in blocks):
        rows.append(row_of(point))
        if alert := point.alert:
            changes = tuple(change.named(table.names) for change in alert.changes)
            time, since = table.times[[alert.step, alert.since]]
            alerts.append(replace(alert, changes=changes, time=time, since_time=since))
    steps, entropy, clusters, series, share, mean = (np.array(column) for column in zip(*rows, strict=True))
    account_for_absences(monitor.attendance, table)
    return EntropyCurve(
        table.times[steps],
        entropy,
        clusters,
        series,
        share,
        mean,
        alerts,
        table.times,
        table.names,
        monitor.attendance,
        table.zone,
    )
