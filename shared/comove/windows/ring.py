"""The stored values of many series."""

import numpy as np

from comove.base.arrays import Floats, Ints, extended
from comove.base.threads import run_ranges
from comove.kernels.windows import moments as kernels
from comove.windows.settings import WindowSettings


class Rings:
    """A ring per series, in which step `t` lies at position `t % window`.

    With lags, the values that most recently entered and left are also kept, oldest first. So every lag is served
    by one copy of the window.
    """

    def __init__(self, settings: WindowSettings, first_step: int) -> None:
        self.next_step = first_step
        self.values: Floats = np.empty((0, settings.window))
        self.marks: Ints = np.empty((0, 2), np.int64)
        kept = settings.max_lag and settings.max_lag + settings.every * settings.slides
        self._arrived: Floats = np.empty((0, kept))
        self.departed: Floats = np.empty((0, kept))

    def grow(self, series: int) -> None:
        self.values = extended(self.values, series, np.nan)
        self._arrived = extended(self._arrived, series, np.nan)
        self.departed = extended(self.departed, series, np.nan)
        self.marks = extended(self.marks, series, self.next_step - 1)

    def at(self, lag: int) -> kernels.Ring:
        return kernels.Ring(self.values, self.departed, self.next_step - 1, lag)

    def write(self, block: Floats, change: Floats, column: int) -> None:
        """Take prepared steps. Unless `column` is -1, `change` gets from there on what entered and what left."""
        step = self.next_step
        if self.departed.shape[1]:
            kernels.remember(block, step, self.values, self._arrived, self.departed)
        run_ranges(
            lambda start, stop: kernels.push(block, step, self.values, self.marks, change, column, start, stop),
            len(self.values),
            work=8 * block.size + 30 * len(self.values),
        )
        self.next_step += len(block)

    def copy_change(self, lag: int, rows: slice, change: Floats) -> None:
        """Give `rows` of `change` the values that entered, and then those that left, `lag` steps ago."""
        every = change.shape[1] // 2
        change[rows, :every] = self._arrived[rows, -lag - every : -lag]
        change[rows, every:] = self.departed[rows, -lag - every : -lag]
