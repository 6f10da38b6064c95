"""The `dft` and `dwt` filters, which miss nothing.

Split two standardised windows into their parts along a few orthonormal directions and the rest. Their r is the
product of the first parts, give or take the product of the lengths of the rest. The directions are the principal
axes of the windows' slowest Fourier or wavelet coefficients.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from comove.base.arrays import Array, Floats, Ints, Singles
from comove.base.errors import require_memory
from comove.base.threads import run_ranges, serial_blas
from comove.kernels.tiles import Operand
from comove.pairs.filters import costs
from comove.pairs.filters.bases import BASES
from comove.pairs.filters.boxes import AXES, blocks_within, box_width, grid_order
from comove.pairs.filters.projection import Projection
from comove.pairs.filters.proposal import Proposal, Request
from comove.pairs.filters.scan import NOTHING, Scan
from comove.pairs.filters.settings import Method, PairSettings
from comove.windows.keys import NO_KEYS, in_order, sample_rows
from comove.windows.products import float32_error
from comove.windows.settings import SIGNS
from comove.windows.view import View

COEFFICIENTS = 64
_DEPTHS = (4, 8, 12, 16, 20, 24, 28, 32, 40, 48, COEFFICIENTS)
_SURVEY_EVERY = 16
_ROWS_FOR_AXES = 1000
# Far more than the float64 coefficients can be off by, in a squared length.
_DRIFT = 1e-8
# What looking for the strongest pair may add to an evaluation: a share of its cost, and so many nanoseconds.
_EXTRA_SHARE, _EXTRA_COST = 0.05, 3e5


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
        bounds = _bounds(first[:, :depth], second[:, :depth], settings)
        share = np.count_nonzero(bounds >= settings.threshold) / pairs
        scanning, checking = depth * costs.MULTIPLY + costs.SCAN, share * costs.candidate(settings, costs.RESTLESS)
        sorting = share * costs.SORTING + costs.BOX + costs.ORDERING / max(1, series)
        options.append(Survey(depth, False, scanning + checking))
        options.append(Survey(depth, True, reached * scanning + sorting + checking))
    return min(options, key=lambda option: option.cost)


def _bounds(first: Floats | Singles, second: Floats | Singles, settings: PairSettings) -> Array:
    left, right = _operand(first), _operand(second)
    return np.asarray(settings.strength(left.values @ right.values.T) + np.outer(left.slack, right.slack))


def _operand(points: Floats | Singles) -> Operand:
    rest = np.sqrt(np.maximum(1 - np.einsum("ij,ij->i", points, points), 0) + _DRIFT)
    return Operand(np.ascontiguousarray(points, np.float32), NOTHING, rest.astype(np.float32))


def _lowest_affordable(sample: Floats, axes: Floats, settings: PairSettings, pairs: int, cost: float) -> float:
    """How far a scan that has this `cost` per pair can lower its cut for a little more work, judged by a sample."""
    points = sample @ axes
    bounds = _bounds(points[::2], points[1::2], settings)
    share = (_EXTRA_SHARE * cost + _EXTRA_COST / pairs) / (costs.CANDIDATE + costs.check(settings))
    share += np.count_nonzero(bounds >= settings.threshold) / max(1, bounds.size)
    return float(np.quantile(bounds, 1 - share)) if share < 1 and bounds.size else 0.0


class BoundFilter:
    """The pairs between two views, or within one, whose r may reach the threshold.

    The pair with the highest bound need not be the strongest. So when that is wanted, the cut goes down to the
    strongest so far, or as far as is affordable.
    """

    def __init__(self, settings: PairSettings, method: Method, left: View, right: View) -> None:
        self._settings = settings
        self._left, self._right = left, right
        self._projections = [Projection(view, basis_for(method, settings), method) for view in (left, right)]
        self._survey = Survey(0, False, 0)
        self._surveys_due = 0
        self._lowest = settings.threshold

    def propose(self, request: Request) -> Proposal:
        settings, within, sign = self._settings, self._left is self._right, SIGNS[self._settings.sign]
        for projection in self._projections:
            projection.update()
        ours, theirs = (projection.coordinates for projection in self._projections)
        rows, columns = self._left.active(), self._right.active()
        if not len(rows) or not len(columns):
            return Proposal(NO_KEYS)
        with serial_blas():
            axes = principal_axes(ours[rows[:: 1 + len(rows) // _ROWS_FOR_AXES]])
            if self._left.evaluations >= self._surveys_due:
                self._surveys_due = self._left.evaluations + _SURVEY_EVERY
                sample = ours[rows[sample_rows(len(rows))]]
                self._survey = survey(sample, axes, settings, min(len(rows), len(columns)))
                if request.strongest is not None:
                    depth, _, cost = self._survey
                    pairs = max(1, len(rows) * len(columns) // (1 + within))
                    self._lowest = _lowest_affordable(sample, axes[:, :depth], settings, pairs, cost)
            axes = np.ascontiguousarray(axes[:, : self._survey.depth])
            left, rows = self._side(ours, axes, rows)
            right, columns = (left, rows) if within else self._side(theirs, axes, columns)
        level = settings.threshold if request.strongest is None else max(request.strongest, self._lowest)
        cut = min(level, settings.threshold) - float32_error(axes.shape[1]) - _DRIFT
        scan = Scan(left, right, rows, columns, within)
        if not self._survey.gridded:
            return scan.propose(sign, cut)
        # Standardised windows lie `sqrt(2 - 2 r)` apart, and no farther along any few directions.
        wanted = blocks_within(math.sqrt(2 - 2 * cut), sign, left.values, right.values, within)
        keys, closest, *_ = scan._replace(wanted=wanted).propose(sign, cut)
        return Proposal(in_order([keys]), closest)

    def _side(self, coefficients: Floats, axes: Floats, rows: Ints) -> tuple[Operand, Ints]:
        """The operand of `rows`, and the order that they are in there."""
        gridded = self._survey.gridded

        def rotate(start: int, stop: int) -> Operand:
            points = coefficients[start:stop] @ axes
            if gridded and self._settings.sign == "both":
                points *= np.copysign(1, points[:, :1])  # A series and its mirror image can share a box.
            return _operand(points)

        values, _, slack = map(
            np.concatenate, zip(*run_ranges(rotate, len(coefficients), coefficients.size), strict=True)
        )
        if gridded:
            rows = rows[grid_order(values[:, :AXES].take(rows, axis=0))]
        return Operand(values.take(rows, axis=0), NOTHING, slack[rows]), rows
