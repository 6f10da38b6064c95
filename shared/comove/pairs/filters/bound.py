"""The `dft` and `dwt` filters, which miss nothing.

Split two standardised windows into their parts along a few orthonormal directions and the rest. Their r is the
product of the first parts, give or take the product of the lengths of the rest. The directions are the principal
axes of the windows' slowest Fourier or wavelet coefficients.
"""

import math
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from comove.base.arrays import Floats, Ints, Singles
from comove.base.errors import require_memory
from comove.base.threads import run_ranges, serial_blas
from comove.kernels.tiles import Operand
from comove.pairs.filters import costs
from comove.pairs.filters.bases import BASES
from comove.pairs.filters.boxes import AXES, blocks_within, box_width, grid_order
from comove.pairs.filters.projection import Projection
from comove.pairs.filters.proposal import Proposal
from comove.pairs.filters.scan import NOTHING, ROUNDING, Scan
from comove.pairs.filters.settings import Method, PairSettings
from comove.windows.keys import NO_KEYS, in_order, lower_first, sample_rows
from comove.windows.settings import SIGNS
from comove.windows.view import View

COEFFICIENTS = 64
_DEPTHS = (4, 8, 12, 16, 20, 24, 28, 32, 40, 48, COEFFICIENTS)
_SURVEY_EVERY = 16
_ROWS_FOR_AXES = 1000
# Far more than the float64 coefficients can be off by, in a squared length.
_DRIFT = 1e-8


@lru_cache(maxsize=4)
def _basis(name: str, length: int) -> Floats:
    require_memory(f"the coefficients of a window of {length:,} steps", 64 * length * COEFFICIENTS)
    return BASES[name](length, COEFFICIENTS)


def basis_for(method: Method, settings: PairSettings) -> Floats:
    return _basis(settings.wavelet if method == "dwt" else "dft", settings.window)


class Survey(NamedTuple):
    """How many directions to scan, whether to use the grid, and the cost per pair with that of its candidates."""

    depth: int
    gridded: bool
    cost: float


def principal_axes(coefficients: Floats) -> Floats:
    """Orthonormal columns, in the order of how much of the rows they hold."""
    return np.ascontiguousarray(np.linalg.eigh(coefficients.T @ coefficients)[1][:, ::-1])


def survey(sample: Floats, axes: Floats, settings: PairSettings, series: int) -> Survey:
    """The cheapest scan of `series` series, judged by the coefficients of a few."""
    points = (sample @ axes).astype(np.float32)
    # The pairs between two halves are nearly as good a sample as all of them, and have no diagonal.
    first, second = points[::2], points[1::2]
    pairs = max(1, len(first) * len(second))
    lengths = [(half[:, :AXES] ** 2).sum(axis=1) for half in (first, second)]
    apart = np.add.outer(*lengths) - 2 * settings.strength(first[:, :AXES] @ second[:, :AXES].T)
    reached = np.count_nonzero(apart < (math.sqrt(2 - 2 * settings.threshold) + box_width(series)) ** 2) / pairs
    options = []
    for depth in sorted({min(depth, points.shape[1]) for depth in _DEPTHS}):
        left, right = _factor(first[:, :depth]), _factor(second[:, :depth])
        bounds = settings.strength(left.values @ right.values.T) + np.outer(left.slack, right.slack)
        share = np.count_nonzero(bounds >= settings.threshold) / pairs
        scanning, checking = depth * costs.MULTIPLY + costs.SCAN, share * costs.candidate(settings, costs.RESTLESS)
        sorting = share * costs.SORTING + costs.BOX + costs.ORDERING / max(1, series)
        options.append(Survey(depth, False, scanning + checking))
        options.append(Survey(depth, True, reached * scanning + sorting + checking))
    return min(options, key=lambda option: option.cost)


def _factor(points: Floats | Singles) -> Operand:
    rest = np.sqrt(np.maximum(1 - np.einsum("ij,ij->i", points, points), 0) + _DRIFT)
    return Operand(np.ascontiguousarray(points, np.float32), NOTHING, rest.astype(np.float32))


class _Spectrum:
    """One view's coefficients, shared by every scan that it takes part in."""

    def __init__(self, view: View, basis: Floats) -> None:
        self._view = view
        self._projection = Projection(view, basis)
        self._evaluation = -1

    def coefficients(self) -> Floats:
        if self._evaluation != self._view.evaluations:
            self._evaluation = self._view.evaluations
            self._projection.update()
        return self._projection.coordinates


_spectra: "WeakValueDictionary[tuple[int, int], _Spectrum]" = WeakValueDictionary()


def _spectrum(view: View, basis: Floats) -> _Spectrum:
    return _spectra.setdefault((id(view), id(basis)), _Spectrum(view, basis))


class BoundFilter:
    """The pairs between two views, or within one, whose r may reach the threshold."""

    def __init__(self, settings: PairSettings, method: Method, left: View, right: View) -> None:
        self._settings = settings
        self._left, self._right = left, right
        self._spectra = [_spectrum(view, basis_for(method, settings)) for view in (left, right)]
        self._survey = Survey(0, False, 0)
        self._surveys_due = 0

    def propose(self, room: bool = True) -> Proposal:
        settings, within, sign = self._settings, self._left is self._right, SIGNS[self._settings.sign]
        ours, theirs = (spectrum.coefficients() for spectrum in self._spectra)
        rows, columns = self._left.active(), self._right.active()
        if not len(rows) or not len(columns):
            return Proposal(NO_KEYS)
        with serial_blas():
            axes = principal_axes(ours[rows[:: 1 + len(rows) // _ROWS_FOR_AXES]])
            if self._left.evaluations >= self._surveys_due:
                self._surveys_due = self._left.evaluations + _SURVEY_EVERY
                sample = ours[rows[sample_rows(len(rows))]]
                self._survey = survey(sample, axes, settings, min(len(rows), len(columns)))
            axes = np.ascontiguousarray(axes[:, : self._survey.depth])
            left, rows = self._side(ours, axes, rows)
            right, columns = (left, rows) if within else self._side(theirs, axes, columns)
        cut = settings.threshold - ROUNDING * (axes.shape[1] + 12) - _DRIFT
        scan = Scan(left, right, rows, columns, within)
        if not self._survey.gridded:
            return scan.propose(sign, cut)
        # Standardised windows lie `sqrt(2 - 2 r)` apart, and no farther along any few directions.
        wanted = blocks_within(math.sqrt(2 - 2 * cut), sign, left.values, right.values, within)
        keys, closest, _ = scan._replace(wanted=wanted).propose(sign, cut)
        return Proposal(in_order([keys]), lower_first(closest) if within else closest)

    def _side(self, coefficients: Floats, axes: Floats, rows: Ints) -> tuple[Operand, Ints]:
        """The factor of `rows`, and the order that they are in there."""
        gridded = self._survey.gridded

        def rotate(start: int, stop: int) -> Operand:
            points = coefficients[start:stop] @ axes
            if gridded and self._settings.sign == "both":
                points *= np.copysign(1, points[:, :1])  # A series and its mirror image can share a box.
            return _factor(points)

        values, _, slack = map(
            np.concatenate, zip(*run_ranges(rotate, len(coefficients), coefficients.size), strict=True)
        )
        if gridded:
            rows = rows[grid_order(values[:, :AXES].take(rows, axis=0))]
        return Operand(values.take(rows, axis=0), NOTHING, slack[rows]), rows
