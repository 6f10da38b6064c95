"""What each filter would cost, on whole windows and on cores, by counting its work on a sample of the series."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from comove.base.arrays import Floats, Singles
from comove.base.threads import serial_blas
from comove.kernels.cpu import VNNI
from comove.kernels.pairs.sample import shares_reaching
from comove.kernels.pairs.sign_grid import BITS
from comove.pairs.filters import costs
from comove.pairs.filters.bound import COEFFICIENTS, Bounds, axes_of, basis_for, survey
from comove.pairs.filters.exact import sums_fit
from comove.pairs.filters.proposal import Cycle
from comove.pairs.filters.settings import Method, PairSettings
from comove.pairs.filters.sign_grid import distances_of, grid_at
from comove.windows.core import cut_for, reach
from comove.windows.keys import sample_rows
from comove.windows.window import Window

# The cores that are tried: the share of the window's steps outside them, and that of a series' sum of squares,
# as a share of the most that leaves any cut.
_STEPS_OUTSIDE = np.array([1 / 128, 1 / 64, 1 / 32, 1 / 16, 0.09, 0.13, 0.19, 0.25, 0.33, 0.42, 0.5, 0.6, 0.7, 0.8])
_SQUARES_OUTSIDE = np.array([0.04, 0.08, 0.13, 0.2, 0.28, 0.36, 0.44, 0.52, 0.6, 0.68, 0.76, 0.84, 0.9])
_SHORTEST_CORE = 8
# One piece of a pass may cost this share of an evaluation without cores, or so many nanoseconds.
_PIECE_SHARE, _SMALL_PIECE = 0.4, 2e6
# How far below a cut the bound on a narrow product reaches.
_NARROW_SLACK = 0.015 if VNNI else 0.0
# A bound is of no use unless its coefficients hold this share of the series.
_SMOOTH = 0.4


class Estimate(NamedTuple):
    """For one evaluation, and for getting started. A `cycle` costs `renewal`, of which each evaluation has a share."""

    method: Method
    evaluation: float
    setup: float = 0.0
    sums: bool = False
    cycle: Cycle | None = None
    renewal: float = 0.0

    @property
    def way(self) -> tuple[Any, ...]:
        """A change of anything else needs no set-up."""
        return ("core",) if self.cycle else (self.method, self.sums)


class Workload(NamedTuple):
    """`series` take part, in `shards` like windows that have `rows` each."""

    settings: PairSettings
    series: int
    rows: int
    shards: int

    @property
    def views(self) -> int:
        return self.settings.max_lag + 1

    @property
    def lags(self) -> int:
        return 2 * self.settings.max_lag + 1

    @property
    def pairs(self) -> float:
        """At every lag."""
        return self.series * (self.series - 1) / 2 * self.lags

    def calls(self, count: float) -> float:
        """So many for each tile and lag."""
        return count * costs.CALL * (self.views * self.shards + self.lags * math.comb(self.shards, 2))

    def narrow(self, length: Any, rows: Any = None) -> Any:
        """A narrow product, of all the series or among so many."""
        rows = self.series if rows is None else rows
        rounding = rows * self.views * length * (costs.READ + costs.ROUND)
        return rounding + rows**2 / 2 * self.lags * (length * costs.NARROW + costs.SCAN) + self.calls(6) * (rows > 1)

    def uncovered(self, outside: Any, drifted: Any = 0) -> Any:
        """One evaluation's scan of the series that a core does not cover."""
        window = self.settings.window
        against_all = window * self.series * (costs.READ + costs.ROUND + max(32, drifted) * costs.NARROW) * self.lags
        return self.narrow(window, outside) + (drifted > 0) * against_all

    def upkeep(self, coordinates: int, multiply: float) -> tuple[float, float]:
        """Of a projection that slides with the window, and its set-up."""
        settings, values = self.settings, self.rows * self.shards * self.views * coordinates
        afresh = values * settings.window * (multiply + costs.READ / coordinates)
        each = values * (settings.every * multiply + costs.SCAN + 2 * costs.RUNNING_SUM) if settings.slides else afresh
        return each + 30 * costs.CALL * self.views * self.shards, afresh * settings.slides

    def products(self, method: Method, checking: float = 0.0) -> Iterator[Estimate]:
        """Afresh, and with running sums. Each evaluation also costs `checking`."""
        settings, dense, sums = self.settings, method == "dense", (self.rows * self.shards) ** 2 / 2 * self.lags
        multiply, looking = (2.1 * costs.MULTIPLY, costs.DENSE_ENTRY) if dense else (costs.MULTIPLY, costs.SCAN)
        in_floats = self.pairs * (settings.window * multiply + looking)
        yield Estimate(method, (in_floats if dense else self.narrow(settings.window)) + checking)
        if settings.slides and sums_fit(sums, method):
            updating = sums * (2 * settings.every * multiply + looking + costs.RUNNING_SUM) + self.calls(25)
            yield Estimate(method, updating + checking, in_floats, sums=True)


class Estimator:
    """For the current window. A cycle is to last at most `longest` evaluations."""

    def __init__(self, load: Workload, window: Window, longest: float) -> None:
        self._load, self._settings, self._window = load, load.settings, window
        settings, active = load.settings, window.active()
        self._sample = window.standardised(active[sample_rows(len(active))])
        with serial_blas():
            self._reaching = shares_reaching(settings.strength(self._sample[::2] @ self._sample[1::2].T))
        outside = np.unique(np.rint(_STEPS_OUTSIDE * settings.window / settings.every).astype(np.int64))
        fits = (settings.window - outside * settings.every >= _SHORTEST_CORE) & (outside > 0) & (outside < longest)
        self._lasting, self._lengths = outside[fits, None] + 1, settings.window - outside[fits, None] * settings.every
        self._shares = _SQUARES_OUTSIDE * reach(settings, settings.threshold) ** 2
        self._cuts = np.array([cut_for(settings, settings.threshold, share) for share in self._shares])
        self._bounds: dict[Method, Bounds] = {}

    def estimates(self, methods: Sequence[Method], cored: Sequence[Method]) -> list[Estimate]:
        """Of the `methods` on whole windows, and of the best core for each of `cored`; but for hopeless ones."""
        with serial_blas():
            whole = [estimate for method in methods for estimate in self._whole(method, len(methods) > 1)]
            uncored = min(estimate.evaluation for estimate in [*whole, *self._load.products("exact")])
            found = list(whole)
            for method in cored if len(self._lengths) and self._shares[0] > 0 and not self._settings.is_derived else ():
                best = min(estimate.evaluation for estimate in found) if len(methods) > 1 else math.inf
                found += self._cored(method, best, max(_SMALL_PIECE, _PIECE_SHARE * uncored))
        return found

    def _found(self, level: float) -> float:
        return self._load.pairs * float(costs.share_at(self._reaching, level))

    def _whole(self, method: Method, may_skip: bool) -> Iterator[Estimate]:
        load, settings = self._load, self._settings
        candidate, true = costs.candidate(settings, costs.RESTLESS), self._found(settings.threshold)
        if method == "exact":
            rounded = (self._found(settings.threshold - _NARROW_SLACK) - true) * candidate
            for estimate in load.products(method, true * candidate):
                yield estimate if estimate.sums else estimate._replace(evaluation=estimate.evaluation + rounded)
        elif method == "dense":
            yield from load.products(method, true * (costs.SETTLED if load.lags == 1 else candidate))
        elif method == "sketch":
            grid, (upkeep, setup) = grid_at(settings, settings.threshold), load.upkeep(BITS, costs.MULTIPLY)
            distances = distances_of(self._reaching)
            matching = float(grid.least_cost(distances, load.series * load.views, load.series)) + 150 * costs.CALL
            near = max(0.0, load.pairs * distances[: grid.cuts.whole + 1].sum() - true)
            checking = true * candidate + near * costs.candidate(settings, costs.FLICKERING)
            yield Estimate(method, upkeep + matching + checking, setup + near * costs.check(settings) * settings.slides)
        elif bounds := self._bounds_of(method, may_skip):
            upkeep, setup = load.upkeep(COEFFICIENTS, 2.5 * costs.MULTIPLY)
            upkeep += load.calls(200) + load.series * load.lags * COEFFICIENTS * 0.8
            yield Estimate(method, upkeep + load.pairs * survey(bounds, settings).cost, setup)

    def _bounds_of(self, method: Method, may_skip: bool) -> Bounds | None:
        coefficients = self._sample @ basis_for(method, self._settings)
        if may_skip and np.vdot(coefficients, coefficients) < _SMOOTH * len(coefficients):
            return None
        # Axes fitted to the whole sample would flatter it.
        axes, series = axes_of(coefficients[::2]), self._load.series // self._load.shards
        return self._bounds.setdefault(method, Bounds(coefficients, axes, self._settings, series))

    @cached_property
    def _cores(self) -> tuple[Floats, Floats]:
        """For each length: the shares of pairs that reach each level, and by share the cost of the uncovered series."""
        settings, length = self._settings, self._settings.window
        newest_first = np.roll(self._sample, -self._window.next_step, axis=1)[:, ::-1].copy()
        product, totals, squares = np.zeros((3, 1), np.float32)
        reaching, outside, done = [], [], 0
        for core in self._lengths[::-1, 0].tolist():
            more, later = newest_first[:, done:core], newest_first[:, : length - core]
            product, done = product + more[::2] @ more[1::2].T, core
            totals, squares = totals + more.sum(axis=1), squares + _squares(more)
            inside, means = np.maximum(squares - totals**2 / core, 1e-6), totals / np.float32(math.sqrt(core))
            scales = 1 / np.sqrt(inside)
            r = (product - np.outer(means[::2], means[1::2])) * np.outer(scales[::2], scales[1::2])
            reaching.append(shares_reaching(settings.strength(r)))
            # By the end, the oldest steps have given way to others that are taken to be like the newest.
            coming = _squares(later) + later.sum(axis=1) ** 2 / core
            shares = np.array([1 - inside, coming / (inside + coming)])
            outside.append((shares[:, :, None] > self._shares.astype(np.float32)).mean(axis=1))
        unseen = 0.5 / len(self._sample)
        uncovered = self._load.uncovered((np.array(outside[::-1]) + unseen) * self._load.series).mean(axis=1)
        return np.array(reaching[::-1]), uncovered

    def _cored(self, method: Method, to_beat: float, piece: float) -> Iterator[Estimate]:
        """Arrays here are lengths x shares, after any choices of the method's own."""
        load, settings, lengths, cuts = self._load, self._settings, self._lengths, self._cuts
        values = load.series * load.views * lengths
        multiplying = {"exact": costs.ROUND, "sketch": BITS * costs.MULTIPLY}.get(method, COEFFICIENTS * costs.MULTIPLY)
        reducing = values * (1.5 * costs.READ + multiplying) + load.calls(30)
        if (reducing / self._lasting).min() > to_beat or (method in ("dft", "dwt") and method not in self._bounds):
            return
        reaching, uncovered = self._cores
        if method == "exact":
            found = costs.share_at(reaching, cuts - _NARROW_SLACK)
            searching = load.pairs * (lengths * costs.NARROW + costs.SCAN)
        elif method == "sketch":
            distances, grids = distances_of(reaching), [grid_at(settings, cut) for cut in cuts.tolist()]
            found = np.cumsum(distances, axis=1)[:, [grid.cuts.whole for grid in grids]]
            searching = np.transpose(
                [grid.least_cost(distances, load.series * load.views, load.series) for grid in grids]
            )
            searching += 150 * costs.CALL
        else:
            bounds = self._bounds[method]
            loose = costs.share_at(bounds.reaching, cuts) - costs.share_at(self._reaching, cuts)
            found = costs.share_at(reaching, cuts) + np.maximum(loose, 0)[:, None]
            searching = load.pairs * bounds.costs(cuts, 0)[:, :, None] + load.calls(200) + load.series * load.lags * 50
        found = found * load.pairs
        new = np.minimum(1, costs.RESTLESS * (settings.window - lengths) / settings.window)
        phases = np.broadcast_arrays(reducing, searching, found * (2 * costs.CANDIDATE + new * costs.check(settings)))
        renewal, pieces = np.sum(phases, axis=0), np.ceil(np.maximum(phases, 1) / piece)
        # Spreading a pass shortens the cycle, so it is given up where that would be by much.
        lead = np.where((renewal > piece) & (pieces.sum(axis=0) < 0.4 * self._lasting), pieces.sum(axis=0) - 1, 0)
        following = found * (costs.follow(settings) if settings.slides else costs.check(settings))
        total = renewal / (self._lasting - lead) + following + uncovered + load.calls(6)
        *own, row, column = best = np.unravel_index(total.argmin(), total.shape)
        spread = tuple(int(counts[best]) for counts in pieces) if lead[best] else ()
        cycle = Cycle(0, int(lengths[row, 0]), float(self._shares[column]), spread)
        if own:
            cycle = cycle._replace(gridded=bool(own[0]), depth=int(self._bounds[method].depths[own[1]]))
        yield Estimate(method, float(total[best]), float(renewal[best]), False, cycle, float(renewal[best]))


def _squares(rows: Singles) -> Singles:
    return np.asarray(np.einsum("ij,ij->i", rows, rows))
