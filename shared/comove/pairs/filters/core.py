"""Filtering a core once, for all the windows that contain it. `windows/core.py` says why that misses nothing.

A pass has three phases: it reduces each series' core, searches the reductions, and hands the pairs to the verifier,
which follows them from then on. While the last core's pairs still serve, each phase can be spread over evaluations.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal

import numpy as np

from comove.base.arrays import Ints
from comove.kernels import narrow
from comove.kernels.narrow import Rounded
from comove.kernels.pairs.sign_grid import WORDS, Share
from comove.pairs.filters.exhaustive import over_lags, views_by_lag
from comove.pairs.filters.proposal import NOTHING_NEW, Proposal, Request
from comove.pairs.filters.scan import NarrowScan
from comove.pairs.filters.settings import PairSettings
from comove.pairs.filters.sign_grid import grid_at
from comove.pairs.filters.sketch import close_pairs, narrow_signatures_of
from comove.windows.core import Core, cut_for, in_blocks, whole_blocks
from comove.windows.keys import NO_KEYS, from_keys, joined, merged, union
from comove.windows.products import in_chunks, rounded
from comove.windows.settings import SIGNS
from comove.windows.view import View
from comove.windows.window import Window

_FINEST = 256
_LONG_LEAD = 8


def fine_block(length: int, block: int) -> int:
    """The steps in each of the means that sift what those of a `block` propose."""
    return min(block, 1 << ((length - 1) // _FINEST).bit_length())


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
        proposal = NOTHING_NEW
        if self._latest is not serving:
            proposal = self._latest.advance(serving is None or serving.last_step < step)
            serving = self._serving = serving if proposal.adds else self._latest
        assert serving
        uncovered = list(serving.uncovered_pairs())
        if self._settings.max_lag or len(uncovered) > 1:
            uncovered = [over_lags(uncovered, self._left is self._right)]
        return Proposal(merged(proposal.keys, uncovered[0].keys), *proposal[1:]) if uncovered else proposal


class _Pass:
    def __init__(self, settings: PairSettings, request: Request, left: Window, right: Window) -> None:
        assert request.cycle
        self._settings, self._request, self.cycle = settings, request, request.cycle
        self._within, self._sign = left is right, SIGNS[settings.sign]
        self._kind: int | Literal["sketch"] = "sketch" if request.method == "sketch" else self.cycle.block
        self._cut = cut_for(settings, settings.threshold, self.cycle.share)
        self._by_lag = [[Core.of(view, self.cycle.length) for view in views] for views in views_by_lag(left, right)]
        lefts, rights = zip(*self._by_lag, strict=True)
        self._cores = sorted(dict.fromkeys(lefts + rights), key=lambda core: core.view.lag)
        self.last_step = self._cores[0].last_step
        counts, self._evaluations_left = self.cycle.pieces, self.cycle.lead + 1
        self._pieces = [(phase, Share(index, count)) for phase, count in enumerate(counts) for index in range(count)]
        self._searches: list[Callable[..., Proposal]] = []
        self._found: list[Proposal] = []
        self._keys = NO_KEYS

    def advance(self, hurry: bool) -> Proposal:
        """Do this evaluation's pieces, or all that are left. The last proposal replaces the earlier candidates."""
        # The first evaluation does less, or nothing if many follow, since it also pays for the plan.
        is_first = 0 < self.cycle.lead < self._evaluations_left
        count = -(-len(self._pieces) // (1 if hurry else self._evaluations_left * (1 + is_first)))
        count *= hurry or not is_first or self.cycle.lead < _LONG_LEAD
        due, self._pieces = self._pieces[:count], self._pieces[count:]
        self._evaluations_left -= 1
        # A phase's pieces go to the threads together.
        reducing, searching, handing = ([part for at, part in due if at == phase] for phase in range(3))
        for core in self._cores if reducing else ():
            _reduce(core, self._kind, reducing[-1])
        if searching:
            self._search(searching)
        if self._pieces:
            return Proposal(joined([self._keys[_span(len(self._keys), part)] for part in handing]), adds=True)
        proposal = Proposal(self._keys, joined([found.closest for found in self._found]))
        self._found, self._keys = [], NO_KEYS
        return proposal

    def _search(self, parts: list[Share]) -> None:
        if not parts[0].index:
            self._searches = list(self._prepare())
        proposals = (search(parts=parts) for search in self._searches)
        self._found += [over_lags(proposals, self._within)] if self._settings.max_lag else proposals
        if parts[-1].index + 1 == parts[-1].count:
            found = [each.keys for each in self._found]
            are_in_order = self._kind != "sketch" and not self._settings.max_lag
            self._searches, self._keys = [], joined(found) if are_in_order else union(*found)

    def _prepare(self) -> Iterator[Callable[..., Proposal]]:
        if self._kind == "sketch":
            yield self._prepare_sketch()
            return
        for left, right in self._by_lag:
            ours, theirs = left.keep[self._kind][0], right.keep[self._kind][0]
            finer = ours.fine and (ours.fine, theirs.fine)
            scan = NarrowScan(ours.coarse, theirs.coarse, left.rows, right.rows, left is right, finer)
            yield partial(scan.propose, self._sign, self._cut, self._request.strongest and 0.0)

    def _prepare_sketch(self) -> Callable[..., Proposal]:
        """Between two windows, both go into the grids, with the right one's series numbered after the left one's."""
        lefts, lagged = {left for left, _ in self._by_lag}, self._settings.max_lag > 0
        offset, varying = len(self._by_lag[0][0].view), [core.varies(core.rows) for core in self._cores]
        signatures, series = [], []
        for core, flags in zip(self._cores, varying, strict=True):
            signatures.append(core.keep["sketch"][0].words[flags])
            series.append(core.rows[flags] + (0 if self._within or core in lefts else offset))
        current = sum(map(len, series[: 2 if lagged and not self._within else 1]))
        match = grid_at(self._settings, self._cut).matcher(np.concatenate(signatures), current)
        search = partial(close_pairs, match, joined(series), lagged)
        return search if self._within else partial(_across, search, offset)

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


def _across(search: Callable[..., Proposal], offset: int, parts: list[Share]) -> Proposal:
    """Of what `search` finds, the pairs of a series before `offset` and one from there on."""
    a, b = from_keys(keys := search(parts=parts).keys)
    return Proposal(keys[(a < offset) & (b >= offset)] - offset)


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


class _Means:
    """A core's rows as the means of each `block` steps, in narrow integers; and those of shorter blocks, `fine`."""

    def __init__(self, core: Core, block: int) -> None:
        self._block, self._fine_block = block, fine_block(core.length, block)
        length, rows = whole_blocks(core.length, block), len(core.rows)
        self.coarse = narrow.room_for(rows, length // block)
        self.fine = narrow.room_for(rows, length // self._fine_block, to_sift=True) if block > 1 else None

    def fill(self, core: Core, span: slice) -> None:
        in_chunks(lambda top, rows: self._fill(core, span.start + top, rows), core.rows[span], core.length)

    def _fill(self, core: Core, first: int, rows: Ints) -> None:
        means = core.standardised(rows, self._block)
        if self.fine:
            narrow.round_rows(means := in_blocks(means, self._fine_block), self.fine, first)
        narrow.round_rows(in_blocks(means, self._block // self._fine_block), self.coarse, first)
        # A constant core has no r, though its means are like those of one that only flickers.
        self.coarse.shortfall[first : first + len(rows)][~core.varies(rows)] = -np.inf


class _Signatures:
    def __init__(self, core: Core) -> None:
        self.words = np.empty((len(core.rows), WORDS), np.uint64)

    def fill(self, core: Core, span: slice) -> None:
        self.words[span] = narrow_signatures_of(core, core.rows[span])


def _reduce(core: Core, kind: int | Literal["sketch"], part: Share) -> None:
    """Fill in signatures, or means of blocks of `kind` steps, for the core's rows up to the end of `part`.

    They hold no reference to the core that keeps them, so that it is freed without waiting for the garbage collector.
    """
    reduction, done = core.keep.get(kind) or (_Signatures(core) if kind == "sketch" else _Means(core, kind), 0)
    if (stop := _span(len(core.rows), part).stop) > done:
        reduction.fill(core, slice(done, stop))
    core.keep[kind] = reduction, max(done, stop)
