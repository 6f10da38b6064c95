"""Which series took part in each window, and why the others sat out."""

import numpy as np

from comove.base.arrays import Array, Ints, extended
from comove.kernels.windows.moments import CONSTANT, EXPLAINED, FRESH, HOLE, NO_FACTOR
from comove.windows.window import Window

# By status: a name for metrics, and the words that follow "sat out".
SITTING_OUT = {
    HOLE: ("with_holes", "for a gap too long to fill"),
    CONSTANT: ("constant", "as constant"),
    EXPLAINED: ("explained", "as nothing is left once the factor is removed"),
    NO_FACTOR: ("without_factor", "as the series to remove has a gap, or fewer than three make the mean"),
}


class Attendance:
    """For each series, how many windows it sat out and why, and what was done about its gaps."""

    def __init__(self, window: Window) -> None:
        self._window = window
        self.windows = 0
        self.with_holes, self.constant, self.explained, self.without_factor = np.zeros((4, len(window)), np.int64)

    def grow(self) -> None:
        """Catch up with a window that has grown. Its new series had holes in every window so far."""
        self.with_holes = extended(self.with_holes, len(self._window), self.windows)
        self.constant, self.explained, self.without_factor = (
            extended(windows, len(self._window), 0) for windows in (self.constant, self.explained, self.without_factor)
        )

    def record(self, statuses: Array | None = None) -> None:
        """Count the current window, or several whose statuses are given, a row for each."""
        rows = self._window.status[None] if statuses is None else statuses
        self.windows += len(rows)
        if rows.max(initial=FRESH) > FRESH:
            for status, (name, _) in SITTING_OUT.items():
                getattr(self, name)[:] += (rows == status).sum(axis=0)

    def sat_out(self) -> dict[str, Ints]:
        """By the reason in words, each series' number of windows."""
        return {reason: getattr(self, name) for name, reason in SITTING_OUT.values()}

    @property
    def steps(self) -> int:
        return self._window.next_step

    @property
    def present(self) -> Ints:
        """Steps in which the series had a value."""
        return self._window.preparer.present

    @property
    def carried(self) -> Ints:
        """Steps filled with the previous value."""
        return self._window.preparer.carried

    @property
    def unusable(self) -> Ints:
        """Infinite values, and prices that are not positive. Each is a hole."""
        return self._window.preparer.unusable
