"""Which series took part in each window, and why the others sat out."""

from collections.abc import Iterable

import numpy as np

from comove.base.arrays import Array, Floats, Ints, extended
from comove.kernels.windows.moments import CONSTANT, EXPLAINED, FRESH, HOLE, NO_FACTOR
from comove.windows.transforms import Preparer
from comove.windows.window import Window

# By status: a name for metrics, and the words that follow "sat out".
SITTING_OUT = {
    HOLE: ("with_holes", "for a gap too long to fill"),
    CONSTANT: ("constant", "as constant"),
    EXPLAINED: ("explained", "as nothing is left once the factor is removed"),
    NO_FACTOR: ("without_factor", "as the series to remove has a gap, or fewer than three make the mean"),
}
_CAUSES_OF_HOLES = "as empty", "as listed late", "for having ended early", SITTING_OUT[HOLE][1], "for unusable values"


class Attendance:
    """For each series, how many windows it sat out and why, and, as in `Preparer`, what was done about its gaps."""

    def __init__(self, window: Window) -> None:
        self._window = window
        self._begin(window.preparer, window.settings.gap)

    def _begin(self, preparer: Preparer, carried_at_end: int) -> None:
        self._preparer, self._carried_at_end = preparer, carried_at_end
        self._causes: Ints | None = None
        self.windows = 0
        self.with_holes, self.constant, self.explained, self.without_factor = np.zeros((4, len(self.present)), np.int64)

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
        if rows.size and rows.item(rows.argmax()) > FRESH:  # For a few series, much quicker than `max`.
            for status, (name, _) in SITTING_OUT.items():
                getattr(self, name)[:] += (rows == status).sum(axis=0)

    def locate_holes(self, blocks: Iterable[Floats]) -> None:
        """Given all the raw steps again, put each series' holes down to what made most of them."""
        if self._causes is not None or not len(columns := np.flatnonzero(self.with_holes)):
            return
        before, after, steps = np.zeros(len(columns), np.int64), np.zeros(len(columns), np.int64), 0
        for block in blocks:
            present = ~np.isnan(block)[:, columns]
            some = present.any(axis=0)
            before += (before == steps) * np.where(some, present.argmax(axis=0), len(block))
            after = np.where(some, present[::-1].argmax(axis=0), after + len(block))
            steps += len(block)
        after = np.maximum(0, after - self._carried_at_end)
        within = steps - (self.present + self.carried)[columns] - before - after
        self._causes = np.zeros(len(self.with_holes), np.int64)
        self._causes[columns] = np.argmax([steps * (before == steps), before, after, within, self.unusable[columns]], 0)

    def sat_out(self) -> dict[str, Ints]:
        """By the reason in words, each series' number of windows."""
        reasons = {reason: getattr(self, name) for name, reason in SITTING_OUT.values()}
        if self._causes is None:
            return reasons
        holes = {words: self.with_holes * (self._causes == cause) for cause, words in enumerate(_CAUSES_OF_HOLES)}
        return holes | {reason: windows for reason, windows in reasons.items() if reason not in holes}

    @property
    def steps(self) -> int:
        return self._window.next_step

    @property
    def present(self) -> Ints:
        return self._preparer.present

    @property
    def carried(self) -> Ints:
        return self._preparer.carried

    @property
    def unusable(self) -> Ints:
        return self._preparer.unusable


class WholeAttendance(Attendance):
    """For all of a table as one window.

    With a `min_overlap`, a series sits out for its holes only if they leave it fewer steps than that. `partial`
    series took part with holes, and `short_pairs` were not compared because they share too few steps.
    """

    def __init__(
        self, preparer: Preparer, steps: int, status: Array, min_overlap: int = 0, partial: int = 0, gap: int = 0
    ) -> None:
        self._steps, self.min_overlap, self.partial, self.short_pairs = steps, min_overlap, partial, 0
        self._begin(preparer, gap)
        self.record(status[None])

    @property
    def steps(self) -> int:
        return self._steps
