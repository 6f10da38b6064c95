"""The common factor: the mean of the series that take part, over one window or several, or a named series."""

import math
from collections.abc import Sequence

import numpy as np

from comove.base.arrays import Array, Floats, extended
from comove.base.threads import run_ranges
from comove.kernels.windows import factor as kernels
from comove.kernels.windows.factor import AS_GOOD_AS_CONSTANT, FEWEST_IN_A_MEAN
from comove.kernels.windows.moments import CONSTANT, FRESH
from comove.windows.view import View

# The sums' grid follows the largest value in steps of so many bits, so it seldom moves.
_GRID_BITS = 8


class Total:
    """The exact sum of some series of one plain view, step by step."""

    def __init__(self, view: View) -> None:
        self.view = view
        self._signs: Array = np.empty(0, np.int8)
        self._scale = 0.0
        self._sums: Floats = np.empty((kernels.FOLDS, 0))
        self._next_step = 0

    def of(self, members: Array, scale: float) -> Floats:
        """Folds x steps, oldest first. `scale` is a power of two that brings every value below 1."""
        settings, signs, next_step = self.view.settings, members.view(np.int8), self.view.next_step
        if settings.slides and scale == self._scale and next_step == self._next_step + settings.every:
            kept = settings.window - settings.every
            moved = signs - (self._signs if len(self._signs) == len(signs) else extended(self._signs, len(signs), 0))
            stayed = self._sums[:, settings.every :]
            stayed = stayed + self._add_up(moved, scale, 0, kept) if moved.any() else stayed
            self._sums = np.concatenate([stayed, self._add_up(signs, scale, kept, settings.every)], axis=1)
        else:
            self._sums = self._add_up(signs, scale, 0, settings.window)
        self._signs, self._scale, self._next_step = signs, scale, next_step
        return self._sums

    def _add_up(self, signs: Array, scale: float, first: int, count: int) -> Floats:
        ring = self.view.side.ring

        def add_up(start: int, stop: int) -> Floats:
            sums = np.zeros((kernels.FOLDS, count))
            kernels.add_up(ring, signs, scale, first, sums, start, stop)
            return sums

        parts = run_ranges(add_up, len(signs), work=int(np.count_nonzero(signs)) * (2 * count + 20))
        return sum(parts[1:], parts[0])


def mean_of(totals: Sequence[Total]) -> Floats | None:
    """The standardised mean of the series that take part in any of the views. None if they are too few."""
    counts, sizes, lengths = zip(
        *(kernels.extent(total.view.moments, total.view.status, 0, len(total.view)) for total in totals), strict=True
    )
    if sum(counts) < FEWEST_IN_A_MEAN:
        return None
    scale = _scale_for(max(sizes))
    first, *others = (total.of(total.view.status <= FRESH, scale) for total in totals)
    least = AS_GOOD_AS_CONSTANT * max(lengths) * scale
    return kernels.standardised(sum(others, first), least, totals[0].view.next_step)


def series_of(total: Total, column: int) -> Floats | None:
    """One series of a view, standardised. None if it has a hole."""
    view = total.view
    if view.status[column] > FRESH:
        return np.zeros(view.settings.window) if view.status[column] == CONSTANT else None
    _, size, _ = kernels.extent(view.moments, view.status, column, column + 1)
    return kernels.standardised(total.of(np.arange(len(view)) == column, _scale_for(size)), 0.0, view.next_step)


def _scale_for(size: float) -> float:
    # The last bits of `size` depend on history. Times pi, no round number lies where they would matter.
    return math.ldexp(1.0, -math.frexp(math.pi * size)[1] // _GRID_BITS * _GRID_BITS)
