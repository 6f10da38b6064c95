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
from comove.pairs.audit import audit_period
from comove.pairs.filters import costs
from comove.pairs.filters.bound import COEFFICIENTS, basis_for, principal_axes, survey
from comove.pairs.filters.core import fine_block
from comove.pairs.filters.exact import sums_fit
from comove.pairs.filters.proposal import Cycle
from comove.pairs.filters.settings import Method, PairSettings
from comove.pairs.filters.sign_grid import SignGrid, distances_of, grid_at
from comove.windows.core import cut_for, in_blocks, reach
from comove.windows.keys import sample_rows
from comove.windows.settings import SIGNS
from comove.windows.window import Window

# The cores that are tried: the share of the window's steps outside them, and that of a series' sum of squares,
# as a share of the most that leaves any cut.
_STEPS_OUTSIDE = np.array(
    [0, 1 / 128, 1 / 64, 1 / 32, 0.045, 1 / 16, 0.09, 0.13, 0.19, 0.25, 0.33, 0.42, 0.5, 0.6, 0.7, 0.8]
)
_SQUARES_OUTSIDE = np.array([0.002, 0.04, 0.08, 0.13, 0.18, 0.24, 0.3, 0.37, 0.44, 0.52, 0.6, 0.68, 0.76, 0.84, 0.9])
_SHORTEST_CORE = 8
# Shares of a cycle: the most that a pass is spread over, and so little that it may as well be spread further.
_LONGEST_LEAD, _FREE_LEAD = 0.4, 0.04
_LEAST_GRIDS = 30
_FEWEST_BLOCKS, _MOST_BLOCKS = 24, 256
# A review of a core that serves well tries so many longer and shorter ones.
_NEIGHBORS, _LONG_WINDOW = 2, 1024
# A pass may add to an evaluation this share of a product without cores, or so many nanoseconds. It is cut finer.
_PIECE_SHARE, _SMALL_PIECE, _FINER = 0.45, 3e6, 4
# How far below a cut the bound on a narrow product reaches.
_NARROW_SLACK = 0.008 if VNNI else 0.0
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

    def matching_tiles(self, grid: SignGrid, distances: Floats) -> Any:
        """A tile between two shards has the signatures of both in its grids."""
        each, between = self.series // self.shards, math.comb(self.shards, 2)
        cost = self.shards * grid.costs(distances, each * self.views, each).min(axis=-1)
        if between:
            current = each * min(2, self.views)
            cost = cost + between * grid.costs(distances, 2 * each * self.views, current).min(axis=-1)
        return cost * costs.MATCHING + (self.shards + between) * 150 * costs.CALL

    @property
    def auditing(self) -> float:
        """An evaluation's share of the audits of a filter that may miss."""
        return self.series * self.lags * self.settings.window * 2 * costs.READ / audit_period(self.settings)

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
    """For the current window. Cores are to last at most `longest` evaluations, and be `like` any that is given."""

    def __init__(self, load: Workload, window: Window, longest: float, like: Cycle | None = None) -> None:
        self._load, self._settings, self._window = load, load.settings, window
        settings, active = load.settings, window.active()
        # Half the sample is enough to adjust a core, and keeps a long window's review from being its slowest step.
        stride = 2 if like and settings.window > _LONG_WINDOW else 1
        self._sample = window.standardised(active[sample_rows(len(active))[::stride]])
        self._zeros, self._ones = np.zeros(len(self._sample), np.float32), np.ones(len(self._sample), np.float32)
        with serial_blas():
            self._reaching = self._shares_reaching(self._sample, self._zeros)
        outside = np.unique(np.rint(_STEPS_OUTSIDE * settings.window / settings.every).astype(np.int64))
        outside = outside[(settings.window - outside * settings.every >= _SHORTEST_CORE) & (outside < longest)]
        if like:
            place = np.searchsorted(outside, (settings.window - like.length) // settings.every)
            outside = outside[max(0, place - _NEIGHBORS) : place + _NEIGHBORS + 1]
        self._lasting, self._lengths = outside[:, None] + 1, settings.window - outside[:, None] * settings.every
        self._shares = _SQUARES_OUTSIDE * reach(settings, settings.threshold) ** 2

    def _shares_reaching(self, rows: Singles, slack: Singles) -> Floats:
        return shares_reaching(rows[::2] @ rows[1::2].T, self._zeros, self._ones, slack, SIGNS[self._settings.sign])

    def estimates(self, methods: Sequence[Method], cored: Sequence[Method], current: Method | None) -> list[Estimate]:
        """Of the `methods` on whole windows, and of the best core for each of `cored`.

        If there is a choice, those that cannot win are left out, unless one is the `current`.
        """
        found: list[Estimate] = []

        def to_beat(method: Method) -> float:
            is_open = len({*methods, *cored}) > 1 and method != current
            return min((estimate.evaluation for estimate in found), default=math.inf) if is_open else math.inf

        with serial_blas():
            for method in methods:
                found += self._product(method) if method in ("exact", "dense") else ()
            for method in cored if len(self._lengths) and self._shares[0] > 0 else ():
                found += self._cored(method, to_beat(method))
            for method in methods:
                found += self._reduced(method, to_beat(method)) if method not in ("exact", "dense") else ()
        return found

    def _found(self, level: float) -> float:
        return self._load.pairs * float(costs.share_at(self._reaching, level))

    def _product(self, method: Method) -> Iterator[Estimate]:
        load, settings = self._load, self._settings
        candidate, true = costs.candidate(settings, costs.RESTLESS), self._found(settings.threshold)
        rounded = (self._found(settings.threshold - _NARROW_SLACK) - true) * candidate * (method == "exact")
        each = costs.SETTLED if method == "dense" and load.lags == 1 else candidate
        for estimate in load.products(method, true * each):
            yield estimate if estimate.sums else estimate._replace(evaluation=estimate.evaluation + rounded)

    def _reduced(self, method: Method, to_beat: float) -> Iterator[Estimate]:
        load, settings, true = self._load, self._settings, self._found(self._settings.threshold)
        checking = true * costs.candidate(settings, costs.RESTLESS)
        if method == "sketch":
            upkeep, setup = load.upkeep(BITS, costs.MULTIPLY)
            if upkeep + checking + 150 * costs.CALL < to_beat:
                grid, distances = grid_at(settings, settings.threshold), distances_of(self._reaching)
                matching = costs.MATCHING * float(grid.costs(distances, load.series * load.views, load.series).min())
                matching += 150 * costs.CALL
                near = max(0.0, load.pairs * distances[: grid.cuts.whole + 1].sum() - true)
                checking += near * costs.candidate(settings, costs.FLICKERING)
                yield Estimate(
                    method,
                    upkeep + matching + checking + load.auditing,
                    setup + near * costs.check(settings) * settings.slides,
                )
            return
        upkeep, setup = load.upkeep(COEFFICIENTS, 2.5 * costs.MULTIPLY)
        upkeep += load.calls(400) + load.series * load.lags * COEFFICIENTS * 2
        if upkeep + checking + load.pairs * costs.SCAN < to_beat:
            coefficients = self._sample @ basis_for(method, settings)
            if to_beat == math.inf or np.vdot(coefficients, coefficients) > _SMOOTH * len(coefficients):
                # Axes fitted to the whole sample would flatter it.
                scan = survey(coefficients, principal_axes(coefficients[::2]), settings, load.series // load.shards)
                yield Estimate(method, upkeep + load.pairs * scan.cost, setup)

    @cached_property
    def _newest_first(self) -> Singles:
        turn = self._window.next_step % self._settings.window
        return np.concatenate([self._sample[:, :turn][:, ::-1], self._sample[:, turn:][:, ::-1]], axis=1)

    @cached_property
    def _cores(self) -> tuple[Floats, Floats]:
        """For each length: the shares of pairs that reach each level, and by share the series that are not covered."""
        values, length, sign = self._newest_first, self._settings.window, SIGNS[self._settings.sign]
        lengths = self._lengths[::-1, 0]
        # Sums over the newest steps: those of each core, and as many as will have come by its end.
        ends = np.unique([0, *lengths, *(length - lengths)])
        ends = ends[ends < length]
        totals, squares = (np.add.reduceat(each, ends, axis=1).cumsum(axis=1) for each in (values, values**2))
        totals, squares = (np.column_stack([self._zeros, each]).T for each in (totals, squares))
        own, later = np.searchsorted(ends, lengths), np.searchsorted(ends, length - lengths)
        means = (totals[own] / np.sqrt(lengths[:, None])).astype(np.float32, order="C")
        inside = np.maximum(squares[own] - means**2, 1e-6).astype(np.float32, order="C")
        product, reaching = np.zeros(1, np.float32), []
        for start, stop, mean, scale in zip([0, *lengths], lengths, means, 1 / np.sqrt(inside), strict=False):
            product = product + values[::2, start:stop] @ values[1::2, start:stop].T
            reaching.append(shares_reaching(product, mean, scale, self._zeros, sign))
        # By the end, the oldest steps have given way to others that are taken to be like the newest.
        coming = squares[later] + totals[later] ** 2 / lengths[:, None]
        shares = np.array([1 - inside, coming / (inside + coming)])
        outside = (
            np.count_nonzero(shares[:, :, None] > self._shares[:, None], axis=-1) + 0.5 * (lengths < length)[:, None]
        )
        return np.array(reaching[::-1]), outside[:, ::-1] / len(values)

    def _blocks(self, method: Method) -> dict[int, Floats]:
        """By the steps in a block: the shares of pairs whose bound reaches each level."""
        blocks, block, means = {1: self._reaching}, 1, self._newest_first
        while method != "exact" and means.shape[1] >= 2 * _FEWEST_BLOCKS:
            block, means = 2 * block, in_blocks(np.ascontiguousarray(means[:, : means.shape[1] // 2 * 2]), 2)
            left_out = 1 - np.einsum("ij,ij->i", means, means)
            if left_out.mean() > 1 - _SMOOTH:
                break
            if means.shape[1] <= _MOST_BLOCKS:
                blocks[block] = self._shares_reaching(means, left_out / 2)
        return blocks

    def _cored(self, method: Method, to_beat: float) -> Iterator[Estimate]:
        """Arrays here are blocks x lengths x shares."""
        load, settings, lengths, lasting = self._load, self._settings, self._lengths, self._lasting
        multiplying = costs.ROUND + BITS * costs.NARROW * (method == "sketch")
        reducing = load.series * load.views * lengths * (costs.READ + multiplying) + load.calls(30)
        least = reducing + (method == "sketch") * (
            _LEAST_GRIDS * costs.PLACING * load.series * load.shards + 150 * costs.CALL
        )
        may_win = (least / lasting < to_beat) & ((method != "sketch") | (least < load.narrow(lengths)))
        if to_beat < math.inf and not may_win.any():
            return
        (reaching, outside), cuts = self._cores, cut_for(settings, settings.threshold, self._shares)
        if method == "sketch":
            distances, grids = distances_of(reaching), [grid_at(settings, cut) for cut in cuts.tolist()]
            blocks, found = [1], np.cumsum(distances, axis=1)[None, :, [grid.cuts.whole for grid in grids]]
            searching = np.transpose([load.matching_tiles(grid, distances) for grid in grids])
        else:
            bounds = self._blocks(method)
            blocks = list(bounds)
            # A bound is looser than r by as much on a core as on the window.
            finer = [bounds.get(fine_block(settings.window, block), self._reaching) for block in blocks]
            coarse, found = (
                costs.share_at(reaching, levels)
                + np.maximum(costs.share_at(np.array(each), levels) - costs.share_at(self._reaching, levels), 0)[
                    :, None
                ]
                for each, levels in ((list(bounds.values()), cuts - _NARROW_SLACK), (finer, cuts))
            )
            found[0], coarse[0] = coarse[0], 0
            depths = lengths / np.array(blocks)[:, None, None]
            searching = load.pairs * (depths * costs.NARROW + costs.SCAN + coarse * costs.REFINING)
        true = self._found(settings.threshold)
        found = np.maximum(found * load.pairs, true)
        new = np.minimum(1, costs.RESTLESS * lasting * settings.every / settings.window) if settings.slides else 0
        phases = np.broadcast_arrays(reducing, searching, found * (costs.CANDIDATE + new * costs.check(settings)))
        renewal = np.sum(phases, axis=0)
        # The pairs of series that are not covered are likelier than others to qualify.
        uncovered = (load.uncovered(outside * load.series) + outside * true * 4 * costs.CANDIDATE).mean(axis=0)
        steady = found * (costs.follow(settings) if settings.slides else costs.check(settings)) + uncovered
        # A pass is spread, so that no evaluation takes long. That shortens the cycle.
        piece = max(_SMALL_PIECE, _PIECE_SHARE * min(each.evaluation for each in self._product("exact")))
        lead = np.ceil(renewal / piece - 0.5) * (renewal > piece)
        lead = np.maximum(lead, np.minimum(3 * lead, np.floor(_FREE_LEAD * lasting)))
        lead = np.minimum(lead, np.floor(_LONGEST_LEAD * lasting))
        total = renewal / (lasting - lead) + steady + load.calls(6) + load.auditing * (method == "sketch")
        block, row, column = best = np.unravel_index(total.argmin(), total.shape)
        pieces = tuple(1 + int(_FINER * lead[best] * phase[best] / renewal[best]) for phase in phases)
        cycle = Cycle(0, int(lengths[row, 0]), float(self._shares[column]), blocks[block], pieces, int(lead[best]))
        named = "exact" if cycle.block == 1 and method == "dwt" and settings.method != "dwt" else method
        yield Estimate(named, float(total[best]), float(renewal[best]), False, cycle, float(renewal[best]))
