"""The sign grid: its shape, derived from `recall`, and the search for close signatures in its cells."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from comove.base.arrays import Floats, Ints, Words
from comove.base.threads import run_tasks, thread_count
from comove.kernels.pairs import sign_grid as kernels
from comove.kernels.pairs.sample import LEVELS
from comove.kernels.pairs.sign_grid import BITS, EVERYTHING, WORDS, Cuts, GridTask, Share, Signatures
from comove.pairs.filters import costs
from comove.pairs.filters.parameters import MOST_CELL_BITS
from comove.pairs.filters.proposal import Proposal
from comove.pairs.filters.settings import PairSettings
from comove.windows.keys import in_order, sample_rows
from comove.windows.settings import SIGNS

_MOST_GRIDS = 192
# Shares of the misses that `recall` allows. They leave a margin, because on real data misses come in bunches.
_CUT_SHARE, _GRID_SHARE = 0.08, 0.55


class GridShape(NamedTuple):
    """`grids` grids whose cells are named by `bits` bits. One bit makes one cell, in which all pairs meet."""

    bits: int
    grids: int


@lru_cache(maxsize=64)
def grid_at(settings: PairSettings, threshold: float) -> "SignGrid":
    return SignGrid(replace(settings, threshold=threshold, release=None))


class Matches(NamedTuple):
    proposal: Proposal
    shape: GridShape
    meetings: int


def _binomial(trials: int, chance: float) -> Floats:
    counts = np.arange(trials + 1)
    ways = np.concatenate([[0], np.cumsum(np.log((trials - counts[:-1]) / counts[1:]))])
    return np.asarray(np.exp(ways + counts * math.log(chance) + (trials - counts) * math.log1p(-chance)))


def _cut(trials: int, chance: float, misses: float) -> int:
    """The least count that is exceeded with chance `misses` at most."""
    return int(trials - np.searchsorted(np.cumsum(_binomial(trials, chance)[::-1]), misses, side="right"))


def half_cut(whole: int) -> int:
    """A cut for half of the signature that hardly ever stops a pair which differs in `whole` bits or fewer."""
    return min(whole, BITS // 4, math.ceil(whole / 2 + 1.5 * math.sqrt(whole)))


@cache
def _agreement() -> Floats:
    """At `[bits - 1, distance]`, the chance that so many random bits of two signatures all agree."""
    drawn = np.arange(MOST_CELL_BITS)[:, None]
    return np.cumprod(np.maximum(BITS - np.arange(BITS + 1) - drawn, 0) / (BITS - drawn), axis=0)


def _grids_needed(distances: Floats, misses: float) -> list[int]:
    """For cells of 1, 2, ... bits, the fewest grids that miss so few pairs with these `distances`, or 0 if too many."""
    too_few = np.zeros(MOST_CELL_BITS, np.int64)
    for step in 2 ** np.arange(_MOST_GRIDS.bit_length())[::-1]:
        too_few += step * ((1 - _agreement()) ** (too_few + step)[:, None] @ distances > misses)
    return list(np.where(too_few < _MOST_GRIDS, too_few + 1, 0).tolist())


@cache
def _distances_by_level() -> Floats:
    """For every 8th level of strength, the chance of each distance between two signatures."""
    middles = np.minimum(np.arange(4, LEVELS + 8, 8) / LEVELS, 0.9999)
    return np.array([_binomial(BITS, math.acos(r) / math.pi) for r in middles])


def distances_of(reaching: Floats) -> Floats:
    """The share of pairs at each distance, given `shares_reaching`."""
    return np.asarray(-np.diff(reaching[..., ::8], append=0) @ _distances_by_level())


def _passing(cut: int) -> Floats:
    """By the distance of two signatures, about the chance that their first halves differ in `cut` bits at most."""
    share, distance = 0.5, np.minimum(np.arange(BITS + 1), np.arange(BITS, -1, -1))
    variance = distance * (1 - distance / BITS) * share * (1 - share) + 1e-4
    return np.array([math.erfc(z) / 2 for z in (distance * share - cut - 0.5) / np.sqrt(2 * variance)])


@lru_cache(maxsize=16)
def layout(shape: GridShape) -> tuple[Ints, Words]:
    """Each grid's bits, as positions and as a mask. They are drawn independently, as `SignGrid` assumes."""
    random = np.random.RandomState(shape.bits)
    bits = np.array([random.permutation(BITS)[: shape.bits] for _ in range(shape.grids)], np.int64)
    chosen = np.zeros((shape.grids, BITS), np.bool_)
    np.put_along_axis(chosen, bits, True, axis=1)
    return bits, np.packbits(chosen, axis=1, bitorder="little").view(np.uint64)


def _tasks(shape: GridShape, owner: Share) -> list[GridTask]:
    """The owner's work.

    Sorting the series into a grid is paid by each owner of any of its cells, so grids are split no more than
    it takes to even out the work.
    """
    if shape.bits == 1:
        parts = 2 * thread_count()
        return [
            GridTask(0, EVERYTHING, Share(part * owner.count + owner.index, parts * owner.count))
            for part in range(parts)
        ]
    slices = 1 if owner.count == 1 else math.ceil(4 * owner.count / shape.grids)
    owned = range(owner.index, shape.grids * slices, owner.count)
    return [GridTask(task // slices, Share(task % slices, slices), EVERYTHING) for task in owned]


class SignGrid:
    """Knows every shape that meets the settings' recall, and matches signatures with the cheapest."""

    def __init__(self, settings: PairSettings) -> None:
        # Capped, because float32 rounding flips a few bits even between copies.
        differing = math.acos(min(settings.threshold, 0.999)) / math.pi
        misses = 1 - settings.recall
        half, whole = (_cut(BITS // part, differing, misses * _CUT_SHARE) for part in (2, 1))
        self.shapes = [GridShape(1, 1)]
        if not settings.grid:
            counts = _grids_needed(_binomial(BITS, differing), misses * _GRID_SHARE)
            self.shapes += [GridShape(bits, grids) for bits, grids in enumerate(counts, 1) if bits >= 4 and grids]
        if given := settings.grid:
            self.shapes = [GridShape(given.cell_bits, given.grids if given.cell_bits > 1 else 1)]
            half, whole = half_cut(given.differing_bits), given.differing_bits
        self._shape_columns = np.transpose(self.shapes)
        self.cuts = Cuts(half, whole, SIGNS[settings.sign])
        meetings = np.array([shape.grids * _agreement()[shape.bits - 1] for shape in self.shapes])
        self._pair_costs = (meetings + meetings[:, ::-1]) * (costs.MEETING + costs.CLOSE_MEETING * _passing(half))

    @property
    def near_miss(self) -> float:
        """The r below which a pair is seldom a candidate."""
        return math.cos(math.pi * min(1, (self.cuts.whole + 2 * math.sqrt(self.cuts.whole)) / BITS))

    def cheapest(self, distances: Floats, series: int, current: int | None = None) -> tuple[GridShape, float]:
        """The best shape and its cost, given the share of pairs at each distance. `current` is as in `matcher`."""
        total = self.costs(distances, series, series if current is None else current)
        return self.shapes[int(np.argmin(total))], float(total.min())

    def costs(self, distances: Floats, series: int, current: int) -> Any:
        """Of each shape, for each row of `distances`."""
        bits, grids = self._shape_columns
        placing = grids * (series * costs.PLACING + 2**bits * costs.CELL + 4 * costs.CALL)
        return np.round(placing + distances @ self._pair_costs.T * current * (series - (current + 1) / 2))

    def matcher(self, signatures: Words, current: int | None = None) -> Callable[[Share], Matches]:
        """A function that finds the close pairs in an owner's cells, as sorted keys of row numbers.

        The shape depends on the signatures alone, so owners that were sent the same ones agree on it. With lags,
        the first `current` are of the latest windows, and one of each pair must be among them.
        """
        current = len(signatures) if current is None else current
        cuts = self.cuts._replace(current=current)
        counts = kernels.distance_counts(signatures[sample_rows(len(signatures))])
        shares = counts / max(1, counts.sum())
        shape, cost = self.cheapest(shares, len(signatures), current)
        columns, heads = map(np.ascontiguousarray, (signatures.view(np.uint32).T, signatures[:, : WORDS // 2]))
        arranged = Signatures(signatures, columns, heads)
        return partial(_match, arranged, shape, cuts, cost)


def _match(signatures: Signatures, shape: GridShape, cuts: Cuts, cost: float, owner: Share) -> Matches:
    found = run_tasks(partial(kernels.meet, signatures, layout(shape), cuts), _tasks(shape, owner), cost / owner.count)
    keys, meetings, leads, closest = zip(*found, strict=True)
    best = np.array([closest[np.argmax(leads)]] if max(leads) else [], np.int64)
    return Matches(Proposal(in_order(keys), best), shape, sum(meetings))
