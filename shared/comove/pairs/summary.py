"""What a monitor has seen, apart from the pairs themselves."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from comove.arrays import Array, Ints, extended
from comove.kernels.moments import CONSTANT, EXPLAINED, FRESH, HOLE, NO_FACTOR
from comove.pairs.audit import Audit
from comove.pairs.window import Window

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


@dataclass
class PairSummary:
    """`methods` counts windows by filter. `strongest` is `(a, b, r)`, and is kept until the first pair.

    `audit` has the recall that was measured in windows whose filter could miss a pair.
    """

    attendance: Attendance
    pairs: int = 0
    candidates: int = 0
    methods: Counter[str] = field(default_factory=Counter)
    audit: Audit = field(default_factory=Audit)
    strongest: tuple[int, int, float] | None = None

    def note_strongest(self, a: int, b: int, r: float) -> None:
        if self.strongest is None or abs(r) > abs(self.strongest[2]):
            self.strongest = a, b, r
