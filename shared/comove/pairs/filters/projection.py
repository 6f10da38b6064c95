"""Coordinates of every standardised window in a fixed basis, kept up to date as the window slides."""

from collections.abc import Callable

import numpy as np

from comove.base.arrays import Array, Ints
from comove.base.threads import run_tasks, serial_blas
from comove.kernels import tiles
from comove.kernels.windows.moments import FRESH
from comove.pairs.filters.scan import aligned
from comove.windows.view import Continuity, View

_HEIGHT = 510
_CACHED_VALUES = 1 << 18

# Updates a range of rows, given their decay and what entered less what left.
Slider = Callable[[slice, Array, Array], None]


class Projection:
    """`basis` is ring positions x coordinates, and each of its columns sums to 0. Its type sets the precision.

    A step enters at the position that another leaves, so an update is one product with their difference,
    and the mean drops out.
    """

    def __init__(self, window: View, basis: Array) -> None:
        self._window = window
        self._basis = basis
        self._continuity = Continuity(window)
        self.coordinates: Array = np.empty((0, basis.shape[1]), basis.dtype)

    def update(self) -> None:
        """Catch up with the window's evaluation."""
        window, every, kind = self._window, self._window.change.shape[1] // 2, self._basis.dtype
        length, width = self._basis.shape
        continuous = self._continuity.advance()
        if len(self.coordinates) != len(window):
            self.coordinates = aligned(len(window) * width, kind).reshape(-1, width)
        if continuous:
            with serial_blas():
                slide = self._slider(window.entering(self._basis))
            decay, fresh = window.decay.astype(kind), window.status == FRESH
        height = _HEIGHT if continuous else max(64, min(_HEIGHT, _CACHED_VALUES // length))

        def update_rows(top: int) -> None:
            rows = slice(top, min(top + height, len(window)))
            if continuous:
                difference = np.empty((rows.stop - top, every), kind)
                tiles.subtract_halves(window.change[rows], difference)
                slide(rows, decay[rows], difference)
            afresh = np.flatnonzero(fresh[rows]) + top if continuous else np.arange(top, rows.stop)
            if len(afresh):
                self._project(afresh, window.standardised(afresh, kind))

        depth = every if continuous else length
        with serial_blas():
            run_tasks(update_rows, range(0, len(window), height), work=self.coordinates.size * (1 + depth / 8))

    def _slider(self, entering: Array) -> Slider:
        return lambda rows, decay, difference: tiles.decay_and_add(self.coordinates[rows], decay, difference @ entering)

    def _project(self, rows: Ints, standardised: Array) -> None:
        self.coordinates[rows] = standardised @ self._basis
