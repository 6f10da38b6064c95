"""A core: the latest steps of a window, which the next few windows all contain.

Let a series have a share f of its centred sum of squares outside its centred core. By Cauchy-Schwarz, its r with any
other series obeys `r^2 <= f + (1 - f) * r_core^2`. So a pair that reaches a threshold has reached a lower cut on the
core, unless both of its series have more than f outside.

Under `remove`, a core is what the factor leaves of it, whatever the loading in any window. But a mean changes with its
members, and a lag puts different factors on the two sides. Each moves a residual a little off its core, for which the
cut allows. A series that has moved farther has *drifted*, and the core says nothing about its pairs.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from comove.base.arrays import Flags, Floats, Ints, Singles
from comove.kernels.windows import core as kernels
from comove.kernels.windows.moments import LAST_HOLE
from comove.windows.keys import NO_KEYS
from comove.windows.settings import MEAN, WindowSettings
from comove.windows.view import View

_NO_FACTOR: Floats = np.empty(0)
# Of the window's factor, which has length 1. The direction of any less is mere rounding.
_LEAST_FACTOR = 1e-9


def drift_allowed(settings: WindowSettings) -> float:
    """As a length, beside a standardised window's 1. Under a lag, noise gives about `0.6 / sqrt(window)`."""
    if settings.remove is None:
        return 0.0
    return min(0.2, 1e-4 + 0.02 * (settings.remove == MEAN) + 2 * bool(settings.max_lag) / math.sqrt(settings.window))


def reach(settings: WindowSettings, threshold: float) -> float:
    """What is sure to be left of a `threshold`, once both series have drifted."""
    return max(0.0, math.cos(math.acos(threshold) + 2 * math.asin(drift_allowed(settings))) - 1e-6)


def cut_for(settings: WindowSettings, threshold: float, share: Any) -> Any:
    """The least strength on the core of a pair at the `threshold`, if one of it has at most `share` outside."""
    return np.sqrt((reach(settings, threshold) ** 2 - share) / (1 - share))


def whole_blocks(length: int, block: int) -> int:
    return -(-length // block) * block


def in_blocks(unit: Singles, block: int) -> Singles:
    """The rows' coordinates along the sums of each `block` values: a power of two that divides their length."""
    for _ in range(block.bit_length() - 1):
        halved = np.empty((len(unit), unit.shape[1] // 2), np.float32)
        kernels.halve(unit.reshape(-1), halved.reshape(-1))
        unit = halved
    return unit


class Uncovered(NamedTuple):
    """The series for which a core's pairs are not enough: among themselves if `outside`, and with any if `drifted`."""

    outside: Ints
    drifted: Ints


class Core:
    """The last `length` steps of a view's current window. They stay in its ring through the step `last_step`.

    Filters that pair the view with different others share a core, and what they `keep` in it.
    """

    def __init__(self, view: View, length: int) -> None:
        self.view, self.settings, self.length = view, view.settings, length
        self.last_step = view.next_step - 1 + view.length - length
        self.positions = np.arange(view.next_step - length, view.next_step) % view.length
        self.keep: dict[Any, Any] = {}
        holes, end = view.marks[:, LAST_HOLE], view.next_step - view.lag
        # With those that now sit out for an older hole. Any other sits out for as long as the core lasts.
        self.rows: Ints = np.flatnonzero((holes < end - length) | (holes >= end))
        self._sizes = kernels.Sizes(np.zeros(len(view)), np.zeros(len(view)))
        self._measured = np.zeros(len(view), np.bool_)
        self._factor = _NO_FACTOR
        if view.factor is not None:
            size = float(np.linalg.norm(factor := self._centred_factor(view.factor)))
            self._factor = factor / size if size > _LEAST_FACTOR else np.zeros(length)
        self._uncovered = (-1, 0.0), Uncovered(NO_KEYS, NO_KEYS)

    @classmethod
    def of(cls, view: View, length: int) -> "Core":
        """Only those that began at this step are remembered."""
        if (key := (view.next_step, length)) not in view.cores:
            view.cores = {other: core for other, core in view.cores.items() if other[0] == view.next_step}
            view.cores[key] = cls(view, length)
        core: Core = view.cores[key]
        return core

    @property
    def is_measured(self) -> bool:
        """Whether all its rows have been standardised, as they must be for `uncovered`."""
        return int(np.count_nonzero(self._measured)) == len(self.rows)

    def standardised(self, rows: Ints, block: int = 1) -> Singles:
        """With mean 0 and length 1, in the order of time; or all zeros. Zeros fill the last `block`.

        Runs on the calling thread.
        """
        out = np.empty((len(rows), whole_blocks(self.length, block)), np.float32)
        out[:, self.length :], scratch = 0, np.empty(self.view.length + self.length)
        kernels.standardise(self.view.side.ring, self.positions[0], self._factor, rows, self._sizes, scratch, out)
        self._measured[rows] = True
        return out

    def varies(self, rows: Ints) -> Flags:
        """Which of these standardised rows are not all zeros."""
        return self._sizes.length[rows] > 0

    def uncovered(self, share: float) -> Uncovered:
        """In the view's current window."""
        if self._uncovered[0] != (key := (self.view.evaluations, share)):
            side, allowed, drifted = self.view.side, drift_allowed(self.settings), NO_KEYS
            rows = np.empty(len(self._measured), np.int64)
            if side.factor is not None:
                factor = self._centred_factor(side.factor)
                overlap = float(factor @ self._factor)
                moved = float(np.linalg.norm(factor - overlap * self._factor))
                overlap = overlap if self.settings.max_lag else math.nan
                drifted = rows[: kernels.drifted(side, self._sizes, moved, overlap, allowed, rows)].copy()
            count = kernels.outside(side, self._sizes, math.sqrt(1 - share) * (1 + allowed), rows)
            self._uncovered = key, Uncovered(rows[:count], drifted)
        return self._uncovered[1]

    def _centred_factor(self, factor: Floats) -> Floats:
        some = factor[self.positions]
        some -= some.mean()
        return np.asarray(some - some.mean())
