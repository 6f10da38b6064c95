"""Coordinates of every standardised window in a fixed basis, kept up to date as the window slides."""

from collections.abc import Callable

import numpy as np

from comove.base.arrays import Array, Ints, aligned
from comove.base.threads import serial_blas
from comove.kernels import tiles
from comove.kernels.windows.moments import FRESH
from comove.windows.products import for_each_band
from comove.windows.view import Coordinates, View

_HEIGHT = 510
_CACHED_VALUES = 1 << 18

# Updates a range of rows, given their decay and what entered less what left.
Slider = Callable[[slice, Array, Array], None]


def band_height(length: int) -> int:
    """How many whole windows to project at a time."""
    return max(64, min(_HEIGHT, _CACHED_VALUES // length))


class Projection:
    """`basis` is ring positions x coordinates, and each of its columns sums to 0. Its type sets the precision.

    A step enters at the position that another leaves, so an update is one product with their difference,
    and the mean drops out. Projections of one view that give their basis the same `name` share their coordinates.
    """

    def __init__(self, view: View, basis: Array, name: str | None = None) -> None:
        self._view = view
        self._basis = basis
        own = Coordinates(np.empty((0, basis.shape[1]), basis.dtype))
        self._kept = view.coordinates.setdefault(name, own) if name else own

    @property
    def coordinates(self) -> Array:
        return self._kept.values

    def update(self) -> None:
        """Catch up with the view's evaluation."""
        view, kept, every, kind = self._view, self._kept, self._view.change.shape[1] // 2, self._basis.dtype
        length, width = self._basis.shape
        if len(kept.values) != len(view):
            kept.values, kept.evaluation = aligned(len(view) * width, kind).reshape(-1, width), -1
        if kept.evaluation == view.evaluations:
            return
        continuous = view.settings.slides and kept.evaluation + 1 == view.evaluations
        kept.evaluation = view.evaluations
        if continuous:
            with serial_blas():
                slide = self._slider(view.entering(self._basis))
            decay, fresh = view.decay.astype(kind), view.status == FRESH

        def update_band(band: slice) -> None:
            if continuous:
                difference = np.empty((band.stop - band.start, every), kind)
                tiles.subtract_halves(view.change[band], difference)
                slide(band, decay[band], difference)
            afresh = np.flatnonzero(fresh[band]) + band.start if continuous else np.arange(band.start, band.stop)
            if len(afresh):
                self._project(afresh, view.standardised(afresh, kind))

        depth, height = (every, _HEIGHT) if continuous else (length, band_height(length))
        for_each_band(update_band, len(view), kept.values.size * (1 + depth / 8), height)

    def _slider(self, entering: Array) -> Slider:
        return lambda rows, decay, difference: tiles.decay_and_add(self.coordinates[rows], decay, difference @ entering)

    def _project(self, rows: Ints, standardised: Array) -> None:
        self.coordinates[rows] = standardised @ self._basis
