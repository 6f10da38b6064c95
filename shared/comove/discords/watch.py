"""Discord alerts for many series at once."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from comove.base.arrays import Array, Floats
from comove.base.errors import require_count, require_memory
from comove.base.guard import Guard, changes_state
from comove.base.threads import run_ranges
from comove.discords.settings import (
    DEFAULT_NOISE_FLOOR,
    checked_gap,
    checked_metric,
    checked_window,
    non_negative,
    slots_for,
)
from comove.kernels.discords import watch as kernels
from comove.kernels.discords.distance import SHAPE_ROWS, VALUE
from comove.windows.transforms import Preparer, as_block

_BYTES_PER_SLOT = 8 * SHAPE_ROWS + 8 + 1


def default_margin(length: int) -> float:
    """Distances between short subsequences vary more by chance, so they must stand out further."""
    return max(0.2, 2 / math.sqrt(length))


@dataclass(frozen=True)
class DiscordAlert:
    """The subsequence that ends at `step` stood out. Steps count from the first one fed, which is 0."""

    series: int
    step: int
    start: int
    neighbor: int
    distance: float
    baseline: float
    values: Floats
    neighbor_values: Floats


class DiscordWatch:
    """Alerts when a series takes a shape that stands out from those in its own window.

    The newest subsequence *stands out* if its nearest neighbour is more than `1 + margin` times as far as
    the baseline, which is the distance of the discord in the rest of the window. It raises an alert unless
    one of the `length` subsequences before it stood out too. Half a window must have values first.

    Alerts depend only on a series' last `history` raw steps, so a watch is restored by feeding a new one
    those steps and ignoring what it raises meanwhile. That is why there is no `epsilon`: an approximate
    baseline would depend on the order of earlier searches. The other settings are `DiscordMonitor`'s.

    >>> import numpy as np
    >>> block = np.sin(np.arange(1000) / 5)[:, None].repeat(3, axis=1)
    >>> block[800:810, 2] = 0
    >>> [(alert.series, alert.step) for alert in DiscordWatch(3, length=30, window=500).update(block)]
    [(2, 800)]

    Discords are from Keogh, Lin and Fu, "HOT SAX: Efficiently Finding the Most Unusual Time Series
    Subsequence", ICDM 2005.
    """

    def __init__(
        self,
        series: int,
        length: int,
        window: int,
        *,
        noise_floor: float = DEFAULT_NOISE_FLOOR,
        min_deviation: float = 0.0,
        normalize: bool = True,
        max_gap: int | None = None,
        margin: float | None = None,
    ) -> None:
        self._guard = Guard()
        metric = checked_metric(length, noise_floor, min_deviation, normalize)
        self.history = self.history_for(length, window, max_gap)
        self.series = 0
        self.steps = 0
        margin = default_margin(length) if margin is None else non_negative("margin", margin)
        self._rule = kernels.Rule(metric, int(window), margin)
        self.preparer = Preparer(0, "none", checked_gap(max_gap, length))
        self._state = self._allocate(0)
        self.grow(series)

    @staticmethod
    def history_for(length: int, window: int, max_gap: int | None = None) -> int:
        """The `history` of a watch with these settings."""
        require_count("length", length, 1)
        return checked_window(window, length, 3) + int(length) + checked_gap(max_gap, length)

    @changes_state
    def grow(self, series: int) -> None:
        """Watch `series` series in all. The added ones have had no value so far."""
        require_count("series", series, self.series)
        room = len(self._state[0])
        if series > room:
            state = self._allocate(max(series, room + room // 4))
            for new, old in zip(state, self._state, strict=True):
                new[: self.series] = old[: self.series]
            self._state = state
        self.preparer.grow(series)
        self.series = int(series)

    @changes_state
    def update(self, block: ArrayLike) -> list[DiscordAlert]:
        """Feed raw steps x series, with NaN for no value. Returns the alerts by step, then by series."""
        prepared = self.preparer.apply(as_block(block, self.series))
        self.steps += len(prepared)
        parts = run_ranges(
            lambda start, stop: self._feed(prepared, start, stop),
            self.series,
            work=10 * prepared.size * self._rule.metric.length,
        )
        return sorted((alert for part in parts for alert in part), key=lambda alert: (alert.step, alert.series))

    def _allocate(self, series: int) -> tuple[Array, Array, Array, Array]:
        slots = slots_for(self._rule.window)
        require_memory(f"watching {series:,} series for discords", series * slots * _BYTES_PER_SLOT)
        return (
            np.zeros((series, SHAPE_ROWS, slots)),
            np.zeros((series, slots), np.int64),
            np.zeros((series, slots), np.uint8),
            np.zeros((series, kernels.COUNTERS), np.int64),
        )

    def _feed(self, block: Floats, series: int, stop: int) -> list[DiscordAlert]:
        shapes, _, _, counters = self._state
        length = self._rule.metric.length
        alerts: list[DiscordAlert] = []
        while True:
            series, lag, distance, baseline = kernels.watch(block, self.steps, self._rule, self._state, series, stop)
            if series == stop:
                return alerts
            steps, end = int(counters[series, kernels.STEPS]), counters[series, kernels.FILLED]
            values = shapes[series, VALUE]
            alerts.append(
                DiscordAlert(
                    series,
                    step=steps - 1,
                    start=steps - length,
                    neighbor=steps - length - lag,
                    distance=distance,
                    baseline=baseline,
                    values=values[end - length : end].copy(),
                    neighbor_values=values[end - length - lag : end - lag].copy(),
                )
            )
