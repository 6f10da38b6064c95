"""Filtering a core once, for all the windows that contain it. `windows/core.py` says why that misses nothing.

A pass has three phases: it reduces each series' core, searches the reductions, and hands the pairs to the verifier,
which follows them from then on. While the last core's pairs still serve, each phase can be spread over evaluations.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from comove.base.arrays import Ints
from comove.kernels import narrow
from comove.kernels.narrow import Rounded
from comove.kernels.pairs.sign_grid import WORDS, Share
from comove.pairs.filters import bound
from comove.pairs.filters.exhaustive import over_lags, views_by_lag
from comove.pairs.filters.projection import band_height
from comove.pairs.filters.proposal import Proposal, Request
from comove.pairs.filters.scan import NarrowScan
from comove.pairs.filters.settings import Method, PairSettings
from comove.pairs.filters.sign_grid import grid_at
from comove.pairs.filters.sketch import close_pairs, signatures_of
from comove.windows.core import Core, cut_for
from comove.windows.keys import NO_KEYS, joined, merged, union
from comove.windows.products import float32_error, for_each_band, rounded
from comove.windows.settings import SIGNS
from comove.windows.view import View
from comove.windows.window import Window

_AT_ONCE = (1, 1, 1)


class CoreFilter:
    """Proposes a core's pairs once, and at each evaluation those of the few series that the core does not cover."""

    def __init__(self, settings: PairSettings, left: Window, right: Window) -> None:
        self._settings = settings
        self._left, self._right = left, right
        self._serving: _Pass | None = None
        self._latest: _Pass | None = None

    def propose(self, request: Request) -> Proposal:
        step, serving = self._left.next_step - 1, self._serving
        if not self._latest or self._latest.cycle != request.cycle or self._latest.last_step < step:
            self._latest = _Pass(self._settings, request, self._left, self._right)
        proposal = Proposal(NO_KEYS, adds=True)
        if self._latest is not serving:
            proposal = self._latest.advance(serving is None or serving.last_step < step)
            serving = self._serving = serving if proposal.adds else self._latest
        assert serving
        uncovered = list(serving.uncovered_pairs())
        if self._settings.max_lag or len(uncovered) > 1:
            uncovered = [over_lags(uncovered, self._left is self._right)]
        return proposal._replace(keys=merged(proposal.keys, uncovered[0].keys)) if uncovered else proposal


class _Pass:
    def __init__(self, settings: PairSettings, request: Request, left: Window, right: Window) -> None:
        assert request.cycle
        self._settings, self._request, self.cycle = settings, request, request.cycle
        self._within, self._sign = left is right, SIGNS[settings.sign]
        self._cut = cut_for(settings, settings.threshold, self.cycle.share)
        self._by_lag = [[Core.of(view, self.cycle.length) for view in views] for views in views_by_lag(left, right)]
        self._cores = list(dict.fromkeys(core for cores in self._by_lag for core in cores))
        self.last_step = self._cores[0].last_step
        counts = self.cycle.pieces or _AT_ONCE
        self._pieces = [(phase, Share(index, count)) for phase, count in enumerate(counts) for index in range(count)]
        self._searches: list[Callable[..., Proposal]] = []
        self._found: list[Proposal] = []
        self._keys = NO_KEYS

    def advance(self, hurry: bool) -> Proposal:
        """Do the next piece, or all that are left. The last one's proposal replaces the earlier candidates."""
        while True:
            phase, part = self._pieces.pop(0)
            proposal = (self._reduce, self._search, self._hand_over)[phase](part)
            if not self._pieces or (self.cycle.pieces and not hurry):
                return proposal or Proposal(NO_KEYS, adds=True)

    def _reduce(self, part: Share) -> None:
        for core in self._cores:
            _reduced(core, self._request.method, self._settings, part)

    def _search(self, part: Share) -> None:
        if not part.index:
            self._searches = list(self._prepare())
        proposals = (search(part=part) for search in self._searches)
        self._found += [over_lags(proposals, self._within)] if self._settings.max_lag else proposals

    def _hand_over(self, part: Share) -> Proposal:
        if not part.index:
            self._searches, self._keys = [], union(*(found.keys for found in self._found))
        if part.index + 1 < part.count:
            return Proposal(self._keys[_span(len(self._keys), part)], adds=True)
        proposal = Proposal(self._keys, joined([found.closest for found in self._found]))
        self._found, self._keys = [], NO_KEYS
        return proposal

    def _prepare(self) -> Iterator[Callable[..., Proposal]]:
        settings, method = self._settings, self._request.method
        if method == "sketch":
            assert self._within, "between two windows, a sketch runs elsewhere"
            signatures, series = zip(*map(self._varying, self._cores), strict=True)
            match = grid_at(settings, self._cut).matcher(np.concatenate(signatures), len(series[0]))
            yield partial(close_pairs, match, joined(series), settings.max_lag > 0)
            return
        for left, right in self._by_lag:
            if method == "exact":
                scan = NarrowScan(left.keep[method][0], right.keep[method][0], left.rows, right.rows, left is right)
                yield partial(scan.propose, self._sign, self._cut, self._request.strongest and 0.0)
                continue
            ours, theirs = self._varying(left), None if left is right else self._varying(right)
            if len(ours[1]) and (theirs is None or len(theirs[1])):
                # Each coefficient is a float32 product, and a squared length has twice their vector's error.
                drift = 2 * np.sqrt(bound.COEFFICIENTS) * float32_error(min(left.length, 512) + left.length / 64)
                survey = bound.Survey(self.cycle.depth, self.cycle.gridded, 0)
                yield bound.search_for(ours, theirs, bound.axes_of(ours[0]), survey, self._sign, self._cut, drift)

    def _varying(self, core: Core) -> tuple[Any, Ints]:
        reductions, places = core.keep[self._request.method][0], core.varying()
        return (reductions, core.rows) if len(places) == len(core.rows) else (reductions[places], core.rows[places])

    def uncovered_pairs(self) -> Iterator[Proposal]:
        """From the whole windows. Those of drifted series come in any order."""
        share, level = self.cycle.share, self._settings.threshold
        for left, right in self._by_lag:
            ours, theirs = left.uncovered(share), right.uncovered(share)
            if len(ours.outside) > (left is right) and len(theirs.outside):
                sides = _rounded(left, "outside", ours.outside), _rounded(right, "outside", theirs.outside)
                yield NarrowScan(*sides, ours.outside, theirs.outside, left is right).propose(self._sign, level)
            if len(ours.drifted):
                yield self._between(left, "drifted", ours.drifted, right, "active", right.view.active())
            if len(theirs.drifted) and left is not right:
                yield self._between(left, "active", left.view.active(), right, "drifted", theirs.drifted)

    def _between(self, left: Core, ours: str, rows: Ints, right: Core, theirs: str, columns: Ints) -> Proposal:
        scan = NarrowScan(_rounded(left, ours, rows), _rounded(right, theirs, columns), rows, columns, False)
        return over_lags([scan.propose(self._sign, self._settings.threshold)], self._within)


def _span(count: int, part: Share) -> slice:
    return slice(count * part.index // part.count, count * (part.index + 1) // part.count)


def _rounded(core: Core, name: str, rows: Ints) -> Rounded:
    """The current windows of `rows`, which are rounded once for all the tiles and lags that ask."""
    view: View = core.view
    evaluation, known, values = core.keep.get(name, (-1, NO_KEYS, None))
    if evaluation != view.evaluations or not (known is rows or np.array_equal(known, rows)):
        core.keep[name] = view.evaluations, rows, (values := rounded(view, rows))
    assert isinstance(values, Rounded)
    return values


def _reduced(core: Core, method: Method, settings: PairSettings, part: Share) -> None:
    """Fill in what `method` searches, for the core's rows up to the end of `part`."""
    count = len(core.rows)
    basis = bound.basis_for(method, settings)[core.positions].astype(np.float32) if method in ("dft", "dwt") else None
    if method not in core.keep:
        shape, kind = ((count, WORDS), np.uint64) if basis is None else ((count, basis.shape[1]), np.float32)
        core.keep[method] = narrow.room_for(count, core.length) if method == "exact" else np.empty(shape, kind), 0
    out, done = core.keep[method]
    rows = core.rows[span := slice(done, max(done, _span(count, part).stop))]
    if method == "exact":
        rounded(core, rows, Rounded(*(array[span] for array in out)))
    elif basis is None:
        out[span] = signatures_of(core, rows)
    else:
        work, height = len(rows) * core.length * 4, band_height(core.length)
        for_each_band(
            lambda band: np.matmul(core.standardised(rows[band]), basis, out=out[span][band]), len(rows), work, height
        )
    core.keep[method] = out, span.stop
