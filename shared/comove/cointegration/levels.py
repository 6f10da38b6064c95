"""The values that a spread is made of."""

import numpy as np

from comove.base.arrays import Floats, Ints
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

    def push(self, first_step: int, block: Floats, elapsed: Floats | None = None) -> None:
        """Take raw steps. There may be more series than last time."""
        if self._window.next_step != first_step:
            self._window = Window(self._settings, 0, first_step)
        if block.shape[1] > len(self._window):
            self._window.grow(block.shape[1])
        self._window.push(log_levels(block) if self.log else block, elapsed)

    def latest(self, series: Ints) -> Floats:
        return self._window.ring[:, (self._window.next_step - 1) % self._settings.window][series]

    def centred(self, series: Ints) -> tuple[Floats, Floats]:
        """The series' means, and their windows less those means."""
        values = self._window.ring[series]
        means = values.mean(axis=1)
        values -= means[:, None]
        return means, values
