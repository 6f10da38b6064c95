"""The `dft` and `dwt` filters, which miss nothing.

Split two standardised windows into their parts along a few orthonormal directions and the rest. Their r is the
product of the first parts, give or take the product of the lengths of the rest. The directions are the principal
axes of the windows' slowest Fourier or wavelet coefficients.
"""

import math
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from comove.base.arrays import Array, Floats, Ints, Singles
from comove.base.errors import require_memory
from comove.base.threads import run_ranges, serial_blas
from comove.kernels.pairs.sample import shares_reaching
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
_DEPTHS = (4, 8, 12, 16, 20, 24, 32, 48, COEFFICIENTS)
_SURVEY_EVERY = 16
_ROWS_FOR_AXES = 1000
# Far more than the float64 coefficients can be off by, in a squared length.
_DRIFT = 1e-8
# What looking for the strongest pair may add to an evaluation: a share of its cost, and so many nanoseconds.
_EXTRA_SHARE, _EXTRA_COST = 0.05, 3e5

# Coefficients, and the series of each row.
_Points = tuple[Array, Ints]


@lru_cache(maxsize=8)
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


def axes_of(coefficients: Array) -> Floats:
    """The principal axes: orthonormal columns, in the order of how much of the rows they hold."""
    some = coefficients[:: 1 + len(coefficients) // _ROWS_FOR_AXES].astype(np.float64, copy=False)
    with serial_blas():
        return np.ascontiguousarray(np.linalg.eigh(some.T @ some)[1][:, ::-1])


class Bounds:
    """What scans of `series` series would find, judged by the coefficients of a few.

    `reaching` has, for each of `depths`, the shares of pairs whose bound reaches each level.
    """

    def __init__(self, sample: Floats, axes: Floats, settings: PairSettings, series: int) -> None:
        points = (sample @ axes).astype(np.float32)
        # The pairs between two halves are nearly as good a sample as all of them, and have no diagonal.
        first, second = points[::2], points[1::2]
        self.depths = np.unique(np.minimum(_DEPTHS, points.shape[1]))
        self.reaching = np.array([shares_reaching(_bounds(first[:, :d], second[:, :d], settings)) for d in self.depths])
        lengths = [(half[:, :AXES] ** 2).sum(axis=1) for half in (first, second)]
        apart = np.add.outer(*lengths) - 2 * settings.strength(first[:, :AXES] @ second[:, :AXES].T)
        self._near, self._series = shares_reaching(1 - apart / 4), series

    def costs(self, cuts: Floats, candidate: Any) -> Floats:
        """Per pair, with `candidate` for each that is proposed: without the grid and with it x depths x `cuts`."""
        reached = costs.share_at(self._near, 1 - (np.sqrt(2 - 2 * cuts) + box_width(self._series)) ** 2 / 4)
        shares, scanning = costs.share_at(self.reaching, cuts), self.depths[:, None] * costs.MULTIPLY + costs.SCAN
        sorting = shares * costs.SORTING + costs.BOX + costs.ORDERING / max(1, self._series)
        return np.array([scanning + shares * candidate, reached * scanning + sorting + shares * candidate])


def survey(bounds: Bounds, settings: PairSettings) -> Survey:
    """The cheapest scan of whole windows."""
    options = bounds.costs(np.array([settings.threshold]), costs.candidate(settings, costs.RESTLESS))[..., 0]
    gridded, depth = np.unravel_index(options.argmin(), options.shape)
    return Survey(int(bounds.depths[depth]), bool(gridded), float(options.min()))


def _bounds(first: Floats | Singles, second: Floats | Singles, settings: PairSettings) -> Array:
    left, right = _operand(first), _operand(second)
    return np.asarray(settings.strength(left.values @ right.values.T) + np.outer(left.slack, right.slack))


def _operand(points: Floats | Singles, drift: float = _DRIFT) -> Operand:
    rest = np.sqrt(np.maximum(1 - np.einsum("ij,ij->i", points, points), 0) + drift)
    return Operand(np.ascontiguousarray(points, np.float32), NOTHING, rest.astype(np.float32))


def search_for(
    ours: _Points, theirs: _Points | None, axes: Floats, plan: Survey, sign: int, cut: float, drift: float = _DRIFT
) -> Callable[..., Proposal]:
    """A function that proposes the pairs of a `part`. They are sorted unless the plan is gridded.

    Without `theirs`, the pairs are those within `ours`. `drift` bounds the error in a squared length.
    """
    axes, mirrored = np.ascontiguousarray(axes[:, : plan.depth], ours[0].dtype), plan.gridded and not sign
    with serial_blas():
        left, rows = _side(*ours, axes, plan.gridded, mirrored, drift)
        right, columns = _side(*theirs, axes, plan.gridded, mirrored, drift) if theirs else (left, rows)
    cut, wanted = cut - float32_error(axes.shape[1]) - drift, None
    if plan.gridded:
        # Standardised windows lie `sqrt(2 - 2 r)` apart, and no farther along any few directions.
        wanted = blocks_within(math.sqrt(2 - 2 * cut) + drift, sign, left.values, right.values, not theirs)
    return partial(Scan(left, right, rows, columns, not theirs, wanted=wanted).propose, sign, cut)


def _side(
    coefficients: Array, rows: Ints, axes: Array, gridded: bool, mirrored: bool, drift: float
) -> tuple[Operand, Ints]:
    """The operand of the series `rows`, and the order that they are in there."""

    def rotate(start: int, stop: int) -> Operand:
        points = coefficients[start:stop] @ axes
        if mirrored:
            points *= np.copysign(1, points[:, :1])  # A series and its mirror image can share a box.
        return _operand(points, drift)

    values, _, slack = map(np.concatenate, zip(*run_ranges(rotate, len(rows), coefficients.size), strict=True))
    if not gridded:
        return Operand(values, NOTHING, slack), rows
    order = grid_order(values[:, :AXES])
    return Operand(values.take(order, axis=0), NOTHING, slack[order]), rows[order]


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
        rows, columns = self._left.active(), self._right.active()
        if not len(rows) or not len(columns):
            return Proposal(NO_KEYS)
        ours, theirs = (
            (each.coordinates if len(some) == len(each.coordinates) else each.coordinates[some], some)
            for each, some in zip(self._projections, (rows, columns), strict=True)
        )
        axes = axes_of(ours[0])
        if self._left.evaluations >= self._surveys_due:
            self._surveys_due = self._left.evaluations + _SURVEY_EVERY
            sample = ours[0][sample_rows(len(rows))]
            with serial_blas():
                self._survey = survey(Bounds(sample, axes, settings, min(len(rows), len(columns))), settings)
                if request.strongest is not None:
                    depth, _, cost = self._survey
                    pairs = max(1, len(rows) * len(columns) // (1 + within))
                    self._lowest = _lowest_affordable(sample, axes[:, :depth], settings, pairs, cost)
        level = settings.threshold if request.strongest is None else max(request.strongest, self._lowest)
        search = search_for(ours, None if within else theirs, axes, self._survey, sign, min(level, settings.threshold))
        proposal = search()
        return proposal._replace(keys=in_order([proposal.keys])) if self._survey.gridded else proposal
