"""The values that a spread is made of."""

from collections.abc import Mapping

import numpy as np

from comove.base.arrays import Flags, Floats, Ints, extended
from comove.windows.settings import WindowSettings
from comove.windows.transforms import Transform
from comove.windows.window import Window


def log_levels(prices: Floats) -> Floats:
    """A price that is not positive becomes infinite, which makes it a hole and not a gap to be filled."""
    with np.errstate(divide="ignore"):
        return np.log(np.maximum(prices, 0))


class Levels:
    """The last window of a monitor's series before their transform; in logarithms if it correlates returns.

    A counter's level says only when it was last reset, so counters are taken as rates.
    """

    def __init__(self, monitor: WindowSettings) -> None:
        self.log = monitor.transform in ("returns", "log-returns")
        transform: Transform = "rate" if monitor.transform == "rate" else "none"
        # It is never evaluated, and with so long a stride it keeps nothing but the values.
        self._settings = WindowSettings(
            window=monitor.window, every=monitor.window, transform=transform, max_gap=monitor.gap
        )
        self._window = Window(self._settings, 0)
        # For each series and each step since the last evaluation, oldest first: whether it had a value of its own.
        self._reported: Flags = np.zeros((0, min(monitor.every, monitor.window)), np.bool_)

    def push(
        self, first_step: int, block: Floats, elapsed: Floats | None = None, own: Mapping[int, Transform] | None = None
    ) -> None:
        """Take raw steps. There may be more series than last time, and new ones may have their `own` transforms."""
        if self._window.next_step != first_step:
            self._window = Window(self._settings, 0, first_step)
            self._reported = self._reported[:0]
        if block.shape[1] > len(self._window):
            self._window.grow(block.shape[1])
            self._reported = extended(self._reported, block.shape[1], False)
        if own:
            self._window.preparer.choose({series: "rate" if own[series] == "rate" else "none" for series in own})
        kept = self._reported.shape[1]
        self._reported = np.hstack([self._reported, ~np.isnan(block[-kept:].T)])[:, -kept:]
        self._window.push(log_levels(block) if self.log else block, elapsed)

    def latest_with(self, other: "Levels", own: Ints, others: Ints) -> tuple[Floats, Floats]:
        """Each pair's values at the last step in which both reported, or NaN if that was before the last evaluation.

        A value that was carried forward would make any move of the other series look like a divergence.
        """
        values, pending = np.full((2, len(own)), np.nan), np.arange(len(own))
        for back in range(1, self._reported.shape[1] + 1):
            both = self._reported[own[pending], -back] & other._reported[others[pending], -back]
            found, pending = pending[both], pending[~both]
            position = (self._window.next_step - back) % self._settings.window
            values[:, found] = self._window.ring[own[found], position], other._window.ring[others[found], position]
            if not len(pending):
                break
        return values[0], values[1]

    def centred(self, series: Ints) -> tuple[Floats, Floats]:
        """The series' means, and their windows less those means."""
        values = self._window.ring[series]
        means = values.mean(axis=1)
        values -= means[:, None]
        return means, values
